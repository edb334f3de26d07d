use arrow::array::{Array, BinaryArray, Decimal128Array, Float32Array, Int64Array};
use pilum_core::value::{Bounds, Extent, Key, KeyPredicate, KeyRange, KeySet, Verdict, for_each_key};
use proptest::prelude::*;

fn keys(array: &dyn Array) -> Vec<Key> {
    let mut keys = Vec::new();
    for_each_key(array, |key| keys.extend(key.map(Key::from))).unwrap();
    keys
}

#[test]
fn all_nans_are_one_key_above_infinity_and_the_zeros_are_one_key() {
    let ordered = keys(&Float32Array::from(vec![f32::NEG_INFINITY, -1.0, -1e-40, 0.0, 1e-40, f32::INFINITY, f32::NAN]));
    assert!(ordered.is_sorted_by(|a, b| a < b));
    assert_eq!(keys(&Float32Array::from(vec![-0.0, -f32::NAN])), [ordered[3].clone(), ordered[6].clone()]);
}

#[test]
fn wide_decimals_keep_their_order() {
    let array = Decimal128Array::from(vec![-10i128.pow(37), -1, 0, 255, 256, 10i128.pow(37)]);
    assert!(keys(&array).is_sorted_by(|a, b| a < b));
}

#[test]
fn shortened_bounds_still_hold_their_values() {
    for (low, high) in [([7; 40], [9; 40]), ([0; 40], [255; 40])] {
        let extent = Extent::Between(low[..].into(), high[..].into());
        match (Bounds { extent, ..Bounds::EMPTY }).shortened().extent {
            Extent::Between(min, max) => assert!(min[..] <= low[..] && high[..] <= max[..] && max.len() <= 32),
            other => assert_eq!((other, high[0]), (Extent::Unknown, 255)),
        }
    }
}

fn key_set() -> impl Strategy<Value = KeySet> {
    let edge = || {
        (-6..6i64, any::<bool>())
            .prop_map(|(at, above)| if above { Key::signed(at).successor() } else { Key::signed(at) })
    };
    let range = (prop::option::of(edge()), prop::option::of(edge()))
        .prop_map(|(start, end)| KeyRange { start: start.unwrap_or_default(), end });
    let point = (-6..6i64).prop_map(|at| KeyRange::point(Key::signed(at)));
    prop::collection::vec(prop_oneof![range, point], 0..4).prop_map(KeySet::from_iter)
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn key_sets_combine_as_their_members_do(a in key_set(), b in key_set()) {
        let (either, both) = (KeySet::union([a.clone(), b.clone()]), KeySet::intersection([a.clone(), b.clone()]));
        for key in (-7..7).map(Key::signed) {
            prop_assert_eq!(either.contains(&key), a.contains(&key) || b.contains(&key));
            prop_assert_eq!(both.contains(&key), a.contains(&key) && b.contains(&key));
            prop_assert_eq!(a.complement().contains(&key), !a.contains(&key));
        }
    }

    #[test]
    fn a_verdict_never_contradicts_the_rows(keys in key_set(), null: bool, values in prop::collection::vec(prop::option::of(-7..7i64), 1..5)) {
        let (predicate, array) = (KeyPredicate { keys, null }, Int64Array::from(values.clone()));
        let passing: Vec<_> = values.iter().map(|value| value.map_or(null, |value| predicate.keys.contains(&Key::signed(value)))).collect();
        prop_assert_eq!(&predicate.evaluate(&array).unwrap().iter().collect::<Vec<_>>(), &passing);
        match predicate.judge(&Bounds::of(&array).unwrap()) {
            Verdict::None => prop_assert!(!passing.contains(&true)),
            Verdict::All => prop_assert!(!passing.contains(&false)),
            Verdict::Some => prop_assert!(values.len() > 1),
        }
    }
}

proptest! {
    #![proptest_config(crate::seeded(200))]

    #[test]
    fn many_ranges_hold_the_same_numbers_however_far_apart(
        ends in prop::collection::vec((any::<i64>(), 0..3i64), 0..40),
        shift in 0..64u32,
    ) {
        let ends = Vec::from_iter(ends.iter().map(|&(first, len)| (first >> shift, (first >> shift).saturating_add(len))));
        let key = |number: i64| keys(&Int64Array::from(vec![number])).remove(0);
        let set: KeySet =
            ends.iter().map(|&(first, last)| KeyRange { start: key(first), end: Some(key(last).successor()) }).collect();
        let near = ends.iter().flat_map(|&(first, _)| (-2..5).map(move |step| first.saturating_add(step)));
        let numbers = Int64Array::from_iter_values(near.chain([i64::MIN, 0, i64::MAX]));
        let want = numbers.values().iter().map(|number| ends.iter().any(|(first, last)| (first..=last).contains(&number)));
        prop_assert_eq!(Vec::from_iter(set.test(&numbers).unwrap().iter()), Vec::from_iter(want));
    }
}

/// Bytes that often share their first seven, and often end in zeros.
fn similar_bytes() -> impl Strategy<Value = Vec<u8>> {
    let tail = prop::collection::vec(prop::sample::select(vec![0, 1, 255]), 0..4);
    (prop::sample::select(vec![0, 5, 6, 7]), tail).prop_map(|(shared, tail)| [vec![1; shared], tail].concat())
}

proptest! {
    #![proptest_config(crate::seeded(500))]

    #[test]
    fn byte_strings_are_tested_as_they_compare(
        ranges in prop::collection::vec((similar_bytes(), prop::option::weighted(0.9, similar_bytes())), 0..3),
        points in prop::collection::vec(similar_bytes(), 0..4),
        values in prop::collection::vec(similar_bytes(), 40),
    ) {
        let key = |bytes: &Vec<u8>| Key::from(&bytes[..]);
        let spans = ranges.iter().map(|(start, end)| KeyRange { start: key(start), end: end.as_ref().map(key) });
        let set: KeySet = spans.chain(points.iter().map(key).map(KeyRange::point)).collect();
        let holds = |value| {
            points.contains(value) || ranges.iter().any(|(start, end)| start <= value && end.as_ref().is_none_or(|end| value < end))
        };
        let found = set.test(&BinaryArray::from_iter_values(&values)).unwrap();
        prop_assert_eq!(Vec::from_iter(found.iter()), Vec::from_iter(values.iter().map(holds)));
    }
}
