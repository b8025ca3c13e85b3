//! The one way in. All that a request changes is gathered here under the writer's lock, and becomes one commit.
//! A transaction that is dropped, for an error or a dry run, leaves no trace.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Int32Array, Int64Array, RecordBatch, StringViewArray, TimestampMicrosecondArray};
use tokio::sync::MutexGuard;
use weir_core::{Error, ErrorKind, Position, Result, clock};
use weir_quality::{Change, Folds, Holder, Judged, Key, Ledger, Op, Outcome, Referenced, partitions};
use weir_store::log::{Commit, Counts, Lane, Part};

use crate::columns::*;
use crate::index::{Index, claims};
use crate::stream::Writer;
use crate::{Definition, Stream};

/// More undeclared names than this are data, not columns.
const MOST_UNDECLARED: usize = 1000;

pub(crate) struct Transaction<'a> {
    stream: &'a Stream,
    pub writer: MutexGuard<'a, Writer>,
    pub definition: Arc<Definition>,
    commit: Commit,
    pub now: i64,
    producer: &'a str,
    /// Whose token sent the records, if it was a partner's.
    pub partner: Option<Arc<str>>,
    /// Why rows are being replaced, withdrawn or discarded.
    reason: Option<&'a str>,
}

impl Stream {
    pub(crate) async fn begin<'a>(&'a self, producer: &'a str, reason: Option<&'a str>) -> Result<Transaction<'a>> {
        self.shared.room().await?;
        let writer = self.writer.lock().await;
        let definition = self.definition();
        if writer.indexes.is_empty() {
            self.state.lock().behind.clone().map_or(Ok(()), Err)?;
            let message =
                format!("`{}` takes no writes: it was deleted, or a change to it failed", definition.gate.object.name);
            return Err(Error::new(ErrorKind::Conflict, message).hint("apply its contract again"));
        }
        let mut commit = Commit::default();
        (commit.header.stream, commit.header.arrival) = (definition.id, writer.arrival);
        let (now, partner) = (clock::now_micros(), producer.strip_prefix(crate::PARTNER_MARK).map(Arc::from));
        Ok(Transaction { stream: self, writer, definition, commit, now, producer, partner, reason })
    }
}

