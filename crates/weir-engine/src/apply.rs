//! Declaring streams and the rest: `apply`, `plan` and `delete`. Applying never removes a stream or its data.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_contract::variables::Variables;
use weir_contract::{Contract, Document};
use weir_core::{Context, Error, ErrorKind, Result, StreamId, clock, text};
use weir_pipeline::DERIVED;
use weir_quality::Compiled;
use weir_store::catalog::{ContractRecord, StreamClaim};

use crate::declared::{Declared, Kind, ResourceChange, faulty};
use crate::pipelines::{Planned, Planning, Refusal};
use crate::runner::to_completion;
use crate::steps::{Step, StreamChange};
use crate::{Role, Session, engine};

/// A file of a project.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Resource {
    /// Its path in the project.
    pub name: String,
    pub text: String,
    /// Values for its `${VARIABLE}` references. The server's own environment is never read.
    #[serde(default)]
    #[schema(value_type = HashMap<String, String>)]
    pub variables: Variables,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Create,
    Update,
    Unchanged,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub streams: Vec<StreamChange>,
    /// Streams that none of the files defines. They are left as they are.
    pub unlisted: Vec<String>,
    /// The files that are not contracts.
    pub resources: Vec<ResourceChange>,
    /// Those that none of the files declares, each with its kind. They go on as they are.
    pub unlisted_resources: Vec<String>,
    /// In a plan: the pipelines that could not run, for which `apply` would refuse.
    pub broken: Vec<Refusal>,
    /// Of the joins of new and changed pipelines.
    pub forecasts: Vec<crate::JoinForecast>,
    /// Those made in the console that the files lack. Each is among the notices too.
    pub amendments: Vec<crate::Amendment>,
    pub notices: Vec<String>,
}

impl Resource {
    pub fn of(contract: &Contract) -> Self {
        Self {
            name: contract.document.name.clone(),
            text: contract.document.text.clone(),
            variables: contract.variables.clone(),
        }
    }

    pub fn compile(&self) -> Result<Compiled> {
        weir_quality::compile(Document::new(&self.name, &self.text), &|name| self.variables.get(name).cloned())
    }
}

/// All that applying some files would do.
struct Proposal {
    contracts: Vec<Compiled>,
    steps: Vec<Step>,
    declared: Declared,
    pipelines: Vec<Planned>,
    applied: Applied,
}

impl Proposal {
    fn refuse_if_faulty(&self) -> Result<()> {
        let streams = self.steps.iter().filter_map(|step| step.change.refusal.clone());
        let pipelines = self.applied.broken.iter().map(|it| format!("{}: `{}`: {}", it.file, it.pipeline, it.message));
        let refusals: Vec<_> = streams.chain(pipelines).collect();
        if refusals.is_empty() {
            return Ok(());
        }
        let error = Error::new(ErrorKind::Contract, format!("nothing was applied: {}", refusals.join("\n")));
        let amended = self.applied.amendments.iter().find(|it| !it.stays).map(|it| {
            format!(
                "`{}` was amended in the console, and {} lacks that: merge it from `system.contracts`",
                it.stream, it.file
            )
        });
        Err(Error { hint: amended.or(self.applied.broken.first().and_then(|refusal| refusal.hint.clone())), ..error })
    }

    /// A derived contract that stays as it is needs no mention.
    fn outcome(self) -> Applied {
        let is_derived = |step: &Step| self.contracts[step.contract].contract.id.starts_with(DERIVED);
        let shown = self.steps.into_iter().filter(|step| step.change.action != Action::Unchanged || !is_derived(step));
        Applied { streams: shown.map(|step| step.change).collect(), ..self.applied }
    }
}

impl Session {
    /// Shows what `apply` would do.
    pub async fn plan(&self, resources: Vec<Resource>) -> Result<Applied> {
        self.require(Role::Editor)?;
        let session = self.clone();
        let work = async move {
            let declared = session.tenant.declared.read().clone();
            let mut proposal = session.propose(&resources, declared).await?;
            let is_own = |step: &&mut Step| !proposal.contracts[step.contract].contract.id.starts_with(DERIVED);
            for step in proposal.steps.iter_mut().filter(|step| step.change.action == Action::Update).filter(is_own) {
                if let Some(stream) = step.existing.as_ref().filter(|stream| stream.could_follow(&step.gate).is_ok()) {
                    let referenced = session.tenant.referenced(&step.gate).await?;
                    step.change.trial = Some(stream.snapshot().trial(&step.gate, &referenced).await?);
                }
            }
            session.forecast_joins(&proposal.pipelines, &mut proposal.applied, true).await;
            Ok(proposal.outcome())
        };
        self.engine.runner.run(work).await
    }

