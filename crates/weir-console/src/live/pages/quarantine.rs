//! Rejected records by reason, and letting them in.

use std::cmp::Reverse;
use std::sync::Arc;

use maud::{Markup, html};
use serde::Deserialize;
use weir_contract::Object;
use weir_core::Result;
use weir_core::text::{self, counted, grouped};
use weir_engine::StreamInfo;
use weir_sql::{quote_name, quote_text};
use weir_stream::{Replay, Replayed};

use super::stream::stream_page;
use super::{split, unknown_action};
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::rows::{Row, select};
use crate::live::visit::Visit;
use crate::live::widgets::*;

const MOST_RECORD_CHARACTERS: usize = 600;

#[derive(Default, Deserialize)]
struct Reason {
    property: Option<String>,
    value: Option<String>,
    message: String,
}

pub async fn quarantine(visit: Arc<Visit>) -> Result<Reply> {
    let Some(name) = visit.given("stream") else { return streams(&visit) };
    let (session, definition, chosen) = (&visit.session, visit.session.definition(name)?, chosen(&visit));
    let (outcome, error) = split(match visit.action() {
        Some(action) => Some(replay(&visit, action, chosen.clone()).await),
        None => None,
    });
    let (source, condition) = (format!("quarantine.{}", quote_name(name)), chosen.as_deref().unwrap_or("true"));
    let groups = format!(
        "select _property, _rule, count(*) as records, count(distinct _series) as series, max(_ingested_at) as latest, \
         min(_reasons) as _reasons, count(*) filter (where {condition}) as chosen from {source} group by 1, 2 order by records desc, 1, 2"
    );
    let records = format!(
        "select _partition, _offset, _ingested_at, _source, _row, _raw, _reasons from {source} where {condition} \
         order by _ingested_at desc, _offset desc limit {PAGE} offset {}",
        visit.skipped()
    );
    let (groups, records) = tokio::try_join!(select(session, groups), select(session, records))?;
    let total: u64 = groups.iter().map(|group| group.count("chosen")).sum();
    let latest = groups.iter().filter_map(|group| group.time("latest")).max().unwrap_or_default();
    let whole = links::of_stream("quarantine", name);
    let body = html! {
        @if let Some(outcome) = outcome { div.notice role="status" { (outcome) } }
        (card("Reasons", table(
            head("Rule|For example|#Records|#Devices|#Latest"),
            groups.iter().take(PAGE).map(|group| group_row(name, group)),
            "Nothing is waiting. Records that break the contract are kept here, with their reasons.",
        )))
        @if total > 0 {
            @if visit.may_edit() { (replay_form(&visit, &definition.gate.object, total, latest)) }
            (card(&counted(total, if chosen.is_some() { "chosen record" } else { "record" }), html! {
                @if chosen.is_some() { a href=(whole) { "Show all" } }
                (table(head("Came|Record|"), records.iter().map(|it| record_row(&visit, it)), "There are no more."))
                (pager(&visit, total as usize))
            }))
        }
    };
    stream_page(&visit, &definition, body).with_error(error).reply()
}

