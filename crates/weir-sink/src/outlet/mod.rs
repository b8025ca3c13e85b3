//! How a parcel reaches each type of connector.

#[cfg(feature = "kafka")]
pub(crate) mod kafka;
pub(crate) mod mail;
pub(crate) mod mqtt;
mod parcel;
pub(crate) mod parquet;
pub(crate) mod postgres;
pub(crate) mod push;
pub(crate) mod webhook;

use std::time::Duration;

use async_trait::async_trait;
use weir_core::Error;

pub(crate) use self::parcel::{Batch, Content, Letter, Parcel};

#[async_trait]
pub(crate) trait Outlet: Send {
    fn appetite(&self) -> Appetite;

    /// May be dropped at any await, and given the same parcel again. A delivery may come with a warning.
    async fn send(&mut self, parcel: &Parcel) -> Result<Option<String>, Failure>;
}

#[derive(Clone, Copy)]
pub(crate) struct Appetite {
    pub most_changes: usize,
    /// The least time from one batch to the next, unless changes are waiting already.
    pub pace: Duration,
}

#[derive(Debug)]
pub struct Failure {
    pub error: Error,
    /// The receiver works, and will never take this content.
    pub is_refusal: bool,
    pub retry_after: Option<Duration>,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self { error, is_refusal: false, retry_after: None }
    }
}

pub(crate) async fn promptly<T>(
    timeout: Duration,
    work: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let silence = |_| Error::invalid(format!("no answer came within {}", humantime::format_duration(timeout)));
    tokio::time::timeout(timeout, work).await.map_err(silence)?
}

/// Tries a host's addresses in turn, since `localhost` is often two and only one listens.
pub async fn first_that_answers<A, T, F>(addresses: Vec<A>, connect: impl Fn(A) -> F) -> Result<T, Error>
where
    F: Future<Output = Result<T, Error>>,
{
    let mut errors = Vec::new();
    for address in addresses {
        match connect(address).await {
            Err(error) => errors.push(error.message),
            connected => return connected,
        }
    }
    errors.dedup();
    Err(Error::invalid(errors.join("; ")))
}
