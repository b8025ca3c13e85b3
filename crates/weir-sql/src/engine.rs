use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::ops::ControlFlow;
use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, MemorySchemaProvider,
    SchemaProvider,
};
use datafusion::common::DFSchema;
use datafusion::dataframe::DataFrame;
use datafusion::execution::memory_pool::MemoryLimit;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::prelude::{SQLOptions, SessionConfig, SessionContext};
use datafusion::sql::parser::Statement as Planned;
use datafusion::sql::sqlparser::ast::{ObjectName, ObjectNamePart, Statement, visit_relations_mut};
use futures::future::BoxFuture;
use weir_core::{Error, ErrorKind, Result, text};

use crate::names::{Respeller, spelling};
use crate::{
    FlagKeys, Rows, TableProvider, asof, dialect, flagged, memory, optimizer, profile, sql_error, statement, time,
};

const CATALOG: &str = "weir";
const PLAIN_SCHEMA: &str = "public";

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct TableName {
    pub schema: Option<&'static str>,
    pub name: String,
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.schema.iter().try_for_each(|schema| write!(f, "{schema}."))?;
        f.write_str(&self.name)
    }
}

/// All that a query may read.
#[async_trait]
pub trait Tables: Send + Sync {
    fn names(&self) -> Vec<TableName>;

    /// The table as it is now. It must not change while the query runs.
    async fn open(&self, name: &TableName) -> Result<Arc<dyn TableProvider>>;

    /// For a stream whose flags are among the tables.
    fn flag_keys(&self, _stream: &str) -> Option<FlagKeys> {
        None
    }
}

/// What a query takes and gives.
pub struct Outline {
    pub columns: arrow::datatypes::SchemaRef,
    /// By name, such as `$1`. A type is known where the query compares the parameter with something.
    pub parameters: HashMap<String, Option<arrow::datatypes::DataType>>,
}

pub struct SqlEngine {
    runtime: Arc<RuntimeEnv>,
    /// Lazy, since registering every function takes a while. A closure, for the reason that `Condition` gives.
    state: Box<dyn Fn() -> SessionState + Send + Sync>,
}

impl SqlEngine {
    /// Sorts and aggregates spill to disk beyond `memory_bytes`, which all queries share.
    pub fn new(memory_bytes: usize) -> Result<Self> {
        Self::with_rules(memory_bytes, |builder| builder)
    }

    pub fn with_rules(memory_bytes: usize, add_rules: fn(SessionStateBuilder) -> SessionStateBuilder) -> Result<Self> {
        let runtime = memory::runtime_within(memory_bytes).map_err(sql_error)?;
        let shared = runtime.clone();
        let state = LazyLock::new(move || add_rules(session_builder(shared)).build());
        Ok(Self { runtime, state: Box::new(move || state.clone()) })
    }

    pub fn runtime(&self) -> &RuntimeEnv {
        &self.runtime
    }

    /// Boxed, so that the planner is compiled here once, and not again in each crate that awaits it.
    pub fn query<'a>(&'a self, sql: &'a str, tables: &'a dyn Tables) -> BoxFuture<'a, Result<Rows>> {
        Box::pin(async move { crate::large_joins::execute(self.plan(sql, tables).await?).await.map_err(sql_error) })
    }

    /// For a plan that Weir has made itself.
    pub fn frame(&self, plan: datafusion::logical_expr::LogicalPlan) -> DataFrame {
        DataFrame::new((self.state)(), plan)
    }

    /// Says whether the query could run, without running it.
    pub fn check<'a>(&'a self, sql: &'a str, tables: &'a dyn Tables) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move { self.plan(sql, tables).await.map(drop) })
    }

    pub fn outline<'a>(&'a self, sql: &'a str, tables: &'a dyn Tables) -> BoxFuture<'a, Result<Outline>> {
        Box::pin(async move {
            let (state, plan) = self.plan(sql, tables).await?.into_parts();
            let parameters = plan.get_parameter_types().map_err(sql_error)?;
            // Types are final only once they are coerced, which needs every parameter's value.
            let plan = match parameters.is_empty() {
                true => {
                    state.analyzer().execute_and_check(plan, state.config_options(), |_, _| {}).map_err(sql_error)?
                }
                false => plan,
            };
            Ok(Outline { columns: plan.schema().inner().clone(), parameters })
        })
    }

    /// The query as it was written, before any optimisation.
    pub fn plan<'a>(&'a self, sql: &'a str, tables: &'a dyn Tables) -> BoxFuture<'a, Result<DataFrame>> {
        Box::pin(self.parse_and_plan(sql, tables))
    }

    async fn parse_and_plan(&self, sql: &str, tables: &dyn Tables) -> Result<DataFrame> {
        let mut statement = statement::query(sql)?;
        dialect::before_planning(&mut statement)?;
        if sql.to_lowercase().contains("flagged") {
            flagged::expand(&mut statement, tables)?;
        }
        let known = tables.names();
        let (catalog, mut respeller) = (MemoryCatalogProvider::new(), Respeller::default());
        for name in find_tables(&mut statement, &known) {
            let table = tables.open(name).await?;
            respeller.add_table(&name.name, table.schema().fields());
            let schema_name = name.schema.unwrap_or(PLAIN_SCHEMA);
            let schema = catalog
                .schema(schema_name)
                .unwrap_or_else(|| Arc::new(MemorySchemaProvider::new()) as Arc<dyn SchemaProvider>);
            schema.register_table(name.name.clone(), table).map_err(sql_error)?;
            catalog.register_schema(schema_name, schema).map_err(sql_error)?;
        }
        respeller.respell(&mut statement);

        // Each query has a catalog of its own, so that no table of one tenant is ever in reach of another.
        let catalogs = MemoryCatalogProviderList::new();
        catalogs.register_catalog(CATALOG.to_owned(), Arc::new(catalog));
        let context = SessionContext::new_with_state((self.state)());
        context.register_catalog_list(Arc::new(catalogs));
        let state = context.state();
        let plan = state.statement_to_plan(Planned::Statement(Box::new(statement))).await;
        let plan = plan.map_err(|error| with_table_hint(sql_error(error), &known))?;
        let reading_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        reading_only.verify_plan(&plan).map_err(|_| statement::not_a_query())?;
        Ok(DataFrame::new(state, dialect::after_planning(plan)?))
    }
}

