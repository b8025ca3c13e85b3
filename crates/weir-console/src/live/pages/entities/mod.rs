//! Entities: by type, and one at a time.

mod form;
mod sheet;

use std::sync::Arc;

use indexmap::IndexSet;
use maud::{Markup, html};
use serde_json::Value;
use weir_contract::Object;
use weir_core::{Error, ErrorKind, Result, text};
use weir_engine::{Session, StreamInfo};
use weir_sql::quote_text;

use super::broker::{self, Entity};
use super::split;
use crate::live::frame::{Page, Reply};
use crate::live::links;
use crate::live::rows::select;
use crate::live::visit::Visit;
use crate::live::widgets::*;

const MOST_COLUMNS: usize = 6;
const MOST_NEIGHBOURS: &str = "20";
const MOST_RELATIONSHIPS: usize = 5;

pub async fn list(visit: Arc<Visit>) -> Result<Reply> {
    if let Some(kind) = visit.given("download") {
        return sheet::download(&visit, kind).await;
    }
    let (stored, error) = split(match visit.action() {
        Some(_) => Some(sheet::store(&visit).await),
        None => None,
    });
    let types = broker::types(&visit.session).await?;
    let uploaded = stored.as_ref().and_then(|(_, kind)| kind.as_deref());
    let kind = uploaded.or(visit.given("type")).or(types.first().map(String::as_str)).unwrap_or_default();
    let (limit, offset) = (PAGE.to_string(), visit.skipped().to_string());
    let pattern: String = visit.text("text").trim().chars().map(|it| format!("\\x{{{:x}}}", u32::from(it))).collect();
    let fields = [("type", kind), ("limit", &limit), ("offset", &offset), ("idPattern", &format!(".*{pattern}.*"))];
    let (entities, total) =
        if kind.is_empty() { Default::default() } else { broker::query(&visit.session, &fields).await? };

    let simple = entities.iter().flat_map(|it| &it.attributes).filter(|(_, it)| !it["value"].is_object());
    let columns: Vec<_> =
        IndexSet::<_>::from_iter(simple.map(|(name, _)| name)).into_iter().take(MOST_COLUMNS).collect();
    let row = |entity: &Entity| {
        html! {
            td { a href=(links::entity(&entity.id)) { (entity.id) } }
            @for column in &columns { td { @if let Some(attribute) = entity.attributes.get(*column) { (shown(attribute)) } } }
        }
    };
    let body = html! {
        @if let Some((stored, _)) = &stored { p.notice role="status" { "Entities stored: " (stored) "." } }
        @if !types.is_empty() {
            (tabs(types.iter().map(|it| (it.as_str(), links::to("entities", &[("type", it)]), it == kind))))
            form.actions {
                input type="hidden" name="type" value=(kind);
                input type="search" name="text" value=(visit.text("text")) placeholder="Part of an id" aria-label="Id";
                button { "Find" }
            }
        }
        div.card {
            (table(html! { th { "Id" } @for column in &columns { th { (column) } } }, entities.iter().map(row), "There are none. Add one, or upload many."))
            (pager(&visit, total))
        }
        @if visit.may_edit() { (sheet::form(&visit)) }
    };
    Page::new("Entities", body)
        .with_lede(plain("The devices, machines and places that give records their context."))
        .with_actions(html! {
            @if !kind.is_empty() { a.button href=(links::to("entities", &[("download", kind)])) { "↓ As a project's file" } }
            @if visit.may_edit() { a.button.primary href=(links::to("entity", &[("type", kind)])) { "New entity" } }
        })
        .with_error(error)
        .reply()
}

