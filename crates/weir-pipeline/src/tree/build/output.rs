//! The top of the tree: the columns of the output stream, with a key that tells its rows apart.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::{cast, ident};
use weir_contract::{Property, RESERVED_NAMES};
use weir_format::timestamp_type;

use super::{Builder, Built, row_key};
use crate::tree::{Node, rows};

/// Added where the rows' own key is not selected, or can be null.
pub(crate) const KEY: &str = "_key";
/// Added to windows: the event time at which each is complete, and whether that has come.
pub(crate) const FINAL_AT: &str = "_final_at";
pub(crate) const FINAL: &str = "_final";

pub(crate) struct Tree {
    pub root: Node,
    /// The streams that it reads, in the order in which a step has them.
    pub sources: Vec<String>,
    /// The columns that a step needs of each.
    pub read: Vec<Vec<String>>,
    pub columns: Vec<OutputColumn>,
    pub key: Vec<String>,
    pub time: Option<String>,
    /// Whether a range of `time` can be computed without the rest.
    pub is_sliceable: bool,
    pub has_windows: bool,
    pub revises: bool,
}

#[derive(Debug, Clone)]
pub(crate) struct OutputColumn {
    pub name: String,
    pub data_type: DataType,
    /// The input's property, where the column is that unchanged.
    pub copied: Option<Property>,
}

impl Builder<'_> {
    pub(super) fn output(self, root: Built, schema: &DFSchema) -> Result<Tree> {
        let labels = schema.fields().iter().map(|field| field.name().as_str());
        let mut shown: Vec<_> =
            labels.zip(&root.visible).filter(|(label, _)| !RESERVED_NAMES.contains(label)).collect();
        let selected =
            |shown: &[(&str, &String)], label| shown.iter().find(|(it, _)| *it == label).map(|(_, it)| (*it).clone());
        // With `_final` beside it, `_final_at` is only another pipeline's column passing through.
        let chosen_end = selected(&shown, FINAL_AT).filter(|_| selected(&shown, FINAL).is_none());
        let final_at = chosen_end.or(root.final_at.clone());
        shown.retain(|(label, _)| final_at.is_none() || ![FINAL, FINAL_AT].contains(label));

        let label_of = |name: &String| shown.iter().find(|(_, it)| *it == name).map(|(label, _)| label.to_string());
        let is_plain =
            |name: &&String| self.facts[*name].is_required && root.type_of(name).is_ok_and(|it| !it.is_nested());
        let own_key =
            root.key.iter().map(|part| Some(part).filter(is_plain).and_then(label_of)).collect::<Option<Vec<_>>>();
        let own_key = own_key.filter(|key| !key.is_empty());
        let times =
            shown.iter().map(|(_, name)| *name).filter(|name| root.type_of(name).ok() == Some(timestamp_type()));
        let times = times.filter(|name| self.facts[*name].is_time || self.facts[*name].complete_at.is_some());
        let time = times.min_by_key(|name| (!root.key.contains(name), !self.facts[*name].is_time));
        // A key that holds the time is quick to look up, but must not change when its row is revised.
        let keyed_time =
            time.filter(is_plain).filter(|it| root.key.contains(it) || (root.traits.grows && !root.traits.revises));
        let key = own_key
            .clone()
            .unwrap_or_else(|| [KEY.to_owned()].into_iter().chain(keyed_time.and_then(label_of)).collect());
        let (is_sliceable, time) = (time.is_some_and(|time| self.facts[time].is_time), time.and_then(label_of));
        shown.retain(|(label, _)| own_key.is_some() || *label != KEY);

        let mut exprs: Vec<_> = shown.iter().map(|(label, name)| (label.to_string(), ident(*name))).collect();
        exprs.extend(own_key.is_none().then(|| (KEY.to_owned(), row_key::call(root.key.iter().map(ident)))));
        exprs.extend(final_at.as_ref().map(|end| (FINAL_AT.to_owned(), cast(ident(end), timestamp_type()))));
        let copied = shown.iter().map(|(_, name)| self.facts[*name].stored.as_ref().map(|(_, it)| it.clone()));
        let copied: Vec<_> = copied.chain([None, None]).collect();
        let node = self.projection(root.node, exprs)?;
        let column = |((name, data_type), copied)| OutputColumn { name, data_type, copied };
        let mut columns: Vec<_> = rows::columns_of(&node.schema()).zip(copied).map(column).collect();
        columns.extend(final_at.is_some().then(|| column(((FINAL.to_owned(), DataType::Boolean), None))));
        Ok(Tree {
            root: node,
            sources: self.sources,
            read: self.read.into_iter().map(Vec::from_iter).collect(),
            has_windows: final_at.is_some(),
            revises: root.traits.revises,
            columns,
            key,
            time,
            is_sliceable,
        })
    }
}
