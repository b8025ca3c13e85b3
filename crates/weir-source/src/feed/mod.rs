//! An HTTP API that is asked on a schedule. Each page is committed with the place of the next.

mod client;
mod paging;
mod reading;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use url::Url;
use weir_contract::Schedule;
use weir_core::{Context, Error, Result, clock};
use weir_sink::{Span, Text, Vault};

use self::client::{Auth, Client, Fault};
use self::paging::{Paging, Place};
use self::reading::Since;
use crate::mapping::Pick;
use crate::{Batch, Inlet, Message, Source};

const SHORTEST_PERIOD: Duration = Duration::from_secs(1);
const LONGEST_BACK_OFF: Duration = Duration::from_secs(900);
/// A place that is refused this often has gone stale, and the round starts again.
const MOST_REFUSALS: u32 = 3;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    url: String,
    every: Option<Span>,
    schedule: Option<Schedule>,
    #[serde(default, deserialize_with = "texts")]
    headers: BTreeMap<String, Text>,
    #[serde(default, deserialize_with = "texts")]
    query: BTreeMap<String, Text>,
    auth: Option<Auth>,
    /// The array in a page that has the records.
    records: Option<Pick>,
    paging: Option<Paging>,
    cursor: Option<Since>,
    /// In one round. The next goes on from there.
    most_pages: Option<std::num::NonZeroU32>,
    /// Between pages.
    pause: Option<Span>,
    timeout: Option<Span>,
}

/// `limit: 100` needs no quotes.
fn texts<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Text>, D::Error> {
    let text = |(name, value): (String, serde_json::Value)| match value.is_i64() || value.is_boolean() {
        true => Ok((name, Text::Plain(value.to_string()))),
        false => Text::deserialize(value).map(|text| (name, text)).map_err(serde::de::Error::custom),
    };
    BTreeMap::deserialize(deserializer)?.into_iter().map(text).collect()
}

struct Feed {
    settings: Settings,
    /// With the parameters that are no secrets.
    url: Url,
    client: Client,
    /// In a row, and those of them that were refusals of the place.
    failures: Mutex<(u32, u32)>,
}

/// The cursor.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// What this round asks from.
    since: Option<String>,
    /// What the next one will. Pages need not come in order, so that waits for the last.
    newest: Option<String>,
    /// `None` at the first page.
    place: Option<Place>,
    /// Of the page before, to notice a server that ignores the place.
    last_page: Option<u64>,
    /// Two pages have differed, so one that repeats is the server's way to say that there are no more.
    has_turned: bool,
    /// The round has started again, so its first pages come twice.
    is_repeating: bool,
    /// When the last round began, if it is over.
    rested_since: Option<i64>,
    /// As the server asked.
    not_before: Option<i64>,
}

impl Settings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Source>> {
        match (&self.every, &self.schedule) {
            (Some(every), None) if every.0 < SHORTEST_PERIOD => return Err(Error::invalid("every: the least is 1s")),
            (Some(_), None) => {}
            (None, Some(schedule)) => _ = schedule.next_after(clock::now_micros())?,
            _ => return Err(Error::invalid("give either `every`, such as 5m, or `schedule`")),
        }
        self.paging.as_ref().map_or(Ok(()), Paging::check)?;
        let mut url = weir_sink::granted_url(&Text::Plain(self.url.clone()), vault)?;
        for (name, value) in &self.query {
            if let Text::Plain(value) = value {
                url.query_pairs_mut().append_pair(name, value);
            }
        }
        let client = Client::new(self, &url, vault)?;
        Ok(Box::new(Feed { settings: self.clone(), url, client, failures: Mutex::default() }))
    }
}

impl Feed {
    fn next_round(&self, began: i64) -> Result<i64> {
        match (&self.settings.schedule, &self.settings.every) {
            (Some(schedule), _) => schedule.next_after(began),
            (None, every) => Ok(began.saturating_add(every.as_ref().map_or(0, |it| micros(it.0)))),
        }
    }

