//! A query's answer as a table, a chart or a file.

use std::sync::Arc;
use std::time::Instant;

use axum::body::Body;
use indexmap::IndexMap;
use maud::{Markup, html};
use weir_core::Result;
use weir_core::text::counted;
use weir_format::output::OutputFormat;
use weir_sql::quote_name;

use super::{saved, split};
use crate::live::chart::{Chart, Line, MOST_LINES};
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::rows::{Row, first_rows, grid};
use crate::live::visit::Visit;
use crate::live::widgets::*;

const MOST_ROWS: usize = 1000;
const SYSTEM_TABLES: [&str; 8] = ["streams", "status", "scores", "incidents", "series", "pipelines", "runs", "lineage"];

pub async fn sql(visit: Arc<Visit>) -> Result<Reply> {
    let refusal = match visit.action() {
        Some(_) => match saved::save(&visit).await {
            Ok(reply) => return Ok(reply),
            Err(refusal) => Some(refusal),
        },
        None => None,
    };
    let (start, queries) = (Instant::now(), visit.session.saved_queries().await?);
    let (answer, error) = split(match (visit.own_sql("query"), visit.given("download")) {
        (Some(query), Some(ending)) => return download(&visit, query, ending).await,
        (Some(query), None) => Some(first_rows(&visit.session, query, MOST_ROWS).await),
        (None, _) => None,
    });
    let (is_chart, is_saving) = (visit.text("view") == "chart", visit.given("save").is_some() && visit.may_edit());
    let body = html! {
        div.with-side {
            div.stack {
                form.stack method=[is_saving.then_some("post")] {
                    textarea name="query" rows="7" required autofocus spellcheck="false" aria-label="Query" placeholder="select * from system.streams" { (visit.text("query")) }
                    input type="hidden" name="view" value=(visit.text("view"));
                    @if is_saving { (saved::fields(&visit)) } @else {
                        div.actions {
                            button.primary { "Run" }
                            @if visit.may_edit() { button name="save" value="as" { "Save as…" } }
                            @if let Some(name) = visit.given("name") { input type="hidden" name="name" value=(name); }
                            small { "Ctrl+Enter runs it. A query reads your tables, and changes nothing." }
                        }
                    }
                }
                @if let Some((rows, is_whole)) = &answer {
                    div.card {
                        div.actions.spread {
                            (tabs([("Table", visit.link_with(&[("view", "")]), !is_chart), ("Chart", visit.link_with(&[("view", "chart")]), is_chart)]))
                            small role="status" { @if !is_whole { "The first " } (counted(rows.len() as u64, "row")) ", in " (start.elapsed().as_millis()) " ms" }
                            div.actions { @for (label, ending) in [("CSV", "csv"), ("Excel", "xlsx"), ("Parquet", "parquet"), ("JSON", "json")] {
                                a.button href=(visit.link_with(&[("download", ending)])) title="Download the whole answer" { "↓ " (label) }
                            } }
                        }
                        @if is_chart { (chart(rows)) } @else { (grid(rows)) }
                    }
                }
            }
            div.stack {
                @if !queries.is_empty() {
                    (card("Saved", html! { div { @for query in &queries { div { a href=(saved::link(&query.name)) { (query.name) } } } } }))
                }
                (tables(&visit)?)
            }
        }
    };
    Page::new("SQL", body).with_error(refusal.or(error)).reply()
}

async fn download(visit: &Visit, query: &str, ending: &str) -> Result<Reply> {
    let file = format!("answer.{ending}");
    let format = OutputFormat::of_file(&file)?;
    let answer = visit.session.begun_query(query.to_owned(), format).await?;
    Reply::download(&file, format.media_type(), Body::from_stream(answer))
}

/// The first column of times is the axis. Each column of numbers is a line, for each value of the first column of text.
fn chart(rows: &[Row]) -> Markup {
    let columns = || rows.iter().take(1).flat_map(Row::columns).filter(|name| !name.starts_with('_'));
    let time = columns().find(|name| rows.iter().any(|row| row.time(name).is_some()));
    let numbers: Vec<_> = columns().filter(|name| rows.iter().any(|row| row.number(name).is_some())).collect();
    let Some(time) = time.filter(|_| !numbers.is_empty()) else {
        return empty("A chart needs a column of times and a column of numbers.");
    };
    let series = columns().find(|name| *name != time && !numbers.contains(name));
    let mut lines: IndexMap<_, Vec<_>> = IndexMap::new();
    for (row, number) in rows.iter().flat_map(|row| numbers.iter().map(move |number| (row, *number))) {
        let name = series.map_or(number.to_owned(), |series| format!("{} {number}", row.text(series)));
        if let Some(point) = row.time(time).zip(row.number(number)) {
            lines.entry(name).or_default().push(point);
        }
    }
    lines.values_mut().for_each(|points| points.sort_by_key(|(at, _)| *at));
    let count = lines.len();
    let lines = lines.into_iter().take(MOST_LINES).map(|(name, points)| Line { name, points }).collect();
    html! {
        (Chart { lines, ..Chart::default() }.draw("The answer over time"))
        @if count > MOST_LINES { small { "These are the first " (MOST_LINES) " of " (count) " lines." } }
    }
}

fn tables(visit: &Visit) -> Result<Markup> {
    let sample = |table: &str| html! { a href=(links::query(&format!("select * from {table} limit 100"))) { (table.replace('"', "")) } };
    let streams = visit.session.streams()?.into_iter().filter_map(|it| visit.session.definition(&it.name).ok());
    let types = Vec::from_iter(visit.session.table_names()?.into_iter().filter(|it| it.schema == Some("entities")));
    Ok(card(
        "Tables",
        html! { div {
            @for definition in streams {
                @let (object, table) = (&definition.gate.object, quote_name(&definition.gate.object.name));
                details {
                    summary { (object.name) }
                    (sample(&table)) (sample(&format!("quarantine.{table}")))
                    @if weir_sensor::reading_columns(object).is_some() { (sample(&format!("flags.{table}"))) }
                    ul { @for it in &object.properties { li { code { (it.name) } " " small { (it.data_type) } } } }
                }
            }
            @if !types.is_empty() {
                details { summary { "entities" } @for table in types { (sample(&format!("entities.{}", quote_name(&table.name)))) } }
            }
            details { summary { "system" } @for name in SYSTEM_TABLES { (sample(&format!("system.{name}"))) } }
        } },
    ))
}
