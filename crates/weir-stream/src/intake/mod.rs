//! Many messages from a source, through the gate and into one commit with the source's cursors.
//!
//! Nothing in them can make this fail: what cannot be read goes to quarantine.

mod again;
mod envelope;
mod flags;
mod judging;
mod seen;

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Lsn, Result};
use weir_format::{Format, Renderer};
use weir_quality::{Gate, Outcome, Reason, Referenced};
use weir_store::log::Counts;

pub use self::again::Remap;
pub(crate) use self::again::{DECODED, Remapped};
pub use self::envelope::Message;
pub(crate) use self::envelope::{record_in, topic_in};
pub use self::flags::Flag;
use self::judging::{Step, judge_items};
use crate::push::Taken;
use crate::quarantine::{Refused, Seen};
use crate::receipt::Draft;
use crate::streams::Shared;
use crate::transaction::Transaction;
use crate::{Definition, Push, Receipt, Stream, compute};

/// What the names of sources' cursors start with.
pub const SOURCE_MARK: &str = "source ";

#[derive(Debug, Default)]
pub struct Intake {
    pub items: Vec<Item>,
    /// The source whose mapping a replay is to use.
    pub connector: Option<String>,
    pub marks: Vec<(String, String)>,
    /// For `Stream::have_seen`.
    pub seen: Vec<u128>,
    /// Give each record's verdict, and store nothing.
    pub dry_run: bool,
}

#[derive(Debug, Clone)]
pub struct Item {
    pub content: Content,
    /// What the content was made from.
    pub message: Option<Box<Message>>,
}

#[derive(Debug, Clone)]
pub enum Content {
    /// As the body of a request in JSON.
    Json(Bytes),
    /// JSON Lines in UTF-8, whatever encoding the contract names.
    Mapped(Bytes),
    Body(Box<Push>),
    Rows(RecordBatch),
    /// Why the item's message has no records.
    Unreadable(String),
}

#[derive(Debug, Default)]
pub struct Taking {
    pub receipt: Receipt,
    /// The items that had something quarantined, in order, each with the first reason.
    pub refusals: Vec<(usize, String)>,
    /// In a dry run, for each record, with its item.
    pub verdicts: Vec<(usize, Verdict)>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    /// `accepted`, `duplicate` or `quarantined`.
    pub verdict: String,
    /// As the contract reads it. Null if the message cannot be read.
    #[schema(value_type = Option<Object>)]
    pub record: serde_json::Value,
    pub reasons: Vec<String>,
}

/// A commit on its way to disk.
#[must_use = "nothing may be acknowledged before `wait` returns"]
pub struct Durable {
    shared: Arc<Shared>,
    lsn: Lsn,
    pub taking: Taking,
}

impl Durable {
    pub async fn wait(self) -> Result<Taking> {
        self.shared.log.wait(self.lsn).await.map(|()| self.taking)
    }
}

impl Item {
    /// The bytes that it came as.
    pub fn payload(&self) -> Option<&Bytes> {
        self.message.as_ref().map(|it| &it.payload).or(match &self.content {
            Content::Json(body) | Content::Mapped(body) => Some(body),
            Content::Body(push) => Some(&push.body),
            Content::Rows(_) | Content::Unreadable(_) => None,
        })
    }
}

impl From<Content> for Item {
    fn from(content: Content) -> Self {
        Self { content, message: None }
    }
}

impl Content {
    pub fn bytes(&self) -> usize {
        match self {
            Self::Json(body) | Self::Mapped(body) => body.len(),
            Self::Body(push) => push.body.len(),
            Self::Rows(rows) => rows.get_array_memory_size(),
            Self::Unreadable(why) => why.len(),
        }
    }

    pub fn of_body(body: Bytes, format: Format, encoding: Option<String>) -> Self {
        match format {
            Format::Json if encoding.is_none() => Self::Json(body),
            _ => Self::Body(Box::new(Push { encoding, ..Push::new(body, format) })),
        }
    }
}

