//! The public builder of queries.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pilum_core::{Budget, Error, Result, RowRanges};
use pilum_planner::{IndexUse, Param};

use super::request::Scope;
use super::{
    BatchStream, ColumnOrdering, Fusion, Nearest, Plan, Profile, Requested, Scan, Shuffle, TextQuery, collect, get,
    report, shuffle, take,
};
use crate::snapshot::OpenSnapshot;

/// A query on one version of a dataset. It can be run any number of times, and is validated when it is.
#[derive(Clone)]
#[must_use = "a scanner does nothing until it is run"]
pub struct Scanner {
    pub(crate) scan: Scan,
}

impl Scanner {
    pub(crate) fn new(snapshot: &Arc<OpenSnapshot>) -> Self {
        Self { scan: Scan::new(snapshot) }
    }

    fn with(mut self, edit: impl FnOnce(&mut Scan)) -> Self {
        edit(&mut self.scan);
        self
    }

    /// Returns these columns. A name may be a struct's field, as in `address.city`.
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|scan| scan.returned.columns = Requested::Named(names.into_iter().map(Into::into).collect()))
    }

    /// Returns a column for each name, computed by its SQL expression.
    pub fn project(self, columns: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        let columns = columns.into_iter().map(|(name, sql)| (name.into(), sql.into())).collect();
        self.with(|scan| scan.returned.columns = Requested::Computed(columns))
    }

    /// Returns only the rows for which this SQL condition is true.
    pub fn filter(self, sql: &str) -> Self {
        Self { scan: self.scan.filtered(sql) }
    }

    /// Gives the placeholder `$name` a value.
    pub fn param(mut self, name: &str, value: impl Into<Param>) -> Self {
        Arc::make_mut(&mut self.scan.params).insert(name.into(), value.into());
        self
    }

    /// Returns the rows in the order of these scalar columns, which is that of filters. Equal rows stay in dataset order.
    ///
    /// A limit and an offset then count in that order. With a limit, a btree that has the first column in order spares
    /// reading the other rows. Past the [memory limit](crate::set_memory_limit), the sort spills to disk.
    pub fn order_by(self, columns: impl IntoIterator<Item = impl Into<ColumnOrdering>>) -> Self {
        self.with(|scan| scan.order = columns.into_iter().map(Into::into).collect())
    }

    /// Returns at most this many of the rows that pass.
    pub fn limit(self, rows: u64) -> Self {
        self.with(|scan| scan.window.limit = Some(rows))
    }

    /// Passes over this many of the rows that pass.
    pub fn offset(self, rows: u64) -> Self {
        self.with(|scan| scan.window.offset = rows)
    }

    /// Reads only the rows at these positions, counted before the filter.
    pub fn row_ranges(self, positions: RowRanges) -> Self {
        self.with(|scan| scan.positions = Some(positions))
    }

    /// Reads only the fragments with these ids, in dataset order. Positions then count only their rows.
    pub fn fragments(self, ids: impl IntoIterator<Item = u32>) -> Self {
        self.with(|scan| scan.scope = Scope::Ids(ids.into_iter().collect()))
    }

    /// Returns batches of at most this many rows.
    pub fn batch_size(self, rows: usize) -> Self {
        self.with(|scan| scan.returned.batch_size = Some(rows))
    }

    /// Adds the column `_rowaddr`: the fragment's id in the high 32 bits, and the offset in it in the low.
    pub fn with_row_address(self, wanted: bool) -> Self {
        self.with(|scan| scan.returned.with_row_address = wanted)
    }

    /// Adds the column `_rowid`. A row's id is its address, so an update or a compaction gives it another.
    pub fn with_row_id(self, wanted: bool) -> Self {
        self.with(|scan| scan.returned.with_row_id = wanted)
    }

    /// Returns the rows whose vectors are nearest, nearest first, with the column `_distance` after the others.
    ///
    /// A limit and an offset then count among the neighbours of each query.
    pub fn nearest(self, nearest: Nearest) -> Self {
        self.with(|scan| scan.ranking.nearest = Some(Arc::new(nearest)))
    }

    /// Returns the rows that match a text query, best first by BM25, with the column `_score` after the others.
    ///
    /// With [`Self::nearest`] too, the search is hybrid. The best `k` rows of each side are [fused](Self::fusion), and
    /// come with `_score`, `_distance` and `_relevance_score`.
    pub fn full_text_query(self, query: impl Into<TextQuery>) -> Self {
        self.with(|scan| scan.ranking.text = Some(Arc::new(query.into())))
    }

    /// Says how a hybrid search joins its two lists.
    pub fn fusion(self, fusion: Fusion) -> Self {
        self.with(|scan| scan.ranking.fusion = Some(fusion))
    }

    /// Says whether a search seeks the best among the rows that pass the filter, as it does by default, or filters afterwards.
    pub fn prefilter(self, prefilter: bool) -> Self {
        self.with(|scan| scan.ranking.postfilter = !prefilter)
    }

    /// Says when indexes are searched. No setting changes the result.
    pub fn use_scalar_index(self, index_use: IndexUse) -> Self {
        self.with(|scan| scan.skipping.index_use = index_use)
    }

    /// Leaves out the indexes with these names.
    pub fn ignored_scalar_indices(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with(|scan| scan.skipping.ignored_indices = names.into_iter().map(Into::into).collect())
    }

    /// Says whether statistics prune fragments, row groups and pages. They do by default.
    pub fn use_stats(self, use_stats: bool) -> Self {
        self.with(|scan| scan.skipping.use_stats = use_stats)
    }

    /// Says whether statistics prune for box predicates. They do by default, unless [`Self::use_stats`] is off.
    pub fn use_spatial_stats(self, use_spatial_stats: bool) -> Self {
        self.with(|scan| scan.skipping.use_spatial_stats = use_spatial_stats)
    }

    /// Holds the query to a budget. This is for `pilum-server`, and may change in any release.
    #[doc(hidden)]
    pub fn budget(self, budget: Budget) -> Self {
        self.with(|scan| scan.budget = budget)
    }

    /// Validates the query, and gives the columns of its result. This does no I/O.
    pub fn schema(&self) -> Result<SchemaRef> {
        self.scan.schema()
    }

    /// Runs the query, reading a little ahead of the consumer. Returns the schema too, since there may be no batch.
    pub async fn to_stream(&self) -> Result<(SchemaRef, BatchStream)> {
        let plan = Plan::new(&self.scan).await?;
        Ok((plan.schema().clone(), plan.stream()))
    }

    /// Streams each row that passes once, in a random order and in batches of `batch_size` rows. It reads ahead.
    ///
    /// The order depends only on `shuffle` and on how many rows pass. The scanner must have no order, search, limit,
    /// offset or row ranges.
    pub async fn shuffled(&self, shuffle: Shuffle, batch_size: usize) -> Result<BatchStream> {
        self.scan.check_only_filters("a shuffle")?;
        shuffle::stream(&self.scan, shuffle, batch_size).await
    }

    /// Runs the query into memory. There is always at least one batch.
    pub async fn to_batches(&self) -> Result<Vec<RecordBatch>> {
        let (schema, stream) = self.to_stream().await?;
        collect(schema, stream).await
    }

    /// The query's columns of the rows at `positions`, in that order and with repeats.
    ///
    /// The scanner must have no filter, order, limit, offset, row ranges or a search.
    pub async fn take(&self, positions: &[u64]) -> Result<Vec<RecordBatch>> {
        self.check_only_columns("take")?;
        take::take(&self.scan, positions).await
    }

    /// The query's columns of the row with each of these [primary keys](crate::Dataset::set_primary_key), in that order
    /// and with repeats. A key that no row has gives a row of nulls.
    ///
    /// A key of several columns is a tuple or a `Vec`. The scanner must be as for [`Self::take`].
    pub async fn get(&self, keys: impl IntoIterator<Item = impl Into<Param>>) -> Result<Vec<RecordBatch>> {
        let keys = Vec::from_iter(keys.into_iter().map(Into::into));
        self.check_only_columns("get")?;
        get::get(&self.scan, &keys).await
    }

    fn check_only_columns(&self, call: &str) -> Result<()> {
        if self.scan.narrows_rows() {
            return Err(Error::invalid(format!(
                "{call} cannot be combined with a filter, an order, a limit, an offset, row ranges or a search"
            )));
        }
        Ok(())
    }

    /// How many rows the query returns. It reads only what the filter needs.
    pub async fn count_rows(&self) -> Result<u64> {
        Plan::count(&self.scan).await
    }

    /// For each predicate: the indexes that cover it, the one chosen, and why each other was passed over.
    pub async fn explain_plan(&self) -> Result<String> {
        report::explain(&self.scan).await
    }

    /// Runs the query, and returns what was counted meanwhile.
    pub async fn profile(&self) -> Result<Profile> {
        report::profile(&self.scan).await
    }
}

impl std::fmt::Debug for Scanner {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (uri, version) = (self.scan.snapshot.table.root().uri(), self.scan.snapshot.version());
        f.debug_struct("Scanner").field("uri", &uri).field("version", &version).finish_non_exhaustive()
    }
}
