//! Tests of manifests and commits.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::datatypes::{DataType, Field, Schema as ArrowSchema};
use object_store::memory::InMemory;
use pilum_core::store::Location;
use pilum_core::{Error, Result, checksum};
use pilum_table::{Cleanup, Commit, Fragment, Index, NewRows, Schema, Segment, Snapshot, StoredFile, Table, WriteMode};

fn in_memory() -> Table {
    Table::new(Location::in_store(Arc::new(InMemory::new()), "memory://"))
}

fn index(name: &str, segments: Vec<Segment>) -> Index {
    Index { name: name.into(), kind: "BTREE".into(), field: 0, parameters: Default::default(), segments }
}

/// One fragment of `rows` rows for a table with this one column.
fn new_rows(column: &str, rows: u64) -> NewRows {
    let schema = Schema::new(Arc::new(ArrowSchema::new(vec![Field::new(column, DataType::Int64, true)])), 0..).unwrap();
    let file = StoredFile { path: "_indices/one".into(), size: 1 };
    let segment =
        Segment { file, checksum: None, footer_len: 1, key_type: DataType::Int64, fragments: vec![(0, rows)] };
    let fragments = vec![Fragment { rows, ..Fragment::default() }];
    NewRows { schema: Arc::new(schema), dataset: None, fragments, indexed: vec![index("by_x", vec![segment])] }
}

async fn commit(table: &Table, edit: impl Fn(Option<&Snapshot>) -> Result<Snapshot>) -> Result<Arc<Snapshot>> {
    let mut commit = Commit::new(table.clone(), None, SystemTime::now());
    loop {
        let latest = commit.latest().await?;
        if let Some(committed) = commit.publish(latest.as_deref(), edit(latest.as_deref())?).await? {
            return Ok(committed);
        }
    }
}

async fn write(table: &Table, mode: WriteMode, column: &str, rows: u64) -> Result<Arc<Snapshot>> {
    commit(table, |latest| Snapshot::written(latest, mode, &new_rows(column, rows))).await
}

async fn create_index(table: &Table) -> Result<Arc<Snapshot>> {
    commit(table, |latest| {
        let mut next = latest.unwrap().next("create_index");
        next.create_index(&index("by_x", Vec::new()), true).map(|_| next)
    })
    .await
}

fn on_disk(folder: &tempfile::TempDir) -> Table {
    Table::new(Location::parse(folder.path().to_str().unwrap()).unwrap())
}

const EVERYTHING: Cleanup =
    Cleanup { older_than: Duration::ZERO, retain_versions: 1, delete_unverified: false, dry_run: false };

async fn rows(table: &Table) -> Vec<u64> {
    table.latest().await.unwrap().unwrap().fragments.iter().map(|fragment| fragment.rows).collect()
}

#[tokio::test]
async fn rival_appends_all_land_once() {
    let table = in_memory();
    let append = |rows| {
        let table = table.clone();
        pilum_core::pool::spawn(async move { write(&table, WriteMode::Append, "x", rows).await.unwrap().version })
    };
    let mut versions = futures::future::join_all((1..=40).map(append)).await;
    let mut landed = rows(&table).await;
    [&mut versions, &mut landed].into_iter().for_each(|numbers| numbers.sort_unstable());
    assert_eq!([versions, landed], [Vec::from_iter(1..=40), Vec::from_iter(1..=40)]);
}

#[tokio::test]
async fn a_stalled_writer_cannot_take_the_number_of_a_version_that_was_cleaned_up() {
    let folder = tempfile::tempdir().unwrap();
    for table in [in_memory(), on_disk(&folder)] {
        let first = write(&table, WriteMode::Create, "x", 1).await.unwrap();
        for rows in [2, 3] {
            write(&table, WriteMode::Append, "x", rows).await.unwrap();
        }
        let second = table.root().join(&format!("_versions/{:020}.manifest", u64::MAX - 2));
        let bytes = second.get().await.unwrap().unwrap();
        table.clean_up(&EVERYTHING).await.unwrap();
        let mut stalled = Commit::new(table.clone(), None, SystemTime::now());
        let outcome = stalled.publish(Some(&first), first.next("stalled")).await;
        assert!(matches!(outcome, Ok(None)) && !stalled.is_in_doubt());
        // This is what a put leaves that stalls until after the cleanup.
        second.put(bytes.into()).await.unwrap();
        table.root().join("_refs/latest").put("2".into()).await.unwrap();
        assert_eq!((rows(&table).await, table.versions().await.unwrap()), (vec![1, 2, 3], vec![3]));
        assert!(matches!(table.version(2).await, Err(Error::NotFound(_))));
    }
}

#[tokio::test]
async fn a_pinned_version_outlasts_a_cleanup_and_an_old_writer_is_refused() {
    let table = in_memory();
    for rows in [1, 2] {
        write(&table, WriteMode::Append, "x", rows).await.unwrap();
    }
    assert_eq!(table.pinned(1, |_| table.clean_up(&EVERYTHING)).await.unwrap().old_versions, 0);
    assert!(matches!(table.set_tag("late", 1, false).await, Err(Error::NotFound(_))));
    assert_eq!(table.clean_up(&EVERYTHING).await.unwrap().old_versions, 1);
    let latest = table.latest().await.unwrap().unwrap();
    let mut old = Commit::new(table, None, SystemTime::now() - Duration::from_secs(7 * 24 * 3600));
    assert!(matches!(old.publish(Some(&latest), latest.next("old")).await, Err(Error::Conflict(_))));
}

#[tokio::test]
async fn the_hint_is_never_final() {
    let folder = tempfile::tempdir().unwrap();
    let table = on_disk(&folder);
    for rows in 1..=3 {
        write(&table, WriteMode::Append, "x", rows).await.unwrap();
    }
    for hint in ["1", "99", "0", "", "\u{0}garbage", "18446744073709551615"] {
        table.root().join("_refs/latest").put(hint.into()).await.unwrap();
        assert_eq!(table.latest().await.unwrap().unwrap().version, 3, "{hint}");
    }
}

#[tokio::test]
async fn ids_are_never_reused_and_a_stale_append_follows_an_overwrite_by_name() {
    let table = in_memory();
    write(&table, WriteMode::Create, "x", 1).await.unwrap();
    let second = write(&table, WriteMode::Overwrite, "x", 2).await.unwrap();
    assert_eq!((second.schema.ids(), second.fragments[0].id), (&[1][..], 1));
    write(&table, WriteMode::Append, "x", 3).await.unwrap();
    assert_eq!(rows(&table).await, [2, 3]);
    write(&table, WriteMode::Overwrite, "y", 4).await.unwrap();
    assert!(matches!(write(&table, WriteMode::Append, "x", 5).await, Err(Error::Conflict(_))));
    assert!(matches!(create_index(&table).await, Err(Error::Conflict(_))));
}

#[tokio::test]
async fn a_rebased_segment_names_the_ids_that_its_fragments_got() {
    let table = in_memory();
    write(&table, WriteMode::Create, "x", 1).await.unwrap();
    create_index(&table).await.unwrap();
    for rows in [2, 3] {
        write(&table, WriteMode::Append, "x", rows).await.unwrap();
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
        write(&table, WriteMode::Create, "x", 1).await.unwrap();
        let manifest = table.root().join("_versions/18446744073709551614.manifest");
        let body = checksum::unseal(manifest.get().await.unwrap().unwrap(), &manifest).unwrap();
        manifest.put(checksum::seal([&body, field].concat())).await.unwrap();
        assert!(matches!(table.latest().await, Err(Error::Unsupported(message)) if message.contains(named)));
    }
}