impl Stream {
    /// `None` if the stream no longer follows `definition`; then nothing was done, and the caller tries again.
    /// `flags` is the stream's flags, if it can have any.
    pub async fn take_in(
        &self,
        intake: &Intake,
        producer: &str,
        (definition, referenced): (&Arc<Definition>, &[Referenced]),
        flags: Option<&Stream>,
    ) -> Result<Option<Durable>> {
        let (gate, items) = (&definition.gate, &intake.items);
        let is_large = items.len() > 2048 || items.iter().map(|it| it.content.bytes()).sum::<usize>() > 256 << 10;
        let steps = compute(is_large, || judge_items(gate, items, referenced))?;
        let mut transaction = self.begin(producer, None).await?;
        if !Arc::ptr_eq(&transaction.definition, definition) {
            return Ok(None);
        }

        let mut ledger = Accounts::new(gate, items);
        for step in steps {
            match step {
                Step::Unreadable { item, why } => {
                    ledger.verdicts.extend(intake.dry_run.then(|| (item, unread(&why))));
                    let refused = ledger.unreadable(item, why, transaction.arrive(1), intake.connector.as_deref());
                    transaction.quarantine(vec![refused], intake.connector.as_deref(), None).await?;
                }
                Step::Judged(judged, owners) => {
                    let judged = transaction.settle_folds(*judged, referenced)?;
                    let first_arrival = transaction.arrive(judged.decoded.rows());
                    let outcomes = transaction.admit(&judged, |row| first_arrival + row as i64, false).await?;
                    transaction.confirm(&judged, &outcomes, first_arrival).await?;
                    let taken = Taken { judged, outcomes, first_arrival };
                    if intake.dry_run {
                        ledger.explain(&taken, &owners)?;
                    }
                    ledger.account(&mut transaction, &taken, &owners, intake.connector.as_deref(), |_| true).await?;
                    ledger.flag(&taken, &owners, flags.filter(|_| !intake.dry_run)).await?;
                }
            }
        }
        let newest = ledger.draft.newest;
        let mut taking = ledger.finish(&mut transaction);
        transaction.acknowledge(intake, &mut taking.receipt, newest)?;
        if !intake.seen.is_empty() {
            transaction.note_seen(&intake.seen)?;
        }
        intake.marks.iter().for_each(|(name, mark)| transaction.mark(name.clone(), mark.clone()));
        if intake.dry_run {
            transaction.roll_back();
        }
        Ok(Some(Durable { shared: self.shared.clone(), lsn: transaction.append_to_log()?, taking }))
    }

    /// As `Snapshot::mark`, once all that is on its way to disk has arrived: a source that was stopped may have left some.
    pub async fn settled_mark(&self, name: &str) -> Result<Option<String>> {
        let latest = {
            let _writer = self.writer.lock().await;
            *self.appended.borrow()
        };
        self.shared.log.wait(latest).await?;
        Ok(self.snapshot().mark(name).map(str::to_owned))
    }
}

fn unread(why: &str) -> Verdict {
    Verdict { verdict: "quarantined".to_owned(), record: serde_json::Value::Null, reasons: vec![why.to_owned()] }
}

fn unreadable_reason(message: String) -> Reason {
    Reason { property: None, rule: "payload".to_owned(), value: None, message }
}

/// What has become of some items so far.
struct Accounts<'a> {
    gate: &'a Gate,
    items: &'a [Item],
    draft: Draft,
    refusals: Vec<(usize, String)>,
    verdicts: Vec<(usize, Verdict)>,
    seen: Seen,
    /// The item that the last rows came from.
    last_item: Option<u32>,
}

impl<'a> Accounts<'a> {
    fn new(gate: &'a Gate, items: &'a [Item]) -> Self {
        let (draft, refusals, verdicts, seen, last_item) = Default::default();
        Self { gate, items, draft, refusals, verdicts, seen, last_item }
    }

    fn note(&mut self, item: usize, reasons: &[Reason]) {
        if self.refusals.last().is_none_or(|(last, _)| *last != item) {
            self.refusals.extend(reasons.first().map(|reason| (item, reason.message.clone())));
        }
    }

