use std::sync::Arc;

use axum::extract::State;
use axum::http::HeaderMap;
use axum::response::sse::{Event, KeepAlive};
use axum::response::{IntoResponse, Sse};
use futures::{StreamExt, TryStreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;
use weir_core::Error;

use crate::auth::{Caller, Options, StreamName, header_text};
use crate::problem::Answer;
use crate::{ProblemDetails, Server};

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct TailOptions {
    /// The first offset to send; with several partitions, one for each, as in `12,0,7,3`. 0 is the start.
    from: Option<String>,
    /// Without `from`, start about this many changes before the end. 0 by default.
    last: Option<u64>,
    /// False to stop at the end, and not wait for more.
    follow: Option<bool>,
}

/// A stream's changes as server-sent events. Each event's id is where to go on from.
#[utoipa::path(
    get,
    path = "/api/v1/streams/{stream}/tail",
    params(("stream" = String, Path), ("Last-Event-ID" = Option<String>, Header, description = "Overrides `from`"), TailOptions),
    responses(
        (status = 200, body = String, content_type = "text/event-stream"),
        (status = "default", body = ProblemDetails, content_type = "application/problem+json"),
    )
)]
pub(crate) async fn tail(
    State(server): State<Arc<Server>>,
    Caller(session): Caller,
    StreamName(name): StreamName,
    Options(options): Options<TailOptions>,
    headers: HeaderMap,
) -> Answer<impl IntoResponse> {
    let from = header_text(&headers, "last-event-id")?.or(options.from.as_deref()).map(str::parse).transpose()?;
    let follow = options.follow.unwrap_or(true);
    let (start, batches) = session.tail(&name, from, options.last.unwrap_or(0), follow)?;
    let event =
        |change: weir_engine::Event| Ok::<_, Error>(Event::default().id(change.next.to_string()).data(change.json));
    let changes = batches.map_ok(move |changes| stream::iter(changes).map(event)).try_flatten();
    // An id with no data sets the place to resume from, so nothing is missed even before the first change.
    let events = stream::iter([Ok(Event::default().id(start.to_string()))]).chain(changes);
    let stopping = if follow { server.stopping.clone() } else { Default::default() };
    Ok(Sse::new(events.take_until(stopping.cancelled_owned())).keep_alive(KeepAlive::default()))
}
