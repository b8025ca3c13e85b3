//! A statement with parameters, from `Parse` to `Bind`.

use std::collections::HashMap;

use pgwire::api::Type;
use pgwire::messages::extendedquery::Bind;
use sqlparser::tokenizer::Token;
use weir_core::{Error, Result};
use weir_engine::Session;

use crate::answer::{Column, columns_of};
use crate::catalog::Question;
use crate::command::{Command, Piece, commands, pieces};
use crate::parameters::literal;
use crate::settings::Settings;
use crate::types::{TYPES, sent_as};
use crate::wire::Refusal;

const MOST_BOUND_BYTES: usize = 32 << 20;

pub(crate) struct Prepared {
    command: Command,
    pub parameters: Vec<Type>,
    /// What the client was told that the columns are. It will read the rows by that.
    pub promised: Option<Vec<Type>>,
    pub text_bytes: usize,
}

impl Prepared {
    pub async fn new(session: &Session, settings: &Settings, sql: &str, declared: &[u32]) -> Result<Self, Refusal> {
        let mut all = commands(sql)?;
        let command = all.pop().unwrap_or(Command::Nothing);
        if !all.is_empty() {
            return Err(Refusal::new("42601", "a prepared statement holds one command"));
        }
        let (mut count, mut called_for) = (declared.len(), HashMap::<usize, Type>::new());
        let query = query_of(&command).unwrap_or_default();
        with_parameters(query, |index, own| {
            count = count.max(index + 1);
            called_for.extend(own.map(|own| (index, own)));
            Ok(String::new())
        })?;
        let declared = |index: usize| Type::from_oid(*declared.get(index)?).filter(|it| *it != Type::UNKNOWN);
        let mut inferred = Default::default();
        if (0..count).any(|index| declared(index).is_none()) {
            // A query that cannot be planned yet says why when it is run.
            if let Ok(question) = Question::new(session, settings, query) {
                inferred = session.outline(&question.sql, question.tables()).await.map(|it| it.parameters).ok();
            }
        }
        let guess = |index: usize| match inferred.as_ref().and_then(|all| all.get(&format!("${}", index + 1))?.as_ref())
        {
            _ if let Some(own) = called_for.get(&index) => own.clone(),
            Some(data_type) => sent_as(data_type).0,
            None => Type::TEXT,
        };
        let parameters = (0..count).map(|index| declared(index).unwrap_or_else(|| guess(index))).collect();
        Ok(Self { command, parameters, promised: None, text_bytes: sql.len() })
    }

    /// `None` for a command that gives no rows.
    pub async fn columns(&mut self, session: &Session, settings: &Settings) -> Result<Option<Vec<Column>>, Refusal> {
        let question = match &self.command {
            Command::Query(sql) => {
                let sql = with_parameters(sql, |index, _| literal(&self.parameters[index], None, false))?;
                Question::new(session, settings, &sql)?
            }
            Command::Show(name) => Question::setting(settings, name)?,
            _ => return Ok(None),
        };
        let columns = columns_of(&question, &session.outline(&question.sql, question.tables()).await?.columns);
        self.promised = Some(columns.iter().map(|column| column.sent_as.clone()).collect());
        Ok(Some(columns))
    }

    pub fn bind(&self, bind: &Bind) -> Result<Command, Refusal> {
        if bind.parameters.len() != self.parameters.len() {
            let (given, needed) = (bind.parameters.len(), self.parameters.len());
            return Err(Refusal::new(
                "08P01",
                format!("the statement takes {needed} parameters, and was given {given}"),
            ));
        }
        let mut command = self.command.clone();
        if let Command::Query(query) | Command::Declare { query, .. } = &mut command {
            *query = with_parameters(query, |index, _| {
                let is_binary = is_binary(&bind.parameter_format_codes, index);
                literal(&self.parameters[index], bind.parameters[index].as_deref(), is_binary)
                    .map_err(|error| error.within(format_args!("${}", index + 1)))
            })?;
        }
        Ok(command)
    }
}

/// One code stands for all, and none for text.
pub(crate) fn is_binary(codes: &[i16], index: usize) -> bool {
    codes.get(if codes.len() == 1 { 0 } else { index }) == Some(&1)
}

fn query_of(command: &Command) -> Option<&str> {
    match command {
        Command::Query(query) | Command::Declare { query, .. } => Some(query),
        _ => None,
    }
}

/// Replaces each `$N`. `replacement` is given its index from zero, and the type that the words around it call for.
fn with_parameters(sql: &str, mut replacement: impl FnMut(usize, Option<Type>) -> Result<String>) -> Result<String> {
    let (mut bound, all) = (String::new(), pieces(sql)?);
    for (place, (token, text)) in all.iter().enumerate() {
        let number = matches!(token, Token::Placeholder(_)).then(|| text.strip_prefix('$')?.parse::<u16>().ok());
        match number.flatten().filter(|number| *number > 0) {
            Some(number) => {
                let called_for = called_for(&words(all[..place].iter().rev()), &words(all[place + 1..].iter()));
                // The spaces keep a literal from joining the text around it.
                bound.extend([" ", &replacement(usize::from(number) - 1, called_for)?, " "]);
            }
            None => bound.push_str(text),
        }
        if bound.len() > MOST_BOUND_BYTES {
            return Err(Error::invalid("with its parameters, a statement may have 32 MiB at most"));
        }
    }
    Ok(bound)
}

fn words<'a>(pieces: impl Iterator<Item = &'a Piece<'a>>) -> [String; 3] {
    let mut significant = pieces.filter(|piece| !matches!(piece.0, Token::Whitespace(_)));
    std::array::from_fn(|_| significant.next().map(|piece| piece.1.to_lowercase()).unwrap_or_default())
}

/// The cases in which the planner infers no type. `before` goes backwards.
fn called_for(before: &[String; 3], after: &[String; 3]) -> Option<Type> {
    match (before.each_ref().map(String::as_str), after.each_ref().map(String::as_str)) {
        (_, ["::", name, next]) | (["(", "cast", _], ["as", name, next]) => {
            let name = match (name, next) {
                ("int", _) => "int4",
                ("float" | "double", _) => "float8",
                ("timestamp", "with") => "timestamptz",
                _ => name,
            };
            let (named, ..) = TYPES.iter().find(|(known, spelt, _)| known.name() == name || *spelt == name)?;
            if next == "[" { array_of(named) } else { Some(named.clone()) }
        }
        (["(", "any" | "all", _], _) => Some(Type::TEXT_ARRAY),
        (["limit" | "offset", ..], _) => Some(Type::INT8),
        _ => None,
    }
}

fn array_of(item: &Type) -> Option<Type> {
    (0..2000).filter_map(Type::from_oid).find(|array| array.name().strip_prefix('_') == Some(item.name()))
}
