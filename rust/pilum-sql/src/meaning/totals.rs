//! `sum` and `avg` of exact numbers. DataFusion's sums wrap around, and its averages of integers are sums of floats.
//!
//! Here they are summed in a type that no table can overflow, and a projection makes the result of that.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType};
use datafusion::common::DFSchemaRef;
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, ExprSchemable, LogicalPlan, Projection, Window, WindowFunctionDefinition, cast,
    ident,
};
use pilum_planner::sql::{type_of, within_range};

use super::decimals::widened;

/// A type with this many digits to spare holds the sum of a trillion values.
const SPARE_DIGITS: u8 = 12;
const REMEDY: &str = "; cast the values to a wider DECIMAL or to DOUBLE first";
const WIDE_INTEGER: DataType = DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0);

/// A call of an aggregate function, in a group or over a window.
#[derive(Clone)]
struct Call(Expr);

impl Call {
    /// Its function's name and its argument, if it has one only.
    fn parts(&self) -> Option<(&str, &Expr)> {
        let (name, args) = match &self.0 {
            Expr::AggregateFunction(call) => (call.func.name(), &call.params.args),
            Expr::WindowFunction(call) => (call.fun.name(), &call.params.args),
            _ => return None,
        };
        args.first().filter(|_| args.len() == 1).map(|argument| (name, argument))
    }

    /// A call on the same rows, of `argument`, and of another `function` if one is given.
    fn with(&self, function: Option<Arc<AggregateUDF>>, argument: Expr) -> Expr {
        let mut expr = self.0.clone();
        match &mut expr {
            Expr::AggregateFunction(call) => {
                call.params.args = vec![argument];
                function.into_iter().for_each(|function| call.func = function);
            }
            Expr::WindowFunction(call) => {
                call.params.args = vec![argument];
                function.into_iter().for_each(|function| call.fun = WindowFunctionDefinition::AggregateUDF(function));
            }
            _ => {}
        }
        expr
    }
}

/// The calls that take the place of one.
struct Calls(Vec<Expr>);

impl Calls {
    /// Adds a call, and returns the column that it makes.
    fn add(&mut self, call: Expr, of: &str) -> Expr {
        let name = format!("{of} {}", self.0.len());
        self.0.push(call.alias(&name));
        ident(name)
    }
}

/// `node`, with each of its calls for which `replace` gives a result computed as that result.
///
/// `replace` gets the call, its type, the columns that it is on, and a function that adds a call in its place.
fn replace_calls(
    node: LogicalPlan,
    replace: impl Fn(&Call, &DataType, &DFSchemaRef, &mut dyn FnMut(Expr) -> Expr) -> Result<Option<Expr>>,
) -> Result<LogicalPlan> {
    let (input, exprs) = match &node {
        LogicalPlan::Aggregate(aggregate) => (&aggregate.input, &aggregate.aggr_expr),
        LogicalPlan::Window(window) => (&window.input, &window.window_expr),
        _ => return Ok(node),
    };
    let columns = node.schema().columns();
    let first_call = columns.len() - exprs.len();
    let mut results = Vec::from_iter(columns.iter().cloned().map(Expr::Column));
    let mut calls = Calls(Vec::new());
    for (at, expr) in (first_call..).zip(exprs) {
        let (column, data_type) = (&columns[at], node.schema().field(at).data_type());
        let call = Call(expr.clone().unalias_nested().data);
        match replace(&call, data_type, input.schema(), &mut |call| calls.add(call, &column.name))? {
            Some(result) => results[at] = result.alias_qualified(column.relation.clone(), &column.name),
            None => calls.0.push(expr.clone()),
        }
    }
    if calls.0 == *exprs {
        return Ok(node);
    }
    let replaced = match &node {
        LogicalPlan::Aggregate(old) => {
            LogicalPlan::Aggregate(Aggregate::try_new(input.clone(), old.group_expr.clone(), calls.0)?)
        }
        _ => LogicalPlan::Window(Window::try_new(calls.0, input.clone())?),
    };
    Ok(LogicalPlan::Projection(Projection::try_new(results, Arc::new(replaced))?))
}

/// `node`, which is not yet coerced, with each `avg` of 64-bit integers as their exact sum over their count.
///
/// DataFusion cannot average decimals of a negative scale, so those are first given the scale 0.
pub(super) fn average_integers_exactly(node: LogicalPlan) -> Result<LogicalPlan> {
    replace_calls(node, |call, _, schema, add| {
        let Some(("avg", values)) = call.parts() else { return Ok(None) };
        let given = type_of(values, schema)?;
        if let Some(whole) = without_negative_scale(&given) {
            return Ok(Some(add(call.with(None, cast(values.clone(), whole)))));
        }
        if !matches!(given, DataType::Int64 | DataType::UInt64) {
            return Ok(None);
        }
        let sum = add(call.with(Some(sum_udaf()), cast(values.clone(), DataType::Decimal128(20, 0))));
        let count = add(call.with(Some(count_udaf()), values.clone()));
        Ok(Some(cast(sum, DataType::Float64) / cast(count, DataType::Float64)))
    })
}

/// The decimal of scale 0 that holds the values of `given`, if that is a decimal of a negative scale.
fn without_negative_scale(given: &DataType) -> Option<DataType> {
    use DataType::*;
    let (Decimal32(digits, scale) | Decimal64(digits, scale) | Decimal128(digits, scale) | Decimal256(digits, scale)) =
        *given
    else {
        return None;
    };
    let digits = digits.saturating_add(scale.unsigned_abs()).min(DECIMAL256_MAX_PRECISION);
    (scale < 0).then_some(if digits <= DECIMAL128_MAX_PRECISION {
        Decimal128(digits, 0)
    } else {
        Decimal256(digits, 0)
    })
}

/// `node`, in which a `sum` or an `avg` of exact numbers is right or fails.
pub(super) fn without_overflow(node: LogicalPlan) -> Result<LogicalPlan> {
    replace_calls(node, |call, result, schema, add| {
        let Some((name @ ("sum" | "avg"), values)) = call.parts() else { return Ok(None) };
        let given = values.get_type(schema)?;
        if name == "sum"
            && let DataType::Duration(_) = given
        {
            let sum = add(call.with(None, cast(cast(values.clone(), DataType::Int64), WIDE_INTEGER)));
            return Ok(Some(cast(within_range(sum, &DataType::Int64, ""), given)));
        }
        let widened = widen(values.clone(), &given);
        Ok(widened.map(|values| within_range(add(call.with(None, values)), result, REMEDY)))
    })
}

/// `values` in a type that their sum cannot overflow; `None` if their own will do, or they are not exact.
fn widen(values: Expr, given: &DataType) -> Option<Expr> {
    use DataType::*;
    const MOST_DIGITS: u8 = DECIMAL256_MAX_PRECISION - SPARE_DIGITS;
    Some(match *given {
        Int64 | UInt64 => widened(values, given, WIDE_INTEGER),
        Decimal32(digits, scale) | Decimal64(digits, scale) => cast(values, Decimal128(digits, scale)),
        Decimal128(digits, scale) if digits + SPARE_DIGITS > DECIMAL128_MAX_PRECISION => {
            widened(values, given, Decimal256(digits, scale))
        }
        // There is no wider type.
        Decimal256(digits, scale) if digits > MOST_DIGITS && scale <= MOST_DIGITS as i8 => {
            within_range(values, &Decimal256(MOST_DIGITS, scale), ", and so cannot be summed")
        }
        _ => return None,
    })
}
