//! What each contract would do to its streams.

use std::collections::HashMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_contract::{Check, Contract, Object, Rule, diff_objects};
use weir_core::{Error, ErrorKind, Result, text};
use weir_pipeline::DERIVED;
use weir_quality::{Compiled, Gate};
use weir_stream::{Stream, Trial};

use crate::declared::faulty;
use crate::system_streams::own_prefix;
use crate::{Action, Applied, Session};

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

/// A stream as a contract would have it.
pub(crate) struct Step {
    pub contract: usize,
    pub gate: Arc<Gate>,
    pub existing: Option<Arc<Stream>>,
    pub change: StreamChange,
}

impl Session {
    pub(crate) fn steps(&self, contracts: &[Compiled]) -> Result<(Vec<Step>, Applied)> {
        let mut unclaimed: HashMap<_, _> = self.tenant.streams().into_iter().collect();
        let (mut steps, mut notices, mut files) = (Vec::new(), Vec::new(), HashMap::new());
        for (index, Compiled { contract, gates, notices: found }) in contracts.iter().enumerate() {
            notices.extend(found.iter().cloned());
            for gate in gates {
                let (name, file) = (&gate.object.name, &contract.document.name);
                if let Some(prefix) = own_prefix(name) {
                    return Err(faulty(
                        file,
                        Error::invalid(format!("names that start with `{prefix}` are Weir's own")),
                    ));
                }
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
                notices.extend(self.notices(&step.gate, contracts));
                step.change.refusal =
                    step.change.refusal.take().or(self.unfit_master_data(&step.gate.object, contracts));
            }
        }
        let mut unlisted: Vec<_> = unclaimed.into_keys().collect();
        unlisted.sort();
        Ok((steps, Applied { unlisted, notices, ..Applied::default() }))
    }

    fn notices(&self, gate: &Gate, contracts: &[Compiled]) -> Vec<String> {
        let (name, objects) = (&gate.object.name, contracts.iter().flat_map(|compiled| &compiled.contract.objects));
        let is_lost =
            |to: &weir_contract::Reference| self.tenant.target(to).is_none() && to.named_in(objects.clone()).is_err();
        let lost = gate.foreign_keys.iter().filter(|key| is_lost(&key.to));
        let mut notices: Vec<_> = lost
            .map(|key| format!("{name}: records will be quarantined until there is a stream `{}`", key.to.object))
            .collect();
        let (watch, master) = (&gate.object.settings.watch, gate.object.settings.watch.master_data.iter());
        notices.extend(
            master
                .filter(|to| is_lost(to))
                .map(|to| format!("{name}: limits are learnt until there is a stream `{}`", to.object)),
        );
        let is_of_files =
            |rule: &&Rule| watch.is_off || matches!(rule.check, Check::Columns { .. } | Check::ColumnCount);
        let unjudged: Vec<_> = gate.rules_over_many().filter(is_of_files).map(|rule| &rule.label).collect();
        if !unjudged.is_empty() {
            notices.push(format!("{name}: only `weir check` judges these rules: {}", text::listed(&unjudged, 8)));
        }
        notices
    }

    fn unfit_master_data(&self, object: &Object, contracts: &[Compiled]) -> Option<String> {
        let to = object.settings.watch.master_data.as_ref()?;
        let stored = self.tenant.target(to).map(|(stream, _)| stream.definition().gate.object.clone());
        let mut objects = contracts.iter().flat_map(|compiled| &compiled.contract.objects).chain(&stored);
        let (master, plan) =
            (objects.find(|it| to.named_in([*it]).is_ok())?, weir_sensor::Plan::new(object, true).ok()??);
        let Error { message, hint, .. } = plan.fits_master(master).err()?.within(&object.name);
        Some([message].into_iter().chain(hint).collect::<Vec<_>>().join("; "))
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
        let is_taken_over = old.id.starts_with(DERIVED) && old.id != new.id;
        change.refusal = if old.id != new.id && old.document.name != *file && !is_taken_over {
            Some(format!(
                "{file} defines `{}`, which belongs to the contract `{}`; keep that `id`, or choose another name",
                change.stream, old.id
            ))
        } else if !breaking.is_empty() && new.major_version() <= old.major_version() && !is_taken_over {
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
