//! Writes a parsed condition again, in the SQL that DataFusion and PostgreSQL share.

use sqlparser::ast::{
    BinaryOperator as Op, DataType, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, UnaryOperator, Value,
};
use weir_contract::Type;

use super::types::{Database, property_of};
use super::{identifier, string};
use crate::constraints::fits;

const DEEPEST: usize = 200;
const FUNCTIONS: [&str; 11] =
    ["abs", "btrim", "coalesce", "lower", "ltrim", "nullif", "regexp_like", "replace", "round", "rtrim", "upper"];
pub(crate) const LENGTH_FUNCTIONS: [&str; 4] = ["char_length", "character_length", "length", "len"];

/// `column` gives the name to write for a column. `None` if the condition needs anything that is not shared.
pub(crate) fn rewrite(condition: &Expr, column: &mut dyn FnMut(&str) -> Option<String>) -> Option<String> {
    Rewriter { column, depth: 0 }.expr(without_brackets(condition))
}

pub(crate) fn without_brackets(mut expr: &Expr) -> &Expr {
    while let Expr::Nested(inner) = expr {
        expr = inner;
    }
    expr
}

/// Dumps wrap each constant in brackets, casts and character sets.
pub(crate) fn unwrapped(mut expr: &Expr) -> &Expr {
    loop {
        expr = match expr {
            Expr::Cast { data_type: DataType::Interval { .. }, .. } => return expr,
            Expr::Nested(inner) | Expr::Cast { expr: inner, .. } | Expr::Prefixed { value: inner, .. } => inner,
            _ => return expr,
        }
    }
}

/// The text of a number, string or boolean.
pub(crate) fn constant(expr: &Expr) -> Option<String> {
    match unwrapped(expr) {
        Expr::Value(value) => match &value.value {
            Value::Number(digits, _) => Some(digits.clone()),
            Value::Boolean(flag) => Some(flag.to_string()),
            Value::HexStringLiteral(_) => None,
            other => other.clone().into_string(),
        },
        Expr::TypedString(typed) => typed.value.value.clone().into_string(),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => {
            constant(expr).filter(|it| it.starts_with(|c: char| c.is_ascii_digit())).map(|digits| format!("-{digits}"))
        }
        _ => None,
    }
}

/// What is tested and against which items, for `x IN (...)` and PostgreSQL's `x = ANY (ARRAY[...])`.
pub(crate) fn membership(expr: &Expr) -> Option<(&Expr, &[Expr])> {
    match expr {
        Expr::InList { expr, list, negated: false } => Some((expr, list)),
        Expr::AnyOp { left, compare_op: Op::Eq, right, .. } => match unwrapped(right) {
            Expr::Array(array) => Some((left, &array.elem)),
            _ => None,
        },
        _ => None,
    }
}

/// The lower-case name and the arguments of a plain function call.
pub(crate) fn call(expr: &Expr) -> Option<(String, Vec<&Expr>)> {
    let Expr::Function(function) = expr else { return None };
    let FunctionArguments::List(list) = &function.args else { return None };
    let arguments = list.args.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    Some((function.name.to_string().to_lowercase(), arguments.collect::<Option<_>>()?))
}

struct Rewriter<'a> {
    column: &'a mut dyn FnMut(&str) -> Option<String>,
    depth: usize,
}

