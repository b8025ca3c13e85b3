//! Shows each series' quality on its entity: an instance of `dataQuality` for the series, and `isSilent` for them all.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Map, Value, json};
use weir_context::query::Selection;
use weir_context::{Attribute, Datum, Entity, IS_SILENT, Name, OWN_DATASETS, Store, Time, Transaction};
use weir_contract::{Link, Object};
use weir_core::{Result, clock};
use weir_monitor::{Assessment, Figures, Host, Observed, window_length};
use weir_stream::consumer::{Consumer, Wait};
use weir_stream::{Cursor, Snapshot, Stream};

use crate::{Kind, ROWS_PER_TRANSACTION};

pub const DATA_QUALITY: &str = "dataQuality";
const CALCULATED: &str = "dateCalculated";
const PRODUCER: &str = "weir";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

const GLANCE: Duration = Duration::from_millis(500);
/// Each refresh stays in the entities' history for good, so many entities are refreshed less often than few.
const PAUSE_PER_ENTITY: Duration = Duration::from_secs(2);
/// It works for one part in this many of the time.
const RARITY: u32 = 30;
/// How long a refresh waits for records to stop coming.
const PATIENCE: Duration = Duration::from_secs(15);

/// Where a stream's records go.
#[derive(Debug, Clone, PartialEq)]
pub struct Downstream {
    pub streams: BTreeSet<String>,
    pub pipelines: BTreeSet<String>,
}

pub struct Reflector {
    stream: Arc<Stream>,
    store: Arc<Store>,
    host: Arc<dyn Host>,
    observed: Arc<Observed>,
    downstream: Downstream,
    name: String,
    link: Link,
    kind: Kind,
    /// The part of a series that names its entity.
    part: usize,
    figures: Pace<(Cursor, Cursor, u64)>,
    silence: Pace<u64>,
    /// The state at the last glance, and since when there has been news.
    glanced: Option<((Cursor, Cursor, u64), Instant)>,
}

/// What was last shown, and when it may be shown again.
struct Pace<T> {
    shown: Option<T>,
    next: Instant,
}

impl<T: PartialEq> Pace<T> {
    fn new() -> Self {
        Self { shown: None, next: Instant::now() }
    }

    fn is_due(&self, state: &T) -> bool {
        self.shown.as_ref() != Some(state) && Instant::now() >= self.next
    }

    fn note(&mut self, state: T, start: Instant, pause: Duration) {
        *self = Self { shown: Some(state), next: start + pause.max(start.elapsed() * RARITY) };
    }
}

pub(crate) fn dataset<'a>(stream: &'a str, parts: impl Iterator<Item = &'a str>) -> Name {
    let parts: Vec<_> =
        [stream].into_iter().chain(parts).map(|it| utf8_percent_encode(it, ESCAPED).to_string()).collect();
    format!("{OWN_DATASETS}{}", parts.join(":")).as_str().into()
}

fn time(micros: i64) -> Value {
    Time::from(micros).to_string().into()
}

fn members_of(Figures { times, rows, rejected, latency, statistics, scores, .. }: &Figures) -> Value {
    let scores = json!(scores);
    json!({
        "accuracy": scores["accuracy"],
        "completeness": scores["completeness"],
        "timeliness": latency.map(|seconds| seconds.max(0.0) / 60.0),
        "scores": scores,
        "statistics": statistics,
        "window": {"from": time(times.start), "to": time(times.end)},
        "records": rows,
        "quarantined": rejected,
    })
}

/// JSON-LD has no nulls, so what was not measured is left out.
fn drop_nulls(members: &mut Map<String, Value>) {
    members.retain(|_, value| !value.is_null());
    members.values_mut().filter_map(Value::as_object_mut).for_each(drop_nulls);
}

/// Writes the instances, and `isSilent` as it follows from them and from the entity's others.
pub(crate) fn show(transaction: &mut Transaction, entity: &Entity, mut instances: Vec<Attribute>) -> Result<()> {
    let others =
        entity.attributes.iter().filter(|old| old.shows_quality() && !instances.iter().any(|it| it.has_place_of(old)));
    let silences =
        others.chain(&instances).filter(|it| !it.is_deleted()).map(|it| it.value.to_json()[IS_SILENT] == true);
    let (is_silent, old) = (silences.max().map(Datum::Bool), entity.attribute(IS_SILENT));
    if is_silent.as_ref() != old.map(|old| &old.value) {
        let new = is_silent.map(|value| Attribute::succeeding(None, IS_SILENT, value, None));
        instances.extend(new.or(old.map(Attribute::tombstone)));
    }
    transaction.update(entity, instances.into())
}

impl Reflector {
    pub fn of(
        stream: &Arc<Stream>,
        store: &Arc<Store>,
        host: Arc<dyn Host>,
        observed: Arc<Observed>,
        downstream: Downstream,
    ) -> Option<Self> {
        let definition = stream.definition();
        let (object, stream, store) = (&definition.gate.object, stream.clone(), store.clone());
        let (link, name) = (object.series_link()?.clone(), object.name.clone());
        let part = object.series_columns().iter().position(|column| object.properties[*column].name == link.id)?;
        let (kind, figures, silence) = (Kind::of(&link), Pace::new(), Pace::new());
        Some(Self {
            stream,
            store,
            host,
            observed,
            downstream,
            name,
            link,
            kind,
            part,
            figures,
            silence,
            glanced: None,
        })
    }

