//! An object that is built from tests, which name columns and say little about their types.

use std::ops::ControlFlow;

use serde_json::Value;
use sqlparser::ast::{BinaryOperator as Op, Expr, Value as SqlValue, visit_expressions};
use weir_contract::{Check, Comparison, Object, Property, Rule, Threshold, Type};

use super::arguments::{Outcome, literals, scalar};
use super::finish::property_name;
use crate::constraints::{add_rule, bound, fits, has_order, literal, rule};
use crate::notes::Notes;
use crate::sql::{self, condition};

pub(super) const NUMBER: Type = Type::Number { single: false };

pub(super) struct Columns<'a> {
    pub object: &'a mut Object,
    pub notes: &'a mut Notes,
}

/// One end of a range, and whether the end itself is outside.
pub(super) type End<T> = Option<(T, bool)>;

impl Columns<'_> {
    pub fn place(&self, name: Option<&str>) -> String {
        name.map_or_else(|| self.object.name.clone(), |name| format!("{}.{name}", self.object.name))
    }

    pub fn note(&mut self, name: Option<&str>, reason: impl Into<String>) {
        self.notes.add(&self.place(name), reason);
    }

    /// The column, which is declared if it is new.
    pub fn get(&mut self, name: &str) -> &mut Property {
        let index = self.object.index_of(name).unwrap_or_else(|| {
            self.object.properties.push(Property::new(name, Type::Any));
            self.object.properties.len() - 1
        });
        &mut self.object.properties[index]
    }

    /// Gives the column the type that a test implies, unless it has one. Returns the type that it has then.
    pub fn imply(&mut self, name: &str, implied: Type) -> Type {
        let property = self.get(name);
        if property.data_type == Type::Any {
            property.data_type = implied;
        }
        property.data_type.clone()
    }

    pub fn imply_from(&mut self, name: &str, values: &[Value]) -> Type {
        let all = |is: fn(&Value) -> bool| values.iter().any(is) && values.iter().all(|it| is(it) || it.is_null());
        let kinds = [(all(Value::is_number), NUMBER), (all(Value::is_boolean), Type::Boolean)];
        self.imply(name, kinds.into_iter().find(|(is_all, _)| *is_all).map_or(Type::Any, |(_, implied)| implied))
    }

    /// For a test that compares values by size: without a type they would be compared as text.
    pub fn ordered(&mut self, name: &str) {
        if self.get(name).data_type == Type::Any {
            self.imply(name, NUMBER);
            self.note(Some(name), "no type is stated, and a test compares its values, so it is taken as a number");
        }
    }

    pub fn sql(&mut self, name: &str) -> String {
        sql::identifier(&property_name(&self.get(name).name))
    }

    pub fn sql_text(&mut self, name: &str) -> String {
        let column = self.sql(name);
        if self.imply(name, Type::String) == Type::String { column } else { format!("cast({column} as text)") }
    }

    /// The name of the column that SQL means by `written`.
    pub fn resolve(&mut self, written: &str) -> String {
        let known = sql::find_column(self.object, written).map(|property| property.name.clone());
        known.unwrap_or_else(|| self.get(written).name.clone())
    }

    /// A condition in DataFusion's SQL. The columns that it names are declared.
    pub fn condition(&mut self, parsed: Option<Expr>) -> Outcome<String> {
        let is_portable =
            |expr: &Expr| condition::rewrite(expr, &mut |name| (!name.is_empty()).then(String::new)).is_some();
        let expr = parsed.filter(is_portable).ok_or("its condition cannot be translated")?;
        let _ = visit_expressions(&expr, |part| {
            for name in numeric_operands(part) {
                let name = self.resolve(name);
                self.imply(&name, NUMBER);
            }
            ControlFlow::<()>::Continue(())
        });
        Ok(condition::rewrite(&expr, &mut |name| Some(property_name(&self.resolve(name)))).unwrap_or_default())
    }

    pub fn in_set(&mut self, name: &str, values: &[Value]) -> Outcome<Check> {
        let valid = literals(values)?;
        let data_type = self.imply_from(name, values);
        if let Some(odd) = valid.iter().find(|value| !fits(&value.text, &data_type)) {
            return Err(format!("`{}` is not of type {data_type}", odd.text));
        }
        Ok(Check::InvalidValues { valid: Some(valid), pattern: None })
    }

    pub fn not_in_set(&mut self, name: &str, values: &[Value]) -> Outcome<Check> {
        let listed = values.iter().filter(|value| !value.is_null()).map(sql_value).collect::<Outcome<Vec<_>>>()?;
        if listed.is_empty() {
            return Err("it lists only null".to_owned());
        }
        self.imply_from(name, values);
        Ok(expression(format!("{} not in ({})", self.sql(name), listed.join(", "))))
    }

    /// Gives the column the type of the bounds: a number, a date or a timestamp.
    pub fn imply_from_ends(&mut self, name: &str, low: End<&Value>, high: End<&Value>) -> Type {
        let ends: Vec<_> = [low, high].into_iter().flatten().map(|(value, _)| value.clone()).collect();
        let suits = |it: &Type| ends.iter().all(|end| end.as_str().is_some_and(|text| fits(text, it)));
        match [Type::Date, Type::Timestamp].into_iter().find(suits).filter(|_| !ends.is_empty()) {
            Some(temporal) => self.imply(name, temporal),
            None => self.imply_from(name, &ends),
        }
    }

    pub fn range(&mut self, name: &str, low: End<&Value>, high: End<&Value>) -> Outcome<Check> {
        let data_type = self.imply_from_ends(name, low, high);
        let condition = within(&self.sql(name), low, high)?;
        let [minimum, maximum] = [low, high].map(|end| end.and_then(|(it, open)| Some(bound(scalar(it)?, open))));
        let suits = has_order(&data_type)
            && self.get(name).notation.time_format.is_none()
            && minimum.iter().chain(&maximum).all(|it| fits(&it.value.text, &data_type));
        Ok(if suits { Check::Range { minimum, maximum } } else { expression(condition) })
    }

    pub fn add(&mut self, rule: Rule) {
        if let Some(name) = &rule.property {
            self.get(name);
        }
        add_rule(self.object, rule);
    }
}

