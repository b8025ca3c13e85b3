//! A PostgreSQL table or view, as JSON Lines: unlike CSV, that keeps null apart from the empty string, and nests.

use std::io::{BufWriter, Write};
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use futures::TryStreamExt;
use sqlx::postgres::PgConnectOptions;
use sqlx::{ConnectOptions, PgConnection};
use url::Url;
use weir_core::{Context, Error, ErrorKind, Result};
use weir_format::Format;
use weir_format::output::{OutputFormat, Writer};

use crate::{COPYING, LocalCopy, block_on, promptly};

const FORM: &str = "write postgres://user@host:5432/database?table=schema.name, and set PGPASSWORD";

/// Values must come out the same whatever the database's own settings are.
const BEGIN: &str = "begin isolation level repeatable read, read only; set local timezone = 'UTC'; \
    set local datestyle = 'ISO'; set local intervalstyle = 'iso_8601'; set local extra_float_digits = 3; \
    set local synchronize_seqscans = off";

/// By the name as written, or else as SQL would fold it.
const FIND_TABLE: &str = "select n.nspname::text, c.relname::text from pg_class c \
    join pg_namespace n on n.oid = c.relnamespace where c.oid = coalesce(to_regclass($1), to_regclass(lower($1)))";

/// Output functions name the kind of a column, or of its items, even behind a domain.
const FIND_COLUMNS: &str = "select a.attname::text, t.typoutput::text, coalesce(item.typoutput::text, '') \
    from pg_attribute a join pg_type t on t.oid = a.atttypid left join pg_type base on base.oid = t.typbasetype \
    left join pg_type item on item.oid = coalesce(base.typelem, t.typelem) \
    where a.attrelid = to_regclass($1) and a.attnum > 0 and not a.attisdropped order by a.attnum";

pub struct Table {
    options: PgConnectOptions,
    /// Quoted for SQL.
    name: String,
}

impl Table {
    /// From `postgres://user@host/database?table=schema.name`. No error repeats the address, which may hold a password.
    pub fn at(address: &str) -> Result<Self> {
        let mut url = Url::parse(address).or_invalid("not a PostgreSQL address").map_err(|error| error.hint(FORM))?;
        if url[url::Position::BeforePath..].contains('@') {
            return Err(Error::invalid("the PostgreSQL address has an @ after its host")
                .hint("percent-encode @, /, ? and # in names and passwords, or set PGPASSWORD"));
        }
        let (tables, settings): (Vec<_>, Vec<_>) = url.query_pairs().into_owned().partition(|(key, _)| key == "table");
        let [(_, table)] = &tables[..] else {
            return Err(Error::invalid("the PostgreSQL address must name one table").hint(FORM));
        };
        url.query_pairs_mut().clear().extend_pairs(settings);
        Self::new(&url, quoted_path(table))
    }

    /// What is not given comes from the `PG*` variables.
    pub fn on(host: &str, port: Option<&str>, database: &str, schema: Option<&str>, table: &str) -> Result<Self> {
        let settings = [("host", host), ("dbname", database)].into_iter().chain(port.map(|port| ("port", port)));
        let url = Url::parse_with_params("postgres://", settings).context("locating the database")?;
        Self::new(&url, schema.map_or_else(|| quoted_path(table), |schema| qualified(schema, table)))
    }

    pub(crate) fn new(url: &Url, name: String) -> Result<Self> {
        Ok(Self { options: options(url)?, name })
    }

    pub fn fetch(&self) -> Result<LocalCopy> {
        let (host, port) = (self.options.get_host(), self.options.get_port());
        let database = format!("postgres://{host}:{port}/{}", self.options.get_database().unwrap_or_default());
        block_on(self.copy(&database)).map_err(|error| error.within(&database))
    }

