//! What every form of a check's report says, and in which order.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use chrono::{DateTime, FixedOffset};
use serde_json::value::RawValue;
use weir_core::text::{counted, grouped};
use weir_quality::check::{Report, RuleReport, Sample, Verdict};

/// The rules that did not pass, worst first. Those that were not checked come after the warnings.
pub fn problems(report: &Report) -> Vec<&RuleReport> {
    let mut rules: Vec<_> = report.rules.iter().filter(|rule| rule.verdict != Verdict::Pass).collect();
    rules.sort_by_key(|rule| Reverse((rule.verdict, rule.checked, rule.violations)));
    rules
}

/// A rule that Weir did not try, as against one that it tried and could not run.
pub fn is_skipped(rule: &RuleReport) -> bool {
    !rule.checked && rule.verdict != Verdict::Error
}

pub fn verdict(report: &Report) -> &'static str {
    let any = |test: fn(&RuleReport) -> bool| report.rules.iter().any(test);
    match report.verdict {
        _ if any(|rule| rule.verdict == Verdict::Fail) => "The data does not meet its contract.",
        Verdict::Error => "The check could not be completed.",
        _ if any(is_skipped) => "The data meets the rules that could be checked.",
        _ if report.rows == 0 => "There are no rows, so none breaks the contract.",
        Verdict::Warn => "The data meets its contract, with warnings.",
        _ => "The data meets its contract.",
    }
}

/// `24 rules: 3 failed, 1 warned, 20 passed`
pub fn rule_counts(report: &Report) -> String {
    let count = |verdict, checked| report.rules.iter().filter(move |it| (it.verdict, it.checked) == (verdict, checked));
    let counts = [
        (count(Verdict::Error, false), "could not run"),
        (count(Verdict::Fail, true), "failed"),
        (count(Verdict::Warn, true), "warned"),
        (count(Verdict::Warn, false), "not checked"),
        (count(Verdict::Pass, true), "passed"),
    ];
    breakdown(report.rules.len() as u64, "rule", counts.map(|(rules, outcome)| (rules.count() as u64, outcome)))
}

/// `100 rows: 97 good, 3 bad`
pub fn row_counts(report: &Report) -> String {
    breakdown(report.rows, "row", [(report.accepted, "good"), (report.bad_rows, "bad")])
}

fn breakdown(total: u64, noun: &str, parts: impl IntoIterator<Item = (u64, &'static str)>) -> String {
    let parts = parts.into_iter().filter(|(count, _)| *count > 0);
    let amount = |count| if count == total && total > 1 { "all".to_owned() } else { grouped(count) };
    let parts: Vec<_> = parts.map(|(count, kind)| format!("{} {kind}", amount(count))).collect();
    if parts.is_empty() { counted(total, noun) } else { format!("{}: {}", counted(total, noun), parts.join(", ")) }
}

/// What the rule stands on. The object is named only where it has to be.
pub fn place(report: &Report, rule: &RuleReport) -> String {
    match &rule.property {
        Some(property) if report.objects.len() > 1 => format!("{}.{property}", rule.object),
        Some(property) => property.clone(),
        None => rule.object.clone(),
    }
}

/// A row rule's message says what is wrong with an offender, even if there is none. Any other is a whole sentence.
fn is_complaint(rule: &RuleReport) -> bool {
    rule.checked && rule.measured.is_none() && !rule.message.starts_with("the")
}

pub fn finding(rule: &RuleReport) -> String {
    match rule.violations {
        _ if !is_complaint(rule) => rule.message.clone(),
        0 => denial(&rule.message),
        rows => format!("{} ({})", rule.message, counted(rows, "row")),
    }
}

/// Says that a complaint is true of no row, without a double negative.
fn denial(complaint: &str) -> String {
    const OPENINGS: [(&str, &str); 6] = [
        ("is not ", "is always "),
        ("is ", "is never "),
        ("has no ", "always has a "),
        ("does not match ", "always matches "),
        ("cannot ", "can always "),
        ("", "never "),
    ];
    let deny = |part: &str| OPENINGS.iter().find_map(|(old, new)| Some(format!("{new}{}", part.strip_prefix(old)?)));
    complaint.split(", or ").filter_map(deny).collect::<Vec<_>>().join(", and ")
}

/// The finding of a rule that did not pass, as the rest of a line that starts with its place.
pub fn after_place(rule: &RuleReport) -> String {
    format!("{} {}", if is_complaint(rule) { "" } else { ":" }, finding(rule))
}

/// What a sample says beyond its value and its rule's finding, such as why a date cannot be read.
pub fn remark<'a>(rule: &RuleReport, sample: &'a Sample) -> Option<&'a str> {
    let quoted_value = sample.value.as_ref().map(|value| format!("`{value}`"));
    let subject: Vec<_> = rule.property.iter().chain(&quoted_value).map(String::as_str).collect();
    let remark = sample.message.strip_prefix(&subject.join(": ")).unwrap_or(&sample.message).trim_start();
    // "is not a number" under "is not of type number".
    let names_type = |(words, noun): (&str, &str)| {
        matches!(words, "is not a" | "is not an") && rule.message.split(' ').any(|word| word == noun)
    };
    let is_known = sample.message == rule.rule || rule.message.starts_with(remark);
    (!is_known && !remark.rsplit_once(' ').is_some_and(names_type)).then_some(remark)
}

