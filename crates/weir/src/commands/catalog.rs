use clap::Args;
use serde_json::{Value, json};
use weir_core::{Result, clock, text};
use weir_engine::{Entry, Product, Search};

use super::Status;
use super::status::percent;
use crate::client::Connection;
use crate::terminal::{self, Output};

/// Search streams, columns, entity types, pipelines and templates, or describe one stream
#[derive(Args)]
#[command(after_help = "Example:\n  weir catalog temperature --stage curated\n  weir catalog --show readings")]
pub struct Catalog {
    #[command(flatten)]
    filters: Filters,
    /// Describe this stream as a data product, with what it lacks of being FAIR
    #[arg(long, value_name = "STREAM", conflicts_with_all = ["Filters", "dcat"])]
    show: Option<String>,
    /// Print every stream in DCAT, as JSON-LD
    #[arg(long, conflicts_with = "Filters")]
    dcat: bool,
    /// With --dcat, the address at which readers reach the server [default: the one that is asked]
    #[arg(long, requires = "dcat", value_name = "URL")]
    base: Option<url::Url>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Args)]
struct Filters {
    /// Each must be in the name, the description, the owner or the tags
    words: Vec<String>,
    /// stream, column, entities, pipeline, template, job or outside
    #[arg(long)]
    kind: Option<String>,
    #[arg(long)]
    owner: Option<String>,
    #[arg(long)]
    tag: Option<String>,
    #[arg(long)]
    stage: Option<String>,
    /// The least that its lowest score may be, from 0 to 1
    #[arg(long, value_name = "SCORE")]
    min_score: Option<f64>,
    /// The most that its lowest score may be
    #[arg(long, value_name = "SCORE")]
    max_score: Option<f64>,
}

impl Catalog {
    pub fn run(self) -> Result<Status> {
        let client = self.connection.open()?;
        if let Some(stream) = &self.show {
            let product: Product = client.get(&["streams", stream, "product"])?;
            let lines = product_lines(&product)?;
            self.output.show(&product, || lines)?;
        } else if self.dcat {
            let base = Vec::from_iter(self.base.iter().map(|base| ("base", base.as_str())));
            terminal::print_json(&client.get_with::<Value>(&["catalog", "dcat"], &base)?)?;
        } else {
            let Filters { words, kind, owner, tag, stage, min_score, max_score } = self.filters;
            let search = Search { text: Some(words.join(" ")), kind, owner, tag, stage, min_score, max_score };
            let entries: Vec<Entry> = client.get_with(&["catalog"], &search)?;
            let lines = entry_lines(&entries)?;
            self.output.show(&entries, || lines)?;
        }
        Ok(Status::Passed)
    }
}

fn entry_lines(entries: &[Entry]) -> Result<Vec<String>> {
    if entries.is_empty() {
        return Ok(vec!["Nothing matches.".to_owned()]);
    }
    let row = |entry: &Entry| {
        let mut row = json!(entry);
        row["description"] =
            json!(entry.description.as_ref().and_then(|it| it.trim().split(". ").next()?.lines().next()));
        row["score"] = json!(entry.score.map(percent));
        row
    };
    terminal::table_of(
        &Vec::from_iter(entries.iter().map(row)),
        ["name", "kind", "owner", "stage", "score", "description"],
    )
}

fn scores_text(scores: &std::collections::BTreeMap<String, Option<f64>>) -> String {
    let measured = scores.iter().filter_map(|(dimension, score)| Some(format!("{dimension} {}", percent((*score)?))));
    Some(Vec::from_iter(measured).join(", ")).filter(|text| !text.is_empty()).unwrap_or("not measured".to_owned())
}

fn product_lines(product @ Product { entry, .. }: &Product) -> Result<Vec<String>> {
    let centrality = product.purity.as_ref().map(|it| it.centrality).map(|it| {
        let (degree, betweenness, closeness) = (it.degree, it.betweenness, it.closeness);
        format!(
            "degree {degree:.3}, betweenness {betweenness:.3}, closeness {closeness:.3}, {} downstream",
            it.downstream
        )
    });
    let facts = [
        ("Description", entry.description.clone()),
        ("Owner", entry.owner.clone()),
        ("Stage", entry.stage.clone()),
        ("Tags", Some(entry.tags.join(", "))),
        ("Licence", product.license.clone()),
        ("Contract", Some(format!("{} {}", product.contract, product.version))),
        ("Rows", Some(text::grouped(product.rows))),
        ("Last data", product.last_arrival.map(|time| clock::to_rfc3339(time.0))),
        ("Scores", Some(scores_text(&product.scores))),
        ("Centrality", centrality),
    ];
    let mut lines = vec![format!("{} ({})", entry.name, product.id)];
    lines.extend(
        facts.into_iter().filter_map(|(name, fact)| Some(format!("{name}: {}", fact.filter(|it| !it.is_empty())?))),
    );
    lines.extend(
        product.providers.iter().map(|it| format!("Made from {}: {}", it.dataset.name, scores_text(&it.scores))),
    );
    lines.extend(product.access.iter().map(|(way, how)| format!("Read by {way}: {how}")));
    if let Some(join) = &product.join {
        lines.extend(super::forecast::lines(join)?);
    }
    lines.extend(terminal::records(&product.sample)?);
    let met = product.fair.iter().filter(|check| check.missing.is_none()).count();
    lines.push(format!("FAIR: {met} of {} checks are met", product.fair.len()));
    lines.extend(
        product.fair.iter().filter_map(|it| Some(format!("  {} needs {}", it.principle, it.missing.as_ref()?))),
    );
    Ok(lines)
}
