//! One stream's own OpenAPI description, for whoever sends to it.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use utoipa::{PartialSchema, ToSchema};
use weir_contract::{Contract, Mode, Object};
use weir_core::{Context, Error, Result};
use weir_exchange::{ExportFormat, export};
use weir_quality::Gate;
use weir_stream::{Receipt, Rejected};

use super::terms::terms;
use crate::Session;

const OUTLINE: &str = include_str!("openapi.json");
const UNSAFE_IN_PATH: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-').remove(b'.');

impl Session {
    /// As a partner sees it, if the caller is one or names one. `x-weir` has what a schema cannot say.
    pub fn stream_description(&self, stream: &str, partner: Option<&str>) -> Result<Value> {
        let is_own = partner.is_none() && self.partner().is_none();
        let partner = if is_own { None } else { self.partner_asked_for(partner)? };
        let definition = self.own_stream(stream)?.definition();
        let (object, contract) = (&definition.gate.object, &*definition.contract);
        let contract = match &partner {
            Some(partner) => terms(&definition, partner),
            None => Contract { objects: vec![object.clone()], ..contract.clone() },
        };
        let object = &contract.objects[0];
        let mut record: Value =
            export(ExportFormat::JsonSchema, &contract, None)?.text.parse().context("describing")?;
        record.as_object_mut().map(|members| members.shift_remove("$schema"));

        let mut description: Value = OUTLINE.parse().context("describing")?;
        let base = format!("/api/v1/streams/{}", utf8_percent_encode(&object.name, UNSAFE_IN_PATH));
        let paths = description["paths"].as_object().into_iter().flatten();
        let paths = paths.filter(|(path, _)| partner.is_some() || *path == "/records");
        description["paths"] = paths.map(|(path, item)| (format!("{base}{path}"), item.clone())).collect();
        description["info"] = json!({"title": object.name, "version": contract.version});
        object.description.iter().for_each(|text| description["info"]["description"] = json!(text));
        contract.owner.iter().for_each(|name| description["info"]["contact"] = json!({"name": name}));

        let mut schemas = vec![("Receipt".to_owned(), Receipt::schema()), ("Rejected".to_owned(), Rejected::schema())];
        Receipt::schemas(&mut schemas);
        schemas.into_iter().for_each(|(name, schema)| description["components"]["schemas"][name] = json!(schema));
        description["components"]["schemas"]["Record"] = record;
        description["x-weir"] = json!({
            "path": base,
            "partner": partner,
            "key": object.key_names(),
            "is_upsert": object.settings.mode == Mode::Upsert,
            "deadlines": object.settings.deliveries.iter().filter(|_| partner.is_some()).map(ToString::to_string).collect::<Vec<_>>(),
            "properties": properties(object)?,
        });
        Ok(description)
    }
}

/// Each with how it is written, and what gets a record rejected.
fn properties(object: &Object) -> Result<Vec<Value>> {
    let gate = Gate::new(object, &mut Vec::new()).ok_or_else(|| Error::internal("the contract no longer compiles"))?;
    let faults = |property: Option<&str>| {
        let own = gate.rules().filter(|rule| rule.rejects() && rule.property.as_deref() == property);
        let told = own.filter(|rule| !["type", "required", "wellFormed", "primaryKey"].contains(&rule.name.as_str()));
        let is_partner = property == object.settings.partner.as_deref();
        told.map(|rule| if is_partner { rule.complaint.replace("one of ", "") } else { rule.complaint.clone() })
            .collect::<Vec<_>>()
    };
    let described = object.paths().into_iter().map(|(path, property)| {
        let (notation, is_instant) = (&property.notation, property.data_type == weir_contract::Type::Timestamp);
 let usual = |text: &str| is_instant.then(|| text.to_owned());
        json!({
            "name": property.physical_name.as_ref().filter(|_| path == property.name).unwrap_or(&path),
            "type": property.data_type.to_string(),
            "required": property.required,
            "description": property.description,
            "unit": property.unit,
            "format": notation.time_format.as_ref().map(|it| it.text.clone()).or(notation.epoch_nanos.map(since_1970)).or(usual("such as 2027-01-31T18:30:00Z")),
            "timezone": weir_contract::zone_name(notation.zone).or(usual("UTC")),
            "rejected_if": faults(Some(&path)),
        })
    });
    let whole = Some(faults(None)).filter(|faults| !faults.is_empty()).map(|faults| json!({"rejected_if": faults}));
    Ok(described.chain(whole).collect())
}

fn since_1970(nanos_per_unit: i64) -> String {
    format!("{} since 1970", weir_contract::epoch_name(nanos_per_unit))
}
