//! Templates: pipelines with typed parameters, which a project fills in. `docs/templates.md` has the format.

mod fill;
mod library;
mod names;
mod parameter;
#[cfg(test)]
mod tests;
mod usage;

use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use weir_contract::{Document, yaml};
use weir_core::{Context, Error, Result};

pub use self::library::Library;
pub use self::parameter::{Kind, Parameter};
pub use self::usage::Usage;

/// The one placeholder that every template has: the name of the pipeline that uses it.
const NAME: &str = "name";

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Template {
    pub name: String,
    pub description: String,
    #[serde(default)]
    pub tags: Vec<String>,
    #[serde(default)]
    #[schema(value_type = std::collections::BTreeMap<String, Parameter>)]
    pub parameters: IndexMap<String, Parameter>,
    /// As in a pipeline's file, with `${parameter}` placeholders.
    #[schema(value_type = Vec<Object>)]
    pub pipelines: Vec<Value>,
}

impl Template {
    /// Reads a `kind: Template` file, and tries it on an example so that its faults do not wait for a user.
    pub fn parse(text: &str) -> Result<Self> {
        let template: Self = from_yaml(text)?;
        for (index, (name, parameter)) in template.parameters.iter().enumerate() {
            let earlier = template.parameters.iter().take(index);
            parameter.check(name, earlier).map_err(|error| error.within(format_args!("parameter `{name}`")))?;
        }
        for pipeline in &template.pipelines {
            fill::check_placeholders(pipeline, template.parameters.keys())?;
        }
        let trial = Usage::trying(&template);
        if !template.expand(&trial)?.iter().any(|spec| spec.name == trial.name) {
            return Err(Error::invalid("one of a template's pipelines must have `name: ${name}`"));
        }
        Ok(template)
    }

    /// A pipeline's file that uses this template.
    pub fn example(&self) -> String {
        let shown = self.parameters.iter().filter(|(_, it)| it.is_required() || it.example.is_some());
        let lines = shown.map(|(name, parameter)| format!("  {name}: {}\n", parameter::as_yaml(&parameter.sample())));
        let (name, parameters) = (&self.name, lines.collect::<String>());
        let heading = if parameters.is_empty() { "" } else { "parameters:\n" };
        format!("kind: Pipeline\nname: my_{name}\ntemplate: {name}\n{heading}{parameters}")
    }
}

/// Numbers stay as they were spelt until a parameter's type says what they are, so `00417` can be text.
fn from_yaml<T: DeserializeOwned>(text: &str) -> Result<T> {
    fn json(node: &yaml::Node) -> Value {
        match &node.value {
            yaml::Value::Null => Value::Null,
            yaml::Value::Scalar { text, quoted: false } if let Ok(truth) = text.parse() => Value::Bool(truth),
            yaml::Value::Scalar { text, .. } => text.as_str().into(),
            yaml::Value::List(items) => items.iter().map(json).collect(),
            yaml::Value::Map(entries) => {
                entries.iter().map(|(key, value)| (key.text().unwrap_or_default(), json(value))).collect()
            }
        }
    }
    let root = yaml::parse(text).map_err(|fault| {
        Error::invalid(format!("line {}: {}", Document::new("", text).line_of(fault.at), fault.message))
    })?;
    let mut fields = json(&root);
    fields.as_object_mut().map(|fields| fields.shift_remove("kind"));
    serde_json::from_value(fields).or_invalid("cannot be read")
}
