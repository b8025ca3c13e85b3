//! What the tests found.

use weir_contract::Sensor;

/// QARTOD's flags. A reading with none of these is good.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    Unknown,
    Missing,
    Suspect,
    Fail,
}

impl Grade {
    pub fn name(self) -> &'static str {
        ["unknown", "missing", "suspect", "fail"][self as usize]
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Flag {
    pub(crate) series: u32,
    pub time: i64,
    /// The number that the caller gave the record.
    pub row: u64,
    /// The property's place in the object.
    pub column: usize,
    pub sensor: Sensor,
    pub grade: Grade,
    pub value: Option<f64>,
    pub reason: String,
}

/// A fault that someone should see to: more than a stray flag. It is told when it starts, and again when it is over.
#[derive(Debug, Clone, PartialEq)]
pub struct Trouble {
    pub series: String,
    pub property: Option<String>,
    /// The test that showed it first, or why the series' records are rejected.
    pub test: String,
    pub since: i64,
    pub until: Option<i64>,
    pub reason: String,
    /// The series' period in microseconds, or 0 if it has none.
    pub period: i64,
}

#[derive(Debug, Default)]
pub struct Findings {
    pub flags: Vec<Flag>,
    pub troubles: Vec<Trouble>,
    /// Times at which some machine was at rest.
    pub rests: Vec<i64>,
}
