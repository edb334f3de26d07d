use std::collections::BTreeSet;

use pilum_core::RowRanges;
use proptest::prelude::*;

/// Sets that come out as one run, a few runs, a bitmap, or a bitmap's worth of runs with a far outlier.
fn rows() -> impl Strategy<Value = BTreeSet<u64>> {
    let runs = |most| prop::collection::vec((0..2000u64, 1..40u64), 0..most);
    let few = runs(6).prop_map(|runs| runs.into_iter().flat_map(|(start, len)| start..start + len).collect());
    let scattered = || prop::collection::btree_set(0..2000u64, 0..700);
    prop_oneof![few, scattered(), scattered().prop_map(|rows| rows.into_iter().chain([1 << 40]).collect())]
}

fn build(rows: &BTreeSet<u64>) -> RowRanges {
    let mut builder = RowRanges::builder();
    rows.iter().for_each(|&row| builder.add_selected(row).unwrap());
    builder.build()
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn set_operations_agree_with_a_plain_set(a in rows(), b in rows()) {
        prop_assert_eq!(&build(&a) | &build(&b), build(&(&a | &b)));
        prop_assert_eq!(&build(&a) & &build(&b), build(&(&a & &b)));
        prop_assert_eq!(&build(&a) - &build(&b), build(&(&a - &b)));
    }

    #[test]
    fn a_set_and_its_shifted_or_cloned_self_are_told_apart(a in rows()) {
        let set = build(&a);
        prop_assert_eq!(&set - &set.clone(), RowRanges::EMPTY);
        let first = set.span().start;
        let shifted: BTreeSet<_> = a.iter().map(|row| row - first).collect();
        prop_assert_eq!(&set - &set.slice(first..u64::MAX), build(&(&a - &shifted)));
        prop_assert_eq!(&set | &set.slice(first..u64::MAX), build(&(&a | &shifted)));
    }

    #[test]
    fn a_filled_mask_has_the_rows_of_its_window(a in rows(), cut in 0..100u64, first in 0..2100u64) {
        let mut words = [u64::MAX; 5];
        build(&a).within(cut..u64::MAX).fill_mask(first, &mut words);
        let marked = (0..320).filter(|at| words[at / 64] >> (at % 64) & 1 == 1).map(|at| first + at as u64);
        prop_assert_eq!(Vec::from_iter(marked), Vec::from_iter(a.range(first.max(cut)..first + 320).copied()));
    }

    #[test]
    fn windows_agree_with_a_plain_set(a in rows(), start in 0..2100u64, len in 0..2100u64) {
        let (set, window) = (build(&a), start..start + len);
        let inside: BTreeSet<_> = a.range(window.clone()).copied().collect();
        prop_assert_eq!(set.row_count(), a.len() as u64);
        prop_assert_eq!(set.contains(start), a.contains(&start));
        prop_assert_eq!(set.within(window.clone()), build(&inside));
        prop_assert_eq!(set.slice(window.clone()), build(&inside.iter().map(|row| row - start).collect()));
        prop_assert_eq!(RowRanges::from_mask(start, &set.to_mask(window)), build(&inside));
    }

    #[test]
    fn the_run_from_a_row_agrees_with_a_plain_set(a in rows(), cut in 0..100u64, row in 0..2100u64) {
        let first = a.range(row.max(cut)..).next();
        let want = first.map(|&first| first..(first..).find(|row| !a.contains(row)).unwrap());
        prop_assert_eq!(build(&a).within(cut..u64::MAX).run_from(row), want);
    }

    #[test]
    fn bridging_joins_runs_across_short_gaps_only(a in rows(), hole in 0..2000u64, len in 120..136u64) {
        let a: BTreeSet<_> = a.into_iter().filter(|row| !(hole..hole + len).contains(row)).collect();
        let rows = Vec::from_iter(a.iter().copied());
        let want = rows.chunk_by(|row, next| next - row <= 128).map(|rows| rows[0]..rows[rows.len() - 1] + 1);
        prop_assert_eq!(build(&a).bridged(), Vec::from_iter(want));
    }

    #[test]
    fn positions_count_the_rows_of_a_set(a in rows(), positions in rows()) {
        for a in [a, (5..3000).collect(), (5..3000).filter(|row| row % 500 != 0).collect()] {
            let picked = (0..).zip(&a).filter(|(position, _)| positions.contains(position)).map(|(_, row)| *row);
            prop_assert_eq!(build(&a).at_positions(&build(&positions)), build(&picked.collect()));
        }
    }
}

#[test]
fn a_refused_row_leaves_the_builder_as_it_was() {
    let mut builder = RowRanges::builder();
    builder.add_selected(3).unwrap();
    assert!([3, 2, u64::MAX].into_iter().all(|row| builder.add_selected(row).is_err()));
    builder.add_selected(4).unwrap();
    assert_eq!(builder.build(), RowRanges::from(3..5));
    assert_eq!(RowRanges::builder().build(), RowRanges::EMPTY);
}

#[test]
fn a_dense_scattered_selection_costs_about_a_bit_a_row() {
    let every_other: RowRanges = (0..100_000).map(|row| 2 * row..2 * row + 1).collect();
    assert!(every_other.heap_bytes() <= 200_000 / 8 + 64);
}
