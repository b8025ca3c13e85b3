//! Reads a contract and compiles it: some faults, such as a bound that is not a date, show only then.

use std::sync::Arc;

use weir_contract::variables::Lookup;
use weir_contract::{Contract, Document, Reading};
use weir_core::Result;

use crate::Gate;

/// A contract that is ready to be applied to data.
#[derive(Debug, Clone)]
pub struct Compiled {
    pub contract: Arc<Contract>,
    /// One for each schema object, in order.
    pub gates: Vec<Arc<Gate>>,
    /// Findings that do not stop it, one line each.
    pub notices: Vec<String>,
}

pub fn compile(document: Document, lookup: Lookup) -> Result<Compiled> {
    let (reading, gates) = read_with_gates(document, lookup);
    let (contract, notices) = reading.usable()?;
    Ok(Compiled { contract: Arc::new(contract), gates, notices })
}

/// All that can be said about a contract without data.
pub fn lint(document: Document, lookup: Lookup) -> Reading {
    let (mut reading, gates) = read_with_gates(document, lookup);
    if reading.is_usable() {
        reading.diagnostics.extend(crate::check::lint_table_rules(&gates));
        reading.diagnostics.sort_by_key(|diagnostic| diagnostic.at.start);
    }
    reading
}

fn read_with_gates(document: Document, lookup: Lookup) -> (Reading, Vec<Arc<Gate>>) {
    let mut reading = weir_contract::read(document, lookup);
    let objects = if reading.is_usable() { reading.contract.objects.as_slice() } else { &[] };
    let gates = objects.iter().filter_map(|object| Gate::new(object, &mut reading.diagnostics)).map(Arc::new).collect();
    (reading, gates)
}
