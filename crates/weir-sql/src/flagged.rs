//! `flagged(column)`, which is short for a join with the stream's flags.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::*;
use weir_core::{Error, Result, text};

use crate::names::spelling;
use crate::{Tables, quote_name, quote_text, statement};

pub const FLAGS_SCHEMA: &str = "flags";

/// How a stream's records are found among its flags.
pub struct FlagKeys {
    /// Each column of the stream, and of its flags.
    pub join: Vec<(String, String)>,
    pub properties: Vec<String>,
}

pub(crate) fn expand(statement: &mut Statement, tables: &dyn Tables) -> Result<()> {
    statement.visit(&mut Expander { tables, joins: 0 }).break_value().map_or(Ok(()), Err)
}

struct Expander<'a> {
    tables: &'a dyn Tables,
    joins: usize,
}

/// One call, as the parts of a query.
struct Lookup {
    /// The item of `FROM` that has the stream.
    place: usize,
    /// `from flags.NAME where ...`
    flags: String,
    join: Vec<(String, String)>,
}

fn arguments(expr: &Expr) -> Option<&[FunctionArg]> {
    match expr {
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. }) => {
            name.to_string().eq_ignore_ascii_case("flagged").then_some(&list.args)
        }
        _ => None,
    }
}

impl Expander<'_> {
    fn lookup(&self, arguments: &[FunctionArg], from: &[TableWithJoins]) -> Result<Lookup> {
        let usage = "write flagged(value) or flagged(r.value) for one property, or flagged() for any";
        let (owner, column) = match arguments {
            [] => (None, None),
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::Identifier(column)))] => (None, Some(column)),
            [FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::CompoundIdentifier(path)))] if path.len() == 2 => {
                (path.first(), path.last())
            }
            _ => return Err(Error::invalid("`flagged` takes a column of a stream").hint(usage)),
        };
        let (known, mut found) = (self.tables.names(), Vec::new());
        let streams = || known.iter().filter(|it| it.schema == Some(FLAGS_SCHEMA)).map(|it| it.name.as_str());
        for (place, item) in from.iter().enumerate() {
            for relation in item.joins.iter().map(|join| &join.relation).chain([&item.relation]) {
                let TableFactor::Table { name, alias, .. } = relation else { continue };
                let [ObjectNamePart::Identifier(name)] = &name.0[..] else { continue };
                let called = alias.as_ref().map_or(name, |alias| &alias.name);
                let is_meant = owner.is_none_or(|owner| spelling(owner, [called.value.as_str()]).is_some());
                let Some(stream) = spelling(name, streams()).filter(|_| is_meant) else { continue };
                let Some(FlagKeys { join, properties }) = self.tables.flag_keys(stream) else { continue };
                let of_what = match column.map(|it| spelling(it, properties.iter().map(String::as_str))) {
                    None => "dimension <> 'timeliness'".to_owned(),
                    Some(Some(property)) => format!("property = {}", quote_text(property)),
                    Some(None) => continue,
                };
                let flags = format!(
                    "from {FLAGS_SCHEMA}.{} _flags where _flags.flag <> 'unknown' and _flags.{of_what}",
                    quote_name(stream)
                );
                let pair = |(own, theirs): (String, String)| {
                    (format!("{called}.{}", quote_name(&own)), format!("_flags.{}", quote_name(&theirs)))
                };
                found.push(Lookup { place, flags, join: join.into_iter().map(pair).collect() });
            }
        }
        match (found.pop(), found.is_empty()) {
            (Some(only), true) => Ok(only),
            (Some(_), false) => {
                Err(Error::invalid("`flagged` could mean more than one of the streams here").hint(usage))
            }
            (None, _) => {
                Err(Error::invalid("`flagged` needs a column of a stream with flags, named in the FROM beside it")
                    .hint(format!("these have flags: {}", text::listed(&streams().collect::<Vec<_>>(), 20))))
            }
        }
    }

    /// As a whole condition of `WHERE` it is an anti or a semi join, which leaves a pipeline's rows their own key.
    fn in_conditions(&self, expr: &mut Expr, from: &[TableWithJoins]) -> Result<()> {
        let (not, call) = match expr {
            Expr::Nested(inner) => return self.in_conditions(inner, from),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                return self.in_conditions(left, from).and_then(|()| self.in_conditions(right, from));
            }
            Expr::UnaryOp { op: UnaryOperator::Not, expr } => ("not", &**expr),
            _ => ("", &*expr),
        };
        let Some(arguments) = arguments(call) else { return Ok(()) };
        let Lookup { flags, join, .. } = self.lookup(arguments, from)?;
        let matches: String = join.iter().map(|(own, theirs)| format!(" and {theirs} = {own}")).collect();
        statement::expression(&format!("{not} exists (select 1 {flags}{matches})")).map(|exists| *expr = exists)
    }

    /// Gives what stands for the call, and the columns that `*` must not show.
    fn join(&mut self, arguments: &[FunctionArg], from: &mut [TableWithJoins]) -> Result<(Expr, Vec<Ident>)> {
        let Lookup { place, flags, join } = self.lookup(arguments, from)?;
        self.joins += 1;
        let names: Vec<_> = (0..join.len()).map(|part| format!("_flagged_{}_{part}", self.joins)).collect();
        let (columns, matches): (Vec<_>, Vec<_>) = join
            .iter()
            .zip(&names)
            .map(|((own, theirs), name)| (format!("{theirs} as {name}"), format!("{name} = {own}")))
            .unzip();
        let (columns, matches, alias) = (columns.join(", "), matches.join(" and "), format!("_flagged_{}", self.joins));
        let sql = format!("select 1 from t left join (select distinct {columns} {flags}) {alias} on {matches}");
        if let Statement::Query(query) = statement::query(&sql)? {
            from[place].joins.extend(query.body.as_select().into_iter().flat_map(|it| it.from[0].joins.clone()));
        }
        Ok((
            statement::expression(&format!("({} is not null)", names[0]))?,
            names.into_iter().map(Ident::new).collect(),
        ))
    }

    fn select(&mut self, select: &mut Select) -> Result<()> {
        select.selection.iter_mut().try_for_each(|condition| self.in_conditions(condition, &select.from))?;
        for item in &mut select.projection {
            if let SelectItem::UnnamedExpr(expr) = item
                && visit_expressions(expr, |it| {
                    arguments(it).map_or(ControlFlow::Continue(()), ControlFlow::Break).map_break(drop)
                })
                .is_break()
            {
                *item =
                    SelectItem::ExprWithAlias { alias: Ident::with_quote('"', expr.to_string()), expr: expr.clone() };
            }
        }
        let (mut from, mut hidden, mut made) =
            (std::mem::take(&mut select.from), Vec::new(), Vec::<(Expr, Expr)>::new());
        let outcome = visit_expressions_mut(select, |expr| {
            // The same call is the same column, so that one in `GROUP BY` matches one in the list.
            if let Some(arguments) = arguments(expr).filter(|_| made.iter().all(|(call, _)| call != expr)) {
                match self.join(arguments, &mut from) {
                    Ok((found, columns)) => _ = (made.push((expr.clone(), found)), hidden.extend(columns)),
                    Err(error) => return ControlFlow::Break(error),
                }
            }
            made.iter().find(|(call, _)| call == expr).into_iter().for_each(|(_, found)| *expr = found.clone());
            ControlFlow::Continue(())
        });
        select.from = from;
        for (item, column) in select.projection.iter_mut().zip(std::iter::repeat(&hidden)) {
            let (SelectItem::Wildcard(options), Some(first)) = (item, column.first()) else { continue };
            let fresh = || ExceptSelectItem { first_element: first.clone(), additional_elements: Vec::new() };
            let except = options.opt_except.get_or_insert_with(fresh);
            except.additional_elements.extend(column.iter().filter(|it| **it != except.first_element).cloned());
        }
        outcome.break_value().map_or(Ok(()), Err)
    }
}

impl VisitorMut for Expander<'_> {
    type Break = Error;

    /// After those within it, whose calls are their own.
    fn post_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        self.select(select).map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }
}
