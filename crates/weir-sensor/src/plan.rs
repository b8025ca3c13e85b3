//! Which tests an object's records get.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use indexmap::IndexSet;
use weir_contract::{Check, Object, Rule, Sensor, SensorTest, Term};
use weir_core::Result;
use weir_sql::Condition;

/// Faster than anything that carries freight, in metres a second.
const IMPOSSIBLE_SPEED: f64 = 340.0;
/// The tests that need nothing stated.
const LEARNABLE: [Sensor; 17] = {
    use Sensor::*;
    [
        Missing,
        GrossRange,
        SeasonalRange,
        Spike,
        RateOfChange,
        Jump,
        Stall,
        Held,
        FlatLine,
        Attenuated,
        LevelShift,
        SlowDrift,
        Gap,
        Silence,
        OutOfOrder,
        Timestamp,
        Position,
    ]
};

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Set(u32);

impl Set {
    #[inline]
    pub fn has(self, sensor: Sensor) -> bool {
        self.0 & 1 << sensor as u32 != 0
    }

    #[inline]
    pub fn add(&mut self, sensor: Sensor) {
        self.0 |= 1 << sensor as u32;
    }

    pub fn add_all(&mut self, other: Self) {
        self.0 |= other.0;
    }

    #[inline]
    pub fn has_accuracy(self) -> bool {
        self.0 & !(1 << Sensor::Missing as u32 | 1 << Sensor::Copy as u32) != 0
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }
}

