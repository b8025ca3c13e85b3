//! Holds NGSI writes to the contracts of the streams that are bound to their entities.
//!
//! A write is judged while it is made. Its records wait here, and are stored just before its change is.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashSet;
use parking_lot::{Mutex, RwLock};
use weir_context::query::Lookup;
use weir_context::{Change, Entity, Event, Guard, Mark, Op};
use weir_contract::{Link, Object};
use weir_core::{Error, Result, text};
use weir_format::{Format, JoinedBodies, series_names};
use weir_monitor::Host;
use weir_quality::{Gate, Outcome, Reason, Referenced};
use weir_stream::{Push, Receipt};

use crate::binding::Binding;
use crate::copier::{Paths, Row, Seen};
use crate::recording::{Draft, Taking};
use crate::{NGSI, Reached};

const RECORDS_PER_PUSH: usize = 10_000;
const MOST_REASONS: usize = 5;
/// The `_reason` of a record that may take the place of one with its key and time.
const REVISION: &str = "written to its entity";

/// A stream that is bound to entities.
pub struct Bound {
    pub(crate) binding: Binding,
    pub reached: Reached,
    host: Arc<dyn Host>,
    paths: Option<Arc<Paths>>,
    foreign_keys: RwLock<Vec<Referenced>>,
}

struct Waiting {
    bound: Arc<Bound>,
    /// That of its change.
    at: i64,
    producer: Arc<str>,
    json: String,
    taking: Taking,
    context: Option<Row>,
}

#[derive(Default)]
pub struct Gates {
    bound: RwLock<Vec<Arc<Bound>>>,
    accepted: Mutex<Vec<Waiting>>,
    refused: Mutex<Vec<Waiting>>,
    quarantining: tokio::sync::Mutex<()>,
}

impl Bound {
    pub(crate) fn new(binding: Binding, reached: Reached, host: Arc<dyn Host>) -> Self {
        Self {
            paths: Paths::of(binding.object()).map(Arc::new),
            binding,
            reached,
            host,
            foreign_keys: RwLock::default(),
        }
    }

    fn gate(&self) -> &Gate {
        &self.binding.definition.gate
    }

    /// An upsert stream, whose rows each are a thing, as against readings.
    pub fn is_master_data(&self) -> bool {
        self.binding.is_upsert()
    }

    /// Whether its records can change the context that the object's get.
    pub fn gives_context_to(&self, object: &Object) -> bool {
        let Some(context) = object.settings.context.as_ref().filter(|_| object.name != self.gate().object.name) else {
            return false;
        };
        let mut steps = object.context_paths().flat_map(|(_, path)| path.split('.'));
        crate::Kind::of(&context.link).short_name() == self.binding.kind.short_name()
            || steps.any(|step| self.binding.is_declared(step))
    }

    /// The name of the mark that says up to where the records of NGSI writes have their changes in the journal.
    pub(crate) fn mark_name(&self) -> String {
        let Link { entity_type, prefix, .. } = &self.binding.link;
        format!("{NGSI}{} {entity_type} {prefix}", self.binding.definition.id)
    }

    fn referenced(&self, rows: HashSet<Row>) -> Vec<Referenced> {
        let seen = self.paths.clone().map(|paths| Referenced::Entities(Arc::new(Seen { paths, rows })));
        self.foreign_keys.read().iter().cloned().chain(seen).collect()
    }

