//! `(a, b) IN ((1, 2), (3, 4))`.

use std::collections::BTreeSet;
use std::sync::{Arc, LazyLock};

use arrow::array::BooleanArray;
use arrow::datatypes::DataType;
use datafusion_common::{Result, ScalarValue, plan_err};
use datafusion_expr::expr::InList;
use datafusion_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit};
use pilum_core::types::conform;
use pilum_core::value::{Key, for_each_key};

use super::external;
use super::row_syntax::ROW;
use crate::{KeyColumns, Planner};

pub(super) type Elements = Vec<Expr>;
/// A row's keys, with `None` for a null.
pub(super) type Row = Vec<Option<Key>>;

/// `elements` as a row, for either side of an `IN`.
pub fn row(elements: Vec<Expr>) -> Expr {
    datafusion_functions::core::r#struct().call(elements)
}

/// The elements of the row on the left of `list` and of each on its right, if those are all rows.
pub(super) fn rows_of(list: &InList) -> Result<Option<(Elements, Vec<Elements>)>> {
    let elements = |row: &Expr| match row {
        // A parameter gives a row as a list.
        Expr::ScalarFunction(call) if matches!(call.name(), ROW | "make_array") => Some(call.args.clone()),
        _ => None,
    };
    let Expr::ScalarFunction(subject) = &*list.expr else { return Ok(None) };
    if subject.name() != ROW {
        return Ok(None);
    }

    let width = subject.args.len();
    let or_nulls = |row: &Expr| match row.as_literal() {
        Some(ScalarValue::Null) => Some(vec![lit(ScalarValue::Null); width]),
        _ => elements(row),
    };
    let Some(rows) = list.list.iter().map(or_nulls).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    match rows.iter().find(|row| row.len() != width) {
        Some(row) => plan_err!("cannot compare a row of {width} values with one of {}", row.len()),
        None => Ok(Some((subject.args.clone(), rows))),
    }
}

/// Whether a row is among constant rows. It is null if a null on either side makes the answer unknown.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct RowTest {
    /// The types that the keys were fitted to.
    types: Vec<DataType>,
    without_nulls: BTreeSet<Row>,
    with_nulls: Vec<Row>,
}

impl RowTest {
    pub fn new(types: Vec<DataType>, rows: Vec<Row>) -> Self {
        let (with_nulls, without_nulls): (Vec<_>, Vec<_>) = rows.into_iter().partition(|row| row.contains(&None));
        Self { types, without_nulls: without_nulls.into_iter().collect(), with_nulls }
    }

    pub fn apply(self, elements: Vec<Expr>) -> Expr {
        ScalarUDF::from(self).call(elements)
    }

    /// If `expr` is such a test of plain columns: those, and the row keys for which it is true.
    pub fn on_columns(expr: &Expr, planner: &Planner) -> Option<(KeyColumns, Vec<Key>)> {
        let Expr::ScalarFunction(call) = expr else { return None };
        let test = call.func.inner().downcast_ref::<Self>()?;
        let column = |(element, fitted_to): (&Expr, &DataType)| {
            planner.column(element).filter(|&column| planner.fields[column].plain.data_type() == fitted_to)
        };
        let columns: Vec<_> = call.args.iter().zip(&test.types).map(column).collect::<Option<_>>()?;
        let key = KeyColumns::new(columns, &planner.fields).ok()?;
        let row_keys = test.without_nulls.iter().filter_map(|row| key.join(row)).collect();
        Some((key, row_keys))
    }

    fn test(&self, row: &Row) -> Option<bool> {
        let may_equal = |other: &Row| row.iter().zip(other).all(|(a, b)| a.is_none() || b.is_none() || a == b);
        if self.without_nulls.contains(row) {
            return Some(true);
        }
        let is_unknown =
            self.with_nulls.iter().any(may_equal) || row.contains(&None) && self.without_nulls.iter().any(may_equal);
        (!is_unknown).then_some(false)
    }
}

impl ScalarUDFImpl for RowTest {
    fn name(&self) -> &str {
        "row_in"
    }

    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        let elements = Vec::from_iter(args.iter().map(|element| element.human_display().to_string()));
        Ok(format!("({}) IN {} rows", elements.join(", "), self.without_nulls.len() + self.with_nulls.len()))
    }

    fn signature(&self) -> &Signature {
        static ANY_ARGUMENTS: LazyLock<Signature> = LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Boolean)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut columns = Vec::new();
        for (values, data_type) in call.args.iter().zip(&self.types) {
            let values = conform(&values.to_array(call.number_rows)?, data_type)?;
            let mut keys = Vec::with_capacity(values.len());
            for_each_key(&values, |key| keys.push(key.map(Key::from))).map_err(external)?;
            columns.push(keys.into_iter());
        }
        let mut row = Row::new();
        let outcomes = (0..call.number_rows).map(|_| {
            row.clear();
            row.extend(columns.iter_mut().filter_map(Iterator::next));
            self.test(&row)
        });
        Ok(ColumnarValue::Array(Arc::new(BooleanArray::from_iter(outcomes))))
    }
}
