//! What one scan is asked for, in the parts that its steps need.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt};
use pilum_core::{Budget, Error, Result, RowRanges};
use pilum_planner::{Filter, IndexUse, Params};
use pilum_table::{Fragment, FragmentIds};

use super::order::{ColumnOrdering, Order};
use super::output::{Output, Requested};
use super::rank::{Rank, Ranking};
use super::{Addresses, BatchStream, Plan, Possible, matches, select};
use crate::snapshot::OpenSnapshot;

/// A scan of one snapshot, not yet validated.
#[derive(Clone)]
pub(crate) struct Scan {
    pub snapshot: Arc<OpenSnapshot>,
    pub(super) scope: Scope,
    /// Which of the live rows of its scope to consider; all, if `None`.
    pub(super) positions: Option<RowRanges>,
    pub filter: Condition,
    pub params: Arc<Params>,
    pub(super) skipping: Skipping,
    pub(super) order: Vec<ColumnOrdering>,
    pub(super) ranking: Ranking,
    pub(super) window: Window,
    pub returned: Returned,
    pub budget: Budget,
}

/// The rows that a scan ranges over.
#[derive(Clone)]
pub(super) enum Scope {
    /// The live rows of the snapshot.
    All,
    /// The live rows of those of its fragments that have these ids.
    Ids(FragmentIds),
    /// The live rows of these fragments.
    Fragments(Arc<[Arc<Fragment>]>),
    /// These rows, live or not.
    At(Arc<Addresses>),
}

/// A filter as it was given.
#[derive(Clone)]
pub(crate) enum Condition {
    None,
    Sql(Arc<str>),
    /// Conjuncts from DataFusion.
    Pushed(Vec<datafusion_expr::Expr>),
    /// One that needs no planning.
    Normalised(Filter),
}

/// What may be used to pass over rows without reading them. None of it changes the result.
#[derive(Clone)]
pub(super) struct Skipping {
    pub index_use: IndexUse,
    pub ignored_indices: Vec<String>,
    pub use_stats: bool,
    pub use_spatial_stats: bool,
    /// Whether files are opened to tell what a scan would cost, before an index is preferred to it.
    pub prices_by_stats: bool,
}

/// Which of the rows that pass are returned.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Window {
    pub offset: u64,
    pub limit: Option<u64>,
}

/// The form of the result.
#[derive(Clone, Default)]
pub(crate) struct Returned {
    pub columns: Requested,
    pub with_row_id: bool,
    pub with_row_address: bool,
    pub batch_size: Option<usize>,
}

impl Window {
    /// How many rows must pass for it to be full, if it has an end.
    pub fn end(self) -> Option<u64> {
        self.limit.map(|limit| limit.saturating_add(self.offset))
    }
}

impl Scan {
    /// A scan of every row and column.
    pub fn new(snapshot: &Arc<OpenSnapshot>) -> Self {
        Self {
            snapshot: snapshot.clone(),
            scope: Scope::All,
            positions: None,
            filter: Condition::None,
            params: Arc::default(),
            skipping: Skipping {
                index_use: IndexUse::default(),
                ignored_indices: Vec::new(),
                use_stats: true,
                use_spatial_stats: true,
                prices_by_stats: true,
            },
            order: Vec::new(),
            ranking: Ranking::default(),
            window: Window::default(),
            returned: Returned::default(),
            budget: Budget::default(),
        }
    }

    pub fn returning(mut self, columns: Requested) -> Self {
        self.returned.columns = columns;
        self
    }

    /// Returns these columns, with their plain types.
    pub fn plain_columns(self, columns: &[usize]) -> Self {
        self.returning(Requested::Plain(columns.into()))
    }

    /// Returns only the rows for which this SQL condition is true.
    pub fn filtered(self, sql: &str) -> Self {
        Self { filter: Condition::Sql(sql.into()), ..self }
    }

    pub fn passing(self, filter: Filter) -> Self {
        Self { filter: Condition::Normalised(filter), ..self }
    }

    pub fn with_params(self, params: &Params) -> Self {
        Self { params: Arc::new(params.clone()), ..self }
    }

