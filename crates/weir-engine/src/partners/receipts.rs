//! What became of a partner's deliveries.

use weir_core::{Error, ErrorKind, Result, StreamId, clock, text};
use weir_monitor::Time;
use weir_sql::quote_text;
use weir_stream::{Receipt, Rejected, Snapshot};

use crate::Session;

/// In one answer.
const MOST_LISTED: usize = 100;

impl Session {
    /// The latest first, from just before `before` back.
    pub async fn receipts(&self, stream: &str, partner: Option<&str>, before: Option<&str>) -> Result<Vec<Receipt>> {
        let earlier = |text: &str| match clock::from_rfc3339(text) {
            Some(time) => Ok(format!("received_at < {}", Time(time).sql())),
            None => Err(Error::invalid("`before` is not a time").hint("give a receipt's `received_at`")),
        };
        self.own_receipts(stream, partner, before.map_or(Ok("true".to_owned()), earlier)?).await
    }

    pub async fn receipt(&self, stream: &str, id: &str) -> Result<Receipt> {
        let id = text::clipped(id);
        let found = self.own_receipts(stream, None, format!("id = {}", quote_text(&id))).await?.pop();
        found.ok_or_else(|| Error::new(ErrorKind::NotFound, format!("there is no receipt `{id}`")))
    }

    async fn own_receipts(&self, stream: &str, partner: Option<&str>, mut condition: String) -> Result<Vec<Receipt>> {
        if let Some(partner) = self.partner_asked_for(partner)? {
            condition += &format!(" and partner = {}", quote_text(&partner));
        }
        self.find_receipts(self.own_stream(stream)?.snapshot(), condition, MOST_LISTED).await
    }

    async fn find_receipts(&self, snapshot: Snapshot, condition: String, most: usize) -> Result<Vec<Receipt>> {
        let engine = self.engine.clone();
        self.engine.runner.run(async move { snapshot.receipts_where(&engine.sql, &condition, most).await }).await
    }

    /// A partner's records that wait in quarantine, the latest first.
    pub async fn rejections(&self, stream: &str, partner: Option<&str>, skip: u32) -> Result<Vec<Rejected>> {
        let partner = self.partner_asked_for(partner)?.ok_or_else(|| {
            Error::invalid("say whose rejections to list, with `partner`").hint("`quarantine.STREAM` has everyone's")
        })?;
        let (snapshot, engine) = (self.own_stream(stream)?.snapshot(), self.engine.clone());
        let work = async move { snapshot.rejected_of(&engine.sql, &partner, skip as usize, MOST_LISTED).await };
        self.engine.runner.run(work).await
    }

    /// Those of the streams that have, or may have, something from the partner.
    pub(crate) async fn delivered_to(&self, partner: &str, streams: &[StreamId]) -> Vec<StreamId> {
        let mut found = Vec::new();
        for stream in streams.iter().filter_map(|id| self.engine.streams.get(*id)) {
            let receipts = self.find_receipts(stream.snapshot(), format!("partner = {}", quote_text(partner)), 1).await;
            found.extend((!receipts.is_ok_and(|it| it.is_empty())).then(|| stream.definition().id));
        }
        found
    }
}
