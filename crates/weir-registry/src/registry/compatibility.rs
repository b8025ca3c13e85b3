//! Which earlier versions a new one is held to, and in which direction.

use serde::{Deserialize, Serialize};

use super::{Entry, Offer, Registry, Version};
use crate::fault::Answer;

const MOST_OBSTACLES: usize = 100;

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub(crate) enum Level {
    None,
    #[default]
    Backward,
    BackwardTransitive,
    Forward,
    ForwardTransitive,
    Full,
    FullTransitive,
}

impl Registry {
    /// The subject's own, or else the tenant's.
    pub(crate) fn level(&self, subject: Option<&str>) -> Level {
        subject.and_then(|name| self.subjects.get(name)?.level).or(self.settings.level).unwrap_or_default()
    }

    pub(crate) fn set_level(&mut self, subject: Option<&str>, level: Option<Level>) -> Answer<()> {
        if let Some(subject) = subject {
            return self.change(subject, |subject| subject.level = level);
        }
        self.settings.level = level;
        self.changed.insert(Entry::Settings);
        Ok(())
    }

    /// Why the schema cannot follow `only`, or else the versions that the subject's level names.
    pub(crate) fn obstacles(&self, subject: &str, offer: &Offer, only: Option<&Version>) -> Answer<Vec<String>> {
        use Level::*;
        let level = self.level(Some(subject));
        let must_read = matches!(level, Backward | BackwardTransitive | Full | FullTransitive);
        let must_be_read = matches!(level, Forward | ForwardTransitive | Full | FullTransitive);
        let is_transitive = matches!(level, BackwardTransitive | ForwardTransitive | FullTransitive);
        let mut obstacles = Vec::new();
        for version in only.map_or_else(|| self.versions(subject, false), |it| vec![it]).into_iter().rev() {
            let (earlier, number) = (self.parse(self.text(version.id)?)?, version.number);
            // A producer's own type is no revision of the one that Weir made up. The gate judges its records.
            if only.is_none() && version.contract.is_some() && !earlier.is_namesake_of(&offer.schema) {
                continue;
            }
            if must_read {
                let found = offer.schema.obstacles(&earlier).into_iter();
                obstacles.extend(found.map(|it| format!("reading version {number} with it, {it}")));
            }
            if must_be_read {
                let found = earlier.obstacles(&offer.schema).into_iter();
                obstacles.extend(found.map(|it| format!("reading it with version {number}, {it}")));
            }
            if !is_transitive || !obstacles.is_empty() {
                break;
            }
        }
        obstacles.truncate(MOST_OBSTACLES);
        Ok(obstacles)
    }
}
