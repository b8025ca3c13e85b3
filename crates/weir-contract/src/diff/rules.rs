//! Changes to rules. A rule breaks producers when it can fail data that every old rule passed.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::mem::discriminant;

use weir_core::text;

use super::properties::Paths;
use super::shift::{self, Shift};
use super::{Breaks, Log, NEW_VALUES, Pair, pair, transition};
use crate::{Bound, Check, Comparison, Dimension, Literal, Object, OutlierLimit, Pattern, Rule, Severity};

pub(super) fn compare(old: &Object, new: &Object, paths: &Paths, log: &mut Log) {
    let kept: HashSet<_> = paths.values().collect();
    let old_rules: Vec<_> = with_limits(old).into_iter().filter_map(|rule| renamed(rule, paths)).collect();
    let mut new_rules = with_limits(new);
    // Producers that do not send a new property cannot break a rule about its values.
    new_rules.retain(|rule| rule.property.as_ref().is_none_or(|it| kept.contains(it)) || !passes_nulls(&rule.check));

    let pairs = pair(&old_rules, &new_rules, 5, |pass, old, new| {
        old.property == new.property
            && match pass {
                0 => old == new,
                1 => old.check == new.check,
                2 => old.label == new.label && discriminant(&old.check) == discriminant(&new.check),
                3 => old.check.name() == new.check.name() && of_check(&old.check, &new.check) != Shift::Tighter,
                _ => old.check.name() == new.check.name(),
            }
    });
    for pair in pairs {
        let (Pair::Kept(_, rule) | Pair::Added(rule) | Pair::Removed(rule)) = pair;
        log.property = rule.property.clone();
        let description = match pair {
            Pair::Kept(old, new) => match differences(old, new) {
                found if found.is_empty() => continue,
                found => found.join("; "),
            },
            Pair::Added(new) => format!("{} is added{}", title(new), summary(new)),
            Pair::Removed(old) => format!("{} is removed{}", title(old), summary(old)),
        };
        let (tightens, loosens) = match pair {
            Pair::Kept(old, new) => (!follows_from(new, &old_rules), !follows_from(old, &new_rules)),
            Pair::Added(new) => (!follows_from(new, &old_rules), false),
            Pair::Removed(old) => (false, !follows_from(old, &new_rules)),
        };
        match (tightens, loosens) {
            (true, _) => log.add(Breaks::Producers, description),
            (false, true) => log.add(Breaks::Nobody, format!("{description}; {NEW_VALUES}")),
            (false, false) => log.add(Breaks::Nobody, description),
        }
    }
}

/// The object's rules, and the limits that a rule could state, so that moving one to the other is no break.
fn with_limits(object: &Object) -> Vec<Rule> {
    let mut rules = object.rules.clone();
    for (path, property) in object.paths() {
        let limits = property.limits.clone();
        let has_bounds = limits.minimum.is_some() || limits.maximum.is_some();
        let checks = [
            ("bounds", has_bounds.then_some(Check::Range { minimum: limits.minimum, maximum: limits.maximum })),
            ("enum", limits.allowed.map(|values| Check::InvalidValues { valid: Some(values), pattern: None })),
            ("pattern", limits.pattern.map(|pattern| Check::InvalidValues { valid: None, pattern: Some(pattern) })),
        ];
        rules.extend(checks.into_iter().filter_map(|(label, check)| {
            Some(Rule {
                property: Some(path.clone()),
                ..Rule::implied(label, check?, Dimension::Validity, property.at)
            })
        }));
    }
    rules
}

/// The old rule in the new version's names. `None` if it went with its property.
fn renamed(mut rule: Rule, paths: &Paths) -> Option<Rule> {
    if let Some(path) = &mut rule.property {
        *path = paths.get(path)?.clone();
    }
    if let Check::DuplicateValues(names) | Check::Order { per: names, .. } | Check::ForeignKey { from: names, .. } =
        &mut rule.check
    {
        names.iter_mut().for_each(|name| *name = paths.get(name).unwrap_or(name).clone());
    }
    Some(rule)
}

fn passes_nulls(check: &Check) -> bool {
    use Check::*;
    match check {
        MissingValues(markers) => !markers.contains(&None),
        DuplicateValues(names) => names.len() == 1,
        _ => matches!(check, InvalidValues { .. } | Range { .. } | ForeignKey { .. } | Order { .. } | Outliers(_)),
    }
}

