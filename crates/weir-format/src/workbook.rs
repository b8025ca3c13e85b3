//! Rows as an Excel workbook. Text is never a formula, and a number that Excel would round is kept as text.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Schema, TimeUnit, TimestampMicrosecondType};
use rust_xlsxwriter::{Format, Worksheet, XlsxError};
use weir_core::{Context, Error, ErrorKind, Result};

use crate::Renderer;

const WRITING: &str = "writing a workbook";
/// A workbook is built in memory.
const MOST_CELLS: usize = 2_000_000;
const MOST_TEXT_BYTES: usize = 128 << 20;
const EXCEL_DIGITS: usize = 15;
/// Excel counts days, and is right from March 1900 to the year 9999.
const EXCEL_DAYS: std::ops::Range<f64> = 61.0..2_958_466.0;
const DAY_OF_1970: f64 = 25_569.0;

pub struct Workbook {
    sheet: Worksheet,
    rows: usize,
    text_bytes: usize,
}

fn too_large(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::TooLarge, format!("the rows do not fit in a workbook: {why}"))
        .hint("ask for fewer, or for CSV")
}

impl Workbook {
    pub fn new(schema: &Schema) -> Result<Self> {
        let (mut sheet, bold) = (Worksheet::new(), Format::new().set_bold());
        for (column, field) in (0..).zip(schema.fields()) {
            sheet.write_string_with_format(0, column, field.name(), &bold).map_err(too_large)?;
            sheet.set_column_width(column, 19).context(WRITING)?;
        }
        sheet.set_freeze_panes(1, 0).context(WRITING)?;
        Ok(Self { sheet, rows: 1, text_bytes: 0 })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if (self.rows + batch.num_rows()) * batch.num_columns() > MOST_CELLS {
            return Err(too_large("they have over 2 million cells"));
        }
        (0..).zip(batch.columns()).try_for_each(|(column, values)| self.write_column(column, values))?;
        self.rows += batch.num_rows();
        Ok(())
    }

    fn write_column(&mut self, column: u16, values: &ArrayRef) -> Result<()> {
        let (renderer, data_type) = (Renderer::new(values)?, values.data_type());
        let (times, pattern) = match data_type {
            DataType::Timestamp(_, zone) => (Some(zone.clone()), "yyyy-mm-dd hh:mm:ss"),
            DataType::Date32 | DataType::Date64 => (Some(None), "yyyy-mm-dd"),
            _ => (None, ""),
        };
        let times = times.map(|zone| cast(values, &DataType::Timestamp(TimeUnit::Microsecond, zone)));
        let (times, as_time) = (times.transpose().context(WRITING)?, Format::new().set_num_format(pattern));
        for index in 0..values.len() {
            let Some(text) = renderer.text(index) else { continue };
            self.text_bytes += text.len();
            if self.text_bytes > MOST_TEXT_BYTES {
                return Err(too_large("they have over 128 MiB of text"));
            }
            let micros = times.as_ref().map(|it| it.as_primitive::<TimestampMicrosecondType>().value(index));
            let day = micros.map(|it| it as f64 / 86_400e6 + DAY_OF_1970).filter(|day| EXCEL_DAYS.contains(day));
            let row = (self.rows + index) as u32;
            let written: Result<_, XlsxError> = match (day, number(&text, data_type)) {
                (Some(day), _) => self.sheet.write_number_with_format(row, column, day, &as_time),
                (_, Some(number)) => self.sheet.write_number(row, column, number),
                _ if *data_type == DataType::Boolean => self.sheet.write_boolean(row, column, text == "true"),
                _ => self.sheet.write_string(row, column, text),
            };
            written.map_err(too_large)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Vec<u8>> {
        let mut workbook = rust_xlsxwriter::Workbook::new();
        workbook.push_worksheet(self.sheet);
        workbook.save_to_buffer().context(WRITING)
    }
}

fn number(text: &str, data_type: &DataType) -> Option<f64> {
    let digits = || text.trim_matches(['-', '0', '.']).bytes().filter(u8::is_ascii_digit).count();
    let fits = data_type.is_floating() || (data_type.is_numeric() && digits() <= EXCEL_DIGITS);
    text.parse().ok().filter(|number: &f64| fits && number.is_finite())
}
