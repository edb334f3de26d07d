//! What a query would do, and what it did.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;

use pilum_core::store::Counters;
use pilum_core::{Result, units};
use pilum_table::{DataFile, Snapshot};

use super::{Output, Plan, Scan, order, search};
use crate::fragment::open_file;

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
        add_new_names(&mut self.indexes_used, other.indexes_used);
        add_new_names(&mut self.runtime_filters, other.runtime_filters);
    }
}

fn add_new_names(names: &mut Vec<String>, mut more: Vec<String>) {
    more.retain(|name| !names.contains(name));
    names.extend(more);
}

pub(super) async fn profile(scan: &Scan) -> Result<Profile> {
    let plan = Plan::new(scan).await?;
    let rows = super::count(plan.stream()).await?;
    Ok(Profile { rows, ..counted(&plan).await? })
}

/// What `plan` has counted so far, but for its rows.
pub(super) async fn counted(plan: &Plan) -> Result<Profile> {
    let counts = plan.counters.get();
    let searched = plan.indexes_used().into_iter().map(|index| plan.snapshot.index_table[index].name.clone());
    let indexes_used = Vec::from_iter(BTreeSet::from_iter(searched));
    let row_groups_total = plan.snapshot.totals.row_groups + uncounted_row_groups(&plan.snapshot).await?;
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

/// The row groups of the files that format 1 recorded, which did not count them.
async fn uncounted_row_groups(snapshot: &Snapshot) -> Result<u64> {
    let is_uncounted = |file: &DataFile| file.row_groups.is_none();
    let fragments = snapshot.fragments.find(&snapshot.files, |list| list.totals.uncounted_files > 0, |_| true).await?;
    let files = Vec::from_iter(fragments.iter().flat_map(|fragment| &fragment.files).filter(|file| is_uncounted(file)));

    let mut row_groups = 0;
    for file in files {
        row_groups += open_file(&snapshot.files, file, &Counters::default()).await?.row_groups().len() as u64;
    }
    Ok(row_groups)
}

pub(super) async fn explain(scan: &Scan) -> Result<String> {
    let plan = Arc::new(Plan::unsearched(scan).await?);
    let fields = plan.snapshot.schema.fields();
    let fragments: u64 = plan.entries().iter().map(|entry| entry.totals().fragments).sum();
    let mut text = match &plan.rank {
        Some(rank) => rank.explain(&plan).await?,
        None => String::new(),
    };

    let rows = units::counted(plan.input.rows, "row");
    let fragments = units::counted(fragments, "fragment");
    _ = writeln!(text, "Source: {rows} in {fragments} of version {}", plan.snapshot.version());

    let columns = Vec::from_iter(plan.schema().fields().iter().map(|field| &field.name()[..]));
    if !columns.is_empty() {
        _ = writeln!(text, "Columns: {}", columns.join(", "));
    }

    let (order, first_step) = order::explain(&plan).await?;
    text += &order;

    if scan.has_filter() || first_step.is_some() {
        let (use_stats, use_spatial_stats) = (scan.skipping.use_stats, scan.skipping.use_spatial_stats);
        let label = if first_step.is_some() { "Filter of the first step" } else { "Filter" };
        let ranked =
            plan.rank.as_ref().map(|_| plan.part(plan.filter.clone(), Arc::new(Output::plain(fields, &[], false))));
        let filtered = first_step.as_ref().or(ranked.as_ref()).unwrap_or(&plan);
        _ = writeln!(text, "{label}: {}", filtered.filter.describe(fields));
        text += &search::choose(filtered).await?.0.explain(fields, use_stats && use_spatial_stats);
        let statistics = match (use_stats, use_spatial_stats) {
            (true, true) => "skip the files and pages that cannot match",
            (true, false) => "skip the files and pages that cannot match, but not by box predicates",
            (false, _) => "off",
        };
        _ = writeln!(text, "Statistics: {statistics}");
    }

    if scan.window.offset > 0 {
        _ = writeln!(text, "Offset: {}", scan.window.offset);
    }
    if let Some(limit) = scan.window.limit {
        _ = writeln!(text, "Limit: {limit}");
    }
    Ok(text)
}
