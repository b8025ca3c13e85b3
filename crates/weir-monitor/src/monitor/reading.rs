//! The first half of a step: new records go to the sensor tests, and mark their windows.

use std::collections::BTreeSet;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::compute::max;
use futures::TryStreamExt;
use tokio::task::block_in_place;
use weir_core::{Context, ErrorKind, Result};
use weir_sensor::{Arrived, Rejection, micros};
use weir_sql::sql_error;
use weir_stream::{Refusal, Snapshot, Stride};

use super::{GLANCE, Master, Monitor, State};
use crate::flags;
use crate::incident::Symptom;
use crate::rules::is_table;

const MOST_ROWS: usize = 256 << 10;
const ARRIVAL: &str = "_ingested_at";
const SECOND: i64 = 1_000_000;
/// Entities that keep changing are read for one part in this many of the time.
const ENTITIES_RARITY: u32 = 20;

impl Monitor {
    /// Says whether there was anything new.
    pub(super) async fn read(&self, state: &mut State, snapshot: &Snapshot, now: i64) -> Result<bool> {
        self.follow_master_data(state).await?;
        let has_news = state.progress.records != snapshot.end() || state.progress.refusals != snapshot.quarantine_end();
        let core = if has_news { Some(super::pacing::core().await) } else { None };
        let (refusals, refusals_to) = match state.progress.refusals == snapshot.quarantine_end() {
            true => (Vec::new(), snapshot.quarantine_end()),
            false => snapshot.refusals(&state.progress.refusals, MOST_ROWS).await?,
        };
        let stride = self.stride(state, snapshot, now).await?;
        let is_current = stride.to == snapshot.end() && refusals_to == snapshot.quarantine_end();
        let listens =
            is_current && (now - state.listened_at >= GLANCE.as_micros() as i64 * 9 / 10 || state.retold_to.is_some());
        let work = || {
            state.mark_windows(&stride, &refusals)?;
            self.test(state, &stride.added, refusals, listens.then_some(now))
        };
        let found = if has_news { block_in_place(work) } else { work() }?;
        drop(core);
        flags::write(&*self.host, (&self.stream, snapshot), found, &stride.removed).await?;
        (state.progress.records, state.progress.refusals) = (stride.to, refusals_to);
        Ok(has_news)
    }

    async fn stride(&self, state: &mut State, snapshot: &Snapshot, now: i64) -> Result<Stride> {
        let (object, plan) = (&snapshot.definition.gate.object, self.observed.plan());
        let nothing = Stride { to: snapshot.end(), is_backfill: false, added: Vec::new(), removed: Vec::new() };
        if state.progress.records == nothing.to {
            return Ok(nothing);
        }
        // Reading the rows that upserts replace would cost more than judging a table's changes needs.
        if is_table(object) && object.time_column().is_none() {
            state.progress.windows.add([now].into_iter(), now);
            state.progress.arrivals.note(now, &mut state.hours);
            return Ok(nothing);
        }
        let time = object.time_column().map(|column| object.properties[column].name.clone());
        let mut columns = plan.map_or_else(|| time.into_iter().collect(), |plan| plan.columns());
        columns.push(ARRIVAL.to_owned());
        match snapshot.stride(&state.progress.records, MOST_ROWS, &columns).await {
            // Retention has removed rows that it had yet to come to.
            Err(error) if error.kind == ErrorKind::Conflict => Ok(nothing),
            stride => stride,
        }
    }

    async fn follow_master_data(&self, state: &mut State) -> Result<()> {
        let Some(to) = &state.definition.gate.object.settings.watch.master_data else {
            return self.follow_entities(state);
        };
        let stream = self.host.streams().into_iter().find(|it| to.named_in([&it.definition().gate.object]).is_ok());
        let Some(master) = stream.map(|stream| stream.snapshot()) else { return Ok(()) };
        let place = Some(Master::Stream(master.definition.id, master.end()));
        if state.master != place {
            let batches: Vec<_> =
                master.current_in_order(self.host.sql(), "true").await?.try_collect().await.map_err(sql_error)?;
            let mut sensors = self.observed.sensors.lock();
            sensors.iter_mut().try_for_each(|it| it.set_master_data(&master.definition.gate.object, &batches))?;
            state.master = place;
        }
        Ok(())
    }

