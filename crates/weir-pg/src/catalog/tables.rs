//! The tables of the catalog that have rows: schemas, relations, columns and types.

use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BooleanArray, Int64Array, RecordBatch, StringArray};
use async_trait::async_trait;
use pgwire::api::Type;
use serde_json::{Value, json};
use sqlparser::ast::ObjectName;
use weir_core::{Context, Result};
use weir_engine::Session;
use weir_sql::{TableName, TableProvider, Tables, streamed_table};

use super::parts;
use crate::settings::Settings;
use crate::types::{TYPES, name_and_width, sent_as};

pub(super) const PLAIN_SCHEMA: &str = "public";
/// A relation's oid says which schema it is in. The plain schema has the second range, above PostgreSQL's own oids.
pub(super) const OIDS_IN_A_SCHEMA: i64 = 1 << 26;
const PG_CATALOG: (&str, i64) = ("pg_catalog", 11);
const INFORMATION_SCHEMA: &str = "information_schema";
const OWNER: i64 = 10;

const FILLED: [(&str, &str); 10] = [
    (PG_CATALOG.0, "pg_settings"),
    (PG_CATALOG.0, "pg_namespace"),
    (PG_CATALOG.0, "pg_class"),
    (PG_CATALOG.0, "pg_attribute"),
    (PG_CATALOG.0, "pg_type"),
    (PG_CATALOG.0, "pg_database"),
    (PG_CATALOG.0, "pg_tables"),
    (INFORMATION_SCHEMA, "schemata"),
    (INFORMATION_SCHEMA, "tables"),
    (INFORMATION_SCHEMA, "columns"),
];

pub(super) struct Catalog {
    session: Session,
    names: Vec<TableName>,
    /// Those that the query gives in `WITH`, in lower case.
    pub own_names: Vec<String>,
    relations: OnceLock<Vec<Relation>>,
}

struct Relation {
    table: TableName,
    schema: &'static str,
    oid: i64,
}

struct Attribute<'a> {
    of: &'a Relation,
    name: String,
    number: usize,
    sent_as: Type,
}

impl Catalog {
    pub fn new(session: &Session) -> Result<Self> {
        Ok(Self {
            session: session.clone(),
            names: session.table_names()?,
            own_names: Vec::new(),
            relations: OnceLock::new(),
        })
    }

    /// Its schema and name, if the relation is one of PostgreSQL's own.
    pub fn name_of(&self, relation: &ObjectName) -> Option<(&'static str, String)> {
        let is_stream =
            |name: &str| self.names.iter().any(|it| it.schema.is_none() && it.name.eq_ignore_ascii_case(name));
        match &parts(relation)[..] {
            [name] if name.starts_with("pg_") && !is_stream(name) && !self.own_names.contains(name) => {
                Some((PG_CATALOG.0, name.clone()))
            }
            [.., schema, name] => {
                Some(([PG_CATALOG.0, INFORMATION_SCHEMA].into_iter().find(|it| it == schema)?, name.clone()))
            }
            _ => None,
        }
    }

    pub fn is_empty(&self, relation: &ObjectName) -> bool {
        self.name_of(relation).is_some_and(|(schema, name)| !FILLED.contains(&(schema, &name)))
    }

    pub fn schema_oid(&self, name: &str) -> Option<i64> {
        self.schemas().into_iter().find(|schema| schema.0 == name).map(|schema| schema.1)
    }

    pub fn relation_oid(&self, name: &ObjectName) -> Option<i64> {
        let mut parts = parts(name);
        let (name, schema) = (parts.pop()?, parts.pop().unwrap_or_else(|| PLAIN_SCHEMA.to_owned()));
        self.relations().iter().find(|it| it.schema == schema && it.table.name.to_lowercase() == name).map(|it| it.oid)
    }

