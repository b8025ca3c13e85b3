//! A project's files of `kind: Entities`.

use serde_json::Value;
use weir_contract::yaml::{self, Node};
use weir_core::{Error, Result};

use crate::declared::{Declared, Kind, ResourceChange, faulty};
use crate::{Action, Resource, Session};

impl Session {
    /// The broker makes its streams on its first write, under the lock on declaring, which `apply` will be holding.
    pub(crate) async fn prepare_for_entities(&self, resources: &[Resource]) -> Result<()> {
        if resources.iter().any(|it| Kind::of_text(&it.text) == Some(Kind::Entities)) {
            self.system_stream(super::CHANGES).await?;
            self.system_stream(super::DOCUMENTS).await?;
        }
        Ok(())
    }

    /// Those of the files that have changed, so that a restart does not undo what was written since.
    pub(crate) async fn read_entities(
        &self,
        declared: &Declared,
        changes: &[ResourceChange],
    ) -> Result<Vec<weir_ngsi::Declared>> {
        let mut files = Vec::new();
        for change in changes.iter().filter(|it| it.kind == Kind::Entities && it.action != Action::Unchanged) {
            let (record, broker) = (&declared.0[&(change.kind, change.name.clone())], self.broker().await?);
            let root =
                yaml::parse(&record.text).map_err(|fault| faulty(&record.file, Error::invalid(fault.message)))?;
            let read = weir_ngsi::Declared::read(&broker, &json_of(&root)).await;
            files.push(read.map_err(|error| faulty(&record.file, error))?);
        }
        Ok(files)
    }

    /// Before the catalog has the files: if that then fails, loading them again changes nothing.
    pub(crate) async fn load_entities(&self, declared: &Declared, changes: &[ResourceChange]) -> Result<()> {
        match self.read_entities(declared, changes).await? {
            files if files.is_empty() => Ok(()),
            files => weir_ngsi::Declared::load(files, &self.entities().await?, &self.name).await,
        }
    }
}

/// Only what JSON would take for a number or a truth is one, so `00417` and `no` stay text.
fn json_of(node: &Node) -> Value {
    match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Scalar { text, quoted } => {
            let bare =
                serde_json::from_str(text).ok().filter(|it: &Value| !quoted && (it.is_number() || it.is_boolean()));
            bare.unwrap_or_else(|| text.as_str().into())
        }
        yaml::Value::List(items) => items.iter().map(json_of).collect(),
        yaml::Value::Map(entries) => {
            entries.iter().map(|(key, it)| (key.text().unwrap_or_default(), json_of(it))).collect()
        }
    }
}
