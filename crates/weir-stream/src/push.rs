//! A request's records, from its bytes to one commit.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray};
use bytes::Bytes;
use futures::TryStreamExt;
use serde::de::IgnoredAny;
use weir_core::{Context, Error, ErrorKind, Position, Result, limits, text};
use weir_format::{FaultKind, Format, Input, Source, SourceOptions};
use weir_quality::{Gate, Holder, Judged, Key, Op, Outcome, Referenced};
use weir_store::log::{Counts, Lane};
use xxhash_rust::xxh3::xxh3_128;

use crate::columns::{BODY_DIGEST, DIGEST, REPLY, Rows, digests};
use crate::partners;
use crate::quarantine::{Refused, Seen, atomic_reason};
use crate::receipt::{Draft, Receipt};
use crate::transaction::Transaction;
use crate::{Cursor, Definition, Stream, compute};

/// Each broken rule is kept with its reason, which takes far more room than the cell that broke it.
const MOST_OFFENCES: usize = 4_000_000;

#[derive(Debug, Clone)]
pub struct Push {
    /// Decompressed.
    pub body: Bytes,
    pub format: Format,
    pub encoding: Option<String>,
    pub atomic: bool,
    /// To let records supersede those that hold their keys: why.
    pub replace: Option<String>,
    pub dry_run: bool,
    pub idempotency_key: Option<String>,
    /// The file that the body is part of, and how many of its rows came before.
    pub source: Option<String>,
    pub rows_before: u64,
}

impl Push {
    /// With no options.
    pub fn new(body: Bytes, format: Format) -> Self {
        let (encoding, replace, idempotency_key, source) = Default::default();
        Self { body, format, encoding, atomic: false, replace, dry_run: false, idempotency_key, source, rows_before: 0 }
    }
}

impl Stream {
    /// `None` if the stream no longer follows `definition`; then nothing was done, and the caller tries again.
    pub async fn push(
        &self,
        push: &Push,
        producer: &str,
        definition: &Arc<Definition>,
        referenced: &[Referenced],
    ) -> Result<Option<Receipt>> {
        let is_large = push.body.len() > 16 << 10 || push.format == Format::Parquet;
        let batches = compute(is_large, || judge(&definition.gate, push, referenced))?;
        let mut transaction = self.begin(producer, push.replace.as_deref()).await?;
        if !Arc::ptr_eq(&transaction.definition, definition) {
            return Ok(None);
        }

        if let Some(earlier) = transaction.earlier_request(push).await? {
            if earlier.content != xxh3_128(&push.body) {
                return Err(Error::new(ErrorKind::Conflict, "this Idempotency-Key was used for another body")
                    .hint("send a new key with each new request, and the same one only with a retry"));
            }
            transaction.counts().duplicates = batches.iter().map(|judged| judged.decoded.rows() as u64).sum();
            transaction.end(push.dry_run).await?;
            return self.earlier_receipt(earlier.position).await.map(Some);
        }
        let receipt = transaction.take(batches, &[(push, usize::MAX)], referenced).await?.pop();
        transaction.end(push.dry_run).await.map(|()| receipt)
    }

    async fn earlier_receipt(&self, position: Position) -> Result<Receipt> {
        let rows = self.snapshot().read(Lane::Receipts, &Cursor(vec![position.offset()])).try_next().await?;
        let rows = rows.ok_or_else(|| Error::internal("a receipt is missing"))?;
        Ok(Receipt { repeated: true, ..Receipt::stored(&rows, 0)? })
    }
}

