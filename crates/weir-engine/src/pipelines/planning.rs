//! All of a tenant's pipelines, planned against its streams as they are about to be.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_core::{Error, Result, text};
use weir_pipeline::{ENTITIES, Known, Outline, Plan, Spec, plan_lookup};
use weir_quality::Compiled;

use crate::declared::{Declared, faulty};
use crate::{Resource, Session, engine, entities};

/// Why a pipeline could not run.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Refusal {
    pub pipeline: String,
    pub file: String,
    pub message: String,
    pub hint: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Planned {
    pub spec: Arc<Spec>,
    /// The resource that declares it, and that one's file.
    pub resource: String,
    pub file: String,
    pub outline: Outline,
    pub notices: Vec<String>,
    /// The contracts of the streams from which it reads entities.
    pub mirrors: Vec<Compiled>,
    /// Whether it makes the entities that it has rows for, and that are missing.
    pub makes_entities: bool,
    /// All that it depends on. It starts again when this changes.
    pub signature: String,
}

#[derive(Default)]
pub(crate) struct Planning {
    /// Each after those that feed it.
    pub pipelines: Vec<Planned>,
    /// Of the outputs that the project has no contract for.
    pub contracts: Vec<Compiled>,
    pub refusals: Vec<Refusal>,
}

impl Refusal {
    pub(crate) fn of(spec: &Spec, file: &str, Error { message, hint, .. }: Error) -> Self {
        Self { pipeline: spec.name.clone(), file: file.to_owned(), message, hint }
    }
}

impl Planning {
    fn prevent_feedback(&mut self, known: &Known) {
        let feedback = entities::Feedback::among(known);
        for at in 0..self.pipelines.len() {
            if self.pipelines[at].spec.output.entities.is_none() {
                continue;
            }
            let (outcome, planned) = (feedback.may_make_entities(at, &self.pipelines), &mut self.pipelines[at]);
            match outcome {
                Ok(may) => (planned.makes_entities, planned.signature) = (may, format!("{} {may}", planned.signature)),
                Err(error) => self.refusals.push(Refusal::of(&planned.spec, &planned.file, error)),
            }
        }
    }
}

/// For a table or a column that the SQL names, and that the entities so far do not have.
fn with_entities_hint(error: Error, spec: &Spec) -> Error {
    let reads_entities = spec.sql.as_ref().is_some_and(|sql| sql.to_lowercase().contains(ENTITIES));
    match reads_entities
        && ["No field named", "there is no table `entities."].iter().any(|it| error.message.contains(it))
    {
        true => error.hint(
            "state a type or an attribute that no entity has yet, or that a pipeline writes, as in \
             `inputs: {entities.Pump: {attributes: {power: number}}}`",
        ),
        false => error,
    }
}

impl Session {
    pub(crate) fn known(&self) -> Known {
        self.tenant.streams().into_iter().map(|(name, stream)| (name, stream.snapshot())).collect()
    }

