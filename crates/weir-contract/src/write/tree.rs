//! YAML to be written, and its layout: small things on one line, the rest in blocks.

use std::sync::LazyLock;

use regex::Regex;
use weir_core::text;

use crate::variables::{self, Variables};

const LINE_WIDTH: usize = 110;

pub(super) enum Yaml {
    /// A string, quoted wherever a reader could take it for anything else.
    Text(String),
    /// A number, a boolean or null.
    Bare(String),
    List(Vec<Yaml>),
    Map(Map),
}

#[derive(Default)]
pub(super) struct Map {
    entries: Vec<(String, Yaml)>,
    /// Stands above the mapping when it is a list's item, and above its key otherwise.
    pub comment: Option<String>,
    /// Never on one line, so that it looks like its longer neighbours.
    is_block: bool,
}

impl Map {
    pub fn block() -> Self {
        Self { is_block: true, ..Self::default() }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn with(mut self, key: &str, value: impl Into<Yaml>) -> Self {
        self.entries.push((key.to_owned(), value.into()));
        self
    }

    pub fn maybe(self, key: &str, value: Option<impl Into<Yaml>>) -> Self {
        match value {
            Some(value) => self.with(key, value),
            None => self,
        }
    }

    pub fn flag(self, key: &str, is_set: bool) -> Self {
        self.maybe(key, is_set.then_some(true))
    }

    pub fn unless_empty(self, key: &str, value: impl Into<Yaml>) -> Self {
        self.maybe(key, Some(value.into()).filter(|value| !value.is_empty()))
    }

    pub fn then(mut self, rest: Self) -> Self {
        self.entries.extend(rest.entries);
        self
    }

    /// Keeps `${NAME}` in the values from being read as a variable.
    pub fn without_variables(mut self) -> Self {
        self.entries.iter_mut().for_each(|(_, value)| value.escape_variables());
        self
    }

    /// Writes the entries, the first of them after `lead` and the others after as many spaces.
    pub fn write(&self, lead: &str, out: &mut String) {
        let indent = " ".repeat(lead.len());
        for (index, (key, value)) in self.entries.iter().enumerate() {
            value.write_comment(&indent, out);
            let start = format!("{}{}:", if index == 0 { lead } else { &indent }, scalar(key, false));
            if !value.write_after(&start, &indent, out) {
                *out += &format!("{start}\n");
                value.write_block(&format!("{indent}  "), out);
            }
        }
    }
}

impl Yaml {
    pub fn bare(value: impl ToString) -> Self {
        Self::Bare(value.to_string())
    }

    pub fn list<T: Into<Self>>(items: impl IntoIterator<Item = T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }

    fn is_empty(&self) -> bool {
        match self {
            Self::List(items) => items.is_empty(),
            Self::Map(map) => map.is_empty(),
            _ => false,
        }
    }

    fn escape_variables(&mut self) {
        match self {
            // ODCS has no escape for `${`, but a default can stand for the dollar sign.
            Self::Text(text)
                if variables::expand(text, &variables::none, &mut Variables::new()).as_ref() != Ok(text) =>
            {
                *text = text.replace("${", "${WEIR_DOLLAR:-$}{");
            }
            Self::List(items) => items.iter_mut().for_each(Self::escape_variables),
            Self::Map(map) => map.entries.iter_mut().for_each(|(_, value)| value.escape_variables()),
            _ => {}
        }
    }

    fn write_comment(&self, indent: &str, out: &mut String) {
        if let Self::Map(Map { comment: Some(comment), .. }) = self {
            write_comment(comment, indent, out);
        }
    }

    /// Writes the value on the line that `start` begins, unless it needs a block.
    fn write_after(&self, start: &str, indent: &str, out: &mut String) -> bool {
        let rest = match self {
            Self::Text(text) => literal_block(text, indent).unwrap_or_else(|| scalar(text, false)),
            Self::Bare(text) => text.clone(),
            _ => match self.flow().filter(|flow| self.is_empty() || start.len() + flow.len() < LINE_WIDTH) {
                Some(flow) => flow,
                None => return false,
            },
        };
        *out += &format!("{start} {rest}\n");
        true
    }

