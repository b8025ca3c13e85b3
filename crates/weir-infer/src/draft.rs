//! From data to a contract, step by step.

use std::collections::BTreeMap;

use weir_contract::{Check, Contract, IntegerFormat, Object, ReadOptions, Settings, Type, Zone};
use weir_core::{Error, Result, text};
use weir_format::raw::{Cell, Kind, NOT_UTF8};
use weir_sensor::is_conventional_marker;

use crate::data::{Data, not_utf8};
use crate::guess::{self, Field, most_strays};
use crate::layout::{self, Layout};
use crate::roles::Roles;
use crate::sample::Sample;
use crate::survey::{MOST_KEYS, Survey};
use crate::{names, rules, sensors, unpivot};

/// What the user has settled.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Of the schema object. By default, the first file's stem.
    pub name: Option<String>,
    /// `format`, `delimiter`, `decimal`, `encoding` and `sheet` are taken from here.
    pub read: ReadOptions,
    /// Of times that name none.
    pub zone: Option<Zone>,
    pub day_first: Option<bool>,
    pub unpivot: bool,
}

#[derive(Debug)]
pub struct Draft {
    /// It has one schema object.
    pub contract: Contract,
    /// What was assumed, and what the user should look at. They quote the data.
    pub notes: Vec<String>,
    comments: BTreeMap<String, String>,
}

impl Draft {
    pub fn to_yaml(&self) -> String {
        weir_contract::write_with_comments(&self.contract, &self.notes, &self.comments)
    }
}

pub fn infer(data: &[Data], options: &Options) -> Result<Draft> {
    let first = data.first().ok_or_else(|| Error::invalid("there is no data to draft a contract from"))?;
    let layout = match data.iter().find(|data| data.has_header()) {
        Some(data) => layout::find(data, options.read.clone()).map_err(|error| error.within(&data.name))?,
        None => Layout { read: options.read.clone(), ..Layout::default() },
    };
    let mut sample = Sample::take(data, &layout)?;
    if sample.columns.is_empty() || (sample.rows == 0 && sample.first_broken.is_some()) {
        let error = match sample.first_broken {
            Some(reason) if reason == NOT_UTF8 => not_utf8(),
            Some(reason) => Error::invalid(format!("no record can be read: {reason}")),
            None => Error::invalid("it has no columns, so there is nothing to draft a contract from"),
        };
        return Err(error.within(&first.name));
    }

    let mut attempt = Attempt::new(data, &sample, &layout, options)?;
    if sample.is_partial && attempt.add_surprises(&mut sample) {
        attempt = Attempt::new(data, &sample, &layout, options)?;
    }
    attempt.object.name = options.name.clone().unwrap_or_else(|| names::stream_name(&first.name));
    let rows = text::counted(attempt.survey.rows, "row");
    let opening = match sample.is_partial {
        true => format!(
            "Drafted from {rows}: guessed from a sample of {} spread over them, then tried on all.",
            text::grouped(sample.rows as u64)
        ),
        false if sample.rows == 0 => "Drafted from the header alone, so no types are known.".to_owned(),
        false => format!("Drafted from {rows}."),
    };
    attempt.notes.insert(0, opening);
    attempt.finish(data, options)
}

/// One set of guesses, and how all of the data fared under them.
struct Attempt {
    object: Object,
    fields: Vec<Field>,
    roles: Roles,
    survey: Survey,
    notes: Vec<String>,
}

impl Attempt {
    fn new(data: &[Data], sample: &Sample, layout: &Layout, options: &Options) -> Result<Self> {
        let (mut read, mut notes) = (layout.read.clone(), layout.notes.clone());
        let mut fields = guess::fields(sample, layout, options, &mut read, &mut notes);
        let roles = Roles::find(&fields, sample.rows);
        for part in roles.series.iter().chain(&roles.key) {
            let property = &mut fields[*part].guess.property;
            if matches!(property.data_type, Type::Number { .. }) {
                property.data_type = Type::Integer(IntegerFormat::I64);
            }
        }
        let name_of = |index: &usize| fields[*index].name().to_owned();
        let (time, series) = (roles.time.as_ref().map(name_of), roles.series.iter().map(name_of).collect());
        let object = Object {
            properties: fields.iter().map(|field| field.guess.property.clone()).collect(),
            key: roles.key.clone(),
            settings: Settings { time, series, read, ..Settings::default() },
            ..Object::default()
        };
        let survey = Survey::run(data, &object, &roles)?;
        Ok(Self { object, fields, roles, survey, notes })
    }

    /// Adds what the sample missed and could change a guess: markers, and cells that are not of the type.
    fn add_surprises(&self, sample: &mut Sample) -> bool {
        let mut has_added = false;
        for (field, seen) in self.fields.iter().zip(&self.survey.columns) {
            let Some(column) = sample.columns.iter_mut().find(|it| it.name == field.column.name) else { continue };
            let ends = seen.range.into_iter().flat_map(<[f64; 2]>::from).filter(|end| is_conventional_marker(*end));
            let unreadable = seen.unreadable.iter().filter(|_| !field.data_type().is_nested()).cloned();
            for text in unreadable.chain(ends.map(|end| end.to_string())) {
                if !column.values.texts().any(|known| known == text.trim()) {
                    has_added |= column.values.add(Cell { text, kind: Kind::Text }, 1).is_some();
                }
            }
        }
        has_added
    }

