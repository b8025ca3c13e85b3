//! The list of what is left out: one line for each reason, with the places that it applies to.

use std::collections::{HashMap, HashSet};

use weir_core::text;

const PLACES_SHOWN: usize = 50;

#[derive(Default)]
pub(crate) struct Notes {
    reasons: Vec<String>,
    places: HashMap<String, Vec<String>>,
    seen: HashSet<(String, String)>,
}

impl Notes {
    pub fn add(&mut self, place: &str, reason: impl Into<String>) {
        let (place, reason) = (text::clipped(place), reason.into());
        if !self.places.contains_key(&reason) {
            self.reasons.push(reason.clone());
        }
        if self.seen.insert((place.clone(), reason.clone())) {
            self.places.entry(reason).or_default().push(place);
        }
    }

    pub fn left_out(&mut self, place: &str, what: impl std::fmt::Display) {
        self.add(place, format!("{} is left out", text::clipped(&what.to_string())));
    }

    /// Notes each of `keys` that is not among the `handled`, which are separated by spaces.
    pub fn other_keys<'a>(&mut self, place: &str, keys: impl IntoIterator<Item = &'a String>, handled: &str) {
        for key in keys.into_iter().filter(|key| !handled.split_whitespace().any(|known| known == *key)) {
            self.left_out(place, format!("`{key}`"));
        }
    }

    pub fn lines(self) -> Vec<String> {
        let line = |reason: &String| format!("{}: {reason}", text::listed(&self.places[reason], PLACES_SHOWN));
        self.reasons.iter().map(|reason| text::printable(&line(reason))).collect()
    }
}
