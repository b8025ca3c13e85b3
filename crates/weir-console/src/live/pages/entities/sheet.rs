//! Many entities from one file, and to one.

use maud::{Markup, html};
use serde_json::{Map, Value, json};
use weir_core::{Context, Error, Result};
use weir_format::{Decoder, Format, Input, Renderer, Source, SourceOptions};

use crate::live::frame::Reply;
use crate::live::pages::broker;
use crate::live::visit::{Upload, Visit};
use crate::live::widgets::{action, prose};

const IDENTITY: [&str; 2] = ["id", "type"];
const AT_ONCE: usize = 1000;

pub fn form(visit: &Visit) -> Markup {
    html! {
        form.card method="post" enctype="multipart/form-data" {
            (visit.secret_field())
            h2 { "Upload many" }
            p.muted { (prose("A CSV file with the columns `id` and `type`, and one for each attribute. \
                A value that starts with `urn:` is a relationship. Entities that exist keep their other attributes.")) }
            div.actions { input type="file" name="file" required accept=".csv,.tsv,.txt" aria-label="CSV file"; (action("upload", "Upload", false)) }
        }
    }
}

/// Says how many there were, and the type of the first.
pub async fn store(visit: &Visit) -> Result<(usize, Option<String>)> {
    let upload = visit.upload.clone().ok_or_else(|| Error::invalid("choose a file"))?;
    let mut entities = tokio::task::spawn_blocking(|| entities_in(upload)).await.context("reading the file")??;
    for members in entities.iter_mut().filter_map(Value::as_object_mut) {
        let id = members.get("id").and_then(Value::as_str).unwrap_or_default().to_owned();
        if !id.is_empty() {
            broker::find(&visit.session, &id).await?.iter().for_each(|old| old.hand_down(members, &[]));
        }
    }
    let stored = (entities.len(), entities.first().and_then(|it| Some(it["type"].as_str()?.to_owned())));
    broker::call(&visit.session, "POST", "entityOperations/upsert?options=update", Some(entities.into()))
        .await
        .map(|_| stored)
}

/// The file is read as `weir infer` reads it, so each column has one type.
fn entities_in(Upload { name, bytes }: Upload) -> Result<Vec<Value>> {
    let input = move || Ok(Input::Memory(bytes.clone()));
    let data = weir_infer::Data { name, format: Format::Csv, open: Box::new(input.clone()) };
    let draft = weir_infer::infer(&[data], &weir_infer::Options::default())?;
    let object = &draft.contract.objects[0];
    let is_absent = |wanted: &&str| !object.properties.iter().any(|it| it.name.eq_ignore_ascii_case(wanted));
    if let Some(absent) = IDENTITY.into_iter().find(is_absent) {
        return Err(Error::invalid(format!("the file has no column `{absent}`")));
    }
    let (decoder, mut entities) = (Decoder::new(object).map_err(|fault| Error::invalid(fault.message))?, Vec::new());
    for chunk in Source::open(input()?, &SourceOptions::new(Format::Csv), &decoder)? {
        let decoded = decoder.decode(chunk?)?;
        if let Some(fault) = decoded.faults.first() {
            let column = fault.path.as_ref().map(|path| format!(", `{path}`")).unwrap_or_default();
            let place = format!("row {}{column}", entities.len() + fault.row as usize + 1);
            return Err(Error::invalid(format!("{place}: {}", fault.message)).hint("nothing was stored"));
        }
        let rows = Renderer::of_rows(&decoded.batch)?;
        for row in 0..decoded.rows() {
            let cells: Map<String, Value> = serde_json::from_str(&rows.json(row)).or_invalid("reading a row")?;
            entities.push(cells.into_iter().filter(|(_, cell)| !cell.is_null()).map(member).collect::<Map<_, _>>());
        }
    }
    Ok(entities.into_iter().filter(|members| !members.is_empty()).map(Value::Object).collect())
}

fn member((name, cell): (String, Value)) -> (String, Value) {
    match IDENTITY.into_iter().find(|it| it.eq_ignore_ascii_case(&name)) {
        Some(own) => (own.to_owned(), cell),
        None if cell.as_str().is_some_and(|it| it.starts_with("urn:")) => {
            (name, json!({"type": "Relationship", "object": cell}))
        }
        None => (name, json!({"type": "Property", "value": cell})),
    }
}

/// A project's file with all entities of a type. Readings, and the quality that Weir shows, are not for a project to set.
pub async fn download(visit: &Visit, kind: &str) -> Result<Reply> {
    let name: String = kind.chars().map(|it| if it.is_alphanumeric() { it } else { '_' }).take(100).collect();
    let mut file = format!("kind: Entities\nname: {}\nentities:\n", Value::from(name.as_str()));
    let is_stated = |instance: &Value| {
        instance.get("observedAt").is_none()
            && !instance["datasetId"].as_str().is_some_and(|it| it.starts_with(weir_context::OWN_DATASETS))
    };
    for offset in (0..).step_by(AT_ONCE) {
        let fields = [("type", kind), ("limit", &AT_ONCE.to_string()), ("offset", &offset.to_string())];
        let (entities, total) = broker::query(&visit.session, &fields).await?;
        for mut entity in entities {
            entity.attributes.retain(|name, attribute| match attribute {
                Value::Array(instances) => {
                    instances.retain(is_stated);
                    !instances.is_empty()
                }
                one => is_stated(one) && name != weir_context::IS_SILENT,
            });
            let identity = IDENTITY.map(str::to_owned).into_iter().zip([entity.id.into(), entity.types]);
            file += &format!("  - {}\n", Value::Object(identity.chain(entity.attributes).collect()));
        }
        if offset + AT_ONCE >= total {
            break;
        }
    }
    Reply::download(&format!("{name}.yaml"), "application/yaml", file.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &'static [u8]) -> Result<Vec<Value>> {
        entities_in(Upload { name: "pumps.csv".to_owned(), bytes: bytes.into() })
    }

    #[test]
    fn a_spreadsheet_s_file_keeps_its_codes_and_links() {
        let file = b"Our pumps\r\n\r\nID;Type;code;batch;power;room;note\r\nurn:p:1;Pump;00417;12E3;7,5;urn:r:1;\r\n\
            urn:p:2;Pump;00418;A7;11,25;urn:r:1;s\xFCd\r\n;;;;;;\r\n";
        let expected = json!({
            "id": "urn:p:1", "type": "Pump",
            "code": {"type": "Property", "value": "00417"},
            "batch": {"type": "Property", "value": "12E3"},
            "power": {"type": "Property", "value": 7.5},
            "room": {"type": "Relationship", "object": "urn:r:1"},
        });
        let utf8 = String::from_utf8_lossy(file).replace('\u{FFFD}', "ü").leak();
        let entities = read(utf8.as_bytes()).unwrap();
        assert_eq!((entities.len(), &entities[0], &entities[1]["note"]["value"]), (2, &expected, &json!("süd")));
        assert!(read(file).unwrap_err().message.contains("UTF-8"));
    }
}
