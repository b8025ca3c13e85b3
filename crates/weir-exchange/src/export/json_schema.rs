//! JSON Schema 2020-12.

use std::mem::take;

use serde_json::{Map, Value, json};
use weir_contract::{IntegerFormat, Limits, Literal, Object, Property, Type};

use super::name_in_data;
use crate::constraints::{bound, fits};
use crate::notes::Notes;

pub(super) fn schema(object: &mut Object, notes: &mut Notes) -> Value {
    let mut schema = json!({"$schema": "https://json-schema.org/draft/2020-12/schema", "title": object.name});
    set(&mut schema, "description", object.description.take());
    schema["type"] = "object".into();
    members(&mut object.properties, &mut schema, &object.name, notes);
    set(&mut schema, "additionalProperties", take(&mut object.settings.strict).then_some(false));
    schema
}

pub(super) fn set(schema: &mut Value, key: &str, value: Option<impl Into<Value>>) {
    if let Some(value) = value {
        schema[key] = value.into();
    }
}

fn members(members: &mut [Property], schema: &mut Value, path: &str, notes: &mut Notes) {
    let required: Vec<_> = members.iter().filter(|member| member.required).map(name_in_data).collect();
    let described = |it: &mut Property| (name_in_data(it), value(it, &format!("{path}.{}", it.name), notes));
    schema["properties"] = members.iter_mut().map(described).collect::<Map<_, _>>().into();
    set(schema, "required", Some(required).filter(|names| !names.is_empty()));
}

fn value(property: &mut Property, path: &str, notes: &mut Notes) -> Value {
    let Property { data_type, limits, notation, .. } = property;
    let is_required = take(&mut property.required);
    let mut schema = json!({});
    set(&mut schema, "description", property.description.take());
    let kind = match data_type {
        Type::Any => None,
        Type::Integer(_) => Some("integer"),
        Type::Number { .. } | Type::Decimal { .. } => Some("number"),
        Type::Timestamp if notation.epoch_nanos.is_some() => Some("number"),
        Type::Boolean => Some("boolean"),
        Type::Array(_) => Some("array"),
        Type::Object(_) | Type::FreeObject | Type::Map { .. } => Some("object"),
        Type::String | Type::Binary | Type::Date | Type::Time | Type::Timestamp => Some("string"),
    };
    match (kind, is_required) {
        (Some(kind), true) => schema["type"] = kind.into(),
        (Some(kind), false) => schema["type"] = json!([kind, "null"]),
        (None, true) => schema["not"] = json!({"type": "null"}),
        (None, false) => {}
    }
    let is_standard = notation.time_format.is_none() && notation.epoch_nanos.is_none();
    match data_type {
        Type::Date if is_standard => schema["format"] = "date".into(),
        Type::Time if is_standard => schema["format"] = "time".into(),
        Type::Timestamp if is_standard => schema["format"] = "date-time".into(),
        Type::Binary => schema["contentEncoding"] = "base64".into(),
        Type::Decimal { .. } => notes.left_out(path, "a decimal's precision and scale"),
        Type::Integer(format) => bound_by_width(*format, limits),
        Type::Object(inner) => members(inner, &mut schema, path, notes),
        Type::Array(item) => schema["items"] = value(item, &format!("{path}[]"), notes),
        Type::Map { key, value: item } => {
            key.required = true;
            if key.data_type == Type::String {
                let names = value(key, &format!("{path}.key"), notes);
                set(&mut schema, "propertyNames", Some(names).filter(|names| *names != json!({"type": "string"})));
            } else if take(&mut key.required) && key.data_type != Type::Any {
                notes.left_out(path, "the type of a map's keys");
            }
            schema["additionalProperties"] = value(item, &format!("{path}.value"), notes);
        }
        _ => {}
    }
    take_limits(limits, data_type, is_required, &mut schema);
    schema
}

fn bound_by_width(format: IntegerFormat, limits: &mut Limits) {
    let (least, most) = format.range();
    if format.bits < 64 || !format.signed {
        limits.minimum.get_or_insert_with(|| bound(least.to_string(), false));
    }
    if format.bits < 64 {
        limits.maximum.get_or_insert_with(|| bound(most.to_string(), false));
    }
}

fn json_value(literal: &Literal, data_type: &Type) -> Option<Value> {
    let text = &literal.text;
    match data_type {
        Type::Boolean => text.to_lowercase().parse::<bool>().ok().map(Value::from),
        _ if data_type.is_numeric() => text
            .parse()
            .ok()
            .map(Value::Number)
            .or_else(|| fits(text, data_type).then(|| json!(text.parse::<f64>().ok()))),
        _ => Some(text.as_str().into()),
    }
}

fn take_limits(limits: &mut Limits, data_type: &Type, is_required: bool, schema: &mut Value) {
    let number = |literal: &Literal| json_value(literal, data_type).filter(Value::is_number);
    for (side, keys) in
        [(&mut limits.minimum, ["minimum", "exclusiveMinimum"]), (&mut limits.maximum, ["maximum", "exclusiveMaximum"])]
    {
        if let Some(bound) = side.take_if(|bound| number(&bound.value).is_some()) {
            set(schema, keys[usize::from(bound.exclusive)], number(&bound.value));
        }
    }
    set(schema, "multipleOf", limits.multiple_of.take_if(|step| number(step).is_some()).and_then(|step| number(&step)));
    let counted = match data_type {
        Type::Array(_) => Some("Items"),
        Type::Object(_) | Type::FreeObject | Type::Map { .. } => Some("Properties"),
        Type::Binary => None,
        _ => Some("Length"),
    };
    if let Some(counted) = counted {
        set(schema, &format!("min{counted}"), limits.min_size.take());
        set(schema, &format!("max{counted}"), limits.max_size.take());
    }
    set(schema, "pattern", limits.pattern.take().as_ref().map(|pattern| pattern.as_str()));
    set(schema, "format", limits.format.take().map(|format| format.text));
    set(schema, "uniqueItems", take(&mut limits.unique_items).then_some(true));
    set(schema, "required", Some(take(&mut limits.required_members)).filter(|names| !names.is_empty()));

    let listed = limits.allowed.iter().flatten().map(|literal| json_value(literal, data_type));
    if let Some(mut values) = listed.collect::<Option<Vec<_>>>().filter(|_| limits.allowed.take().is_some()) {
        if *data_type == Type::Any {
            // Weir compares an untyped value as text, so `1` and `"1"` are the same.
            let unquoted = values.iter().filter_map(|value| value.as_str()?.parse::<Value>().ok());
            values.extend(unquoted.filter(|value| value.is_number() || value.is_boolean()).collect::<Vec<_>>());
        }
        values.extend((!is_required).then_some(Value::Null));
        schema["enum"] = values.into();
    }
}
