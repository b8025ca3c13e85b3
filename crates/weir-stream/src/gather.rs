//! Devices send one record a request. Such requests that arrive together are decoded, judged and committed as one
//! batch, since a batch costs far more than a row. Each still gets the reply that it would have had alone.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use foldhash::HashSet;
use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::oneshot;
use weir_core::{Error, Lsn, Result};
use weir_format::JoinedBodies;
use weir_quality::Referenced;

use crate::{Definition, Push, Receipt, Stream, compute};

const MOST_BODY_BYTES: usize = 4 << 10;
const MOST_REQUESTS: usize = 1024;

/// `None` while no task is taking the requests.
#[derive(Default)]
pub(crate) struct Gathering(Mutex<Option<Vec<Waiting>>>);

struct Waiting {
    push: Push,
    producer: Arc<str>,
    definition: Arc<Definition>,
    referenced: Vec<Referenced>,
    /// Dropped to say that the request must go alone.
    reply: oneshot::Sender<Result<Receipt>>,
}

impl Waiting {
    fn can_join(&self, other: &Self) -> bool {
        self.producer == other.producer
            && Arc::ptr_eq(&self.definition, &other.definition)
            && self.referenced.iter().zip(&other.referenced).all(|(own, other)| own.is(other))
    }
}

impl Stream {
    /// `None` if the request is not a small, plain one; then nothing was done, and it goes through `push`.
    pub async fn push_with_others(
        self: &Arc<Self>,
        push: &Push,
        producer: &Arc<str>,
        definition: &Arc<Definition>,
        referenced: &[Referenced],
    ) -> Option<Result<Receipt>> {
        let has_options = push.atomic || push.dry_run || push.replace.is_some() || push.source.is_some();
        let encoding = push.encoding.as_deref();
        if has_options
            || push.body.len() > MOST_BODY_BYTES
            || !definition.gate.decoder.can_join(&push.body, push.format, encoding)
        {
            return None;
        }
        let (reply, answer) = oneshot::channel();
        let (producer, definition) = (producer.clone(), definition.clone());
        let waiting = Waiting { push: push.clone(), producer, definition, referenced: referenced.to_vec(), reply };
        let start_taking = || {
            tokio::spawn(self.clone().take_gathered());
            Vec::new()
        };
        self.gathering.0.lock().get_or_insert_with(start_taking).push(waiting);
        answer.await.ok()
    }

    async fn take_gathered(self: Arc<Self>) {
        loop {
            // Requests that have already arrived get to the queue first.
            tokio::task::yield_now().await;
            let mut waiting = {
                let mut queue = self.gathering.0.lock();
                let Some(waiting) = queue.take().filter(|waiting| !waiting.is_empty()) else { return };
                *queue = Some(Vec::with_capacity(waiting.len()));
                waiting
            };
            waiting.sort_by(|a, b| a.producer.cmp(&b.producer));
            let mut waiting = waiting.into_iter().peekable();
            while let Some(first) = waiting.next() {
                let others = std::iter::from_fn(|| waiting.next_if(|other| first.can_join(other))).take(MOST_REQUESTS);
                let others: Vec<_> = others.collect();
                let mut group: Vec<_> = std::iter::once(first).chain(others).collect();
                // A panic must not leave the queue with no task to take it.
                let outcome = AssertUnwindSafe(self.append_together(&mut group)).catch_unwind().await;
                let outcome = outcome.unwrap_or_else(|_| Err(Error::internal("taking records failed unexpectedly")));
                tokio::spawn(self.clone().answer(group, outcome));
            }
        }
    }

    /// Leaves in `group` the requests that it took, and gives their receipts.
    async fn append_together(&self, group: &mut Vec<Waiting>) -> Result<(Lsn, Vec<Receipt>)> {
        let (producer, referenced) = (group[0].producer.clone(), group[0].referenced.clone());
        let mut transaction = self.begin(&producer, None).await?;
        let (mut bodies, mut rows, mut keys) = (JoinedBodies::default(), Vec::new(), HashSet::default());
        for waiting in std::mem::take(group) {
            let push = &waiting.push;
            let is_new = transaction.identity(push).is_none_or(|key| keys.insert(key))
                && transaction.earlier_request(push).await?.is_none();
            if is_new
                && Arc::ptr_eq(&waiting.definition, &transaction.definition)
                && let Ok(added) = bodies.add(&push.body, push.format)
            {
                rows.push(added);
                group.push(waiting);
            }
        }
        let gate = transaction.definition.gate.clone();
        let is_large = rows.iter().sum::<usize>() > 512;
        let judged = compute(is_large, || gate.judge(gate.decoder.decode(bodies.into())?, &referenced))?;
        let requests: Vec<_> = group.iter().map(|waiting| &waiting.push).zip(rows).collect();
        let receipts = transaction.take(vec![judged], &requests, &referenced).await?;
        Ok((transaction.append_to_log()?, receipts))
    }

    async fn answer(self: Arc<Self>, group: Vec<Waiting>, appended: Result<(Lsn, Vec<Receipt>)>) {
        let durable = match appended {
            Ok((lsn, receipts)) => self.shared.log.wait(lsn).await.map(|()| receipts),
            Err(error) => Err(error),
        };
        match durable {
            Ok(receipts) => group.into_iter().zip(receipts).for_each(|(it, receipt)| _ = it.reply.send(Ok(receipt))),
            // Perhaps only one of them needs the archive, so each goes alone.
            Err(error) if error.kind == weir_core::ErrorKind::Unavailable => {}
            Err(error) => group.into_iter().for_each(|it| _ = it.reply.send(Err(error.clone()))),
        }
    }
}
