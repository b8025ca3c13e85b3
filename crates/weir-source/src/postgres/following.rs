//! Reads the slot. A transaction that is larger than a batch is stored in parts, and none of its changes twice.

use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use futures::FutureExt;
use pg_walstream::{
    LogicalReplicationMessage as Logged, LogicalReplicationParser, format_lsn, parse_keepalive_message,
};
use postgres_protocol::escape::escape_identifier;
use postgres_protocol::message::frontend::CopyData;
use weir_core::{Context, Error, ErrorKind, Result, clock};

use super::changes::Change;
use super::mirror::Present;
use super::snapshot::{MOST_BYTES, MOST_CHANGES};
use super::values::{self, Field};
use super::wire::{Connection, garbled, within};
use super::{Capture, Cursor};

const READING: &str = "reading PostgreSQL's log";
/// How often the table is looked at, and an idle slot is moved on.
const REVIEW_EVERY: Duration = Duration::from_secs(3);
const LONGEST_SILENCE: Duration = Duration::from_secs(90);
/// A message of the log follows its tag, two positions and a time.
const HEADER_BYTES: usize = 25;
const MICROS_TO_2000: i64 = 946_684_800_000_000;
/// Their unchanged values are not known yet, and may be large.
const MOST_LACKING: usize = 500;

struct Follower<'a, 'b> {
    capture: &'a mut Capture<'b>,
    replication: Connection,
    parser: LogicalReplicationParser,
    table_id: u32,
    fields: Vec<Field>,
    /// How far the log has been read, and how far it is stored.
    read: Cursor,
    stored: Cursor,
    /// The transaction being read: where its commit is, and how many of its changes have come.
    open: Option<(u64, u64)>,
    changes: Vec<Change>,
    bytes: usize,
    lacking: usize,
    /// Where the log stood when the table was found to need a new snapshot.
    last_wanted: Option<u64>,
}

impl Capture<'_> {
    /// Returns when the table must be copied again.
    pub async fn follow(&mut self, mut replication: Connection, cursor: Cursor) -> Result<()> {
        let table_id = self.describe().await?.id;
        let publication = escape_identifier(self.publication()).replace('\'', "''");
        let options = format!("proto_version '1', publication_names '{publication}'");
        let from = format_lsn(cursor.lsn);
        replication.start(&format!("START_REPLICATION SLOT {} LOGICAL {from} ({options})", self.own_name)).await?;
        while replication.receive().await?.0 != b'W' {}
        self.inlet.connected();
        let (parser, read) = (LogicalReplicationParser::with_protocol_version(1), cursor.clone());
        let (fields, open, changes, bytes, lacking, last_wanted) = Default::default();
        let (capture, stored) = (self, cursor);
        let follower = Follower {
            capture,
            replication,
            parser,
            table_id,
            fields,
            read,
            stored,
            open,
            changes,
            bytes,
            lacking,
            last_wanted,
        };
        follower.run().await
    }
}

impl Follower<'_, '_> {
    async fn run(mut self) -> Result<()> {
        let (mut next_review, mut heard_at) = (Instant::now(), Instant::now());
        while self.last_wanted.is_none_or(|last| self.read.lsn < last) {
            let received = match self.replication.receive().now_or_never() {
                Some(received) => Some(received),
                // Nothing more is there, so this is the time to store whole transactions.
                None if !self.changes.is_empty() && self.open.is_none() => self.store().await.map(|()| None)?,
                None => tokio::time::timeout_at(next_review.into(), self.replication.receive()).await.ok(),
            };
            if let Some(received) = received {
                self.take(received?).await?;
                heard_at = Instant::now();
            } else if heard_at.elapsed() > LONGEST_SILENCE {
                return Err(Error::new(ErrorKind::Unavailable, "PostgreSQL has stopped sending its log"));
            }
            if Instant::now() >= next_review {
                self.review().await?;
                next_review = Instant::now() + REVIEW_EVERY;
            }
        }
        self.store().await
    }

