//! Quality rules: what is measured, and what the measurement must be.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Bound, Literal, Pattern, Schedule, SensorTest, Span};

#[derive(Debug, Clone, PartialEq)]
pub struct Rule {
    /// What reports call the rule: its `id` or `name`, or else its metric.
    pub label: String,
    pub description: Option<String>,
    /// The path of the property that the rule stands on.
    pub property: Option<String>,
    pub check: Check,
    pub threshold: Threshold,
    pub severity: Severity,
    pub dimension: Dimension,
    /// An SQL condition: only rows that meet it are judged.
    pub filter: Option<Literal>,
    /// On a stream, it is then judged over all rows at these times, and not for each window.
    pub schedule: Option<Schedule>,
    pub at: Span,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Check {
    NullValues,
    /// Counts the listed values. `None` in the list stands for null.
    MissingValues(Vec<Option<Literal>>),
    InvalidValues {
        valid: Option<Vec<Literal>>,
        pattern: Option<Pattern>,
    },
    /// Counts the values, or tuples, that occur more than once.
    DuplicateValues(Vec<String>),
    RowCount,
    /// A query that gives one number.
    Sql(Literal),
    ForeignKey {
        from: Vec<String>,
        to: Reference,
    },
    /// The newest time in the rule's property is at most this old.
    Freshness(Duration),
    /// Counts values outside the bounds. Unlike `logicalTypeOptions`, it can have a severity and a tolerance.
    Range {
        minimum: Option<Bound>,
        maximum: Option<Bound>,
    },
    /// Counts rows for which an SQL condition is false.
    Expression(Literal),
    Aggregate(Aggregate),
    /// Counts rows whose value steps the wrong way from the row before, among rows that agree on `per`.
    Order {
        decreasing: bool,
        strictly: bool,
        per: Vec<String>,
    },
    /// Counts values far from the rest.
    Outliers(OutlierLimit),
    /// Counts the listed values that never occur.
    Contains(Vec<Literal>),
    /// Counts the most frequent values that are not listed.
    MostCommon(Vec<Literal>),
    /// How far the values' distribution is from a baseline.
    Drift {
        measure: DriftMeasure,
        buckets: Buckets,
        /// One for each bucket; they sum to 1.
        weights: Vec<f64>,
    },
    /// How far the row count, or the sum of the rule's property, is from that of another object.
    Reconcile {
        with: Reference,
    },
    /// Counts the data's columns that are absent, extra or, if `ordered`, out of place.
    Columns {
        names: Vec<String>,
        ordered: bool,
    },
    ColumnCount,
    Sensor(SensorTest),
    /// Weir cannot judge this rule, for the reason given. It is reported, and never as a pass.
    Unchecked(String),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Aggregate {
    Min,
    Max,
    Mean,
    Sum,
    /// Of a sample, with n - 1.
    Stddev,
    /// Exact, and interpolated between neighbours.
    Quantile(f64),
    Count,
    DistinctCount,
    /// Distinct values over non-null values, from 0 to 1.
    DistinctShare,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum OutlierLimit {
    /// Standard deviations from the mean; a value this far or further is an outlier.
    ZScore(f64),
    /// Interquartile ranges beyond the quartiles.
    Iqr(f64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum DriftMeasure {
    PopulationStability,
    KullbackLeibler,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Buckets {
    Values(Vec<Literal>),
    /// Rising edges; n edges make n - 1 buckets, each holding its lower edge, and the last its upper too.
    Edges(Vec<f64>),
}

impl Check {
    /// Whether the measurement counts something wrong, so that `mustBe: 0` goes without saying.
    pub fn is_best_at_zero(&self) -> bool {
        !matches!(self, Self::RowCount | Self::Sql(_) | Self::Aggregate(_) | Self::Drift { .. } | Self::ColumnCount)
    }
}

/// Another object, and some of its properties.
#[derive(Debug, Clone, PartialEq)]
pub struct Reference {
    /// Another contract's file, relative to this one.
    pub file: Option<String>,
    /// A name or, in another file, a name or an id.
    pub object: String,
    pub properties: Vec<String>,
}

impl Reference {
    /// `object`, or `file#object`.
    pub(crate) fn to_object(text: &str) -> Self {
        let (file, object) = text.split_once('#').map_or((None, text), |(file, object)| (Some(file), object));
        Self { file: file.map(str::to_owned), object: object.to_owned(), properties: Vec::new() }
    }

    pub(crate) fn in_file(&self, path: &str) -> String {
        self.file.as_ref().map_or_else(|| path.to_owned(), |file| format!("{file}#{path}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Threshold {
    pub comparison: Comparison,
    /// Compare the count as a percentage of all rows.
    pub percent: bool,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Comparison {
    Is(f64),
    IsNot(f64),
    Above(f64),
    AtLeast(f64),
    Below(f64),
    AtMost(f64),
    Between(f64, f64),
    NotBetween(f64, f64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Warning,
    Error,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Dimension {
    Accuracy,
    Completeness,
    Consistency,
    Timeliness,
    Uniqueness,
    Validity,
}

impl Rule {
    /// A rule that no row may break, for what a contract states outside `quality`.
    pub fn implied(label: &str, check: Check, dimension: Dimension, at: Span) -> Self {
        Self {
            label: label.to_owned(),
            description: None,
            property: None,
            check,
            threshold: Threshold::NONE_ALLOWED,
            severity: Severity::Error,
            dimension,
            filter: None,
            schedule: None,
            at,
        }
    }
}

impl Dimension {
    pub const ALL: [Self; 6] =
        [Self::Accuracy, Self::Completeness, Self::Consistency, Self::Timeliness, Self::Uniqueness, Self::Validity];

    pub fn name(self) -> &'static str {
        match self {
            Self::Accuracy => "accuracy",
            Self::Completeness => "completeness",
            Self::Consistency => "consistency",
            Self::Timeliness => "timeliness",
            Self::Uniqueness => "uniqueness",
            Self::Validity => "validity",
        }
    }
}

impl Threshold {
    pub const NONE_ALLOWED: Self = Self { comparison: Comparison::Is(0.0), percent: false };

    /// Whether a single offending row breaks the rule, so that the row itself can be turned away.
    pub fn allows_none(self) -> bool {
        match self.comparison {
            Comparison::Is(0.0) | Comparison::AtMost(0.0) => true,
            Comparison::Below(limit) => !self.percent && limit > 0.0 && limit <= 1.0,
            Comparison::AtMost(limit) => !self.percent && limit > 0.0 && limit < 1.0,
            _ => false,
        }
    }
}

impl Comparison {
    /// NaN meets no comparison.
    pub fn holds(self, value: f64) -> bool {
        !value.is_nan()
            && match self {
                Self::Is(limit) => value == limit,
                Self::IsNot(limit) => value != limit,
                Self::Above(limit) => value > limit,
                Self::AtLeast(limit) => value >= limit,
                Self::Below(limit) => value < limit,
                Self::AtMost(limit) => value <= limit,
                Self::Between(low, high) => (low..=high).contains(&value),
                Self::NotBetween(low, high) => !(low..=high).contains(&value),
            }
    }
}

impl fmt::Display for Threshold {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = if self.percent { "%" } else { "" };
        match self.comparison {
            Comparison::Is(limit) => write!(f, "must be {limit}{unit}"),
            Comparison::IsNot(limit) => write!(f, "must not be {limit}{unit}"),
            Comparison::Above(limit) => write!(f, "must be above {limit}{unit}"),
            Comparison::AtLeast(limit) => write!(f, "must be at least {limit}{unit}"),
            Comparison::Below(limit) => write!(f, "must be below {limit}{unit}"),
            Comparison::AtMost(limit) => write!(f, "must be at most {limit}{unit}"),
            Comparison::Between(low, high) => write!(f, "must be between {low}{unit} and {high}{unit}"),
            Comparison::NotBetween(low, high) => write!(f, "must not be between {low}{unit} and {high}{unit}"),
        }
    }
}
