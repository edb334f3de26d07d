//! Brings indexes up to date, and joins their small segments.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use pilum_core::Result;
use pilum_table::{Fragment, Index, Snapshot};

use crate::Dataset;
use crate::index::{self, rows_of};
use crate::staging::{Change, Staging};
use crate::version::Version;

/// A segment with this many rows left is not worth building again, unless most of what it covered is gone.
pub(super) const LARGE_SEGMENT_ROWS: u64 = 1 << 20;

impl Dataset {
    /// Starts to bring indexes up to date. Each gets one new segment, over the rows that it does not cover and those of its
    /// small or mostly outdated segments.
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

    /// Whether the new segment is over all rows.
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
    built: Vec<Index>,
}

/// For each segment of `index`, the fragments of `snapshot` that it covers.
pub(super) fn segment_fragments(snapshot: &Snapshot, index: &Index) -> Vec<Vec<Arc<Fragment>>> {
    let live: HashMap<_, _> = snapshot.fragments.iter().map(|fragment| (fragment.id, fragment)).collect();
    let each = index
        .segments
        .iter()
        .map(|segment| segment.fragments.iter().filter_map(|(id, _)| live.get(id).copied().cloned()));
    each.map(Iterator::collect).collect()
}

impl Optimize {
    /// The fragments of the one new segment that `index` needs.
    fn plan(&self, snapshot: &Snapshot, index: &Index) -> Vec<Arc<Fragment>> {
        let (mut kept, mut sound) = (HashSet::new(), Vec::new());
        for (segment, live) in index.segments.iter().zip(segment_fragments(snapshot, index)).filter(|_| !self.retrain) {
            let built_on: u64 = segment.fragments.iter().map(|(_, rows)| rows).sum();
            match rows_of(&live) {
                rows if rows >= LARGE_SEGMENT_ROWS && rows > built_on / 2 => {
                    kept.extend(live.iter().map(|fragment| fragment.id))
                }
                rows if rows == built_on => sound.push(live.len()),
                _ => {}
            }
        }
        let rest = Vec::from_iter(snapshot.fragments.iter().filter(|fragment| !kept.contains(&fragment.id)).cloned());
        if sound == [rest.len()] { Vec::new() } else { rest }
    }
}

impl Change for Optimize {
    async fn apply(&mut self, staging: &Staging, latest: &Arc<Version>) -> Result<Option<Snapshot>> {
        let snapshot = &latest.snapshot;
        if let Some(name) =
            self.names.iter().flatten().find(|name| snapshot.indices.iter().all(|index| index.name != **name))
        {
            return Err(snapshot.no_such_index(name));
        }
        for index in &snapshot.indices {
            if self.names.as_ref().is_none_or(|names| names.contains(&index.name))
                && !self.built.iter().any(|built| built.is_same(index))
            {
                self.built.push(index::build(staging, snapshot, index, self.plan(snapshot, index)).await?);
            }
        }
        let mut next = snapshot.next("optimize_indices");
        self.built.iter().for_each(|built| next.add_segments(built));
        Ok(self.built.iter().any(|built| !built.segments.is_empty()).then_some(next))
    }
}
