//! How one stream is doing, and how to use it.

use std::sync::Arc;

use futures::TryStreamExt;
use maud::{Markup, html};
use weir_contract::{Dimension, Object};
use weir_core::text::grouped;
use weir_core::{Context, Result};
use weir_engine::Session;
use weir_sql::{quote_name, quote_text};
use weir_stream::Definition;

use super::{incidents, lineage};
use crate::live::chart::{Chart, Line};
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::rows::{Row, grid_of, select};
use crate::live::visit::Visit;
use crate::live::widgets::*;

const MOST_WINDOWS: usize = 200;
const LATEST_CHANGES: usize = 10;

/// One of the pages about a stream, under the tabs that lead to the others.
pub fn stream_page(visit: &Visit, Definition { contract, gate, .. }: &Definition, body: Markup) -> Page {
    const TABS: [(&str, &str); 4] =
        [("Health", "stream"), ("Contract", "contract"), ("Quarantine", "quarantine"), ("Devices", "devices")];
    let object = &gate.object;
    let pages =
        TABS.into_iter().filter(|(_, page)| *page != "devices" || weir_sensor::reading_columns(object).is_some());
    let tabs =
        tabs(pages.map(|(label, page)| (label, links::of_stream(page, &object.name), visit.page_name() == page)));
    let description = object.description.as_ref().or(contract.description.as_ref());
    Page::new(&object.name, html! { (tabs) (body) })
        .with_lede(plain(description.map_or("", String::as_str)))
        .with_actions(html! {
            a.button href=(links::of_stream("trace", &object.name)) { "Trace records" }
            a.button href=(links::query(&format!("select * from {} limit 100", quote_name(&object.name)))) { "Query" }
        })
}

pub async fn stream(visit: Arc<Visit>) -> Result<Reply> {
    let (session, definition) = (&visit.session, visit.session.definition(visit.text("stream"))?);
    let (object, name) = (&definition.gate.object, &definition.gate.object.name);
    let own = format!("stream = {}", quote_text(name));
    let scores = format!(
        "select * from system.scores where {own} and source = 'stream' order by window_start desc limit {MOST_WINDOWS}"
    );
    let profile = format!(
        "select * from system.profiles where {own} and window_start = \
         (select max(window_start) from system.profiles where {own}) order by property"
    );
    let (scores, profile, mut open, graph, latest) = tokio::try_join!(
        select(session, scores),
        select(session, profile),
        session.incidents(false),
        lineage::neighbourhood(session, name),
        latest_changes(session, name),
    )?;
    open.retain(|incident| incident.stream == *name);
    incidents::worst_first(&mut open);
    let body = html! {
        div #health data-live {
            @if let Some(info) = session.stream(name)?.info {
                div.card {
                    (facts([
                        ("Rows", Some(plain(grouped(info.rows)))),
                        ("Received", Some(plain(grouped(info.received)))),
                        ("Accepted", Some(plain(grouped(info.accepted)))),
                        ("Quarantined", Some(plain(grouped(info.quarantined)))),
                        ("Duplicates", Some(plain(grouped(info.duplicates)))),
                        ("Waiting", Some(html! { a href=(links::of_stream("quarantine", name)) { (grouped(info.pending)) } })),
                        ("Owner", info.owner.map(plain)),
                        ("Stage", info.stage.map(plain)),
                        ("Mode", Some(plain(info.mode))),
                        ("Version", Some(plain(info.version))),
                    ]))
                }
            }
            @if !open.is_empty() { (card("Incidents", incidents::listing(open.iter().take(PAGE), ""))) }
            (card("Scores", score_chart(object, &scores)))
            (card("Latest changes", if latest.is_empty() {
                empty("No record has been accepted yet. See below for how to send some.")
            } else {
                grid_of(&latest, |column| !column.starts_with('_') || ["_op", "_producer"].contains(&column))
            }))
            @if let Some(start) = profile.first().and_then(|row| row.time("window_start")) {
                (card(&format!("Profile of the window from {}", utc(start, "%F %R")), profile_table(&profile)))
            }
        }
        @if let Some(graph) = graph { (card("Lineage", graph)) }
        (usage(&visit, name))
    };
    stream_page(&visit, &definition, body).reply()
}

async fn latest_changes(session: &Session, stream: &str) -> Result<Vec<Row>> {
    let events = session.tail(stream, None, LATEST_CHANGES as u64, false)?.1.try_concat().await?;
    let newest = events.iter().rev().take(LATEST_CHANGES);
    newest.map(|event| serde_json::from_str(&event.json).context("reading a change")).collect()
}

fn score_chart(object: &Object, windows: &[Row]) -> Markup {
    match windows {
        [] if object.settings.watch.is_off => empty("This stream is not monitored, so it has no scores."),
        [] => empty("Scores appear a few seconds after the first records."),
        _ => score_history(windows),
    }
}

/// `windows` have the newest first.
pub fn score_history(windows: &[Row]) -> Markup {
    let line = |dimension: Dimension| {
        let point = |it: &Row| Some((it.time("window_start")?, it.number(dimension.name())? * 100.0));
        Line { name: dimension.name().to_owned(), points: windows.iter().rev().filter_map(point).collect() }
    };
    let lines: Vec<_> = Dimension::ALL.into_iter().map(line).filter(|line| !line.points.is_empty()).collect();
    html! {
        (facts(Dimension::ALL.map(|it| (it.name(), Some(score(windows.first().and_then(|newest| newest.number(it.name()))))))))
        small { "These are the latest. A dimension that was not measured has no score." }
        @if windows.len() > 1 && !lines.is_empty() { (Chart { lines, unit: "%", ..Chart::default() }.draw("Scores over time")) }
    }
}

fn profile_table(properties: &[Row]) -> Markup {
    let row = |it: &Row| {
        html! {
            td { code { (it.text("property")) } }
            (count_cell(it.count("count")))
            td.number { (it.number("missing_share").map(crate::wording::percent).unwrap_or_default()) }
            @for column in ["minimum", "median", "mean", "maximum", "deviation"] {
                td.number { (it.number(column).map(figure).unwrap_or_default()) }
            }
        }
    };
    table(head("Property|#Values|#Missing|#Least|#Median|#Mean|#Greatest|#Deviation"), properties.iter().map(row), "")
}

fn usage(visit: &Visit, stream: &str) -> Markup {
    let for_shell = |text: &str| format!("'{}'", text.replace('\'', r"'\''"));
    let url = for_shell(&format!("{}/api/v1/streams/{}/records", visit.origin(), links::escaped(stream)));
    let (name, query) = (for_shell(stream), for_shell(&format!("select * from {}", quote_name(stream))));
    html! {
        div.halves {
            @if !visit.session.may_push(stream).is_err_and(|error| error.kind == weir_core::ErrorKind::Conflict) {
                (card("Send", html! { pre {
                    "weir push " (name) " data.csv\n\n"
                    "curl -H \"Authorization: Bearer $WEIR_TOKEN\" \\\n  --json @records.json \\\n  " (url)
                } }))
            }
            (card("Read", html! { pre { "weir sql " (query) "\n\nweir tail " (name) } }))
        }
    }
}
