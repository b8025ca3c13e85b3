//! Records what an HTTP service answers for each key of a stream. The output stream is the cache.

mod service;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use futures::StreamExt;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use tokio::time::{Instant, sleep_until};
use weir_contract::{Mode, Object, Property, Type};
use weir_core::{Error, Result, StreamId, clock, text};
use weir_format::Renderer;
use weir_stream::consumer::{Consumer, Wait};
use weir_stream::{Cursor, Stream, Write};

pub(crate) use self::service::{Service, Settings};
use crate::alert::column_named;
use crate::follower::Follower;
use crate::outlet::Failure;
use crate::records::{self, cursor_text};
use crate::{Connector, Lookup, Permit, Span};

const STATUS: &str = "_status";
const ERROR: &str = "_error";
const FETCHED_AT: &str = "_fetched_at";
const MARK: &str = "lookup";
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
/// How long an answer may wait for others to share its commit.
const STEP_TIME: Duration = Duration::from_millis(200);

/// The schema object of a lookup's output.
pub fn lookup_object(lookup: &Lookup, source: &Object, name: &str) -> Result<Object> {
    let key = column_named(source, &lookup.key).map_err(|error| error.within("key"))?;
    let key_type = source.index_of(&key).map(|at| source.properties[at].data_type.clone()).unwrap_or_default();
    if key_type.is_nested() {
        return Err(Error::invalid(format!("key: `{key}` is not a single value")));
    }
    if let Some(taken) = lookup.fields.keys().find(|name| name.eq_ignore_ascii_case(&key) || name.starts_with('_')) {
        return Err(Error::invalid(format!("fields: `{taken}` is the key's name, or starts with an underscore")));
    }
    let fields = lookup.fields.iter().map(|(name, field)| (name.as_str(), field.data_type.in_contract()));
    let own = [(STATUS, Type::String), (ERROR, Type::String), (FETCHED_AT, Type::Timestamp)];
    let columns = [(key.as_str(), key_type)].into_iter().chain(fields).chain(own);
    let mut object = Object { name: name.to_owned(), key: vec![0], ..Object::default() };
    object.properties = columns.map(|(name, data_type)| Property::new(name, data_type)).collect();
    object.settings.mode = Mode::Upsert;
    Ok(object)
}

#[derive(Clone)]
pub struct Fetch {
    pub lookup: Lookup,
    pub connector: Arc<Connector>,
    pub permit: Permit,
    pub source: Arc<Stream>,
    pub output: Arc<Stream>,
    /// Kept up to date by the fetcher, whose steps go on while some keys fail.
    pub failing: Arc<Mutex<Failing>>,
}

#[derive(Debug, Clone, Default)]
pub struct Failing {
    pub keys: u64,
    pub last_error: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Progress {
    /// With other questions, the answers so far no longer count.
    asks: (StreamId, String, String, Value),
    since: i64,
    #[serde(with = "cursor_text")]
    live_from: Cursor,
    /// Each key before this has a row.
    #[serde(with = "cursor_text")]
    cursor: Cursor,
}

pub struct Fetcher {
    fetch: Fetch,
    follower: Follower,
    memory: Option<Memory>,
    not_before: Instant,
    lag: u64,
}

struct Memory {
    progress: Progress,
    service: Service,
    key_column: String,
    known: HashMap<String, Known>,
    /// New keys up to `read_to`, each with whether only history has it.
    wanted: IndexMap<String, bool>,
    read_to: Cursor,
    retries: BTreeMap<(Instant, String), bool>,
}

#[derive(Default)]
struct Known {
    answered_at: Option<i64>,
    /// Above zero while the key waits for a retry.
    failures: u32,
}

impl Fetcher {
    pub fn new(fetch: Fetch) -> Self {
        Self { follower: Follower::new(&fetch.source), fetch, memory: None, not_before: Instant::now(), lag: 0 }
    }
}

impl Fetch {
    /// Fixes which rows are history, unless that is done. Those stored from now on are live.
    pub async fn open(&self) -> Result<()> {
        self.begin().await.map(drop)
    }

