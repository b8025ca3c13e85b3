//! Rules, each in the section where ODCS keeps its kind: `quality`, `relationships` or `slaProperties`.

use std::time::Duration;

use super::tree::{Map, Yaml};
use super::{bounds, value, weir_property};
use crate::sensor::Shape;
use crate::{
    Aggregate, Buckets, Check, Comparison, Contract, Dimension, DriftMeasure, Literal, Object, OutlierLimit, Reference,
    Rule, Severity, Term, Threshold, Type,
};

impl Check {
    /// The ODCS metric or Weir test, which labels a rule that has no name.
    pub fn name(&self) -> &'static str {
        match self {
            Self::NullValues => "nullValues",
            Self::MissingValues(_) => "missingValues",
            Self::InvalidValues { .. } => "invalidValues",
            Self::DuplicateValues(_) => "duplicateValues",
            Self::RowCount => "rowCount",
            Self::Sql(_) => "sql",
            Self::ForeignKey { .. } => "foreignKey",
            Self::Freshness(_) => "freshness",
            Self::Range { .. } => "range",
            Self::Expression(_) => "expression",
            Self::Aggregate(Aggregate::Min) => "min",
            Self::Aggregate(Aggregate::Max) => "max",
            Self::Aggregate(Aggregate::Mean) => "mean",
            Self::Aggregate(Aggregate::Sum) => "sum",
            Self::Aggregate(Aggregate::Stddev) => "stddev",
            Self::Aggregate(Aggregate::Quantile(0.5)) => "median",
            Self::Aggregate(Aggregate::Quantile(_)) => "quantile",
            Self::Aggregate(Aggregate::Count) => "count",
            Self::Aggregate(Aggregate::DistinctCount) => "distinctCount",
            Self::Aggregate(Aggregate::DistinctShare) => "distinctShare",
            Self::Order { .. } => "order",
            Self::Outliers(_) => "outliers",
            Self::Contains(_) => "contains",
            Self::MostCommon(_) => "mostCommon",
            Self::Drift { .. } => "drift",
            Self::Reconcile { .. } => "reconcile",
            Self::Columns { .. } | Self::ColumnCount => "columns",
            Self::Sensor(test) => test.sensor.name(),
            Self::Unchecked(_) => "custom",
        }
    }

    /// The dimension of a rule that names none.
    pub fn usual_dimension(&self) -> Dimension {
        use Check::*;
        match self {
            NullValues | MissingValues(_) | RowCount | Contains(_) => Dimension::Completeness,
            DuplicateValues(_) => Dimension::Uniqueness,
            ForeignKey { .. } | Expression(_) | Sql(_) | Order { .. } | Reconcile { .. } => Dimension::Consistency,
            Freshness(_) => Dimension::Timeliness,
            Sensor(test) => test.sensor.dimension(),
            Aggregate(_) | Outliers(_) | Drift { .. } | MostCommon(_) => Dimension::Accuracy,
            InvalidValues { .. } | Range { .. } | Columns { .. } | ColumnCount | Unchecked(_) => Dimension::Validity,
        }
    }
}