fn can_reject(rule: &Rule) -> bool {
    rule.severity == Severity::Error && !matches!(rule.check, Check::Unchecked(_))
}

/// Whether data that passes `others` is sure to pass `rule`.
fn follows_from(rule: &Rule, others: &[Rule]) -> bool {
    !can_reject(rule)
        || others.iter().any(|it| it.property == rule.property && can_reject(it) && of_rule(it, rule) != Shift::Tighter)
}

fn of_rule(old: &Rule, new: &Rule) -> Shift {
    let rows = match (&old.filter, &new.filter) {
        // Fewer rows hold fewer faults, but perhaps a greater share of them.
        (None, Some(_)) if !old.threshold.percent || old.threshold.allows_none() => Shift::Looser,
        (old, new) => Shift::same_if(old == new),
    };
    let counted = of_check(&old.check, &new.check).max(rows);
    let fewer_is_better = new.check.is_best_at_zero()
        && matches!(
            old.threshold.comparison,
            Comparison::Is(0.0) | Comparison::AtMost(_) | Comparison::Below(_) | Comparison::Between(..=0.0, _)
        );
    if counted == Shift::Looser && !fewer_is_better {
        return Shift::Tighter;
    }
    counted.max(shift::of_threshold(old.threshold, new.threshold, &new.check))
}

fn texts(values: &[Literal]) -> impl Iterator<Item = &str> {
    values.iter().map(|value| value.text.as_str())
}

fn of_check(old: &Check, new: &Check) -> Shift {
    use Check::*;
    match (old, new) {
        (InvalidValues { valid: was, pattern: old }, InvalidValues { valid, pattern }) => {
            shift::of_limit(was.as_ref(), valid.as_ref(), |old, new| shift::of_set(texts(old), texts(new)))
                .max(shift::of_limit(old.as_ref(), pattern.as_ref(), shift::of_pattern))
        }
        (Range { minimum: low, maximum: high }, Range { minimum, maximum }) => {
            shift::of_bound(low, minimum, Ordering::Less).max(shift::of_bound(high, maximum, Ordering::Greater))
        }
        (MissingValues(old), MissingValues(new)) => {
            let marker = |marker: &Option<Literal>| marker.as_ref().map(|it| it.text.clone());
            shift::of_set(new.iter().map(marker), old.iter().map(marker))
        }
        (Contains(old), Contains(new)) => shift::of_set(texts(new), texts(old)),
        (MostCommon(old), MostCommon(new)) => shift::of_set(texts(old), texts(new)),
        (DuplicateValues(old), DuplicateValues(new)) => shift::of_set(old.iter(), new.iter()),
        (Freshness(old), Freshness(new)) => Shift::of_room(new.partial_cmp(old)),
        (Outliers(OutlierLimit::ZScore(old)), Outliers(OutlierLimit::ZScore(new)))
        | (Outliers(OutlierLimit::Iqr(old)), Outliers(OutlierLimit::Iqr(new))) => Shift::of_room(new.partial_cmp(old)),
        (Order { decreasing: was_decreasing, strictly: was, per: old }, Order { decreasing, strictly, per }) => {
            Shift::same_if(was_decreasing == decreasing && old == per).max(Shift::of_room(was.partial_cmp(strictly)))
        }
        (Columns { names: old, ordered: was }, Columns { names, ordered }) => {
            let is_same = if *ordered { old == names } else { shift::of_set(old.iter(), names.iter()) == Shift::Same };
            Shift::same_if(is_same).max(Shift::of_room(was.partial_cmp(ordered)))
        }
        // Reading scales the weights to a sum of 1, which can move their last digit.
        (Drift { measure: was, buckets: over, weights: old }, Drift { measure, buckets, weights }) => Shift::same_if(
            (was, over) == (measure, buckets) && old.iter().zip(weights).all(|(old, new)| (old - new).abs() < 1e-12),
        ),
        (Sql(old), Sql(new)) | (Expression(old), Expression(new)) => Shift::same_if(old.text.trim() == new.text.trim()),
        _ => Shift::same_if(old == new),
    }
}

fn title(rule: &Rule) -> String {
    let kind = if rule.severity == Severity::Warning { "warning" } else { "rule" };
    format!("the {kind} `{}`", rule.label)
}

