//! The part of the rewrite for what is not a comparison with constants: the types of operands, the order of floats,
//! overflow, and the type of a number such as `1.5`.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchemaRef, Result, plan_err};
use datafusion_expr::expr::{InList, ScalarFunction, WindowFunction};
use datafusion_expr::{Between, BinaryExpr, Cast, Expr, Operator, TryCast, lit};

use super::context::{UTC, type_of};
use super::convert::converted;
use super::floats::ordered;
use super::literal::to_float;
use super::unify::{Purpose, unify};
use super::{arithmetic, casts, time};

/// Functions that compare their arguments, and return one of them.
const COMPARING: [&str; 3] = ["greatest", "least", "nullif"];
/// Functions that return one of their arguments. DataFusion evaluates them as a `CASE` that holds an argument twice.
const CHOOSING: [&str; 3] = ["coalesce", "nvl", "nvl2"];
/// Functions that compare the items of lists.
const SEARCHING: [&str; 19] = [
    "array_distinct",
    "array_except",
    "array_has",
    "array_has_all",
    "array_has_any",
    "array_intersect",
    "array_max",
    "array_min",
    "array_position",
    "array_positions",
    "array_remove",
    "array_remove_all",
    "array_remove_n",
    "array_replace",
    "array_replace_all",
    "array_replace_n",
    "array_sort",
    "array_union",
    "map_extract",
];

fn calls(expr: &Expr, names: &[&str]) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if names.contains(&call.name()))
}

fn operand_types(expr: &Expr, schema: &DFSchemaRef, counts: impl Fn(&Expr) -> bool) -> Result<Vec<DataType>> {
    let mut types = Vec::new();
    expr.apply_children(|operand| {
        types.extend(counts(operand).then(|| type_of(operand, schema)).transpose()?);
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(types)
}

fn decimal_literal(expr: &Expr) -> Option<f64> {
    expr.as_literal().filter(|value| value.data_type().is_decimal()).and_then(to_float)
}

/// `expr` with each operand that holds floats in Pilum's order.
pub fn order_operands(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    let order = |operand: Expr| {
        let data_type = type_of(&operand, schema)?;
        Ok(Transformed::yes(ordered(operand, &data_type)))
    };
    Ok(expr.map_children(order)?.data)
}

/// A comparison, a `BETWEEN` or an `IN` list, with operands of one type and its floats in order.
pub(super) fn compare(mut comparison: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    // DataFusion makes a join of a correlated comparison only if a side is a column or a cast of one. The keys of that
    // join are ordered later.
    let is_correlated = comparison.contains_outer();
    let operands: Vec<&mut Expr> = match &mut comparison {
        Expr::BinaryExpr(BinaryExpr { left, right, .. }) => vec![left, right],
        Expr::Between(Between { expr, low, high, .. }) => vec![expr, low, high],
        Expr::InList(InList { expr, list, .. }) => [&mut **expr].into_iter().chain(list).collect(),
        _ => Vec::new(),
    };
    let is_interval = |operand: &&mut Expr| matches!(type_of(operand, schema), Ok(DataType::Interval(_)));
    let casts_only = is_correlated && !operands.iter().any(is_interval);
    unify(operands, if casts_only { Purpose::Choose } else { Purpose::Compare }, schema)?;
    if is_correlated { Ok(comparison) } else { order_operands(comparison, schema) }
}

/// The arguments of `call` that must have one type, since any of them can be its result.
pub(super) fn alternatives(call: &mut ScalarFunction) -> Vec<&mut Expr> {
    match call.name() {
        "nvl2" => call.args.iter_mut().skip(1).collect(),
        name if name == "make_array" || COMPARING.contains(&name) || CHOOSING.contains(&name) => {
            call.args.iter_mut().collect()
        }
        _ => Vec::new(),
    }
}

/// Rewrites an operator or a function that is not a comparison: gives its decimal literals their type, checks its
/// arithmetic for overflow, and orders the floats that it compares.
pub(super) fn rewrite_operands(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    use Operator::*;
    let mut expr = resolve_decimal_literals(expr, schema)?;
    match &mut expr {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (Plus | Minus | Multiply | Divide | BitwiseShiftLeft | BitwiseShiftRight),
            right,
        }) => {
            let types = [type_of(left, schema)?, type_of(right, schema)?];
            let mut operands = [std::mem::take(&mut **left), std::mem::take(&mut **right)];
            if matches!(op, Plus | Minus) && types.iter().all(DataType::is_temporal) {
                let [left, right] = operands;
                operands = time::arithmetic(left, *op, right, schema)?;
            }
            let [left, right] = operands;
            return Ok(arithmetic::checked(left, *op, right, types.each_ref()));
        }
        Expr::Negative(operand) => {
            let data_type = type_of(operand, schema)?;
            return arithmetic::negated(std::mem::take(operand), data_type);
        }
        Expr::Cast(Cast { expr, field }) => return casts::rewrite(expr, field, false, schema),
        Expr::TryCast(TryCast { expr, field }) => return casts::rewrite(expr, field, true, schema),
        Expr::Case(case) => {
            let results = case.when_then_expr.iter_mut().map(|(_, then)| then).chain(&mut case.else_expr);
            unify(results.map(|result| &mut **result).collect(), Purpose::Choose, schema)?;
        }
        Expr::ScalarFunction(call) => {
            unify(alternatives(call), Purpose::Choose, schema)?;
            round_times_down(call, schema)?;
        }
        Expr::WindowFunction(window) => unify_default(window, schema)?,
        _ => {}
    }
    if calls(&expr, &COMPARING) || calls(&expr, &SEARCHING) { order_operands(expr, schema) } else { Ok(expr) }
}

