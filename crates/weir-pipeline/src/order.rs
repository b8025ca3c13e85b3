//! Which pipeline feeds which.

use std::collections::{BTreeMap, BTreeSet};

use weir_core::{Error, Result, text};
use weir_sql::TableName;
use weir_stream::View;

use crate::{Known, Spec};

/// The streams that the pipeline reads, of those given with their stages.
fn reads(spec: &Spec, stages: &BTreeMap<&str, Option<&str>>) -> Result<BTreeSet<String>> {
    let Some(sql) = &spec.sql else {
        return Ok([spec.lookup.as_ref().map_or(spec.stream(), |lookup| &lookup.from).to_owned()].into());
    };
    let names = stages.keys().copied().chain(spec.inputs.keys().map(String::as_str));
    let table = |name: &str| View::ALL.map(|view| TableName { schema: view.schema(), name: name.to_owned() });
    let mut streams = BTreeSet::new();
    // SQL that cannot be parsed reads nothing. Planning it says why.
    for TableName { name, .. } in
        weir_sql::tables_in(sql, &names.flat_map(table).collect::<Vec<_>>()).unwrap_or_default()
    {
        let Some(input) = spec.inputs.get(&name).filter(|input| input.is_selection()) else {
            streams.insert(name);
            continue;
        };
        for (stream, stage) in stages.iter().filter(|(stream, _)| **stream != spec.stream()) {
            streams.extend(input.selects(stream, *stage)?.then(|| stream.to_string()));
        }
    }
    Ok(streams)
}

/// The pipelines, each after all that feed it. Refuses a cycle, and two that write one stream.
pub fn in_order<'a>(specs: &[&'a Spec], known: &Known) -> Result<Vec<&'a Spec>> {
    let stage = |snapshot: &'_ weir_stream::Snapshot| snapshot.definition.gate.object.settings.stage.clone();
    let known: BTreeMap<_, _> = known
        .iter()
        .map(|(name, it)| (name.as_str(), (stage(it), it.definition.contract.id.starts_with(crate::DERIVED))))
        .collect();
    let mut stages: BTreeMap<_, _> = known.iter().map(|(name, (stage, _))| (*name, stage.as_deref())).collect();
    let mut writers = BTreeMap::new();
    for spec in specs.iter().filter(|spec| spec.writes()) {
        if let Some(other) = writers.insert(spec.stream(), &spec.name) {
            return Err(Error::invalid(format!("`{other}` and `{}` both write `{}`", spec.name, spec.stream()))
                .hint("give each its own stream, and join them with UNION ALL"));
        }
        if known.get(spec.stream()).is_none_or(|(_, is_derived)| *is_derived) {
            stages.insert(spec.stream(), spec.output.stage.as_deref());
        }
    }
    let mut waiting = BTreeMap::new();
    for spec in specs {
        if let Some(unknown) = spec.after.iter().find(|name| !writers.values().any(|writer| writer == name)) {
            return Err(Error::invalid(format!(
                "`{}` is to run after `{unknown}`, which is no pipeline that writes",
                spec.name
            ))
            .hint(text::suggest(unknown, writers.values().map(|name| name.as_str()))));
        }
        let streams = reads(spec, &stages).map_err(|error| error.within(&spec.name))?;
        let feeders = streams.iter().filter_map(|stream| writers.get(stream.as_str()).copied()).chain(&spec.after);
        waiting.insert(&spec.name, (*spec, feeders.collect::<Vec<_>>()));
    }

    let mut ordered = Vec::new();
    while let Some(mut name) = waiting.keys().next().copied() {
        let mut path = vec![name.as_str()];
        while let Some(feeder) = waiting[name].1.iter().copied().find(|feeder| waiting.contains_key(feeder)) {
            let repeat = path.iter().position(|earlier| *earlier == feeder);
            path.push(feeder);
            if let Some(start) = repeat {
                let cycle: Vec<_> = path[start..].iter().rev().copied().collect();
                return Err(Error::invalid(format!("pipelines cannot feed themselves: {}", cycle.join(" -> "))));
            }
            name = feeder;
        }
        ordered.extend(waiting.remove(name).map(|(spec, _)| spec));
    }
    Ok(ordered)
}