    /// `files` have the entities that are about to be loaded.
    pub(crate) async fn plan_pipelines(
        &self,
        declared: &Declared,
        mut known: Known,
        files: &[weir_ngsi::Declared],
    ) -> Result<Planning> {
        let (coming, mut mirrors) = (Vec::from_iter(files.iter().flat_map(|file| file.entities())), BTreeMap::new());
        let (pipelines, mut planning) = (declared.pipelines()?, Planning::default());
        let connectors = self.connectors_in(declared)?;
        let specs: Vec<_> = pipelines.iter().map(|(spec, _)| spec).collect();
        for spec in weir_pipeline::in_order(&specs, &known).map_err(|error| faulty("nothing was applied", error))? {
            let Some((_, record)) = pipelines.iter().find(|(it, _)| it.name == spec.name) else { continue };
            let (resource, file) = (record.name.clone(), record.file.clone());
            if spec.sql.as_ref().is_some_and(|sql| sql.to_lowercase().contains("flag")) {
                self.add_flags_to(&mut known)?;
            }
            let (types, mut own_mirrors) = (self.types_read(spec, &specs, &coming), Vec::new());
            let planned = async {
                for name in types {
                    let contract =
                        mirrors.entry(name).or_insert_with_key(|it| self.mirror_contract(it, &specs, &coming));
                    let contract = contract.clone()?;
                    known.insert(contract.contract.id.clone(), engine::unmade(&contract, &contract.gates[0])?);
                    own_mirrors.push(contract);
                }
                let planned = self.plan_pipeline(spec, &file, &mut known, &mut planning.contracts).await;
                let planned = planned.map_err(|error| with_entities_hint(error, spec))?;
                Self::check_outbound(spec, &known, &connectors)?;
                if let Some((entities, output)) = spec.output.entities.as_ref().zip(known.get(spec.stream())) {
                    entities.check(&output.definition.gate.object).map_err(|error| error.within("entities"))?;
                }
                Ok(planned)
            };
            let (outline, notices) = match planned.await {
                Ok(planned) => planned,
                Err(error) => {
                    let error = declared.wrong_parameter(&record.text, &known).unwrap_or(error);
                    planning.refusals.push(Refusal::of(spec, &file, error));
                    Default::default()
                }
            };
            let streams = outline.inputs.iter().map(|input| input.stream.as_str()).chain([spec.stream()]);
            // The contract of flags follows from their stream's.
            let streams = streams.map(|name| name.strip_prefix(weir_pipeline::FLAGS).unwrap_or(name));
            let contracts = streams.filter_map(|name| known.get(name)).map(|it| &it.definition.contract);
            let contracts: Vec<_> = contracts.map(|it| (&it.document.text, &it.variables)).collect();
            let signature = format!("{spec:?} {contracts:?}");
            planning.pipelines.push(Planned {
                spec: Arc::new(spec.clone()),
                resource,
                file,
                outline,
                notices,
                mirrors: own_mirrors,
                makes_entities: false,
                signature,
            });
        }
        planning.prevent_feedback(&known);
        Ok(planning)
    }

    /// Adds its output to `known`, and to `contracts` if that is derived.
    async fn plan_pipeline(
        &self,
        spec: &Spec,
        file: &str,
        known: &mut Known,
        contracts: &mut Vec<Compiled>,
    ) -> Result<(Outline, Vec<String>)> {
        if !spec.writes() {
            let missing = || Error::invalid(format!("it has no `sql`, and there is no stream `{}`", spec.stream()));
            let hint = || text::suggest(spec.stream(), known.keys().map(String::as_str));
            return known.get(spec.stream()).map(|_| Default::default()).ok_or_else(|| missing().hint(hint()));
        }
        if known.get(spec.stream()).is_some_and(|it| it.definition.gate.object.changes_entities()) {
            return Err(Error::invalid(format!("the contract of `{}` would have it change entities", spec.stream()))
                .hint("use the pipeline's `output.entities`, which cannot loop, and not `entity` or `register`"));
        }
        if let Ok(stream) = self.tenant.stream(spec.stream())
            && stream.snapshot().holds_pushed_rows()
        {
            return Err(Error::invalid(format!(
                "`{}` holds records that were pushed, which it would delete",
                spec.stream()
            ))
            .hint("name another stream in `output.stream`"));
        }
        let (outline, notices, contract) = match &spec.lookup {
            Some(lookup) => {
                plan_lookup(spec, lookup, known).map(|(outline, text)| (outline, Vec::new(), Some(text)))?
            }
            None => {
                let plan = Plan::new(spec, known, &self.engine.sql).await?;
                let contract = plan.contract(spec, known.get(spec.stream()).map(|it| &*it.definition.contract));
                (plan.outline, plan.notices, contract)
            }
        };
        if let Some(text) = contract {
            let compiled = Resource { name: file.to_owned(), text, variables: Default::default() }.compile()?;
            known.insert(spec.stream().to_owned(), engine::unmade(&compiled, &compiled.gates[0])?);
            contracts.push(compiled);
        }
        Ok((outline, notices))
    }
}