    /// Takes off every entity what was shown of the stream.
    pub async fn withdraw(store: &Arc<Store>, stream: &Object) -> Result<()> {
        let own = |entity: &Entity| {
            let is_own = |it: &&Attribute| it.shows_quality() && it.value.to_json()["stream"] == *stream.name;
            entity.attributes.iter().filter(is_own).map(Attribute::tombstone).collect::<Vec<_>>()
        };
        let showing: Vec<_> = store.select(&Selection::default()).filter(|entity| !own(entity).is_empty()).collect();
        for entities in showing.chunks(ROWS_PER_TRANSACTION) {
            let work = |transaction: &mut Transaction| {
                let now: Vec<_> = entities.iter().flat_map(|it| transaction.with_id(&it.id)).collect();
                now.iter().try_for_each(|entity| show(transaction, entity, own(entity)))
            };
            store.write(&PRODUCER.into(), work).await?;
        }
        Ok(())
    }

    /// `None` if the entity shows it already. Figures that the assessment lacks stay as they were.
    fn instance(&self, entity: &Entity, assessment: &Assessment, is_of_silence: bool) -> Option<Attribute> {
        let others = assessment.parts.iter().enumerate().filter(|(part, _)| *part != self.part).map(|(_, it)| &**it);
        let bare = Attribute::succeeding(None, DATA_QUALITY, Datum::Null, None);
        let bare = Attribute { dataset_id: Some(dataset(&self.name, others)), ..bare };
        let old =
            entity.in_place_of(&bare).and_then(|old| old.value.to_json().as_object().cloned()).unwrap_or_default();
        if is_of_silence && (old.get(IS_SILENT) == Some(&Value::Bool(true))) == assessment.is_silent {
            return None;
        }
        let state = json!({
            "stream": self.name,
            IS_SILENT: assessment.is_silent,
            "lastObservedAt": assessment.newest.map(time),
            "lastValues": assessment.last_values.iter().cloned().collect::<Value>(),
            "outlier": {"isOutlier": assessment.is_in_trouble},
            "streams": self.downstream.streams,
            "pipelines": self.downstream.pipelines,
        });
        let mut new = old.clone();
        for members in [state].into_iter().chain(assessment.figures.as_ref().map(members_of)) {
            new.extend(members.as_object().cloned().unwrap_or_default());
        }
        drop_nulls(&mut new);
        (new != old).then(|| {
            new.insert(CALCULATED.to_owned(), time(clock::now_micros() / 1000 * 1000));
            Attribute { value: Datum::from(&Value::Object(new)), ..bare }
        })
    }

    /// With no snapshot, it shows only the changes of silence. Gives how many entities it changed.
    async fn refresh(&self, snapshot: Option<&Snapshot>) -> Result<u32> {
        let mut assessments = tokio::task::block_in_place(|| self.observed.assessments());
        if let Some(snapshot) = snapshot {
            self.observed.add_figures(&*self.host, snapshot, &mut assessments).await?;
        }
        let (producer, mut changed) = (PRODUCER.into(), 0);
        for assessments in assessments.chunks(ROWS_PER_TRANSACTION) {
            // Worked out beforehand, so that other writers wait only for the writing.
            let of_series = |assessment: &Assessment| {
                let entity =
                    self.kind.first(self.store.with_id(&self.link.entity_id(assessment.parts.get(self.part)?)))?;
                Some((entity.id.clone(), self.instance(&entity, assessment, snapshot.is_none())?))
            };
            let instances: Vec<_> = assessments.iter().filter_map(of_series).collect();
            let work = |transaction: &mut Transaction| {
                for (id, instance) in instances {
                    let entity = self.kind.first(transaction.with_id(&id));
                    // One with more series than it has room for shows the first of them.
                    changed +=
                        u32::from(entity.is_some_and(|entity| show(transaction, &entity, vec![instance]).is_ok()));
                }
                Ok(())
            };
            self.store.write(&producer, work).await?;
        }
        Ok(changed)
    }
}

#[async_trait]
impl Consumer for Reflector {
    async fn step(&mut self) -> Result<Wait> {
        let (start, snapshot, silences) = (Instant::now(), self.stream.snapshot(), self.observed.silences());
        let entities = self.store.version_of(&weir_context::Concerns::new([self.kind.short_name()]));
        let state = (snapshot.end(), snapshot.quarantine_end(), entities + silences);
        if self.figures.is_due(&state) {
            let (before, since) = self.glanced.take().map_or((None, start), |(before, since)| (Some(before), since));
            let is_quiet = before.as_ref() == Some(&state) && self.observed.lag(&snapshot).0 == 0;
            if is_quiet || since.elapsed() >= PATIENCE {
                let window = Duration::from_micros(window_length(&snapshot.definition.gate.object) as u64);
                let changed = self.refresh(Some(&snapshot)).await?;
                self.figures.note(state, start, window.min(PAUSE_PER_ENTITY * changed));
                self.silence.shown = Some(silences);
            } else {
                self.glanced = Some((state, since));
            }
        }
        if self.silence.is_due(&silences) {
            self.refresh(None).await?;
            self.silence.note(silences, start, Duration::ZERO);
        }
        Ok(Wait::at_most(GLANCE))
    }

    fn lag(&self) -> u64 {
        0
    }
}
