//! One of a project's tests: the real engine, in a folder of its own that goes afterwards.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use bytes::Bytes;
use futures::TryStreamExt;
use indexmap::IndexMap;
use serde::Serialize;
use serde_json::Value;
use weir_contract::yaml::{self, Node};
use weir_core::text::{self, counted};
use weir_core::{Context, Error, ErrorKind, Result};
use weir_engine::{Engine, EngineOptions, Resource, Role, Session};
use weir_format::output::OutputFormat;
use weir_format::{Format, Input, Renderer, Source, SourceOptions};
use weir_sql::quote_name;
use weir_stream::Push;

use crate::{migrated, project};

const MOST_SHOWN: usize = 10;

pub struct Case {
    pub name: String,
    file: PathBuf,
    /// In the file's order, so that master data can come first.
    given: IndexMap<String, Records>,
    expect: IndexMap<String, Records>,
    quarantined: BTreeMap<String, u64>,
}

struct Records {
    bytes: Bytes,
    format: Format,
}

#[derive(Serialize)]
pub struct Outcome {
    pub name: String,
    file: PathBuf,
    pub passed: bool,
    pub faults: Vec<String>,
}

/// Scalars keep their spelling, so that it is the contract that decides what `00417` is.
fn json(node: &Node) -> Value {
    match &node.value {
        yaml::Value::Null => Value::Null,
        yaml::Value::Scalar { text, .. } => text.as_str().into(),
        yaml::Value::List(items) => items.iter().map(json).collect(),
        yaml::Value::Map(entries) => {
            entries.iter().map(|(key, it)| (key.text().unwrap_or_default(), json(it))).collect()
        }
    }
}

impl Records {
    /// A list of records, the name of a file beside the test, or a table in a scratch database on `postgres`.
    fn of(node: &Node, test: &Path, postgres: Option<&str>) -> Result<Self> {
        if migrated::is_table(node) {
            let copy = migrated::rows(node, &test.with_file_name(""), postgres)?;
            let bytes = std::fs::read(&copy.path).context("reading the table's copy")?.into();
            return Ok(Self { bytes, format: copy.format.unwrap_or(Format::JsonLines) });
        }
        let Some(name) = node.text() else {
            let lines: String = node.one_or_many().iter().map(|record| format!("{}\n", json(record))).collect();
            return Ok(Self { bytes: lines.into(), format: Format::JsonLines });
        };
        let path = test.with_file_name("").join(name);
        let (Some(format), None) = Format::of_file(name) else {
            return Err(Error::invalid(format!("`{name}` is not a CSV, JSON or Parquet file, uncompressed")));
        };
        Ok(Self {
            bytes: std::fs::read(&path).or_invalid(format_args!("cannot read {}", path.display()))?.into(),
            format,
        })
    }
}

impl Case {
    /// `None` unless its name has the text `only`.
    pub fn read(file: &Path, only: &str, postgres: Option<&str>) -> Result<Option<Self>> {
        const FIELDS: [&str; 6] = ["kind", "name", "description", "given", "expect", "quarantined"];
        let text = project::read_document(file)?.text;
        let read = || {
            let root = yaml::parse(&text).map_err(|fault| Error::invalid(fault.message))?;
            let named = |node: Option<&Node>| {
                node.map_or(&[][..], Node::entries)
                    .iter()
                    .map(|(key, it)| (key.text().unwrap_or_default().to_owned(), it.clone()))
                    .collect::<Vec<_>>()
            };
            if let Some((unknown, _)) = named(Some(&root)).iter().find(|(name, _)| !FIELDS.contains(&name.as_str())) {
                return Err(Error::invalid(format!("a test has no `{unknown}`")).hint(text::suggest(unknown, FIELDS)));
            }
            let name = root.get_text("name").map_or_else(|| file.display().to_string(), str::to_owned);
            if !name.contains(only) {
                return Ok(None);
            }
            let records = |field| {
                named(root.get(field))
                    .into_iter()
                    .map(|(name, it)| Ok((name, Records::of(&it, file, postgres)?)))
                    .collect::<Result<_>>()
            };
            let count = |(name, it): (String, Node)| {
                Ok((name, it.text().unwrap_or_default().parse().or_invalid("`quarantined` takes counts")?))
            };
            Ok(Some(Self {
                name,
                file: file.to_owned(),
                given: records("given")?,
                expect: records("expect")?,
                quarantined: named(root.get("quarantined")).into_iter().map(count).collect::<Result<_>>()?,
            }))
        };
        let has_input = |case: Self| {
            if case.given.is_empty() { Err(Error::invalid("it has nothing under `given`")) } else { Ok(case) }
        };
        read().and_then(|case| case.map(has_input).transpose()).map_err(|error| error.within(file.display()))
    }

    pub async fn run(&self, resources: Vec<Resource>) -> Result<Outcome> {
        let folder = tempfile::tempdir().context("making a temporary folder")?;
        let engine = Engine::open(folder.path(), EngineOptions::for_tests()).await?;
        let session = engine.session_as(Role::Admin, "test", None)?;
        let faults = match session.apply(resources).await {
            Ok(_) => self.faults(&session).await.map_err(|error| error.within(self.file.display())),
            Err(error) => Err(error),
        };
        engine.close().await?;
        faults.map(|faults| Outcome {
            name: self.name.clone(),
            file: self.file.clone(),
            passed: faults.is_empty(),
            faults,
        })
    }

