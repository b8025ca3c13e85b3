//! Works out the parts of a query that read a table of the catalog that has no rows.

use std::convert::Infallible;
use std::ops::ControlFlow;

use sqlparser::ast::*;

use super::tables::Catalog;
use super::{REPEATED, parts};

pub(super) struct Emptiness<'a>(pub &'a Catalog);

impl VisitorMut for Emptiness<'_> {
    type Break = Infallible;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        let gone = self.reduce(&mut query.body);
        if has_no_rows(&query.body) {
            query.order_by = None;
        } else if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            blank(keys, &gone);
            keys.retain(|key| !is_null(&key.expr));
            if keys.is_empty() {
                query.order_by = None;
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        *expr = match &*expr {
            Expr::Subquery(query) | Expr::Function(Function { args: FunctionArguments::Subquery(query), .. })
                if has_no_rows(&query.body) =>
            {
                null()
            }
            Expr::Exists { subquery, negated } | Expr::InSubquery { subquery, negated, .. }
                if has_no_rows(&subquery.body) =>
            {
                Expr::value(Value::Boolean(*negated))
            }
            Expr::Function(call) if call.to_string().starts_with("array_to_string(NULL") => null(),
            Expr::Case { conditions, else_result, .. }
                if conditions.iter().map(|case| &case.result).chain(else_result.as_deref()).all(is_null) =>
            {
                null()
            }
            _ => return ControlFlow::Continue(()),
        };
        ControlFlow::Continue(())
    }
}

impl Emptiness<'_> {
    /// Returns the names of the relations that it took out of outer joins.
    fn reduce(&self, body: &mut SetExpr) -> Vec<String> {
        let select = match body {
            SetExpr::Select(select) => select,
            SetExpr::SetOperation { left, right, .. } => {
                self.reduce(left);
                self.reduce(right);
                if has_no_rows(left) && has_no_rows(right) {
                    *body = (**left).clone();
                }
                return Vec::new();
            }
            _ => return Vec::new(),
        };
        let (mut gone, mut is_empty) = (Vec::new(), false);
        for from in &mut select.from {
            let keeps_right = |join: &Join| {
                matches!(
                    join.join_operator,
                    JoinOperator::Right(_) | JoinOperator::RightOuter(_) | JoinOperator::FullOuter(_)
                )
            };
            if from.joins.iter().any(keeps_right) {
                continue;
            }
            is_empty |= self.name_if_empty(&from.relation).is_some();
            from.joins.retain(|join| {
                let Some(name) = self.name_if_empty(&join.relation) else { return true };
                is_empty |= !matches!(join.join_operator, JoinOperator::Left(_) | JoinOperator::LeftOuter(_));
                gone.push(name);
                false
            });
        }
        if is_empty {
            make_empty(select);
        } else if !gone.is_empty() {
            let is_gone = |name: &ObjectName| parts(name).last().is_some_and(|name| gone.contains(name));
            select.projection.retain(|item| {
                !matches!(item, SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) if is_gone(name))
            });
            name_columns(select, |expr| is_column_of(expr, &gone));
            blank(select, &gone);
        }
        gone
    }

    fn name_if_empty(&self, relation: &TableFactor) -> Option<String> {
        let (alias, name) = match relation {
            TableFactor::Table { name, alias, .. } if self.0.is_empty(name) => (alias, parts(name).pop()),
            TableFactor::Derived { subquery, alias, .. } if has_no_rows(&subquery.body) => (alias, None),
            _ => return None,
        };
        Some(alias.as_ref().map(|alias| alias.name.value.to_lowercase()).or(name).unwrap_or_default())
    }
}

/// Keeps only the columns' names. Aggregates over nothing still give their row.
fn make_empty(select: &mut Select) {
    const AGGREGATES: [&str; 9] =
        ["count", "sum", "avg", "min", "max", "array_agg", "string_agg", "bool_and", "bool_or"];
    let is_whole = matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty());
    let mut has_row = false;
    name_columns(select, |_| true);
    let _ = visit_expressions_mut(&mut select.projection, |expr| {
        if let Expr::Function(call @ Function { over: None, .. }) = expr
            && let Some(name) = AGGREGATES.into_iter().find(|name| is_whole && parts(&call.name) == [*name])
        {
            *expr = if name == "count" { Expr::value(Value::Number("0".to_owned(), false)) } else { null() };
            has_row = true;
        }
        ControlFlow::<()>::Continue(())
    });
    select.projection.retain_mut(|item| {
        let SelectItem::ExprWithAlias { expr, .. } = item else { return false };
        if !has_row {
            *expr = null();
        }
        true
    });
    if select.projection.is_empty() {
        select.projection.push(SelectItem::ExprWithAlias { expr: null(), alias: Ident::with_quote('"', "?column?") });
    }
    has_row &= select.having.is_none();
    (select.from, select.distinct, select.having) = (Vec::new(), None, None);
    select.group_by = GroupByExpr::Expressions(Vec::new(), Vec::new());
    select.selection = Some(Expr::value(Value::Boolean(has_row)));
}

fn has_no_rows(body: &SetExpr) -> bool {
    let is_never =
        |select: &Select| select.from.is_empty() && select.selection == Some(Expr::value(Value::Boolean(false)));
    body.as_select().is_some_and(is_never)
}

/// Gives the chosen columns that have no alias the name that PostgreSQL would.
pub(super) fn name_columns(select: &mut Select, is_chosen: impl Fn(&Expr) -> bool) {
    fn name_of(expr: &Expr) -> Option<String> {
        match expr {
            Expr::Identifier(name) => Some(name.value.clone()),
            Expr::CompoundIdentifier(names) => Some(names.last()?.value.clone()),
            Expr::Function(call) => parts(&call.name).pop(),
            Expr::Cast { expr, .. } | Expr::Nested(expr) => name_of(expr),
            _ => None,
        }
    }
    let mut taken = Vec::new();
    for item in &select.projection {
        match item {
            SelectItem::ExprWithAlias { alias, .. } => taken.push(alias.value.clone()),
            SelectItem::UnnamedExpr(expr) if !is_chosen(expr) => taken.extend(name_of(expr)),
            _ => {}
        }
    }
    for item in &mut select.projection {
        if let SelectItem::UnnamedExpr(expr) = item
            && is_chosen(expr)
        {
            let mut name = name_of(expr).unwrap_or_else(|| "?column?".to_owned());
            let repeats = taken.iter().filter(|other| other.trim_end_matches(REPEATED) == name).count();
            name.extend(std::iter::repeat_n(REPEATED, repeats));
            taken.push(name.clone());
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('"', name) };
        }
    }
}

fn blank(within: &mut impl VisitMut, relations: &[String]) {
    let _ = visit_expressions_mut(within, |expr| {
        if is_column_of(expr, relations) {
            *expr = null();
        }
        ControlFlow::<()>::Continue(())
    });
}

fn is_column_of(expr: &Expr, relations: &[String]) -> bool {
    matches!(expr, Expr::CompoundIdentifier(names) if relations.contains(&names[0].value.to_lowercase()))
}

fn null() -> Expr {
    Expr::value(Value::Null)
}

fn is_null(expr: &Expr) -> bool {
    *expr == null()
}
