//! A box predicate against a constant as a leaf, with the conditions on scalar columns that statistics can judge for it.

use arrow::datatypes::DataType;
use datafusion_expr::Expr;
use pilum_core::Predicate;
use pilum_core::geo::{Box2D, BoxPredicate, Relation, corner_fields};
use pilum_core::value::{Key, KeyPredicate, KeyRange, KeySet};

use crate::filter::{Implied, Source};
use crate::sql::{BoxFunction, window_of};
use crate::{Filter, Leaf, Planner, Role};

/// `expr` as a leaf, if it relates a constant box to a box column, to four float columns or to a geometry column.
///
/// The boxes that pass are those for which the relation is not `negated`, and with `null` also the null ones.
pub(crate) fn box_leaf(planner: &Planner, expr: &Expr, negated: bool, null: bool) -> Option<Leaf> {
    let (BoxFunction::Relate(relation), [left, right]) = BoxFunction::of(expr)? else { return None };
    let (subject, relation, window) = match window_of(right) {
        Some(window) => (left, *relation, window),
        None => (right, relation.converse(), window_of(left)?),
    };
    let predicate = BoxPredicate { relation, window, negated, null };

    let fields = &planner.fields;
    let float = |expr| planner.column(expr).filter(|&column| fields[column].plain.data_type().is_floating());
    let (column, source) = match BoxFunction::of(subject) {
        Some((BoxFunction::Make, [xmin, ymin, xmax, ymax])) => {
            let corners = [float(xmin)?, float(ymin)?, float(xmax)?, float(ymax)?];
            (corners[0], Source::Corners(corners))
        }
        Some((BoxFunction::OfGeometry(name), [wkb])) => (planner.column(wkb)?, Source::Geometry(name.clone())),
        _ => {
            let column = planner.column(subject)?;
            let positions = corner_fields(fields[column].plain.data_type())?;
            (column, Source::Corners(positions.map(|at| fields[column].children[at])))
        }
    };

    let implied = match (&source, planner.coverings.iter().find(|(geometry, _)| *geometry == column)) {
        (Source::Corners(corners), _) => Some(Implied { filter: inequalities(&predicate, *corners), exact: true }),
        (_, Some((_, corners))) if predicate.is_positive() => {
            Some(Implied { filter: covering(planner, column, *corners, window), exact: false })
        }
        _ => None,
    };
    Some(Leaf {
        number: 0,
        column,
        predicate: Predicate::Boxes(predicate),
        role: Role::Own,
        source,
        implied: implied.map(Box::new),
    })
}

/// The numbers from `least` to `most`. NaN is never among them, so both of a chunk's bounds can exclude it.
fn between((least, most): (f64, f64)) -> KeySet {
    let range = KeyRange { start: Key::float(least), end: Some(Key::float(most).successor()) };
    (!least.is_nan() && !most.is_nan()).then_some(range).into_iter().collect()
}

fn test(column: usize, keys: KeySet, null: bool, role: Role) -> Filter {
    Filter::Leaf(Leaf { role, ..Leaf::new(column, Predicate::Keys(KeyPredicate { keys, null }), Source::Column) })
}

/// A filter on a box's own four leaves that passes exactly the rows that `predicate` does.
fn inequalities(predicate: &BoxPredicate, corners: [usize; 4]) -> Filter {
    let limits = predicate.relation.limits(&predicate.window).map(between);
    let each = |keys: &dyn Fn(KeySet) -> KeySet, null: bool| {
        corners
            .into_iter()
            .zip(limits.clone())
            .map(|(corner, limit)| test(corner, keys(limit), null, Role::Inequality))
            .collect::<Vec<_>>()
    };
    let with = |mut parts: Vec<Filter>, last| {
        parts.push(last);
        parts
    };
    match (predicate.negated, predicate.null) {
        (false, false) => Filter::And(each(&|limit| limit, false)),
        (true, true) => Filter::Or(each(&|limit| limit.complement(), true)),
        (false, true) => Filter::Or(with(each(&|_| KeySet::default(), true), Filter::And(each(&|limit| limit, false)))),
        (true, false) => {
            Filter::And(with(each(&|_| KeySet::all(), false), Filter::Or(each(&|limit| limit.complement(), false))))
        }
    }
}

/// A filter on a geometry's covering box that passes at least the rows whose geometry's box meets `window`.
fn covering(planner: &Planner, geometry: usize, corners: [usize; 4], window: Box2D) -> Filter {
    let limit = |(corner, (least, most)): (usize, (f64, f64))| {
        // A writer may have rounded a narrow float inwards.
        let limits = match planner.fields[corner].plain.data_type() {
            DataType::Float64 => (least, most),
            DataType::Float32 => ((least as f32).next_down().into(), (most as f32).next_up().into()),
            _ => (f64::NEG_INFINITY, f64::INFINITY),
        };
        test(corner, between(limits), false, Role::Covering(geometry))
    };
    Filter::And(corners.into_iter().zip(Relation::Intersects.limits(&window)).map(limit).collect())
}
