use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use sqlx::sqlite::{SqliteConnectOptions, SqlitePoolOptions, SqliteRow, SqliteSynchronous};
use sqlx::{Row, SqlitePool, query, query_scalar};
use weir_core::{Context, Error, ErrorKind, Result, StreamId, TenantId};

use super::*;

const FORMAT: u32 = 1;
const READING: &str = "reading the catalog";

pub struct SqliteCatalog(SqlitePool);

impl SqliteCatalog {
    pub async fn open(path: &Path) -> Result<Self> {
        let opening = format!("opening {}", path.display());
        // `Extra` also syncs the folder once the journal is gone, which is when a commit has happened.
        let options =
            SqliteConnectOptions::new().filename(path).create_if_missing(true).synchronous(SqliteSynchronous::Extra);
        let pool = SqlitePoolOptions::new().max_connections(1).connect_with(options).await.context(&opening)?;
        match query_scalar("pragma user_version").fetch_one(&pool).await.or_kind(ErrorKind::Damaged, &opening)? {
            0 => {
                let mut transaction = pool.begin().await.map_err(write_error)?;
                sqlx::raw_sql(include_str!("schema.sql")).execute(&mut *transaction).await.map_err(write_error)?;
                transaction.commit().await.map_err(write_error)?;
            }
            format => crate::check_format("the catalog", format, FORMAT)?,
        }
        Ok(Self(pool))
    }

    /// Has SQLite check every page, index and reference.
    pub(crate) async fn verify(&self) -> Result<()> {
        let check = "select * from pragma_integrity_check where integrity_check <> 'ok' union all
                     select 'a row of ' || \"table\" || ' refers to nothing in ' || parent from pragma_foreign_key_check";
        let faults: Vec<String> = query_scalar(check).fetch_all(&self.0).await.context(READING)?;
        faults.first().map_or(Ok(()), |fault| Err(Error::new(ErrorKind::Damaged, fault)))
    }

    async fn try_apply(
        &self,
        tenant: TenantId,
        contracts: &[(ContractRecord, Vec<StreamClaim>)],
        resources: &[ResourceRecord],
    ) -> sqlx::Result<Vec<StreamRecord>> {
        let (mut transaction, mut streams) = (self.0.begin().await?, Vec::new());
        for ResourceRecord { kind, name, file, text, is_trusted } in resources {
            let replace = query("replace into resources values ($1, $2, $3, $4, $5, $6)").bind(tenant.0);
            replace.bind(kind).bind(name).bind(file).bind(text).bind(is_trusted).execute(&mut *transaction).await?;
        }
        // A name may pass from one stream to another in one step.
        for id in contracts.iter().flat_map(|(_, claims)| claims).filter_map(|claim| claim.id) {
            query("update streams set name = null where id = $1").bind(id.0).execute(&mut *transaction).await?;
        }
        for (contract, claims) in contracts {
            let revision: i64 = query_scalar(
                "insert into contracts (tenant, contract_id, version, file, text, variables, applied_at)
                 values ($1, $2, $3, $4, $5, $6, $7) returning revision",
            )
            .bind(tenant.0)
            .bind(&contract.contract_id)
            .bind(&contract.version)
            .bind(&contract.file)
            .bind(&contract.text)
            .bind(&contract.variables)
            .bind(contract.applied_at)
            .fetch_one(&mut *transaction)
            .await?;
            let contract = Arc::new(contract.clone());
            for claim in claims {
                let insert = query_scalar("insert into streams (tenant, revision) values ($1, $2) returning id");
                let id = match claim.id {
                    Some(id) => id,
                    None => StreamId(insert.bind(tenant.0).bind(revision).fetch_one(&mut *transaction).await?),
                };
                let location = query_scalar(
                    "update streams set name = $1, revision = $2, location = coalesce(location,
                         case when exists (select 1 from streams where location = $3) then $3 || '.' || id else $3 end)
                     where id = $4 returning location",
                )
                .bind(&claim.name)
                .bind(revision)
                .bind(&claim.wanted_location)
                .bind(id.0)
                .fetch_one(&mut *transaction)
                .await?;
                streams.push(StreamRecord {
                    id,
                    tenant,
                    name: claim.name.clone(),
                    location,
                    contract: contract.clone(),
                });
            }
        }
        transaction.commit().await.map(|()| streams)
    }
}

