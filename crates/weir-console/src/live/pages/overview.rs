//! What is wrong now, worst first.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;

use maud::{Markup, html};
use weir_core::text::grouped;
use weir_core::{Result, clock};
use weir_engine::{PipelineInfo, PipelineState, StreamInfo, StreamState, StreamStatus};

use super::{incidents, new_stream};
use crate::live::chart::sparkline;
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::rows::{Row, select};
use crate::live::visit::Visit;
use crate::live::widgets::*;

const MOST_INCIDENTS: usize = 10;
const RECENT_WINDOWS: &str = "select stream, window_start, window_end, \"rows\", \
     least(accuracy, completeness, consistency, timeliness, uniqueness, validity) as score \
     from (select *, row_number() over (partition by stream order by window_start desc) as age from system.recent_scores \
     where source = 'stream' and window_start between now() - interval '14 days' and now()) \
     where age <= 24 order by window_start";

pub async fn overview(visit: Arc<Visit>) -> Result<Reply> {
    let (session, infos) = (&visit.session, visit.session.streams()?);
    let (mut status, recent) = tokio::try_join!(session.status(), select(session, RECENT_WINDOWS.to_owned()))?;
    if status.streams.is_empty() {
        return new_stream::invitation(&visit, "Welcome to Weir").reply();
    }
    let mut windows: HashMap<_, Vec<_>> = HashMap::new();
    recent.iter().for_each(|window| windows.entry(window.text("stream")).or_default().push(window));
    let infos: HashMap<_, _> = infos.iter().map(|info| (info.name.as_str(), info)).collect();
    let mut stopped = session.pipelines()?;
    stopped.retain(|it| matches!(it.state, PipelineState::Failing | PipelineState::Held));
    incidents::worst_first(&mut status.incidents);
    status.streams.sort_by(|a, b| lowest(a).unwrap_or(f64::MAX).total_cmp(&lowest(b).unwrap_or(f64::MAX)));
    status.streams.sort_by_key(|it| Reverse((it.state == StreamState::Failing, it.open_incidents)));

    let sum = |of: fn(&StreamStatus) -> u64| status.streams.iter().map(of).sum::<u64>();
    let trouble = |label, count: u64, tone, page| {
        tile(label, &grouped(count), if count == 0 { "" } else { tone }, &links::to(page, &[]))
    };
    let rate: f64 = windows.values().map(|windows| records_a_minute(windows)).sum();
    let row = |it: &StreamStatus| {
        stream_row(it, infos.get(it.stream.as_str()).copied(), windows.get(&it.stream).map_or(&[], Vec::as_slice))
    };
    let body = html! {
        div #now data-live {
            div.tiles {
                (trouble("Open incidents", sum(|it| it.open_incidents), "bad", "incidents"))
                (trouble("Silent devices", sum(|it| it.series.silent), "bad", "devices"))
                (trouble("In quarantine", infos.values().map(|it| it.pending).sum(), "caution", "quarantine"))
                (trouble("Pipelines stopped", stopped.len() as u64, "bad", "pipelines"))
                (tile("Records a minute", &grouped(rate.round() as u64), "", &links::to("catalog", &[("kind", "stream")])))
            }
            (card("Needs attention", html! {
                @for pipeline in stopped.iter().take(MOST_INCIDENTS) { (stopped_notice(pipeline)) }
                (incidents::listing(status.incidents.iter().take(MOST_INCIDENTS), "No incident is open."))
                @if status.incidents.len() > MOST_INCIDENTS {
                    a href=(links::to("incidents", &[])) { "All " (status.incidents.len()) " incidents" }
                }
            }))
            (card("Streams", html! {
                (table(
                    head("Stream|State|#Lowest score|Trend|Volume|#Rows|#In quarantine|#Devices|#Last record"),
                    status.streams.iter().skip(visit.skipped()).take(PAGE).map(row),
                    "There are no more streams.",
                ))
                (pager(&visit, status.streams.len()))
            }))
        }
    };
    Page::new("Overview", body).with_lede(plain("What is wrong now, worst first. Times are in UTC.")).reply()
}

fn lowest(status: &StreamStatus) -> Option<f64> {
    status.scores.values().flatten().copied().min_by(f64::total_cmp)
}

/// Over the windows that reach into the last hour.
fn records_a_minute(windows: &[&Row]) -> f64 {
    const MINUTE: i64 = 60 * clock::MICROS_PER_SECOND;
    let now = clock::now_micros();
    let recent = || windows.iter().filter(|it| it.time("window_end") > Some(now - 60 * MINUTE));
    let since = recent().filter_map(|it| it.time("window_start")).min().unwrap_or(now);
    recent().map(|it| it.count("rows")).sum::<u64>() as f64 * MINUTE as f64 / (now - since).max(MINUTE) as f64
}

fn stopped_notice(pipeline: &PipelineInfo) -> Markup {
    html! {
        p.notice.bad {
            "The pipeline " (named_link("pipeline", &pipeline.name)) " is " (spelt(pipeline.state)) ". "
            (prose(pipeline.error.as_deref().unwrap_or_default()))
        }
    }
}

/// The object of a published check has no `info`, and no page.
fn stream_row(status: &StreamStatus, info: Option<&StreamInfo>, windows: &[&Row]) -> Markup {
    let trend = |column, windows: &[&Row]| {
        sparkline(&Vec::from_iter(windows.iter().filter_map(|it| Some((it.time("window_start")?, it.number(column)?)))))
    };
    let complete = windows.partition_point(|it| it.time("window_end") <= Some(clock::now_micros()));
    html! {
        td { b { (named_link(if info.is_some() { "stream" } else { "check" }, &status.stream)) } }
        td title=[&status.error] { (badge(&spelt(status.state))) }
        td.number { (score(lowest(status))) }
        td { (trend("score", windows)) }
        td { (trend("rows", &windows[..complete])) }
        (count_cell(info.map_or(0, |it| it.rows)))
        (count_cell(info.map_or(0, |it| it.pending)))
        (count_cell(status.series.all))
        td.number { (ago(status.last_arrival.map(|time| time.0))) }
    }
}
