//! Flags as rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray};
use arrow::compute::cast;
use weir_contract::Object;
use weir_core::{Context, Result};
use weir_sql::FlagKeys;

use crate::{Flag, Sensors};

const LISTING: &str = "listing flags";
const OWN_COLUMNS: [&str; 8] = ["row", "file", "property", "test", "flag", "value", "reason", "dimension"];

/// What a series or time column is called among flags: as in its stream, unless flags have such a column themselves.
pub fn flag_column_name(property: &str) -> String {
    if OWN_COLUMNS.contains(&property.to_lowercase().as_str()) {
        format!("reading_{property}")
    } else {
        property.to_owned()
    }
}

/// The series columns, and then the time. `None` for a stream that has no flags.
pub fn reading_columns(object: &Object) -> Option<Vec<usize>> {
    let time = object.time_column().filter(|_| !object.settings.watch.is_off)?;
    Some([object.series_columns(), vec![time]].concat())
}

pub fn flag_keys(object: &Object) -> Option<FlagKeys> {
    let names = reading_columns(object)?.into_iter().map(|column| &object.properties[column].name);
    Some(FlagKeys {
        join: names.map(|name| (name.clone(), flag_column_name(name))).collect(),
        properties: object.properties.iter().map(|property| property.name.clone()).collect(),
    })
}

impl Sensors {
    /// The series columns and the time, then `property`, `test`, `flag`, `value`, `reason` and `dimension`.
    pub fn rows_of(&self, flags: &[Flag]) -> Result<RecordBatch> {
        let (plan, mut columns) = (&self.plan, Vec::new());
        let texts = |text: &dyn for<'a> Fn(&'a Self, &'a Flag) -> &'a str| -> ArrayRef {
            Arc::new(StringViewArray::from_iter_values(flags.iter().map(|flag| text(self, flag))))
        };
        for (place, field) in plan.series.iter().map(|column| plan.schema.field(*column)).enumerate() {
            let parts = texts(&|it, flag| &it.memory.series[flag.series as usize].parts[place]);
            columns.push((flag_column_name(field.name()), cast(&parts, field.data_type()).unwrap_or(parts)));
        }
        let times =
            TimestampMicrosecondArray::from_iter_values(flags.iter().map(|flag| flag.time)).with_timezone("UTC");
        columns.push((flag_column_name(&plan.time.name), Arc::new(times)));
        let own = [
            ("property", texts(&|it, flag| &it.plan.object.properties[flag.column].name)),
            ("test", texts(&|_, flag| flag.sensor.name())),
            ("flag", texts(&|_, flag| flag.grade.name())),
            ("value", Arc::new(flags.iter().map(|flag| flag.value).collect::<Float64Array>())),
            ("reason", texts(&|_, flag| &flag.reason)),
            ("dimension", texts(&|_, flag| flag.sensor.dimension().name())),
        ];
        columns.extend(own.map(|(name, column)| (name.to_owned(), column)));
        RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, it)| (name, it, true)))
            .context(LISTING)
    }
}