impl Rewriter<'_> {
    fn expr(&mut self, expr: &Expr) -> Option<String> {
        self.depth += 1;
        let text = if self.depth > DEEPEST { None } else { self.operation(expr) };
        self.depth -= 1;
        text
    }

    fn list<'e>(&mut self, items: impl IntoIterator<Item = &'e Expr>) -> Option<String> {
        Some(items.into_iter().map(|item| self.expr(item)).collect::<Option<Vec<_>>>()?.join(", "))
    }

    fn operation(&mut self, expr: &Expr) -> Option<String> {
        match expr {
            Expr::BinaryOp { left, op, right } => self.binary(left, op, right),
            Expr::Nested(inner) => match without_brackets(inner) {
                atom @ (Expr::Identifier(_) | Expr::Value(_)) => self.expr(atom),
                inner => Some(format!("({})", self.expr(inner)?)),
            },
            _ => self.term(expr),
        }
    }

    fn binary(&mut self, left: &Expr, op: &Op, right: &Expr) -> Option<String> {
        let (left, right) = (self.expr(left)?, self.expr(right)?);
        Some(match op {
            Op::PGRegexMatch => format!("regexp_like({left}, {right})"),
            Op::PGRegexIMatch => format!("regexp_like({left}, {right}, 'i')"),
            Op::PGRegexNotMatch => format!("(not regexp_like({left}, {right}))"),
            Op::PGLikeMatch => format!("{left} like {right}"),
            Op::PGNotLikeMatch => format!("{left} not like {right}"),
            Op::Plus
            | Op::Minus
            | Op::Multiply
            | Op::Divide
            | Op::Modulo
            | Op::StringConcat
            | Op::And
            | Op::Or
            | Op::Eq
            | Op::NotEq
            | Op::Gt
            | Op::GtEq
            | Op::Lt
            | Op::LtEq => {
                format!("{left} {} {right}", op.to_string().to_lowercase())
            }
            _ => return None,
        })
    }

    fn term(&mut self, expr: &Expr) -> Option<String> {
        let not = |negated: &bool| if *negated { "not " } else { "" };
        Some(match expr {
            Expr::Identifier(name) if name.quote_style.is_none() && name.value.starts_with('@') => return None,
            Expr::Identifier(name) => identifier(&(self.column)(&name.value)?),
            Expr::Value(value) => match value.value {
                Value::Null => "null".to_owned(),
                Value::Number(..) | Value::Boolean(_) => constant(expr)?,
                _ => string(&constant(expr)?),
            },
            Expr::Prefixed { value, .. } => self.expr(value)?,
            Expr::TypedString(typed) => format!("cast({} as {})", string(&constant(expr)?), cast(&typed.data_type)?.1),
            Expr::Cast { expr: inner, data_type, .. } => match (constant(expr), cast(data_type)) {
                (Some(text), Some((target, _))) if target.is_numeric() && fits(&text, &target) => text,
                // A type that is not known here is an enumeration of the dump's own.
                (Some(text), None | Some((Type::String, _))) => string(&text),
                (_, target) => format!("cast({} as {})", self.expr(inner)?, target?.1),
            },
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => format!("not {}", self.expr(expr)?),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } => match self.expr(expr)? {
                // Two minus signs would start a comment.
                operand if operand.starts_with('-') => format!("-({operand})"),
                operand => format!("-{operand}"),
            },
            Expr::IsNull(inner) => format!("({} is null)", self.expr(inner)?),
            Expr::IsNotNull(inner) => format!("({} is not null)", self.expr(inner)?),
            Expr::IsTrue(inner) => format!("({} is true)", self.expr(inner)?),
            Expr::IsFalse(inner) => format!("({} is false)", self.expr(inner)?),
            Expr::Between { expr, negated, low, high } => {
                format!("{} {}between {} and {}", self.expr(expr)?, not(negated), self.expr(low)?, self.expr(high)?)
            }
            Expr::InList { expr, list, negated: true } => format!("{} not in ({})", self.expr(expr)?, self.list(list)?),
            Expr::Like { negated, any: false, expr: tested, pattern, escape_char: None }
            | Expr::ILike { negated, any: false, expr: tested, pattern, escape_char: None } => {
                // In SQL Server a bracket starts a class of characters; elsewhere it stands for itself.
                let pattern = self.expr(pattern).filter(|pattern| !pattern.contains('['))?;
                let like = if matches!(expr, Expr::Like { .. }) { "like" } else { "ilike" };
                format!("{} {}{like} {pattern}", self.expr(tested)?, not(negated))
            }
            Expr::RLike { negated, expr, pattern, .. } => {
                format!("({}regexp_like({}, {}))", not(negated), self.expr(expr)?, self.expr(pattern)?)
            }
            Expr::Trim { expr, trim_what: None, trim_where: None, trim_characters: None } => {
                format!("btrim({})", self.expr(expr)?)
            }
            Expr::Case { operand: None, conditions, else_result, .. } => {
                let mut text = "case".to_owned();
                for branch in conditions {
                    text += &format!(" when {} then {}", self.expr(&branch.condition)?, self.expr(&branch.result)?);
                }
                let otherwise = else_result.as_ref().map_or(Some("null".to_owned()), |result| self.expr(result))?;
                format!("{text} else {otherwise} end")
            }
            Expr::Function(_) => match call(expr)? {
                (name, arguments) if LENGTH_FUNCTIONS.contains(&&*name) => {
                    format!("char_length({})", self.list(arguments)?)
                }
                (name, arguments) if FUNCTIONS.contains(&&*name) => format!("{name}({})", self.list(arguments)?),
                _ => return None,
            },
            _ => {
                let (tested, items) = membership(expr)?;
                format!("{} in ({})", self.expr(tested)?, self.list(items)?)
            }
        })
    }
}

fn cast(data_type: &DataType) -> Option<(Type, String)> {
    let target = property_of(&data_type.to_string(), Database::Other)?.data_type;
    let name = match &target {
        Type::String => "text".to_owned(),
        Type::Integer(_) => "bigint".to_owned(),
        Type::Number { .. } => "double precision".to_owned(),
        Type::Decimal { .. } | Type::Boolean | Type::Date | Type::Time | Type::Timestamp => target.to_string(),
        _ => return None,
    };
    Some((target, name))
}
