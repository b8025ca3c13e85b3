//! `${NAME}` and `${NAME:-default}` in a contract's values.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use crate::yaml::{Node, Value};
use crate::{Diagnostic, Level};

pub type Variables = BTreeMap<String, String>;

/// Where values come from. The command line passes its environment; a server only what the client sent.
pub type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn none(_: &str) -> Option<String> {
    None
}

pub fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

/// SQL rules use these for the table and column that they stand on.
const PLACEHOLDERS: [&str; 6] = ["object", "table", "model", "property", "column", "field"];

/// Fills in `text`, or names the first variable that has no value.
pub fn expand(text: &str, lookup: Lookup, used: &mut Variables) -> Result<String, String> {
    static REFERENCE: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"\$\{([A-Za-z_][A-Za-z0-9_]*)(?::-([^}]*))?\}").expect("a fixed pattern"));
    if !text.contains("${") {
        return Ok(text.to_owned());
    }
    let mut unset = None;
    let expanded = REFERENCE.replace_all(text, |found: &Captures| {
        let name = &found[1];
        if PLACEHOLDERS.contains(&name) {
            return found[0].to_owned();
        }
        match (lookup(name).filter(|value| !value.is_empty()), found.get(2)) {
            (Some(value), _) => used.entry(name.to_owned()).or_insert(value).clone(),
            (None, Some(default)) => default.as_str().to_owned(),
            (None, None) => unset.get_or_insert_with(|| name.to_owned()).clone(),
        }
    });
    unset.map_or(Ok(expanded.into_owned()), Err)
}

/// Fills in all but `servers`, whose values may be passwords and are resolved only when a server is read.
pub(crate) fn expand_contract(root: &mut Node, lookup: Lookup, diagnostics: &mut Vec<Diagnostic>) -> Variables {
    let mut used = Variables::new();
    let Value::Map(sections) = &mut root.value else { return used };
    for (key, section) in sections {
        let level = match key.text() {
            Some("servers") => continue,
            Some("schema" | "slaProperties" | "id" | "version") => Level::Error,
            _ => Level::Note,
        };
        expand_node(section, level, lookup, &mut used, diagnostics);
    }
    used
}

fn expand_node(node: &mut Node, level: Level, lookup: Lookup, used: &mut Variables, found: &mut Vec<Diagnostic>) {
    match &mut node.value {
        Value::Null => {}
        Value::Scalar { text, .. } => match expand(text, lookup, used) {
            Ok(expanded) => *text = expanded,
            Err(name) => found.push(
                Diagnostic::new(level, node.at, format!("the variable {name} is not set"))
                    .hint(format!("set it in the environment, or give a default: ${{{name}:-value}}")),
            ),
        },
        Value::List(items) => items.iter_mut().for_each(|item| expand_node(item, level, lookup, used, found)),
        Value::Map(entries) => entries.iter_mut().for_each(|(_, item)| expand_node(item, level, lookup, used, found)),
    }
}