    fn unreadable(&mut self, item: usize, why: String, arrival: i64, connector: Option<&str>) -> Refused {
        let reasons = vec![unreadable_reason(why)];
        self.note(item, &reasons);
        self.draft.explain(1, &reasons);
        self.draft.receipt.quarantined += 1;
        let (raw, framing) = envelope::of_unreadable(&self.items[item], connector);
        Refused { raw, framing, reasons, row: 1, copy: 0, arrival, series: None, time: None }
    }

    /// Counts the rows of the items that `counts`, and quarantines those that were turned away.
    async fn account(
        &mut self,
        transaction: &mut Transaction<'_>,
        taken: &Taken,
        owners: &[u32],
        connector: Option<&str>,
        counts: impl Fn(u32) -> bool,
    ) -> Result<()> {
        let Some(&first) = owners.first() else { return Ok(()) };
        if transaction.partner().is_some() {
            let newest = crate::partners::newest(self.gate, &taken.judged, &taken.outcomes, 0..owners.len())?;
            self.draft.newest = self.draft.newest.max(newest);
        }
        let is_new_item = self.last_item.replace(owners[owners.len() - 1]) != Some(first);
        if is_new_item {
            self.draft.source_rows = 0;
        }
        let body = if let Content::Body(push) = &self.items[first as usize].content { Some(push) } else { None };
        let (rows_before, mut refused, mut start) = (body.map_or(0, |push| push.rows_before), Vec::new(), 0);
        for run in owners.chunk_by(|a, b| counts(*a) == counts(*b)) {
            start += run.len();
            if counts(run[0]) {
                let work = || taken.account(self.gate, start - run.len()..start, rows_before, false, &mut self.draft);
                refused.extend(compute(run.len() > 4096, work)?);
            }
        }
        let row_of = |record: &Refused| (record.arrival - taken.first_arrival) as usize;
        let is_joined = first != owners[owners.len() - 1];
        for own in refused.chunk_by_mut(|a, b| owners[row_of(a)] == owners[row_of(b)]) {
            let item = owners[row_of(&own[0])];
            let rows = owners.partition_point(|it| *it < item)..owners.partition_point(|it| *it <= item);
            self.note(item as usize, &own[0].reasons);
            if is_joined {
                own.iter_mut().for_each(|record| record.row = (row_of(record) - rows.start + 1) as u64);
            }
            if self.gate.keyer.uniques.is_empty() {
                self.seen.tell_apart(own, rows_before, is_joined || is_new_item);
            }
            // A long message would be stored once for each record, so those stand for themselves.
            if rows.len() == 1 && (is_joined || is_new_item) {
                envelope::wrap(&mut own[0], &self.items[item as usize], connector);
            }
        }
        transaction.quarantine(refused, body.and_then(|push| push.source.as_deref()).or(connector), None).await
    }

    fn explain(&mut self, Taken { judged, outcomes, .. }: &Taken, owners: &[u32]) -> Result<()> {
        let renderer = Renderer::of_rows(&judged.decoded.batch)?;
        for (row, (outcome, item)) in outcomes.iter().zip(owners).enumerate() {
            let verdict = match outcome {
                Outcome::Accepted(_) => "accepted",
                Outcome::Duplicate { .. } => "duplicate",
                Outcome::Rejected | Outcome::Conflict { .. } => "quarantined",
            };
            let reasons = self.gate.reasons(judged, row, *outcome).into_iter().map(|it| it.message).collect();
            let record = serde_json::from_str(&renderer.json(row)).unwrap_or_default();
            self.verdicts.push((*item as usize, Verdict { verdict: verdict.to_owned(), record, reasons }));
        }
        Ok(())
    }

    fn finish(self, transaction: &mut Transaction<'_>) -> Taking {
        let receipt @ Receipt { accepted, quarantined, duplicates, .. } = self.draft.receipt;
        *transaction.counts() += Counts { accepted, quarantined, duplicates, ..Counts::default() };
        Taking { receipt, refusals: self.refusals, verdicts: self.verdicts }
    }
}
