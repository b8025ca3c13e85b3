//! Finds the data of each schema object that a check needs: the contract's own, and those that its rules point to.

pub mod matching;
mod servers;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;
use weir_contract::{Contract, Dimension, Object, Reference, Severity};
use weir_core::{Error, Result};
use weir_quality::check::{Dataset, Report, RuleReport, Verdict};
use weir_quality::{Compiled, Gate};

use crate::data::{DataFile, ReadAs, scheme_of};
use crate::project;

#[derive(Args)]
pub struct Wanted {
    /// Files, globs, Delta tables, s3://bucket/key, postgres://user@host/db?table=name, or - for standard input.
    /// Each goes to the schema object that it is named after, or as OBJECT=DATA says [default: the contract's `servers`]
    #[arg(id = "DATA")]
    data: Vec<String>,
    /// The schema object that the data belongs to, where the contract has several
    #[arg(long, value_name = "NAME")]
    object: Option<String>,
    /// The entry of `servers` to read, for each object that DATA leaves out
    #[arg(long, value_name = "NAME")]
    server: Option<String>,
}

#[derive(Default)]
pub struct Found {
    pub datasets: Vec<Dataset>,
    /// Every file that the check reads, contracts included.
    pub paths: Vec<PathBuf>,
    /// The objects that were to be checked, and have no data.
    without_data: Vec<String>,
    notices: Vec<String>,
}

/// A schema object that can take data.
struct Target {
    contract: Arc<Contract>,
    /// Canonical, so that two spellings of a path are one contract.
    contract_path: PathBuf,
    gate: Arc<Gate>,
    /// Its `foreign_file` in each dataset that it gives; `None` as an object of the contract being checked.
    known_as: Vec<Option<String>>,
    files: Vec<DataFile>,
}

impl Target {
    fn is_own(&self) -> bool {
        self.known_as.contains(&None)
    }
}

impl Wanted {
    pub fn find(&self, path: &Path, compiled: &Compiled, read_as: &ReadAs) -> Result<Found> {
        if compiled.gates.is_empty() {
            return Err(Error::invalid(format!("{} has no schema object to check data against", path.display())));
        }
        let chosen = self.object.as_deref().map(|name| compiled.contract.object(name)).transpose()?;
        let is_asked_for = |object: &Object| chosen.is_none_or(|chosen| chosen.name == object.name);
        let (mut targets, mut found) = (Vec::new(), Found::default());
        for gate in &compiled.gates {
            add_target(&mut targets, path, compiled, gate, None);
        }
        let asked_for = || compiled.contract.objects.iter().filter(|object| is_asked_for(object));
        for to in asked_for().flat_map(Object::references) {
            if let Err(reason) = add_foreign_target(&mut targets, path, to)? {
                found.notices.extend((!found.notices.contains(&reason)).then_some(reason));
            }
        }
        if let Some(name) = &self.server
            && !targets.iter().flat_map(|target| &target.contract.servers).any(|server| server.name == *name)
        {
            servers::choose(&compiled.contract, Some(name))?;
        }

        for argument in &self.data {
            self.assign(argument, &mut targets, read_as)?;
        }
        if self.data.is_empty() || self.server.is_some() {
            let pointed_to: Vec<_> = asked_for().flat_map(Object::references).filter(|to| to.file.is_none()).collect();
            let is_needed = |it: &Object| is_asked_for(it) || pointed_to.iter().any(|to| to.object == it.name);
            let lacking =
                targets.iter_mut().filter(|it| it.is_own() && it.files.is_empty() && is_needed(&it.gate.object));
            fill_from_server(lacking.collect(), self.server.as_deref(), path, read_as)?;
        }
        for target in targets.iter_mut().filter(|target| !target.is_own() && target.files.is_empty()) {
            found.notices.extend(self.fill_foreign(target, read_as)?);
        }

        for Target { contract_path, gate, known_as, files, .. } in targets {
            found.paths.extend(files.iter().map(|file| file.path.clone()).chain([contract_path]));
            if files.is_empty() && known_as.contains(&None) && is_asked_for(&gate.object) {
                found.without_data.push(gate.object.name.clone());
            }
            found.datasets.extend(known_as.into_iter().map(|foreign_file| Dataset {
                gate: gate.clone(),
                inputs: files.iter().cloned().map(Into::into).collect(),
                foreign_file,
            }));
        }
        if found.checked().next().is_none() {
            return Err(Error::invalid(format!("none of the data belongs to {}", path.display()))
                .hint(matching::advice(&compiled.contract.objects)));
        }
        Ok(found)
    }