/// These functions would round a time before 1970 up, and read text by way of nanoseconds.
fn round_times_down(call: &mut ScalarFunction, schema: &DFSchemaRef) -> Result<()> {
    let unit = match call.name() {
        "to_unixtime" | "to_timestamp_seconds" => TimeUnit::Second,
        "to_timestamp_millis" => TimeUnit::Millisecond,
        "to_timestamp_micros" => TimeUnit::Microsecond,
        _ => return Ok(()),
    };
    if let [time] = &mut call.args[..] {
        let given = type_of(time, schema)?;
        let zone = match &given {
            DataType::Timestamp(_, zone) => zone.clone(),
            text if text.is_string() => Some(UTC.into()),
            _ => return Ok(()),
        };
        *time = converted(std::mem::take(time), &given, &DataType::Timestamp(unit, zone));
    }
    Ok(())
}

/// `lag` and `lead` return either their first argument or their third.
fn unify_default(window: &mut WindowFunction, schema: &DFSchemaRef) -> Result<()> {
    if let ("lag" | "lead", [value, _, default]) = (window.fun.name(), &mut window.params.args[..]) {
        let (given, fallback) = (type_of(value, schema)?, type_of(default, schema)?);
        if given.is_integer() && fallback.is_floating() {
            *value = converted(std::mem::take(value), &given, &fallback);
        }
        unify(vec![value, default], Purpose::Choose, schema)?;
    }
    Ok(())
}

/// A number such as `1.5` stays an exact decimal among exact numbers. Elsewhere it is a float.
pub(super) fn resolve_decimal_literals(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    let found = |operand: &Expr| {
        Ok(if decimal_literal(operand).is_some() { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    if expr.apply_children(found)? == TreeNodeRecursion::Continue {
        return Ok(expr);
    }

    let mut others = operand_types(&expr, schema, |operand| decimal_literal(operand).is_none())?;
    for other in &mut others {
        if let DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) = other {
            *other = item.data_type().clone();
        }
    }
    let exact = match &expr {
        Expr::Cast(cast) => !cast.field.data_type().is_floating(),
        Expr::TryCast(_) | Expr::Negative(_) => true,
        _ if others.iter().any(DataType::is_floating) => false,
        Expr::BinaryExpr(binary) if binary.op != Operator::Divide => true,
        _ if matches!(expr, Expr::Case(_)) || calls(&expr, &COMPARING) || calls(&expr, &CHOOSING) => {
            others.iter().any(DataType::is_numeric)
        }
        _ => others.iter().any(DataType::is_decimal),
    };

    let single = others.contains(&DataType::Float32) && !others.contains(&DataType::Float64);
    let resolve = |operand: Expr| match decimal_literal(&operand).filter(|_| !exact) {
        Some(value) => Transformed::yes(if single { lit(value as f32) } else { lit(value) }),
        None => Transformed::no(operand),
    };
    Ok(expr.map_children(|operand| Ok(resolve(operand)))?.data)
}

/// Refuses an expression that would double in size at each of many levels as it is planned.
pub(super) fn check_growth(expr: &Expr) -> Result<()> {
    /// The nodes of an expression as it is written, and about how many it has once it is planned.
    struct Size {
        written: u64,
        planned: u64,
    }

    fn measure(expr: &Expr) -> Result<Size> {
        let mut size = Size { written: 1, planned: 1 };
        expr.apply_children(|operand| {
            let Size { written, planned } = measure(operand)?;
            size.written += written;
            size.planned = size.planned.saturating_add(planned);
            Ok(TreeNodeRecursion::Continue)
        })?;
        let copies = match expr {
            Expr::Case(case) if case.expr.is_some() => 1 + case.when_then_expr.len().min(3) as u64,
            _ => 1 + u64::from(calls(expr, &CHOOSING) || matches!(expr, Expr::Between(_))),
        };
        size.planned = size.planned.saturating_mul(copies);
        Ok(size)
    }

    let size = measure(expr)?;
    if size.planned > 8192 + 16 * size.written {
        return plan_err!(
            "COALESCE, NVL, BETWEEN or CASE x are nested too deep in each other; one COALESCE takes any number of arguments"
        );
    }
    Ok(())
}
