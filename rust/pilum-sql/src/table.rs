use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use pilum::pushdown::Pushdown;
use pilum::{ColumnOrdering, Dataset};

use crate::Options;
use crate::errors::to_datafusion;
use crate::scan::ScanExec;

/// One version of a dataset as a DataFusion table.
///
/// Projections, filters and limits are pushed down in any session, and a pushed filter has Pilum's meaning. Runtime
/// filters and ordered scans need a session from [`session_builder`](crate::session_builder).
#[derive(Debug, Clone)]
pub struct DatasetTable {
    dataset: Dataset,
    /// If a scan is to give only the first so many rows in an order.
    top: Option<(Vec<ColumnOrdering>, usize)>,
}

impl DatasetTable {
    /// The table of the version that `dataset` is on.
    pub fn new(dataset: Dataset) -> Self {
        Self { dataset, top: None }
    }

    pub(crate) fn num_rows(&self) -> u64 {
        self.dataset.num_rows()
    }

    /// The table of which a scan gives the first `rows` in `order` of those that pass its filters.
    pub(crate) fn top(&self, order: Vec<ColumnOrdering>, rows: usize) -> Option<Self> {
        self.top.is_none().then(|| Self { dataset: self.dataset.clone(), top: Some((order, rows)) })
    }

    pub(crate) fn pushdown(
        &self,
        columns: Vec<String>,
        filters: &[Expr],
        batch_size: usize,
        limit: Option<usize>,
    ) -> Pushdown {
        let (order, rows) = self.top.clone().unzip();
        let scan = Pushdown::new(&self.dataset, columns, batch_size, rows.or(limit));
        scan.and(filters.iter().cloned()).order_by(order.unwrap_or_default())
    }
}

#[async_trait]
impl TableProvider for DatasetTable {
    fn schema(&self) -> SchemaRef {
        self.dataset.schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let support = |filter: &&Expr| match Pushdown::accepts(&self.dataset, filter) {
            true => TableProviderFilterPushDown::Exact,
            false => TableProviderFilterPushDown::Unsupported,
        };
        Ok(filters.iter().map(support).collect())
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, config) = (self.dataset.schema(), state.config());
        let schema = projection.map_or(Ok(schema.clone()), |columns| schema.project(columns).map(Arc::new))?;
        let columns = schema.fields().iter().map(|field| field.name().clone()).collect();
        let scan = self.pushdown(columns, filters, config.batch_size(), limit);
        let rows = scan.estimate_rows().await.map_err(to_datafusion)?;
        // A filter applied under a limit would change which rows the limit takes.
        let options = config.get_extension::<Options>().filter(|_| limit.is_none() && self.top.is_none());
        Ok(Arc::new(ScanExec::new(scan, schema, rows, filters.is_empty(), config.target_partitions(), options)))
    }
}
