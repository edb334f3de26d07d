use pilum_core::geo::curve_key;

#[test]
fn each_step_along_the_curve_goes_to_a_neighbouring_cell() {
    for (origin, side) in [(0.0, 1.0), (-64.0, 0.25), (4096.0, 1.0 / 1024.0)] {
        let mut cells: Vec<(i32, i32)> = (0..32).flat_map(|x| (0..32).map(move |y| (x, y))).collect();
        let centre = |cell: i32| origin + (f64::from(cell) + 0.4) * side;
        cells.sort_by_key(|&(x, y)| curve_key(&[centre(x), centre(y), centre(x), centre(y)].into()));
        assert!(
            cells.windows(2).all(|step| (step[0].0 - step[1].0).abs() + (step[0].1 - step[1].1).abs() == 1),
            "{origin}"
        );
    }
}

#[test]
fn far_coordinates_keep_positions_of_their_own() {
    let far = [f64::NEG_INFINITY, -1e300, -1e9, -1.0, 1.0, 1e9, 1.001e9, 1e300, f64::INFINITY];
    assert_eq!(std::collections::BTreeSet::from(far.map(|x| curve_key(&[x, 0.0, x, 0.0].into()))).len(), far.len());
}
