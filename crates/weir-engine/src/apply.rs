//! Declaring streams: `apply`, `plan` and `delete`. Applying never removes a stream or its data.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_contract::variables::Variables;
use weir_contract::{Contract, Document, Object, diff_objects};
use weir_core::{Context, Error, ErrorKind, Result, clock, text};
use weir_quality::{Compiled, Gate};
use weir_store::catalog::{ContractRecord, StreamClaim};
use weir_stream::{Stream, Trial};

use crate::runner::to_completion;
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

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Difference {
    pub property: Option<String>,
    pub description: String,
    pub breaks_consumers: bool,
    pub breaks_producers: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct StreamChange {
    pub stream: String,
    pub action: Action,
    pub version: String,
    pub changes: Vec<Difference>,
    /// In a plan: why `apply` would refuse.
    pub refusal: Option<String>,
    /// In a plan: what the new contract makes of the stored rows and the quarantine.
    pub trial: Option<Trial>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
pub struct Applied {
    pub streams: Vec<StreamChange>,
    /// Streams that none of the files defines. They are left as they are.
    pub unlisted: Vec<String>,
    pub notices: Vec<String>,
}

/// A stream as a contract would have it.
struct Step {
    contract: usize,
    gate: Arc<Gate>,
    existing: Option<Arc<Stream>>,
    change: StreamChange,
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

impl Session {
    /// Shows what `apply` would do.
    pub async fn plan(&self, resources: Vec<Resource>) -> Result<Applied> {
        self.require(Role::Editor)?;
        let session = self.clone();
        let work = async move {
            let (_, mut steps, applied) = session.steps(&resources)?;
            for step in steps.iter_mut().filter(|step| step.change.action == Action::Update) {
                if let Some(stream) = step.existing.as_ref().filter(|stream| stream.could_follow(&step.gate).is_ok()) {
                    let referenced = session.tenant.referenced(&step.gate).await?;
                    step.change.trial = Some(stream.snapshot().trial(&step.gate, &referenced).await?);
                }
            }
            Ok(Applied { streams: steps.into_iter().map(|step| step.change).collect(), ..applied })
        };
        self.engine.runner.run(work).await
    }

    /// Takes all the contracts, or none.
    pub async fn apply(&self, resources: Vec<Resource>) -> Result<Applied> {
        self.require(Role::Editor)?;
        let session = self.clone();
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            let (contracts, steps, applied) = tokio::task::block_in_place(|| session.steps(&resources))?;
            let refusals: Vec<_> = steps.iter().filter_map(|step| step.change.refusal.as_deref()).collect();
            if !refusals.is_empty() {
                return Err(Error::new(ErrorKind::Contract, format!("nothing was applied: {}", refusals.join("\n"))));
            }
            session.declare(&contracts, &steps).await?;
            Ok(Applied { streams: steps.into_iter().map(|step| step.change).collect(), ..applied })
        })
        .await
    }

    pub async fn delete_stream(&self, name: &str) -> Result<()> {
        self.require(Role::Editor)?;
        let (id, session) = (self.tenant.stream(name)?.definition().id, self.clone());
        to_completion(async move {
            let _alone = session.tenant.declaring.lock().await;
            session.engine.catalog.delete_stream(id).await?;
            session.tenant.remove(id);
            session.engine.streams.delete(id).await
        })
        .await
    }

    /// The catalog goes first: a stream that a crash leaves behind it catches up at the next start.
    async fn declare(&self, contracts: &[Compiled], steps: &[Step]) -> Result<()> {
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
        if records.is_empty() {
            return Ok(());
        }
        for (record, compiled) in self.engine.catalog.apply(self.tenant.id, &records).await?.iter().zip(sources) {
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

    fn steps(&self, resources: &[Resource]) -> Result<(Vec<Compiled>, Vec<Step>, Applied)> {
        let contracts = resources.iter().map(Resource::compile).collect::<Result<Vec<_>>>()?;
        let mut unclaimed: HashMap<_, _> = self.tenant.streams().into_iter().collect();
        let (mut steps, mut notices, mut files) = (Vec::new(), Vec::new(), HashMap::new());
        for (index, Compiled { contract, gates, notices: found }) in contracts.iter().enumerate() {
            notices.extend(found.iter().cloned());
            for gate in gates {
                let (name, file) = (&gate.object.name, &contract.document.name);
                if let Some(other) = files.insert(name, file) {
                    return Err(Error::new(
                        ErrorKind::Contract,
                        format!("{other} and {file} both define the stream `{name}`"),
                    ));
                }
                let existing = unclaimed.remove(name);
                steps.push(Step {
                    contract: index,
                    gate: gate.clone(),
                    existing,
                    change: StreamChange::new(contract, name),
                });
            }
        }
        for step in &mut steps {
            let contract = &contracts[step.contract].contract;
            let former = unclaimed.iter().find(|(_, stream)| was_called(&step.gate.object, contract, stream));
            match former.map(|(name, _)| name.clone()) {
                Some(former) if step.existing.is_none() => step.existing = unclaimed.remove(&former),
                // Once a rename is done, its old name is free for another contract to use.
                Some(former) if step.existing.as_ref().is_some_and(|it| !was_called_so(it, &former)) => {
                    let name = &step.change.stream;
                    let message = format!("`{former}` cannot be renamed to `{name}`, which is another stream");
                    return Err(Error::new(ErrorKind::Contract, message).hint("delete or rename that one first"));
                }
                _ => {}
            }
            step.compare(contract);
            if step.change.action != Action::Unchanged {
                notices.extend(self.notices(&step.gate, &contracts));
            }
        }
        let mut unlisted: Vec<_> = unclaimed.into_keys().collect();
        unlisted.sort();
        Ok((contracts, steps, Applied { streams: Vec::new(), unlisted, notices }))
    }

    fn notices(&self, gate: &Gate, contracts: &[Compiled]) -> Vec<String> {
        let (name, objects) = (&gate.object.name, contracts.iter().flat_map(|compiled| &compiled.contract.objects));
        let is_lost =
            |to: &weir_contract::Reference| self.tenant.target(to).is_none() && to.named_in(objects.clone()).is_err();
        let lost = gate.foreign_keys.iter().filter(|key| is_lost(&key.to));
        let mut notices: Vec<_> = lost
            .map(|key| format!("{name}: records will be quarantined until there is a stream `{}`", key.to.object))
            .collect();
        let counted = gate.rules().filter(|rule| !rule.threshold.allows_none()).map(|rule| &rule.name);
        let unjudged: Vec<_> = counted.chain(gate.table_rules.iter().map(|rule| &rule.label)).collect();
        if !unjudged.is_empty() {
            notices
                .push(format!("{name}: only `weir check` judges rules over many rows: {}", text::listed(&unjudged, 8)));
        }
        notices
    }
}

impl StreamChange {
    fn new(contract: &Contract, stream: &str) -> Self {
        let (stream, version) = (stream.to_owned(), contract.version.clone());
        Self { stream, action: Action::Create, version, changes: Vec::new(), refusal: None, trial: None }
    }
}

impl Step {
    fn compare(&mut self, new: &Contract) {
        let Some(stream) = &self.existing else { return };
        let (definition, change) = (stream.definition(), &mut self.change);
        let (old, file) = (&definition.contract, &new.document.name);
        change.action = if (&old.document.text, &old.variables) == (&new.document.text, &new.variables) {
            Action::Unchanged
        } else {
            Action::Update
        };
        let changes = diff_objects(&definition.gate.object, &self.gate.object);
        let breaking = changes.iter().filter(|it| it.is_breaking());
        let breaking: Vec<_> = breaking
            .map(|it| it.property.iter().chain([&it.description]).cloned().collect::<Vec<_>>().join(": "))
            .collect();
        change.refusal = if old.id != new.id && old.document.name != *file {
            Some(format!(
                "{file} defines `{}`, which belongs to the contract `{}`; keep that `id`, or choose another name",
                change.stream, old.id
            ))
        } else if !breaking.is_empty() && new.major_version() <= old.major_version() {
            let next = old.major_version().map_or(1, |major| major.saturating_add(1));
            Some(format!(
                "{file} has breaking changes to `{}` ({}); raise its `version` to {next}.0.0",
                change.stream,
                text::listed(&breaking, 5)
            ))
        } else {
            stream.could_follow(&self.gate).err().map(|error| error.message)
        };
        let difference =
            |weir_contract::Change { property, description, breaks_consumers, breaks_producers, .. }| Difference {
                property,
                description,
                breaks_consumers,
                breaks_producers,
            };
        change.changes = changes.into_iter().map(difference).collect();
    }
}

/// Whether the object is the stream under a new name.
fn was_called(object: &Object, contract: &Contract, stream: &Stream) -> bool {
    let definition = stream.definition();
    let old = &definition.gate.object;
    object.settings.formerly.as_ref() == Some(&old.name)
        || (definition.contract.id == contract.id && object.id.is_some() && object.id == old.id)
}

fn was_called_so(stream: &Stream, name: &str) -> bool {
    stream.definition().gate.object.settings.formerly.as_deref() == Some(name)
}

fn record_of(contract: &Contract) -> Result<ContractRecord> {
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
