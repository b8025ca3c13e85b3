//! Sensor tests: rules that flag a reading, and never reject it.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Check, Dimension, Rule, Severity, Span};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Sensor {
    Missing,
    GrossRange,
    SeasonalRange,
    Spike,
    RateOfChange,
    Jump,
    Stall,
    Held,
    FlatLine,
    Attenuated,
    LevelShift,
    SlowDrift,
    Calibration,
    Position,
    Speed,
    Peers,
    Copy,
    Gap,
    Silence,
    OutOfOrder,
    Timestamp,
}

/// What an argument takes. Where a number, a period or a time is taken, so is a column of the master data.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Shape {
    /// This many, or any number of them for 0. In a pair, null leaves that end open.
    Numbers(usize),
    Period,
    Times(usize),
    Choice(&'static [&'static str]),
    /// Another property of the object.
    Property,
    /// Properties of the object, or columns of the master data.
    Names,
}

const ONE: Shape = Shape::Numbers(1);
const PAIR: Shape = Shape::Numbers(2);

impl Sensor {
    pub const ALL: [Self; 21] = {
        use Sensor::*;
        [
            Missing,
            GrossRange,
            SeasonalRange,
            Spike,
            RateOfChange,
            Jump,
            Stall,
            Held,
            FlatLine,
            Attenuated,
            LevelShift,
            SlowDrift,
            Calibration,
            Position,
            Speed,
            Peers,
            Copy,
            Gap,
            Silence,
            OutOfOrder,
            Timestamp,
        ]
    };

    pub fn name(self) -> &'static str {
        const NAMES: &str = "missing grossRange seasonalRange spike rateOfChange jump stall held flatLine \
            attenuated levelShift slowDrift calibration position speed peers copy gap silence outOfOrder timestamp";
        static SPLIT: std::sync::LazyLock<Vec<&str>> = std::sync::LazyLock::new(|| NAMES.split(' ').collect());
        SPLIT[self as usize]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|sensor| sensor.name() == name)
    }

    /// Whether it tests when a record is from, and not one of its values.
    pub fn is_about_time(self) -> bool {
        self >= Self::Gap
    }

    pub fn dimension(self) -> Dimension {
        match self {
            Self::Missing => Dimension::Completeness,
            Self::Peers | Self::Copy => Dimension::Consistency,
            _ if self.is_about_time() => Dimension::Timeliness,
            _ => Dimension::Accuracy,
        }
    }

    pub(crate) fn arguments(self) -> &'static [(&'static str, Shape)] {
        use Shape::*;
        match self {
            Self::Missing => &[("values", Numbers(0))],
            Self::GrossRange => &[("suspect", PAIR), ("fail", PAIR)],
            Self::SeasonalRange => &[
                ("suspect", PAIR),
                ("fail", PAIR),
                ("month", PAIR),
                ("week", PAIR),
                ("dayOfYear", PAIR),
                ("weekday", PAIR),
                ("hour", PAIR),
                ("dates", Times(2)),
            ],
            Self::Spike => &[("suspect", ONE), ("fail", ONE), ("method", Choice(&["average", "differential"]))],
            Self::RateOfChange => &[("suspect", ONE), ("fail", ONE), ("per", Period)],
            Self::FlatLine => &[("suspect", Period), ("fail", Period), ("tolerance", ONE)],
            Self::Attenuated => &[
                ("suspect", ONE),
                ("fail", ONE),
                ("over", Period),
                ("readings", ONE),
                ("measure", Choice(&["deviation", "range"])),
            ],
            Self::LevelShift => &[("suspect", ONE), ("fail", ONE), ("readings", ONE)],
            Self::SlowDrift => &[("suspect", ONE), ("fail", ONE), ("over", Period), ("from", ONE)],
            Self::Calibration => &[("due", Times(1)), ("last", Times(1)), ("every", Period)],
            Self::Position => &[("longitude", Property), ("within", Numbers(4)), ("suspect", ONE)],
            Self::Speed => &[("longitude", Property), ("suspect", ONE), ("fail", ONE)],
            Self::Peers => &[("by", Names), ("suspect", ONE), ("fail", ONE)],
            Self::Copy => &[("of", Property), ("by", Names), ("readings", ONE)],
            Self::Gap => &[("suspect", Period), ("fail", Period)],
            Self::Silence => &[("after", Period)],
            Self::Jump => &[("suspect", ONE)],
            Self::OutOfOrder | Self::Stall | Self::Held => &[],
            Self::Timestamp => &[("within", Times(2)), ("ahead", Period)],
        }
    }
}

/// One value of an argument.
#[derive(Debug, Clone, PartialEq)]
pub struct Term {
    pub text: String,
    /// A period is in seconds, and a time in seconds since 1970. `None` for a name.
    pub number: Option<f64>,
}

impl Term {
    /// The open end of a range.
    pub const OPEN: &str = "null";

    pub fn number(number: f64) -> Self {
        Self { text: number.to_string(), number: Some(number) }
    }

    pub fn period(period: std::time::Duration) -> Self {
        Self { text: humantime::format_duration(period).to_string(), number: Some(period.as_secs_f64()) }
    }

    pub fn name(text: &str) -> Self {
        Self { text: text.to_owned(), number: None }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct SensorTest {
    pub sensor: Sensor,
    /// A limit that is left out is learnt.
    pub arguments: Vec<(&'static str, Vec<Term>)>,
}

impl SensorTest {
    /// On no property yet.
    pub fn rule(self) -> Rule {
        let (name, dimension) = (self.sensor.name(), self.sensor.dimension());
        Rule { severity: Severity::Warning, ..Rule::implied(name, Check::Sensor(self), dimension, Span::default()) }
    }

    pub fn get(&self, argument: &str) -> &[Term] {
        self.arguments.iter().find(|(name, _)| *name == argument).map_or(&[], |(_, terms)| terms)
    }

    pub(crate) fn shaped(&self) -> impl Iterator<Item = (&'static str, Shape, &[Term])> {
        let given = self.sensor.arguments().iter().map(|(name, shape)| (*name, *shape, self.get(name)));
        given.filter(|(.., terms)| !terms.is_empty())
    }

    /// The columns of the master data that stand for its limits.
    pub fn master_columns(&self) -> impl Iterator<Item = &str> {
        let limits =
            self.shaped().filter(|(_, it, _)| matches!(it, Shape::Numbers(_) | Shape::Period | Shape::Times(_)));
        let terms = limits.flat_map(|(.., terms)| terms);
        terms.filter(|term| term.number.is_none() && term.text != Term::OPEN).map(|term| term.text.as_str())
    }
}

impl fmt::Display for SensorTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = |(name, _, terms): (_, _, &[Term])| {
            format!("{name} {}", terms.iter().map(|term| term.text.as_str()).collect::<Vec<_>>().join(" to "))
        };
        match self.shaped().map(shown).collect::<Vec<_>>().join(", ") {
            none if none.is_empty() => f.write_str("learnt"),
            all => f.write_str(&all),
        }
    }
}
