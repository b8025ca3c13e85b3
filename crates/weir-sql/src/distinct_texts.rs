//! For `count(distinct text)`, DataFusion gives each group a table of 16 KB that no memory limit knows of, so a million
//! groups take 16 GB. Counting 128-bit hashes of the texts takes a few bytes a group, and those are accounted for.

use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, Decimal128Array};
use arrow::compute::cast;
use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ExprSchemable, LogicalPlan, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use xxhash_rust::xxh3::xxh3_128;

const HASH: DataType = DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0);

#[derive(Debug)]
pub(crate) struct CountHashesOfTexts;

impl OptimizerRule for CountHashesOfTexts {
    fn name(&self) -> &str {
        "count_hashes_of_texts"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        let (schema, names) = (aggregate.input.schema().clone(), NamePreserver::new(&plan));
        let hashed = |expression| match expression {
            Expr::AggregateFunction(mut call) if call.params.distinct && call.func.name() == "count" => {
                let text = match &mut call.params.args[..] {
                    [text] if text.get_type(&schema)?.is_string() => text,
                    _ => return Ok(Transformed::no(Expr::AggregateFunction(call))),
                };
                *text = ScalarUDF::from(TextHash).call(vec![text.clone()]);
                Ok(Transformed::yes(Expr::AggregateFunction(call)))
            }
            other => Ok(Transformed::no(other)),
        };
        plan.map_expressions(|expression| {
            let name = names.save(&expression);
            Ok(expression.transform_up(hashed)?.update_data(|it| name.restore(it)))
        })
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct TextHash;

impl ScalarUDFImpl for TextHash {
    fn name(&self) -> &str {
        "text_hash"
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> = LazyLock::new(|| Signature::any(1, Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(HASH)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let texts = cast(&call.args[0].to_array(call.number_rows)?, &DataType::Utf8View)?;
        let hashes = texts.as_string_view().iter().map(|text| text.map(|it| xxh3_128(it.as_bytes()) as i128));
        Ok(ColumnarValue::Array(Arc::new(hashes.collect::<Decimal128Array>().with_data_type(HASH))))
    }
}
