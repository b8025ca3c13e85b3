//! Changes a YAML or JSON text where it stands, so that its comments and layout stay.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;

use crate::write::scalar;
use crate::yaml::{Node, Value};
use crate::{Diagnostic, Span};

/// A line of the text, and the lines that take its place.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ChangedLine {
    pub line: usize,
    pub before: String,
    pub after: Vec<String>,
}

/// A value to add. It is written on one line, which suits block and flow style alike.
pub(crate) enum Inline<'a> {
    Text(&'a str),
    List(Box<Inline<'a>>),
    Map(Vec<(&'a str, Inline<'a>)>),
}

/// Replaces bytes within one line.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Edit {
    start: usize,
    end: usize,
    text: String,
    /// Where the node that is being changed starts.
    node: usize,
}

pub(crate) struct Editor<'a> {
    text: &'a str,
    root: &'a Node,
    edits: Vec<Edit>,
    /// The first place that cannot be edited safely.
    obstacle: Option<Diagnostic>,
}

impl<'a> Editor<'a> {
    pub fn new(text: &'a str, root: &'a Node) -> Self {
        Self { text, root, edits: Vec::new(), obstacle: None }
    }

    pub fn has_edits(&self) -> bool {
        !self.edits.is_empty() || self.obstacle.is_some()
    }

    /// Gives a scalar another value, in the quotes that it has.
    pub fn replace(&mut self, node: &Node, value: &str) {
        let written = self.text.get(node.at.start..node.at.end).unwrap_or_default();
        if written.contains("${") {
            return self.refuse(node.at, "this value comes from a variable");
        }
        let is_quoted = matches!(node.value, Value::Scalar { quoted: true, .. });
        let text = match written.chars().next() {
            _ if written.contains('\n') => None,
            Some('"') => Some(serde_json::Value::from(value).to_string()),
            Some('\'') => Some(format!("'{}'", value.replace('\'', "''"))),
            _ => (!is_quoted).then(|| self.inline(&Inline::Text(value))),
        };
        match text {
            Some(text) => self.edits.push(Edit { start: node.at.start, end: node.at.end, text, node: node.at.start }),
            None => self.refuse(node.at, "this value is not written on one line"),
        }
    }

    /// Adds an entry to `map`, after its entry `sibling`, whose value is a scalar.
    pub fn add_after(&mut self, map: &Node, sibling: &str, key: &str, value: &Inline) {
        let Some((name, node)) = entry(map, sibling) else { return };
        let (end, entry) = (node.at.end, self.entry(key, value));
        let (at, text) = if self.text[self.next_token(end)..].starts_with([',', '}']) {
            (end, format!(", {entry}"))
        } else {
            let line_end = self.text[end..].find(['\r', '\n']).map_or(self.text.len(), |length| end + length);
            (line_end, self.new_line(name.at.start) + &entry)
        };
        // The value of an alias stands before its key, at the anchor.
        match end < name.at.end {
            true => self.refuse(name.at, "this value is an alias"),
            false => self.edits.push(Edit { start: at, end: at, text, node: name.at.start }),
        }
    }

    /// Adds a first entry to the mapping under `parent`'s key `holder`, or with no `key`, a first item to the list.
    pub fn prepend(&mut self, parent: &Node, holder: &str, key: Option<&str>, value: &Inline) {
        let Some((name, node)) = entry(parent, holder) else { return };
        let addition = key.map_or_else(|| self.inline(value), |key| self.entry(key, value));
        let start = self.next_token(self.next_token(name.at.end) + 1);
        let (at, text) = match self.text[start..].chars().next() {
            Some('[' | '{') if node.children().next().is_none() => (start + 1, addition),
            Some('[' | '{') => (start + 1, addition + ", "),
            Some('&' | '*' | '!') => return self.refuse(name.at, "this value has an anchor or a tag, or is an alias"),
            _ if node.children().next().is_none() => return self.refuse(name.at, "this key has no value"),
            _ => (start, format!("{}{addition}{}", if key.is_none() { "- " } else { "" }, self.new_line(start))),
        };
        self.edits.push(Edit { start: at, end: at, text, node: name.at.start });
    }

