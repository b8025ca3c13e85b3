//! Weir over HTTP and MQTT.

mod admin;
mod auth;
mod body;
mod catalog;
mod connections;
mod connectors;
mod contracts;
mod incidents;
mod influx;
mod lineage;
mod metrics;
mod mqtt;
mod ngsi;
mod partners;
mod pipelines;
mod problem;
mod push;
mod registry;
mod routes;
mod saved;
mod sql;
mod streams;
mod tail;
mod templates;

use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use weir_engine::{Engine, Role};

pub use mqtt::{MqttListener, serve_mqtt};
pub use problem::{ProblemDetails, status_of};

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

/// Serves the API and `pages` until `stopping` is cancelled. A client that sends or reads nothing for `client_timeout`
/// is dropped.
pub async fn serve(
    listener: TcpListener,
    engine: Arc<Engine>,
    pages: axum::Router,
    anonymous: Option<Role>,
    client_timeout: Duration,
    stopping: CancellationToken,
) {
    let server = Server {
        engine,
        anonymous,
        stopping: stopping.clone(),
        bodies: body::Budget::new(client_timeout),
        metrics: Default::default(),
    };
    let serving = connections::serve(listener, routes::router(Arc::new(server), pages), client_timeout, &stopping);
    let overdue = async {
        stopping.cancelled().await;
        tokio::time::sleep(GRACE).await;
        tracing::warn!("stopping with requests still open");
    };
    tokio::select! {
        () = serving => {}
        () = overdue => {}
    }
}
