//! What becomes of incidents: what people do with them, and what is written and told.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_core::{Context, Error, ErrorKind, Result, clock, text};

use super::{Desk, File};
use crate::tables::{OWN_SOURCE, write};
use crate::{Host, Incident, State, Time};

/// Incidents that are over stay at hand up to this many, in case their fault comes back.
const MOST_KEPT: usize = 1000;
const WHOLE_STREAM: &str = "*";

#[derive(Debug, Clone, Copy)]
pub enum Action {
    Acknowledge,
    /// For no time, to lift it.
    Mute(Duration),
    Resolve,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(super) struct Mute {
    stream: String,
    series: String,
    since: Time,
    until: Time,
    muted_by: String,
    note: Option<String>,
}

fn after(now: i64, length: Duration) -> Result<Time> {
    match length.as_secs() <= 366 * 86_400 {
        true => Ok(Time(now + length.as_micros() as i64)),
        false => Err(Error::invalid("a mute lasts a year at most")),
    }
}

impl Mute {
    fn covers(&self, file: &File, now: i64) -> bool {
        let Ok(pattern) = glob::Pattern::new(&self.series) else { return false };
        let has_all = || !file.series.is_empty() && file.series.iter().all(|name| pattern.matches(name));
        let is_then = file.end().unwrap_or(now) >= self.since.0;
        is_then && file.incident.last_onset_at < self.until && (self.series == WHOLE_STREAM || has_all())
    }
}

impl Desk {
    pub async fn act(
        &mut self,
        host: &dyn Host,
        id: &str,
        action: Action,
        by: &str,
        note: Option<String>,
    ) -> Result<Incident> {
        let now = clock::now_micros();
        let file =
            self.files.values_mut().find(|file| file.incident.id == id && file.incident.state != State::Resolved);
        let resolved = || Error::new(ErrorKind::Conflict, format!("the incident {id} is resolved already"));
        let incident = &mut file.ok_or_else(resolved)?.incident;
        match action {
            Action::Acknowledge => incident.acknowledged_by = Some(by.to_owned()),
            Action::Mute(length) => {
                (incident.muted_until, incident.muted_by) = (Some(after(now, length)?), Some(by.to_owned()))
            }
            Action::Resolve => (incident.resolved_at, incident.resolved_by) = (Some(Time(now)), Some(by.to_owned())),
        }
        incident.note = note.or(incident.note.take());
        self.write(host, false).await?;
        self.incidents().find(|incident| incident.id == id).cloned().ok_or_else(resolved)
    }

    /// `series` is a pattern. Gives the time at which the mute ends.
    pub async fn mute(
        &mut self,
        host: &dyn Host,
        series: Option<String>,
        length: Duration,
        by: &str,
        note: Option<String>,
    ) -> Result<Time> {
        let (series, now) = (series.unwrap_or_else(|| WHOLE_STREAM.to_owned()), clock::now_micros());
        glob::Pattern::new(&series).or_invalid(format_args!("`{}` is not a pattern", text::clipped(&series)))?;
        let since =
            self.mutes.iter().find(|it| it.series == series && it.until.0 > now).map_or(Time(now), |it| it.since);
        let (stream, until) = (self.stream.clone(), after(now, length)?);
        let mute = Mute { stream, series, since, until, muted_by: by.to_owned(), note };
        write(host, "mutes", std::slice::from_ref(&mute), &[]).await?;
        self.mutes.retain(|other| other.series != mute.series);
        self.mutes.push(mute);
        self.write(host, false).await.map(|()| until)
    }

    /// Works out each incident's state, and gives those that differ from what is stored.
    ///
    /// Unless what the desk has heard `is_current`, no incident ends or is announced: history pages nobody.
    pub(crate) fn changes(
        &mut self,
        now: i64,
        is_current: bool,
        connectors: impl Fn() -> Vec<String>,
    ) -> Vec<Incident> {
        let mut changed = Vec::new();
        for file in self.files.values_mut() {
            let is_current = is_current || file.incident.source != OWN_SOURCE;
            let is_over = file.members == 0 && (is_current || file.incident.ended_at.is_some());
            if is_over && file.incident.ended_at.is_some() && file.stored.as_ref() == Some(&file.incident) {
                continue;
            }
            let mute = self.mutes.iter().filter(|mute| mute.covers(file, now)).map(|mute| mute.until).max();
            let incident = &mut file.incident;
            incident.muted_until = if incident.muted_by.is_some() { incident.muted_until } else { mute };
            if is_over {
                incident.ended_at.get_or_insert(Time(now));
                incident.resolved_at.get_or_insert(Time(now));
            }
            incident.state = match incident.muted_until {
                _ if incident.resolved_at.is_some() => State::Resolved,
                Some(until) if until.0 > now => State::Muted,
                _ if incident.acknowledged_by.is_some() => State::Acknowledged,
                _ => State::Open,
            };
            (incident.title, incident.owner) = (incident.worded(), self.owner.clone());
            // While some series are still in trouble, `ended_at` only remembers the latest of the others' ends.
            let mut row =
                Incident { ended_at: incident.ended_at.filter(|_| is_over), notice: None, ..incident.clone() };
            if row.state == State::Resolved && row.announced_at.is_some() {
                row.notice = Some("resolved".to_owned());
            } else if row.state == State::Open && row.announced_at.is_none() && is_current && now >= file.settles_at {
                row.connectors = connectors();
                (row.notice, row.announced_at) =
                    (!row.connectors.is_empty()).then(|| ("firing".to_owned(), Time(now))).unzip();
            }
            if file.stored.as_ref() != Some(&row) {
                changed.push(Incident { updated_at: Time(now), ..row });
            }
        }
        changed
    }

    pub(crate) fn note_written(&mut self, rows: Vec<Incident>) {
        let mut rows: foldhash::HashMap<_, _> = rows.into_iter().map(|row| (row.id.clone(), row)).collect();
        for file in self.files.values_mut() {
            let Some(row) = rows.remove(&file.incident.id) else { continue };
            let row = Incident {
                notice: None,
                announced_at: row.announced_at.filter(|_| row.state != State::Resolved),
                ..row
            };
            file.incident = Incident { ended_at: file.incident.ended_at, ..row.clone() };
            file.stored = Some(row);
        }
    }

    pub async fn write(&mut self, host: &dyn Host, is_current: bool) -> Result<()> {
        let owner = self.owner.clone();
        let rows = self.changes(clock::now_micros(), is_current, || host.connectors_of(owner.as_deref()));
        write(host, "incidents", &rows, &[]).await?;
        self.note_written(rows);
        let mut surplus = if is_current { self.files.len().saturating_sub(MOST_KEPT) } else { 0 };
        self.files.retain(|_, file| file.members > 0 || surplus.checked_sub(1).map(|left| surplus = left).is_none());
        Ok(())
    }
}
