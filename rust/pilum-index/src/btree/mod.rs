//! `BTREE`: every key with its rows, sorted into small leaves. It serves any comparison, and exactly unless
//! that is with a [long key](crate::long_keys).
//!
//! Nodes hold running counts, so the rank of a key takes one descent, and counting a range reads two leaves.
//!
//! A tree on several columns is one on their [row keys](pilum_core::value::row_keys). Its leaves may also [store values](stored).

mod build;
mod entries;
mod footer;
mod merge;
mod node;
mod search;
mod stored;

use futures::future::BoxFuture;
use pilum_core::{Predicate, Result};

use self::search::Tree;
use crate::rows::Rows;
use crate::sorted::SortedSearch;
use crate::{
    Capability, Estimate, FilterSearch, IndexKind, Matches, MergeInput, Search, SegmentInput, SegmentWriter, Written,
    long_keys,
};

/// The time to find the two ends of a range.
const RANGE_NS: f64 = 1_500.0;
/// The time to fetch one matching row.
const ROW_NS: f64 = 9.0;

pub(crate) struct Btree;

impl IndexKind for Btree {
    fn name(&self) -> &'static str {
        "BTREE"
    }

    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        if source.stored.is_empty() {
            Box::pin(build::build((source.values)(), out))
        } else {
            Box::pin(build::build_covering((source.values)(), source.stored, out))
        }
    }

    fn sorted(&self) -> Option<&dyn SortedSearch> {
        Some(self)
    }

    fn merge(&self, inputs: Vec<MergeInput>, out: SegmentWriter) -> BoxFuture<'static, Result<Option<Written>>> {
        Box::pin(merge::merge(inputs, out))
    }

    fn filters(&self) -> Option<&dyn FilterSearch> {
        Some(self)
    }
}

impl FilterSearch for Btree {
    fn parse(&self, predicate: &Predicate, _: u64) -> Option<Capability> {
        let keys = &predicate.keys()?.keys;
        let exact = long_keys::is_exact(keys);
        Some(Capability { exact, counts: exact, estimate_ns: keys.ranges().len() as f64 * RANGE_NS, granule: 1 })
    }

    fn estimate<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Estimate>> {
        Box::pin(async move {
            let tree = Tree::open(search).await?;
            let predicate = search.keys()?;
            let stored = tree.stored_keys(&predicate.keys);

            let ranks = tree.ranks(&stored.keys).await?;
            let rows = ranks.row_count() + if predicate.null { tree.null_count() } else { 0 };
            // A few rows are in the leaves that were just read, so fetching them now saves a second descent.
            if rows <= 16 * predicate.keys.ranges().len() as u64 {
                return Ok(Estimate::found(stored.matches(tree.rows(&ranks, predicate.null).await?)));
            }
            Ok(Estimate {
                rows,
                search_ns: rows as f64 * ROW_NS + Rows::ordering_ns(rows, search.segment.rows()),
                matches: None,
            })
        })
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>> {
        Box::pin(async move {
            let tree = Tree::open(search).await?;
            let predicate = search.keys()?;
            let stored = tree.stored_keys(&predicate.keys);

            let ranks = tree.ranks(&stored.keys).await?;
            let rows = tree.rows(&ranks, predicate.null).await?;
            Ok(stored.matches(rows))
        })
    }
}
