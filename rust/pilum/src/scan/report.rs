//! What a query would do, and what it did.

use std::fmt::Write;

use pilum_core::Result;
use pilum_core::store::Counters;

use super::{Plan, Scanner, search};
use crate::fragment::OpenFragment;

/// What was counted during one run of a query. What the cache served is not in the bytes or the requests.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Profile {
    /// The rows returned.
    pub rows: u64,
    /// The names of the indexes that were searched.
    pub indexes_used: Vec<String>,
    /// The bytes asked of storage from Parquet files and their page maps.
    pub data_bytes_read: u64,
    /// The bytes asked of storage from indexes.
    pub index_bytes_read: u64,
    /// The reads asked of storage.
    pub requests: u64,
    /// The data pages that the sparse path decoded.
    pub sparse_pages: u64,
    /// The data pages that the dense path decoded.
    pub dense_pages: u64,
    /// The row groups of which any page was read.
    pub row_groups_read: u64,
    /// The row groups in the dataset.
    pub row_groups_total: u64,
    /// The kinds of filter from joins that were applied: `min_max`, `in` or `bloom`.
    pub runtime_filters: Vec<String>,
}

/// Adds the profile of another scan of the same query.
impl std::ops::AddAssign for Profile {
    fn add_assign(&mut self, other: Self) {
        self.rows += other.rows;
        self.data_bytes_read += other.data_bytes_read;
        self.index_bytes_read += other.index_bytes_read;
        self.requests += other.requests;
        self.sparse_pages += other.sparse_pages;
        self.dense_pages += other.dense_pages;
        self.row_groups_read += other.row_groups_read;
        self.row_groups_total += other.row_groups_total;
        for (names, more) in
            [(&mut self.indexes_used, other.indexes_used), (&mut self.runtime_filters, other.runtime_filters)]
        {
            names.extend(Vec::from_iter(more.into_iter().filter(|name| !names.contains(name))));
        }
    }
}

pub(super) async fn profile(scanner: &Scanner) -> Result<Profile> {
    if let Some(search) = scanner.search()? {
        let outcome = search.run(scanner).await?;
        let mut profile = counted(&outcome.filter).await?;
        profile.rows = outcome.batches.iter().map(|batch| batch.num_rows() as u64).sum();
        profile.indexes_used.extend(outcome.index);
        return Ok(profile);
    }
    let plan = Plan::new(scanner).await?;
    let rows = super::count(plan.stream()).await?;
    Ok(Profile { rows, ..counted(&plan).await? })
}

/// What `plan` has counted so far, but for its rows.
pub(super) async fn counted(plan: &Plan) -> Result<Profile> {
    let (version, counts) = (&plan.version, plan.counters.get());
    let mut indexes_used: Vec<_> =
        plan.searched.iter().map(|searched| version.index_table[searched.probe.index].name.clone()).collect();
    indexes_used.sort_unstable();
    indexes_used.dedup();
    let mut row_groups_total = 0;
    for position in 0..version.fragments.len() {
        let mut fragment = OpenFragment::new(version, position);
        fragment.open(version.snapshot.schema.fields().roots(), &Counters::default()).await?;
        row_groups_total += fragment.readers().map(|reader| reader.row_groups().len() as u64).sum::<u64>();
    }
    Ok(Profile {
        rows: 0,
        runtime_filters: Vec::new(),
        indexes_used,
        data_bytes_read: counts.data_bytes,
        index_bytes_read: counts.index_bytes,
        requests: counts.requests,
        sparse_pages: counts.sparse_pages,
        dense_pages: counts.dense_pages,
        row_groups_read: plan.counters.row_groups(),
        row_groups_total,
    })
}

pub(super) async fn explain(scanner: &Scanner) -> Result<String> {
    let plan = Plan::validate(scanner)?;
    let (snapshot, columns) = (&plan.version.snapshot, plan.schema().fields().iter().map(|field| &field.name()[..]));
    let mut text =
        format!("Scan {} rows in {} fragments of version {}\n", plan.rows, plan.fragments.len(), snapshot.version);
    if !plan.schema().fields().is_empty() {
        _ = writeln!(text, "Columns: {}", columns.collect::<Vec<_>>().join(", "));
    }
    if scanner.has_filter() {
        _ = writeln!(text, "Filter: {}", plan.filter.describe(snapshot.schema.fields()));
        text += &search::decide(&plan, scanner).await?.choice.explain(snapshot.schema.fields(), plan.use_spatial_stats);
        let statistics = match (scanner.use_stats, scanner.use_spatial_stats) {
            (true, true) => "prune what no index settles",
            (true, false) => "prune what no index settles, but not for box predicates",
            (false, _) => "off",
        };
        _ = writeln!(text, "Statistics: {statistics}");
    }
    if scanner.offset > 0 {
        _ = writeln!(text, "Offset: {}", scanner.offset);
    }
    if let Some(limit) = scanner.limit {
        _ = writeln!(text, "Limit: {limit}");
    }
    Ok(text)
}
