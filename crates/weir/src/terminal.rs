//! Data goes to standard output. Everything else goes to standard error.

use std::io::{self, IsTerminal, Write};

use anstyle::AnsiColor;
use arrow::array::{ArrayRef, RecordBatch, StringArray};
use clap::{Args, ValueEnum};
use serde::Serialize;
use weir_core::text::printable;
use weir_core::{Context, Error, Result};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum TextOrJson {
    Text,
    Json,
}

#[derive(Debug, Args)]
pub struct Output {
    #[arg(long, value_enum, default_value = "text")]
    pub format: TextOrJson,
}

impl Output {
    pub fn show(&self, value: &impl Serialize, lines: impl FnOnce() -> Vec<String>) -> Result<()> {
        match self.format {
            TextOrJson::Json => print_json(value),
            TextOrJson::Text => print(&lines().iter().map(|line| printable(line) + "\n").collect::<String>()),
        }
    }
}

/// Whether anyone is still reading: `head` closing the pipe is no error.
pub fn written(outcome: io::Result<()>) -> Result<bool> {
    match outcome {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(false),
        other => other.map(|()| true).context("writing the output"),
    }
}

/// Colours are left out where the output is not a terminal.
pub fn print(text: &str) -> Result<()> {
    written(anstream::stdout().write_all(text.as_bytes())).map(drop)
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(value).context("writing JSON")?;
    written(writeln!(io::stdout(), "{json}")).map(drop)
}

pub fn note(text: &str) {
    let lines: Vec<_> = text.lines().map(printable).collect();
    let _ = writeln!(io::stderr(), "{}", lines.join("\n"));
}

pub fn report_error(error: &Error) {
    let (red, cyan) = (AnsiColor::Red.on_default().bold(), AnsiColor::Cyan.on_default().bold());
    let _ = write!(anstream::stderr(), "{red}error:{red:#} ");
    note(&error.message);
    if let Some(hint) = &error.hint {
        let _ = write!(anstream::stderr(), " {cyan}hint:{cyan:#} ");
        note(hint);
    }
}

/// `None` where there is nobody to ask.
pub fn confirm(question: &str) -> Result<Option<bool>> {
    if !io::stdin().is_terminal() {
        return Ok(None);
    }
    let _ = write!(io::stderr(), "{} [y/N] ", printable(question));
    let mut answer = String::new();
    io::stdin().read_line(&mut answer).context("reading the answer")?;
    Ok(Some(["y", "yes"].contains(&answer.trim().to_lowercase().as_str())))
}

/// Draws columns of text, given by name.
pub fn table(columns: impl IntoIterator<Item = (String, Vec<String>)>) -> Result<Vec<String>> {
    let column = |(name, cells): (String, Vec<String>)| {
        (
            printable(&name),
            std::sync::Arc::new(StringArray::from_iter_values(cells.iter().map(|it| printable(it)))) as ArrayRef,
        )
    };
    let batch = RecordBatch::try_from_iter(columns.into_iter().map(column)).context("drawing a table")?;
    let drawn = arrow::util::pretty::pretty_format_batches(&[batch]).context("drawing a table")?;
    Ok(drawn.to_string().lines().map(str::to_owned).collect())
}

/// Draws records, without Weir's own columns.
pub fn records(records: &[serde_json::Value]) -> Result<Vec<String>> {
    let names = records.first().and_then(|first| first.as_object()).into_iter().flat_map(|first| first.keys());
    let names: Vec<_> = names.filter(|name| !name.starts_with('_')).collect();
    if names.is_empty() { Ok(Vec::new()) } else { table_of(records, names) }
}

/// Draws JSON objects, with the members that `names` lists.
pub fn table_of(
    objects: &[serde_json::Value],
    names: impl IntoIterator<Item = impl AsRef<str>>,
) -> Result<Vec<String>> {
    let cell = |value: &serde_json::Value| match value {
        serde_json::Value::String(text) => text.clone(),
        serde_json::Value::Null => String::new(),
        other => other.to_string(),
    };
    table(
        names
            .into_iter()
            .map(|name| (name.as_ref().to_owned(), objects.iter().map(|it| cell(&it[name.as_ref()])).collect())),
    )
}
