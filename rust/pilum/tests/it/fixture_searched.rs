//! A fourth stored dataset, for the indexes that rank: `INVERTED`, `IVF_RQ` and `IVF_PQ`.

use std::sync::Arc;

use arrow::array::{ArrayRef, FixedSizeListArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Float32Type;
use pilum::{Dataset, MatchQuery, Nearest, PhraseQuery, WriteBuilder};

use crate::support::{ids, new_fixture, stored, write};

const ROWS: i64 = 1500;
const DIMENSIONS: i64 = 16;
/// Each has an index of the same name.
const VECTOR_COLUMNS: [&str; 3] = ["rq", "pq4", "pq8"];

/// Scattered whole numbers, from a formula that no later library can change.
fn vector(id: i64) -> Vec<f32> {
    let value = |at: i64| ((id * DIMENSIONS + at + 1000).pow(3) % 65_521 % 32) as f32;
    (0..DIMENSIONS).map(value).collect()
}

fn text(id: i64) -> &'static str {
    match id {
        7 => "Runners were running far",
        900 => "far run",
        _ => "plain words",
    }
}

async fn build(uri: &str) {
    let vectors = (0..ROWS).map(|id| Some(vector(id).into_iter().map(Some)));
    let vectors = FixedSizeListArray::from_iter_primitive::<Float32Type, _, _>(vectors, DIMENSIONS as i32);
    let mut columns: Vec<(&str, ArrayRef)> = vec![
        ("id", Arc::new(Int64Array::from_iter_values(0..ROWS))),
        ("text", Arc::new(StringArray::from_iter_values((0..ROWS).map(text)))),
    ];
    columns.extend(VECTOR_COLUMNS.map(|name| (name, Arc::new(vectors.clone()) as ArrayRef)));
    let mut dataset = write(WriteBuilder::new(uri), RecordBatch::try_from_iter(columns).unwrap()).await;

    dataset.create_index("text", "INVERTED").name("text").with_position(true).execute().await.unwrap();
    for (column, kind, bits) in [("rq", "IVF_RQ", 1), ("pq4", "IVF_PQ", 4), ("pq8", "IVF_PQ", 8)] {
        dataset.create_index(column, kind).name(column).num_partitions(4).num_bits(bits).execute().await.unwrap();
    }
}

async fn check(uri: &str) {
    let dataset = Dataset::open(uri).await.unwrap();
    assert_eq!(dataset.validate().await.unwrap(), [""; 0]);

    let word = dataset.scan().full_text_query(MatchQuery::new("runs"));
    assert_eq!(ids(&word).await, [900, 7]);
    assert_eq!(word.profile().await.unwrap().indexes_used, ["text"]);
    assert_eq!(ids(&dataset.scan().full_text_query(PhraseQuery::new("running far"))).await, [7]);

    // With no further candidates, only codes that are read rightly lead to a vector's own row.
    for column in VECTOR_COLUMNS {
        for id in (0..ROWS).step_by(100) {
            let search = dataset.scan().nearest(Nearest::new(column, vector(id), 5).nprobes(1).refine_factor(1));
            assert_eq!(ids(&search).await[0], id, "{column}");
            assert_eq!(search.profile().await.unwrap().indexes_used, [column]);
        }
    }
}

#[tokio::test]
async fn the_stored_searched_dataset_of_format_2_opens_whole() {
    check(&stored("format-2-searched")).await;
}

#[tokio::test]
async fn the_same_searched_dataset_written_today_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let place = new_fixture(folder.path(), "-searched");
    build(&place).await;
    check(&place).await;
}
