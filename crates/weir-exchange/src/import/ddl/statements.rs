//! From a dump to the statements that define tables, in whichever dialect reads it best.

use sqlparser::ast::Statement;
use sqlparser::dialect::{Dialect, GenericDialect, MsSqlDialect, MySqlDialect, PostgreSqlDialect, SQLiteDialect};
use sqlparser::parser::Parser;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};
use weir_core::{Error, Result};

use crate::sql::is_too_deep;
use crate::sql::types::Database;

/// Each dialect, and the lower-case signs that a dump is written in it.
const DIALECTS: [(&(dyn Dialect + Sync), Database, &[&str]); 5] = [
    (&PostgreSqlDialect {}, Database::Postgres, &["postgresql database dump"]),
    (&SQLiteDialect {}, Database::Other, &["autoincrement", "pragma ", "without rowid", ") strict"]),
    (&MySqlDialect {}, Database::MySql, &["auto_increment", "engine=", "table `"]),
    (&MsSqlDialect {}, Database::SqlServer, &["dbo.", "[dbo]", "identity(", "nvarchar(max)", "datetime2"]),
    (&GenericDialect, Database::Other, &[]),
];
/// Statements that say nothing about the shape of data.
const HOUSEKEEPING: &str = "SET USE BEGIN COMMIT END START LOCK UNLOCK PRAGMA SELECT DROP GRANT REVOKE DELIMITER IF";

pub(super) struct Dump {
    pub database: Database,
    /// Each with its place.
    pub statements: Vec<(String, Statement)>,
    /// The place and the cause of each definition that could not be parsed.
    pub failures: Vec<(String, String)>,
    /// The place and the first words of each statement of another kind.
    pub skipped: Vec<(String, String)>,
}

impl Dump {
    fn tables(&self) -> usize {
        self.statements.iter().filter(|(_, statement)| matches!(statement, Statement::CreateTable(_))).count()
    }
}

pub(super) fn parse(text: &str) -> Result<Dump> {
    let text = without_client_commands(text);
    let lower_case = text.to_lowercase();
    let mut dialects = DIALECTS;
    dialects.sort_by_key(|(.., signs)| !signs.iter().any(|sign| lower_case.contains(sign)));
    let (mut best, mut fault) = (None::<Dump>, None);
    for (dialect, database, _) in dialects {
        match Tokenizer::new(dialect, &text).tokenize_with_location() {
            Ok(tokens) => {
                let dump = parse_as(dialect, database, tokens);
                if dump.failures.is_empty() && dump.tables() > 0 {
                    return Ok(dump);
                }
                best = best.filter(|best| best.tables() >= dump.tables()).or(Some(dump));
            }
            Err(cause) => fault = fault.or(Some(cause.to_string())),
        }
    }
    match best {
        Some(dump) if dump.tables() > 0 => Ok(dump),
        _ => {
            let failure =
                best.and_then(|dump| dump.failures.into_iter().next()).map(|(place, it)| format!("{place}: {it}"));
            Err(Error::invalid(failure.or(fault).unwrap_or_else(|| "the file has no CREATE TABLE".to_owned())))
        }
    }
}

/// Blanks what psql and sqlcmd read themselves: backslash commands, the rows of `COPY`, and `GO`.
fn without_client_commands(text: &str) -> String {
    let mut in_rows = false;
    let lines = text.lines().map(|line| {
        let was_in_rows = in_rows;
        in_rows = if in_rows { line != r"\." } else { line.starts_with("COPY ") && line.ends_with("FROM stdin;") };
        match line.trim() {
            _ if was_in_rows || line.starts_with('\\') => "",
            "GO" | "go" => ";",
            _ => line,
        }
    });
    lines.collect::<Vec<_>>().join("\n")
}

/// An unquoted word in upper case, and else nothing.
fn word(tokens: &[TokenWithSpan], index: usize) -> String {
    match tokens.get(index).map(|it| &it.token) {
        Some(Token::Word(word)) if word.quote_style.is_none() => word.value.to_uppercase(),
        _ => String::new(),
    }
}

