//! The types of source.

use serde::Deserialize;
use weir_core::Result;
use weir_sink::Vault;

use crate::Source;

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Settings {
    Folder(crate::folder::Settings),
    Http(Box<crate::feed::Settings>),
    Mqtt(crate::mqtt::Settings),
    #[cfg(feature = "opcua")]
    Opcua(Box<crate::opcua::Settings>),
    Sparkplug(crate::sparkplug::Settings),
    #[cfg(feature = "kafka")]
    Kafka(crate::kafka::Settings),
    Postgres(crate::postgres::Settings),
}

impl Settings {
    /// Refuses settings that cannot work, and whatever is not granted. Nothing is called.
    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Source>> {
        match self {
            Self::Folder(settings) => settings.open(vault),
            Self::Http(settings) => settings.open(vault),
            Self::Mqtt(settings) => settings.open(vault),
            #[cfg(feature = "opcua")]
            Self::Opcua(settings) => settings.open(vault),
            Self::Sparkplug(settings) => settings.open(vault),
            #[cfg(feature = "kafka")]
            Self::Kafka(settings) => settings.open(vault),
            Self::Postgres(settings) => settings.open(vault),
        }
    }
}
