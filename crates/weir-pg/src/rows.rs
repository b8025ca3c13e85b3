//! Batches as `DataRow` messages, in PostgreSQL's text and binary forms.

use std::fmt::Write;

use arrow::array::timezone::Tz;
use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::*;
use bytes::{BufMut, BytesMut};
use chrono::{DateTime, Datelike, Offset, TimeZone, Timelike};
use pgwire::api::Type;
use weir_core::{Context, Result};
use weir_format::Renderer;

use crate::types::{EPOCH_DAYS, EPOCH_MICROSECONDS, sent_as};

/// Writes the value in a row that has one.
type Cell<'a> = Box<dyn FnMut(usize, &mut BytesMut) + 'a>;

/// `is_binary` has an entry for each column.
pub(crate) fn write(batch: &RecordBatch, is_binary: &[bool], out: &mut BytesMut) -> Result<()> {
    let strictly = CastOptions { safe: false, ..CastOptions::default() };
    let prepare = |column: &ArrayRef| {
        let (sent, canonical) = sent_as(column.data_type());
        Ok((sent, cast_with_options(column, &canonical, &strictly).or_invalid("sending a value")?))
    };
    let columns = batch.columns().iter().map(prepare).collect::<Result<Vec<_>>>()?;
    let mut cells = Vec::new();
    for ((sent, column), is_binary) in columns.iter().zip(is_binary) {
        cells.push((column.logical_nulls(), if *is_binary { binary(sent, column) } else { text(sent, column) }?));
    }
    for row in 0..batch.num_rows() {
        out.put_u8(b'D');
        with_length(4, out, |out| {
            out.put_u16(cells.len() as u16);
            for (nulls, cell) in &mut cells {
                match nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
                    true => out.put_i32(-1),
                    false => with_length(0, out, |out| cell(row, out)),
                }
            }
        });
    }
    Ok(())
}

fn with_length(own_bytes: usize, out: &mut BytesMut, write: impl FnOnce(&mut BytesMut)) {
    let start = out.len();
    out.put_u32(0);
    write(out);
    let length = (out.len() - start - 4 + own_bytes) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

fn each<'a, T: ArrowPrimitiveType>(column: &'a ArrayRef, write: impl Fn(T::Native, &mut BytesMut) + 'a) -> Cell<'a> {
    let values = column.as_primitive::<T>().values();
    Box::new(move |row, out| write(values[row], out))
}

fn rendered<'a>(column: &'a ArrayRef, write: fn(&str, &mut BytesMut)) -> Result<Cell<'a>> {
    let (renderer, mut text) = (Renderer::new(column)?, String::new());
    Ok(Box::new(move |row, out| {
        text.clear();
        renderer.write_text(row, &mut text);
        write(&text, out);
    }))
}

fn intervals<'a>(column: &'a ArrayRef, write: fn(i32, i32, i64, &mut BytesMut)) -> Cell<'a> {
    match column.data_type() {
        DataType::Duration(_) => each::<DurationMicrosecondType>(column, move |span, out| write(0, 0, span, out)),
        _ => each::<IntervalMonthDayNanoType>(column, move |span, out| {
            write(span.months, span.days, span.nanoseconds / 1000, out)
        }),
    }
}

fn text<'a>(sent: &Type, column: &'a ArrayRef) -> Result<Cell<'a>> {
    Ok(match *sent {
        Type::BOOL => Box::new(|row, out| out.put_u8(if column.as_boolean().value(row) { b't' } else { b'f' })),
        Type::TEXT => {
            let texts = column.as_string_view();
            // PostgreSQL's text has no zero bytes, and its clients would end the value at one.
            Box::new(|row, out| match texts.value(row) {
                text if text.contains('\0') => out.put_slice(text.replace('\0', "\u{FFFD}").as_bytes()),
                text => out.put_slice(text.as_bytes()),
            })
        }
        Type::BYTEA => Box::new(|row, out| _ = write!(out, "\\x{}", hex::encode(column.as_binary::<i32>().value(row)))),
        Type::FLOAT4 | Type::FLOAT8 => rendered(column, |number, out| {
            out.put_slice(match number {
                "inf" => b"Infinity",
                "-inf" => b"-Infinity",
                _ => number.strip_suffix(".0").unwrap_or(number).as_bytes(),
            })
        })?,
        Type::DATE => each::<Date32Type>(column, |days, out| {
            let start = out.len();
            write_time(i64::from(days).saturating_mul(86_400_000_000), b"", out);
            let day = String::from_utf8_lossy(&out.split_off(start)).replace(" 00:00:00", "");
            out.put_slice(day.as_bytes());
        }),
        Type::TIMESTAMP => each::<TimestampMicrosecondType>(column, |time, out| write_time(time, b"", out)),
        Type::TIMESTAMPTZ => match column.as_primitive::<TimestampMicrosecondType>().timezone() {
            None | Some("UTC" | "+00:00") => {
                each::<TimestampMicrosecondType>(column, |time, out| write_time(time, b"+00", out))
            }
            Some(zone) => {
                let zone: Tz = zone.parse().or_invalid("sending a time")?;
                each::<TimestampMicrosecondType>(column, move |time, out| {
                    let utc = DateTime::from_timestamp_micros(time).unwrap_or_default().naive_utc();
                    let offset = zone.offset_from_utc_datetime(&utc).fix();
                    let local = time.saturating_add(i64::from(offset.local_minus_utc()) * 1_000_000);
                    write_time(local, offset.to_string().as_bytes(), out)
                })
            }
        },
        Type::INTERVAL => intervals(column, |months, days, microseconds, out| {
            for (count, unit) in [(months / 12, "years"), (months % 12, "mons"), (days, "days")]
                .into_iter()
                .filter(|(count, _)| *count != 0)
            {
                _ = write!(out, "{count} {unit} ");
            }
            let (sign, length) = (if microseconds < 0 { "-" } else { "" }, microseconds.unsigned_abs());
            let seconds = length / 1_000_000;
            _ = write!(out, "{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
            write_fraction((length % 1_000_000) as u32, out);
        }),
        _ => rendered(column, |text, out| out.put_slice(text.as_bytes()))?,
    })
}

