//! A request's records, from its bytes to one commit.

use std::sync::Arc;

use arrow::array::{AsArray, StringViewArray};
use bytes::Bytes;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Context, Error, ErrorKind, Position, Result, limits, text};
use weir_format::{FaultKind, Format, Input, Source, SourceOptions};
use weir_quality::{Gate, Judged, Key, Op, Outcome, Reason, Referenced};
use weir_store::log::Lane;
use xxhash_rust::xxh3::xxh3_128;

use crate::columns::{BODY_DIGEST, DIGEST, REPLY, Rows, digests, text_at};
use crate::quarantine::{Refused, atomic_reason};
use crate::transaction::Transaction;
use crate::{Cursor, Definition, Stream, compute};

/// A reply explains this many rejected rows. Quarantine has them all.
const MOST_EXPLAINED: u64 = 100;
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

/// What became of a request's records. The three counts add up to all that it held.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Receipt {
    pub accepted: u64,
    pub quarantined: u64,
    pub duplicates: u64,
    /// The reasons of the first 100 rejected rows.
    pub rejections: Vec<Rejection>,
    /// How many rows each rule rejected.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub causes: Vec<Cause>,
    /// Of the accepted records, those that took the place of an earlier one.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub superseded: u64,
    /// Where a wide table's rows became several records each: the rows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rows: Option<u64>,
    /// Columns that the contract lacks. Their values are kept in `_extra`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undeclared: Vec<String>,
    /// This is the reply to an earlier request with the same idempotency key. Nothing was stored again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub repeated: bool,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rejection {
    /// Counts data rows from 1.
    pub row: u64,
    pub property: Option<String>,
    pub rule: String,
    pub value: Option<String>,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Cause {
    pub property: Option<String>,
    pub rule: String,
    pub rows: u64,
}

impl Cause {
    pub fn add(causes: &mut Vec<Self>, property: &Option<String>, rule: &str, rows: u64) {
        match causes.iter_mut().find(|cause| cause.property == *property && cause.rule == rule) {
            Some(cause) => cause.rows += rows,
            None => causes.push(Self { property: property.clone(), rule: rule.to_owned(), rows }),
        }
    }
}

impl Receipt {
    pub fn received(&self) -> u64 {
        self.accepted + self.quarantined + self.duplicates
    }

    fn explain(&mut self, row: u64, reasons: &[Reason], explained: &mut u64) {
        reasons.iter().for_each(|reason| Cause::add(&mut self.causes, &reason.property, &reason.rule, 1));
        *explained += 1;
        for Reason { property, rule, value, message } in
            reasons.iter().take_while(|_| *explained <= MOST_EXPLAINED).cloned()
        {
            self.rejections.push(Rejection { row, property, rule, value, message });
        }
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
        if push.replace.is_some() && definition.gate.object.key.is_empty() {
            return Err(Error::invalid("a stream with no key has nothing to replace a record by")
                .hint("withdraw the wrong records with `weir retract`, then push the right ones"));
        }
        let is_large = push.body.len() > 16 << 10 || push.format == Format::Parquet;
        let batches = compute(is_large, || judge(&definition.gate, push, referenced))?;
        let mut transaction = self.begin(producer, push.replace.as_deref()).await?;
        if !Arc::ptr_eq(&transaction.definition, definition) {
            return Ok(None);
        }

        let identity = push.idempotency_key.as_ref().map(|key| (xxh3_128(key.as_bytes()), xxh3_128(&push.body)));
        if let Some((key, body)) = identity {
            transaction.prepare(Lane::Receipts, std::iter::once(Key::untimed(key))).await?;
            if let Some(earlier) = transaction.index(Lane::Receipts).holder(Key::untimed(key))? {
                if earlier.content != body {
                    return Err(Error::new(ErrorKind::Conflict, "this Idempotency-Key was used for another body")
                        .hint("send a new key with each new request, and the same one only with a retry"));
                }
                transaction.counts().duplicates = batches.iter().map(|judged| judged.decoded.rows() as u64).sum();
                transaction.end(push.dry_run).await?;
                return self.earlier_receipt(earlier.position).await.map(Some);
            }
        }

        let receipt = transaction.take(batches, push, referenced).await?;
        if let Some((key, body)) = identity {
            let mut rows = Rows::default();
            rows.set(REPLY, StringViewArray::from(vec![serde_json::to_string(&receipt).context("keeping a receipt")?]));
            rows.set(DIGEST, digests([key]));
            rows.set(BODY_DIGEST, digests([body]));
            transaction.append(Lane::Receipts, rows, std::iter::once(0))?;
        }
        transaction.end(push.dry_run).await.map(|()| Some(receipt))
    }

