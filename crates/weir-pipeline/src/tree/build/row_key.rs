//! One text that stands for the values of several columns, for rows whose own key cannot be a stream's.

use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::logical_expr::*;

use crate::tree::rows;

#[derive(Debug, PartialEq, Eq, Hash)]
struct RowKey(Signature);

pub(super) fn call(parts: impl Iterator<Item = Expr>) -> Expr {
    let any = Signature::one_of(vec![TypeSignature::Nullary, TypeSignature::VariadicAny], Volatility::Immutable);
    ScalarUDF::from(RowKey(any)).call(parts.collect())
}

impl ScalarUDFImpl for RowKey {
    fn name(&self) -> &str {
        "row_key"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Utf8View)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let parts = call.args.iter().map(|part| part.to_array(call.number_rows)).collect::<Result<Vec<_>>>()?;
        Ok(ColumnarValue::Array(rows::key_texts(rows::hashes(&parts, call.number_rows)?)))
    }
}
