//! One run of a scan: validated, with its fragments found and its indexes searched.

use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pilum_core::store::Counters;
use pilum_core::{Budget, Result, RowRanges};
use pilum_planner::Filter;
use pilum_table::{Entry, Fragment, Tree};

use super::order::{self, Order};
use super::output::Output;
use super::rank::Rank;
use super::request::{Scope, Skipping, Window};
use super::search::{self, Decision, Searched};
use super::select::Selector;
use super::stored::StoredColumns;
use super::{Addresses, BatchStream, Scan, execute, row_count, walk};
use crate::snapshot::OpenSnapshot;

pub(super) struct Plan {
    pub snapshot: Arc<OpenSnapshot>,
    pub input: Input,
    pub filter: Filter,
    pub skipping: Skipping,
    /// What indexes found.
    pub searched: Vec<Searched>,
    /// If pruning showed that a scan costs less than any index, the selector that did it. The scan resumes from there.
    pub priced: Mutex<Option<Selector>>,
    /// A plan with an order or a rank searches no index itself. It runs as further plans that have neither.
    pub order: Option<Order>,
    pub rank: Option<Arc<Rank>>,
    pub window: Window,
    pub output: Arc<Output>,
    pub batch_size: usize,
    pub counters: Arc<Counters>,
}

/// The rows that a plan considers.
#[derive(Clone)]
pub(super) struct Input {
    /// The fragments to visit, if not the snapshot's.
    fragments: Option<Tree<Fragment>>,
    /// Which of their live rows; all, if `None`.
    pub positions: Option<RowRanges>,
    /// If set, the rows to consider in each fragment, instead of its live rows.
    pub at: Option<Arc<Addresses>>,
    /// How many rows the plan considers.
    pub rows: u64,
}

impl Input {
    async fn of(scan: &Scan) -> Result<Self> {
        let (fragments, at) = match &scan.scope {
            Scope::All => (None, None),
            Scope::Ids(ids) => {
                let found = Box::pin(scan.snapshot.unless_removed(scan.snapshot.required_fragments(ids))).await?;
                (Some(Tree::from_iter(found)), None)
            }
            Scope::Fragments(fragments) => (Some(fragments.iter().cloned().collect()), None),
            Scope::At(at) => (Some(at.iter().map(|(fragment, _)| fragment.clone()).collect()), Some(at.clone())),
        };
        let rows = match (&at, &fragments) {
            (Some(at), _) => row_count(at),
            (_, Some(fragments)) => fragments.entries().iter().map(Entry::live_rows).sum(),
            _ => scan.snapshot.totals.live_rows,
        };
        scan.check_positions(rows)?;
        let positions = scan.positions.clone();
        Ok(Self { fragments, at, rows: positions.as_ref().map_or(rows, RowRanges::row_count), positions })
    }

    /// The live rows of `snapshot`.
    pub fn whole(snapshot: &OpenSnapshot) -> Self {
        Self { fragments: None, positions: None, at: None, rows: snapshot.totals.live_rows }
    }

    pub fn is_whole(&self) -> bool {
        self.fragments.is_none() && self.positions.is_none()
    }

    /// Just these rows.
    pub fn at(rows: Addresses) -> Self {
        let fragments = Some(rows.iter().map(|(fragment, _)| fragment.clone()).collect());
        Self { fragments, positions: None, rows: row_count(&rows), at: Some(Arc::new(rows)) }
    }

    /// Keeps only the rows that are in `window`.
    fn cut_to(&mut self, window: Window) {
        let all = self.positions.take().unwrap_or((0..self.rows).into());
        let kept = all.at_positions(&(window.offset..window.end().unwrap_or(u64::MAX)).into());
        self.rows = kept.row_count();
        self.positions = Some(kept);
    }
}

impl Plan {
    /// Validates the scan and searches the indexes that it chooses.
    pub async fn new(scan: &Scan) -> Result<Arc<Self>> {
        let plan = Self::unsearched(scan).await?;
        if plan.order.is_some() || plan.rank.is_some() { Ok(Arc::new(plan)) } else { plan.search().await }
    }

