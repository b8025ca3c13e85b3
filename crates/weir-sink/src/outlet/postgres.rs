//! A PostgreSQL table that mirrors a stream's current rows. Each batch is one transaction, and safe to repeat.

use std::net::SocketAddr;
use std::time::Duration;

use async_trait::async_trait;
use foldhash::HashMap;
use serde::Deserialize;
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection};
use weir_contract::{Object, Property, Type};
use weir_core::{Error, ErrorKind, Result};
use weir_format::Renderer;
use weir_sql::quote_name;

use super::{Appetite, Batch, Content, Failure, Outlet, Parcel, first_that_answers};
use crate::Permit;
use crate::grants::{Secret, Vault};

/// The key of a stream that has none: the id of the change that added the row.
const ID: &str = "_id";
const LONGEST_NAME: usize = 63;
/// The driver reads these from the environment, and cannot be told to forget them.
const OPERATORS_VARIABLES: [&str; 3] = ["PGSSLCERT", "PGSSLKEY", "PGOPTIONS"];
const FIND_COLUMNS: &str =
    "select attname::text from pg_attribute where attrelid = to_regclass($1) and not attisdropped";

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Settings {
    host: String,
    port: Option<u16>,
    database: String,
    user: String,
    password: Option<Secret>,
    #[serde(default)]
    tls: Tls,
    schema: Option<String>,
    table: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Tls {
    #[default]
    Verify,
    Unverified,
    None,
}

struct Database {
    settings: Settings,
    options: PgConnectOptions,
    permit: Permit,
    connection: Option<PgConnection>,
}

struct Column {
    name: String,
    sql_type: String,
    data_type: Type,
    is_key: bool,
}

impl Settings {
    fn port(&self) -> u16 {
        self.port.unwrap_or(5432)
    }

    pub fn destination(&self) -> String {
        serde_json::json!([self.host, self.port(), self.database, self.schema, self.table]).to_string()
    }

    pub fn open(&self, vault: &mut Vault) -> Result<Box<dyn Outlet>> {
        // The driver takes a host with a slash for a socket's folder.
        if self.host.contains('/') || [&self.host, &self.database, &self.user].iter().any(|it| it.contains('\0')) {
            return Err(Error::invalid("`host`, `database` and `user` must be plain names"));
        }
        vault.permit.check_host(&self.host, self.port())?;
        if !vault.permit.is_trusted() && OPERATORS_VARIABLES.iter().any(|name| std::env::var_os(name).is_some()) {
            return Err(Error::new(
                ErrorKind::Forbidden,
                "the server has PostgreSQL settings that are not a tenant's to use",
            )
            .hint("have an admin apply the connector, or start the server without PGSSLCERT, PGSSLKEY and PGOPTIONS"));
        }
        let password = self.password.as_ref().map(|password| vault.secret(password)).transpose()?;
        let options = PgConnectOptions::new_without_pgpass()
            .host(&self.host)
            .port(self.port())
            .database(&self.database)
            .username(&self.user)
            .password(&password.unwrap_or_default())
            .application_name("weir")
            .disable_statement_logging()
            .ssl_mode(match self.tls {
                Tls::Verify => PgSslMode::VerifyFull,
                Tls::Unverified => PgSslMode::Require,
                Tls::None => PgSslMode::Disable,
            });
        Ok(Box::new(Database { settings: self.clone(), options, permit: vault.permit.clone(), connection: None }))
    }
}

#[async_trait]
impl Outlet for Database {
    fn appetite(&self) -> Appetite {
        Appetite { most_changes: 10_000, pace: Duration::from_millis(100) }
    }

    async fn send(&mut self, parcel: &Parcel) -> Result<Option<String>, Failure> {
        let Content::Batch(batch) = &parcel.content else {
            return Err(Error::invalid("a table takes no alerts").into());
        };
        let (settings, options, object) = (&self.settings, &self.options, batch.changes.object());
        let table = settings.schema.iter().chain([settings.table.as_ref().unwrap_or(&object.name)]);
        let table = table.map(|name| quote_name(name)).collect::<Vec<_>>().join(".");
        let (columns, rows) = (columns_of(object)?, last_of_each_key(batch)?);
        // Taken, so that a connection which failed or was dropped halfway is never used again.
        let mut connection = match self.connection.take() {
            Some(connection) => connection,
            None => {
                let connect =
                    |at: SocketAddr| async move { options.clone().hostaddr(at.ip()).connect().await.map_err(said) };
                first_that_answers(self.permit.resolve(&settings.host, settings.port()).await?, connect).await?
            }
        };
        make_room(&mut connection, &table, &columns).await.map_err(said)?;
        write(&mut connection, &table, &columns, rows).await.map_err(|error| {
            // Bad data, a broken constraint, and a value too large for an index.
            let code = error.as_database_error().and_then(|it| it.code());
            let is_refusal = code.is_some_and(|code| ["22", "23", "54"].iter().any(|class| code.starts_with(class)));
            Failure { is_refusal, ..said(error).into() }
        })?;
        self.connection = Some(connection);
        Ok(None)
    }
}

fn said(error: sqlx::Error) -> Error {
    error
        .as_database_error()
        .map_or_else(|| Error::from_cause(ErrorKind::Invalid, &error), |it| Error::invalid(it.message()))
}

/// In the order of the values that `last_of_each_key` gives.
fn columns_of(object: &Object) -> Result<Vec<Column>> {
    let id = object.key.is_empty().then(|| Property::new(ID, Type::String));
    let column = |(at, Property { name, data_type, .. }): (usize, &Property)| {
        if name.len() > LONGEST_NAME {
            return Err(Error::invalid(format!(
                "`{name}` is longer than the {LONGEST_NAME} bytes of a name in PostgreSQL"
            )));
        }
        let sql_type = weir_exchange::postgres_type(data_type).replace("bytea[]", "jsonb");
        let is_key = object.key.contains(&at) || at == object.properties.len();
        Ok(Column { name: name.clone(), sql_type, data_type: data_type.clone(), is_key })
    };
    object.properties.iter().chain(&id).enumerate().map(column).collect()
}

/// The rows to delete and those to upsert, each as a JSON array of objects whose members are named by number.
fn last_of_each_key(batch @ Batch { changes, .. }: &Batch) -> Result<[String; 2]> {
    let (declared, key) = (changes.declared()?, &changes.object().key);
    let values = declared.columns().iter().map(|column| Renderer::new(column)).collect::<Result<Vec<_>>>()?;
    let (ops, superseded) = (changes.ops(), changes.superseded());
    let key_of = |row: usize| match key.is_empty() {
        true => format!("\"{}\"", batch.id_of(superseded[row].unwrap_or(changes.positions[row]))),
        false => key.iter().map(|at| values[*at].json(row)).collect::<Vec<_>>().join(","),
    };
    let last: HashMap<_, _> = (0..changes.len()).map(|row| (key_of(row), row)).collect();
    let mut lists = [Vec::new(), Vec::new()];
    for (id, row) in last {
        let cells = values.iter().map(|value| value.json(row)).chain(key.is_empty().then_some(id));
        let members: Vec<_> = cells.enumerate().map(|(at, cell)| format!("\"{at}\":{cell}")).collect();
        lists[usize::from(ops[row] != "delete")].push(format!("{{{}}}", members.join(",")));
    }
    Ok(lists.map(|rows| format!("[{}]", rows.join(","))))
}

fn listed<'a>(
    columns: impl IntoIterator<Item = (usize, &'a Column)>,
    sql: impl Fn(usize, &Column) -> String,
) -> String {
    columns.into_iter().map(|(at, column)| sql(at, column)).collect::<Vec<_>>().join(", ")
}

/// Changes the table only if it must, so that a role which may only write can use a table made for it.
async fn make_room(connection: &mut PgConnection, table: &str, columns: &[Column]) -> sqlx::Result<()> {
    let present: Vec<String> = sqlx::query_scalar(FIND_COLUMNS).bind(table).fetch_all(&mut *connection).await?;
    let missing = || columns.iter().enumerate().filter(|(_, column)| !present.contains(&column.name));
    let declared = |_, column: &Column| format!("{} {}", quote_name(&column.name), column.sql_type);
    let statement = if present.is_empty() {
        let key = listed(missing().filter(|(_, it)| it.is_key), |_, it| quote_name(&it.name));
        format!("create table if not exists {table} ({}, primary key ({key}))", listed(missing(), declared))
    } else if missing().next().is_some() {
        format!("alter table {table} {}", listed(missing(), |at, it| format!("add column {}", declared(at, it))))
    } else {
        return Ok(());
    };
    sqlx::query(AssertSqlSafe(statement)).execute(connection).await.map(drop)
}

async fn write(connection: &mut PgConnection, table: &str, columns: &[Column], rows: [String; 2]) -> sqlx::Result<()> {
    let (all, key) = (|| columns.iter().enumerate(), || columns.iter().enumerate().filter(|(_, it)| it.is_key));
    let name = |_, column: &Column| quote_name(&column.name);
    // Bytes come as base64, and a free-form object as a string of JSON.
    let member = |at, column: &Column| match column.data_type {
        Type::Binary | Type::FreeObject => format!("\"{at}\" text"),
        _ => format!("\"{at}\" {}", column.sql_type),
    };
    let value = |at, column: &Column| match column.data_type {
        Type::Binary => format!("decode(\"{at}\", 'base64')"),
        _ => format!("\"{at}\"::{}", column.sql_type),
    };
    let source = format!("from json_to_recordset($1::json) as given({})", listed(all(), member));
    let (key_names, key_values) = (listed(key(), name), listed(key(), value));
    let delete = format!("delete from {table} where ({key_names}) in (select {key_values} {source})");
    let upsert = format!(
        "insert into {table} ({}) select {} {source} on conflict ({key_names}) do update set {}",
        listed(all(), name),
        listed(all(), value),
        listed(all(), |_, column| format!("{0} = excluded.{0}", quote_name(&column.name))),
    );
    let mut transaction = connection.begin().await?;
    for (statement, rows) in [delete, upsert].into_iter().zip(rows).filter(|(_, rows)| rows != "[]") {
        sqlx::query(AssertSqlSafe(statement)).bind(rows).execute(&mut *transaction).await?;
    }
    transaction.commit().await
}