    async fn copy(&self, database: &str) -> Result<LocalCopy> {
        let mut connection = promptly(self.options.connect()).await?.map_err(refusal)?;
        sqlx::raw_sql(BEGIN).execute(&mut connection).await.map_err(refusal)?;
        let found = sqlx::query_as(FIND_TABLE).bind(&self.name).fetch_optional(&mut connection).await;
        let (schema, table): (String, String) = found
            .map_err(refusal)?
            .ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no table {}", self.name)))?;
        let (name, table) = (format!("{database}/{schema}/{table}"), qualified(&schema, &table));
        let columns: Vec<(String, String, String)> =
            sqlx::query_as(FIND_COLUMNS).bind(&table).fetch_all(&mut connection).await.map_err(refusal)?;

        let values: Vec<_> = columns.iter().map(|(name, kind, item_kind)| column_sql(name, kind, item_kind)).collect();
        let query = format!("select row_to_json(r.*) from (select {} from {table} as t) as r", values.join(", "));
        let (file, copy) = LocalCopy::create(name.clone(), Some(Format::JsonLines))?;
        if copy_rows(&mut connection, &query, BufWriter::new(file)).await? > 0 {
            return Ok(copy);
        }
        // JSON with no records names no columns, and a check must still learn which are absent.
        let fields: Vec<_> = columns.iter().map(|(name, ..)| Field::new(name, DataType::Utf8, true)).collect();
        let (file, copy) = LocalCopy::create(name, Some(Format::Parquet))?;
        Writer::new(OutputFormat::Parquet, Arc::new(Schema::new(fields)), file)?.finish().map(|_| copy)
    }
}

pub(crate) fn options(url: &Url) -> Result<PgConnectOptions> {
    let options = PgConnectOptions::from_url(url).or_invalid("cannot use the PostgreSQL settings")?;
    Ok(options.application_name("weir").disable_statement_logging())
}

/// Writes the query's one column of JSON, a row to a line, and counts the rows.
async fn copy_rows(connection: &mut PgConnection, query: &str, mut out: impl Write) -> Result<u64> {
    let mut rows = connection.copy_out_raw(&format!("copy ({query}) to stdout")).await.map_err(refusal)?;
    let (mut count, mut line) = (0, Vec::new());
    while let Some(row) = rows.try_next().await.map_err(refusal)? {
        let mut bytes = row.iter().copied();
        while let Some(byte) = bytes.next() {
            // COPY doubles backslashes. Whatever else it escapes is white space between JSON's tokens.
            line.push(if byte == b'\\' && bytes.next() != Some(b'\\') { b' ' } else { byte });
        }
        out.write_all(&line).context(COPYING)?;
        line.clear();
        count += 1;
    }
    out.flush().context(COPYING).map(|()| count)
}

/// JSON would give bytes in hexadecimal, and money in the server's locale.
fn column_sql(name: &str, kind: &str, item_kind: &str) -> String {
    let base64 = |value: &str| format!("replace(encode({value}, 'base64'), chr(10), '')");
    let column = format!("t.{}", quoted(name));
    let value = match (kind, item_kind) {
        ("byteaout", _) => base64(&column),
        ("cash_out", _) => format!("{column}::numeric"),
        (_, "cash_out") => format!("{column}::numeric[]"),
        (_, "byteaout") => format!(
            "case when {column} is not null then array(select {} from unnest({column}) as item) end",
            base64("item")
        ),
        _ => column,
    };
    format!("{value} as {}", quoted(name))
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

fn qualified(schema: &str, table: &str) -> String {
    format!("{}.{}", quoted(schema), quoted(table))
}

/// Quotes each part of `schema.name`. A part that has a dot of its own comes in double quotes.
pub(crate) fn quoted_path(path: &str) -> String {
    let mut in_quotes = false;
    let parts = path.split(|c| {
        in_quotes ^= c == '"';
        c == '.' && !in_quotes
    });
    let quote = |part: &str| match part.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) => quoted(&inner.replace("\"\"", "\"")),
        None => quoted(part),
    };
    parts.map(quote).collect::<Vec<_>>().join(".")
}

pub(crate) fn refusal(error: sqlx::Error) -> Error {
    match error.as_database_error() {
        Some(said) if said.code().is_some_and(|code| code.starts_with("28")) => {
            Error::invalid(said.message()).hint("set PGUSER and PGPASSWORD")
        }
        Some(said) => Error::invalid(said.message()),
        None => Error::from_cause(ErrorKind::Invalid, &error),
    }
}