/// A sample's value. The parts of a composite key come as a JSON object, whose names the place has given already.
pub fn value(rule: &RuleReport, sample: &Sample) -> Option<String> {
    let value = sample.value.as_ref()?;
    let parts = || {
        let names = rule.property.as_ref().filter(|names| names.contains(", "))?;
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(value).ok()?;
        let part = |name| members.get(name).map(|json| serde_json::from_str(json.get()).unwrap_or(json.to_string()));
        names.split(", ").map(part).collect::<Option<Vec<_>>>()
    };
    Some(parts().map_or_else(|| value.clone(), |parts| parts.join(", ")))
}

/// Those that no rule's finding has given already.
pub fn notices(report: &Report) -> Vec<&String> {
    let is_told = |notice: &String| report.rules.iter().any(|rule| is_skipped(rule) && notice.ends_with(&rule.message));
    report.notices.iter().filter(|notice| !is_told(notice)).collect()
}

/// `row 18`, or `march.csv row 18`
pub fn row(sample: &Sample) -> String {
    sample.file.iter().map(|file| format!("{file} ")).chain([format!("row {}", sample.row)]).collect()
}

/// ``row 18: `ERR` ``
pub fn example(rule: &RuleReport, sample: &Sample) -> String {
    let value = value(rule, sample).map(|value| format!("`{value}`"));
    let details: Vec<_> = value.as_deref().into_iter().chain(remark(rule, sample)).collect();
    if details.is_empty() { row(sample) } else { format!("{}: {}", row(sample), details.join(" ")) }
}

/// Rounded down, so that only a perfect score shows as 100%.
pub fn percent(share: f64) -> String {
    let thousandths = (share * 100_000.0 + 1e-7).floor();
    format!("{}%", if share < 1.0 { thousandths.min(99_999.0) } else { thousandths } / 1000.0)
}

pub fn checked_at(report: &Report) -> Option<DateTime<FixedOffset>> {
    DateTime::parse_from_rfc3339(&report.checked_at).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_that_holds_is_worded_as_holding() {
        assert_eq!(
            denial("is not above 0, or is above the maximum, 5"),
            "is always above 0, and is never above the maximum, 5"
        );
        assert_eq!(["has no value", "repeats an item"].map(denial), ["always has a value", "never repeats an item"]);
    }

    #[test]
    fn only_a_perfect_score_is_a_hundred_percent() {
        assert_eq!([1.0, 1.0 - 1e-13, 0.29, 0.0].map(percent), ["100%", "99.999%", "29%", "0%"]);
    }
}
