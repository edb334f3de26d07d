//! A second stored dataset, for what a table gathers as it lives: deletions, new columns, a tag and the other indexes.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Float32Type, Int32Type, Int64Type};
use pilum::{Alteration, Dataset, IndexUse, Nearest, NewColumns, WriteBuilder};

use crate::support::{ids, new_fixture, stored, write};

/// Enough for a search to use a vector index.
const ROWS: i64 = 1100;
const VECTOR_KINDS: [(&str, &str); 2] = [("coded", "IVF_SQ"), ("flat", "IVF_FLAT")];

fn table() -> RecordBatch {
    let text = |spell: fn(i64) -> String| Arc::new(StringArray::from_iter_values((0..ROWS).map(spell)));
    let vectors = (0..ROWS).map(|row| Some([Some((row % 30) as f32), Some((row / 30) as f32)]));
    let vectors = Arc::new(FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, 2));
    let labels = (0..ROWS as i32).map(|row| Some([Some(row % 200), Some(-1)]));
    let columns: [(_, ArrayRef); 7] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS))),
        ("old", Arc::new(Int32Array::from_iter_values((0..ROWS as i32).map(|row| row % 150)))),
        ("labels", Arc::new(ListArray::from_iter_primitive::<Int32Type, _, _>(labels))),
        ("text", text(|row| format!("row <{row}> of many"))),
        ("doc", text(|row| format!(r#"{{"a": {{"b": {row}}}}}"#))),
        ("coded", vectors.clone()),
        ("flat", vectors),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

async fn build(uri: &str) {
    let mut dataset = write(WriteBuilder::new(uri), table()).await;
    dataset.create_tag("first", 1).await.unwrap();
    for (column, kind) in [("old", "BITMAP"), ("labels", "LABEL_LIST"), ("text", "NGRAM")].iter().chain(&VECTOR_KINDS) {
        dataset.create_index(column, kind).name(column).execute().await.unwrap();
    }
    dataset.create_index("doc", "BTREE").json_path("a.b").name("doc").execute().await.unwrap();
    dataset.delete("id IN (7, 64)").await.unwrap();
    dataset.add_columns(NewColumns::sql([("twice", "id * 2")])).await.unwrap();
    dataset.alter_columns([Alteration::new("old").rename("kind").widen(Int64Type::DATA_TYPE)]).await.unwrap();
}

async fn check(uri: &str) {
    let dataset = Dataset::open(uri).await.unwrap();
    let live = Vec::from_iter((0..ROWS).filter(|row| ![7, 64].contains(row)));
    assert_eq!(ids(&dataset.scan().filter("twice = id * 2 AND kind = id % 150")).await, live);
    let first = dataset.checkout_version("first").await.unwrap();
    assert_eq!(first.scan().to_batches().await.unwrap(), [table()]);
    for (index, filter, want) in [
        ("old", "kind = 7", Vec::from_iter((157..ROWS).step_by(150))),
        ("labels", "array_has(labels, 64)", vec![264, 464, 664, 864, 1064]),
        ("text", "text LIKE '%<123>%'", vec![123]),
        ("doc", "json_get_int(doc, '$.a.b') IN (7, 8)", vec![8]),
    ] {
        let scanner = dataset.scan().filter(filter).use_scalar_index(IndexUse::Always);
        assert_eq!((ids(&scanner).await, scanner.profile().await.unwrap().indexes_used), (want, vec![index.into()]));
    }
    for (column, _) in VECTOR_KINDS {
        let scanner = dataset.scan().nearest(Nearest::new(column, [4.2, 2.1], 2));
        assert_eq!(
            (ids(&scanner).await, scanner.profile().await.unwrap().indexes_used),
            (vec![65, 94], vec![column.into()])
        );
    }
}

#[tokio::test]
async fn the_stored_changed_dataset_of_each_format_opens_whole() {
    for name in ["format-1-changed", "format-2-changed"] {
        check(&stored(name)).await;
    }
}

#[tokio::test]
async fn the_same_changed_dataset_written_today_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let place = new_fixture(folder.path(), "-changed");
    build(&place).await;
    check(&place).await;
}