pub(crate) fn judge(gate: &Gate, push: &Push, referenced: &[Referenced]) -> Result<Vec<Judged>> {
    let too_large = |what: String| {
        Err(Error::new(ErrorKind::TooLarge, format!("the request has {what}"))
            .hint("send it in parts, as `weir push` does"))
    };
    let options = SourceOptions {
        chunk_bytes: 1 << 20,
        encoding: push.encoding.clone(),
        most_expanded_bytes: limits::BODY_BYTES as u64,
        ..SourceOptions::new(push.format)
    };
    let most_rows = limits::REQUEST_ROWS.min(limits::REQUEST_CELLS / gate.object.properties.len().max(1));
    let (mut batches, mut rows, mut text_bytes, mut offences, mut too_deep) = (Vec::new(), 0, 0, 0, 0);
    for chunk in Source::open(Input::Memory(push.body.clone()), &options, &gate.decoder)? {
        let decoded = gate.decoder.decode(chunk?)?;
        rows += decoded.rows();
        if rows > most_rows {
            return too_large(format!("more than {}", text::counted(most_rows as u64, "record")));
        }
        let strings = decoded.batch.columns().iter().filter_map(|column| column.as_string_view_opt());
        text_bytes += strings.chain(&decoded.extra).map(|strings| strings.total_buffer_bytes_used()).sum::<usize>();
        if text_bytes > 4 * limits::BODY_BYTES {
            return too_large(format!("text that expands beyond {} MiB", (4 * limits::BODY_BYTES) >> 20));
        }
        too_deep += decoded.faults.iter().filter(|fault| fault.kind == FaultKind::TooDeep).count();
        let judged = gate.judge(decoded, referenced)?;
        offences += judged.hits.iter().map(|(_, hit)| hit.rows().len()).sum::<usize>();
        if offences > MOST_OFFENCES {
            return too_large(format!("more than {}", text::counted(MOST_OFFENCES as u64, "broken rule")));
        }
        batches.push(judged);
    }
    // Among other records, and in a file, one that is too deep costs only itself.
    if too_deep > 0 && too_deep == rows && push.source.is_none() {
        return Err(Error::new(
            ErrorKind::TooLarge,
            format!("the request nests more than {} levels deep", limits::NESTING),
        ));
    }
    Ok(batches)
}

impl Transaction<'_> {
    /// The request's idempotency key. Each partner has keys of its own.
    pub(crate) fn identity(&self, push: &Push) -> Option<u128> {
        let key = push.idempotency_key.as_ref()?;
        Some(self.partner().map_or_else(|| xxh3_128(key.as_bytes()), |partner| partners::own_identity(partner, key)))
    }

    /// The receipt of the request that had this one's idempotency key.
    pub(crate) async fn earlier_request(&mut self, push: &Push) -> Result<Option<Holder>> {
        let Some(key) = self.identity(push).map(Key::untimed) else { return Ok(None) };
        self.prepare(Lane::Receipts, std::iter::once(key)).await?;
        self.index(Lane::Receipts).holder(key)
    }

    /// Takes one request's batches, or one batch of several plain requests, each given with its number of rows.
    pub(crate) async fn take(
        &mut self,
        batches: Vec<Judged>,
        requests: &[(&Push, usize)],
        referenced: &[Referenced],
    ) -> Result<Vec<Receipt>> {
        let Some(&(first_request, _)) = requests.first() else { return Ok(Vec::new()) };
        let mut taken = Vec::with_capacity(batches.len());
        for judged in batches {
            let judged = self.settle_folds(judged, referenced)?;
            let first = self.arrive(judged.decoded.rows());
            let outcomes = self.admit(&judged, |row| first + row as i64, first_request.replace.is_some()).await?;
            self.confirm(&judged, &outcomes, first).await?;
            taken.push(Taken { judged, outcomes, first_arrival: first });
        }
        let refuses_all = first_request.atomic && taken.iter().any(|batch| batch.outcomes.iter().any(is_refused));
        if refuses_all {
            self.roll_back();
        }

        let group = refuses_all.then(|| format!("{:032x}", xxh3_128(&first_request.body)));
        let (mut drafts, mut seen) = (vec![Draft::default(); requests.len()], Seen::default());
        for batch in taken {
            let (mut start, mut refused) = (0, Vec::new());
            for ((push, rows), draft) in requests.iter().zip(&mut drafts) {
                let rows = start..start + (batch.outcomes.len() - start).min(*rows);
                start = rows.end;
                if self.partner().is_some() && !refuses_all {
                    let newest = partners::newest(&self.definition.gate, &batch.judged, &batch.outcomes, rows.clone());
                    draft.newest = draft.newest.max(newest?);
                }
                let is_large = rows.len() > 512;
                let account = || batch.account(&self.definition.gate, rows, push.rows_before, refuses_all, draft);
                let mut own = compute(is_large, account)?;
                if self.definition.gate.keyer.uniques.is_empty() && !refuses_all {
                    seen.tell_apart(&mut own, push.rows_before, requests.len() > 1);
                }
                refused.extend(own);
            }
            self.quarantine(refused, first_request.source.as_deref(), group.as_deref()).await?;
        }
        let finish = |(draft, (push, _)): (Draft, &(&Push, _))| {
            let delivery = self.delivery(&push.body, push.source.as_deref(), draft.newest);
            Receipt { delivery: delivery.filter(|_| !push.dry_run), ..draft.finish() }
        };
        let receipts: Vec<_> = drafts.into_iter().zip(requests).map(finish).collect();
        for &Receipt { accepted, quarantined, duplicates, .. } in &receipts {
            *self.counts() += Counts { accepted, quarantined, duplicates, ..Counts::default() };
        }
        self.keep_receipts(requests.iter().map(|(push, _)| *push).zip(&receipts)).map(|()| receipts)
    }

    pub(crate) fn keep_receipts<'a>(&mut self, replies: impl Iterator<Item = (&'a Push, &'a Receipt)>) -> Result<()> {
        let key = |push, receipt: &Receipt| self.identity(push).or(receipt.delivery.as_ref().map(|_| rand::random()));
        let kept: Vec<_> =
            replies.filter_map(|(push, receipt)| Some((key(push, receipt)?, &push.body, receipt))).collect();
        if kept.is_empty() {
            return Ok(());
        }
        let texts = kept.iter().map(|(.., receipt)| serde_json::to_string(receipt)).collect::<Result<Vec<_>, _>>();
        let mut rows = Rows::default();
        rows.set(REPLY, StringViewArray::from(texts.context("keeping a receipt")?));
        if self.partner().is_some() {
            partners::set_deliveries(&mut rows, &kept.iter().map(|(.., receipt)| *receipt).collect::<Vec<_>>());
        }
        rows.set(DIGEST, digests(kept.iter().map(|(key, ..)| *key)));
        rows.set(BODY_DIGEST, digests(kept.iter().map(|(_, body, _)| xxh3_128(body))));
        self.append(Lane::Receipts, rows, std::iter::repeat_n(0, kept.len()))
    }

    /// Commits, unless this is a dry run.
    pub(crate) async fn end(mut self, dry_run: bool) -> Result<()> {
        if dry_run {
            self.roll_back();
        }
        self.commit().await
    }
}

