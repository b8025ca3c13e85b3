//! The questions that tools ask of `pg_catalog` and `information_schema`.
//!
//! They use much SQL that DataFusion lacks, but nearly all of it is about indexes, constraints, defaults and the like,
//! of which Weir has none. So those parts are worked out beforehand (`emptiness`), PostgreSQL's own functions and
//! casts are spelt out (`spelling`), and what remains runs over a few small `tables`. A query on streams is never touched.

mod emptiness;
mod spelling;
mod tables;

use std::ops::ControlFlow;

use sqlparser::ast::{Expr, ObjectName, Statement, VisitMut, visit_relations};
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::parser::Parser;
use weir_core::{Context, Result};
use weir_engine::Session;
use weir_sql::{Tables, quote_name, quote_text};

use crate::settings::Settings;
use crate::wire::Refusal;
use tables::Catalog;

/// Tools' longest questions have a tenth of this. It bounds how deep the parsed query can be.
const MOST_BYTES: usize = 64 << 10;
/// Ends the name of a column that another one has too. PostgreSQL allows that, and DataFusion does not.
const REPEATED: char = '\u{1}';

/// A query as Weir's SQL engine is given it.
pub(crate) struct Question {
    pub sql: String,
    catalog: Option<Catalog>,
}

impl Question {
    pub fn new(session: &Session, settings: &Settings, sql: &str) -> Result<Self, Refusal> {
        let plain = || Ok(Self { sql: sql.to_owned(), catalog: None });
        let lowered = sql.to_lowercase();
        let may_concern =
            ["pg_", "information_schema", "version", "current_", "user"].iter().any(|it| lowered.contains(it));
        let parsed = (may_concern && sql.len() <= MOST_BYTES).then(|| Parser::parse_sql(&PostgreSqlDialect {}, sql));
        let Some(mut statement @ Statement::Query(_)) = parsed.and_then(|parsed| parsed.ok()?.pop()) else {
            return plain();
        };
        let mut catalog = Catalog::new(session)?;
        if let Statement::Query(query) = &statement {
            let own = query.with.iter().flat_map(|with| &with.cte_tables);
            catalog.own_names.extend(own.map(|table| table.alias.name.value.to_lowercase()));
        }
        let (mut has_relations, mut names_catalog) = (false, false);
        let _ = visit_relations(&statement, |name| {
            has_relations = true;
            names_catalog |= catalog.name_of(name).is_some();
            ControlFlow::<()>::Continue(())
        });
        if has_relations && !names_catalog {
            return plain();
        }
        if let ControlFlow::Break(refusal) = statement.visit(&mut spelling::Spelling { catalog: &catalog, settings }) {
            return Err(refusal);
        }
        let _ = statement.visit(&mut emptiness::Emptiness(&catalog));
        Ok(Self { sql: statement.to_string(), catalog: Some(catalog) })
    }

    pub fn setting(settings: &Settings, name: &str) -> Result<Self, Refusal> {
        Ok(Self { sql: format!("select {} as {}", quote_text(&settings.show(name)?), quote_name(name)), catalog: None })
    }

    /// `None` for the tenant's own.
    pub fn tables(&self) -> Option<&dyn Tables> {
        self.catalog.as_ref().map(|catalog| catalog as &dyn Tables)
    }

    pub fn column_name<'a>(&self, planned: &'a str) -> &'a str {
        if self.catalog.is_some() { planned.trim_end_matches(REPEATED) } else { planned }
    }
}

fn expression(sql: &str) -> Result<Expr> {
    let parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(sql);
    parser.and_then(|mut parser| parser.parse_expr()).or_invalid("translating a query on the catalog")
}

fn parts(name: &ObjectName) -> Vec<String> {
    name.0.iter().filter_map(|part| part.as_ident()).map(|part| part.value.to_lowercase()).collect()
}
