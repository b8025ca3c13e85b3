//! Brings the documents that a JSON Schema refers to into it, so that every reference is a pointer into one value.

use serde_json::Value;
use weir_core::{Context, Error, ErrorKind, Result, text};

use super::{Neighbours, smart_data_model};

/// The member of the root that lists the other documents.
const BUNDLED: &str = "$bundled";
const MOST_DOCUMENTS: usize = 64;

struct Bundler<'a> {
    neighbours: Neighbours<'a>,
    root_id: String,
    /// Each address that was asked for, and the document's place if it was found.
    asked: Vec<(String, Option<usize>)>,
    documents: Vec<Value>,
}

/// A reference to a document that is not found stays as it is.
pub(super) fn bundle(mut root: Value, neighbours: Neighbours) -> Result<Value> {
    let root_id = root["$id"].as_str().unwrap_or_default().to_owned();
    let mut bundler = Bundler { neighbours, root_id, asked: Vec::new(), documents: Vec::new() };
    bundler.redirect(&mut root, "")?;
    if let Some(root) = root.as_object_mut().filter(|_| !bundler.documents.is_empty()) {
        root.insert(BUNDLED.to_owned(), bundler.documents.into());
    }
    Ok(root)
}

impl Bundler<'_> {
    /// `own` is the address of the document that has the value, and is empty for the root.
    fn redirect(&mut self, value: &mut Value, own: &str) -> Result<()> {
        match value {
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.redirect(item, own)),
            Value::Object(members) => members.iter_mut().try_for_each(|(key, member)| match member {
                Value::String(reference) if key == "$ref" => {
                    self.pointer(reference, own)?.into_iter().for_each(|pointer| *reference = pointer);
                    Ok(())
                }
                other => self.redirect(other, own),
            }),
            _ => Ok(()),
        }
    }

    fn pointer(&mut self, reference: &str, own: &str) -> Result<Option<String>> {
        let (document, fragment) = reference.split_once('#').unwrap_or((reference, ""));
        let address = match own.rsplit_once('/') {
            _ if document.is_empty() => own.to_owned(),
            Some((folder, _)) if !document.contains("://") => format!("{folder}/{document}"),
            _ => document.to_owned(),
        };
        if !fragment.is_empty() && !fragment.starts_with('/') {
            return Ok(None);
        }
        if address.is_empty() || address == self.root_id {
            return Ok(Some(format!("#{fragment}")));
        }
        let place = self.place_of(&address)?;
        // What is known of the common schema is only a part of it.
        let is_there =
            |place: &usize| self.documents[*place].is_null() || self.documents[*place].pointer(fragment).is_some();
        Ok(place.filter(is_there).map(|place| format!("#/{BUNDLED}/{place}{fragment}")))
    }

    fn place_of(&mut self, address: &str) -> Result<Option<usize>> {
        if let Some((_, place)) = self.asked.iter().find(|(known, _)| known == address) {
            return Ok(*place);
        }
        if self.asked.len() == MOST_DOCUMENTS {
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("it refers to more than {MOST_DOCUMENTS} other files"),
            ));
        }
        let found = match (self.neighbours)(address)? {
            Some(text) => Some(
                serde_json::from_str(text.trim_start_matches('\u{feff}'))
                    .or_invalid(format_args!("`{}` is not valid JSON", text::clipped(address)))?,
            ),
            None => smart_data_model::known_document(address),
        };
        let place = found.as_ref().map(|_| self.documents.len());
        self.asked.push((address.to_owned(), place));
        if let Some((mut document, place)) = found.zip(place) {
            // It has its place before it is read, since it may refer to itself.
            self.documents.push(Value::Null);
            self.redirect(&mut document, address)?;
            self.documents[place] = document;
        }
        Ok(place)
    }
}
