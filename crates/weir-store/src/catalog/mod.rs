//! What has been declared: tenants, tokens, contracts, streams and pipelines. Nothing here changes as data flows.

mod sqlite;

use async_trait::async_trait;
use weir_core::{Result, StreamId, TenantId};

pub use self::sqlite::SqliteCatalog;

#[derive(Debug, Clone, PartialEq)]
pub struct TenantRecord {
    pub id: TenantId,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq)]
pub struct TokenRecord {
    /// SHA-256 in hex. The token itself is never stored.
    pub hash: String,
    pub tenant: TenantId,
    pub role: String,
    pub name: String,
    pub partner: Option<String>,
    /// Those that a partner's token is for.
    pub streams: Vec<StreamId>,
    pub created_at: i64,
    pub expires_at: Option<i64>,
    pub revoked_at: Option<i64>,
}

/// A contract as it was applied. Every revision is kept.
#[derive(Debug, Clone, PartialEq)]
pub struct ContractRecord {
    pub contract_id: String,
    pub version: String,
    pub file: String,
    pub text: String,
    /// The values of the variables that it uses, as a JSON object.
    pub variables: String,
    pub applied_at: i64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct StreamRecord {
    pub id: StreamId,
    pub tenant: TenantId,
    pub name: String,
    /// The stream's folder in table storage. A rename does not move it.
    pub location: String,
    /// Shared, since one contract can define hundreds of streams.
    pub contract: std::sync::Arc<ContractRecord>,
}

/// A file of a project that is not a contract.
#[derive(Debug, Clone, PartialEq)]
pub struct ResourceRecord {
    pub kind: String,
    pub name: String,
    pub file: String,
    pub text: String,
    /// The operator or an admin applied it, so it needs no grant.
    pub is_trusted: bool,
}

/// A stream that a contract defines.
#[derive(Debug, Clone)]
pub struct StreamClaim {
    /// `None` to make a new one.
    pub id: Option<StreamId>,
    pub name: String,
    /// For a new stream. If another has ever had it, the id is added.
    pub wanted_location: String,
}

#[async_trait]
pub trait Catalog: Send + Sync {
    async fn tenants(&self) -> Result<Vec<TenantRecord>>;
    async fn add_tenant(&self, name: &str) -> Result<TenantRecord>;

    async fn tokens(&self) -> Result<Vec<TokenRecord>>;
    /// Takes the place of any with its hash.
    async fn put_token(&self, token: &TokenRecord) -> Result<()>;

    async fn streams(&self) -> Result<Vec<StreamRecord>>;
    /// Stores all the contracts and resources and points the streams at theirs, or does nothing.
    async fn apply(
        &self,
        tenant: TenantId,
        contracts: &[(ContractRecord, Vec<StreamClaim>)],
        resources: &[ResourceRecord],
    ) -> Result<Vec<StreamRecord>>;
    /// Oldest first.
    async fn revisions(&self, tenant: TenantId, contract_id: &str) -> Result<Vec<ContractRecord>>;
    async fn delete_stream(&self, stream: StreamId) -> Result<()>;
    /// Each with its location.
    async fn deleted_streams(&self) -> Result<Vec<(StreamId, String)>>;

    async fn resources(&self, tenant: TenantId) -> Result<Vec<ResourceRecord>>;
    async fn delete_resource(&self, tenant: TenantId, kind: &str, name: &str) -> Result<()>;

    async fn paused(&self, tenant: TenantId) -> Result<Vec<String>>;
    async fn set_paused(&self, tenant: TenantId, pipeline: &str, is_paused: bool) -> Result<()>;

    /// The names and values of the schema registry's entries.
    async fn schemas(&self, tenant: TenantId) -> Result<Vec<(String, String)>>;
    /// Stores all of these entries, and removes those with no value, or does nothing.
    async fn change_schemas(&self, tenant: TenantId, entries: &[(String, Option<String>)]) -> Result<()>;

    /// The whole catalog, as the file that a restored data folder has.
    async fn to_file(&self) -> Result<Vec<u8>>;

    async fn close(&self);
}
