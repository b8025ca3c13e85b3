//! Small parts that pages share.

use maud::{Markup, html};
use weir_core::clock::{self, MICROS_PER_SECOND};
use weir_core::text;
use weir_stream::Cause;

use super::links;
use super::visit::Visit;
use crate::wording::percent;

/// Items of a long list on one page.
pub const PAGE: usize = 50;

/// A message, with what it has in backticks as code.
pub fn prose(message: &str) -> Markup {
    html! { @for (index, part) in message.split('`').enumerate() { @if index % 2 == 1 { code { (part) } } @else { (part) } } }
}

pub fn card(title: &str, body: Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

pub fn empty(message: &str) -> Markup {
    html! { p.empty { (prose(message)) } }
}

pub fn table(head: Markup, rows: impl IntoIterator<Item = Markup>, if_none: &str) -> Markup {
    let rows: Vec<_> = rows.into_iter().collect();
    if rows.is_empty() {
        return empty(if_none);
    }
    html! { div.scroll { table { thead { tr { (head) } } tbody { @for row in rows { tr { (row) } } } } } }
}

/// Names with `|` between them. One that starts with `#` is over numbers.
pub fn head(names: &str) -> Markup {
    html! { @for name in names.split('|') { th.number[name.starts_with('#')] { (name.trim_start_matches('#')) } } }
}

pub fn count_cell(count: u64) -> Markup {
    html! { td.number.muted[count == 0] { (text::grouped(count)) } }
}

/// Those that have no value are left out.
pub fn facts<'a>(facts: impl IntoIterator<Item = (&'a str, Option<Markup>)>) -> Markup {
    html! { dl.facts { @for (name, value) in facts { @if let Some(value) = value { div { dt { (name) } dd { (value) } } } } } }
}

pub fn plain(text: impl AsRef<str>) -> Markup {
    html! { (text.as_ref()) }
}

pub fn tile(label: &str, figure: &str, tone: &str, link: &str) -> Markup {
    html! { a class={ "card tile " (tone) } href=(link) { span.muted { (label) } b { (figure) } } }
}

/// A state, in the colour of how bad it is.
pub fn badge(state: &str) -> Markup {
    let tone = match state {
        "ok" | "pass" | "running" | "resolved" => "good",
        "warn" | "acknowledged" | "computing" | "connecting" | "held" | "holding" | "suspect" | "paused" => "caution",
        "muted" | "unwatched" | "learning" | "resting" | "unknown" | "unused" => "",
        _ => "bad",
    };
    html! { span class={ "badge " (tone) } { (state) } }
}

/// An enum's name, as the API spells it.
pub fn spelt(value: impl serde::Serialize) -> String {
    serde_json::to_value(value).ok().and_then(|json| json.as_str().map(str::to_owned)).unwrap_or_default()
}

pub fn score_tone(score: Option<f64>) -> &'static str {
    match score {
        None => "",
        Some(0.999..) => "good",
        Some(0.95..) => "caution",
        Some(_) => "bad",
    }
}

pub fn score(score: Option<f64>) -> Markup {
    html! { span class={ "score " (score_tone(score)) } { (score.map_or("–".to_owned(), percent)) } }
}

/// To about five digits.
pub fn figure(value: f64) -> String {
    if value != 0.0 && !(1e-4..1e12).contains(&value.abs()) {
        return format!("{value:.2e}");
    }
    let scale = 10_f64.powi((4.0 - value.abs().log10().floor()).clamp(0.0, 8.0) as i32);
    ((value * scale).round() / scale + 0.0).to_string()
}

pub fn utc(micros: i64, pattern: &str) -> String {
    chrono::DateTime::from_timestamp_micros(micros).map(|time| time.format(pattern).to_string()).unwrap_or_default()
}

pub fn instant(micros: i64) -> Markup {
    html! { time datetime=(clock::to_rfc3339(micros)) { (utc(micros, "%F %T")) } }
}

/// In its largest unit.
pub fn length(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds} s"),
        120..7200 => format!("{} min", seconds / 60),
        7200..172_800 => format!("{} h", seconds / 3600),
        _ => format!("{} days", text::grouped(seconds / 86_400)),
    }
}

pub fn ago(micros: Option<i64>) -> Markup {
    let Some(micros) = micros else { return html! { span.muted { "–" } } };
    let seconds = (clock::now_micros() - micros) / MICROS_PER_SECOND;
    let (exact, length) = (clock::to_rfc3339(micros), length(seconds.unsigned_abs()));
    html! { time datetime=(exact) title=(exact) { @if seconds < 0 { "in " (length) } @else { (length) " ago" } } }
}

pub fn named_link(kind: &str, name: &str) -> Markup {
    html! { @if let Some(link) = links::named(kind, name) { a href=(link) { (name) } } @else { (name) } }
}

pub fn pager(visit: &Visit, total: usize) -> Markup {
    let skipped = visit.skipped();
    let link = |skip: usize| visit.link_with(&[("skip", &skip.to_string())]);
    html! {
        @if total > PAGE || skipped > 0 {
            p.actions.pager {
                span.muted { (total.min(skipped + 1)) " to " (total.min(skipped + PAGE)) " of " (text::grouped(total as u64)) }
                @if skipped > 0 { a.button href=(link(skipped.saturating_sub(PAGE))) { "Previous" } }
                @if skipped + PAGE < total { a.button href=(link(skipped + PAGE)) { "Next" } }
            }
        }
    }
}

/// Labels with their links, and whether each is the one that is shown.
pub fn tabs<'a>(tabs: impl IntoIterator<Item = (&'a str, String, bool)>) -> Markup {
    html! { nav.tabs { @for (label, link, is_shown) in tabs { a href=(link) aria-current=[is_shown.then_some("true")] { (label) } } } }
}

pub fn options(choices: impl IntoIterator<Item = impl AsRef<str>>, chosen: &str) -> Markup {
    html! { @for choice in choices { @let choice = choice.as_ref(); option value=(choice) selected[choice == chosen] { (choice) } } }
}

/// A button that posts its form.
pub fn action(name: &str, label: &str, is_primary: bool) -> Markup {
    html! { button.primary[is_primary] name="action" value=(name) { (label) } }
}

pub fn causes(causes: &[Cause]) -> Markup {
    html! {
        ul { @for cause in causes { li {
            (text::counted(cause.rows, "record")) ": "
            code { @if let Some(property) = &cause.property { (property) " · " } (cause.rule) }
        } } }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_are_short_and_never_a_false_zero() {
        let shown = [0.0, 55.344_916, -0.001_234_56, 1_234_567.8, 3.5e-12].map(figure);
        assert_eq!(shown, ["0", "55.345", "-0.0012346", "1234568", "3.50e-12"]);
    }
}
