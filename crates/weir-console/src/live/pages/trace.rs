//! Where some records came from, or what became of them.

use std::sync::Arc;

use maud::{Markup, html};
use serde_json::Value;
use weir_core::Result;
use weir_core::text::{counted, listed};
use weir_engine::{TraceRequest, TraceStep};

use super::split;
use crate::live::frame::{Page, Reply};
use crate::live::rows::{Row, grid_of};
use crate::live::visit::Visit;
use crate::live::widgets::*;

pub async fn trace(visit: Arc<Visit>) -> Result<Reply> {
    let (stream, forward) = (visit.owned("stream"), visit.text("direction") == "forward");
    let (trace, error) = split(match visit.own_sql("where").map(str::to_owned) {
        None => None,
        condition => {
            Some(visit.session.trace(TraceRequest { stream, condition, alert: None, forward, limit: Some(10) }).await)
        }
    });
    let body = html! {
        form.card {
            div.actions {
                select name="stream" aria-label="Stream" { (options(visit.session.streams()?.into_iter().map(|it| it.name), visit.text("stream"))) }
                input name="where" required value=(visit.text("where")) aria-label="Condition" placeholder="Which records, as in: machine = 'oven-1'";
                button.primary name="direction" value="back" { "Where from?" }
                button name="direction" value="forward" { "Where to?" }
            }
        }
        @if let Some(trace) = trace {
            @for warning in &trace.warnings { p.notice.caution { (prose(warning)) } }
            @for it in &trace.steps { (step(it)) }
        }
    };
    Page::new("Trace", body)
        .with_lede(plain("Follow records through the pipelines, as the data is now."))
        .with_error(error)
        .reply()
}

fn step(step: &TraceStep) -> Markup {
    let names = |names: &[String]| (!names.is_empty()).then(|| plain(listed(names, 8)));
    let rows = |values: &[Value]| {
        grid_of(&Vec::from_iter(values.iter().filter_map(Row::of)), |column| !column.starts_with('_'))
    };
    html! {
        section.card {
            h2 { (counted(step.rows, "record")) " of " (named_link("stream", &step.stream)) }
            (facts([
                ("Written by", step.pipeline.as_ref().map(|name| named_link("pipeline", name))),
                ("Sent by", names(&step.producers).filter(|_| step.pipeline.is_none())),
                ("Series", names(&step.series)),
                ("Contract", names(&step.contract_versions)),
                ("Goes to", names(&step.goes_to)),
            ]))
            (rows(&step.records))
            @if step.flag_count > 0 { details { summary { (counted(step.flag_count, "flag")) } (rows(&step.flags)) } }
        }
    }
}
