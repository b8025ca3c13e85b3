//! An unquoted name matches whatever its case, when only one does.
//!
//! DataFusion either folds every name or none. So folding is off, and each unquoted name is respelt here as the
//! nearest enclosing query spells it.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use arrow::datatypes::{DataType, Fields};
use datafusion::sql::sqlparser::ast::*;

use crate::time::{IS_FILLED, gap_fill_input};

/// The one of `known` that `name` stands for.
pub(crate) fn spelling<'a>(name: &Ident, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let lowered = name.value.to_lowercase();
    let mut alike: Vec<_> = known.into_iter().filter(|known| known.to_lowercase() == lowered).collect();
    alike.dedup();
    let only = alike.first().filter(|first| name.quote_style.is_none() && alike.iter().all(|it| it == *first));
    alike.iter().find(|known| **known == name.value).or(only).copied()
}

#[derive(Default)]
pub(crate) struct Respeller {
    /// The columns of each table and common table expression, by its name in lower case.
    columns: HashMap<String, Vec<String>>,
    /// Tables, their aliases and the members of nested columns.
    other_names: Vec<String>,
    /// Innermost last.
    scopes: Vec<Vec<String>>,
}

impl Respeller {
    pub fn add_table(&mut self, name: &str, fields: &Fields) {
        self.other_names.push(name.to_owned());
        let columns = self.columns.entry(name.to_lowercase()).or_default();
        columns.extend(fields.iter().map(|field| field.name().clone()));
        fields.iter().for_each(|field| self.add_members(field.data_type()));
    }

    fn add_members(&mut self, data_type: &DataType) {
        match data_type {
            DataType::List(item) => self.add_members(item.data_type()),
            DataType::Struct(members) => members.iter().for_each(|member| {
                self.other_names.push(member.name().clone());
                self.add_members(member.data_type());
            }),
            _ => {}
        }
    }

    pub fn respell(mut self, node: &mut impl VisitMut) {
        self.scopes.push(self.columns.values().flatten().cloned().collect());
        let ControlFlow::Continue(()) = node.visit(&mut self);
    }

    fn column(&self, name: &mut Ident) {
        let scopes = self.scopes.iter().rev().chain([&self.other_names]);
        if let Some(found) = scopes.into_iter().find_map(|scope| spelling(name, scope.iter().map(String::as_str))) {
            name.value = found.to_owned();
        }
    }

    fn table(&self, name: &mut Ident) {
        match spelling(name, self.other_names.iter().map(String::as_str)) {
            Some(found) => name.value = found.to_owned(),
            None => self.column(name),
        }
    }

    fn inputs(&mut self, select: &Select) -> Vec<String> {
        let relations =
            select.from.iter().flat_map(|from| from.joins.iter().map(|it| &it.relation).chain([&from.relation]));
        let mut names = Vec::new();
        for relation in relations {
            let (columns, alias) = match relation {
                TableFactor::Table { alias, .. } if let Some(input) = gap_fill_input(relation) => {
                    ([self.outputs(&input.body), vec![IS_FILLED.to_owned()]].concat(), alias)
                }
                TableFactor::Table { name, alias, .. } => {
                    let name = name.0.last().and_then(ObjectNamePart::as_ident).map(|name| name.value.to_lowercase());
                    (name.and_then(|name| self.columns.get(&name).cloned()).unwrap_or_default(), alias)
                }
                TableFactor::Derived { subquery, alias, .. } => (self.outputs(&subquery.body), alias),
                _ => continue,
            };
            names.extend(alias.iter().flat_map(|alias| &alias.columns).map(|column| column.name.value.clone()));
            names.extend(columns);
            self.other_names.extend(alias.iter().map(|alias| alias.name.value.clone()));
        }
        names
    }

    fn outputs(&mut self, body: &SetExpr) -> Vec<String> {
        match body {
            SetExpr::Query(query) => self.outputs(&query.body),
            SetExpr::SetOperation { left, .. } => self.outputs(left),
            SetExpr::Select(select) => {
                let mut names = aliases(select);
                let is_hidden = |input: &String| names.iter().any(|alias| alias.eq_ignore_ascii_case(input));
                let inputs: Vec<_> = self.inputs(select).into_iter().filter(|input| !is_hidden(input)).collect();
                names.extend(inputs);
                names
            }
            _ => Vec::new(),
        }
    }
}

fn aliases(select: &Select) -> Vec<String> {
    let alias = |item: &SelectItem| match item {
        SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
        _ => None,
    };
    select.projection.iter().filter_map(alias).collect()
}

impl VisitorMut for Respeller {
    type Break = Infallible;

    /// `ORDER BY` belongs to the query, and prefers its outputs. Inside a call it means the inputs.
    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        for table in query.with.iter().flat_map(|with| &with.cte_tables) {
            let mut columns: Vec<_> = table.alias.columns.iter().map(|column| column.name.value.clone()).collect();
            columns.extend(self.outputs(&table.query.body));
            self.columns.insert(table.alias.name.value.to_lowercase(), columns);
            self.other_names.push(table.alias.name.value.clone());
        }
        let outputs = self.outputs(&query.body);
        self.scopes.push(outputs);
        if let Some(OrderBy { kind: OrderByKind::Expressions(keys), .. }) = &mut query.order_by {
            for key in keys {
                if let Expr::Identifier(name) = &mut key.expr {
                    self.column(name);
                    name.quote_style = Some('"');
                }
            }
        }
        let inputs = query.body.as_select().map(|select| self.inputs(select)).unwrap_or_default();
        self.scopes.push(inputs);
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.scopes.truncate(self.scopes.len() - 2);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let inputs = self.inputs(select);
        self.scopes.push(inputs);
        for join in select.from.iter_mut().flat_map(|from| &mut from.joins) {
            use JoinOperator::*;
            if let Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) =
                &mut join.join_operator
                && let JoinConstraint::Using(names) = on
            {
                for part in names.iter_mut().flat_map(|name| &mut name.0) {
                    if let ObjectNamePart::Identifier(name) = part {
                        self.column(name);
                    }
                }
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> ControlFlow<Infallible> {
        self.scopes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, relation: &mut ObjectName) -> ControlFlow<Infallible> {
        if let [ObjectNamePart::Identifier(name)] = &mut relation.0[..] {
            self.table(name);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expression: &mut Expr) -> ControlFlow<Infallible> {
        match expression {
            Expr::Identifier(name) => self.column(name),
            Expr::CompoundIdentifier(names) => {
                names.iter_mut().take(1).for_each(|name| self.table(name));
                names.iter_mut().skip(1).for_each(|name| self.column(name));
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
