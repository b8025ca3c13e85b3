//! Both APIs' subscriptions, each with a courier of its own.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::Request;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio_util::task::AbortOnDropHandle;
use weir_context::{Change, Entity, Interest, Store, Watch};
use weir_core::{Context, ErrorKind, Result, clock};
use weir_sink::{Delivery, Tally};
use weir_stream::consumer::{Status, drive};

use crate::courier::Courier;
use crate::fault::{Answer, Problem, missing};
use crate::host::{Document, Host, Sort};
use crate::{ld, v2};

const MOST_SUBSCRIPTIONS: usize = 10_000;
/// After a crash, what was sent within about this time is sent again.
const KEEP_PROGRESS_EVERY: Duration = Duration::from_secs(1);
pub(crate) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

/// What a subscription's document asks for.
pub(crate) struct Plan {
    pub interest: Interest,
    pub is_active: bool,
    /// It ends with its first delivery.
    pub is_oneshot: bool,
    pub throttling: Duration,
    /// Send all that is selected this often, and no changes.
    pub interval: Option<Duration>,
    pub timeout: Duration,
    /// The least pause after a failure.
    pub cooldown: Duration,
    pub most_per_notice: usize,
    pub notices: Box<dyn Notices>,
}

pub(crate) trait Notices: Send + Sync {
    /// `key` is the same at each attempt.
    fn request(&self, store: &Store, key: &str, news: &[News]) -> Answer<Request<Bytes>>;
}

pub(crate) struct News {
    /// `None` in a periodic notification.
    pub change: Option<Change>,
    pub before: Option<Arc<Entity>>,
    /// After the change, or as it last was if the change deleted it.
    pub entity: Arc<Entity>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    /// Nothing before this offset of the journal is owed.
    pub offset: u64,
    pub sent: u64,
    pub failed: u64,
    pub failed_in_a_row: u64,
    /// In changes, where the others count attempts.
    pub delivered: u64,
    pub refused: u64,
    pub last_refusal: Option<String>,
    /// Of the last change that was sent, which throttling counts from.
    pub last_change_at: Option<i64>,
    pub last_attempt: Option<i64>,
    pub last_success: Option<(i64, u16)>,
    pub last_failure: Option<(i64, String)>,
}

impl Progress {
    /// The changes that it has yet to pass, if any of them is for it.
    pub fn lag(&self, watch: &Watch, store: &Store) -> u64 {
        if watch.has_news_past(self.offset) { store.end().saturating_sub(self.offset) } else { 0 }
    }

    /// Whether a one-shot subscription has had its shot since it was last written.
    pub fn is_spent(&self, document: &Document) -> bool {
        self.last_success.is_some_and(|(at, _)| at > document.modified_at)
    }
}

/// A subscription, as one of the tenant's deliveries.
pub struct Subscriber {
    pub id: String,
    pub is_paused: bool,
    pub tally: Tally,
    pub status: Status,
}

/// A subscription and its courier.
struct Running {
    document: Arc<Document>,
    is_active: bool,
    watch: Arc<Watch>,
    status: Arc<Mutex<Status>>,
    task: AbortOnDropHandle<()>,
}

/// What couriers have done. It is committed for all at once, so that no notification waits for the disk.
#[derive(Default)]
pub(crate) struct Ledger {
    progresses: Mutex<BTreeMap<String, Arc<Mutex<Progress>>>>,
    pub unrecorded: Mutex<Vec<Delivery>>,
}

pub(crate) struct Subscriptions {
    host: Arc<dyn Host>,
    store: Arc<Store>,
    running: Mutex<BTreeMap<String, Running>>,
    ledger: Arc<Ledger>,
    keeper: Mutex<Option<AbortOnDropHandle<()>>>,
}

impl Subscriptions {
    pub fn new(host: Arc<dyn Host>, store: Arc<Store>) -> Result<Self> {
        let kept = host.progress().map(|text| serde_json::from_str::<BTreeMap<String, Progress>>(&text));
        let kept = kept.transpose().or_kind(ErrorKind::Damaged, "reading the progress of notifications")?;
        let shared = kept.into_iter().flatten().map(|(id, progress)| (id, Arc::new(progress.into())));
        let ledger = Arc::new(Ledger { progresses: Mutex::new(shared.collect()), ..Ledger::default() });
        let keeper = AbortOnDropHandle::new(tokio::spawn({
            let (host, ledger) = (host.clone(), ledger.clone());
            async move {
                loop {
                    tokio::time::sleep(KEEP_PROGRESS_EVERY).await;
                    ledger.keep(&*host).await;
                }
            }
        }));
        Ok(Self { host, store, running: Mutex::default(), ledger, keeper: Some(keeper).into() })
    }

    pub fn resume(&self, document: Document) -> Result<()> {
        self.start(plan(&document)?, document);
        Ok(())
    }

