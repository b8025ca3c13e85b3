//! Reading `/temporal/entities`

use std::sync::Arc;

use serde_json::{Value, json};
use weir_context::{Entity, Kind, Time};

use super::aggregate::Aggregation;
use super::criteria::{Criteria, SELECTING, SHOWING};
use super::exchange::{PAGING, PLAIN, reply};
use super::read::{self, KINDS};
use super::timeline::{Instance, Timeline, Window};
use super::view::{View, one_or_many};
use crate::Need;
use crate::call::{Call, Headers, Object, Reply};
use crate::fault::{Answer, Problem, missing, quoted};

const TIMING: &str = "timerel timeAt endTimeAt timeproperty lastN aggrMethods aggrPeriodDuration";
/// Entities whose history is read at once.
const MOST_AT_ONCE: usize = 256;

struct Temporal {
    window: Window,
    view: View,
    is_simplified: bool,
    aggregation: Option<Aggregation>,
}

impl Temporal {
    fn of(call: &Call, criteria: &Criteria) -> Answer<Self> {
        let (view, form) = criteria.view(call, "normalized temporalValues aggregatedValues")?;
        let aggregation = (form == Some("aggregatedValues")).then(|| Aggregation::parse(&criteria.json["aggrParams"]));
        let (window, is_simplified) = (Window::parse(&criteria.json["temporalQ"])?, form == Some("temporalValues"));
        Ok(Self { window, view, is_simplified, aggregation: aggregation.transpose()? })
    }

    /// The entities that have anything to show, and the `Content-Range` if that is not all.
    fn show(&self, call: &Call, mut timelines: Vec<Timeline>) -> Answer<(Vec<Value>, Option<String>)> {
        for timeline in &mut timelines {
            timeline.series.retain(|(name, _), _| self.view.shown().has(name));
        }
        let page = call.broker.options.temporal_page;
        let range = self.aggregation.is_none().then(|| self.window.cut(&mut timelines, page)).flatten();
        let shown = timelines.iter().map(|timeline| self.entity(timeline)).collect::<Answer<Vec<_>>>()?;
        Ok((shown.into_iter().filter(|it| !it.is_empty()).map(Value::Object).collect(), range))
    }

    fn entity(&self, timeline: &Timeline) -> Answer<Object> {
        let mut object = self.view.head(&timeline.entity, self.view.shown());
        let all: Vec<_> = timeline.series.iter().collect();
        for datasets in all.chunk_by(|(a, _), (b, _)| a.0 == b.0) {
            let (mut shown, name) = (Vec::new(), &datasets[0].0.0);
            for ((_, dataset), instances) in datasets {
                let kind = instances.first().map_or(Kind::Property, |instance| instance.attribute.kind);
                let (_, type_name, key) = KINDS[kind as usize];
                let mut series = Object::from_iter([("type".to_owned(), type_name.into())]);
                series.extend(dataset.iter().map(|dataset| ("datasetId".to_owned(), json!(dataset))));
                match &self.aggregation {
                    Some(aggregation) => series.extend(aggregation.of(instances, &self.window)?),
                    None if self.is_simplified => {
                        let pair = |it: &Instance| {
                            json!([emptied(it).unwrap_or_else(|| self.view.simplified(&it.attribute)), it.time])
                        };
                        series.insert(format!("{key}s"), instances.iter().map(pair).collect());
                    }
                    None => {
                        shown.extend(instances.iter().map(|instance| self.instance(instance)));
                        continue;
                    }
                }
                shown.push(series.into());
            }
            let is_normalized = self.aggregation.is_none() && !self.is_simplified;
            let shown = if is_normalized { shown.into() } else { one_or_many(shown) };
            object.insert(self.view.terms().compact(name).into(), shown);
        }
        Ok(object)
    }

    fn instance(&self, instance: &Instance) -> Value {
        let mut json = Value::Object(self.view.instance(&instance.attribute));
        match emptied(instance) {
            Some(none) => json["value"] = none,
            None => json["instanceId"] = instance.id.as_str().into(),
        }
        if instance.attribute.is_deleted() {
            json["deletedAt"] = json!(Time::from(instance.attribute.modified_at));
        }
        json
    }
}

