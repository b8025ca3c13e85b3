use axum::Json;
use axum::body::Body;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_engine::{NewToken, TokenInfo};

use crate::auth::{Caller, StreamName};
use crate::body::Document;
use crate::problem::Answer;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Tenant {
    name: String,
}

#[derive(Serialize, ToSchema)]
pub(crate) struct Token {
    token: String,
    #[serde(flatten)]
    info: TokenInfo,
}

/// The tenants that the token may see.
#[utoipa::path(get, path = "/api/v1/tenants", responses((status = 200, body = Vec<Tenant>)))]
pub(crate) async fn tenants(Caller(session): Caller) -> Json<Vec<Tenant>> {
    Json(session.in_each_tenant().iter().map(|session| Tenant { name: session.tenant_name().to_owned() }).collect())
}

#[utoipa::path(post, path = "/api/v1/tenants", request_body = Tenant, responses((status = 201, body = Tenant)))]
pub(crate) async fn create_tenant(
    Caller(session): Caller,
    Document(tenant): Document<Tenant>,
) -> Answer<(StatusCode, Json<Tenant>)> {
    session.create_tenant(&tenant.name).await?;
    Ok((StatusCode::CREATED, Json(tenant)))
}

/// Makes a token for the tenant in `Weir-Tenant`. It is shown only this once.
#[utoipa::path(post, path = "/api/v1/tokens", request_body = NewToken, responses((status = 201, body = Token)))]
pub(crate) async fn create_token(
    Caller(session): Caller,
    Document(new): Document<NewToken>,
) -> Answer<(StatusCode, Json<Token>)> {
    let (token, info) = session.create_token(new).await?;
    Ok((StatusCode::CREATED, Json(Token { token, info })))
}

/// The tokens of the tenant in `Weir-Tenant`, without their secrets.
#[utoipa::path(get, path = "/api/v1/tokens", responses((status = 200, body = Vec<TokenInfo>)))]
pub(crate) async fn tokens(Caller(session): Caller) -> Answer<Json<Vec<TokenInfo>>> {
    Ok(Json(session.tokens()?))
}

/// Revokes a token for good, also on connections that are open.
#[utoipa::path(delete, path = "/api/v1/tokens/{id}", params(("id" = String, Path)), responses((status = 200, body = TokenInfo)))]
pub(crate) async fn revoke_token(Caller(session): Caller, StreamName(id): StreamName) -> Answer<Json<TokenInfo>> {
    Ok(Json(session.revoke_token(&id).await?))
}

/// Everything that the server holds, as a tar archive for `weir restore`. A failure on the way cuts it short.
#[utoipa::path(get, path = "/api/v1/backup", responses((status = 200, body = String, content_type = "application/x-tar")))]
pub(crate) async fn backup(Caller(session): Caller) -> Answer<impl IntoResponse> {
    let pieces = session.backup().await?.inspect_err(|error| tracing::error!(%error, "a backup failed"));
    Ok(([(header::CONTENT_TYPE, "application/x-tar")], Body::from_stream(pieces)))
}
