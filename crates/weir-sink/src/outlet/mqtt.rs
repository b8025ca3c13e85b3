//! Each change, or each notice, as a message of QoS 1.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use serde::Deserialize;
use weir_core::{Error, ErrorKind, Result, text};
use weir_mqtt::packets::{Connect, PublishAckReason};
use weir_mqtt::{Client, Publish, QoS, topic};

use super::{Appetite, Content, Failure, Outlet, Parcel};
use crate::template::{Template, value};
use crate::{Broker, BrokerSettings, Vault};

/// Nothing keeps an idle connection alive, so one that may have lapsed is made anew.
const LONGEST_IDLE: Duration = Duration::from_secs(20);

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    #[serde(flatten)]
    broker: BrokerSettings,
    topic: String,
    #[serde(default)]
    retain: bool,
    #[serde(default)]
    pub backfill: bool,
}

struct Publisher {
    broker: Broker,
    topic: Template,
    retain: bool,
    connection: Option<(Client, Instant)>,
}

impl Settings {
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Outlet>> {
        let broker = self.broker.open(vault)?.ok_or_else(|| Error::invalid("the setting `host` is missing"))?;
        if !topic::is_name(&self.topic) {
            return Err(Error::invalid("`topic` cannot be empty, or have `+` or `#`"));
        }
        let topic = Template::new(&self.topic, |name| Ok(name.to_owned()))?;
        Ok(Box::new(Publisher { broker, topic, retain: self.retain, connection: None }))
    }
}

impl Publisher {
    fn messages(&self, parcel: &Parcel) -> Result<Vec<Publish>> {
        let message = |value: &dyn Fn(&str) -> Result<String>, payload: String| {
            let topic = self.topic.fill_with(|name| Ok(topic::as_level(&value(name)?)))?;
            match topic::is_name(&topic) {
                true => Ok(weir_mqtt::publish(&topic, payload.into(), QoS::AtLeastOnce, self.retain)),
                false => Err(Error::new(ErrorKind::TooLarge, format!("`{}` is no topic", text::clipped(&topic)))),
            }
        };
        let batch = match &parcel.content {
            Content::Batch(batch) => batch,
            Content::Notice(episode) => {
                let series: serde_json::Value = serde_json::from_str(&episode.series).unwrap_or_default();
                let part =
                    |name: &str| Ok(series[name].as_str().map_or_else(|| series[name].to_string(), str::to_owned));
                return Ok(vec![message(&part, parcel.json()?)?]);
            }
        };
        let (rows, ops) = (batch.changes.declared()?, batch.changes.ops());
        let change = |(row, record): (usize, String)| {
            let (id, members) = (batch.id_of(batch.changes.positions[row]), record.strip_suffix('}').unwrap_or("{"));
            let comma = if members == "{" { "" } else { "," };
            message(&|name| value(&rows, name, row), format!(r#"{members}{comma}"_op":"{}","_id":"{id}"}}"#, ops[row]))
        };
        batch.records()?.into_iter().enumerate().map(change).collect()
    }
}

#[async_trait]
impl Outlet for Publisher {
    fn appetite(&self) -> Appetite {
        Appetite { most_changes: 1000, pace: Duration::from_millis(20) }
    }

    async fn send(&mut self, parcel: &Parcel) -> Result<Option<String>, Failure> {
        let failure = |error: Error| Failure { is_refusal: error.kind == ErrorKind::TooLarge, ..error.into() };
        let messages = self.messages(parcel).map_err(failure)?;
        // Taken out, so that an attempt that fails or is dropped leaves no connection with answers outstanding.
        let mut client = match self.connection.take().filter(|(_, used_at)| used_at.elapsed() < LONGEST_IDLE) {
            Some((client, _)) => client,
            None => {
                let visit = Broker::passing_visit();
                let client_id = self.broker.client_id.as_deref().map_or(visit.client_id.clone(), Into::into);
                self.broker.connect(Connect { client_id, ..visit }).await?
            }
        };
        if let Some(reason) = client.publish_all(messages).await.map_err(failure)? {
            let is_refusal =
                matches!(reason, PublishAckReason::PayloadFormatInvalid | PublishAckReason::TopicNameInvalid);
            return Err(Failure { is_refusal, ..Error::invalid(format!("the broker answered {reason:?}")).into() });
        }
        self.connection = Some((client, Instant::now()));
        Ok(None)
    }
}
