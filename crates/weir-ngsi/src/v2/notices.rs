//! What a subscription asks for, and the notifications that it gets.

use std::time::Duration;

use bytes::Bytes;
use http::Request;
use serde_json::{Value, json};
use weir_context::{Attribute, Datum, Entity, Interest, Kind, Name, Store, Trigger};

use super::custom::Custom;
use super::read;
use super::resources::expiry;
use super::view::{Form, View, service_path_of};
use crate::fault::{Answer, Problem, bad};
use crate::host::Document;
use crate::shape::Shape;
use crate::subscriptions::{DEFAULT_TIMEOUT, News, Notices, Plan};

/// With those that only the server sets, which a client may send back.
const NOTIFICATION_MEMBERS: &str = "attrs exceptAttrs metadata http httpCustom attrsFormat onlyChangedAttrs covered \
    timesSent lastNotification lastSuccess lastSuccessCode lastFailure lastFailureReason failsCounter";
const FORMATS: [(&str, Form); 5] = [
    ("normalized", Form::Normalized),
    ("keyValues", Form::KeyValues),
    ("values", Form::Values),
    ("simplifiedNormalized", Form::Normalized),
    ("simplifiedKeyValues", Form::KeyValues),
];

struct Receiver {
    subscription: String,
    service: Option<String>,
    format: &'static str,
    view: View,
    excepted: Vec<String>,
    wants_only_changed: bool,
    is_covered: bool,
    target: Custom,
}

pub(crate) fn plan(document: &Document) -> Answer<Plan> {
    let (body, owned) = (&document.body, |texts: Vec<&str>| texts.into_iter().map(str::to_owned).collect::<Vec<_>>());
    let (subject, condition, notification) = (&body["subject"], &body["subject"]["condition"], &body["notification"]);
    if ["mqtt", "mqttCustom", "kafka", "kafkaCustom"].iter().any(|name| !notification[name].is_null()) {
        return Err(Problem::UNSUPPORTED.because("Weir notifies over HTTP only"));
    }
    body.only("a subscription", "id description subject notification expires status throttling")?;
    subject.only("`subject`", "entities condition")?;
    notification.only("`notification`", NOTIFICATION_MEMBERS)?;
    if !condition.is_null() {
        condition.only("`condition`", "attrs expression alterationTypes notifyOnMetadataChange")?;
    }
    let entities = subject.items("entities")?;
    if entities.is_empty() || entities.iter().any(|it| it["id"].is_null() && it["idPattern"].is_null()) {
        return Err(bad("`subject` needs `entities`, each with an `id` or an `idPattern`"));
    }
    let alterations = Some(condition.texts("alterationTypes")?).filter(|it| !it.is_empty());
    let alterations = alterations.unwrap_or(vec!["entityCreate", "entityChange"]);
    let trigger = |name: &&str| match *name {
        "entityCreate" => Ok(Trigger::EntityCreated),
        "entityChange" | "entityUpdate" => Ok(Trigger::EntityUpdated),
        "entityDelete" => Ok(Trigger::EntityDeleted),
        _ => Err(bad("an alteration is entityCreate, entityChange, entityUpdate or entityDelete")),
    };
    let interest = Interest {
        selection: read::selection(entities, &condition["expression"], document.service_path.as_deref())?,
        triggers: alterations.iter().map(trigger).collect::<Answer<_>>()?,
        attributes: condition.texts("attrs")?.into_iter().map(Name::from).collect(),
        wants_differences: !alterations.contains(&"entityUpdate"),
        ignores_members: condition.truth("notifyOnMetadataChange")? == Some(false),
        expires_at: expiry(body)?.map(|time| time.micros),
    };
    let known = |it: &Value| FORMATS.into_iter().find(|(name, _)| it == name);
    let (format, form) =
        notification.typed("attrsFormat", "normalized, keyValues or values", known)?.unwrap_or(FORMATS[0]);
    let (http, target) = match (&notification["http"], &notification["httpCustom"]) {
        (http, Value::Null) => (http, Custom::plain(http)?),
        (Value::Null, custom) => (custom, Custom::parse(custom)?),
        _ => return Err(bad("`notification` has `http` or `httpCustom`, and not both")),
    };
    let receiver = Receiver {
        subscription: document.id.clone(),
        service: document.tenant.clone(),
        format,
        view: View {
            form,
            attributes: owned(notification.texts("attrs")?),
            metadata: owned(notification.texts("metadata")?),
        },
        excepted: owned(notification.texts("exceptAttrs")?),
        wants_only_changed: notification.truth("onlyChangedAttrs")? == Some(true),
        is_covered: notification.truth("covered")? == Some(true),
        target,
    };
    let states = |it: &Value| ["active", "oneshot", "inactive", "expired", "failed"].into_iter().find(|own| it == own);
    let status = body.typed("status", "active, inactive or oneshot", states)?;
    let timeout = http.amount("timeout")?.filter(|it| *it > 0.0).map(|it| Duration::from_secs_f64(it / 1e3));
    Ok(Plan {
        interest,
        is_active: status != Some("inactive"),
        is_oneshot: status == Some("oneshot"),
        throttling: Duration::from_secs_f64(body.amount("throttling")?.unwrap_or(0.0)),
        interval: None,
        timeout: timeout.unwrap_or(DEFAULT_TIMEOUT),
        cooldown: Duration::ZERO,
        // Receivers written for Orion read only the first.
        most_per_notice: 1,
        notices: Box::new(receiver),
    })
}

