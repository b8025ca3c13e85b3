//! DataFusion's `date_bin`, but keeping its time's type: that one makes nanoseconds of any time with a named zone.

use std::sync::{Arc, LazyLock};

use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::Result;
use datafusion::functions::datetime::date_bin;
use datafusion::logical_expr::sort_properties::{ExprProperties, SortProperties};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature};

use super::arguments::*;

static GENERAL: LazyLock<Arc<ScalarUDF>> = LazyLock::new(date_bin);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct DateBin;

impl ScalarUDFImpl for DateBin {
    fn name(&self) -> &str {
        GENERAL.name()
    }

    fn signature(&self) -> &Signature {
        &SIGNATURE
    }

    fn coerce_types(&self, given: &[DataType]) -> Result<Vec<DataType>> {
        let fields: Vec<_> = given.iter().map(|given| Arc::new(Field::new("", given.clone(), true))).collect();
        let mut types: Vec<_> = fields_with_udf(&fields, &**GENERAL)?.iter().map(|it| it.data_type().clone()).collect();
        if let DataType::Timestamp(_, zone) = &given[1] {
            types[1] = given[1].clone();
            types[2..].fill(DataType::Timestamp(TimeUnit::Nanosecond, zone.clone()));
        }
        Ok(types)
    }

    fn return_type(&self, given: &[DataType]) -> Result<DataType> {
        GENERAL.inner().return_type(given)
    }

    fn output_ordering(&self, inputs: &[ExprProperties]) -> Result<SortProperties> {
        GENERAL.output_ordering(inputs)
    }

    /// The usual case stays in microseconds, which is faster and reaches beyond the year 2262.
    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if let [size, time] = &call.args[..]
            && time.data_type() == time_type()
            && let Ok(size) = interval_micros("size", constant(size))
        {
            let instants = time.to_array(call.number_rows)?;
            let starts = times(&instants).unary(|time| time.saturating_sub(time.rem_euclid(size)));
            return Ok(ColumnarValue::Array(time_array(starts)));
        }
        GENERAL.inner().invoke_with_args(call)
    }
}
