//! Whether `1,234` is about one or about a thousand: the file's other numbers usually tell.

use weir_contract::DecimalMark;
use weir_format::raw::{self, Kind, Marks};

use super::{markers, most_strays, strays};
use crate::sample::Column;

/// `None` where the decoder needs no telling, so that it still refuses a `1,234` from another sender.
pub(super) fn mark(columns: &[Column], delimiter: Option<char>, notes: &mut Vec<String>) -> Option<DecimalMark> {
    let [with_point, with_comma] = [DecimalMark::Point, DecimalMark::Comma].map(|it| Marks::new(Some(it), Some(';')));
    let (mut points, mut commas, mut open_comma, mut open_point) = (0, 0, None, None);
    for column in columns {
        let is_number = |text: &str| markers::is_known(text.trim()) || raw::float(text, with_point).is_ok();
        if strays(&column.values, most_strays(column.values.total()), |cell| is_number(&cell.text)).is_none() {
            continue;
        }
        for (cell, count) in column.values.iter().filter(|(cell, _)| cell.kind == Kind::Text) {
            let text = cell.text.trim();
            let Some(last) = text.chars().rfind(|c| matches!(c, '.' | ',')) else { continue };
            let (Ok(one), Ok(other)) = (raw::float(text, with_point), raw::float(text, with_comma)) else { continue };
            // A mark that occurs twice groups thousands.
            let is_grouping = text.matches(last).count() > 1;
            match (one == other, last == ',') {
                (true, is_comma) if is_comma != is_grouping => commas += count,
                (true, _) => points += count,
                (false, true) => _ = open_comma.get_or_insert((&column.name, text)),
                (false, false) => _ = open_point.get_or_insert((&column.name, text)),
            }
        }
    }

    let is_semicolon = delimiter == Some(';');
    let is_comma = if points == commas { is_semicolon && open_comma.is_some() } else { commas > points };
    let open = open_comma.or(open_point.filter(|_| is_semicolon || is_comma));
    let is_settled = (points == 0) != (commas == 0) || points.max(commas) > 20 * points.min(commas);
    if let Some((column, text)) = open.filter(|_| !is_settled) {
        let (taken, other) = if is_comma { ("comma", "point") } else { ("point", "comma") };
        notes.push(format!(
            "Ambiguous: `{text}` in `{column}` may hold a decimal mark or a thousands separator. Assumed that the \
             decimal mark is a {taken}; --decimal {taken} or --decimal {other} settles it."
        ));
    }
    if is_comma { Some(DecimalMark::Comma) } else { open.map(|_| DecimalMark::Point) }
}
