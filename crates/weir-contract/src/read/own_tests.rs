//! The `implementation` of rules with `engine: weir`.

use super::fields::{Reader, Unknown};
use super::property::BOUND_KEYS;
use super::quality::{OPERATORS, number};
use crate::yaml::Node;
use crate::{Aggregate, Buckets, Check, DriftMeasure, Level, OutlierLimit, Reference, Sensor};

/// Each test, whether it must stand on a property, the arguments it needs and those it may have.
const TESTS: [(&str, bool, &str, &str); 19] = [
    ("range", true, "", BOUND_KEYS),
    ("expression", false, "condition", ""),
    ("min", true, "", ""),
    ("max", true, "", ""),
    ("mean", true, "", ""),
    ("median", true, "", ""),
    ("sum", true, "", ""),
    ("stddev", true, "", ""),
    ("quantile", true, "quantile", ""),
    ("count", true, "", ""),
    ("distinctCount", true, "", ""),
    ("distinctShare", true, "", ""),
    ("order", true, "", "direction strictly per"),
    ("outliers", true, "", "zScore iqr"),
    ("contains", true, "values", ""),
    ("mostCommon", true, "values", ""),
    ("drift", true, "weights", "values edges measure"),
    ("reconcile", false, "with", "property"),
    ("columns", false, "", "names ordered"),
];

impl Reader {
    pub(super) fn own_test(&mut self, node: &Node, on_property: bool) -> Option<(&'static str, Check)> {
        self.require(node, "a Weir rule's `implementation`", "test", Level::Error);
        let test =
            self.choice(node, "test", &[&TESTS.map(|(name, ..)| name)[..], &Sensor::ALL.map(Sensor::name)].concat())?;
        if let Some(sensor) = Sensor::named(test) {
            return Some((test, self.sensor_test(node, sensor)));
        }
        let (_, needs_property, needed, optional) = TESTS.into_iter().find(|(name, ..)| *name == test)?;
        let what = format!("`{test}`");
        self.keys(node, &what, &format!("test where unit {needed} {optional} {OPERATORS}"), Unknown::Refused);
        self.require(node, &what, needed, Level::Error);
        if needs_property && !on_property {
            self.error(node.at, format!("{what} belongs on a property"));
        }
        let check = match test {
            "range" => self.range(node),
            "expression" => self.literal(node, "condition").map(Check::Expression),
            "min" => Some(Check::Aggregate(Aggregate::Min)),
            "max" => Some(Check::Aggregate(Aggregate::Max)),
            "mean" => Some(Check::Aggregate(Aggregate::Mean)),
            "median" => Some(Check::Aggregate(Aggregate::Quantile(0.5))),
            "sum" => Some(Check::Aggregate(Aggregate::Sum)),
            "stddev" => Some(Check::Aggregate(Aggregate::Stddev)),
            "count" => Some(Check::Aggregate(Aggregate::Count)),
            "distinctCount" => Some(Check::Aggregate(Aggregate::DistinctCount)),
            "distinctShare" => Some(Check::Aggregate(Aggregate::DistinctShare)),
            "quantile" => self
                .converted(node, "quantile", "from 0 to 1", |it| number(it).filter(|it| (0.0..=1.0).contains(it)))
                .map(|share| Check::Aggregate(Aggregate::Quantile(share))),
            "order" => Some(Check::Order {
                decreasing: self.choice(node, "direction", &["increasing", "decreasing"]) == Some("decreasing"),
                strictly: self.flag(node, "strictly").unwrap_or(false),
                per: self.texts(node, "per"),
            }),
            "outliers" => self.outliers(node),
            "contains" => Some(Check::Contains(self.literals(node, "values"))),
            "mostCommon" => Some(Check::MostCommon(self.literals(node, "values"))),
            "drift" => self.drift(node),
            "reconcile" => self.reconcile(node, on_property),
            _ if node.get("names").is_none() => Some(Check::ColumnCount),
            _ => Some(Check::Columns {
                names: self.texts(node, "names"),
                ordered: self.flag(node, "ordered").unwrap_or(false),
            }),
        };
        if check.is_none() && self.diagnostics.iter().all(|diagnostic| diagnostic.level < Level::Error) {
            self.error(node.at, format!("{what} has an empty argument"));
        }
        Some((test, check?))
    }

    fn range(&mut self, node: &Node) -> Option<Check> {
        let (minimum, maximum) = self.bounds(node);
        if minimum.is_none() && maximum.is_none() {
            self.error(node.at, "`range` needs `minimum` or `maximum`");
        }
        Some(Check::Range { minimum, maximum })
    }

    fn outliers(&mut self, node: &Node) -> Option<Check> {
        let mut limit = |key| self.converted(node, key, "a number above 0", |it| number(it).filter(|it| *it > 0.0));
        Some(Check::Outliers(match (limit("zScore"), limit("iqr")) {
            (Some(deviations), None) => OutlierLimit::ZScore(deviations),
            (None, ranges) => OutlierLimit::Iqr(ranges.unwrap_or(1.5)),
            (Some(_), Some(_)) => {
                self.error(node.at, "give `zScore` or `iqr`, not both");
                return None;
            }
        }))
    }

    fn drift(&mut self, node: &Node) -> Option<Check> {
        let mut numbers = |key| self.texts(node, key).iter().map(|it| number(it)).collect::<Option<Vec<_>>>();
        let (weights, edges) = (numbers("weights").unwrap_or_default(), numbers("edges").unwrap_or_default());
        let values = self.literals(node, "values");
        let total: f64 = weights.iter().sum();
        let buckets = if total <= 0.0 || weights.iter().any(|weight| *weight < 0.0) {
            None
        } else if edges.is_empty() && values.len() == weights.len() {
            Some(Buckets::Values(values))
        } else {
            let fits = values.is_empty() && edges.len() == weights.len() + 1 && edges.is_sorted_by(|a, b| a < b);
            fits.then_some(Buckets::Edges(edges))
        };
        if buckets.is_none() {
            self.error(
                node.at,
                "`drift` needs `weights` of 0 or more: one for each of `values`, or between rising `edges`",
            );
        }
        let measure = match self.choice(node, "measure", &["psi", "kl"]) {
            Some("kl") => DriftMeasure::KullbackLeibler,
            _ => DriftMeasure::PopulationStability,
        };
        Some(Check::Drift {
            measure,
            buckets: buckets?,
            weights: weights.iter().map(|weight| weight / total).collect(),
        })
    }

    fn reconcile(&mut self, node: &Node, on_property: bool) -> Option<Check> {
        let with = Reference::to_object(&self.text(node, "with")?);
        let properties = self.texts(node, "property");
        if properties.len() != usize::from(on_property) {
            self.error(
                node.at,
                "`reconcile` on a property compares sums and needs `property`; on an object, row counts",
            );
        }
        Some(Check::Reconcile { with: Reference { properties, ..with } })
    }
}