    /// A day's feed that fails is tried again within minutes, and a second's is not hammered.
    fn back_off(&self) -> Duration {
        match self.failures.lock().0 {
            0 => Duration::ZERO,
            failures => LONGEST_BACK_OFF.min(SHORTEST_PERIOD * 2_u32.pow((failures - 1).min(16))),
        }
    }

    async fn round(&self, inlet: &Inlet, progress: &mut Progress) -> Result<()> {
        let (began, most_pages) = (clock::now_micros(), self.settings.most_pages.map_or(1000, |most| most.get()));
        for page in 1..=most_pages {
            let mut batch = inlet.batch();
            let mut next = match self.page(inlet, progress, &mut batch).await {
                Ok(next) => next,
                Err(fault) => return Err(self.fail(inlet, progress, fault).await),
            };
            let is_over = next.place.is_none() || page == most_pages;
            next.rested_since = is_over.then_some(began);
            store(inlet, batch, &next).await?;
            (*progress, *self.failures.lock()) = (next, (0, 0));
            inlet.connected();
            inlet.set_lag(progress.place.is_some().into());
            if is_over {
                break;
            }
            tokio::time::sleep(self.settings.pause.as_ref().map_or(Duration::ZERO, |pause| pause.0)).await;
        }
        Ok(())
    }

    async fn fail(&self, inlet: &Inlet, progress: &Progress, fault: Fault) -> Error {
        let (mut next, mut batch) = (progress.clone(), inlet.batch());
        {
            let (failures, refusals) = &mut *self.failures.lock();
            (*failures, *refusals) = (*failures + 1, *refusals + u32::from(fault.is_refusal));
            if *refusals >= MOST_REFUSALS && next.place.is_some() {
                // A new link or token may work at once. Anything else would only fetch the first pages over and over.
                let is_numbered = self.settings.paging.as_ref().is_some_and(|it| it.count_at(None).is_some());
                next.rested_since = (is_numbered || next.is_repeating).then(clock::now_micros);
                (next.place, next.last_page, next.is_repeating, *refusals) = (None, None, true, 0);
            }
        }
        next.not_before = fault.retry_after.map(|wait| clock::now_micros() + micros(wait));
        if let Some(page) = fault.unreadable {
            batch.unreadable(*page, fault.error.message.clone());
        }
        if next == *progress && batch.is_empty() {
            return fault.error;
        }
        store(inlet, batch, &next).await.err().unwrap_or(fault.error)
    }
}

fn micros(length: Duration) -> i64 {
    length.as_micros().try_into().unwrap_or(i64::MAX)
}

async fn store(inlet: &Inlet, mut batch: Batch, progress: &Progress) -> Result<()> {
    batch.cursor(serde_json::to_string(progress).context("keeping the cursor")?);
    inlet.take(batch).await.map(drop)
}

#[async_trait]
impl Source for Feed {
    fn origin(&self) -> String {
        self.url.to_string()
    }

    async fn run(&self, inlet: &Inlet) -> Result<()> {
        let stored = inlet.cursor().await?;
        let mut progress: Progress =
            serde_json::from_str(stored.as_deref().unwrap_or("{}")).context("reading the cursor")?;
        if inlet.is_preview() {
            self.round(inlet, &mut progress).await?;
            return inlet.end_preview().await;
        }
        tokio::time::sleep(self.back_off()).await;
        loop {
            match progress.not_before.filter(|time| *time > clock::now_micros()) {
                Some(time) => {
                    inlet.warn(Error::invalid(format!("the server asks for a pause until {}", clock::to_rfc3339(time))))
                }
                None if self.back_off().is_zero() && progress.rested_since.is_some() => inlet.connected(),
                None => {}
            }
            let due = progress.rested_since.map(|began| self.next_round(began)).transpose()?.max(progress.not_before);
            // In steps, so that a clock that is set meanwhile is heeded.
            while let Some(wait @ 1..) = due.map(|due| due - clock::now_micros()) {
                tokio::time::sleep(Duration::from_micros(wait as u64).min(Duration::from_secs(60))).await;
            }
            self.round(inlet, &mut progress).await?;
        }
    }

    async fn reread(&self, page: Message, batch: &mut Batch) -> Result<()> {
        self.records(&page, batch).map_err(Error::invalid)
    }
}
