//! What a consumer writes in one step: rows, deletions and its cursor, through the gate, as one commit.

use arrow::array::RecordBatch;
use arrow::buffer::BooleanBuffer;
use weir_core::{Error, ErrorKind, Result};
use weir_format::Framing;
use weir_quality::{Gate, Judged, Reason, Referenced};
use weir_store::log::{Counts, Lane};

use crate::columns::keep;
use crate::push::Taken;
use crate::quarantine::Refused;
use crate::receipt::Draft;
use crate::transaction::Transaction;
use crate::{Receipt, Stream, compute};

/// The `_reason` of changes that come from history, and so must page nobody.
pub const BACKFILL: &str = "backfill";

#[derive(Debug, Default)]
pub struct Write {
    /// Each takes the place of the record that holds its key, in an append stream too. Columns are found by name.
    pub rows: Vec<RecordBatch>,
    /// Rows whose keys are to be ended, before `rows` are written. A key that nothing holds is left alone.
    pub deletes: Vec<RecordBatch>,
    pub failures: Vec<Failure>,
    /// Each consumer's name and how far it has come, which `Snapshot::mark` gives back.
    pub marks: Vec<(String, String)>,
    pub is_backfill: bool,
}

/// A record from which no row could be made. It goes to quarantine.
#[derive(Debug, Clone)]
pub struct Failure {
    pub json: String,
    pub message: String,
}

impl Stream {
    pub async fn write(&self, write: Write, producer: &str, referenced: &[Referenced]) -> Result<Receipt> {
        let definition = self.definition();
        let gate = &definition.gate;
        let is_large = write.rows.iter().chain(&write.deletes).map(RecordBatch::num_rows).sum::<usize>() > 512;
        let judge = |rows: &RecordBatch| gate.judge(gate.decoder.decode(rows.clone().into())?, referenced);
        let rows = compute(is_large, || write.rows.iter().map(judge).collect::<Result<Vec<_>>>())?;
        let mut deletes = write.deletes;
        // The record that a refused row was to replace no longer holds.
        for (judged, batch) in rows.iter().zip(&write.rows).filter(|(judged, _)| judged.rejected.contains(&true)) {
            deletes.push(keep(batch, judged.rejected.iter().copied())?);
        }

        let mut transaction = self.begin(producer, write.is_backfill.then_some(BACKFILL)).await?;
        if !std::sync::Arc::ptr_eq(&transaction.definition, &definition) {
            return Err(Error::new(ErrorKind::Conflict, format!("the contract of `{}` changed", gate.object.name)));
        }
        let mut draft = Draft::default();
        for batch in deletes.iter().filter(|_| !gate.object.key.is_empty()) {
            let judged = transaction.deletion(gate, batch).await?;
            transaction.take_over(judged, &mut draft).await?;
        }
        for judged in rows {
            transaction.take_over(judged, &mut draft).await?;
        }
        let arrival = transaction.arrive(write.failures.len());
        let refused = |(Failure { json, message }, arrival)| Refused {
            raw: json.into(),
            framing: Framing::default(),
            reasons: vec![Reason { property: None, rule: "expression".to_owned(), value: None, message }],
            row: 1,
            copy: 0,
            series: None,
            time: None,
            arrival,
        };
        draft.receipt.quarantined += write.failures.len() as u64;
        transaction.quarantine(write.failures.into_iter().zip(arrival..).map(refused).collect(), None, None).await?;

        let receipt @ Receipt { accepted, quarantined, duplicates, .. } = draft.finish();
        *transaction.counts() += Counts { accepted, quarantined, duplicates, ..Counts::default() };
        write.marks.into_iter().for_each(|(consumer, mark)| transaction.mark(consumer, mark));
        transaction.commit().await.map(|()| receipt)
    }
}

impl Transaction<'_> {
    /// Those of the rows whose keys are held, as deletions.
    async fn deletion(&mut self, gate: &Gate, rows: &RecordBatch) -> Result<Judged> {
        let as_deletes = |rows: RecordBatch| {
            let mut decoded = gate.decoder.decode(rows.into())?;
            decoded.deletes = Some(BooleanBuffer::new_set(decoded.rows()));
            // A key is ended whatever else its row has.
            decoded.faults.clear();
            let keys = gate.keyer.keys(&decoded.batch, decoded.extra.as_ref(), decoded.nanos.as_ref())?;
            Ok::<_, Error>(Judged { hits: Vec::new(), rejected: vec![false; decoded.rows()], decoded, keys })
        };
        let all = as_deletes(rows.clone())?;
        let keys = || (0..rows.num_rows()).map(|row| all.keys.get(0, row));
        self.prepare(Lane::Records, keys().flatten()).await?;
        let index = self.index(Lane::Records);
        let is_held = |key| match key {
            Some(key) => Ok(index.holder(key)?.is_some_and(|holder| index.is_live(holder.position))),
            None => Ok(false),
        };
        as_deletes(keep(rows, keys().map(is_held).collect::<Result<Vec<_>>>()?)?)
    }

    async fn take_over(&mut self, judged: Judged, draft: &mut Draft) -> Result<()> {
        let rows = judged.decoded.rows();
        let first_arrival = self.arrive(rows);
        let outcomes = self.admit(&judged, |row| first_arrival + row as i64, true).await?;
        let refused =
            Taken { judged, outcomes, first_arrival }.account(&self.definition.gate, 0..rows, 0, false, draft);
        self.quarantine(refused?, None, None).await
    }
}
