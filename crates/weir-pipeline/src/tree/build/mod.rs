//! From DataFusion's optimised plan to a tree, with what is known of each column on the way.

mod aggregate;
mod join;
mod output;
mod row_key;
mod window;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, NullHandling, plan_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, cast, ident, lit};
use datafusion::physical_expr::PhysicalExpr;
use foldhash::HashMap;
use weir_contract::{Mode, Object, Property};
use weir_format::timestamp_type;
use weir_sql::AsOfJoin;

pub(crate) use self::output::{FINAL, FINAL_AT, KEY, OutputColumn, Tree};
use super::origin::{Origin, origin, window_end};
use super::rowwise::{Filter, Projection};
use super::scan::{POSITION, Scan};
use super::union::Union;
use super::unnest::Unnest;
use super::{Node, rows};

/// Fails, with the reason, if the plan cannot be kept up to date step by step.
pub(crate) fn build(plan: &LogicalPlan, state: &SessionState, objects: &BTreeMap<String, &Object>) -> Result<Tree> {
    let mut builder =
        Builder { state, objects, sources: Vec::new(), read: Vec::new(), facts: HashMap::default(), scans: 0 };
    let root = builder.node(plan, true)?;
    builder.output(root, plan.schema())
}

struct Builder<'a> {
    state: &'a SessionState,
    objects: &'a BTreeMap<String, &'a Object>,
    sources: Vec<String>,
    read: Vec<BTreeSet<String>>,
    facts: HashMap<String, Facts>,
    scans: usize,
}

#[derive(Debug, Clone, Default)]
struct Facts {
    is_required: bool,
    /// It lies near an input's event time, so a range of it is quick to read.
    is_time: bool,
    origin: Option<Origin>,
    /// Rows grouped by this column are complete at this event time.
    complete_at: Option<Expr>,
    /// Rows that agree in these columns agree in this one.
    determined_by: Option<Vec<String>>,
    /// Where it is an input's own column: the scan, and the property.
    stored: Option<(usize, Property)>,
}

struct Built {
    node: Node,
    /// The name of each of the plan's columns. The node may have more.
    visible: Vec<String>,
    /// Columns that no two rows agree in. They are in the node only where they were asked for.
    key: Vec<String>,
    /// The column that says when each row is complete.
    final_at: Option<String>,
    traits: Traits,
}

#[derive(Debug, Clone, Default)]
struct Traits {
    sources: Vec<usize>,
    /// It gains rows as time goes on.
    grows: bool,
    /// It is made from rows that do.
    is_live: bool,
    /// One change can revise rows that earlier ones gave.
    revises: bool,
    /// It has sums of floats, which depend on the order of adding.
    is_inexact: bool,
    /// It may remove rows that it never added.
    is_loose: bool,
}

impl Traits {
    fn with(mut self, other: Self) -> Self {
        self.sources.extend(other.sources);
        Self {
            sources: self.sources,
            grows: self.grows || other.grows,
            is_live: self.is_live || other.is_live,
            revises: self.revises || other.revises,
            is_inexact: self.is_inexact || other.is_inexact,
            is_loose: self.is_loose || other.is_loose,
        }
    }
}

/// The name without what makes it unique.
pub(super) fn plain_name(name: &str) -> &str {
    name.rsplit_once('#').map_or(name, |(plain, _)| plain)
}

fn refusal(reason: impl std::fmt::Display) -> DataFusionError {
    plan_datafusion_err!("{reason}")
}

fn name_of(expr: &Expr) -> Option<&String> {
    expr.try_as_col().map(|column| &column.name)
}

/// The plan's expression on the tree's names. `inputs` has each input's schema and names.
fn resolved(expr: &Expr, inputs: &[(&DFSchema, &[String])]) -> Result<Expr> {
    let rename = |expr| match expr {
        Expr::Column(column) => {
            let name = inputs.iter().find_map(|(schema, names)| names.get(schema.maybe_index_of_column(&column)?));
            Ok(Transformed::yes(ident(name.ok_or_else(|| refusal(format_args!("{column} is not known")))?)))
        }
        Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
        Expr::ScalarSubquery(_) | Expr::InSubquery(_) | Expr::Exists(_) => {
            Err(refusal("a change in its subquery could change every row"))
        }
        other => Ok(Transformed::no(other)),
    };
    expr.clone().transform_up(rename).data()
}

impl Built {
    fn type_of(&self, name: &str) -> Result<DataType> {
        Ok(self.node.schema().field_with_name(name)?.data_type().clone())
    }

    fn has(&self, name: &str) -> bool {
        self.node.schema().index_of(name).is_ok()
    }

