//! Tests of every index kind against the values that it was built from.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Float64Array, Int64Array, StringArray};
use arrow::datatypes::DataType;
use futures::StreamExt;
use pilum_core::store::{Counters, File, FileKind, Location};
use pilum_core::value::{Key, KeyPredicate, KeyRange, KeySet, for_each_key};
use pilum_core::{Error, Predicate, Result, RowRanges, memory, pool};
use pilum_index::{
    IndexKind, KINDS, Matches, MergeInput, Search, SegmentInput, SegmentReader, SegmentWriter, Written, kind,
};
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

struct Built {
    kind: &'static dyn IndexKind,
    segment: SegmentReader,
    folder: tempfile::TempDir,
}

impl Built {
    async fn new(kind: &'static dyn IndexKind, values: &ArrayRef) -> Self {
        // The limit is the process's, so every test here sorts in many runs and spills most of them.
        memory::set_limit(256 << 10);
        let rows = values.len();
        let pieces: Vec<_> =
            (0..rows).step_by(999).map(|start| Ok(values.slice(start, 999.min(rows - start)))).collect();
        let values = Box::new(move || futures::stream::iter(pieces.clone()).boxed());
        let input = SegmentInput {
            values,
            stored: Default::default(),
            rows: rows as u64,
            parameters: Default::default(),
            earlier: None,
        };
        Self::written(kind, rows, async |out| kind.build(input, out).await.unwrap()).await
    }

    async fn written(
        kind: &'static dyn IndexKind,
        rows: usize,
        write: impl AsyncFnOnce(SegmentWriter) -> Written,
    ) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let location = Location::parse(folder.path().join("segment").to_str().unwrap()).unwrap();
        let written = write(SegmentWriter::new(location.clone())).await;
        let file = File::new(location, written.size, FileKind::Index, &[]);
        Self { kind, segment: SegmentReader::new(file, written.footer_len, rows as u64), folder }
    }

    /// A merge of segments over thirds of `values`, less the middle of each; and the values that it keeps.
    async fn merged(kind: &'static dyn IndexKind, values: &ArrayRef) -> (Self, ArrayRef) {
        let third = values.len().div_ceil(3);
        let (mut parts, mut inputs, mut kept, mut rows) = (Vec::new(), Vec::new(), Vec::new(), 0);
        for start in (0..values.len()).step_by(third) {
            let part = values.slice(start, third.min(values.len() - start));
            let built = Self::new(kind, &part).await;
            let mut input = MergeInput::new(built.segment.clone());
            for run in [0..part.len() / 3, part.len() / 2..part.len()].into_iter().filter(|run| !run.is_empty()) {
                input.keep(run.start as u64..run.end as u64, rows as u64);
                kept.push(part.slice(run.start, run.len()));
                rows += run.len();
            }
            inputs.push(input);
            parts.push(built);
        }
        let merged = Self::written(kind, rows, async |out| kind.merge(inputs, out).await.unwrap().unwrap()).await;
        (merged, arrow::compute::concat(&Vec::from_iter(kept.iter().map(AsRef::as_ref))).unwrap())
    }

    async fn search(&self, predicate: &Predicate, counters: &Counters) -> Result<Matches> {
        self.kind.filters().unwrap().search(Search { segment: &self.segment, predicate, counters }).await
    }
}

fn fitting(data_type: &DataType) -> impl Iterator<Item = &'static dyn IndexKind> {
    KINDS.iter().copied().filter(|kind| kind.fits(data_type))
}

fn scrambled(rows: usize) -> impl Iterator<Item = i64> {
    (0..rows as i64).map(|row| row.wrapping_mul(0x9E37_79B9_7F4A_7C15_u64 as i64) >> 20)
}

fn equals(key: i64) -> Predicate {
    Predicate::Keys(KeyPredicate { keys: KeySet::from_iter([KeyRange::point(Key::signed(key))]), null: false })
}

fn values() -> impl Strategy<Value = ArrayRef> {
    (prop_oneof![1..50usize, 1..12_000usize], prop::sample::select(&[2, 300, 1 << 40]), 0..5, any::<bool>()).prop_map(
        |(rows, distinct, shape, nulls)| {
            let numbers = scrambled(rows).zip(0..).map(|(value, row)| {
                (!nulls || row % 5000 > 9).then_some(if shape == 0 { row / 3 } else { value % distinct })
            });
            let float =
                |value: i64| [f64::NAN, -0.0, 0.0, f64::INFINITY].get(value as usize).copied().unwrap_or(value as f64);
            match shape {
                0 | 1 => Arc::new(Int64Array::from_iter(numbers)) as ArrayRef,
                2 => Arc::new(Float64Array::from_iter(numbers.map(|value| value.map(float)))),
                3 => Arc::new(StringArray::from_iter(
                    numbers.map(|value| value.map(|value| format!("{value}\0").repeat(value.rem_euclid(3) as usize))),
                )),
                // Long keys, which differ only beyond what is stored of them.
                _ => Arc::new(StringArray::from_iter(
                    numbers.take(150).map(|value| value.map(|value| format!("{value:>9000}"))),
                )),
            }
        },
    )
}