    /// Takes all the files, or none.
    pub async fn apply(&self, resources: Vec<Resource>) -> Result<Applied> {
        self.require(Role::Editor)?;
        self.prepare_for_entities(&resources).await?;
        let session = self.clone();
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            let declared = session.tenant.declared.read().clone();
            let mut proposal = session.propose(&resources, declared).await?;
            session.forecast_joins(&proposal.pipelines, &mut proposal.applied, false).await;
            proposal.refuse_if_faulty()?;
            session.load_entities(&proposal.declared, &proposal.applied.resources).await?;
            session.carry_out(&proposal, session.declare(&proposal)).await?;
            Ok(proposal.outcome())
        })
        .await
    }

    pub async fn delete_stream(&self, name: &str) -> Result<()> {
        self.require(Role::Editor)?;
        let (definition, session) = (self.tenant.stream(name)?.definition(), self.clone());
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            let (name, declared, mut known) =
                (&definition.gate.object.name, session.tenant.declared.read().clone(), session.known());
            known.remove(name);
            let planning = session.plan_pipelines(&declared, known, &[]).await?;
            let writers = planning.pipelines.iter().filter(|it| it.spec.stream() == name).map(|it| &it.spec.name);
            let users: BTreeSet<_> = writers.chain(planning.refusals.iter().map(|it| &it.pipeline)).collect();
            if !users.is_empty() {
                let users = text::listed(&Vec::from_iter(users), 20);
                return Err(Error::new(ErrorKind::Conflict, format!("these pipelines need `{name}`: {users}"))
                    .hint("change them, or remove them with `weir pipelines delete`"));
            }
            if let Some((source, _)) = session.source_streams().iter().find(|(_, stream)| stream == name) {
                return Err(Error::new(ErrorKind::Conflict, format!("the source `{source}` writes to `{name}`"))
                    .hint("remove it first with `weir connectors delete`"));
            }
            session.delete_flags(definition.id).await?;
            session.erase_stream(definition.id).await?;
            // A pipeline that selected it by pattern goes on with the others.
            let proposal = session.propose(&[], declared).await?;
            session.carry_out(&proposal, session.declare(&proposal)).await
        })
        .await
    }

    pub(crate) async fn erase_stream(&self, id: StreamId) -> Result<()> {
        self.engine.catalog.delete_stream(id).await?;
        self.tenant.remove(id);
        self.engine.streams.delete(id).await
    }

    /// Refused if a pipeline could not do without it.
    pub(crate) async fn delete_resource(&self, kind: Kind, name: &str) -> Result<()> {
        self.require(Role::Editor)?;
        let (session, name) = (self.clone(), name.to_owned());
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            let mut declared = session.tenant.declared.read().clone();
            if declared.0.remove(&(kind, name.clone())).is_none() {
                let message = format!("there is no {} `{}`", kind.name().to_lowercase(), text::clipped(&name));
                return Err(Error::new(ErrorKind::NotFound, message)
                    .hint(text::suggest(&name, declared.of_kind(kind).map(|it| it.name.as_str()))));
            }
            let proposal = session.propose(&[], declared).await?;
            proposal.refuse_if_faulty()?;
            session
                .carry_out(&proposal, session.engine.catalog.delete_resource(session.tenant.id, kind.name(), &name))
                .await
        })
        .await
    }

    /// Pipelines that the change concerns stand still while it is made.
    async fn carry_out(&self, proposal: &Proposal, change: impl Future<Output = Result<()>>) -> Result<()> {
        let is_same = |name: &String, signature: &str| {
            proposal.pipelines.iter().any(|it| it.spec.name == *name && it.signature == signature)
        };
        self.tenant.pipelines.stop(|name, signature| !is_same(name, signature)).await;
        let outcome = change.await;
        if outcome.is_ok() {
            *self.tenant.declared.write() = proposal.declared.clone();
            self.tenant.pipelines.set(proposal.pipelines.clone());
        }
        outcome.and(self.start_pipelines(None).await)
    }

    async fn propose(&self, resources: &[Resource], mut declared: Declared) -> Result<Proposal> {
        let (resources, amendments) = self.keeping_amendments(resources).await?;
        let others: Vec<_> = resources.iter().filter_map(|it| Some((Kind::of_text(&it.text)?, it))).collect();
        let changes = declared.update(&others, self.role == Role::Admin)?;
        let mut connector_notices = self.check_connectors(&declared, &changes)?;
        let entities = self.read_entities(&declared, &changes).await?;
        let contracts = resources.iter().filter(|it| Kind::of_text(&it.text).is_none());
        let mut contracts =
            tokio::task::block_in_place(|| contracts.map(Resource::compile).collect::<Result<Vec<_>>>())?;
        if let Some(Compiled { contract, .. }) = contracts.iter().find(|it| it.contract.id.starts_with(DERIVED)) {
            let message = format!("ids that start with `{DERIVED}` are for the contracts that Weir derives");
            return Err(faulty(&contract.document.name, Error::invalid(message).hint("give it another `id`")));
        }

        let mut planning = Planning::default();
        if !declared.0.is_empty() {
            let (mut known, steps) = (self.known(), self.steps(&contracts)?.0);
            steps
                .iter()
                .flat_map(|step| &step.existing)
                .for_each(|it| _ = known.remove(&it.definition().gate.object.name));
            for step in &steps {
                known.insert(step.change.stream.clone(), engine::unmade(&contracts[step.contract], &step.gate)?);
            }
            planning = self.plan_pipelines(&declared, known.clone(), &entities).await?;
            connector_notices.extend(self.check_sources((&declared, &changes), &known, &planning.pipelines)?);
        }
        contracts.extend(planning.contracts);
        let (steps, mut applied) = self.steps(&contracts)?;
        let is_listed = |kind, name: &String| changes.iter().any(|it| it.kind == kind && it.name == *name);
        let listed = planning.pipelines.iter().filter(|it| is_listed(Kind::Pipeline, &it.resource));
        applied.notices.extend(listed.flat_map(|it| it.notices.clone()).chain(connector_notices));
        applied.notices.extend(amendments.iter().map(ToString::to_string));
        applied.amendments = amendments;
        applied
            .unlisted
            .retain(|stream| !planning.pipelines.iter().any(|it| it.spec.writes() && it.spec.stream() == stream));
        let unlisted = declared.0.keys().filter(|(kind, name)| *kind != Kind::Entities && !is_listed(*kind, name));
        applied.unlisted_resources =
            unlisted.map(|(kind, name)| format!("{} {name}", kind.name().to_lowercase())).collect();
        (applied.resources, applied.broken) = (changes, planning.refusals);
        Ok(Proposal { contracts, steps, declared, pipelines: planning.pipelines, applied })
    }

    /// The catalog goes first: a stream that a crash leaves behind it catches up at the next start.
    async fn declare(&self, Proposal { contracts, steps, declared, applied, .. }: &Proposal) -> Result<()> {
        let (mut records, mut sources) = (Vec::new(), Vec::new());
        for steps in steps.chunk_by(|a, b| a.contract == b.contract) {
            if steps.iter().all(|step| step.change.action == Action::Unchanged) {
                continue;
            }
            let compiled = &contracts[steps[0].contract];
            let claim = |step: &Step| StreamClaim {
                id: step.existing.as_ref().map(|stream| stream.definition().id),
                name: step.change.stream.clone(),
                wanted_location: format!("{}/{}", self.tenant.name, folder_name(&step.change.stream)),
            };
            records.push((record_of(&compiled.contract)?, steps.iter().map(claim).collect()));
            sources.extend(steps.iter().map(|_| compiled));
        }
        let changed = applied.resources.iter().filter(|change| change.action != Action::Unchanged);
        let others: Vec<_> = changed.map(|change| declared.0[&(change.kind, change.name.clone())].clone()).collect();
        if records.is_empty() && others.is_empty() {
            return Ok(());
        }
        for (record, compiled) in
            self.engine.catalog.apply(self.tenant.id, &records, &others).await?.iter().zip(sources)
        {
            self.tenant.add(self.engine.streams.define(engine::definition(record, compiled)?).await?);
            tracing::info!(
                tenant = self.tenant.name,
                stream = record.name,
                version = record.contract.version,
                by = &*self.name,
                "applied"
            );
        }
        Ok(())
    }
}

pub(crate) fn record_of(contract: &Contract) -> Result<ContractRecord> {
    Ok(ContractRecord {
        contract_id: contract.id.clone(),
        version: contract.version.clone(),
        file: contract.document.name.clone(),
        text: contract.document.text.clone(),
        variables: serde_json::to_string(&contract.variables).context("storing a contract")?,
        applied_at: clock::now_micros(),
    })
}

fn folder_name(stream: &str) -> String {
    stream.chars().take(64).map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}
