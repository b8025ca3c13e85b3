//! A mirror's contract. A column keeps the type that it first had, unless a pipeline states another, so no value that
//! an entity is given later can break a pipeline.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use weir_context::{Attribute, Fragment, Name};
use weir_contract::{Contract, Mode, Object, Property, Type};
use weir_core::{Error, Result, text};
use weir_pipeline::{ENTITIES, Spec};
use weir_quality::Compiled;
use weir_sink::FieldType;
use weir_sql::TableName;

use super::super::{SCHEMAS, columns, tables};
use crate::Session;
use crate::system_streams::built_in;

/// Attributes beyond these must be stated.
const MOST_FOUND_COLUMNS: usize = 500;

pub(super) fn field_type(property: &Property) -> FieldType {
    FieldType::ALL.into_iter().find(|it| it.in_contract() == property.data_type).unwrap_or_default()
}

fn is_plain(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric) && name.chars().all(|c| c.is_alphanumeric() || "_-".contains(c))
}

impl Session {
    /// The short names of the types that the SQL reads. `coming` are the entities of the files being applied.
    pub(crate) fn types_read(&self, spec: &Spec, specs: &[&Spec], coming: &[&Fragment]) -> Vec<String> {
        let Some(sql) = spec.sql.as_ref().filter(|sql| sql.to_lowercase().contains(SCHEMAS[0])) else {
            return Vec::new();
        };
        let stated = specs.iter().flat_map(|it| it.inputs.keys().cloned());
        let streams = self.mirror_streams().into_iter().map(|(name, _)| name).chain(stated);
        let mut names = self.entity_types();
        names.extend(streams.filter_map(|name| Some(name.strip_prefix(ENTITIES)?.to_owned())));
        names.extend(coming.iter().flat_map(|it| &it.types).map(|name| name.local().to_owned()));
        let tables: Vec<_> = names.into_iter().map(|name| TableName { schema: Some(SCHEMAS[0]), name }).collect();
        weir_sql::tables_in(sql, &tables).unwrap_or_default().into_iter().map(|table| table.name).collect()
    }

    pub(crate) fn mirror_contract(&self, type_name: &str, specs: &[&Spec], coming: &[&Fragment]) -> Result<Compiled> {
        let name = format!("{ENTITIES}{type_name}");
        let mut types = self.found_types(type_name, specs, coming);
        if let Some(stored) = self.tenant.system_stream(&name).map(|stream| stream.definition()) {
            let stored = stored.gate.object.properties.iter().skip(1);
            let room = MOST_FOUND_COLUMNS.saturating_sub(stored.len());
            types.retain(|name, _| stored.clone().all(|it| it.name != *name));
            types = types.into_iter().take(room).chain(stored.map(|it| (it.name.clone(), field_type(it)))).collect();
        }
        let mut stated = BTreeMap::new();
        for spec in specs {
            for (attribute, as_type) in spec.inputs.get(&name).into_iter().flat_map(|input| &input.attributes) {
                if let Some((_, other)) = stated.insert(attribute, (as_type, &spec.name)).filter(|it| it.0 != as_type) {
                    let message = format!("`{other}` and `{}` give `{attribute}` of `{name}` two types", spec.name);
                    return Err(Error::invalid(message));
                }
                types.insert(attribute.clone(), *as_type);
            }
        }
        if let Some(odd) = types.keys().map(String::as_str).chain([type_name]).find(|it| !is_plain(it) || *it == "id") {
            return Err(Error::invalid(format!("a pipeline cannot read `{}` of entities", text::clipped(odd)))
                .hint("a type or an attribute needs a name of letters, digits, `_` and `-`"));
        }

        let mut object = Object { name: name.clone(), key: vec![0], ..Object::default() };
        object.properties.push(Property { required: true, ..Property::new("id", Type::String) });
        object.properties.extend(types.into_iter().map(|(name, it)| Property::new(name, it.in_contract())));
        object.settings.mode = Mode::Upsert;
        let (version, objects) = ("1.0.0".to_owned(), vec![object]);
        built_in(&weir_contract::write(&Contract { id: name, version, objects, ..Contract::default() }))
    }

    /// Without those that pipelines write, or `select *` would come to read its own work.
    fn found_types(&self, type_name: &str, specs: &[&Spec], coming: &[&Fragment]) -> BTreeMap<String, FieldType> {
        let outputs = specs.iter().filter_map(|spec| spec.output.entities.as_ref()?.written().ok());
        let written: HashSet<_> = outputs.flat_map(|written| written.into_keys()).collect();
        let entities = self.open_broker().map(|it| tables::of_type(&it.store, type_name)).unwrap_or_default();
        let coming = coming.iter().filter(|it| it.types.iter().any(|name| name.local() == type_name));
        let attributes = entities.iter().flat_map(|it| &it.attributes).chain(coming.flat_map(|it| &it.attributes));
        let is_wanted = |it: &&Attribute| is_plain(it.name.local()) && !written.contains(it.name.local());
        let (types, mut names) = (columns::types(attributes.filter(is_wanted)), BTreeSet::from(["id".to_owned()]));
        // An attribute that is 4 today may be 4.25 tomorrow.
        let column = |(name, it): (Name, _)| {
            (name.local().to_owned(), if it == FieldType::Integer { FieldType::Number } else { it })
        };
        types.into_iter().map(column).filter(|(name, _)| names.insert(name.clone())).take(MOST_FOUND_COLUMNS).collect()
    }
}