    /// Validates the scan, but searches no index yet. Every mistake in the request is reported here.
    pub async fn unsearched(scan: &Scan) -> Result<Self> {
        let (filter, output) = scan.validate()?;
        let rank = Rank::of(scan, &output)?;
        let order = Order::of(scan)?;
        let mut input = Input::of(scan).await?;

        // Without a filter, an order or a ranking, a limit and an offset are just a range of positions.
        let mut window = scan.window;
        let is_positional = matches!(filter, Filter::Constant(true)) && order.is_none() && rank.is_none();
        if is_positional && window != Window::default() {
            input.cut_to(std::mem::take(&mut window));
        }

        Ok(Self {
            snapshot: scan.snapshot.clone(),
            input,
            filter,
            skipping: scan.skipping.clone(),
            searched: Vec::new(),
            priced: Mutex::default(),
            order,
            rank,
            window,
            output: Arc::new(output),
            batch_size: scan.returned.batch_size.unwrap_or(usize::MAX),
            counters: Arc::new(Counters::within(scan.budget.clone())),
        })
    }

    /// A plan for a part of the same query: other columns of the rows that pass another filter, in dataset order.
    pub fn part(&self, filter: Filter, output: Arc<Output>) -> Self {
        Self {
            snapshot: self.snapshot.clone(),
            input: self.input.clone(),
            filter,
            skipping: self.skipping.clone(),
            searched: Vec::new(),
            priced: Mutex::default(),
            order: None,
            rank: None,
            window: Window::default(),
            output,
            batch_size: usize::MAX,
            counters: self.counters.clone(),
        }
    }

    /// Chooses indexes, and searches them.
    pub async fn search(mut self) -> Result<Arc<Self>> {
        if !self.snapshot.open_indexes.is_empty() && !matches!(self.filter, Filter::Constant(_)) {
            let searched = async { search::search(&self, search::decide(&self).await?).await };
            let both = async { futures::try_join!(searched, walk::fetch_branches(&self)) };
            (self.searched, ()) = self.snapshot.unless_removed(both).await?;
        }
        Ok(Arc::new(self))
    }

    /// As [`Self::search`], where the choice has been made.
    pub async fn search_as(mut self, decision: Decision) -> Result<Arc<Self>> {
        self.searched = search::search(&self, decision).await?;
        Ok(Arc::new(self))
    }

    /// The fragments to visit.
    pub fn fragments(&self) -> &Tree<Fragment> {
        self.input.fragments.as_ref().unwrap_or(&self.snapshot.fragments)
    }

    /// The top level of [`Self::fragments`]. Each entry is a fragment, or a list of them.
    pub fn entries(&self) -> &[Entry<Fragment>] {
        self.fragments().entries()
    }

    /// The columns that an index gave for all the rows of `fragment` that may pass.
    pub fn stored_columns(&self, fragment: &Fragment) -> Option<StoredColumns> {
        self.searched.iter().find_map(|searched| searched.stored_in(self, fragment))
    }

    /// The positions in the table of the indexes that it has used so far.
    pub fn indexes_used(&self) -> Vec<usize> {
        self.searched
            .iter()
            .map(|searched| searched.index)
            .chain(self.order.iter().flat_map(Order::indexes_used))
            .chain(self.rank.iter().flat_map(|rank| rank.indexes_used()))
            .collect()
    }

    pub fn schema(&self) -> &SchemaRef {
        self.rank.as_ref().map_or(&self.output.schema, |rank| &rank.schema)
    }

    pub fn budget(&self) -> &Budget {
        self.counters.budget()
    }

    /// The result.
    pub fn stream(self: &Arc<Self>) -> BatchStream {
        match &self.rank {
            Some(rank) => rank.clone().stream(self.clone()),
            None if self.order.is_some() => order::stream(self.clone()),
            None => execute::stream(self.clone(), true),
        }
    }

    /// The result with plain types, to be put in another order and then [finished](Self::finish).
    pub fn plain_stream(self: &Arc<Self>) -> BatchStream {
        execute::stream(self.clone(), false)
    }

    /// Adds a batch that was read to `out`, with the declared types.
    pub fn finish(&self, batch: RecordBatch, out: &mut Vec<RecordBatch>) -> Result<()> {
        self.output.finish(batch, out)
    }

    /// How many rows `scan` returns.
    pub async fn count(scan: &Scan) -> Result<u64> {
        let output = Arc::new(Output::plain(scan.snapshot.schema.fields(), &[], false));
        let plan = Self { output, order: None, batch_size: usize::MAX, ..Self::unsearched(scan).await? };
        if let Some(rank) = plan.rank.clone() {
            return rank.count(&Arc::new(plan)).await;
        }
        let settled = match plan.filter {
            Filter::Constant(passes) => Some(if passes { plan.input.rows } else { 0 }),
            _ => plan.snapshot.unless_removed(search::count(&plan)).await?,
        };
        match settled {
            Some(rows) => Ok(rows.min(plan.window.end().unwrap_or(u64::MAX)).saturating_sub(plan.window.offset)),
            None => super::count(plan.search().await?.stream()).await,
        }
    }
}
