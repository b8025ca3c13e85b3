//! One series: its readings with their flags and gaps, what Weir has learnt of it, and its entity.

use std::ops::Range;
use std::sync::Arc;

use maud::{Markup, html};
use weir_contract::{Bound, Object, Property};
use weir_core::text::{counted, grouped};
use weir_core::{Result, clock};
use weir_engine::Session;
use weir_sql::{quote_name, quote_text};

use super::period::Period;
use super::series::{SeriesTable, title};
use super::{broker, entities, incidents};
use crate::live::chart::{Chart, Line, Mark};
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::rows::{Row, select};
use crate::live::visit::Visit;
use crate::live::widgets::*;

/// However many readings a slot has, its least and its greatest are drawn.
const SLOTS: i64 = 600;
/// A pause of more periods than this is a gap.
const GAP_PERIODS: f64 = 3.0;

pub async fn device(visit: Arc<Visit>) -> Result<Reply> {
    let (session, definition) = (&visit.session, visit.session.definition(visit.text("stream"))?);
    let (object, series) = (&definition.gate.object, visit.text("series"));
    let states = format!(
        "select * from system.series where stream = {} and series = {}",
        quote_text(&object.name),
        quote_text(series)
    );
    let (states, mut open) = tokio::try_join!(select(session, states), session.incidents(false))?;
    open.retain(|it| it.stream == object.name && it.series.iter().any(|own| own == series));
    let every = states.first().and_then(|it| it.number("period"));
    let period = Period::of(&visit, states.first().and_then(|it| it.time("last_time")), every)?;

    let numbers = numbers(object);
    let property = numbers.iter().find(|it| it.name == visit.text("property")).or(numbers.first()).copied();
    let state = states.iter().find(|it| it.get("property").as_ref() == property.map(|it| &it.name)).or(states.first());
    let (slots, flags) = readings(session, object, series, property, &period).await?;
    let chart = Chart {
        times: Some(period.times.clone()),
        lines: vec![Line { name: String::new(), points: slots.iter().flat_map(extremes).collect() }],
        marks: flags.iter().filter_map(mark).collect(),
        gaps: every.map(|every| gaps(&slots, &period.times, every)).unwrap_or_default(),
        limits: limits(property, state),
        zooms: true,
        ..Chart::default()
    };
    let context = match object.series_link() {
        Some(link) => broker::find(session, &link.entity_id(series)).await?,
        None => None,
    };
    let context = match context {
        Some(entity) => Some(entities::description(session, &entity, Some(object)).await?),
        None => None,
    };
    let count = slots.iter().map(|it| it.count("readings")).sum();
    let body = html! {
        div #readings data-live[period.is_moving()] {
            @if let Some(state) = state { div.card { (learnt(state)) } }
            div.card {
                @if numbers.len() > 1 {
                    (tabs(numbers.iter().map(|it| (it.name.as_str(), visit.link_with(&[("property", &it.name)]), property.is_some_and(|shown| shown.name == it.name)))))
                }
                (period.controls(&visit))
                @if chart.lines[0].points.is_empty() { (empty("There are no readings in this time. Try a longer one.")) } @else {
                    (chart.draw("Readings over time"))
                    div.legend {
                        span.hue0 { (property.map_or("records", |it| &it.name)) ", " (counted(count, "reading")) }
                        span.caution { "suspect" } span.bad { "failed a test" } span { "gap" } "Drag to zoom."
                    }
                }
            }
            @if !open.is_empty() { (card("Incidents", incidents::listing(open.iter(), ""))) }
            @if !flags.is_empty() { (card("Latest flags", flag_table(&flags))) }
        }
        @if let Some(context) = context { (context) }
    };
    Page::new(title(series, &object.name), body)
        .with_lede(html! { "A device of " a href=(links::of_stream("devices", &object.name)) { (object.name) } })
        .with_actions(html! {
            a.button href=(links::to("quarantine", &[("stream", &object.name), ("series", series)])) { "Rejected records" }
        })
        .reply()
}

/// What the device measures.
fn numbers(object: &Object) -> Vec<&Property> {
    let is_measured = |(index, it): &(usize, &Property)| {
        it.data_type.is_numeric() && it.context.is_none() && !object.series_columns().contains(index)
    };
    object.properties.iter().enumerate().filter(is_measured).map(|(_, it)| it).collect()
}