    async fn begin(&self) -> Result<Progress> {
        let Self { lookup, source, output, .. } = self;
        let (definition, end) = (source.definition(), source.snapshot().end());
        let asks = (definition.id, lookup.connector.clone(), lookup.key.clone(), json!(lookup.fields));
        if let Some(progress) = records::marked::<Progress>(&output.snapshot(), MARK)?.filter(|it| it.asks == asks) {
            return Ok(progress);
        }
        let progress = Progress { asks, since: clock::now_micros(), cursor: end.start(), live_from: end };
        records::commit(output, &[(); 0], records::mark_of(MARK, &progress)?).await.map(|()| progress)
    }

    async fn recall(&self) -> Result<Memory> {
        let key_column = column_named(&self.source.definition().gate.object, &self.lookup.key)?;
        let (progress, output) = (self.begin().await?, &self.output);

        let mut known = HashMap::<_, Known>::default();
        records::replay(output, |row: IndexMap<String, Box<serde_json::value::RawValue>>, is_deletion| {
            // A number keeps its own spelling.
            let text = |name: &str| {
                row.get(name).map(|it| serde_json::from_str(it.get()).unwrap_or_else(|_| it.get().to_owned()))
            };
            let (key, has_failed) =
                (text(&key_column).unwrap_or_default(), text(STATUS).is_some_and(|it: String| it == "failed"));
            let at = text(FETCHED_AT).and_then(|at| chrono::DateTime::parse_from_rfc3339(&at).ok());
            match at.map(|at| at.timestamp_micros()).filter(|at| *at >= progress.since && !is_deletion) {
                Some(at) => {
                    known.insert(key, Known { answered_at: (!has_failed).then_some(at), failures: has_failed.into() })
                }
                None => known.remove(&key),
            };
        })
        .await?;
        let failed = known.iter().filter(|(_, known)| known.failures > 0);
        Ok(Memory {
            service: Service::open(&self.connector, &self.permit)?,
            retries: failed.map(|(key, _)| ((Instant::now(), key.clone()), false)).collect(),
            wanted: IndexMap::new(),
            read_to: progress.cursor.clone(),
            progress,
            key_column,
            known,
        })
    }
}

impl Memory {
    async fn read_on(&mut self, follower: &mut Follower, refresh_after: Option<Span>) -> Result<()> {
        let changes = follower.read(&self.read_to, None, 8192).await?;
        if changes.len() > 0 {
            let (keys, now) = (changes.columns([&self.key_column])?, clock::now_micros());
            let is_old =
                |at: i64| refresh_after.is_some_and(|Span(age)| i128::from(now - at) >= age.as_micros() as i128);
            let (keys, are_backfill) = (Renderer::new(keys.column(0))?, changes.are_backfill(&self.progress.live_from));
            for (row, _) in changes.ops().into_iter().enumerate().filter(|(_, op)| ["insert", "update"].contains(op)) {
                let is_due = |it: &Known| it.failures == 0 && it.answered_at.is_none_or(is_old);
                if let Some(key) = keys.text(row).filter(|key| self.known.get(key).is_none_or(is_due)) {
                    *self.wanted.entry(key).or_insert(true) &= are_backfill[row];
                }
            }
            self.wanted.reverse();
        }
        self.read_to = changes.to;
        Ok(())
    }

    /// New keys come before retries, but for one, so that neither starves the other.
    fn next_keys(&mut self) -> Vec<(String, bool)> {
        let mut due = std::iter::from_fn(|| {
            let ((_, key), is_backfill) =
                self.retries.first_entry().filter(|it| it.key().0 <= Instant::now())?.remove_entry();
            Some((key, is_backfill))
        });
        let first_retry = due.next();
        let keys = first_retry.into_iter().chain(std::iter::from_fn(|| self.wanted.pop())).chain(due);
        keys.take(self.service.concurrency * 2).collect()
    }

