//! Rules that a property can state itself, as `required`, `unique` or a limit.

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime};
use weir_contract::{Bound, Check, Literal, Object, Property, Rule, Severity, Span, Type};

pub(crate) fn literal(text: impl Into<String>) -> Literal {
    Literal { text: text.into(), at: Span::default() }
}

pub(crate) fn bound(text: impl Into<String>, exclusive: bool) -> Bound {
    Bound { value: literal(text), exclusive }
}

/// A rule that no row may break.
pub(crate) fn rule(property: Option<&str>, check: Check) -> Rule {
    let (label, dimension) = (check.name(), check.usual_dimension());
    Rule { property: property.map(str::to_owned), ..Rule::implied(label, check, dimension, Span::default()) }
}

/// Whether the rule refuses every row that breaks it, as a constraint in a schema does.
pub(crate) fn is_absolute(rule: &Rule) -> bool {
    rule.threshold.allows_none() && rule.severity == Severity::Error && rule.filter.is_none()
}

/// Whether `text` is a value of the type, in the standard notation.
pub(crate) fn fits(text: &str, data_type: &Type) -> bool {
    match data_type {
        Type::Integer(_) => text.parse::<i128>().is_ok(),
        Type::Number { .. } | Type::Decimal { .. } => text.parse::<f64>().is_ok_and(f64::is_finite),
        Type::Boolean => matches!(text, "true" | "false" | "0" | "1"),
        Type::Date => text.parse::<NaiveDate>().is_ok(),
        Type::Time => text.parse::<NaiveTime>().is_ok(),
        Type::Timestamp => {
            DateTime::parse_from_rfc3339(text).is_ok() || text.replacen(' ', "T", 1).parse::<NaiveDateTime>().is_ok()
        }
        Type::String | Type::Any => true,
        _ => false,
    }
}

pub(crate) fn has_order(data_type: &Type) -> bool {
    data_type.is_numeric() || data_type.is_temporal()
}

/// Adds the rule to the object: as part of its property where that says the same, and else to its list of rules.
pub(crate) fn add_rule(object: &mut Object, rule: Rule) {
    let index = rule.property.as_ref().and_then(|name| object.index_of(name)).filter(|_| is_absolute(&rule));
    if !index.is_some_and(|index| absorb(&mut object.properties[index], &rule.check)) {
        object.rules.push(rule);
    }
}

fn absorb(property: &mut Property, check: &Check) -> bool {
    fn has_room<T>(slot: &Option<T>, value: &Option<T>) -> bool {
        slot.is_none() || value.is_none()
    }
    let limits = &mut property.limits;
    match check {
        Check::NullValues => property.required = true,
        Check::DuplicateValues(names) if *names == [property.name.as_str()] => property.unique = true,
        Check::Range { minimum, maximum }
            if has_order(&property.data_type)
                && has_room(&limits.minimum, minimum)
                && has_room(&limits.maximum, maximum) =>
        {
            limits.minimum = limits.minimum.take().or(minimum.clone());
            limits.maximum = limits.maximum.take().or(maximum.clone());
        }
        Check::InvalidValues { valid, pattern }
            if (pattern.is_none() || property.data_type == Type::String)
                && valid.as_ref().is_none_or(|values| !values.is_empty())
                && has_room(&limits.allowed, valid)
                && has_room(&limits.pattern, pattern) =>
        {
            limits.allowed = limits.allowed.take().or(valid.clone());
            limits.pattern = limits.pattern.take().or(pattern.clone());
        }
        _ => return false,
    }
    true
}

/// Narrows a string's length. Each end says whether it is itself outside. False if the ends cannot be a limit.
pub(crate) fn limit_length(property: &mut Property, ends: [Option<(String, bool)>; 2]) -> bool {
    let closed = |end: &Option<(String, bool)>, inward: i64| match end {
        Some((text, is_open)) => text.parse::<u64>().ok()?.checked_add_signed(inward * i64::from(*is_open)).map(Some),
        None => Some(None),
    };
    let (Type::String, Some(least), Some(most)) = (&property.data_type, closed(&ends[0], 1), closed(&ends[1], -1))
    else {
        return false;
    };
    let limits = &mut property.limits;
    limits.min_size = limits.min_size.max(least);
    limits.max_size = limits.max_size.into_iter().chain(most).min();
    true
}

/// The properties directly inside `property`, which has the path `path`, with their paths.
pub(crate) fn children_mut<'a>(property: &'a mut Property, path: &str) -> Vec<(String, &'a mut Property)> {
    let paths: Vec<_> = property.children(path).into_iter().map(|(path, _)| path).collect();
    let children: Vec<&mut Property> = match &mut property.data_type {
        Type::Object(members) => members.iter_mut().collect(),
        Type::Array(item) => vec![item],
        Type::Map { key, value } => vec![key, value],
        _ => Vec::new(),
    };
    paths.into_iter().zip(children).collect()
}
