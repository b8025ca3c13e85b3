//! Streams that Weir itself writes. Each is made when it is first needed, and is read in SQL as `system.NAME`.

use std::sync::{Arc, LazyLock};

use weir_core::{Error, Result};
use weir_quality::Compiled;
use weir_store::catalog::StreamClaim;
use weir_stream::{Snapshot, Stream};

use crate::runner::to_completion;
use crate::{Resource, Session, apply, engine};

pub(crate) const SYSTEM: &str = "system.";

const CONTRACTS: &[&str] = &[include_str!("pipelines/runs.odcs.yaml")];

static COMPILED: LazyLock<Vec<Compiled>> = LazyLock::new(|| {
    let resource =
        |text: &&str| Resource { name: "built in".to_owned(), text: (*text).to_owned(), variables: Default::default() };
    CONTRACTS.iter().map(|text| resource(text).compile().expect("a built-in contract is valid")).collect()
});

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
        let (compiled, session) = (compiled(name)?, self.clone());
        let name = &compiled.gates[0].object.name;
        let is_current =
            |stream: &Arc<Stream>| stream.definition().contract.document.text == compiled.contract.document.text;
        if let Some(stream) = self.tenant.system_stream(name).filter(is_current) {
            return Ok(stream);
        }
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            let (engine, tenant) = (&session.engine, &session.tenant);
            if let Some(stream) = tenant.system_stream(name).filter(is_current) {
                return Ok(stream);
            }
            let id = tenant.system_stream(name).map(|stream| stream.definition().id);
            let claim = StreamClaim { id, name: name.clone(), wanted_location: format!("{}/{name}", tenant.name) };
            let records =
                engine.catalog.apply(tenant.id, &[(apply::record_of(&compiled.contract)?, vec![claim])], &[]).await?;
            let stream = engine.streams.define(engine::definition(&records[0], compiled)?).await?;
            tenant.add(stream.clone());
            Ok(stream)
        })
        .await
    }

    /// An empty one if the stream is not made yet.
    pub(crate) fn system_snapshot(&self, name: &str) -> Result<Snapshot> {
        match self.tenant.system_stream(&format!("{SYSTEM}{name}")) {
            Some(stream) => Ok(stream.snapshot()),
            None => engine::unmade(compiled(name)?, &compiled(name)?.gates[0]),
        }
    }
}
