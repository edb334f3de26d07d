//! A stored dataset pins the format: every later build must read it, whole. See `tests/fixtures/README.md`.

use std::sync::Arc;

use arrow::array::*;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Field, Int8Type, Int32Type};
use pilum::{Dataset, IndexUse, WriteBuilder, WriteMode};

use crate::support::{ids, new_fixture, stored, write};

const INDEXES: [(&str, &str, &str); 5] = [
    ("name", "BTREE", "name = 'row 1234' OR name IS NULL"),
    ("price", "BTREE", "price BETWEEN 12.34 AND 12.36"),
    ("place.x", "ZONEMAP", "place.x > 749"),
    ("id", "BLOOMFILTER", "id IN (7, 1499)"),
    ("shape", "RTREE", "ST_BoxIntersects(ST_Box2D(shape), ST_MakeBox2D(3, 2, 3.5, 3))"),
];

fn table() -> RecordBatch {
    let rows = || 0..1500;
    let point = |row: i64| {
        [&[1, 1, 0, 0, 0][..], &((row % 50) as f64).to_le_bytes(), &((row / 50) as f64).to_le_bytes()].concat()
    };
    let x: ArrayRef = Arc::new(Float32Array::from_iter_values(rows().map(|row| row as f32 / 2.0)));
    let columns: [(_, ArrayRef); 8] = [
        ("shape", Arc::new(BinaryArray::from_iter_values(rows().map(point)))),
        ("id", Arc::new(Int64Array::from_iter_values(rows()))),
        ("name", Arc::new(StringArray::from_iter(rows().map(|row| (row != 5).then(|| format!("row {row}")))))),
        (
            "price",
            Arc::new(
                Decimal128Array::from_iter_values(rows().map(i128::from)).with_precision_and_scale(20, 2).unwrap(),
            ),
        ),
        (
            "day",
            Arc::new(
                TimestampSecondArray::from_iter_values(rows().map(|row| row * 86_400)).with_timezone("Europe/Oslo"),
            ),
        ),
        (
            "size",
            Arc::new(DictionaryArray::<Int8Type>::from_iter(rows().map(|row| ["small", "large"][row as usize % 2]))),
        ),
        ("place", Arc::new(StructArray::from(vec![(Arc::new(Field::new("x", DataType::Float32, false)), x)]))),
        (
            "parts",
            Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(
                rows().map(|row| Some(vec![Some(1); row as usize % 3])),
            )),
        ),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

async fn build(uri: &str) {
    write(WriteBuilder::new(uri), table().slice(0, 1000)).await;
    let mut dataset = write(WriteBuilder::new(uri).mode(WriteMode::Append), table().slice(1000, 500)).await;
    for (column, kind, _) in INDEXES {
        dataset.create_index(column, kind).execute().await.unwrap();
    }
}

async fn check(uri: &str) {
    let dataset = Dataset::open(uri).await.unwrap();
    assert_eq!(concat_batches(dataset.schema(), &dataset.scan().to_batches().await.unwrap()).unwrap(), table());
    assert_eq!(Dataset::open_version(uri, 1).await.unwrap().num_rows(), 1000);
    let wanted = [vec![5, 1234], vec![1234, 1235, 1236], vec![1499], vec![7, 1499], vec![103, 153]];
    for ((column, _, filter), want) in INDEXES.into_iter().zip(wanted) {
        let scanner = dataset.scan().filter(filter).use_scalar_index(IndexUse::Always);
        assert_eq!(
            (ids(&scanner).await, scanner.profile().await.unwrap().indexes_used),
            (want, vec![format!("{column}_idx")])
        );
    }
}

#[tokio::test]
async fn the_stored_dataset_of_each_format_opens_whole() {
    for name in ["format-1", "format-2"] {
        check(&stored(name)).await;
    }
}

#[tokio::test]
async fn the_same_dataset_written_today_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let place = new_fixture(folder.path(), "");
    build(&place).await;
    check(&place).await;
}
