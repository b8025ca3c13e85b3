//! NGSIv2, with the additions of Orion that its clients count on.

mod custom;
mod entities;
mod notices;
mod places;
mod queries;
mod read;
mod resources;
mod view;
mod writes;

use http::Method;
use http::request::Parts;
use serde_json::json;
use tokio::task::block_in_place;

pub(crate) use self::notices::plan;
pub(crate) use self::resources::provider;
use crate::call::{Call, Headers, Reply, json};
use crate::fault::Answer;
use crate::host::Sort;

/// Clients ask for Orion's version to learn which parts of the API they can use.
const ORION_LEVEL: &str = "3.6.0";
const LISTS: [&str; 4] = ["entities", "types", "subscriptions", "registrations"];

pub(crate) async fn answer(call: &Call<'_>) -> Answer<Reply> {
    let segments = call.segments("/");
    let segments: Vec<&str> = segments.iter().map(|segment| &**segment).collect();
    if let Some(reply) = about(call.method(), &segments) {
        return Ok(reply);
    }
    let sort = |list: &str| if list == "subscriptions" { Sort::V2Subscription } else { Sort::V2Registration };
    match (call.method().clone(), &segments[1..]) {
        (Method::GET, ["entities"]) | (Method::POST, ["op", "query"]) => queries::list(call),
        (Method::GET, ["entities", id]) => queries::entity(call, id, true),
        (Method::GET, ["entities", id, "attrs"]) => queries::entity(call, id, false),
        (Method::GET, ["entities", id, "attrs", name]) => queries::attribute(call, id, name, false),
        (Method::GET, ["entities", id, "attrs", name, "value"]) => queries::attribute(call, id, name, true),
        (Method::GET, ["types", name @ ..]) if name.len() < 2 => {
            block_in_place(|| queries::types(call, name.first().copied()))
        }

        (Method::POST, ["entities"]) => entities::create(call).await,
        (Method::DELETE, ["entities", id]) => entities::delete(call, id, None).await,
        (Method::DELETE, ["entities", id, "attrs", name]) => entities::delete(call, id, Some(name)).await,
        (Method::POST | Method::PATCH | Method::PUT, ["entities", id, "attrs"]) => entities::update(call, id).await,
        (Method::PUT, ["entities", id, "attrs", name]) => entities::update_one(call, id, name, false).await,
        (Method::PUT, ["entities", id, "attrs", name, "value"]) => entities::update_one(call, id, name, true).await,
        (Method::POST, ["op", "update"]) => entities::update_many(call).await,

        (method, [list @ ("subscriptions" | "registrations"), id @ ..]) => match (method, id) {
            (Method::POST, []) => resources::create(call, sort(list), list).await,
            (Method::GET, []) => resources::list(call, sort(list)),
            (Method::GET, [id]) => resources::retrieve(call, sort(list), id),
            (Method::PATCH, [id]) => resources::update(call, sort(list), id).await,
            (Method::DELETE, [id]) => resources::delete(call, sort(list), id).await,
            _ => Err(call.no_route(id.len() < 2)),
        },
        (_, path) => Err(call.no_route(path.first().is_some_and(|first| LISTS.contains(first) || *first == "op"))),
    }
}

/// What is the same for every tenant.
fn about(method: &Method, segments: &[&str]) -> Option<Reply> {
    let body = match (method.as_str(), segments) {
        ("GET", ["version"]) => {
            json!({"weir": {"version": env!("CARGO_PKG_VERSION")}, "orion": {"version": ORION_LEVEL}})
        }
        ("GET", ["v2"]) => LISTS.iter().map(|list| (format!("{list}_url"), format!("/v2/{list}"))).collect(),
        _ => return None,
    };
    Some(json(200, &body))
}

/// To an NGSIv2 client, a service that nothing was written to is empty, and not missing.
pub(crate) fn of_unknown_service(head: &Parts) -> Option<Reply> {
    let segments: Vec<_> = head.uri.path().trim_matches('/').split('/').collect();
    match (head.method.as_str(), &segments[..]) {
        ("GET", ["v2", list]) if LISTS.contains(list) => Some(counted(Vec::new(), Some(0))),
        ("POST", ["v2", "op", "query"]) => Some(counted(Vec::new(), Some(0))),
        _ => about(&head.method, &segments),
    }
}

fn counted(items: Vec<serde_json::Value>, total: Option<usize>) -> Reply {
    total.into_iter().fold(json(200, &items.into()), |reply, total| reply.with("fiware-total-count", total.to_string()))
}
