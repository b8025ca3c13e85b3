//! Incidents, with their evidence, cause and impact.

use std::cmp::Reverse;
use std::sync::Arc;

use maud::{Markup, html};
use weir_core::{Context, Result, clock};
use weir_engine::IncidentDetail;
use weir_lineage::Affected;
use weir_monitor::{Action, Incident, State};

use super::unknown_action;
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::visit::Visit;
use crate::live::widgets::*;

/// How much of what came before an incident its devices' charts show.
const LEAD_MICROS: i64 = 30 * 60 * clock::MICROS_PER_SECOND;

/// Those that nobody has seen to, then those that hold pipelines, then the widest.
pub fn worst_first(incidents: &mut [Incident]) {
    incidents
        .sort_by_key(|it| (it.state as u8, Reverse((it.is_blocking && it.state != State::Resolved, it.series_count))));
}

pub fn listing<'a>(incidents: impl Iterator<Item = &'a Incident>, if_none: &str) -> Markup {
    let row = |it: &Incident| {
        html! {
            td { (badge(&spelt(it.state))) }
            td { a href=(links::incident(&it.id)) { (it.title) } @if it.is_blocking { " " span.badge.caution { "blocking" } } }
            td { (it.owner.as_deref().unwrap_or_default()) }
            td.number { (ago(Some(it.started_at.0))) }
        }
    };
    table(head("State|Incident|Owner|#Began"), incidents.map(row), if_none)
}

pub async fn list(visit: Arc<Visit>) -> Result<Reply> {
    let wants_resolved = visit.given("resolved").is_some();
    let mut incidents = visit.session.incidents(wants_resolved).await?;
    incidents.retain(|it| (it.state == State::Resolved) == wants_resolved);
    if !wants_resolved {
        worst_first(&mut incidents);
    }
    let if_none = "There are none. One opens when a rule fails, or a device is silent or its readings are odd.";
    let body = html! {
        (tabs([
            ("Going on", links::to("incidents", &[]), !wants_resolved),
            ("Resolved", links::to("incidents", &[("resolved", "yes")]), wants_resolved),
        ]))
        div.card #incidents data-live {
            (listing(incidents.iter().skip(visit.skipped()).take(PAGE), if_none))
            (pager(&visit, incidents.len()))
        }
    };
    Page::new("Incidents", body).reply()
}

async fn act(visit: &Visit, action: &str) -> Result<Incident> {
    let action = match action {
        "acknowledge" => Action::Acknowledge,
        "resolve" => Action::Resolve,
        "unmute" => Action::Mute(Default::default()),
        "mute" => Action::Mute(humantime::parse_duration(visit.text("for")).or_invalid("the length of the mute")?),
        other => return Err(unknown_action(other)),
    };
    visit.session.act_on_incident(visit.text("id"), action, visit.owned("note")).await
}

pub async fn incident(visit: Arc<Visit>) -> Result<Reply> {
    let error = match visit.action() {
        Some(action) => match act(&visit, action).await {
            Ok(incident) => return Reply::redirect(&links::incident(&incident.id)),
            Err(error) => Some(error),
        },
        None => None,
    };
    let IncidentDetail { incident, likely_cause, affects } = visit.session.incident_detail(visit.text("id")).await?;
    let is_stream = visit.session.definition(&incident.stream).is_ok();
    let affected = |it: &Affected| {
        html! {
            td { (named_link(it.kind.name(), &it.name)) } td { (it.kind.name()) } td { (it.owner.as_deref().unwrap_or_default()) }
        }
    };
    let body = html! {
        div.card {
            (facts([
                ("State", Some(badge(&spelt(incident.state)))),
                ("Stream", Some(named_link(if is_stream { "stream" } else { "check" }, &incident.stream))),
                ("Began", Some(instant(incident.started_at.0))),
                ("Ended", incident.ended_at.map(|it| instant(it.0))),
                ("Owner", incident.owner.as_ref().map(plain)),
                ("Acknowledged by", incident.acknowledged_by.as_ref().map(plain)),
                ("Muted until", incident.muted_until.filter(|_| incident.state == State::Muted).map(|it| instant(it.0))),
                ("Resolved by", incident.resolved_by.as_ref().map(plain)),
                ("Note", incident.note.as_ref().map(plain)),
            ]))
            @if visit.may_edit() && incident.state != State::Resolved { (care_form(&visit, &incident)) }
        }
        (card("Evidence", html! {
            ul { @for line in &incident.evidence { li { (prose(line)) } } }
            @if is_stream { (leads(&incident)) }
        }))
        div.halves {
            (card("Likely cause", listing(likely_cause.iter(), "Nothing upstream had an incident when this began.")))
            (card("Impact", table(head("Affects|Kind|Owner"), affects.iter().map(affected), "Nothing is made from this data.")))
        }
    };
    Page::new(&incident.title, body).with_error(error).reply()
}

fn care_form(visit: &Visit, incident: &Incident) -> Markup {
    html! {
        form.actions method="post" {
            (visit.secret_field())
            input name="note" aria-label="Note" placeholder="A note for your colleagues" value=(visit.text("note"));
            (action("acknowledge", "Acknowledge", incident.state == State::Open))
            @if incident.state == State::Muted { (action("unmute", "Unmute", false)) } @else {
                (action("mute", "Mute for", false))
                select name="for" aria-label="Length of the mute" { (options(["1h", "4h", "1d", "7d"], "4h")) }
            }
            (action("resolve", "Resolve", false))
        }
    }
}

/// Where to look next.
fn leads(incident: &Incident) -> Markup {
    let from = clock::to_rfc3339(incident.started_at.0 - LEAD_MICROS);
    let to = clock::to_rfc3339(
        incident
            .ended_at
            .map_or(i64::MAX, |end| end.0 + LEAD_MICROS)
            .min(clock::now_micros())
            .max(incident.started_at.0),
    );
    html! {
        div.actions {
            @for series in incident.series.iter().take(PAGE) {
                a.button href=(links::to("device", &[("stream", &incident.stream), ("series", series), ("from", &from), ("to", &to)])) {
                    "Readings of " (super::series::title(series, &incident.stream))
                }
            }
            @if ["rejected", "retyped"].contains(&incident.test.as_str()) {
                a.button href=(links::of_stream("quarantine", &incident.stream)) { "Rejected records" }
            }
        }
    }
}