/// Boxed, for the reason that `SqlEngine::query` gives.
pub fn execute(query: DataFrame) -> BoxFuture<'static, datafusion::error::Result<Rows>> {
    Box::pin(crate::large_joins::execute(query))
}

pub(crate) fn session_builder(runtime: Arc<RuntimeEnv>) -> SessionStateBuilder {
    let mut config = SessionConfig::new().with_default_catalog_and_schema(CATALOG, PLAIN_SCHEMA);
    config.options_mut().sql_parser.enable_ident_normalization = false;
    config.options_mut().execution.time_zone = Some("UTC".to_owned());
    config.options_mut().execution.parquet.pushdown_filters = true;
    config.options_mut().execution.parquet.reorder_filters = true;
    if let MemoryLimit::Finite(bytes) = runtime.memory_pool.memory_limit() {
        config = config.with_target_partitions(memory::partitions_within(bytes));
    }
    let mut builder = SessionStateBuilder::new().with_config(config).with_runtime_env(runtime).with_default_features();
    builder.aggregate_functions().get_or_insert_default().push(Arc::new(profile::Profile.into()));
    asof::with_joins(time::with_functions(builder)).with_optimizer_rules(optimizer::rules())
}

/// Those of the known tables that the query names.
pub fn tables_in(sql: &str, known: &[TableName]) -> Result<Vec<TableName>> {
    Ok(find_tables(&mut statement::query(sql)?, known).into_iter().cloned().collect())
}

/// The known tables that the statement names, whose names it now spells exactly.
fn find_tables<'a>(statement: &mut Statement, known: &'a [TableName]) -> BTreeSet<&'a TableName> {
    let mut found = BTreeSet::new();
    let _ = visit_relations_mut(statement, |relation: &mut ObjectName| {
        let (schema, name) = match &mut relation.0[..] {
            [ObjectNamePart::Identifier(name)] => (None, name),
            [ObjectNamePart::Identifier(schema), ObjectNamePart::Identifier(name)] => {
                schema.value = schema.value.to_lowercase();
                (Some(schema.value.as_str()).filter(|schema| *schema != PLAIN_SCHEMA), name)
            }
            _ => return ControlFlow::<()>::Continue(()),
        };
        let mut candidates = known.iter().filter(|table| table.schema == schema);
        if let Some(spelt) = spelling(name, candidates.clone().map(|table| table.name.as_str())) {
            name.value = spelt.to_owned();
            found.extend(candidates.find(|table| table.name == spelt));
        }
        ControlFlow::Continue(())
    });
    found
}

fn with_table_hint(error: Error, known: &[TableName]) -> Error {
    let missing = error.message.strip_prefix("table 'weir.").and_then(|rest| rest.strip_suffix("' not found"));
    let Some(missing) = missing.map(|name| name.trim_start_matches("public.")) else { return error };
    let names: Vec<_> = known.iter().map(TableName::to_string).collect();
    Error::new(ErrorKind::Invalid, format!("there is no table `{missing}`"))
        .hint(text::suggest(missing, names.iter().map(String::as_str)))
}

/// Some functions, `now()` among them, exist only to be replaced at this step.
pub(crate) fn simplify(state: &SessionState, expr: Expr, schema: &DFSchema) -> datafusion::error::Result<Expr> {
    let context = SimplifyContext::builder()
        .with_schema(Arc::new(schema.clone()))
        .with_config_options(state.config_options().clone())
        .with_query_execution_start_time(state.execution_props().query_execution_start_time)
        .build();
    let simplifier = ExprSimplifier::new(context);
    simplifier.simplify(simplifier.coerce(expr, schema)?)
}