    /// The row to write, if any: an earlier answer stays while its refresh fails.
    fn note(
        &mut self,
        fetch: &Fetch,
        key: String,
        is_backfill: bool,
        answer: Result<Option<Value>, Failure>,
    ) -> Option<Value> {
        let (known, now) = (self.known.entry(key.clone()).or_default(), clock::now_micros());
        let (status, found, error) = match answer {
            Ok(Some(found)) => ("found", found, None),
            Ok(None) => ("missing", Value::Null, None),
            Err(Failure { error, is_refusal: true, .. }) => ("missing", Value::Null, Some(error.message)),
            Err(Failure { error, .. }) => ("failed", Value::Null, Some(error.message)),
        };
        if status == "failed" {
            let backoff = LONGEST_BACKOFF.min(Duration::from_millis(500) * 2_u32.saturating_pow(known.failures));
            self.retries.insert((Instant::now() + backoff, key.clone()), is_backfill);
            fetch.failing.lock().last_error =
                error.as_ref().map(|error| format!("`{}`: {error}", text::printable(&text::clipped(&key))));
            known.failures += 1;
            if known.answered_at.is_some() || known.failures > 1 {
                return None;
            }
        } else {
            *known = Known { answered_at: Some(now), failures: 0 };
        }
        let mut row = Map::from_iter([(self.key_column.clone(), key.into())]);
        for (name, field) in &fetch.lookup.fields {
            let value = field.path.as_ref().map_or_else(|| found.get(name), |path| found.pointer(path));
            // A service may repeat what it was sent.
            let text = value.and_then(records::text_of).map(|text| self.service.vault.redact(&text));
            row.insert(name.clone(), text.into());
        }
        let own = [(STATUS, status.into()), (ERROR, error.into()), (FETCHED_AT, clock::to_rfc3339(now).into())];
        row.extend(own.map(|(name, value)| (name.to_owned(), value)));
        Some(row.into())
    }
}

#[async_trait]
impl Consumer for Fetcher {
    async fn step(&mut self) -> Result<Wait> {
        sleep_until(self.not_before).await;
        let (fetch, started) = (&self.fetch, Instant::now());
        let mut memory = match self.memory.take() {
            Some(memory) => memory,
            None => fetch.recall().await?,
        };
        if memory.wanted.is_empty() {
            memory.read_on(&mut self.follower, fetch.lookup.refresh_after).await?;
        }
        // Live rows, then those of history.
        let mut rows = [Vec::new(), Vec::new()];
        while started.elapsed() < STEP_TIME && self.not_before <= Instant::now() {
            let (keys, service) = (memory.next_keys(), &memory.service);
            if keys.is_empty() {
                break;
            }
            let ask = |(key, is_backfill): (String, bool)| async move { (service.ask(&key).await, key, is_backfill) };
            let answers: Vec<_> =
                futures::stream::iter(keys).map(ask).buffer_unordered(service.concurrency).collect().await;
            for (answer, key, is_backfill) in answers {
                let pause = answer.as_ref().err().and_then(|failure| failure.retry_after);
                self.not_before = pause.map_or(self.not_before, |pause| Instant::now() + pause);
                rows[usize::from(is_backfill)].extend(memory.note(fetch, key, is_backfill, answer));
            }
        }

        // Until the live rows are written too, the cursor stays where it was.
        for (is_backfill, rows) in [(true, &rows[1]), (false, &rows[0])] {
            let before = memory.progress.cursor.clone();
            let is_far_on = before.distance_to(&memory.read_to) >= 100_000;
            if !is_backfill && memory.wanted.is_empty() && (!rows.is_empty() || is_far_on) {
                memory.progress.cursor = memory.read_to.clone();
            }
            if !rows.is_empty() || memory.progress.cursor != before {
                let mark = Some(records::mark_of(MARK, &memory.progress)?);
                let write = Write {
                    rows: records::batch_of(rows)?,
                    marks: Vec::from_iter(mark),
                    is_backfill,
                    ..Write::default()
                };
                fetch.output.write(write, "weir", &[]).await?;
            }
        }
        fetch.failing.lock().keys = memory.retries.len() as u64;
        self.lag = memory.read_to.distance_to(&fetch.source.snapshot().end()) + memory.wanted.len() as u64;
        let next_retry = memory.retries.keys().next().map(|(due, _)| due.saturating_duration_since(Instant::now()));
        let wait = Wait {
            at_most: if self.lag > 0 { Some(Duration::ZERO) } else { next_retry },
            ..Wait::past(&fetch.source, &memory.read_to)
        };
        self.memory = Some(memory);
        Ok(wait)
    }

    fn lag(&self) -> u64 {
        self.lag
    }
}
