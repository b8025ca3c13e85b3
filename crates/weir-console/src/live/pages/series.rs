//! A stream's series and time, in SQL over its records or its flags.

use weir_contract::{Object, Type};
use weir_core::{Error, Result};
use weir_format::SERIES_SEPARATOR;
use weir_sql::{quote_name, quote_text};

pub struct SeriesTable {
    pub table: String,
    /// Expressions for a row's time, and the name of its series.
    pub time: String,
    pub series: String,
}

/// A stream with no `series` is one, which has no name.
pub fn title<'a>(series: &'a str, stream: &'a str) -> &'a str {
    if series.is_empty() { stream } else { series }
}

impl SeriesTable {
    pub fn records(object: &Object) -> Result<Self> {
        Self::new(object, "", str::to_owned)
    }

    pub fn flags(object: &Object) -> Result<Self> {
        Self::new(object, "flags.", weir_sensor::flag_column_name)
    }

    fn new(object: &Object, schema: &str, column_name: fn(&str) -> String) -> Result<Self> {
        let columns = weir_sensor::reading_columns(object).unwrap_or_default();
        let Some((time, series)) = columns.split_last() else {
            return Err(Error::invalid(format!("`{}` has no devices", object.name))
                .hint("they are the `series` of a monitored stream whose contract names its `time`"));
        };
        let as_type = |column: &usize, wanted: Type, sql_type: &str| {
            let (property, name) =
                (&object.properties[*column], quote_name(&column_name(&object.properties[*column].name)));
            if property.data_type == wanted { name } else { format!("cast({name} as {sql_type})") }
        };
        let parts = series.iter().map(|column| as_type(column, Type::String, "varchar"));
        Ok(Self {
            table: format!("{schema}{}", quote_name(&object.name)),
            time: as_type(time, Type::Timestamp, "timestamp"),
            series: parts
                .reduce(|all, next| format!("{all} || {} || {next}", quote_text(SERIES_SEPARATOR)))
                .unwrap_or("''".to_owned()),
        })
    }
}