impl Transaction<'_> {
    pub fn partner(&self) -> Option<&str> {
        self.partner.as_deref()
    }

    pub fn counts(&mut self) -> &mut Counts {
        &mut self.commit.header.counts
    }

    pub fn mark(&mut self, consumer: String, mark: String) {
        self.commit.header.marks.insert(consumer, mark);
    }

    pub fn index(&mut self, lane: Lane) -> &mut Index {
        &mut self.writer.indexes[lane as usize]
    }

    pub async fn prepare(&mut self, lane: Lane, keys: impl Iterator<Item = Key>) -> Result<()> {
        let stream = self.stream;
        self.index(lane).prepare(keys, || stream.snapshot()).await
    }

    /// Gives out arrival numbers for `rows` records, and returns the first. They follow the clock, and never repeat.
    pub fn arrive(&mut self, rows: usize) -> i64 {
        let first = self.now.max(self.commit.header.arrival + 1);
        self.commit.header.arrival = first + rows as i64 - 1;
        first
    }

    /// Ends the first stage with what depends on the stream's past and on the sender.
    pub fn settle_folds(&mut self, mut judged: Judged, referenced: &[Referenced]) -> Result<Judged> {
        let gate = &self.definition.gate;
        judged = gate.settle_folds(judged, referenced, &self.writer.folds, &mut self.commit.header.folds)?;
        self.partner().map_or(Ok(()), |partner| gate.hold_to_partner(&mut judged, partner)).map(|()| judged)
    }

    /// Settles each row's keys in order, and adds the accepted rows to the commit.
    pub async fn admit(
        &mut self,
        judged: &Judged,
        arrival: impl Fn(usize) -> i64,
        replace: bool,
    ) -> Result<Vec<Outcome>> {
        let rows = judged.decoded.rows();
        self.prepare(
            Lane::Records,
            (0..rows).filter(|row| !judged.rejected[*row]).flat_map(|row| judged.keys.all(row)),
        )
        .await?;
        crate::compute(rows > 512, || {
            let (gate, shape) = (self.definition.gate.clone(), self.stream.state.lock().shape.clone());
            let layout = &shape.layout;
            let declared = |id: &_| layout.columns.iter().position(|column| column.id == *id && !column.is_retired);
            let columns: Vec<_> = layout.partition_by.iter().filter_map(declared).collect();
            let partitions = partitions(&judged.decoded.batch, &columns, layout.partitions);
            let before = self.index(Lane::Records).ends.clone();
            let mut ledger = Partitioned { index: self.index(Lane::Records), partitions };
            let mut outcomes = Vec::with_capacity(rows);
            for row in 0..rows {
                outcomes.push(gate.admit(judged, row, arrival(row), replace, &mut ledger)?);
            }
            self.add_records(judged, &outcomes, layout.is_upsert.then_some(arrival), &before)?;
            Ok(outcomes)
        })
    }

    fn add_records(
        &mut self,
        judged: &Judged,
        outcomes: &[Outcome],
        arrival: Option<impl Fn(usize) -> i64>,
        before: &[u64],
    ) -> Result<()> {
        let accepted = |outcome: &Outcome| if let Outcome::Accepted(change) = outcome { Some(*change) } else { None };
        let changes: Vec<Change> = outcomes.iter().filter_map(accepted).collect();
        if changes.is_empty() {
            return Ok(());
        }
        let decoded = &judged.decoded;
        let mut rows = Rows::of(&decoded.batch);
        decoded.extra.iter().for_each(|extra| rows.set(EXTRA, extra.clone()));
        decoded.nanos.iter().for_each(|nanos| rows.set(NANOS, nanos.clone()));
        self.definition.gate.warnings(judged).into_iter().for_each(|it| rows.set(WARNINGS, StringViewArray::from(it)));
        arrival.into_iter().for_each(|it| rows.set(ARRIVAL, Int64Array::from_iter_values((0..outcomes.len()).map(it))));
        let mut batch = rows.finish(outcomes.len())?;
        if changes.len() < outcomes.len() {
            batch = keep(&batch, outcomes.iter().map(|outcome| accepted(outcome).is_some()))?;
        }

        let mut rows = Rows::of(&batch);
        if changes.iter().any(|change| change.op != Op::Insert) {
            rows.set(
                OP,
                changes.iter().map(|it| (it.op != Op::Insert).then(|| it.op.name())).collect::<StringViewArray>(),
            );
            rows.set(SUPERSEDES, changes.iter().map(|it| Some(it.supersedes?.0 as i64)).collect::<Int64Array>());
        }
        let (known, header) = (&self.writer.undeclared, &mut self.commit.header);
        for name in decoded.undeclared.iter().filter(|name| !known.contains(*name)) {
            if known.len() + header.undeclared.len() < MOST_UNDECLARED && !header.undeclared.contains(name) {
                header.undeclared.push(name.clone());
            }
        }
        self.add(Lane::Records, rows, &changes.iter().map(|change| change.position).collect::<Vec<_>>(), before)
            .map(drop)
    }

    /// Adds rows that need no gate, each in the partition given, and has the index follow them.
    pub fn append(&mut self, lane: Lane, rows: Rows, partitions: impl Iterator<Item = u16>) -> Result<()> {
        let (gate, before) = (self.definition.gate.clone(), self.index(lane).ends.clone());
        let positions: Vec<_> = partitions.map(|partition| self.index(lane).place(partition)).collect();
        if !positions.is_empty() {
            let batch = self.add(lane, rows, &positions, &before)?;
            let index = self.index(lane);
            ended_by(&batch).into_iter().for_each(|position| index.retire(position));
            claims(lane, &gate, &batch, |key, holder| index.claim(key, holder))?;
        }
        Ok(())
    }

    /// Adds a copy of each stored row that ends it. `rows` has whatever should differ in the copies.
    pub fn supersede(&mut self, lane: Lane, stored: &RecordBatch, mut rows: Rows, ops: StringViewArray) -> Result<()> {
        let ended = positions(stored);
        rows.set(OP, ops);
        rows.set(SUPERSEDES, Int64Array::from_iter_values(ended.iter().map(|position| position.0 as i64)));
        self.append(lane, rows, ended.iter().map(|position| position.partition()))
    }

    /// Those of the stored rows that nothing has ended since they were read.
    pub fn still_alive(&mut self, lane: Lane, stored: &RecordBatch) -> Result<RecordBatch> {
        let index = self.index(lane);
        keep(stored, positions(stored).into_iter().map(|position| index.is_live(position)))
    }

    fn add(&mut self, lane: Lane, mut rows: Rows, positions: &[Position], before: &[u64]) -> Result<RecordBatch> {
        let count = positions.len();
        rows.set(PARTITION, Int32Array::from_iter_values(positions.iter().map(|position| position.partition().into())));
        rows.set(OFFSET, Int64Array::from_iter_values(positions.iter().map(|position| position.offset() as i64)));
        rows.set(INGESTED_AT, TimestampMicrosecondArray::from_value(self.now, count).with_timezone("UTC"));
        rows.set(CONTRACT, repeated(Some(&self.definition.contract.version), count));
        rows.set(PRODUCER, repeated(Some(self.producer), count));
        match self.reason {
            Some(reason) => rows.set(REASON, repeated(Some(reason), count)),
            None => rows.remove(REASON),
        }
        let offsets: Vec<Range<u64>> =
            before.iter().zip(&self.index(lane).ends).map(|(start, end)| *start..*end).collect();
        let rows = rows.finish(count)?;
        self.commit.parts.push(Part { lane, offsets, rows: rows.clone() });
        Ok(rows)
    }

    /// Takes back all that was added, but for the arrival numbers.
    pub fn roll_back(&mut self) {
        self.writer.indexes.iter_mut().for_each(Index::roll_back);
        let header = &mut self.commit.header;
        (header.counts, header.folds, header.undeclared) = (Counts::default(), Folds::new(), Vec::new());
        header.marks.clear();
        self.commit.parts.clear();
    }

    /// Returns once this commit and every earlier one is durable, so a duplicate is never acknowledged before its original.
    pub async fn commit(self) -> Result<()> {
        self.stream.shared.log.wait(self.append_to_log()?).await
    }

    /// Nothing may be acknowledged until the log is durable up to what this returns.
    pub fn append_to_log(mut self) -> Result<weir_core::Lsn> {
        let (stream, commit) = (self.stream, std::mem::take(&mut self.commit));
        let header = commit.header.clone();
        let is_large = commit.parts.iter().any(|part| part.rows.num_rows() > 512);
        let lsn = match commit.parts.is_empty() && header.counts == Counts::default() && header.marks.is_empty() {
            true => *stream.appended.borrow(),
            false => crate::compute(is_large, || stream.append(commit))?,
        };
        self.writer.indexes.iter_mut().for_each(Index::settle);
        self.writer.arrival = header.arrival;
        self.writer.folds.extend(header.folds);
        self.writer.undeclared.extend(header.undeclared);
        Ok(lsn)
    }
}

impl Drop for Transaction<'_> {
    fn drop(&mut self) {
        self.roll_back();
    }
}

struct Partitioned<'a> {
    index: &'a mut Index,
    partitions: Vec<u16>,
}

impl Ledger for Partitioned<'_> {
    #[inline]
    fn holder(&mut self, key: Key) -> Result<Option<Holder>> {
        self.index.holder(key)
    }

    #[inline]
    fn claim(&mut self, key: Key, holder: Holder) {
        self.index.claim(key, holder);
    }

    #[inline]
    fn place(&mut self, row: usize) -> Position {
        self.index.place(self.partitions[row])
    }

    #[inline]
    fn is_live(&self, position: Position) -> bool {
        self.index.is_live(position)
    }

    fn retire(&mut self, position: Position) {
        self.index.retire(position);
    }
}
