//! `BTREE`: every key with its rows, sorted into small leaves. It serves any comparison exactly.
//!
//! Nodes hold running counts, so the rank of a key takes one descent, and counting a range reads two leaves.

mod build;
mod node;
mod search;
mod sort;

use futures::future::BoxFuture;
use pilum_core::Result;
use pilum_core::value::Predicate;

use self::search::Tree;
use crate::{Capability, Estimate, IndexKind, Matches, Search, SegmentWriter, Values, Written};

/// The time to find the two ends of a range.
const RANGE_NS: f64 = 1_500.0;
/// The time to fetch one matching row and put it in order.
const ROW_NS: f64 = 12.0;

pub(crate) struct Btree;

impl IndexKind for Btree {
    fn name(&self) -> &'static str {
        "BTREE"
    }

    fn parse(&self, predicate: &Predicate, _: u64) -> Option<Capability> {
        Some(Capability { exact: true, estimate_ns: predicate.keys.ranges().len() as f64 * RANGE_NS, granule: 1 })
    }

    fn build(&self, values: Values, _: u64, out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        Box::pin(build::build(values, out))
    }

    fn estimate<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Estimate>> {
        Box::pin(async move {
            let tree = Tree::open(search).await?;
            let ranks = tree.ranks(&search.predicate.keys).await?;
            let rows = ranks.row_count() + if search.predicate.null { tree.null_count() } else { 0 };
            // A few rows are in the leaves that were just read, so fetching them now saves a second descent.
            if rows <= 16 * search.predicate.keys.ranges().len() as u64 {
                let matches = tree.matches(&ranks, search.predicate.null).await?;
                return Ok(Estimate { rows, search_ns: 0.0, matches: Some(matches) });
            }
            Ok(Estimate { rows, search_ns: rows as f64 * ROW_NS, matches: None })
        })
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>> {
        Box::pin(async move {
            let tree = Tree::open(search).await?;
            tree.matches(&tree.ranks(&search.predicate.keys).await?, search.predicate.null).await
        })
    }
}
