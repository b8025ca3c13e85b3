//! `CHECK` constraints: as limits where ODCS has one that says the same, and else as expressions.

use sqlparser::ast::{BinaryOperator as Op, Expr};
use weir_contract::{Check, Object, Pattern, Property, Rule, Type};

use crate::constraints::{add_rule, bound, fits, has_order, limit_length, literal, rule};
use crate::import::columns::expression;
use crate::import::finish::property_name;
use crate::notes::Notes;
use crate::sql::condition::{LENGTH_FUNCTIONS, call, constant, membership, rewrite, unwrapped, without_brackets};
use crate::sql::find_column;

/// `value` is the column that a domain's `VALUE` stands for.
pub(super) fn add(object: &mut Object, name: Option<&str>, check: &Expr, value: Option<&str>, notes: &mut Notes) {
    for part in operands(check, &Op::And) {
        let length = Scope { object, value }.length(part);
        if length.is_some_and(|(index, ends)| limit_length(&mut object.properties[index], ends)) {
            continue;
        }
        let scope = Scope { object, value };
        if let Some((column, check)) = scope.limit(part) {
            let rule = rule(Some(&column.name), check);
            add_rule(object, rule);
        } else if let Some(condition) = rewrite(part, &mut |name| Some(property_name(&scope.named(name)?.name))) {
            let rule = rule(None, expression(condition));
            object.rules.push(Rule { label: name.map_or(rule.label.clone(), str::to_owned), ..rule });
        } else {
            notes.left_out(&object.name, format!("`CHECK ({part})`"));
        }
    }
}

/// The parts of `a AND b AND c`, or of the like with another operator.
fn operands<'a>(whole: &'a Expr, joined_by: &Op) -> Vec<&'a Expr> {
    let (mut found, mut waiting) = (Vec::new(), vec![whole]);
    while let Some(expr) = waiting.pop() {
        match without_brackets(expr) {
            Expr::BinaryOp { left, op, right } if op == joined_by => waiting.extend([&**right, &**left]),
            operand => found.push(operand),
        }
    }
    found
}

/// A constant, and whether it is itself outside the range.
type End = Option<(String, bool)>;

/// What a comparison with constants measures, and its lower and upper end.
fn range(expr: &Expr) -> Option<(&Expr, End, End)> {
    let (left, op, right) = match expr {
        Expr::Between { expr, negated: false, low, high } => {
            return Some((expr, Some((constant(low)?, false)), Some((constant(high)?, false))));
        }
        Expr::BinaryOp { left, op, right } => (left, op, right),
        _ => return None,
    };
    let is_mirrored = constant(right).is_none();
    let (measured, limit) = if is_mirrored { (right, left) } else { (left, right) };
    let end = Some((constant(limit)?, matches!(op, Op::Gt | Op::Lt)));
    match (op, is_mirrored) {
        (Op::Eq, _) => Some((measured, end.clone(), end)),
        (Op::Gt | Op::GtEq, false) | (Op::Lt | Op::LtEq, true) => Some((measured, end, None)),
        (Op::Lt | Op::LtEq, false) | (Op::Gt | Op::GtEq, true) => Some((measured, None, end)),
        _ => None,
    }
}

struct Scope<'a> {
    object: &'a Object,
    value: Option<&'a str>,
}

impl<'a> Scope<'a> {
    fn named(&self, name: &str) -> Option<&'a Property> {
        find_column(self.object, self.value.unwrap_or(name))
    }

    fn column(&self, expr: &Expr) -> Option<&'a Property> {
        match without_brackets(expr) {
            Expr::Identifier(name) => self.named(&name.value),
            // PostgreSQL casts each varchar to text, which changes nothing.
            Expr::Cast { expr, data_type, .. } if data_type.to_string() == "TEXT" => {
                self.column(expr).filter(|column| column.data_type == Type::String)
            }
            _ => None,
        }
    }

    /// The index of the column whose length is compared, and the ends of the range.
    fn length(&self, expr: &Expr) -> Option<(usize, [End; 2])> {
        let (measured, low, high) = range(expr)?;
        let (function, arguments) = call(without_brackets(measured))?;
        let index = self.object.index_of(&self.column(arguments.first()?)?.name)?;
        LENGTH_FUNCTIONS.contains(&function.as_str()).then_some((index, [low, high]))
    }

    fn limit(&self, expr: &Expr) -> Option<(&'a Property, Check)> {
        match expr {
            Expr::IsNotNull(tested) => Some((self.column(tested)?, Check::NullValues)),
            Expr::BinaryOp { left, op: Op::PGRegexMatch, right } => {
                // POSIX classes and these escapes mean something else, or nothing, in ECMA-262.
                let is_shared =
                    |it: &String| !["[:", r"\A", r"\Z", r"\m", r"\M", r"\y", r"\b"].iter().any(|odd| it.contains(odd));
                let pattern = Pattern::new(&constant(right).filter(is_shared)?).ok()?;
                Some((self.column(left)?, Check::InvalidValues { valid: None, pattern: Some(pattern) }))
            }
            _ => self.allowed_values(expr).or_else(|| self.bounds(expr)),
        }
    }

    fn bounds(&self, expr: &Expr) -> Option<(&'a Property, Check)> {
        let (measured, low, high) = range(expr)?;
        let column = self.column(measured).filter(|column| has_order(&column.data_type))?;
        let suits = low.iter().chain(&high).all(|(text, _)| fits(text, &column.data_type));
        let [minimum, maximum] = [low, high].map(|end| end.map(|(text, is_open)| bound(text, is_open)));
        suits.then_some((column, Check::Range { minimum, maximum }))
    }

    /// `x IN (1, 2)`, which SQL Server stores as `x = 1 OR x = 2`.
    fn allowed_values(&self, expr: &Expr) -> Option<(&'a Property, Check)> {
        let (mut column, mut values) = (None::<&Property>, Vec::new());
        for choice in operands(expr, &Op::Or) {
            let (tested, items) = match choice {
                Expr::BinaryOp { left, op: Op::Eq, right } => (&**left, std::slice::from_ref(unwrapped(right))),
                _ => membership(choice)?,
            };
            let tested = self.column(tested).filter(|it| column.is_none_or(|column| column.name == it.name))?;
            for item in items {
                values.push(literal(constant(item).filter(|text| fits(text, &tested.data_type))?));
            }
            column = Some(tested);
        }
        Some((column?, Check::InvalidValues { valid: Some(values), pattern: None }))
    }
}
