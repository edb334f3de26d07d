//! The plan node that reads a dataset.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{TreeNodeIterator, TreeNodeRecursion};
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::DynamicFilterPhysicalExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::filter_pushdown::{ChildPushdownResult, FilterPushdownPhase, FilterPushdownPropagation};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties, StatisticsArgs,
};
use futures::TryStreamExt;
use pilum::pushdown::{ColumnFacts, Pushdown, Run};
use pilum::{BatchStream, Profile};
use tokio::sync::{Mutex, OnceCell};

use crate::Options;
use crate::errors::to_datafusion;
use crate::runtime::RuntimeFilters;

/// Fewer rows than this are not worth a partition of their own.
const PARTITION_ROWS: u64 = 32 << 10;
/// What a value of no fixed width is taken to hold.
const GUESSED_WIDTH: usize = 32;

/// Its partitions take turns at one scan, so indexes are searched once and no partition runs dry while another has work.
#[derive(Clone)]
pub(crate) struct ScanExec {
    scan: Pushdown,
    properties: Arc<PlanProperties>,
    rows: Precision<usize>,
    /// Of the whole dataset. They can answer `min`, `max` and `count`, and let joins be estimated.
    columns: Arc<[ColumnStatistics]>,
    /// `None` if it takes no runtime filters.
    options: Option<Arc<Options>>,
    /// Filters that joins above complete once they have their build side.
    join_filters: Vec<Arc<dyn PhysicalExpr>>,
    started: Arc<OnceCell<Started>>,
}

struct Started {
    run: Run,
    filters: RuntimeFilters,
    batches: Mutex<BatchStream>,
}

fn as_dynamic(filter: &Arc<dyn PhysicalExpr>) -> Option<&DynamicFilterPhysicalExpr> {
    filter.downcast_ref()
}

fn column_statistics(facts: ColumnFacts) -> ColumnStatistics {
    let precision = if facts.extremes_occur { Precision::Exact } else { Precision::Inexact };
    let known = |value| ScalarValue::try_from_array(&value, 0).map_or(Precision::Absent, precision);
    let (min_value, max_value) = facts.extremes.map(|(min, max)| (known(min), known(max))).unwrap_or_default();
    let null_count = if facts.never_null { Precision::Exact(0) } else { Precision::Absent };
    ColumnStatistics { min_value, max_value, null_count, ..ColumnStatistics::new_unknown() }
}

impl ScanExec {
    pub fn new(
        scan: Pushdown,
        schema: SchemaRef,
        rows: u64,
        exact: bool,
        most_partitions: usize,
        options: Option<Arc<Options>>,
    ) -> Self {
        let columns = schema.fields().iter().map(|field| column_statistics(scan.column_facts(field.name()))).collect();
        let partitioning =
            Partitioning::UnknownPartitioning(((rows / PARTITION_ROWS) as usize).clamp(1, most_partitions.max(1)));
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        let rows = if exact { Precision::Exact(rows as usize) } else { Precision::Inexact(rows as usize) };
        // It waits for its jobs on Pilum's threads, and so yields to the runtime.
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Self { scan, properties, rows, columns, options, join_filters: Vec::new(), started: Arc::default() }
    }

    async fn start(&self) -> Result<Started> {
        let schema = self.schema();
        let mut filters = RuntimeFilters::default();
        for (filter, options) in self.join_filters.iter().filter_map(as_dynamic).zip(self.options.iter().cycle()) {
            filter.wait_complete().await;
            filters.add(&filter.current()?, &schema, options)?;
        }
        let run = self.scan.clone().and(filters.take_conditions()).start().await.map_err(to_datafusion)?;
        Ok(Started { batches: Mutex::new(run.stream()), run, filters })
    }

    async fn next_batch(&self) -> Result<Option<RecordBatch>> {
        tokio::task::coop::consume_budget().await;
        let started = self.started.get_or_try_init(|| self.start()).await?;
        started.batches.lock().await.try_next().await.map_err(to_datafusion)
    }

    /// What its scan has counted, which is nothing if no rows were ever asked of it.
    pub async fn profile(&self) -> pilum::Result<Profile> {
        let Some(started) = self.started.get() else { return self.scan.idle_profile().await };
        let mut profile = started.run.profile().await?;
        profile.runtime_filters = started.filters.applied();
        Ok(profile)
    }

    pub async fn explain(&self) -> pilum::Result<String> {
        self.scan.explain().await
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "PilumScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    /// A recursive query runs its plan again and again. Its joins then make no more filters, so none is waited for.
    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self { join_filters: Vec::new(), started: Arc::default(), ..Self::clone(&self) }))
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        self.join_filters.iter().apply_until_stop(visit)
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let schema = self.schema();
        let rows = match args.partition() {
            Some(_) => self.rows.to_inexact().map(|rows| rows / self.properties.partitioning.partition_count()),
            None => self.rows,
        };
        let width: usize =
            schema.fields().iter().map(|field| field.data_type().primitive_width().unwrap_or(GUESSED_WIDTH)).sum();
        let bytes = rows.to_inexact().map(|rows| rows.saturating_mul(width.max(1)));
        let exact = rows.is_exact() == Some(true) && self.scan.is_whole();
        let column_statistics =
            self.columns.iter().cloned().map(|column| if exact { column } else { column.to_inexact() });
        Ok(Arc::new(Statistics {
            num_rows: rows,
            total_byte_size: bytes,
            column_statistics: column_statistics.collect(),
        }))
    }

    /// Takes joins' filters, but promises nothing of them: the joins still compare the keys themselves.
    fn handle_child_pushdown_result(
        &self,
        _: FilterPushdownPhase,
        pushed: ChildPushdownResult,
        config: &ConfigOptions,
    ) -> Result<FilterPushdownPropagation<Arc<dyn ExecutionPlan>>> {
        let only_from_joins = !config.optimizer.enable_topk_dynamic_filter_pushdown
            && !config.optimizer.enable_aggregate_dynamic_filter_pushdown;
        let offered = pushed.parent_filters.iter().map(|offered| offered.filter.clone());
        let taken: Vec<_> = offered
            .filter(|filter| only_from_joins && self.options.is_some() && as_dynamic(filter).is_some())
            .collect();
        let outcome = FilterPushdownPropagation::all_unsupported(pushed);
        if taken.is_empty() {
            return Ok(outcome);
        }
        let join_filters = [self.join_filters.clone(), taken].concat();
        Ok(outcome.with_updated_node(Arc::new(Self {
            join_filters,
            rows: self.rows.to_inexact(),
            started: Arc::default(),
            ..self.clone()
        })))
    }

    fn execute(&self, _: usize, _: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let step = async |node: Self| Ok(node.next_batch().await?.map(|batch| (batch, node)));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), futures::stream::try_unfold(self.clone(), step))))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}, rows={}", self.name(), self.scan.uri(), self.rows)?;
        for filter in &self.join_filters {
            let mut keys = Vec::from_iter(
                filter.children().into_iter().flat_map(collect_columns).map(|column| column.name().to_owned()),
            );
            keys.sort_unstable();
            write!(f, ", runtime_filter=[{}]", keys.join(", "))?;
        }
        Ok(())
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}