/// Digit by digit, since nearly every row has a time, and general formatting costs more than the rest of the row.
fn write_time(microseconds: i64, zone: &[u8], out: &mut BytesMut) {
    let Some(time) = DateTime::from_timestamp_micros(microseconds).map(|time| time.naive_utc()) else {
        return out.put_slice(if microseconds < 0 { b"-infinity" } else { b"infinity" });
    };
    let (is_common_era, year) = time.year_ce();
    if year > 9999 {
        _ = write!(out, "{}", year / 10_000);
    }
    let mut text = *b"0000-00-00 00:00:00";
    let parts = [year / 100 % 100, year % 100, time.month(), time.day(), time.hour(), time.minute(), time.second()];
    for (place, part) in [0, 2, 5, 8, 11, 14, 17].into_iter().zip(parts) {
        text[place] += (part / 10) as u8;
        text[place + 1] += (part % 10) as u8;
    }
    out.put_slice(&text);
    write_fraction(time.nanosecond() / 1000, out);
    out.put_slice(zone);
    out.put_slice(if is_common_era { b"" } else { b" BC" });
}

fn write_fraction(microseconds: u32, out: &mut BytesMut) {
    if microseconds > 0 {
        _ = write!(out, ".{microseconds:06}");
        while out.ends_with(b"0") {
            out.truncate(out.len() - 1);
        }
    }
}

fn binary<'a>(sent: &Type, column: &'a ArrayRef) -> Result<Cell<'a>> {
    Ok(match *sent {
        Type::BOOL => Box::new(|row, out| out.put_u8(column.as_boolean().value(row).into())),
        Type::INT2 => each::<Int16Type>(column, |value, out| out.put_i16(value)),
        Type::INT4 => each::<Int32Type>(column, |value, out| out.put_i32(value)),
        Type::INT8 => each::<Int64Type>(column, |value, out| out.put_i64(value)),
        Type::FLOAT4 => each::<Float32Type>(column, |value, out| out.put_f32(value)),
        Type::FLOAT8 => each::<Float64Type>(column, |value, out| out.put_f64(value)),
        Type::NUMERIC => rendered(column, write_numeric)?,
        Type::BYTEA => Box::new(|row, out| out.put_slice(column.as_binary::<i32>().value(row))),
        Type::DATE => each::<Date32Type>(column, |days, out| out.put_i32(days.saturating_sub(EPOCH_DAYS))),
        Type::TIME => each::<Time64MicrosecondType>(column, |time, out| out.put_i64(time)),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => {
            each::<TimestampMicrosecondType>(column, |time, out| out.put_i64(time.saturating_sub(EPOCH_MICROSECONDS)))
        }
        Type::INTERVAL => intervals(column, |months, days, microseconds, out| {
            out.put_i64(microseconds);
            out.put_i32(days);
            out.put_i32(months);
        }),
        _ => text(sent, column)?,
    })
}

/// Digits of base 10,000, after their count, the power of the first, the sign and the number of decimals.
fn write_numeric(text: &str, out: &mut BytesMut) {
    let unsigned = text.trim_start_matches('-');
    let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
    let (before, after) = (whole.len().next_multiple_of(4), fraction.len().next_multiple_of(4));
    let padded = format!("{whole:0>before$}{fraction:0<after$}");
    let digit = |four: &[u8]| four.iter().fold(0, |sum, decimal| sum * 10 + i16::from(decimal - b'0'));
    let digits: Vec<i16> = padded.as_bytes().chunks(4).map(digit).skip_while(|digit| *digit == 0).collect();
    let power = if digits.is_empty() { 0 } else { digits.len() as i16 - after as i16 / 4 - 1 };
    let head = [digits.len() as i16, power, if text.starts_with('-') { 0x4000 } else { 0 }, fraction.len() as i16];
    head.into_iter().chain(digits).for_each(|part| out.put_i16(part));
}
