//! NGSI-LD, as in ETSI GS CIM 009 version 1.9.

mod aggregate;
mod attributes;
mod batch;
mod contexts;
mod criteria;
mod declared;
mod discovery;
mod entities;
mod exchange;
mod library;
mod members;
mod notices;
mod patch;
mod read;
mod registrations;
mod subscriptions;
mod temporal;
mod temporal_writes;
mod timeline;
mod view;

use http::Method;

pub use self::declared::Declared;
pub(crate) use self::exchange::JSON_LD;
pub(crate) use self::library::{Context, Library};
pub(crate) use self::notices::plan;
pub(crate) use self::registrations::provider;
use crate::call::{Call, Reply};
use crate::fault::{Answer, Problem, bad};

const PREFIX: &str = "/ngsi-ld/v1/";
/// Stands for "no value", where JSON-LD would drop a null.
const NULL: &str = "urn:ngsi-ld:null";

pub(crate) async fn answer(call: &Call<'_>) -> Answer<Reply> {
    let segments = call.segments(PREFIX);
    let segments: Vec<&str> = segments.iter().map(|segment| &**segment).collect();
    match (call.method().clone(), &segments[..]) {
        (Method::POST, ["entities"]) => entities::create(call).await,
        (Method::GET, ["entities"]) | (Method::POST, ["entityOperations", "query"]) => entities::query(call).await,
        (Method::DELETE, ["entities"]) => entities::purge(call).await,
        (Method::PATCH | Method::PUT, ["entities"]) => Err(bad("the path has no entity id")),
        (Method::GET, ["entities", id]) => entities::retrieve(call, id).await,
        (Method::PATCH, ["entities", id]) => entities::merge(call, id).await,
        (Method::PUT, ["entities", id]) => entities::replace(call, id).await,
        (Method::DELETE, ["entities", id]) => entities::delete(call, id).await,
        (Method::POST | Method::PATCH, ["entities", id, "attrs"]) => attributes::update(call, id).await,
        (Method::PATCH | Method::PUT, ["entities", id, "attrs", name]) => attributes::update_one(call, id, name).await,
        (Method::DELETE, ["entities", id, "attrs", name]) => attributes::delete(call, id, name).await,
        (Method::POST, ["entityOperations", "delete"]) => batch::delete(call).await,
        (Method::POST, ["entityOperations", verb @ ("create" | "upsert" | "update" | "merge")]) => {
            batch::write(call, verb).await
        }

        (Method::GET, ["types", name @ ..]) if name.len() < 2 => discovery::types(call, name.first().copied()).await,
        (Method::GET, ["attributes", name @ ..]) if name.len() < 2 => {
            discovery::attributes(call, name.first().copied()).await
        }

        (Method::GET, ["temporal", "entities"]) | (Method::POST, ["temporal", "entityOperations", "query"]) => {
            temporal::query(call).await
        }
        (Method::GET, ["temporal", "entities", id]) => temporal::retrieve(call, id).await,
        (Method::POST, ["temporal", "entities"]) => temporal_writes::add(call, None).await,
        (Method::POST, ["temporal", "entities", id, "attrs"]) => temporal_writes::add(call, Some(id)).await,
        (Method::DELETE, ["temporal", "entities", id]) => temporal_writes::erase(call, id).await,
        (Method::DELETE, ["temporal", "entities", id, "attrs", name]) => {
            temporal_writes::erase_attribute(call, id, name).await
        }
        (Method::PATCH | Method::DELETE, ["temporal", "entities", id, "attrs", name, instance]) => {
            temporal_writes::amend(call, id, name, instance).await
        }

        (Method::POST, ["subscriptions"]) => subscriptions::create(call).await,
        (Method::GET, ["subscriptions", id @ ..]) if id.len() < 2 => {
            subscriptions::show(call, id.first().copied()).await
        }
        (Method::PATCH, ["subscriptions", id]) => subscriptions::update(call, id).await,
        (Method::DELETE, ["subscriptions", id]) => subscriptions::delete(call, id).await,

        (Method::POST, ["csourceRegistrations"]) => registrations::create(call).await,
        (Method::GET, ["csourceRegistrations"]) => registrations::query(call).await,
        (Method::GET, ["csourceRegistrations", id]) => registrations::retrieve(call, id).await,
        (Method::PATCH, ["csourceRegistrations", id]) => registrations::update(call, id).await,
        (Method::DELETE, ["csourceRegistrations", id]) => registrations::delete(call, id).await,

        (Method::POST, ["jsonldContexts"]) => contexts::add(call).await,
        (Method::GET, ["jsonldContexts"]) => contexts::list(call),
        (Method::GET, ["jsonldContexts", id]) => contexts::serve(call, id),
        (Method::DELETE, ["jsonldContexts", id]) => contexts::delete(call, id).await,

        (_, ["csourceSubscriptions" | "entityMaps" | "snapshots" | "info", ..] | ["temporal", "entityMaps", ..]) => {
            call.accepted(exchange::PLAIN)?;
            Err(Problem::UNSUPPORTED.because("Weir does not federate with other brokers, and takes no snapshots"))
        }
        (_, path) => {
            let known =
                "entities entityOperations types attributes temporal subscriptions csourceRegistrations jsonldContexts";
            Err(call.no_route(known.split(' ').any(|name| path.first() == Some(&name))))
        }
    }
}
