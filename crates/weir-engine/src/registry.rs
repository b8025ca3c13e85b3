//! A tenant's schema registry: kept in the catalog, and brought up to date with the contracts when it is asked.

use std::collections::HashMap;
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::Mutex;
use weir_core::Result;
use weir_registry::{Access, Call, Endpoint, Fault, Registry, Revision};
use weir_stream::Definition;

use crate::runner::to_completion;
use crate::{Role, Session, engine};

/// Read when it is first needed, and again after a change that could not be stored.
#[derive(Default)]
pub(crate) struct Schemas(Mutex<Option<Loaded>>);

struct Loaded {
    registry: Registry,
    /// What each stream was when its subjects last followed it.
    followed: HashMap<String, Weak<Definition>>,
}

impl Session {
    /// Any role reads, as a producer's serializer must. A partner does not: it has every stream's schema.
    pub async fn answer_registry(&self, call: Call) -> Result<Result<Value, Fault>> {
        match call.access() {
            Access::Read => self.require(Role::Producer).or_else(|_| self.require(Role::Viewer))?,
            Access::Register => self.require(Role::Producer)?,
            Access::Manage => self.require(Role::Editor)?,
        }
        let session = self.clone();
        to_completion(async move {
            let (catalog, tenant) = (&session.engine.catalog, session.tenant.id);
            let mut held = session.tenant.schemas.0.lock().await;
            let mut loaded = match held.take() {
                Some(loaded) => loaded,
                None => {
                    Loaded { registry: Registry::restore(catalog.schemas(tenant).await?)?, followed: HashMap::new() }
                }
            };
            if !call.is_by_id() {
                session.follow_contracts(&mut loaded).await?;
            }
            let answer = tokio::task::block_in_place(|| loaded.registry.answer(&call));
            let changes = loaded.registry.take_changes();
            if !changes.is_empty() {
                catalog.change_schemas(tenant, &changes).await?;
            }
            *held = Some(loaded);
            Ok(answer)
        })
        .await
    }

    /// For a sink, which outlasts the token of whoever applied it.
    pub(crate) fn own_registry(&self) -> Result<Arc<dyn Endpoint>> {
        Ok(Arc::new(self.engine.session_as(Role::Admin, "weir", Some(&self.tenant.name))?))
    }

    async fn follow_contracts(&self, Loaded { registry, followed }: &mut Loaded) -> Result<()> {
        let mut histories = HashMap::new();
        for (name, stream) in self.tenant.streams() {
            let definition = stream.definition();
            if followed.get(&name).is_some_and(|known| known.as_ptr() == Arc::as_ptr(&definition)) {
                continue;
            }
            let id = &definition.contract.id;
            if !histories.contains_key(id) {
                let records = self.engine.catalog.revisions(self.tenant.id, id).await?;
                let revision = |record| {
                    Some(Revision {
                        contract: engine::compile_stored(record).ok()?.contract,
                        applied_at: record.applied_at,
                    })
                };
                let revisions: Vec<_> = tokio::task::block_in_place(|| records.iter().filter_map(revision).collect());
                histories.insert(id.clone(), revisions);
            }
            if let Err(fault) = tokio::task::block_in_place(|| registry.follow(&name, &histories[id])) {
                tracing::warn!(
                    tenant = self.tenant.name,
                    stream = name,
                    ?fault,
                    "a contract cannot be a subject's version"
                );
            }
            followed.insert(name, Arc::downgrade(&definition));
        }
        Ok(())
    }
}

/// What `registry: weir` reaches.
#[async_trait]
impl Endpoint for Session {
    async fn call(&self, target: &str, body: Option<Value>) -> Result<(u16, Value)> {
        let method = if body.is_some() { "POST" } else { "GET" };
        let call = Call::new(method, target, body.map(|it| it.to_string().into_bytes()).unwrap_or_default());
        Ok(self.answer_registry(call).await?.map_or_else(|fault| (fault.status(), fault.body()), |it| (200, it)))
    }
}
