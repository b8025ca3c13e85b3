//! How a tenant's data is doing, all in one answer.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_contract::Dimension;
use weir_core::{Context, Result, clock};
use weir_monitor::{Incident, SeriesCounts, SeriesSummary, State, Time, downtime};

use crate::{Role, Session};

const DAY: i64 = 86_400_000_000;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Status {
    pub streams: Vec<StreamStatus>,
    /// Those that are not resolved, the newest first.
    pub incidents: Vec<Incident>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum StreamState {
    #[default]
    Ok,
    /// It has one that is open or acknowledged.
    Incident,
    /// Its pipelines wait for a rule that fails.
    Holding,
    /// Its monitor's last step failed, and will be tried again.
    Failing,
    /// It has `monitor: false`, as a pipeline's output has unless it has a contract of its own.
    Unwatched,
}

/// Of a stream, or of an object that published checks are about.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct StreamStatus {
    pub stream: String,
    pub state: StreamState,
    pub owner: Option<String>,
    pub last_arrival: Option<Time>,
    pub series: SeriesCounts,
    /// Over the day up to its latest window or check.
    pub scores: BTreeMap<String, Option<f64>>,
    pub open_incidents: u64,
    /// Seconds with an incident in the last 24 hours, and in the last 30 days.
    pub downtime_day: u64,
    pub downtime_month: u64,
    /// Changes that are yet to be tested, or to reach their entities.
    pub lag: u64,
    /// Whether flags, scores and incidents show all that has come.
    pub is_current: bool,
    pub error: Option<String>,
}

#[derive(Deserialize)]
struct DayScores {
    stream: String,
    #[serde(flatten)]
    scores: BTreeMap<String, Option<f64>>,
}

impl Session {
    pub async fn status(&self) -> Result<Status> {
        self.require(Role::Viewer)?;
        let session = self.clone();
        let mut streams =
            tokio::task::spawn_blocking(move || session.monitor_states()).await.context("asking the monitors")?;
        let mean = |name: &str| {
            format!(", sum({name} * \"rows\") / sum(\"rows\") filter (where {name} is not null) as {name}")
        };
        let scores = format!(
            "select stream{} from (select *, max(window_start) filter (where window_start <= now()) over (partition by stream) \
             as latest from system.recent_scores) where window_start > latest - interval '1 day' and \"rows\" > 0 group by stream",
            Dimension::ALL.map(|dimension| mean(dimension.name())).concat()
        );
        let (now, recent) = (clock::now_micros(), "state <> 'resolved' or ended_at > now() - interval '30 days'");
        let mut incidents: Vec<Incident> =
            self.rows(format!("select * from system.incidents where {recent} order by started_at desc, id")).await?;
        let checked: Vec<Checked> =
            self.rows("select distinct stream from system.recent_scores where source <> 'stream'".to_owned()).await?;
        for name in checked
            .into_iter()
            .map(|it| it.stream)
            .chain(incidents.iter().filter(|it| it.state != State::Resolved).map(|it| it.stream.clone()))
        {
            streams.entry(name.clone()).or_insert(StreamStatus {
                stream: name,
                is_current: true,
                ..StreamStatus::default()
            });
        }
        for DayScores { stream, scores } in self.rows(scores).await? {
            streams.entry(stream).and_modify(|status| status.scores = scores);
        }
        for (name, status) in &mut streams {
            let own = || incidents.iter().filter(|incident| incident.stream == *name);
            [status.downtime_day, status.downtime_month] = [1, 30].map(|days| downtime(own(), now - days * DAY, now));
            status.open_incidents =
                own().filter(|it| matches!(it.state, State::Open | State::Acknowledged)).count() as u64;
            status.state = match status.state {
                StreamState::Failing => StreamState::Failing,
                _ if own().any(|it| it.is_blocking && it.state == State::Open) => StreamState::Holding,
                _ if status.open_incidents > 0 => StreamState::Incident,
                state => state,
            };
        }
        incidents.retain(|incident| incident.state != State::Resolved);
        Ok(Status { streams: streams.into_values().collect(), incidents })
    }

    /// As [`weir_monitor::Observed::find_series`].
    pub async fn find_series(
        &self,
        stream: &str,
        text: String,
        places: Range<usize>,
    ) -> Result<(Vec<SeriesSummary>, usize)> {
        self.require(Role::Viewer)?;
        let observed = self.tenant.monitors.observed(self.tenant.stream(stream)?.definition().id);
        let find = move || observed.map(|observed| observed.find_series(&text, places)).unwrap_or_default();
        tokio::task::spawn_blocking(find).await.context("asking a monitor")
    }

    /// Waits for each monitor that is in the middle of testing.
    fn monitor_states(&self) -> BTreeMap<String, StreamStatus> {
        let (monitors, mut states) = (&self.tenant.monitors, BTreeMap::new());
        for (name, stream) in self.tenant.streams() {
            let (definition, snapshot) = (stream.definition(), stream.snapshot());
            let (observed, error) =
                (monitors.observed(definition.id), monitors.status(definition.id).and_then(|it| it.error));
            let (lag, is_current) = observed.as_ref().map_or((0, true), |observed| observed.lag(&snapshot));
            let linking = self.tenant.entities.links.status(definition.id);
            let error = error.or(linking.error);
            let status = StreamStatus {
                stream: name.clone(),
                state: match (&observed, &error) {
                    (_, Some(_)) => StreamState::Failing,
                    (None, _) => StreamState::Unwatched,
                    _ => StreamState::Ok,
                },
                owner: definition.contract.owner.clone(),
                last_arrival: observed.as_ref().and_then(|observed| observed.last_arrival()).map(Time),
                series: observed.map(|observed| observed.series_counts()).unwrap_or_default(),
                error: error.map(|error| error.message),
                lag: lag.max(linking.lag),
                is_current: is_current && linking.lag == 0,
                ..StreamStatus::default()
            };
            states.insert(name, status);
        }
        states
    }
}

#[derive(Deserialize)]
struct Checked {
    stream: String,
}
