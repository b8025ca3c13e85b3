//! What a pipeline reads and writes, and how it is run.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::dataframe::DataFrame;
use datafusion::logical_expr::{Expr, LogicalPlan, Sort, Volatility};
use weir_contract::{Contract, Object};
use weir_core::{Error, Result, text};
use weir_sql::{SqlEngine, sql_error};

use crate::Spec;
use crate::contract::{self, DERIVED};
use crate::inputs::{Inputs, Known};
use crate::outline::Outline;
use crate::tree::{self, KEY, OutputColumn, Reader, Tree};

pub struct Plan {
    pub outline: Outline,
    pub notices: Vec<String>,
    /// The output's schema object, if it were derived.
    object: Object,
    /// `None` if the SQL can only be run whole.
    pub(crate) tree: Option<Tree>,
    pub(crate) reader: Arc<Reader>,
}

impl Plan {
    pub async fn new(spec: &Spec, known: &Known, engine: &SqlEngine) -> Result<Self> {
        spec.schedule.iter().try_for_each(|schedule| schedule.next_after(weir_core::clock::now_micros()).map(drop))?;
        let inputs = Inputs { spec, known, has_rows: false, opened: Default::default() };
        let (state, written) = query(&inputs, engine).await?.into_parts();
        if matches!(written, LogicalPlan::Explain(_) | LogicalPlan::Analyze(_) | LogicalPlan::DescribeTable(_)) {
            return Err(Error::invalid("its SQL must be a SELECT"));
        }
        let (opened, optimised) = (inputs.opened.into_inner(), state.optimize(&written).map_err(sql_error)?);
        if let Some((name, _)) = spec.inputs.iter().find(|(name, it)| !it.is_selection() && !opened.contains_key(*name))
        {
            return Err(Error::invalid(format!("`inputs` has `{name}`, which its SQL does not read"))
                .hint(text::suggest(name, opened.keys().map(String::as_str))));
        }

        let objects = opened.keys().map(|name| (name.clone(), &known[name].definition.gate.object)).collect();
        let build = |plan: &LogicalPlan| match opened.iter().find(|(_, is_current)| !**is_current) {
            Some((name, _)) => Err(Error::invalid(format!("it reads the history or quarantine of `{name}`"))),
            None => tree::build(plan, &state, &objects).map_err(sql_error),
        };
        let tree = build(&optimised);
        let obstacle = changing_function(&written).map(|name| format!("the value of {name}() changes by itself"));
        if let Some(reason) = obstacle.or(tree.as_ref().err().map(Error::to_string)).filter(|_| spec.is_continuous()) {
            return Err(Error::invalid(format!("it cannot be kept up to date as records come: {reason}"))
                .hint("run it on a schedule instead, such as `schedule: {cron: \"*/5 * * * *\"}`"));
        }

        // What a LIMIT leaves of the rows has their key too.
        let unlimited = tree.is_err().then(|| build(&without_limits(optimised.clone()).ok()?).ok()).flatten();
        let (columns, own_key, time) = match (&tree, unlimited) {
            (Ok(tree), _) => (tree.columns.clone(), tree.key.clone(), tree.time.clone()),
            (_, Some(like)) if !like.key.iter().any(|part| part == KEY) => {
                (plain_columns(&optimised, false), like.key, like.time)
            }
            _ => (plain_columns(&optimised, spec.output.key.is_empty()), vec![KEY.to_owned()], None),
        };
        let given = known.get(spec.stream()).map(|it| &it.definition).filter(|it| !it.contract.id.starts_with(DERIVED));
        let key = match given {
            Some(given) => key_of_given(&given.gate.object, &columns)?,
            None if spec.output.key.is_empty() => own_key.clone(),
            None => spec.output.key.clone(),
        };
        let columns: Vec<_> = columns.into_iter().filter(|it| it.name != KEY || key.contains(&it.name)).collect();
        let series = objects.values().map(|it: &&Object| &it.settings.series).find(|series| !series.is_empty());
        let mut object = contract::object(spec, &columns, &key, time, series.map_or(&[], Vec::as_slice))?;
        let outline = Outline::new(spec, known, opened.keys(), &written, &optimised, &columns, key.clone());
        // What is computed from a classified column may still show it.
        for property in object.properties.iter_mut().filter(|it| !it.is_sensitive()) {
            let sources = outline.derivations.get(&property.name).into_iter().flat_map(|it| &it.sources);
            let mut sources =
                sources.filter_map(|it| objects.get(&it.stream)?.properties.iter().find(|own| own.name == it.column));
            if let Some(source) = sources.find(|source| source.is_sensitive()) {
                property.classification = source.classification.clone().or(Some("restricted".to_owned()));
            }
        }
        let unsure = tree.is_ok() && !own_key.iter().all(|part| key.contains(part));
        let notice = || format!("{}: make sure that no two rows of its SQL agree in {}", spec.name, key.join(", "));
        Ok(Self {
            outline,
            notices: unsure.then(notice).into_iter().collect(),
            reader: Arc::new(Reader { task: state.task_ctx(), state: Box::new(state) }),
            tree: tree.ok(),
            object,
        })
    }

