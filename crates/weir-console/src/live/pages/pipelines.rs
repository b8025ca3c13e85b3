//! Pipelines, with their state, lag and runs.

use std::sync::Arc;

use maud::html;
use weir_core::{Result, clock, text};
use weir_engine::{PipelineInfo, PipelineState};
use weir_sql::quote_text;

use super::{split, unknown_action};
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::rows::{Row, select};
use crate::live::visit::Visit;
use crate::live::widgets::*;

pub async fn list(visit: Arc<Visit>) -> Result<Reply> {
    let mut pipelines = visit.session.pipelines()?;
    pipelines.sort_by_key(|it| !matches!(it.state, PipelineState::Failing | PipelineState::Held));
    let row = |it: &PipelineInfo| {
        html! {
            td { b { (named_link("pipeline", &it.name)) } @if let Some(words) = it.error.as_ref().or(it.description.as_ref()) { div.muted { (prose(words)) } } }
            td { (badge(&spelt(it.state))) }
            td.nowrap { (it.runs) }
            td { (text::listed(&Vec::from_iter(it.outline.inputs.iter().map(|input| &input.stream)), 4)) }
            (count_cell(it.lag))
        }
    };
    let shown = pipelines.iter().skip(visit.skipped()).take(PAGE);
    let body = html! {
        div.card #pipelines data-live {
            (table(head("Pipeline|State|Runs|Reads|#Lag"), shown.map(row), "There are none. A template makes one from a form, with no SQL."))
            (pager(&visit, pipelines.len()))
        }
    };
    let label = if visit.may_edit() { "New pipeline" } else { "Templates" };
    Page::new("Pipelines", body)
        .with_lede(plain("Lag counts the changes that a pipeline has yet to read."))
        .with_actions(html! { a.button.primary href=(links::to("templates", &[])) { (label) } })
        .reply()
}

pub async fn pipeline(visit: Arc<Visit>) -> Result<Reply> {
    let (session, name) = (&visit.session, visit.text("name"));
    let (done, error) = split(match visit.action() {
        None => None,
        Some(action @ ("pause" | "resume")) => Some(session.pause_pipeline(name, action == "pause").await),
        Some("run") => Some(session.run_pipeline(name).await),
        Some(other) => Some(Err(unknown_action(other))),
    });
    if done.is_some() {
        return Reply::redirect(&links::pipeline(name));
    }
    let pipeline = session.pipeline(name)?;
    let runs =
        format!("select * from system.runs where pipeline = {} order by started_at desc limit 20", quote_text(name));
    let runs = select(session, runs).await?;
    let stream = |name: &str| {
        let kind = if session.definition(name).is_ok() { "stream" } else { "entities" };
        named_link(kind, name)
    };
    let run = |it: &Row| {
        html! {
            td { (ago(it.time("started_at"))) }
            td { (it.text("cause")) @if let Some(error) = it.get("error") { " " (badge("failed")) " " (prose(&error)) } }
            td.number { @if let Some((start, end)) = it.time("started_at").zip(it.time("ended_at")) { (text::grouped(end.abs_diff(start) / 1000)) " ms" } }
            @for column in ["written", "deleted", "quarantined"] { (count_cell(it.count(column))) }
        }
    };
    let body = html! {
        div #state data-live {
            @if let Some(error) = &pipeline.error { p.notice.bad { (prose(error)) } }
            div.card {
                (facts([
                    ("State", Some(badge(&spelt(pipeline.state)))),
                    ("Held by", pipeline.held_by.as_ref().map(|id| html! { a href=(links::incident(id)) { "an incident" } })),
                    ("Runs", Some(plain(&pipeline.runs))),
                    ("Next run", pipeline.next_run.as_ref().map(|time| ago(clock::from_rfc3339(time)))),
                    ("Lag", Some(plain(text::counted(pipeline.lag, "change")))),
                    ("Reads", Some(html! { @for input in &pipeline.outline.inputs { div { (stream(&input.stream)) } } })),
                    ("Writes", Some(stream(&pipeline.output))),
                    ("Owner", pipeline.owner.as_ref().map(plain)),
                    ("File", Some(plain(&pipeline.file))),
                ]))
            }
            @if let Some(sql) = &pipeline.sql { (card("SQL", html! { pre { (sql) } })) }
            (card("Runs", table(head("Began|Cause|#Took|#Written|#Deleted|#Quarantined"), runs.iter().map(run), "It has not computed a whole answer yet.")))
        }
    };
    let actions = html! {
        @if pipeline.outline.join.is_some() && session.definition(&pipeline.output).is_ok() {
            a.button href=(links::of_stream("forecast", &pipeline.output)) { "Join forecast" }
        }
        @if visit.may_edit() {
            form.actions method="post" {
                (visit.secret_field())
                @if pipeline.state == PipelineState::Paused { (action("resume", "Resume", true)) } @else {
                    (action("pause", "Pause", false)) (action("run", "Run now", false))
                }
            }
        }
    };
    Page::new(name, body)
        .with_lede(prose(pipeline.description.as_deref().unwrap_or_default()))
        .with_actions(actions)
        .with_error(error)
        .reply()
}
