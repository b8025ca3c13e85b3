//! A workbook's sheet as CSV, so that titles, blank rows and headers are treated as in any other file.

use std::io::Cursor;

use bytes::Bytes;
use calamine::{Data, Reader, open_workbook_auto_from_rs};
use weir_contract::ReadOptions;
use weir_core::{Context, Error, Result, text};

use crate::columnar::unpanicking;
use crate::csv::find_header;
use crate::names::Names;
use crate::source::HEAD_BYTES;

/// The named sheet, or else the first whose header has the most of the contract's names.
pub(crate) fn to_csv(workbook: Bytes, names: &Names, options: &ReadOptions) -> Result<Vec<u8>> {
    let mut best: Option<(usize, Vec<u8>)> = None;
    for sheet in sheets(workbook, options.sheet.as_deref())? {
        let (_, text) = sheet?;
        let header = find_header(&text[..text.len().min(HEAD_BYTES)], names, options).ok().flatten();
        let known = header.map_or(0, |(dialect, _)| names.count_known(&dialect.header));
        if !text.is_empty() && best.as_ref().is_none_or(|(most, _)| known > *most) {
            best = Some((known, text));
        }
        if known >= names.len() {
            break;
        }
    }
    Ok(best.map(|(_, text)| text).unwrap_or_default())
}

/// The name and text of the wanted sheet, or else of each in turn.
pub(crate) fn sheets(workbook: Bytes, wanted: Option<&str>) -> Result<impl Iterator<Item = Result<(String, Vec<u8>)>>> {
    let mut workbook = unpanicking("a workbook", || open_workbook_auto_from_rs(Cursor::new(workbook)))?;
    let mut names = workbook.sheet_names();
    if let Some(wanted) = wanted {
        // An export is often renamed with its date, and then there is nothing to choose from.
        let found = names.iter().position(|name| name.eq_ignore_ascii_case(wanted)).or((names.len() == 1).then_some(0));
        let missing = || Error::invalid(format!("there is no sheet `{wanted}`"));
        let index = found.ok_or_else(|| missing().hint(text::suggest(wanted, names.iter().map(String::as_str))))?;
        names = vec![names.swap_remove(index)];
    }
    Ok(names.into_iter().map(move |name| {
        let cells = unpanicking("a workbook", || workbook.worksheet_range(&name))?;
        let mut writer = csv::WriterBuilder::new().flexible(true).from_writer(Vec::new());
        for row in cells.rows().filter(|row| row.iter().any(|cell| *cell != Data::Empty)) {
            writer.write_record(row.iter().map(cell_text)).context("converting a sheet")?;
        }
        Ok((name, writer.into_inner().context("converting a sheet")?))
    }))
}

fn cell_text(cell: &Data) -> String {
    let Data::DateTime(serial) = cell else { return cell.to_string() };
    let format = match serial.as_f64() {
        days if days < 1.0 => "%H:%M:%S%.f",
        days if days.fract() == 0.0 => "%Y-%m-%d",
        _ => "%Y-%m-%d %H:%M:%S%.f",
    };
    serial.as_datetime().map_or_else(|| cell.to_string(), |time| time.format(format).to_string())
}