/// The rule's entry in `quality`, unless it belongs in another section.
pub(super) fn quality(rule: &Rule, data_type: &Type) -> Option<Map> {
    let filter = || Map::default().maybe("where", rule.filter.as_ref().map(|filter| &filter.text));
    let standard = |measured: Map| measured.then(operator(rule.threshold)).then(weir_property(filter()));
    let custom = |engine: &str| Map::default().with("type", "custom").with("engine", engine);
    let body = match &rule.check {
        Check::ForeignKey { .. } | Check::Freshness(_) => return None,
        Check::Sql(query) => standard(Map::default().with("type", "sql").with("query", &query.text)),
        // The model keeps only the reason, which names the engine where the rule was written for another.
        Check::Unchecked(reason) => {
            let engine = reason.split_once("the engine `").and_then(|(_, rest)| rest.strip_suffix('`'));
            custom(engine.unwrap_or("unknown")).with("implementation", reason).then(weir_property(filter()))
        }
        Check::NullValues
        | Check::MissingValues(_)
        | Check::InvalidValues { .. }
        | Check::DuplicateValues(_)
        | Check::RowCount => standard(
            Map::default().with("metric", rule.check.name()).unless_empty("arguments", arguments(rule, data_type)),
        ),
        check => {
            let is_implied = check.is_best_at_zero() && rule.threshold == Threshold::NONE_ALLOWED;
            let test = Map::default().with("test", check.name()).then(arguments(rule, data_type)).then(filter());
            custom("weir").with("implementation", if is_implied { test } else { test.then(operator(rule.threshold)) })
        }
    };
    let dimension = if rule.dimension == Dimension::Validity { "conformity" } else { rule.dimension.name() };
    let states_warning = rule.severity == Severity::Warning && !matches!(rule.check, Check::Sensor(_));
    Some(
        Map::default()
            .maybe("name", (rule.label != rule.check.name()).then_some(&rule.label))
            .maybe("description", rule.description.as_ref())
            .then(body)
            .maybe("severity", states_warning.then_some("warning"))
            .maybe("scheduler", rule.schedule.as_ref().map(|_| "cron"))
            .maybe("schedule", rule.schedule.as_ref().map(|schedule| &schedule.cron))
            .maybe("dimension", (rule.dimension != rule.check.usual_dimension()).then_some(dimension)),
    )
}

fn arguments(rule: &Rule, data_type: &Type) -> Map {
    let values = |literals: &[Literal]| Yaml::list(literals.iter().map(|literal| value(literal, data_type)));
    let map = Map::default();
    match &rule.check {
        Check::MissingValues(markers) => {
            let marker = |it: &Option<Literal>| it.as_ref().map_or(Yaml::bare("null"), |it| value(it, data_type));
            map.with("missingValues", Yaml::list(markers.iter().map(marker)))
        }
        Check::InvalidValues { valid, pattern } => map
            .maybe("validValues", valid.as_deref().map(values))
            .maybe("pattern", pattern.as_ref().map(|pattern| pattern.as_str())),
        Check::DuplicateValues(names) if names != rule.property.as_slice() => map.with("properties", Yaml::list(names)),
        Check::Range { minimum, maximum } => bounds(minimum, maximum, data_type),
        Check::Expression(condition) => map.with("condition", &condition.text),
        Check::Aggregate(Aggregate::Quantile(share)) if *share != 0.5 => map.with("quantile", *share),
        Check::Order { decreasing, strictly, per } => map
            .with("direction", if *decreasing { "decreasing" } else { "increasing" })
            .flag("strictly", *strictly)
            .unless_empty("per", Yaml::list(per)),
        Check::Outliers(OutlierLimit::ZScore(deviations)) => map.with("zScore", *deviations),
        Check::Outliers(OutlierLimit::Iqr(ranges)) => map.with("iqr", *ranges),
        Check::Contains(listed) | Check::MostCommon(listed) => map.with("values", values(listed)),
        Check::Drift { measure, buckets, weights } => match buckets {
            Buckets::Values(listed) => map.with("values", values(listed)),
            Buckets::Edges(edges) => map.with("edges", Yaml::list(edges.iter().copied())),
        }
        .with("weights", Yaml::list(weights.iter().copied()))
        .with("measure", if *measure == DriftMeasure::KullbackLeibler { "kl" } else { "psi" }),
        Check::Reconcile { with } => {
            map.with("with", with.in_file(&with.object)).maybe("property", with.properties.first())
        }
        Check::Columns { names, ordered } => map.with("names", Yaml::list(names)).flag("ordered", *ordered),
        Check::Sensor(test) => test.shaped().fold(map, |map, (name, shape, terms)| {
            let term = |it: &Term| match it.text == Term::OPEN
                || (it.number.is_some() && matches!(shape, Shape::Numbers(_)))
            {
                true => Yaml::bare(&it.text),
                false => (&it.text).into(),
            };
            match terms {
                [only] if !matches!(shape, Shape::Numbers(0) | Shape::Names) => map.with(name, term(only)),
                _ => map.with(name, Yaml::list(terms.iter().map(term))),
            }
        }),
        _ => map,
    }
}

