//! One stream's incidents. Symptoms of one kind that begin together are one incident, and so is a fault that comes back.

mod care;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use tokio::sync::{Mutex, OwnedMutexGuard};
use weir_core::{Result, clock};

pub use self::care::Action;
use self::care::Mute;
use crate::incident::Symptom;
use crate::tables::stored;
use crate::{Host, Incident, State, Time};

const MINUTE: i64 = 60_000_000;
const COMES_BACK_WITHIN: i64 = 60 * MINUTE;
const MOST_SERIES_SHOWN: usize = 20;
const MOST_EVIDENCE: usize = 10;

/// By the name of the stream, which a published check need not have.
#[derive(Default)]
pub struct Desks(parking_lot::Mutex<HashMap<String, Arc<Mutex<Option<Desk>>>>>);

pub struct Desk {
    stream: String,
    pub(crate) owner: Option<String>,
    /// Those that are not over and the latest that are, by a rising number.
    files: BTreeMap<u64, File>,
    /// Who is in trouble, in which file, and by which tests.
    members: HashMap<Member, (u64, Vec<String>)>,
    mutes: Vec<Mute>,
}

struct File {
    incident: Incident,
    /// As it was last written.
    stored: Option<Incident>,
    series: HashSet<String>,
    members: usize,
    /// More series may yet join, so it is not told before this.
    settles_at: i64,
}

/// The source, the series or else the test, and the property.
type Member = (String, Result<String, String>, Option<String>);

impl Symptom {
    fn member(&self) -> Member {
        (self.source.clone(), self.series.clone().ok_or_else(|| self.test.clone()), self.property.clone())
    }
}

impl Desks {
    pub async fn open(
        &self,
        host: &dyn Host,
        stream: &str,
    ) -> Result<tokio::sync::OwnedMappedMutexGuard<Option<Desk>, Desk>> {
        let place = self.0.lock().entry(stream.to_owned()).or_default().clone();
        let mut guard = place.lock_owned().await;
        let desk = match guard.take() {
            Some(desk) => desk,
            None => Desk::load(host, stream).await?,
        };
        Ok(OwnedMutexGuard::map(guard, |place| place.insert(desk)))
    }
}

impl Desk {
    pub(crate) fn new(stream: &str) -> Self {
        Self {
            stream: stream.to_owned(),
            owner: None,
            files: BTreeMap::new(),
            members: HashMap::default(),
            mutes: Vec::new(),
        }
    }

    async fn load(host: &dyn Host, stream: &str) -> Result<Self> {
        let mut desk = Self { mutes: stored(host, "mutes", stream, "true").await?, ..Self::new(stream) };
        let mut incidents: Vec<Incident> = stored(host, "incidents", stream, "true").await?;
        incidents.sort_by_key(|incident| incident.opened_at);
        for (incident, number) in incidents.into_iter().zip(0..) {
            let mut members = 0;
            // The series in trouble are known to the monitor, which says so once it has caught up.
            if incident.ended_at.is_none() && incident.series_count == 0 {
                let properties = incident.properties.iter().cloned().map(Some);
                for property in properties.chain(incident.properties.is_empty().then_some(None)) {
                    let member = (incident.source.clone(), Err(incident.test.clone()), property);
                    members +=
                        usize::from(desk.members.insert(member, (number, vec![incident.test.clone()])).is_none());
                }
            }
            let series = incident.series.iter().cloned().collect();
            desk.owner.clone_from(&incident.owner);
            desk.files
                .insert(number, File { stored: Some(incident.clone()), incident, series, members, settles_at: 0 });
        }
        Ok(desk)
    }

    /// When anything was last written, which is the last that Weir is known to have been listening.
    pub(crate) fn last_update(&self) -> Option<i64> {
        self.files.values().map(|file| file.incident.updated_at.0).max()
    }

    /// As they were last written.
    pub(crate) fn incidents(&self) -> impl Iterator<Item = &Incident> {
        self.files.values().filter_map(|file| file.stored.as_ref())
    }

    /// Acknowledging it, or muting it, lets the pipelines go on.
    pub(crate) fn blocker(&self) -> Option<&Incident> {
        self.incidents().find(|it| it.is_blocking && it.state == State::Open)
    }

    /// Whether some series' incident of this time accounts for what the stream as a whole shows.
    pub(crate) fn explains(&self, times: &Range<i64>, is_cause: impl Fn(&Incident) -> bool) -> bool {
        let overlaps =
            |it: &File| it.incident.started_at.0 < times.end && it.end().is_none_or(|end| end >= times.start);
        self.files.values().any(|file| overlaps(file) && is_cause(&file.incident))
    }

    /// The symptoms of the stream as a whole that go on, from one source: each one's test and property.
    pub(crate) fn standing(&self, source: &str) -> Vec<(String, Option<String>)> {
        let own = self.members.keys().filter(|(from, ..)| from == source);
        own.filter_map(|(_, test, property)| Some((test.clone().err()?, property.clone()))).collect()
    }

