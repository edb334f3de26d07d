//! Box predicates agree with a row-by-row model, whether statistics, an R-tree or nothing serves them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Schema};
use parquet::file::properties::EnabledStatistics;
use pilum::IndexUse;
use pilum_core::pool::block_on;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::model::connect;
use crate::support::{append, ids};

/// `wide` and `narrow` hold the row's corners as `f64` and `f32`. `shape` is a line between them, covered by `cover`.
const SUBJECTS: [&str; 4] =
    ["wide", "nest.narrow", "ST_Box2D(shape)", "ST_MakeBox2D(wide.xmin, wide.ymin, wide.xmax, wide.ymax)"];
const GEO: &str = r#"{"version": "1.1.0", "primary_column": "shape", "columns": {"shape": {"encoding": "WKB",
    "geometry_types": [], "covering": {"bbox": {"xmin": ["cover", "xmin"], "ymin": ["cover", "ymin"],
    "xmax": ["cover", "xmax"], "ymax": ["cover", "ymax"]}}}}}"#;

type Corners = [f64; 4];
/// A null box, or a box of which any corner may be null.
type Row = Option<[Option<f64>; 4]>;

/// Tenths, which no float holds exactly, and few enough that edges often touch.
fn coordinate() -> impl Strategy<Value = f64> {
    prop_oneof![30 => (-8..=8).prop_map(|tenths| f64::from(tenths) / 10.0), 1 => select(&[f64::INFINITY, f64::NEG_INFINITY, -0.0])]
}

fn upright() -> impl Strategy<Value = Corners> {
    let any = [(); 4].map(|()| coordinate()).prop_map(|[a, b, c, d]| [a.min(c), b.min(d), a.max(c), b.max(d)]);
    prop_oneof![3 => any, 1 => (coordinate(), coordinate()).prop_map(|(x, y)| [x, y, x, y])]
}

fn rows() -> impl Strategy<Value = Vec<Row>> {
    let odd =
        [(); 4].map(|()| prop_oneof![8 => coordinate().prop_map(Some), 1 => Just(Some(f64::NAN)), 1 => Just(None)]);
    let row = prop_oneof![8 => upright().prop_map(|corners| Some(corners.map(Some))), 3 => odd.prop_map(Some), 1 => Just(None)];
    let run = (row, prop_oneof![8 => 1..4usize, 4 => 20..60usize, 1 => 500..1500usize]);
    prop::collection::vec(run, 2..50).prop_map(|runs| runs.into_iter().flat_map(|(row, len)| vec![row; len]).collect())
}

fn whole(row: &Row) -> Option<Corners> {
    let [xmin, ymin, xmax, ymax] = (*row)?;
    Some([xmin?, ymin?, xmax?, ymax?])
}

fn line(row: &Row) -> Option<Corners> {
    whole(row).filter(|corners| corners.iter().all(|corner| !corner.is_nan()))
}

fn stored(row: &Row, subject: usize) -> Option<Corners> {
    match subject {
        1 => whole(row).map(|corners| corners.map(|corner| f64::from(corner as f32))),
        2 => line(row).map(|[a, b, c, d]| [a.min(c), b.min(d), a.max(c), b.max(d)]),
        _ => whole(row),
    }
}

fn box_column(rows: &[Row], data_type: DataType) -> ArrayRef {
    let leaf = |(name, corner): (&str, usize)| {
        let values = Float64Array::from_iter(rows.iter().map(|row| row.map_or(Some(0.0), |corners| corners[corner])));
        (Field::new(name, data_type.clone(), true), arrow::compute::cast(&values, &data_type).unwrap())
    };
    let (fields, leaves): (Vec<_>, _) =
        [("ymax", 3), ("xmin", 0), ("xmax", 2), ("ymin", 1)].into_iter().map(leaf).unzip();
    Arc::new(StructArray::new(fields.into(), leaves, Some(rows.iter().map(Option::is_some).collect())))
}

fn to_batch(rows: &[Row]) -> RecordBatch {
    let wkb =
        |corners: Corners| [&[1, 2, 0, 0, 0, 2, 0, 0, 0][..], corners.map(f64::to_le_bytes).as_flattened()].concat();
    // A line that runs westwards gets a covering box that wraps around.
    let cover: Vec<Row> =
        rows.iter().map(|row| line(row).map(|[a, b, c, d]| [a, b.min(d), c, b.max(d)].map(Some))).collect();
    let columns: [(_, ArrayRef); 5] = [
        ("id", Arc::new(Int64Array::from_iter_values(0..rows.len() as i64))),
        ("wide", box_column(rows, DataType::Float64)),
        ("nest", Arc::new(StructArray::try_from(vec![("narrow", box_column(rows, DataType::Float32))]).unwrap())),
        ("shape", Arc::new(BinaryArray::from_iter(rows.iter().map(|row| line(row).map(wkb))))),
        ("cover", box_column(&cover, DataType::Float32)),
    ];
    let field = |(name, array): &(&str, ArrayRef)| {
        let extension = (*name == "shape").then(|| ("ARROW:extension:name".to_owned(), "geoarrow.wkb".to_owned()));
        Field::new(*name, array.data_type().clone(), true).with_metadata(HashMap::from_iter(extension))
    };
    let schema = Schema::new_with_metadata(
        Vec::from_iter(columns.iter().map(field)),
        HashMap::from([("geo".to_owned(), GEO.to_owned())]),
    );
    RecordBatch::try_new(Arc::new(schema), columns.map(|(_, array)| array).into()).unwrap()
}