    fn finish(mut self, data: &[Data], options: &Options) -> Result<Draft> {
        let zoneless: Vec<_> = self.fields.iter().filter(|field| field.guess.is_zoneless).map(Field::name).collect();
        if !zoneless.is_empty() && options.zone.is_none() {
            self.notes.push(format!(
                "Times in {} name no zone. Assumed UTC; --timezone Europe/Lisbon or --timezone +01:00 settles it.",
                text::listed(&zoneless, 3)
            ));
        }
        for property in &self.object.properties {
            if let Some(nanos) = property.notation.epoch_nanos {
                let unit = ["nanoseconds", "microseconds", "milliseconds", "seconds"][nanos.ilog10() as usize / 3];
                self.notes.push(format!("Took `{}` for {unit} since 1970.", property.name));
            }
        }
        let rhythm = std::mem::take(&mut self.survey.timeline).rhythm();
        self.object.settings.every = rhythm.period;
        self.object.settings.read.newest_first = rhythm.is_newest_first;
        self.note_time();
        self.settle_key(rhythm.is_regular);
        let comments = self.add_value_rules();
        self.note_bad_rows();
        if options.unpivot {
            self.notes.push(unpivot::apply(&mut self.object, &self.fields)?);
        }
        self.notes.extend(sensors::add_tests(data, &mut self.object)?);
        if self.object.rules.iter().any(|rule| rule.property.is_some() && !matches!(rule.check, Check::Sensor(_))) {
            self.notes.push("Ranges and lists of values are guesses from this data, so they only warn.".to_owned());
        }
        let id = self.object.name.clone();
        let contract = Contract { id, version: "1.0.0".to_owned(), objects: vec![self.object], ..Contract::default() };
        Ok(Draft { contract, notes: self.notes, comments })
    }

    fn note_time(&mut self) {
        let Settings { time: Some(time), series, every, read, .. } = &self.object.settings else { return };
        let mut note = format!("Took `{time}` for each record's time");
        note.extend((!series.is_empty()).then(|| format!(", with a series for each {}", series.join(" and "))));
        note.extend(every.map(|period| format!(", every {}", humantime::format_duration(period))));
        note.extend(read.newest_first.then_some(", newest first"));
        self.notes.push(note + ".");
    }

    /// A key turns records away, so it is declared only if it holds, and not by chance.
    fn settle_key(&mut self, is_regular: bool) {
        let key: Vec<_> = self.object.key_names().into_iter().map(str::to_owned).collect();
        let (listed, repeats) = (key.join(", "), self.survey.repeats);
        // Two events may well share a day, or a second if nothing says whose they are.
        let is_chance = self.roles.time.filter(|time| self.roles.key.contains(time)).is_some_and(|time| {
            !is_regular && (self.roles.series.is_empty() || *self.fields[time].data_type() == Type::Date)
        });
        if key.is_empty() || is_chance || repeats > most_strays(self.survey.rows) {
            self.object.key.clear();
            self.notes.push("Found no key, so a record that is sent twice is stored twice.".to_owned());
        } else if repeats > 0 {
            self.object.key.clear();
            self.object.rules.push(rules::warning(Check::DuplicateValues(key), None));
            let rows = text::counted(repeats, "row");
            self.notes.push(format!("{listed} would be the key, but repeats in {rows}, so repeats only warn."));
        } else if self.survey.rows > MOST_KEYS as u64 {
            let rows = text::grouped(MOST_KEYS as u64);
            self.notes.push(format!("Took {listed} for the key; it is unique in the first {rows} rows."));
        } else {
            self.notes.push(format!("Took {listed} for the key."));
        }
        for index in self.object.key.iter().chain(&self.roles.time) {
            self.object.properties[*index].required = true;
        }
    }

    fn add_value_rules(&mut self) -> BTreeMap<String, String> {
        let mut comments = BTreeMap::new();
        for (index, (field, seen)) in self.fields.iter().zip(&self.survey.columns).enumerate() {
            if seen.nulls == self.survey.rows && seen.faults == 0 && seen.nulls > 0 {
                comments.insert(field.name().to_owned(), "No values were seen, so the type is open.".to_owned());
            } else if !self.roles.series.contains(&index)
                && let Some((rule, comment)) = rules::for_values(field, seen, self.survey.rows)
            {
                self.object.rules.push(rule);
                comments.extend(comment.map(|comment| (field.name().to_owned(), comment)));
            }
        }
        comments
    }

    /// What `check` will say of this same data.
    fn note_bad_rows(&mut self) {
        if let (count, Some(reason)) = &self.survey.broken {
            self.notes.push(format!(
                "`weir check` will name {} that cannot be read: {reason}.",
                text::counted(*count, "row")
            ));
        }
        for (property, seen) in self.object.properties.iter().zip(&self.survey.columns) {
            let (name, blank) = (&property.name, seen.nulls.saturating_sub(seen.faults + self.survey.broken.0));
            if let Some(example) = seen.unreadable.first() {
                self.notes.push(format!(
                    "`weir check` will name {} in `{name}` not of type {}, such as `{example}`.",
                    text::counted(seen.faults, "cell"),
                    property.data_type
                ));
            }
            if property.required && blank > 0 {
                self.notes.push(format!("`weir check` will name {} with no `{name}`.", text::counted(blank, "row")));
            }
        }
        if !self.survey.undeclared.is_empty() {
            let names: Vec<_> = self.survey.undeclared.iter().collect();
            self.notes.push(format!("Left undeclared, as the sample lacks them: {}.", text::listed(&names, 8)));
        }
    }
}
