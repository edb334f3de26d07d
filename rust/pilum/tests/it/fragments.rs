//! The format allows fragments of several files, with constants, absent columns and deletions. They must read right.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use pilum::{Dataset, IndexUse, RowRanges, WriteBuilder, WriteMode};
use pilum_core::store::Location;
use pilum_table::{Fragment, Layout, Operation, Schema, Table};

use crate::support::{ids, ids_of, uri, write};

/// Ten rows, of which 2, 3 and 7 are deleted.
async fn dataset(uri: &str) -> Dataset {
    let table = Table::new(Location::parse(uri).unwrap());
    let mut files = Vec::new();
    for (field, (name, factor)) in (0..).zip([("id", 1), ("double", 2)]) {
        let column: ArrayRef = Arc::new(Int64Array::from_iter_values((0..10).map(|id| id * factor)));
        write(WriteBuilder::new(uri).mode(WriteMode::Overwrite), RecordBatch::try_from_iter([(name, column)]).unwrap())
            .await;
        let mut file = table.latest().await.unwrap().unwrap().fragments[0].files[0].clone();
        file.layout = Arc::new(Layout {
            stored: Schema::new(file.layout.stored.arrow().clone(), [field]).unwrap(),
            leaves: vec![0],
        });
        files.push(file);
    }
    let fragment = Fragment {
        rows: 10,
        files,
        constants: [(2, Arc::new(StringArray::from(vec!["north"])) as ArrayRef)].into(),
        deletions: Some(table.write_deletions(&RowRanges::from_iter([2..4, 7..8])).await.unwrap()),
        ..Fragment::default()
    };
    let fields =
        [("id", DataType::Int64), ("double", DataType::Int64), ("region", DataType::Utf8), ("absent", DataType::Int32)];
    let schema = ArrowSchema::new(fields.map(|(name, data_type)| Field::new(name, data_type, true)).to_vec());
    let schema = Arc::new(Schema::new(Arc::new(schema), 0..).unwrap());
    table
        .commit(
            None,
            &Operation::Write { mode: WriteMode::Overwrite, schema, fragments: vec![fragment], indexed: Vec::new() },
        )
        .await
        .unwrap();
    Dataset::open(uri).await.unwrap()
}

#[tokio::test]
async fn columns_come_from_their_files_their_constants_or_nowhere() {
    let folder = tempfile::tempdir().unwrap();
    let dataset = dataset(uri(folder.path())).await;
    assert_eq!(ids(&dataset.scan().filter("double > 10 AND region = 'north' AND absent IS NULL")).await, [6, 8, 9]);
    let row = dataset.take(&[2]).await.unwrap().remove(0);
    assert_eq!((row["region"].as_string::<i32>().value(0), row["absent"].null_count()), ("north", 1));
    assert!(dataset.data_files().await.unwrap_err().to_string().contains("compact"));
}

#[tokio::test]
async fn positions_counts_and_indexes_leave_deleted_rows_out() {
    let folder = tempfile::tempdir().unwrap();
    let mut dataset = dataset(uri(folder.path())).await;
    dataset.create_index("double", "BTREE").execute().await.unwrap();
    assert_eq!(ids_of(&dataset.take(&[6, 2, 5]).await.unwrap()), [9, 4, 8]);
    assert_eq!(ids(&dataset.scan().offset(1).limit(3)).await, [1, 4, 5]);
    let indexed = dataset.scan().filter("double BETWEEN 4 AND 16").use_scalar_index(IndexUse::Always);
    assert_eq!(
        (ids(&indexed).await, indexed.count_rows().await.unwrap(), dataset.num_rows()),
        (vec![4, 5, 6, 8], 4, 7)
    );
}
