//! One name for each series, however many columns tell series apart.

use arrow::array::{Array, AsArray, RecordBatch, StringViewArray, StringViewBuilder};
use weir_core::Result;

use crate::Renderer;

pub const SERIES_SEPARATOR: &str = ", ";

/// Each row's values in the columns, as text. Null where one of them is, and empty with no columns.
pub fn series_names(batch: &RecordBatch, columns: &[usize]) -> Result<StringViewArray> {
    match columns {
        [] => return Ok(StringViewArray::new(vec![0; batch.num_rows()].into(), Vec::new(), None)),
        [only] if let Some(names) = batch.column(*only).as_string_view_opt() => return Ok(names.clone()),
        _ => {}
    }
    let parts = columns.iter().map(|column| Renderer::new(batch.column(*column))).collect::<Result<Vec<_>>>()?;
    let (mut names, mut name) = (StringViewBuilder::with_capacity(batch.num_rows()), String::new());
    for row in 0..batch.num_rows() {
        name.clear();
        for (place, part) in parts.iter().enumerate() {
            name.extend((place > 0).then_some(SERIES_SEPARATOR));
            part.write_text(row, &mut name);
        }
        names.append_option(Some(&name).filter(|_| columns.iter().all(|column| batch.column(*column).is_valid(row))));
    }
    Ok(names.finish())
}
