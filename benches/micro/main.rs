//! Criterion benchmarks of the reader and the indexes, on one column of each common shape.

mod indexes;
mod reader;

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, StringArray};
use criterion::Criterion;
use pilum_core::store::Location;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

const ROWS: u64 = 1 << 20;

fn main() {
    let folder = tempfile::tempdir().unwrap();
    let root = Location::parse(folder.path().to_str().unwrap()).unwrap();
    let mut criterion = Criterion::default().sample_size(20).configure_from_args();
    let random = &mut StdRng::seed_from_u64(1);
    let columns: [(_, ArrayRef); 5] = [
        (
            "serial",
            Arc::new(Int64Array::from_iter_values(
                (0..ROWS as i64).map(|row| row * 1000 + random.random_range(0..900)),
            )),
        ),
        ("integer", Arc::new(Int64Array::from_iter_values((0..ROWS).map(|_| random.random_range(0..ROWS as i64))))),
        (
            "float",
            Arc::new(Float64Array::from_iter((0..ROWS).map(|_| random.random_bool(0.9).then(|| random.random())))),
        ),
        (
            "category",
            Arc::new(StringArray::from_iter_values((0..ROWS).map(|_| format!("kind {}", random.random::<u8>())))),
        ),
        (
            "text",
            Arc::new(StringArray::from_iter_values((0..ROWS).map(|_| format!("{:032x}", random.random::<u128>())))),
        ),
    ];
    for (name, column) in &columns {
        reader::measure(&mut criterion, name, column, &root);
        indexes::measure(&mut criterion, name, column, &root);
    }
    criterion.final_summary();
}
