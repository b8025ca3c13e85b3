//! Whether a reader's schema accepts every value that a writer's does. Where that cannot be shown, it does not.
//!
//! So a property can be added to a closed object and removed from an open one, and not the other way round.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::limits::{tightened, types_of};
use super::{Part, Schema};

const MOST_STEPS: usize = 1_000_000;
const MOST_DEPTH: usize = 64;
static ANYTHING: Value = Value::Bool(true);

#[derive(Default)]
struct Comparison {
    steps: usize,
    /// The pairs being compared. One that comes up inside itself holds, unless something else fails.
    open: Vec<(*const Value, *const Value, Option<&'static str>)>,
}

pub(crate) fn obstacles(reader: &Schema, writer: &Schema) -> Vec<String> {
    let mut obstacles = Comparison::default().of(reader.root(), writer.root(), None, "#");
    obstacles.dedup();
    obstacles
}

impl<'a> Part<'a> {
    fn all(self, keyword: &str) -> impl Iterator<Item = Self> + use<'a> {
        self.value[keyword].as_array().into_iter().flatten().map(move |value| self.at(value))
    }

    fn or_anything(self, keyword: &str) -> Self {
        self.at(self.value.get(keyword).unwrap_or(&ANYTHING))
    }

    /// The schemas that hold as well as this one's own keywords.
    fn conjuncts(self) -> impl Iterator<Item = Self> {
        self.value["$ref"].as_str().and_then(|reference| self.follow(reference)).into_iter().chain(self.all("allOf"))
    }

    fn names(self, keyword: &str) -> impl Iterator<Item = &'a String> + use<'a> {
        self.value[keyword].as_object().into_iter().flat_map(Map::keys)
    }

    fn property(self, name: &str) -> Self {
        let matches = |pattern: &&String| regress::Regex::new(pattern).is_ok_and(|it| it.find(name).is_some());
        let patterned = || self.names("patternProperties").find(matches).map(|it| &self.value["patternProperties"][it]);
        let own = self.value["properties"].get(name).or_else(patterned);
        own.map_or_else(|| self.or_anything("additionalProperties"), |value| self.at(value))
    }

    /// The schemas of an array's first items, and that of the others.
    fn items(self) -> (Vec<Self>, Self) {
        match self.value["items"].is_array() {
            true => (self.all("items").collect(), self.or_anything("additionalItems")),
            false => (self.all("prefixItems").collect(), self.or_anything("items")),
        }
    }
}

impl Comparison {
    /// With `only`, for the writer's values of that type.
    fn of(&mut self, read: Part, written: Part, only: Option<&'static str>, place: &str) -> Vec<String> {
        let pair = (read.value as *const _, written.value as *const _, only);
        let accepts_all = *read.value == true || read.value.as_object().is_some_and(Map::is_empty);
        if accepts_all || *written.value == false || self.open.contains(&pair) {
            return Vec::new();
        }
        self.steps += 1;
        if self.steps > MOST_STEPS || self.open.len() > MOST_DEPTH {
            return vec!["the schemas are too intricate to compare".to_owned()];
        }
        self.open.push(pair);
        let obstacles = self.of_any_description(read, written, only, place);
        self.open.pop();
        obstacles
    }

    /// A writer's value meets its keywords, each conjunct, and one choice of each list. Any of those may show enough.
    fn of_any_description(
        &mut self,
        read: Part,
        written: Part,
        only: Option<&'static str>,
        place: &str,
    ) -> Vec<String> {
        let conjuncts = written.conjuncts().map(|conjunct| vec![conjunct]);
        let lists = ["anyOf", "oneOf"].map(|keyword| Vec::from_iter(written.all(keyword)));
        let mut first = None;
        for choices in conjuncts.chain(lists).filter(|choices| !choices.is_empty()) {
            let obstacles: Vec<_> = choices.into_iter().flat_map(|choice| self.of(read, choice, only, place)).collect();
            if obstacles.is_empty() {
                return obstacles;
            }
            first.get_or_insert(obstacles);
        }
        let mut obstacles = Vec::new();
        for conjunct in read.conjuncts() {
            obstacles.extend(self.of(conjunct, written, only, place));
        }
        for type_name in types_of(written.value).into_iter().filter(|it| only.is_none_or(|only| only == *it)) {
            obstacles.extend(self.of_type(read, written, type_name, place));
        }
        first.filter(|_| !obstacles.is_empty()).unwrap_or(obstacles)
    }

