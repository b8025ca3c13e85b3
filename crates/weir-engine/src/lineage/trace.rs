//! Follows some records through the pipelines, back to what they are made from or on to what is made of them.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;
use arrow::compute::{SortColumn, lexsort_to_indices, take_record_batch};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use weir_core::{Context, Error, ErrorKind, Result, text};
use weir_format::{Renderer, series_names};
use weir_pipeline::trace::{MOST_TRACED_ROWS, Tracer, positions_where, renamed, rows_like};
use weir_pipeline::{Known, Spec};
use weir_sql::{quote_name, quote_text};

use super::graph::node_of;
use crate::{PipelineState, Role, Session};

const MOST_SHOWN: usize = 10_000;
const READING: &str = "reading traced records";

/// Either `stream` and `where`, or `alert`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TraceRequest {
    pub stream: Option<String>,
    /// An SQL condition on the stream's records.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// An episode's id in `system.alerts`, or a pipeline's name for its latest.
    pub alert: Option<String>,
    #[serde(default)]
    pub forward: bool,
    /// How many records, flags and series to give of each step. 20 by default.
    pub limit: Option<usize>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Trace {
    /// Its row of `system.alerts`.
    #[schema(value_type = Option<Object>)]
    pub alert: Option<Value>,
    /// The records that were asked for come first, and each step after those that led to it.
    pub steps: Vec<TraceStep>,
    /// Where the trace is not whole.
    pub warnings: Vec<String>,
}

/// The records on the way that lie in one stream.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct TraceStep {
    pub stream: String,
    /// The pipeline that writes it, and a hash of that one's SQL.
    pub pipeline: Option<String>,
    pub pipeline_version: Option<String>,
    pub rows: u64,
    pub series: Vec<String>,
    /// The names of the tokens that sent them.
    pub producers: Vec<String>,
    pub contract_versions: Vec<String>,
    /// The first and the last time at which one was stored.
    pub stored: Vec<String>,
    /// The oldest, with Weir's own columns.
    #[schema(value_type = Vec<Object>)]
    pub records: Vec<Value>,
    pub flag_count: u64,
    #[schema(value_type = Vec<Object>)]
    pub flags: Vec<Value>,
    /// The alerts, connectors and entities that follow the stream.
    pub goes_to: Vec<String>,
}

fn in_order_of(rows: &RecordBatch, names: &[&str]) -> Result<RecordBatch> {
    let columns = names.iter().filter_map(|name| rows.column_by_name(name));
    let columns: Vec<_> = columns.map(|values| SortColumn { values: values.clone(), options: None }).collect();
    lexsort_to_indices(&columns, None).and_then(|order| take_record_batch(rows, &order)).context(READING)
}

fn first_records(rows: &RecordBatch, most: usize) -> Result<Vec<Value>> {
    let renderer = Renderer::of_rows(rows)?;
    (0..rows.num_rows().min(most)).map(|row| serde_json::from_str(&renderer.json(row)).context(READING)).collect()
}

fn distinct_texts(rows: &RecordBatch, columns: &[&str], most: usize) -> Result<Vec<String>> {
    let places: Vec<_> = columns.iter().filter_map(|name| rows.schema_ref().index_of(name).ok()).collect();
    let texts = series_names(rows, &places)?;
    let texts = BTreeSet::from_iter(texts.iter().flatten().filter(|text| !text.is_empty()));
    Ok(texts.into_iter().take(most).map(str::to_owned).collect())
}

/// An SQL condition that a row has these values.
fn having(values: impl Iterator<Item = (String, Value)>) -> String {
    let equal = |(name, value): (String, Value)| match value {
        Value::Null => Some(format!("{} is null", quote_name(&name))),
        Value::String(text) => Some(format!("{} = {}", quote_name(&name), quote_text(&text))),
        Value::Bool(_) | Value::Number(_) => Some(format!("{} = {value}", quote_name(&name))),
        Value::Array(_) | Value::Object(_) => None,
    };
    values.filter_map(equal).fold("true".to_owned(), |all, one| format!("{all} and {one}"))
}

struct Walk<'a> {
    session: &'a Session,
    known: Known,
    /// Those that write a stream, each after those that feed it.
    writers: Vec<(std::sync::Arc<Spec>, Vec<String>)>,
    most_shown: usize,
    trace: Trace,
}

impl Session {
    pub async fn trace(&self, request: TraceRequest) -> Result<Trace> {
        self.require(Role::Viewer)?;
        let session = self.clone();
        self.engine.runner.run(async move { session.in_time(session.walk(request)).await }).await
    }

