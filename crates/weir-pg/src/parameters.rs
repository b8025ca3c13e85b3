//! A bound parameter as a literal of Weir's SQL, which plans and prunes as one that was typed would.

use bytes::{Buf, TryGetError};
use chrono::{DateTime, NaiveTime, TimeDelta};
use pgwire::api::Type;
use weir_core::{Context, Error, Result};
use weir_sql::quote_text;

use crate::types::{EPOCH_MICROSECONDS, TYPES, name_and_width};

const READING: &str = "reading a parameter";

pub(crate) fn literal(of: &Type, value: Option<&[u8]>, is_binary: bool) -> Result<String> {
    let Some(bytes) = value else { return Ok(typed(of, None)) };
    if let Some(element) = element_of(of) {
        let items = if is_binary { binary_items(bytes).or_invalid(READING)? } else { text_items(bytes)? };
        if bytes.starts_with(b"{{") || (is_binary && bytes[..4] > [0, 0, 0, 1][..]) {
            return Err(Error::invalid("an array may have one dimension only"));
        }
        let literals = items.iter().map(|item| literal(&element, item.as_deref(), is_binary));
        return Ok(format!("ARRAY[{}]", literals.collect::<Result<Vec<_>>>()?.join(", ")));
    }
    let text = match is_binary {
        true => text_of_binary(of, bytes).or_invalid(READING)?,
        false => None,
    };
    let is_known = !is_binary || [Type::TEXT, Type::VARCHAR, Type::BPCHAR, Type::NAME, Type::JSON].contains(of);
    match text {
        Some(text) => Ok(typed(of, Some(&text))),
        None if is_known => Ok(typed(of, Some(str::from_utf8(bytes).or_invalid(READING)?))),
        None => Err(Error::invalid(format!("a parameter of type {of} must be sent as text"))),
    }
}

/// `int4[]` is called `_int4`.
fn element_of(array: &Type) -> Option<Type> {
    let name = array.name().strip_prefix('_')?;
    let known = TYPES.iter().map(|(known, ..)| known).chain([&Type::OID]).find(|known| known.name() == name);
    Some(known.cloned().unwrap_or(Type::TEXT))
}

fn typed(of: &Type, text: Option<&str>) -> String {
    let quoted = text.map_or_else(|| "NULL".to_owned(), quote_text);
    let name = match (of, text) {
        (&Type::BYTEA, Some(text)) => return format!("decode({}, 'hex')", quote_text(text.trim_start_matches("\\x"))),
        (&Type::DATE, Some(text)) if !text.ends_with("BC") => {
            // Drivers add a time or a zone, which PostgreSQL ignores.
            return format!("CAST({} AS date)", quote_text(text.split([' ', 'T']).next().unwrap_or(text)));
        }
        (&Type::UUID, Some(text)) if let Ok(id) = uuid::Uuid::parse_str(text) => return quote_text(&id.to_string()),
        (&Type::NUMERIC, Some(text)) if let Some(decimals) = decimals_in(text) => {
            return format!("CAST({quoted} AS DECIMAL(38, {decimals}))");
        }
        (&Type::INTERVAL, Some(text)) => return format!("CAST({} AS interval)", quote_text(&in_units(text))),
        (array, None) if array.name().starts_with('_') => return quoted,
        (&Type::NUMERIC, Some(_)) => "double",
        // Drivers send a small number as a small type, in which Weir's arithmetic would wrap.
        (&Type::INT2 | &Type::INT4 | &Type::OID, _) => "bigint",
        (&Type::TIME, _) => "time",
        (&Type::TIMESTAMP, _) => "timestamp(6)",
        (&Type::TIMESTAMPTZ, _) => "timestamp(6) with time zone",
        _ => name_and_width(of).0,
    };
    match (name, text) {
        ("text" | "json", Some(_)) => quoted,
        ("json", None) => "CAST(NULL AS text)".to_owned(),
        _ => format!("CAST({quoted} AS {name})"),
    }
}

/// `None` for a number that 38 digits cannot hold.
fn decimals_in(number: &str) -> Option<i64> {
    let (digits, exponent) = number.split_once(['e', 'E']).unwrap_or((number, "0"));
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let (exponent, whole) = (i64::from(exponent.parse::<i32>().ok()?), whole.trim_start_matches(['-', '+', '0']));
    let (before, after) = ((whole.len() as i64 + exponent).max(0), (fraction.len() as i64 - exponent).max(0));
    (before + after <= 38 && !whole.contains(char::is_alphabetic)).then_some(after)
}

