//! Random tables and filters, and what a filter means, row by row.

use std::cmp::Ordering;
use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{DataType, Field, Int8Type, TimeUnit};
use proptest::prelude::*;
use proptest::sample::select;

pub const COLUMNS: [&str; 7] = ["small", "price", "real", "text", "tag", "at", "point.y"];
const TEXT_COLUMNS: [usize; 2] = [3, 4];
const FLOAT_COLUMNS: [usize; 2] = [2, 6];
const WORDS: [&str; 7] = ["", "a", "a_", "ab", "abc", "b", "é"];

#[derive(Debug, Clone, Copy)]
pub enum Value {
    Null,
    Number(f64),
    Text(&'static str),
}

pub type Row = [Value; COLUMNS.len()];

impl Value {
    fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Number(a), Self::Number(b)) => a.partial_cmp(&b).or(Some(a.is_nan().cmp(&b.is_nan()))),
            (Self::Text(a), Self::Text(b)) => Some(a.cmp(b)),
            _ => None,
        }
    }

    fn sql(self, column: usize) -> String {
        match self {
            Self::Null => "NULL".into(),
            Self::Text(text) => format!("'{text}'"),
            Self::Number(seconds) if COLUMNS[column] == "at" => format!("'1970-01-01T00:00:{:06.3}Z'", 30.0 + seconds),
            Self::Number(number) if number.is_finite() => number.to_string(),
            Self::Number(number) => format!("CAST('{number}' AS DOUBLE)"),
        }
    }
}

/// A value that the column can hold, or with `literal` also one that falls between or beyond those.
fn value(column: usize, literal: bool) -> BoxedStrategy<Value> {
    let steps = if literal || column == 1 { 4.0 } else { 1.0 };
    let ordinary = (-4.0 * steps) as i32..=(4.0 * steps) as i32;
    let ordinary = ordinary.prop_map(move |step| Value::Number(f64::from(step) / steps));
    let odd = select(vec![f64::NAN, -f64::NAN, -0.0, f64::INFINITY, f64::NEG_INFINITY]).prop_map(Value::Number);
    let present = match COLUMNS[column] {
        _ if TEXT_COLUMNS.contains(&column) => select(&WORDS).prop_map(Value::Text).boxed(),
        _ if FLOAT_COLUMNS.contains(&column) => prop_oneof![3 => ordinary, 1 => odd].boxed(),
        "small" | "price" if literal => {
            prop_oneof![8 => ordinary, 1 => odd, 1 => select(vec![300.0, -1e30]).prop_map(Value::Number)].boxed()
        }
        _ => ordinary.boxed(),
    };
    prop_oneof![7 => present, 1 => Just(Value::Null)].boxed()
}

/// Runs of equal rows, so that statistics and zones have something to tell.
pub fn rows() -> impl Strategy<Value = Vec<Row>> {
    let run = (
        std::array::from_fn(|column| value(column, false)),
        prop_oneof![6 => 1..4usize, 3 => 1..60usize, 1 => 900..1500usize],
    );
    prop::collection::vec(run, 2..30).prop_map(|runs| runs.into_iter().flat_map(|(row, len)| vec![row; len]).collect())
}

pub fn to_batch(rows: &[Row], first_id: i64) -> RecordBatch {
    let numbers = |column: usize| {
        Float64Array::from_iter(
            rows.iter().map(|row| if let Value::Number(number) = row[column] { Some(number) } else { None }),
        )
    };
    let texts =
        |column: usize| rows.iter().map(move |row| if let Value::Text(text) = row[column] { Some(text) } else { None });
    let cast = |array: &dyn Array, to: DataType| arrow::compute::cast(array, &to).unwrap();
    let seconds = cast(
        &numbers(5).unary::<_, arrow::datatypes::Int64Type>(|seconds| seconds as i64 + 30),
        DataType::Timestamp(TimeUnit::Second, Some("UTC".into())),
    );
    // Every other null `y` is a null point over a value that must not show.
    let point_nulls: Vec<_> =
        rows.iter().zip(0..).map(|(row, at)| !matches!(row[6], Value::Null) || at % 2 == 0).collect();
    let y = Float32Array::from_iter(
        numbers(6).iter().zip(&point_nulls).map(|(y, valid)| y.map(|y| y as f32).or((!valid).then_some(1.0))),
    );
    let point = StructArray::new(
        vec![Field::new("y", DataType::Float32, true)].into(),
        vec![Arc::new(y)],
        Some(point_nulls.into()),
    );
    let columns: [(_, ArrayRef); 8] = [
        ("id", Arc::new(Int64Array::from_iter_values(first_id..first_id + rows.len() as i64))),
        ("small", cast(&numbers(0), DataType::Int8)),
        ("price", cast(&numbers(1), DataType::Decimal128(24, 2))),
        ("real", Arc::new(numbers(2))),
        ("text", Arc::new(StringArray::from_iter(texts(3)))),
        ("tag", Arc::new(DictionaryArray::<Int8Type>::from_iter(texts(4)))),
        ("at", seconds),
        ("point", Arc::new(point)),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, array)| (name, array, true))).unwrap()
}

