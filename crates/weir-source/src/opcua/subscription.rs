//! A subscription that outlives Weir's connection. The server sends again what was not acknowledged.

use std::time::Duration;

use opcua::client::services::{
    CreateMonitoredItems, CreateSubscription, DeleteSubscriptions, Publish, Republish, SetPublishingMode,
    TransferSubscriptions,
};
use opcua::client::{Session, UARequest};
use opcua::types::{
    DataChangeNotification, MonitoredItemCreateRequest, MonitoringMode, MonitoringParameters, NodeId,
    NotificationMessage, StatusChangeNotification, SubscriptionAcknowledgement, TimestampsToReturn,
};
use serde::{Deserialize, Serialize};
use weir_core::{Context, Error, ErrorKind, Result, text};

use super::server::TIMEOUT;
use super::{Wanted, failed, nodes, values};
use crate::{Batch, Inlet};

const KEPT: &str = "subscription";
const KEEP_ALIVE: Duration = Duration::from_secs(2);
const ITEMS_PER_REQUEST: usize = 500;
const MOST_VALUES_PER_MESSAGE: u32 = 10_000;

/// One cursor. The other is the number of the last notification that is stored.
#[derive(Serialize, Deserialize)]
struct Kept {
    id: u32,

    made_for: String,
    /// That of the first name. It is random, so that another subscription's values are never taken for these.
    first_handle: u32,
    names: Vec<String>,
    /// Of the nodes that the server would not monitor.
    warning: Option<String>,
}

/// What is still the same as when the last subscription was followed.
#[derive(Clone, Copy)]
pub(super) enum Past {
    Session,
    Server,
    Nothing,
}

pub(super) struct Subscription<'a> {
    session: &'a Session,
    inlet: &'a Inlet,
    kept: Kept,
    stored: u32,
}

impl<'a> Subscription<'a> {
    pub fn forget(batch: &mut Batch) {
        batch.cursor_of(KEPT, String::new());
    }

    /// `gap` is the warning for when the last one cannot be taken up.
    pub async fn open(
        session: &'a Session,
        (past, gap): (Past, Option<&str>),
        wanted: &Wanted,
        inlet: &'a Inlet,
    ) -> Result<Self> {
        let made_for = format!("{:032x}", xxhash_rust::xxh3::xxh3_128(format!("{wanted:?}").as_bytes()));
        let earlier = inlet.cursor_of(KEPT).await?.and_then(|text| serde_json::from_str::<Kept>(&text).ok());

        if let Some(kept) = earlier {
            match take_up(session, kept.id, past).await {
                true if kept.made_for == made_for => {
                    let stored = inlet.cursor().await?.and_then(|text| text.parse().ok()).unwrap_or(0);
                    return Ok(Self { session, inlet, kept, stored }.announced(None));
                }
                true => _ = DeleteSubscriptions::new(session).subscription(kept.id).send(session.channel()).await,
                false => {}
            }
        }

        let (variables, id) = (nodes::variables(session, &wanted.nodes).await?, create(session, wanted).await?);
        let first_handle = (uuid::Uuid::new_v4().as_u128() as u32 >> 2) + 1;
        let warning = match monitor(session, (id, first_handle), &variables, wanted).await {
            Ok(warning) => warning,
            Err(error) => {
                let _ = DeleteSubscriptions::new(session).subscription(id).send(session.channel()).await;
                return Err(error);
            }
        };
        let names = variables.into_iter().map(|(name, _)| name).collect();
        let (kept, mut batch) = (Kept { id, made_for, first_handle, names, warning }, inlet.batch());
        batch.cursor_of(KEPT, serde_json::to_string(&kept).context("keeping a subscription")?);
        batch.cursor("0".to_owned());
        inlet.take(batch).await?;

        Ok(Self { session, inlet, kept, stored: 0 }.announced(gap))
    }

    fn announced(self, gap: Option<&str>) -> Self {
        self.inlet.connected();
        let warnings: Vec<_> = gap.into_iter().chain(self.kept.warning.as_deref()).collect();
        if !warnings.is_empty() {
            self.inlet.warn(Error::invalid(warnings.join("; ")));
        }
        self
    }

    /// Numbers wrap around.
    fn is_new(&self, number: u32) -> bool {
        number.wrapping_sub(self.stored) as i32 > 0
    }

    pub async fn follow(mut self) -> Result<()> {
        let (channel, id, mut acks) = (self.session.channel(), self.kept.id, Vec::new());
        loop {
            let request = Publish::new(self.session).acks(std::mem::take(&mut acks)).timeout(TIMEOUT);
            let answer = request.send(channel).await.map_err(failed("waiting for changes"))?;
            if answer.subscription_id != id {
                continue;
            }
            let (message, mut held) =
                (answer.notification_message, answer.available_sequence_numbers.unwrap_or_default());
            held.sort_by_key(|number| number.wrapping_sub(self.stored) as i32);
            self.inlet.set_lag(held.iter().filter(|number| self.is_new(**number)).count() as u64);
            // Those that were sent to a connection that had gone.
            for &number in held.iter().filter(|number| message.sequence_number.wrapping_sub(**number) as i32 > 0) {
                if self.is_new(number) {
                    match Republish::new(id, number, self.session).send(channel).await {
                        Ok(again) => self.store(again.notification_message).await?,
                        Err(error) if error.status() == opcua::types::StatusCode::BadMessageNotAvailable => {}
                        Err(error) => return Err(failed("asking for a notification again")(error)),
                    }
                }
            }
            held.push(message.sequence_number);
            self.store(message).await?;
            self.inlet.set_lag(answer.more_notifications.into());
            held.dedup();
            let stored = held.into_iter().filter(|number| !self.is_new(*number));
            acks.extend(
                stored.map(|sequence_number| SubscriptionAcknowledgement { subscription_id: id, sequence_number }),
            );
        }
    }

