//! Sensor tests, and the settings that they depend on.

use std::time::Duration;

use weir_core::clock;

use super::fields::{Reader, Unknown};
use super::quality::number;
use crate::sensor::Shape;
use crate::yaml::Node;
use crate::{Calendar, Check, Diagnostic, Level, Object, Reference, Sensor, SensorTest, Term, Watch, Zone};

pub(super) const WATCH_KEYS: &str = "monitor learn masterData everyFrom active calendar window hold";

const SOURCES_OF_LIMITS: &str = "`masterData`, or a `context` or `entity` whose `id` is part of the series";

fn period(text: &str) -> Option<Duration> {
    humantime::parse_duration(text).ok().filter(|period| !period.is_zero())
}

fn seconds_since_1970(text: &str) -> Option<f64> {
    clock::from_rfc3339(text).or_else(|| clock::from_rfc3339(&format!("{text}T00:00:00Z"))).map(|it| it as f64 / 1e6)
}

impl Reader {
    pub(super) fn sensor_test(&mut self, node: &Node, sensor: Sensor) -> Check {
        let (what, known) = (format!("`{}`", sensor.name()), sensor.arguments().iter().map(|(name, _)| *name));
        self.keys(node, &what, &format!("test where {}", known.collect::<Vec<_>>().join(" ")), Unknown::Refused);
        let given = sensor.arguments().iter().filter(|(name, _)| node.get(name).is_some());
        let arguments = given.map(|(name, shape)| (*name, self.terms(node, name, *shape))).collect();
        let (test, has) = (SensorTest { sensor, arguments }, |name| node.get(name).is_some());
        let has_limits = has("suspect") || has("fail");
        let needed = match sensor {
            Sensor::Position | Sensor::Speed => "longitude",
            Sensor::Attenuated | Sensor::SlowDrift if has_limits => "over",
            Sensor::Calibration if !has("due") => "last every",
            _ => "",
        };
        self.require(node, &what, needed, Level::Error);
        let seasons = sensor.arguments().iter().skip(2).filter(|(name, _)| has(name)).count();
        if sensor == Sensor::SeasonalRange && seasons != usize::from(has_limits) {
            let message = "`seasonalRange` takes its limits with one of month, week, dayOfYear, weekday, hour or dates";
            self.error(node.at, message);
        }
        Check::Sensor(test)
    }

    fn terms(&mut self, holder: &Node, name: &str, shape: Shape) -> Vec<Term> {
        let Some(node) = holder.get(name) else { return Vec::new() };
        let (count, expected, read): (_, _, fn(&str) -> Option<f64>) = match shape {
            Shape::Choice(options) => return self.choice(holder, name, options).map(Term::name).into_iter().collect(),
            Shape::Property => return self.text(holder, name).iter().map(|it| Term::name(it)).collect(),
            Shape::Names => return self.texts(holder, name).iter().map(|it| Term::name(it)).collect(),
            Shape::Numbers(count) => (count, "a number", number),
            Shape::Times(count) => (count, "a date, or a time with an offset", seconds_since_1970),
            Shape::Period => (1, "a period such as 90s or 3h", |text| period(text).map(|it| it.as_secs_f64())),
        };
        let mut terms = Vec::new();
        for item in node.one_or_many() {
            let text = item.text().unwrap_or(Term::OPEN);
            let is_name = text.starts_with(|c: char| c.is_alphabetic() || c == '_');
            let is_limit = count == 1 && matches!(name, "suspect" | "fail" | "tolerance" | "readings");
            match read(text) {
                None if !is_name => self.error(item.at, format!("`{name}` must be {expected}, not `{text}`")),
                Some(limit) if is_limit && limit < 0.0 => self.error(item.at, format!("`{name}` cannot be below 0")),
                number => terms.push(Term { text: text.to_owned(), number }),
            }
        }
        if count > 0 && node.one_or_many().len() != count {
            let wanted = if count == 1 { "one value".to_owned() } else { format!("a list of {count} values") };
            self.error(node.at, format!("`{name}` takes {wanted} here"));
        }
        if let [Term { number: Some(low), .. }, Term { number: Some(high), .. }] = terms[..]
            && low > high
            && matches!(name, "suspect" | "fail" | "dates" | "within")
        {
            self.error(node.at, format!("`{name}` takes the smaller value first"));
        }
        terms
    }

