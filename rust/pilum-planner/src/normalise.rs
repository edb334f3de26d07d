//! From a rewritten SQL expression to a [`Filter`]: pushes `NOT` to the leaves, flattens chains, and joins the leaves
//! on one column, so that an `OR` of equalities is an `IN` and two bounds are a range.

use std::collections::BTreeMap;

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_expr::{BinaryExpr, Expr, ExprSchemable, Operator};
use pilum_core::value::{Key, KeyPredicate, KeyRange, KeySet, KeyType};
use pilum_core::{Error, Predicate, Result};

use crate::box_leaf::box_leaf;
use crate::describe::{describe_predicate, list};
use crate::filter::Source;
use crate::json::{Getter, as_keys};
use crate::sql::{ContainsTokens, JsonFunction, KeyTest, LabelTest, RowTest};
use crate::text_leaf::substrings;
use crate::{Expression, Filter, JsonPath, KeyColumns, Leaf, Planner};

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

impl Filter {
    /// The rows in which each of these scalar columns has one of its keys.
    pub fn of_keys(keys: Vec<(usize, KeySet)>) -> Self {
        let each =
            keys.into_iter().map(|(column, keys)| leaf(column, KeyPredicate { keys, null: false }, Source::Column));
        Self::all_of(each.collect())
    }

    /// The rows that have one of `row_keys`, of which none has a null.
    pub fn of_rows(key: &KeyColumns, row_keys: Vec<Key>) -> Self {
        let by_column = Self::of_keys(key.keys_by_column(&row_keys));
        if key.0.len() == 1 { by_column } else { Self::all_of(vec![by_column, row_leaf(key.clone(), row_keys)]) }
    }

    /// Those of its rows in which a scalar `column` passes `predicate`.
    pub fn and(&self, column: usize, predicate: KeyPredicate) -> Self {
        Self::all_of(vec![self.clone(), leaf(column, predicate, Source::Column)])
    }

    fn all_of(parts: Vec<Self>) -> Self {
        let mut filter = join(parts, true);
        filter.number_leaves();
        filter
    }
}

