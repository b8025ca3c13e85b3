//! What a product lacks of being findable, accessible, interoperable and reusable. The principles that every stream
//! meets, by its id, its catalog entry and the open protocols, are not listed.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;
use weir_contract::{Property, Type};
use weir_core::text;
use weir_stream::Definition;

use super::Product;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct FairCheck {
    /// Its number among the FAIR principles, such as `R1.1`.
    pub principle: String,
    pub check: String,
    /// Absent if it is met.
    pub missing: Option<String>,
}

pub(super) fn checklist(Product { entry, license, scores, .. }: &Product, definition: &Definition) -> Vec<FairCheck> {
    let unless = |is_met: bool, missing: &str| (!is_met).then(|| missing.to_owned());
    let for_columns = |what: &str, lacks: fn(&Property) -> bool| {
        let own = definition.gate.object.properties.iter().filter(|it| !it.name.starts_with('_'));
        let names: Vec<_> = own.filter(|it| lacks(it)).map(|it| &it.name).collect();
        (!names.is_empty()).then(|| format!("{what} for {}", text::listed(&names, 8)))
    };
    let is_measure =
        |it: &Property| matches!(it.data_type, Type::Number { .. } | Type::Decimal { .. }) && it.unit.is_none();
    let checks = [
        ("F2", "it is described", unless(entry.description.is_some(), "a `description`")),
        ("F2", "it has keywords", unless(!entry.tags.is_empty(), "`tags`")),
        (
            "A1",
            "there is someone to ask for access",
            unless(entry.owner.is_some(), "a contract's `team`, or a pipeline's `owner`"),
        ),
        ("I1", "each column has a type", for_columns("a `logicalType`", |it| it.data_type == Type::Any)),
        ("I2", "each measure has a unit", for_columns("a `unit`", is_measure)),
        ("R1", "each column is described", for_columns("a `description`", |it| it.description.is_none())),
        (
            "R1",
            "its quality is measured",
            unless(scores.values().any(Option::is_some), "records, and a contract that is monitored"),
        ),
        ("R1.1", "it has a licence", unless(license.is_some(), "the contract's custom property `license`")),
    ];
    let check = |(principle, check, missing): (&str, &str, _)| FairCheck {
        principle: principle.into(),
        check: check.into(),
        missing,
    };
    checks.map(check).into()
}
