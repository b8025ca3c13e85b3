use clap::{Args, Subcommand};
use serde_json::{Value, json};
use weir_core::Result;
use weir_engine::{NewToken, Role, TokenInfo};

use super::Status;
use crate::client::{self, Connection};
use crate::terminal::{self, Output};

/// Make and list tenants
#[derive(Args)]
#[command(after_help = "Example:\n  weir tenant create north-plant")]
pub struct Tenant {
    #[command(subcommand)]
    action: TenantAction,
}

#[derive(Subcommand)]
enum TenantAction {
    /// Make a tenant, with streams and tokens of its own
    #[command(after_help = "Example:\n  weir tenant create north-plant")]
    Create {
        name: String,
        #[command(flatten)]
        common: Common,
    },
    /// List the tenants
    #[command(after_help = "Example:\n  weir tenant list")]
    List(Common),
}

/// Make, list and revoke tokens
#[derive(Args)]
#[command(after_help = "Example:\n  weir token create --tenant north-plant --role producer")]
pub struct Token {
    #[command(subcommand)]
    action: TokenAction,
}

#[derive(Subcommand)]
enum TokenAction {
    /// Make a token and print it. It cannot be shown again
    #[command(after_help = "Example:\n  weir token create --tenant north-plant --role producer --name gateway-1\n  \
                            weir token create --partner till-1 --stream sales --expires 90d")]
    Create {
        /// producer, viewer, editor or admin
        #[arg(long, required_unless_present = "partner")]
        role: Option<Role>,
        /// Stored with each record that it sends, as _producer
        #[arg(long)]
        name: Option<String>,
        /// Who outside it is for. It can then only deliver to its streams
        #[arg(long, value_name = "NAME", requires = "streams")]
        partner: Option<String>,
        /// A stream of the partner. Can be repeated
        #[arg(long = "stream", value_name = "STREAM", requires = "partner")]
        streams: Vec<String>,
        /// After a length of time such as 90d, or at a time such as 2030-01-01T00:00:00Z
        #[arg(long, value_name = "WHEN")]
        expires: Option<String>,
        #[command(flatten)]
        common: Common,
    },
    /// List a tenant's tokens, without their secrets
    #[command(after_help = "Example:\n  weir token list")]
    List(Common),
    /// End a token for good, also on connections that are open
    #[command(after_help = "Example:\n  weir token revoke 3fa94c01b7d2")]
    Revoke {
        /// As `weir token list` shows it
        id: String,
        #[command(flatten)]
        common: Common,
    },
}

#[derive(Args)]
struct Common {
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    connection: Connection,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Tenant {
    pub fn run(self) -> Result<Status> {
        // WEIR_TENANT may already name the tenant that is about to be made.
        let open = |common: &Common| Connection { tenant: None, ..common.connection.clone() }.open();
        match self.action {
            TenantAction::Create { name, common } => {
                let made: Value = open(&common)?.post(&["tenants"], &json!({"name": name}))?;
                common.output.show(&made, || vec![format!("{name}: created")])?;
            }
            TenantAction::List(common) => {
                let tenants: Vec<Value> = open(&common)?.get(&["tenants"])?;
                common.output.show(&tenants, || tenants.iter().map(|tenant| text(&tenant["name"])).collect())?;
            }
        }
        Ok(Status::Passed)
    }
}

impl Token {
    pub fn run(self) -> Result<Status> {
        match self.action {
            TokenAction::Create { role, name, partner, streams, expires, common } => {
                let new = NewToken { role, name, partner, streams, expires };
                let made: Value = common.connection.open()?.post(&["tokens"], &new)?;
                common.output.show(&made, || vec![text(&made["token"])])?;
            }
            TokenAction::List(common) => {
                let tokens: Vec<TokenInfo> = common.connection.open()?.get(&["tokens"])?;
                let row = |it: &TokenInfo| {
                    json!({"id": it.id, "name": it.name, "role": it.role, "partner": it.partner,
                           "streams": it.streams.join(", "), "state": it.state, "expires": it.expires_at})
                };
                let table = terminal::records(&tokens.iter().map(row).collect::<Vec<_>>())?;
                common.output.show(&tokens, || table)?;
            }
            TokenAction::Revoke { id, common } => {
                let client = common.connection.open()?;
                let token: TokenInfo =
                    client::json(client.send(client.request(reqwest::Method::DELETE, &["tokens", &id]))?)?;
                common.output.show(&token, || vec![format!("{} ({}): revoked", token.id, token.name)])?;
            }
        }
        Ok(Status::Passed)
    }
}