/// A row for each slot that has readings, and one for each test that flagged any in a slot. With no property, they are counted.
async fn readings(
    session: &Session,
    object: &Object,
    name: &str,
    property: Option<&Property>,
    period: &Period,
) -> Result<(Vec<Row>, Vec<Row>)> {
    let own = |SeriesTable { table, time, series }: &SeriesTable| {
        format!("from {table} where {series} = {} and {}", quote_text(name), period.condition(time))
    };
    let (records, flags) = (SeriesTable::records(object)?, SeriesTable::flags(object)?);
    let (extremes, is_usable) = match property.map(|it| format!("cast({} as double)", quote_name(&it.name))) {
        Some(value) => (format!("min({value}) as low, max({value}) as high"), format!("{value} - {value} = 0")),
        None => ("count(*) as low".to_owned(), "true".to_owned()),
    };
    let slots = format!(
        "select min({time}) as first, max({time}) as last, count(*) as readings, {extremes} {} and {is_usable} group by {} order by 1",
        own(&records),
        period.slot(&records.time, SLOTS),
        time = records.time,
    );
    let flags = format!(
        "select test as kind, flag as grade, max({time}) as latest, count(*) as readings, max(value) as reading, max(reason) as why {} \
         and flag <> 'unknown' and (property is null or property = {}) group by test, flag, {} order by latest desc",
        own(&flags),
        quote_text(property.map_or("", |it| &it.name)),
        period.slot(&flags.time, SLOTS),
        time = flags.time,
    );
    tokio::try_join!(select(session, slots), select(session, flags))
}

fn extremes(slot: &Row) -> impl Iterator<Item = (i64, f64)> {
    let point = |time, value| slot.time(time).zip(slot.number(value));
    let (low, high) = (point("first", "low"), point("last", "high"));
    low.into_iter().chain(high.filter(|_| high != low))
}

fn gaps(slots: &[Row], times: &Range<i64>, every_seconds: f64) -> Vec<Range<i64>> {
    let starts = [times.start].into_iter().chain(slots.iter().filter_map(|it| it.time("last")));
    let ends = slots.iter().filter_map(|it| it.time("first")).chain([times.end.min(clock::now_micros())]);
    let longest = every_seconds * GAP_PERIODS * clock::MICROS_PER_SECOND as f64;
    starts.zip(ends).filter(|(start, end)| (end - start) as f64 > longest).map(|(start, end)| start..end).collect()
}

fn mark(flag: &Row) -> Option<Mark> {
    Some(Mark {
        at: flag.time("latest")?,
        value: flag.number("reading")?,
        tone: if flag.text("grade") == "fail" { "bad" } else { "caution" },
        remark: format!("{}: {}", flag.text("kind"), flag.text("why")),
    })
}

fn limits(property: Option<&Property>, state: Option<&Row>) -> Vec<(&'static str, f64)> {
    let stated = |bound: Option<&Bound>| bound?.value.text.parse().ok();
    let limits = [
        ("contract's minimum", stated(property.and_then(|it| it.limits.minimum.as_ref()))),
        ("contract's maximum", stated(property.and_then(|it| it.limits.maximum.as_ref()))),
        ("learnt low", state.and_then(|it| it.number("low"))),
        ("learnt high", state.and_then(|it| it.number("high"))),
    ];
    limits.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
}

fn learnt(state: &Row) -> Markup {
    let number = |column| state.number(column).map(figure);
    facts([
        ("State", Some(badge(&state.text("state")))),
        ("Last value", number("last_value").map(plain)),
        ("Last reading", Some(ago(state.time("last_time")))),
        ("Sends every", number("period").map(|seconds| plain(format!("{seconds} s")))),
        ("Records", Some(plain(grouped(state.count("records"))))),
        ("Learnt range", number("low").zip(number("high")).map(|(low, high)| plain(format!("{low} to {high}")))),
        ("Spike above", number("spike").map(plain)),
        ("Stuck after", number("repeats").map(|count| plain(format!("{count} repeats")))),
    ])
}

fn flag_table(flags: &[Row]) -> Markup {
    let row = |flag: &Row| {
        html! {
            td { @if let Some(time) = flag.time("latest") { (instant(time)) } }
            td { (badge(&flag.text("grade"))) } td { (flag.text("kind")) } td { (prose(&flag.text("why"))) }
        }
    };
    table(head("Time|Flag|Test|Why"), flags.iter().take(5).map(row), "")
}
