//! What a subscription asks for, and the notifications that it gets.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};
use weir_context::{Attribute, Entity, Interest, Name, Op, Store, Terms, Time, Trigger};
use weir_core::clock;

use super::exchange::{GEO_JSON, JSON_LD};
use super::read::{self, KINDS};
use super::view::{Form, View};
use super::{Context, criteria};
use crate::call::{JSON, Object};
use crate::fault::{Answer, bad, quoted};
use crate::host::Document;
use crate::shape::Shape;
use crate::subscriptions::{DEFAULT_TIMEOUT, News, Notices, Plan, request};

pub(super) const DEFAULT_TRIGGERS: [&str; 2] = ["attributeCreated", "attributeUpdated"];
const TRIGGERS: [(&str, Trigger); 6] = [
    ("entityCreated", Trigger::EntityCreated),
    ("entityUpdated", Trigger::EntityUpdated),
    ("entityDeleted", Trigger::EntityDeleted),
    ("attributeCreated", Trigger::AttributeCreated),
    ("attributeUpdated", Trigger::AttributeUpdated),
    ("attributeDeleted", Trigger::AttributeDeleted),
];
const MEMBERS: &str = "id type subscriptionName name description entities watchedAttributes localOnly \
    notificationTrigger timeInterval q geoQ scopeQ isActive notification expiresAt throttling lang jsonldContext \
    datasetId expandValues jsonKeys";
/// With those that only the server sets, which a client may send back.
const NOTIFICATION_MEMBERS: &str = "attributes pick omit format sysAttrs showChanges join joinLevel endpoint \
    status timesSent timesFailed lastNotification lastSuccess lastFailure lastFailureReason";
const MOST_PER_NOTICE: usize = 100;

struct Receiver {
    subscription: String,
    interest: Interest,
    view: View,
    shows_changes: bool,
    url: String,
    media: &'static str,
    headers: Vec<(String, String)>,
}

pub(crate) fn plan(document: &Document) -> Answer<Plan> {
    let (body, stored) = (&document.body, Terms::default());
    let (notification, endpoint) = (&body["notification"], &body["notification"]["endpoint"]);
    body.only("a subscription", MEMBERS)?;
    notification.only("`notification`", NOTIFICATION_MEMBERS)?;
    endpoint.only("`notification.endpoint`", "uri accept timeout cooldown receiverInfo notifierInfo")?;
    let (watched, seconds) =
        (body.texts("watchedAttributes")?, |name| body.amount(name).map(|it| it.map(Duration::from_secs_f64)));
    let (interval, throttling) = (seconds("timeInterval")?, seconds("throttling")?);
    if body["type"] != "Subscription" || (body.items("entities")?.is_empty() && watched.is_empty()) {
        return Err(bad("a subscription has the type Subscription, and `entities` or `watchedAttributes`"));
    }
    if interval.is_some_and(|it| it < Duration::from_secs(1) || throttling.is_some() || !watched.is_empty()) {
        return Err(bad("`timeInterval` is at least 1, and cannot go with `throttling` or `watchedAttributes`"));
    }
    let trigger = |name: &str| {
        let found = TRIGGERS.iter().find(|(own, _)| *own == name);
        found.map(|(_, trigger)| *trigger).ok_or_else(|| bad(format!("{} is not a trigger", quoted(name))))
    };
    let triggers =
        Some(body.texts("notificationTrigger")?).filter(|it| !it.is_empty()).unwrap_or(DEFAULT_TRIGGERS.into());
    let q_terms = document.query_context.as_ref().map_or(&stored, |context| context.terms());
    let interest = Interest {
        selection: criteria::selection(body, &stored, q_terms)?,
        triggers: triggers.into_iter().map(trigger).collect::<Answer<_>>()?,
        attributes: read::names(watched, &stored)?,
        expires_at: body.time("expiresAt")?.map(|time| time.micros),
        ..Interest::default()
    };
    let form = notification.typed("format", "normalized, concise or keyValues", |it| Form::named(it.as_str()?))?;
    let context = document.notice_context.clone().unwrap_or_else(Context::core);
    let media = endpoint.typed("accept", "JSON, JSON-LD or GeoJSON", |it| {
        [JSON, JSON_LD, GEO_JSON].into_iter().find(|own| it == own)
    })?;
    let tenant = document.tenant.clone().map(|name| ("ngsild-tenant".to_owned(), name));
    let receiver = Receiver {
        subscription: document.id.clone(),
        interest: interest.clone(),
        view: View {
            form: form.unwrap_or(Form::Normalized),
            has_times: notification.truth("sysAttrs")? == Some(true),
            ..criteria::view(body, notification, "attributes", &stored, context)?
        },
        shows_changes: notification.truth("showChanges")? == Some(true),
        url: endpoint.needed_text("uri")?.to_owned(),
        media: media.unwrap_or(JSON),
        headers: tenant.into_iter().chain(pairs(endpoint.items("receiverInfo")?)?).collect(),
    };
    receiver.carrying(Bytes::new())?;
    let milliseconds =
        |name| endpoint.amount(name).map(|it| it.filter(|it| *it > 0.0).map(|it| Duration::from_secs_f64(it / 1e3)));
    Ok(Plan {
        interest,
        is_active: body.truth("isActive")? != Some(false),
        is_oneshot: false,
        throttling: throttling.unwrap_or_default(),
        interval,
        timeout: milliseconds("timeout")?.unwrap_or(DEFAULT_TIMEOUT),
        cooldown: milliseconds("cooldown")?.unwrap_or_default(),
        most_per_notice: MOST_PER_NOTICE,
        notices: Box::new(receiver),
    })
}

