//! Rewrites fragments: in their order to join them and leave out what was deleted, or in the order of some columns.

mod staged;

use std::collections::HashMap;
use std::sync::Arc;

use pilum_core::store::Counters;
use pilum_core::{Error, Result, RowRanges};
use pilum_table::{Draft, Folder, Fragment, Rewrite, Schema, Snapshot};

use crate::facts::has_plain_columns;
use crate::files::{FileOptions, FileSizes, recheck};
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};
use crate::{Dataset, cluster, rewrite, segments};

/// What a compaction did.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct CompactStats {
    /// The fragments that it rewrote.
    pub fragments_removed: usize,
    /// Their Parquet files, which stay for older versions until a cleanup.
    pub files_removed: usize,
    /// The fragments that it wrote, each of one file.
    pub fragments_added: usize,
}

impl CompactStats {
    /// Each group has the fragments that were read, and how many took their place.
    fn of(groups: &[(Vec<Arc<Fragment>>, usize)]) -> Self {
        let old = groups.iter().flat_map(|(old, _)| old);
        Self {
            fragments_removed: old.clone().count(),
            files_removed: old.map(|fragment| fragment.files.len()).sum(),
            fragments_added: groups.iter().map(|(_, new)| new).sum(),
        }
    }
}

impl Dataset {
    /// Starts a compaction, which indexes what it writes. It keeps the order of rows, unless the config has `cluster_by`.
    ///
    /// It joins small neighbours, and rewrites each fragment whose files hold other rows or columns than it has. Rows of
    /// adopted files are copied.
    pub fn compact_files(&mut self) -> CompactBuilder<'_> {
        CompactBuilder { dataset: self, compact: Compact::default() }
    }

    /// Starts to rewrite all rows in the order of these columns, as [`WriteBuilder::cluster_by`](crate::WriteBuilder::cluster_by) does.
    pub fn cluster(&mut self, by: impl IntoIterator<Item = impl Into<String>>) -> CompactBuilder<'_> {
        let mut builder = self.compact_files();
        builder.compact.order = Some(by.into_iter().map(Into::into).collect());
        builder
    }
}

/// Rewrites fragments. See [`Dataset::compact_files`] and [`Dataset::cluster`].
#[must_use = "a compaction does nothing until it is executed"]
pub struct CompactBuilder<'a> {
    dataset: &'a mut Dataset,
    compact: Compact,
}

impl CompactBuilder<'_> {
    /// The rows of a new fragment; 1,048,576 by default.
    pub fn target_rows_per_fragment(mut self, rows: u64) -> Self {
        self.compact.sizes.rows = rows;
        self
    }

    /// The bytes that a page aims for, in place of the config's.
    pub fn page_size(mut self, bytes: usize) -> Self {
        self.compact.sizes.page = Some(bytes);
        self
    }

    /// Deleted rows alone have a fragment rewritten only if they are more than this share of it. The default is 0.
    pub fn materialize_deletions_threshold(mut self, share: f64) -> Self {
        self.compact.deleted_share = share;
        self
    }

    /// Whether every fragment is rewritten, so that all files are as this release and the config have them.
    pub fn rewrite_all(mut self, rewrite_all: bool) -> Self {
        self.compact.rewrite_all = rewrite_all;
        self
    }

    /// Commits the compaction, unless there is nothing to rewrite.
    pub async fn execute(mut self) -> Result<CompactStats> {
        self.compact.check()?;
        self.dataset.commit(&mut self.compact).await?;
        Ok(self.compact.written.map(|written| CompactStats::of(&written.rewrite.groups)).unwrap_or_default())
    }
}

#[derive(Default)]
pub(super) struct Compact {
    sizes: FileSizes,
    deleted_share: f64,
    rewrite_all: bool,
    /// If set, only the fragments that pass this test are rewritten, each on its own.
    only: Option<fn(&Fragment, &Schema) -> bool>,
    order: Option<Vec<String>>,
    written: Option<Written>,
}

struct Written {
    rewrite: Rewrite,
    keeps_order: bool,
}

impl Written {
    /// If it still holds for `latest`, the rows of each new fragment that are now deleted.
    async fn deleted_if_reusable(&self, latest: &Snapshot) -> Result<Option<Vec<RowRanges>>> {
        if !self.rewrite.rows.schema.same_fields(&latest.schema) {
            Ok(None)
        } else if latest.has_unchanged(&self.rewrite.old_fragments()).await? {
            Ok(Some(Vec::new()))
        } else if self.keeps_order {
            deleted_since(latest, &self.rewrite).await
        } else {
            Ok(None)
        }
    }
}

impl Compact {
    fn check(&self) -> Result<()> {
        self.sizes.check("target_rows_per_fragment")?;
        let share = self.deleted_share;
        if !(0.0..=1.0).contains(&share) {
            return Err(Error::invalid(format!("materialize_deletions_threshold must be from 0 to 1, not {share}")));
        }
        if self.order.as_ref().is_some_and(Vec::is_empty) {
            return Err(Error::invalid("name at least one column to cluster by"));
        }
        Ok(())
    }

    /// One that rewrites just the fragments that are `wanted`.
    pub(super) fn of_only(wanted: fn(&Fragment, &Schema) -> bool) -> Self {
        Self { only: Some(wanted), ..Self::default() }
    }

