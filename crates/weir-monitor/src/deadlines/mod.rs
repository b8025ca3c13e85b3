//! Holds a tenant's partners to their deadlines. It follows each stream's receipts, and commits its place in them with
//! the rows of `system.deadlines`. Incidents follow from those rows.

mod account;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use weir_contract::{Mode, Timetable};
use weir_core::{Context, Result, StreamId, clock};
use weir_sink::records::{self, cursor_text};
use weir_stream::consumer::{Consumer, Wait};
use weir_stream::{Cursor, Definition, PARTNER_MARK, Receipt, Snapshot};

use self::account::{Account, Arrival, Changes, Duty, Standing};
use crate::incident::Symptom;
use crate::tables::stored;
use crate::{Host, State, Time};

const TABLE: &str = "deadlines";
pub(crate) const TEST: &str = "delivery";
const GLANCE: Duration = Duration::from_secs(1);
/// A delivery that is stamped just in time is given this long to reach the disk.
const GRACE_MICROS: i64 = 2_000_000;
const RECEIPTS_AT_ONCE: usize = 10_000;

pub struct Timekeeper {
    host: Arc<dyn Host>,
    /// One is taken out for the time of its step, so a step that fails or is dropped leaves nothing half done.
    books: BTreeMap<StreamId, Book>,
    has_tidied: bool,
}

/// The accounts of one stream.
struct Book {
    name: String,
    accounts: BTreeMap<String, Account>,
    place: Place,
    stored_cursor: Cursor,
}

#[derive(Serialize, Deserialize)]
struct Place {
    #[serde(with = "cursor_text")]
    receipts: Cursor,
    /// Deadlines before this are settled.
    settled_to: i64,
}

impl Timekeeper {
    pub fn new(host: Arc<dyn Host>) -> Self {
        Self { host, books: BTreeMap::new(), has_tidied: false }
    }

    fn timetables(&self, definition: &Definition) -> BTreeMap<String, Timetable> {
        let settings = &definition.gate.object.settings;
        let named = settings.deliveries.iter().flat_map(|it| it.from.iter().cloned());
        let has_open_entry = settings.deliveries.iter().any(|it| it.from.is_empty());
        let holders = has_open_entry.then(|| self.host.partners_of(definition.id)).into_iter().flatten();
        named.chain(holders).map(|partner| (partner.clone(), settings.timetable_of(&partner))).collect()
    }

    async fn open(
        &self,
        snapshot: &Snapshot,
        timetables: BTreeMap<String, Timetable>,
        now: i64,
        changes: &mut Changes,
    ) -> Result<Book> {
        let (host, name) = (&*self.host, snapshot.definition.gate.object.name.clone());
        let start = snapshot.receipts_end().start();
        let mut place = match host.system_snapshot(TABLE)?.mark(&snapshot.definition.id.to_string()) {
            Some(mark) => serde_json::from_str(mark).context("reading the place among receipts")?,
            None => Place { receipts: start.clone(), settled_to: now },
        };
        let is_open = format!("(state in ('due', 'missed') or due_at >= {})", Time(place.settled_to).sql());
        let mut duties = BTreeMap::<String, Vec<Duty>>::new();
        for duty in stored::<Duty>(host, TABLE, &name, &is_open).await? {
            duties.entry(duty.partner.clone()).or_default().push(duty);
        }
        let mut accounts = BTreeMap::new();
        for (partner, timetable) in timetables {
            let own = duties.remove(&partner).unwrap_or_default();
            let (account, has_opened) = Account::open((&name, &partner), timetable, own, now, changes);
            if has_opened {
                place.receipts = start.clone();
            }
            accounts.insert(partner, account);
        }
        changes.gone.extend(duties.into_values().flatten().filter(|it| it.state == Standing::Due));
        Ok(Book { name, accounts, stored_cursor: place.receipts.clone(), place })
    }

    /// Says whether all receipts are read.
    async fn keep(&mut self, snapshot: &Snapshot, timetables: BTreeMap<String, Timetable>, now: i64) -> Result<bool> {
        let (definition, mut changes) = (&snapshot.definition, Changes::default());
        let is_current = |book: &Book| {
            let known = book.accounts.iter().map(|(partner, account)| (partner, &account.timetable));
            book.name == definition.gate.object.name && known.eq(&timetables)
        };
        let (mut book, is_fresh) = match self.books.remove(&definition.id).filter(is_current) {
            Some(book) => (book, false),
            None => (self.open(snapshot, timetables, now, &mut changes).await?, true),
        };
        let (receipts, next) = snapshot.receipts_from(&book.place.receipts, RECEIPTS_AT_ONCE).await?;
        for receipt in receipts.iter().filter(|it| is_delivery(it, definition.gate.object.settings.mode)) {
            let Some(delivery) = &receipt.delivery else { continue };
            let (at, newest) = (clock::from_rfc3339(&delivery.received_at), delivery.newest.as_deref());
            if let Some((account, at)) = book.accounts.get_mut(&delivery.partner).zip(at) {
                let arrival = Arrival { receipt: &delivery.id, at, newest: newest.and_then(clock::from_rfc3339) };
                account.deliver(&arrival, &mut changes);
            }
        }
        let has_read_all = next == snapshot.receipts_end();
        book.place.receipts = next;
        if has_read_all {
            book.place.settled_to = now - GRACE_MICROS;
            book.accounts.values_mut().for_each(|account| account.pass(now - GRACE_MICROS, &mut changes));
        }

        let has_changed = !changes.rows.is_empty() || !changes.gone.is_empty();
        if has_changed || book.stored_cursor.distance_to(&book.place.receipts) >= RECEIPTS_AT_ONCE as u64 {
            let mark = (definition.id.to_string(), serde_json::to_string(&book.place).context("keeping a place")?);
            let (stream, rows) = (self.host.system_stream(TABLE).await?, Vec::from_iter(changes.rows.into_values()));
            records::revise(&stream, &rows, &changes.gone, Some(mark)).await?;
            book.stored_cursor = book.place.receipts.clone();
        }
        // Also when nothing has changed, so that an incident whose mute has run out is told.
        if has_changed || is_fresh || book.accounts.values().any(|it| !it.missed.is_empty()) {
            self.report(&book.name, &book.accounts, definition.contract.owner.as_ref(), now).await?;
        }
        self.books.insert(definition.id, book);
        Ok(has_read_all)
    }

