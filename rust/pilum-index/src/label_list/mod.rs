//! `LABEL_LIST`: for a column of lists, a bitmap of rows for each item.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use futures::future::BoxFuture;
use pilum_core::types::{Lists, item_type};
use pilum_core::value::{KeyRange, KeySet, KeyType, for_each_key};
use pilum_core::{LabelPredicate, Predicate, Result};

use crate::long_keys::StoredKeys;
use crate::postings::{self, Gatherer, Postings, RANGE_NS};
use crate::{
    Capability, Estimate, FilterSearch, IndexKind, Matches, MergeInput, Search, SegmentInput, SegmentWriter, Written,
    long_keys, not_served,
};

pub(crate) struct LabelList;

impl IndexKind for LabelList {
    fn name(&self) -> &'static str {
        "LABEL_LIST"
    }

    fn fits(&self, data_type: &DataType) -> bool {
        item_type(data_type).and_then(KeyType::of).is_some()
    }

    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        let gather =
            |lists: &dyn Array, gatherer: &mut Gatherer| labels(lists, |row, key| gatherer.add(row, Some(key)));
        Box::pin(postings::build((source.values)(), gather, String::new(), out))
    }

    fn merge(&self, inputs: Vec<MergeInput>, out: SegmentWriter) -> BoxFuture<'static, Result<Option<Written>>> {
        Box::pin(postings::merge(inputs, String::new(), out))
    }

    fn filters(&self) -> Option<&dyn FilterSearch> {
        Some(self)
    }
}

impl FilterSearch for LabelList {
    fn parse(&self, predicate: &Predicate, _: u64) -> Option<Capability> {
        let labels: usize = sets(predicate)?.iter().map(|keys| keys.ranges().len()).sum();
        let exact = sets(predicate)?.iter().all(long_keys::is_exact);
        Some(Capability { exact, counts: false, estimate_ns: labels as f64 * RANGE_NS, granule: 1 })
    }

    fn estimate<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Estimate>> {
        Box::pin(async move {
            let postings = Postings::open(search).await?;
            let mut estimate = Estimate { rows: search.segment.rows(), search_ns: 0.0, matches: None };
            for keys in sets(search.predicate).ok_or_else(not_served)? {
                let keys = &postings.stored_keys(keys).keys;
                let rows = postings.count(keys).await?;
                estimate.rows = estimate.rows.min(rows);
                estimate.search_ns += postings.search_ns(keys, rows);
            }
            Ok(estimate)
        })
    }

    fn probe_predicate(&self, value: &ArrayRef) -> Result<Option<Predicate>> {
        let mut sets = Vec::new();
        labels(value, |_, key| sets.push(KeySet::from_iter([KeyRange::point(key.into())])))?;
        Ok((!sets.is_empty()).then_some(Predicate::Labels(LabelPredicate(sets))))
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>> {
        Box::pin(async move {
            let sets = sets(search.predicate).ok_or_else(not_served)?;
            let postings = Postings::open(search).await?;
            let stored = Vec::from_iter(sets.iter().map(|keys| postings.stored_keys(keys)));
            let rows = postings.rows_in_all(&Vec::from_iter(stored.iter().map(|stored| stored.keys.clone()))).await?;
            Ok(if stored.iter().all(StoredKeys::is_exact) { Matches::Exact(rows) } else { Matches::AtMost(rows) })
        })
    }
}

fn sets(predicate: &Predicate) -> Option<&[KeySet]> {
    if let Predicate::Labels(labels) = predicate { Some(&labels.0) } else { None }
}

/// Calls `visit` with the row and the key of each item that is not null.
fn labels(lists: &dyn Array, mut visit: impl FnMut(usize, &[u8])) -> Result<()> {
    let lists = Lists::of(lists)?;
    let mut owners = (0..lists.len()).flat_map(|row| lists.span(row).map(move |item| (item, row))).peekable();
    let mut item = 0;
    for_each_key(&lists.items, |key| {
        if let Some(((_, row), key)) = owners.next_if(|(next, _)| *next == item).zip(key) {
            visit(row, key);
        }
        item += 1;
    })
}
