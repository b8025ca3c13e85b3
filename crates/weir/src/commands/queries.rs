use clap::{Args, Subcommand};
use reqwest::Method;
use serde_json::json;
use weir_core::Result;
use weir_engine::{NewLink, SavedQuery};

use super::Status;
use super::pipelines::One;
use crate::client::Connection;
use crate::terminal::{self, Output};

/// List the saved queries and their links, or act on one
#[derive(Args)]
#[command(
    after_help = "Example:\n  weir queries\n  weir queries link daily_output --note 'for accounts'\n\nA query is saved by a file of `kind: Query`, or on the console's SQL page.",
    args_conflicts_with_subcommands = true
)]
pub struct Queries {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

#[derive(Subcommand)]
enum Action {
    /// Print a new link that gives its answer as CSV to whoever has it, such as Excel
    #[command(after_help = "Example:\n  weir queries link daily_output --note 'for accounts'")]
    Link {
        #[command(flatten)]
        query: One,
        /// Whom it is for
        #[arg(long)]
        note: Option<String>,
    },
    /// Stop one of its links from working
    #[command(after_help = "Example:\n  weir queries revoke daily_output 9f86d081884c7d659a2feaa0c55ad015")]
    Revoke {
        #[command(flatten)]
        query: One,
        /// The link's id, from `weir queries`
        id: String,
    },
    /// Remove it, and revoke its links
    #[command(after_help = "Example:\n  weir queries delete daily_output")]
    Delete(One),
}

impl Queries {
    pub fn run(self) -> Result<Status> {
        let delete = |query: &One, rest: &[&str], told: String| {
            let client = query.connection.open()?;
            client.send(client.request(Method::DELETE, &[&["queries", &query.name], rest].concat()))?;
            query.output.show(&json!([rest.last().unwrap_or(&query.name.as_str())]), || vec![told])
        };
        match &self.action {
            None => {
                let queries: Vec<SavedQuery> = self.connection.open()?.get(&["queries"])?;
                let rows = queries.iter().flat_map(|query| {
                    let links = query
                        .links
                        .iter()
                        .map(|it| json!({"name": it.query, "link": it.id, "note": it.note, "made_by": it.made_by}));
                    links.chain(query.links.is_empty().then(|| json!({"name": query.name})))
                });
                let lines = terminal::table_of(&rows.collect::<Vec<_>>(), ["name", "link", "note", "made_by"])?;
                self.output.show(&queries, || lines)
            }
            Some(Action::Link { query, note }) => {
                let client = query.connection.open()?;
                let NewLink { id, path } = client.post(&["queries", &query.name, "links"], &json!({"note": note}))?;
                let url = client.address_of(&path);
                query.output.show(&json!({"id": id, "url": url}), || vec![url.clone()])
            }
            Some(Action::Revoke { query, id }) => delete(query, &["links", id], "The link no longer works.".to_owned()),
            Some(Action::Delete(query)) => delete(
                query,
                &[],
                format!("Deleted {}. Remove its file too, or the next apply brings it back.", query.name),
            ),
        }
        .map(|()| Status::Passed)
    }
}
