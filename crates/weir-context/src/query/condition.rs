//! The terms of `q`, in both APIs' languages.

use std::cmp::Ordering;

use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::Value;
use weir_core::{Error, Result};

use super::logic::split;
use super::path::Path;
use super::{Logic, Lookup, pattern};
use crate::projection::{Key, value_key};
use crate::{Datum, Entity, Name, Terms, Time};

#[derive(Debug, Clone, Copy)]
pub enum Dialect<'a> {
    Ld(&'a Terms),
    /// NGSIv2's `q`.
    Values,
    /// NGSIv2's `mq`.
    Metadata,
}

#[derive(Debug, Clone)]
pub struct Condition {
    path: Path,
    test: Test,
    is_negated: bool,
}

#[derive(Debug, Clone)]
enum Test {
    Exists,
    In(Vec<Literal>),
    Between(Literal, Literal),
    Ranks(fn(Ordering) -> bool, Literal),
    Like(Regex),
}

#[derive(Debug, Clone)]
struct Literal {
    value: Datum,
    time: Option<i64>,
    /// What it means as a term, which is what a VocabProperty holds.
    name: Option<Name>,
}

/// The longer ones first.
const OPERATORS: [&str; 8] = ["!~=", "==", "!=", ">=", "<=", "~=", ">", "<"];

impl Condition {
    pub fn parse(text: &str, dialect: Dialect) -> Result<Logic<Self>> {
        let or_signs = if matches!(dialect, Dialect::Ld(_)) { "|" } else { "" };
        Logic::parse(text, or_signs, &|term| Self::term(term, dialect))
    }

    fn term(text: &str, dialect: Dialect) -> Result<Self> {
        let operator_at = |at: usize| Some((at, OPERATORS.into_iter().find(|it| text[at..].starts_with(it))?));
        let found = text.char_indices().find_map(|(at, _)| operator_at(at));
        let colon = || text.find(':').filter(|_| !matches!(dialect, Dialect::Ld(_))).map(|at| (at, ":"));
        let Some((at, operator)) = found.or_else(colon) else {
            let path = Path::parse(text.strip_prefix('!').unwrap_or(text), dialect)?;
            return Ok(Self { path, test: Test::Exists, is_negated: text.starts_with('!') });
        };
        let (right, literal) = (text[at + operator.len()..].trim(), |text: &str| Literal::parse(text.trim(), dialect));
        let test = match operator {
            "~=" | "!~=" => Test::Like(pattern(unquoted(right).unwrap_or(right))?),
            ">" => Test::Ranks(Ordering::is_gt, literal(right)?),
            ">=" => Test::Ranks(Ordering::is_ge, literal(right)?),
            "<" => Test::Ranks(Ordering::is_lt, literal(right)?),
            "<=" => Test::Ranks(Ordering::is_le, literal(right)?),
            _ => match right.split_once("..").filter(|(low, _)| split(low, "").is_ok()) {
                Some((low, high)) => Test::Between(literal(low)?, literal(high)?),
                None => Test::In(split(right, ",")?.into_iter().map(literal).collect::<Result<_>>()?),
            },
        };
        Ok(Self { path: Path::parse(text[..at].trim(), dialect)?, test, is_negated: operator.starts_with('!') })
    }

    /// An entity that lacks the attribute meets no comparison, negated or not.
    pub(super) fn holds(&self, entity: &Entity, lookup: Lookup) -> bool {
        let values = self.path.values(entity, lookup);
        let passes = |value: &Datum| match &self.test {
            Test::Exists => true,
            Test::In(literals) => literals.iter().any(|literal| literal.equals(value)),
            Test::Between(low, high) => {
                low.rank(value).is_some_and(Ordering::is_ge) && high.rank(value).is_some_and(Ordering::is_le)
            }
            Test::Ranks(is_wanted, literal) => literal.rank(value).is_some_and(is_wanted),
            Test::Like(pattern) => value.as_str().is_some_and(|text| pattern.is_match(text)),
        };
        match self.test {
            Test::Exists => values.is_empty() == self.is_negated,
            _ => values.iter().any(|value| value.elements().iter().any(passes) != self.is_negated),
        }
    }

    /// Whatever meets this has one of these keys in the index.
    pub(super) fn keys(&self) -> Option<Vec<Key>> {
        let (Test::In(literals), Some(name), false) = (&self.test, self.path.plain(), self.is_negated) else {
            return None;
        };
        let mut keys = Vec::new();
        for literal in literals {
            keys.push(value_key(name, &literal.value).filter(|_| literal.time.is_none())?);
            keys.extend(literal.name.as_deref().and_then(|term| value_key(name, &term.into())));
        }
        keys.dedup();
        Some(keys)
    }
}

fn unquoted(text: &str) -> Option<&str> {
    ['"', '\''].into_iter().find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
}

impl Literal {
    fn parse(text: &str, dialect: Dialect) -> Result<Self> {
        let value = match (serde_json::from_str::<Value>(text), unquoted(text)) {
            _ if text.is_empty() => return Err(Error::invalid("a comparison has no value")),
            (Ok(value), _) => Datum::from(&value),
            (Err(_), inner) => inner.unwrap_or(text).into(),
        };
        let time = value.as_str().and_then(Time::parse_date_too).map(|time| time.micros);
        let name = match (dialect, value.as_str()) {
            // A subscription's `q` may be written as it would be in a URL.
            (Dialect::Ld(terms), Some(text)) => Some(terms.expand(&percent_decode_str(text).decode_utf8_lossy())),
            _ => None,
        };
        Ok(Self { value, time, name })
    }

    fn equals(&self, value: &Datum) -> bool {
        self.rank(value).map_or_else(|| self.value == *value, Ordering::is_eq)
            || self.name.as_deref().is_some_and(|name| value.as_str() == Some(name))
    }

    /// How the value stands to this, if they are of one kind.
    fn rank(&self, value: &Datum) -> Option<Ordering> {
        match self.time.zip(value.as_str()).and_then(|(own, text)| Some((Time::parse_date_too(text)?, own))) {
            Some((time, own)) => Some(i64::cmp(&{ time.micros }, &own)),
            None => compare(value, &self.value),
        }
    }
}

pub(super) fn compare(a: &Datum, b: &Datum) -> Option<Ordering> {
    match (a, b) {
        (Datum::Number(a), Datum::Number(b)) => match a.as_i128().zip(b.as_i128()) {
            Some((a, b)) => Some(a.cmp(&b)),
            None => a.as_f64()?.partial_cmp(&b.as_f64()?),
        },
        (Datum::Text(a), Datum::Text(b)) => Some(a.cmp(b)),
        (Datum::Bool(a), Datum::Bool(b)) => Some(a.cmp(b)),
        _ => None,
    }
}
