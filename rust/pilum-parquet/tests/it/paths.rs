use arrow::array::{ArrayRef, BooleanArray, RecordBatchReader};
use arrow::compute::{concat_batches, filter};
use bytes::Bytes;
use parquet::arrow::arrow_reader::ParquetRecordBatchReader;
use parquet::basic::{Compression, Encoding};
use pilum_core::store::Counters;
use pilum_core::value::{Bounds, Extent};
use pilum_core::{RowRanges, pool};
use pilum_parquet::ReadPath;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use rand::SeedableRng;
use rand::rngs::StdRng;

use crate::samples::*;

const ROWS: u64 = 1000;

fn stock(file: Bytes, rows: &RowRanges) -> ArrayRef {
    let reader = ParquetRecordBatchReader::try_new(file, 333).unwrap();
    let whole = concat_batches(&reader.schema(), &reader.map(Result::unwrap).collect::<Vec<_>>()).unwrap();
    filter(whole.column(0), &BooleanArray::new(rows.to_mask(0..ROWS), None)).unwrap()
}

fn style() -> impl Strategy<Value = Style> {
    use Compression::*;
    let codecs = vec![
        UNCOMPRESSED,
        UNCOMPRESSED,
        SNAPPY,
        LZ4,
        LZ4_RAW,
        ZSTD(Default::default()),
        GZIP(Default::default()),
        BROTLI(Default::default()),
    ];
    (select(&ENCODINGS), select(&VERSIONS), select(codecs), any::<bool>(), 20..400usize).prop_map(
        |(encoding, version, codec, page_index, page_rows)| Style { encoding, version, codec, page_index, page_rows },
    )
}

fn selection() -> impl Strategy<Value = RowRanges> {
    let run =
        (0..ROWS, prop_oneof![8 => Just(1u64), 1 => 1..300u64]).prop_map(|(start, len)| start..(start + len).min(ROWS));
    prop_oneof![prop::collection::vec(run.clone(), 0..4), prop::collection::vec(run, 0..60)]
        .prop_map(RowRanges::from_iter)
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn every_path_equals_the_stock_reader(
        data_type in prop_oneof![6 => select(flat_types()), 1 => select(repeated_types())],
        nulls in select(&[None, Some(0.0), Some(0.3), Some(1.0)]),
        style in style(),
        rows in selection(),
        seed: u64,
    ) {
        let array = column(&data_type, ROWS as usize, nulls.unwrap_or(0.0), &mut StdRng::seed_from_u64(seed));
        let file = write(&array, nulls.is_some(), style);
        let (reader, want) = (pool::block_on(open(&file)).unwrap(), stock(file, &rows));
        for path in [ReadPath::Sparse, ReadPath::Bulk, ReadPath::Dense] {
            let read = pool::block_on(reader.clone().with_path(path).read(&rows, &[0], &Counters::default())).unwrap();
            prop_assert_eq!(&read[0], &want, "{:?}", path);
        }
        // A struct's fields, which are null wherever a struct above them is, come out the same on both paths too.
        let fields = Vec::from_iter(1..reader.fields().nodes().len());
        let [sparse, bulk, dense] = [ReadPath::Sparse, ReadPath::Bulk, ReadPath::Dense]
            .map(|path| pool::block_on(reader.clone().with_path(path).read(&rows, &fields, &Counters::default())).unwrap());
        prop_assert_eq!(&sparse, &dense);
        prop_assert_eq!(&bulk, &dense);
    }
}

#[tokio::test]
async fn one_row_of_each_type_and_encoding_takes_the_sparse_path() {
    let random = &mut StdRng::seed_from_u64(1);
    for data_type in flat_types() {
        for nullable in [false, true] {
            let array = column(&data_type, 120, if nullable { 0.3 } else { 0.0 }, random);
            for (encoding, version) in
                ENCODINGS.into_iter().flat_map(|encoding| VERSIONS.map(|version| (encoding, version)))
            {
                let style =
                    Style { encoding, version, codec: Compression::SNAPPY, page_index: nullable, page_rows: 50 };
                let (reader, counters) = (open(&write(&array, nullable, style)).await.unwrap(), Counters::default());
                let read = reader.read(&(77..78).into(), &[0], &counters).await.unwrap();
                assert_eq!(&read[0], &array.slice(77, 1), "{data_type} {style:?}");
                let leaves = reader.fields().nodes().iter().filter(|node| node.children.is_empty()).count() as u64;
                assert_eq!(
                    (counters.get().sparse_pages, counters.get().dense_pages),
                    (leaves, 0),
                    "{data_type} {style:?}"
                );
            }
        }
    }
}

#[tokio::test]
async fn statistics_hold_the_values_of_their_rows() {
    let random = &mut StdRng::seed_from_u64(2);
    let style = Style {
        encoding: Encoding::PLAIN,
        version: VERSIONS[0],
        codec: Compression::UNCOMPRESSED,
        page_index: true,
        page_rows: 40,
    };
    for data_type in flat_types().into_iter().filter(|data_type| !data_type.is_nested()) {
        let array = column(&data_type, 600, 0.5, random);
        let reader = open(&write(&array, true, style)).await.unwrap();
        let pages = reader.page_bounds(0, 0, &data_type, &Counters::default()).await.unwrap().unwrap();
        assert_eq!(pages.len(), 15);
        for (rows, stored) in pages.iter().chain(reader.group_bounds(0, &data_type).iter()) {
            let exact = Bounds::of(&array.slice(rows.start as usize, (rows.end - rows.start) as usize)).unwrap();
            // Another writer's maximum may be a cut prefix, and nothing is past every key that starts with some.
            let has_no_limit = matches!(&exact.extent, Extent::Between(_, max) if max.past_prefix().is_none());
            assert!(stored.extent != Extent::Unknown || has_no_limit, "{data_type}");
            assert_eq!(&exact.merge(stored), stored, "{data_type}");
        }
    }
}
