//! What a lookup reads and writes.

use weir_core::{Error, Result, text};
use weir_sink::Lookup;

use crate::{DERIVED, Derivation, InputColumn, InputOutline, Known, Outline, Spec, contract};

/// Its outline, and its output's contract as text.
pub fn plan_lookup(spec: &Spec, lookup: &Lookup, known: &Known) -> Result<(Outline, String)> {
    let source = known.get(&lookup.from).map(|snapshot| &snapshot.definition).ok_or_else(|| {
        Error::invalid(format!("there is no stream `{}`", lookup.from))
            .hint(text::suggest(&lookup.from, known.keys().map(String::as_str)))
    })?;
    let before = known.get(spec.stream()).map(|snapshot| &*snapshot.definition.contract);
    if before.is_some_and(|contract| !contract.id.starts_with(DERIVED)) {
        return Err(Error::invalid(format!("`{}` has a contract, and a lookup derives its own", spec.stream()))
            .hint("name another stream in `output.stream`"));
    }
    let mut object = weir_sink::lookup_object(lookup, &source.gate.object, spec.stream())?;
    (object.description, object.settings.stage) = (spec.description.clone(), spec.output.stage.clone());
    let (key, version) = (vec![object.properties[0].name.clone()], source.contract.version.clone());
    let sources =
        std::collections::BTreeSet::from([InputColumn { stream: lookup.from.clone(), column: key[0].clone() }]);
    let outline = Outline {
        derivations: [(key[0].clone(), Derivation { sources: sources.clone(), is_computed: false })].into(),
        conditions: sources,
        inputs: vec![InputOutline { stream: lookup.from.clone(), version, accepts: None, columns: key.clone() }],
        changes: vec!["lookup".to_owned()],
        changed_fields: lookup.fields.keys().cloned().collect(),
        key,
        ..Outline::default()
    };
    Ok((outline, contract::text(spec, &object, before)))
}
