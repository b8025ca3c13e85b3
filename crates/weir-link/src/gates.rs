//! Holds NGSI writes to the contracts of the streams that are bound to their entities.
//!
//! A write is judged while it is made. Its records wait here, and are stored just before its change is.

use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use weir_context::query::Lookup;
use weir_context::{Change, Entity, Event, Guard, Mark, Op};
use weir_core::{Error, ErrorKind, Result};
use weir_format::{Format, JoinedBodies, series_names};
use weir_quality::{Gate, Outcome, Reason, Referenced};
use weir_stream::{Push, Receipt};

use crate::binding::Binding;
use crate::copier::{Paths, Row, Seen};
use crate::{NGSI, Reached};

const RECORDS_PER_PUSH: usize = 10_000;
const MOST_REASONS: usize = 5;
/// The `_reason` of a record that may take the place of one with its key and time.
const REVISION: &str = "written to its entity";

/// A stream that is bound to entities.
pub struct Bound {
    pub(crate) binding: Binding,
    pub(crate) reached: Reached,
    paths: Option<Arc<Paths>>,
    foreign_keys: RwLock<Vec<Referenced>>,
}

/// With the value that names its entity.
type Context = (String, Row);

struct Waiting {
    bound: Arc<Bound>,
    /// That of its change.
    at: i64,
    producer: Arc<str>,
    json: String,
    context: Option<Context>,
}

#[derive(Default)]
pub struct Gates {
    bound: RwLock<Vec<Arc<Bound>>>,
    accepted: Mutex<Vec<Waiting>>,
    refused: Mutex<Vec<Waiting>>,
    quarantining: tokio::sync::Mutex<()>,
}

impl Bound {
    pub(crate) fn new(binding: Binding, reached: Reached) -> Self {
        Self { paths: Paths::of(binding.object()).map(Arc::new), binding, reached, foreign_keys: RwLock::default() }
    }

    pub fn gate(&self) -> &Gate {
        &self.binding.definition.gate
    }

    /// What its foreign keys may take from now on.
    pub fn refer_to(&self, mut referenced: Vec<Referenced>) {
        referenced.truncate(self.gate().foreign_keys.len());
        *self.foreign_keys.write() = referenced;
    }

    /// The name of the mark that says up to where the records of NGSI writes have their changes in the journal.
    pub(crate) fn mark_name(&self) -> String {
        format!("{NGSI}{}", self.binding.definition.id)
    }

    fn referenced(&self, rows: HashMap<String, Row>) -> Vec<Referenced> {
        let seen = self.paths.clone().map(|paths| Referenced::Entities(Arc::new(Seen { paths, rows })));
        self.foreign_keys.read().iter().cloned().chain(seen).collect()
    }

    /// Gives the record's context, and the reasons to refuse it.
    fn judge(&self, json: &str, lookup: Lookup) -> Result<(Option<Context>, Vec<Reason>)> {
        let (gate, mut body) = (self.gate(), JoinedBodies::default());
        body.add(json.as_bytes(), Format::JsonLines)?;
        let (decoded, mut context) = (gate.decoder.decode(body.into())?, None);
        if let Some((paths, (column, _))) = self.paths.as_ref().zip(self.binding.reference.as_ref())
            && let Some(Some(id)) = series_names(&decoded.batch, &[*column])?.iter().next()
        {
            let entity = lookup(&paths.link.entity_id(id)).filter(|entity| paths.kind.has(entity));
            context = entity.map(|entity| (id.to_owned(), paths.row(&entity, lookup).0));
        }
        let judged = gate.judge(decoded, &self.referenced(context.iter().cloned().collect()))?;
        let row = judged.rejected.iter().position(|is_rejected| *is_rejected);
        Ok((context, row.map(|row| gate.reasons(&judged, row, Outcome::Rejected)).unwrap_or_default()))
    }

    async fn push(&self, records: &[&Waiting], is_accepted: bool) -> Result<Receipt> {
        let (object, definition) = (self.binding.object(), &self.binding.definition);
        let lines: String = records.iter().flat_map(|record| [&record.json, "\n"]).collect();
        let revises = is_accepted && !self.binding.is_upsert() && !object.key.is_empty();
        let (encoding, replace) = (Some("utf-8".to_owned()), revises.then(|| REVISION.to_owned()));
        let push = Push { encoding, replace, ..Push::new(lines.into(), Format::JsonLines) };
        let referenced = self.referenced(records.iter().filter_map(|record| record.context.clone()).collect());
        let producer = format!("{NGSI}{}", records[0].producer);
        self.reached.stream.push(&push, &producer, definition, &referenced).await?.ok_or_else(|| {
            let message = format!("the contract of `{}` has just changed", object.name);
            Error::new(ErrorKind::Unavailable, message).hint("send the request again")
        })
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
    let alike = sorted.chunk_by(|a, b| Arc::ptr_eq(&a.bound, &b.bound) && a.producer == b.producer);
    alike.flat_map(|run| run.chunks(RECORDS_PER_PUSH)).map(<[_]>::to_vec).collect()
}

impl Gates {
    pub fn set(&self, bound: Vec<Arc<Bound>>) {
        *self.bound.write() = bound;
    }

    pub fn is_empty(&self) -> bool {
        self.bound.read().is_empty()
    }

    pub fn with_foreign_keys(&self) -> Vec<Arc<Bound>> {
        self.bound.read().iter().filter(|bound| !bound.gate().foreign_keys.is_empty()).cloned().collect()
    }

    /// Stores the records of the changes that were made at these times. Earlier ones are of changes that failed.
    pub async fn store(&self, times: RangeInclusive<i64>) -> Result<Vec<Mark>> {
        let mut due: Vec<_> = self.accepted.lock().extract_if(.., |it| it.at <= *times.end()).collect();
        due.retain(|it| times.contains(&it.at));
        let mut marks = Vec::new();
        for run in runs(&due) {
            let (bound, from) = (&run[0].bound, run[0].bound.reached.cursor());
            let receipt = bound.push(&run, true).await?;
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
            run[0].bound.push(&run, false).await?;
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
            for draft in bound.binding.drafts(id, event) {
                let (context, reasons) = bound.judge(&draft.json, lookup)?;
                bytes += draft.json.len();
                let waiting =
                    Waiting { bound: bound.clone(), at: *at, producer: producer.clone(), json: draft.json, context };
                if reasons.is_empty() {
                    accepted.extend(draft.is_kept.then_some(waiting));
                } else {
                    refusal.get_or_insert_with(|| bound.refusal(&reasons));
                    self.refused.lock().push(waiting);
                }
            }
        }
        refusal.map_or(Ok(()), Err)?;
        self.accepted.lock().extend(accepted);
        Ok(bytes)
    }
}
