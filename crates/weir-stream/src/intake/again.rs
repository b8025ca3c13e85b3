//! Replaying messages, which their source reads and maps anew.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use bytes::Bytes;
use foldhash::HashMap;
use weir_core::{Position, Result};
use weir_quality::{Gate, Referenced};

use super::envelope::Envelope;
use super::judging::{Step, judge_items};
use super::{Accounts, Content, Item, Message, unreadable_reason};
use crate::columns::{ARRIVAL, number_at, numbers, positions};
use crate::push::Taken;
use crate::quarantine::{framings, raw_at};
use crate::replay::{Fate, fate};
use crate::transaction::Transaction;
use crate::{Receipt, Stream, compute};

/// How a message leaves quarantine that is not one record. Its records are counted as received.
pub(crate) const DECODED: &str = "decoded";

#[async_trait]
pub trait Remap: Send + Sync {
    /// What the source would make of the message now. `None` leaves it to be tried as the record that it was.
    async fn remap(
        &self,
        source: Option<&str>,
        message: Message,
        is_unreadable: bool,
        received_at: i64,
    ) -> Option<Vec<Item>>;

    async fn flags(&self) -> Result<Option<Arc<Stream>>>;
}

#[derive(Default)]
pub(crate) struct Remapped {
    /// By their place in quarantine, each with its source.
    items: HashMap<Position, (Option<String>, Vec<Item>)>,
    flags: Option<Arc<Stream>>,
}

impl Remapped {
    pub async fn of(batches: &[RecordBatch], remap: Option<&dyn Remap>, dry_run: bool) -> Result<Self> {
        let (mut remapped, Some(remap)) = (Self::default(), remap) else { return Ok(Self::default()) };
        for stored in batches {
            for (row, (framing, position)) in framings(stored)?.iter().zip(positions(stored)).enumerate() {
                let Some(Envelope { connector, message, is_unreadable, .. }) = Envelope::of(framing) else { continue };
                let message = Message { payload: Bytes::copy_from_slice(raw_at(stored, row)), ..message };
                let arrival = number_at(numbers(stored, ARRIVAL), row).unwrap_or(0);
                let items = remap.remap(connector.as_deref(), message, is_unreadable, arrival).await;
                remapped.items.extend(items.map(|items| (position, (connector, items))));
            }
        }
        let messages = remapped.items.values().flat_map(|(_, items)| items).flat_map(|item| &item.message);
        if !dry_run && messages.into_iter().any(|message| !message.flags.is_empty()) {
            remapped.flags = remap.flags().await?;
        }
        Ok(remapped)
    }

    /// The rows in order, cut where their source changes, and whether each run was mapped anew.
    pub fn runs(&self, stored: &RecordBatch) -> Vec<(RecordBatch, bool)> {
        let sources: Vec<_> = positions(stored).iter().map(|it| self.items.get(it).map(|(source, _)| source)).collect();
        let mut start = 0;
        let cut = |run: &[Option<_>]| {
            start += run.len();
            (stored.slice(start - run.len(), run.len()), run[0].is_some())
        };
        sources.chunk_by(|a, b| a == b).map(cut).collect()
    }
}

impl Transaction<'_> {
    /// Gives each stored row's fate, and what became of the records of those that were `DECODED`.
    pub(crate) async fn take_again(
        &mut self,
        stored: &RecordBatch,
        remapped: &Remapped,
        (gate, referenced): (&Gate, &[Referenced]),
        replace: bool,
    ) -> Result<(Vec<Fate>, Receipt)> {
        let (mut items, mut rows_of_items, mut connector) = (Vec::new(), Vec::new(), None);
        let mut fates: Vec<Fate> = vec![Ok(DECODED); stored.num_rows()];
        for (row, position) in positions(stored).iter().enumerate() {
            let Some((source, own)) = remapped.items.get(position) else { continue };
            // A message is taken whole or not at all, or a second replay would double a part of it.
            match own.iter().find_map(|it| if let Content::Unreadable(why) = &it.content { Some(why) } else { None }) {
                Some(why) => fates[row] = Err(vec![unreadable_reason(why.clone())]),
                None => items.extend(own.iter().cloned()),
            }
            rows_of_items.resize(items.len(), row);
            connector = source.as_deref();
        }
        let steps = compute(true, || judge_items(gate, &items, referenced))?;
        let mut records = vec![0; stored.num_rows()];
        for step in &steps {
            match step {
                Step::Judged(_, owners) => owners.iter().for_each(|item| records[rows_of_items[*item as usize]] += 1),
                Step::Unreadable { item, .. } => records[rows_of_items[*item]] += 1,
            }
        }
        let arrival_of = |item: usize| number_at(numbers(stored, ARRIVAL), rows_of_items[item]).unwrap_or(0);
        let is_whole_message = |item: usize| records[rows_of_items[item]] == 1;

        let mut accounts = Accounts::new(gate, &items);
        for step in steps {
            match step {
                Step::Unreadable { item, why } if is_whole_message(item) => {
                    fates[rows_of_items[item]] = Err(vec![unreadable_reason(why)]);
                }
                Step::Unreadable { item, why } => {
                    let refused = accounts.unreadable(item, why, arrival_of(item), connector);
                    self.quarantine(vec![refused], connector, None).await?;
                }
                Step::Judged(judged, owners) => {
                    let judged = self.settle_folds(*judged, referenced)?;
                    let mut arrivals: Vec<_> = owners.iter().map(|item| arrival_of(*item as usize)).collect();
                    self.yield_to_confirmations(&judged, &mut arrivals).await?;
                    let outcomes = self.admit(&judged, |row| arrivals[row], replace).await?;
                    for (row, item) in owners.iter().enumerate().filter(|(_, item)| is_whole_message(**item as usize)) {
                        fates[rows_of_items[*item as usize]] = fate(gate, &judged, row, outcomes[row]);
                    }
                    let first_arrival = owners.first().map_or(0, |item| arrival_of(*item as usize));
                    let taken = Taken { judged, outcomes, first_arrival };
                    accounts.account(self, &taken, &owners, connector, |item| !is_whole_message(item as usize)).await?;
                    accounts.flag(&taken, &owners, remapped.flags.as_deref()).await?;
                }
            }
        }
        Ok((fates, accounts.finish(self).receipt))
    }
}
