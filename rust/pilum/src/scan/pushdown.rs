//! Scans whose filter is a DataFusion expression. This is for `pilum-sql`, and may change in any release.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion_expr::Expr;
use pilum_core::value::{Bounds, Extent, value_of};
use pilum_core::{Result, RowRanges};
use pilum_planner::Filter;

use super::order::Order;
use super::request::Window;
use super::{BatchStream, ColumnOrdering, Condition, Plan, Profile, Requested, Scan, report, search};
pub use super::{collect, count};
use crate::Dataset;

/// Where no index can tell how many rows pass, the filter is tried on this many evenly spaced runs of rows.
const SAMPLE_RUNS: u64 = 8;
const SAMPLE_RUN_ROWS: u64 = 128;

/// A scan with further conditions.
#[derive(Clone)]
pub struct Pushdown(Scan);

/// What the manifest tells of one column.
#[derive(Default)]
pub struct ColumnFacts {
    /// A lower and an upper bound, each as an array of one.
    pub extremes: Option<(ArrayRef, ArrayRef)>,
    /// Whether both occur, unless rows are deleted.
    pub extremes_occur: bool,
    /// Whether it is known to have no null.
    pub never_null: bool,
}

/// A scan that has searched its indexes.
pub struct Run(Arc<Plan>);

impl Pushdown {
    /// A scan of `columns` of `dataset` with no condition yet, which ends at any `limit`.
    pub fn new(dataset: &Dataset, columns: Vec<String>, batch_size: usize, limit: Option<usize>) -> Self {
        let mut scan = Scan::new(&dataset.snapshot).returning(Requested::Named(columns));
        scan.returned.batch_size = Some(batch_size);
        scan.window.limit = limit.map(|rows| rows as u64);
        Self(scan)
    }

    /// Whether a scan of `dataset` can evaluate `condition`, which names its top-level columns.
    pub fn accepts(dataset: &Dataset, condition: &Expr) -> bool {
        !condition.is_volatile() && dataset.snapshot.planner.conditions(vec![condition.clone()]).is_ok()
    }

    /// The same scan, of only the rows that pass `conditions` too.
    pub fn and(mut self, conditions: impl IntoIterator<Item = Expr>) -> Self {
        for condition in conditions {
            match &mut self.0.filter {
                Condition::Pushed(all) => all.push(condition),
                none => *none = Condition::Pushed(vec![condition]),
            }
        }
        self
    }

    /// The same scan, in this order.
    pub fn order_by(mut self, order: Vec<ColumnOrdering>) -> Self {
        self.0.order = order;
        self
    }

    /// Whether an index has the first column of its order in that order.
    pub fn has_cursor(&self) -> Result<bool> {
        let snapshot = &self.0.snapshot;
        let (filter, _) = self.0.validate()?;
        let first = Order::of(&self.0)?.map(|order| order.first());
        Ok(first.and_then(|column| snapshot.index_table.ordered_runs(&filter, column, &[])).is_some())
    }

    /// The dataset's path.
    pub fn uri(&self) -> &str {
        self.0.snapshot.table.root().uri()
    }

    /// How many rows it returns: exactly if it has no condition, and otherwise by its indexes or by a sample.
    pub async fn estimate_rows(&self) -> Result<u64> {
        let plan = Plan::unsearched(&self.0).await?;
        let total = plan.input.rows;
        let by_index = match plan.filter {
            Filter::Constant(passes) => Some(if passes { total } else { 0 }),
            _ => search::decide(&plan).await?.estimated_rows,
        };

        // The sample cannot tell a count below this from zero.
        let resolution = total / (SAMPLE_RUNS * SAMPLE_RUN_ROWS);
        let rows = match by_index {
            Some(rows) if rows <= resolution || plan.filter.conjuncts().len() <= 1 => rows,
            _ => {
                let spacing = total / SAMPLE_RUNS;
                let starts = (0..SAMPLE_RUNS).map(|run| spacing * run + spacing / 2);
                let sample: RowRanges = starts.map(|start| start..(start + SAMPLE_RUN_ROWS).min(total)).collect();
                let tried = sample.row_count();
                let sampled = Scan { window: Window::default(), positions: Some(sample), ..self.0.clone() };

                // A value that makes the filter fail is the scan's to report, if the scan ever meets it.
                let passed = Plan::count(&sampled).await.unwrap_or(tried);
                (total * (2 * passed + 1) / (2 * tried + 1)).min(by_index.unwrap_or(u64::MAX))
            }
        };
        Ok(rows.min(plan.window.limit.unwrap_or(u64::MAX)))
    }

    /// Whether it returns every row that the dataset's files hold.
    pub fn is_whole(&self) -> bool {
        let totals = self.0.snapshot.totals;
        totals.live_rows == totals.rows && !self.0.narrows_rows()
    }

    /// What is known of a top-level column in the whole dataset.
    pub fn column_facts(&self, name: &str) -> ColumnFacts {
        let schema = &self.0.snapshot.schema;
        let entries = self.0.snapshot.fragments.entries();
        let Some(column) = schema.fields().child(None, name) else { return ColumnFacts::default() };
        let each = entries.iter().map(|entry| entry.bounds(schema.ids()[column]));
        let bounds = each.fold(Bounds::EMPTY, |all, one| all.merge(one.unwrap_or(&Bounds::UNKNOWN)));
        let data_type = schema.fields()[column].declared.data_type();

        // Bounds of text may be shortened, and those of floats leave out NaN and the sign of zero.
        let extremes = match &bounds.extent {
            Extent::Between(min, max) if !data_type.is_floating() => {
                value_of(min, data_type).zip(value_of(max, data_type))
            }
            _ => None,
        };
        // Some writers count a null as false.
        let extremes_occur =
            *data_type != DataType::Boolean && entries.iter().all(|entry| entry.has_exact_bounds(schema.ids()[column]));
        ColumnFacts { extremes, extremes_occur, never_null: !bounds.maybe_null }
    }

    /// Validates the scan, and searches the indexes that it chooses.
    pub async fn start(&self) -> Result<Run> {
        Plan::new(&self.0).await.map(Run)
    }

    /// As [`Scanner::explain_plan`](crate::Scanner::explain_plan).
    pub async fn explain(&self) -> Result<String> {
        report::explain(&self.0).await
    }

    /// The profile of a scan that was never started.
    pub async fn idle_profile(&self) -> Result<Profile> {
        report::counted(&Plan::unsearched(&self.0).await?).await
    }
}

impl Run {
    /// The result.
    pub fn stream(&self) -> BatchStream {
        self.0.stream()
    }

    /// What has been counted so far, but for the rows.
    pub async fn profile(&self) -> Result<Profile> {
        report::counted(&self.0).await
    }
}
