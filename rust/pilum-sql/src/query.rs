use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{MemTable, TableProvider};
use datafusion::common::TableReference;
use datafusion::common::tree_node::Transformed;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, displayable, execute_stream};
use datafusion::prelude::{SQLOptions, SessionContext};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;
use futures::{FutureExt, StreamExt, TryStreamExt};
use pilum::pushdown::{collect, count};
use pilum::{BatchStream, Dataset, Error, Param, Profile, Result};
use pilum_core::{FieldTree, pool};
use pilum_planner::{Params, sql};

use crate::errors::to_pilum;
use crate::meaning::map_expressions;
use crate::scan::ScanExec;
use crate::scanned::map_scans;
use crate::session::{limit_listed_keys, session_builder};
use crate::{DatasetTable, Options, search, using};

/// A read-only SQL query on some datasets. It can be run any number of times, and runs on Pilum's threads.
#[derive(Clone)]
pub struct Query {
    state: Arc<SessionState>,
    plan: Arc<LogicalPlan>,
}

/// Gathers what a [`Query`] can read.
#[derive(Debug, Clone)]
#[must_use = "a query is not planned until it is built"]
pub struct QueryBuilder {
    sql: String,
    tables: Vec<(String, Arc<dyn TableProvider>)>,
    /// Those of the tables that are datasets.
    datasets: Vec<(String, Dataset)>,
    params: Params,
    options: Options,
}

impl QueryBuilder {
    /// Lets it read a dataset, on the version that the handle has.
    pub fn dataset(mut self, name: &str, dataset: Dataset) -> Self {
        self.datasets.push((name.into(), dataset.clone()));
        self.tables.push((name.into(), Arc::new(DatasetTable::new(dataset))));
        self
    }

    /// Lets it read rows that are in memory. It is an error if a batch does not have `schema`.
    pub fn batches(mut self, name: &str, schema: SchemaRef, batches: Vec<RecordBatch>) -> Result<Self> {
        self.tables.push((name.into(), Arc::new(MemTable::try_new(schema, vec![batches]).map_err(to_pilum)?)));
        Ok(self)
    }

    /// Gives the placeholder `$name` a value. In `x IN ($name)`, a list stands for its elements.
    pub fn param(mut self, name: &str, value: impl Into<Param>) -> Self {
        self.params.insert(name.into(), value.into());
        self
    }

    /// Its settings.
    pub fn options(self, options: Options) -> Self {
        Self { options, ..self }
    }

    /// Parses the query and resolves its names. It must be one query, and can read nothing but its tables.
    pub async fn build(self) -> Result<Query> {
        let context = SessionContext::new_with_state(session_builder(&self.options)?.build());
        search::register(&context, self.datasets, self.params.clone());
        sql::placeholder_functions(&self.params).into_iter().for_each(|function| context.register_udf(function));

        let mut names = Vec::from(search::SCORE_COLUMNS.map(String::from));
        for (name, table) in self.tables {
            names.extend(
                FieldTree::new(table.schema().fields())?.nodes().iter().map(|node| node.declared.name().clone()),
            );
            context.register_table(TableReference::bare(&name[..]), table).map_err(to_pilum)?;
            names.push(name);
        }

        let mut statement = sql::parse_query(&self.sql, &names, &self.params)?;
        let mut state = context.state();
        // While the context shares the state, a change to it would copy it.
        drop(context);
        let has_params = !self.params.is_empty();
        pool::spawn(async move {
            using::rewrite(&mut statement, &|query| column_names(&state, query))?;
            let plan = state.statement_to_plan(Statement::Statement(Box::new(statement))).await.map_err(to_pilum)?;
            let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
            read_only.verify_plan(&plan).map_err(|_| Error::invalid("SQL is read-only here, and this query writes"))?;

            let plan = if has_params { with_values(plan).map_err(to_pilum)? } else { plan };
            let plan = Arc::new(state.optimize(&plan).map_err(to_pilum)?);
            limit_listed_keys(state.config_mut(), &self.options, most_rows(&plan).map_err(to_pilum)?);
            Ok(Query { state: Arc::new(state), plan })
        })
        .await
    }
}

/// The rows of the largest dataset that `plan` reads.
fn most_rows(plan: &LogicalPlan) -> datafusion::error::Result<u64> {
    Ok(map_scans(plan, |_, table: &DatasetTable| table.num_rows())?.into_iter().max().unwrap_or(0))
}

/// `plan` with the values of its parameters in the place of their placeholders.
fn with_values(plan: LogicalPlan) -> datafusion::error::Result<LogicalPlan> {
    let bind = |node| map_expressions(node, |expr, _| Ok(sql::bind_calls(expr)?.data)).map(Transformed::yes);
    Ok(plan.transform_up_with_subqueries(bind)?.data)
}

impl Query {
    /// Starts a query with no table yet.
    pub fn builder(sql: &str) -> QueryBuilder {
        QueryBuilder {
            sql: sql.into(),
            tables: Vec::new(),
            datasets: Vec::new(),
            params: Params::new(),
            options: Options::default(),
        }
    }

