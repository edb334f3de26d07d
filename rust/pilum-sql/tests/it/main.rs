//! Runtime filters never change what a join returns.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
use arrow::compute::cast;
use arrow::datatypes::{DataType, TimeUnit};
use arrow::util::display::array_value_to_string;
use datafusion::prelude::SessionContext;
use pilum::{Dataset, WriteBuilder};
use pilum_core::pool::block_on;
use pilum_sql::{DatasetTable, Options, session_builder};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

const QUERIES: [&str; 16] = [
    "SELECT * FROM a JOIN b ON a.k = b.k",
    "SELECT * FROM a LEFT JOIN b ON a.k = b.k",
    "SELECT * FROM a RIGHT JOIN b ON a.k = b.k",
    "SELECT * FROM a FULL JOIN b ON a.k = b.k",
    "SELECT * FROM a WHERE k IN (SELECT k FROM b)",
    "SELECT * FROM a WHERE k NOT IN (SELECT k FROM b)",
    "SELECT * FROM a WHERE NOT EXISTS (SELECT 1 FROM b WHERE a.k = b.k)",
    "SELECT * FROM a WHERE j = 1 OR EXISTS (SELECT 1 FROM b WHERE a.k = b.k)",
    "SELECT * FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k",
    "SELECT * FROM a JOIN b ON a.k = b.k AND a.j = b.j",
    "SELECT * FROM a JOIN b ON a.k IS NOT DISTINCT FROM b.k AND a.j IS NOT DISTINCT FROM b.j",
    "SELECT * FROM a JOIN b ON a.k = b.k JOIN a c ON c.j = b.j WHERE c.id < 3",
    "SELECT * FROM (SELECT * FROM a ORDER BY id LIMIT 9) x JOIN b ON x.k = b.k",
    "SELECT * FROM (SELECT * FROM a LIMIT 9) x JOIN b ON x.k = b.k",
    "SELECT * FROM (SELECT j, max(k) AS k, count(*) AS n FROM a GROUP BY j) x JOIN b ON x.k = b.k",
    "SELECT * FROM (SELECT k, row_number() OVER (ORDER BY id) AS n FROM a) x JOIN b ON x.k = b.k",
];

type Rows = Vec<(Option<i64>, Option<i64>)>;

fn rows() -> impl Strategy<Value = Rows> {
    let row = (prop::option::weighted(0.9, -20..20i64), prop::option::weighted(0.9, 0..4i64));
    prop_oneof![prop::collection::vec(row.clone(), 0..6), prop::collection::vec(row, 0..80)]
}

fn key_types() -> Vec<(DataType, DataType)> {
    use DataType::*;
    let text_dictionary = Dictionary(Box::new(Int8), Box::new(Utf8));
    let (seconds, millis) = (Timestamp(TimeUnit::Second, None), Timestamp(TimeUnit::Millisecond, None));
    let decimals = (Decimal128(10, 2), Decimal128(25, 3));
    vec![
        (Int64, Int64),
        (Int8, Int64),
        (Int32, Decimal128(12, 1)),
        decimals,
        (Date32, Date32),
        (seconds, millis),
        (text_dictionary, Utf8View),
        (Float64, Float32),
    ]
}

async fn dataset(folder: &tempfile::TempDir, name: &str, rows: &Rows, key: &DataType) -> Dataset {
    let (k, j): (Vec<_>, Vec<_>) = rows.iter().copied().unzip();
    let scale = if matches!(key, DataType::Timestamp(TimeUnit::Millisecond, _)) { 500 } else { 1 };
    let k = Int64Array::from_iter(k.into_iter().map(|k| k.map(|k| k * scale)));
    let columns: [(_, ArrayRef, _); 3] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows.len() as i64)), false),
        ("k", cast(&k, key).unwrap(), true),
        ("j", Arc::new(Int64Array::from(j)), true),
    ];
    let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
    let write = WriteBuilder::new(folder.path().join(name).to_str().unwrap()).max_rows_per_file(25);
    write.execute(RecordBatchIterator::new([Ok(batch.clone())], batch.schema())).await.unwrap()
}

async fn answer(sql: &str, tables: &[(&str, Dataset)], option: (&str, &str), partitioned: bool) -> Vec<Vec<String>> {
    let mut state = session_builder(&Options::default().set(option.0, option.1).unwrap()).unwrap().build();
    let config = state.config_mut().options_mut();
    config.execution.target_partitions = 3;
    if partitioned {
        config.optimizer.hash_join_single_partition_threshold = 0;
        config.optimizer.hash_join_single_partition_threshold_rows = 0;
    }
    let context = SessionContext::new_with_state(state);
    for (name, dataset) in tables {
        context.register_table(*name, Arc::new(DatasetTable::new(dataset.clone()))).unwrap();
    }
    let mut rows = Vec::new();
    for batch in context.sql(sql).await.unwrap().collect().await.unwrap() {
        let row = |row| batch.columns().iter().map(|column| array_value_to_string(column, row).unwrap()).collect();
        rows.extend((0..batch.num_rows()).map(row));
    }
    rows.sort();
    rows
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 24, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 10, ..Default::default() })]

    #[test]
    fn filters_on_equals_filters_off_for_every_join_type(a in rows(), b in rows(), keys in select(key_types()), swap: bool, partitioned: bool) {
        let (folder, keys) = (tempfile::tempdir().unwrap(), if swap { (keys.1, keys.0) } else { keys });
        let tables = [("a", block_on(dataset(&folder, "a", &a, &keys.0))), ("b", block_on(dataset(&folder, "b", &b, &keys.1)))];
        for sql in QUERIES {
            let want = block_on(answer(sql, &tables, ("runtime_filter.enabled", "false"), partitioned));
            for threshold in ["0", "1000"] {
                let got = block_on(answer(sql, &tables, ("runtime_filter.in_filter_threshold", threshold), partitioned));
                prop_assert_eq!(&got, &want, "{} with threshold {}", sql, threshold);
            }
        }
    }
}
