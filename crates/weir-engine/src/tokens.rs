//! Making, listing and revoking tokens.

use std::sync::atomic::{AtomicI64, Ordering};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Context, Error, ErrorKind, Result, clock, text};
use weir_monitor::Time;
use weir_store::catalog::TokenRecord;

use crate::access::{Grant, hash};
use crate::runner::to_completion;
use crate::{Engine, Role, Session};

const ID_DIGITS: usize = 12;
const NEVER: i64 = i64::MAX;

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewToken {
    /// A partner's is `producer`, and need not be given.
    pub role: Option<Role>,
    /// Stored with each record that it sends, as `_producer`. For a partner's token, only a label.
    pub name: Option<String>,
    /// The company, site or device outside that it is for. It can then only deliver to `streams`.
    pub partner: Option<String>,
    pub streams: Vec<String>,
    /// A length of time such as `90d`, or a time in RFC 3339.
    pub expires: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TokenInfo {
    pub id: String,
    pub name: String,
    pub role: Role,
    pub partner: Option<String>,
    /// Once it is revoked, only those that its partner has delivered to.
    pub streams: Vec<String>,
    /// active, expired or revoked.
    pub state: String,
    pub created_at: Time,
    pub expires_at: Option<Time>,
    pub revoked_at: Option<Time>,
}

/// A stored token, shared with the sessions that it opened, so that revoking it stops those too.
pub(crate) struct Pass {
    pub record: TokenRecord,
    revoked_at: AtomicI64,
}

impl Pass {
    pub fn new(record: TokenRecord) -> Self {
        Self { revoked_at: record.revoked_at.unwrap_or(NEVER).into(), record }
    }

    fn end(&self) -> Option<&'static str> {
        match self.record.expires_at {
            _ if self.revoked_at.load(Ordering::Relaxed) != NEVER => Some("revoked"),
            Some(time) if time <= clock::now_micros() => Some("expired"),
            _ => None,
        }
    }

    pub fn check(&self) -> Result<()> {
        let refusal =
            |end| Error::new(ErrorKind::Unauthenticated, format!("the token is {end}")).hint("ask for a new one");
        self.end().map_or(Ok(()), |end| Err(refusal(end)))
    }
}

fn expiry(text: &str, now: i64) -> Result<i64> {
    let length = || i64::try_from(humantime::parse_duration(text).ok()?.as_micros()).ok()?.checked_add(now);
    let time = clock::from_rfc3339(text).or_else(length);
    time.filter(|time| *time > now && clock::from_rfc3339(&clock::to_rfc3339(*time)).is_some()).ok_or_else(|| {
        Error::invalid(format!("`{}` is not a time to come", text::clipped(text)))
            .hint("give a length such as 90d, or a time such as 2030-01-01T00:00:00Z")
    })
}

impl Session {
    /// Makes a token for this session's tenant. Only its hash is kept, so it cannot be shown again.
    pub async fn create_token(&self, new: NewToken) -> Result<(String, TokenInfo)> {
        self.require(Role::Admin)?;
        if new.name.as_ref().is_some_and(|name| name.contains(':')) {
            return Err(Error::invalid("a token's name cannot have a `:`, which marks the producers that Weir names"));
        }
        let role = match (new.role, &new.partner) {
            (None | Some(Role::Producer), Some(_)) => Role::Producer,
            (Some(_), Some(_)) => return Err(Error::invalid("a partner's token can only have the role producer")),
            _ if !new.streams.is_empty() => {
                return Err(Error::invalid("only a partner's token is tied to streams").hint("add --partner NAME"));
            }
            (role, None) => role.ok_or_else(|| Error::invalid("a token needs a `role` or a `partner`"))?,
        };
        let (token, created_at, session) = (Engine::new_token(), clock::now_micros(), self.clone());
        let expires_at = new.expires.map(|text| expiry(&text, created_at)).transpose()?;
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            let streams = new.partner.as_ref().map(|partner| session.streams_for(partner, &new.streams)).transpose()?;
            let hash = hash(&token);
            let name = new.name.as_deref().or(new.partner.as_deref());
            let record = TokenRecord {
                name: name.map_or_else(|| format!("{}-{}", role.name(), &hash[..8]), text::clipped),
                hash,
                tenant: session.tenant.id,
                role: role.name().to_owned(),
                partner: new.partner,
                streams: streams.unwrap_or_default(),
                created_at,
                expires_at,
                revoked_at: None,
            };
            Ok((token, session.store_token(record).await?))
        })
        .await
    }

    /// Oldest first. The operator's own is not among them.
    pub fn tokens(&self) -> Result<Vec<TokenInfo>> {
        self.require(Role::Admin)?;
        let mut tokens = self.passes().iter().map(|pass| self.token_info(pass)).collect::<Result<Vec<_>>>()?;
        tokens.sort_by_key(|token| token.created_at);
        Ok(tokens)
    }

    /// From now on it is refused, also on connections that are open.
    pub async fn revoke_token(&self, id: &str) -> Result<TokenInfo> {
        self.require(Role::Admin)?;
        let pass = self.passes().into_iter().find(|pass| pass.record.hash[..ID_DIGITS] == *id).ok_or_else(|| {
            let message = format!("the tenant `{}` has no token with that id", self.tenant.name);
            Error::new(ErrorKind::NotFound, message).hint("`weir token list` shows the ids")
        })?;
        let session = self.clone();
        to_completion(async move {
            let now = clock::now_micros();
            let revoked_at = Some(pass.revoked_at.fetch_min(now, Ordering::Relaxed).min(now));
            let mut record = TokenRecord { revoked_at, ..pass.record.clone() };
            if let Some(partner) = &pass.record.partner {
                record.streams = session.delivered_to(partner, &record.streams).await;
            }
            session.store_token(record).await
        })
        .await
    }

    async fn store_token(&self, record: TokenRecord) -> Result<TokenInfo> {
        self.engine.catalog.put_token(&record).await?;
        let info = self.token_info(&Pass::new(record.clone()));
        self.engine.grants.write().insert(record.hash.clone(), Grant::stored(self.tenant.clone(), record)?);
        info
    }

    pub(crate) fn passes(&self) -> Vec<std::sync::Arc<Pass>> {
        let grants = self.engine.grants.read();
        grants.values().filter(|grant| grant.tenant.id == self.tenant.id).filter_map(|it| it.pass.clone()).collect()
    }

    fn token_info(&self, pass: &Pass) -> Result<TokenInfo> {
        let record = &pass.record;
        Ok(TokenInfo {
            id: record.hash[..ID_DIGITS].to_owned(),
            name: record.name.clone(),
            role: record.role.parse::<Role>().context("reading a token")?,
            partner: record.partner.clone(),
            streams: self.stream_names(&record.streams),
            state: pass.end().unwrap_or("active").to_owned(),
            created_at: Time(record.created_at),
            expires_at: record.expires_at.map(Time),
            revoked_at: record.revoked_at.map(Time),
        })
    }
}