/// What a rule asks for, in brackets.
fn summary(rule: &Rule) -> String {
    let mut terms: Vec<_> =
        terms(&rule.check).into_iter().filter_map(|(what, it)| Some(format!("{what} `{}`", it?))).collect();
    if let Check::InvalidValues { valid: Some(values), .. } = &rule.check {
        terms.push(format!("allows {}", listed(texts(values))));
    }
    if terms.is_empty() || !rule.threshold.allows_none() {
        terms.push(rule.threshold.to_string());
    }
    format!(" ({})", terms.join(", "))
}

fn listed<'a>(values: impl Iterator<Item = &'a str>) -> String {
    text::listed(&values.map(|value| format!("`{}`", text::clipped(value))).collect::<Vec<_>>(), 10)
}

/// The arguments that are short enough to quote.
fn terms(check: &Check) -> Vec<(&'static str, Option<String>)> {
    let bound = |bound: &Option<Bound>| {
        bound.as_ref().map(|it| format!("{}{}", it.value.text, if it.exclusive { " (exclusive)" } else { "" }))
    };
    match check {
        Check::Range { minimum, maximum } => vec![("the minimum", bound(minimum)), ("the maximum", bound(maximum))],
        Check::InvalidValues { pattern, .. } => {
            vec![("the pattern", pattern.as_ref().map(Pattern::as_str).map(str::to_owned))]
        }
        Check::Expression(condition) => vec![("the condition", Some(condition.text.trim().to_owned()))],
        Check::Freshness(age) => vec![("the greatest age", Some(humantime::format_duration(*age).to_string()))],
        Check::Sensor(test) => vec![("the limits", Some(test.to_string()))],
        Check::DuplicateValues(names) => vec![("the unique combination", Some(names.join(", ")))],
        Check::ForeignKey { to, .. } => {
            vec![("the target", Some(format!("{}({})", to.object, to.properties.join(", "))))]
        }
        _ => Vec::new(),
    }
}

fn differences(old: &Rule, new: &Rule) -> Vec<String> {
    let terms = terms(&old.check).into_iter().zip(terms(&new.check));
    let mut found: Vec<_> = terms.filter_map(|((what, old), (_, new))| transition(what, old, new)).collect();
    if let (Check::InvalidValues { valid: old, .. }, Check::InvalidValues { valid: new, .. }) = (&old.check, &new.check)
    {
        found.extend(allowed_values(old.as_deref(), new.as_deref()));
    }
    let title = title(old);
    if found.is_empty() && of_check(&old.check, &new.check) != Shift::Same {
        found.push(format!("what {title} measures changes"));
    }
    let filter = |rule: &Rule| rule.filter.as_ref().map(|filter| filter.text.clone());
    found.extend(transition(&format!("the filter of {title}"), filter(old), filter(new)));
    found.extend(transition(&title, Some(old.threshold), Some(new.threshold)));
    match (old.severity, new.severity) {
        (Severity::Error, Severity::Warning) => found.push(format!("{title} now only warns")),
        (Severity::Warning, Severity::Error) => found.push(format!("{title} becomes an error")),
        _ => {}
    }
    let schedule = |rule: &Rule| rule.schedule.as_ref().map(|schedule| schedule.cron.clone());
    found.extend(transition(&format!("the schedule of {title}"), schedule(old), schedule(new)));
    let dimension = |rule: &Rule| Some(rule.dimension.name());
    found.extend(transition(&format!("the dimension of {title}"), dimension(old), dimension(new)));
    if found.is_empty() && old.label != new.label {
        found.push(format!("{title} is now called `{}`", new.label));
    }
    found
}

fn allowed_values(old: Option<&[Literal]>, new: Option<&[Literal]>) -> Vec<String> {
    let only_in = |these: &[Literal], others: &[Literal], verb: &str| {
        let others: HashSet<_> = texts(others).collect();
        let values = listed(texts(these).filter(|value| !others.contains(value)));
        (!values.is_empty()).then(|| format!("it {verb} {values}"))
    };
    match (old, new) {
        (None, None) => Vec::new(),
        (None, Some(new)) => vec![format!("it allows only {}", listed(texts(new)))],
        (Some(_), None) => vec!["it no longer lists the allowed values".to_owned()],
        (Some(old), Some(new)) => {
            [only_in(new, old, "now allows"), only_in(old, new, "no longer allows")].into_iter().flatten().collect()
        }
    }
}