    fn assign(&self, argument: &str, targets: &mut [Target], read_as: &ReadAs) -> Result<()> {
        let gates: Vec<_> = targets.iter().map(|target| target.gate.clone()).collect();
        let objects: Vec<_> = gates.iter().map(|gate| &gate.object).collect();
        let own_count = targets.iter().filter(|target| target.is_own()).count();
        let (named, data) = matching::split_argument(argument, &objects)?;
        let named = named.or_else(|| objects.iter().position(|object| Some(&object.name) == self.object.as_ref()));
        for file in read_as.files(data)? {
            let place = named.map_or_else(|| matching::object_of(&file.name, &objects, own_count), Ok)?;
            targets[place].files.push(file);
        }
        Ok(())
    }

    /// Gives a notice if the other contract has no server to read. Its rules then say that they did not run.
    fn fill_foreign(&self, target: &mut Target, read_as: &ReadAs) -> Result<Option<String>> {
        let (contract, path, gate) = (target.contract.clone(), target.contract_path.clone(), target.gate.clone());
        let name = self.server.as_deref().filter(|name| contract.servers.iter().any(|server| server.name == *name));
        match servers::choose(&contract, name).and_then(servers::kind_of) {
            Ok(_) => fill_from_server(vec![target], name, &path, read_as).map(|()| None),
            Err(error) => Ok(Some(format!("no data for {}: {}", gate.object.name, error.message))),
        }
    }
}

impl Found {
    pub fn checked(&self) -> impl Iterator<Item = &Gate> {
        self.datasets.iter().filter(|it| it.foreign_file.is_none() && !it.inputs.is_empty()).map(|it| &*it.gate)
    }

    /// An object with no data must not look like one that passed.
    pub fn add_gaps_to(self, report: &mut Report) {
        for object in self.without_data {
            report.verdict = report.verdict.max(Verdict::Warn);
            report.rules.push(RuleReport {
                message: format!("not checked: there is no data for {object}"),
                object,
                property: None,
                rule: "data".to_owned(),
                dimension: Dimension::Completeness,
                severity: Severity::Warning,
                verdict: Verdict::Warn,
                checked: false,
                violations: 0,
                measured: None,
                description: None,
                samples: Vec::new(),
            });
        }
        report.notices.extend(self.notices);
    }
}

fn add_target(targets: &mut Vec<Target>, path: &Path, compiled: &Compiled, gate: &Arc<Gate>, known_as: Option<String>) {
    // A contract that comes through a pipe has no canonical path.
    let contract_path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    match targets.iter_mut().find(|it| it.contract_path == contract_path && it.gate.object.name == gate.object.name) {
        Some(target) if target.known_as.contains(&known_as) => {}
        Some(target) => target.known_as.push(known_as),
        None => targets.push(Target {
            contract: compiled.contract.clone(),
            contract_path,
            gate: gate.clone(),
            known_as: vec![known_as],
            files: Vec::new(),
        }),
    }
}

/// Loads the object that a reference into another contract points to, or says why there is none.
fn add_foreign_target(targets: &mut Vec<Target>, from: &Path, to: &Reference) -> Result<Result<(), String>> {
    let Some(file) = &to.file else { return Ok(Ok(())) };
    if scheme_of(file).is_some() {
        return Ok(Err(format!(
            "the contract of {} is at a URL, and is not fetched; name a copy by its path",
            to.object
        )));
    }
    let path = from.parent().unwrap_or(from).join(file);
    if !path.is_file() {
        return Ok(Err(format!("there is no contract {}", path.display())));
    }
    let compiled = project::compile(&path)?;
    let named = to.named_in(&compiled.contract.objects).map_err(|reason| format!("{file}: {reason}"));
    Ok(named.map(|named| {
        for gate in compiled.gates.iter().filter(|gate| gate.object.name == named.object) {
            add_target(targets, &path, &compiled, gate, Some(file.clone()));
        }
    }))
}

/// The targets are all of the contract at `path`.
fn fill_from_server(targets: Vec<&mut Target>, name: Option<&str>, path: &Path, read_as: &ReadAs) -> Result<()> {
    let Some(contract) = targets.first().map(|target| target.contract.clone()) else { return Ok(()) };
    let server = servers::choose(&contract, name)?;
    let mut reader = servers::Reader::new(&contract, server, path.parent().unwrap_or(path), read_as);
    for target in targets {
        let within =
            |error: Error| error.within(format_args!("{}, on server `{}`", target.gate.object.name, server.name));
        target.files = reader.files(&target.gate.object).map_err(within)?;
    }
    Ok(())
}
