//! A payload as a tree whose leaves keep their text, so that the contract reads each value as it was written.

use std::borrow::Cow;
use std::fmt::Write;

use jiter::{Jiter, JiterError, Peek};
use weir_core::limits;

#[derive(Debug, Clone)]
pub(super) enum Node<'a> {
    /// As JSON.
    Leaf(Cow<'a, str>),
    Object(Vec<(String, Node<'a>)>),
    Array(Vec<Node<'a>>),
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Step {
    Member(String),
    Index(usize),
}

enum Unparsed {
    Json(JiterError),
    TooDeep,
}

impl From<JiterError> for Unparsed {
    fn from(error: JiterError) -> Self {
        Self::Json(error)
    }
}

pub(crate) fn quote(text: &str, out: &mut String) {
    match text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        true => out.extend(["\"", text, "\""]),
        false => _ = write!(out, "{}", serde_json::Value::from(text)),
    }
}

/// Starts a member of the object that `out` ends in.
pub(crate) fn start_member(name: &str, out: &mut String) {
    if !out.ends_with('{') {
        out.push(',');
    }
    quote(name, out);
    out.push(':');
}

impl<'a> Node<'a> {
    pub fn text(text: &str) -> Self {
        let mut json = String::new();
        quote(text, &mut json);
        Self::Leaf(json.into())
    }

    /// The values that follow one another in the text.
    pub fn parse(text: &'a str) -> Result<Vec<Self>, String> {
        let (mut parser, mut values) = (Jiter::new(text.as_bytes()).with_allow_inf_nan(), Vec::new());
        while !text[parser.current_index()..].trim_ascii_start().is_empty() {
            // `21-5` and `007` are not two numbers.
            let rest = &text[parser.current_index()..];
            let read = match values.last() {
                Some(Self::Leaf(_)) if !rest.trim_start_matches([' ', '\r']).starts_with('\n') => parser.finish(),
                _ => Ok(()),
            };
            match read
                .and_then(|()| parser.peek())
                .map_err(Unparsed::Json)
                .and_then(|it| Self::read(text, &mut parser, it, 0))
            {
                Ok(value) => values.push(value),
                Err(Unparsed::TooDeep) => return Err(format!("nested more than {} levels deep", limits::NESTING)),
                Err(Unparsed::Json(error)) => {
                    return Err(format!("not valid JSON: {} at byte {}", error.error_type, error.index + 1));
                }
            }
        }
        Ok(values)
    }

    fn read(text: &'a str, parser: &mut Jiter<'a>, peek: Peek, depth: usize) -> Result<Self, Unparsed> {
        let start = parser.current_index();
        match peek {
            Peek::Object | Peek::Array if depth >= limits::NESTING => Err(Unparsed::TooDeep),
            Peek::Object => {
                let (mut members, mut next) = (Vec::new(), parser.known_object()?.map(str::to_owned));
                while let Some(name) = next {
                    let peek = parser.peek()?;
                    members.push((name, Self::read(text, parser, peek, depth + 1)?));
                    next = parser.next_key()?.map(str::to_owned);
                }
                Ok(Self::Object(members))
            }
            Peek::Array => {
                let (mut items, mut next) = (Vec::new(), parser.known_array()?);
                while let Some(peek) = next {
                    items.push(Self::read(text, parser, peek, depth + 1)?);
                    next = parser.array_step()?;
                }
                Ok(Self::Array(items))
            }
            _ => {
                parser.known_skip(peek)?;
                Ok(Self::Leaf(text[start..parser.current_index()].into()))
            }
        }
    }

    pub fn at(&self, path: &[Step]) -> Option<&Self> {
        path.iter().try_fold(self, |node, step| match (node, step) {
            (Self::Object(members), Step::Member(wanted)) => {
                members.iter().find(|(name, _)| name == wanted).map(|it| &it.1)
            }
            (Self::Array(items), Step::Index(index)) => items.get(*index),
            _ => None,
        })
    }

    pub fn write(&self, out: &mut String) {
        match self {
            Self::Leaf(json) => out.push_str(json),
            Self::Object(_) => {
                out.push('{');
                self.write_members(&[], &|_| true, out);
                out.push('}');
            }
            Self::Array(items) => {
                out.push('[');
                for (index, item) in items.iter().enumerate() {
                    out.extend((index > 0).then_some(','));
                    item.write(out);
                }
                out.push(']');
            }
        }
    }

    /// An object's members, without what lies at the `taken` paths.
    pub fn write_members(&self, taken: &[&[Step]], is_wanted: &dyn Fn(&str) -> bool, out: &mut String) {
        let Self::Object(members) = self else { return };
        for (name, value) in members.iter().filter(|(name, _)| is_wanted(name)) {
            let inside = taken_inside(taken, |step| matches!(step, Step::Member(own) if own == name));
            if value.is_used_up(&inside) {
                continue;
            }
            start_member(name, out);
            if matches!(value, Self::Object(_)) {
                out.push('{');
                value.write_members(&inside, &|_| true, out);
                out.push('}');
            } else {
                value.write(out);
            }
        }
    }

    /// Whether all of it lies at the `taken` paths.
    pub fn is_used_up(&self, taken: &[&[Step]]) -> bool {
        match self {
            _ if taken.is_empty() => false,
            _ if taken.iter().any(|path| path.is_empty()) => true,
            Self::Leaf(_) => false,
            Self::Object(members) => members.iter().all(|(name, value)| {
                value.is_used_up(&taken_inside(taken, |step| matches!(step, Step::Member(own) if own == name)))
            }),
            Self::Array(items) => (items.iter().enumerate())
                .all(|(index, item)| item.is_used_up(&taken_inside(taken, |step| *step == Step::Index(index)))),
        }
    }
}

fn taken_inside<'p>(taken: &[&'p [Step]], is_first: impl Fn(&Step) -> bool) -> Vec<&'p [Step]> {
    taken.iter().filter_map(|path| path.split_first()).filter(|(first, _)| is_first(first)).map(|it| it.1).collect()
}