    async fn walk(&self, request: TraceRequest) -> Result<Trace> {
        let (alert, stream, condition) = match (request.alert, request.stream, request.condition) {
            (Some(alert), None, None) => self.alerted(&alert).await?,
            (None, Some(stream), Some(condition)) => (None, stream, condition),
            _ => return Err(Error::invalid("a trace needs `stream` and `where`, or else `alert`")),
        };
        let most_shown = request.limit.unwrap_or(20);
        if most_shown > MOST_SHOWN {
            return Err(Error::invalid(format!("`limit` is at most {}", text::grouped(MOST_SHOWN as u64))));
        }
        let (start, streams) = (self.tenant.stream(&stream)?.snapshot(), weir_pipeline::Host::streams(self));
        let mut known: Known = streams.into_iter().map(|(name, stream)| (name, stream.snapshot())).collect();
        self.add_flags_to(&mut known)?;
        let stream = start.definition.gate.object.name.clone();
        let positions = positions_where(&self.engine.sql, &start, &condition).await?;
        known.insert(stream.clone(), start);
        if positions.num_rows() == 0 {
            let why = if alert.is_some() { "is the one that fired the alert" } else { "meets the condition" };
            return Err(Error::new(ErrorKind::NotFound, format!("no current record of `{stream}` {why}"))
                .hint(format!("earlier ones are in history.{stream}")));
        }
        let planned = self.tenant.pipelines.planned.read().clone().into_iter().filter(|it| it.spec.writes());
        let writers =
            planned.map(|it| (it.spec, it.outline.inputs.into_iter().map(|input| input.stream).collect())).collect();
        let mut walk = Walk { session: self, known, writers, most_shown, trace: Trace { alert, ..Trace::default() } };
        if request.forward {
            walk.forward(stream, positions).await?
        } else {
            walk.back(stream, positions).await?
        }
        Ok(walk.trace)
    }

    /// The episode, and the stream and the condition of the row that fired it.
    async fn alerted(&self, alert: &str) -> Result<(Option<Value>, String, String)> {
        let query = format!(
            "select id, pipeline, stream, series, state, title, record, connectors, started_at, fired_at, resolved_at \
             from system.alerts where {} in (id, pipeline) order by started_at desc, id limit 1",
            quote_text(alert)
        );
        let episode: Value = self.rows(query).await?.pop().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("no alert has the id or the pipeline `{}`", text::clipped(alert)))
                .hint("system.alerts lists those that have fired")
        })?;
        let members = |name: &str| serde_json::from_str::<Map<_, _>>(episode[name].as_str()?).ok();
        let definition = self.tenant.stream(episode["stream"].as_str().unwrap_or_default())?.definition();
        let (object, key) = (&definition.gate.object, definition.gate.object.key_names());
        let condition = match members("record") {
            Some(record) => {
                having(record.into_iter().filter(|(name, _)| key.is_empty() || key.contains(&name.as_str())))
            }
            // One of history was never announced, and has no record.
            None => {
                let time = object.event_time().map(|time| (time.to_owned(), episode["started_at"].clone()));
                having(members("series").into_iter().flatten().chain(time))
            }
        };
        Ok((Some(episode), object.name.clone(), condition))
    }
}