fn streams(visit: &Visit) -> Result<Reply> {
    let mut streams = visit.session.streams()?;
    streams.retain(|it| it.pending > 0);
    streams.sort_by_key(|it| Reverse(it.pending));
    let row = |it: &StreamInfo| {
        html! {
            td { b { a href=(links::of_stream("quarantine", &it.name)) { (it.name) } } }
            td { (it.owner.as_deref().unwrap_or_default()) }
            (count_cell(it.pending)) (count_cell(it.released)) (count_cell(it.received))
        }
    };
    let listing = table(
        head("Stream|Owner|#Waiting|#Released|#Received"),
        streams.iter().map(row),
        "No record is waiting in any stream.",
    );
    Page::new("Quarantine", html! { div.card #waiting data-live { (listing) } })
        .with_lede(plain("Records that broke their contract wait here until you mend the contract or the data."))
        .reply()
}

/// The condition for the reason or the single record that the address names.
fn chosen(visit: &Visit) -> Option<String> {
    let equal = |(field, column): (&str, &str)| Some(format!("{column} = {}", quote_text(visit.exact(field)?)));
    let fields = [
        ("rule", "_rule"),
        ("property", "coalesce(_property, '')"),
        ("series", "_series"),
        ("partition", "cast(_partition as varchar)"),
        ("offset", "cast(_offset as varchar)"),
    ];
    fields.into_iter().filter_map(equal).reduce(|all, next| format!("{all} and {next}"))
}

async fn replay(visit: &Visit, action: &str, condition: Option<String>) -> Result<Markup> {
    let (dry_run, discard) = match action {
        "preview" => (true, false),
        "replay" => (false, false),
        "discard" => (false, true),
        other => return Err(unknown_action(other)),
    };
    // Records that came after the page was made are not among those that the user chose.
    let seen = visit.text("until").parse::<i64>().ok().map(|until| format!("cast(_ingested_at as bigint) <= {until}"));
    let condition = condition.into_iter().chain(seen).reduce(|chosen, seen| format!("{chosen} and {seen}"));
    let set = visit.owned("set").filter(|_| !discard).map(|property| (property, visit.text("value").to_owned()));
    let (set, replace) = (set.into_iter().collect(), visit.given("replace").is_some() && !discard);
    let replay = Replay { condition, set, replace, discard, reason: visit.owned("reason"), dry_run };
    let Replayed { released, duplicates, outdated, discarded, pending, causes: why } =
        visit.session.replay(visit.text("stream"), replay).await?;
    let others = [
        (duplicates, "already in the stream"),
        (outdated, "outdated"),
        (discarded, "discarded"),
        (pending, "still rejected"),
    ];
    Ok(html! {
        b { @if dry_run { "A replay would release " } @else { "Released " } (counted(released, "record")) }
        @for (count, fate) in others { @if count > 0 { "; " (grouped(count)) " " (fate) } } "."
        (causes(&why))
    })
}

fn replay_form(visit: &Visit, object: &Object, total: u64, latest: i64) -> Markup {
    html! {
        form.card method="post" {
            (visit.secret_field())
            input type="hidden" name="until" value=(latest);
            h2 { "Replay " (counted(total, "record")) }
            p.muted {
                "If the rule is wrong, " a href=(links::to("contract", &[("stream", &object.name), ("amend", "yes")])) { "amend the contract" }
                " first. If the data is wrong, correct it here. What still fails stays."
            }
            div.fields {
                label { "Correct" select name="set" {
                    option value="" { "Nothing" }
                    (options(object.properties.iter().map(|it| &it.name), visit.text("set")))
                } }
                label { "To the value" input name="value" value=(visit.text("value")) placeholder="Empty for null"; }
                label { "Reason" input name="reason" value=(visit.text("reason")); small { "Needed to correct, replace or discard." } }
            }
            div.actions {
                (action("preview", "Preview", false)) (action("replay", "Replay", true)) (action("discard", "Discard", false))
                @if !object.key.is_empty() {
                    label.check { input type="checkbox" name="replace" checked[visit.given("replace").is_some()]; "Replace records that have the same key" }
                }
            }
        }
    }
}

fn reasons(row: &Row) -> Vec<Reason> {
    serde_json::from_str(&row.text("_reasons")).unwrap_or_default()
}

fn group_row(stream: &str, group: &Row) -> Markup {
    let (property, rule) = (group.text("_property"), group.text("_rule"));
    html! {
        td.nowrap {
            a href=(links::to("quarantine", &[("stream", stream), ("property", &property), ("rule", &rule)])) {
                @if !property.is_empty() { b { (property) } " · " } (rule)
            }
        }
        td { @if let Some(reason) = reasons(group).first() { (prose(&reason.message)) } }
        (count_cell(group.count("records"))) (count_cell(group.count("series")))
        td.number { (ago(group.time("latest"))) }
    }
}

/// Where the offending value is in a record's text: after its name in JSON, or else as a whole cell.
fn offence(raw: &str, reason: &Reason) -> Option<std::ops::Range<usize>> {
    let value = reason.value.as_deref().filter(|value| !value.is_empty()).unwrap_or("null");
    let name = reason.property.as_ref().map(|name| format!("\"{name}\""));
    let from = name.and_then(|name| Some(raw.find(&name)? + name.len())).unwrap_or(0);
    let is_edge = |next: Option<char>| next.is_none_or(|it| ",;:|\"\t\r\n }]".contains(it));
    // A reason has a number as it was read, so `-999` is `-999.0` there.
    let spellings = [value].into_iter().chain(value.strip_suffix(".0"));
    let places = spellings.flat_map(|it| raw[from..].match_indices(it)).map(|(at, it)| from + at..from + at + it.len());
    let mut whole =
        places.filter(|it| is_edge(raw[..it.start].chars().next_back()) && is_edge(raw[it.end..].chars().next()));
    // Without a name to go by, a value that is in two cells could be either.
    whole.next().filter(|_| from > 0 || whole.next().is_none())
}

fn record_row(visit: &Visit, record: &Row) -> Markup {
    let (whole, reasons) = (record.text("_raw"), reasons(record));
    let raw: String = whole.chars().take(MOST_RECORD_CHARACTERS).collect();
    let alone = visit.link_with(&[
        ("partition", &record.text("_partition")),
        ("offset", &record.text("_offset")),
        ("skip", ""),
    ]);
    html! {
        td {
            (ago(record.time("_ingested_at")))
            @if let Some(source) = record.get("_source") { div.muted { (text::clipped(&source)) ", row " (record.text("_row")) } }
        }
        td {
            code.raw {
                @if let Some(at) = reasons.first().and_then(|reason| offence(&raw, reason)) {
                    (raw[..at.start]) mark { (raw[at.clone()]) } (raw[at.end..])
                } @else { (raw) }
                @if raw.len() < whole.len() { "…" }
            }
            @for reason in &reasons { div.muted { (prose(&reason.message)) } }
        }
        td.number {
            @if visit.may_edit() { a href=(alone) { "Correct" } }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_offending_value_is_marked() {
        let reason = Reason { property: Some("value".into()), value: Some("26".into()), ..Reason::default() };
        assert_eq!(offence(r#"{"line":26,"value":26}"#, &reason), Some(19..21));
        assert_eq!(offence("2026-01-26T08,26", &reason), Some(14..16));
        assert_eq!(offence("26,26", &reason), None);
    }
}
