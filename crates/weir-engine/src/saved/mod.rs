//! Queries that are kept under a name, and links that give their answers with no token.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use weir_core::{Error, ErrorKind, Result, clock, text};
use weir_monitor::Time;
use weir_sink::records;
use weir_sql::quote_text;
use weir_store::catalog::ResourceRecord;

use crate::declared::{Declared, Kind, faulty};
use crate::runner::to_completion;
use crate::{Engine, Resource, Role, Session};

pub(crate) const LINKS_CONTRACT: &str = include_str!("links.odcs.yaml");
const LINKS: &str = "links";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    #[serde(rename = "kind")]
    _kind: String,
    name: String,
    description: Option<String>,
    sql: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SavedQuery {
    pub name: String,
    pub description: Option<String>,
    pub sql: String,
    pub file: String,
    pub links: Vec<QueryLink>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct QueryLink {
    pub id: String,
    pub query: String,
    /// Whom it was given to, say.
    pub note: Option<String>,
    pub made_by: String,
    pub made_at: Time,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NewLink {
    pub id: String,
    /// On this server. It holds the secret, which is not stored and cannot be shown again.
    pub path: String,
}

impl SavedQuery {
    /// The file that declares one.
    pub fn file_of(name: &str, description: Option<&str>, sql: &str) -> Resource {
        let described =
            description.map(|text| format!("description: {}\n", serde_json::Value::from(text))).unwrap_or_default();
        let lines: String =
            sql.trim().lines().flat_map(|line| line.split('\r')).map(|line| format!("  {line}\n")).collect();
        Resource {
            name: format!("queries/{name}.yaml"),
            text: format!("kind: Query\nname: {}\n{described}sql: |\n{lines}", serde_json::Value::from(name)),
            variables: Default::default(),
        }
    }

    fn read(record: &ResourceRecord) -> Result<Self> {
        let written =
            serde_saphyr::from_str(&record.text).map_err(|error| Error::invalid(error.without_snippet().to_string()));
        let read = written.and_then(|Written { name, description, sql, .. }| {
            weir_sql::tables_in(&sql, &[])?;
            Ok(Self { name, description, sql, file: record.file.clone(), links: Vec::new() })
        });
        read.map_err(|error| faulty(&record.file, error))
    }
}

impl Declared {
    pub fn saved_queries(&self) -> Result<Vec<SavedQuery>> {
        self.of_kind(Kind::Query).map(SavedQuery::read).collect()
    }
}

fn id_of(secret: &str) -> String {
    hex::encode(&Sha256::digest(secret)[..16])
}

impl Engine {
    /// The query that a link stands for, and a viewer's session to run it in.
    pub async fn follow_link(self: &Arc<Self>, tenant: &str, secret: &str) -> Result<(Session, SavedQuery)> {
        let unknown =
            || Error::new(ErrorKind::NotFound, "this link was revoked, or is mistyped").hint("ask for a new one");
        let admin = self.session_as(Role::Admin, "link", Some(tenant)).map_err(|_| unknown())?;
        let (session, id) = (Session { role: Role::Viewer, ..admin }, id_of(secret));
        let link = session.links(&format!("id = {}", quote_text(&id))).await?.pop().ok_or_else(unknown)?;
        let query = session.saved_query(&link.query).await.map_err(|_| unknown())?;
        Ok((session, query))
    }
}

impl Session {
    pub async fn saved_queries(&self) -> Result<Vec<SavedQuery>> {
        let links = self.links("true").await?;
        let mut queries = self.tenant.declared.read().saved_queries()?;
        for query in &mut queries {
            query.links.extend(links.iter().filter(|link| link.query == query.name).cloned());
        }
        Ok(queries)
    }

    pub async fn saved_query(&self, name: &str) -> Result<SavedQuery> {
        let all = self.saved_queries().await?;
        all.iter().find(|query| query.name == name).cloned().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no saved query `{}`", text::clipped(name)))
                .hint(text::suggest(name, all.iter().map(|query| query.name.as_str())))
        })
    }

    /// Its links go first, so that none can come to stand for a later query of the same name.
    pub async fn delete_saved_query(&self, name: &str) -> Result<()> {
        self.require(Role::Editor)?;
        self.write_links(Vec::new(), self.saved_query(name).await?.links).await?;
        self.delete_resource(Kind::Query, name).await
    }

    pub async fn make_link(&self, query: &str, note: Option<String>) -> Result<NewLink> {
        self.require(Role::Editor)?;
        let SavedQuery { name, sql, .. } = self.saved_query(query).await?;
        self.outline(&sql, None).await?;
        let secret = Engine::new_token();
        let (id, path) = (id_of(&secret), format!("/links/{}/{secret}/{name}.csv", self.tenant.name));
        let (made_by, made_at) = (self.name.to_string(), Time(clock::now_micros()));
        let link =
            QueryLink { id: id.clone(), query: name, note: note.as_deref().map(text::clipped), made_by, made_at };
        self.write_links(vec![link], Vec::new()).await.map(|()| NewLink { id, path })
    }

    pub async fn revoke_link(&self, query: &str, id: &str) -> Result<()> {
        self.require(Role::Editor)?;
        let link = self.saved_query(query).await?.links.into_iter().find(|link| link.id == id).ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("`{query}` has no link `{}`", text::clipped(id)))
                .hint("`weir queries` lists the links")
        })?;
        self.write_links(Vec::new(), vec![link]).await
    }

    async fn links(&self, condition: &str) -> Result<Vec<QueryLink>> {
        self.rows(format!("select * from system.{LINKS} where {condition} order by made_at")).await
    }

    async fn write_links(&self, made: Vec<QueryLink>, revoked: Vec<QueryLink>) -> Result<()> {
        let stream = self.system_stream(LINKS).await?;
        to_completion(async move { records::revise(&stream, &made, &revoked, None).await }).await
    }
}
