//! Typed access to a mapping's entries, with a diagnostic for each one that is wrong.

use std::collections::HashSet;
use std::str::FromStr;

use weir_core::text;

use crate::yaml::{Node, Value};
use crate::{Diagnostic, Level, Literal, Pattern, Span};

#[derive(Default)]
pub(super) struct Reader {
    pub diagnostics: Vec<Diagnostic>,
    /// How many properties the one in hand lies within.
    pub depth: usize,
}

/// What an unknown key costs.
#[derive(Clone, Copy)]
pub(super) enum Unknown {
    /// Nothing that is checked depends on it.
    Harmless,
    /// A near miss of a known key would silently switch a check off.
    RefusedIfMisspelt,
    Refused,
}

impl Reader {
    pub fn report(&mut self, diagnostic: Diagnostic) {
        self.diagnostics.push(diagnostic);
    }

    pub fn error(&mut self, at: Span, message: impl Into<String>) {
        self.report(Diagnostic::error(at, message));
    }

    /// Checks that `node` is a mapping and has only the keys in `known`, which are separated by spaces.
    pub fn keys(&mut self, node: &Node, what: &str, known: &str, unknown: Unknown) {
        if !matches!(node.value, Value::Map(_)) {
            let level = if matches!(unknown, Unknown::Harmless) { Level::Invalid } else { Level::Error };
            return self.report(Diagnostic::new(level, node.at, format!("{what} must be a mapping of keys to values")));
        }
        for (key, _) in node.entries() {
            let name = key.text().unwrap_or_default();
            if known.split_whitespace().any(|known| known == name) {
                continue;
            }
            let level = match unknown {
                Unknown::Refused => Level::Error,
                Unknown::RefusedIfMisspelt if text::nearest(name, known.split_whitespace()).is_some() => Level::Error,
                _ => Level::Invalid,
            };
            let hint = text::suggest(name, known.split_whitespace());
            self.report(Diagnostic::new(level, key.at, format!("{what} has no key `{name}`")).hint(hint));
        }
    }

    pub fn require(&mut self, node: &Node, what: &str, keys: &str, level: Level) {
        for key in keys.split_whitespace() {
            if !node.entries().iter().any(|(name, _)| name.text() == Some(key)) {
                self.report(Diagnostic::new(level, node.at, format!("{what} needs `{key}`")));
            }
        }
    }

    pub fn distinct<'a>(&mut self, names: impl Iterator<Item = (&'a str, Span)>, what: &str) {
        let mut seen = HashSet::new();
        for (name, at) in names {
            if !seen.insert(name) {
                self.error(at, format!("the {what} `{name}` is declared twice"));
            }
        }
    }

    pub fn scalar(&mut self, node: &Node, key: &str) -> Option<Literal> {
        if node.text().is_none() {
            self.error(node.at, format!("`{key}` takes single values here"));
        }
        Some(Literal { text: node.text()?.to_owned(), at: node.at })
    }

    pub fn literal(&mut self, node: &Node, key: &str) -> Option<Literal> {
        self.scalar(node.get(key)?, key)
    }

    pub fn text(&mut self, node: &Node, key: &str) -> Option<String> {
        self.literal(node, key).map(|literal| literal.text)
    }

    /// A list of values, or a single one, without its nulls.
    pub fn literals(&mut self, node: &Node, key: &str) -> Vec<Literal> {
        let items = node.get(key).map_or(&[][..], Node::one_or_many);
        items.iter().filter(|item| item.value != Value::Null).filter_map(|item| self.scalar(item, key)).collect()
    }

    pub fn texts(&mut self, node: &Node, key: &str) -> Vec<String> {
        self.literals(node, key).into_iter().map(|literal| literal.text).collect()
    }

    pub fn list<'a>(&mut self, node: &'a Node, key: &str) -> &'a [Node] {
        if let Some(other) = node.get(key).filter(|value| !matches!(value.value, Value::List(_))) {
            self.report(
                Diagnostic::error(other.at, format!("`{key}` must be a list")).hint("start each item with `- `"),
            );
        }
        node.get_items(key)
    }

    pub fn converted<T>(
        &mut self,
        node: &Node,
        key: &str,
        expected: &str,
        convert: impl FnOnce(&str) -> Option<T>,
    ) -> Option<T> {
        let Literal { text, at } = self.literal(node, key)?;
        let value = convert(&text);
        if value.is_none() {
            self.error(at, format!("`{key}` must be {expected}, not `{text}`"));
        }
        value
    }

    pub fn count<T: FromStr>(&mut self, node: &Node, key: &str) -> Option<T> {
        self.converted(node, key, "a whole number, 0 or more", |text| text.parse().ok())
    }

    pub fn flag(&mut self, node: &Node, key: &str) -> Option<bool> {
        self.converted(node, key, "true or false", |text| text.to_lowercase().parse().ok())
    }

    pub fn pattern(&mut self, node: &Node, key: &str) -> Option<Pattern> {
        let Literal { text, at } = self.literal(node, key)?;
        Pattern::new(&text).map_err(|cause| self.error(at, format!("this is not an ECMA-262 pattern: {cause}"))).ok()
    }

    pub fn choice(&mut self, node: &Node, key: &str, options: &[&'static str]) -> Option<&'static str> {
        let Literal { text, at } = self.literal(node, key)?;
        let chosen = options.iter().copied().find(|option| *option == text);
        if chosen.is_none() {
            let hint = text::suggest(&text, options.iter().copied());
            self.report(Diagnostic::error(at, format!("`{text}` is not a known `{key}`")).hint(hint));
        }
        chosen
    }
}
