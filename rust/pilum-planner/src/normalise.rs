//! From a rewritten SQL expression to a [`Filter`]: pushes `NOT` to the leaves, flattens chains, and joins the leaves
//! on one column, so that an `OR` of equalities is an `IN` and two bounds are a range.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::{BinaryExpr, Expr, Operator};
use pilum_core::value::{Key, KeyPredicate, KeyRange, KeySet, KeyType};
use pilum_core::{Error, Predicate, Result};

use crate::box_leaf::box_leaf;
use crate::filter::Source;
use crate::sql::KeyTest;
use crate::{Expression, Filter, Leaf, Planner};

/// The outcomes of a condition that count as passing: true or false, and perhaps null as well.
#[derive(Clone, Copy)]
struct Want {
    value: bool,
    or_null: bool,
}

impl Want {
    fn accepts(self, outcome: Option<bool>) -> bool {
        outcome.map_or(self.or_null, |value| value == self.value)
    }

    /// What is wanted of `x`, given what is wanted of `x IS value`, or with `negated` of `x IS NOT value`.
    fn through_is(self, value: bool, negated: bool) -> Self {
        let holds = self.value != negated;
        Self { value: value == holds, or_null: !holds }
    }
}

pub(crate) fn normalise(planner: &Planner, expr: Expr) -> Result<Filter> {
    let mut filter = convert(planner, expr, Want { value: true, or_null: false })?;
    filter.number_leaves();
    Ok(filter)
}

fn convert(planner: &Planner, expr: Expr, want: Want) -> Result<Filter> {
    let scalar = |expr: &Expr| {
        planner.column(expr).filter(|&column| KeyType::of(planner.fields[column].plain.data_type()).is_some())
    };
    match expr {
        Expr::Not(inner) => convert(planner, *inner, Want { value: !want.value, ..want }),
        Expr::IsTrue(inner) => convert(planner, *inner, want.through_is(true, false)),
        Expr::IsFalse(inner) => convert(planner, *inner, want.through_is(false, false)),
        Expr::IsNotTrue(inner) => convert(planner, *inner, want.through_is(true, true)),
        Expr::IsNotFalse(inner) => convert(planner, *inner, want.through_is(false, true)),
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            let parts = chain(expr, op).into_iter().map(|part| convert(planner, part, want));
            Ok(join(parts.collect::<Result<_>>()?, (op == Operator::And) == want.value))
        }
        Expr::IsNull(ref inner) | Expr::IsNotNull(ref inner) if let Some(column) = scalar(inner) => {
            let null = matches!(expr, Expr::IsNull(_)) == want.value;
            Ok(leaf(column, if null { KeySet::default() } else { KeySet::all() }, null))
        }
        Expr::Column(_)
            if let Some(column) =
                scalar(&expr).filter(|&column| *planner.fields[column].plain.data_type() == DataType::Boolean) =>
        {
            Ok(leaf(column, KeySet::from_iter([KeyRange::point(Key::signed(want.value.into()))]), want.or_null))
        }
        _ if let Some((test, subject)) = KeyTest::of(&expr)
            && let Some(column) = scalar(subject) =>
        {
            let keys = match (want.accepts(test.inside), want.accepts(test.outside)) {
                (true, true) => KeySet::all(),
                (true, false) => test.keys.clone(),
                (false, true) => test.keys.complement(),
                (false, false) => KeySet::default(),
            };
            Ok(leaf(column, keys, want.or_null))
        }
        _ if let Some(leaf) = box_leaf(planner, &expr, !want.value, want.or_null) => Ok(Filter::Leaf(leaf)),
        _ => residual(planner, expr, want),
    }
}

/// The operands of a chain of `op`, in order.
fn chain(expr: Expr, op: Operator) -> Vec<Expr> {
    let (mut operands, mut pending) = (Vec::new(), vec![expr]);
    while let Some(next) = pending.pop() {
        match next {
            Expr::BinaryExpr(link) if link.op == op => pending.extend([*link.right, *link.left]),
            operand => operands.push(operand),
        }
    }
    operands
}

fn leaf(column: usize, keys: KeySet, null: bool) -> Filter {
    match keys.ranges() {
        [] if !null => Filter::Constant(false),
        [KeyRange { start, end: None }] if null && start.is_empty() => Filter::Constant(true),
        _ => Filter::Leaf(Leaf::new(column, KeyPredicate { keys, null })),
    }
}

fn residual(planner: &Planner, expr: Expr, want: Want) -> Result<Filter> {
    let plain = Expression::new(planner, expr.clone())?;
    match (plain.data_type(), plain.as_constant()) {
        (DataType::Null, _) => return Ok(Filter::Constant(want.or_null)),
        (_, Some(ScalarValue::Boolean(outcome))) => return Ok(Filter::Constant(want.accepts(*outcome))),
        (DataType::Boolean, _) => {}
        (other, _) => return Err(Error::invalid(format!("a filter must be true or false, but {plain} is {other}"))),
    }
    Ok(Filter::Residual(match (want.value, want.or_null) {
        (true, false) => plain,
        (true, true) => Expression::new(planner, expr.is_not_false())?,
        (false, false) => Expression::new(planner, expr.is_false())?,
        (false, true) => Expression::new(planner, expr.is_not_true())?,
    }))
}

/// The `AND` of `parts` if `all`, and otherwise their `OR`.
fn join(parts: Vec<Filter>, all: bool) -> Filter {
    let (mut by_column, mut others) = (BTreeMap::<usize, (usize, Vec<KeyPredicate>)>::new(), Vec::new());
    let flat = parts.into_iter().flat_map(|part| match part {
        Filter::And(inner) if all => inner,
        Filter::Or(inner) if !all => inner,
        part => vec![part],
    });
    for (position, part) in flat.enumerate() {
        match part {
            Filter::Leaf(Leaf { column, predicate: Predicate::Keys(keys), .. }) => {
                by_column.entry(column).or_insert((position, Vec::new())).1.push(keys)
            }
            other => others.push(other),
        }
    }
    // What can fail on a value goes after what cannot.
    others.sort_by_key(|part| !matches!(part, Filter::Leaf(Leaf { source: Source::Corners(_), .. })));
    let mut by_column: Vec<_> = by_column.into_iter().collect();
    by_column.sort_by_key(|(_, (first, _))| *first);
    let leaves = by_column.into_iter().map(|(column, (_, predicates))| {
        let (nulls, mut keys): (Vec<_>, Vec<_>) =
            predicates.into_iter().map(|predicate| (predicate.null, predicate.keys)).unzip();
        let keys = match keys.len() {
            1 => keys.remove(0),
            _ if all => KeySet::intersection(keys),
            _ => KeySet::union(keys),
        };
        leaf(column, keys, if all { !nulls.contains(&false) } else { nulls.contains(&true) })
    });
    let mut parts: Vec<_> =
        leaves.chain(others).filter(|part| !matches!(part, Filter::Constant(value) if *value == all)).collect();
    match parts.len() {
        _ if parts.iter().any(|part| matches!(part, Filter::Constant(_))) => Filter::Constant(!all),
        0 => Filter::Constant(all),
        1 => parts.remove(0),
        _ if all => Filter::And(parts),
        _ => Filter::Or(parts),
    }
}