    /// A keep-alive has no data, and the number of the next notification.
    async fn store(
        &mut self,
        NotificationMessage { sequence_number, notification_data, .. }: NotificationMessage,
    ) -> Result<()> {
        let (data, mut batch) = (notification_data.unwrap_or_default(), self.inlet.batch());
        if let Some(change) = data.iter().find_map(|it| it.inner_as::<StatusChangeNotification>()) {
            return Err(Error::new(
                ErrorKind::Unavailable,
                format!("the server ended the subscription: {}", change.status),
            ));
        }
        if data.is_empty() || !self.is_new(sequence_number) {
            return Ok(());
        }
        if sequence_number != self.stored.wrapping_add(1).max(1) {
            self.inlet.warn(Error::invalid("the server no longer had some notifications, so changes are missing"));
        }
        let mut has_warned = false;
        let changes = data.iter().filter_map(|it| it.inner_as::<DataChangeNotification>());
        for item in changes.flat_map(|change| change.monitored_items.iter().flatten()) {
            let Some(name) = self.kept.names.get(item.client_handle.wrapping_sub(self.kept.first_handle) as usize)
            else {
                let mut forget = self.inlet.batch();
                Self::forget(&mut forget);
                self.inlet.take(forget).await?;
                return Err(Error::new(ErrorKind::Unavailable, "the server sent values that were not asked for"));
            };
            if item.value.status.is_some_and(|status| status.overflow()) && !std::mem::replace(&mut has_warned, true) {
                let error = Error::invalid(format!("the server dropped changes of `{name}` from a full queue"));
                self.inlet.warn(error.hint("raise `queue`"));
            }
            values::add(&mut batch, name, &item.value);
        }
        batch.cursor(sequence_number.to_string());
        self.inlet.take(batch).await.map(|_| self.stored = sequence_number)
    }
}

/// Says whether the session has the subscription now.
async fn take_up(session: &Session, id: u32, past: Past) -> bool {
    match past {
        Past::Session => {
            let answer = SetPublishingMode::new(true, session).subscription(id).send(session.channel()).await;
            answer.is_ok_and(|it| it.results.iter().flatten().any(|status| status.is_good()))
        }
        Past::Server => {
            let answer = TransferSubscriptions::new(session).subscription(id).send(session.channel()).await;
            answer.is_ok_and(|it| it.results.iter().flatten().any(|result| result.status_code.is_good()))
        }
        Past::Nothing => false,
    }
}

async fn create(session: &Session, wanted: &Wanted) -> Result<u32> {
    let interval = wanted.every.clamp(Duration::from_millis(50), Duration::from_secs(1));
    let intervals_in = |time: Duration| time.div_duration_f64(interval).ceil() as u32;
    let request = CreateSubscription::new(session)
        .publishing_interval(interval)
        .max_keep_alive_count(intervals_in(KEEP_ALIVE))
        .max_lifetime_count(intervals_in(wanted.keep.max(TIMEOUT)))
        .max_notifications_per_publish(MOST_VALUES_PER_MESSAGE)
        .publishing_enabled(true);
    Ok(request.send(session.channel()).await.map_err(failed("subscribing"))?.subscription_id)
}

/// Gives a warning of the variables that the server refused, unless it refused them all.
async fn monitor(
    session: &Session,
    (id, first_handle): (u32, u32),
    variables: &[(String, NodeId)],
    wanted: &Wanted,
) -> Result<Option<String>> {
    let (mut handles, mut refused) = (first_handle.., Vec::new());
    for variables in variables.chunks(ITEMS_PER_REQUEST) {
        let item = |((_, node), client_handle): (&(String, NodeId), u32)| MonitoredItemCreateRequest {
            item_to_monitor: node.clone().into(),
            monitoring_mode: MonitoringMode::Reporting,
            requested_parameters: MonitoringParameters {
                client_handle,
                sampling_interval: wanted.every.as_secs_f64() * 1000.0,
                queue_size: wanted.queue,
                discard_oldest: true,
                ..MonitoringParameters::default()
            },
        };
        let request = CreateMonitoredItems::new(id, session).timestamps_to_return(TimestampsToReturn::Both);
        let request = request.items_to_create(variables.iter().zip(handles.by_ref()).map(item).collect());
        let created = request.send(session.channel()).await.map_err(failed("subscribing"))?;
        let statuses = variables.iter().zip(created.results.iter().map(|it| it.result.status_code));
        refused.extend(
            statuses.filter(|(_, status)| status.is_bad()).map(|((name, _), status)| format!("`{name}` ({status})")),
        );
    }
    let warning = format!("the server will not monitor {}", text::listed(&refused, 5));
    match refused.len() {
        _ if variables.is_empty() => Err(Error::invalid("`nodes` leads to no variable")),
        0 => Ok(None),
        count if count == variables.len() => Err(Error::invalid(warning)),
        _ => Ok(Some(warning)),
    }
}