fn parse_as(dialect: &dyn Dialect, database: Database, mut tokens: Vec<TokenWithSpan>) -> Dump {
    let mut dump = Dump { database, statements: Vec::new(), failures: Vec::new(), skipped: Vec::new() };
    tokens.retain(|it| !matches!(it.token, Token::Whitespace(_)));
    for tokens in statements(&tokens) {
        let place = format!("line {}", tokens[0].span.start.line);
        let words: Vec<_> = (0..4).map(|index| word(tokens, index)).collect();
        let has = |wanted: &str| words.iter().any(|word| word == wanted);
        let is_definition = match words[0].as_str() {
            "CREATE" => has("TABLE") || ["TYPE", "DOMAIN", "UNIQUE"].contains(&words[1].as_str()),
            // SQL Server switches on each constraint that it has just added; MySQL suspends keys while it loads.
            "ALTER" if (0..tokens.len()).any(|at| is_switch(&word(tokens, at), &word(tokens, at + 1))) => continue,
            "ALTER" => words[1] == "TABLE",
            "COMMENT" => words[2] == "TABLE" || words[2] == "COLUMN",
            first if HOUSEKEEPING.split(' ').any(|known| known == first) => continue,
            _ => false,
        };
        if !is_definition {
            let length = if ["CREATE", "ALTER"].contains(&words[0].as_str()) { 2 } else { 1 };
            let start: Vec<_> = tokens.iter().take(length).map(|it| it.token.to_string().to_uppercase()).collect();
            dump.skipped.push((place, start.join(" ")));
            continue;
        }
        match statement(dialect, without_storage_clauses(tokens, has("TABLE"))) {
            Ok(statement) => dump.statements.push((place, statement)),
            Err(cause) => dump.failures.push((place, cause)),
        }
    }
    dump
}

fn is_switch(first: &str, second: &str) -> bool {
    matches!((first, second), ("CHECK", "CONSTRAINT") | ("DISABLE" | "ENABLE", "KEYS") | ("OWNER", "TO"))
}

/// Splits at semicolons and, since SQL Server needs none, before each `CREATE` and `ALTER TABLE`.
fn statements(tokens: &[TokenWithSpan]) -> Vec<&[TokenWithSpan]> {
    let mut found = Vec::new();
    for mut rest in tokens.split(|it| it.token == Token::SemiColon) {
        while !rest.is_empty() {
            let starts =
                |at: &usize| word(rest, *at) == "CREATE" || word(rest, *at) + &word(rest, at + 1) == "ALTERTABLE";
            let (statement, others) = rest.split_at((1..rest.len()).find(starts).unwrap_or(rest.len()));
            found.push(statement);
            rest = others;
        }
    }
    found
}

/// Removes how and where SQL Server stores a table, which the parser does not know.
fn without_storage_clauses(tokens: &[TokenWithSpan], is_table: bool) -> Vec<TokenWithSpan> {
    let (mut kept, mut at) = (Vec::<TokenWithSpan>::new(), 0);
    while let Some(token) = tokens.get(at) {
        let next = tokens.get(at + 1).map(|it| &it.token);
        let follows_bracket = kept.last().is_some_and(|it| it.token == Token::RParen);
        let names_file_group = matches!(next, Some(Token::Word(word)) if word.quote_style == Some('['));
        at += match (word(tokens, at).as_str(), word(tokens, at + 1).as_str()) {
            ("CLUSTERED" | "NONCLUSTERED", _)
                if ["KEY", "UNIQUE"].contains(&word(tokens, at.wrapping_sub(1)).as_str()) =>
            {
                1
            }
            ("WITH", "CHECK" | "NOCHECK") if is_table => 2,
            ("ON" | "TEXTIMAGE_ON", _) if follows_bracket && names_file_group => 2,
            ("WITH", _) if follows_bracket && next == Some(&Token::LParen) => {
                tokens[at..].iter().position(|it| it.token == Token::RParen).map_or(tokens.len(), |end| end + 1)
            }
            _ => {
                kept.push(token.clone());
                1
            }
        };
    }
    kept
}

fn statement(dialect: &dyn Dialect, tokens: Vec<TokenWithSpan>) -> Result<Statement, String> {
    if is_too_deep(&tokens.iter().map(|it| it.token.clone()).collect::<Vec<_>>()) {
        return Err("it is nested too deeply".to_owned());
    }
    let mut parser = Parser::new(dialect).with_tokens_with_locations(tokens);
    let statement = parser.parse_statement().map_err(|cause| cause.to_string().replace("sql parser error: ", ""))?;
    match parser.peek_token().token {
        Token::EOF => Ok(statement),
        unexpected => Err(format!("`{unexpected}` is not expected")),
    }
}
