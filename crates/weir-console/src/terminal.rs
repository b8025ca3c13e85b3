//! A check's report for the terminal: the verdict, then what is wrong, worst first. It reads the same without colour.

use anstyle::{AnsiColor, Style};
use weir_core::text::{counted, grouped, printable};
use weir_quality::check::{Report, RuleReport, Verdict};

const SHOWN_SAMPLES: usize = 3;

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

pub fn terminal_report(report: &Report) -> String {
    let (bold, dim) = (Style::new().bold(), Style::new().dimmed());
    let mut broken: Vec<_> = report.rules.iter().filter(|rule| rule.verdict != Verdict::Pass).collect();
    broken.sort_by_key(|rule| std::cmp::Reverse((rule.verdict, rule.violations)));
    let mut lines = Vec::new();
    for rule in &broken {
        let object = (report.objects.len() > 1 || rule.property.is_none()).then_some(&rule.object);
        let place: Vec<_> = object.into_iter().chain(&rule.property).map(|name| printable(name)).collect();
        let (place, name) = (place.join("."), printable(&rule.rule));
        lines.push(format!("{} {bold}{place}{bold:#} ({name})  {}", badge(rule.verdict), printable(&finding(rule))));
        for sample in rule.samples.iter().take(SHOWN_SAMPLES) {
            let file = sample.file.as_ref().map(|file| format!("{file} ")).unwrap_or_default();
            lines.push(format!(
                "      {dim}{}row {}{dim:#}  {}",
                printable(&file),
                sample.row,
                printable(&sample.message)
            ));
        }
    }
    lines.extend(report.notices.iter().map(|notice| format!("{dim}note {dim:#} {}", printable(notice))));
    lines.extend((!lines.is_empty()).then(String::new));

    let passed = report.rules.len() - broken.len();
    lines.push(format!(
        "{} {}: {} good, {} bad. {passed} of {} passed.",
        badge(report.verdict),
        counted(report.rows, "row"),
        grouped(report.accepted),
        grouped(report.bad_rows),
        counted(report.rules.len() as u64, "rule"),
    ));
    let scores = report
        .scores
        .iter()
        .filter_map(|(dimension, score)| Some(format!("{} {}", dimension.name(), percent((*score)?))));
    lines.push(format!("      {dim}{}{dim:#}\n", scores.collect::<Vec<_>>().join(", ")));
    lines.join("\n")
}

fn finding(rule: &RuleReport) -> String {
    match rule.measured.is_none() && !rule.samples.is_empty() {
        true => format!("{}: {}", counted(rule.violations, "row"), rule.message),
        false => rule.message.clone(),
    }
}

/// Rounded down, so that only a perfect score shows as 100%.
fn percent(score: f64) -> String {
    format!("{}%", (score * 100_000.0 + 1e-7).floor() / 1000.0)
}
