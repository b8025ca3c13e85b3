//! Which instances a temporal query takes, and where its page ends.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde_json::Value;
use weir_context::{Attribute, Entity, Evolution, Name, Time};

use super::view::View;
use crate::fault::{Answer, bad};
use crate::shape::Shape;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Clock {
    Observed,
    Created,
    Modified,
    Deleted,
}

pub(super) struct Window {
    clock: Clock,
    pub from: Option<Time>,
    pub until: Option<Time>,
    last: Option<usize>,
}

pub(super) struct Instance {
    pub id: String,
    pub time: Time,
    pub attribute: Attribute,
}

pub(super) struct Timeline {
    pub entity: Arc<Entity>,
    /// By name and dataset. Each is in order of time, or the reverse if the last few were asked for.
    pub series: BTreeMap<(Name, Option<Name>), Vec<Instance>>,
}

impl Window {
    pub fn parse(json: &Value) -> Answer<Self> {
        let needed = |name| json.time(name)?.map(Some).ok_or_else(|| bad(format!("this `timerel` needs `{name}`")));
        let (from, until) = match json.text("timerel")? {
            None if json.get("timeAt").is_some() => return Err(bad("`timeAt` needs a `timerel`")),
            None => (None, None),
            Some("after") => (needed("timeAt")?, None),
            Some("before") => (None, needed("timeAt")?),
            Some("between") => (needed("timeAt")?, needed("endTimeAt")?),
            Some(_) => return Err(bad("`timerel` is after, before or between")),
        };
        let clock = match json.text("timeproperty")?.unwrap_or("observedAt") {
            "observedAt" => Clock::Observed,
            "createdAt" => Clock::Created,
            "modifiedAt" => Clock::Modified,
            "deletedAt" => Clock::Deleted,
            _ => return Err(bad("`timeproperty` is observedAt, createdAt, modifiedAt or deletedAt")),
        };
        let last = json.typed("lastN", "1 or more", |it| it.as_u64().filter(|count| *count > 0))?;
        Ok(Self { clock, from, until, last: last.map(|count| count as usize) })
    }

    fn range(&self) -> Option<Range<i64>> {
        let bound = |time: Option<Time>, open| time.map_or(open, |time| time.micros);
        self.from.or(self.until).map(|_| bound(self.from, i64::MIN)..bound(self.until, i64::MAX))
    }

    /// What can be left unread.
    pub fn observed(&self) -> Option<Range<i64>> {
        self.range().filter(|_| self.clock == Clock::Observed)
    }

    /// With no bounds, an instance that was never observed counts from when it was written.
    fn time_of(&self, attribute: &Attribute) -> Option<Time> {
        let written = Time::from(attribute.modified_at);
        let time = match (self.clock, attribute.is_deleted()) {
            (Clock::Deleted, true) | (Clock::Modified, false) => written,
            (Clock::Deleted, false) | (_, true) => return None,
            (Clock::Created, false) => attribute.created_at.into(),
            (Clock::Observed, false) => attribute.observed_at.or(self.range().is_none().then_some(written))?,
        };
        self.range().is_none_or(|range| range.contains(&{ time.micros })).then_some(time)
    }

    pub fn instances(&self, evolution: Evolution) -> Vec<Instance> {
        let timed = |(id, attribute)| Some(Instance { id, time: self.time_of(&attribute)?, attribute });
        evolution.into_instances().filter_map(timed).collect()
    }

    pub fn timeline(&self, entity: Arc<Entity>, instances: Vec<Instance>, view: &View) -> Timeline {
        let mut series = BTreeMap::<_, Vec<_>>::new();
        for instance in instances.into_iter().filter(|instance| view.wants(&instance.attribute)) {
            let Attribute { name, dataset_id, .. } = &instance.attribute;
            series.entry((name.clone(), dataset_id.clone())).or_default().push(instance);
        }
        for instances in series.values_mut() {
            instances.sort_by_key(|instance| instance.time.micros);
            if let Some(count) = self.last {
                instances.reverse();
                instances.truncate(count);
            }
        }
        Timeline { entity, series }
    }

    /// If any series is longer than a page, cuts all of them at one time, and gives the `Content-Range` of what is left.
    pub fn cut(&self, timelines: &mut [Timeline], page: usize) -> Option<String> {
        let direction = if self.last.is_some() { -1 } else { 1 };
        let progress = |time: Time| time.micros * direction;
        let all = || timelines.iter().flat_map(|timeline| timeline.series.values());
        let end = all().filter(|it| it.len() > page).map(|it| it[page - 1].time).min_by_key(|time| progress(*time))?;
        let first = all().filter_map(|it| Some(it.first()?.time)).min_by_key(|time| progress(*time))?;
        for series in timelines.iter_mut().flat_map(|timeline| timeline.series.values_mut()) {
            series.retain(|instance| progress(instance.time) <= progress(end));
        }
        let (start, size) = self.last.map_or((self.from, "*".to_owned()), |count| (self.until, count.to_string()));
        Some(format!("date-time {}-{end}/{size}", start.unwrap_or(first)))
    }
}
