//! Weir over HTTP.

mod admin;
mod auth;
mod body;
mod contracts;
mod metrics;
mod problem;
mod push;
mod routes;
mod sql;
mod streams;
mod tail;

use std::sync::Arc;
use std::time::Duration;

use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use weir_core::{Context, Result};
use weir_engine::{Engine, Role};

pub use problem::ProblemDetails;

/// How long requests in flight may take once the server has been told to stop.
const GRACE: Duration = Duration::from_secs(10);

struct Server {
    engine: Arc<Engine>,
    /// The role of requests that have no token.
    anonymous: Option<Role>,
    stopping: CancellationToken,
    bodies: body::Budget,
    metrics: metrics::HttpMetrics,
}

/// Serves until `stopping` is cancelled.
pub async fn serve(
    listener: TcpListener,
    engine: Arc<Engine>,
    anonymous: Option<Role>,
    stopping: CancellationToken,
) -> Result<()> {
    let server = Server {
        engine,
        anonymous,
        stopping: stopping.clone(),
        bodies: Default::default(),
        metrics: Default::default(),
    };
    let listener = listener.tap_io(|connection| _ = connection.set_nodelay(true));
    let serving = axum::serve(listener, routes::router(Arc::new(server)))
        .with_graceful_shutdown(stopping.clone().cancelled_owned());
    let overdue = async {
        stopping.cancelled().await;
        tokio::time::sleep(GRACE).await;
        tracing::warn!("stopping with requests still open");
    };
    tokio::select! {
        outcome = serving => outcome.context("serving HTTP"),
        () = overdue => Ok(()),
    }
}
