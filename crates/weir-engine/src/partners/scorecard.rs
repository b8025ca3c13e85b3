//! Ranks partners by what they sent in the last 30 days, and by when.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Result, clock};
use weir_format::timestamp_type;
use weir_monitor::Time;
use weir_sql::quote_name;

use crate::describe::{batch, typed};
use crate::{Role, Session};

const PERIOD_MICROS: i64 = 30 * 86_400 * clock::MICROS_PER_SECOND;

/// A row of `system.partners`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default)]
pub struct PartnerScore {
    /// Equal scores share one. A partner with no score has none.
    pub rank: Option<u64>,
    pub partner: String,
    /// `quality` times `punctuality`, or the one of them that was measured.
    pub score: Option<f64>,
    /// The share of records that were accepted, duplicates left out.
    pub quality: Option<f64>,
    /// The share of deadlines that were met.
    pub punctuality: Option<f64>,
    pub deliveries: u64,
    pub accepted: u64,
    pub quarantined: u64,
    pub duplicates: u64,
    pub on_time: u64,
    pub late: u64,
    pub missed: u64,
    pub last_delivery: Option<Time>,
    pub next_deadline: Option<Time>,
    pub streams: BTreeSet<String>,
}

impl PartnerScore {
    fn add(&mut self, part: Self) {
        self.deliveries += part.deliveries;
        self.accepted += part.accepted;
        self.quarantined += part.quarantined;
        self.duplicates += part.duplicates;
        self.on_time += part.on_time;
        self.late += part.late;
        self.missed += part.missed;
        self.last_delivery = self.last_delivery.max(part.last_delivery);
        self.next_deadline = self.next_deadline.or(part.next_deadline);
        self.streams.extend(part.streams);
        let share = |good: u64, bad: u64| (good + bad > 0).then(|| good as f64 / (good + bad) as f64);
        self.quality = share(self.accepted, self.quarantined);
        self.punctuality = share(self.on_time, self.late + self.missed);
        self.score = self.quality.into_iter().chain(self.punctuality).reduce(|a, b| a * b);
    }
}

impl Session {
    /// The best first.
    pub async fn scorecard(&self) -> Result<Vec<PartnerScore>> {
        self.require(Role::Viewer)?;
        let (since, passes) = (Time(clock::now_micros() - PERIOD_MICROS).sql(), self.passes());
        let mut parts: Vec<PartnerScore> = self
            .rows(format!(
                "select partner, array_agg(distinct stream) as streams, count(*) filter (where state = 'on_time') as on_time, \
                 count(*) filter (where state = 'late') as late, count(*) filter (where state = 'missed') as missed, \
                 min(due_at) filter (where due_at > now()) as next_deadline \
                 from system.deadlines where due_at > {since} group by partner"
            ))
            .await?;
        for (name, stream) in self.tenant.streams() {
            let id = stream.definition().id;
            if !passes.iter().any(|pass| pass.record.streams.contains(&id)) {
                continue;
            }
            let sums = format!(
                "select partner, count(*) as deliveries, sum(accepted) as accepted, sum(quarantined) as quarantined, \
                 sum(duplicates) as duplicates, max(received_at) as last_delivery \
                 from receipts.{} where received_at > {since} group by partner",
                quote_name(&name)
            );
            let silent = self.partners_of(id).into_iter().map(|partner| PartnerScore { partner, ..Default::default() });
            let own = self.rows(sums).await?.into_iter().chain(silent);
            parts.extend(own.map(|part| PartnerScore { streams: [name.clone()].into(), ..part }));
        }
        let mut partners = BTreeMap::<String, PartnerScore>::new();
        for part in parts {
            let blank = PartnerScore { partner: part.partner.clone(), ..Default::default() };
            partners.entry(part.partner.clone()).or_insert(blank).add(part);
        }
        let mut ranked: Vec<_> = partners.into_values().collect();
        ranked.sort_by(|a, b| b.score.unwrap_or(-1.0).total_cmp(&a.score.unwrap_or(-1.0)));
        let scores: Vec<_> = ranked.iter().map(|it| it.score).collect();
        for it in &mut ranked {
            it.rank = it.score.map(|_| 1 + scores.partition_point(|other| *other > it.score) as u64);
        }
        Ok(ranked)
    }

    pub(crate) async fn scorecard_table(&self) -> Result<RecordBatch> {
        let fields = typed("rank", DataType::Int64)
            .chain(typed("partner", DataType::Utf8))
            .chain(typed("score quality punctuality", DataType::Float64))
            .chain(typed("deliveries accepted quarantined duplicates on_time late missed", DataType::Int64))
            .chain(typed("last_delivery next_deadline", timestamp_type()))
            .chain(typed("streams", DataType::new_list(DataType::Utf8, true)));
        batch(fields, &self.scorecard().await?)
    }
}
