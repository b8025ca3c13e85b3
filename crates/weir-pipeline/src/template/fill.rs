//! Puts arguments in place of placeholders, quoted for where they land. What is put in is never read again.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};
use serde_json::{Map, Value};
use weir_core::{Error, Result, text};
use weir_sql::{quote_name, quote_text};

use super::NAME;
use super::parameter::{Argument, Item};

pub(super) type Arguments<'a> = HashMap<&'a str, Argument>;

/// The fields of a pipeline that hold SQL.
const SQL_FIELDS: [&str; 3] = ["sql", "final_at", "when"];
/// Repeated sections multiply when they are nested.
const MOST_BYTES: usize = 1 << 20;
const MOST_NESTED: usize = 3;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a fixed pattern")
}

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{([#?/]?)([^}]*)\}"));
static SECTION: LazyLock<Regex> = LazyLock::new(|| pattern(r"\$\{([#?])(\w+)\}"));
/// A comment, a string, a quoted name, or a word that may have placeholders in it.
static SQL_TOKEN: LazyLock<Regex> =
    LazyLock::new(|| pattern(r#"--.*|(?s:/\*.*?\*/)|'(?:[^']|'')*'|"(?:[^"]|"")*"|(?:\w|\$\{\w+\})+"#));

pub(super) fn check_placeholders<'a>(value: &Value, parameters: impl Iterator<Item = &'a String>) -> Result<()> {
    let known: Vec<_> = parameters.map(String::as_str).chain([NAME]).collect();
    match PLACEHOLDER.captures_iter(&value.to_string()).find(|found| !known.contains(&&found[2])) {
        Some(found) => {
            Err(Error::invalid(format!("`{}` names no parameter", &found[0])).hint(text::suggest(&found[2], known)))
        }
        None => Ok(()),
    }
}

/// A field or item whose placeholder was given no value is left out.
pub(super) fn fill(value: &Value, arguments: &Arguments) -> Result<Value> {
    let scope = Scope { arguments, current: Vec::new() };
    Ok(match value {
        Value::String(text) => match only_placeholder(text).and_then(|name| arguments.get(name)) {
            Some(argument) => argument.whole.clone(),
            None => scope.sections(text, Scope::plain)?.into(),
        },
        Value::Array(items) => {
            let mut filled = Vec::new();
            for item in items {
                match fill(item, arguments)? {
                    Value::Array(several) if item.is_string() => filled.extend(several),
                    Value::Null => {}
                    one => filled.push(one),
                }
            }
            filled.into()
        }
        Value::Object(fields) => {
            let mut filled = Map::new();
            for (key, value) in fields {
                let value = match value.as_str().filter(|_| SQL_FIELDS.contains(&key.as_str())) {
                    Some(sql) => Some(scope.sections(sql, Scope::sql)?).filter(|sql| !sql.trim().is_empty()).into(),
                    None => fill(value, arguments)?,
                };
                if !value.is_null() {
                    filled.insert(scope.sections(key, Scope::plain)?, value);
                }
            }
            filled.into()
        }
        other => other.clone(),
    })
}

fn only_placeholder(text: &str) -> Option<&str> {
    text.strip_prefix("${")?.strip_suffix('}').filter(|name| !name.contains('}'))
}

struct Scope<'a> {
    arguments: &'a Arguments<'a>,
    /// What each parameter stands for in the sections around, innermost last.
    current: Vec<(&'a str, &'a [Item])>,
}

impl<'a> Scope<'a> {
    fn items(&self, name: &str) -> &'a [Item] {
        let of_section = self.current.iter().rfind(|(section, _)| *section == name).map(|(_, items)| *items);
        of_section.or_else(|| Some(&self.arguments.get(name)?.items)).unwrap_or_default()
    }

    fn listed(&self, name: &str, form: impl Fn(&Item) -> String) -> String {
        self.items(name).iter().map(form).collect::<Vec<_>>().join(", ")
    }

    /// `${#p}...${/p}` is repeated for each item of `p`; `${?p}...${/p}` is kept if `p` has any.
    fn sections(&self, mut text: &'a str, write: fn(&Self, &str) -> String) -> Result<String> {
        let mut filled = String::new();
        let between = |text: &str| match text.contains("${/") {
            true => Err(Error::invalid("a section is closed that was not opened")),
            false => Ok(write(self, text)),
        };
        while let Some(found) = SECTION.captures(text) {
            let (opening, (_, [sign, name])) = (found.get_match(), found.extract());
            let Some((body, after)) = text[opening.end()..].split_once(&format!("${{/{name}}}")) else {
                return Err(Error::invalid(format!("`{}` is not closed by `${{/{name}}}`", opening.as_str())));
            };
            filled += &between(&text[..opening.start()])?;
            for items in self.items(name).chunks(if sign == "#" { 1 } else { usize::MAX }) {
                let inner = Self { arguments: self.arguments, current: [&self.current[..], &[(name, items)]].concat() };
                if filled.len() > MOST_BYTES || inner.current.len() > MOST_NESTED {
                    let limits = format!("sections nest at most {MOST_NESTED} deep, and make at most 1 MiB of text");
                    return Err(Error::invalid(limits));
                }
                filled += &inner.sections(body, write)?;
            }
            text = after;
        }
        Ok(filled + &between(text)?)
    }

    fn plain(&self, text: &str) -> String {
        self.escaped(text, str::to_owned)
    }

    fn escaped(&self, text: &str, escape: impl Fn(&str) -> String) -> String {
        PLACEHOLDER.replace_all(text, |found: &Captures| self.listed(&found[2], |item| escape(&item.text))).into_owned()
    }

    fn sql(&self, text: &str) -> String {
        let inside = |quoted: String| quoted[1..quoted.len() - 1].to_owned();
        let fill_token = |found: &Captures| match &found[0] {
            token if !token.contains("${") || token.starts_with(['-', '/']) => token.to_owned(),
            token if token.starts_with('\'') => self.escaped(token, |text| inside(quote_text(text))),
            token if token.starts_with('"') => self.escaped(token, |name| inside(quote_name(name))),
            token if let Some(name) = only_placeholder(token) => self.listed(name, |item| item.sql.clone()),
            token => quote_name(&self.plain(token)),
        };
        SQL_TOKEN.replace_all(text, fill_token).into_owned()
    }
}