    /// Brings the stream's incidents in line with its accounts: one for each partner that owes a delivery.
    async fn report(
        &self,
        stream: &str,
        accounts: &BTreeMap<String, Account>,
        owner: Option<&String>,
        now: i64,
    ) -> Result<()> {
        let mut desk = self.host.desks().open(&*self.host, stream).await?;
        desk.owner = owner.cloned().or(desk.owner.take());
        let own = desk.incidents().filter(|it| it.test == TEST);
        let latest: BTreeMap<_, _> = own
            .filter_map(|it| Some((it.source.strip_prefix(PARTNER_MARK)?.to_owned(), (it.last_onset_at, it.state))))
            .collect();
        let mut tell = |partner: &str, at: i64, fault: Option<String>| {
            let source = format!("{PARTNER_MARK}{partner}");
            desk.report(Symptom { source, ..Symptom::verdict(TEST, None, at, fault) }, false);
        };
        for (partner, (onset, state)) in &latest {
            let account = accounts.get(partner);
            let is_still_missed = account.is_some_and(|it| it.missed.iter().any(|duty| duty.due_at <= *onset));
            // One that was resolved by hand must not swallow the next miss.
            if !is_still_missed || *state == State::Resolved {
                tell(partner, account.and_then(|it| it.made_up_at).unwrap_or(now).max(onset.0), None);
            }
        }
        for (partner, account) in accounts {
            for duty in account.missed.iter().filter(|it| latest.get(partner).is_none_or(|(at, _)| it.due_at > *at)) {
                let fault = format!("a delivery was due, and none has come since {}", duty.opens_at);
                tell(partner, duty.due_at.0, Some(fault));
            }
        }
        desk.write(&*self.host, false).await
    }

    /// Withdraws the deadlines of streams that are gone, renamed, or no longer have any, and ends their incidents.
    async fn tidy(&self, now: i64) -> Result<()> {
        let (host, snapshot) = (&*self.host, self.host.system_snapshot(TABLE)?);
        if snapshot.rows() == 0 {
            return Ok(());
        }
        let mut strays: Vec<Duty> =
            crate::read(snapshot.current(host.sql(), "state in ('due', 'missed')").await?).await?;
        strays.retain(|duty| self.books.values().all(|book| book.name != duty.stream));
        for stream in strays.iter().map(|it| &it.stream).collect::<std::collections::BTreeSet<_>>() {
            self.report(stream, &BTreeMap::new(), None, now).await?;
        }
        strays.retain(|duty| duty.state == Standing::Due);
        crate::tables::write(host, TABLE, &[], &strays).await
    }
}

/// A header alone, or `[]`, says that there is nothing to report. No bytes at all are what a failed export leaves.
fn is_delivery(receipt: &Receipt, mode: Mode) -> bool {
    let is_nil_report = receipt.received() == 0 && receipt.delivery.as_ref().is_some_and(|it| it.bytes > 0);
    receipt.accepted > 0 || is_nil_report || (mode == Mode::Upsert && receipt.duplicates > 0)
}

#[async_trait]
impl Consumer for Timekeeper {
    async fn step(&mut self) -> Result<Wait> {
        let (now, mut has_read_all, mut kept) = (clock::now_micros(), true, Vec::new());
        let names = |books: &BTreeMap<_, Book>| books.values().map(|it| it.name.clone()).collect::<Vec<_>>();
        let (before, had_tidied) = (names(&self.books), std::mem::take(&mut self.has_tidied));
        for stream in self.host.streams() {
            let timetables = self.timetables(&stream.definition());
            if !timetables.is_empty() {
                has_read_all &= self.keep(&stream.snapshot(), timetables, now).await?;
                kept.push(stream.definition().id);
            }
        }
        self.books.retain(|id, _| kept.contains(id));
        if !had_tidied || before != names(&self.books) {
            self.tidy(now).await?;
        }
        self.has_tidied = true;
        Ok(if has_read_all { Wait::at_most(GLANCE) } else { Wait::not_at_all() })
    }

    fn lag(&self) -> u64 {
        0
    }
}
