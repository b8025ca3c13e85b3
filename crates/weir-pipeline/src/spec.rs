//! A pipeline as its file declares it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_core::{Error, Result};
pub use weir_sink::Span;
use weir_sink::{Alert, FieldType, Lookup};

use weir_contract::{Dimension, Schedule};

use crate::{ENTITIES, EntityOutput};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Spec {
    /// Says what the file is, and nothing about the pipeline.
    #[serde(default, skip_serializing)]
    pub kind: Option<String>,
    pub name: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tags: Vec<String>,
    /// With none, the pipeline only alerts on, or delivers, the stream that `output` names.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sql: Option<String>,
    /// In place of `sql`: the output is what an HTTP service answers for each key of a stream.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub lookup: Option<Lookup>,
    /// By the name that the SQL uses. A stream that is read as it is needs no entry.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub inputs: BTreeMap<String, Input>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<Schedule>,
    /// Runs whenever one of these pipelines has run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    #[serde(default)]
    pub output: Output,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Input {
    /// The contract versions that the pipeline accepts, such as `>=1.2, <3`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub versions: Option<String>,
    /// With this or `pattern`, the input is the union of all streams that match.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// Of a table of entities: the types of attributes, where the entities that there are do not tell.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub attributes: BTreeMap<String, FieldType>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Output {
    /// The pipeline's name, unless given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// For a scheduled pipeline: rows of earlier runs stay, though the SQL no longer gives them.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accumulate: bool,
    /// A window whose end has come is final once nothing has revised it for this long.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub quiet: Option<Span>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub alert: Option<Alert>,
    /// The connectors that get every change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub sinks: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub entities: Option<EntityOutput>,
    /// A new or changed pipeline is refused if the forecast of its join is below one of these.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub minimum_scores: BTreeMap<Dimension, f64>,
}

impl Spec {
    pub fn parse(text: &str) -> Result<Self> {
        let spec: Self =
            serde_saphyr::from_str(text).map_err(|error| Error::invalid(error.without_snippet().to_string()))?;
        spec.checked()
    }

    pub(crate) fn checked(self) -> Result<Self> {
        if let Some((name, _)) =
            self.inputs.iter().find(|(name, it)| !it.attributes.is_empty() && !name.starts_with(ENTITIES))
        {
            return Err(Error::invalid(format!("only entities have `attributes`, and `{name}` is a stream"))
                .hint(format!("for a type of entities, write `{ENTITIES}{name}`")));
        }
        if let Some(odd) = self.output.minimum_scores.values().find(|score| !(0.0..=1.0).contains(*score)) {
            return Err(Error::invalid(format!("a minimum score is from 0 to 1, and {odd} is not")));
        }
        match (self.sql.is_some(), self.is_continuous()) {
            (true, _) if self.lookup.is_some() => Err(Error::invalid("a pipeline has `sql` or `lookup`, not both")),
            (false, false) => Err(Error::invalid("only a pipeline with `sql` can have `schedule` or `after`")),
            (_, true) if self.output.accumulate => {
                Err(Error::invalid("`accumulate` is for pipelines that run at times"))
            }
            _ => Ok(self),
        }
    }

    /// Whether its stream is its own work.
    pub fn writes(&self) -> bool {
        self.sql.is_some() || self.lookup.is_some()
    }

    pub fn stream(&self) -> &str {
        self.output.stream.as_deref().unwrap_or(&self.name)
    }

    pub fn is_continuous(&self) -> bool {
        self.schedule.is_none() && self.after.is_empty()
    }
}

impl Input {
    pub fn is_selection(&self) -> bool {
        self.stage.is_some() || self.pattern.is_some()
    }
}
