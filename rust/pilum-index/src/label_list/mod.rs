//! `LABEL_LIST`: for a column of lists, a bitmap of rows for each item.

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use futures::future::BoxFuture;
use pilum_core::types::{Lists, item_type};
use pilum_core::value::{KeyRange, KeySet, KeyType, for_each_key};
use pilum_core::{LabelPredicate, Predicate, Result};

use crate::postings::{self, Gatherer, Postings, RANGE_NS};
use crate::{Capability, Estimate, IndexKind, Matches, Search, SegmentInput, SegmentWriter, Written, not_served};

pub(crate) struct LabelList;

impl IndexKind for LabelList {
    fn name(&self) -> &'static str {
        "LABEL_LIST"
    }

    fn fits(&self, data_type: &DataType) -> bool {
        item_type(data_type).and_then(KeyType::of).is_some()
    }

    fn parse(&self, predicate: &Predicate, _: u64) -> Option<Capability> {
        let labels: usize = sets(predicate)?.iter().map(|keys| keys.ranges().len()).sum();
        Some(Capability { exact: true, counts: false, estimate_ns: labels as f64 * RANGE_NS, granule: 1 })
    }

    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        let gather =
            |lists: &dyn Array, gatherer: &mut Gatherer| labels(lists, |row, key| gatherer.add(row, Some(key)));
        Box::pin(postings::build((source.values)(), gather, Default::default(), out))
    }

    fn estimate<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Estimate>> {
        Box::pin(async move {
            let postings = Postings::open(search).await?;
            let mut estimate = Estimate { rows: search.segment.rows(), search_ns: 0.0, matches: None };
            for keys in sets(search.predicate).ok_or_else(not_served)? {
                let rows = postings.count(keys).await?;
                estimate.rows = estimate.rows.min(rows);
                estimate.search_ns += postings.search_ns(keys, rows);
            }
            Ok(estimate)
        })
    }

    fn witness(&self, value: &ArrayRef) -> Result<Option<Predicate>> {
        let mut sets = Vec::new();
        labels(value, |_, key| sets.push(KeySet::from_iter([KeyRange::point(key.into())])))?;
        Ok((!sets.is_empty()).then_some(Predicate::Labels(LabelPredicate(sets))))
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>> {
        Box::pin(async move {
            let sets = sets(search.predicate).ok_or_else(not_served)?;
            Postings::open(search).await?.rows_in_all(sets).await.map(Matches::Exact)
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