    /// The text of the output's contract, unless the project has its own. `before` is the one that it has now.
    pub fn contract(&self, spec: &Spec, before: Option<&Contract>) -> Option<String> {
        before.is_none_or(|it| it.id.starts_with(DERIVED)).then(|| contract::text(spec, &self.object, before))
    }
}

pub(crate) async fn query(inputs: &Inputs<'_>, engine: &SqlEngine) -> Result<DataFrame> {
    engine.plan(inputs.spec.sql.as_deref().unwrap_or_default(), inputs).await
}

fn changing_function(plan: &LogicalPlan) -> Option<String> {
    let mut found = None;
    let mut note = |expr: &Expr| {
        if let Expr::ScalarFunction(call) = expr
            && call.func.signature().volatility != Volatility::Immutable
        {
            found = Some(call.name().to_owned());
        }
        Ok(TreeNodeRecursion::Continue)
    };
    plan.apply_with_subqueries(|node| node.apply_expressions(|expr| expr.apply(&mut note))).ok().and(found)
}

fn without_limits(plan: LogicalPlan) -> datafusion::error::Result<LogicalPlan> {
    let unlimited = |node| match node {
        LogicalPlan::Limit(limit) => Ok(Transformed::yes(Arc::unwrap_or_clone(limit.input))),
        LogicalPlan::Sort(Sort { input, .. }) => Ok(Transformed::yes(Arc::unwrap_or_clone(input))),
        other => Ok(Transformed::no(other)),
    };
    plan.transform_up(unlimited).data()
}

fn plain_columns(plan: &LogicalPlan, adds_key: bool) -> Vec<OutputColumn> {
    let columns = tree::rows::columns_of(plan.schema().as_arrow());
    let columns = columns.filter(|(name, _)| !weir_contract::RESERVED_NAMES.contains(&name.as_str()) && name != KEY);
    let key = adds_key.then(|| (KEY.to_owned(), arrow::datatypes::DataType::Utf8View));
    columns.chain(key).map(|(name, data_type)| OutputColumn { name, data_type, copied: None }).collect()
}

fn key_of_given(given: &Object, columns: &[OutputColumn]) -> Result<Vec<String>> {
    let name = &given.name;
    if given.key.is_empty() {
        return Err(Error::invalid(format!("`{name}` has no key, so its rows could not be revised"))
            .hint("mark the properties that tell its rows apart with `primaryKey: true`"));
    }
    let needed = given.properties.iter().enumerate().filter(|(index, it)| it.required || given.key.contains(index));
    match needed.map(|(_, it)| &it.name).find(|needed| columns.iter().all(|column| column.name != **needed)) {
        Some(missing) => {
            Err(Error::invalid(format!("the contract of `{name}` requires `{missing}`, which it does not select"))
                .hint(text::suggest(missing, columns.iter().map(|column| column.name.as_str()))))
        }
        None => Ok(given.key_names().into_iter().map(str::to_owned).collect()),
    }
}