    fn write_block(&self, lead: &str, out: &mut String) {
        match self {
            Self::Map(map) => map.write(lead, out),
            Self::List(items) => {
                for item in items {
                    item.write_comment(lead, out);
                    if !item.write_after(&format!("{lead}-"), lead, out) {
                        item.write_block(&format!("{lead}- "), out);
                    }
                }
            }
            Self::Text(_) | Self::Bare(_) => {}
        }
    }

    pub fn flow(&self) -> Option<String> {
        let inner = |value: &Self| match value {
            Self::Map(Map { comment: Some(_), .. }) => None,
            _ => value.flow(),
        };
        match self {
            Self::Text(text) => (!text.contains('\n')).then(|| scalar(text, true)),
            Self::Bare(text) => Some(text.clone()),
            Self::List(items) if items.iter().any(|item| matches!(item, Self::Map(_))) => None,
            Self::List(items) => Some(format!("[{}]", items.iter().map(inner).collect::<Option<Vec<_>>>()?.join(", "))),
            Self::Map(map) if map.is_block => None,
            Self::Map(map) => {
                let entry = |(key, value): &(String, Self)| Some(format!("{}: {}", scalar(key, true), inner(value)?));
                Some(format!("{{{}}}", map.entries.iter().map(entry).collect::<Option<Vec<_>>>()?.join(", ")))
            }
        }
    }
}

pub(super) fn write_comment(comment: &str, indent: &str, out: &mut String) {
    for line in comment.split('\n') {
        let line = text::printable(line).replace(needs_escape, " ");
        *out += format!("{indent}# {line}").trim_end();
        out.push('\n');
    }
}

/// Characters that YAML 1.1 or 1.2 forbids, or takes for the end of a line.
fn needs_escape(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}')
}

fn literal_block(text: &str, indent: &str) -> Option<String> {
    let (body, header) = text.strip_suffix('\n').map_or((text, "|-"), |body| (body, "|"));
    let is_safe = text.contains('\n')
        && !body.is_empty()
        && body.trim() == body
        && body.split('\n').all(|line| !line.contains(needs_escape) && !line.ends_with(' '));
    let indented = |line: &str| if line.is_empty() { "\n".to_owned() } else { format!("\n{indent}  {line}") };
    is_safe.then(|| header.to_owned() + &body.split('\n').map(indented).collect::<String>())
}

pub(crate) fn scalar(text: &str, in_flow: bool) -> String {
    const NOT_STRINGS: [&str; 11] = ["y", "n", "yes", "no", "on", "off", "true", "false", "null", "nan", "inf"];
    static VERSION_OR_PERIOD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"^([0-9]+\.[0-9]+\.[0-9]+|[0-9]+(ms|s|m|h|days?))$").expect("a fixed pattern"));
    if text.contains(needs_escape) {
        let escaped = text.chars().map(|c| match c {
            '"' | '\\' | '\n' | '\r' | '\t' => c.escape_default().to_string(),
            _ if needs_escape(c) => format!("\\u{:04x}", u32::from(c)),
            _ => c.to_string(),
        });
        return format!("\"{}\"", escaped.collect::<String>());
    }
    let has_syntax = text.ends_with([' ', ':'])
        || text.contains(": ")
        || text.contains(" #")
        || (in_flow && text.contains([',', '[', ']', '{', '}', ':', '?']));
    let is_plain = text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && !NOT_STRINGS.contains(&text.to_lowercase().as_str())
        && !has_syntax;
    if is_plain || VERSION_OR_PERIOD.is_match(text) {
        text.to_owned()
    } else {
        format!("'{}'", text.replace('\'', "''"))
    }
}

impl From<&str> for Yaml {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for Yaml {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<&String> for Yaml {
    fn from(text: &String) -> Self {
        Self::Text(text.clone())
    }
}

impl From<bool> for Yaml {
    fn from(flag: bool) -> Self {
        Self::bare(flag)
    }
}

impl From<f64> for Yaml {
    fn from(number: f64) -> Self {
        Self::bare(number)
    }
}

impl From<Map> for Yaml {
    fn from(map: Map) -> Self {
        Self::Map(map)
    }
}
