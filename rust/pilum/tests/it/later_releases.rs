//! An index that only a later release knows is passed over, and kept.

use std::time::{Duration, SystemTime};

use pilum::{Dataset, IndexUse, WriteBuilder, WriteMode};
use pilum_table::{Commit, IndexDefinition, NewSegment, NewSegments, Table};

use crate::faults::rows;
use crate::faulty_store::FaultyStore;
use crate::support::ids;

/// Commits the dataset's one index, of one fragment, again with an edited definition.
async fn redefine(table: &Table, edit: fn(&mut IndexDefinition)) -> IndexDefinition {
    let mut commit = Commit::new(table.clone(), None, SystemTime::now());
    let latest = commit.latest().await.unwrap().unwrap();
    let (old, mut draft) = (&latest.indices[0], latest.next("create_index"));
    let mut index = old.definition.clone();
    edit(&mut index);

    draft.drop_index(&old.name).unwrap();
    draft.create_index(&index, false).unwrap();
    let (file, key_type) = (old.segments[0].file.clone(), arrow::datatypes::DataType::Int64);
    let fragments = vec![pilum_table::IndexedFragment { id: 0, rows: latest.totals().rows, revision: 0 }];
    let segments = vec![NewSegment { file, types: vec![key_type; index.fields().count()], fragments }];
    draft.add_segments(&NewSegments { index: index.clone(), segments }).await.unwrap();
    commit.store(Some(&latest), draft).await.unwrap().unwrap();
    index
}

#[tokio::test]
async fn an_index_of_an_unknown_kind_version_or_parameter_is_skipped_and_carried_forward() {
    let edits: [fn(&mut IndexDefinition); 4] = [
        |index| index.kind = "HOLOGRAM".into(),
        |index| index.version += 1,
        |index| _ = index.parameters.insert("collation".into(), "sv".into()),
        |index| _ = index.parameters.insert(IndexDefinition::PATH.into(), "a[".into()),
    ];
    for edit in edits {
        let store = FaultyStore::default();
        let mut dataset = WriteBuilder::new(store.uri()).execute(rows(0..100)).await.unwrap();
        dataset.create_index("id", "BTREE").execute().await.unwrap();
        let table = Table::new(store.uri().locate().unwrap());
        let index = redefine(&table, edit).await;

        let mut dataset = WriteBuilder::new(store.uri()).mode(WriteMode::Append).execute(rows(100..200)).await.unwrap();
        dataset.delete("id = 8").await.unwrap();
        dataset.optimize_indices().execute().await.unwrap();
        dataset.cleanup_old_versions(Duration::ZERO).execute().await.unwrap();

        let dataset = Dataset::open(store.uri()).await.unwrap();
        let lookup = dataset.scan().filter("id IN (7, 8, 150)").use_scalar_index(IndexUse::Always);
        assert_eq!(ids(&lookup).await, [7, 150]);
        assert!(lookup.profile().await.unwrap().indexes_used.is_empty());
        dataset.validate().await.unwrap();

        let latest = table.latest().await.unwrap().unwrap();
        let kept = &latest.indices[0];
        assert_eq!((&kept.definition, kept.segments.len()), (&index, 1));
        assert!(table.root().join(&kept.segments[0].file.stored.path).get().await.unwrap().is_some());
    }
}
