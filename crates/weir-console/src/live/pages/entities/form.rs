//! Adding and editing one entity.

use maud::{Markup, html};
use serde_json::{Map, Value, json};
use weir_core::{Error, Result, text};

use crate::live::links::escaped;
use crate::live::pages::broker::{self, Entity};
use crate::live::visit::Visit;
use crate::live::widgets::{action, options};

const KINDS: [&str; 4] = ["text", "number", "true or false", "relationship"];
const BLANK_LINES: usize = 3;

/// An attribute, as the form has it.
#[derive(Default)]
struct Line {
    name: String,
    kind: String,
    value: String,
    unit: String,
    /// What it was when the form was made. A line that stays so is not written, since its sensor may have spoken since.
    was: String,
}

impl Line {
    /// `None` for one that is too rich for the form, which leaves it alone.
    fn of((name, attribute): (&String, &Value)) -> Option<Self> {
        let (kind, value) = match (attribute["type"].as_str()?, &attribute["value"]) {
            ("Relationship", _) => (KINDS[3], attribute["object"].as_str()?.to_owned()),
            ("Property", Value::String(text)) if !text.contains(['\n', '\r']) => (KINDS[0], text.clone()),
            ("Property", Value::Number(number)) => (KINDS[1], number.to_string()),
            ("Property", Value::Bool(truth)) => (KINDS[2], truth.to_string()),
            _ => return None,
        };
        let unit = attribute["unitCode"].as_str().unwrap_or_default().to_owned();
        let line = Self { name: name.clone(), kind: kind.to_owned(), value, unit, was: String::new() };
        Some(Self { was: line.state(), ..line })
    }

    fn state(&self) -> String {
        json!([self.kind, self.value, self.unit]).to_string()
    }

    fn posted(visit: &Visit) -> Vec<Self> {
        let columns = ["name", "kind", "value", "unit", "was"].map(|field| visit.all(field));
        let line = |index: usize| {
            let [name, kind, value, unit, was] =
                columns.each_ref().map(|it| it.get(index).copied().unwrap_or_default().to_owned());
            Self { name: name.trim().to_owned(), kind, value, unit, was }
        };
        (0..columns[0].len()).map(line).filter(|line| !(line.name.is_empty() && line.value.is_empty())).collect()
    }

    fn attribute(&self) -> Result<Value> {
        let is_not =
            || Error::invalid(format!("{}: `{}` is not a valid {}", self.name, text::clipped(&self.value), self.kind));
        let value = match KINDS.iter().position(|kind| *kind == self.kind) {
            Some(1) => Value::Number(self.value.trim().parse().map_err(|_| is_not())?),
            Some(2) => Value::Bool(self.value.trim().parse().map_err(|_| is_not())?),
            Some(3) => return Ok(json!({"type": "Relationship", "object": self.value.trim()})),
            _ => self.value.as_str().into(),
        };
        let mut attribute = json!({"type": "Property", "value": value});
        if !self.unit.trim().is_empty() {
            attribute["unitCode"] = self.unit.trim().into();
        }
        Ok(attribute)
    }
}

/// Gives the entity's id.
pub async fn save(visit: &Visit, existing: Option<&Entity>) -> Result<String> {
    let (mut set, mut removed) = (Map::new(), Vec::new());
    for line in Line::posted(visit).into_iter().filter(|line| line.state() != line.was) {
        if ["", "id", "type"].contains(&line.name.as_str()) {
            return Err(Error::invalid("each attribute needs a name, other than `id` and `type`"));
        } else if !line.value.is_empty() {
            set.insert(line.name.clone(), line.attribute()?);
        } else if !line.was.is_empty() {
            removed.push(line.name);
        }
    }
    existing.iter().for_each(|entity| entity.hand_down(&mut set, &["unitCode"]));
    let Some(Entity { id, .. }) = existing else {
        let id = visit.text("new_id").trim();
        set.extend([("id".to_owned(), id.into()), ("type".to_owned(), visit.text("type").trim().into())]);
        return broker::call(&visit.session, "POST", "entities", Some(set.into())).await.map(|_| id.to_owned());
    };
    let path = format!("{}/attrs", broker::path_of(id));
    if !set.is_empty() {
        broker::call(&visit.session, "POST", &path, Some(set.into())).await?;
    }
    for name in removed {
        broker::call(&visit.session, "DELETE", &format!("{path}/{}", escaped(&name)), None).await?;
    }
    Ok(id.clone())
}

pub fn form(visit: &Visit, existing: Option<&Entity>) -> Markup {
    let mut lines = match visit.action() {
        Some(_) => Line::posted(visit),
        None => existing.iter().flat_map(|it| &it.attributes).filter_map(Line::of).collect(),
    };
    lines.extend(std::iter::repeat_with(Line::default).take(BLANK_LINES));
    html! {
        form.card method="post" {
            (visit.secret_field())
            @if existing.is_some() { h2 { "Edit" } } @else {
                div.fields {
                    label { "Id" input name="new_id" required value=(visit.text("new_id")) placeholder="urn:pump:1"; }
                    label { "Type" input name="type" required value=(visit.text("type")) placeholder="Pump"; }
                }
            }
            div.scroll { table {
                thead { tr { th { "Attribute" } th { "Kind" } th { "Value" } th { "Unit code" } } }
                tbody { @for line in &lines { tr {
                    td {
                        input name="name" aria-label="Attribute" value=(line.name) readonly[!line.was.is_empty()];
                        input type="hidden" name="was" value=(line.was);
                    }
                    td { select name="kind" aria-label="Kind" { (options(KINDS, &line.kind)) } }
                    td { input name="value" aria-label="Value" size="45" value=(line.value); }
                    td { input name="unit" aria-label="Unit code" size="6" value=(line.unit); }
                } } }
            } }
            div.actions { (action("save", "Save", true)) small { "Emptying a value removes its attribute. A relationship's value is another entity's id." } }
        }
    }
}
