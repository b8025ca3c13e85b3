//! Request bodies, within stated limits and in bounded memory.

use std::io::Read;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::body::{Body, BodyDataStream, HttpBody};
use axum::extract::{FromRequest, Request};
use axum::http::{HeaderMap, header};
use bytes::Bytes;
use futures::StreamExt;
use serde::de::DeserializeOwned;
use tokio::sync::{Semaphore, SemaphorePermit};
use weir_core::{Context, Error, ErrorKind, Result, limits};
use weir_format::Compression;

use crate::Server;
use crate::auth::header_text;
use crate::problem::{Answer, Problem};

/// All bodies in memory together. It is counted as bytes arrive, so a stalled client holds only what it has sent.
const MOST_HELD_BYTES: usize = 2 * limits::BODY_BYTES;
/// Bodies being decoded together, each of which takes several times its size meanwhile. A larger one goes alone.
const MOST_DECODING_KIB: u32 = 16 << 10;
const SMALL_BYTES: usize = 16 << 10;
const MOST_DRAINING: Duration = Duration::from_secs(10);

pub(crate) struct Budget {
    held_bytes: AtomicUsize,
    decoding: Semaphore,
    expanding: Semaphore,
    most_silence: Duration,
}

impl Budget {
    pub fn new(most_silence: Duration) -> Self {
        Self {
            most_silence,
            held_bytes: AtomicUsize::new(0),
            decoding: Semaphore::new(MOST_DECODING_KIB as usize),
            expanding: Semaphore::new(2),
        }
    }
}

/// A body's share of the budget, given back when this is dropped.
pub(crate) struct Held<'a> {
    budget: &'a Budget,
    bytes: usize,
    turn: Option<SemaphorePermit<'a>>,
}

impl Held<'_> {
    fn add(&mut self, bytes: usize) -> Result<()> {
        self.bytes += bytes;
        let total = self.budget.held_bytes.fetch_add(bytes, Ordering::Relaxed) + bytes;
        if total > MOST_HELD_BYTES && self.bytes > SMALL_BYTES {
            return Err(Error::new(ErrorKind::Overloaded, "too many large requests are in flight"));
        }
        Ok(())
    }
}

impl Drop for Held<'_> {
    fn drop(&mut self) {
        self.budget.held_bytes.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

/// A body that has not been read to its end.
pub(crate) struct Incoming {
    pub headers: HeaderMap,
    stated_bytes: u64,
    frames: Option<BodyDataStream>,
}

impl<S: Send + Sync> FromRequest<S> for Incoming {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Answer<Self> {
        let (parts, body): (_, Body) = request.into_parts();
        Ok(Self {
            headers: parts.headers,
            stated_bytes: body.size_hint().lower(),
            frames: Some(body.into_data_stream()),
        })
    }
}

/// Closing on a client that is still sending resets the connection, and it never sees why it was refused.
impl Drop for Incoming {
    fn drop(&mut self) {
        if let Some(mut frames) = self.frames.take().filter(|_| !self.headers.contains_key(header::EXPECT)) {
            tokio::spawn(tokio::time::timeout(
                MOST_DRAINING,
                async move { while let Some(Ok(_)) = frames.next().await {} },
            ));
        }
    }
}

impl Incoming {
    /// The body, decompressed, once it is its turn to be decoded.
    pub async fn read<'a>(&mut self, most_bytes: usize, budget: &'a Budget) -> Result<(Bytes, Held<'a>)> {
        let too_large = |what: &str| {
            Error::new(ErrorKind::TooLarge, format!("the body {what} more than {} MiB", most_bytes >> 20))
                .hint("send it in parts, as `weir push` does")
        };
        let encoding =
            header_text(&self.headers, header::CONTENT_ENCODING.as_str())?.filter(|name| *name != "identity");
        let compression = encoding.map(str::parse::<Compression>).transpose()?;
        if self.stated_bytes > most_bytes as u64 {
            return Err(too_large("has"));
        }
        let (mut held, mut pieces) = (Held { budget, bytes: 0, turn: None }, Vec::new());
        while let Some(frames) = &mut self.frames {
            match tokio::time::timeout(budget.most_silence, frames.next())
                .await
                .or_invalid("the body stopped arriving")?
            {
                Some(piece) => held.add(pieces.push_mut(piece.or_invalid("the body was cut short")?).len())?,
                None => self.frames = None,
            }
            if held.bytes > most_bytes {
                return Err(too_large("has"));
            }
        }
        let mut body =
            if pieces.len() == 1 { pieces.swap_remove(0) } else { Bytes::from(std::mem::take(&mut pieces).concat()) };

        if let Some(compression) = compression {
            let (_turn, mut expanded) = (budget.expanding.acquire().await, Vec::new());
            let mut reader = compression.reader(&body[..])?.take(most_bytes as u64 + 1);
            tokio::task::block_in_place(|| reader.read_to_end(&mut expanded))
                .or_invalid("cannot decompress the body")?;
            drop(reader);
            if expanded.len() > most_bytes {
                return Err(too_large("expands to"));
            }
            held.add(expanded.len().saturating_sub(body.len()))?;
            body = expanded.into();
        }
        if body.len() > SMALL_BYTES {
            held.turn = budget.decoding.acquire_many(MOST_DECODING_KIB.min((body.len() >> 10) as u32)).await.ok();
        }
        Ok((body, held))
    }
}

/// A JSON body.
pub(crate) struct Document<T>(pub T);

impl<T: DeserializeOwned> FromRequest<Arc<Server>> for Document<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, server: &Arc<Server>) -> Answer<Self> {
        let mut incoming = Incoming::from_request(request, server).await?;
        // A page on another site can post any other type without asking, which matters where anonymous has a role.
        let is_json =
            header_text(&incoming.headers, "content-type")?.is_some_and(|it| it.starts_with("application/json"));
        if incoming.headers.contains_key(header::ORIGIN) && !is_json {
            Err(Error::new(ErrorKind::UnsupportedFormat, "send `Content-Type: application/json`"))?;
        }
        let (body, _) = incoming.read(limits::DOCUMENT_BYTES, &server.bodies).await?;
        Ok(Self(
            serde_json::from_slice(if body.is_empty() { b"{}" } else { &body })
                .or_invalid("the JSON body is not as expected")?,
        ))
    }
}
