//! The rows and scores that a join of whole streams gives, counted from its inputs.

use std::sync::Arc;

use maud::{Markup, html};
use weir_contract::Dimension;
use weir_core::Result;
use weir_core::text::grouped;
use weir_lineage::forecast::Forecast;
use weir_quality::check::Scores;

use crate::live::frame::{Page, Reply};
use crate::live::visit::Visit;
use crate::live::widgets::*;

pub async fn forecast(visit: Arc<Visit>) -> Result<Reply> {
    let stream = visit.text("stream");
    let body = match Box::pin(visit.session.product(stream)).await?.join {
        Some(forecast) => shown(&forecast),
        None => empty("There is a forecast only where a pipeline joins whole streams on one key."),
    };
    Page::new("Join forecast", html! { div.card { (body) } })
        .with_lede(html! { "Of the join that makes " (named_link("stream", stream)) ", before any filter." })
        .reply()
}

pub fn shown(forecast: &Forecast) -> Markup {
    let row = |name: Markup, rows: String, scores: &Scores| {
        html! {
            td { (name) } td.number { (rows) }
            @for dimension in Dimension::ALL { td.number { (score(scores.get(&dimension).copied().flatten())) } }
        }
    };
    let count = u64::try_from(forecast.rows).map_or_else(|_| forecast.rows.to_string(), grouped);
    let joined = row(html! { b { "The " (forecast.join.name()) " join" } }, count, &forecast.scores);
    let inputs = forecast.inputs.iter().map(|it| row(plain(&it.name), grouped(it.rows), &it.scores));
    html! {
        (table(html! { (head("|#rows")) @for it in Dimension::ALL { th.number { (it.name()) } } }, inputs.chain([joined]), ""))
        @for warning in &forecast.warnings { p.notice.caution { (prose(warning)) } }
        @for notice in &forecast.notices { p.muted { (prose(notice)) } }
    }
}
