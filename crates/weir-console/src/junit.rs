//! A check's report as JUnit XML: a suite for each schema object, and a test for each rule.

use std::collections::{BTreeSet, HashMap};

use quick_junit::{NonSuccessKind, TestCase, TestCaseStatus, TestSuite};
use weir_core::text::printable;
use weir_core::{Context, Result};
use weir_quality::check::{Report, RuleReport, Verdict};

use crate::wording;

pub fn junit_report(report: &Report) -> Result<String> {
    let mut junit = quick_junit::Report::new(xml(&report.contract.name));
    if let Some(time) = wording::checked_at(report) {
        junit.set_timestamp(time);
    }
    // An object that had no data is among the rules only.
    let objects: BTreeSet<_> = report.rules.iter().map(|rule| &rule.object).collect();
    let mut suites: Vec<_> = objects.into_iter().map(|object| suite(report, object)).collect();
    // JUnit has no place for what concerns the whole run.
    if let Some(first) = suites.first_mut().filter(|_| !report.notices.is_empty()) {
        first.set_system_out(lines(report.notices.iter().cloned()));
    }
    junit.add_test_suites(suites).to_string().context("writing JUnit XML")
}

fn suite(report: &Report, object: &str) -> TestSuite {
    let mut suite = TestSuite::new(xml(object));
    if let Some(counts) = report.objects.iter().find(|it| it.name == object) {
        suite.add_properties([("rows", &*counts.rows.to_string()), ("bad_rows", &*counts.bad_rows.to_string())]);
    }
    // CI systems follow a test by its name, and merge two that share one.
    let mut uses: HashMap<String, u32> = HashMap::new();
    for rule in report.rules.iter().filter(|rule| rule.object == object) {
        let name = rule.property.as_ref().map_or(rule.rule.clone(), |property| format!("{property}: {}", rule.rule));
        let name = match uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1) {
            1 => name,
            count => format!("{name} ({count})"),
        };
        suite.add_test_case(case(report, rule, &name));
    }
    suite
}

fn case(report: &Report, rule: &RuleReport, name: &str) -> TestCase {
    let message = wording::place(report, rule) + &wording::after_place(rule);
    let examples = rule.samples.iter().map(|sample| wording::example(rule, sample));
    let details = lines([message.clone()].into_iter().chain(rule.description.clone()).chain(examples));
    let mut status = match rule.verdict {
        Verdict::Error => TestCaseStatus::non_success(NonSuccessKind::Error),
        Verdict::Fail => TestCaseStatus::non_success(NonSuccessKind::Failure),
        _ if wording::is_skipped(rule) => TestCaseStatus::skipped(),
        Verdict::Warn | Verdict::Pass => TestCaseStatus::success(),
    };
    status.set_message(xml(&message)).set_type(rule.dimension.name()).set_description(&details);
    let mut case = TestCase::new(xml(name), status);
    case.set_classname(xml(&rule.object));
    // JUnit has no warnings, and one must not fail the build.
    if rule.checked && rule.verdict == Verdict::Warn {
        case.set_system_out(format!("warning: {details}"));
    }
    case
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| xml(&line)).collect::<Vec<_>>().join("\n")
}

/// XML has no way to write most control characters, or these two.
fn xml(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
