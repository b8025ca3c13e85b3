//! A row of `system.incidents`, and the symptoms that make one.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::text;
use weir_sensor::Trouble;

use crate::Time;
use crate::tables::OWN_SOURCE;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum State {
    #[default]
    Open,
    Acknowledged,
    Muted,
    Resolved,
}

/// Its members are those of `system.incidents`, where the manual describes them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Incident {
    pub id: String,
    pub stream: String,
    pub source: String,
    pub state: State,
    pub title: String,
    pub test: String,
    pub properties: Vec<String>,
    pub series_count: u64,
    pub series: Vec<String>,
    pub evidence: Vec<String>,
    pub is_blocking: bool,
    pub owner: Option<String>,
    pub started_at: Time,
    pub last_onset_at: Time,
    pub ended_at: Option<Time>,
    pub opened_at: Time,
    pub updated_at: Time,
    pub resolved_at: Option<Time>,
    pub resolved_by: Option<String>,
    pub acknowledged_by: Option<String>,
    pub muted_until: Option<Time>,
    pub muted_by: Option<String>,
    pub note: Option<String>,
    pub connectors: Vec<String>,
    pub announced_at: Option<Time>,
    pub notice: Option<String>,
}

/// Something that is wrong from `since`, or that was wrong until `until`.
#[derive(Debug, Clone, Default)]
pub(crate) struct Symptom {
    pub source: String,
    pub test: String,
    /// `None` if it is of the whole stream.
    pub series: Option<String>,
    pub property: Option<String>,
    pub since: i64,
    pub until: Option<i64>,
    pub reason: String,
    /// How far apart series that fail together may be seen to.
    pub period: i64,
    pub is_blocking: bool,
}

impl From<Trouble> for Symptom {
    fn from(Trouble { series, property, test, since, until, reason, period }: Trouble) -> Self {
        Self {
            source: OWN_SOURCE.to_owned(),
            test,
            series: Some(series),
            property,
            since,
            until,
            reason,
            period,
            is_blocking: false,
        }
    }
}

impl Symptom {
    /// Of the whole stream as it was at a time. With no `fault`, it ends any such symptom that is no newer.
    pub fn verdict(test: &str, property: Option<&str>, at: i64, fault: Option<String>) -> Self {
        Self {
            source: OWN_SOURCE.to_owned(),
            test: test.to_owned(),
            property: property.map(str::to_owned),
            since: at,
            until: fault.is_none().then_some(at),
            reason: fault.unwrap_or_default(),
            ..Self::default()
        }
    }
}

/// Before a rule's name in `test`, so that no rule passes for a sensor test or a monitor.
pub(crate) const RULE: &str = "rule ";

impl Incident {
    pub(crate) fn worded(&self) -> String {
        let what = match self.test.as_str() {
            "silence" => "silent",
            "missing" => "values are missing",
            "grossRange" => "out of range",
            "seasonalRange" => "unusual for the time",
            "spike" => "spikes",
            "rateOfChange" => "changes too fast",
            "flatLine" => "stuck",
            "attenuated" => "hardly moves",
            "levelShift" => "shifted to a new level",
            "slowDrift" => "drifts",
            "calibration" => "calibration is overdue",
            "position" => "impossible position",
            "speed" => "impossible speed",
            "peers" => "disagrees with its peers",
            "copy" => "copies another channel",
            "timestamp" => "impossible times",
            "rejected" => "records are being rejected",
            "retyped" => "values are of another type",
            "vanished" => "the field has vanished",
            "newField" => "new field",
            "freshness" => "data is late",
            "volume" => "unusual volume",
            "nullRate" => "unusually many nulls",
            "distribution" => "the distribution has shifted",
            crate::deadlines::TEST => "missed a delivery",
            "check" => "the check could not run",
            rule => &format!("fails the {rule}"),
        };
        let series = match (self.series_count, self.series.first()) {
            (2.., _) => Some(format!("{} series", text::grouped(self.series_count))),
            (_, only) => only.filter(|name| !name.is_empty()).cloned(),
        };
        let check = (self.source != OWN_SOURCE).then(|| self.source.clone());
        let properties = (!self.properties.is_empty()).then(|| text::listed(&self.properties, 3));
        let place: Vec<_> = [Some(self.stream.clone()), check, series, properties].into_iter().flatten().collect();
        format!("{}: {what}", place.join(", "))
    }

    /// Maintenance is left out.
    pub(crate) fn down(&self, now: i64) -> std::ops::Range<i64> {
        let end = self.ended_at.into_iter().chain(self.resolved_at).min().map_or(now, |end| end.0);
        self.started_at.max(self.muted_until.unwrap_or(Time(i64::MIN))).0..end
    }
}

/// The seconds since `from` in which at least one of the incidents went on.
pub fn downtime<'a>(incidents: impl IntoIterator<Item = &'a Incident>, from: i64, now: i64) -> u64 {
    let mut spans: Vec<_> = incidents.into_iter().map(|incident| incident.down(now)).collect();
    spans.sort_by_key(|span| span.start);
    let add = |(total, reached): (i64, i64), span: std::ops::Range<i64>| {
        (total + (span.end.min(now) - span.start.max(reached)).max(0), reached.max(span.end))
    };
    (spans.into_iter().fold((0, from), add).0 / 1_000_000) as u64
}
