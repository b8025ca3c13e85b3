//! In an upsert stream a duplicate stores no row, yet it is the newest word on its key. If an earlier record of that
//! key waits in quarantine, a replay must not put it on top. So while records wait, duplicates leave a confirmation
//! among the receipts: once for each key, until something else is refused.

use weir_contract::Mode;
use weir_core::Result;
use weir_quality::{Judged, Key, Outcome};
use weir_store::log::Lane;

use crate::columns::{BODY_DIGEST, DIGEST, Rows, digests};
use crate::transaction::Transaction;

impl Transaction<'_> {
    pub(crate) async fn confirm(&mut self, judged: &Judged, outcomes: &[Outcome], first_arrival: i64) -> Result<()> {
        if !self.has_confirmations().await? {
            return Ok(());
        }
        let mut confirmed = Vec::new();
        for ((row, outcome), arrival) in outcomes.iter().enumerate().zip(first_arrival..) {
            match (outcome, judged.keys.get(0, row)) {
                (Outcome::Rejected | Outcome::Conflict { .. }, _) => self.writer.last_refusal = arrival,
                (Outcome::Duplicate { .. }, Some(key)) => {
                    let holder = self.index(Lane::Records).holder(key)?;
                    if self.confirmed_at(key)?.max(holder.map_or(0, |it| it.arrival)) < self.writer.last_refusal {
                        confirmed.push((key.digest(), arrival as u128));
                    }
                }
                _ => {}
            }
        }
        let mut rows = Rows::default();
        rows.set(DIGEST, digests(confirmed.iter().map(|(key, _)| *key)));
        rows.set(BODY_DIGEST, digests(confirmed.iter().map(|(_, arrival)| *arrival)));
        self.append(Lane::Receipts, rows, std::iter::repeat_n(0, confirmed.len()))
    }

    /// Makes each record whose key was confirmed after it arrived count as older than any other.
    pub(crate) async fn yield_to_confirmations(&mut self, judged: &Judged, arrivals: &mut [i64]) -> Result<()> {
        if self.has_confirmations().await? {
            for (row, arrival) in arrivals.iter_mut().enumerate() {
                if let Some(key) = judged.keys.get(0, row)
                    && self.confirmed_at(key)? > *arrival
                {
                    *arrival = -1;
                }
            }
        }
        Ok(())
    }

    /// If so, they are ready to be looked up.
    async fn has_confirmations(&mut self) -> Result<bool> {
        if self.definition.gate.keyer.mode != Mode::Upsert {
            return Ok(false);
        }
        self.prepare(Lane::Receipts, std::iter::once(Key::untimed(0))).await.map(|()| true)
    }

    /// The arrival of the duplicate that last confirmed the key, or 0.
    fn confirmed_at(&mut self, key: Key) -> Result<i64> {
        Ok(self.index(Lane::Receipts).holder(Key::untimed(key.digest()))?.map_or(0, |holder| holder.content as i64))
    }
}