/// The removal of an entity's scopes is shown as an empty list of them.
fn emptied(instance: &Instance) -> Option<Value> {
    (&*instance.attribute.name == "scope" && instance.attribute.is_deleted()).then(|| json!([]))
}

fn ranged(media: &str, view: &View, body: Value, range: Option<String>) -> Reply {
    match range {
        Some(range) => reply(206, media, &view.context, body).with("content-range", range),
        None => reply(200, media, &view.context, body),
    }
}

pub(super) async fn retrieve(call: &Call<'_>, id: &str) -> Answer<Reply> {
    call.admit(Need::Read, &[SHOWING, TIMING])?;
    let (media, criteria) = (call.accepted(PLAIN)?, Criteria::of(call).await?);
    let (temporal, store) = (Temporal::of(call, &criteria)?, &call.broker.store);
    let entity = store.ever(read::uri(id)?).ok_or_else(|| missing("entity", id))?;
    let (Temporal { window, view, .. }, ids) = (&temporal, [entity.id.clone()]);
    let evolution = store.evolutions(&ids, window.observed()).await?.remove(id).unwrap_or_default();
    let timeline = window.timeline(entity, window.instances(evolution), view);
    let is_known = |name| timeline.entity.attribute(name).is_some();
    let has_asked =
        view.attributes.is_empty() || !timeline.series.is_empty() || view.attributes.iter().any(|it| is_known(it));
    let (mut shown, range) = temporal.show(call, vec![timeline])?;
    let lacking = || Problem::NOT_FOUND.because(format!("{} has none of the members asked for", quoted(id)));
    Ok(ranged(media, view, shown.pop().filter(|_| has_asked).ok_or_else(lacking)?, range))
}

pub(super) async fn query(call: &Call<'_>) -> Answer<Reply> {
    call.admit(Need::Read, &[SELECTING, SHOWING, TIMING, PAGING, "orderBy"])?;
    let (media, criteria) = (call.accepted(PLAIN)?, Criteria::of(call).await?);
    let (temporal, selection) = (Temporal::of(call, &criteria)?, criteria.narrow_selection(call)?);
    let (page, store, identity) = (call.ld_page()?, &call.broker.store, selection.identity());
    let existing =
        store.select(&identity).filter(|it| store.get(&it.id).is_some_and(|first| first.serial == it.serial));
    let all = existing.chain(store.gone(&identity).into_iter().filter(|it| store.get(&it.id).is_none()));
    let mut candidates: Box<dyn Iterator<Item = Arc<Entity>> + Send> = match criteria.order()? {
        Some(order) => Box::new(order.sort(all, &|id| store.get(id)).into_iter()),
        None => Box::new(all),
    };
    let (Temporal { window, view, .. }, mut timelines, mut total) = (&temporal, Vec::new(), 0);
    let wanted = page.offset..page.offset.saturating_add(page.limit);
    let mut at_once = wanted.end.saturating_add(1).min(MOST_AT_ONCE);
    while page.is_counted || total <= wanted.end {
        let entities: Vec<_> = candidates.by_ref().take(at_once).collect();
        let ids: Vec<_> = entities.iter().map(|entity| entity.id.clone()).collect();
        if ids.is_empty() {
            break;
        }
        let mut evolutions = store.evolutions(&ids, window.observed()).await?;
        for entity in entities {
            let instances = window.instances(evolutions.remove(&entity.id).unwrap_or_default());
            // A condition holds if any instance in the window meets it.
            let attributes = instances.iter().map(|instance| instance.attribute.clone()).collect();
            let is_met = selection.matches(&Entity { attributes, ..entity.without_attributes() }, &|id| store.get(id));
            let timeline = window.timeline(entity, instances, view);
            if is_met && !timeline.series.is_empty() {
                timelines.extend(wanted.contains(&total).then_some(timeline));
                total += 1;
            }
        }
        at_once = MOST_AT_ONCE.min(at_once * 2);
    }
    let (shown, range) = temporal.show(call, timelines)?;
    Ok(call.paged(ranged(media, view, shown.into(), range), page, total, media))
}