fn operator(threshold: Threshold) -> Map {
    let (key, limit) = match threshold.comparison {
        Comparison::Is(limit) => ("mustBe", limit.into()),
        Comparison::IsNot(limit) => ("mustNotBe", limit.into()),
        Comparison::Above(limit) => ("mustBeGreaterThan", limit.into()),
        Comparison::AtLeast(limit) => ("mustBeGreaterOrEqualTo", limit.into()),
        Comparison::Below(limit) => ("mustBeLessThan", limit.into()),
        Comparison::AtMost(limit) => ("mustBeLessOrEqualTo", limit.into()),
        Comparison::Between(low, high) => ("mustBeBetween", Yaml::list([low, high])),
        Comparison::NotBetween(low, high) => ("mustNotBeBetween", Yaml::list([low, high])),
    };
    Map::default().with(key, limit).maybe("unit", threshold.percent.then_some("percent"))
}

pub(super) fn relationship_id(rule: &Rule) -> Option<&String> {
    (matches!(rule.check, Check::ForeignKey { .. }) && rule.label != rule.check.name()).then_some(&rule.label)
}

pub(super) fn relationship(rule: &Rule, from: &[String], to: &Reference, owner: &Object, contract: &Contract) -> Map {
    let from = Reference { file: None, object: owner.name.clone(), properties: from.to_vec() };
    Map::default()
        .maybe("id", relationship_id(rule))
        .maybe("from", rule.property.is_none().then(|| key_parts(&from, contract)))
        .with("to", key_parts(to, contract))
}

fn key_parts(key: &Reference, contract: &Contract) -> Yaml {
    let is_word = |name: &str| {
        !name.starts_with(|c: char| c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    let object = contract.objects.iter().find(|object| key.file.is_none() && object.name == key.object);
    let part = |name: &String| {
        if key.file.is_none() && is_word(&key.object) && is_word(name) {
            return format!("{}.{name}", key.object);
        }
        // ODCS has no way to quote a name, so odd ones go by their ids.
        let object_id = object.and_then(|object| object.id.as_ref()).unwrap_or(&key.object);
        let id = object.and_then(|object| object.properties[object.index_of(name)?].id.as_ref()).unwrap_or(name);
        key.in_file(&format!("schema/{object_id}/properties/{id}"))
    };
    match &key.properties[..] {
        [only] => part(only).into(),
        several => Yaml::list(several.iter().map(part)),
    }
}

pub(super) fn service_levels(object: &Object) -> impl Iterator<Item = Map> {
    let level = |label: &str, age: Duration, property: Option<&String>| {
        let (count, unit) = in_largest_unit(age);
        Map::default()
            .with("property", label)
            .with("value", Yaml::bare(count))
            .with("unit", unit)
            .maybe("element", property.map(|property| format!("{}.{property}", object.name)))
    };
    let freshness = object.rules.iter().filter_map(move |rule| {
        let Check::Freshness(age) = rule.check else { return None };
        let label = if matches!(rule.label.as_str(), "latency" | "ly") { &rule.label } else { "freshness" };
        Some(level(label, age, rule.property.as_ref()).maybe("description", rule.description.as_ref()))
    });
    freshness.chain(object.settings.watch.frequency.map(|it| level("frequency", it, object.settings.time.as_ref())))
}

fn in_largest_unit(age: Duration) -> (u128, &'static str) {
    const SECOND: u128 = 1_000_000_000;
    let units = [(86_400 * SECOND, "d"), (3_600 * SECOND, "h"), (60 * SECOND, "m"), (SECOND, "s"), (1_000_000, "ms")];
    let (nanos, unit) = units.into_iter().find(|(nanos, _)| age.as_nanos().is_multiple_of(*nanos)).unwrap_or((1, "ns"));
    (age.as_nanos() / nanos, unit)
}
