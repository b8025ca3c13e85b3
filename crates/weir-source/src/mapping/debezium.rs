//! Debezium's change events, with or without the schema that Kafka Connect's JSON puts beside them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use weir_registry::logical::{Logical, write_decimal};

use super::tree::Node;

/// What stands for a large value that the database did not log: as text, and the start of it in base64.
const UNAVAILABLE: [&str; 2] = ["__debezium_unavailable_value", "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1Z"];

pub(super) struct Event<'a> {
    pub envelope: Node<'a>,
    pub row: Node<'a>,
    pub is_delete: bool,
}

impl<'a> Node<'a> {
    fn member(&self, wanted: &str) -> Option<&Self> {
        let Self::Object(members) = self else { return None };
        members.iter().find(|(name, _)| name == wanted).map(|(_, value)| value)
    }

    fn bare(&self) -> Option<&str> {
        if let Self::Leaf(json) = self { Some(json.trim_matches('"')) } else { None }
    }

    fn is_unavailable(&self) -> bool {
        match self {
            Self::Array(items) => matches!(&items[..], [only] if only.is_unavailable()),
            Self::Object(_) => self.member(UNAVAILABLE[0]).is_some(),
            Self::Leaf(_) => self.bare().is_some_and(|it| it == UNAVAILABLE[0] || it.starts_with(UNAVAILABLE[1])),
        }
    }
}

/// A key or a value without its schema, and with the dates, times and decimals that the schema names spelt out.
pub(super) fn unwrapped(message: Node<'_>) -> Result<Node<'_>, String> {
    let (Some(schema), Some(payload)) = (message.member("schema"), message.member("payload")) else {
        return Ok(message);
    };
    let (mut json, mut payload) = (String::new(), payload.clone());
    schema.write(&mut json);
    spell_out(&mut payload, &serde_json::from_str(&json).unwrap_or_default())?;
    Ok(payload)
}

fn spell_out(node: &mut Node, schema: &Value) -> Result<(), String> {
    let (name, mut json) = (schema["name"].as_str().unwrap_or_default(), String::new());
    let decimal = match name {
        "org.apache.kafka.connect.data.Decimal" => node.bare().zip(schema["parameters"]["scale"].as_str()),
        "io.debezium.data.VariableScaleDecimal" => {
            node.member("value").and_then(Node::bare).zip(node.member("scale").and_then(Node::bare))
        }
        _ => None,
    };
    // With `decimal.format=NUMERIC` it is a number already.
    let is_text = !matches!(&*node, Node::Leaf(json) if !json.starts_with('"'));
    if let Some((unscaled, scale)) = decimal.filter(|_| is_text) {
        let (unscaled, scale) =
            BASE64_STANDARD.decode(unscaled).ok().zip(scale.parse().ok()).ok_or("a decimal is faulty")?;
        write_decimal(&unscaled, scale, &mut json).map_err(|error| error.message)?;
    } else if let Some((logical, count)) = Logical::named(name).zip(node.bare().and_then(|it| it.parse().ok())) {
        logical.write(count, &mut json);
    }
    match node {
        _ if !json.is_empty() => *node = Node::Leaf(json.into()),
        Node::Array(items) => items.iter_mut().try_for_each(|item| spell_out(item, &schema["items"]))?,
        Node::Object(members) => {
            for (name, value) in members {
                let field = schema["fields"].as_array().into_iter().flatten().find(|field| field["field"] == **name);
                field.map_or(Ok(()), |field| spell_out(value, field))?;
            }
        }
        Node::Leaf(_) => {}
    }
    Ok(())
}

pub(super) fn event(message: Node<'_>) -> Result<Event<'_>, String> {
    let envelope = unwrapped(message)?;
    let is_delete = match envelope.member("op").and_then(Node::bare) {
        Some("c" | "r" | "u") => false,
        Some("d") => true,
        Some("t") => return Err("the table was truncated; `weir retract` withdraws the rows from before".to_owned()),
        _ => return Err("it is not a Debezium event whose `op` is c, r, u or d".to_owned()),
    };
    let side = if is_delete { "before" } else { "after" };
    let Some(Node::Object(mut members)) = envelope.member(side).cloned() else {
        return Err(format!("the event's `{side}` is not a row"));
    };
    for (name, value) in members.iter_mut().filter(|(_, value)| !is_delete && value.is_unavailable()) {
        let before = envelope.member("before").and_then(|row| row.member(name));
        let before = before.filter(|before| !before.is_unavailable() && before.bare() != Some("null"));
        *value = before.cloned().ok_or_else(|| {
            format!("the event lacks the unchanged value of `{name}`; give the table REPLICA IDENTITY FULL")
        })?;
    }
    Ok(Event { row: Node::Object(members), envelope, is_delete })
}
