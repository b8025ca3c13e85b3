//! Parses what a user may run: one query, which may be explained.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, Statement, visit_expressions};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use weir_core::{Context, Error, ErrorKind, Result};

/// A chain of operators nests as deep as it is long, so this bounds the depth of every tree made from a query.
const MOST_OPERATORS: usize = 4000;

pub(crate) fn query(sql: &str) -> Result<Statement> {
    let mut statements = parse(sql, Parser::parse_statements)?;
    match (statements.pop(), statements.is_empty()) {
        (None, _) => Err(Error::invalid("the query is empty")),
        (_, false) => Err(Error::invalid("send one query at a time")),
        (Some(Statement::ShowTables { .. }), _) => query("select name from system.streams order by name"),
        (Some(statement), _) if is_query(&statement) => Ok(statement),
        _ => Err(not_a_query()),
    }
}

pub(crate) fn not_a_query() -> Error {
    Error::invalid("only queries can be run")
        .hint("streams are made by `weir apply`, and changed by `weir push` and `weir retract`")
}

pub(crate) fn expression(sql: &str) -> Result<Expr> {
    parse(sql, |parser| {
        let expression = parser.parse_expr()?;
        parser.expect_token(&Token::EOF).map(|_| expression)
    })
}

fn is_query(statement: &Statement) -> bool {
    match statement {
        Statement::Explain { statement, .. } => is_query(statement),
        other => matches!(other, Statement::Query(_) | Statement::ExplainTable { .. }),
    }
}

fn parse<T>(sql: &str, read: impl FnOnce(&mut Parser<'static>) -> Result<T, ParserError>) -> Result<T> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().or_invalid("not valid SQL")?;
    let operators = tokens.iter().filter(|token| match &token.token {
        Token::Word(word) => word.keyword != Keyword::NoKeyword,
        Token::Whitespace(_) | Token::Comma | Token::Number(..) | Token::SingleQuotedString(_) | Token::RParen => false,
        _ => true,
    });
    if operators.count() > MOST_OPERATORS {
        return Err(Error::new(
            ErrorKind::TooLarge,
            format!("the SQL has more than {MOST_OPERATORS} operators and keywords"),
        ));
    }
    read(&mut Parser::new(&GenericDialect).with_tokens_with_locations(tokens)).map_err(|error| match error {
        ParserError::ParserError(reason) => Error::invalid(format!("not valid SQL: {reason}")),
        other => Error::invalid(other.to_string()),
    })
}

/// The columns that an expression reads, as it spells them.
pub fn names_in(sql: &str) -> Result<BTreeSet<String>> {
    let mut names = BTreeSet::new();
    let _ = visit_expressions(&expression(sql)?, |part| {
        if let Expr::Identifier(name) = part {
            names.insert(name.value.clone());
        }
        ControlFlow::<()>::Continue(())
    });
    Ok(names)
}

/// A user's condition, checked to be one expression and no more, ready to stand in a larger query.
pub fn condition_text(sql: &str) -> Result<String> {
    expression(sql).map(|_| format!("(\n{sql}\n)"))
}