/// PostgreSQL writes the time in an interval as a clock would: `1 day 02:30:00`.
fn in_units(interval: &str) -> String {
    let spelt = |part: &str| {
        let (sign, parts) =
            (if part.starts_with('-') { "-" } else { "" }, part.trim_start_matches(['-', '+']).split(':'));
        let units = parts.zip(["hours", "minutes", "seconds"]).map(|(count, unit)| format!("{sign}{count} {unit}"));
        if part.contains(':') { units.collect::<Vec<_>>().join(" ") } else { part.to_owned() }
    };
    interval.split(' ').map(spelt).collect::<Vec<_>>().join(" ")
}

fn text_of_binary(of: &Type, mut bytes: &[u8]) -> Result<Option<String>, TryGetError> {
    let time = |microseconds: i64| DateTime::from_timestamp_micros(microseconds.saturating_add(EPOCH_MICROSECONDS));
    Ok(match *of {
        Type::BOOL => Some((bytes.try_get_u8()? != 0).to_string()),
        Type::INT2 => Some(bytes.try_get_i16()?.to_string()),
        Type::INT4 => Some(bytes.try_get_i32()?.to_string()),
        Type::OID => Some(bytes.try_get_u32()?.to_string()),
        Type::INT8 => Some(bytes.try_get_i64()?.to_string()),
        Type::FLOAT4 => Some(bytes.try_get_f32()?.to_string()),
        Type::FLOAT8 => Some(bytes.try_get_f64()?.to_string()),
        Type::NUMERIC => Some(numeric(bytes)?),
        Type::BYTEA | Type::UUID => Some(hex::encode(bytes)),
        Type::DATE => {
            time(i64::from(bytes.try_get_i32()?).saturating_mul(86_400_000_000)).map(|it| it.date_naive().to_string())
        }
        Type::TIME => Some((NaiveTime::MIN + TimeDelta::microseconds(bytes.try_get_i64()?)).to_string()),
        Type::TIMESTAMP | Type::TIMESTAMPTZ => time(bytes.try_get_i64()?).map(|time| time.naive_utc().to_string()),
        Type::INTERVAL => {
            let (microseconds, days, months) = (bytes.try_get_i64()?, bytes.try_get_i32()?, bytes.try_get_i32()?);
            Some(format!("{months} months {days} days {microseconds} microseconds"))
        }
        _ => None,
    })
}

fn numeric(mut bytes: &[u8]) -> Result<String, TryGetError> {
    let (count, power) = (bytes.try_get_u16()?, i32::from(bytes.try_get_i16()?));
    let (sign, decimals) = (bytes.try_get_u16()?, usize::from(bytes.try_get_u16()?));
    let digits = (0..count).map(|_| bytes.try_get_u16()).collect::<Result<Vec<_>, _>>()?;
    let at =
        |place: i32| format!("{:04}", usize::try_from(power - place).ok().and_then(|it| digits.get(it)).unwrap_or(&0));
    let whole: String = (0..=power.max(0)).rev().map(at).collect();
    let fraction: String = (1..=decimals.div_ceil(4) as i32).map(|place| at(-place)).collect();
    let unsigned = format!("0{}.{}", whole.trim_start_matches('0'), &fraction[..decimals]);
    Ok(match sign {
        0 => unsigned.trim_end_matches('.').to_owned(),
        0x4000 => format!("-{}", unsigned.trim_end_matches('.')),
        0xD000 => "inf".to_owned(),
        0xF000 => "-inf".to_owned(),
        _ => "NaN".to_owned(),
    })
}

fn binary_items(mut bytes: &[u8]) -> Result<Vec<Option<Vec<u8>>>, TryGetError> {
    // After the number of dimensions come a flag, the items' type, and each dimension's length and first index.
    for _ in 0..2 + 2 * u64::from(bytes.try_get_u32()?) {
        bytes.try_get_u32()?;
    }
    let mut items = Vec::new();
    while bytes.has_remaining() {
        let length = usize::try_from(bytes.try_get_i32()?).ok();
        let read = |length| (0..length).map(|_| bytes.try_get_u8()).collect();
        items.push(length.map(read).transpose()?);
    }
    Ok(items)
}

/// `{a,"b c",NULL}`.
fn text_items(bytes: &[u8]) -> Result<Vec<Option<Vec<u8>>>> {
    let inner = bytes.strip_prefix(b"{").and_then(|rest| rest.strip_suffix(b"}"));
    let inner = inner.ok_or_else(|| Error::invalid("an array is written as {a,b}"))?;
    let mut reader = csv::ReaderBuilder::new().has_headers(false).escape(Some(b'\\')).from_reader(inner);
    let record = reader.byte_records().next().transpose().or_invalid(READING)?.unwrap_or_default();
    let has_quoted_null = inner.windows(6).any(|window| window == b"\"NULL\"");
    Ok(record.iter().map(|item| (item != b"NULL" || has_quoted_null).then(|| item.to_vec())).collect())
}