    /// Reads only the live rows of these fragments, in this order.
    pub fn within(self, fragments: &[Arc<Fragment>]) -> Self {
        Self { scope: Scope::Fragments(fragments.into()), ..self }
    }

    /// Reads only these rows.
    pub fn at(self, addresses: Addresses) -> Self {
        Self { scope: Scope::At(Arc::new(addresses)), positions: None, ..self }
    }

    /// Reads all rows of these fragments, deleted ones included, as an index is built from them.
    pub fn at_all_rows_of(self, fragments: &[Arc<Fragment>]) -> Self {
        self.at(fragments.iter().map(|fragment| (fragment.clone(), (0..fragment.rows).into())).collect())
    }

    pub(super) fn has_filter(&self) -> bool {
        !matches!(self.filter, Condition::None)
    }

    pub(super) fn narrows_rows(&self) -> bool {
        self.has_filter() || self.needs_all_rows()
    }

    /// Whether its result depends on more than each row by itself.
    fn needs_all_rows(&self) -> bool {
        let is_arranged = !self.order.is_empty() || self.ranking.is_asked_for();
        is_arranged || self.window != Window::default() || self.positions.is_some()
    }

    /// Fails unless it only filters rows, as the `work` needs.
    pub(super) fn check_only_filters(&self, work: &str) -> Result<()> {
        if self.needs_all_rows() {
            return Err(Error::invalid(format!("{work} takes no order, limit, offset, row ranges or search")));
        }
        Ok(())
    }

    /// Finds each fault that can be found without I/O.
    pub(super) fn validate(&self) -> Result<(Filter, Output)> {
        let planner = &self.snapshot.planner;
        let filter = match &self.filter {
            Condition::None => Filter::Constant(true),
            Condition::Sql(text) => self.budget.enter(|| planner.filter(text, &self.params))?,
            Condition::Pushed(conditions) => planner.conditions(conditions.clone())?,
            Condition::Normalised(filter) => filter.clone(),
        };
        self.skipping.ignored_indices.iter().try_for_each(|name| self.snapshot.index(name).map(drop))?;
        if self.returned.batch_size == Some(0) {
            return Err(Error::invalid("batch_size must be at least 1"));
        }
        if let Scope::Ids(ids) = &self.scope {
            self.snapshot.check_possible(ids)?;
        }
        self.check_positions(self.snapshot.totals.live_rows)?;
        Ok((filter, Output::new(self)?))
    }

    /// Fails if a position lies past the `rows` of its scope.
    pub(super) fn check_positions(&self, rows: u64) -> Result<()> {
        match self.positions.as_ref().map(|positions| positions.span().end) {
            Some(end) if end > rows => Err(Error::OutOfRange { position: end - 1, rows }),
            _ => Ok(()),
        }
    }

    /// Validates the scan, and gives the columns of its result.
    pub fn schema(&self) -> Result<SchemaRef> {
        Order::of(self)?;
        let (_, output) = self.validate()?;
        Ok(Rank::of(self, &output)?.map_or(output.schema, |rank| rank.schema.clone()))
    }

    /// How many rows it returns.
    pub async fn count(&self) -> Result<u64> {
        Plan::count(self).await
    }

    /// Where the rows that pass the filter are.
    pub async fn matches(self) -> Result<Addresses> {
        matches::find(&Plan::new(&self.plain_columns(&[])).await?).await
    }

    /// The rows that may pass, as far as can be told without opening a data file.
    pub async fn possible_rows(&self) -> Result<Vec<Possible>> {
        self.check_only_filters("a scan in splits")?;
        let mut plan = Plan::unsearched(self).await?;
        // Tasks take no values from a covering index, and to price a scan by its statistics would open files.
        plan.output = Arc::new(Output::plain(self.snapshot.schema.fields(), &[], false));
        plan.skipping.prices_by_stats = false;
        self.snapshot.unless_removed(select::possible_rows(&*plan.search().await?)).await
    }

    /// The batches, with the scan planned when the first is asked for.
    pub fn into_stream(self) -> BatchStream {
        futures::stream::once(async move { Plan::new(&self).await.map(|plan| plan.stream()) }).try_flatten().boxed()
    }
}
