//! Gathers what the contract does not declare into one JSON object a row, so that none of it is lost.

use arrow::array::{StringViewArray, StringViewBuilder};
use indexmap::IndexSet;

use crate::cells::{Cells, Kind};
use crate::json;

/// The objects, if any row has one, and the undeclared names. `nested` holds row, path and JSON value.
pub(super) fn gather(cells: &Cells, mut nested: Vec<(u32, String, String)>) -> (Option<StringViewArray>, Vec<String>) {
    let mut is_seen = vec![false; cells.columns.len()];
    cells.undeclared.iter().for_each(|undeclared| is_seen[undeclared.column as usize] = true);
    let top_level = cells.columns.iter().zip(is_seen).filter(|(_, is_seen)| *is_seen).map(|(name, _)| name.clone());
    let names: IndexSet<_> = top_level.chain(nested.iter().map(|(_, path, _)| without_steps(path))).collect();
    let mut values = cells.undeclared.iter().filter(|undeclared| undeclared.cell.kind != Kind::Null).peekable();
    if values.peek().is_none() && nested.is_empty() {
        return (None, names.into_iter().collect());
    }

    nested.sort_by_key(|(row, ..)| *row);
    let mut nested = nested.iter().peekable();
    let (mut objects, mut members, mut object) =
        (StringViewBuilder::with_capacity(cells.rows()), Vec::new(), String::new());
    for row in 0..cells.rows() as u32 {
        while let Some(undeclared) = values.next_if(|undeclared| undeclared.row == row) {
            members.push((&cells.columns[undeclared.column as usize], cells.value(undeclared.cell)));
        }
        while let Some((_, path, text)) = nested.next_if(|(at, ..)| *at == row) {
            members.push((path, crate::cells::Value { text, kind: Kind::Nested }));
        }
        // Sorted, so that the order of a sender's keys does not make two records differ.
        members.sort_by_key(|(name, _)| *name);
        object.clear();
        for (name, value) in members.drain(..) {
            object.push(if object.is_empty() { '{' } else { ',' });
            json::quote(name, &mut object);
            object.push(':');
            json::write_value(value, &mut object);
        }
        object.push('}');
        objects.append_option((object.len() > 1).then_some(&object));
    }
    (Some(objects.finish()), names.into_iter().collect())
}

/// `lines[3].note` as `lines[].note`.
fn without_steps(path: &str) -> String {
    match path.find('[').zip(path.rfind(']')).filter(|(open, close)| open < close) {
        Some((open, close)) => format!("{}[]{}", &path[..open], &path[close + 1..]),
        None => path.to_owned(),
    }
}
