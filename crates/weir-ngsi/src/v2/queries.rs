//! All that reads entities.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};
use weir_context::query::{Dialect, Order};
use weir_context::{Entity, Name};

use super::view::{Form, View, default_instances, type_of, value_of};
use super::{counted, read};
use crate::Need;
use crate::call::{Call, JSON, Object, Reply, json, typed};
use crate::fault::{Answer, Problem, missing, quoted};
use crate::shape::Shape;

const FORMS: &str = "normalized keyValues values unique skipForbiddenChars";
const EXPRESSION: &str = "q mq georel geometry coords";

fn view(call: &Call, options: &[&str], body: &Value) -> Answer<View> {
    let list = |name| {
        Ok::<_, crate::fault::Fault>(
            [call.list(name), body.texts(name)?].concat().into_iter().map(str::to_owned).collect(),
        )
    };
    Ok(View { form: Form::among(options), attributes: list("attrs")?, metadata: list("metadata")? })
}

pub(super) fn list(call: &Call) -> Answer<Reply> {
    let is_posted = call.method() == "POST";
    let selecting = if is_posted { [""; 2] } else { ["id type idPattern typePattern", EXPRESSION] };
    call.admit(Need::Read, &["limit offset orderBy options attrs metadata", selecting[0], selecting[1]])?;
    let options = call.options(&format!("count {FORMS}"), Problem::BAD_DATA)?;
    let texts = |names: &str| -> Value { names.split(' ').map(|name| (name, json!(call.parameter(name)))).collect() };
    let body = if is_posted {
        call.json(&[JSON])?
    } else {
        let mut selector = texts("idPattern typePattern");
        (selector["id"], selector["type"]) = (call.list("id").into(), call.list("type").into());
        json!({"entities": [selector], "expression": texts(EXPRESSION)})
    };
    body.only("a query", "entities attrs metadata expression")?;
    let selection = read::selection(body.items("entities")?, &body["expression"], call.header("fiware-servicepath"))?;
    let (page, store, view) =
        (call.page(options.contains(&"count"))?, &call.broker.store, view(call, &options, &body)?);
    let order = call.parameter("orderBy").map(|by| Order::parse(by, Dialect::Values, selection.geo.as_ref()));
    let (entities, total) = page.of_entities(store, &selection, order.transpose()?);
    let mut shown = Vec::new();
    for json in entities.iter().map(|entity| view.show(Some(entity), &view.attributes(entity))) {
        shown.extend((view.form != Form::Unique || !shown.contains(&json)).then_some(json));
    }
    Ok(counted(shown, page.is_counted.then_some(total)))
}

pub(super) fn only_one(mut found: Vec<Arc<Entity>>, id: &str) -> Answer<Option<Arc<Entity>>> {
    match found.len() {
        0 | 1 => Ok(found.pop()),
        _ => Err(Problem::AMBIGUOUS
            .because(format!("several entities have the id {}; give a type and a service path", quoted(id)))),
    }
}

fn find(call: &Call, id: &str) -> Answer<Arc<Entity>> {
    let selector = json!({"id": id, "type": call.parameter("type")});
    let selection = read::selection(&[selector], &Value::Null, call.header("fiware-servicepath"))?;
    let found = call.broker.store.with_id(id).into_iter().filter(|entity| selection.identifies(entity));
    only_one(found.collect(), id)?.ok_or_else(|| missing("entity", id))
}

pub(super) fn entity(call: &Call, id: &str, has_head: bool) -> Answer<Reply> {
    call.admit(Need::Read, &["type attrs metadata options"])?;
    let (view, entity) = (view(call, &call.options(FORMS, Problem::BAD_DATA)?, &Value::Null)?, find(call, id)?);
    Ok(json(200, &view.show(has_head.then_some(&*entity), &view.attributes(&entity))))
}

pub(super) fn attribute(call: &Call, id: &str, name: &str, is_value: bool) -> Answer<Reply> {
    call.admit(Need::Read, &["type metadata options"])?;
    let view = View { attributes: vec![name.to_owned()], ..view(call, &[], &Value::Null)? };
    let attribute =
        view.attributes(&*find(call, id)?).pop().filter(|_| name != "*").ok_or_else(|| missing("attribute", name))?;
    if !is_value {
        return Ok(json(200, &view.attribute(&attribute)));
    }
    let value = value_of(&attribute);
    let offered = if value.is_object() || value.is_array() { [JSON, "text/plain"] } else { ["text/plain", JSON] };
    Ok(typed(200, call.accepted(&offered)?, &value))
}

pub(super) fn types(call: &Call, wanted: Option<&str>) -> Answer<Reply> {
    call.admit(Need::Read, &["limit offset options"])?;
    let options = call.options("count values noAttrDetail", Problem::BAD_DATA)?;
    let selection = read::selection(&[json!({"type": wanted})], &Value::Null, call.header("fiware-servicepath"))?;
    let mut types = BTreeMap::<Name, (usize, BTreeMap<Name, BTreeSet<Name>>)>::new();
    for entity in call.broker.store.select(&selection) {
        for name in entity.types.iter() {
            let (count, attributes) = types.entry(name.clone()).or_default();
            *count += 1;
            for attribute in default_instances(&entity) {
                let detail = (!options.contains(&"noAttrDetail")).then(|| type_of(attribute).into());
                attributes.entry(attribute.name.clone()).or_default().extend(detail);
            }
        }
    }
    let described = |(count, attributes): &(usize, BTreeMap<Name, BTreeSet<Name>>)| {
        let attributes: Object =
            attributes.iter().map(|(name, types)| (name.to_string(), json!({"types": types}))).collect();
        json!({"attrs": attributes, "count": count})
    };
    if let Some(name) = wanted {
        return Ok(json(200, &described(types.get(name).ok_or_else(|| missing("entity of the type", name))?)));
    }
    let page = call.page(options.contains(&"count"))?;
    let (some, total) = page.of(types.iter());
    let shown = |(name, census): (&Name, _)| {
        let mut json = described(census);
        json["type"] = json!(name);
        if options.contains(&"values") { json!(name) } else { json }
    };
    Ok(counted(some.into_iter().map(shown).collect(), page.is_counted.then_some(total)))
}