/// For each range: where it starts, where it ends unless it is a point, and whether it is open above.
type Ranges = Vec<(Index, Option<Index>, bool)>;

fn predicate(array: &ArrayRef, ranges: &Ranges, null: bool) -> Predicate {
    let mut keys = vec![Key::default(), Key::signed(-77)];
    for_each_key(array, |key| keys.extend(key.map(Key::from))).unwrap();
    let range = |(start, end, open): &(Index, Option<Index>, bool)| match end {
        None => KeyRange::point(start.get(&keys).clone()),
        Some(end) => KeyRange { start: start.get(&keys).clone(), end: (!open).then(|| end.get(&keys).clone()) },
    };
    Predicate::Keys(KeyPredicate { keys: ranges.iter().map(range).collect(), null })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 50, ..Default::default() })]

    #[test]
    fn a_search_of_a_built_or_merged_segment_finds_every_row_that_passes(
        array in values(),
        queries in prop::collection::vec((prop::collection::vec((any::<Index>(), prop::option::weighted(0.3, any::<Index>()), prop::bool::weighted(0.2)), 0..4), any::<bool>()), 8),
    ) {
        let built = fitting(array.data_type()).map(|kind| (pool::block_on(Built::new(kind, &array)), array.clone()));
        let merged = ["BTREE", "BITMAP"].map(|name| pool::block_on(Built::merged(kind(name).unwrap(), &array)));
        let all = Vec::from_iter(built.chain(merged));
        for (ranges, null) in &queries {
            let (predicate, counters) = (predicate(&array, ranges, *null), Counters::default());
            for (built, values) in all.iter().filter(|(built, _)| built.kind.filters().unwrap().parse(&predicate, array.len() as u64).is_some()) {
                let passing = RowRanges::from_mask(0, &predicate.keys().unwrap().evaluate(values).unwrap());
                let estimate = pool::block_on(built.kind.filters().unwrap().estimate(Search { segment: &built.segment, predicate: &predicate, counters: &counters })).unwrap();
                match pool::block_on(built.search(&predicate, &counters)).unwrap() {
                    Matches::Exact(rows) => prop_assert_eq!((estimate.rows, &rows), (passing.row_count(), &passing)),
                    Matches::AtMost(rows) => prop_assert_eq!(&passing - &rows, RowRanges::EMPTY, "{}", built.kind.name()),
                }
            }
        }
    }
}

#[tokio::test]
async fn one_key_reads_a_few_pages_and_leaves_a_few_rows() {
    let (shuffled, sorted) = (Vec::from_iter(scrambled(100_000)), Vec::from_iter(0..100_000));
    for (name, values, most_rows, requests) in [
        ("BTREE", &shuffled, 1, 2),
        ("BITMAP", &sorted, 1, 2),
        ("BLOOMFILTER", &shuffled, 4096, 2),
        ("ZONEMAP", &sorted, 1024, 2),
    ] {
        let built = Built::new(kind(name).unwrap(), &(Arc::new(Int64Array::from(values.clone())) as ArrayRef)).await;
        let counters = Counters::default();
        let (Matches::Exact(rows) | Matches::AtMost(rows)) =
            built.search(&equals(values[54_321]), &counters).await.unwrap();
        assert!(rows.contains(54_321) && rows.row_count() <= most_rows, "{name}");
        assert_eq!(counters.get().requests, requests, "{name}");
        assert!(counters.get().index_bytes < 24_000, "{name}");
    }
}

#[tokio::test]
async fn counting_a_range_reads_two_leaves() {
    let built =
        Built::new(kind("BTREE").unwrap(), &(Arc::new(Int64Array::from_iter_values(0..100_000)) as ArrayRef)).await;
    let keys = KeySet::from_iter([KeyRange { start: Key::signed(10_000), end: Some(Key::signed(90_000)) }]);
    let (predicate, counters) = (Predicate::Keys(KeyPredicate { keys, null: false }), Counters::default());
    let estimate = built
        .kind
        .filters()
        .unwrap()
        .estimate(Search { segment: &built.segment, predicate: &predicate, counters: &counters })
        .await
        .unwrap();
    assert_eq!((estimate.rows, counters.get().requests), (80_000, 3));
}

#[tokio::test]
async fn a_damaged_page_is_refused() {
    for kind in fitting(&DataType::Int64) {
        let built = Built::new(kind, &(Arc::new(Int64Array::from_iter_values(0..10_000)) as ArrayRef)).await;
        let path = built.folder.path().join("segment");
        let mut bytes = std::fs::read(&path).unwrap();
        bytes.iter_mut().step_by(50).for_each(|byte| *byte ^= 1);
        std::fs::write(&path, bytes).unwrap();
        assert!(
            matches!(built.search(&equals(5), &Counters::default()).await, Err(Error::CorruptData { .. })),
            "{}",
            kind.name()
        );
    }
}
