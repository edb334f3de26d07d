use std::sync::Arc;

use object_store::memory::InMemory;
use pilum_core::store::{Counters, File, FileKind, Location, Upload};
use pilum_core::{Error, pool};

fn local(folder: &tempfile::TempDir) -> Location {
    Location::parse(folder.path().to_str().unwrap()).unwrap()
}

#[tokio::test]
async fn ranges_share_a_request_across_wider_gaps_on_an_object_store_than_locally() {
    let folder = tempfile::tempdir().unwrap();
    for (root, requests, bytes) in
        [(Location::in_store(Arc::new(InMemory::new()), "memory://"), 1, 5122), (local(&folder), 2, 104)]
    {
        root.join("file").put((0..=255).cycle().take(6000).collect()).await.unwrap();
        let (file, counters) = (File::new(root.join("file"), 6000, FileKind::Data, &[]), Counters::default());
        let ranges = [0..2, 2..4, 100..102, 5120..5122];
        let parts = file.read_ranges(&ranges, &counters).await.unwrap();
        assert_eq!(parts, [&[0, 1][..], &[2, 3], &[100, 101], &[0, 1]]);
        assert_eq!((counters.get().requests, counters.get().data_bytes), (requests, bytes));
        let mut visited = Vec::new();
        let visit = |position: usize, part: &[u8]| {
            visited.push((position, part.to_vec()));
            Ok(())
        };
        file.visit_ranges(&ranges, &counters, visit).await.unwrap();
        assert_eq!(visited, Vec::from_iter(parts.iter().map(|part| part.to_vec()).enumerate()));
        assert!(matches!(file.read(5990..6001, &counters).await, Err(Error::CorruptData { .. })));
    }
}

#[tokio::test]
async fn an_upload_appears_only_when_it_is_finished() {
    let folder = tempfile::tempdir().unwrap();
    let location = local(&folder).join("data/large");
    let mut upload = Upload::new(location.clone());
    for byte in 0..20 {
        upload.write(vec![byte; 1 << 20].into()).await.unwrap();
    }
    assert_eq!(location.stamp().await.unwrap(), None);
    assert_eq!(upload.finish().await.unwrap().size, 20 << 20);
    let stored = location.get().await.unwrap().unwrap();
    assert!(stored.chunks(1 << 20).map(|part| part[1234]).eq(0..20));
}

#[test]
fn blocking_calls_nest() {
    assert_eq!(pool::block_on(async { pool::block_on(pool::spawn(async { 1 })) + pool::spawn(async { 2 }).await }), 3);
}
