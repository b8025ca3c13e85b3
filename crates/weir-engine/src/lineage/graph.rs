//! The graph, derived from what is applied and from what outside jobs have said.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use weir_context::{Entity, Name, Store};
use weir_contract::{Link, Object};
use weir_core::Result;
use weir_lineage::openlineage::{self, Described};
use weir_lineage::{ColumnLink, Flow, Graph, Node, NodeKind, Relation};
use weir_link::Kind;
use weir_pipeline::{ENTITIES, FLAGS, InputColumn, Outline, Spec};

use crate::{Role, Session, entities};

/// A contract does not say which types its relationships lead to, so this many entities are looked at.
const MOST_SAMPLED: usize = 1000;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Lineage {
    pub flows: Vec<Flow>,
    pub warnings: Vec<String>,
}

fn entities_of(entity_type: &str) -> Node {
    NodeKind::Entities.named(format!("{ENTITIES}{}", weir_context::Name::from(entity_type).local()))
}

/// What a pipeline's input is, by the name that it is read under. Flags count as their stream.
pub(super) fn node_of(input: &str) -> Node {
    match input.starts_with(ENTITIES) {
        true => NodeKind::Entities.named(input),
        false => NodeKind::Stream.named(input.strip_prefix(FLAGS).unwrap_or(input)),
    }
}

fn links_from(input: &str, outline: &Outline) -> Vec<ColumnLink> {
    if input.starts_with(FLAGS) {
        return vec![ColumnLink::default()];
    }
    let link = |source: &InputColumn, target: Option<&str>, is_copy| {
        (source.stream == input).then(|| ColumnLink::new(Some(&source.column), target, is_copy))
    };
    let made =
        outline.derivations.iter().flat_map(|(name, it)| it.sources.iter().map(move |source| (source, name, it)));
    let made = made.filter_map(|(source, name, it)| link(source, Some(name), !it.is_computed));
    made.chain(outline.conditions.iter().filter_map(|source| link(source, None, false))).collect()
}

fn add_pipeline(graph: &mut Graph, spec: &Spec, outline: &Outline) {
    let (pipeline, stream) = (NodeKind::Pipeline.named(&spec.name), NodeKind::Stream.named(spec.stream()));
    let (connector, mut flows) = (|name: &String| NodeKind::Connector.named(name), Vec::new());
    for input in &outline.inputs {
        let flow = Flow::new(node_of(&input.stream), stream.clone(), Relation::Rows);
        flows.push(flow.of_columns(links_from(&input.stream, outline)));
    }
    flows.extend(spec.lookup.iter().map(|it| Flow::new(connector(&it.connector), stream.clone(), Relation::Rows)));
    flows.extend(spec.output.sinks.iter().map(|name| Flow::new(stream.clone(), connector(name), Relation::Delivery)));
    if let Some(alert) = &spec.output.alert {
        let node = NodeKind::Alert.named(&spec.name);
        graph.add_node(node.clone(), spec.owner.clone());
        flows.push(Flow::new(stream.clone(), node.clone(), Relation::Delivery));
        flows.extend(alert.to.iter().map(|name| Flow::new(node.clone(), connector(name), Relation::Delivery)));
    }
    if let Some(output) = &spec.output.entities {
        let links = output.attributes.iter().flat_map(|(path, column)| {
            let attribute = path.split('.').next();
            let placing =
                [&output.id].into_iter().chain(&output.time).map(move |it| ColumnLink::new(Some(it), attribute, false));
            [ColumnLink::new(Some(column), attribute, !path.contains('.'))].into_iter().chain(placing)
        });
        flows.push(Flow::new(stream, entities_of(&output.type_name), Relation::Attributes).of_columns(links));
    }
    graph.add_node(pipeline.clone(), spec.owner.clone());
    flows.into_iter().for_each(|flow| graph.add(flow.through(&pipeline)));
}

/// The types that the first step of a path leads to from some entities, each with the rest of the path, and so on.
fn types_along<'a>(store: &Store, from: Vec<Arc<Entity>>, path: &'a str) -> BTreeSet<(Name, &'a str)> {
    let Some((step, rest)) = path.split_once('.') else { return BTreeSet::new() };
    let values =
        from.iter().filter_map(|entity| entity.attribute_by_short_name(step)).flat_map(|it| it.value.elements());
    let targets: Vec<_> = values.filter_map(|id| store.get(id.as_str()?)).take(MOST_SAMPLED).collect();
    let mut found: BTreeSet<_> = targets.iter().map(|entity| (entity.types[0].clone(), rest)).collect();
    found.extend(types_along(store, targets, rest));
    found
}

