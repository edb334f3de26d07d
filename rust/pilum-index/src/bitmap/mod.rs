//! `BITMAP`: a bitmap of rows for each value. It serves what a btree does, and suits a column of few values.

use arrow::array::Array;
use futures::future::BoxFuture;
use pilum_core::value::for_each_key;
use pilum_core::{Predicate, Result};

use crate::postings::{self, Gatherer, Postings, RANGE_NS};
use crate::{
    Capability, Estimate, FilterSearch, IndexKind, Matches, MergeInput, Search, SegmentInput, SegmentWriter, Written,
    long_keys,
};

pub(crate) struct Bitmap;

impl IndexKind for Bitmap {
    fn name(&self) -> &'static str {
        "BITMAP"
    }

    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        Box::pin(postings::build((source.values)(), values, String::new(), out))
    }

    fn merge(&self, inputs: Vec<MergeInput>, out: SegmentWriter) -> BoxFuture<'static, Result<Option<Written>>> {
        Box::pin(postings::merge(inputs, String::new(), out))
    }

    fn filters(&self) -> Option<&dyn FilterSearch> {
        Some(self)
    }
}

impl FilterSearch for Bitmap {
    fn parse(&self, predicate: &Predicate, _: u64) -> Option<Capability> {
        let keys = &predicate.keys()?.keys;
        let exact = long_keys::is_exact(keys);
        Some(Capability { exact, counts: exact, estimate_ns: keys.ranges().len() as f64 * RANGE_NS, granule: 1 })
    }

    fn estimate<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Estimate>> {
        Box::pin(async move {
            let postings = Postings::open(search).await?;
            let predicate = search.keys()?;

            let nulls = if predicate.null { postings.footer.null_count.min(search.segment.rows()) } else { 0 };
            let keys = postings.stored_keys(&predicate.keys).keys;
            let rows = postings.count(&keys).await? + nulls;
            Ok(Estimate { rows, search_ns: postings.search_ns(&keys, rows), matches: None })
        })
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>> {
        Box::pin(async move {
            let postings = Postings::open(search).await?;
            let predicate = search.keys()?;

            let stored = postings.stored_keys(&predicate.keys);
            let rows = postings.rows(&stored.keys).await?;
            Ok(stored.matches(if predicate.null { &rows | &postings.null_rows().await? } else { rows }))
        })
    }
}

fn values(array: &dyn Array, gatherer: &mut Gatherer) -> Result<()> {
    let mut rows = 0..;
    for_each_key(array, |key| gatherer.add(rows.next().unwrap_or_default(), key))
}
