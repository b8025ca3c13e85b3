//! Cuts a client's text into statements, and tells queries from the commands that drivers send around them.

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};
use weir_core::{Context, Result};

use crate::wire::{NOT_SUPPORTED, Refusal};

/// A token, and the text that it was read from.
pub(crate) type Piece<'a> = (Token, &'a str);

#[derive(Debug, Clone)]
pub(crate) enum Command {
    Nothing,
    Query(String),
    Show(String),
    Set(String, Option<String>),
    Begin,
    /// With its tag. Nothing was written, so a commit and a rollback are alike.
    End(&'static str),
    Ignored(&'static str),
    /// `None` is all of them, here and in `Close`.
    Deallocate(Option<String>),
    Declare {
        cursor: String,
        outlasts_transaction: bool,
        query: String,
    },
    Fetch {
        cursor: String,
        rows: usize,
    },
    Close(Option<String>),
}

pub(crate) fn pieces(sql: &str) -> Result<Vec<Piece<'_>>> {
    let tokens = Tokenizer::new(&GenericDialect, sql).tokenize_with_location().or_invalid("not valid SQL")?;
    let (mut characters, mut place) = (sql.chars(), (1, 1));
    let cut = |token: sqlparser::tokenizer::TokenWithSpan| {
        let rest = characters.as_str();
        while place < (token.span.end.line, token.span.end.column) {
            let Some(character) = characters.next() else { break };
            place = if character == '\n' { (place.0 + 1, 1) } else { (place.0, place.1 + 1) };
        }
        (token.token, &rest[..rest.len() - characters.as_str().len()])
    };
    Ok(tokens.into_iter().map(cut).collect())
}

pub(crate) fn commands(sql: &str) -> Result<Vec<Command>, Refusal> {
    let all = pieces(sql)?;
    let commands = all.split(|piece| piece.0 == Token::SemiColon).map(command);
    commands.filter(|command| !matches!(command, Ok(Command::Nothing))).collect()
}

fn command(statement: &[Piece]) -> Result<Command, Refusal> {
    let text_from = |start: usize| statement[start..].iter().map(|piece| piece.1).collect();
    let significant = statement.iter().enumerate().filter(|(_, piece)| !matches!(piece.0, Token::Whitespace(_)));
    let (places, words): (Vec<usize>, Vec<String>) = significant.take(32).map(|(at, piece)| (at, word(piece))).unzip();
    let words: Vec<&str> = words.iter().map(String::as_str).collect();
    let named = |name: &str| Some(name.to_owned()).filter(|name| name != "all");
    Ok(match words[..] {
        [] => Command::Nothing,
        ["begin" | "start" | "set", ref modes @ ..]
            if modes.contains(&"serializable") || modes.contains(&"repeatable") =>
        {
            return Err(Refusal::new(NOT_SUPPORTED, "the only isolation level here is read committed")
                .hint("each query sees all that was acknowledged before it"));
        }
        ["begin" | "start", ..] => Command::Begin,
        ["rollback", ref rest @ ..] if rest.contains(&"to") => Command::Ignored("ROLLBACK"),
        ["rollback" | "abort", ..] => Command::End("ROLLBACK"),
        ["commit" | "end", ..] => Command::End("COMMIT"),
        ["savepoint", _] => Command::Ignored("SAVEPOINT"),
        ["release", ..] => Command::Ignored("RELEASE"),
        ["unlisten", ..] => Command::Ignored("UNLISTEN"),
        ["discard", ..] => Command::Deallocate(None),
        ["deallocate", .., name] => Command::Deallocate(named(name)),
        ["close", name] => Command::Close(named(name)),
        ["set", "transaction", ..] | ["set", "session", "characteristics", ..] => Command::Ignored("SET"),
        ["set", "session" | "local", ref rest @ ..] | ["set", ref rest @ ..] => match rest {
            ["time", "zone", value @ ..] => set("timezone", value),
            [name, "to" | "=", value @ ..] => set(name, value),
            _ => return Err(Refusal::new("42601", "write SET name TO value")),
        },
        ["reset", name] => Command::Set(name.to_owned(), None),
        ["show", "transaction", "isolation", "level"] => Command::Show("transaction_isolation".to_owned()),
        ["show", "time", "zone"] => Command::Show("timezone".to_owned()),
        ["show", name] if name != "tables" => Command::Show(name.to_owned()),
        ["declare", cursor, ref rest @ ..] => match rest.iter().position(|word| *word == "for") {
            Some(at) if !rest[..at].contains(&"binary") => Command::Declare {
                cursor: cursor.to_owned(),
                outlasts_transaction: rest[..at].ends_with(&["with", "hold"]),
                query: text_from(places[at + 2] + 1),
            },
            _ => return Err(Refusal::new(NOT_SUPPORTED, "write DECLARE name CURSOR FOR query")),
        },
        ["fetch", ref how @ .., cursor] => {
            let mut counts = how.iter().filter(|word| !["forward", "next", "from", "in"].contains(word));
            let rows = match (counts.next(), counts.next()) {
                (None, _) => Some(1),
                (Some(&"all"), None) => Some(usize::MAX),
                (Some(count), None) => count.parse().ok(),
                _ => None,
            };
            let rows = rows.ok_or_else(|| Refusal::new(NOT_SUPPORTED, "a cursor only moves forward here"))?;
            Command::Fetch { cursor: cursor.to_owned(), rows }
        }
        ["copy", ..] => {
            return Err(Refusal::new(NOT_SUPPORTED, "COPY is not supported")
                .hint("`psql --csv` and `weir sql --output` write a query's rows to a file; `weir push` loads one"));
        }
        _ => Command::Query(text_from(0)),
    })
}

fn set(name: &str, value: &[&str]) -> Command {
    let value = value.concat().replace(", ", ",").replace(',', ", ");
    Command::Set(name.to_lowercase(), Some(value).filter(|value| value != "default"))
}

fn word((token, text): &Piece) -> String {
    match token {
        Token::Word(word) if word.quote_style.is_some() => word.value.clone(),
        Token::SingleQuotedString(value) => value.clone(),
        _ => text.to_lowercase(),
    }
}