    /// With `is_retold`, it may have been reported before a restart.
    pub(crate) fn report(&mut self, symptom: Symptom, is_retold: bool) {
        let member = symptom.member();
        if let Some(until) = symptom.until {
            return self.end(member, &symptom, until);
        }
        if let Some((number, tests)) = self.members.get_mut(&member) {
            tests.extend((!tests.contains(&symptom.test)).then(|| symptom.test.clone()));
            if let Some(file) = self.files.get_mut(number).filter(|file| symptom.since >= file.incident.last_onset_at.0)
            {
                file.note(&symptom);
            }
            return;
        }
        let number = self.file_for(&symptom, is_retold);
        let Some(file) = self.files.get_mut(&number) else { return };
        let is_known = is_retold && symptom.since <= file.incident.last_onset_at.0 && file.stored.is_some();
        if is_known && file.incident.ended_at.is_some() && file.stored.as_ref().is_some_and(|it| it.ended_at.is_some())
        {
            return;
        }
        let (incident, now) = (&mut file.incident, clock::now_micros());
        if file.members == 0 && incident.ended_at.is_some() && !is_known {
            (incident.resolved_at, incident.resolved_by, incident.acknowledged_by) = (None, None, None);
        }
        file.members += 1;
        let wait = symptom.period.min(MINUTE);
        file.settles_at = (now + wait).min(incident.opened_at.0 + 2 * wait);
        incident.is_blocking |= symptom.is_blocking;
        incident.started_at = incident.started_at.min(Time(symptom.since));
        incident.last_onset_at = incident.last_onset_at.max(Time(symptom.since));
        incident.properties.extend(symptom.property.clone().filter(|it| !incident.properties.contains(it)));
        if let Some(series) = symptom.series.as_ref().filter(|it| file.series.insert((*it).clone())) {
            incident.series.extend((incident.series.len() < MOST_SERIES_SHOWN).then(|| series.clone()));
            incident.series_count = incident.series_count.max(file.series.len() as u64);
        }
        if !is_known {
            file.note(&symptom);
        }
        self.members.insert(member, (number, vec![symptom.test]));
    }

    fn end(&mut self, member: Member, symptom: &Symptom, until: i64) {
        let Some((number, tests)) = self.members.get_mut(&member) else { return };
        let Some(file) = self.files.get_mut(number) else { return };
        if symptom.series.is_none() && until < file.incident.last_onset_at.0 && file.members == 1 {
            return;
        }
        tests.retain(|test| *test != symptom.test);
        if tests.is_empty() {
            self.members.remove(&member);
            file.members -= 1;
            file.incident.ended_at = file.incident.ended_at.max(Some(Time(until).max(file.incident.started_at)));
        }
    }

    fn file_for(&mut self, symptom: &Symptom, is_retold: bool) -> u64 {
        let together = (3 * symptom.period).max(MINUTE);
        let is_alike = |it: &Incident| {
            (&it.test, &it.source, it.series_count > 0) == (&symptom.test, &symptom.source, symptom.series.is_some())
        };
        let has_series = |file: &File| symptom.series.as_ref().is_none_or(|name| file.series.contains(name));
        let has_property = |it: &Incident| symptom.property.as_ref().is_none_or(|name| it.properties.contains(name));
        let comes_back = |file: &File| {
            let (it, since) = (&file.incident, symptom.since);
            let end = file.end().map_or(i64::MAX, |end| end + COMES_BACK_WITHIN);
            has_series(file) && has_property(it) && (it.started_at.0 - together..=end).contains(&since)
        };
        let spreads = |file: &File| {
            let (it, since) = (&file.incident, symptom.since);
            // An incident that goes on for days must not swallow all that begins meanwhile.
            let first = if is_retold { it.started_at.0 } else { it.started_at.0.max(it.last_onset_at.0 - together) };
            let is_same_fault =
                has_property(it) || has_series(file) && (symptom.series.is_some() || it.test == "newField");
            is_same_fault && (first - together..=it.last_onset_at.0 + together).contains(&since)
        };
        let alike = || self.files.iter().rev().filter(|(_, file)| is_alike(&file.incident));
        if let Some((number, _)) = alike().find(|(_, file)| comes_back(file) || spreads(file)) {
            return *number;
        }
        let (number, since) = (self.files.last_key_value().map_or(0, |(last, _)| last + 1), Time(symptom.since));
        let incident = Incident {
            id: uuid::Uuid::new_v4().simple().to_string()[..10].to_owned(),
            stream: self.stream.clone(),
            source: symptom.source.clone(),
            test: symptom.test.clone(),
            started_at: since,
            last_onset_at: since,
            opened_at: Time(clock::now_micros()),
            ..Incident::default()
        };
        self.files
            .insert(number, File { incident, stored: None, series: HashSet::default(), members: 0, settles_at: 0 });
        number
    }

    /// Forgets which series are in trouble, for a monitor that is about to say so afresh.
    pub(crate) fn forget_series(&mut self) {
        self.members.retain(|(_, series, _), _| series.is_err());
        self.files.values_mut().filter(|file| file.incident.series_count > 0).for_each(|file| file.members = 0);
    }

    /// For a stream that is gone, or is no longer watched.
    pub fn end_all(&mut self) {
        self.members.clear();
        self.files.values_mut().for_each(|file| file.members = 0);
    }
}

impl File {
    fn end(&self) -> Option<i64> {
        self.incident.ended_at.filter(|_| self.members == 0).map(|end| end.0)
    }

    /// The first evidence stays, and the last line is the latest.
    fn note(&mut self, symptom: &Symptom) {
        let (incident, at) = (&mut self.incident, Time(symptom.since));
        let place = symptom.series.iter().chain(&symptom.property).filter(|name| !name.is_empty());
        let lead = [at.to_string()].into_iter().chain(place.cloned()).collect::<Vec<_>>().join(" ");
        if symptom.series.is_none() {
            incident.last_onset_at = incident.last_onset_at.max(at);
        }
        if !symptom.reason.is_empty() && !incident.evidence.iter().any(|line| line.starts_with(&format!("{lead}:"))) {
            incident.evidence.truncate(MOST_EVIDENCE - 1);
            incident.evidence.push(format!("{lead}: {}", symptom.reason));
        }
    }
}
