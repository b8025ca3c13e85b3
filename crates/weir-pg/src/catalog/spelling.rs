//! PostgreSQL's own functions, casts and operators, spelt in SQL that DataFusion has.

use std::ops::ControlFlow;

use sqlparser::ast::*;
use sqlparser::dialect::PostgreSqlDialect;
use sqlparser::keywords::{RESERVED_FOR_COLUMN_ALIAS, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::parser::Parser;
use weir_core::Context;
use weir_sql::quote_text;

use super::emptiness::name_columns;
use super::tables::{Catalog, OIDS_IN_A_SCHEMA, PLAIN_SCHEMA};
use super::{MOST_BYTES, expression, parts};
use crate::settings::{Settings, VERSION};
use crate::types::TYPES;
use crate::wire::Refusal;

pub(super) struct Spelling<'a> {
    pub catalog: &'a Catalog,
    pub settings: &'a Settings,
}

impl VisitorMut for Spelling<'_> {
    type Break = Refusal;

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Refusal> {
        name_columns(select, |expr| !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_)));
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &mut ObjectName) -> ControlFlow<Refusal> {
        if let Some((schema, name)) = self.catalog.name_of(relation) {
            *relation = ObjectName::from(vec![Ident::new(schema), Ident::with_quote('"', name)]);
        }
        ControlFlow::Continue(())
    }

    /// Grafana takes the search path apart in a subquery, to see whether a schema is on it.
    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Refusal> {
        if let Expr::InSubquery { expr: tested, subquery, negated } = expr
            && subquery.to_string().contains("string_to_array(current_setting('search_path')")
        {
            let list = vec![Expr::value(Value::SingleQuotedString(PLAIN_SCHEMA.to_owned()))];
            *expr = Expr::InList { expr: tested.clone(), list, negated: *negated };
        }
        // No type is a table's row type, and the planner could not run the subquery that asks.
        if matches!(expr, Expr::Subquery(query) if query.to_string().ends_with(".typrelid")) {
            *expr = Expr::value(Value::Null);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Refusal> {
        let replaced = self.respell(expr).and_then(|sql| match sql {
            Some(sql) if sql.len() > MOST_BYTES => {
                Err(Refusal::new("54001", "the query on the catalog is too complex"))
            }
            Some(sql) => Ok(expression(&sql).map(|respelt| *expr = respelt)?),
            None => Ok(()),
        });
        replaced.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}

impl Spelling<'_> {
    /// Changes the expression in place, or returns the SQL that is to replace it.
    fn respell(&self, expr: &mut Expr) -> Result<Option<String>, Refusal> {
        Ok(match expr {
            Expr::CompoundIdentifier(names) => {
                names.drain(..names.len().saturating_sub(2));
                None
            }
            Expr::Collate { expr, .. } => Some(expr.to_string()),
            Expr::BinaryOp { left, op: BinaryOperator::PGCustomBinaryOperator(name), right } => {
                name.last().map(|operator| format!("{left} {operator} {right}"))
            }
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, .. } => {
                items(right).map(|all| format!("{left} IN ({all})"))
            }
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } => {
                items(right).map(|all| format!("{left} NOT IN ({all})"))
            }
            Expr::Cast { expr, data_type, .. } => self.cast(expr, &data_type.to_string().to_lowercase())?,
            Expr::Identifier(name)
                if name.quote_style.is_none() && name.value.eq_ignore_ascii_case("current_schema") =>
            {
                Some(quote_text(PLAIN_SCHEMA))
            }
            Expr::Function(call) => {
                call.name.0.drain(..call.name.0.len().saturating_sub(1));
                self.call(&parts(&call.name).concat(), first_argument(call))?
            }
            _ => None,
        })
    }

    fn cast(&self, value: &Expr, to: &str) -> Result<Option<String>, Refusal> {
        Ok(Some(match (to.trim_start_matches("pg_catalog."), text_of(value)) {
            ("regclass", Some(name)) => self.relation(name)?,
            ("regtype", Some(name)) => type_called(name),
            ("regtype", None) => type_name(value),
            ("regnamespace", Some(name)) => {
                self.catalog.schema_oid(name).map_or("NULL".to_owned(), |oid| oid.to_string())
            }
            ("regclass" | "regnamespace" | "regproc" | "regrole", _) => return Ok(None),
            ("oid", _) => format!("CAST({value} AS BIGINT)"),
            ("name" | "\"char\"" | "bpchar" | "text", _) => format!("CAST({value} AS TEXT)"),
            (plain, _) if plain != to => format!("CAST({value} AS {plain})"),
            _ => return Ok(None),
        }))
    }

    fn call(&self, name: &str, argument: Option<&Expr>) -> Result<Option<String>, Refusal> {
        Ok(Some(match (name, argument, argument.and_then(text_of)) {
            ("version", ..) => quote_text(&format!("PostgreSQL {VERSION} (Weir {})", env!("CARGO_PKG_VERSION"))),
            ("current_schema", ..) => quote_text(PLAIN_SCHEMA),
            ("current_schemas", ..) => format!("ARRAY[{}]", quote_text(PLAIN_SCHEMA)),
            ("current_database" | "current_catalog", ..) => quote_text(&self.settings.database),
            ("current_user" | "session_user" | "user", ..) => quote_text(&self.settings.user),
            ("current_setting", _, Some(setting)) => quote_text(&self.settings.show(&setting.to_lowercase())?),
            ("pg_get_userbyid", ..) => quote_text("weir"),
            ("pg_encoding_to_char", ..) => quote_text("UTF8"),
            ("pg_table_is_visible", Some(oid), _) => format!("({oid} < {})", 2 * OIDS_IN_A_SCHEMA),
            (
                "pg_type_is_visible" | "has_schema_privilege" | "has_table_privilege" | "has_any_column_privilege",
                ..,
            ) => "true".to_owned(),
            ("pg_is_in_recovery", ..) => "false".to_owned(),
            ("format_type", Some(oid), _) => type_name(oid),
            ("to_regtype", _, Some(name)) => type_called(name),
            ("to_regclass", _, Some(name)) => self.relation(name)?,
            ("parse_ident", _, Some(name)) => {
                let spelt = |part: &Ident| {
                    if part.quote_style.is_some() { part.value.clone() } else { part.value.to_lowercase() }
                };
                let name = object_name(name)?;
                let quoted = name.0.iter().filter_map(|part| part.as_ident()).map(|part| quote_text(&spelt(part)));
                format!("ARRAY[{}]", quoted.collect::<Vec<_>>().join(", "))
            }
            ("quote_ident", Some(name), _) => {
                let reserved =
                    RESERVED_FOR_COLUMN_ALIAS.iter().chain(RESERVED_FOR_TABLE_ALIAS).map(|word| format!("{word:?}"));
                let reserved = reserved.collect::<Vec<_>>().join("|").to_lowercase();
                format!(
                    r#"CASE WHEN ({name}) ~ '^[a-z_][a-z0-9_]*$' AND ({name}) !~ '^({reserved})$' THEN {name}
                    ELSE '"' || replace({name}, '"', '""') || '"' END"#
                )
            }
            // The catalog's only arrays are of privileges and options, and there are none.
            ("array_to_string", Some(list), _) if ["acl", "options"].iter().any(|it| list.to_string().contains(it)) => {
                "NULL".to_owned()
            }
            // Definitions, comments and sizes, none of which there are.
            _ if name.starts_with("pg_get_") || name.ends_with("_description") => "NULL".to_owned(),
            _ if name.starts_with("pg_") && name.contains("size") => "NULL".to_owned(),
            _ => return Ok(None),
        }))
    }

    fn relation(&self, name: &str) -> Result<String, Refusal> {
        let oid = name.parse().ok().or(self.catalog.relation_oid(&object_name(name).unwrap_or(ObjectName(Vec::new()))));
        Ok(oid.map_or("NULL".to_owned(), |oid: i64| oid.to_string()))
    }
}

