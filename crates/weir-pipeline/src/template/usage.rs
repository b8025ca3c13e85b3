//! A pipeline's file that names a template, and the pipelines that it stands for.

use serde::Deserialize;
use serde_json::{Map, Value};
use weir_core::{Context, Error, Result, text};

use super::fill::{Arguments, fill};
use super::parameter::Argument;
use super::{NAME, Template, from_yaml};
use crate::Spec;

/// These go to every pipeline that the template makes. Other fields go to the one that has the file's name.
const SHARED_FIELDS: [&str; 2] = ["owner", "tags"];

#[derive(Debug, Clone, PartialEq, Deserialize)]
pub struct Usage {
    pub name: String,
    pub template: String,
    #[serde(default)]
    parameters: Option<Map<String, Value>>,
    /// Any field of a pipeline, laid over what the template gives.
    #[serde(flatten)]
    own_fields: Map<String, Value>,
}

impl Usage {
    /// `None` for a pipeline's file that names no template.
    pub fn parse(text: &str) -> Result<Option<Self>> {
        let fields: Value = from_yaml(text)?;
        fields.get("template").map(|_| Self::deserialize(&fields).or_invalid("cannot be read")).transpose()
    }

    /// The names of its `inputs`, which a `stream` parameter may take too.
    pub(super) fn selections(&self) -> impl Iterator<Item = &str> {
        self.own_fields.get("inputs").and_then(Value::as_object).into_iter().flat_map(Map::keys).map(String::as_str)
    }

    pub(super) fn trying(template: &Template) -> Self {
        let samples = template.parameters.iter().map(|(name, parameter)| (name.clone(), parameter.sample()));
        let (name, template) = ("example".to_owned(), template.name.clone());
        Self { name, template, parameters: Some(samples.collect()), own_fields: Map::new() }
    }
}

impl Template {
    pub fn expand(&self, usage: &Usage) -> Result<Vec<Spec>> {
        if let Some(field) = ["sql", "lookup"].into_iter().find(|field| usage.own_fields.contains_key(*field)) {
            return Err(Error::invalid(format!("a pipeline has a `template` or its own `{field}`, not both")));
        }
        let arguments = self.arguments(usage)?;
        let expanded = self.pipelines.iter().map(|pipeline| {
            let mut fields = fill(pipeline, &arguments)?;
            let is_main = fields[NAME] == usage.name;
            let own = usage.own_fields.iter().filter(|(field, _)| is_main || SHARED_FIELDS.contains(&field.as_str()));
            lay_over(&mut fields, &own.map(|(field, value)| (field, value.clone())).collect());
            Spec::deserialize(&fields).or_invalid(format_args!("a pipeline of the template `{}`", self.name))?.checked()
        });
        expanded.collect()
    }

    pub(super) fn arguments(&self, usage: &Usage) -> Result<Arguments<'_>> {
        let given = usage.parameters.clone().unwrap_or_default();
        if let Some(unknown) = given.keys().find(|name| !self.parameters.contains_key(*name)) {
            return Err(Error::invalid(format!("the template `{}` has no parameter `{unknown}`", self.name))
                .hint(text::suggest(unknown, self.parameters.keys().map(String::as_str))));
        }
        let mut arguments = Arguments::from([(NAME, Argument::name(&usage.name))]);
        for (name, parameter) in &self.parameters {
            let value = match (given.get(name).filter(|value| !value.is_null()), &parameter.default) {
                (Some(value), _) => value.clone(),
                (None, Some(default)) => fill(default, &arguments)?,
                (None, None) if parameter.optional => Value::Null,
                (None, None) => {
                    let message = format!("the template `{}` needs the parameter `{name}`", self.name);
                    return Err(Error::invalid(message).hint(format!("`weir templates {}` describes it", self.name)));
                }
            };
            let argument = if value.is_null() { Ok(Argument::default()) } else { parameter.read(&value) };
            arguments.insert(name, argument.map_err(|error| error.within(format_args!("parameter `{name}`")))?);
        }
        Ok(arguments)
    }
}

/// Mappings are merged, and any other value is replaced.
fn lay_over(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(field, value)| lay_over(base.entry(field).or_insert(Value::Null), value));
        }
        (base, over) => *base = over.clone(),
    }
}
