//! A stream as a data product: all that someone needs in order to decide whether to use it.

use std::collections::BTreeMap;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;
use weir_contract::yaml;
use weir_core::Result;
use weir_lineage::forecast::Forecast;
use weir_lineage::{Graph, Node, NodeKind};
use weir_monitor::Time;
use weir_sql::quote_name;
use weir_stream::Snapshot;

use super::Entry;
use super::catalog::stream_entries;
use super::fair::{self, FairCheck};
use super::purity::{self, Purity, Statuses};
use crate::Session;

const SAMPLE_ROWS: usize = 5;
const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

type Scores = BTreeMap<String, Option<f64>>;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Product {
    /// It outlasts a rename, and is never given to another stream.
    pub id: String,
    #[serde(flatten)]
    pub entry: Entry,
    pub contract: String,
    pub version: String,
    /// The contract's custom property `license`.
    pub license: Option<String>,
    pub rows: u64,
    pub last_arrival: Option<Time>,
    /// Over its last day.
    pub scores: Scores,
    pub providers: Vec<Provider>,
    /// By the name of each way, how to read it.
    pub access: BTreeMap<String, String>,
    pub fair: Vec<FairCheck>,
    pub purity: Option<Purity>,
    /// Where it is a join of whole streams: the forecast of that, now.
    #[schema(value_type = Option<Object>)]
    pub join: Option<Forecast>,
    /// Without the columns that are classified.
    #[schema(value_type = Vec<Object>)]
    pub sample: Vec<Value>,
}

/// A dataset that it is made from.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Provider {
    #[serde(flatten)]
    pub dataset: Node,
    pub through: Option<String>,
    pub scores: Scores,
}

#[derive(Deserialize)]
struct Latest {
    stored_at: Option<Time>,
}

fn license_in(contract: &str) -> Option<String> {
    let root = yaml::parse(contract).ok()?;
    let stated = root.get_items("customProperties").iter().find(|it| it.get_text("property") == Some("license"));
    stated?.get_text("value").map(str::to_owned)
}

impl Session {
    /// With only what needs no reading of its records.
    pub(super) fn described(&self, snapshot: &Snapshot, graph: &Graph, statuses: &Statuses) -> Product {
        let (definition, name) = (&snapshot.definition, &snapshot.definition.gate.object.name);
        let (node, scores) =
            (NodeKind::Stream.named(name), |node: &Node| statuses.of(node).map(|it| it.scores.clone()));
        let providers =
            graph.flows().iter().filter(|flow| flow.target == node && flow.is_derivation()).map(|flow| Provider {
                dataset: flow.source.clone(),
                through: flow.through.as_ref().map(|it| it.name.clone()),
                scores: scores(&flow.source).unwrap_or_default(),
            });
        let access = [
            ("sql", format!("select * from {}", quote_name(name))),
            ("events", format!("/api/v1/streams/{}/tail", utf8_percent_encode(name, PATH_SEGMENT))),
            ("delta", format!("tables/{}", snapshot.location())),
        ];
        let mut product = Product {
            id: format!("urn:weir:{}:stream:{}", self.tenant.name, definition.id),
            entry: stream_entries(definition, statuses.lowest_score(&node), &mut Default::default()).swap_remove(0),
            contract: definition.contract.id.clone(),
            version: definition.contract.version.clone(),
            license: license_in(&definition.contract.document.text),
            rows: snapshot.rows(),
            last_arrival: statuses.of(&node).and_then(|status| status.last_arrival),
            scores: scores(&node).unwrap_or_default(),
            providers: providers.collect(),
            access: access.into_iter().map(|(way, how)| (way.to_owned(), how)).collect(),
            fair: Vec::new(),
            purity: None,
            join: None,
            sample: Vec::new(),
        };
        product.fair = fair::checklist(&product, definition);
        product
    }

    pub async fn product(&self, name: &str) -> Result<Product> {
        let (graph, statuses) = (self.graph().await?, self.statuses().await?);
        let snapshot = self.tenant.stream(name)?.snapshot();
        let (mut product, object) = (self.described(&snapshot, &graph, &statuses), &snapshot.definition.gate.object);
        product.purity = purity::ranked(&graph, &statuses)
            .into_iter()
            .find(|it| it.dataset == object.name && it.kind == NodeKind::Stream);

        let (table, open) = (quote_name(&object.name), object.properties.iter().filter(|it| !it.is_sensitive()));
        let columns = Vec::from_iter(open.map(|it| quote_name(&it.name))).join(", ");
        if !columns.is_empty() {
            product.sample = self.rows(format!("select {columns} from {table} limit {SAMPLE_ROWS}")).await?;
        }
        if product.last_arrival.is_none() {
            let latest: Vec<Latest> = self.rows(format!("select max(_ingested_at) as stored_at from {table}")).await?;
            product.last_arrival = latest.first().and_then(|it| it.stored_at);
        }
        let writer = self
            .tenant
            .pipelines
            .planned
            .read()
            .iter()
            .find(|it| it.spec.writes() && it.spec.stream() == object.name)
            .cloned();
        if let Some(join) = writer.and_then(|it| it.outline.join) {
            let session = self.clone();
            product.join =
                self.engine.runner.run(async move { session.in_time(session.forecast_of(&join)).await }).await?;
        }
        Ok(product)
    }
}