    /// Oids come from names, so that they stay the same from one question to the next.
    fn relations(&self) -> &[Relation] {
        self.relations.get_or_init(|| {
            let (mut names, mut taken) = (self.names.clone(), HashSet::new());
            names.sort();
            let mut relation = |table: TableName| {
                let range = table.schema.map_or(1, |schema| 2 + i64::from(crc32fast::hash(schema.as_bytes())) % 29);
                let hash = i64::from(crc32fast::hash(table.to_string().as_bytes()));
                let mut oids = (hash..).map(|hash| range * OIDS_IN_A_SCHEMA + hash % OIDS_IN_A_SCHEMA);
                let oid = oids.find(|oid| taken.insert(*oid)).unwrap_or_default();
                Relation { schema: table.schema.unwrap_or(PLAIN_SCHEMA), table, oid }
            };
            names.into_iter().map(&mut relation).collect()
        })
    }

    fn schemas(&self) -> Vec<(&'static str, i64)> {
        let mut names: Vec<_> = self.names.iter().filter_map(|name| name.schema).chain([PLAIN_SCHEMA]).collect();
        names.sort_unstable();
        names.dedup();
        names.into_iter().map(|name| (name, oid_of_schema(name))).chain([PG_CATALOG]).collect()
    }

    async fn attributes(&self) -> Result<Vec<Attribute<'_>>> {
        let mut attributes = Vec::new();
        for of in self.relations() {
            // One that has gone since it was listed has no columns.
            let Ok(schema) = self.session.table_columns(&of.table).await else { continue };
            attributes.extend(schema.fields().iter().enumerate().map(|(index, field)| Attribute {
                of,
                name: field.name().clone(),
                number: index + 1,
                sent_as: sent_as(field.data_type()).0,
            }));
        }
        Ok(attributes)
    }

    async fn rows(&self, table: &str) -> Result<RecordBatch> {
        let database = self.session.tenant_name();
        match table {
            "pg_namespace" => batch(
                &self.schemas(),
                "oid nspname",
                |(name, oid)| json!([oid, name]),
                json!({
                    "nspowner": OWNER, "nspacl": null,
                }),
            ),
            "schemata" => batch(
                &self.schemas(),
                "schema_name",
                |(name, _)| json!([name]),
                json!({
                    "catalog_name": database, "schema_owner": "weir",
                }),
            ),
            "pg_settings" => batch(&Vec::from_iter(Settings::fixed()), "name setting", |it| json!(it), json!({})),
            "pg_database" => batch(
                &[database],
                "datname",
                |name| json!([name]),
                json!({
                    "oid": 1, "datdba": OWNER, "encoding": 6, "datlocprovider": "c", "datistemplate": false,
                    "datallowconn": true, "datconnlimit": -1, "dattablespace": 0, "datcollate": "C", "datctype": "C",
                    "daticulocale": null, "daticurules": null, "datacl": null,
                }),
            ),
            "pg_type" => batch(
                // JDBC asks how long a name may be.
                &[&TYPES[..], &[(Type::NAME, "name", 256)]].concat(),
                "oid typname typlen",
                |(it, _, width)| json!([it.oid(), it.name(), width]),
                json!({
                    "typnamespace": PG_CATALOG.1, "typowner": OWNER, "typtype": "b", "typcategory": "U", "typdelim": ",",
                    "typisdefined": true, "typrelid": 0, "typelem": 0, "typarray": 0, "typnotnull": false, "typbasetype": 0,
                    "typtypmod": -1, "typndims": 0, "typcollation": 0, "typdefault": null, "typinput": "", "typreceive": 0,
                }),
            ),
            "pg_class" => {
                let row = |it: &Relation| json!([it.oid, it.table.name, oid_of_schema(it.schema)]);
                batch(
                    self.relations(),
                    "oid relname relnamespace",
                    row,
                    json!({
                        "relkind": "r", "relowner": OWNER, "relpersistence": "p", "relreplident": "d", "reltype": 0,
                        "reloftype": 0, "relam": 0, "reltablespace": 0, "reltoastrelid": 0, "relchecks": 0, "relpages": 0,
                        "reltuples": -1, "relhasindex": false, "relhasrules": false, "relhastriggers": false,
                        "relhassubclass": false, "relrowsecurity": false, "relforcerowsecurity": false,
                        "relispartition": false, "relispopulated": true, "relacl": null, "reloptions": null, "relpartbound": null,
                    }),
                )
            }
            "pg_tables" => batch(
                self.relations(),
                "schemaname tablename",
                |it| json!([it.schema, it.table.name]),
                json!({
                    "tableowner": "weir", "tablespace": null, "hasindexes": false, "hasrules": false, "hastriggers": false,
                }),
            ),
            "tables" => batch(
                self.relations(),
                "table_schema table_name",
                |it| json!([it.schema, it.table.name]),
                json!({
                    "table_catalog": database, "table_type": "BASE TABLE", "is_insertable_into": "NO",
                }),
            ),
            "pg_attribute" => {
                let row = |it: &Attribute| {
                    json!([it.of.oid, it.name, it.number, it.sent_as.oid(), name_and_width(&it.sent_as).1])
                };
                batch(
                    &self.attributes().await?,
                    "attrelid attname attnum atttypid attlen",
                    row,
                    json!({
                        "atttypmod": -1, "attndims": 0, "attnotnull": false, "atthasdef": false, "attidentity": "",
                        "attgenerated": "", "attisdropped": false, "attislocal": true, "attinhcount": 0, "attcollation": 0,
                        "attstorage": "p", "attcompression": "", "attstattarget": -1, "attacl": null, "attoptions": null,
                    }),
                )
            }
            _ => {
                let names = "table_schema table_name column_name ordinal_position data_type udt_name";
                let row = |Attribute { of, name, number, sent_as }: &Attribute| {
                    json!([of.schema, of.table.name, name, number, name_and_width(sent_as).0, sent_as.name()])
                };
                batch(
                    &self.attributes().await?,
                    names,
                    row,
                    json!({
                        "table_catalog": database, "is_nullable": "YES", "column_default": null, "udt_schema": PG_CATALOG.0,
                        "character_maximum_length": null, "numeric_precision": null, "numeric_scale": null,
                        "datetime_precision": null, "is_identity": "NO", "is_generated": "NEVER",
                    }),
                )
            }
        }
    }
}

