//! Tests of manifests and commits.

mod faulty_store;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use object_store::memory::InMemory;
use pilum_core::store::Location;
use pilum_core::{Error, checksum};
use pilum_table::{Fragment, Index, Operation, Schema, Segment, StoredFile, Table, WriteMode};

use self::faulty_store::{Fault, FaultyStore};

fn in_memory() -> Table {
    Table::new(Location::in_store(Arc::new(InMemory::new()), "memory://"))
}

fn index(name: &str, segments: Vec<Segment>) -> Index {
    Index { name: name.into(), kind: "BTREE".into(), field: 0, parameters: Default::default(), segments }
}

/// Adds one fragment of `rows` rows to a table with this one column.
fn write(mode: WriteMode, column: &str, rows: u64) -> Operation {
    let schema = Schema::new(Arc::new(ArrowSchema::new(vec![Field::new(column, DataType::Int64, true)])), 0..).unwrap();
    let file = StoredFile { path: "_indices/one".into(), size: 1 };
    let segment = Segment { file, footer_len: 1, key_type: DataType::Int64, fragments: vec![(0, rows)] };
    Operation::Write {
        mode,
        schema: Arc::new(schema),
        fragments: vec![Fragment { rows, ..Fragment::default() }],
        indexed: vec![index("by_x", vec![segment])],
    }
}

async fn rows(table: &Table) -> Vec<u64> {
    table.latest().await.unwrap().unwrap().fragments.iter().map(|fragment| fragment.rows).collect()
}

#[tokio::test]
async fn rival_appends_all_land_once() {
    let table = in_memory();
    let append = |rows| {
        let table = table.clone();
        pilum_core::pool::spawn(async move {
            table.commit(None, &write(WriteMode::Append, "x", rows)).await.unwrap().version
        })
    };
    let mut versions = futures::future::join_all((1..=40).map(append)).await;
    let mut landed = rows(&table).await;
    [&mut versions, &mut landed].into_iter().for_each(|numbers| numbers.sort_unstable());
    assert_eq!([versions, landed], [Vec::from_iter(1..=40), Vec::from_iter(1..=40)]);
}

#[tokio::test]
async fn a_failed_put_is_settled_by_reading_the_manifest_back() {
    for (faults, landed) in
        [(vec![Fault::LoseReply], true), (vec![Fault::Refuse, Fault::LoseReply], true), (vec![Fault::Refuse; 3], false)]
    {
        let store = Arc::new(FaultyStore::default());
        let table = Table::new(Location::in_store(store.clone(), "memory://"));
        table.commit(None, &write(WriteMode::Create, "x", 1)).await.unwrap();
        store.fail_next_puts(faults);
        let outcome = table.commit(None, &write(WriteMode::Append, "x", 2)).await;
        assert!(if landed { outcome.is_ok() } else { matches!(outcome, Err(Error::Storage { .. })) });
        assert_eq!(rows(&table).await, if landed { vec![1, 2] } else { vec![1] });
    }
}

#[tokio::test]
async fn the_hint_is_never_final() {
    let table = in_memory();
    for rows in 1..=3 {
        table.commit(None, &write(WriteMode::Append, "x", rows)).await.unwrap();
    }
    for hint in ["1", "99", "0", "", "\u{0}garbage", "18446744073709551615"] {
        table.root().join("_refs/latest").put(hint.into()).await.unwrap();
        assert_eq!(table.latest().await.unwrap().unwrap().version, 3, "{hint}");
    }
}

#[tokio::test]
async fn ids_are_never_reused_and_a_stale_append_follows_an_overwrite_by_name() {
    let table = in_memory();
    let first = table.commit(None, &write(WriteMode::Create, "x", 1)).await.unwrap();
    let second = table.commit(None, &write(WriteMode::Overwrite, "x", 2)).await.unwrap();
    assert_eq!((second.schema.ids(), second.fragments[0].id), (&[1][..], 1));
    table.commit(Some(&first), &write(WriteMode::Append, "x", 3)).await.unwrap();
    assert_eq!(rows(&table).await, [2, 3]);
    table.commit(None, &write(WriteMode::Overwrite, "y", 4)).await.unwrap();
    assert!(matches!(table.commit(Some(&first), &write(WriteMode::Append, "x", 5)).await, Err(Error::Conflict(_))));
    let stale_index = Operation::CreateIndex { index: index("by_x", Vec::new()), replace: true };
    assert!(matches!(table.commit(Some(&first), &stale_index).await, Err(Error::Conflict(_))));
}

#[tokio::test]
async fn a_rebased_segment_names_the_ids_that_its_fragments_got() {
    let table = in_memory();
    table.commit(None, &write(WriteMode::Create, "x", 1)).await.unwrap();
    table.commit(None, &Operation::CreateIndex { index: index("by_x", Vec::new()), replace: false }).await.unwrap();
    for rows in [2, 3] {
        table.commit(None, &write(WriteMode::Append, "x", rows)).await.unwrap();
    }
    let latest = table.latest().await.unwrap().unwrap();
    assert_eq!(
        Vec::from_iter(latest.indices[0].segments.iter().flat_map(|segment| segment.fragments.clone())),
        [(1, 2), (2, 3)]
    );
}

#[tokio::test]
async fn a_newer_format_or_an_unknown_feature_is_refused_by_name() {
    // In protobuf, a later field 1 replaces the format version, and a further field 2 adds a feature.
    for (field, named) in [(&b"\x08\x07"[..], "format version 7"), (b"\x12\x09teleports", "teleports")] {
        let table = in_memory();
        table.commit(None, &write(WriteMode::Create, "x", 1)).await.unwrap();
        let manifest = table.root().join("_versions/18446744073709551614.manifest");
        let body = checksum::unseal(manifest.get().await.unwrap().unwrap(), &manifest).unwrap();
        manifest.put(checksum::seal([&body, field].concat())).await.unwrap();
        assert!(matches!(table.latest().await, Err(Error::Unsupported(message)) if message.contains(named)));
    }
}