/// The columns that an operation shows to be numbers.
fn numeric_operands(expr: &Expr) -> Vec<&str> {
    let is_number = |expr: &&Expr| match expr {
        Expr::Value(value) => matches!(value.value, SqlValue::Number(..)),
        Expr::UnaryOp { .. } => condition::constant(expr).is_some(),
        _ => matches!(expr, Expr::BinaryOp { op: Op::Multiply | Op::Divide | Op::Plus, .. }),
    };
    let operands: Vec<&Expr> = match expr {
        Expr::BinaryOp { op: Op::And | Op::Or | Op::StringConcat, .. } => Vec::new(),
        Expr::BinaryOp { left, right, .. } => vec![left, right],
        Expr::Between { expr, low, .. } => vec![expr, low],
        Expr::InList { expr, list, .. } => list.iter().chain([&**expr]).collect(),
        _ => Vec::new(),
    };
    let is_numeric = is_number(&expr) || operands.iter().any(is_number);
    let names = operands.into_iter().filter_map(|operand| match operand {
        Expr::Identifier(name) if is_numeric => Some(name.value.as_str()),
        _ => None,
    });
    names.collect()
}

pub(super) fn expression(condition: impl Into<String>) -> Check {
    Check::Expression(literal(condition))
}

pub(super) fn sql_value(value: &Value) -> Outcome<String> {
    match value {
        Value::String(text) => Ok(sql::string(text)),
        _ => scalar(value).ok_or_else(|| "it takes a parameter, or a value that is not single".to_owned()),
    }
}

/// An SQL condition that `measured` lies between the ends.
pub(super) fn within(measured: &str, low: End<&Value>, high: End<&Value>) -> Outcome<String> {
    let sides = [(low, '>'), (high, '<')].into_iter().filter_map(|(end, sign)| {
        let (value, is_open) = end?;
        Some(sql_value(value).map(|value| sql::comparison(measured, sign, is_open, &value)))
    });
    let sides = sides.collect::<Outcome<Vec<_>>>()?;
    if sides.is_empty() { Err("it has no bound".to_owned()) } else { Ok(sides.join(" and ")) }
}

pub(super) fn measured(name: Option<&str>, check: Check, comparison: Comparison) -> Rule {
    Rule { threshold: Threshold { comparison, percent: false }, ..rule(name, check) }
}

/// The percentage of the rest, without the digits that binary fractions add.
pub(super) fn percent_beyond(share: f64) -> f64 {
    ((1.0 - share) * 1e12).round() / 1e10
}

/// For a test that at least `share` of the rows must pass.
pub(super) fn tolerance(share: f64) -> Outcome<Threshold> {
    match share {
        1.0 => Ok(Threshold::NONE_ALLOWED),
        0.0..1.0 => Ok(Threshold { comparison: Comparison::AtMost(percent_beyond(share)), percent: true }),
        _ => Err(format!("{share} is not a share from 0 to 1")),
    }
}
