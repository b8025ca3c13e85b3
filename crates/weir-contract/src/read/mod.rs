//! From a document to the model. Reading is lenient: it goes on past each fault and reports them all.

mod fields;
mod links;
mod object;
mod own_tests;
mod partners;
mod physical;
mod property;
mod quality;
mod relationships;
mod sections;
mod sensor_tests;
mod service_levels;
mod settings;
#[cfg(test)]
mod tests;

use weir_core::Result;

use self::fields::Reader;
use crate::variables::{self, Lookup};
use crate::yaml::{self, Node, Value};
use crate::{Contract, Diagnostic, Document, Level};

pub use self::physical::type_of_physical;
pub(crate) use self::relationships::split_reference;

const API_VERSIONS: [&str; 5] = ["v3.2.0", "v3.1.0", "v3.0.2", "v3.0.1", "v3.0.0"];

/// A contract as far as it could be read, and what was found on the way.
#[derive(Debug)]
pub struct Reading {
    pub contract: Contract,
    pub diagnostics: Vec<Diagnostic>,
}

impl Reading {
    pub fn is_usable(&self) -> bool {
        self.diagnostics.iter().all(|diagnostic| diagnostic.level < Level::Error)
    }

    /// The contract and one line for each lesser finding, or an error that shows the faulty lines.
    pub fn usable(self) -> Result<(Contract, Vec<String>)> {
        let document = &self.contract.document;
        if !self.is_usable() {
            return Err(document.refusal(&self.diagnostics));
        }
        let notices = self.diagnostics.iter().map(|diagnostic| document.brief(diagnostic)).collect();
        Ok((self.contract, notices))
    }
}

pub fn read(document: Document, lookup: Lookup) -> Reading {
    let mut reader = Reader::default();
    let mut contract = Contract::default();
    match yaml::parse(&document.text) {
        Ok(mut root) => {
            let variables = variables::expand_contract(&mut root, lookup, &mut reader.diagnostics);
            contract = Contract { variables, ..reader.contract(&root) };
        }
        Err(diagnostic) => reader.report(diagnostic),
    }
    reader.diagnostics.sort_by_key(|diagnostic| diagnostic.at.start);
    Reading { contract: Contract { document, ..contract }, diagnostics: reader.diagnostics }
}

impl Reader {
    fn contract(&mut self, root: &Node) -> Contract {
        if root.get("dataContractSpecification").is_some() {
            self.report(
                Diagnostic::error(root.at, "this is the older Data Contract Specification, not ODCS")
                    .hint("convert it to ODCS with datacontract-cli's `export` command"),
            );
            return Contract::default();
        }
        if !matches!(root.value, Value::Map(_)) {
            self.error(root.at, "a contract is a YAML mapping that starts with `apiVersion` and `kind: DataContract`");
            return Contract::default();
        }
        self.choice(root, "apiVersion", &API_VERSIONS);
        self.choice(root, "kind", &["DataContract"]);
        self.descriptive_sections(root);

        let nodes = self.list(root, "schema");
        let mut objects: Vec<_> = nodes.iter().map(|node| self.object(node)).collect();
        self.distinct(objects.iter().map(|object| (object.name.as_str(), object.at)), "schema object");
        self.relationships(nodes, &mut objects);
        self.service_levels(root, &mut objects);

        let team = root.get("team");
        let first_member = team.and_then(|team| team.items().first().or(team.get_items("members").first()));
        let owner = team.and_then(|team| team.get_text("name")).or(first_member.and_then(|m| m.get_text("username")));
        Contract {
            id: self.text(root, "id").unwrap_or_default(),
            name: self.text(root, "name"),
            version: self.text(root, "version").unwrap_or_default(),
            description: root.get("description").and_then(|it| it.get_text("purpose").or(it.text())).map(str::to_owned),
            owner: owner.map(str::to_owned),
            servers: self.list(root, "servers").iter().map(|server| self.server(server)).collect(),
            objects,
            ..Contract::default()
        }
    }
}