    /// Parses `sql` and resolves its names among `tables`. It must be one query, and can read nothing else.
    pub async fn new(
        sql: &str,
        tables: impl IntoIterator<Item = (impl Into<String>, Dataset)>,
        options: &Options,
    ) -> Result<Self> {
        let add =
            |query: QueryBuilder, (name, dataset): (_, Dataset)| query.dataset(&Into::<String>::into(name), dataset);
        tables.into_iter().fold(Self::builder(sql), add).options(options.clone()).build().await
    }

    /// `work` of this query, on the pool. Planning and running need its runtime and its deep stacks.
    async fn on_pool<T: Send + 'static, F>(&self, work: impl FnOnce(Self) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>> + Send + 'static,
    {
        pool::spawn(work(self.clone())).await
    }

    async fn physical_plan(self) -> Result<Arc<dyn ExecutionPlan>> {
        self.state.query_planner().create_physical_plan(&self.plan, &*self.state).await.map_err(to_pilum)
    }

    fn execute(&self, plan: Arc<dyn ExecutionPlan>) -> Result<BatchStream> {
        let batches = execute_stream(plan, Arc::new(task_context(&self.state))).map_err(to_pilum)?;
        // A task can be stopped only where it yields, and a plan may give many batches without waiting.
        let after_yield = |batch| tokio::task::yield_now().map(|()| batch);
        Ok(batches.map_err(to_pilum).then(after_yield).boxed())
    }

    async fn start(self) -> Result<(SchemaRef, BatchStream)> {
        let plan = self.clone().physical_plan().await?;
        let planned = plan.schema();
        let shown = |field: &FieldRef| Field::clone(field).with_name(using::shown_name(field.name()));
        let fields = Vec::from_iter(planned.fields().iter().map(shown));
        let schema = Arc::new(Schema::new_with_metadata(fields, planned.metadata().clone()));
        // Operators may label a batch with other metadata or nullability than the plan's.
        let declared = schema.clone();
        let relabel = move |batch: RecordBatch| {
            let rows = arrow::array::RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
            Ok(RecordBatch::try_new_with_options(declared.clone(), batch.into_parts().1, &rows)?)
        };
        Ok((schema, self.execute(plan)?.map(move |batch| relabel(batch?)).boxed()))
    }

    /// Runs the query. Returns the schema too, since there may be no batch. Dropping the stream stops the work.
    pub async fn to_stream(&self) -> Result<(SchemaRef, BatchStream)> {
        let (schema, batches) = self.on_pool(Self::start).await?;
        let step = |mut batches: BatchStream| {
            pool::spawn(async move { Ok(batches.try_next().await?.map(|batch| (batch, batches))) })
        };
        Ok((schema, futures::stream::try_unfold(batches, step).boxed()))
    }

    /// Runs the query into memory. There is always at least one batch.
    pub async fn to_batches(&self) -> Result<Vec<RecordBatch>> {
        let run = async |query: Self| {
            let (schema, batches) = query.start().await?;
            collect(schema, batches).await
        };
        self.on_pool(run).await
    }

    /// The plan, with the runtime filters that each scan will get, and then each scan's own plan.
    pub async fn explain_plan(&self) -> Result<String> {
        let plan = self.on_pool(Self::physical_plan).await?;
        let mut text = displayable(&*plan).indent(false).to_string();
        for scan in scans(&plan) {
            text += &format!("\n{scan:?}\n{}", scan.explain().await?);
        }
        for search in search::searches(&self.plan).map_err(to_pilum)? {
            text += &format!("\n{}", search.explain_plan().await?);
        }
        Ok(text)
    }

    /// Runs the query, and returns its count of rows and the sum of what its scans counted.
    pub async fn profile(&self) -> Result<Profile> {
        let mut total = Profile::default();
        // Planning runs each search and counts nothing, so they are run before that.
        for search in search::searches(&self.plan).map_err(to_pilum)? {
            total += search.profile().await?;
        }
        let plan = self.on_pool(Self::physical_plan).await?;
        let running = plan.clone();
        let rows = self.on_pool(|query| async move { count(query.execute(running)?).await }).await?;
        for scan in scans(&plan) {
            total += scan.profile().await?;
        }
        total.rows = rows;
        Ok(total)
    }
}

/// A plan holds its functions, so unlike the session's own context this one has no copy of them all.
fn task_context(state: &SessionState) -> TaskContext {
    let (id, config, runtime) = (state.session_id().into(), state.config().clone(), state.runtime_env().clone());
    TaskContext::new(None, id, config, HashMap::new(), HashMap::new(), HashMap::new(), HashMap::new(), runtime)
}

fn column_names(state: &SessionState, query: ast::Query) -> Result<Vec<String>> {
    let statement = Statement::Statement(Box::new(ast::Statement::Query(Box::new(query))));
    // The tables are in memory, so this never waits.
    let plan = pool::block_on(state.statement_to_plan(statement)).map_err(to_pilum)?;
    Ok(plan.schema().fields().iter().map(|field| field.name().clone()).collect())
}

fn scans(plan: &Arc<dyn ExecutionPlan>) -> Vec<&ScanExec> {
    plan.downcast_ref().into_iter().chain(plan.children().into_iter().flat_map(scans)).collect()
}

impl std::fmt::Debug for Query {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Query").field("plan", &self.plan).finish_non_exhaustive()
    }
}