    /// Gives the record's context, and the reasons to refuse it.
    fn judge(&self, id: &str, json: &str, lookup: Lookup) -> Result<(Option<Row>, Vec<Reason>)> {
        let (gate, mut body) = (self.gate(), JoinedBodies::default());
        body.add(json.as_bytes(), Format::JsonLines)?;
        let (decoded, mut context) = (gate.decoder.decode(body.into())?, None);
        // Otherwise `007` and `7` would be two entities with one row.
        if let Some(Some(read)) =
            series_names(&decoded.batch, &[self.binding.id])?.iter().next().filter(|it| *it != Some(id))
        {
            let (name, id) = (&self.gate().object.name, text::clipped(id));
            return Err(Error::invalid(format!("the contract of `{name}` spells the id `{id}` as `{read}`")));
        }
        if let Some((paths, (column, _))) = self.paths.as_ref().zip(self.binding.reference.as_ref())
            && let Some(Some(id)) = series_names(&decoded.batch, &[*column])?.iter().next()
        {
            let entity = lookup(&paths.link.entity_id(id)).filter(|entity| paths.kind.has(entity));
            context = entity.map(|entity| paths.row(id, &entity, lookup).0);
        }
        let judged = gate.judge(decoded, &self.referenced(context.iter().cloned().collect()))?;
        let row = judged.rejected.iter().position(|is_rejected| *is_rejected);
        Ok((context, row.map(|row| gate.reasons(&judged, row, Outcome::Rejected)).unwrap_or_default()))
    }

    /// `None` if the stream has been deleted.
    async fn push(&self, records: &[&Waiting]) -> Result<Option<Receipt>> {
        let (stream, Waiting { producer, taking, .. }) = (&self.reached.stream, records[0]);
        let lines: String = records.iter().flat_map(|record| [&record.json, "\n"]).collect();
        let binding = &self.binding;
        let revises = binding.is_one_to_one() || !(binding.is_upsert() || binding.object().key.is_empty());
        let replace = (revises && *taking == Taking::Whole).then(|| REVISION.to_owned());
        let push = Push { encoding: Some("utf-8".to_owned()), replace, ..Push::new(lines.into(), Format::JsonLines) };
        let mut referenced =
            self.referenced(records.iter().rev().filter_map(|record| record.context.clone()).collect());
        let (producer, mut definition) = (format!("{NGSI}{producer}"), binding.definition.clone());
        loop {
            match stream.push(&push, &producer, &definition, &referenced).await {
                // They meet a contract that was applied after their writes were judged, as a push would.
                Ok(None) => definition = stream.definition(),
                Err(_) if !self.host.streams().iter().any(|it| Arc::ptr_eq(it, stream)) => return Ok(None),
                outcome => return outcome,
            }
            referenced = self.host.referenced(&definition.gate).await?;
        }
    }

    fn refusal(&self, reasons: &[Reason]) -> Error {
        let (name, reasons) = (&self.binding.object().name, reasons.iter().take(MOST_REASONS));
        let reasons: Vec<_> = reasons.map(|reason| reason.message.as_str()).collect();
        Error::invalid(format!("the contract of `{name}` refuses this: {}", reasons.join("; ")))
            .hint("the record is in that stream's quarantine")
    }
}

/// For each stream, its records in order, in runs that can go as one push.
fn runs(waiting: &[Waiting]) -> Vec<Vec<&Waiting>> {
    let mut sorted: Vec<_> = waiting.iter().collect();
    sorted.sort_by_key(|it| it.bound.binding.definition.id);
    let alike =
        sorted.chunk_by(|a, b| Arc::ptr_eq(&a.bound, &b.bound) && (&a.producer, a.taking) == (&b.producer, b.taking));
    alike.flat_map(|run| run.chunks(RECORDS_PER_PUSH)).map(<[_]>::to_vec).collect()
}

impl Gates {
    pub fn set(&self, bound: Vec<Arc<Bound>>) {
        *self.bound.write() = bound;
    }

    pub fn is_empty(&self) -> bool {
        self.bound.read().is_empty()
    }

    /// Before each request: learns what foreign keys may take, since a write cannot wait for that.
    pub async fn refresh(&self) -> Result<()> {
        let has_keys = |bound: &&Arc<Bound>| !bound.gate().foreign_keys.is_empty();
        let with_keys: Vec<_> = self.bound.read().iter().filter(has_keys).cloned().collect();
        for bound in with_keys {
            let mut referenced = bound.host.referenced(bound.gate()).await?;
            referenced.truncate(bound.gate().foreign_keys.len());
            *bound.foreign_keys.write() = referenced;
        }
        Ok(())
    }

