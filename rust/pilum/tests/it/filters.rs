use parquet::file::properties::EnabledStatistics;
use pilum::IndexUse;
use pilum_core::pool::block_on;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::model::{COLUMNS, Row, condition, rows, to_batch};
use crate::support::{append, ids};

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 30, ..Default::default() })]

    #[test]
    fn any_filter_gives_the_models_rows_with_any_indexes_and_with_or_without_statistics(
        rows in rows(),
        foreign in prop::option::of(select(&[EnabledStatistics::None, EnabledStatistics::Chunk, EnabledStatistics::Page])),
        indexes in prop::collection::vec(prop_oneof![9 => (select(&COLUMNS), select(&["BTREE", "BITMAP", "BLOOMFILTER", "ZONEMAP"])), 1 => (select(&["text", "tag"]), Just("NGRAM"))], 0..14),
        rows_follow_the_indexes: bool,
        conditions in prop::collection::vec(condition(), 25),
    ) {
        let folder = tempfile::tempdir().unwrap();
        let indexed = if rows_follow_the_indexes { rows.len().div_ceil(2) } else { rows.len() };
        let mut dataset = block_on(append(folder.path(), to_batch(&rows[..indexed], 0), foreign));
        for (column, kind) in indexes {
            block_on(dataset.create_index(column, kind).execute()).unwrap();
        }
        if rows_follow_the_indexes {
            dataset = block_on(append(folder.path(), to_batch(&rows[indexed..], indexed as i64), foreign));
        }
        for condition in conditions {
            let (sql, passes) = (condition.sql(), |(_, row): &(i64, &Row)| condition.holds(row) == Some(true));
            let want: Vec<_> = (0..).zip(&rows).filter(passes).map(|(id, _)| id).collect();
            for (index_use, use_stats) in [(IndexUse::Always, false), (IndexUse::Always, true), (IndexUse::ByCost, true), (IndexUse::Never, true), (IndexUse::Never, false)] {
                let scanner = dataset.scan().filter(&sql).use_scalar_index(index_use).use_stats(use_stats);
                prop_assert!(block_on(ids(&scanner)) == want, "{sql} {index_use:?} {use_stats}");
            }
            let counted = block_on(dataset.scan().filter(&sql).use_scalar_index(IndexUse::Always).count_rows()).unwrap();
            prop_assert_eq!(counted, want.len() as u64, "{}", sql);
            let window = block_on(ids(&dataset.scan().filter(&sql).offset(3).limit(70)));
            prop_assert_eq!(window, Vec::from_iter(want.into_iter().skip(3).take(70)), "{}", sql);
        }
    }
}
