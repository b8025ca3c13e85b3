//! What events say of a job that runs elsewhere.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use weir_core::{Error, ErrorKind, Result, clock, text};

use super::{NAMESPACE, namespace_of};
use crate::{ColumnLink, Flow, Graph, NodeKind, Relation};

pub const JOBS_CONTRACT: &str = include_str!("jobs.odcs.yaml");
const MOST_NAME_BYTES: usize = 1000;
/// Of one job: its inputs times its outputs, and its links between columns.
const MOST_LINKS: usize = 10_000;

/// Of a run, a job or a dataset.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Event {
    event_time: String,
    event_type: Option<String>,
    #[serde(default)]
    run: Value,
    job: Option<Named>,
    dataset: Option<Named>,
    inputs: Option<Vec<Named>>,
    outputs: Option<Vec<Named>>,
}

#[derive(Debug, Deserialize)]
struct Named {
    namespace: String,
    name: String,
    #[serde(default)]
    facets: Value,
}

/// A row of `system.jobs`. It and its datasets are named `NAMESPACE/NAME`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    owner: Option<String>,
    run: Option<String>,
    state: Option<String>,
    event_time: String,
    pub inputs: BTreeSet<String>,
    pub outputs: BTreeSet<String>,
    columns: BTreeSet<Column>,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Column {
    source: String,
    source_column: String,
    target: String,
    /// Absent if the source decides which rows there are.
    target_column: Option<String>,
    is_copy: bool,
}

/// The tenant's own name for a job's dataset, if it is in Weir's namespace.
pub fn own_name(dataset: &str) -> Option<&str> {
    dataset.strip_prefix(NAMESPACE)?.strip_prefix('/')
}

