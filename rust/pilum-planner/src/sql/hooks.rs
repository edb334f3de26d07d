//! DataFusion's SQL planner works out types as it goes, before the rewrite. These hooks keep it from refusing what the
//! rewrite would accept, and from settling on a type that the rewrite would change.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, TimeUnit};
use datafusion_common::{DFSchema, Result, plan_err};
use datafusion_expr::expr::ScalarFunction;
use datafusion_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr, RawScalarExpr, TypePlanner};
use datafusion_expr::{Expr, ExprSchemable, Operator, binary_expr};
use sqlparser::ast::{BinaryOperator, DataType as SqlType, Expr as SqlExpr, TimezoneInfo, Value};

use super::casts::timestamp_of_any_precision;
use super::context::UTC;
use super::convert::as_plain_cast;
use super::operands::{alternatives, resolve_decimal_literals};
use super::time::{self, is_instant, is_span};
use super::unify::{Purpose, unify};

/// The hooks, which go before DataFusion's own.
#[derive(Debug)]
pub struct PlannerHooks;

const IS_DISTINCT: &str = "IS DISTINCT FROM";

/// Spells `IS DISTINCT FROM` and its opposite as binary operators, which unlike those pass through the hooks.
pub(super) fn route(expr: &mut SqlExpr) {
    *expr = match std::mem::replace(expr, SqlExpr::value(Value::Null)) {
        SqlExpr::IsDistinctFrom(left, right) => {
            SqlExpr::BinaryOp { left, op: BinaryOperator::Custom(IS_DISTINCT.into()), right }
        }
        SqlExpr::IsNotDistinctFrom(left, right) => SqlExpr::BinaryOp { left, op: BinaryOperator::Spaceship, right },
        other => other,
    };
}

fn is_refused(expr: &Expr, schema: &DFSchema) -> bool {
    expr.get_type(schema).is_err()
}

impl ExprPlanner for PlannerHooks {
    fn plan_binary_op(&self, raw: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::*;
        let RawBinaryExpr { op, mut left, mut right } = raw;
        let is_distinct = matches!(&op, Custom(name) if name == IS_DISTINCT);
        let compares = is_distinct || matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | Spaceship);
        let is_relevant = compares || matches!(op, Plus | Minus);
        let types = is_relevant.then(|| left.get_type(schema).ok().zip(right.get_type(schema).ok())).flatten();
        match (&op, types) {
            (Plus | Minus, Some((a, b))) if is_instant(&a) && is_span(&b) || is_span(&a) && is_instant(&b) => {
                let op = if op == Plus { Operator::Plus } else { Operator::Minus };
                let shared = Arc::new(schema.clone());
                // A parameter has no value yet, and the rewrite comes back to it.
                if let Ok(operands) = time::arithmetic(left.clone(), op, right.clone(), &shared) {
                    [left, right] = operands;
                }
            }
            (_, Some((a, b)))
                if compares
                    && a != b
                    && is_refused(&binary_expr(left.clone(), Operator::Eq, right.clone()), schema) =>
            {
                unify(vec![&mut left, &mut right], Purpose::Compare, &Arc::new(schema.clone()))?;
            }
            _ => {}
        }
        [&mut left, &mut right].into_iter().for_each(as_plain_cast);
        if is_distinct {
            return Ok(PlannerResult::Planned(binary_expr(left, Operator::IsDistinctFrom, right)));
        }
        Ok(PlannerResult::Original(RawBinaryExpr { op, left, right }))
    }

    fn plan_scalar(&self, raw: RawScalarExpr, schema: &DFSchema) -> Result<PlannerResult<RawScalarExpr>> {
        let mut call = ScalarFunction::new_udf(raw.func, raw.args);
        if !alternatives(&mut call).is_empty() && is_refused(&Expr::ScalarFunction(call.clone()), schema) {
            // If this fails too, DataFusion's refusal or the rewrite's says why.
            _ = unify(alternatives(&mut call), Purpose::Choose, &Arc::new(schema.clone()));
            call.args.iter_mut().for_each(as_plain_cast);
        }
        // A number such as `1.5` is a decimal so far, which no list of floats holds.
        if call.name().starts_with("array_") && is_refused(&Expr::ScalarFunction(call.clone()), schema) {
            let resolved = resolve_decimal_literals(Expr::ScalarFunction(call.clone()), &Arc::new(schema.clone()));
            if let Ok(Expr::ScalarFunction(resolved)) = resolved {
                call = resolved;
            }
        }
        Ok(PlannerResult::Original(RawScalarExpr { func: call.func, args: call.args }))
    }
}

impl TypePlanner for PlannerHooks {
    fn plan_type_field(&self, sql_type: &SqlType) -> Result<Option<FieldRef>> {
        if let SqlType::Datetime(digits) = sql_type {
            return Ok(Some(datetime(*digits)?));
        }
        let SqlType::Timestamp(None, zone) = sql_type else { return Ok(None) };
        let has_zone = matches!(zone, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone);
        Ok(Some(timestamp_of_any_precision(has_zone.then(|| UTC.into()))))
    }
}

/// `DATETIME`, which Lance and MySQL have for `TIMESTAMP`.
fn datetime(digits: Option<u64>) -> Result<FieldRef> {
    let unit = match digits {
        None => return Ok(timestamp_of_any_precision(None)),
        Some(0) => TimeUnit::Second,
        Some(3) => TimeUnit::Millisecond,
        Some(6) => TimeUnit::Microsecond,
        Some(9) => TimeUnit::Nanosecond,
        Some(other) => return plan_err!("DATETIME has 0, 3, 6 or 9 digits after the point, not {other}"),
    };
    Ok(Arc::new(Field::new("", DataType::Timestamp(unit, None), true)))
}