    /// The new text, and how it differs.
    pub fn finish(mut self) -> Result<(String, Vec<ChangedLine>), Diagnostic> {
        self.refuse_shared_nodes();
        if let Some(obstacle) = self.obstacle {
            return Err(obstacle);
        }
        // Additions at one place keep their order.
        self.edits.sort_by_key(|edit| (edit.start, edit.end));
        self.edits.dedup();
        let (mut text, mut changes, mut line_start) = (String::new(), Vec::new(), 0);
        let mut edits = self.edits.iter().peekable();
        for (index, line) in self.text.split_inclusive('\n').enumerate() {
            let (line_end, written) = (line_start + line.len(), text.len());
            let mut copied = line_start;
            while let Some(edit) = edits.next_if(|edit| edit.start < line_end || line_end == self.text.len()) {
                text.extend([self.text.get(copied..edit.start).unwrap_or_default(), &edit.text]);
                copied = edit.end;
            }
            text += &self.text[copied..line_end];
            if text[written..] != *line {
                let after = text[written..].lines().map(str::to_owned).collect();
                changes.push(ChangedLine { line: index + 1, before: line.lines().collect(), after });
            }
            line_start = line_end;
        }
        Ok((text, changes))
    }

    /// A node under an anchor may change only if every use of it is meant to.
    fn refuse_shared_nodes(&mut self) {
        let (mut uses, mut unvisited) = (HashMap::<usize, usize>::new(), vec![self.root]);
        while let Some(node) = unvisited.pop() {
            *uses.entry(node.at.start).or_default() += usize::from(node.text().is_some());
            unvisited.extend(node.children().chain(node.entries().iter().map(|(key, _)| key)));
        }
        let mut times_made = BTreeMap::<&Edit, usize>::new();
        self.edits.iter().for_each(|edit| *times_made.entry(edit).or_default() += 1);
        let shared = times_made.into_iter().find(|(edit, times)| uses.get(&edit.node) > Some(times));
        if let Some(start) = shared.map(|(edit, _)| edit.node) {
            self.refuse(Span { start, end: start }, "an alias uses this in another place too");
        }
    }

    fn refuse(&mut self, at: Span, reason: &str) {
        self.obstacle.get_or_insert_with(|| Diagnostic::error(at, reason));
    }

    fn entry(&self, key: &str, value: &Inline) -> String {
        format!("{}: {}", self.inline(&Inline::Text(key)), self.inline(value))
    }

    fn inline(&self, value: &Inline) -> String {
        match value {
            Inline::Text(text) if self.text.trim_start().starts_with('{') => serde_json::Value::from(*text).to_string(),
            Inline::Text(text) => scalar(text, true),
            Inline::List(item) => format!("[{}]", self.inline(item)),
            Inline::Map(entries) => {
                let entries: Vec<_> = entries.iter().map(|(key, value)| self.entry(key, value)).collect();
                format!("{{{}}}", entries.join(", "))
            }
        }
    }

    /// Where the text goes on after any spaces and comments.
    fn next_token(&self, from: usize) -> usize {
        let mut rest = self.text.get(from..).unwrap_or_default().trim_start();
        while rest.starts_with('#') {
            rest = rest.split_once('\n').map_or("", |(_, next_lines)| next_lines.trim_start());
        }
        self.text.len() - rest.len()
    }

    /// A line break, and spaces up to the column of `at`.
    fn new_line(&self, at: usize) -> String {
        let column = self.text[..at].chars().rev().take_while(|c| *c != '\n').count();
        format!("{}{:column$}", if self.text.contains("\r\n") { "\r\n" } else { "\n" }, "")
    }
}

/// Unlike `Node::get`, this gives the key too, and an entry whose value is null.
pub(crate) fn entry<'a>(map: &'a Node, key: &str) -> Option<&'a (Node, Node)> {
    map.entries().iter().find(|(name, _)| name.text() == Some(key))
}