fn add_entity_links(graph: &mut Graph, object: &Object, store: Option<&Store>) {
    let stream = NodeKind::Stream.named(&object.name);
    if let Some(Link { entity_type, id, .. }) = &object.settings.entity {
        let link = |name: &str| match name == id || Some(name) == object.event_time() {
            true => ColumnLink::new(Some(name), None, false),
            false => ColumnLink::new(Some(name), Some(name), true),
        };
        let links = object.properties.iter().filter(|it| it.context.is_none()).map(|it| link(&it.name));
        graph.add(Flow::new(stream.clone(), entities_of(entity_type), Relation::Attributes).of_columns(links));
    }
    if let Some(context) = &object.settings.context {
        let link = |(column, path): (usize, &str)| {
            ColumnLink::new(path.split('.').next(), Some(&object.properties[column].name), !path.contains('.'))
        };
        // Whether an entity is there at all decides what becomes of a record.
        let links = object.context_paths().map(link).chain([ColumnLink::new(Some("id"), None, false)]);
        let mut by_type = BTreeMap::from([(entities_of(&context.link.entity_type), Vec::from_iter(links))]);
        if let Some(store) = store {
            let sample = entities::first_of_type(store, Kind::of(&context.link).short_name(), MOST_SAMPLED);
            for (column, path) in object.context_paths() {
                for (name, rest) in types_along(store, sample.clone(), path) {
                    by_type.entry(entities_of(&name)).or_default().push(link((column, rest)));
                }
            }
        }
        for (source, links) in by_type {
            graph.add(Flow::new(source, stream.clone(), Relation::Context).of_columns(links));
        }
    }
}

impl Session {
    /// Without outside jobs.
    pub(super) fn own_graph(&self) -> Graph {
        let (mut graph, broker) = (Graph::default(), self.open_broker());
        for (name, stream) in self.tenant.streams() {
            let (definition, node) = (stream.definition(), NodeKind::Stream.named(name));
            graph.add_node(node.clone(), definition.contract.owner.clone());
            add_entity_links(&mut graph, &definition.gate.object, broker.as_ref().map(|it| &*it.store));
            for (_, to) in definition.gate.object.references().filter_map(|to| self.tenant.target(to)) {
                let flow = Flow::new(NodeKind::Stream.named(to.object), node.clone(), Relation::Reference);
                let links = to.properties.iter().map(|column| ColumnLink::new(Some(column), None, false));
                graph.add(if to.properties.is_empty() { flow } else { flow.of_columns(links) });
            }
        }
        for (source, stream) in self.source_streams() {
            graph.add(Flow::new(NodeKind::Connector.named(source), NodeKind::Stream.named(stream), Relation::Rows));
        }
        self.entity_tables().iter().for_each(|table| graph.add_node(entities_of(&table.name), None));
        for planned in self.tenant.pipelines.planned.read().iter() {
            add_pipeline(&mut graph, &planned.spec, &planned.outline);
        }
        graph
    }

    pub(super) async fn graph(&self) -> Result<Graph> {
        self.require(Role::Viewer)?;
        let mut graph = self.own_graph();
        self.outside_jobs().await?.values().for_each(|job| job.add_to(&mut graph));
        Ok(graph)
    }

    pub async fn lineage(&self) -> Result<Lineage> {
        let graph = self.graph().await?;
        let is_gone = |node: &&Node| node.kind == NodeKind::Outside && openlineage::own_name(&node.name).is_some();
        let gone = graph.nodes().filter(is_gone).map(|it| format!("a job names {}, which is no longer there", it.name));
        let warnings = graph.cycles().into_iter().map(|(_, warning)| warning).chain(gone).collect();
        Ok(Lineage { flows: graph.flows().to_vec(), warnings })
    }

    /// A job event for each pipeline that makes a dataset.
    pub fn lineage_events(&self) -> Result<Vec<Value>> {
        self.require(Role::Viewer)?;
        let (graph, pipelines) = (self.own_graph(), self.tenant.pipelines.planned.read().clone());
        let object_of = |node: &Node| Some(self.tenant.stream(&node.name).ok()?.definition().gate.object.clone());
        let event = |spec: &Spec| {
            let (sql, description) = (spec.sql.as_deref(), spec.description.as_deref());
            let described = Described { tenant: &self.tenant.name, sql, description, object_of: &object_of };
            openlineage::job_event(&graph, &NodeKind::Pipeline.named(&spec.name), &described)
        };
        Ok(pipelines.iter().filter_map(|planned| event(&planned.spec)).collect())
    }
}