    async fn earlier_receipt(&self, position: Position) -> Result<Receipt> {
        let rows = self.snapshot().read(Lane::Receipts, &Cursor(vec![position.offset()])).try_next().await?;
        let reply = rows.as_ref().and_then(|rows| text_at(rows, REPLY, 0)).unwrap_or_default();
        Ok(Receipt { repeated: true, ..serde_json::from_str(reply).context("reading a receipt")? })
    }
}

fn judge(gate: &Gate, push: &Push, referenced: &[Referenced]) -> Result<Vec<Judged>> {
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
    async fn take(&mut self, batches: Vec<Judged>, push: &Push, referenced: &[Referenced]) -> Result<Receipt> {
        let mut taken = Vec::with_capacity(batches.len());
        for judged in batches {
            let judged = self.settle_folds(judged, referenced)?;
            let first = self.arrive(judged.decoded.rows());
            let outcomes = self.admit(&judged, |row| first + row as i64, push.replace.is_some()).await?;
            taken.push((judged, outcomes, first));
        }
        let is_refused = |outcome: &Outcome| matches!(outcome, Outcome::Rejected | Outcome::Conflict { .. });
        let refuses_all = push.atomic && taken.iter().any(|(_, outcomes, _)| outcomes.iter().any(is_refused));
        if refuses_all {
            self.roll_back();
        }

        let group = refuses_all.then(|| format!("{:032x}", xxh3_128(&push.body)));
        let (gate, mut receipt, mut explained, mut rows_before) =
            (self.definition.gate.clone(), Receipt::default(), 0, push.rows_before);
        for (judged, outcomes, first_arrival) in taken {
            let mut rows = Vec::new();
            for (row, outcome) in outcomes.iter().enumerate() {
                match outcome {
                    Outcome::Accepted(change) if !refuses_all => {
                        receipt.accepted += 1;
                        receipt.superseded += u64::from(change.op == Op::Update);
                    }
                    Outcome::Duplicate { .. } if !refuses_all => receipt.duplicates += 1,
                    _ => rows.push(row),
                }
            }
            let refuse = |(&row, (raw, framing))| {
                let number = rows_before + judged.decoded.source_row(row) as u64 + 1;
                let mut reasons = vec![atomic_reason()];
                if is_refused(&outcomes[row]) {
                    reasons = gate.reasons(&judged, row, outcomes[row]);
                    receipt.explain(number, &reasons, &mut explained);
                }
                Refused { raw, framing, reasons, row: number, arrival: first_arrival + row as i64 }
            };
            let refused: Vec<_> =
                rows.iter().zip(judged.decoded.originals(rows.iter().copied())?).map(refuse).collect();
            receipt.quarantined += refused.len() as u64;
            self.quarantine(refused, push.source.as_deref(), group.as_deref()).await?;
            rows_before += judged.decoded.source_rows as u64;
            for name in judged.decoded.undeclared {
                if receipt.undeclared.len() < MOST_EXPLAINED as usize && !receipt.undeclared.contains(&name) {
                    receipt.undeclared.push(name);
                }
            }
        }
        receipt.rows = Some(rows_before - push.rows_before).filter(|rows| *rows != receipt.received());
        let counts = self.counts();
        (counts.accepted, counts.quarantined, counts.duplicates) =
            (receipt.accepted, receipt.quarantined, receipt.duplicates);
        Ok(receipt)
    }

    /// Commits, unless this is a dry run.
    pub(crate) async fn end(mut self, dry_run: bool) -> Result<()> {
        if dry_run {
            self.roll_back();
        }
        self.commit().await
    }
}
