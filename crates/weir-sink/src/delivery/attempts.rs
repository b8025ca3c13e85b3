//! Trying a parcel until it is taken or refused, and what is recorded of that. Subscriptions go by this too.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep_until};
use weir_stream::Cursor;

use crate::outlet::Failure;
use crate::records::{self, cursor_text};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Stretch {
    #[serde(rename = "from_offset", with = "cursor_text")]
    pub from: Cursor,
    #[serde(rename = "to_offset", with = "cursor_text")]
    pub to: Cursor,
}

/// A row of `system.deliveries`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Delivery {
    pub connector: String,
    pub id: String,
    pub pipeline: Option<String>,
    pub state: State,
    pub changes: u64,
    pub attempts: u64,
    pub at: String,
    pub error: Option<String>,
    pub body: Option<String>,
    pub stream: String,
    pub route: String,
    #[serde(flatten)]
    pub stretch: Stretch,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Delivered,
    Retrying,
    Split,
    Refused,
    Expired,
}

impl Delivery {
    /// It begins now, and has no id yet.
    pub fn new(connector: &str, route: &str, stream: &str, stretch: Stretch, changes: u64) -> Self {
        Self {
            connector: connector.to_owned(),
            id: String::new(),
            pipeline: None,
            state: State::Delivered,
            changes,
            attempts: 0,
            at: records::now(),
            error: None,
            body: None,
            stream: stream.to_owned(),
            route: route.to_owned(),
            stretch,
        }
    }
}

/// At the first of a courier's parcels.
#[derive(Default)]
pub struct Attempts {
    count: u64,
    last_error: Option<String>,
    not_before: Option<Instant>,
}

impl Attempts {
    pub async fn wait(&self) {
        if let Some(time) = self.not_before {
            sleep_until(time).await;
        }
    }

    /// The next attempt comes no sooner than this from now.
    pub fn hold_for(&mut self, time: Duration) {
        self.not_before = self.not_before.max(Instant::now().checked_add(time));
    }

    /// Puts the outcome in the row. False if the row is not worth recording: a long outage must not fill the stream
    /// with one line.
    pub fn note<T>(&mut self, outcome: &Result<T, Failure>, delivery: &mut Delivery) -> bool {
        self.count += 1;
        (delivery.attempts, delivery.error) = (self.count, outcome.as_ref().err().map(|it| it.error.message.clone()));
        let last_error = std::mem::replace(&mut self.last_error, delivery.error.clone());
        delivery.state = match outcome {
            Ok(_) => State::Delivered,
            Err(Failure { is_refusal: true, .. }) => State::Refused,
            Err(Failure { retry_after, .. }) => {
                self.hold_for(retry_after.unwrap_or_default());
                delivery.state = State::Retrying;
                return self.count.is_power_of_two() || last_error != self.last_error;
            }
        };
        self.count = 0;
        true
    }
}
