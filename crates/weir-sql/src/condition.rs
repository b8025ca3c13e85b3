//! An SQL condition on the rows of one batch.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, Volatility};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::sqlparser::ast::ExprWithAlias;
use weir_core::{Error, Result};

use crate::names::Respeller;
use crate::{engine, sql_error, statement};

static STATE: LazyLock<SessionState> = LazyLock::new(|| engine::session_builder(Arc::default()).build());

pub struct Condition {
    columns: Vec<String>,
    /// Prepares it afresh if it mentions the time. As a closure, it also keeps DataFusion's `Expr` out of this type:
    /// the compiler would prove all of that `Send` again in each async trait method that can reach a stream.
    prepared: Box<dyn Fn() -> Result<Arc<dyn PhysicalExpr>> + Send + Sync>,
}

impl std::fmt::Debug for Condition {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a condition on {:?}", self.columns)
    }
}

impl Condition {
    pub fn new(sql: &str, schema: &SchemaRef) -> Result<Self> {
        let (mut expr, mut respeller) = (statement::expression(sql)?, Respeller::default());
        respeller.add_table("", schema.fields());
        respeller.respell(&mut expr);
        let schema = DFSchema::try_from(schema.clone()).map_err(sql_error)?;
        let logical =
            STATE.create_logical_expr_from_sql_expr(ExprWithAlias { expr, alias: None }, &schema).map_err(sql_error)?;
        if logical.get_type(&schema).map_err(sql_error)? != DataType::Boolean {
            return Err(Error::invalid("this is not a condition: it must be true or false for each row"));
        }
        let changes = |it: &Expr| matches!(it, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable);
        let changes_with_time = logical.exists(|it| Ok(changes(it))).map_err(sql_error)?;
        let columns = logical.column_refs().into_iter().map(|column| column.name.clone()).collect();
        let first = prepare(&logical, &schema)?;
        let prepared = move || if changes_with_time { prepare(&logical, &schema) } else { Ok(first.clone()) };
        Ok(Self { columns, prepared: Box::new(prepared) })
    }

    /// The names of the columns that the condition reads.
    pub fn columns(&self) -> Vec<&str> {
        self.columns.iter().map(String::as_str).collect()
    }

    /// True, false or null for each row. Fails if it cannot be worked out for any one of them.
    pub fn evaluate(&self, batch: &RecordBatch) -> Result<BooleanArray> {
        evaluate(&*(self.prepared)()?, batch)
    }

    /// As `evaluate`, but a row that fails, as by dividing by zero, gives `on_error` and leaves the others alone.
    pub fn evaluate_each(&self, batch: &RecordBatch, on_error: bool) -> Result<BooleanArray> {
        fn halving(condition: &dyn PhysicalExpr, batch: &RecordBatch, on_error: bool, out: &mut Vec<Option<bool>>) {
            match (evaluate(condition, batch), batch.num_rows()) {
                (Ok(answers), _) => out.extend(&answers),
                (Err(_), rows @ (0 | 1)) => out.extend(std::iter::repeat_n(Some(on_error), rows)),
                (Err(_), rows) => {
                    halving(condition, &batch.slice(0, rows / 2), on_error, out);
                    halving(condition, &batch.slice(rows / 2, rows - rows / 2), on_error, out);
                }
            }
        }
        let condition = (self.prepared)()?;
        evaluate(&*condition, batch).or_else(|_| {
            let mut answers = Vec::with_capacity(batch.num_rows());
            halving(&*condition, batch, on_error, &mut answers);
            Ok(answers.into())
        })
    }
}

fn prepare(condition: &Expr, schema: &DFSchema) -> Result<Arc<dyn PhysicalExpr>> {
    let mut state = STATE.clone();
    state.mark_start_execution();
    let simplified = engine::simplify(&state, condition.clone(), schema).map_err(sql_error)?;
    state.create_physical_expr(simplified, schema).map_err(sql_error)
}

fn evaluate(condition: &dyn PhysicalExpr, batch: &RecordBatch) -> Result<BooleanArray> {
    let answers = condition.evaluate(batch).and_then(|value| value.into_array(batch.num_rows())).map_err(sql_error)?;
    answers.as_boolean_opt().cloned().ok_or_else(|| Error::invalid("this is not a condition"))
}
