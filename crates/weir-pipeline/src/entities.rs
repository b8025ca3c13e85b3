//! Which columns of a pipeline's output go to which attributes of entities.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use weir_contract::{Object, Type};
use weir_core::{Error, Result, text};

/// Every entity has these in one of the APIs, and they are not attributes.
const MEMBERS: [&str; 6] = ["id", "type", "scope", "createdAt", "modifiedAt", "deletedAt"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EntityOutput {
    #[serde(rename = "type")]
    pub type_name: String,
    /// The column that has each entity's id.
    pub id: String,
    /// The column for each attribute, or for a member of its value, as in `maintenance.isNeeded`.
    pub attributes: IndexMap<String, String>,
    /// The column for `observedAt`. By default, the stream's event time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
}

/// What is written of one attribute.
#[derive(Debug, Clone, PartialEq)]
pub enum Written<'a> {
    /// The column that has its value.
    Whole(&'a str),
    /// Members of its value, each with its column.
    Members(Vec<(&'a str, &'a str)>),
}

impl EntityOutput {
    /// By attribute.
    pub fn written(&self) -> Result<IndexMap<&str, Written<'_>>> {
        let is_name = |it: &str| !it.is_empty() && it.chars().all(|c| c.is_alphanumeric() || "_-".contains(c));
        let mut written = IndexMap::new();
        for (path, column) in &self.attributes {
            let (name, member) = path.split_once('.').map_or((path.as_str(), None), |(name, it)| (name, Some(it)));
            if !is_name(name) || !member.is_none_or(is_name) || MEMBERS.contains(&name) {
                return Err(Error::invalid(format!("`{}` cannot be an attribute", text::clipped(path)))
                    .hint("write a name, or a name and a member of its value, as in `maintenance.isNeeded`"));
            }
            match (written.get_mut(name), member) {
                (None, None) => _ = written.insert(name, Written::Whole(column)),
                (None, Some(member)) => _ = written.insert(name, Written::Members(vec![(member, column)])),
                (Some(Written::Members(members)), Some(member)) => members.push((member, column)),
                (Some(_), _) => return Err(Error::invalid(format!("`{name}` is written both whole and by members"))),
            }
        }
        Ok(written)
    }

    pub fn time_in<'a>(&'a self, output: &'a Object) -> Option<&'a str> {
        self.time.as_deref().or_else(|| output.event_time())
    }

    pub fn check(&self, output: &Object) -> Result<()> {
        let type_of = |column: &str| {
            output.index_of(column).map(|at| &output.properties[at].data_type).ok_or_else(|| {
                Error::invalid(format!("`{}` has no column `{column}`", output.name))
                    .hint(text::suggest(column, output.properties.iter().map(|it| it.name.as_str())))
            })
        };
        self.attributes.values().try_for_each(|column| type_of(column).map(drop))?;
        let fault = match self.time_in(output) {
            _ if self.written()?.is_empty() => "`attributes` is empty".to_owned(),
            _ if self.type_name.is_empty() || self.type_name.contains(char::is_whitespace) => {
                format!("`{}` cannot be a type", text::clipped(&self.type_name))
            }
            _ if !matches!(type_of(&self.id)?, Type::String | Type::Integer(_)) => {
                format!("`{}` is not text or an integer, so it cannot be an id", self.id)
            }
            Some(time) if *type_of(time)? != Type::Timestamp => format!("`{time}` is not a timestamp"),
            _ => return Ok(()),
        };
        Err(Error::invalid(fault))
    }
}
