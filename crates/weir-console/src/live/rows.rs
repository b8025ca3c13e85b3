//! Answers to SQL, with each value as it was written, so that no digit is lost on the way to the page.

use futures::TryStreamExt;
use indexmap::IndexMap;
use maud::{Markup, html};
use serde::Deserialize;
use serde_json::value::RawValue;
use weir_core::{Context, Result, clock, text};
use weir_engine::Session;
use weir_format::output::OutputFormat;

use super::widgets::table;

#[derive(Deserialize)]
#[serde(transparent)]
pub struct Row(IndexMap<String, Box<RawValue>>);

impl Row {
    pub fn of(value: &serde_json::Value) -> Option<Self> {
        serde_json::from_str(&value.to_string()).ok()
    }

    pub fn columns(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// `None` for null.
    pub fn get(&self, column: &str) -> Option<String> {
        let json = self.0.get(column)?.get();
        serde_json::from_str(json).unwrap_or_else(|_| Some(json.to_owned()))
    }

    pub fn text(&self, column: &str) -> String {
        self.get(column).unwrap_or_default()
    }

    pub fn number(&self, column: &str) -> Option<f64> {
        self.0.get(column)?.get().parse().ok()
    }

    pub fn count(&self, column: &str) -> u64 {
        self.number(column).unwrap_or_default() as u64
    }

    /// Also of a date, and of a time with no zone.
    pub fn time(&self, column: &str) -> Option<i64> {
        let text = self.get(column)?;
        ["", "Z", "T00:00:00Z"].iter().find_map(|rest| clock::from_rfc3339(&format!("{text}{rest}")))
    }
}

pub async fn select(session: &Session, sql: String) -> Result<Vec<Row>> {
    session.rows(sql).await
}

/// The start of the answer to a user's query, and whether that is all of it. The rest is never computed.
pub async fn first_rows(session: &Session, sql: &str, most: usize) -> Result<(Vec<Row>, bool)> {
    const MOST_BYTES: usize = 8 << 20;
    let (mut pieces, mut read) = (session.query(sql.to_owned(), OutputFormat::JsonLines)?, Vec::new());
    let count = |read: &[u8]| read.iter().filter(|byte| **byte == b'\n').count();
    while count(&read) <= most
        && read.len() < MOST_BYTES
        && let Some(piece) = pieces.try_next().await?
    {
        read.extend(piece);
    }
    let lines = read.split_inclusive(|byte| *byte == b'\n').filter(|line| line.ends_with(b"\n")).take(most);
    let rows = lines.map(serde_json::from_slice).collect::<Result<_, _>>().context("reading an answer")?;
    Ok((rows, count(&read) <= most && read.len() < MOST_BYTES))
}

pub fn time_literal(micros: i64) -> String {
    format!("to_timestamp_micros({micros})")
}

pub fn grid(rows: &[Row]) -> Markup {
    grid_of(rows, |_| true)
}

/// Only the columns that are `wanted`.
pub fn grid_of(rows: &[Row], wanted: impl Fn(&str) -> bool) -> Markup {
    let columns: Vec<_> = rows.iter().take(1).flat_map(Row::columns).filter(|name| wanted(name)).collect();
    let is_numeric: Vec<_> = columns.iter().map(|name| rows.iter().any(|row| row.number(name).is_some())).collect();
    let head =
        html! { @for (name, is_numeric) in columns.iter().zip(&is_numeric) { th.number[*is_numeric] { (name) } } };
    let line = |row: &Row| {
        html! {
            @for (name, is_numeric) in columns.iter().zip(&is_numeric) {
                td.datum.number[*is_numeric] {
                    @if let Some(value) = row.get(name) { (text::clipped(&value)) } @else { i.muted { "null" } }
                }
            }
        }
    };
    table(head, rows.iter().map(line), "No rows.")
}
