use std::sync::Arc;

use axum::extract::Request;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use axum::{Extension, Json, Router, middleware};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::{OpenApi, openapi};
use utoipa_axum::router::OpenApiRouter;
use utoipa_axum::routes;
use weir_core::{Error, ErrorKind, text};

use crate::auth::Caller;
use crate::problem::Problem;
use crate::{
    ProblemDetails, Server, admin, catalog, connectors, contracts, incidents, lineage, metrics, pipelines, push, sql,
    streams, tail, templates,
};

#[derive(OpenApi)]
#[openapi(
    info(title = "Weir", description = "Errors are RFC 9457 problem details. An admin picks a tenant with `Weir-Tenant`."),
    components(schemas(ProblemDetails)),
    security(("token" = []))
)]
struct Api;

pub(crate) fn router(server: Arc<Server>, pages: Router) -> Router {
    let mut document = Api::openapi();
    let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
    document.components.get_or_insert_default().add_security_scheme("token", bearer);
    crate::registry::describe(&mut document);
    let (router, document) = OpenApiRouter::with_openapi(document)
        .routes(routes!(health))
        .routes(routes!(description))
        .routes(routes!(metrics::metrics))
        .routes(routes!(push::push))
        .routes(routes!(crate::influx::write_v1))
        .routes(routes!(crate::influx::write_v2))
        .routes(routes!(crate::influx::influx_query))
        .routes(routes!(crate::influx::ping))
        .routes(routes!(sql::sql))
        .routes(routes!(crate::saved::list))
        .routes(routes!(crate::saved::delete_query))
        .routes(routes!(crate::saved::make_link))
        .routes(routes!(crate::saved::revoke_link))
        .routes(routes!(crate::saved::follow_link))
        .routes(routes!(tail::tail))
        .routes(routes!(streams::list))
        .routes(routes!(streams::describe, streams::delete))
        .routes(routes!(streams::replay))
        .routes(routes!(streams::retract))
        .routes(routes!(pipelines::list))
        .routes(routes!(pipelines::pipeline, pipelines::delete_pipeline))
        .routes(routes!(pipelines::pause))
        .routes(routes!(pipelines::resume))
        .routes(routes!(pipelines::run))
        .routes(routes!(templates::list))
        .routes(routes!(templates::template, templates::delete_template))
        .routes(routes!(connectors::list))
        .routes(routes!(connectors::connector, connectors::delete_connector))
        .routes(routes!(connectors::pause_connector))
        .routes(routes!(connectors::resume_connector))
        .routes(routes!(connectors::resend))
        .routes(routes!(connectors::test_source))
        .routes(routes!(incidents::status))
        .routes(routes!(incidents::list))
        .routes(routes!(incidents::incident))
        .routes(routes!(incidents::acknowledge))
        .routes(routes!(incidents::mute))
        .routes(routes!(incidents::resolve))
        .routes(routes!(incidents::mute_stream))
        .routes(routes!(incidents::publish))
        .routes(routes!(lineage::lineage, lineage::report_lineage))
        .routes(routes!(lineage::lineage_events))
        .routes(routes!(lineage::forget_job))
        .routes(routes!(lineage::impact))
        .routes(routes!(lineage::trace))
        .routes(routes!(catalog::search))
        .routes(routes!(catalog::dcat))
        .routes(routes!(catalog::product))
        .routes(routes!(contracts::apply))
        .routes(routes!(contracts::plan))
        .routes(routes!(admin::tenants, admin::create_tenant))
        .routes(routes!(admin::tokens, admin::create_token))
        .routes(routes!(admin::revoke_token))
        .routes(routes!(crate::partners::scorecard))
        .routes(routes!(crate::partners::stream_description))
        .routes(routes!(crate::partners::receipts))
        .routes(routes!(crate::partners::receipt))
        .routes(routes!(crate::partners::rejections))
        .routes(routes!(admin::backup))
        .split_for_parts();
    router
        .merge(crate::ngsi::router())
        .merge(crate::registry::router())
        .merge(pages.with_state(()))
        .fallback(not_found)
        .method_not_allowed_fallback(wrong_method)
        .layer(Extension(Arc::new(document)))
        .layer(middleware::from_fn_with_state(server.clone(), metrics::observe))
        .with_state(server)
}

/// Answers once the server is ready.
#[utoipa::path(get, path = "/healthz", security(()), responses((status = 200, body = String)))]
async fn health() -> &'static str {
    "ok\n"
}

/// This description of the API.
#[utoipa::path(get, path = "/api/v1/openapi.json", responses((status = 200, body = Object)))]
async fn description(_: Caller, Extension(document): Extension<Arc<openapi::OpenApi>>) -> impl IntoResponse {
    Json(document)
}

async fn not_found(request: Request) -> Problem {
    Error::new(ErrorKind::NotFound, format!("there is nothing at {}", text::clipped(request.uri().path())))
        .hint("/api/v1/openapi.json describes the API")
        .into()
}

async fn wrong_method(request: Request) -> impl IntoResponse {
    let error = Error::invalid(format!("{} does not take {}", text::clipped(request.uri().path()), request.method()));
    Problem::with_status(StatusCode::METHOD_NOT_ALLOWED, error)
}
