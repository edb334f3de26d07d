//! The part of the rewrite for what is not a comparison with constants: the order of floats, integer overflow, and
//! the type of a number such as `1.5`.

use arrow::datatypes::DataType;
use datafusion_common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion_common::{DFSchemaRef, Result, plan_err};
use datafusion_expr::type_coercion::binary::BinaryTypeCoercer;
use datafusion_expr::{BinaryExpr, Expr, Operator, ScalarUDF, lit};
use pilum_core::types::item_type;

use super::context::type_of;
use super::functions::{CheckedArithmetic, OrderedFloat};
use super::literal::to_float;

/// Functions that compare their arguments, and return one of them.
const COMPARING: [&str; 3] = ["greatest", "least", "nullif"];
/// Functions that look for values in a list.
const SEARCHING: [&str; 5] = ["array_has", "array_has_any", "array_has_all", "array_position", "array_positions"];
/// Functions that return one of their arguments. DataFusion evaluates them as a `CASE` that holds an argument twice.
const CHOOSING: [&str; 3] = ["coalesce", "nvl", "nvl2"];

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

/// A comparison of numbers, with its operands ordered if any is a float.
pub(super) fn order_floats(comparison: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    let types = operand_types(&comparison, schema, |_| true)?;
    if !types.iter().any(DataType::is_floating)
        || !types.iter().all(|operand| operand.is_numeric() || operand.is_null())
    {
        return Ok(comparison);
    }
    let ordered = |operand: Expr| OrderedFloat::apply(decimal_literal(&operand).map_or(operand, lit));
    Ok(comparison.map_children(|operand| Ok(Transformed::yes(ordered(operand))))?.data)
}

/// Any other operator or function, with its literals settled, its overflow checked and the floats that it compares ordered.
pub(super) fn settle(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
    let expr = settle_decimals(expr, schema)?;
    if let Expr::BinaryExpr(BinaryExpr {
        left,
        op: op @ (Operator::Plus | Operator::Minus | Operator::Multiply),
        right,
    }) = &expr
        && let [a, b] = &operand_types(&expr, schema, |_| true)?[..]
        && a.is_integer()
        && b.is_integer()
        && let Some(data_type) = Some(BinaryTypeCoercer::new(a, op, b).get_result_type()?).filter(DataType::is_integer)
    {
        return Ok(ScalarUDF::from(CheckedArithmetic { op: *op, data_type }).call(vec![*left.clone(), *right.clone()]));
    }
    if !calls(&expr, &COMPARING) && !calls(&expr, &SEARCHING) {
        return Ok(expr);
    }
    let ordered = |operand: Expr| {
        let given = type_of(&operand, schema)?;
        Ok(if item_type(&given).unwrap_or(&given).is_floating() {
            Transformed::yes(OrderedFloat::apply(operand))
        } else {
            Transformed::no(operand)
        })
    };
    Ok(expr.map_children(ordered)?.data)
}

/// A number such as `1.5` stays an exact decimal among exact numbers. Elsewhere it is a float.
fn settle_decimals(expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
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
    let settle = |operand: Expr| match decimal_literal(&operand).filter(|_| !exact) {
        Some(value) => Transformed::yes(if single { lit(value as f32) } else { lit(value) }),
        None => Transformed::no(operand),
    };
    Ok(expr.map_children(|operand| Ok(settle(operand)))?.data)
}

/// Refuses an expression that would double in size at each of many levels as it is planned.
pub(super) fn check_growth(expr: &Expr) -> Result<()> {
    fn sizes(expr: &Expr) -> Result<(u64, u64)> {
        let (mut written, mut planned) = (1, 1u64);
        expr.apply_children(|operand| {
            let (its_written, its_planned) = sizes(operand)?;
            (written, planned) = (written + its_written, planned.saturating_add(its_planned));
            Ok(TreeNodeRecursion::Continue)
        })?;
        let copies = match expr {
            Expr::Case(case) if case.expr.is_some() => 1 + case.when_then_expr.len().min(3) as u64,
            _ => 1 + u64::from(calls(expr, &CHOOSING) || matches!(expr, Expr::Between(_))),
        };
        Ok((written, planned.saturating_mul(copies)))
    }
    match sizes(expr)? {
        (written, planned) if planned > 8192 + 16 * written => {
            plan_err!(
                "COALESCE, NVL, BETWEEN or CASE x are nested too deep in each other; one COALESCE takes any number of arguments"
            )
        }
        _ => Ok(()),
    }
}
