//! Finds the variables that a connector's `nodes` stand for.

use std::collections::{HashSet, VecDeque};

use opcua::client::Session;
use opcua::types::{
    AttributeId, BrowseDescription, BrowseDirection, BrowseResultMask, NodeClass, NodeId, ReadValueId,
    ReferenceDescription, ReferenceTypeId, TimestampsToReturn, Variant,
};
use weir_core::{Error, Result, text};

use super::failed;

const MOST_NODES: usize = 50_000;
const MOST_NAME_BYTES: usize = 1024;

/// A namespace's index can change when its server restarts, and its URI cannot.
#[derive(Debug)]
pub(super) struct NodeName {
    namespace_uri: Option<String>,
    id: NodeId,
}

impl NodeName {
    pub fn parse(text: &str) -> Result<Self> {
        let by_uri = text.strip_prefix("nsu=").and_then(|rest| rest.split_once(';'));
        let id = by_uri.map_or(text, |(_, id)| id).parse().map_err(|_| {
            Error::invalid(format!("`{}` is not a node id", text::clipped(text)))
                .hint("write it like ns=2;s=Pump1, ns=2;i=1001 or nsu=urn:plant;s=Pump1")
        })?;
        Ok(Self { namespace_uri: by_uri.map(|(uri, _)| uri.to_owned()), id })
    }

    async fn resolve(&self, session: &Session) -> Result<NodeId> {
        let Some(uri) = &self.namespace_uri else { return Ok(self.id.clone()) };
        let namespace = session.get_namespace_index(uri).await.map_err(failed("finding a namespace"))?;
        Ok(NodeId { namespace, ..self.id.clone() })
    }
}

pub(super) async fn read(session: &Session, node: NodeId, attribute: AttributeId) -> Result<Option<Variant>> {
    let wanted = [ReadValueId { attribute_id: attribute as u32, ..node.into() }];
    let values = session.read(&wanted, TimestampsToReturn::Neither, 0.0).await.map_err(failed("reading a node"))?;
    Ok(values.into_iter().next().and_then(|it| it.value))
}

/// Each with its name: the connector's own, and below an object the browse names that lead to it.
pub(super) async fn variables(session: &Session, nodes: &[(String, NodeName)]) -> Result<Vec<(String, NodeId)>> {
    let (mut variables, mut objects, mut seen) = (Vec::new(), VecDeque::new(), HashSet::new());
    for (name, node) in nodes {
        let node = node.resolve(session).await?;
        seen.insert(node.clone());
        // One that is not there is refused when it is to be monitored, with the server's reason.
        match read(session, node.clone(), AttributeId::NodeClass).await? {
            Some(Variant::Int32(class)) if class == NodeClass::Object as i32 => objects.push_back((name.clone(), node)),
            _ => variables.push((name.clone(), node)),
        }
    }
    while let Some((path, object)) = objects.pop_front() {
        for child in children(session, object).await? {
            let (name, node) = (format!("{path}/{}", child.browse_name.name), child.node_id.node_id);
            let is_property = child.reference_type_id == ReferenceTypeId::HasProperty;
            // The standard's own nodes, such as the server's diagnostics, are not the plant's.
            if is_property || node.namespace == 0 || child.node_id.server_index != 0 || !seen.insert(node.clone()) {
                continue;
            }
            if seen.len() > MOST_NODES || name.len() > MOST_NAME_BYTES {
                return Err(too_many());
            }
            match child.node_class {
                NodeClass::Object => objects.push_back((name, node)),
                NodeClass::Variable => variables.push((name, node)),
                _ => {}
            }
        }
    }
    // Siblings in different namespaces can have one name, and their readings must not mix.
    let mut names = HashSet::new();
    for (name, node) in &mut variables {
        if !names.insert(name.clone()) {
            *name = format!("{name} ({node})");
        }
    }
    Ok(variables)
}

fn too_many() -> Error {
    Error::invalid(format!("`nodes` leads to more than {MOST_NODES} nodes, or too deep")).hint("name narrower folders")
}

async fn children(session: &Session, node_id: NodeId) -> Result<Vec<ReferenceDescription>> {
    let wanted = [BrowseDescription {
        node_id,
        browse_direction: BrowseDirection::Forward,
        reference_type_id: ReferenceTypeId::HierarchicalReferences.into(),
        include_subtypes: true,
        node_class_mask: NodeClass::Object as u32 | NodeClass::Variable as u32,
        result_mask: BrowseResultMask::All as u32,
    }];
    let (mut page, mut children) = (session.browse(&wanted, 1000, None).await, Vec::new());
    while let Some(result) = page.map_err(failed("browsing"))?.pop() {
        if result.status_code.is_bad() {
            return Err(Error::invalid(format!("browsing {}: {}", wanted[0].node_id, result.status_code)));
        }
        children.extend(result.references.unwrap_or_default());
        if result.continuation_point.is_null_or_empty() {
            break;
        } else if children.len() > MOST_NODES {
            return Err(too_many());
        }
        page = session.browse_next(false, &[result.continuation_point]).await;
    }
    Ok(children)
}