pub async fn entity(visit: Arc<Visit>) -> Result<Reply> {
    let existing =
        match visit.given("id") {
            Some(id) => Some(broker::find(&visit.session, id).await?.ok_or_else(|| {
                Error::new(ErrorKind::NotFound, format!("there is no entity `{}`", text::clipped(id)))
            })?),
            None => None,
        };
    let error = match visit.action() {
        Some(_) => match form::save(&visit, existing.as_ref()).await {
            Ok(id) => return Reply::redirect(&links::entity(&id)),
            Err(error) => Some(error),
        },
        None => None,
    };
    let Some(entity) = existing else {
        visit.session.require(weir_engine::Role::Editor)?;
        return Page::new("New entity", form::form(&visit, None)).with_error(error).reply();
    };
    let body = html! {
        (description(&visit.session, &entity, None).await?)
        @if visit.may_edit() { (form::form(&visit, Some(&entity))) }
    };
    let readings = readings(&visit.session, &entity).await?;
    Page::new(&entity.id, body)
        .with_lede(html! { a href=(links::to("entities", &[("type", &entity.kind)])) { (entity.kind) } })
        .with_actions(html! { @for (link, stream) in readings { a.button href=(link) { "Its records in " (stream) } } })
        .with_error(error)
        .reply()
}

/// The name of its series, if those of the stream are entities like it.
fn series_in<'a>(stream: &Object, entity: &'a Entity) -> Option<&'a str> {
    entity.id.strip_prefix(&stream.series_link().filter(|link| link.entity_type == entity.kind)?.prefix)
}

/// The link to its page as a device, in each stream that has its records.
async fn readings(session: &Session, entity: &Entity) -> Result<Vec<(String, String)>> {
    let condition = |stream: StreamInfo| {
        let series = series_in(&session.definition(&stream.name).ok()?.gate.object, entity)?;
        Some((stream.name, series.to_owned()))
    };
    let mut wanted: Vec<_> = session.streams()?.into_iter().filter_map(condition).collect();
    let names: String = IndexSet::<_>::from_iter(wanted.iter().map(|it| &it.1))
        .iter()
        .map(|series| format!(", {}", quote_text(series)))
        .collect();
    let found =
        select(session, format!("select stream, series from system.series where series in (''{names})")).await?;
    wanted
        .retain(|(stream, series)| found.iter().any(|it| it.text("stream") == *stream && it.text("series") == *series));
    Ok(wanted.into_iter().map(|(stream, series)| (links::device(&stream, &series), stream)).collect())
}

fn shown(attribute: &Value) -> Markup {
    html! {
        @match (attribute["object"].as_str(), attribute.get("value").unwrap_or(attribute)) {
            (Some(id), _) => a href=(links::entity(id)) { (id) },
            (_, Value::String(text)) => (text::clipped(text)),
            (_, value) if value.to_string().len() > 80 => details { summary.muted { "JSON" } pre { (format!("{value:#}")) } },
            (_, value) => (value),
        }
        @if let Some(unit) = attribute["unitCode"].as_str() { " " span.muted { (unit) } }
    }
}

/// Its attributes, and the others of its type that point to the same things. Those link to their readings in `stream`.
pub async fn description(session: &Session, entity: &Entity, stream: Option<&Object>) -> Result<Markup> {
    let (mut groups, relationships) = (Vec::new(), Vec::from_iter(entity.relationships().take(MOST_RELATIONSHIPS)));
    for (name, object) in relationships {
        let condition = format!("{name}=={}", Value::from(object));
        let fields = [("type", entity.kind.as_str()), ("q", &condition), ("limit", MOST_NEIGHBOURS)];
        // NGSI-LD's query language cannot name an attribute that goes by a whole IRI.
        let (mut others, _) = broker::query(session, &fields).await.unwrap_or_default();
        others.retain(|other| other.id != entity.id);
        groups.extend((!others.is_empty()).then_some((name, others)));
    }
    let row = |(name, attribute): (&String, &Value)| html! { td.nowrap { (name) } td.raw { (shown(attribute)) } };
    let link = |other: &Entity| {
        stream
            .and_then(|it| Some(links::device(&it.name, series_in(it, other)?)))
            .unwrap_or_else(|| links::entity(&other.id))
    };
    Ok(html! {
        div.halves {
            (card("Context", html! {
                @if stream.is_some() { a href=(links::entity(&entity.id)) { (entity.id) } }
                (table(head("Attribute|Value"), entity.attributes.iter().map(row), "It has no attributes."))
            }))
            @if !groups.is_empty() {
                (card("Neighbours", html! { @for (name, others) in &groups {
                    small { "With the same " (name) }
                    ul { @for other in others { li { a href=(link(other)) { (other.id) } } } }
                } }))
            }
        }
    })
}
