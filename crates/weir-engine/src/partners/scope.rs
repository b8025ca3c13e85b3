//! Which streams a partner may reach. [`Session::require`] refuses a partner every role, so this is its only way in.

use std::collections::BTreeSet;
use std::sync::Arc;

use weir_core::{Error, ErrorKind, Result, StreamId, text};
use weir_stream::{Definition, Stream};

use crate::{Role, Session};

const SHARING: &str = "set `partner` in the contract's `weir` property to the property that says whose a record is";

impl Session {
    pub fn partner(&self) -> Option<&str> {
        self.pass.as_ref()?.record.partner.as_deref()
    }

    /// Whether it may push to any stream at all.
    pub fn may_send(&self) -> Result<()> {
        if self.partner().is_some() { self.check_token() } else { self.require(Role::Producer) }
    }

    /// To a partner, another's stream and one that is not there look the same.
    pub(crate) fn own_stream(&self, name: &str) -> Result<Arc<Stream>> {
        self.check_token()?;
        let Some(pass) = self.pass.as_ref().filter(|pass| pass.record.partner.is_some()) else {
            return self.tenant.stream(name);
        };
        let own = &pass.record.streams;
        self.tenant.stream(name).ok().filter(|stream| own.contains(&stream.definition().id)).ok_or_else(|| {
            Error::new(ErrorKind::Forbidden, format!("this token is not for the stream `{}`", text::clipped(name)))
                .hint(text::suggest(name, self.stream_names(own).iter().map(String::as_str)))
        })
    }

    /// The contract may have changed since the token was made, so each request is held to this.
    pub(crate) fn refuse_if_exposed(&self, definition: &Definition) -> Result<()> {
        match self.partner().and_then(|partner| self.rival(partner, definition)) {
            None => Ok(()),
            Some(_) => Err(Error::new(
                ErrorKind::Unavailable,
                format!("the contract of `{}` does not keep its partners' records apart", definition.gate.object.name),
            )
            .hint(format!("send again once its owner has {SHARING}"))),
        }
    }

    /// Another partner whose records this one could reach.
    fn rival(&self, partner: &str, definition: &Definition) -> Option<String> {
        if definition.gate.keeps_partners_apart() {
            return None;
        }
        let grants = self.engine.grants.read();
        let records = grants.values().filter_map(|grant| Some(&grant.pass.as_ref()?.record));
        let mut partners =
            records.filter(|it| it.streams.contains(&definition.id)).filter_map(|it| it.partner.as_ref());
        partners.find(|other| *other != partner).cloned()
    }

    /// For a new token.
    pub(crate) fn streams_for(&self, partner: &str, names: &[String]) -> Result<Vec<StreamId>> {
        if !weir_contract::is_partner_name(partner) {
            return Err(Error::invalid("a partner's name has 1 to 64 letters, digits, `_`, `-` and `.`"));
        }
        if names.is_empty() {
            return Err(Error::invalid("a partner's token needs its streams").hint("add --stream NAME for each"));
        }
        let id = |name: &String| {
            let definition = self.writable(name)?.definition();
            let Some(rival) = self.rival(partner, &definition) else { return Ok(definition.id) };
            let message = format!("`{partner}` could take the keys of `{rival}`, which also delivers to `{name}`");
            Err(Error::new(ErrorKind::Conflict, message).hint(SHARING))
        };
        Ok(Vec::from_iter(names.iter().map(id).collect::<Result<BTreeSet<_>>>()?))
    }

    /// Of those that are still there.
    pub(crate) fn stream_names(&self, ids: &[StreamId]) -> Vec<String> {
        let streams = ids.iter().filter_map(|id| self.engine.streams.get(*id));
        streams.map(|stream| stream.definition().gate.object.name.clone()).collect()
    }

    /// One whose token has only expired is still expected to deliver.
    pub(crate) fn partners_of(&self, stream: StreamId) -> BTreeSet<String> {
        let passes = self.passes();
        let records = passes.iter().map(|pass| &pass.record).filter(|it| it.revoked_at.is_none());
        records.filter(|it| it.streams.contains(&stream)).filter_map(|it| it.partner.clone()).collect()
    }

    /// The partner that a request is about: the caller itself, or the one that a viewer names.
    pub(super) fn partner_asked_for(&self, named: Option<&str>) -> Result<Option<String>> {
        match (self.partner(), named) {
            (Some(own), Some(other)) if own != other => {
                Err(Error::new(ErrorKind::Forbidden, format!("this token is for the partner `{own}`")))
            }
            (Some(own), _) => Ok(Some(own.to_owned())),
            (None, named) => self.require(Role::Viewer).map(|()| named.map(str::to_owned)),
        }
    }
}