fn write_error(cause: sqlx::Error) -> Error {
    const SQLITE_FULL: &str = "13";
    if cause.as_database_error().and_then(|error| error.code()).is_some_and(|code| code == SQLITE_FULL) {
        return crate::disk_full();
    }
    Error::from_cause(ErrorKind::Internal, &cause).within("writing the catalog")
}

fn contract_of(row: &SqliteRow) -> sqlx::Result<ContractRecord> {
    Ok(ContractRecord {
        contract_id: row.try_get("contract_id")?,
        version: row.try_get("version")?,
        file: row.try_get("file")?,
        text: row.try_get("text")?,
        variables: row.try_get("variables")?,
        applied_at: row.try_get("applied_at")?,
    })
}

#[async_trait]
impl Catalog for SqliteCatalog {
    async fn tenants(&self) -> Result<Vec<TenantRecord>> {
        let tenant = |row: SqliteRow| Ok(TenantRecord { id: TenantId(row.try_get("id")?), name: row.try_get("name")? });
        query("select * from tenants order by id").try_map(tenant).fetch_all(&self.0).await.context(READING)
    }

    async fn add_tenant(&self, name: &str) -> Result<TenantRecord> {
        let insert = query("insert into tenants (name) values ($1) on conflict do nothing").bind(name);
        match insert.execute(&self.0).await.map_err(write_error)? {
            done if done.rows_affected() == 0 => {
                Err(Error::new(ErrorKind::Conflict, format!("the tenant `{name}` exists already")))
            }
            done => Ok(TenantRecord { id: TenantId(done.last_insert_rowid()), name: name.to_owned() }),
        }
    }

    async fn tokens(&self) -> Result<Vec<TokenRecord>> {
        let token = |row: SqliteRow| {
            Ok(TokenRecord {
                hash: row.try_get("hash")?,
                tenant: TenantId(row.try_get("tenant")?),
                role: row.try_get("role")?,
                name: row.try_get("name")?,
                partner: row.try_get("partner")?,
                streams: serde_json::from_str(row.try_get("streams")?).map_err(|it| sqlx::Error::Decode(it.into()))?,
                created_at: row.try_get("created_at")?,
                expires_at: row.try_get("expires_at")?,
                revoked_at: row.try_get("revoked_at")?,
            })
        };
        query("select * from tokens").try_map(token).fetch_all(&self.0).await.context(READING)
    }

    async fn put_token(&self, token: &TokenRecord) -> Result<()> {
        let streams = serde_json::to_string(&token.streams).context("writing the catalog")?;
        let insert = query("replace into tokens values ($1, $2, $3, $4, $5, $6, $7, $8, $9)");
        let insert = insert.bind(&token.hash).bind(token.tenant.0).bind(&token.role).bind(&token.name);
        let insert = insert.bind(&token.partner).bind(streams);
        let insert = insert.bind(token.created_at).bind(token.expires_at).bind(token.revoked_at);
        insert.execute(&self.0).await.map(drop).map_err(write_error)
    }

    async fn streams(&self) -> Result<Vec<StreamRecord>> {
        let contract = |row: SqliteRow| Ok((row.try_get::<i64, _>("revision")?, Arc::new(contract_of(&row)?)));
        let select =
            query("select * from contracts where revision in (select revision from streams where name is not null)");
        let contracts: HashMap<_, _> =
            select.try_map(contract).fetch_all(&self.0).await.context(READING)?.into_iter().collect();
        let stream = |row: SqliteRow| {
            Ok(StreamRecord {
                id: StreamId(row.try_get("id")?),
                tenant: TenantId(row.try_get("tenant")?),
                name: row.try_get("name")?,
                location: row.try_get("location")?,
                contract: contracts.get(&row.try_get("revision")?).ok_or(sqlx::Error::RowNotFound)?.clone(),
            })
        };
        let select = query("select * from streams where name is not null order by id");
        select.try_map(stream).fetch_all(&self.0).await.context(READING)
    }

