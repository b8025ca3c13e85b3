use std::sync::Arc;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use serde::Deserialize;
use utoipa::IntoParams;
use weir_core::{Error, limits, text};
use weir_format::Format;
use weir_stream::{Push, Receipt};

use crate::auth::{Caller, Options, StreamName, header_text};
use crate::body::Incoming;
use crate::problem::Answer;
use crate::{ProblemDetails, Server};

/// An option that is misspelt is refused: `atomc=true` must not quietly store half a request.
#[derive(Debug, Default, Deserialize, IntoParams)]
#[serde(default, deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct PushOptions {
    /// If any record is rejected, accept none, and quarantine the request whole.
    atomic: bool,
    /// Let records supersede those that hold their keys. Needs `reason` and the role editor.
    replace: bool,
    /// Kept in history with each replacement.
    reason: Option<String>,
    /// Say what would happen, and store nothing.
    dry_run: bool,
    /// The file that the body is part of, kept with rejected records.
    source: Option<String>,
    /// The file's data rows before this part, so that rows are numbered as in the file.
    rows_before: u32,
}

/// Sends records through the stream's contract. The reply comes once they are on disk.
#[utoipa::path(
    post,
    path = "/api/v1/streams/{stream}/records",
    params(
        ("stream" = String, Path),
        ("Idempotency-Key" = Option<String>, Header, description = "A retry with the same key and body stores nothing again"),
        ("Content-Encoding" = Option<String>, Header, description = "gzip or zstd"),
        PushOptions,
    ),
    request_body(content(
        (Object = "application/json"),
        (String = "application/x-ndjson"),
        (String = "text/csv"),
        (String = "application/vnd.apache.parquet"),
    )),
    responses(
        (status = 200, description = "No record was quarantined", body = Receipt),
        (status = 422, description = "Some were quarantined; the others are kept", body = Receipt),
        (status = "default", description = "Nothing was stored", body = ProblemDetails, content_type = "application/problem+json"),
    )
)]
pub(crate) async fn push(
    State(server): State<Arc<Server>>,
    caller: Answer<Caller>,
    StreamName(stream): StreamName,
    options: Answer<Options<PushOptions>>,
    mut incoming: Incoming,
) -> Answer<(StatusCode, Json<Receipt>)> {
    // These fail only now, so that `incoming` can see the rest of the body out.
    let (Caller(session), Options(options)) = (caller?, options?);
    session.may_push(&stream)?;
    let mut content_type =
        header_text(&incoming.headers, "content-type")?.unwrap_or_default().split(';').map(str::trim);
    let format = Format::of_media_type(content_type.next().unwrap_or_default())?;
    let charset =
        content_type.filter_map(|it| it.split_once('=')).find(|(name, _)| name.eq_ignore_ascii_case("charset"));
    let encoding = charset.map(|(_, label)| label.trim_matches('"').to_owned());
    let idempotency_key =
        header_text(&incoming.headers, "idempotency-key")?.filter(|key| !key.is_empty()).map(str::to_owned);
    let replace = match (options.replace, options.reason.filter(|reason| !reason.trim().is_empty())) {
        (true, None) if !options.dry_run => Err(Error::invalid("replacing records needs a `reason`"))?,
        (replace, reason) => replace.then(|| reason.unwrap_or_default()),
    };

    let (body, _held) = incoming.read(limits::BODY_BYTES, &server.bodies).await?;
    let PushOptions { atomic, dry_run, source, rows_before, .. } = options;
    let (source, rows_before) = (source.as_deref().map(text::clipped), rows_before.into());
    let push = Push { body, format, encoding, atomic, replace, dry_run, idempotency_key, source, rows_before };
    let receipt = session.push(&stream, &push).await?;
    Ok((if receipt.quarantined == 0 { StatusCode::OK } else { StatusCode::UNPROCESSABLE_ENTITY }, Json(receipt)))
}
