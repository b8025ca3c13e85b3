//! The graph and the catalog in SQL.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use serde_json::{Value, json};
use weir_core::Result;
use weir_lineage::Flow;

use super::purity;
use crate::Session;
use crate::describe::{batch, typed};

pub(crate) const TABLES: [&str; 4] = ["lineage", "column_lineage", "purity", "catalog"];

fn row_of(Flow { source, target, through, relation, .. }: &Flow) -> Value {
    json!({
        "source": source.name,
        "source_kind": source.kind,
        "target": target.name,
        "target_kind": target.kind,
        "through": through.as_ref().map(|it| &it.name),
        "relation": relation,
    })
}

fn column_rows_of(flow: &Flow) -> impl Iterator<Item = Value> {
    flow.columns.iter().map(|link| {
        let mut row = row_of(flow);
        (row["source_column"], row["target_column"]) = (json!(link.source_column), json!(link.target_column));
        row["is_copy"] = link.is_copy.into();
        row
    })
}

impl Session {
    pub(crate) async fn lineage_table(&self, name: &str) -> Result<RecordBatch> {
        let (graph, texts) = (self.graph().await?, |names| typed(names, DataType::Utf8));
        match name {
            "lineage" => batch(
                texts("source source_kind target target_kind through relation"),
                &Vec::from_iter(graph.flows().iter().map(row_of)),
            ),
            "column_lineage" => batch(
                texts("source source_column target target_column through").chain(typed("is_copy", DataType::Boolean)),
                &Vec::from_iter(graph.flows().iter().flat_map(column_rows_of)),
            ),
            "purity" => {
                let rows = purity::ranked(&graph, &self.statuses().await?);
                let fields = texts("dataset kind owner")
                    .chain(typed("degree betweenness closeness", DataType::Float64))
                    .chain(typed("downstream", DataType::Int64));
                batch(fields.chain(typed("score priority", DataType::Float64)), &rows)
            }
            _ => {
                let rows = self.entries(&graph, &self.statuses().await?)?;
                let fields = texts("name kind description owner stage")
                    .chain(typed("tags", DataType::new_list(DataType::Utf8, true)));
                batch(fields.chain(typed("score", DataType::Float64)), &rows)
            }
        }
    }
}