#[derive(Debug, Clone)]
enum Side {
    Stored(usize),
    Window(Corners),
}

#[derive(Debug, Clone)]
enum Condition {
    Intersects(Side, Side),
    Contains(Side, Side),
    IdBelow(i64),
    Not(Box<Condition>),
    IsTrue(Box<Condition>),
    Connect(Box<Condition>, bool, Box<Condition>),
}

fn condition() -> impl Strategy<Value = Condition> {
    use Condition::*;
    let column = || (0..SUBJECTS.len()).prop_map(Side::Stored);
    let sides = (column(), prop_oneof![9 => upright().prop_map(Side::Window), 1 => column()]);
    let related = (sides, 0..4).prop_map(|((a, b), form)| {
        let (a, b) = if form % 2 == 0 { (a, b) } else { (b, a) };
        if form < 2 { Intersects(a, b) } else { Contains(a, b) }
    });
    let leaf = prop_oneof![8 => related, 1 => (0..2000i64).prop_map(IdBelow)];
    let tree = leaf.clone().prop_recursive(3, 6, 2, |inner| {
        let inner = inner.prop_map(Box::new);
        let connected = (inner.clone(), any::<bool>(), inner.clone()).prop_map(|(a, or, b)| Connect(a, or, b));
        prop_oneof![2 => inner.clone().prop_map(Not), 1 => inner.prop_map(IsTrue), 3 => connected]
    });
    prop_oneof![leaf, tree]
}

impl Side {
    fn sql(&self) -> String {
        let number = |edge: f64| if edge.is_finite() { edge.to_string() } else { format!("CAST('{edge}' AS DOUBLE)") };
        match self {
            Self::Stored(subject) => SUBJECTS[*subject].into(),
            Self::Window(edges) => format!("ST_MakeBox2D({})", edges.map(number).join(", ")),
        }
    }

    fn value(&self, row: &Row) -> Option<Corners> {
        match self {
            Self::Stored(subject) => stored(row, *subject),
            Self::Window(edges) => Some(*edges),
        }
    }
}

impl Condition {
    fn sql(&self) -> String {
        match self {
            Self::Intersects(a, b) => format!("ST_BoxIntersects({}, {})", a.sql(), b.sql()),
            Self::Contains(a, b) => format!("ST_BoxContains({}, {})", a.sql(), b.sql()),
            Self::IdBelow(id) => format!("id < {id}"),
            Self::Not(inner) => format!("NOT ({})", inner.sql()),
            Self::IsTrue(inner) => format!("({}) IS TRUE", inner.sql()),
            Self::Connect(a, or, b) => format!("({}) {} ({})", a.sql(), if *or { "OR" } else { "AND" }, b.sql()),
        }
    }

    fn holds(&self, id: i64, row: &Row) -> Option<bool> {
        let on_both_axes = |a: &Side, b: &Side, holds: fn(f64, f64, f64, f64) -> bool| {
            let (a, b) = (a.value(row)?, b.value(row)?);
            Some((0..2).all(|axis| holds(a[axis], a[axis + 2], b[axis], b[axis + 2])))
        };
        match self {
            Self::Intersects(a, b) => on_both_axes(a, b, |a_min, a_max, b_min, b_max| a_max >= b_min && a_min <= b_max),
            Self::Contains(a, b) => on_both_axes(a, b, |a_min, a_max, b_min, b_max| a_min <= b_min && a_max >= b_max),
            Self::IdBelow(limit) => Some(id < *limit),
            Self::Not(inner) => inner.holds(id, row).map(|value| !value),
            Self::IsTrue(inner) => Some(inner.holds(id, row) == Some(true)),
            Self::Connect(a, or, b) => connect(&[a.holds(id, row), b.holds(id, row)], *or),
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 30, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 30, ..Default::default() })]

    #[test]
    fn pruning_on_pruning_off_and_the_rtree_all_give_the_models_rows(
        rows in rows(),
        foreign in prop::option::of(select(&[EnabledStatistics::Chunk, EnabledStatistics::Page])),
        indexed_share in 0.5..1.2f64,
        conditions in prop::collection::vec(condition(), 30),
    ) {
        let (folder, batch) = (tempfile::tempdir().unwrap(), to_batch(&rows));
        let indexed = ((rows.len() as f64 * indexed_share) as usize).min(rows.len());
        let mut dataset = block_on(append(folder.path(), batch.slice(0, indexed), foreign));
        for column in ["wide", "nest.narrow", "shape"] {
            block_on(dataset.create_index(column, "RTREE").execute()).unwrap();
        }
        if indexed < rows.len() {
            dataset = block_on(append(folder.path(), batch.slice(indexed, rows.len() - indexed), foreign));
        }
        for condition in conditions {
            let (sql, passes) = (condition.sql(), |(id, row): &(i64, &Row)| condition.holds(*id, row) == Some(true));
            let want: Vec<_> = (0..).zip(&rows).filter(passes).map(|(id, _)| id).collect();
            for (index_use, pruning) in [(IndexUse::Never, true), (IndexUse::Never, false), (IndexUse::Always, false), (IndexUse::ByCost, true)] {
                let scanner = dataset.scan().filter(&sql).use_scalar_index(index_use).use_spatial_stats(pruning);
                prop_assert!(block_on(ids(&scanner)) == want, "{sql} {index_use:?} {pruning}");
            }
        }
    }
}