impl Receiver {
    fn attributes(&self, news: &News, entity: &Entity) -> Vec<Attribute> {
        let previous = |attribute: &Attribute| news.before.as_ref()?.in_place_of(attribute);
        let written = || news.change.iter().flat_map(|change| &change.attributes);
        let is_changed = |it: &Attribute| {
            written().any(|new| new.name == it.name && previous(new).is_none_or(|old| !old.says_the_same(new)))
        };
        let mut attributes = self.view.attributes(entity);
        attributes.retain(|it| {
            !self.excepted.iter().any(|name| **name == *it.name) && (!self.wants_only_changed || is_changed(it))
        });
        let is_listed = |name: &str| self.view.metadata.iter().any(|listed| listed == name);
        for attribute in attributes.iter_mut().filter(|it| written().any(|new| new.name == it.name)) {
            let action = if previous(attribute).is_some() { "update" } else { "append" };
            let action = Attribute::new("actionType".into(), Kind::Property, action.into());
            let old = previous(attribute).map(|old| Attribute { name: "previousValue".into(), ..old.clone() });
            let asked = old.into_iter().chain([action]).filter(|it| is_listed(&it.name));
            attribute.members = attribute.members.iter().cloned().chain(asked).collect();
        }
        for name in self.view.attributes.iter().filter(|name| self.is_covered && *name != "*") {
            if !attributes.iter().any(|it| *it.name == **name) {
                attributes.push(Attribute::new(name.as_str().into(), Kind::Property, Datum::Null));
            }
        }
        attributes
    }
}

impl Notices for Receiver {
    fn request(&self, _: &Store, key: &str, news: &[News]) -> Answer<Request<Bytes>> {
        let news = news.first().ok_or_else(|| bad("there is nothing to notify of"))?;
        let (service, entity) = (self.service.as_deref().unwrap_or_default(), &news.entity);
        let patched = self.target.patched(entity, service)?;
        let shown = self.view.show(Some(&patched), &self.attributes(news, &patched));
        let is_bare = self.format.starts_with("simplified");
        let body = if is_bare { shown } else { json!({"subscriptionId": self.subscription, "data": [shown]}) };
        let headers = [
            ("fiware-service", service),
            ("fiware-servicepath", service_path_of(entity)),
            ("fiware-correlator", key),
            ("ngsiv2-attrsformat", self.format),
        ];
        self.target.request(entity, service, &headers, body)
    }
}