#[async_trait]
impl Tables for Catalog {
    fn names(&self) -> Vec<TableName> {
        FILLED.iter().map(|(schema, name)| TableName { schema: Some(schema), name: (*name).to_owned() }).collect()
    }

    async fn open(&self, table: &TableName) -> Result<Arc<dyn TableProvider>> {
        let rows = self.rows(&table.name).await?;
        streamed_table(rows.schema(), move || Box::new(std::iter::once(Ok(rows.clone()))))
    }
}

fn oid_of_schema(name: &str) -> i64 {
    16_384 + i64::from(crc32fast::hash(name.as_bytes())) % (OIDS_IN_A_SCHEMA / 2)
}

/// `row` gives the columns in `names`, which have spaces between them. `constants` are the same in every row.
fn batch<T>(items: &[T], names: &str, row: impl Fn(&T) -> Value, constants: Value) -> Result<RecordBatch> {
    let rows: Vec<Value> = items.iter().map(row).collect();
    let column = |values: Vec<&Value>| -> ArrayRef {
        match values.first() {
            Some(Value::Bool(_)) => Arc::new(values.iter().map(|it| it.as_bool()).collect::<BooleanArray>()),
            Some(Value::Number(_)) => Arc::new(values.iter().map(|it| it.as_i64()).collect::<Int64Array>()),
            _ => Arc::new(values.iter().map(|it| it.as_str()).collect::<StringArray>()),
        }
    };
    let varying =
        names.split(' ').enumerate().map(|(index, name)| (name, rows.iter().map(|row| &row[index]).collect()));
    let constant =
        constants.as_object().into_iter().flatten().map(|(name, value)| (name.as_str(), vec![value; rows.len()]));
    let columns = varying.chain(constant).map(|(name, values)| (name, column(values), true));
    RecordBatch::try_from_iter_with_nullable(columns).context("building a table of the catalog")
}
