//! A YAML tree that remembers where each node stands and how each scalar was spelt.
//!
//! Scalars stay text until the contract says what they are: `00417` keeps its zeros, `1.10` is a version.

use std::collections::{HashMap, HashSet};

use serde_saphyr::granit_parser::{Event, Parser, ScalarStyle};
use weir_core::limits;

use crate::{Diagnostic, Span};

/// Aliases multiply: a few lines can stand for billions of nodes.
const MOST_NODES: usize = 2_000_000;
const BYTES_PER_NODE: usize = 64;
/// A level of a contract's nesting takes up to two levels of YAML.
const MOST_DEPTH: usize = 2 * limits::NESTING;

#[derive(Debug, Clone, PartialEq)]
pub struct Node {
    pub value: Value,
    pub at: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Scalar { text: String, quoted: bool },
    List(Vec<Node>),
    Map(Vec<(Node, Node)>),
}

impl Node {
    pub fn text(&self) -> Option<&str> {
        match &self.value {
            Value::Scalar { text, .. } => Some(text),
            _ => None,
        }
    }

    /// The entry's value, unless it is null.
    pub fn get(&self, key: &str) -> Option<&Node> {
        let (_, value) = self.entries().iter().find(|(name, _)| name.text() == Some(key))?;
        (value.value != Value::Null).then_some(value)
    }

    pub fn get_text(&self, key: &str) -> Option<&str> {
        self.get(key)?.text()
    }

    pub fn entries(&self) -> &[(Node, Node)] {
        match &self.value {
            Value::Map(entries) => entries,
            _ => &[],
        }
    }

    pub fn items(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => &[],
        }
    }

    pub fn get_items(&self, key: &str) -> &[Node] {
        self.get(key).map_or(&[], Node::items)
    }

    /// The items of a list, or else the node itself: users write `series: device_id` for `[device_id]`.
    pub fn one_or_many(&self) -> &[Node] {
        match &self.value {
            Value::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }

    fn depth(&self) -> usize {
        1 + self.children().map(Node::depth).max().unwrap_or(0)
    }

    fn weight(&self) -> usize {
        let keys: usize = self.entries().iter().map(|(key, _)| key.weight()).sum();
        1 + keys
            + self.text().map_or(0, |text| text.len() / BYTES_PER_NODE)
            + self.children().map(Node::weight).sum::<usize>()
    }

    pub(crate) fn children(&self) -> impl Iterator<Item = &Node> {
        self.items().iter().chain(self.entries().iter().map(|(_, value)| value))
    }
}

/// A list or map whose end has not been reached.
struct Open {
    is_map: bool,
    anchor: usize,
    at: Span,
    nodes: Vec<Node>,
}

/// Parses a text that holds one document.
pub fn parse(text: &str) -> Result<Node, Diagnostic> {
    let mut open: Vec<Open> = Vec::new();
    let mut anchors: HashMap<usize, Node> = HashMap::new();
    let mut root = None;
    let mut weight = 0;
    for event in Parser::new_from_str(text) {
        let (event, span) = event.map_err(|error| {
            let start = error.marker().byte_offset().unwrap_or(0);
            Diagnostic::error(Span { start, end: start }, format!("this is not valid YAML: {}", error.info()))
        })?;
        let range = span.byte_range().unwrap_or(0..0);
        let at = Span { start: range.start, end: range.end.max(range.start) };
        let too_deep = || Diagnostic::error(at, format!("nested more than {MOST_DEPTH} levels deep"));
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let quoted = !matches!(style, ScalarStyle::Plain { .. });
                let is_null = !quoted && matches!(&*value, "" | "~" | "null");
                let value = if is_null { Value::Null } else { Value::Scalar { text: value.into_owned(), quoted } };
                (Node { value, at }, anchor_id)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                if open.len() >= MOST_DEPTH {
                    return Err(too_deep());
                }
                let is_map = matches!(event, Event::MappingStart { .. });
                open.push(Open { is_map, anchor: anchor_id, at, nodes: Vec::new() });
                continue;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let Some(Open { is_map, anchor, at, nodes }) = open.pop() else { continue };
                let at = nodes.first().map_or(at, |first| first.at);
                (Node { value: if is_map { map_of(nodes)? } else { Value::List(nodes) }, at }, anchor)
            }
            Event::Alias { anchor_id, .. } => {
                let node =
                    anchors.get(&anchor_id).ok_or_else(|| Diagnostic::error(at, "this alias refers to itself"))?;
                if open.len() + node.depth() > MOST_DEPTH {
                    return Err(too_deep());
                }
                weight += node.weight();
                (node.clone(), 0)
            }
            _ => continue,
        };
        if anchor != 0 {
            weight += node.weight();
            anchors.insert(anchor, node.clone());
        }
        if weight > MOST_NODES {
            return Err(Diagnostic::error(at, format!("aliases expand to more than {MOST_NODES} nodes")));
        }
        match open.last_mut() {
            Some(parent) => parent.nodes.push(node),
            None if node.value == Value::Null => {}
            None if root.is_some() => {
                return Err(Diagnostic::error(node.at, "a second document starts here").hint("give it its own file"));
            }
            None => root = Some(node),
        }
    }
    root.ok_or_else(|| Diagnostic::error(Span::default(), "the file is empty"))
}

fn map_of(nodes: Vec<Node>) -> Result<Value, Diagnostic> {
    let (mut entries, mut merged, mut seen) = (Vec::new(), Vec::new(), HashSet::new());
    let mut nodes = nodes.into_iter();
    while let (Some(key), Some(value)) = (nodes.next(), nodes.next()) {
        let name = key.text().unwrap_or_default().to_owned();
        if name == "<<" {
            merged.extend(value.one_or_many().iter().flat_map(|map| map.entries().to_vec()));
        } else if seen.insert(name.clone()) {
            entries.push((key, value));
        } else {
            return Err(Diagnostic::error(key.at, format!("`{name}` is given twice")));
        }
    }
    merged.retain(|(key, _)| seen.insert(key.text().unwrap_or_default().to_owned()));
    entries.extend(merged);
    Ok(Value::Map(entries))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn scalars_keep_their_spelling_and_merges_yield_to_own_keys() {
        let root = parse("base: &b {a: 00417, b: 1}\nuse: {<<: *b, b: 1.10}").unwrap();
        let used = root.get("use").unwrap();
        assert_eq!((used.get_text("a"), used.get_text("b")), (Some("00417"), Some("1.10")));
    }

    #[test]
    fn multiplying_aliases_are_refused() {
        let mut text = "a0: &a0 [x, x]\n".to_owned();
        for level in 1..40 {
            text += &format!("a{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        }
        assert!(parse(&text).unwrap_err().message.contains("aliases expand"));
    }
}