fn full_name(namespace: &str, name: &str, tenant: &str) -> Result<String> {
    if [namespace, name].iter().any(|part| part.is_empty() || part.len() > MOST_NAME_BYTES) {
        return Err(Error::invalid(format!("a namespace and a name each have 1 to {MOST_NAME_BYTES} bytes")));
    }
    match namespace.split_once("://") {
        Some(_) if namespace == namespace_of(tenant) => Ok(format!("{NAMESPACE}/{name}")),
        // A user's name alone can be part of a place, as Azure's container is.
        Some((scheme, rest)) if let Some((_, host)) = rest.rsplit_once('@').filter(|(user, _)| user.contains(':')) => {
            Ok(format!("{scheme}://{host}/{name}"))
        }
        _ => Ok(format!("{namespace}/{name}")),
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Named {
    fn full_name(&self, tenant: &str) -> Result<String> {
        full_name(&self.namespace, &self.name, tenant)
    }

    fn columns(&self, tenant: &str) -> Result<Vec<Column>> {
        let (facet, target) = (&self.facets["columnLineage"], self.full_name(tenant)?);
        let fields = facet["fields"].as_object().into_iter().flatten();
        let of_fields = fields.flat_map(|(name, it)| items(&it["inputFields"]).map(move |input| (Some(name), input)));
        let column = |(name, input): (Option<&String>, &Value)| {
            let part = |key: &str| {
                input[key]
                    .as_str()
                    .ok_or_else(|| Error::invalid(format!("an input field of `columnLineage` has no `{key}`")))
            };
            Ok(Column {
                source: full_name(part("namespace")?, part("name")?, tenant)?,
                source_column: text::clipped(part("field")?),
                target: target.clone(),
                target_column: name.map(|name| text::clipped(name)),
                is_copy: items(&input["transformations"]).any(|it| it["subtype"] == "IDENTITY"),
            })
        };
        of_fields.chain(items(&facet["dataset"]).map(|input| (None, input))).take(MOST_LINKS + 1).map(column).collect()
    }
}

impl Event {
    /// `None` for an event of a dataset alone, which says nothing of what is made from what.
    pub fn job(&self, tenant: &str) -> Result<Option<Job>> {
        let Some(job) = &self.job else {
            return self
                .dataset
                .as_ref()
                .map(|_| None)
                .ok_or_else(|| Error::invalid("the event has no `job` or `dataset`"));
        };
        // Some producers leave the zone out.
        let time =
            clock::from_rfc3339(&self.event_time).or_else(|| clock::from_rfc3339(&format!("{}Z", self.event_time)));
        let time =
            time.ok_or_else(|| Error::invalid(format!("`{}` is not a time", text::clipped(&self.event_time))))?;
        let names = |datasets: &Option<Vec<Named>>| {
            datasets.iter().flatten().map(|it| it.full_name(tenant)).collect::<Result<_>>()
        };
        let columns = self.outputs.iter().flatten().map(|output| output.columns(tenant)).collect::<Result<Vec<_>>>()?;
        Ok(Some(Job {
            name: job.full_name(tenant)?,
            owner: job.facets["ownership"]["owners"][0]["name"].as_str().map(text::clipped),
            run: self.run["runId"].as_str().map(text::clipped),
            state: self.event_type.as_deref().map(text::clipped),
            event_time: clock::to_rfc3339(time),
            inputs: names(&self.inputs)?,
            outputs: names(&self.outputs)?,
            columns: columns.into_iter().flatten().collect(),
        }))
    }
}

impl Job {
    /// The events of one run add up, and a later run that names datasets takes the place of an earlier one.
    pub fn after(self, before: Option<&Self>) -> Result<Self> {
        let merged = match before.cloned() {
            None => self,
            Some(before) => {
                let is_late = clock::from_rfc3339(&self.event_time) < clock::from_rfc3339(&before.event_time);
                let (older, mut newer) = if is_late { (self, before) } else { (before, self) };
                if newer.inputs.is_empty() && newer.outputs.is_empty() {
                    Self {
                        state: newer.state,
                        event_time: newer.event_time,
                        owner: newer.owner.or(older.owner),
                        ..older
                    }
                } else {
                    if newer.run.is_some() && newer.run == older.run {
                        newer.inputs.extend(older.inputs);
                        newer.outputs.extend(older.outputs);
                        newer.columns.extend(older.columns);
                    }
                    Self { owner: newer.owner.or(older.owner), ..newer }
                }
            }
        };
        if merged.columns.len().max(merged.inputs.len().max(1) * merged.outputs.len().max(1)) > MOST_LINKS {
            let most = text::grouped(MOST_LINKS as u64);
            return Err(Error::new(
                ErrorKind::TooLarge,
                format!("the job links more than {most} pairs of datasets or columns"),
            ));
        }
        Ok(merged)
    }

    /// The graph must have the tenant's own datasets already.
    pub fn add_to(&self, graph: &mut Graph) {
        let (job, graph_so_far) = (NodeKind::Job.named(&self.name), &*graph);
        let node = |dataset: &String| {
            let own = own_name(dataset)
                .into_iter()
                .flat_map(|name| [NodeKind::Stream, NodeKind::Entities].map(|it| it.named(name)));
            own.into_iter().find(|node| graph_so_far.has(node)).unwrap_or_else(|| NodeKind::Outside.named(dataset))
        };
        let [inputs, outputs] =
            [&self.inputs, &self.outputs].map(|it| Vec::from_iter(it.iter().map(|it| (it, node(it)))));
        graph.add_node(job.clone(), self.owner.clone());
        for (output, target) in &outputs {
            graph.add_node(target.clone(), self.owner.clone().filter(|_| target.kind == NodeKind::Outside));
            let made: Vec<_> = self.columns.iter().filter(|it| it.target == **output).collect();
            for (input, source) in &inputs {
                let link =
                    |it: &&Column| ColumnLink::new(Some(&it.source_column), it.target_column.as_deref(), it.is_copy);
                let links: Vec<_> = made.iter().filter(|it| it.source == **input).map(link).collect();
                let flow = Flow::new(source.clone(), target.clone(), Relation::Rows).through(&job);
                graph.add(if links.is_empty() { flow } else { flow.of_columns(links) });
            }
        }
        for (_, source) in inputs.into_iter().filter(|_| outputs.is_empty()) {
            graph.add(Flow::new(source, job.clone(), Relation::Rows));
        }
    }
}
