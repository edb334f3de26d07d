//! `RTREE`: a packed Hilbert R-tree over a box column, or over the boxes of a geometry column. Rows may be in any order.
//!
//! Leaves hold the boxes themselves, so a search is exact. No relation holds for a null or NaN box, so those are left
//! out. An inverted box has no place in the tree; those are kept in pages beside it, which every search checks.

mod build;
mod node;

use std::ops::Range;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use bytes::Bytes;
use futures::future::BoxFuture;
use pilum_core::cache::Cached;
use pilum_core::geo::{BoxPredicate, Boxes, Relation, corner_fields, is_geometry};
use pilum_core::{Predicate, Result};
use prost::Message;

use self::node::{FAN_OUT, children, entries};
use crate::proto::{Place, RtreeFooter};
use crate::rows::Rows;
use crate::segment::{MAX_HEIGHT, PAGES_AT_ONCE, Page, Raw};
use crate::{Capability, Estimate, FilterSearch, IndexKind, Matches, Search, SegmentInput, SegmentWriter, Written};

/// The time to fetch and test one node.
const NODE_NS: f64 = 1_500.0;
/// An estimate that is left with no more leaves than this reads them.
const FEW_LEAVES: usize = 64;

pub(crate) struct Rtree;

impl IndexKind for Rtree {
    fn name(&self) -> &'static str {
        "RTREE"
    }

    fn fits(&self, data_type: &DataType) -> bool {
        corner_fields(data_type).is_some() || is_geometry(data_type)
    }

    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        Box::pin(build::build((source.values)(), out))
    }

    fn filters(&self) -> Option<&dyn FilterSearch> {
        Some(self)
    }
}

impl FilterSearch for Rtree {
    fn parse(&self, predicate: &Predicate, rows: u64) -> Option<Capability> {
        let estimate_ns = f64::from(rows.max(1).ilog(FAN_OUT as u64) + 1) * NODE_NS;
        predicate.boxes()?.is_positive().then_some(Capability { exact: true, counts: false, estimate_ns, granule: 1 })
    }

    fn estimate<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Estimate>> {
        Box::pin(async move {
            let leaves = leaves(search).await?;
            if leaves.len() <= FEW_LEAVES {
                return check(search, &leaves).await.map(Estimate::found);
            }
            let rows = ((leaves.len() * FAN_OUT) as u64).min(search.segment.rows());
            Ok(Estimate { rows, search_ns: leaves.len() as f64 * NODE_NS, matches: None })
        })
    }

    fn probe_predicate(&self, value: &ArrayRef) -> Result<Option<Predicate>> {
        let around = |window| BoxPredicate { relation: Relation::Within, window, negated: false, null: false };
        Ok(Boxes::of(value)?.comparable().next().flatten().map(around).map(Predicate::Boxes))
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>> {
        Box::pin(async move { check(search, &leaves(search).await?).await })
    }
}

/// The leaves that may hold a match. It descends level by level, so that the pages of one level are fetched together.
async fn leaves(search: Search<'_>) -> Result<Vec<Range<u64>>> {
    let Search { segment, counters, .. } = search;
    let BoxPredicate { relation, window, .. } = search.boxes()?;

    // A node holds a box within the window only if it meets the window.
    let relation = if *relation == Relation::Within { Relation::Intersects } else { *relation };
    let wanted = |node: &[u8], places: &mut Vec<_>| {
        places.extend(children(node).filter(|(bounds, _)| relation.holds(bounds, window)).map(|(_, place)| place));
    };

    let footer = segment.footer::<RtreeFooter>(counters).await?;
    let mut places = Vec::new();
    wanted(&footer.root, &mut places);
    for _ in 0..footer.height {
        for level in std::mem::take(&mut places).chunks(PAGES_AT_ONCE) {
            segment.pages::<Raw>(level, counters).await?.iter().for_each(|node| wanted(&node.0, &mut places));
        }
    }
    places.extend(footer.inverted.iter().map(Place::range));
    Ok(places)
}

async fn check(search: Search<'_>, leaves: &[Range<u64>]) -> Result<Matches> {
    let Search { segment, counters, .. } = search;
    let BoxPredicate { relation, window, .. } = search.boxes()?;

    let mut rows = Rows::new((leaves.len() * FAN_OUT / 2) as u64, segment.rows());
    for leaves in leaves.chunks(PAGES_AT_ONCE) {
        for leaf in segment.pages::<Raw>(leaves, counters).await? {
            if !entries(&leaf.0).filter(|(stored, _)| relation.holds(stored, window)).all(|(_, row)| rows.add(row)) {
                return Err(segment.damaged());
            }
        }
    }
    Ok(Matches::Exact(rows.finish()))
}

impl Page for RtreeFooter {
    fn decode(bytes: Bytes) -> Option<Self> {
        <Self as Message>::decode(bytes).ok().filter(|footer| footer.height <= MAX_HEIGHT)
    }
}

impl Cached for RtreeFooter {
    fn weight(&self) -> usize {
        self.root.len() + size_of_val(&self.inverted[..])
    }
}
