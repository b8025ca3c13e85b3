//! What depends on a dataset, a column or a device, and what lies before and after an incident.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use weir_contract::{Object, Type};
use weir_core::{Error, ErrorKind, Result, clock, text};
use weir_lineage::{Affected, Graph, Node, NodeKind, Relation};
use weir_monitor::Incident;
use weir_pipeline::ENTITIES;
use weir_sql::{quote_name, quote_text};

use crate::{Session, entities};

/// How far apart a fault and its effect may be seen, in either order: each is found by a window of its own.
const MOST_DELAY: i64 = 15 * 60 * clock::MICROS_PER_SECOND;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Impact {
    /// What the name stands for. For a device, the streams that have its records.
    pub of: Vec<Node>,
    pub column: Option<String>,
    /// The nearest first.
    pub affected: Vec<Affected>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct IncidentDetail {
    #[serde(flatten)]
    pub incident: Incident,
    /// An incident further upstream that went on when this one began.
    pub likely_cause: Option<Incident>,
    pub affects: Vec<Affected>,
}

/// As in SQL, a name matches whatever its case when only one does.
fn only<'a, T>(wanted: &str, known: impl Iterator<Item = (&'a str, T)>) -> Option<T> {
    let mut alike: Vec<_> = known.filter(|(name, _)| name.eq_ignore_ascii_case(wanted)).collect();
    let place = alike.iter().position(|(name, _)| *name == wanted).or((alike.len() == 1).then_some(0))?;
    Some(alike.swap_remove(place).1)
}

fn starts(graph: &Graph) -> impl Iterator<Item = (&str, &Node)> {
    let nodes = graph.nodes().filter(|node| node.kind.is_dataset() || node.kind == NodeKind::Connector);
    nodes.map(|node| (node.name.as_str(), node))
}

/// An SQL condition that a record is about the device. `None` if no column says which that is.
fn is_about(object: &Object, device: &str) -> Option<String> {
    let sole_key = object.key.iter().copied().filter(|_| object.key.len() == 1);
    let named = object.series_columns().into_iter().chain(sole_key).map(|column| (column, device));
    let linked =
        object.links().filter_map(|link| Some((object.index_of(&link.id)?, device.strip_prefix(&link.prefix)?)));
    let condition = |(column, value): (usize, &str)| {
        let (property, name) = (&object.properties[column], quote_name(&object.properties[column].name));
        match property.data_type {
            Type::String | Type::Any => Some(format!("{name} = {}", quote_text(value))),
            Type::Integer(_) => Some(format!("{name} = {}", value.parse::<i64>().ok()?)),
            _ => None,
        }
    };
    named.chain(linked).filter_map(condition).reduce(|all, one| format!("{all} or {one}"))
}

