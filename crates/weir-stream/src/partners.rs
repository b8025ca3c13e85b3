//! What a partner's requests leave behind: a receipt for each, and rejections that are its own.

use std::sync::Arc;

use arrow::array::{AsArray, Int64Array, StringViewArray, TimestampMicrosecondArray};
use arrow::compute::cast;
use arrow::datatypes::TimestampMicrosecondType;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use weir_core::{Context, Result, clock};
use weir_format::{Format, timestamp_type};
use weir_quality::{Gate, Judged, Outcome};
use weir_sql::{SqlEngine, TableProvider, quote_text};
use weir_store::log::Lane;

use crate::columns::*;
use crate::transaction::Transaction;
use crate::{Cursor, Intake, Push, Receipt, Snapshot, compute};

/// Starts the `_producer` of a partner's records. No other token's name has a colon.
pub const PARTNER_MARK: &str = "partner:";
pub const RECEIPTS_SCHEMA: &str = "receipts";

/// A partner's idempotency key, as the index has it. The hash is one that no partner can steer to another's key.
pub(crate) fn own_identity(partner: &str, key: &str) -> u128 {
    let hash = Sha256::new().chain_update(partner).chain_update([0]).chain_update(key).finalize();
    hash.iter().take(16).fold(0, |identity, byte| identity << 8 | u128::from(*byte))
}

/// What makes a reply a receipt that can be fetched again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    pub id: String,
    pub partner: String,
    #[schema(format = DateTime)]
    pub received_at: String,
    /// Of the body, once decompressed. Of several messages, their payloads with a line feed between.
    pub sha256: String,
    pub bytes: u64,
    /// The latest time among the records that were accepted.
    #[schema(format = DateTime)]
    pub newest: Option<String>,
    /// The file that the body is part of.
    pub source: Option<String>,
}

impl Transaction<'_> {
    /// `None` unless a partner sent it.
    pub(crate) fn delivery(&self, body: &[u8], source: Option<&str>, newest: Option<i64>) -> Option<Delivery> {
        Some(Delivery {
            partner: self.partner()?.to_owned(),
            id: hex::encode(rand::random::<[u8; 12]>()),
            received_at: clock::to_rfc3339(self.now),
            sha256: hex::encode(compute(body.len() > 64 << 10, || Sha256::digest(body))),
            bytes: body.len() as u64,
            newest: newest.map(clock::to_rfc3339),
            source: source.map(str::to_owned),
        })
    }

    /// Makes one delivery of the messages that a partner sent together.
    pub(crate) fn acknowledge(&mut self, intake: &Intake, receipt: &mut Receipt, newest: Option<i64>) -> Result<()> {
        if self.partner().is_none() || intake.dry_run || intake.items.is_empty() {
            return Ok(());
        }
        let payloads: Vec<&[u8]> = intake.items.iter().filter_map(|item| Some(&item.payload()?[..])).collect();
        let push = Push::new(payloads.join(&b'\n').into(), Format::Json);
        receipt.delivery = self.delivery(&push.body, intake.connector.as_deref(), newest);
        self.keep_receipts(std::iter::once((&push, &*receipt)))
    }
}

/// The latest time among the accepted ones of these rows.
pub(crate) fn newest(
    gate: &Gate,
    judged: &Judged,
    outcomes: &[Outcome],
    rows: std::ops::Range<usize>,
) -> Result<Option<i64>> {
    let Some(column) = gate.object.time_column() else { return Ok(None) };
    let times = judged.decoded.batch.column(column).slice(rows.start, rows.len());
    let times = cast(&times, &timestamp_type()).context("reading a delivery's times")?;
    let times = times.as_primitive::<TimestampMicrosecondType>().iter().zip(&outcomes[rows]);
    Ok(times.filter_map(|(time, outcome)| time.filter(|_| matches!(outcome, Outcome::Accepted(_)))).max())
}

