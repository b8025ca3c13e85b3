//! Who is asking, for which tenant, and what they may do.

use std::str::FromStr;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use weir_core::{Error, ErrorKind, Result, text};
use weir_store::catalog::TokenRecord;

use crate::tenant::Tenant;
use crate::tokens::Pass;
use crate::{DEFAULT_TENANT, Engine};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// Sends records, and reads the contract that they are held to.
    Producer,
    /// Reads.
    Viewer,
    /// Does both, and changes contracts and stored data.
    Editor,
    /// Runs the server: every tenant, and their tokens.
    Admin,
}

impl Role {
    pub const ALL: [Self; 4] = [Self::Producer, Self::Viewer, Self::Editor, Self::Admin];

    pub fn name(self) -> &'static str {
        ["producer", "viewer", "editor", "admin"][self as usize]
    }

    fn includes(self, other: Self) -> bool {
        self == other || self == Self::Admin || (self == Self::Editor && other != Self::Admin)
    }
}

impl FromStr for Role {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let role = Self::ALL.into_iter().find(|role| role.name() == name);
        role.ok_or_else(|| Error::invalid(format!("`{name}` is not a role: use producer, viewer, editor or admin")))
    }
}

#[derive(Clone)]
pub(crate) struct Grant {
    pub tenant: Arc<Tenant>,
    pub role: Role,
    pub name: Arc<str>,
    pub pass: Option<Arc<Pass>>,
}

impl Grant {
    pub fn stored(tenant: Arc<Tenant>, record: TokenRecord) -> Result<Self> {
        let of_partner = record.partner.as_ref().map(|partner| format!("{}{partner}", weir_stream::PARTNER_MARK));
        let name = of_partner.unwrap_or_else(|| record.name.clone()).into();
        Ok(Self { tenant, role: record.role.parse()?, name, pass: Some(Arc::new(Pass::new(record))) })
    }
}

#[derive(Clone)]
pub struct Session {
    pub(crate) engine: Arc<Engine>,
    pub(crate) tenant: Arc<Tenant>,
    pub(crate) role: Role,
    /// Stored with each record as `_producer`.
    pub(crate) name: Arc<str>,
    /// `None` where no stored token opened it.
    pub(crate) pass: Option<Arc<Pass>>,
}

pub(crate) fn hash(token: &str) -> String {
    hex::encode(Sha256::digest(token))
}

impl Engine {
    pub fn new_token() -> String {
        format!("weir_{}", hex::encode(rand::random::<[u8; 24]>()))
    }

    /// Accepts the operator's own token for as long as this process runs.
    pub fn admit_operator(&self, token: &str) -> Result<()> {
        let grant = Grant { tenant: self.tenant(DEFAULT_TENANT)?, role: Role::Admin, name: "admin".into(), pass: None };
        self.grants.write().insert(hash(token), grant);
        Ok(())
    }

    /// `tenant` is the one that the request asks for, if it names any.
    pub fn authenticate(self: &Arc<Self>, token: &str, tenant: Option<&str>) -> Result<Session> {
        let grant = self.grants.read().get(&hash(token)).cloned();
        self.session(grant.ok_or_else(|| Error::new(ErrorKind::Unauthenticated, "the token is not known"))?, tenant)
    }

    /// A session that needs no token: the operator's own, or one for anonymous requests.
    pub fn session_as(self: &Arc<Self>, role: Role, name: &str, tenant: Option<&str>) -> Result<Session> {
        self.session(Grant { tenant: self.tenant(DEFAULT_TENANT)?, role, name: name.into(), pass: None }, tenant)
    }

    fn session(self: &Arc<Self>, Grant { tenant, role, name, pass }: Grant, wanted: Option<&str>) -> Result<Session> {
        pass.as_deref().map_or(Ok(()), Pass::check)?;
        let tenant = match wanted.filter(|wanted| *wanted != tenant.name) {
            None => tenant,
            Some(other) if role == Role::Admin => self.tenant(other)?,
            Some(_) => {
                return Err(Error::new(
                    ErrorKind::Forbidden,
                    format!("this token is for the tenant `{}`", tenant.name),
                ));
            }
        };
        Ok(Session { engine: self.clone(), tenant, role, name, pass })
    }

    fn tenant(&self, name: &str) -> Result<Arc<Tenant>> {
        let tenants = self.tenants.read();
        tenants.get(name).cloned().ok_or_else(|| {
            Error::new(ErrorKind::NotFound, format!("there is no tenant `{}`", text::clipped(name)))
                .hint(text::suggest(name, tenants.keys().map(String::as_str)))
        })
    }
}

impl Session {
    pub fn tenant_name(&self) -> &str {
        &self.tenant.name
    }

    /// The name and the role of its token.
    pub fn holder(&self) -> (&str, Role) {
        (&self.name, self.role)
    }

    /// Fails once its token is revoked or has expired.
    pub fn check_token(&self) -> Result<()> {
        self.pass.as_deref().map_or(Ok(()), Pass::check)
    }

    pub(crate) fn refuse_partner(&self) -> Result<()> {
        match self.partner() {
            None => Ok(()),
            Some(_) => Err(Error::new(ErrorKind::Forbidden, "a partner's token can only deliver to its streams")
                .hint("/api/v1/streams/STREAM/openapi.json describes what it can do")),
        }
    }

    /// A partner has no role in the tenant as a whole, so a use case is closed to it unless it is opened on purpose.
    pub fn require(&self, role: Role) -> Result<()> {
        self.check_token().and_then(|()| self.refuse_partner())?;
        if self.role.includes(role) {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Forbidden,
            format!("this needs the role {}, and the token has {}", role.name(), self.role.name()),
        ))
    }

    /// A session in each tenant that this one may see.
    pub fn in_each_tenant(&self) -> Vec<Self> {
        let tenants = self.engine.tenants.read();
        let visible = tenants.values().filter(|tenant| self.role == Role::Admin || tenant.id == self.tenant.id);
        visible.map(|tenant| Self { tenant: tenant.clone(), ..self.clone() }).collect()
    }

    pub async fn create_tenant(&self, name: &str) -> Result<()> {
        self.require(Role::Admin)?;
        let is_plain =
            name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || b"_-".contains(&byte));
        if !is_plain || !(1..=64).contains(&name.len()) {
            return Err(Error::invalid("a tenant's name has 1 to 64 lower-case letters, digits, `_` and `-`"));
        }
        let (engine, name) = (self.engine.clone(), name.to_owned());
        crate::runner::to_completion(async move {
            let record = engine.catalog.add_tenant(&name).await?;
            engine.tenants.write().insert(name, Arc::new(Tenant::new(record)));
            Ok(())
        })
        .await
    }
}
