//! A batch of records, as the columns that the tests read.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, StringViewArray, new_null_array};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use weir_core::{Context, Result};
use weir_format::{series_names, timestamp_type};

use crate::Plan;

const READING: &str = "reading a batch for its sensor tests";

/// When records reached Weir.
pub enum Arrived {
    At(i64),
    /// The name of a column of the batch.
    In(&'static str),
}

pub(crate) struct Readings {
    /// With the object's properties in order. Those that no test reads may be null.
    pub batch: RecordBatch,
    pub names: StringViewArray,
    pub times: Int64Array,
    pub arrivals: Int64Array,
    /// In the order of `Plan::numbers`.
    pub numbers: Vec<ScalarBuffer<f64>>,
    /// For each of `Plan::filters`.
    pub applies: Vec<BooleanBuffer>,
    pub rests: Option<BooleanBuffer>,
    /// What to call each record in its flags. Empty where they need no number.
    pub rows: Vec<u64>,
}

pub fn micros(times: &dyn Array) -> Result<Int64Array> {
    let micros = cast(times, &timestamp_type()).and_then(|times| cast(&times, &DataType::Int64));
    Ok(micros.context(READING)?.as_primitive::<Int64Type>().clone())
}

pub(crate) fn floats(numbers: &ArrayRef) -> Result<ScalarBuffer<f64>> {
    let floats = cast(numbers, &DataType::Float64).context(READING)?;
    Ok(match floats.as_primitive::<Float64Type>() {
        floats if floats.null_count() == 0 => floats.values().clone(),
        floats => floats.iter().map(|number| number.unwrap_or(f64::NAN)).collect(),
    })
}

/// The rows for which a condition is known to be so.
pub(crate) fn rows_where(answers: &BooleanArray, wanted: bool) -> BooleanBuffer {
    let matching = if wanted { answers.values().clone() } else { !answers.values() };
    answers.nulls().map_or(matching.clone(), |known| &matching & known.inner())
}

impl Readings {
    pub fn new(plan: &Plan, given: &RecordBatch, rows: Vec<u64>, arrived: &Arrived) -> Result<Self> {
        let columns = plan.schema.fields().iter().enumerate().map(|(place, field)| {
            // Looking each name up would take a wide table's square.
            let in_place = given.schema_ref().fields().get(place).filter(|it| it.name() == field.name());
            let column = in_place.map(|_| given.column(place)).or_else(|| given.column_by_name(field.name()));
            column.cloned().unwrap_or_else(|| new_null_array(field.data_type(), given.num_rows()))
        });
        let batch = RecordBatch::try_new(plan.schema.clone(), columns.collect()).context(READING)?;
        let applies = plan.filters.iter().map(|it| Ok(rows_where(&it.evaluate_each(&batch, false)?, true)));
        let rests = plan.active.as_ref().map(|it| it.evaluate_each(&batch, true).map(|it| rows_where(&it, false)));
        Ok(Self {
            names: series_names(&batch, &plan.series)?,
            times: micros(batch.column(plan.time.column))?,
            arrivals: match arrived {
                Arrived::At(time) => Int64Array::from_value(*time, batch.num_rows()),
                Arrived::In(name) => micros(given.column(given.schema_ref().index_of(name).context(READING)?))?,
            },
            numbers: plan.numbers.iter().map(|column| floats(batch.column(*column))).collect::<Result<_>>()?,
            applies: applies.collect::<Result<_>>()?,
            rests: rests.transpose()?,
            rows,
            batch,
        })
    }
}
