//! Streams that Weir itself writes. Each is made when it is first needed, and is read in SQL as `system.NAME`.

use std::sync::{Arc, LazyLock};

use weir_core::{Error, Result};
use weir_quality::Compiled;
use weir_store::catalog::StreamClaim;
use weir_stream::{Snapshot, Stream};

use crate::runner::to_completion;
use crate::{Resource, Session, apply, engine};

pub(crate) const SYSTEM: &str = "system.";

const CONTRACTS: &[&str] = &[
    include_str!("pipelines/runs.odcs.yaml"),
    weir_lineage::openlineage::JOBS_CONTRACT,
    crate::saved::LINKS_CONTRACT,
    include_str!("inbound/unrouted.odcs.yaml"),
    weir_sink::ALERTS_CONTRACT,
    weir_sink::DELIVERIES_CONTRACT,
    crate::entities::CHANGES_CONTRACT,
    crate::entities::DOCUMENTS_CONTRACT,
];

static COMPILED: LazyLock<Vec<Compiled>> = LazyLock::new(|| {
    let texts = CONTRACTS.iter().chain(&weir_monitor::CONTRACTS);
    texts.map(|text| built_in(text).expect("a built-in contract is valid")).collect()
});

pub(crate) fn built_in(contract: &str) -> Result<Compiled> {
    Resource { name: "built in".to_owned(), text: contract.to_owned(), variables: Default::default() }.compile()
}

/// What makes a stream's name one of Weir's own.
pub(crate) fn own_prefix(name: &str) -> Option<&'static str> {
    [SYSTEM, weir_pipeline::FLAGS, weir_pipeline::ENTITIES].into_iter().find(|prefix| name.starts_with(prefix))
}

/// Without their `system.`.
pub(crate) fn names() -> impl Iterator<Item = &'static str> {
    COMPILED.iter().filter_map(|it| it.gates[0].object.name.strip_prefix(SYSTEM))
}

fn compiled(name: &str) -> Result<&'static Compiled> {
    let index = names().position(|known| known == name);
    index.map(|index| &COMPILED[index]).ok_or_else(|| Error::internal(format!("there is no system stream `{name}`")))
}

impl Session {
    /// `name` is without its `system.`.
    pub(crate) async fn system_stream(&self, name: &str) -> Result<Arc<Stream>> {
        if let Some(stream) = self.current_system_stream(compiled(name)?) {
            return Ok(stream);
        }
        let (name, session) = (name.to_owned(), self.clone());
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            session.make_system_stream(&name).await
        })
        .await
    }

    fn current_system_stream(&self, compiled: &Compiled) -> Option<Arc<Stream>> {
        let stream = self.tenant.system_stream(&compiled.gates[0].object.name);
        stream.filter(|stream| stream.definition().contract.document.text == compiled.contract.document.text)
    }

    /// As `system_stream`, for whoever holds the lock on declaring.
    pub(crate) async fn make_system_stream(&self, name: &str) -> Result<Arc<Stream>> {
        self.make_built_in(compiled(name)?).await
    }

    pub(crate) async fn make_built_in(&self, compiled: &Compiled) -> Result<Arc<Stream>> {
        if let Some(stream) = self.current_system_stream(compiled) {
            return Ok(stream);
        }
        let (engine, tenant, name) = (&self.engine, &self.tenant, &compiled.gates[0].object.name);
        let id = tenant.system_stream(name).map(|stream| stream.definition().id);
        let claim = StreamClaim { id, name: name.clone(), wanted_location: format!("{}/{name}", tenant.name) };
        let records =
            engine.catalog.apply(tenant.id, &[(apply::record_of(&compiled.contract)?, vec![claim])], &[]).await?;
        let stream = engine.streams.define(engine::definition(&records[0], compiled)?).await?;
        tenant.add(stream.clone());
        Ok(stream)
    }

    /// An empty one if the stream is not made yet.
    pub(crate) fn system_snapshot(&self, name: &str) -> Result<Snapshot> {
        match self.tenant.system_stream(&format!("{SYSTEM}{name}")) {
            Some(stream) => Ok(stream.snapshot()),
            None => engine::unmade(compiled(name)?, &compiled(name)?.gates[0]),
        }
    }
}