impl Session {
    /// `name` is a dataset's, `DATASET.COLUMN`, or else a device's.
    pub async fn impact(&self, name: &str) -> Result<Impact> {
        let graph = self.graph().await?;
        let dataset = |name: &str| only(name, starts(&graph));
        let of_column = name.rmatch_indices('.').find_map(|(at, _)| Some((dataset(&name[..at])?, &name[at + 1..])));
        let (of, column) = match (dataset(name), of_column) {
            (Some(node), _) => (vec![node.clone()], None),
            (_, Some((node, column))) => (vec![node.clone()], Some(self.column_named(&graph, node, column)?)),
            _ => (self.streams_of_device(&graph, name).await?, None),
        };
        if of.is_empty() {
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("no dataset or device is named `{}`", text::clipped(name)),
            )
            .hint(text::suggest(name, starts(&graph).map(|(name, _)| name))));
        }
        let copied = column.iter().flat_map(|column| self.copied_by(&of[0], column)).collect::<Vec<_>>();
        let starts = of.iter().map(|node| (node, column.as_deref()));
        let affected = graph.impact(&Vec::from_iter(starts.chain(copied.iter().map(|it| (&of[0], Some(it.as_str()))))));
        Ok(Impact { of, column, affected })
    }

    /// The stream's context, if this is the column that says whose that is.
    fn copied_by(&self, node: &Node, column: &str) -> Vec<String> {
        let Ok(definition) = self.tenant.stream(&node.name).map(|stream| stream.definition()) else {
            return Vec::new();
        };
        let object = &definition.gate.object;
        let paths = object.context_paths().filter(|_| object.settings.context.iter().any(|it| it.link.id == column));
        paths.map(|(place, _)| object.properties[place].name.clone()).collect()
    }

    /// The columns of an outside dataset are not all known.
    fn column_named(&self, graph: &Graph, node: &Node, column: &str) -> Result<String> {
        let known: BTreeSet<String> = match node.kind {
            NodeKind::Stream => self
                .tenant
                .stream(&node.name)?
                .definition()
                .gate
                .object
                .properties
                .iter()
                .map(|it| it.name.clone())
                .collect(),
            NodeKind::Entities => {
                let all = self.open_broker().map(|it| entities::of_type(&it.store, &node.name[ENTITIES.len()..]));
                let held: BTreeSet<_> =
                    all.iter().flatten().flat_map(|it| &it.attributes).map(|it| it.name.local()).collect();
                let linked = graph.flows().iter().flat_map(|flow| flow.columns.iter().map(move |link| (flow, link)));
                let linked = linked
                    .flat_map(|(flow, it)| [(&flow.source, &it.source_column), (&flow.target, &it.target_column)]);
                let linked = linked.filter(|(end, _)| *end == node).filter_map(|(_, name)| name.as_deref());
                held.into_iter().chain(linked).chain(["id"]).map(str::to_owned).collect()
            }
            _ => return Ok(column.to_owned()),
        };
        let names = || known.iter().map(String::as_str);
        only(column, names().map(|name| (name, name.to_owned()))).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("`{}` has no column `{}`", node.name, text::clipped(column)))
                .hint(text::suggest(column, names()))
        })
    }

    /// Among those that no pipeline writes.
    async fn streams_of_device(&self, graph: &Graph, device: &str) -> Result<Vec<Node>> {
        let mut found = Vec::new();
        for (name, stream) in self.tenant.streams() {
            let node = NodeKind::Stream.named(&name);
            let by_pipeline =
                graph.flows().iter().filter(|it| it.through.as_ref().is_some_and(|it| it.kind == NodeKind::Pipeline));
            let is_made = by_pipeline.into_iter().any(|flow| flow.target == node && flow.relation == Relation::Rows);
            if let Some(condition) = is_about(&stream.definition().gate.object, device).filter(|_| !is_made) {
                let rows: Vec<Value> =
                    self.rows(format!("select 1 from {} where {condition} limit 1", quote_name(&name))).await?;
                found.extend(rows.first().map(|_| node));
            }
        }
        Ok(found)
    }

    pub async fn incident_detail(&self, id: &str) -> Result<IncidentDetail> {
        let (incident, graph) = (self.incident(id).await?, self.graph().await?);
        let (node, began) = (NodeKind::Stream.named(&incident.stream), incident.started_at.0);
        let upstream = graph.upstream(&node);
        let fitness = |other: &Incident| {
            let end = other.ended_at.or(other.resolved_at).map_or(i64::MAX, |end| end.0.saturating_add(MOST_DELAY));
            let distance = upstream.get(&NodeKind::Stream.named(&other.stream))?;
            let shares_series = other.series.iter().any(|series| incident.series.contains(series));
            let went_on = (other.started_at.0 - MOST_DELAY..=end).contains(&began);
            went_on.then_some((shares_series, *distance, -(other.started_at.0 - began).abs()))
        };
        let others = self.incidents(true).await?.into_iter();
        let likely_cause = others.filter_map(|it| Some((fitness(&it)?, it))).max_by_key(|it| it.0).map(|it| it.1);

        // Rows that are rejected or never come are lacking in every column.
        let is_of_values =
            !incident.properties.is_empty() && !["rejected", "silence", "freshness"].contains(&incident.test.as_str());
        let columns = incident.properties.iter().map(|path| path.split(['.', '[']).next());
        let starts: Vec<_> =
            if is_of_values { columns.map(|column| (&node, column)).collect() } else { vec![(&node, None)] };
        Ok(IncidentDetail { affects: graph.impact(&starts), likely_cause, incident })
    }
}
