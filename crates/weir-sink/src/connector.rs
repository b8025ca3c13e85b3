//! A connector as its file declares it.

use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use weir_core::{Error, Result};

use crate::grants::Vault;
use crate::outlet::{Outlet, mail, mqtt, parquet, postgres, push, webhook};
use crate::{Permit, Span, lookup};

#[derive(Debug, Clone, PartialEq)]
pub struct Connector {
    pub name: String,
    pub description: Option<String>,
    pub type_name: String,
    /// Those whose incidents it tells, as contracts name them. `*` is anyone, and nobody too.
    pub owners: Vec<String>,
    pub(crate) settings: Settings,
    /// For one request, one message or one batch.
    pub(crate) timeout: Duration,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "kind")]
    _kind: String,
    name: String,
    description: Option<String>,
    #[serde(default)]
    owners: Vec<String>,
    #[serde(rename = "type")]
    type_name: String,
    settings: serde_json::Map<String, serde_json::Value>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Settings {
    Webhook(webhook::Settings),
    Mail(mail::Settings),
    Mqtt(mqtt::Settings),
    Slack(push::ChatSettings),
    Teams(push::ChatSettings),
    Ntfy(push::NtfySettings),
    Parquet(parquet::Settings),
    Postgres(postgres::Settings),
    #[cfg(feature = "kafka")]
    Kafka(crate::outlet::kafka::Settings),
    Http(lookup::Settings),
}

/// What a pipeline wants a connector for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Use {
    Alerts,
    Sink,
    Lookup,
}

/// Reads a file's `settings` as the variant of `T` that its `type` names.
pub fn typed_settings<T: DeserializeOwned>(type_name: &str, settings: impl Serialize) -> Result<T, String> {
    serde_json::from_value(serde_json::json!({type_name: settings}))
        .map_err(|error| error.to_string().replace("unknown field", "unknown setting").replace("variant", "choice"))
}

impl TryFrom<Written> for Connector {
    type Error = String;

    fn try_from(Written { name, description, owners, type_name, mut settings, .. }: Written) -> Result<Self, String> {
        let timeout = settings.remove("timeout").map(serde_json::from_value::<Span>).transpose();
        let timeout = timeout.map_err(|error| format!("timeout: {error}"))?;
        let settings = typed_settings(&type_name, settings)?;
        let is_export = matches!(settings, Settings::Parquet(_) | Settings::Postgres(_));
        let timeout = timeout.map_or(Duration::from_secs(if is_export { 60 } else { 15 }), |Span(timeout)| timeout);
        match timeout.is_zero() || timeout.as_secs() > 3600 {
            true => Err("timeout: it must be above zero, and an hour at most".to_owned()),
            false => Ok(Self { name, description, type_name, owners, settings, timeout }),
        }
    }
}

impl Connector {
    pub fn parse(text: &str) -> Result<Self> {
        let written = serde_saphyr::from_str::<Written>(text).map_err(|error| error.without_snippet().to_string());
        let connector = written.and_then(Self::try_from).map_err(Error::invalid)?;
        connector.owners.iter().take(1).try_for_each(|_| connector.check_use(Use::Alerts)).map(|()| connector.clone())
    }

    pub fn tells(&self, owner: Option<&str>) -> bool {
        self.owners
            .iter()
            .any(|own| own == "*" || owner.is_some_and(|owner| owner.to_lowercase() == own.to_lowercase()))
    }

    /// Refuses settings that cannot work, and whatever is not granted. Nothing is called.
    pub fn check(&self, permit: &Permit) -> Result<()> {
        match &self.settings {
            Settings::Http(_) => lookup::Service::open(self, permit).map(drop),
            _ => self.open(permit).map(drop),
        }
    }

    pub fn check_use(&self, wanted: Use) -> Result<()> {
        let (fits, needed) = match (wanted, &self.settings) {
            (Use::Lookup, settings) => (matches!(settings, Settings::Http(_)), "a lookup needs one of type http"),
            (_, Settings::Http(_)) => (false, "it only serves lookups; to send to a URL, use the type webhook"),
            (Use::Alerts, _) => {
                (self.destination().is_none(), "alerts go to webhook, mail, mqtt, slack, teams or ntfy")
            }
            (Use::Sink, _) => (true, ""),
        };
        let message = || format!("the connector `{}` is of type {}", self.name, self.type_name);
        fits.then_some(()).ok_or_else(|| Error::invalid(message()).hint(needed))
    }

    /// Where an export keeps its copy. A copy in another place starts from the beginning.
    pub(crate) fn destination(&self) -> Option<String> {
        match &self.settings {
            Settings::Parquet(settings) => Some(settings.destination()),
            Settings::Postgres(settings) => Some(settings.destination()),
            #[cfg(feature = "kafka")]
            Settings::Kafka(settings) => Some(settings.topic.clone()),
            _ => None,
        }
    }

    pub(crate) fn takes_backfill(&self) -> bool {
        self.destination().is_some()
            || matches!(&self.settings, Settings::Webhook(settings) if settings.backfill)
            || matches!(&self.settings, Settings::Mqtt(settings) if settings.backfill)
    }

    pub(crate) fn open(&self, permit: &Permit) -> Result<(Box<dyn Outlet>, Vault)> {
        let mut vault = Vault::new(permit);
        let outlet = match &self.settings {
            Settings::Webhook(settings) => settings.open(&mut vault),
            Settings::Mail(settings) => settings.open(&mut vault),
            Settings::Mqtt(settings) => settings.open(&mut vault),
            Settings::Slack(settings) => settings.open(push::Service::Slack, &mut vault),
            Settings::Teams(settings) => settings.open(push::Service::Teams, &mut vault),
            Settings::Ntfy(settings) => settings.open(&mut vault),
            Settings::Parquet(settings) => settings.open(permit),
            Settings::Postgres(settings) => settings.open(&mut vault),
            #[cfg(feature = "kafka")]
            Settings::Kafka(settings) => settings.open(&mut vault, self.timeout),
            Settings::Http(_) => Err(Error::invalid("a connector of type http only serves lookups")),
        };
        Ok((outlet.map_err(|error| vault.redact_error(error))?, vault))
    }
}
