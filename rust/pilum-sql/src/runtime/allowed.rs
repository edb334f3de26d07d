//! Reads a join's filter as separate limits on each column. What it does not understand allows everything.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::Array;
use arrow::datatypes::{DataType, Schema};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{BinaryExpr, CaseExpr, CastExpr, Column, InListExpr, IsNullExpr, Literal};
use datafusion::physical_expr::{PhysicalExpr, ScalarFunctionExpr};
use pilum_core::types::{plain_type, scale, ticks_per_second};
use pilum_core::value::KeyType;

type Expr = Arc<dyn PhysicalExpr>;

/// At least the rows that a filter passes.
pub(super) enum Allowed {
    Nothing,
    /// The rows in which each of these columns has one of its values. With no column, that is every row.
    Columns(BTreeMap<usize, Values>),
}

/// Limits on one column. The values may be of a wider type than it is.
#[derive(Default)]
pub(super) struct Values {
    pub min: Option<ScalarValue>,
    pub max: Option<ScalarValue>,
    /// They may repeat.
    pub keys: Option<Vec<ScalarValue>>,
    pub null: bool,
    /// Whether the keys are one column of a list of rows. The nth keys of all such columns together make the nth row.
    pub are_rows: bool,
}

impl Allowed {
    const ALL: Self = Self::Columns(BTreeMap::new());

    pub fn by(filter: &Expr, schema: &Schema) -> Self {
        let only = |subject: &Expr, values: Values| {
            Self::Columns(column_of(subject, schema).map(|column| (column, values)).into_iter().collect())
        };
        if let Some(binary) = filter.downcast_ref::<BinaryExpr>() {
            let bound = literal(binary.right()).filter(|bound| !bound.is_null()).map(unpacked);
            return match binary.op() {
                Operator::And => Self::by(binary.left(), schema).and(Self::by(binary.right(), schema)),
                Operator::Or => Self::by(binary.left(), schema).or(Self::by(binary.right(), schema)),
                Operator::GtEq if bound.is_some() => only(binary.left(), Values { min: bound, ..Values::default() }),
                Operator::LtEq if bound.is_some() => only(binary.left(), Values { max: bound, ..Values::default() }),
                _ => Self::ALL,
            };
        }
        if let Some(list) = filter.downcast_ref::<InListExpr>().filter(|list| !list.negated()) {
            return Self::by_list(list, schema).unwrap_or(Self::ALL);
        }
        if let Some(test) = filter.downcast_ref::<IsNullExpr>() {
            return only(test.arg(), Values { keys: Some(Vec::new()), null: true, ..Values::default() });
        }
        // A partitioned join has a branch for each partition.
        if let Some(case) = filter.downcast_ref::<CaseExpr>() {
            let branches = case.when_then_expr().iter().map(|(_, then)| then).chain(case.else_expr());
            return branches.fold(Self::Nothing, |all, branch| all.or(Self::by(branch, schema)));
        }
        if literal(filter) == Some(&ScalarValue::Boolean(Some(false))) { Self::Nothing } else { Self::ALL }
    }

    /// A join on several keys lists structs of them. A null among those may match, as nulls within a struct are equal.
    fn by_list(list: &InListExpr, schema: &Schema) -> Option<Self> {
        let several = list.expr().downcast_ref::<ScalarFunctionExpr>().filter(|call| call.name() == "struct");
        let subjects = several.map_or(std::slice::from_ref(list.expr()), |call| call.args());

        let mut columns = BTreeMap::new();
        for (position, subject) in subjects.iter().enumerate() {
            let Some(column) = column_of(subject, schema) else { continue };
            let key = |item: &Expr| match literal(item)? {
                ScalarValue::Struct(row) if several.is_some() => {
                    ScalarValue::try_from_array(row.column(position), 0).ok().filter(|_| row.is_valid(0))
                }
                key => Some(key.clone()),
            };
            let mut keys =
                list.list().iter().map(|item| key(item).as_ref().map(unpacked)).collect::<Option<Vec<_>>>()?;

            let listed = keys.len();
            keys.retain(|key| !key.is_null());
            let null = several.is_some() && keys.len() < listed;
            let are_rows = several.is_some() && keys.len() == listed;
            columns.insert(column, Values { null, are_rows, keys: Some(keys), ..Values::default() });
        }
        Some(Self::Columns(columns))
    }

    fn and(self, other: Self) -> Self {
        let (Self::Columns(mut all), Self::Columns(more)) = (self, other) else { return Self::Nothing };
        for (column, b) in more {
            let both = match all.remove(&column) {
                Some(a) => Values {
                    min: a.min.or(b.min),
                    max: a.max.or(b.max),
                    are_rows: if a.keys.is_some() { a.are_rows } else { b.are_rows },
                    keys: a.keys.or(b.keys),
                    null: a.null && b.null,
                },
                None => b,
            };
            all.insert(column, both);
        }
        Self::Columns(all)
    }

    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Nothing, any) | (any, Self::Nothing) => any,
            (Self::Columns(a), Self::Columns(mut b)) => Self::Columns(
                a.into_iter().filter_map(|(column, a)| Some((column, a.or(b.remove(&column)?)))).collect(),
            ),
        }
    }
}

impl Values {
    fn or(self, other: Self) -> Self {
        let null = self.null || other.null;
        let only_null = |values: &Self| values.keys.as_ref().is_some_and(Vec::is_empty);
        if only_null(&self) || only_null(&other) {
            return Self { null, are_rows: false, ..if only_null(&self) { other } else { self } };
        }
        let outer = |a: Option<ScalarValue>, b: Option<ScalarValue>, side| {
            let (a, b) = a.zip(b)?;
            Some(if a.partial_cmp(&b)? == side { a } else { b })
        };
        Self {
            min: outer(self.min, other.min, std::cmp::Ordering::Less),
            max: outer(self.max, other.max, std::cmp::Ordering::Greater),
            keys: self.keys.zip(other.keys).map(|(a, b)| a.into_iter().chain(b).collect()),
            null,
            are_rows: self.are_rows && other.are_rows,
        }
    }
}

fn literal(expr: &Expr) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}

fn unpacked(value: &ScalarValue) -> ScalarValue {
    match value {
        ScalarValue::Dictionary(_, inner) => unpacked(inner),
        other => other.clone(),
    }
}

/// The column that `key` is, through casts that keep its values. A join's floats are not compared as Pilum's are.
fn column_of(key: &Expr, schema: &Schema) -> Option<usize> {
    if let Some(cast) = key.downcast_ref::<CastExpr>() {
        let from = plain_type(&cast.expr().data_type(schema).ok()?);
        return column_of(cast.expr(), schema).filter(|_| keeps_values(&from, &plain_type(cast.cast_type())));
    }
    let column = key.downcast_ref::<Column>()?.index();
    let data_type = plain_type(schema.fields().get(column)?.data_type());
    KeyType::of(&data_type).filter(|keys| *keys != KeyType::Float && !data_type.is_null()).map(|_| column)
}

/// Whether a cast gives the value that it got, or else fails.
fn keeps_values(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Timestamp(from, a), Timestamp(to, b)) => {
            ticks_per_second(*from) <= ticks_per_second(*to) && a.is_some() == b.is_some()
        }
        (Date32, Date64 | Timestamp(_, None)) => true,
        _ if let Some((from, to)) = scale(from).zip(scale(to)) => from <= to,
        _ => from == to || from.is_string() && to.is_string() || from.is_binary() && to.is_binary(),
    }
}
