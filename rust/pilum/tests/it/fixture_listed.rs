//! A third stored dataset, for what only format 2 has: lists, layers of deletions, long keys, a config and receipts.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use pilum::{CommitOptions, Dataset, IndexUse, MapUpdate, WriteBuilder, WriteMode};

use crate::support::{ids, new_fixture, stored, write};

/// The first fragment has this many rows, and each of the others one.
const FIRST_ROWS: i64 = 2000;
const ROWS: i64 = FIRST_ROWS + 65;

fn long_key(id: i64) -> String {
    format!("{:>200}", id % 1000)
}

fn rows(ids: std::ops::Range<i64>) -> RecordBatch {
    let keys: ArrayRef = Arc::new(StringArray::from_iter_values(ids.clone().map(long_key)));
    RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(ids)) as ArrayRef), ("key", keys)])
        .unwrap()
}

async fn build(uri: &str) {
    let config = [("compression", "zstd"), ("auto_optimize", "false")];
    write(WriteBuilder::new(uri).config(config), rows(0..FIRST_ROWS)).await;
    let options = CommitOptions::default().transaction("loader", 41).message("the rest");
    let append = WriteBuilder::new(uri).mode(WriteMode::Append).max_rows_per_file(1).commit_options(options);
    let mut dataset = write(append, rows(FIRST_ROWS..ROWS)).await;

    for kind in ["BTREE", "BITMAP"] {
        dataset.create_index("key", kind).name(kind).execute().await.unwrap();
    }
    // The first makes a layer, and the second stays in the fragment's entry.
    dataset.delete("id < 2000 AND id % 3 = 0").await.unwrap();
    dataset.delete("id = 1").await.unwrap();
    dataset.update_metadata(MapUpdate::default().set("owner", "sales")).await.unwrap();
    dataset.create_tag("loaded", 2).await.unwrap();
}

async fn check(uri: &str) {
    let dataset = Dataset::open(uri).await.unwrap();
    let live = (0..ROWS).filter(|&id| id != 1 && (id >= FIRST_ROWS || id % 3 != 0));
    assert_eq!(ids(&dataset.scan()).await, Vec::from_iter(live));
    assert_eq!(dataset.validate().await.unwrap(), [""; 0]);

    for (used, ignored) in [("BTREE", "BITMAP"), ("BITMAP", "BTREE")] {
        let lookup = dataset.scan().filter("key = $key").param("key", long_key(8));
        let lookup = lookup.use_scalar_index(IndexUse::Always).ignored_scalar_indices([ignored]);
        assert_eq!(ids(&lookup).await, [8, 2008]);
        assert_eq!(lookup.profile().await.unwrap().indexes_used, [used]);
    }
    assert_eq!((&dataset.config()["compression"][..], &dataset.metadata()["owner"][..]), ("zstd", "sales"));
    assert_eq!(dataset.last_transaction("loader").await.unwrap(), Some(41));
    let loaded = dataset.checkout_version("loaded").await.unwrap();
    assert_eq!((loaded.num_rows(), &loaded.version_info().properties["commit_message"][..]), (ROWS as u64, "the rest"));
}

#[tokio::test]
async fn the_stored_listed_dataset_of_format_2_opens_whole() {
    check(&stored("format-2-listed")).await;
}

#[tokio::test]
async fn the_same_listed_dataset_written_today_opens_whole() {
    let folder = tempfile::tempdir().unwrap();
    let place = new_fixture(folder.path(), "-listed");
    build(&place).await;
    check(&place).await;
}