/// Sets the columns of `receipts.NAME`.
pub(crate) fn set_deliveries(rows: &mut Rows, receipts: &[&Receipt]) {
    let deliveries = || receipts.iter().map(|receipt| receipt.delivery.as_ref());
    let texts = |text: fn(&Delivery) -> Option<&str>| deliveries().map(|it| text(it?)).collect::<StringViewArray>();
    let times = |text: fn(&Delivery) -> Option<&str>| {
        let times = deliveries().map(|it| clock::from_rfc3339(text(it?)?));
        times.collect::<TimestampMicrosecondArray>().with_timezone("UTC")
    };
    let counts = |count: fn(&Receipt) -> u64| Int64Array::from_iter_values(receipts.iter().map(|it| count(it) as i64));
    let [id, partner, received_at, accepted, quarantined, duplicates, sha256, bytes, newest, source] = DELIVERY;
    rows.set(id, texts(|it| Some(&it.id)));
    rows.set(partner, texts(|it| Some(&it.partner)));
    rows.set(received_at, times(|it| Some(&it.received_at)));
    rows.set(accepted, counts(|it| it.accepted));
    rows.set(quarantined, counts(|it| it.quarantined));
    rows.set(duplicates, counts(|it| it.duplicates));
    rows.set(sha256, texts(|it| Some(&it.sha256)));
    rows.set(bytes, counts(|it| it.delivery.as_ref().map_or(0, |it| it.bytes)));
    rows.set(newest, times(|it| it.newest.as_deref()));
    rows.set(source, texts(|it| it.source.as_deref()));
}

/// A record in quarantine, as the one who sent it may see it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Rejected {
    /// As it was sent.
    pub raw: String,
    #[schema(value_type = Vec<Object>)]
    pub reasons: serde_json::Value,
    pub source: Option<String>,
    /// In its request or file, from 1.
    pub row: i64,
    #[schema(format = DateTime)]
    pub received_at: String,
}

impl Snapshot {
    /// `receipts.NAME`.
    pub fn receipts(&self) -> Result<Arc<dyn TableProvider>> {
        self.rows_with(Lane::Receipts, DELIVERY[0], DELIVERY.len())
    }

    pub fn receipts_end(&self) -> Cursor {
        Cursor(self.ends(Lane::Receipts))
    }

    /// Up to about `most` partners' receipts, oldest first, and where to go on from.
    pub async fn receipts_from(&self, from: &Cursor, most: usize) -> Result<(Vec<Receipt>, Cursor)> {
        let (mut batches, mut found, mut to) = (self.read(Lane::Receipts, from), Vec::new(), from.clone());
        while let Some(batch) = batches.try_next().await? {
            for row in (0..batch.num_rows()).filter(|row| text_at(&batch, DELIVERY[0], *row).is_some()) {
                found.push(Receipt::stored(&batch, row)?);
            }
            positions(&batch).into_iter().for_each(|position| to.pass(position));
            if found.len() >= most {
                return Ok((found, to));
            }
        }
        Ok((found, self.receipts_end()))
    }

    /// The latest receipts that meet a condition on `receipts.NAME`.
    pub async fn receipts_where(&self, engine: &SqlEngine, condition: &str, most: usize) -> Result<Vec<Receipt>> {
        let (condition, order) =
            (format!("id is not null and {condition}"), format!("order by {OFFSET} desc limit {most}"));
        let (mut batches, mut found) =
            (self.select(engine, Lane::Receipts, Some(&condition), &order).await?, Vec::new());
        while let Some(batch) = batches.try_next().await.map_err(weir_sql::sql_error)? {
            (0..batch.num_rows()).try_for_each(|row| Receipt::stored(&batch, row).map(|it| found.push(it)))?;
        }
        Ok(found)
    }

    /// The latest of a partner's records that wait in quarantine.
    pub async fn rejected_of(
        &self,
        engine: &SqlEngine,
        partner: &str,
        skip: usize,
        most: usize,
    ) -> Result<Vec<Rejected>> {
        let condition = format!("{PARTNER} = {}", quote_text(partner));
        let order = format!("order by {ARRIVAL} desc limit {most} offset {skip}");
        let (mut batches, mut found) =
            (self.select(engine, Lane::Quarantine, Some(&condition), &order).await?, Vec::new());
        while let Some(batch) = batches.try_next().await.map_err(weir_sql::sql_error)? {
            let number = |name, row| number_at(numbers(&batch, name), row).unwrap_or_default();
            found.extend((0..batch.num_rows()).map(|row| Rejected {
                raw: text_at(&batch, RAW, row).unwrap_or_default().to_owned(),
                reasons: text_at(&batch, REASONS, row).and_then(|it| it.parse().ok()).unwrap_or_default(),
                source: text_at(&batch, SOURCE, row).map(str::to_owned),
                row: number(ROW, row),
                received_at: clock::to_rfc3339(number(ARRIVAL, row)),
            }));
        }
        Ok(found)
    }
}
