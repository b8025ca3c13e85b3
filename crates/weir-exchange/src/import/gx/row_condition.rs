//! `row_condition` as SQL: from a pandas query, Spark SQL, `col("a") > 1`, or the condition objects of 1.x.

use serde_json::Value;
use sqlparser::ast::Expr;
use sqlparser::dialect::MySqlDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use crate::import::arguments::{Arguments, Outcome, items};
use crate::import::columns::{Columns, sql_value};
use crate::sql;

pub(super) fn translate(condition: &Value, columns: &mut Columns) -> Outcome<String> {
    match condition.as_str().or(condition["pass_through_filter"].as_str()) {
        Some(query) => columns.condition(parse_query(query)),
        None => columns.condition(sql::parse_condition(&structured(Arguments(condition))?)),
    }
}

fn structured(condition: Arguments) -> Outcome<String> {
    let column = |key: &str| Arguments(&condition.0[key]).text("name").map(sql::identifier);
    let operator = || match condition.text("operator")? {
        "==" => Ok("="),
        "NOT_IN" => Ok("not in"),
        known @ ("!=" | "<" | "<=" | ">" | ">=" | "IN") => Ok(known),
        other => Err(format!("the operator `{other}` is not known")),
    };
    Ok(match condition.text("type")? {
        joint @ ("and" | "or") => {
            let parts = condition.list("conditions")?.iter().map(|part| structured(Arguments(part)));
            format!("({})", parts.collect::<Outcome<Vec<_>>>()?.join(&format!(" {joint} ")))
        }
        "nullity" => {
            format!("{} is {}null", column("column")?, if condition.flag("is_null", false)? { "" } else { "not " })
        }
        "column_comparison" => format!("{} {} {}", column("column")?, operator()?, column("other_column")?),
        "comparison" => {
            let operand = match &condition.0["parameter"] {
                list @ Value::Array(_) => {
                    format!("({})", items(list).iter().map(sql_value).collect::<Outcome<Vec<_>>>()?.join(", "))
                }
                value => sql_value(value)?,
            };
            format!("{} {} {operand}", column("column")?, operator()?)
        }
        other => return Err(format!("a condition of type `{other}` cannot be translated")),
    })
}

/// MySQL quotes as pandas and Spark do: names in backticks, strings in either kind of quote.
fn parse_query(query: &str) -> Option<Expr> {
    use Token::*;
    let mut tokens = Tokenizer::new(&MySqlDialect {}, query).tokenize().ok()?;
    tokens.retain(|token| !matches!(token, Whitespace(_)));
    let keywords = |words: &str| words.split(' ').map(Token::make_keyword).collect::<Vec<_>>();
    let (mut rest, mut rewritten) = (&tokens[..], Vec::new());
    while !rest.is_empty() {
        let (taken, replacement) = match rest {
            [Word(call), LParen, DoubleQuotedString(text) | SingleQuotedString(text), RParen, ..] => {
                match call.value.as_str() {
                    "col" => (4, vec![Token::make_word(text, Some('`'))]),
                    "date" => (4, vec![SingleQuotedString(text.clone())]),
                    _ => (1, vec![rest[0].clone()]),
                }
            }
            [Period, Word(method), LParen, RParen, ..] => match method.value.to_lowercase().as_str() {
                "notnull" | "notna" | "isnotnull" => (4, keywords("IS NOT NULL")),
                "isnull" | "isna" => (4, keywords("IS NULL")),
                _ => return None,
            },
            [Period, Word(method), LParen, LBracket, ..] if method.value == "isin" => {
                let end = rest.iter().position(|token| *token == RBracket)?;
                (end + 1, [&keywords("IN"), &[LParen][..], &rest[4..end]].concat())
            }
            [LBracket, ..] => (1, vec![LParen]),
            [RBracket, ..] => (1, vec![RParen]),
            [DoubleEq, ..] => (1, vec![Eq]),
            [Ampersand, ..] => (1, keywords("AND")),
            [Pipe, ..] => (1, keywords("OR")),
            [Tilde, ..] => (1, keywords("NOT")),
            _ => (1, vec![rest[0].clone()]),
        };
        rewritten.extend(replacement);
        rest = &rest[taken..];
    }
    sql::parse_tokens(&MySqlDialect {}, rewritten)
}
