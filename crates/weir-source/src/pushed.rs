//! A message that holds what a push would.

use std::io::Read;

use bytes::Bytes;
use weir_core::{Context, Error, Result, limits};
use weir_format::{Compression, Format};
use weir_stream::{Content, Item, Message};

/// Its format is that of the header `content-type`, or else the one that its first bytes show.
pub fn as_pushed(message: Message) -> Item {
    let content = content_of(&message).unwrap_or_else(|error| Content::Unreadable(error.message));
    Item { content, message: Some(message.into()) }
}

fn content_of(message: &Message) -> Result<Content> {
    let body = match message.payload[..] {
        [0x1f, 0x8b, ..] => expanded(&message.payload, Compression::Gzip)?,
        [0x28, 0xb5, 0x2f, 0xfd, ..] => expanded(&message.payload, Compression::Zstd)?,
        _ => message.payload.clone(),
    };
    let mut content_type = message.header("content-type").unwrap_or_default().split(';').map(str::trim);
    let named = content_type.next().and_then(|it| Format::of_media_type(it).ok());
    let format = named.unwrap_or(match body.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&body).trim_ascii_start() {
        [] | [b'{' | b'[', ..] => Format::Json,
        [b'P', b'A', b'R', b'1', ..] => Format::Parquet,
        _ => Format::Csv,
    });
    let charset =
        content_type.filter_map(|it| it.split_once('=')).find(|(name, _)| name.eq_ignore_ascii_case("charset"));
    Ok(Content::of_body(body, format, charset.map(|(_, label)| label.trim_matches('"').to_owned())))
}

fn expanded(compressed: &[u8], compression: Compression) -> Result<Bytes> {
    let mut body = Vec::new();
    let read = compression.reader(compressed)?.take(limits::RECORD_BYTES as u64 + 1).read_to_end(&mut body);
    match read.or_invalid("cannot decompress it")? > limits::RECORD_BYTES {
        true => Err(Error::invalid(format!("it expands beyond {} MiB", limits::RECORD_BYTES >> 20))),
        false => Ok(body.into()),
    }
}