    async fn apply(
        &self,
        tenant: TenantId,
        contracts: &[(ContractRecord, Vec<StreamClaim>)],
        resources: &[ResourceRecord],
    ) -> Result<Vec<StreamRecord>> {
        self.try_apply(tenant, contracts, resources).await.map_err(write_error)
    }

    async fn resources(&self, tenant: TenantId) -> Result<Vec<ResourceRecord>> {
        let select = sqlx::query_as("select kind, name, file, text, is_trusted from resources where tenant = $1");
        let rows = select.bind(tenant.0).fetch_all(&self.0).await.context(READING)?;
        let record = |(kind, name, file, text, is_trusted)| ResourceRecord { kind, name, file, text, is_trusted };
        Ok(rows.into_iter().map(record).collect())
    }

    async fn delete_resource(&self, tenant: TenantId, kind: &str, name: &str) -> Result<()> {
        let delete = query("delete from resources where tenant = $1 and kind = $2 and name = $3");
        delete.bind(tenant.0).bind(kind).bind(name).execute(&self.0).await.map(drop).map_err(write_error)
    }

    async fn paused(&self, tenant: TenantId) -> Result<Vec<String>> {
        let select = query_scalar("select name from paused_pipelines where tenant = $1");
        select.bind(tenant.0).fetch_all(&self.0).await.context(READING)
    }

    async fn set_paused(&self, tenant: TenantId, pipeline: &str, is_paused: bool) -> Result<()> {
        let change = query(match is_paused {
            true => "replace into paused_pipelines values ($1, $2)",
            false => "delete from paused_pipelines where tenant = $1 and name = $2",
        });
        change.bind(tenant.0).bind(pipeline).execute(&self.0).await.map(drop).map_err(write_error)
    }

    async fn revisions(&self, tenant: TenantId, contract_id: &str) -> Result<Vec<ContractRecord>> {
        let select = query("select * from contracts where tenant = $1 and contract_id = $2 order by revision");
        select
            .bind(tenant.0)
            .bind(contract_id)
            .try_map(|row| contract_of(&row))
            .fetch_all(&self.0)
            .await
            .context(READING)
    }

    async fn delete_stream(&self, stream: StreamId) -> Result<()> {
        query("update streams set name = null where id = $1")
            .bind(stream.0)
            .execute(&self.0)
            .await
            .map(drop)
            .map_err(write_error)
    }

    async fn deleted_streams(&self) -> Result<Vec<(StreamId, String)>> {
        let stream = |row: SqliteRow| Ok((StreamId(row.try_get("id")?), row.try_get("location")?));
        query("select * from streams where name is null").try_map(stream).fetch_all(&self.0).await.context(READING)
    }

    async fn schemas(&self, tenant: TenantId) -> Result<Vec<(String, String)>> {
        let select = sqlx::query_as("select name, value from registry_entries where tenant = $1");
        select.bind(tenant.0).fetch_all(&self.0).await.context(READING)
    }

    async fn change_schemas(&self, tenant: TenantId, entries: &[(String, Option<String>)]) -> Result<()> {
        let mut transaction = self.0.begin().await.map_err(write_error)?;
        for (name, value) in entries {
            let change = match value {
                Some(value) => {
                    query("replace into registry_entries (value, tenant, name) values (?, ?, ?)").bind(value)
                }
                None => query("delete from registry_entries where tenant = ? and name = ?"),
            };
            change.bind(tenant.0).bind(name).execute(&mut *transaction).await.map_err(write_error)?;
        }
        transaction.commit().await.map_err(write_error)
    }

    async fn to_file(&self) -> Result<Vec<u8>> {
        // With the only connection held and idle, the file is whole. A copy by SQLite would need room on a disk.
        let mut connection = self.0.acquire().await.context(READING)?;
        query("pragma user_version").execute(&mut *connection).await.context(READING)?;
        tokio::fs::read(self.0.connect_options().get_filename()).await.context(READING)
    }

    async fn close(&self) {
        self.0.close().await;
    }
}
