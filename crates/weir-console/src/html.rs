//! A check's report as one page, for a reader who has never seen a contract. It runs no script and loads nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};
use weir_contract::Dimension;
use weir_core::text::{counted, grouped, listed, printable};
use weir_quality::check::{Report, RuleReport, Verdict};

use crate::wording;

const STYLE: &str = concat!(include_str!("palette.css"), include_str!("report.css"));
const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";
const SHOWN_SAMPLES: usize = 4;
const SHOWN_INPUTS: usize = 10;

pub fn html_report(report: &Report) -> String {
    let name = printable(&report.contract.name);
    let body = html! {
        header class=(tone(report.verdict)) {
            p.eyebrow { "Data quality report · " (name) }
            h1 { (wording::verdict(report)) }
            p.lede {
                "The contract is the list of rules agreed for this data." br;
                "It has " (wording::rule_counts(report)) "."
            }
            (provenance(report))
        }
        (rows(report))
        (scores(report))
        (problems(report))
        (notices(report))
        (passed(report))
        footer {
            "Made by Weir. Rows are numbered from the first row of data. "
            "Values that the contract marks as sensitive are left out."
        }
    };
    standalone(&format!("{name}: data quality report"), body)
}

/// A page that has its styles in it.
pub(crate) fn standalone(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                // Without an icon of its own, a browser asks the page's host for one.
                link rel="icon" href="data:,";
                title { (title) }
                style { (PreEscaped(STYLE)) }
            }
            body { main { (body) } }
        }
    };
    page.into_string() + "\n"
}

fn tone(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Pass => "good",
        Verdict::Warn => "caution",
        Verdict::Fail | Verdict::Error => "bad",
    }
}

fn provenance(report: &Report) -> Markup {
    let contract = &report.contract;
    html! {
        dl.facts {
            div { dt { "Data" } dd { (printable(&listed(&report.inputs, SHOWN_INPUTS))) } }
            div { dt { "Contract" } dd { (printable(&format!("{}, version {}", contract.file, contract.version))) } }
            @if let Some(time) = wording::checked_at(report) {
                div {
                    dt { "Checked" }
                    dd { time datetime=(report.checked_at) { (time.format("%-d %B %Y, %H:%M UTC")) } }
                }
            }
        }
    }
}

fn rows(report: &Report) -> Markup {
    let good_note = match report.rows {
        0 => "There are none.".to_owned(),
        rows => format!("{} of all rows.", wording::percent(report.accepted as f64 / rows as f64)),
    };
    let bad_note = match (report.quarantined, report.duplicates) {
        (0, 0) => "No row has to be set aside.".to_owned(),
        (_, 0) => "Each breaks at least one rule.".to_owned(),
        (0, _) => "Each is a copy of an earlier row.".to_owned(),
        (faulty, copies) => {
            format!("{} with a fault, and {} copied from an earlier row.", grouped(faulty), grouped(copies))
        }
    };
    let tables = format!("In {}.", counted(report.objects.len() as u64, "table"));
    let figures = [
        ("Rows checked", report.rows, tables, ""),
        ("Good rows", report.accepted, good_note, "good"),
        ("Bad rows", report.bad_rows, bad_note, "bad"),
    ];
    html! {
        section.cards {
            @for (label, count, note, tone) in figures {
                div.card {
                    h3 { (label) }
                    p.figure.(if count > 0 { tone } else { "" }) { (grouped(count)) }
                    p.note { (note) }
                }
            }
        }
        @if report.objects.len() > 1 {
            table.objects {
                tr { th { "Table" } th.number { "Rows" } th.number { "Bad rows" } }
                @for object in &report.objects {
                    tr {
                        td { (printable(&object.name)) }
                        @for count in [object.rows, object.bad_rows] { td.number { (grouped(count)) } }
                    }
                }
            }
        }
    }
}

fn problems(report: &Report) -> Markup {
    let problems = wording::problems(report);
    html! {
        @if !problems.is_empty() {
            section {
                h2 { "What needs attention" }
                p.note { "Worst first. One row can break several rules." }
                @for rule in problems { (problem(report, rule)) }
            }
        }
    }
}

