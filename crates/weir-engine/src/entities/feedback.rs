//! Nothing that a pipeline writes to entities may come back to it.
//!
//! Attributes are compared by name alone, since one entity can have several types.

use std::collections::VecDeque;

use weir_context::IS_SILENT;
use weir_core::{Error, Result};
use weir_link::DATA_QUALITY;
use weir_pipeline::{ENTITIES, FLAGS, Known};

use crate::pipelines::Planned;

/// How one pipeline's work reaches another.
enum Link {
    Rows,
    Attribute(String),
    /// The other reads the type whose entities it would make.
    Existence,
}

pub(crate) struct Feedback {
    /// Each stream with an attribute that says whether its series can be silent. That shows with no new record.
    steering: Vec<(String, String)>,
}

impl Feedback {
    pub fn among(streams: &Known) -> Self {
        let mut steering = Vec::new();
        for object in streams.values().map(|it| &it.definition.gate.object).filter(|it| it.series_link().is_some()) {
            let watch = &object.settings.watch;
            let active = watch.active.iter().flat_map(|sql| weir_sql::names_in(&sql.text).unwrap_or_default());
            let names = active.filter(|name| object.index_of(name).is_none()).chain(watch.every_from.clone());
            steering.extend(names.map(|name| (object.name.clone(), name)));
        }
        Self { steering }
    }

    fn link(&self, from: &Planned, to: &Planned) -> Option<Link> {
        let inputs = || to.outline.inputs.iter();
        let followed = (!to.spec.writes()).then(|| to.spec.stream());
        let mut streams = inputs().map(|it| it.stream.strip_prefix(FLAGS).unwrap_or(&it.stream)).chain(followed);
        if (from.spec.writes() && streams.any(|it| it == from.spec.stream())) || to.spec.after.contains(&from.spec.name)
        {
            return Some(Link::Rows);
        }
        let output = from.spec.output.entities.as_ref()?;
        let (written, tables) = (output.written().ok()?, || inputs().filter(|it| it.stream.starts_with(ENTITIES)));
        let read = tables().flat_map(|it| &it.columns).find(|column| written.contains_key(column.as_str()));
        let hears_silence = |stream: &str| {
            let shows_it = |column: &String| [IS_SILENT, DATA_QUALITY].contains(&column.as_str());
            tables().flat_map(|it| &it.columns).any(shows_it)
                || inputs().any(|it| it.stream.strip_prefix(FLAGS) == Some(stream))
        };
        let mut steering =
            self.steering.iter().filter(|(stream, name)| written.contains_key(name.as_str()) && hears_silence(stream));
        let read = read.or(steering.next().map(|(_, name)| name));
        let type_name = weir_context::Name::from(output.type_name.as_str());
        let reads_type = tables().any(|it| it.stream[ENTITIES.len()..] == *type_name.local());
        read.cloned().map(Link::Attribute).or(reads_type.then_some(Link::Existence))
    }

    /// The shortest way from the pipeline back to itself, as each step's link and the pipeline that it leads to.
    fn way_back(&self, start: usize, all: &[Planned], counts: impl Fn(&Link) -> bool) -> Option<Vec<(Link, usize)>> {
        let (mut came_from, mut unread) = (vec![None; all.len()], VecDeque::from([start]));
        while let Some(from) = unread.pop_front().filter(|_| came_from[start].is_none()) {
            for to in 0..all.len() {
                if came_from[to].is_none() && self.link(&all[from], &all[to]).is_some_and(|link| counts(&link)) {
                    came_from[to] = Some(from);
                    unread.push_back(to);
                }
            }
        }
        let (mut way, mut to) = (Vec::new(), start);
        while way.is_empty() || to != start {
            let from = came_from[to]?;
            way.insert(0, (self.link(&all[from], &all[to])?, to));
            to = from;
        }
        Some(way)
    }

    /// Whether a pipeline that writes entities may make those that are missing. It may not if that could give it more rows.
    pub(crate) fn may_make_entities(&self, pipeline: usize, all: &[Planned]) -> Result<bool> {
        let Some(way) = self.way_back(pipeline, all, |link| !matches!(link, Link::Existence)) else {
            return Ok(self.way_back(pipeline, all, |_| true).is_none());
        };
        let step = |(link, to): &(Link, usize)| match link {
            Link::Attribute(name) => format!(" -> attribute `{name}` -> {}", all[*to].spec.name),
            Link::Rows | Link::Existence => format!(" -> {}", all[*to].spec.name),
        };
        let way: String = way.iter().map(step).collect();
        Err(Error::invalid(format!(
            "what it writes to entities would come back to it: {}{way}",
            all[pipeline].spec.name
        ))
        .hint("write an attribute of another name than those that are read, on whatever type"))
    }
}
