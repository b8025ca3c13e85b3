//! Statistics of each column over all of the data, in bounded memory.

mod column;
mod counts;
mod spread;
mod text;

use serde::Serialize;
use weir_contract::Object;
use weir_core::Result;

use self::column::Tally;
use crate::data;

/// How many values are kept for counting and for quantiles, over all columns.
const MOST_KEPT: usize = 2 << 20;
const MOST_KEPT_PER_COLUMN: usize = 100_000;

/// Its `Display` is the report for a terminal.
#[derive(Debug, Serialize)]
pub struct Profile {
    pub object: String,
    pub rows: u64,
    /// Records that cannot be cut into cells. They are in `rows`, and in no column's figures.
    pub malformed_rows: u64,
    /// Nested properties follow their parent.
    pub columns: Vec<ColumnProfile>,
}

#[derive(Debug, Default, Serialize)]
pub struct ColumnProfile {
    pub name: String,
    #[serde(rename = "type")]
    pub data_type: String,
    pub unit: Option<String>,
    pub sensitive: bool,
    pub values: u64,
    pub nulls: u64,
    /// Cells that are not of the type.
    pub faults: u64,
    /// NaN and the infinities. They are in `values`, and in no other figure.
    pub not_finite: u64,
    pub distinct: Option<u64>,
    #[serde(flatten)]
    pub figures: Figures,
    /// The names of the figures that are estimates.
    pub estimated: Vec<&'static str>,
}

/// What tells of the values themselves, and so is empty for a sensitive property.
#[derive(Debug, Default, Serialize)]
pub struct Figures {
    pub min: Option<serde_json::Value>,
    pub max: Option<serde_json::Value>,
    pub mean: Option<f64>,
    /// Of a sample, with n - 1.
    pub stddev: Option<f64>,
    pub quartiles: Option<[serde_json::Value; 3]>,
    pub commonest: Vec<Common>,
    pub lengths: Option<Lengths>,
    pub histogram: Vec<Bin>,
}

#[derive(Debug, Serialize)]
pub struct Common {
    pub value: serde_json::Value,
    pub count: u64,
}

/// Characters of a string, or items of an array or a map.
#[derive(Debug, Serialize)]
pub struct Lengths {
    pub min: u64,
    pub max: u64,
    pub mean: f64,
}

/// Holds its lower edge, and the last its upper too.
#[derive(Debug, Serialize)]
pub struct Bin {
    pub from: serde_json::Value,
    pub to: serde_json::Value,
    pub count: u64,
}

pub fn profile(object: &Object, data: &[data::Data]) -> Result<Profile> {
    let decoder = data::decoder(object)?;
    let most_kept = (MOST_KEPT / object.paths().len().max(1)).clamp(1000, MOST_KEPT_PER_COLUMN);
    let tallies =
        object.properties.iter().map(|property| Tally::new(property.name.clone(), property, false, most_kept));
    let mut tallies = tallies.collect::<Result<Vec<_>>>()?;
    let (mut rows, mut malformed_rows, mut faults) = (0, 0, foldhash::HashMap::default());
    for data in data {
        data.each_chunk(&decoder, None, |chunk| {
            let decoded = decoder.decode(chunk)?;
            rows += decoded.rows() as u64;
            for fault in &decoded.faults {
                *fault.path.clone().map_or(&mut malformed_rows, |path| faults.entry(path).or_insert(0)) += 1;
            }
            tallies.iter_mut().zip(decoded.batch.columns()).try_for_each(|(tally, array)| tally.take(array))
        })?;
    }
    let mut columns = Vec::new();
    tallies.into_iter().try_for_each(|tally| tally.finish(malformed_rows, &mut columns))?;
    for column in &mut columns {
        column.faults = faults.get(column.name.as_str()).copied().unwrap_or(0);
        column.nulls = column.nulls.saturating_sub(column.faults);
    }
    Ok(Profile { object: object.name.clone(), rows, malformed_rows, columns })
}
