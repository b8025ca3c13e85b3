//! Prometheus metrics. A stream's figures are read from the stream at each scrape, so they survive restarts.

use std::fmt::Write;
use std::sync::Arc;
use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use prometheus_client::encoding::{EncodeLabelValue, LabelValueEncoder, text};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use weir_core::Context;
use weir_engine::{ConnectorState, Role};

use crate::Server;
use crate::auth::Caller;
use crate::problem::Answer;

type Labels = Vec<(&'static str, Label)>;

/// A label's value, escaped here because a stream may have any name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Label(String);

impl EncodeLabelValue for Label {
    fn encode(&self, encoder: &mut LabelValueEncoder) -> std::fmt::Result {
        encoder.write_str(&self.0.replace(|c: char| c.is_control() || c == '"' || c == '\\', "_"))
    }
}

pub(crate) struct HttpMetrics(Family<Labels, Histogram, fn() -> Histogram>);

impl Default for HttpMetrics {
    fn default() -> Self {
        Self(Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.0005, 4.0, 9))))
    }
}

pub(crate) async fn observe(State(server): State<Arc<Server>>, request: Request, next: Next) -> Response {
    let (start, route) = (Instant::now(), request.extensions().get::<MatchedPath>().cloned());
    let response = next.run(request).await;
    let (route, status) = (route.as_ref().map_or("other", MatchedPath::as_str), response.status());
    let labels = vec![("route", Label(route.to_owned())), ("status", Label(status.as_str().to_owned()))];
    server.metrics.0.get_or_create(&labels).observe(start.elapsed().as_secs_f64());
    tracing::debug!(route, status = status.as_u16(), micros = start.elapsed().as_micros(), "request");
    response
}

const OUTCOMES: [&str; 3] = ["accepted", "quarantined", "duplicate"];

fn count_outcome(family: &Family<Labels, Counter>, labels: &Labels, (outcome, count): (&str, u64)) {
    family.get_or_create(&[&labels[..], &[("outcome", Label(outcome.to_owned()))]].concat()).inc_by(count);
}

/// Metrics of the tenants that the token may see. An admin gets the server's too.
#[utoipa::path(get, path = "/metrics", responses((status = 200, body = String, content_type = "application/openmetrics-text")))]
pub(crate) async fn metrics(State(server): State<Arc<Server>>, Caller(session): Caller) -> Answer<impl IntoResponse> {
    let [received, records, released, retracted, expired, sourced] =
        std::array::from_fn(|_| Family::<Labels, Counter>::default());
    let [rows, pending, unflushed, lag, failing] = std::array::from_fn(|_| Family::<Labels, Gauge>::default());
    let of_connectors: [Family<Labels, Gauge>; 4] = Default::default();
    let of_monitors: [Family<Labels, Gauge>; 4] = Default::default();
    for session in session.in_each_tenant() {
        for it in session.status().await?.streams {
            let labels = vec![("tenant", Label(session.tenant_name().to_owned())), ("stream", Label(it.stream))];
            let figures = [it.open_incidents, it.series.silent, it.lag, it.error.is_some().into()];
            of_monitors.iter().zip(figures).for_each(|(family, it)| _ = family.get_or_create(&labels).set(it as i64));
        }
        for it in session.connectors()? {
            let labels = vec![("tenant", Label(session.tenant_name().to_owned())), ("connector", Label(it.name))];
            let counts = it.source.iter().flat_map(|it| [it.accepted, it.quarantined, it.duplicates]);
            OUTCOMES.into_iter().zip(counts).for_each(|it| count_outcome(&sourced, &labels, it));
            let figures = [it.lag, (it.state == ConnectorState::Failing).into(), it.delivered, it.refused];
            of_connectors.iter().zip(figures).for_each(|(family, it)| _ = family.get_or_create(&labels).set(it as i64));
        }
        for pipeline in session.pipelines()? {
            let labels = vec![("tenant", Label(session.tenant_name().to_owned())), ("pipeline", Label(pipeline.name))];
            lag.get_or_create(&labels).set(pipeline.lag as i64);
            failing.get_or_create(&labels).set(pipeline.error.is_some().into());
        }
        for stream in session.streams()? {
            let labels = vec![("tenant", Label(session.tenant_name().to_owned())), ("stream", Label(stream.name))];
            let counts = [stream.accepted, stream.quarantined, stream.duplicates];
            OUTCOMES.into_iter().zip(counts).for_each(|it| count_outcome(&records, &labels, it));
            for (family, count) in [
                (&received, stream.received),
                (&released, stream.released),
                (&retracted, stream.retracted),
                (&expired, stream.expired),
            ] {
                family.get_or_create(&labels).inc_by(count);
            }
            for (family, count) in [(&rows, stream.rows), (&pending, stream.pending), (&unflushed, stream.unflushed)] {
                family.get_or_create(&labels).set(count as i64);
            }
        }
    }
    let mut registry = Registry::with_prefix("weir");
    registry.register("records_received", "Records sent to the stream", received);
    registry.register("records", "What became of the records that were sent", records);
    registry.register("records_released", "Records let in from quarantine", released);
    registry.register("records_retracted", "Records withdrawn", retracted);
    registry.register("records_expired", "Records removed by retention", expired);
    registry.register("rows", "Rows in the current view", rows);
    registry.register("quarantine_pending", "Records waiting in quarantine", pending);
    registry.register("unflushed_rows", "Changes that are in the log and not yet in a table", unflushed);
    registry.register("pipeline_lag", "Changes to its inputs that the pipeline has yet to read", lag);
    registry.register("pipeline_failing", "1 if the pipeline's last step failed", failing);
    let [incidents, silent, lag, failing] = of_monitors;
    registry.register("incidents_open", "Incidents that are open or acknowledged", incidents);
    registry.register("series_silent", "Series that have fallen silent", silent);
    registry.register("monitor_lag", "Changes that the stream's monitor has yet to test", lag);
    registry.register("monitor_failing", "1 if the monitor's last step failed", failing);
    let [lag, failing, delivered, refused] = of_connectors;
    registry.register("connector_lag", "Changes and keys that wait for the connector", lag);
    registry.register(
        "connector_failing",
        "1 if its connection, or something that it was given, is being retried",
        failing,
    );
    registry.register("connector_records", "What became of the records that the source read", sourced);
    registry.register("connector_delivered", "Notices and changes that it has taken", delivered);
    registry.register("connector_refused", "Changes that it refused, and that are set aside", refused);
    if session.require(Role::Admin).is_ok() {
        registry.register(
            "tail_bytes",
            "Memory taken by unflushed changes",
            ConstGauge::new(server.engine.tail_bytes() as i64),
        );
        registry.register("http_request_duration_seconds", "Time to the head of each reply", server.metrics.0.clone());
    }
    let mut body = String::new();
    text::encode(&mut body, &registry).context("writing metrics")?;
    Ok(([(header::CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body))
}
