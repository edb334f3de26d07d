//! Brings indexes up to date, and joins their small segments.

use std::cmp::Reverse;
use std::sync::Arc;

use pilum_core::Result;
use pilum_table::{Draft, Index, NewSegments, Snapshot};

use crate::Dataset;
use crate::segments::{self, LARGE_SEGMENT_ROWS, has_ceiling, rows_of};
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};

impl Dataset {
    /// Starts to bring indexes up to date. Each gets one new segment, over the rows that it does not cover and those of
    /// all segments but the few largest. A segment stays if it is large, mostly live, and larger than all smaller ones together.
    pub fn optimize_indices(&mut self) -> OptimizeIndicesBuilder<'_> {
        OptimizeIndicesBuilder { dataset: self, change: Optimize { names: None, retrain: false, built: Vec::new() } }
    }
}

/// Brings indexes up to date. See [`Dataset::optimize_indices`].
#[must_use = "indexes are not optimized until this is executed"]
pub struct OptimizeIndicesBuilder<'a> {
    dataset: &'a mut Dataset,
    change: Optimize,
}

impl OptimizeIndicesBuilder<'_> {
    /// Leaves all but the indexes with these names as they are.
    pub fn names(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.change.names = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Whether the new segment is over all rows, and a vector index trains a new model for it.
    pub fn retrain(mut self, retrain: bool) -> Self {
        self.change.retrain = retrain;
        self
    }

    /// Builds the segments, commits them, and moves the handle to the result.
    pub async fn execute(mut self) -> Result<()> {
        self.dataset.commit(&mut self.change).await
    }
}

struct Optimize {
    names: Option<Vec<String>>,
    retrain: bool,
    built: Vec<NewSegments>,
}

impl Optimize {
    /// The positions, in order, of the segments of `index` that are to be joined with so many `uncovered_rows`.
    fn to_join(&self, index: &Index, uncovered_rows: u64) -> Vec<usize> {
        let mut positions = Vec::from_iter(0..index.segments.len());
        positions.sort_by_key(|&position| Reverse(index.segments[position].placed_rows));

        // From the largest down, joining starts at the first segment that is small or, unless the index has a ceiling,
        // no larger than all smaller ones together. A segment of which at most half is live is joined in any case.
        let mut smaller = uncovered_rows + index.segments.iter().map(|segment| segment.placed_rows).sum::<u64>();
        let mut is_joining = self.retrain;
        positions.retain(|&position| {
            let segment = &index.segments[position];
            smaller -= segment.placed_rows;
            is_joining |=
                segment.placed_rows < LARGE_SEGMENT_ROWS || segment.placed_rows <= smaller && !has_ceiling(index);
            is_joining || segment.placed_rows <= segment.row_count() / 2
        });
        positions.sort_unstable();
        positions
    }

    /// The one new segment that `index` needs, if it needs any.
    async fn optimize(&self, transaction: &Transaction, latest: &Snapshot, index: &Index) -> Result<NewSegments> {
        let uncovered = latest.uncovered(index).await?;
        let mut joined = self.to_join(index, rows_of(&uncovered));
        let is_whole = |&position: &usize| index.segments[position].placed_rows == index.segments[position].row_count();
        if !self.retrain && uncovered.is_empty() && joined.len() == 1 && joined.iter().all(is_whole) {
            joined.clear();
        }

        let joined_rows: u64 = joined.iter().map(|&position| index.segments[position].placed_rows).sum();
        if self.retrain || has_ceiling(index) || joined_rows < LARGE_SEGMENT_ROWS {
            let mut fragments = latest.placed_in(index, &joined).await?.concat();
            fragments.extend(uncovered);
            return match self.retrain {
                true => segments::build_anew(transaction, latest, index, fragments).await,
                false => segments::build(transaction, latest, index, fragments).await,
            };
        }

        let mut covered = latest.next("");
        covered.add_segments(&segments::build(transaction, latest, index, uncovered).await?).await?;
        let extended = covered.index(&index.name)?;
        joined.extend(index.segments.len()..extended.segments.len());
        segments::merge(transaction, &covered, extended, &joined, |_| true).await
    }
}

impl Change for Optimize {
    fn edits_rows(&self) -> bool {
        false
    }

    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        self.names.iter().flatten().try_for_each(|name| latest.index(name).map(drop))?;
        for index in &latest.indices {
            let is_wanted = self.names.as_ref().is_none_or(|names| names.contains(&index.name));
            if is_wanted && self.built.iter().all(|built| built.index != index.definition) {
                self.built.push(self.optimize(transaction, latest, index).await?);
            }
        }

        let mut draft = latest.next("optimize_indices");
        for built in &self.built {
            draft.add_segments(built).await?;
        }
        Ok(self.built.iter().any(|built| !built.segments.is_empty()).then_some(draft))
    }
}
