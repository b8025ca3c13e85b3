//! The parts of ODCS that describe and do not constrain: their shape is checked, and only `servers` is kept.

use super::fields::{Reader, Unknown};
use crate::yaml::{Node, Value};
use crate::{Diagnostic, Level, Server};
use weir_core::text;

const CONTRACT_KEYS: &str = "apiVersion kind id name version status tenant tags servers dataProduct description domain \
    context schema support price team roles slaDefaultElement slaProperties authoritativeDefinitions customProperties \
    contractCreatedTs";

/// A key that holds a mapping or a list of them, the keys those need, and the others they may have.
const SHAPES: [(&str, &str, &str); 10] = [
    ("authoritativeDefinitions", "url type", "id description"),
    ("customProperties", "property value", "id description vendor"),
    ("synonyms", "synonym", "id description locale source status customProperties"),
    ("support", "channel", "id url description tool scope invitationUrl customProperties"),
    ("price", "", "id priceAmount priceCurrency priceUnit"),
    ("roles", "role", "id description access firstLevelApprovers secondLevelApprovers customProperties"),
    ("members", "username", MEMBER_KEYS),
    ("verifiedStatements", "question", "id answer authoritativeDefinitions tags customProperties"),
    ("constraints", "constraint", "id authoritativeDefinitions tags customProperties"),
    (
        "slaProperties",
        "property value",
        "id valueExt unit element driver description scheduler schedule customProperties authoritativeDefinitions",
    ),
];

const MEMBER_KEYS: &str =
    "id name description role dateIn dateOut replacedByUsername tags customProperties authoritativeDefinitions";

/// Server types, and the keys that each needs.
const SERVER_TYPES: [(&str, &str); 14] = [
    ("custom kinesis", ""),
    ("api s3 sftp", "location"),
    ("athena", "schema"),
    ("azure", "location format"),
    ("bigquery", "project dataset"),
    ("clickhouse db2 mysql synapse cloudsql postgres postgresql vertica", "host port database"),
    ("databricks trino", "catalog schema"),
    ("denodo dremio oracle", "host port"),
    ("duckdb poet fastobjects versant redshift glue snowflake", "database"),
    ("exasol hana kafka presto teradata", "host"),
    ("hive impala informix ingres zen btrieve sqlserver vectorwise", "host database"),
    ("iceberg", "catalog catalogUrl"),
    ("local", "path format"),
    ("pubsub", "project"),
];

const SERVER_KEYS: &str = "id server type description environment roles customProperties account catalog catalogUrl \
    database dataset delimiter encoding endpointUrl format host location namespace path port project region regionName \
    schema serviceName stagingDir stream warehouse workgroup";

impl Reader {
    pub(super) fn descriptive_sections(&mut self, root: &Node) {
        self.keys(root, "a contract", CONTRACT_KEYS, Unknown::RefusedIfMisspelt);
        self.require(root, "a contract", "apiVersion kind", Level::Invalid);
        self.require(root, "a contract", "id version", Level::Error);
        self.annotations(root);
        if let Some(description) = root.get("description") {
            self.shape(
                description,
                "description",
                "",
                "usage purpose limitations authoritativeDefinitions customProperties",
            );
        }
        match root.get("team") {
            Some(Node { value: Value::List(members), .. }) => {
                members.iter().for_each(|member| self.shape(member, "team", "username", MEMBER_KEYS));
            }
            Some(team) => {
                self.shape(
                    team,
                    "team",
                    "",
                    "id name description members tags customProperties authoritativeDefinitions",
                );
            }
            None => {}
        }
    }

    /// Checks the descriptive entries that may stand on any element.
    pub(super) fn annotations(&mut self, node: &Node) {
        for (key, needed, optional) in SHAPES {
            for item in node.get(key).map_or(&[][..], Node::one_or_many) {
                self.shape(item, key, needed, optional);
            }
        }
        if let Some(context) = node.get("context").filter(|context| context.text().is_none()) {
            self.shape(context, "context", "", "instructions verifiedStatements constraints");
        }
    }

    pub(super) fn shape(&mut self, node: &Node, key: &str, needed: &str, optional: &str) {
        let what = format!("`{key}`");
        self.keys(node, &what, &format!("{needed} {optional}"), Unknown::Harmless);
        self.require(node, &what, needed, Level::Invalid);
        self.annotations(node);
    }

    pub(super) fn server(&mut self, node: &Node) -> Server {
        self.shape(node, "servers", "server type", SERVER_KEYS);
        let kind = self.text(node, "type").unwrap_or_default();
        match SERVER_TYPES.iter().find(|(kinds, _)| kinds.split(' ').any(|known| known == kind)) {
            Some((_, needed)) => self.require(node, &format!("a server of type {kind}"), needed, Level::Invalid),
            None if kind.is_empty() => {}
            None => self.report(
                Diagnostic::new(Level::Invalid, node.at, format!("`{kind}` is not a server type"))
                    .hint(text::suggest(&kind, SERVER_TYPES.iter().flat_map(|(kinds, _)| kinds.split(' ')))),
            ),
        }
        let values = node.entries().iter().filter_map(|(key, value)| Some((key.text()?.into(), value.text()?.into())));
        Server { name: self.text(node, "server").unwrap_or_default(), kind, values: values.collect() }
    }
}
