//! A pipeline as an OpenLineage job event.

use serde_json::{Map, Value, json};
use weir_contract::Object;
use weir_core::clock;

use super::namespace_of;
use crate::{Flow, Graph, Node};

const PRODUCER: &str = concat!("urn:weir:", env!("CARGO_PKG_VERSION"));
const SPECIFICATION: &str = "https://openlineage.io/spec";

/// What the graph does not hold.
pub struct Described<'a> {
    pub tenant: &'a str,
    pub sql: Option<&'a str>,
    pub description: Option<&'a str>,
    pub object_of: &'a dyn Fn(&Node) -> Option<Object>,
}

fn facet(kind: &str, version: &str, mut body: Value) -> Value {
    body["_producer"] = PRODUCER.into();
    body["_schemaURL"] = format!("{SPECIFICATION}/facets/{version}/{kind}.json#/$defs/{kind}").into();
    body
}

fn present<const N: usize>(facets: [(&str, Option<Value>); N]) -> Value {
    facets.into_iter().filter_map(|(name, facet)| Some((name, facet?))).collect()
}

fn column_lineage(flows: &[&Flow], target: &Node, namespace: &str) -> Option<Value> {
    let (mut fields, mut of_rows) = (Map::new(), Vec::new());
    for flow in flows.iter().filter(|flow| flow.target == *target) {
        for link in flow.columns.iter().filter(|link| link.source_column.is_some()) {
            let how = match (&link.target_column, link.is_copy) {
                (None, _) => json!({"type": "INDIRECT"}),
                (_, true) => json!({"type": "DIRECT", "subtype": "IDENTITY"}),
                (_, false) => json!({"type": "DIRECT", "subtype": "TRANSFORMATION"}),
            };
            let input = json!({"namespace": namespace, "name": flow.source.name, "field": link.source_column, "transformations": [how]});
            let inputs = match &link.target_column {
                Some(name) => fields.entry(name).or_insert(json!({"inputFields": []}))["inputFields"].as_array_mut(),
                None => Some(&mut of_rows),
            };
            inputs?.push(input);
        }
    }
    let is_told = !fields.is_empty() || !of_rows.is_empty();
    is_told.then(|| facet("ColumnLineageDatasetFacet", "1-2-0", json!({"fields": fields, "dataset": of_rows})))
}

/// `None` for a pipeline that makes no dataset.
pub fn job_event(graph: &Graph, pipeline: &Node, described: &Described) -> Option<Value> {
    let namespace = namespace_of(described.tenant);
    let flows: Vec<_> =
        graph.flows().iter().filter(|it| it.through.as_ref() == Some(pipeline) && it.is_derivation()).collect();
    let owned = |kind: &str, node: &Node| {
        graph.owner(node).map(|name| facet(kind, "1-0-1", json!({"owners": [{"name": name}]})))
    };
    let dataset = |node: &Node| {
        let field = |it: &weir_contract::Property| {
            let texts = [
                ("name", Some(&it.name)),
                ("type", Some(&it.data_type.to_string())),
                ("description", it.description.as_ref()),
            ];
            present(texts.map(|(key, text)| (key, text.map(|text| json!(text)))))
        };
        let fields = (described.object_of)(node).map(|object| Value::from_iter(object.properties.iter().map(field)));
        let facets = present([
            ("schema", fields.map(|fields| facet("SchemaDatasetFacet", "1-1-1", json!({"fields": fields})))),
            ("ownership", owned("OwnershipDatasetFacet", node)),
            ("columnLineage", column_lineage(&flows, node, &namespace)),
        ]);
        json!({"namespace": namespace, "name": node.name, "facets": facets})
    };
    let outputs = std::collections::BTreeSet::from_iter(flows.iter().map(|flow| &flow.target));
    // Its stream, from which it also writes entities, is no input of its own.
    let is_input = |node: &&Node| node.kind != crate::NodeKind::Stream || !outputs.contains(node);
    let inputs = std::collections::BTreeSet::from_iter(flows.iter().map(|flow| &flow.source).filter(is_input));
    let facets = present([
        ("sql", described.sql.map(|query| facet("SQLJobFacet", "1-0-1", json!({"query": query})))),
        (
            "documentation",
            described.description.map(|it| facet("DocumentationJobFacet", "1-0-1", json!({"description": it}))),
        ),
        ("ownership", owned("OwnershipJobFacet", pipeline)),
    ]);
    (!flows.is_empty()).then(|| {
        json!({
            "eventTime": clock::to_rfc3339(clock::now_micros()),
            "producer": PRODUCER,
            "schemaURL": format!("{SPECIFICATION}/2-0-2/OpenLineage.json#/$defs/JobEvent"),
            "job": {"namespace": namespace, "name": pipeline.name, "facets": facets},
            "inputs": Value::from_iter(inputs.into_iter().map(dataset)),
            "outputs": Value::from_iter(outputs.iter().copied().map(dataset)),
        })
    })
}
