//! Which rows of its inputs a pipeline's rows are made from, and the other way round. Nothing is recorded for this:
//! the SQL is run again with each input row's position carried along, narrowed to the keys and times in question.

mod likeness;
mod positions;

use arrow::array::RecordBatch;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::dataframe::DataFrame;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result as Computed;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident};
use weir_contract::Object;
use weir_core::{Error, Result};
use weir_sql::{SqlEngine, sql_error};
use weir_stream::{Snapshot, View};

use self::likeness::Likeness;
pub use self::likeness::MOST_TRACED_ROWS;
use self::positions::{FROM, columns_of, scanned, with_positions};
use crate::inputs::Inputs;
use crate::tree::{FINAL, FINAL_AT, KEY, POSITION, rows};
use crate::{Known, Spec};

pub struct Tracer<'a> {
    known: &'a Known,
    state: SessionState,
    /// Its tables have columns, and no rows yet.
    plan: LogicalPlan,
    /// The columns by which a stored row is found among those that the SQL gives.
    identity: Vec<String>,
}

fn names(names: [&str; 2]) -> Vec<String> {
    names.map(str::to_owned).into()
}

/// The columns named in `from`, under the names in `to`.
pub fn renamed(rows: &RecordBatch, from: &[String], to: &[String]) -> Result<RecordBatch> {
    let columns = rows::columns(rows, from).map_err(sql_error)?;
    let schema = rows::schema_of(to.iter().cloned().zip(columns.iter().map(|it| it.data_type().clone())));
    rows::batch(&schema, columns, rows.num_rows()).map_err(sql_error)
}

fn scan_of(name: impl Into<datafusion::common::TableReference>, snapshot: &Snapshot) -> Computed<LogicalPlanBuilder> {
    LogicalPlanBuilder::scan(name, provider_as_source(snapshot.view(View::Current).map_err(rows::own)?), None)
}

/// The stream's current rows that agree with one of these in all of its columns.
pub async fn rows_like(engine: &SqlEngine, snapshot: &Snapshot, like: &[RecordBatch]) -> Result<RecordBatch> {
    let found = async {
        let plan = scan_of("traced", snapshot)?.build()?;
        let likeness = Likeness::new(like, plan.schema())?;
        likeness.found_in(engine.frame(likeness.narrowing(plan)?), &names(POSITION)).await
    };
    found.await.map_err(sql_error)
}

/// Where the stream's current rows that meet the SQL condition lie.
pub async fn positions_where(engine: &SqlEngine, snapshot: &Snapshot, condition: &str) -> Result<RecordBatch> {
    let found = likeness::distinct(snapshot.current(engine, condition).await?, &names(POSITION), Ok).await;
    renamed(&found.map_err(sql_error)?, &names(POSITION), &names(POSITION))
}

impl<'a> Tracer<'a> {
    pub async fn new(spec: &Spec, output: &Object, known: &'a Known, engine: &SqlEngine) -> Result<Self> {
        let inputs = Inputs { spec, known, has_rows: false, opened: Default::default() };
        let (mut state, written) = crate::plan::query(&inputs, engine).await?.into_parts();
        if let Some((name, _)) = inputs.opened.into_inner().into_iter().find(|(_, is_current)| !is_current) {
            return Err(Error::invalid(format!("it reads the history or quarantine of `{name}`")));
        }
        // A part of the query may be run twice, and its sums of floats must then come out the same.
        state.config_mut().options_mut().execution.target_partitions = 1;
        let plan = state.optimize(&written).map_err(sql_error)?;
        let is_plain = |name: &&str| {
            let field = plan.schema().field_with_unqualified_name(name);
            ![KEY, FINAL, FINAL_AT].contains(name) && field.is_ok_and(|it| !it.data_type().is_nested())
        };
        let identity = match output.key_names() {
            key if key.iter().all(is_plain) => key,
            _ => output.properties.iter().map(|it| it.name.as_str()).filter(is_plain).collect(),
        };
        Ok(Self { known, state, identity: identity.into_iter().map(str::to_owned).collect(), plan })
    }

    /// For each stream that the SQL reads, the positions of the rows that these rows of the output are made from.
    pub async fn behind(&self, rows: &RecordBatch) -> Result<Vec<(String, RecordBatch)>> {
        let (like, mut found) = (renamed(rows, &self.identity, &self.identity)?, Vec::new());
        for (scan, stream) in scanned(&self.plan).into_iter().enumerate() {
            if let Some(pairs) = self.pairs(scan, &like, &names(FROM)).await.map_err(sql_error)? {
                found.push((stream, renamed(&pairs, &names(FROM), &names(POSITION))?));
            }
        }
        Ok(found)
    }

    /// What tells the output's rows that these rows of an input go into.
    pub async fn ahead(&self, stream: &str, rows: &RecordBatch) -> Result<Vec<RecordBatch>> {
        let (like, mut found) = (renamed(rows, &names(POSITION), &names(FROM))?, Vec::new());
        for (scan, _) in scanned(&self.plan).into_iter().enumerate().filter(|(_, it)| it == stream) {
            if let Some(pairs) = self.pairs(scan, &like, &self.identity).await.map_err(sql_error)? {
                found.push(renamed(&pairs, &self.identity, &self.identity)?);
            }
        }
        Ok(found)
    }

    /// Rows of the output, each beside the position of a row of one scan that it is made from.
    async fn pairs(&self, scan: usize, like: &RecordBatch, wanted: &[String]) -> Computed<Option<RecordBatch>> {
        let Some(plan) = with_positions(&self.plan, scan)? else { return Ok(None) };
        let shown = self.identity.iter().map(ident).chain(FROM.map(ident));
        let plan = LogicalPlanBuilder::from(plan).filter(ident(FROM[1]).is_not_null())?.project(shown)?.build()?;
        let likeness = Likeness::new(std::slice::from_ref(like), plan.schema())?;
        let plan = likeness::with_time_ranges(self.state.optimize(&likeness.narrowing(plan)?)?)?;
        let with_rows = plan.transform_up_with_subqueries(|node| match &node {
            LogicalPlan::TableScan(scan) if let Some(snapshot) = self.known.get(scan.table_name.table()) => {
                scan_of(scan.table_name.clone(), snapshot)?.project(columns_of(&node))?.build().map(Transformed::yes)
            }
            _ => Ok(Transformed::no(node)),
        });
        likeness.found_in(DataFrame::new(self.state.clone(), with_rows.data()?), wanted).await.map(Some)
    }
}