    async fn faults(&self, session: &Session) -> Result<Vec<String>> {
        for (stream, Records { bytes, format }) in &self.given {
            session.push(stream, &Push::new(bytes.clone(), *format)).await?;
        }
        let mut faults = Vec::new();
        match session.run_pipelines_once().await {
            Err(error) if error.kind == ErrorKind::Invalid => faults.push(error.message),
            outcome => outcome?,
        }
        self.quarantined.keys().try_for_each(|stream| session.stream(stream).map(drop))?;
        for stream in session.streams()? {
            let expected = self.quarantined.get(&stream.name).copied().unwrap_or(0);
            if stream.pending != expected {
                faults.push(format!(
                    "{}: {} in quarantine, not {expected}",
                    stream.name,
                    counted(stream.pending, "record")
                ));
                let query =
                    format!("select _raw, _reasons from quarantine.{} limit {MOST_SHOWN}", quote_name(&stream.name));
                for batch in rows(session, query).await? {
                    let [raw, reasons] = [0, 1].map(|column| Renderer::new(batch.column(column)));
                    let (raw, reasons) = (raw?, reasons?);
                    for row in 0..batch.num_rows() {
                        let reasons: Value =
                            serde_json::from_str(&reasons.text(row).unwrap_or_default()).unwrap_or_default();
                        let reason = reasons[0]["message"].as_str().unwrap_or_default();
                        faults.push(format!("  {reason}: {}", text::clipped(&raw.text(row).unwrap_or_default())));
                    }
                }
            }
        }
        for (stream, expected) in &self.expect {
            faults.extend(differences(session, stream, expected).await?);
        }
        Ok(faults)
    }
}

async fn rows(session: &Session, query: String) -> Result<Vec<RecordBatch>> {
    let bytes = session.query(query, OutputFormat::Arrow)?.try_collect::<Vec<_>>().await?.concat();
    StreamReader::try_new(&bytes[..], None).and_then(Iterator::collect).context("reading an answer")
}

/// Each row as JSON. Floats have nine digits, since their last ones depend on the order of adding.
fn lines(batch: &RecordBatch) -> Result<Vec<String>> {
    fn round(value: &mut Value) {
        match value {
            Value::Number(number) if number.is_f64() => {
                *value = number.as_f64().and_then(|it| format!("{:.8e}", it + 0.0).parse::<f64>().ok()).into();
            }
            Value::Array(items) => items.iter_mut().for_each(round),
            Value::Object(members) => members.values_mut().for_each(round),
            _ => {}
        }
    }
    let renderer = Renderer::of_rows(batch)?;
    let line = |row| serde_json::from_str(&renderer.json(row)).map(|mut it| (round(&mut it), it).1.to_string());
    (0..batch.num_rows()).map(line).collect::<Result<_, _>>().context("comparing rows")
}

/// Compares the columns that the expected records have, in any order of rows.
async fn differences(session: &Session, stream: &str, expected: &Records) -> Result<Vec<String>> {
    let detail = session.stream(stream)?;
    let decoder = &detail.gate()?.decoder;
    let chunks = Source::open(Input::Memory(expected.bytes.clone()), &SourceOptions::new(expected.format), decoder)?;
    let decoded = chunks.map(|chunk| decoder.decode(chunk?)).collect::<Result<Vec<_>>>()?;
    let names = || decoder.schema().fields().iter().map(|field| field.name().as_str());
    if let Some(unknown) = decoded.iter().flat_map(|it| &it.undeclared).next() {
        return Ok(vec![format!("{stream} has no column `{unknown}`; {}", text::suggest(unknown, names()))]);
    }
    if let Some(fault) = decoded.iter().flat_map(|it| &it.faults).next() {
        let (path, value) = (fault.path.as_deref().unwrap_or("a record"), fault.value.as_deref().unwrap_or_default());
        return Ok(vec![format!("{stream}: the expected {path} `{value}` {}", fault.message)]);
    }
    let has_rows = decoded.iter().any(|it| it.rows() > 0);
    let columns: Vec<_> =
        (0..names().count()).filter(|at| !has_rows || decoded.iter().any(|it| it.present[*at])).collect();
    let selected: Vec<_> =
        names().enumerate().filter(|(at, _)| columns.contains(at)).map(|(_, it)| quote_name(it)).collect();

    let mut surplus = BTreeMap::<String, i64>::new();
    for batch in rows(session, format!("select {} from {}", selected.join(", "), quote_name(&detail.name))).await? {
        lines(&batch)?.into_iter().for_each(|line| *surplus.entry(line).or_default() += 1);
    }
    for batch in decoded.iter().map(|it| it.batch.project(&columns).context("comparing rows")) {
        lines(&batch?)?.into_iter().for_each(|line| *surplus.entry(line).or_default() -= 1);
    }
    let mut faults = Vec::new();
    for (sign, what) in [(-1, "lacks"), (1, "also has")] {
        let wrong: Vec<_> = surplus.iter().filter(|(_, count)| count.signum() == sign).collect();
        faults.extend(wrong.iter().take(MOST_SHOWN).map(|(line, _)| format!("{stream} {what} {line}")));
        faults
            .extend(wrong.len().checked_sub(MOST_SHOWN).filter(|it| *it > 0).map(|more| format!("  and {more} more")));
    }
    Ok(faults)
}