    fn resolve(&self, expr: &Expr, input: &LogicalPlan) -> Result<Expr> {
        resolved(expr, &[(input.schema(), &self.visible)])
    }
}

impl Builder<'_> {
    fn new_column(&mut self, label: &str, facts: Facts) -> String {
        let name = format!("{label}#{}", self.facts.len());
        self.facts.insert(name.clone(), facts);
        name
    }

    fn facts_mut(&mut self, name: &str) -> &mut Facts {
        self.facts.entry(name.to_owned()).or_default()
    }

    fn is_determined(&self, name: &String, by: &[String]) -> bool {
        let parts = self.facts[name].determined_by.as_ref();
        by.contains(name) || parts.is_some_and(|parts| parts.iter().all(|part| self.is_determined(part, by)))
    }

    /// Without the columns that the others determine.
    fn minimal(&self, mut key: Vec<String>) -> Vec<String> {
        for at in (0..key.len()).rev() {
            let part = key.remove(at);
            if !self.is_determined(&part, &key) {
                key.insert(at, part);
            }
        }
        key
    }

    fn physical(&self, expr: Expr, node: &Node) -> Result<Arc<dyn PhysicalExpr>> {
        self.state.create_physical_expr(expr, &DFSchema::try_from(node.schema())?)
    }

    /// `needs_key` is false below an aggregate, which makes a key of its own.
    fn node(&mut self, plan: &LogicalPlan, needs_key: bool) -> Result<Built> {
        match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan, needs_key),
            LogicalPlan::SubqueryAlias(alias) => self.node(&alias.input, needs_key),
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => self.node(&sort.input, needs_key),
            LogicalPlan::Projection(projection) => {
                let input = self.node(&projection.input, needs_key)?;
                let exprs = projection.expr.iter().map(|expr| input.resolve(expr, &projection.input));
                let labels = projection.schema.fields().iter().map(|field| field.name().as_str());
                let exprs = labels.zip(exprs.collect::<Result<Vec<_>>>()?).collect();
                let (built, visible) = self.project(input, exprs, false)?;
                Ok(Built { visible, ..built })
            }
            LogicalPlan::Filter(filter) => {
                let input = self.node(&filter.input, needs_key)?;
                let condition = input.resolve(&filter.predicate, &filter.input)?;
                self.note_periods(&condition, &input.node.schema());
                let (condition, is_inexact) = (self.physical(condition, &input.node)?, input.traits.is_inexact);
                let traits = Traits { is_loose: is_inexact, ..input.traits };
                Ok(Built { node: Box::new(Filter { input: input.node, condition, is_inexact }), traits, ..input })
            }
            LogicalPlan::Unnest(unnest) => self.unnest(unnest, needs_key),
            LogicalPlan::Union(union) => self.union(union, needs_key),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Join(join) => self.join(join, needs_key),
            LogicalPlan::Extension(extension) => match extension.node.as_any().downcast_ref::<AsOfJoin>() {
                Some(join) => self.as_of_join(join, needs_key),
                None => Err(refusal(format_args!("it has a step of the kind {}", extension.node.name()))),
            },
            LogicalPlan::Sort(_) | LogicalPlan::Limit(_) => Err(refusal("with LIMIT, any row can push out any other")),
            LogicalPlan::RecursiveQuery(_) => Err(refusal("it is recursive")),
            _ => Err(refusal("a part of it reads no stream")),
        }
    }

    fn scan(&mut self, scan: &TableScan, needs_key: bool) -> Result<Built> {
        let (stream, stored) = (scan.table_name.table(), scan.source.schema());
        let object = self.objects.get(stream).filter(|_| scan.table_name.schema().is_none_or(|it| it == "public"));
        let object = *object.ok_or_else(|| refusal(format_args!("{} is not a stream", scan.table_name)))?;
        let source = self.sources.iter().position(|it| it == stream).unwrap_or_else(|| {
            self.sources.push(stream.to_owned());
            self.read.push(BTreeSet::new());
            self.sources.len() - 1
        });
        self.scans += 1;
        let time = object.event_time();
        let key = if object.key.is_empty() { POSITION.to_vec() } else { object.key_names() };
        let mut names = HashMap::default();
        for field in stored.fields() {
            let (label, property) = (field.name(), object.index_of(field.name()).map(|it| &object.properties[it]));
            let is_event_time = time.map_or(object.settings.mode == Mode::Append, |time| time == label);
            let facts = Facts {
                is_required: property.is_some_and(|it| it.required || key.contains(&label.as_str())),
                is_time: rows::is_temporal(field.data_type()) && (is_event_time || property.is_none()),
                stored: property.map(|property| (self.scans, property.clone())),
                ..Facts::default()
            };
            names.insert(label.as_str(), self.new_column(label, facts));
        }
        let key_names: Vec<_> = key.iter().map(|part| names[part].clone()).collect();
        for name in names.values().filter(|name| !key_names.contains(name)) {
            self.facts_mut(name).determined_by = Some(key_names.clone());
        }

        let shown: Vec<_> = scan.projected_schema.fields().iter().map(|field| field.name().as_str()).collect();
        let hidden = key.iter().filter(|part| needs_key && !shown.contains(part));
        let columns: Vec<_> = shown.iter().chain(hidden).map(|name| name.to_string()).collect();
        let typed =
            |label: &String| Ok((names[label.as_str()].clone(), stored.field_with_name(label)?.data_type().clone()));
        let schema = rows::schema_of(columns.iter().map(typed).collect::<Result<Vec<_>>>()?);
        // Event time and series say when windows are final.
        self.read[source].extend(columns.iter().chain(&object.settings.series).cloned().chain(time.map(str::to_owned)));
        let grows = time.is_some_and(|time| object.settings.mode == Mode::Append || key.contains(&time));
        Ok(Built {
            node: Box::new(Scan { source, columns, schema }),
            visible: shown.iter().map(|label| names[label].clone()).collect(),
            key: key_names,
            final_at: None,
            traits: Traits { sources: vec![source], grows, is_live: grows, ..Traits::default() },
        })
    }

    /// Gives each expression's column, which for a plain column is itself. Other columns stay if they are still needed.
    fn project(&mut self, input: Built, exprs: Vec<(&str, Expr)>, keeps_all: bool) -> Result<(Built, Vec<String>)> {
        let (schema, mut columns, mut names) = (input.node.schema(), Vec::<(String, Expr)>::new(), Vec::new());
        for (label, expr) in exprs {
            let known = name_of(&expr).or(columns.iter().find(|(_, it)| *it == expr).map(|(name, _)| name)).cloned();
            let name = known.unwrap_or_else(|| self.computed(label, &expr, &schema));
            names.push(name.clone());
            columns.push((name, expr));
        }
        let ends = names.iter().filter_map(|name| self.facts[name].complete_at.as_ref());
        let mut kept: Vec<_> = ends.flat_map(Expr::column_refs).map(|column| column.name.clone()).collect();
        kept.extend(input.key.iter().chain(&input.final_at).cloned());
        let is_kept = |name: &&String| keeps_all || kept.contains(name);
        columns.extend(schema.fields().iter().map(|it| it.name()).filter(is_kept).map(|it| (it.clone(), ident(it))));
        let mut seen = foldhash::HashSet::default();
        columns.retain(|(name, _)| seen.insert(name.clone()));
        if columns.len() == schema.fields().len() && columns.iter().all(|(name, _)| input.has(name)) {
            return Ok((input, names));
        }
        Ok((Built { node: self.projection(input.node, columns)?, ..input }, names))
    }

    fn projection(&self, input: Node, columns: Vec<(String, Expr)>) -> Result<Node> {
        let (schema, mut typed, mut computed) = (input.schema(), Vec::new(), Vec::new());
        for (name, expr) in columns {
            let (origin, physical) = (origin(&expr, &schema), self.physical(expr, &input)?);
            typed.push((name, physical.data_type(&schema)?));
            computed.push((physical, origin));
        }
        Ok(Box::new(Projection { input, schema: rows::schema_of(typed), columns: computed }))
    }

    fn computed(&mut self, label: &str, expr: &Expr, input: &arrow::datatypes::Schema) -> String {
        let origin = origin(expr, input);
        let base = origin.as_ref().map(|origin| self.facts[&origin.column].clone()).unwrap_or_default();
        let facts = Facts {
            is_required: base.is_required || expr.as_literal().is_some_and(|value| !value.is_null()),
            is_time: base.is_time,
            determined_by: Some(expr.column_refs().into_iter().map(|column| column.name.clone()).collect()),
            origin,
            ..Facts::default()
        };
        let name = self.new_column(label, facts);
        if self.facts[&name].origin.is_some() {
            self.facts_mut(&name).complete_at = window_end(expr, ident(&name));
        }
        name
    }

    /// Makes columns of the calls' arguments, so that a row for which one fails is left out before the call sees it.
    fn with_plain_arguments(&mut self, input: Built, calls: Vec<Expr>, keeps_all: bool) -> Result<(Built, Vec<Expr>)> {
        let mut arguments = Vec::new();
        for call in &calls {
            call.apply_children(|argument| {
                arguments.extend(argument.as_literal().is_none().then(|| ("argument", argument.clone())));
                Ok(datafusion::common::tree_node::TreeNodeRecursion::Continue)
            })?;
        }
        let (input, names) = self.project(input, arguments, keeps_all)?;
        let mut names = names.into_iter();
        let mut plain = |argument: Expr| match argument.as_literal() {
            Some(_) => Ok(Transformed::no(argument)),
            None => Ok(Transformed::yes(ident(names.next().unwrap_or_default()))),
        };
        Ok((input, calls.into_iter().map(|call| call.map_children(&mut plain).data()).collect::<Result<_>>()?))
    }

    fn unnest(&mut self, unnest: &datafusion::logical_expr::Unnest, needs_key: bool) -> Result<Built> {
        let mut input = self.node(&unnest.input, needs_key)?;
        let ([(place, list)], []) = (&unnest.list_type_columns[..], &unnest.struct_type_columns[..]) else {
            return Err(refusal("it unnests an object, or several lists at once"));
        };
        let name = input.visible[*place].clone();
        let item = match input.type_of(&name)? {
            DataType::List(item) if list.depth == 1 => item.data_type().clone(),
            _ => return Err(refusal("it unnests something other than a plain list")),
        };
        let origin = self.facts[&name].origin.clone();
        if origin.is_none() {
            // The list itself may be wanted too.
            let copy = cast(ident(&name), input.type_of(&name)?);
            let (built, mut names) = self.project(input, vec![("item", copy)], true)?;
            input = built;
            input.visible[*place] = names.remove(0);
            *self.facts_mut(&input.visible[*place]) = Facts::default();
        }
        let (name, number) = (input.visible[*place].clone(), self.new_column("number", Facts::default()));
        self.facts_mut(&name).determined_by = None;
        match &origin {
            // A filled gap lies before its series' next row, so its time takes the place of the row's own.
            Some(origin) if origin.offset.0 >= 0 => input.key.retain(|part| *part != origin.column),
            _ => {}
        }
        input.key.push(if origin.is_some() { name.clone() } else { number.clone() });
        let schema = input.node.schema();
        let columns =
            rows::columns_of(&schema).map(|(it, kind)| if it == name { (it, item.clone()) } else { (it, kind) });
        let node = Unnest {
            list: schema.index_of(&name)?,
            schema: rows::schema_of(columns.chain([(number, DataType::UInt32)])),
            keeps_null_lists: unnest.options.null_handling != NullHandling::Drop,
            is_of_times: origin.is_some(),
            input: input.node,
        };
        let visible = unnest.dependency_indices.iter().map(|place| input.visible[*place].clone()).collect();
        Ok(Built { node: Box::new(node), visible, ..input })
    }

    fn union(&mut self, union: &datafusion::logical_expr::Union, needs_key: bool) -> Result<Built> {
        let inputs = union.inputs.iter().map(|input| self.node(input, needs_key)).collect::<Result<Vec<_>>>()?;
        let mut visible = Vec::new();
        for (place, field) in union.schema.fields().iter().enumerate() {
            let all = |has: fn(&Facts) -> bool| inputs.iter().all(|input| has(&self.facts[&input.visible[place]]));
            let facts =
                Facts { is_required: all(|it| it.is_required), is_time: all(|it| it.is_time), ..Facts::default() };
            visible.push(self.new_column(field.name(), facts));
        }
        let key = self.new_column("key", Facts::default());
        let final_at = inputs.iter().any(|it| it.final_at.is_some()).then(|| self.new_column("end", Facts::default()));
        let (mut nodes, mut traits) = (Vec::new(), Traits::default());
        for (number, input) in inputs.into_iter().enumerate() {
            let mut columns = Vec::new();
            for ((name, own), field) in visible.iter().zip(&input.visible).zip(union.schema.fields()) {
                let is_typed = input.type_of(own)? == *field.data_type();
                columns.push((
                    name.clone(),
                    if is_typed { ident(own) } else { cast(ident(own), field.data_type().clone()) },
                ));
            }
            let parts = input.key.iter().map(ident).chain([lit(number as i64)]);
            columns.extend(needs_key.then(|| (key.clone(), row_key::call(parts))));
            let own_end = input.final_at.map_or(lit(datafusion::common::ScalarValue::Null), ident);
            columns.extend(final_at.clone().map(|name| (name, cast(own_end, timestamp_type()))));
            nodes.push(self.projection(input.node, columns)?);
            traits = traits.with(input.traits);
        }
        Ok(Built { node: Box::new(Union(nodes)), visible, key: vec![key], final_at, traits })
    }
}
