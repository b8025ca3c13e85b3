use clap::{Args, Subcommand};
use serde_json::{Value, json};
use weir_core::Result;
use weir_engine::PartnerScore;
use weir_stream::{Receipt, Rejected};

use super::Status;
use super::status::percent;
use crate::client::Connection;
use crate::terminal::{self, Output};

/// Rank the partners, and show their receipts, rejections and instructions
#[derive(Args)]
#[command(
    args_conflicts_with_subcommands = true,
    after_help = "Example:\n  weir partners\n\nScores are over the last 30 days."
)]
pub struct Partners {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// List the latest receipts of a stream's deliveries
    #[command(after_help = "Example:\n  weir partners receipts sales --partner till-1")]
    Receipts {
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        output: Output,
    },
    /// List the latest of a partner's records that wait in quarantine
    #[command(after_help = "Example:\n  weir partners rejections sales --partner till-1")]
    Rejections {
        #[command(flatten)]
        whose: Whose,
        #[command(flatten)]
        output: Output,
    },
    /// Print the page that tells a partner what to deliver, how and by when
    #[command(
        after_help = "Example:\n  weir partners guide sales --partner till-1 --public-url https://data.example.com > till-1.html"
    )]
    Guide {
        #[command(flatten)]
        whose: Whose,
        /// Where the partner reaches Weir [default: the server's address]
        #[arg(long, value_name = "URL")]
        public_url: Option<url::Url>,
    },
}

#[derive(Args)]
struct Whose {
    stream: String,
    /// Not needed with a partner's own token
    #[arg(long)]
    partner: Option<String>,
    #[command(flatten)]
    connection: Connection,
}

impl Whose {
    fn get<T: serde::de::DeserializeOwned>(&self, what: &str) -> Result<T> {
        self.connection.open()?.get_with(&["streams", &self.stream, what], &[("partner", &self.partner)])
    }
}

fn show<T: serde::Serialize>(output: &Output, items: &[T], row: impl Fn(&T) -> Value, if_none: &str) -> Result<()> {
    let table = terminal::records(&items.iter().map(row).collect::<Vec<_>>())?;
    output.show(&items, || if items.is_empty() { vec![if_none.to_owned()] } else { table })
}

fn score_row(it: &PartnerScore) -> Value {
    json!({
        "rank": it.rank, "partner": it.partner, "score": it.score.map(percent), "quality": it.quality.map(percent),
        "punctuality": it.punctuality.map(percent), "deliveries": it.deliveries, "rejected": it.quarantined,
        "late": it.late, "missed": it.missed, "last delivery": it.last_delivery, "next deadline": it.next_deadline,
    })
}

fn receipt_row(it: &Receipt) -> Value {
    let delivery = json!(it.delivery);
    json!({
        "id": delivery["id"], "partner": delivery["partner"], "received": delivery["received_at"], "accepted": it.accepted,
        "quarantined": it.quarantined, "duplicates": it.duplicates, "source": delivery["source"], "sha256": delivery["sha256"],
    })
}

fn rejected_row(it: &Rejected) -> Value {
    let reasons: Vec<_> = it.reasons.as_array().into_iter().flatten().filter_map(|it| it["message"].as_str()).collect();
    let raw = weir_core::text::clipped(&it.raw);
    json!({"received": it.received_at, "source": it.source, "row": it.row, "reasons": reasons.join("; "), "record": raw})
}

impl Partners {
    pub fn run(self) -> Result<Status> {
        match self.action {
            None => {
                let partners: Vec<_> = self.connection.open()?.get(&["partners"])?;
                show(
                    &self.output,
                    &partners,
                    score_row,
                    "There are no partners. `weir token create --partner` makes one.",
                )
            }
            Some(Action::Receipts { whose, output }) => {
                show(&output, &whose.get::<Vec<_>>("receipts")?, receipt_row, "Nothing has been delivered.")
            }
            Some(Action::Rejections { whose, output }) => {
                show(&output, &whose.get::<Vec<_>>("rejections")?, rejected_row, "No record waits in quarantine.")
            }
            Some(Action::Guide { whose, public_url }) => {
                let description: Value = whose.get("openapi.json")?;
                if description["x-weir"]["partner"].is_null() {
                    return Err(weir_core::Error::invalid("the page is for one partner").hint("add --partner NAME"));
                }
                let url = public_url.map_or_else(|| whose.connection.open().map(|it| it.url().clone()), Ok)?;
                terminal::print(&weir_console::partner_guide(&description, url.as_str())?)
            }
        }
        .map(|()| Status::Passed)
    }
}
