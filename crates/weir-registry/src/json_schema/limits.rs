//! The keywords that hold no schema: whether a reader's let through all that a writer's do.

use serde_json::Value;

use super::{TYPES, one_or_many};

/// The type that each limits, and its lower and upper keywords.
const BOUNDS: [(&str, &str, &str); 4] = [
    ("number", "minimum", "maximum"),
    ("string", "minLength", "maxLength"),
    ("array", "minItems", "maxItems"),
    ("object", "minProperties", "maxProperties"),
];
/// No simple rule tells whether a change to one of these lets more through, so a reader may only keep or drop it.
const KEPT: [(&str, &str); 2] = [
    ("array", "contains minContains maxContains unevaluatedItems"),
    ("object", "dependencies dependentRequired dependentSchemas unevaluatedProperties"),
];

pub(super) fn is_bound(keyword: &str) -> bool {
    keyword == "multipleOf" || BOUNDS.iter().any(|(_, lower, upper)| [*lower, *upper].contains(&keyword))
}

fn listed(schema: &Value) -> Option<&[Value]> {
    schema.get("const").map(std::slice::from_ref).or(schema["enum"].as_array().map(Vec::as_slice))
}

pub(super) fn types_of(schema: &Value) -> Vec<&'static str> {
    let is_of = |value: &Value, name: &str| match value {
        Value::Number(number) => name == if number.is_f64() { "number" } else { "integer" },
        Value::Null => name == "null",
        Value::Bool(_) => name == "boolean",
        Value::String(_) => name == "string",
        Value::Array(_) => name == "array",
        Value::Object(_) => name == "object",
    };
    let is_allowed = |name: &&str| match (schema.get("type"), listed(schema)) {
        (Some(named), _) => one_or_many(named).iter().any(|it| it == name),
        (None, Some(values)) => values.iter().any(|value| is_of(value, name)),
        (None, None) => true,
    };
    TYPES.into_iter().filter(is_allowed).collect()
}

/// The tightest bound of one side, as an upper one, and whether it is itself allowed.
fn bound(schema: &Value, keyword: &str, sign: f64) -> (f64, bool) {
    let exclusive = &schema[if sign < 0.0 { "exclusiveMinimum" } else { "exclusiveMaximum" }];
    let exclusive = if keyword.ends_with("imum") { exclusive } else { &Value::Null };
    let open = if sign < 0.0 && keyword != "minimum" { 0.0 } else { f64::INFINITY };
    // In draft 4, `exclusiveMaximum` is a flag on `maximum`.
    let plain = (schema[keyword].as_f64().map_or(open, |it| it * sign), *exclusive != true);
    exclusive.as_f64().map(|it| (it * sign, false)).filter(|strict| *strict < plain).unwrap_or(plain)
}

/// For the values of one type that the writer allows.
pub(super) fn tightened(read: &Value, written: &Value, type_name: &str) -> Vec<String> {
    let family = if type_name == "integer" { "number" } else { type_name };
    if !types_of(read).iter().any(|it| [type_name, family].contains(it)) {
        return vec![format!("may have been written as {type_name}, which is not allowed")];
    }
    let mut keywords = Vec::new();
    if let Some(allowed) = listed(read) {
        let all_of_type = match type_name {
            "null" => Some(&[Value::Null][..]),
            "boolean" => Some(&[Value::Bool(false), Value::Bool(true)][..]),
            _ => None,
        };
        let is_allowed = |values: &[Value]| values.iter().all(|value| allowed.contains(value));
        keywords.extend((![listed(written), all_of_type].into_iter().flatten().any(is_allowed)).then_some("enum"));
    }
    for (_, lower, upper) in BOUNDS.into_iter().filter(|(of, ..)| *of == family) {
        let sides = [(lower, -1.0), (upper, 1.0)].into_iter();
        keywords.extend(sides.filter(|(it, sign)| bound(read, it, *sign) < bound(written, it, *sign)).map(|it| it.0));
    }
    if let Some(step) = read["multipleOf"].as_f64().filter(|_| family == "number") {
        let written_step = written["multipleOf"].as_f64().or((type_name == "integer").then_some(1.0));
        let divides = written_step.map(|it| it / step).is_some_and(|times| (times - times.round()).abs() < 1e-9);
        keywords.extend((!divides).then_some("multipleOf"));
    }
    if family == "array" && read["uniqueItems"] == true && written["uniqueItems"] != true {
        keywords.push("uniqueItems");
    }
    let kept = KEPT.iter().chain(&[("string", "pattern")]).filter(|(of, _)| *of == family);
    let kept = kept.flat_map(|(_, keywords)| keywords.split(' ')).chain(["if", "then", "else"]);
    keywords.extend(kept.filter(|keyword| read.get(keyword).is_some_and(|own| *own != written[keyword])));
    keywords.into_iter().map(|keyword| format!("may have been written against its `{keyword}`")).collect()
}
