//! The values of the custom property named `weir`.

use super::tree::{Map, Yaml};
use crate::{
    Calendar, Deadline, DecimalMark, Link, Mode, Property, ReadOptions, Sensor, Settings, Unpivot, Watch, Zone,
};

pub(super) fn of_object(settings: &Settings) -> Map {
    Map::default()
        .maybe("time", settings.time.as_ref())
        .unless_empty("series", Yaml::list(&settings.series))
        .maybe("every", settings.every.map(|period| humantime::format_duration(period).to_string()))
        .maybe("every", settings.watch.is_on_events.then_some("event"))
        .maybe("retention", settings.retention.map(|period| period.to_string()))
        .maybe("archiveAfter", settings.archive_after.map(|period| period.to_string()))
        .maybe("stage", settings.stage.as_ref())
        .maybe("mode", (settings.mode == Mode::Upsert).then_some("upsert"))
        .maybe("version", settings.version.as_ref())
        .maybe("partitions", settings.partitions.map(Yaml::bare))
        .unless_empty("partitionBy", Yaml::list(&settings.partition_by))
        .flag("strict", settings.strict)
        .maybe("formerly", settings.formerly.as_ref())
        .maybe("partner", settings.partner.as_ref())
        .unless_empty("deliveries", deliveries(&settings.deliveries))
        .then(links(settings))
        .then(watch(&settings.watch))
        .unless_empty("read", read_options(&settings.read))
}

fn links(settings: &Settings) -> Map {
    let link = |link: &Link| {
        let named = Map::default().with("type", &link.entity_type).with("id", &link.id);
        named.maybe("prefix", Some(&link.prefix).filter(|prefix| !prefix.is_empty()))
    };
    let context = settings.context.as_ref().map(|it| link(&it.link).with("unknown", it.unknown.name()));
    Map::default().maybe("entity", settings.entity.as_ref().map(link)).maybe("context", context)
}

fn calendar(calendar: &Calendar) -> Map {
    let zone = Map::default().with("timezone", zone_name(calendar.zone).unwrap_or("UTC".to_owned()));
    calendar.spelt().into_iter().fold(zone, |map, (key, values)| map.unless_empty(key, Yaml::list(values)))
}

fn deliveries(deadlines: &[Deadline]) -> Yaml {
    Yaml::list(deadlines.iter().map(|it| {
        let who = Map::default().unless_empty("from", Yaml::list(&it.from));
        who.with("by", Yaml::list(it.times_spelt())).then(calendar(&it.calendar))
    }))
}

pub(crate) fn deliveries_text(deadlines: &[Deadline]) -> Option<String> {
    deliveries(deadlines).flow().filter(|_| !deadlines.is_empty())
}

fn watch(watch: &Watch) -> Map {
    let calendar = watch.calendar.as_ref().map(calendar);
    Map::default()
        .maybe("monitor", watch.is_off.then_some(false))
        .then(learn(&watch.learn))
        .maybe("masterData", watch.master_data.as_ref().map(|to| to.in_file(&to.object)))
        .maybe("everyFrom", watch.every_from.as_ref())
        .maybe("active", watch.active.as_ref().map(|condition| &condition.text))
        .maybe("calendar", calendar)
        .maybe("window", watch.window.map(|period| humantime::format_duration(period).to_string()))
        .flag("hold", watch.hold)
}

fn learn(tests: &Option<Vec<Sensor>>) -> Map {
    let listed = |tests: &Vec<Sensor>| match tests.is_empty() {
        true => false.into(),
        false => Yaml::list(tests.iter().map(|test| test.name())),
    };
    Map::default().maybe("learn", tests.as_ref().map(listed))
}

/// What `weir diff` shows of these settings.
pub(crate) fn watch_text(settings: &Watch) -> Option<String> {
    let events = Map::default().maybe("every", settings.is_on_events.then_some("event"));
    let frequency = settings.frequency.map(|period| humantime::format_duration(period).to_string());
    Yaml::from(events.then(watch(settings)).maybe("frequency", frequency)).flow().filter(|text| text != "{}")
}

fn read_options(options: &ReadOptions) -> Map {
    let delimiter = options.delimiter.map(|byte| match byte {
        b'\t' => "tab".to_owned(),
        b' ' => "space".to_owned(),
        _ => char::from(byte).to_string(),
    });
    Map::default()
        .maybe("format", options.format.as_ref())
        .maybe("delimiter", delimiter)
        .maybe("decimal", options.decimal.map(|mark| if mark == DecimalMark::Comma { "comma" } else { "point" }))
        .maybe("encoding", options.encoding.as_ref())
        .maybe("rowsAfterHeader", (options.rows_after_header > 0).then(|| Yaml::bare(options.rows_after_header)))
        .unless_empty("columns", Yaml::list(&options.columns))
        .maybe("comment", options.comment.as_ref())
        .maybe("sheet", options.sheet.as_ref())
        .unless_empty("missing", Yaml::list(&options.missing))
        .flag("newestFirst", options.newest_first)
        .maybe("unpivot", options.unpivot.as_ref().map(unpivot))
}

fn unpivot(unpivot: &Unpivot) -> Map {
    let names = Map::default().with("name", &unpivot.name).with("value", &unpivot.value);
    names.unless_empty("columns", Yaml::list(&unpivot.columns))
}

pub(super) fn of_property(property: &Property) -> Map {
    Map::default()
        .maybe("unit", property.unit.as_ref())
        .maybe("context", property.context.as_ref())
        .flag("relationship", property.is_relationship)
        .then(learn(&property.learn))
        .unless_empty("missing", Yaml::list(&property.notation.missing))
        .unless_empty("from", Yaml::list(&property.notation.from))
        .maybe("epoch", property.notation.epoch_nanos.map(epoch_name))
        .maybe("formerly", property.formerly.as_ref())
}

/// `None` for UTC, which goes without saying.
pub fn zone_name(zone: Zone) -> Option<String> {
    match zone {
        Zone::Utc => None,
        Zone::Fixed(offset) => Some(offset.to_string()),
        Zone::Named(zone) => Some(zone.name().to_owned()),
    }
}

pub fn epoch_name(nanos_per_unit: i64) -> &'static str {
    match nanos_per_unit {
        1_000_000_000 => "s",
        1_000_000 => "ms",
        1_000 => "us",
        _ => "ns",
    }
}
