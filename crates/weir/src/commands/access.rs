use clap::{Args, Subcommand};
use serde_json::{Value, json};
use weir_core::Result;
use weir_engine::Role;

use super::Status;
use crate::client::Connection;
use crate::terminal::Output;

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

/// Make tokens
#[derive(Args)]
#[command(after_help = "Example:\n  weir token create --tenant north-plant --role producer")]
pub struct Token {
    #[command(subcommand)]
    action: TokenAction,
}

#[derive(Subcommand)]
enum TokenAction {
    /// Make a token and print it. It cannot be shown again
    #[command(after_help = "Example:\n  weir token create --tenant north-plant --role producer --name gateway-1")]
    Create {
        /// producer, viewer, editor or admin
        #[arg(long)]
        role: Role,
        /// Stored with each record that it sends, as _producer
        #[arg(long)]
        name: Option<String>,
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
        let TokenAction::Create { role, name, common } = self.action;
        let made: Value = common.connection.open()?.post(&["tokens"], &json!({"role": role, "name": name}))?;
        common.output.show(&made, || vec![text(&made["token"])]).map(|()| Status::Passed)
    }
}
