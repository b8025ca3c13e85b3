//! `/entityOperations`. Elements are applied in order, each on its own, and all in one commit.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::{Value, json};
use weir_context::{Fragment, Transaction};

use super::attributes::append;
use super::entities::{create_new, existing, replace_whole};
use super::{Context, patch, read};
use crate::Need;
use crate::call::{Call, Reply, batch, empty, json};
use crate::fault::{Answer, Problem, bad};

/// An element's id, and whether it made an entity.
type Outcome<'a> = (&'a Value, Answer<bool>);

enum Element {
    Whole(Fragment),
    /// What it means depends on the entity.
    Patch(Arc<Context>),
}

pub(super) async fn write(call: &Call<'_>, verb: &str) -> Answer<Reply> {
    call.admit(Need::Write, &["local options"])?;
    let known = [("upsert", "replace update"), ("update", "noOverwrite")].into_iter().find(|(own, _)| *own == verb);
    let options = call.options(known.map_or("", |(_, options)| options), Problem::MALFORMED)?;
    let (mut bodies, mut elements) = (batch(call.ld_json()?)?, Vec::new());
    // A context that cannot be had is asked for once, and not once for each element.
    let mut last: Option<(Option<Value>, Answer<Arc<Context>>)> = None;
    for body in &mut bodies {
        let source = body.get("@context").cloned();
        let context = match last.take().filter(|(earlier, _)| *earlier == source && body.is_object()) {
            Some((_, context)) => context,
            None => call.context_of(body).await,
        };
        last = body.is_object().then(|| (source, context.clone()));
        elements.push(context.and_then(|context| match verb {
            "merge" => patch::check(body).map(|()| Element::Patch(context)),
            _ => read::fragment(body, context.terms()).map(Element::Whole),
        }));
    }
    let apply = |transaction: &mut Transaction, body: &Value, element: Answer<Element>| {
        let (element, id) = (element?, read::id(body)?);
        match (element, verb, transaction.get(id)) {
            (Element::Whole(fragment), "create", _) | (Element::Whole(fragment), "upsert", None) => {
                return create_new(transaction, id, fragment).map(|()| true);
            }
            (Element::Whole(fragment), "upsert", Some(entity)) if !options.contains(&"update") => {
                replace_whole(transaction, &entity, fragment)?
            }
            (Element::Whole(fragment), _, found) => {
                let entity = found.map_or_else(|| existing(transaction, id), Ok)?;
                let kept = append(transaction, &entity, fragment, !options.contains(&"noOverwrite"))?;
                if !kept.is_empty() {
                    return Err(Problem::EXISTS.because(format!("these were not overwritten: {}", kept.join(", "))));
                }
            }
            (Element::Patch(context), ..) => {
                let entity = existing(transaction, id)?;
                let merged = patch::merged(&entity, body, &context, None, transaction.takes_observations(&entity))?;
                transaction.update(&entity, merged)?;
            }
        }
        Ok(false)
    };
    let outcomes = call.write(|transaction| {
        Ok(bodies.iter().zip(elements).map(|(body, it)| (&body["id"], apply(transaction, body, it))).collect())
    });
    Ok(report(outcomes.await?))
}

pub(super) async fn delete(call: &Call<'_>) -> Answer<Reply> {
    call.admit(Need::Manage, &["local"])?;
    let ids = batch(call.ld_json()?)?;
    let delete = |transaction: &mut Transaction, id: &Value| {
        let entity = existing(transaction, read::uri(id.as_str().ok_or_else(|| bad("an id is text"))?)?)?;
        Ok(transaction.delete(&entity).map(|()| false)?)
    };
    Ok(report(call.write(|transaction| Ok(ids.iter().map(|id| (id, delete(transaction, id))).collect())).await?))
}

fn report(outcomes: Vec<Outcome>) -> Reply {
    let failed = outcomes.iter().filter_map(|(id, outcome)| Some((id, outcome.as_ref().err()?)));
    let errors: Vec<_> = failed.map(|(id, fault)| json!({"entityId": id, "error": fault.in_ld()})).collect();
    let ids = |is_listed: fn(bool) -> bool| -> Vec<_> {
        let (mut seen, done) =
            (HashSet::new(), outcomes.iter().filter(|it| it.1.as_ref().is_ok_and(|it| is_listed(*it))));
        done.map(|(id, _)| *id).filter(|id| seen.insert(id.as_str())).collect()
    };
    match ids(|is_new| is_new) {
        _ if !errors.is_empty() => json(207, &json!({"success": ids(|_| true), "errors": errors})),
        created if created.is_empty() => empty(204),
        created => json(201, &json!(created)),
    }
}
