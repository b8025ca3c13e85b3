use std::io::Read;

use arrow::ipc::reader::StreamReader;
use clap::{Args, ValueEnum};
use reqwest::Method;
use serde_json::json;
use weir_core::text::grouped;
use weir_core::{Context, Result};
use weir_format::Renderer;
use weir_format::output::OutputFormat;

use super::Status;
use crate::client::Connection;
use crate::terminal;

const MOST_TABLE_ROWS: usize = 10_000;
pub const CUT_SHORT: &str = "the answer was cut short; the server's log says why";

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum RowFormat {
    #[value(alias = "table")]
    Text,
    Json,
    Jsonl,
    Csv,
    Arrow,
    Parquet,
    Xlsx,
}

/// Run an SQL query
#[derive(Args)]
#[command(after_help = "Example:\n  weir sql 'select device_id, avg(value) from readings group by 1' --format csv")]
pub struct Sql {
    /// The query, or - to read it from standard input
    query: String,
    #[arg(long, value_enum, default_value = "text")]
    format: RowFormat,
    #[command(flatten)]
    connection: Connection,
}

impl Sql {
    pub fn run(self) -> Result<Status> {
        let query = if self.query == "-" {
            std::io::read_to_string(std::io::stdin()).or_invalid("reading the query")?
        } else {
            self.query
        };
        let format = match self.format {
            RowFormat::Json => OutputFormat::Json,
            RowFormat::Jsonl => OutputFormat::JsonLines,
            RowFormat::Csv => OutputFormat::Csv,
            RowFormat::Parquet => OutputFormat::Parquet,
            RowFormat::Xlsx => OutputFormat::Xlsx,
            RowFormat::Arrow | RowFormat::Text => OutputFormat::Arrow,
        };
        let client = self.connection.open()?;
        let request = client.request(Method::POST, &["sql"]).header("accept", format.media_type());
        let mut answer = client.send(request.json(&json!({"query": query})))?;
        if self.format == RowFormat::Text {
            draw(answer)?;
        } else {
            terminal::written(std::io::copy(&mut answer, &mut std::io::stdout()).map(drop))
                .map_err(|error| error.within(CUT_SHORT))?;
        }
        Ok(Status::Passed)
    }
}

fn draw(answer: impl Read) -> Result<()> {
    let batches = StreamReader::try_new_buffered(answer, None).context(CUT_SHORT)?;
    let mut columns: Vec<_> =
        batches.schema().fields().iter().map(|field| (field.name().clone(), Vec::new())).collect();
    let mut rows = 0;
    for batch in batches {
        let batch = batch.context(CUT_SHORT)?;
        for ((_, cells), values) in columns.iter_mut().zip(batch.columns()) {
            let renderer = Renderer::new(values)?;
            cells.extend(
                (0..batch.num_rows().min(MOST_TABLE_ROWS - rows)).map(|row| renderer.text(row).unwrap_or_default()),
            );
        }
        rows += batch.num_rows();
        if rows > MOST_TABLE_ROWS {
            break;
        }
    }
    terminal::print(&(terminal::table(columns)?.join("\n") + "\n"))?;
    if rows > MOST_TABLE_ROWS {
        terminal::note(&format!(
            "These are the first {} rows; --format csv gives them all.",
            grouped(MOST_TABLE_ROWS as u64)
        ));
    }
    Ok(())
}
