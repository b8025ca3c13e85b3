//! Simple queries, and the messages of replication. After an error, a connection is of no further use.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use postgres_protocol::message::frontend;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use weir_core::{Context, Error, ErrorKind, Result};

pub(super) const TALKING: &str = "talking to PostgreSQL";
/// PostgreSQL's own limit.
const LONGEST_MESSAGE: usize = 1 << 30;
/// A new slot waits for the transactions that are open, and a query for a migration's lock.
const LONGEST_SILENCE: Duration = Duration::from_secs(600);

/// Each value as text.
pub(super) type Row = Vec<Option<Bytes>>;

trait Socket: AsyncRead + AsyncWrite + Unpin + Send + Sync {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send + Sync> Socket for T {}

pub(super) struct Connection {
    socket: Box<dyn Socket>,
    received: BytesMut,
}

pub(super) async fn within<T>(timeout: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let silence = |_| Error::new(ErrorKind::Unavailable, format!("PostgreSQL was silent for {} s", timeout.as_secs()));
    tokio::time::timeout(timeout, work).await.map_err(silence)?
}

pub(super) fn garbled() -> Error {
    Error::new(ErrorKind::Unavailable, "the server does not speak as PostgreSQL does")
}

pub(super) fn text_at(row: &Row, column: usize) -> Result<&str> {
    row.get(column).and_then(|value| str::from_utf8(value.as_ref()?).ok()).ok_or_else(garbled)
}

fn complaint(fields: &[u8]) -> Error {
    let field = |code| {
        let text = fields.split(|byte| *byte == 0).find_map(|field| field.strip_prefix(&[code]));
        text.map(|text| String::from_utf8_lossy(text).into_owned())
    };
    let said: Vec<_> = [b'M', b'D'].into_iter().filter_map(field).collect();
    Error { hint: field(b'H'), ..Error::new(ErrorKind::Unavailable, format!("PostgreSQL says: {}", said.join(": "))) }
}

impl Connection {
    pub fn over(socket: impl AsyncRead + AsyncWrite + Unpin + Send + Sync + 'static) -> Self {
        Self { socket: Box::new(socket), received: BytesMut::new() }
    }

    pub async fn send(&mut self, write: impl FnOnce(&mut BytesMut) -> std::io::Result<()>) -> Result<()> {
        let mut message = BytesMut::new();
        write(&mut message).or_invalid(TALKING)?;
        self.socket.write_all(&message).await.or_kind(ErrorKind::Unavailable, TALKING)?;
        self.socket.flush().await.or_kind(ErrorKind::Unavailable, TALKING)
    }

    /// A message's tag and body. Nothing is lost if this is dropped while it waits.
    pub async fn receive(&mut self) -> Result<(u8, Bytes)> {
        loop {
            if let Some(&[tag, ref length @ ..]) = self.received.first_chunk::<5>() {
                let length = u32::from_be_bytes(*length) as usize;
                if !(4..=LONGEST_MESSAGE).contains(&length) {
                    return Err(garbled());
                }
                if self.received.len() > length {
                    let body = self.received.split_to(length + 1).freeze().slice(5..);
                    return if tag == b'E' { Err(complaint(&body)) } else { Ok((tag, body)) };
                }
            }
            self.received.reserve(64 << 10);
            let read =
                async { self.socket.read_buf(&mut self.received).await.or_kind(ErrorKind::Unavailable, TALKING) };
            if within(LONGEST_SILENCE, read).await? == 0 {
                return Err(Error::new(ErrorKind::Unavailable, "PostgreSQL closed the connection"));
            }
        }
    }

    pub async fn start(&mut self, sql: &str) -> Result<()> {
        self.send(|out| frontend::query(sql, out)).await
    }

    /// The next row of what was started.
    pub async fn row(&mut self) -> Result<Option<Row>> {
        loop {
            match self.receive().await? {
                (b'Z', _) => return Ok(None),
                (b'D', mut body) => {
                    let count = body.try_get_u16().map_err(|_| garbled())?;
                    let mut value = || match usize::try_from(body.try_get_i32().ok()?) {
                        Ok(length) => (length <= body.len()).then(|| Some(body.split_to(length))),
                        Err(_) => Some(None),
                    };
                    return (0..count).map(|_| value().ok_or_else(garbled)).collect::<Result<_>>().map(Some);
                }
                _ => {}
            }
        }
    }

    pub async fn query(&mut self, sql: &str) -> Result<Vec<Row>> {
        self.start(sql).await?;
        let mut rows = Vec::new();
        while let Some(row) = self.row().await? {
            rows.push(row);
        }
        Ok(rows)
    }

    /// For a query that gives one value, in JSON.
    pub async fn json<T: serde::de::DeserializeOwned>(&mut self, sql: &str) -> Result<Option<T>> {
        let Some(row) = self.query(sql).await?.pop() else { return Ok(None) };
        serde_json::from_str(text_at(&row, 0)?).or_kind(ErrorKind::Unavailable, "reading PostgreSQL's catalog")
    }
}