impl FromIterator<Sensor> for Set {
    fn from_iter<T: IntoIterator<Item = Sensor>>(sensors: T) -> Self {
        Self(sensors.into_iter().fold(0, |set, sensor| set | 1 << sensor as u32))
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Limit {
    Fixed(f64),
    /// A place in `Plan::master_columns`.
    Given(usize),
}

/// A test that the contract states, with its arguments where they are quick to reach.
#[derive(Debug, Clone)]
pub(crate) struct Stated {
    pub sensor: Sensor,
    /// A place in `Plan::filters`.
    pub filter: Option<usize>,
    pub suspect: [Limit; 2],
    pub fail: [Limit; 2],
    /// `tolerance`, `from`, `due` or `last`.
    pub amount: Limit,
    /// `per`, `over`, `every`, `after` or `ahead`.
    pub span: Limit,
    pub readings: Limit,
    /// `values`, `within`, or the ends of a season.
    pub list: Vec<Limit>,
    /// `method`, `measure`, or what a season is measured in.
    pub choice: String,
    /// The place in `Plan::numbers` of `longitude` or `of`.
    pub other: Option<usize>,
    pub other_name: String,
    pub by: Vec<String>,
}

/// The tests of one property.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tests {
    pub column: usize,
    pub name: String,
    pub is_sensitive: bool,
    pub stated: Vec<Stated>,
    pub listed: Set,
    /// Those that run even where they are not stated.
    pub unasked: Set,
}

#[derive(Debug)]
pub struct Plan {
    pub(crate) object: Object,
    pub(crate) schema: SchemaRef,
    pub(crate) series: Vec<usize>,
    pub(crate) time: Tests,
    pub(crate) channels: Vec<Tests>,
    /// The columns that are read as numbers. Those of `channels` come first, in order.
    pub(crate) numbers: IndexSet<usize>,
    pub(crate) filters: Vec<Condition>,
    /// `None` also where the condition is on the master data.
    pub(crate) active: Option<Condition>,
    pub(crate) master_columns: IndexSet<String>,
    pub(crate) every_from: Option<Limit>,
    /// Whether some limit is left to be learnt.
    pub learns: bool,
}

impl Plan {
    /// `None` if there is nothing to test. Without `adds_unasked`, it has only the tests that the contract states.
    pub fn new(object: &Object, adds_unasked: bool) -> Result<Option<Arc<Self>>> {
        let Some(time) = object.time_column() else { return Ok(None) };
        let (watch, series) = (&object.settings.watch, object.series_columns());
        let schema = Arc::new(Schema::new(object.properties.iter().map(weir_format::arrow_field).collect::<Vec<_>>()));
        let mut rules: Vec<_> =
            object.rules.iter().filter(|rule| matches!(rule.check, Check::Sensor(_))).cloned().collect();
        let place = position_columns(object);
        let unasked = |column: usize| {
            let (property, is_place) = (&object.properties[column], place.is_some_and(|it| it.contains(&column)));
            let is_label = object.key.contains(&column) || series.contains(&column) || is_identifier(&property.name);
            let fits = |sensor: &Sensor| match sensor {
                _ if property.context.is_some() => false,
                _ if column == time || sensor.is_about_time() => column == time && sensor.is_about_time(),
                Sensor::Position => place.is_some_and(|[latitude, _]| latitude == column),
                _ => property.data_type.is_numeric() && !is_label && !is_place,
            };
            let wanted = property.learn.as_deref().or(watch.learn.as_deref()).unwrap_or(&LEARNABLE);
            LEARNABLE.into_iter().filter(|it| adds_unasked && wanted.contains(it) && fits(it)).collect::<Set>()
        };
        if let Some([latitude, longitude]) = place.filter(|[it, _]| unasked(*it).has(Sensor::Position)) {
            rules.splice(..0, position_rules(object, latitude, longitude));
        }
        let rules_of = |column: usize| {
            let is_own =
                move |it: &&Rule| it.property.as_ref().map_or(Some(time), |it| object.index_of(it)) == Some(column);
            rules.iter().filter(is_own)
        };
        let is_tested = |column: &usize| !unasked(*column).is_empty() || rules_of(*column).next().is_some();
        let columns: Vec<_> = (0..object.properties.len()).filter(|it| *it != time && is_tested(it)).collect();
        if columns.is_empty() && !is_tested(&time) {
            return Ok(None);
        }

        let on_records = watch.active.as_ref().map(|sql| Condition::new(&sql.text, &schema));
        let is_of_entities = |sql: &str| {
            let is_foreign = |name: &String| !object.properties.iter().any(|it| it.name.eq_ignore_ascii_case(name));
            object.series_link().is_some() && weir_sql::names_in(sql).is_ok_and(|names| names.iter().all(is_foreign))
        };
        let is_elsewhere = watch.master_data.is_some() || watch.active.iter().any(|sql| is_of_entities(&sql.text));
        let mut plan = Self {
            object: object.clone(),
            series: series.clone(),
            time: Tests::default(),
            channels: Vec::new(),
            numbers: columns.iter().copied().collect(),
            filters: Vec::new(),
            active: on_records.filter(|it| it.is_ok() || !is_elsewhere).transpose()?,
            master_columns: IndexSet::new(),
            every_from: None,
            learns: columns.iter().chain([&time]).any(|column| !unasked(*column).is_empty()),
            schema,
        };
        plan.every_from = watch.every_from.as_deref().map(|name| plan.limit(&Term::name(name)));
        let mut filters = IndexSet::new();
        for column in columns.into_iter().chain([time]) {
            let stated: Vec<_> = rules_of(column).filter_map(|rule| plan.stated(rule, &mut filters)).collect();
            let property = &object.properties[column];
            let tests = Tests {
                column,
                name: property.name.clone(),
                is_sensitive: property.is_sensitive(),
                listed: stated.iter().map(|it| it.sensor).collect(),
                unasked: unasked(column),
                stated,
            };
            if column == time { plan.time = tests } else { plan.channels.push(tests) }
        }
        plan.filters = filters.iter().map(|sql| Condition::new(sql, &plan.schema)).collect::<Result<_>>()?;
        Ok(Some(Arc::new(plan)))
    }

    pub fn object(&self) -> &Object {
        &self.object
    }

    /// The names of the properties that the tests read.
    pub fn columns(&self) -> Vec<String> {
        let conditions = self.filters.iter().chain(&self.active).flat_map(Condition::columns);
        let groups = self.channels.iter().flat_map(|tests| &tests.stated).flat_map(|it| &it.by).map(String::as_str);
        let named = conditions.chain(groups).filter_map(|name| self.object.index_of(name));
        let columns: IndexSet<_> =
            self.series.iter().chain(&self.numbers).copied().chain([self.time.column]).chain(named).collect();
        columns.into_iter().map(|column| self.object.properties[column].name.clone()).collect()
    }

