//! A stream's devices over time, as a heat map.

use std::collections::HashMap;
use std::sync::Arc;

use maud::{Markup, html};
use weir_core::Result;
use weir_engine::StreamStatus;
use weir_monitor::SeriesSummary;
use weir_sql::quote_text;

use super::period::Period;
use super::series::{SeriesTable, title};
use super::stream::stream_page;
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::rows::select;
use crate::live::visit::Visit;
use crate::live::widgets::*;

const SLOTS: i64 = 60;
/// A slot's tone and meaning, by its `level`. Each is worse than the one before.
const LEVELS: [(&str, &str); 5] =
    [("", "no readings"), ("good", "clean"), ("caution", "suspect"), ("hue2", "rejected"), ("bad", "failed a test")];

pub async fn heat_map(visit: Arc<Visit>) -> Result<Reply> {
    let Some(name) = visit.given("stream") else { return streams(&visit).await };
    let (session, definition) = (&visit.session, visit.session.definition(name)?);
    let object = &definition.gate.object;
    let (records, flags) = (SeriesTable::records(object)?, SeriesTable::flags(object)?);
    let places = visit.skipped()..visit.skipped() + PAGE;
    let (devices, total) = session.find_series(name, visit.text("text").trim().to_owned(), places).await?;
    let latest = devices.iter().filter_map(|it| it.last_time).max();
    let period = Period::of(&visit, latest, devices.iter().filter_map(|it| it.period).reduce(f64::max))?;

    let mut levels = HashMap::new();
    let mut names: Vec<_> = devices.iter().map(|it| it.name.as_str()).collect();
    names.sort_unstable();
    let names: Vec<_> = names.into_iter().map(quote_text).collect();
    if let Some((first, last)) = names.first().zip(names.last()) {
        // A list this long rules out no page of a file, and a range does.
        let names = names.join(", ");
        let rejected = SeriesTable {
            table: format!("quarantine.{}", records.table),
            time: "_time".into(),
            series: "_series".into(),
        };
        let part = |SeriesTable { table, time, series }, level: &str, condition: &str| {
            let (slot, within) = (period.slot(&time, SLOTS), period.condition(&time));
            format!(
                "select {series} as series, {slot} as slot, max({level}) as level from {table} \
                 where {within} and {series} between {first} and {last} and {series} in ({names}) and {condition} group by 1, 2"
            )
        };
        let flagged = part(flags, "case flag when 'fail' then 4 else 2 end", "flag <> 'unknown' and test <> 'silence'");
        let parts = [part(records, "1", "true"), part(rejected, "3", "true"), flagged].join(" union all ");
        for cell in
            select(session, format!("select series, slot, max(level) as level from ({parts}) as cells group by 1, 2"))
                .await?
        {
            levels.insert((cell.text("series"), cell.count("slot") as i64), cell.count("level") as usize);
        }
    }
    let row = |SeriesSummary { name: series, state, last_time, .. }: &SeriesSummary| {
        let own = (0..SLOTS).map(|slot| levels.get(&(series.clone(), slot)).copied().unwrap_or(0));
        html! {
            td { a href=(links::device(name, series)) { (title(series, name)) } }
            td { (badge(state)) }
            td { (strip(&own.collect::<Vec<_>>(), &period)) }
            td.number { (ago(*last_time)) }
        }
    };
    let body = html! {
        form.actions {
            input type="hidden" name="stream" value=(name);
            input type="search" name="text" value=(visit.text("text")) placeholder="Part of a device's name" aria-label="Device";
            button { "Find" }
        }
        div.card #devices data-live[period.is_moving()] {
            (period.controls(&visit))
            (table(head("Device|State|Over time|#Last reading"), devices.iter().map(row), "No device of that name has sent a reading."))
            div.legend { @for (tone, meaning) in LEVELS { span class=(tone) { (meaning) } } }
            (pager(&visit, total))
        }
    };
    stream_page(&visit, &definition, body).reply()
}

/// Neighbouring slots of one level are one bar.
fn strip(levels: &[usize], period: &Period) -> Markup {
    let time = |slot: usize| utc(period.times.start + slot as i64 * period.slot_micros(SLOTS), "%F %R");
    let bars = levels.chunk_by(|a, b| a == b).scan(0, |end, run| {
        *end += run.len();
        Some((*end - run.len()..*end, LEVELS[run[0]]))
    });
    html! {
        svg.heat viewBox={ "0 0 " (SLOTS) " 1" } preserveAspectRatio="none" role="img" aria-label="Readings over time" {
            @for (slots, (tone, meaning)) in bars {
                rect class=(tone) x=(slots.start) width=(slots.len()) height="1" { title { (time(slots.start)) " to " (time(slots.end)) ": " (meaning) } }
            }
        }
    }
}

async fn streams(visit: &Visit) -> Result<Reply> {
    let mut streams = visit.session.status().await?.streams;
    streams.retain(|it| it.series.all > 0);
    streams.sort_by_key(|it| std::cmp::Reverse((it.series.silent + it.series.in_trouble, it.series.all)));
    let row = |StreamStatus { stream, series, .. }: &StreamStatus| {
        html! {
            td { b { a href=(links::of_stream("devices", stream)) { (stream) } } }
            (count_cell(series.all)) (count_cell(series.silent)) (count_cell(series.in_trouble)) (count_cell(series.learning))
        }
    };
    let if_none = "No device has sent a reading. Devices are the `series` of a stream whose contract names its `time`.";
    let listing = table(head("Stream|#Devices|#Silent|#In trouble|#Still learning"), streams.iter().map(row), if_none);
    Page::new("Devices", html! { div.card #streams data-live { (listing) } })
        .with_lede(plain("Choose a stream to see its devices over time."))
        .reply()
}
