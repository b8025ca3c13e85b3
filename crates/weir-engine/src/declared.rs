//! What a tenant declares besides contracts. Each is kept as the text of its file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_contract::yaml;
use weir_core::{Error, ErrorKind, Result, text};
use weir_pipeline::Spec;
use weir_store::catalog::ResourceRecord;

use crate::{Action, Resource};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
pub enum Kind {
    Pipeline,
    Template,
    Connector,
    Entities,
    Query,
}

impl Kind {
    pub const ALL: [Self; 5] = [Self::Pipeline, Self::Template, Self::Connector, Self::Entities, Self::Query];

    /// As a file's `kind` spells it.
    pub fn name(self) -> &'static str {
        ["Pipeline", "Template", "Connector", "Entities", "Query"][self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
    }

    pub fn of_text(text: &str) -> Option<Self> {
        Self::named(kind_in(text)?)
    }
}

/// A file's `kind`, found without parsing it, so that one with a fault further down is still recognised.
pub fn kind_in(text: &str) -> Option<&str> {
    let line = text.lines().find_map(|line| line.strip_prefix("kind:"))?;
    line.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty())
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ResourceChange {
    pub kind: Kind,
    pub name: String,
    pub action: Action,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Declared(pub BTreeMap<(Kind, String), ResourceRecord>);

impl Declared {
    pub fn add(&mut self, record: ResourceRecord) {
        self.0.extend(Kind::named(&record.kind).map(|kind| ((kind, record.name.clone()), record)));
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &ResourceRecord> {
        self.0.iter().filter(move |((own, _), _)| *own == kind).map(|(_, record)| record)
    }

    /// Takes in the files, and says what each changes.
    pub fn update(&mut self, files: &[(Kind, &Resource)], is_trusted: bool) -> Result<Vec<ResourceChange>> {
        let (mut changes, mut seen) = (Vec::new(), BTreeMap::new());
        for (kind, Resource { name: file, text, .. }) in files {
            let name = name_in(text).map_err(|error| faulty(file, error))?;
            if let Some(other) = seen.insert((*kind, name.clone()), file) {
                return Err(faulty(file, Error::invalid(format!("{other} has the name `{name}` too"))));
            }
            let action = match self.0.get(&(*kind, name.clone())) {
                None => Action::Create,
                Some(old) if old.text == *text && (old.is_trusted || !is_trusted) => Action::Unchanged,
                Some(_) => Action::Update,
            };
            if action != Action::Unchanged {
                let (kind, name) = (kind.name().to_owned(), name.clone());
                self.add(ResourceRecord { kind, name, file: file.clone(), text: text.clone(), is_trusted });
            }
            changes.push(ResourceChange { kind: *kind, name, action });
        }
        self.saved_queries().map(|_| changes)
    }

    /// Every pipeline, with the resource that declares it.
    pub fn pipelines(&self) -> Result<Vec<(Spec, &ResourceRecord)>> {
        let (library, mut pipelines) = (self.library()?, Vec::new());
        let mut files = BTreeMap::new();
        for record in self.of_kind(Kind::Pipeline) {
            let specs = self.specs_in(&record.text, &library).map_err(|error| faulty(&record.file, error))?;
            for spec in specs {
                if let Some(other) = files.insert(spec.name.clone(), &record.file) {
                    return Err(faulty(&record.file, Error::invalid(format!("{other} makes `{}` too", spec.name))));
                }
                pipelines.push((spec, record));
            }
        }
        Ok(pipelines)
    }
}

/// A fault in a project's file has the exit status of a faulty contract.
pub(crate) fn faulty(file: &str, error: Error) -> Error {
    Error { kind: ErrorKind::Contract, ..error.within(file) }
}

fn name_in(text: &str) -> Result<String> {
    let root = yaml::parse(text).map_err(|fault| {
        let line = text.get(..fault.at.start).unwrap_or_default().matches('\n').count() + 1;
        Error { hint: fault.hint, ..Error::invalid(format!("line {line}: {}", fault.message)) }
    })?;
    let name = root.get_text("name").ok_or_else(|| Error::invalid("it has no `name`"))?;
    match name.len() <= 100 && !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c)) {
        true => Ok(name.to_owned()),
        false => Err(Error::invalid(format!("`{}` is not a name", text::clipped(name)))
            .hint("use up to 100 letters, digits, `_` and `-`")),
    }
}