    /// `true`, `false`, or a list of tests.
    pub(super) fn learn(&mut self, node: &Node) -> Option<Vec<Sensor>> {
        if let Ok(learns) = node.get("learn")?.text().unwrap_or_default().to_lowercase().parse::<bool>() {
            return (!learns).then(Vec::new);
        }
        let names = Sensor::ALL.map(Sensor::name).join(", ");
        Some(self.each(node, "learn", &format!("false, or a list from {names}"), Sensor::named))
    }

    pub(super) fn each<T>(&mut self, node: &Node, key: &str, expected: &str, convert: fn(&str) -> Option<T>) -> Vec<T> {
        let mut values = Vec::new();
        for literal in self.literals(node, key) {
            match convert(&literal.text) {
                Some(value) => values.push(value),
                None => self.error(literal.at, format!("`{key}` must be {expected}, not `{}`", literal.text)),
            }
        }
        values
    }

    pub(super) fn watch(&mut self, node: &Node, zone: Zone) -> Watch {
        let master_data = self.text(node, "masterData").map(|name| Reference::to_object(&name));

        let window = |text: &str| period(text).filter(|it| it.subsec_nanos() == 0 && it.as_secs() <= 366 * 86_400);
        Watch {
            is_off: self.flag(node, "monitor") == Some(false),
            learn: self.learn(node),
            is_on_events: node.get_text("every") == Some("event"),
            master_data,
            every_from: self.text(node, "everyFrom"),
            active: self.literal(node, "active"),
            calendar: node.get("calendar").map(|calendar| self.calendar(calendar, zone)),
            window: self.converted(node, "window", "a period from 1s to a year, such as 10m", window),
            hold: self.flag(node, "hold").unwrap_or(false),
            frequency: None,
        }
    }

    fn calendar(&mut self, node: &Node, zone: Zone) -> Calendar {
        self.keys(node, "`calendar`", "timezone days hours except", Unknown::Refused);
        self.calendar_in(node, zone)
    }

    pub(super) fn calendar_in(&mut self, node: &Node, zone: Zone) -> Calendar {
        let named = self.converted(node, "timezone", "a zone such as Europe/Lisbon", |name| name.parse().ok());
        Calendar {
            zone: named.unwrap_or(zone),
            days: self.each(node, "days", "days such as mon-fri or sat", Calendar::days_named).concat(),
            hours: self.each(node, "hours", "hours such as 06:00-22:00", Calendar::hours_named),
            except: self.each(node, "except", "dates such as 2027-08-02..2027-08-15", Calendar::dates_named),
        }
    }

    /// Checks that each sensor test has what it needs of its object.
    pub(super) fn sensor_places(&mut self, object: &Object) {
        let is_number =
            |name: &str| object.index_of(name).is_some_and(|it| object.properties[it].data_type.is_numeric());
        let time = object.time_column().map(|column| &object.properties[column].name);
        let has_master = object.settings.watch.master_data.is_some() || object.series_link().is_some();
        if object.settings.watch.every_from.is_some() && !has_master {
            self.error(object.at, format!("`everyFrom` needs {SOURCES_OF_LIMITS}"));
        }
        for rule in &object.rules {
            let Check::Sensor(test) = &rule.check else { continue };
            let (name, property) = (test.sensor.name(), rule.property.as_ref());
            let mut refuse = |message: String, hint: &str| self.report(Diagnostic::error(rule.at, message).hint(hint));
            let mut others = test.shaped().filter(|(_, shape, _)| *shape == Shape::Property).flat_map(|(.., it)| it);
            let groups = test.get("by").iter().map(|it| it.text.as_str()).filter(|it| object.index_of(it).is_none());
            if time.is_none() {
                refuse(
                    format!("`{name}` needs to know when each reading is from"),
                    "set `time` in the `weir` property",
                );
            } else if test.sensor.is_about_time() && property.is_some() && property != time {
                refuse(format!("`{name}` tests each record's time"), "put it on the object, or on its time");
            } else if !test.sensor.is_about_time() && !property.is_some_and(|it| is_number(it)) {
                refuse(format!("`{name}` tests numbers"), "put it on a top-level number or integer");
            } else if let Some(other) = others.find(|other| !is_number(&other.text)) {
                refuse(format!("`{}` is not a number of `{}`", other.text, object.name), "name a top-level number");
            } else if let Some(column) = test.master_columns().chain(groups).next()
                && !has_master
            {
                refuse(format!("`{name}` cannot use `{column}`"), &format!("to look it up, set {SOURCES_OF_LIMITS}"));
            }
        }
    }
}
