//! Rival writers, stalled ones, and cleanups between them.

use std::time::{Duration, SystemTime};

use arrow::datatypes::DataType;
use pilum_core::Error;
use pilum_core::pool::block_on;
use pilum_core::value::Bounds;
use pilum_table::{Commit, NewSegment, NewSegments, SegmentFile, StoredFile};

use crate::support::*;

#[tokio::test]
async fn rival_appends_all_land_once() {
    let table = in_memory();
    let mut versions = std::thread::scope(|scope| {
        let append = |rows| block_on(append(&table, &new_rows("x", &[rows]))).unwrap().version();
        let writers = Vec::from_iter((1..=40).map(|rows| scope.spawn(move || append(rows))));
        Vec::from_iter(writers.into_iter().map(|writer| writer.join().unwrap()))
    });
    let mut landed = rows(&table).await;
    [&mut versions, &mut landed].into_iter().for_each(|numbers| numbers.sort_unstable());
    assert_eq!([versions, landed], [Vec::from_iter(1..=40), Vec::from_iter(1..=40)]);
}

#[tokio::test]
async fn a_stalled_writer_cannot_take_the_number_of_a_version_that_was_cleaned_up() {
    let folder = tempfile::tempdir().unwrap();
    for table in [in_memory(), on_disk(&folder)] {
        let first = append(&table, &new_rows("x", &[1])).await.unwrap();
        for rows in [2, 3] {
            append(&table, &new_rows("x", &[rows])).await.unwrap();
        }
        let second = table.root().join(&format!("_versions/{:020}.manifest", u64::MAX - 2));
        let bytes = second.get().await.unwrap().unwrap();
        table.clean_up(&EVERYTHING, &()).await.unwrap();
        let mut stalled = Commit::new(table.clone(), None, SystemTime::now());
        let outcome = stalled.store(Some(&first), first.next("stalled")).await;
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
        append(&table, &new_rows("x", &[rows])).await.unwrap();
    }
    assert_eq!(table.pinned(1, |_| table.clean_up(&EVERYTHING, &())).await.unwrap().old_versions, 0);
    assert!(matches!(table.set_tag("late", 1, false).await, Err(Error::NotFound(_))));
    assert_eq!(table.clean_up(&EVERYTHING, &()).await.unwrap().old_versions, 1);
    let latest = table.latest().await.unwrap().unwrap();
    let mut old = Commit::new(table, None, SystemTime::now() - Duration::from_secs(7 * 24 * 3600));
    assert!(matches!(old.store(Some(&latest), latest.next("old")).await, Err(Error::Conflict(_))));
}

#[tokio::test]
async fn the_hint_is_never_final() {
    let folder = tempfile::tempdir().unwrap();
    let table = on_disk(&folder);
    for rows in 1..=3 {
        append(&table, &new_rows("x", &[rows])).await.unwrap();
    }
    for hint in ["1", "99", "0", "", "\u{0}garbage", "18446744073709551615"] {
        table.root().join("_refs/latest").put(hint.into()).await.unwrap();
        assert_eq!(table.latest().await.unwrap().unwrap().version(), 3, "{hint}");
    }
}

#[tokio::test]
async fn ids_are_never_reused_and_a_stale_append_follows_an_overwrite_by_name() {
    let table = in_memory();
    append(&table, &new_rows("x", &[1])).await.unwrap();
    let second = overwrite(&table, &new_rows("x", &[2])).await.unwrap();
    assert_eq!((second.schema.ids(), second.all_fragments().await.unwrap()[0].id), (&[1][..], 1));
    append(&table, &new_rows("x", &[3])).await.unwrap();
    assert_eq!(rows(&table).await, [2, 3]);
    overwrite(&table, &new_rows("y", &[4])).await.unwrap();
    assert!(matches!(append(&table, &new_rows("x", &[5])).await, Err(Error::Conflict(_))));
    let replaced = latest(&table).await.unwrap().next("create_index").create_index(&index(), true);
    assert!(matches!(replaced, Err(Error::Conflict(_))));
}

#[tokio::test]
async fn a_rebased_segment_covers_its_fragments_under_the_ids_that_they_got() {
    let table = in_memory();
    append(&table, &new_rows("x", &[1])).await.unwrap();
    let create = commit(&table, async |latest| {
        let mut draft = latest.unwrap().next("create_index");
        draft.create_index(&index(), true).map(|_| draft)
    });
    create.await.unwrap();

    for count in [2, 3] {
        let stored = StoredFile { path: format!("_indices/{count}"), size: 1 };
        let file = SegmentFile { stored, checksum: None, footer_len: 1, bounds: Bounds::UNKNOWN };
        let segment = NewSegment {
            file,
            types: vec![DataType::Int64],
            fragments: vec![pilum_table::IndexedFragment { id: 0, rows: count, revision: 0 }],
        };
        let mut rows = new_rows("x", &[count]);
        rows.indexed.push(NewSegments { index: index(), segments: vec![segment] });
        append(&table, &rows).await.unwrap();
    }
    let latest = latest(&table).await.unwrap();
    let placed = latest.placed_in(&latest.indices[0], &[0, 1]).await.unwrap();
    assert_eq!(Vec::from_iter(placed.iter().map(|fragments| (fragments.len(), fragments[0].id))), [(1, 1), (1, 2)]);
    assert_eq!(latest.uncovered(&latest.indices[0]).await.unwrap()[0].id, 0);
}

#[tokio::test]
async fn a_version_ages_from_when_the_next_was_committed() {
    let table = in_memory();
    append(&table, &new_rows("x", &[1])).await.unwrap();
    let long_ago = Duration::from_secs(3600);
    // Protobuf takes the last value of a field. This one is the time, one microsecond after 1970.
    amend_manifest(&table, 1, b"\x30\x01").await;
    append(&table, &new_rows("x", &[2])).await.unwrap();

    let cleanup = pilum_table::Cleanup { older_than: long_ago, ..EVERYTHING };
    assert_eq!(table.clean_up(&cleanup, &()).await.unwrap().old_versions, 0);
    amend_manifest(&table, 2, b"\x30\x02").await;
    assert_eq!(table.clean_up(&cleanup, &()).await.unwrap().old_versions, 1);
}

#[tokio::test]
async fn no_flipped_bit_makes_a_tag_name_another_version() {
    let table = in_memory();
    for _ in 0..3 {
        append(&table, &new_rows("x", &[1])).await.unwrap();
    }
    table.set_tag("kept", 2, false).await.unwrap();
    let tag = table.root().join("_refs/tags/kept");
    let sound = tag.get().await.unwrap().unwrap();
    for bit in 0..8 * sound.len() {
        let mut flipped = sound.to_vec();
        flipped[bit / 8] ^= 1 << (bit % 8);
        tag.put(flipped).await.unwrap();
        assert!(matches!(table.tagged("kept").await, Err(Error::CorruptData { .. })), "bit {bit}");
    }
}