    fn start(&self, plan: Plan, document: Document) {
        let mut interest = plan.interest.clone();
        if !plan.is_active || plan.interval.is_some() {
            interest.triggers.clear();
        }
        let progress = self.ledger.progresses.lock().entry(document.id.clone()).or_default().clone();
        // A backup may have been taken of the progress a moment later than of the journal.
        let offset = progress.lock().offset.max(document.since).min(self.store.end());
        progress.lock().offset = offset;
        let (watch, document) = (self.store.watch(&document.id, interest), Arc::new(document));
        let (is_active, status, mut running) = (plan.is_active, Arc::default(), self.running.lock());
        let earlier = running.remove(&document.id).map(|earlier| earlier.task).inspect(AbortOnDropHandle::abort);
        let courier = Courier {
            host: self.host.clone(),
            store: self.store.clone(),
            ledger: self.ledger.clone(),
            watch: watch.clone(),
            document: document.clone(),
            plan,
            progress,
            round: Default::default(),
        };
        let work = drive(document.id.clone(), Box::new(courier), Arc::clone(&status));
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            futures::future::join_all(earlier).await;
            work.await;
        }));
        running.insert(document.id.clone(), Running { document, is_active, watch, status, task });
    }

    /// Makes it, or puts it in the place of the one with its id.
    pub async fn put(&self, mut document: Document) -> Answer<()> {
        let plan = plan(&document)?;
        if !self.has(&document.id) {
            if self.running.lock().len() >= MOST_SUBSCRIPTIONS {
                return Err(
                    Problem::UNSUPPORTED.because(format!("a tenant has at most {MOST_SUBSCRIPTIONS} subscriptions"))
                );
            }
            document.since = self.store.end();
            self.ledger.progresses.lock().remove(&document.id);
        }
        document.keep(&*self.host).await?;
        self.start(plan, document);
        Ok(())
    }

    pub async fn delete(&self, sort: Sort, id: &str) -> Answer<()> {
        self.get(sort, id)?.0.discard(&*self.host).await?;
        self.store.unwatch(id);
        self.running.lock().remove(id);
        self.ledger.progresses.lock().remove(id);
        Ok(())
    }

    pub fn has(&self, id: &str) -> bool {
        self.running.lock().contains_key(id)
    }

    pub fn get(&self, sort: Sort, id: &str) -> Answer<(Arc<Document>, Progress)> {
        let document = self.running.lock().get(id).map(|it| it.document.clone());
        Ok(self.with_progress(document.filter(|it| it.sort == sort).ok_or_else(|| missing("subscription", id))?))
    }

    /// Oldest first.
    pub fn all(&self, sort: Sort) -> Vec<(Arc<Document>, Progress)> {
        let mut all: Vec<_> = self.running.lock().values().map(|it| it.document.clone()).collect();
        all.sort_by_key(|document| document.created_at);
        all.into_iter().filter(|it| it.sort == sort).map(|it| self.with_progress(it)).collect()
    }

    pub fn subscribers(&self) -> Vec<Subscriber> {
        let subscriber = |Running { document, is_active, watch, status, .. }: &Running| {
            let (_, progress) = self.with_progress(document.clone());
            let tally = Tally {
                lag: progress.lag(watch, &self.store),
                delivered: progress.delivered,
                refused: progress.refused,
                last_refusal: progress.last_refusal,
                last_delivered_at: progress.last_success.map(|(at, _)| clock::to_rfc3339(at)),
            };
            Subscriber { id: document.id.clone(), is_paused: !is_active, tally, status: status.lock().clone() }
        };
        self.running.lock().values().map(subscriber).collect()
    }

    fn with_progress(&self, document: Arc<Document>) -> (Arc<Document>, Progress) {
        let progress = self.ledger.progresses.lock().get(&document.id).map(|progress| progress.lock().clone());
        (document, progress.unwrap_or_default())
    }

    pub async fn stop(&self) {
        let keeper = self.keeper.lock().take();
        let running = std::mem::take(&mut *self.running.lock());
        futures::future::join_all(
            running.into_values().map(|it| it.task).chain(keeper).inspect(AbortOnDropHandle::abort),
        )
        .await;
        self.ledger.keep(&*self.host).await;
    }
}

fn plan(document: &Document) -> Answer<Plan> {
    if document.sort == Sort::LdSubscription { ld::plan(document) } else { v2::plan(document) }
}

impl Ledger {
    /// If this fails, as on a full disk, a restart repeats more notifications and loses none.
    async fn keep(&self, host: &dyn Host) {
        let now: BTreeMap<_, _> =
            self.progresses.lock().iter().map(|(id, it)| (id.clone(), it.lock().clone())).collect();
        // The rows stay until they are written, since a stop may cut this short.
        let (text, rows) = (serde_json::to_string(&now).unwrap_or_default(), self.unrecorded.lock().clone());
        if (!rows.is_empty() || text != host.progress().as_deref().unwrap_or("{}"))
            && let Err(error) = host.keep_progress(text, &rows).await
        {
            tracing::debug!(%error, "cannot record how far notifications have come");
        }
        self.unrecorded.lock().drain(..rows.len());
    }
}

/// A POST, or another method, to a receiver. Later headers take the place of earlier ones.
pub(crate) fn request<'a>(
    method: &str,
    url: &str,
    headers: impl IntoIterator<Item = (&'a str, &'a str)>,
    body: impl Into<Bytes>,
) -> Answer<Request<Bytes>> {
    let unfit = |what: &str| crate::fault::bad(format!("{} cannot be sent over HTTP", crate::fault::quoted(what)));
    let parsed = url::Url::parse(url).map_err(|_| unfit(url))?;
    if !["http", "https"].contains(&parsed.scheme()) {
        return Err(Problem::UNSUPPORTED.because("Weir calls only http and https addresses"));
    }
    let request = Request::builder().method(method).uri(parsed.as_str()).body(body.into());
    let mut request = request.map_err(|_| unfit(url))?;
    for (name, value) in headers {
        let header = http::HeaderName::try_from(name).map_err(|_| unfit(name))?;
        if ["host", "connection", "content-length", "transfer-encoding"].contains(&header.as_str()) {
            return Err(crate::fault::bad(format!("the header `{header}` is set by Weir")));
        }
        match value {
            "" => request.headers_mut().remove(header),
            _ => request.headers_mut().insert(header, value.try_into().map_err(|_| unfit(name))?),
        };
    }
    Ok(request)
}