    fn follow_entities(&self, state: &mut State) -> Result<()> {
        let (object, names) = (&state.definition.gate.object, &state.looked_up);
        let Some(link) = object.series_link().filter(|_| !names.is_empty()) else { return Ok(()) };
        let (version, start) = (self.host.entities_version(link, names), Instant::now());
        if !matches!(state.master, Some(Master::Entities(held, next)) if held == version || start < next) {
            block_in_place(|| {
                let (object, batch) = self.host.entity_table(link, names)?;
                let mut sensors = self.observed.sensors.lock();
                sensors.as_mut().map_or(Ok(()), |it| it.set_master_data(&object, &[batch]))
            })?;
            state.master = Some(Master::Entities(version, start + start.elapsed() * ENTITIES_RARITY));
        }
        Ok(())
    }

    /// Gives the new flags. With a time to `listen` at, it also looks for silence.
    fn test(
        &self,
        state: &mut State,
        added: &[RecordBatch],
        refusals: Vec<Refusal>,
        listen: Option<i64>,
    ) -> Result<Option<RecordBatch>> {
        let mut sensors = self.observed.sensors.lock();
        let Some(sensors) = sensors.as_mut() else { return Ok(None) };
        for Refusal { series, time, arrival, property, rule, .. } in refusals.into_iter().filter(|it| it.is_new) {
            // With no time that could be read, it lies before its series' next reading.
            series.into_iter().for_each(|it| {
                sensors.reject(&it, Rejection { time, arrival, property: property.clone(), rule: rule.clone() })
            });
        }
        added.iter().try_for_each(|batch| sensors.take(batch, Vec::new(), &Arrived::In(ARRIVAL)))?;
        if !added.is_empty() {
            sensors.settle(false)?;
        }
        if let Some(now) = listen {
            let heard = sensors.listen(now, &state.away);
            (state.listened_at, state.has_periods) = (now, heard.has_periods);
            state
                .progress
                .windows
                .watermark
                .filter(|_| heard.has_resting)
                .into_iter()
                .for_each(|it| state.progress.windows.note_rest(it));
        }
        state.judged_from = sensors.memory().judged_from;
        let found = std::mem::take(&mut sensors.findings);
        found.rests.iter().for_each(|time| state.progress.windows.note_rest(*time));
        state
            .progress
            .windows
            .touch(found.flags.iter().filter(|it| it.sensor != weir_contract::Sensor::Silence).map(|it| it.time));
        state.save_at.1 |= !found.troubles.is_empty();
        let silences = found.troubles.iter().filter(|it| it.test == weir_contract::Sensor::Silence.name());
        self.observed.glimpse.lock().silences += silences.count() as u64;
        state.symptoms.extend(found.troubles.into_iter().map(Symptom::from));
        (!found.flags.is_empty()).then(|| sensors.rows_of(&found.flags)).transpose()
    }
}

impl State {
    fn mark_windows(&mut self, stride: &Stride, refusals: &[Refusal]) -> Result<()> {
        let (object, windows) = (&self.definition.gate.object, &mut self.progress.windows);
        let time = object.time_column().map_or(ARRIVAL, |column| &object.properties[column].name);
        let column = |batch: &RecordBatch, name| {
            micros(batch.column(batch.schema_ref().index_of(name).context("following a stream")?))
        };
        let mut seconds = BTreeSet::new();
        for batch in &stride.added {
            let (times, arrivals) = (column(batch, time)?, column(batch, ARRIVAL)?);
            let Some(last) = max(&arrivals) else { continue };
            windows.add(times.iter().flatten().collect::<Vec<_>>().into_iter(), last);
            // Only a stream with no period needs each pause.
            let each = arrivals.values().chunk_by(|a, b| a == b).map(|alike| alike[0]).filter(|_| !self.has_periods);
            seconds.extend(each.chain([last]).map(|arrival| arrival / SECOND));
        }
        for batch in &stride.removed {
            windows.touch(column(batch, time)?.iter().flatten());
        }
        windows.touch(refusals.iter().map(|it| it.time.unwrap_or(it.arrival)));
        seconds.extend(refusals.iter().filter(|it| it.is_new).map(|it| it.arrival / SECOND).max());
        seconds.into_iter().for_each(|second| self.progress.arrivals.note(second * SECOND, &mut self.hours));
        Ok(())
    }
}