    async fn take(&mut self, (tag, body): (u8, Bytes)) -> Result<()> {
        match (tag, body.first()) {
            (b'd', Some(b'w')) if body.len() > HEADER_BYTES => {
                let parsed = self.parser.parse_wal_message_bytes(body.slice(HEADER_BYTES..));
                self.take_logged(parsed.or_kind(ErrorKind::Unavailable, READING)?.message).await
            }
            (b'd', Some(b'k')) => {
                let keepalive = parse_keepalive_message(&body).or_kind(ErrorKind::Unavailable, READING)?;
                // All that was committed before this has been sent, so a table that is idle holds nothing back.
                if self.open.is_none() {
                    self.read.lsn = self.read.lsn.max(keepalive.wal_end);
                }
                if keepalive.reply_requested { self.store().await } else { Ok(()) }
            }
            (b'd', _) => Err(garbled()),
            (b'c' | b'C', _) => Err(Error::new(ErrorKind::Unavailable, "PostgreSQL is shutting down")),
            _ => Ok(()),
        }
    }

    async fn take_logged(&mut self, logged: Logged) -> Result<()> {
        let change = match logged {
            Logged::Begin { final_lsn, .. } => {
                self.open = Some((final_lsn, 0));
                return Ok(());
            }
            Logged::Commit { end_lsn, .. } => {
                (self.open, self.read.lsn, self.read.partial) = (None, end_lsn, None);
                return Ok(());
            }
            Logged::Relation { relation_id, columns, .. } if relation_id == self.table_id => {
                let columns: Vec<_> = columns.iter().map(|column| (&*column.name, column.type_id)).collect();
                let definition = self.capture.inlet.definition()?;
                self.fields = values::fields(&mut self.capture.queries, &columns, &definition.gate.object).await?;
                return Ok(());
            }
            Logged::Insert { relation_id, tuple } if relation_id == self.table_id => {
                Some(Change::of_tuples(&self.fields, None, &tuple))
            }
            Logged::Update { relation_id, old_tuple, new_tuple, .. } if relation_id == self.table_id => {
                Some(Change::of_tuples(&self.fields, old_tuple.as_ref(), &new_tuple))
            }
            Logged::Delete { relation_id, old_tuple, .. } if relation_id == self.table_id => {
                Some(Change::deletion(&self.fields, &old_tuple))
            }
            Logged::Truncate { relation_ids, .. } if relation_ids.contains(&self.table_id) => None,
            _ => return Ok(()),
        };
        let (commit, count) = self.open.ok_or_else(garbled)?;
        self.open = Some((commit, count + 1));
        if self.stored.partial.is_some_and(|(partly_stored, done)| partly_stored == commit && count < done) {
            return Ok(());
        }
        let is_truncate = change.is_none();
        if let Some(change) = change {
            self.bytes += change.bytes();
            self.lacking += usize::from(change.lacks_values());
            self.changes.push(change);
        } else {
            self.store().await?;
            Present::default().withdraw_others(self.capture.inlet, "the table was truncated").await?;
        }
        self.read.partial = self.open;
        let is_full = self.changes.len() >= MOST_CHANGES || self.bytes >= MOST_BYTES || self.lacking >= MOST_LACKING;
        if is_full || is_truncate { self.store().await } else { Ok(()) }
    }

    /// Stores what has been read, and only then confirms it.
    async fn store(&mut self) -> Result<()> {
        if self.read != self.stored {
            self.capture.store(std::mem::take(&mut self.changes), &mut self.read).await?;
            (self.stored, self.bytes, self.lacking) = (self.read.clone(), 0, 0);
        }
        self.confirm(false).await
    }

    async fn confirm(&mut self, wants_reply: bool) -> Result<()> {
        let mut status = vec![b'r'];
        // As written, flushed and applied.
        (0..3).for_each(|_| status.put_u64(self.stored.lsn));
        status.put_i64(clock::now_micros() - MICROS_TO_2000);
        status.push(wants_reply.into());
        self.replication.send(|out| CopyData::new(&status[..]).map(|message| message.write(out))).await
    }

    async fn review(&mut self) -> Result<()> {
        let table = within(LONGEST_SILENCE, self.capture.describe()).await?;
        if table.identity != self.read.identity || table.was_rewritten_since(&self.read) {
            // The changes up to now are read first, so that history has them.
            self.last_wanted.get_or_insert(table.wal_end);
        } else if self.last_wanted.is_none() {
            (self.read.columns, self.read.facts) = (table.columns, table.facts);
        }
        self.store().await?;
        self.capture.inlet.set_lag(table.wal_end.saturating_sub(self.stored.lsn));
        self.confirm(true).await
    }
}