fn problem(report: &Report, rule: &RuleReport) -> Markup {
    let label = match rule.verdict {
        Verdict::Error => "Could not run",
        Verdict::Fail => "Failed",
        _ if wording::is_skipped(rule) => "Not checked",
        _ => "Warning",
    };
    html! {
        article.card.problem.(tone(rule.verdict)) {
            span.badge { (label) }
            div {
                h3 { code { (printable(&wording::place(report, rule))) } (prose(&wording::after_place(rule).replacen(": not checked:", ":", 1))) }
                @if let Some(description) = &rule.description {
                    p.purpose { @for word in description.split_whitespace() { (printable(word)) " " } }
                }
                @if !rule.samples.is_empty() { (examples(rule)) }
                p.note {
                    "Rule " code { (printable(&rule.rule)) }
                    @if rule.checked { ", counted in " (rule.dimension.name()) }
                }
            }
        }
    }
}

fn examples(rule: &RuleReport) -> Markup {
    let samples = &rule.samples[..rule.samples.len().min(SHOWN_SAMPLES)];
    let has_remarks = samples.iter().any(|sample| wording::remark(rule, sample).is_some());
    let others = rule.violations.saturating_sub(samples.len() as u64);
    html! {
        ul.examples.stacked[has_remarks] {
            @for sample in samples {
                li {
                    span.row { (printable(&wording::row(sample))) }
                    @if let Some(value) = wording::value(rule, sample) { ": " samp { (printable(&value)) } }
                    @if let Some(remark) = wording::remark(rule, sample) { " " (prose(remark)) }
                }
            }
            @if others > 0 { li.more { "and " (grouped(others)) " more" } }
        }
    }
}

fn meaning(dimension: Dimension) -> &'static str {
    match dimension {
        Dimension::Accuracy => "Totals, averages and spreads are what they should be.",
        Dimension::Completeness => "Values that must be there are there.",
        Dimension::Consistency => "Values agree with each other and with other tables.",
        Dimension::Timeliness => "The data is as recent as promised.",
        Dimension::Uniqueness => "Nothing is recorded twice.",
        Dimension::Validity => "Values have the right form and lie within their limits.",
    }
}

fn scores(report: &Report) -> Markup {
    html! {
        section {
            h2 { "Scores" }
            p.note { "The share of the data that passes each kind of rule, if one of that kind was checked." }
            div.cards {
                @for (dimension, score) in &report.scores {
                    div.card.score.unmeasured[score.is_none()] {
                        h3 { (dimension.name()) }
                        p.figure { (score.map_or("not measured".to_owned(), wording::percent)) }
                        div.bar { @if let Some(score) = score { div style={ "width:" (wording::percent(*score)) } {} } }
                        p.note { (meaning(*dimension)) }
                    }
                }
            }
        }
    }
}

fn notices(report: &Report) -> Markup {
    let notices = wording::notices(report);
    html! {
        @if !notices.is_empty() {
            section {
                h2 { "Worth knowing" }
                ul.notices { @for notice in notices { li { (prose(notice)) } } }
            }
        }
    }
}

/// Messages put names and values between backticks.
fn prose(message: &str) -> Markup {
    let (message, is_paired) = (printable(message), message.matches('`').count().is_multiple_of(2));
    let parts = if is_paired { message.split('`').collect() } else { vec![&*message] };
    html! { @for (index, part) in parts.iter().enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

fn passed(report: &Report) -> Markup {
    let rules: Vec<_> = report.rules.iter().filter(|rule| rule.verdict == Verdict::Pass).collect();
    html! {
        @if !rules.is_empty() {
            details {
                summary { (counted(rules.len() as u64, "rule")) " passed" }
                table {
                    tr { th { "Where" } th { "Rule" } th { "Found" } }
                    @for rule in rules {
                        tr {
                            td { code { (printable(&wording::place(report, rule))) } }
                            td { (printable(&rule.rule)) }
                            td { (prose(&wording::finding(rule))) }
                        }
                    }
                }
            }
        }
    }
}