/// From a list of objects with `key` and `value`.
pub(super) fn pairs(items: &[Value]) -> Answer<Vec<(String, String)>> {
    items.iter().map(|it| Ok((it.needed_text("key")?.to_owned(), it.needed_text("value")?.to_owned()))).collect()
}

impl Receiver {
    fn carrying(&self, body: Bytes) -> Answer<Request<Bytes>> {
        let link = self.view.context.link().filter(|_| self.media == JSON).unwrap_or_default();
        let own = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        request("POST", &self.url, [("content-type", self.media), ("link", &link)].into_iter().chain(own), body)
    }

    /// What the change deleted is shown too, with no value.
    fn show(&self, store: &Store, news: &News) -> Object {
        let Some(change) = &news.change else { return self.view.entity(store, &news.entity, &|_, _| {}) };
        let (is_gone, at) = (change.op == Op::Delete, json!(Time::from(change.at)));
        let previous = |attribute: &Attribute| {
            let is_changed = change.attributes.iter().any(|changed| changed.has_place_of(attribute));
            news.before.as_ref()?.in_place_of(attribute).filter(|_| is_changed)
        };
        let wants_deleted = self.shows_changes || self.interest.triggers.contains(&Trigger::AttributeDeleted);
        let mut entity = if is_gone { news.entity.without_attributes() } else { Entity::clone(&news.entity) };
        for tombstone in change.attributes.iter().filter(|it| it.is_deleted() && wants_deleted) {
            let old = previous(tombstone).filter(|_| self.interest.watches(&tombstone.name));
            let dated = |old: &Attribute| Attribute {
                created_at: old.created_at,
                modified_at: old.modified_at,
                ..tombstone.clone()
            };
            entity.attributes.extend(old.map(dated));
        }
        // An attribute that lost all of its instances is shown once.
        let has_default = |name: &Name| entity.instances(name).any(|it| it.dataset_id.is_none());
        let is_implied = |it: &Attribute| {
            !self.shows_changes
                && it.dataset_id.is_some()
                && has_default(&it.name)
                && entity.instances(&it.name).all(Attribute::is_deleted)
        };
        entity.attributes = entity.attributes.iter().filter(|it| !is_implied(it)).cloned().collect();
        let mut shown = self.view.entity(store, &entity, &|attribute, members| {
            if let Some(old) = previous(attribute).filter(|_| self.shows_changes) {
                let key = KINDS[old.kind as usize].2;
                members.insert(format!("previous{}{}", key[..1].to_uppercase(), &key[1..]), self.view.value(old));
            }
            if attribute.is_deleted() && self.view.has_times {
                members.insert("deletedAt".into(), at.clone());
            }
        });
        shown.extend(is_gone.then(|| ("deletedAt".to_owned(), at)));
        shown
    }
}

impl Notices for Receiver {
    fn request(&self, store: &Store, key: &str, news: &[News]) -> Answer<Request<Bytes>> {
        let (source, shown) = (&self.view.context.source, news.iter().map(|it| (self.show(store, it), &it.entity)));
        let data = if self.media == GEO_JSON {
            let features: Vec<_> =
                shown.map(|(shown, entity)| View::feature(shown, entity, &"location".into())).collect();
            json!({"type": "FeatureCollection", "features": features, "@context": source})
        } else {
            let entities: Vec<_> = news.iter().map(|news| news.entity.clone()).collect();
            let mut data: Vec<_> =
                shown.map(|(shown, _)| Value::Object(shown)).chain(self.view.beside(store, &entities)).collect();
            data.iter_mut().filter(|_| self.media == JSON_LD).for_each(|entity| entity["@context"] = source.clone());
            data.into()
        };
        let mut body = json!({
            "id": format!("urn:ngsi-ld:Notification:{key}"),
            "type": "Notification",
            "subscriptionId": self.subscription,
            "notifiedAt": Time::from(clock::now_micros()),
            "data": data,
        });
        if self.media != JSON {
            body["@context"] = source.clone();
        }
        self.carrying(body.to_string().into())
    }
}
