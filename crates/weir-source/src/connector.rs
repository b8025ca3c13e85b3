//! A source as its file declares it.

use std::sync::Arc;

use serde::Deserialize;
use weir_contract::{Object, yaml};
use weir_core::{Error, Result, text};
use weir_format::property_finder;
use weir_sink::typed_settings;

use crate::mapping::Mapping;
use crate::types::Settings;

#[derive(Debug, Clone, PartialEq)]
pub struct Connector {
    pub name: String,
    pub description: Option<String>,
    pub type_name: String,
    pub stream: String,
    pub(crate) settings: Settings,
    pub(crate) mapping: Option<Arc<Mapping>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "kind")]
    _kind: String,
    name: String,
    description: Option<String>,
    #[serde(rename = "type")]
    type_name: String,
    stream: String,
    #[serde(default)]
    settings: serde_json::Map<String, serde_json::Value>,
    /// Read apart, so that its constants keep their text.
    mapping: Option<serde::de::IgnoredAny>,
}

/// Whether a connector's file names a stream to write to.
pub fn is_source(text: &str) -> bool {
    yaml::parse(text).is_ok_and(|root| root.get("stream").is_some() || root.get("mapping").is_some())
}

impl Connector {
    pub fn parse(text: &str) -> Result<Self> {
        // Or a path or a parameter named `n`, `y` or `on` would be a truth value.
        let written = serde_saphyr::from_str_with_options(text, serde_saphyr::options! { strict_booleans: true });
        let written = written.map_err(|error| error.without_snippet().to_string());
        let Written { name, description, type_name, stream, settings, mapping, .. } =
            written.map_err(Error::invalid)?;
        let settings = typed_settings(&type_name, settings).map_err(Error::invalid)?;
        let mapping = mapping.map(|_| Mapping::in_file(text).map_err(|error| error.within("mapping"))).transpose()?;
        Ok(Self { name, description, type_name, stream, settings, mapping: mapping.map(Arc::new) })
    }

    /// Of the mapping's fields that the contract lacks.
    pub fn notices(&self, object: &Object) -> Vec<String> {
        let (find, names) = (property_finder(&object.properties), object.properties.iter().map(|it| it.name.as_str()));
        let is_part = |name: &str| object.properties.iter().flat_map(|it| &it.notation.from).any(|part| part == name);
        let fields = self.mapping.iter().flat_map(|mapping| mapping.field_names());
        let unknown = fields.filter(|name| find(name).is_none() && !is_part(name) && *name != "_op");
        let notice = |name: &str| {
            let hint = text::suggest(name, names.clone());
            format!("the connector `{}` maps `{name}`, which `{}` does not declare; {hint}", self.name, self.stream)
        };
        unknown.map(notice).collect()
    }
}
