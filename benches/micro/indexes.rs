use arrow::array::ArrayRef;
use criterion::{BatchSize, Criterion};
use futures::StreamExt;
use pilum_core::Predicate;
use pilum_core::pool::block_on;
use pilum_core::store::{Counters, File, FileKind, Location};
use pilum_core::value::{KeyPredicate, KeyRange, for_each_key};
use pilum_index::{Search, SegmentInput, SegmentReader, SegmentWriter};

use crate::ROWS;

/// Times each kind's build, and its search for one key of the column.
pub fn measure(criterion: &mut Criterion, name: &str, column: &ArrayRef, root: &Location) {
    for kind in ["BTREE", "BITMAP", "BLOOMFILTER", "ZONEMAP"].into_iter().filter_map(pilum_index::kind) {
        let (name, counters) = (format!("{}/{name}", kind.name()), &Counters::default());
        let build = || {
            let column = column.clone();
            let values = Box::new(move || futures::stream::iter([Ok(column.clone())]).boxed());
            let source = SegmentInput {
                values,
                stored: Default::default(),
                rows: ROWS,
                parameters: Default::default(),
                earlier: None,
            };
            block_on(kind.build(source, SegmentWriter::new(root.join(&name)))).unwrap()
        };
        criterion.bench_function(&format!("build/{name}"), |bencher| bencher.iter(build));
        let written = build();
        let segment = &SegmentReader::new(
            File::new(root.join(&name), written.size, FileKind::Index, &[]),
            written.footer_len,
            ROWS,
        );
        let any_key = || {
            let mut points = Vec::new();
            for_each_key(&column.slice(rand::random_range(0..column.len()), 1), |key| {
                points.extend(key.map(|key| KeyRange::point(key.into())))
            })
            .unwrap();
            Predicate::Keys(KeyPredicate { keys: points.into_iter().collect(), null: false })
        };
        let search = |predicate: Predicate| {
            block_on(kind.filters().unwrap().search(Search { segment, predicate: &predicate, counters })).unwrap()
        };
        criterion.bench_function(&format!("search/{name}"), |bencher| {
            bencher.iter_batched(any_key, search, BatchSize::SmallInput)
        });
    }
}