    /// Each test that runs, with its property's place in the object, and whether the contract states it.
    pub fn tests(&self) -> impl Iterator<Item = (usize, Sensor, bool)> {
        self.channels.iter().chain([&self.time]).flat_map(|tests| {
            let is_run = |it: &Sensor| tests.listed.has(*it) || tests.unasked.has(*it);
            Sensor::ALL.into_iter().filter(is_run).map(|sensor| (tests.column, sensor, tests.listed.has(sensor)))
        })
    }

    fn limit(&mut self, term: &Term) -> Limit {
        match term.number {
            Some(number) => Limit::Fixed(number),
            None if term.text == Term::OPEN => Limit::Fixed(f64::NAN),
            None => Limit::Given(self.master_columns.insert_full(term.text.clone()).0),
        }
    }

    fn stated(&mut self, rule: &Rule, filters: &mut IndexSet<String>) -> Option<Stated> {
        const SEASONS: &str = "month week dayOfYear weekday hour dates";
        let Check::Sensor(test) = &rule.check else { return None };
        let terms = |names: &'static str| names.split(' ').flat_map(|name| test.get(name));
        let other = terms("longitude of").find_map(|name| self.object.index_of(&name.text));
        let other = other.map(|column| self.numbers.insert_full(column).0);
        let list = terms("values within").chain(terms(SEASONS)).map(|term| self.limit(term)).collect();
        let mut nth = |names, place| terms(names).nth(place).map_or(Limit::Fixed(f64::NAN), |term| self.limit(term));
        let season = SEASONS.split(' ').find(|name| !test.get(name).is_empty());
        let stated = Stated {
            sensor: test.sensor,
            filter: rule.filter.as_ref().map(|sql| filters.insert_full(sql.text.clone()).0),
            suspect: [0, 1].map(|place| nth("suspect", place)),
            fail: [0, 1].map(|place| nth("fail", place)),
            amount: nth("tolerance from due last", 0),
            span: nth("per over every after ahead", 0),
            readings: nth("readings", 0),
            choice: season.or(terms("method measure").next().map(|it| it.text.as_str())).unwrap_or("").to_owned(),
            by: terms("by").map(|name| name.text.clone()).collect(),
            other_name: terms("longitude of").map(|name| name.text.clone()).collect(),
            list,
            other,
        };
        let needs_period = matches!(test.sensor, Sensor::FlatLine | Sensor::Peers | Sensor::Copy);
        self.learns |= terms("suspect fail").next().is_none()
            || test.sensor == Sensor::Jump
            || test.master_columns().next().is_some()
            || (needs_period && self.object.settings.every.is_none());
        Some(stated)
    }
}

/// A number that names something measures nothing.
fn is_identifier(name: &str) -> bool {
    name.ends_with("Id") || name.rsplit(['_', ' ', '-']).next().is_some_and(|word| word.eq_ignore_ascii_case("id"))
}

/// Latitude and longitude, by their names.
fn position_columns(object: &Object) -> Option<[usize; 2]> {
    let named = |names: &[&str]| {
        let is_named = |name: &str| names.iter().any(|it| name.eq_ignore_ascii_case(it));
        object.properties.iter().position(|it| it.data_type.is_numeric() && is_named(&it.name))
    };
    Some([named(&["lat", "latitude"])?, named(&["lon", "lng", "long", "longitude"])?])
}

/// Records with no series are not one thing's track, so they have no speed.
fn position_rules(object: &Object, latitude: usize, longitude: usize) -> impl Iterator<Item = Rule> {
    let other = ("longitude", vec![Term::name(&object.properties[longitude].name)]);
    let speed = vec![other.clone(), ("fail", vec![Term::number(IMPOSSIBLE_SPEED)])];
    let speed = (!object.series_columns().is_empty()).then_some((Sensor::Speed, speed));
    [(Sensor::Position, vec![other])].into_iter().chain(speed).map(move |(sensor, arguments)| Rule {
        property: Some(object.properties[latitude].name.clone()),
        ..SensorTest { sensor, arguments }.rule()
    })
}
