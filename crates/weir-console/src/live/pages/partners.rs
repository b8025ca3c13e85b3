//! The scorecard, and one partner's deadlines and receipts.

use std::sync::Arc;

use maud::{Markup, html};
use serde::Deserialize;
use weir_core::{Error, ErrorKind, Result, clock, text};
use weir_engine::PartnerScore;
use weir_monitor::Time;
use weir_sql::{quote_name, quote_text};
use weir_stream::Receipt;

use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::visit::{Visit, header};
use crate::live::widgets::*;

const MOST_SHOWN: usize = 20;

#[derive(Deserialize)]
struct Deadline {
    stream: String,
    due_at: Time,
    state: String,
    delivered_at: Option<Time>,
}

pub async fn scorecard(visit: Arc<Visit>) -> Result<Reply> {
    let partners = visit.session.scorecard().await?;
    let row = |it: &PartnerScore| {
        html! {
            td.number { @if let Some(rank) = it.rank { (rank) } }
            td { b { a href=(links::to("partner", &[("name", &it.partner)])) { (it.partner) } } }
            @for share in [it.score, it.quality, it.punctuality] { td.number { (score(share)) } }
            @for count in [it.deliveries, it.quarantined, it.late, it.missed] { (count_cell(count)) }
            td { (ago(it.last_delivery.map(|time| time.0))) }
        }
    };
    let body = html! {
        div.card {
            (table(
                head("#Rank|Partner|#Score|#Quality|#Punctuality|#Deliveries|#Rejected|#Late|#Missed|Last delivery"),
                partners.iter().skip(visit.skipped()).take(PAGE).map(row),
                "There are no partners yet. `weir token create --partner NAME --stream STREAM` makes one.",
            ))
            (pager(&visit, partners.len()))
        }
    };
    let lede = "Over the last 30 days. The score is the share of records accepted, times the share of deadlines met.";
    Page::new("Partners", body).with_lede(plain(lede)).reply()
}

pub async fn partner(visit: Arc<Visit>) -> Result<Reply> {
    let (session, name) = (&visit.session, visit.text("name"));
    if let Some(stream) = visit.given("guide") {
        let of = |name| header(&visit.head.headers, name);
        let url = format!("{}://{}", of("x-forwarded-proto").unwrap_or("http"), of("host").unwrap_or_default());
        let guide = crate::partner_guide(&session.stream_description(stream, Some(name))?, &url)?;
        return Reply::download(&format!("{stream}-{name}.html"), "text/html; charset=utf-8", guide.into());
    }
    let unknown = || Error::new(ErrorKind::NotFound, format!("there is no partner `{}`", text::clipped(name)));
    let it = session.scorecard().await?.into_iter().find(|it| it.partner == name).ok_or_else(unknown)?;
    let own = format!("partner = {}", quote_text(name));
    let latest = format!("select * from system.deadlines where {own} order by due_at desc limit {MOST_SHOWN}");
    let deadlines: Vec<Deadline> = session.rows(latest).await?;
    let mut streams = Vec::new();
    for stream in it.streams.iter().filter(|stream| session.definition(stream).is_ok()) {
        streams.push(deliveries(&visit, stream, &session.receipts(stream, Some(name), None).await?));
    }
    let row = |it: &Deadline| {
        let tone = match it.state.as_str() {
            "on_time" => "good",
            "late" => "caution",
            "missed" => "bad",
            _ => "",
        };
        html! {
            td { (instant(it.due_at.0)) }
            td { (it.stream) }
            td { span class={ "badge " (tone) } { (it.state.replace('_', " ")) } }
            td { @if let Some(time) = it.delivered_at { (instant(time.0)) } }
        }
    };
    let rows = deadlines.iter().map(row);
    let body = html! {
        (card("The last 30 days", facts([
            ("Rank", it.rank.map(|rank| plain(rank.to_string()))),
            ("Score", Some(score(it.score))),
            ("Quality", Some(score(it.quality))),
            ("Punctuality", Some(score(it.punctuality))),
            ("Next deadline", it.next_deadline.map(|time| ago(Some(time.0)))),
        ])))
        (card("Deadlines", table(head("Due (UTC)|Stream|State|Delivered (UTC)"), rows, "No contract sets it a deadline.")))
        @for stream in streams { (stream) }
    };
    Page::new(name, body).reply()
}

fn deliveries(visit: &Visit, stream: &str, receipts: &[Receipt]) -> Markup {
    let row = |receipt: &Receipt| {
        let delivery = receipt.delivery.as_ref()?;
        Some(html! {
            td { (instant(clock::from_rfc3339(&delivery.received_at)?)) }
            td { code { (delivery.id) } div.muted { (delivery.source.as_deref().unwrap_or_default()) } }
            @for count in [receipt.accepted, receipt.quarantined, receipt.duplicates] { (count_cell(count)) }
            td { code title=(delivery.sha256) { (delivery.sha256[..12]) "…" } }
        })
    };
    let (table_name, partner) = (quote_name(stream), quote_text(visit.text("name")));
    let rejected =
        format!("select _raw, _reasons, _source, _row from quarantine.{table_name} where _partner = {partner}");
    let body = html! {
        (table(
            head("Received (UTC)|Receipt|#Accepted|#Rejected|#Duplicates|SHA-256"),
            receipts.iter().take(MOST_SHOWN).filter_map(row),
            "Nothing has been delivered yet.",
        ))
        p.actions {
            a.button href=(visit.link_with(&[("guide", stream)])) { "Page to hand over" }
            a.button href=(links::query(&rejected)) { "Rejected records" }
        }
    };
    card(&format!("Deliveries to {stream}"), body)
}
