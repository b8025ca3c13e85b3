//! Values and records picked out of a JSON document, by the paths of mappings.

use bytes::Bytes;
use serde::Deserialize;

use super::Path;
use super::tree::Node;

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Pick(Path);

impl TryFrom<String> for Pick {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        Path::parse(&text).map(Self).map_err(|error| format!("{}; {}", error.message, error.hint.unwrap_or_default()))
    }
}

impl Pick {
    /// Whether it starts with `$`.
    pub fn is_from_top(&self) -> bool {
        self.0.is_from_top
    }
}

pub(crate) struct Document<'a>(Node<'a>);

/// A value in a document.
#[derive(Clone, Copy)]
pub(crate) struct Part<'a>(&'a Node<'a>);

impl<'a> Document<'a> {
    /// Values that follow one another, as in JSON Lines, are an array.
    pub fn parse(bytes: &'a [u8]) -> Result<Self, String> {
        let text = str::from_utf8(bytes).map_err(|_| "it is not text in UTF-8")?.trim_start_matches('\u{feff}');
        let mut values = Node::parse(text)?;
        Ok(Self(if values.len() == 1 { values.remove(0) } else { Node::Array(values) }))
    }

    pub fn top(&self) -> Part<'_> {
        Part(&self.0)
    }
}

impl<'a> Part<'a> {
    /// A string without its quotes, or a number as it is written. `None` for null, false and an empty string.
    pub fn text_at(self, path: &Pick) -> Option<String> {
        let Node::Leaf(json) = self.0.at(&path.0.steps)? else { return None };
        let text = serde_json::from_str(json).unwrap_or_else(|_| json.to_string());
        (!["null", "false", "\"\""].contains(&&**json)).then_some(text)
    }

    /// An array's items, or the one value that is there. Null has none.
    pub fn items_at(self, path: &Pick) -> Option<Vec<Part<'a>>> {
        Some(match self.0.at(&path.0.steps)? {
            Node::Array(items) => items.iter().map(Part).collect(),
            Node::Leaf(json) if json == "null" => Vec::new(),
            one => vec![Part(one)],
        })
    }

    /// With no path, whether it is null itself.
    pub fn is_null_at(self, path: Option<&Pick>) -> bool {
        matches!(self.0.at(path.map_or(&[], |it| &it.0.steps)), Some(Node::Leaf(json)) if json == "null")
    }

    pub fn is_array(self) -> bool {
        matches!(self.0, Node::Array(_))
    }

    pub fn json(self) -> Bytes {
        let mut json = String::new();
        self.0.write(&mut json);
        json.into()
    }
}
