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
    /// For each index, or each of `names`: builds one segment over the rows that it does not cover, and those of its small
    /// or mostly outdated segments. With `retrain`, that is all rows.
    pub async fn optimize_indices(&mut self, names: Option<&[String]>, retrain: bool) -> Result<()> {
        self.commit(&mut Optimize { names, retrain, built: Vec::new() }).await
    }
}

struct Optimize<'a> {
    names: Option<&'a [String]>,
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

impl Optimize<'_> {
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

impl Change for Optimize<'_> {
    async fn apply(&mut self, staging: &Staging, latest: &Arc<Version>) -> Result<Option<Snapshot>> {
        let snapshot = &latest.snapshot;
        if let Some(name) =
            self.names.into_iter().flatten().find(|name| snapshot.indices.iter().all(|index| index.name != **name))
        {
            return Err(snapshot.no_such_index(name));
        }
        for index in &snapshot.indices {
            if self.names.is_none_or(|names| names.contains(&index.name))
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