    /// Stores the records of the changes that were made at these times. Earlier ones are of changes that failed.
    pub async fn store(&self, times: RangeInclusive<i64>) -> Result<Vec<Mark>> {
        let mut due: Vec<_> = self.accepted.lock().extract_if(.., |it| it.at <= *times.end()).collect();
        due.retain(|it| times.contains(&it.at));
        let mut marks = Vec::new();
        for run in runs(&due) {
            let (bound, from) = (&run[0].bound, run[0].bound.reached.cursor());
            let Some(receipt) = bound.push(&run).await? else { continue };
            let end = bound.reached.stream.snapshot().end();
            // Nothing else has come, so no request need wait for the follower to find that out.
            if from.distance_to(&end) == receipt.accepted {
                bound.reached.advance(&end);
            }
            marks.push((bound.mark_name(), end.to_string()));
        }
        Ok(marks)
    }

    /// Returns once all records that were refused so far are in quarantine.
    pub async fn quarantine(&self) -> Result<()> {
        let _alone = self.quarantining.lock().await;
        let refused = std::mem::take(&mut *self.refused.lock());
        for run in runs(&refused) {
            run[0].bound.push(&run).await?;
        }
        Ok(())
    }
}

impl Guard for Gates {
    fn keeps_time(&self, entity: &Entity) -> bool {
        self.bound.read().iter().any(|it| it.binding.time.is_some() && it.binding.kind.has(entity))
    }

    fn prepare(&self, change: &mut Change, before: Option<&Entity>) {
        for Bound { binding, .. } in self.bound.read().iter().map(Arc::as_ref) {
            if binding.kind.is_among(&change.types)
                && change.id.starts_with(&binding.link.prefix)
                && change.op != Op::Amend
            {
                binding.date(change, before);
            }
        }
    }

    fn admit(&self, event: &Event, producer: &Arc<str>, lookup: Lookup) -> Result<usize> {
        let (all, Change { id, types, at, .. }) = (self.bound.read(), event.change);
        let of_type = || all.iter().filter(|it| it.binding.kind.is_among(types));
        let own = || of_type().filter_map(|bound| Some((bound, id.strip_prefix(&bound.binding.link.prefix)?)));
        if let Some(Binding { link, .. }) = of_type().next().map(|it| &it.binding)
            && own().next().is_none()
            && event.after.is_some()
        {
            return Err(Error::invalid(format!("the id of a {} must start with `{}`", link.entity_type, link.prefix)));
        }
        let (mut accepted, mut refusal, mut bytes) = (Vec::new(), None, 0);
        for (bound, id) in own() {
            let is_twin = |it: Arc<Entity>| it.serial != event.change.serial && bound.binding.kind.has(&it);
            if event.change.op == Op::Create && lookup(&event.change.id).is_some_and(is_twin) {
                let message = format!(
                    "`{}` is bound to a stream, and has this id in another service path",
                    bound.binding.link.entity_type
                );
                return Err(Error::invalid(message));
            }
            bound.binding.check_units(event.change)?;
            for Draft { json, taking } in bound.binding.drafts(id, event) {
                let (context, reasons) = bound.judge(id, &json, lookup)?;
                bytes += json.len();
                let waiting =
                    Waiting { bound: bound.clone(), at: *at, producer: producer.clone(), json, taking, context };
                if reasons.is_empty() {
                    accepted.extend((taking != Taking::Nothing).then_some(waiting));
                } else {
                    refusal.get_or_insert_with(|| bound.refusal(&reasons));
                    self.refused.lock().push(Waiting { taking: Taking::Part, ..waiting });
                }
            }
        }
        refusal.map_or(Ok(()), Err)?;
        self.accepted.lock().extend(accepted);
        Ok(bytes)
    }
}
