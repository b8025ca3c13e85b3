use axum::Json;
use axum::http::{HeaderMap, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use utoipa::IntoParams;
use weir_engine::{Entry, Product, Search};

use crate::auth::{Caller, Options, StreamName, header_text};
use crate::problem::Answer;

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct Published {
    /// The address at which readers reach this server. By default, the one that was asked.
    base: Option<String>,
}

/// Streams, columns, entity types, pipelines and templates, the best match first.
#[utoipa::path(get, path = "/api/v1/catalog", params(Search), responses((status = 200, body = Vec<Entry>)))]
pub(crate) async fn search(Caller(session): Caller, Options(search): Options<Search>) -> Answer<Json<Vec<Entry>>> {
    Ok(Json(session.search(&search).await?))
}

/// Every stream, in DCAT as JSON-LD.
#[utoipa::path(get, path = "/api/v1/catalog/dcat", params(Published), responses((status = 200, body = Object, content_type = "application/ld+json")))]
pub(crate) async fn dcat(
    Caller(session): Caller,
    Options(published): Options<Published>,
    headers: HeaderMap,
) -> Answer<impl IntoResponse> {
    let host = header_text(&headers, header::HOST.as_str())?.unwrap_or("localhost");
    let catalog = session.dcat(&published.base.unwrap_or_else(|| format!("http://{host}"))).await?;
    Ok(([(header::CONTENT_TYPE, "application/ld+json")], Json(catalog)))
}

/// The stream as a data product.
#[utoipa::path(get, path = "/api/v1/streams/{stream}/product", params(("stream" = String, Path)), responses((status = 200, body = Product)))]
pub(crate) async fn product(Caller(session): Caller, StreamName(name): StreamName) -> Answer<Json<Product>> {
    Ok(Json(session.product(&name).await?))
}
