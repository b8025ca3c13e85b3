//! A check's report for the terminal: what is wrong, worst first, then the verdict. It reads the same without colour.

use anstyle::{AnsiColor, Style};
use weir_core::text::printable;
use weir_quality::check::{Report, RuleReport, Verdict};

use crate::wording;

const SHOWN_SAMPLES: usize = 3;
/// Examples share a line if they fit in this many characters.
const EXAMPLES_WIDTH: usize = 72;
const INDENT: &str = "      ";
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();

pub fn terminal_report(report: &Report) -> String {
    let mut lines: Vec<_> = wording::problems(report).into_iter().flat_map(|rule| problem(report, rule)).collect();
    lines.extend(wording::notices(report).iter().map(|notice| format!("{DIM}note {DIM:#} {}", printable(notice))));
    lines.extend((!lines.is_empty()).then(String::new));

    lines.push(format!("{} {BOLD}{}{BOLD:#}", badge(report.verdict), wording::verdict(report)));
    lines.push(format!("{INDENT}{}. {}.", wording::row_counts(report), wording::rule_counts(report)));
    let scores = report.scores.iter();
    let scores: Vec<_> =
        scores.filter_map(|(it, score)| Some(format!("{} {}", it.name(), wording::percent((*score)?)))).collect();
    lines.extend((!scores.is_empty()).then(|| format!("{INDENT}{DIM}{}{DIM:#}", scores.join(", "))));
    lines.join("\n") + "\n"
}

fn badge(verdict: Verdict) -> String {
    let (word, colour) = match verdict {
        Verdict::Pass => ("PASS ", AnsiColor::Green),
        Verdict::Warn => ("WARN ", AnsiColor::Yellow),
        Verdict::Fail => ("FAIL ", AnsiColor::Red),
        Verdict::Error => ("ERROR", AnsiColor::Magenta),
    };
    let style = colour.on_default().bold();
    format!("{style}{word}{style:#}")
}

fn problem(report: &Report, rule: &RuleReport) -> Vec<String> {
    let (place, finding) = (wording::place(report, rule), wording::after_place(rule));
    let [place, finding, name] = [&place, &finding, &rule.rule].map(|text| printable(text));
    let head = format!("{} {BOLD}{place}{BOLD:#}{finding} {DIM}[{name}]{DIM:#}", badge(rule.verdict));

    let samples = rule.samples.iter().take(SHOWN_SAMPLES);
    let mut examples: Vec<_> = samples.map(|sample| printable(&wording::example(rule, sample))).collect();
    let together = examples.join(", ");
    if (1..=EXAMPLES_WIDTH).contains(&together.chars().count()) {
        examples = vec![if rule.samples.len() > SHOWN_SAMPLES { together + ", …" } else { together }];
    }
    [head].into_iter().chain(examples.iter().map(|line| format!("{INDENT}{DIM}{line}{DIM:#}"))).collect()
}
