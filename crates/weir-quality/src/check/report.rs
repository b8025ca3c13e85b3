//! What a check found. Its JSON form is part of Weir's interface.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_contract::{Contract, Dimension, Severity};
use weir_core::clock;

use super::Tally;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    #[default]
    Pass,
    Warn,
    Fail,
    /// A rule could not run.
    Error,
}

impl Verdict {
    pub fn of(holds: bool, severity: Severity) -> Self {
        match (holds, severity) {
            (true, _) => Self::Pass,
            (false, Severity::Warning) => Self::Warn,
            (false, Severity::Error) => Self::Fail,
        }
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub verdict: Verdict,
    pub rows: u64,
    /// The rows that a stream would not accept: `quarantined` and `duplicates` together.
    pub bad_rows: u64,
    pub accepted: u64,
    pub quarantined: u64,
    pub duplicates: u64,
    pub rules: Vec<RuleReport>,
    pub scores: Scores,
    pub objects: Vec<ObjectReport>,
    pub notices: Vec<String>,
    pub contract: ContractReport,
    /// The files and tables that were checked.
    pub inputs: Vec<String>,
    /// RFC 3339, in UTC.
    pub checked_at: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ContractReport {
    /// Its `name`, or else its `id`.
    pub name: String,
    pub version: String,
    pub file: String,
    pub owner: Option<String>,
}

impl From<&Contract> for ContractReport {
    fn from(contract: &Contract) -> Self {
        Self {
            name: contract.name.as_ref().unwrap_or(&contract.id).clone(),
            version: contract.version.clone(),
            file: contract.document.name.clone(),
            owner: contract.owner.clone(),
        }
    }
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct ObjectReport {
    pub name: String,
    pub rows: u64,
    pub bad_rows: u64,
    pub absent_columns: Vec<String>,
    /// Schema drift: what the data has and the contract does not.
    pub undeclared_columns: Vec<String>,
    pub scores: Scores,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RuleReport {
    pub object: String,
    pub property: Option<String>,
    pub rule: String,
    pub dimension: Dimension,
    pub severity: Severity,
    pub verdict: Verdict,
    /// False if Weir could not judge the rule, which is then never a pass.
    pub checked: bool,
    pub violations: u64,
    /// For a rule with an operator, the number that was compared.
    pub measured: Option<f64>,
    /// What was found, in plain words.
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    pub samples: Vec<Sample>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// Among the file's data rows, from 1.
    pub row: u64,
    /// Named where the object has several files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// As it was written if it could not be read, and else as it was read. Null also for a sensitive property.
    pub value: Option<String>,
    pub message: String,
}

/// The cells, or rows, that a dimension was measured on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Share {
    pub bad: u64,
    pub all: u64,
}

/// From 0 to 1; `None` for a dimension that no rule measured.
pub type Scores = BTreeMap<Dimension, Option<f64>>;

impl Share {
    pub fn scores(shares: &BTreeMap<Dimension, Self>) -> Scores {
        let score = |share: &Self| (share.all > 0).then(|| 1.0 - share.bad.min(share.all) as f64 / share.all as f64);
        Dimension::ALL.map(|dimension| (dimension, shares.get(&dimension).and_then(score))).into()
    }
}

impl Report {
    pub(super) fn of(tallies: Vec<Tally>) -> Self {
        let mut report = Self { checked_at: clock::to_rfc3339(clock::now_micros()), ..Self::default() };
        let mut shares: BTreeMap<Dimension, Share> = BTreeMap::new();
        for tally in tallies {
            for (dimension, share) in tally.finish(&mut report) {
                let total = shares.entry(dimension).or_default();
                *total = Share { bad: total.bad + share.bad.min(share.all), all: total.all + share.all };
            }
        }
        report.scores = Share::scores(&shares);
        report.verdict = report.rules.iter().map(|rule| rule.verdict).max().unwrap_or_default();
        report
    }
}
