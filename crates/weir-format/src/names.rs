//! Finds which of the contract's names a column in the data answers to.

use foldhash::{HashMap, HashSet};
use weir_contract::Property;
use weir_core::{Error, Result};

/// The names that a decoder looks for. Each has a slot; the first slots are the properties, in order.
#[derive(Debug, Default)]
pub(crate) struct Names {
    exact: HashMap<String, usize>,
    /// `None` where two slots differ only in what is ignored here, like `MM` and `mm`.
    loose: HashMap<String, Option<usize>>,
    /// Each slot's usual spelling in the data.
    pub spellings: Vec<String>,
    /// If so, no message may quote the data.
    pub has_sensitive: bool,
}

impl Names {
    pub fn of(properties: &[Property]) -> Self {
        let mut names = Self { has_sensitive: properties.iter().any(Property::is_sensitive), ..Self::default() };
        for property in properties {
            let spelling = property.physical_name.as_ref().unwrap_or(&property.name);
            names.alias(spelling, names.spellings.len());
            names.spellings.push(spelling.clone());
        }
        for (slot, property) in properties.iter().enumerate() {
            [Some(&property.name), property.formerly.as_ref()]
                .into_iter()
                .flatten()
                .for_each(|it| names.alias(it, slot));
        }
        names
    }

    /// The slot of a name that need not be a property.
    pub fn slot_for(&mut self, name: &str) -> usize {
        self.exact(name).unwrap_or_else(|| {
            self.alias(name, self.spellings.len());
            self.spellings.push(name.to_owned());
            self.spellings.len() - 1
        })
    }

    fn alias(&mut self, name: &str, slot: usize) {
        self.exact.entry(name.to_owned()).or_insert(slot);
        let holder = self.loose.entry(loosely(name)).or_insert(Some(slot));
        *holder = holder.filter(|holder| *holder == slot);
    }

    pub fn len(&self) -> usize {
        self.spellings.len()
    }

    pub fn exact(&self, name: &str) -> Option<usize> {
        self.exact.get(name).or_else(|| self.exact.get(name.trim())).copied()
    }

    pub fn loose(&self, name: &str) -> Option<usize> {
        self.loose.get(&loosely(name)).copied().flatten()
    }

    pub fn count_known(&self, columns: &[String]) -> usize {
        columns.iter().filter_map(|name| self.exact(name).or_else(|| self.loose(name))).count()
    }

    /// As `place`, where a column with no name, or with an earlier one's, also answers to its number.
    pub fn place_header(&self, header: &[String]) -> Result<Vec<Option<usize>>> {
        let mut seen = HashSet::default();
        let names = header.iter().enumerate().map(|(place, name)| {
            let number = (!seen.insert(name) || name.is_empty()).then(|| numbered(place));
            number.filter(|number| self.exact(number).is_some()).unwrap_or_else(|| name.clone())
        });
        self.place(&names.collect::<Vec<_>>())
    }

    /// For each slot, the column that fills it. An exact name wins over one that is only alike.
    pub fn place(&self, columns: &[String]) -> Result<Vec<Option<usize>>> {
        let mut column_of = vec![None; self.len()];
        for find in [Self::exact, Self::loose] {
            let settled = column_of.clone();
            for (column, name) in columns.iter().enumerate().filter(|(column, _)| !settled.contains(&Some(*column))) {
                let Some(slot) = find(self, name).filter(|slot| settled[*slot].is_none()) else { continue };
                if let Some(first) = column_of[slot].replace(column) {
                    let wanted = &self.spellings[slot];
                    return Err(Error::invalid(format!(
                        "columns {} and {} are both `{wanted}`",
                        first + 1,
                        column + 1
                    ))
                    .hint("rename one of them"));
                }
            }
        }
        Ok(column_of)
    }
}

/// Gives the place of the property that a column of some name would fill.
pub fn property_finder(properties: &[Property]) -> impl Fn(&str) -> Option<usize> + Send + Sync + use<> {
    let names = Names::of(properties);
    move |name| names.exact(name).or_else(|| names.loose(name))
}

/// Whether a column of this name would fill the property.
pub fn answers_to(property: &Property, column: &str) -> bool {
    Names::of(std::slice::from_ref(property)).loose(column).is_some()
}

/// What the column at a place, from 0, is called if it has no name of its own.
pub fn numbered(place: usize) -> String {
    format!("column_{}", place + 1)
}

/// `Device ID`, `device_id` and `#DeviceId` are one name. A leading underscore counts: it marks Weir's own columns.
pub fn loosely(name: &str) -> String {
    let letters = name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-' | '#'));
    name.starts_with('_').then_some('_').into_iter().chain(letters.flat_map(char::to_lowercase)).collect()
}