#[derive(Debug, Clone)]
pub enum Condition {
    Compare(usize, &'static str, Value),
    /// The two float columns with each other, which no index or statistic serves.
    CompareColumns(&'static str),
    In(usize, Vec<Value>),
    Between(usize, Value, Value),
    IsNull(usize),
    /// `LIKE 'start%end'`.
    Like(usize, &'static str, &'static str),
    Not(Box<Condition>),
    Is(Box<Condition>, bool),
    And(Box<Condition>, Box<Condition>),
    Or(Box<Condition>, Box<Condition>),
}

pub fn condition() -> impl Strategy<Value = Condition> {
    use Condition::*;
    let operator = || select(&["=", "!=", "<", "<=", ">", ">=", "IS DISTINCT FROM"]);
    let on_column = (0..COLUMNS.len()).prop_flat_map(move |column| {
        prop_oneof![
            4 => (operator(), value(column, true)).prop_map(move |(operator, value)| Compare(column, operator, value)),
            2 => prop::collection::vec(value(column, true), 1..4).prop_map(move |values| In(column, values)),
            1 => (value(column, true), value(column, true)).prop_map(move |(low, high)| Between(column, low, high)),
            1 => Just(IsNull(column)),
        ]
    });
    let like = (select(&TEXT_COLUMNS), select(&WORDS), select(&["", "", "c", "abc"]))
        .prop_map(|(column, start, end)| Like(column, start, end));
    prop_oneof![10 => on_column, 1 => like, 1 => operator().prop_map(CompareColumns)].prop_recursive(3, 8, 2, |inner| {
        let inner = inner.prop_map(Box::new);
        prop_oneof![
            2 => inner.clone().prop_map(Not),
            1 => (inner.clone(), any::<bool>()).prop_map(|(inner, value)| Is(inner, value)),
            3 => (inner.clone(), inner.clone()).prop_map(|(a, b)| And(a, b)),
            3 => (inner.clone(), inner).prop_map(|(a, b)| Or(a, b)),
        ]
    })
}

fn compare(a: Value, operator: &str, b: Value) -> Option<bool> {
    let order = a.compare(b);
    Some(match operator {
        "IS DISTINCT FROM" => order.map_or(!matches!((a, b), (Value::Null, Value::Null)), Ordering::is_ne),
        "=" => order?.is_eq(),
        "!=" => order?.is_ne(),
        "<" => order?.is_lt(),
        "<=" => order?.is_le(),
        ">" => order?.is_gt(),
        _ => order?.is_ge(),
    })
}

/// SQL's `OR` if `wins` is true, and its `AND` if it is false.
pub fn connect(outcomes: &[Option<bool>], wins: bool) -> Option<bool> {
    if outcomes.contains(&Some(wins)) { Some(wins) } else { (!outcomes.contains(&None)).then_some(!wins) }
}

impl Condition {
    pub fn sql(&self) -> String {
        match self {
            Self::Compare(column, operator, value) => format!("{} {operator} {}", COLUMNS[*column], value.sql(*column)),
            Self::CompareColumns(operator) => format!("real {operator} point.y"),
            Self::In(column, values) => format!(
                "{} IN ({})",
                COLUMNS[*column],
                Vec::from_iter(values.iter().map(|value| value.sql(*column))).join(", ")
            ),
            Self::Between(column, low, high) => {
                format!("{} BETWEEN {} AND {}", COLUMNS[*column], low.sql(*column), high.sql(*column))
            }
            Self::IsNull(column) => format!("{} IS NULL", COLUMNS[*column]),
            Self::Like(column, start, end) => {
                format!("{} LIKE '{}%{end}'", COLUMNS[*column], start.replace('_', "\\_"))
            }
            Self::Not(inner) => format!("NOT ({})", inner.sql()),
            Self::Is(inner, value) => format!("({}) IS {value}", inner.sql()),
            Self::And(a, b) => format!("({}) AND ({})", a.sql(), b.sql()),
            Self::Or(a, b) => format!("({}) OR ({})", a.sql(), b.sql()),
        }
    }

    pub fn holds(&self, row: &Row) -> Option<bool> {
        match self {
            Self::Compare(column, operator, value) => compare(row[*column], operator, *value),
            Self::CompareColumns(operator) => compare(row[2], operator, row[6]),
            Self::In(column, values) => {
                connect(&Vec::from_iter(values.iter().map(|value| compare(row[*column], "=", *value))), true)
            }
            Self::Between(column, low, high) => {
                connect(&[compare(row[*column], ">=", *low), compare(row[*column], "<=", *high)], false)
            }
            Self::IsNull(column) => Some(matches!(row[*column], Value::Null)),
            Self::Like(column, start, end) => {
                let Value::Text(text) = row[*column] else { return None };
                Some(text.strip_prefix(start).is_some_and(|rest| rest.ends_with(end)))
            }
            Self::Not(inner) => inner.holds(row).map(|value| !value),
            Self::Is(inner, value) => Some(inner.holds(row) == Some(*value)),
            Self::And(a, b) => connect(&[a.holds(row), b.holds(row)], false),
            Self::Or(a, b) => connect(&[a.holds(row), b.holds(row)], true),
        }
    }
}
