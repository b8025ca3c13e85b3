//! The contract of a pipeline's output, where the project has none for it.

use arrow::datatypes::{DataType, Field};
use weir_contract::{Contract, IntegerFormat, Mode, Object, Property, Type, diff_objects};
use weir_core::{Error, Result};

use crate::Spec;
use crate::tree::OutputColumn;

/// What the `id` of each derived contract starts with.
pub const DERIVED: &str = "pipeline:";

fn type_of(column: &str, data_type: &DataType) -> Result<Type> {
    let inner = |field: &Field, name: &str| Ok(Property::new(name, type_of(column, field.data_type())?));
    Ok(match data_type {
        DataType::Boolean => Type::Boolean,
        DataType::Timestamp(..) => Type::Timestamp,
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Time32(_) | DataType::Time64(_) => Type::Time,
        DataType::Decimal128(precision, scale @ 0..) => Type::Decimal { precision: *precision, scale: *scale as u8 },
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => Type::Binary,
        DataType::Dictionary(_, values) => type_of(column, values)?,
        DataType::List(item) | DataType::LargeList(item) => Type::Array(Box::new(inner(item, "")?)),
        DataType::Struct(members) => {
            Type::Object(members.iter().map(|it| inner(it, it.name())).collect::<Result<_>>()?)
        }
        DataType::Map(..) => Type::FreeObject,
        other if other.is_integer() => Type::Integer(IntegerFormat::I64),
        other if other.is_floating() => Type::Number { single: false },
        other if other.is_string() || other.is_null() => Type::String,
        DataType::Duration(_) | DataType::Interval(_) => {
            return Err(Error::invalid(format!("`{column}` is a length of time, which a stream cannot hold"))
                .hint("select it in seconds, with `extract(epoch from ...)`"));
        }
        other => {
            return Err(Error::invalid(format!("`{column}` is a {other}, which a stream cannot hold")).hint("cast it"));
        }
    })
}

/// `input_series` has the names by which the inputs tell their devices apart.
pub(crate) fn object(
    spec: &Spec,
    columns: &[OutputColumn],
    key: &[String],
    time: Option<String>,
    input_series: &[String],
) -> Result<Object> {
    let mut object =
        Object { name: spec.stream().to_owned(), description: spec.description.clone(), ..Object::default() };
    for OutputColumn { name, data_type, copied } in columns {
        if object.index_of(name).is_some() {
            return Err(Error::invalid(format!("it selects two columns named `{name}`")).hint("rename one with AS"));
        }
        let Property { description, classification, unit, .. } = copied.clone().unwrap_or_default();
        let (plain, required) = (Property::new(name, type_of(name, data_type)?), key.contains(name));
        object.properties.push(Property { description, classification, unit, required, ..plain });
    }
    for part in key {
        object.key.push(object.index_of(part).ok_or_else(|| {
            Error::invalid(format!("its key has `{part}`, which it does not select"))
                .hint(weir_core::text::suggest(part, columns.iter().map(|column| column.name.as_str())))
        })?);
    }
    let in_key = key.iter().filter(|part| Some(*part) != time.as_ref() && !part.starts_with('_'));
    let series: Vec<_> = in_key
        .filter(|part| object.index_of(part).is_some_and(|it| !object.properties[it].data_type.is_temporal()))
        .collect();
    let inherited = input_series.iter().filter(|name| series.is_empty() && object.index_of(name).is_some());
    object.settings.series = series.iter().copied().chain(inherited).filter(|_| time.is_some()).cloned().collect();
    (object.settings.mode, object.settings.stage, object.settings.time) =
        (Mode::Upsert, spec.output.stage.clone(), time);
    Ok(object)
}

/// The contract as text. Its version follows that of the one applied before, by what has changed.
pub(crate) fn text(spec: &Spec, object: &Object, before: Option<&Contract>) -> String {
    let at = |version: String| {
        let (id, mut objects) = (format!("{DERIVED}{}", object.name), vec![object.clone()]);
        // Its faults are its input's, which would each be an incident again in every stream further on.
        objects[0].settings.watch.is_off = true;
        weir_contract::write(&Contract { id, version, owner: spec.owner.clone(), objects, ..Contract::default() })
    };
    let Some(before) = before else { return at("1.0.0".to_owned()) };
    let old = crate::inputs::version_of(before).unwrap_or(semver::Version::new(1, 0, 0));
    let is_breaking = before.objects.iter().flat_map(|old| diff_objects(old, object)).any(|it| it.is_breaking());
    match at(before.version.clone()) {
        same if same == before.document.text => same,
        _ if is_breaking => at(format!("{}.0.0", old.major + 1)),
        _ => at(format!("{}.{}.0", old.major, old.minor + 1)),
    }
}
