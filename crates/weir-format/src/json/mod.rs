//! JSON and JSON Lines.

mod boundaries;
mod outline;
mod split;

use jiter::{Jiter, JiterError, Peek};
use weir_core::limits;

pub(crate) use boundaries::Boundaries;
pub(crate) use outline::Outline;
pub(crate) use split::{lines, split};

use crate::cells::{Kind, Value};

/// A value that has been passed over, and where it lies in the text.
pub(crate) enum Token {
    InPlace(std::ops::Range<usize>, Kind),
    Unescaped(String),
}

impl Token {
    #[inline]
    pub fn read(parser: &mut Jiter, peek: Peek) -> Result<Self, JiterError> {
        let start = parser.current_index();
        let kind = match peek {
            Peek::String => {
                let content = parser.known_str()?;
                // Escapes always shorten, so a string with none is followed by its closing quote.
                let length = content.len();
                if parser.current_index() - start == length + 2 {
                    return Ok(Self::InPlace(start + 1..start + 1 + length, Kind::Text));
                }
                return Jiter::new(parser.slice_to_current(start)).next_str().map(|it| Self::Unescaped(it.to_owned()));
            }
            Peek::Null => Kind::Null,
            Peek::Array | Peek::Object => Kind::Nested,
            _ => Kind::Bare,
        };
        match peek.is_num() {
            true => parser.known_number_bytes(peek).map(drop)?,
            false => parser.known_skip(peek)?,
        }
        Ok(Self::InPlace(start..if kind == Kind::Null { start } else { parser.current_index() }, kind))
    }

    pub fn value<'a>(&'a self, text: &'a str) -> Value<'a> {
        match self {
            Self::InPlace(range, kind) => Value { text: &text[range.clone()], kind: *kind },
            Self::Unescaped(text) => Value { text, kind: Kind::Text },
        }
    }
}

pub(crate) fn parser(text: &str) -> Jiter<'_> {
    Jiter::new(text.as_bytes()).with_allow_inf_nan()
}

/// The members of the object that `text` is.
pub(crate) fn members(text: &str) -> Result<Vec<(String, Token)>, JiterError> {
    let (mut parser, mut members) = (parser(text), Vec::new());
    let mut key = parser.next_object()?.map(str::to_owned);
    while let Some(name) = key {
        let peek = parser.peek()?;
        members.push((name, Token::read(&mut parser, peek)?));
        key = parser.next_key()?.map(str::to_owned);
    }
    parser.finish().map(|()| members)
}

/// The items of the array that `text` is.
pub(crate) fn items(text: &str) -> Result<Vec<Token>, JiterError> {
    let (mut parser, mut items) = (parser(text), Vec::new());
    let mut next = parser.next_array()?;
    while let Some(peek) = next {
        items.push(Token::read(&mut parser, peek)?);
        next = parser.array_step()?;
    }
    parser.finish().map(|()| items)
}

/// Each character of a JSON text, and whether it stands outside any string.
fn structure(text: &str) -> impl Iterator<Item = (char, bool)> {
    let (mut in_string, mut escaped) = (false, false);
    text.chars().map(move |c| {
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
        (c, !in_string)
    })
}

/// The same JSON with no white space, so that layout does not make two values differ. Numbers keep their digits.
pub(crate) fn compact(text: &str) -> String {
    structure(text).filter(|(c, outside)| !(*outside && c.is_ascii_whitespace())).map(|(c, _)| c).collect()
}

pub(crate) fn is_too_deep(text: &str) -> bool {
    let mut depth = 0_usize;
    text.bytes().filter(|byte| byte | 0x20 == b'{').count() > limits::NESTING
        && structure(text).filter(|(_, outside)| *outside).any(|(c, _)| {
            depth = (depth + usize::from(matches!(c, '{' | '['))).saturating_sub(usize::from(matches!(c, '}' | ']')));
            depth > limits::NESTING
        })
}

pub(crate) fn quote(text: &str, out: &mut String) {
    if text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        out.extend(["\"", text, "\""]);
    } else {
        out.push_str(&serde_json::Value::from(text).to_string());
    }
}

/// A value as strict JSON, which has no NaN.
pub(crate) fn write_value(value: Value, out: &mut String) {
    match value.kind {
        Kind::Null => out.push_str("null"),
        Kind::Nested => out.push_str(&compact(value.text)),
        Kind::Bare if !value.text.ends_with(['N', 'y', 'f']) => out.push_str(value.text),
        Kind::Bare | Kind::Text => quote(value.text, out),
    }
}
