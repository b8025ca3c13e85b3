//! The part of a contract that one partner may read.

use weir_contract::{Check, Contract, Deadline, Literal, Rule, Settings};
use weir_stream::Definition;

/// The stream's own object, with what decides a record's verdict and the partner's deadlines. Other objects, servers,
/// other partners, and all that refers to them, are left out.
pub(crate) fn terms(definition: &Definition, partner: &str) -> Contract {
    let mut object = definition.gate.object.clone();
    let Settings { time, series, mode, version, strict, read, partner: column, .. } = object.settings.clone();
    let own = object.settings.timetable_of(partner).0.into_iter().map(|it| Deadline { from: Vec::new(), ..it });
    let deliveries = own.collect();
    object.settings = Settings {
        time,
        series,
        mode,
        version,
        strict,
        read,
        partner: column.clone(),
        deliveries,
        ..Settings::default()
    };
    for property in &mut object.properties {
        // What Weir copies in is nothing that the partner must send.
        property.required &= property.context.take().is_none();
        (property.is_relationship, property.learn, property.formerly) = (false, None, None);
        if Some(&property.name) == column.as_ref() {
            property.limits = Default::default();
            let is_possible = !property.data_type.is_numeric() || partner.parse::<i64>().is_ok();
            property.limits.allowed = is_possible.then(|| vec![Literal { text: partner.to_owned(), at: property.at }]);
        }
    }
    let is_own_business = |rule: &Rule| {
        let is_of_one_record = matches!(
            rule.check,
            Check::NullValues
                | Check::MissingValues(_)
                | Check::InvalidValues { .. }
                | Check::DuplicateValues(_)
                | Check::Range { .. }
                | Check::Expression(_)
        );
        is_of_one_record && rule.threshold.allows_none() && (column.is_none() || rule.property != column)
    };
    object.rules.retain(is_own_business);
    let Contract { id, name, version, owner, .. } = &*definition.contract;
    let (id, name, version, owner) = (id.clone(), name.clone(), version.clone(), owner.clone());
    Contract { id, name, version, owner, objects: vec![object], ..Contract::default() }
}

impl crate::Session {
    /// The contract as this session may read it.
    pub(crate) fn readable_contract(&self, definition: &Definition) -> crate::Resource {
        let Some(partner) = self.partner() else { return crate::Resource::of(&definition.contract) };
        let text =
            weir_contract::write(&terms(definition, partner)).replacen("\nstatus: draft\n", "\nstatus: active\n", 1);
        crate::Resource { name: "contract.odcs.yaml".to_owned(), text, variables: Default::default() }
    }
}
