//! Many entities from one CSV file.

use maud::{Markup, html};
use serde_json::{Map, Value, json};
use weir_core::{Context, Error, Result};

use crate::live::pages::broker;
use crate::live::visit::Visit;
use crate::live::widgets::{action, prose};

pub fn form(visit: &Visit) -> Markup {
    html! {
        form.card method="post" enctype="multipart/form-data" {
            (visit.secret_field())
            h2 { "Upload many" }
            p.muted { (prose("A CSV file in UTF-8, with the columns `id` and `type`, and one for each attribute. \
                A value that starts with `urn:` is a relationship. Entities that exist keep their other attributes.")) }
            div.actions { input type="file" name="file" required accept=".csv,.tsv,.txt" aria-label="CSV file"; (action("upload", "Upload", false)) }
        }
    }
}

/// Says how many there were.
pub async fn store(visit: &Visit) -> Result<usize> {
    let mut entities = entities_in(&visit.upload.as_ref().ok_or_else(|| Error::invalid("choose a file"))?.bytes)?;
    for members in entities.iter_mut().filter_map(Value::as_object_mut) {
        let id = members.get("id").and_then(Value::as_str).unwrap_or_default().to_owned();
        if !id.is_empty() {
            broker::find(&visit.session, &id).await?.iter().for_each(|old| old.hand_down(members, &[]));
        }
    }
    let count = entities.len();
    broker::call(&visit.session, "POST", "entityOperations/upsert?options=update", Some(entities.into()))
        .await
        .map(|_| count)
}

fn entities_in(file: &[u8]) -> Result<Vec<Value>> {
    const READING: &str = "the file cannot be read";
    let delimiter = file.iter().copied().find(|byte| b",;\t".contains(byte)).unwrap_or(b',');
    let mut reader = csv::ReaderBuilder::new().delimiter(delimiter).trim(csv::Trim::All).from_reader(file);
    let names = reader.headers().or_invalid(READING)?.clone();
    if let Some(absent) = ["id", "type"].into_iter().find(|wanted| !names.iter().any(|name| name == *wanted)) {
        return Err(Error::invalid(format!("the file has no column `{absent}`")));
    }
    let entity = |row: csv::StringRecord| {
        let cells = names.iter().zip(&row).filter(|(_, cell)| !cell.is_empty());
        let members: Map<_, _> = cells.map(|(name, cell)| (name.to_owned(), member(name, cell))).collect();
        (!members.is_empty()).then_some(members.into())
    };
    reader.into_records().filter_map(|row| row.or_invalid(READING).map(entity).transpose()).collect()
}

fn member(name: &str, cell: &str) -> Value {
    // Digits that a number cannot hold stay text.
    let is_exact = |value: &Value| !value.is_f64() || cell.contains(['.', 'e', 'E']);
    match serde_json::from_str::<Value>(cell) {
        _ if ["id", "type"].contains(&name) => cell.into(),
        _ if cell.starts_with("urn:") => json!({"type": "Relationship", "object": cell}),
        Ok(value @ (Value::Number(_) | Value::Bool(_))) if is_exact(&value) => {
            json!({"type": "Property", "value": value})
        }
        _ => json!({"type": "Property", "value": cell}),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spreadsheet_s_file_keeps_its_codes_and_links() {
        let file = "\u{feff}id;type;code;power;room;note\r\nurn:p:1;Pump;00417;7.5;urn:r:1;\r\n;;;;;\r\n";
        let expected = json!({
            "id": "urn:p:1", "type": "Pump",
            "code": {"type": "Property", "value": "00417"},
            "power": {"type": "Property", "value": 7.5},
            "room": {"type": "Relationship", "object": "urn:r:1"},
        });
        assert_eq!(entities_in(file.as_bytes()).unwrap(), [expected]);
    }
}
