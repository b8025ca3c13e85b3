//! Gathers the messages of all connections that have one token. While a batch goes to disk, the next one fills.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};
use weir_engine::{Published, Session};
use weir_stream::Message;

use super::greeting::Identity;

const MOST_BATCH_BYTES: usize = 8 << 20;
const MOST_BATCH_MESSAGES: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Lanes(Mutex<HashMap<Identity, Weak<Lane>>>);

/// Each connection has at most one entry in its queue.
pub(super) struct Lane {
    pub session: Session,
    queue: mpsc::UnboundedSender<(Vec<Message>, oneshot::Sender<Published>)>,
}

impl Lanes {
    pub fn of(&self, identity: Identity, session: Session) -> Arc<Lane> {
        let mut lanes = self.0.lock();
        if let Some(lane) = lanes.get(&identity).and_then(Weak::upgrade) {
            return lane;
        }
        if lanes.len() == lanes.capacity() {
            lanes.retain(|_, lane| lane.strong_count() > 0);
        }
        let (queue, waiting) = mpsc::unbounded_channel();
        tokio::spawn(store_all(session.clone(), waiting));
        let lane = Arc::new(Lane { session, queue });
        lanes.insert(identity, Arc::downgrade(&lane));
        lane
    }
}

impl Lane {
    pub fn submit(&self, messages: Vec<Message>) -> oneshot::Receiver<Published> {
        let (sender, answer) = oneshot::channel();
        let _ = self.queue.send((messages, sender));
        answer
    }
}

async fn store_all(session: Session, mut waiting: mpsc::UnboundedReceiver<(Vec<Message>, oneshot::Sender<Published>)>) {
    while let Some(first) = waiting.recv().await {
        // Connections whose packets have already arrived get to the queue first.
        tokio::task::yield_now().await;
        let (mut messages, mut senders, mut bytes) = (Vec::new(), Vec::new(), 0);
        for (own, sender) in std::iter::once(first).chain(std::iter::from_fn(|| waiting.try_recv().ok())) {
            bytes += own.iter().map(|message| message.payload.len()).sum::<usize>();
            senders.push((messages.len(), sender));
            messages.extend(own);
            if bytes >= MOST_BATCH_BYTES || messages.len() >= MOST_BATCH_MESSAGES {
                break;
            }
        }
        // After a panic these connections close with nothing acknowledged, and the others go on.
        let Ok(mut all) = std::panic::AssertUnwindSafe(session.publish(messages)).catch_unwind().await else {
            continue;
        };
        for (start, sender) in senders.into_iter().rev() {
            let replies = all.replies.extract_if(.., |(number, _)| *number >= start).collect();
            let _ = sender.send(Published { fates: all.fates.split_off(start), replies });
        }
    }
}
