//! Sources and sinks, with their state, lag and last error.

use std::sync::Arc;

use maud::{Markup, html};
use weir_core::{Result, clock};
use weir_engine::{ConnectorInfo, ConnectorState, SourceInfo};

use super::{split, unknown_action};
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::visit::Visit;
use crate::live::widgets::*;

pub async fn list(visit: Arc<Visit>) -> Result<Reply> {
    let (done, error) = split(match visit.action() {
        None => None,
        Some(action @ ("pause" | "resume")) => {
            Some(visit.session.pause_connector(visit.text("name"), action == "pause").await)
        }
        Some(other) => Some(Err(unknown_action(other))),
    });
    if done.is_some() {
        return Reply::redirect(&links::to("connectors", &[]));
    }
    let mut connectors = visit.session.connectors()?;
    connectors.sort_by_key(|it| it.state != ConnectorState::Failing);
    let time = |time: &Option<String>| ago(time.as_deref().and_then(clock::from_rfc3339));
    let source = |(it, source): (&ConnectorInfo, &SourceInfo)| {
        html! {
            (first_cells(it, source.origin.as_deref()))
            td { (named_link("stream", &source.stream)) }
            @for count in [it.lag, source.accepted, source.quarantined, source.duplicates] { (count_cell(count)) }
            td.nowrap { (time(&source.last_received_at)) }
            (switch(&visit, it))
        }
    };
    let sink = |it: &ConnectorInfo| {
        html! {
            (first_cells(it, None))
            td { @for pipeline in &it.pipelines { div { (named_link("pipeline", pipeline)) } } }
            @for count in [it.lag, it.delivered, it.refused] { (count_cell(count)) }
            td.nowrap { (time(&it.last_delivered_at)) }
            (switch(&visit, it))
        }
    };
    let sources = connectors.iter().filter_map(|it| Some((it, it.source.as_ref()?))).map(source);
    let sinks = connectors.iter().filter(|it| it.source.is_none()).map(sink);
    let (of_sources, of_sinks) = (
        head("Source|State|Stream|#Lag|#Accepted|#Quarantined|#Duplicates|Last record|Action"),
        head("Connector|State|Used by|#Lag|#Delivered|#Refused|Last delivery|Action"),
    );
    let body = html! {
        div #connectors data-live {
            (card("Sources", table(of_sources, sources, "There are none. To read a broker, a folder or a database, apply a connector's file that names a `stream`.")))
            (card("Sinks, alerts and lookups", table(of_sinks, sinks, "There are none. To send alerts or exports, apply a connector's file and name it in a pipeline.")))
        }
    };
    Page::new("Connectors", body)
        .with_lede(plain("A source's counts are since the server started."))
        .with_error(error)
        .reply()
}

fn first_cells(connector: &ConnectorInfo, origin: Option<&str>) -> Markup {
    html! {
        td {
            b { (connector.name) } " " span.muted { (origin.unwrap_or(&connector.type_name)) }
            @if let Some(words) = connector.last_error.as_ref().or(connector.description.as_ref()) { div.muted { (prose(words)) } }
        }
        td { (badge(&spelt(connector.state))) }
    }
}

fn switch(visit: &Visit, connector: &ConnectorInfo) -> Markup {
    html! {
        td { @if visit.may_edit() && !connector.is_subscription() {
            form method="post" {
                (visit.secret_field())
                input type="hidden" name="name" value=(connector.name);
                @if connector.state == ConnectorState::Paused { (action("resume", "Resume", true)) } @else { (action("pause", "Pause", false)) }
            }
        } }
    }
}