/// A batch whose keys have been settled.
pub(crate) struct Taken {
    pub judged: Judged,
    pub outcomes: Vec<Outcome>,
    pub first_arrival: i64,
}

fn is_refused(outcome: &Outcome) -> bool {
    matches!(outcome, Outcome::Rejected | Outcome::Conflict { .. })
}

impl Taken {
    /// Counts one request's rows, and gives those that go to quarantine.
    pub fn account(
        &self,
        gate: &Gate,
        rows: Range<usize>,
        rows_before: u64,
        refuses_all: bool,
        draft: &mut Draft,
    ) -> Result<Vec<Refused>> {
        let (decoded, mut turned_away) = (&self.judged.decoded, Vec::new());
        for (row, outcome) in rows.clone().zip(&self.outcomes[rows.clone()]) {
            match outcome {
                Outcome::Accepted(change) if !refuses_all => {
                    draft.receipt.accepted += 1;
                    draft.receipt.superseded += u64::from(change.op == Op::Update);
                }
                Outcome::Duplicate { .. } if !refuses_all => draft.receipt.duplicates += 1,
                _ => turned_away.push(row),
            }
        }
        draft.receipt.quarantined += turned_away.len() as u64;
        let originals =
            if turned_away.is_empty() { Vec::new() } else { decoded.originals(turned_away.iter().copied())? };
        let (series, times) = gate.series_and_times(&self.judged, turned_away.iter().copied())?;
        let refuse = |((row, (raw, framing)), (series, time)): (_, (Option<&str>, _))| {
            let number = rows_before + draft.source_rows + (decoded.source_row(row) - rows.start) as u64 + 1;
            let own = is_refused(&self.outcomes[row]).then(|| gate.reasons(&self.judged, row, self.outcomes[row]));
            let reasons =
                own.inspect(|reasons| draft.explain(number, reasons)).unwrap_or_else(|| vec![atomic_reason()]);
            Refused {
                raw,
                framing,
                reasons,
                row: number,
                copy: if refuses_all { number } else { 0 },
                arrival: self.first_arrival + row as i64,
                series: series.map(str::to_owned),
                time,
            }
        };
        let refused = turned_away.into_iter().zip(originals).zip(series.iter().zip(&times)).map(refuse).collect();

        if rows.len() == decoded.rows() {
            draft.source_rows += decoded.source_rows as u64;
            draft.note_undeclared(decoded.undeclared.iter().cloned());
        } else {
            // The batch's list of names is of all its requests.
            draft.source_rows += rows.len() as u64;
            let extras = decoded.extra.iter().flat_map(|extra| rows.clone().map(|row| extra.value(row)));
            draft.note_undeclared(
                extras.flat_map(serde_json::from_str::<BTreeMap<String, IgnoredAny>>).flat_map(BTreeMap::into_keys),
            );
        }
        Ok(refused)
    }
}
