//! One client's socket: messages in and out, each within its limits, and errors as PostgreSQL words them.

use std::future::poll_fn;
use std::task::Poll;
use std::time::Duration;

use futures::{SinkExt, StreamExt};
use pgwire::error::ErrorInfo;
use pgwire::messages::{PgWireBackendMessage as Reply, PgWireFrontendMessage as Request};
use pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec, negotiate_tls};
use tokio::net::TcpStream;
use tokio_util::codec::Framed;
use weir_core::{Context, Error, ErrorKind, Result};

const MOST_MESSAGE_BYTES: usize = 16 << 20;
/// Rows gather in the socket's buffer until it holds this much.
const SEND_BYTES: usize = 128 << 10;

pub(crate) struct Wire {
    pub socket: Framed<MaybeTls, PgWireMessageServerCodec<()>>,
    pub patience: Duration,
}

/// An error with its SQLSTATE.
pub(crate) struct Refusal {
    pub code: &'static str,
    pub error: Error,
}

pub(crate) const CANCELLED: &str = "57014";
pub(crate) const NOT_SUPPORTED: &str = "0A000";
/// After this, nothing more can be said to the client.
pub(crate) const CONNECTION_LOST: &str = "08006";

impl Refusal {
    pub fn new(code: &'static str, message: impl Into<String>) -> Self {
        Self { code, error: Error::invalid(message) }
    }

    pub fn hint(self, hint: &str) -> Self {
        Self { error: self.error.hint(hint), ..self }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let code = match error.kind {
            ErrorKind::Invalid if error.message.starts_with("there is no table") => "42P01",
            ErrorKind::Invalid | ErrorKind::Contract | ErrorKind::Conflict | ErrorKind::UnsupportedFormat => "42000",
            ErrorKind::NotFound => "42704",
            ErrorKind::Unauthenticated => "28P01",
            ErrorKind::Forbidden => "42501",
            ErrorKind::TooLarge => "54000",
            ErrorKind::Overloaded => "53000",
            ErrorKind::DiskFull => "53100",
            ErrorKind::Unavailable => "58000",
            ErrorKind::Damaged => "XX001",
            ErrorKind::Internal => "XX000",
        };
        Self { code, error }
    }
}

impl Wire {
    pub async fn open(socket: TcpStream, patience: Duration) -> Result<Self> {
        let opened = tokio::time::timeout(patience, negotiate_tls(socket, None)).await.context("greeting a client")?;
        let mut socket = opened.context("greeting a client")?.ok_or_else(|| Error::invalid("the client wants TLS"))?;
        socket.set_backpressure_boundary(usize::MAX);
        Ok(Self { socket, patience })
    }

    pub async fn receive(&mut self) -> Result<Request, Refusal> {
        poll_fn(|context| match self.socket.poll_next_unpin(context) {
            Poll::Pending if self.socket.read_buffer().len() > MOST_MESSAGE_BYTES => {
                Poll::Ready(Err(Refusal::new("54000", "a message may have 16 MiB at most")))
            }
            Poll::Pending => Poll::Pending,
            Poll::Ready(None) => Poll::Ready(Ok(Request::Terminate(Default::default()))),
            Poll::Ready(Some(request)) => {
                Poll::Ready(request.map_err(|error| Refusal::new("08P01", error.to_string())))
            }
        })
        .await
    }

    /// For a client that holds something while it is silent.
    pub async fn receive_soon(&mut self) -> Result<Request, Refusal> {
        let patience = self.patience;
        let overdue = |_| Refusal::new("57P05", format!("the client was silent for {patience:?}"));
        tokio::time::timeout(patience, self.receive()).await.map_err(overdue)?
    }

    /// Resolves once the client has closed its end, unless it has more to say first.
    pub async fn hung_up(&self) {
        match self.socket.get_ref() {
            MaybeTls::Plain(socket) if !socket.peek(&mut [0]).await.is_ok_and(|bytes| bytes > 0) => {}
            _ => std::future::pending().await,
        }
    }

    pub async fn put(&mut self, reply: Reply) -> Result<(), Refusal> {
        self.socket.start_send_unpin(reply).map_err(lost)?;
        self.send_if_full().await
    }

    pub async fn send_if_full(&mut self) -> Result<(), Refusal> {
        if self.socket.write_buffer().len() < SEND_BYTES { Ok(()) } else { self.send().await }
    }

    pub async fn send(&mut self) -> Result<(), Refusal> {
        tokio::time::timeout(self.patience, self.socket.flush()).await.map_err(lost)?.map_err(lost)
    }

    pub async fn refuse(&mut self, severity: &str, Refusal { code, error }: &Refusal) -> Result<(), Refusal> {
        // The protocol ends its strings with a zero byte.
        let printable = |text: &str| text.replace('\0', "\u{FFFD}");
        let mut info = ErrorInfo::new(severity.to_owned(), (*code).to_owned(), printable(&error.message));
        info.severity_nonlocalized = Some(severity.to_owned());
        info.hint = error.hint.as_deref().filter(|hint| !hint.is_empty()).map(printable);
        self.put(Reply::ErrorResponse(info.into())).await?;
        self.send().await
    }
}

pub(crate) fn lost(cause: impl ToString) -> Refusal {
    Refusal::new(CONNECTION_LOST, cause.to_string())
}