    /// The runs of neighbours to rewrite.
    async fn plan(&self, snapshot: &Snapshot) -> Result<Vec<Vec<Arc<Fragment>>>> {
        let fragments = snapshot.all_fragments().await?;
        if let Some(wanted) = self.only {
            let due = fragments.into_iter().filter(|fragment| wanted(fragment, &snapshot.schema));
            return Ok(due.map(|fragment| vec![fragment]).collect());
        }
        if self.order.is_some() || self.rewrite_all {
            return Ok(if fragments.is_empty() { Vec::new() } else { vec![fragments] });
        }

        let stays = |fragment: &Fragment| fragment.rows >= self.sizes.rows && !self.is_due(fragment, &snapshot.schema);
        let runs = fragments.split(|fragment| stays(fragment));
        Ok(runs.filter(|run| self.pays(run, &snapshot.schema)).map(<[_]>::to_vec).collect())
    }

    /// Whether `fragment` is worth rewriting even alone.
    fn is_due(&self, fragment: &Fragment, schema: &Schema) -> bool {
        fragment.deletions.rows() as f64 > self.deleted_share * fragment.rows as f64
            || !has_plain_columns(fragment, schema)
    }

    /// Whether a run of neighbours is worth rewriting.
    fn pays(&self, run: &[Arc<Fragment>], schema: &Schema) -> bool {
        let rows: u64 = run.iter().map(|fragment| fragment.live_rows()).sum();
        rows.div_ceil(self.sizes.rows) < run.len() as u64 || run.iter().any(|fragment| self.is_due(fragment, schema))
    }

    /// What was written before a lost race, if it still holds; with the rows of each new fragment that are now deleted.
    async fn reusable(&mut self, latest: &Snapshot) -> Result<Option<(Written, Vec<RowRanges>)>> {
        let Some(written) = self.written.take() else { return Ok(None) };
        Ok(written.deleted_if_reusable(latest).await?.map(|deleted| (written, deleted)))
    }

    /// `None` if there is nothing to rewrite.
    async fn write(&self, transaction: &Transaction, latest: &Snapshot) -> Result<Option<Written>> {
        let groups = self.plan(latest).await?;
        if groups.is_empty() {
            return Ok(None);
        }
        let mut options = FileOptions::of(latest, self.sizes);
        options.order = self.order.clone().unwrap_or(options.order);
        let rewrite = rewrite::write(transaction, latest, groups, &options).await?;
        Ok(Some(Written { rewrite, keeps_order: options.order.is_empty() }))
    }
}

impl Change for Compact {
    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        if let Some(by) = &self.order {
            cluster::check(&latest.schema, by)?;
        }
        let mut draft = latest.next(if self.order.is_some() { "cluster" } else { "compact" });
        if latest.totals.unchecked_files > 0 {
            recheck(&mut draft).await?;
        }

        let (mut written, deleted) = match self.reusable(&draft).await? {
            Some(reusable) => reusable,
            None => match self.write(transaction, &draft).await? {
                Some(written) => (written, Vec::new()),
                None => return Ok(None),
            },
        };
        segments::cover_rewritten(transaction, latest, &mut written.rewrite.rows).await?;

        // What was written is kept for the next attempt, in case this one loses the race.
        let rewrite = written.rewrite.clone();
        self.written = Some(written);

        let rewrite = with_deletions(rewrite, deleted, transaction, latest).await?;
        rewrite::apply(&rewrite, &mut draft).await?;
        Ok(Some(draft))
    }
}

/// `rewrite` with these rows of each of its new fragments `deleted`.
async fn with_deletions(
    mut rewrite: Rewrite,
    deleted: Vec<RowRanges>,
    transaction: &Transaction,
    latest: &Snapshot,
) -> Result<Rewrite> {
    for (new, rows) in rewrite.rows.fragments.iter_mut().zip(deleted).filter(|(_, rows)| !rows.is_empty()) {
        let new_path = || transaction.new_file(Folder::Deletions).0;
        new.deletions = latest.files.prepare_deletion(new, rows, new_path).await?.result;
    }
    Ok(rewrite)
}

/// For each new fragment of a rewrite that kept the order, its rows that rivals have deleted since they were read. `None`
/// if anything else has become of the old fragments.
async fn deleted_since(latest: &Snapshot, rewrite: &Rewrite) -> Result<Option<Vec<RowRanges>>> {
    let counters = Counters::default();
    let old_fragments = rewrite.old_fragments();
    let current = latest.fragments_by_id(&old_fragments.iter().map(|old| old.id).collect()).await?;
    let current: HashMap<_, _> = current.iter().map(|fragment| (fragment.id, fragment)).collect();

    // The rewritten rows are numbered from 0 across all fragments, and `start` is where those of `old` begin.
    let mut start = 0;
    let mut deleted = Vec::new();
    for old in &old_fragments {
        let Some(current) = current.get(&old.id).filter(|current| current.revision == old.revision) else {
            return Ok(None);
        };
        if current.deletions != old.deletions {
            let was = latest.files.live_rows(old, &counters).await?;
            let is = latest.files.live_rows(current, &counters).await?;
            if !(&is - &was).is_empty() {
                return Ok(None);
            }
            let gone = was.iter().flatten().zip(start..).filter(|(row, _)| !is.contains(*row));
            deleted.push(RowRanges::from_iter(gone.map(|(_, position)| position..position + 1)));
        }
        start += old.live_rows();
    }

    let all = RowRanges::from_iter(deleted.iter().flat_map(RowRanges::iter));
    let mut end = 0;
    let each = rewrite.rows.fragments.iter().map(|new| {
        end += new.rows;
        all.slice(end - new.rows..end)
    });
    Ok(Some(each.collect()))
}
