//! Whether a new limit lets through all that the old one did.

use std::cmp::Ordering;
use std::collections::HashSet;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};

use crate::{Bound, Check, Comparison, Pattern, Threshold};

/// The greatest of several shifts is the shift of the whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shift {
    Same,
    Looser,
    /// Some data that passed may now fail. This includes every change that cannot be ordered.
    Tighter,
}

impl Shift {
    /// From how much the new limit lets through, compared with the old.
    pub fn of_room(room: Option<Ordering>) -> Self {
        match room {
            Some(Ordering::Equal) => Self::Same,
            Some(Ordering::Greater) => Self::Looser,
            _ => Self::Tighter,
        }
    }

    pub fn same_if(is_same: bool) -> Self {
        if is_same { Self::Same } else { Self::Tighter }
    }
}

/// For a limit that may be absent, which is the loosest it can be.
pub(super) fn of_limit<T>(old: Option<T>, new: Option<T>, both: impl FnOnce(T, T) -> Shift) -> Shift {
    match (old, new) {
        (None, None) => Shift::Same,
        (Some(_), None) => Shift::Looser,
        (None, Some(_)) => Shift::Tighter,
        (Some(old), Some(new)) => both(old, new),
    }
}

/// For a list that lets more through as it grows.
pub(super) fn of_set<T: Eq + std::hash::Hash>(old: impl Iterator<Item = T>, new: impl Iterator<Item = T>) -> Shift {
    let (old, new): (HashSet<_>, HashSet<_>) = (old.collect(), new.collect());
    Shift::of_room(old.is_subset(&new).then(|| new.len().cmp(&old.len())))
}

/// `outward` is the way in which the bound moves to let more through.
pub(super) fn of_bound(old: &Option<Bound>, new: &Option<Bound>, outward: Ordering) -> Shift {
    of_limit(old.as_ref(), new.as_ref(), |old, new| match order(&new.value.text, &old.value.text) {
        Some(Ordering::Equal) => Shift::of_room(Some(old.exclusive.cmp(&new.exclusive))),
        moved if moved == Some(outward) => Shift::Looser,
        _ => Shift::Tighter,
    })
}

fn order(a: &str, b: &str) -> Option<Ordering> {
    fn by<T: PartialOrd>(a: &str, b: &str, parse: impl Fn(&str) -> Option<T>) -> Option<Ordering> {
        parse(a)?.partial_cmp(&parse(b)?)
    }
    // Up to this many digits, two numbers that are equal as floats are equal.
    const EXACT_DIGITS: usize = 15;
    let local_time = |text: &str| {
        let midnight = || Some(text.parse::<NaiveDate>().ok()?.and_time(NaiveTime::MIN));
        text.replacen(' ', "T", 1).parse::<NaiveDateTime>().ok().or_else(midnight)
    };
    (a == b)
        .then_some(Ordering::Equal)
        .or_else(|| by(a, b, |text| text.parse::<i128>().ok()))
        .or_else(|| {
            by(a, b, |it| it.parse::<f64>().ok()).filter(|it| it.is_ne() || a.len().max(b.len()) <= EXACT_DIGITS)
        })
        .or_else(|| by(a, b, |text| DateTime::parse_from_rfc3339(text).ok()))
        .or_else(|| by(a, b, local_time))
        .or_else(|| by(a, b, |text| text.parse::<NaiveTime>().ok()))
}

/// For `multipleOf`: a step that divides the old one.
pub(super) fn of_step(old: &str, new: &str) -> Shift {
    let times = old.parse::<f64>().ok().zip(new.parse::<f64>().ok()).map_or(0.0, |(old, new)| old / new);
    let is_whole = (times - times.round()).abs() <= times * 4.0 * f64::EPSILON;
    Shift::of_room(times.round().partial_cmp(&1.0).filter(|_| is_whole))
}

pub(super) fn of_pattern(old: &Pattern, new: &Pattern) -> Shift {
    // Another alternative can renumber the groups that a back-reference counts.
    let refers_back = old.as_str().as_bytes().windows(2).any(|it| it[0] == b'\\' && it[1].is_ascii_digit());
    if refers_back {
        return Shift::same_if(old == new);
    }
    of_set(alternatives(old.as_str()).into_iter(), alternatives(new.as_str()).into_iter())
}

/// `^(a|b)$|c` gives `^a$`, `^b$` and `c`.
fn alternatives(pattern: &str) -> Vec<String> {
    let opened = |branch: &str| {
        let (start, rest) = branch.strip_prefix('^').map_or(("", branch), |rest| ("^", rest));
        let (end, rest) = rest.strip_suffix('$').map_or(("", rest), |rest| ("$", rest));
        let inner = rest.strip_prefix("(?:").or(rest.strip_prefix('(').filter(|it| !it.starts_with('?')))?;
        Some(branches(inner.strip_suffix(')')?)?.iter().map(|it| format!("{start}{it}{end}")).collect())
    };
    let top = branches(pattern).unwrap_or_else(|| vec![pattern]);
    top.into_iter().flat_map(|branch| opened(branch).unwrap_or_else(|| vec![branch.to_owned()])).collect()
}

/// Splits at each `|` outside groups and classes. `None` if the brackets do not balance.
fn branches(pattern: &str) -> Option<Vec<&str>> {
    let (mut found, mut start, mut depth, mut in_class) = (Vec::new(), 0, 0_usize, false);
    let mut chars = pattern.char_indices();
    while let Some((index, c)) = chars.next() {
        match c {
            '\\' => drop(chars.next()?),
            '[' | ']' => in_class = c == '[',
            _ if in_class => {}
            '(' => depth += 1,
            ')' => depth = depth.checked_sub(1)?,
            '|' if depth == 0 => {
                found.push(&pattern[start..index]);
                start = index + 1;
            }
            _ => {}
        }
    }
    found.push(&pattern[start..]);
    (depth == 0 && !in_class).then_some(found)
}

pub(super) fn of_threshold(old: Threshold, new: Threshold, check: &Check) -> Shift {
    if old.percent != new.percent {
        return match (old.allows_none() && new.comparison.holds(0.0), new.allows_none()) {
            (true, true) => Shift::Same,
            (true, false) => Shift::Looser,
            (false, _) => Shift::Tighter,
        };
    }
    let is_size = check.is_best_at_zero() || matches!(check, Check::RowCount | Check::ColumnCount);
    let is_count = is_size && !new.percent && !matches!(check, Check::Reconcile { .. });
    // A verdict only changes at a limit, so the values on and beside the limits stand for all.
    let beside = |at: f64| {
        if is_count { [at.ceil() - 1.0, at.round(), at.floor() + 1.0] } else { [at.next_down(), at, at.next_up()] }
    };
    let limits = [limits(old.comparison), limits(new.comparison), [0.0; 2]];
    let probes: Vec<_> = limits.into_iter().flatten().flat_map(beside).filter(|it| !is_size || *it >= 0.0).collect();
    let passing = |it: Threshold| probes.iter().filter(move |at| it.comparison.holds(**at)).map(|at| at.to_bits());
    of_set(passing(old), passing(new))
}

fn limits(comparison: Comparison) -> [f64; 2] {
    use Comparison::*;
    match comparison {
        Is(at) | IsNot(at) | Above(at) | AtLeast(at) | Below(at) | AtMost(at) => [at; 2],
        Between(low, high) | NotBetween(low, high) => [low, high],
    }
}