fn object_name(text: &str) -> weir_core::Result<ObjectName> {
    let parser = Parser::new(&PostgreSqlDialect {}).try_with_sql(text);
    parser.and_then(|mut parser| parser.parse_object_name(false)).or_invalid("not a valid name")
}

fn type_name(oid: &Expr) -> String {
    let cases: String = TYPES.iter().map(|(known, name, _)| format!(" WHEN {} THEN '{name}'", known.oid())).collect();
    format!("CASE {oid}{cases} END")
}

fn type_called(wanted: &str) -> String {
    let found = TYPES.iter().find(|(known, name, _)| known.name() == wanted || *name == wanted);
    found.map_or("NULL".to_owned(), |(known, ..)| known.oid().to_string())
}

fn first_argument(call: &Function) -> Option<&Expr> {
    match &call.args {
        FunctionArguments::List(list) => match list.args.first()? {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) => Some(argument),
            _ => None,
        },
        _ => None,
    }
}

fn text_of(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) => Some(text),
        Expr::Cast { expr, .. } | Expr::Nested(expr) => text_of(expr),
        _ => None,
    }
}

fn items(array: &Expr) -> Option<String> {
    match array {
        Expr::Array(array) if !array.elem.is_empty() => {
            Some(array.elem.iter().map(Expr::to_string).collect::<Vec<_>>().join(", "))
        }
        Expr::Cast { expr, .. } | Expr::Nested(expr) => items(expr),
        _ => None,
    }
}