fn convert(planner: &Planner, expr: Expr, want: Want) -> Result<Filter> {
    let scalar = |expr: &Expr| Scalar::of(planner, expr);
    let positive = want.value && !want.or_null;
    match expr {
        Expr::Alias(alias) => convert(planner, *alias.expr, want),
        Expr::Not(inner) => convert(planner, *inner, Want { value: !want.value, ..want }),
        Expr::IsTrue(inner) => convert(planner, *inner, want.through_is(true, false)),
        Expr::IsFalse(inner) => convert(planner, *inner, want.through_is(false, false)),
        Expr::IsNotTrue(inner) => convert(planner, *inner, want.through_is(true, true)),
        Expr::IsNotFalse(inner) => convert(planner, *inner, want.through_is(false, true)),
        Expr::BinaryExpr(BinaryExpr { op: op @ (Operator::And | Operator::Or), .. }) => {
            let parts = chain(expr, op).into_iter().map(|part| convert(planner, part, want));
            Ok(join(parts.collect::<Result<_>>()?, (op == Operator::And) == want.value))
        }
        Expr::IsNull(ref inner) | Expr::IsNotNull(ref inner) if let Some(subject) = scalar(inner) => {
            let null = matches!(expr, Expr::IsNull(_)) == want.value;
            Ok(subject.test(if null { KeySet::default() } else { KeySet::all() }, null))
        }
        _ if let Some(subject) = scalar(&expr).filter(|subject| subject.data_type == DataType::Boolean) => {
            Ok(subject.test(KeySet::from_iter([KeyRange::point(Key::signed(want.value.into()))]), want.or_null))
        }
        _ if let Some((test, subject)) = KeyTest::of(&expr)
            && let Some(subject) = scalar(subject) =>
        {
            let keys = match (want.accepts(test.inside), want.accepts(test.outside)) {
                (true, true) => KeySet::all(),
                (true, false) => test.keys.clone(),
                (false, true) => test.keys.complement(),
                (false, false) => KeySet::default(),
            };
            Ok(subject.test(keys, want.or_null))
        }
        _ if positive && let Some((key, row_keys)) = RowTest::on_columns(&expr, planner) => Ok(row_leaf(key, row_keys)),
        _ if let Some(leaf) = box_leaf(planner, &expr, !want.value, want.or_null) => Ok(Filter::Leaf(leaf)),
        _ if let Some((test, lists)) = LabelTest::of(&expr).filter(|_| positive)
            && let Some(column) = planner.column(lists) =>
        {
            Ok(Filter::Leaf(Leaf::new(column, Predicate::Labels(test.labels.clone()), Source::Column)))
        }
        _ if let Some((texts, tokens)) = ContainsTokens::parts(&expr).filter(|_| positive)
            && let Some(column) = planner.column(texts) =>
        {
            Ok(Filter::Leaf(Leaf::new(column, Predicate::Tokens(tokens), Source::Column)))
        }
        _ if positive && let Some((column, parts)) = substrings(planner, &expr) => {
            let source = Source::Expression(Box::new(Expression::new(planner, expr)?));
            Ok(Filter::Leaf(Leaf::new(column, Predicate::Substrings(parts), source)))
        }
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

/// What a leaf can compare with constants: a scalar column, or a JSON function of a column.
struct Scalar {
    column: usize,
    data_type: DataType,
    /// The function, its path, and the call as text.
    json: Option<(Getter, JsonPath, String)>,
}

impl Scalar {
    fn of(planner: &Planner, expr: &Expr) -> Option<Self> {
        if let Some((getter, document, path)) = JsonFunction::parts(expr) {
            let json = Some((getter, path, expr.human_display().to_string()));
            return Some(Self {
                column: planner.column(document)?,
                data_type: expr.get_type(&*planner.schema).ok()?,
                json,
            });
        }
        let column = planner.column(expr)?;
        let data_type = planner.fields[column].plain.data_type();
        KeyType::of(data_type).map(|_| Self { column, data_type: data_type.clone(), json: None })
    }

    fn test(self, keys: KeySet, null: bool) -> Filter {
        let predicate = KeyPredicate { keys, null };
        let Some((getter, path, call)) = self.json else { return leaf(self.column, predicate, Source::Column) };
        let shown = describe_predicate(&call, &predicate, &self.data_type);
        leaf(self.column, as_keys(getter, &predicate), Source::Json { path, shown })
    }
}

fn leaf(column: usize, predicate: KeyPredicate, source: Source) -> Filter {
    match predicate.keys.ranges() {
        [] if !predicate.null => Filter::Constant(false),
        [KeyRange { start, end: None }] if predicate.null && start.is_empty() => Filter::Constant(true),
        _ => Filter::Leaf(Leaf::new(column, Predicate::Keys(predicate), source)),
    }
}

fn row_leaf(key: KeyColumns, row_keys: Vec<Key>) -> Filter {
    let columns = key.columns();
    let keys = row_keys.into_iter().map(KeyRange::point).collect();
    leaf(columns[0], KeyPredicate { keys, null: false }, Source::Row { key, columns })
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
    let mut by_subject = BTreeMap::<_, Group>::new();
    let mut others = Vec::new();
    let flat = parts.into_iter().flat_map(|part| match part {
        Filter::And(inner) if all => inner,
        Filter::Or(inner) if !all => inner,
        part => vec![part],
    });
    for (position, part) in flat.enumerate() {
        match part {
            Filter::Leaf(Leaf { source: Source::Row { .. }, .. }) => others.push(part),
            Filter::Leaf(Leaf { column, predicate: Predicate::Keys(keys), source, .. }) => {
                let (path, shown) = match source {
                    Source::Json { path, shown } => (Some(path), Some(shown)),
                    _ => (None, None),
                };
                let group = by_subject.entry((column, path)).or_insert_with(|| Group { position, ..Group::default() });
                group.predicates.push(keys);
                group.shown.extend(shown);
            }
            other => others.push(other),
        }
    }

    // Parts that can fail on a value, or that are costly to evaluate, go after the others.
    others.sort_by_key(|part| !matches!(part, Filter::Leaf(leaf) if !leaf.is_on_geometry()));
    let mut groups = Vec::from_iter(by_subject);
    groups.sort_by_key(|((_, path), group)| (path.is_some(), group.position));
    let leaves = groups.into_iter().map(|((column, path), group)| group.join(column, path, all));

    // A constant either changes nothing (`AND true`, `OR false`) or decides the outcome.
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

/// The leaves of one chain that test the same values.
#[derive(Default)]
struct Group {
    /// The position in the chain of the first of them.
    position: usize,
    predicates: Vec<KeyPredicate>,
    shown: Vec<String>,
}

impl Group {
    fn join(self, column: usize, path: Option<JsonPath>, all: bool) -> Filter {
        let (nulls, mut keys): (Vec<_>, Vec<_>) =
            self.predicates.into_iter().map(|each| (each.null, each.keys)).unzip();
        let keys = match keys.len() {
            1 => keys.remove(0),
            _ if all => KeySet::intersection(keys),
            _ => KeySet::union(keys),
        };
        let null = if all { !nulls.contains(&false) } else { nulls.contains(&true) };
        let nested = self.shown.len() > 1;
        let each = self.shown.into_iter().map(|one| if nested { format!("({one})") } else { one });
        let shown = list(each, if all { " AND " } else { " OR " });
        leaf(column, KeyPredicate { keys, null }, path.map_or(Source::Column, |path| Source::Json { path, shown }))
    }
}