impl Walk<'_> {
    /// One that follows its input is about to catch up.
    async fn is_behind(&self, spec: &Spec, inputs: &[String]) -> Result<bool> {
        if spec.is_continuous() {
            return Ok(self
                .session
                .pipeline(&spec.name)
                .is_ok_and(|it| it.lag > 0 && it.state != PipelineState::Running));
        }
        let name = quote_text(&spec.name);
        let runs = format!("select max(started_at) as at from system.runs where pipeline = {name} and error is null");
        let runs: Vec<Value> = self.session.rows(runs).await?;
        let Some(ran) = runs.first().and_then(|run| run["at"].as_str()).map(quote_text) else { return Ok(false) };
        for input in inputs.iter().filter(|input| self.session.tenant.stream(input).is_ok()) {
            let later =
                format!("select 1 from history.{} where _ingested_at > {ran} limit 1", weir_sql::quote_name(input));
            if !self.session.rows::<Value>(later).await?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn back(&mut self, stream: String, positions: RecordBatch) -> Result<()> {
        let mut wanted = BTreeMap::from([(stream, vec![positions])]);
        for (spec, inputs) in self.writers.clone().into_iter().rev() {
            let Some(like) = wanted.remove(spec.stream()) else { continue };
            let Some(rows) = self.step(spec.stream(), &like).await? else { continue };
            let behind = async { self.tracer(&spec).await?.behind(&rows).await }.await;
            let Some(mut behind) = self.or_warning(&spec, behind) else { continue };
            behind.retain(|(_, positions)| positions.num_rows() > 0);
            if behind.is_empty() {
                let why = "their input has changed since, or retention has removed it";
                self.trace.warnings.push(format!("`{}` no longer gives these records: {why}", spec.name));
            }
            if self.is_behind(&spec, &inputs).await? {
                let warning =
                    format!("`{}` last ran before its input changed; this traces the input as it is", spec.name);
                self.trace.warnings.push(warning);
            }
            behind.into_iter().for_each(|(input, positions)| wanted.entry(input).or_default().push(positions));
        }
        for (stream, like) in wanted {
            self.step(&stream, &like).await?;
        }
        Ok(())
    }

    async fn forward(&mut self, stream: String, positions: RecordBatch) -> Result<()> {
        let mut reached = BTreeMap::from_iter(self.step(&stream, &[positions]).await?.map(|rows| (stream, rows)));
        for (spec, inputs) in self.writers.clone() {
            let mut like = Vec::new();
            for (input, rows) in inputs.iter().filter_map(|input| Some((input, reached.get(input)?))) {
                let ahead = async { self.tracer(&spec).await?.ahead(input, rows).await }.await;
                like.extend(self.or_warning(&spec, ahead).into_iter().flatten().filter(|it| it.num_rows() > 0));
            }
            if like.is_empty() {
                continue;
            }
            match self.step(spec.stream(), &like).await? {
                Some(rows) => _ = reached.insert(spec.stream().to_owned(), rows),
                None => self
                    .trace
                    .warnings
                    .push(format!("`{}` has yet to store what it makes of them, or quarantined it", spec.name)),
            }
        }
        Ok(())
    }

    async fn tracer(&self, spec: &Spec) -> Result<Tracer<'_>> {
        if let Some(lookup) = &spec.lookup {
            return Err(Error::invalid(format!("its values are answers of the connector `{}`", lookup.connector)));
        }
        let output = self.session.tenant.stream(spec.stream())?.definition();
        Tracer::new(spec, &output.gate.object, &self.known, &self.session.engine.sql).await
    }

    fn or_warning<T>(&mut self, spec: &Spec, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.trace.warnings.push(format!("the trace ends at `{}`: {error}", spec.name))).ok()
    }

    /// Adds the stream's rows that are like these to the trace, and gives them. `None` if there are none.
    async fn step(&mut self, stream: &str, like: &[RecordBatch]) -> Result<Option<RecordBatch>> {
        let Some(snapshot) = self.known.get(stream) else { return Ok(None) };
        let (session, object, most) = (self.session, &snapshot.definition.gate.object, self.most_shown);
        let rows = rows_like(&session.engine.sql, snapshot, like).await?;
        if rows.num_rows() == 0 {
            return Ok(None);
        }
        if rows.num_rows() >= MOST_TRACED_ROWS {
            let most = text::grouped(MOST_TRACED_ROWS as u64);
            self.trace.warnings.push(format!("only {most} records of `{stream}` are followed"));
        }
        let in_time = Vec::from_iter(object.event_time().into_iter().chain(["_partition", "_offset"]));
        let by_arrival = in_order_of(&rows, &["_ingested_at"])?;
        let ends = [0, rows.num_rows() - 1].map(|row| distinct_texts(&by_arrival.slice(row, 1), &["_ingested_at"], 1));
        let series = object.series_columns().into_iter().map(|it| object.properties[it].name.as_str());
        let series = Vec::from_iter(series.filter(|name| !name.starts_with('_')));
        let writer = self.writers.iter().map(|(spec, _)| spec).find(|spec| spec.stream() == stream);
        let mut step = TraceStep {
            stream: stream.to_owned(),
            pipeline: writer.map(|spec| spec.name.clone()),
            pipeline_version: writer.and_then(|spec| Some(hex::encode(&Sha256::digest(spec.sql.as_ref()?)[..4]))),
            rows: rows.num_rows() as u64,
            series: distinct_texts(&rows, &series, most)?,
            producers: distinct_texts(&rows, &["_producer"], MOST_SHOWN)?,
            contract_versions: distinct_texts(&rows, &["_contract"], MOST_SHOWN)?,
            stored: ends.into_iter().collect::<Result<Vec<_>>>()?.concat(),
            records: first_records(&in_order_of(&rows, &in_time)?, most)?,
            goes_to: self.followers(stream),
            ..TraceStep::default()
        };
        let flags = self.known.get(&format!("{}{stream}", weir_pipeline::FLAGS)).filter(|flags| flags.rows() > 0);
        if let Some((flags, keys)) = flags.zip(weir_sensor::flag_keys(object)) {
            let (own, theirs): (Vec<_>, Vec<_>) = keys.join.into_iter().unzip();
            let found = rows_like(&session.engine.sql, flags, &[renamed(&rows, &own, &theirs)?]).await?;
            let in_time = in_order_of(&found, &Vec::from_iter(theirs.iter().rev().map(String::as_str)))?;
            let declared = in_time.project(&Vec::from_iter(0..flags.definition.gate.object.properties.len()));
            (step.flag_count, step.flags) =
                (found.num_rows() as u64, first_records(&declared.context(READING)?, most)?);
        }
        self.trace.steps.push(step);
        Ok(Some(rows))
    }

    fn followers(&self, stream: &str) -> Vec<String> {
        use weir_lineage::Relation::{Attributes, Delivery};
        let (graph, node) = (self.session.own_graph(), node_of(stream));
        let flows =
            graph.flows().iter().filter(|flow| flow.source == node && matches!(flow.relation, Attributes | Delivery));
        flows.map(|flow| format!("{} {}", flow.target.kind.name(), flow.target.name)).collect()
    }
}
