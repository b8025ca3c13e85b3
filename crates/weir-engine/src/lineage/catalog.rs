//! One list of all that a tenant has, and searching it.

use std::collections::HashMap;

use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use weir_contract::yaml::{self, Node};
use weir_core::{Error, Result, text};
use weir_lineage::{Graph, NodeKind};
use weir_stream::Definition;

use super::purity::Statuses;
use crate::Session;

const KINDS: [&str; 7] = ["stream", "entities", "outside", "pipeline", "job", "template", "column"];

/// A row of `system.catalog`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Entry {
    pub name: String,
    pub kind: String,
    pub description: Option<String>,
    pub owner: Option<String>,
    pub stage: Option<String>,
    pub tags: Vec<String>,
    /// The lowest of its stream's scores.
    pub score: Option<f64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// Words that must all be in the name, the description, the owner or the tags.
    pub text: Option<String>,
    pub kind: Option<String>,
    pub owner: Option<String>,
    pub tag: Option<String>,
    pub stage: Option<String>,
    /// From 0 to 1. What has no score is left out.
    pub min_score: Option<f64>,
    pub max_score: Option<f64>,
}

fn tags_of(node: Option<&Node>) -> impl Iterator<Item = String> {
    node.into_iter().flat_map(|node| node.get_items("tags")).filter_map(Node::text).map(str::to_owned)
}

fn named<'a>(node: Option<&'a Node>, list: &str, name: &str) -> Option<&'a Node> {
    node?.get_items(list).iter().find(|it| it.get_text("name") == Some(name))
}

/// By their contracts' ids. One contract can define hundreds of streams.
#[derive(Default)]
pub(super) struct Documents(HashMap<String, Option<Node>>);

/// The stream's, and then its columns'.
pub(super) fn stream_entries(definition: &Definition, score: Option<f64>, documents: &mut Documents) -> Vec<Entry> {
    let (contract, object) = (&definition.contract, &definition.gate.object);
    let root = documents.0.entry(contract.id.clone()).or_insert_with(|| yaml::parse(&contract.document.text).ok());
    let written = named(root.as_ref(), "schema", &object.name);
    let stream = Entry {
        name: object.name.clone(),
        kind: NodeKind::Stream.name().to_owned(),
        description: object.description.clone().or(contract.description.clone()),
        owner: contract.owner.clone(),
        stage: object.settings.stage.clone(),
        tags: tags_of(root.as_ref()).chain(tags_of(written)).collect(),
        score,
    };
    let columns = object.properties.iter().filter(|it| !it.name.starts_with('_')).map(|property| Entry {
        name: format!("{}.{}", object.name, property.name),
        kind: "column".to_owned(),
        description: property.description.clone(),
        tags: tags_of(named(written, "properties", &property.name)).collect(),
        ..stream.clone()
    });
    [stream.clone()].into_iter().chain(columns).collect()
}

impl Search {
    fn check(&self) -> Result<()> {
        if let Some(kind) = self.kind.as_ref().filter(|kind| !KINDS.contains(&kind.as_str())) {
            return Err(
                Error::invalid(format!("`{}` is not a kind", text::clipped(kind))).hint(text::suggest(kind, KINDS))
            );
        }
        match self.min_score.into_iter().chain(self.max_score).find(|score| !(0.0..=1.0).contains(score)) {
            Some(odd) => Err(Error::invalid(format!("a score is from 0 to 1, and {odd} is not"))),
            None => Ok(()),
        }
    }

    /// Lower is better. `None` if the entry is not wanted.
    fn rank(&self, entry: &Entry) -> Option<usize> {
        let has = |wanted: &Option<String>, own: &[String]| {
            wanted.as_ref().is_none_or(|wanted| own.iter().any(|it| it.to_lowercase() == wanted.to_lowercase()))
        };
        let words = self.text.as_deref().unwrap_or_default().to_lowercase();
        let is_asked_for = !words.trim().is_empty() || self.kind.is_some() || self.tag.is_some();
        let fits = (is_asked_for || !["column", "template"].contains(&entry.kind.as_str()))
            && has(&self.kind, std::slice::from_ref(&entry.kind))
            && has(&self.owner, entry.owner.as_slice())
            && has(&self.stage, entry.stage.as_slice())
            && has(&self.tag, &entry.tags)
            && self.min_score.is_none_or(|least| entry.score.is_some_and(|score| score >= least))
            && self.max_score.is_none_or(|most| entry.score.is_some_and(|score| score <= most));
        let (name, rest) = (entry.name.to_lowercase(), entry.description.iter().chain(&entry.owner).chain(&entry.tags));
        let rest = Vec::from_iter(rest.map(|it| it.to_lowercase())).join(" ");
        let rank =
            |word: &str| [name == word, name.contains(word), rest.contains(word)].iter().position(|is_so| *is_so);
        words.split_whitespace().map(rank).sum::<Option<usize>>().filter(|_| fits)
    }
}

impl Session {
    pub(super) fn entries(&self, graph: &Graph, statuses: &Statuses) -> Result<Vec<Entry>> {
        let (score, mut entries) = (|stream: &str| statuses.lowest_score(&NodeKind::Stream.named(stream)), Vec::new());
        let mut documents = Documents::default();
        for (name, stream) in self.tenant.streams() {
            entries.extend(stream_entries(&stream.definition(), score(&name), &mut documents));
        }
        for node in graph.nodes().filter(|it| matches!(it.kind, NodeKind::Entities | NodeKind::Outside | NodeKind::Job))
        {
            let (name, kind) = (node.name.clone(), node.kind.name().to_owned());
            entries.push(Entry { name, kind, owner: graph.owner(node), ..Entry::default() });
        }
        entries.extend(self.tenant.pipelines.planned.read().iter().map(|it| &it.spec).map(|spec| Entry {
            name: spec.name.clone(),
            kind: NodeKind::Pipeline.name().to_owned(),
            description: spec.description.clone(),
            owner: spec.owner.clone(),
            stage: spec.output.stage.clone(),
            tags: spec.tags.clone(),
            score: score(spec.stream()),
        }));
        entries.extend(self.templates("")?.into_iter().map(|it| it.template).map(|template| Entry {
            name: template.name,
            kind: "template".to_owned(),
            description: Some(template.description),
            tags: template.tags,
            ..Entry::default()
        }));
        entries.sort_by_key(|entry| KINDS.iter().position(|kind| *kind == entry.kind));
        Ok(entries)
    }

    /// The best match first.
    pub async fn search(&self, search: &Search) -> Result<Vec<Entry>> {
        search.check()?;
        let entries = self.entries(&self.graph().await?, &self.statuses().await?)?;
        let mut ranked: Vec<_> = entries.into_iter().filter_map(|entry| Some((search.rank(&entry)?, entry))).collect();
        ranked.sort_by_key(|(rank, _)| *rank);
        Ok(ranked.into_iter().map(|(_, entry)| entry).collect())
    }
}
