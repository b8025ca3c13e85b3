//! One connection's packets. Reading and writing go on together, so two peers that both have much to say cannot lock up.

use std::io;

use bytes::BytesMut;
use rmqtt_codec::error::{DecodeError, EncodeError};
use rmqtt_codec::version::{ProtocolVersion, VersionCodec};
use rmqtt_codec::{v3, v5};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadHalf, WriteHalf};
use tokio_util::codec::{Decoder, Encoder};
use v5::{DisconnectReasonCode, Packet, ToReasonCode};

use crate::older;

const READ_BYTES: usize = 8 << 10;

pub trait Socket: AsyncRead + AsyncWrite + Send + Sync + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Sync + Unpin> Socket for T {}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Version {
    V3,
    V5,
}

enum Codec {
    V3(v3::Codec),
    V5(v5::Codec),
}

pub struct Wire {
    reader: ReadHalf<Box<dyn Socket>>,
    writer: WriteHalf<Box<dyn Socket>>,
    codec: Codec,
    incoming: BytesMut,
    outgoing: BytesMut,
    is_flushed: bool,
}

impl Wire {
    /// It takes packets of any size.
    pub fn new(socket: Box<dyn Socket>, version: Version) -> Self {
        let ((reader, writer), (incoming, outgoing)) = (tokio::io::split(socket), Default::default());
        Self { reader, writer, codec: Codec::of(version), incoming, outgoing, is_flushed: true }
    }

    /// In the version that a client's first bytes name.
    pub async fn accept(socket: Box<dyn Socket>) -> io::Result<Self> {
        let mut wire = Self::new(socket, Version::V5);
        loop {
            match VersionCodec.decode(&mut wire.incoming).map_err(io::Error::other)? {
                Some(ProtocolVersion::MQTT3) => return Ok(Self { codec: Codec::of(Version::V3), ..wire }),
                Some(ProtocolVersion::MQTT5) => return Ok(wire),
                None => wire.exchange(true).await?,
            }
        }
    }

    pub fn version(&self) -> Version {
        if matches!(self.codec, Codec::V3(_)) { Version::V3 } else { Version::V5 }
    }

    pub fn limit_incoming(&mut self, packet_bytes: u32) {
        match &mut self.codec {
            Codec::V3(codec) => codec.set_max_size(packet_bytes),
            Codec::V5(codec) => codec.set_max_inbound_size(packet_bytes),
        }
    }

    pub fn limit_outgoing(&mut self, packet_bytes: Option<u32>) {
        if let Some((Codec::V5(codec), bytes)) = Some(&mut self.codec).zip(packet_bytes) {
            codec.set_max_outbound_size(bytes);
        }
    }

    /// The next packet that has arrived whole. The error is what to disconnect with.
    pub fn take(&mut self) -> Result<Option<Packet>, (DisconnectReasonCode, String)> {
        let packet = match &mut self.codec {
            Codec::V3(codec) => codec.decode(&mut self.incoming).map(|it| it.map(|(packet, _)| older::up(packet))),
            Codec::V5(codec) => codec.decode(&mut self.incoming).map(|it| it.map(|(packet, _)| packet)),
        };
        packet.map_err(|error| match error {
            DecodeError::MaxSizeExceeded { size, max } => {
                (DisconnectReasonCode::PacketTooLarge, format!("a packet has {size} bytes, and the limit is {max}"))
            }
            error => (error.to_reason_code(), format!("a packet is malformed: {error}")),
        })
    }

    /// It goes out with the next `exchange` or `flush`.
    pub fn queue(&mut self, packet: impl Into<Packet>) -> Result<(), EncodeError> {
        self.is_flushed = false;
        match &mut self.codec {
            Codec::V3(codec) => older::down(packet.into()).map_or(Ok(()), |it| codec.encode(it, &mut self.outgoing)),
            Codec::V5(codec) => codec.encode(packet.into(), &mut self.outgoing),
        }
    }

    /// Those that have arrived and are not taken, and those that have yet to go out.
    pub fn waiting_bytes(&self) -> (usize, usize) {
        (self.incoming.len(), self.outgoing.len())
    }

    /// Returns when all that was queued is written or, if it `reads`, when some bytes have come. It can be cancelled.
    pub async fn exchange(&mut self, reads: bool) -> io::Result<()> {
        let Self { reader, writer, incoming, outgoing, is_flushed, .. } = self;
        if incoming.is_empty() && incoming.capacity() > 64 * READ_BYTES {
            *incoming = BytesMut::new();
        }
        if incoming.capacity() - incoming.len() < READ_BYTES / 2 {
            incoming.reserve(READ_BYTES);
        }
        let write = async { writer.write_all_buf(outgoing).await.and(writer.flush().await) };
        tokio::select! {
            biased;
            written = write, if !*is_flushed => written.map(|()| *is_flushed = true),
            read = reader.read_buf(incoming), if reads => match read? {
                0 => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the other side closed the connection")),
                _ => Ok(()),
            },
            else => std::future::pending().await,
        }
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        if self.is_flushed { Ok(()) } else { self.exchange(false).await }
    }

    /// Sends what is queued, and reads on until the peer closes too: unread bytes would reset the connection, and
    /// the peer could lose the last packets.
    pub async fn close(mut self) -> io::Result<()> {
        self.flush().await?;
        self.writer.shutdown().await?;
        tokio::io::copy(&mut self.reader, &mut tokio::io::sink()).await.map(drop)
    }
}

impl Codec {
    fn of(version: Version) -> Self {
        match version {
            Version::V3 => Self::V3(v3::Codec::default()),
            Version::V5 => Self::V5(v5::Codec::default()),
        }
    }
}