    fn of_type(&mut self, read: Part, written: Part, type_name: &'static str, place: &str) -> Vec<String> {
        if *read.value == false {
            return vec![format!("{place} may have been written, and is not allowed")];
        }
        let tightened = tightened(read.value, written.value, type_name);
        if !tightened.is_empty() {
            return tightened.into_iter().map(|what| format!("{place} {what}")).collect();
        }
        let mut obstacles = match type_name {
            "object" => self.of_members(read, written, place),
            "array" => self.of_items(read, written, place),
            _ => Vec::new(),
        };
        for keyword in ["anyOf", "oneOf"].into_iter().filter(|keyword| read.value.get(keyword).is_some()) {
            if !read.all(keyword).any(|choice| self.of(choice, written, Some(type_name), place).is_empty()) {
                obstacles
                    .push(format!("{place} may have been written as {type_name} that fits none of its `{keyword}`"));
            }
        }
        if let Some(excluded) = read.value.get("not").map(|value| read.at(value)) {
            let was_excluded = written.at(written.value.get("not").unwrap_or(&Value::Bool(false)));
            let could_be_excluded = types_of(excluded.value)
                .iter()
                .any(|it| *it == type_name || [*it, type_name].iter().all(|it| ["integer", "number"].contains(it)));
            if could_be_excluded && !self.of(was_excluded, excluded, None, place).is_empty() {
                obstacles.push(format!("{place} may have been written against its `not`"));
            }
        }
        obstacles
    }

    fn of_members(&mut self, read: Part, written: Part, place: &str) -> Vec<String> {
        let mut obstacles = Vec::new();
        let was_required: BTreeSet<_> = written.all("required").filter_map(|name| name.value.as_str()).collect();
        for name in read.all("required").filter_map(|name| name.value.as_str()) {
            if !was_required.contains(name) && read.property(name).value.get("default").is_none() {
                obstacles.push(format!("{place}/{name} is required with no default, and may not have been written"));
            }
        }
        for name in read.names("properties").chain(written.names("properties")).collect::<BTreeSet<_>>() {
            let (place, was) = (format!("{place}/{name}"), written.property(name));
            match self.of(read.property(name), was, None, &place) {
                found if !found.is_empty() && std::ptr::eq(was.value, &ANYTHING) => obstacles.push(format!(
                    "{place} may have been written with any value, as `additionalProperties` was not false"
                )),
                found => obstacles.extend(found),
            }
        }
        let patterns = read.names("patternProperties").chain(written.names("patternProperties"));
        for pattern in patterns.collect::<BTreeSet<_>>() {
            let [read, written] = [read, written].map(|part| match part.value["patternProperties"].get(pattern) {
                Some(value) => part.at(value),
                None => part.or_anything("additionalProperties"),
            });
            obstacles.extend(self.of(read, written, None, &format!("{place}/{pattern}")));
        }
        for (keyword, only) in [("additionalProperties", None), ("propertyNames", Some("string"))] {
            let place = format!("{place}/{keyword}");
            obstacles.extend(self.of(read.or_anything(keyword), written.or_anything(keyword), only, &place));
        }
        obstacles
    }

    fn of_items(&mut self, read: Part, written: Part, place: &str) -> Vec<String> {
        let (read, written) = (read.items(), written.items());
        let at = |at: usize| {
            let [read, written] = [&read, &written].map(|(first, others)| *first.get(at).unwrap_or(others));
            self.of(read, written, None, &format!("{place}/{at}"))
        };
        (0..=read.0.len().max(written.0.len())).flat_map(at).collect()
    }
}
