//! SQL text to a DataFusion expression that has Pilum's meaning.

mod arithmetic;
mod bind;
mod casts;
mod clauses;
mod context;
mod convert;
mod floats;
mod functions;
mod growth;
mod guards;
mod hooks;
mod json;
mod json_text;
mod labels;
mod literal;
mod messages;
mod operands;
mod query;
mod rewrite;
mod row_syntax;
mod rows;
mod spatial;
mod syntax;
mod time;
mod tokens;
mod unify;

use arrow::array::ArrayRef;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, DataFusionError, plan_datafusion_err};
use datafusion_expr::{BinaryExpr, Expr, Operator};
use pilum_core::types::{conform, plain_type};
use pilum_core::{Error, Result};

pub use self::bind::{bind_calls, constant_value, placeholder_functions};
pub(crate) use self::context::simplify;
pub use self::context::{scalar_functions, sql_config, type_of};
pub use self::convert::within_range;
pub use self::floats::ordered;
pub(crate) use self::functions::KeyTest;
pub use self::guards::guard;
pub use self::hooks::PlannerHooks;
pub(crate) use self::json::JsonFunction;
pub(crate) use self::labels::LabelTest;
pub use self::messages::plain_message;
pub use self::operands::order_operands;
pub use self::query::parse_query;
pub(crate) use self::rewrite::KeyFitter;
pub use self::rewrite::{is_comparison, rewrite};
pub(crate) use self::rows::RowTest;
pub use self::rows::row;
pub(crate) use self::spatial::{BoxFunction, box_value, boxes_of_geometries, window_of};
pub(crate) use self::tokens::ContainsTokens;
pub use self::unify::{Common, Operand, Purpose};
use crate::{Params, Planner};

/// Parses `text`, resolves its names, binds `params`, fits its literals, and hands the result to `finish`.
pub(crate) fn with_expr<T>(
    planner: &Planner,
    text: &str,
    params: &Params,
    finish: impl FnOnce(Expr) -> Result<T>,
) -> Result<T> {
    syntax::parse(
        syntax::tokenize(text)?,
        Some(&planner.fields),
        |parser| parser.parse_expr(),
        |tree| {
            let expr = context::to_expr(tree, &planner.schema).map_err(invalid)?;
            let expr = bind::bind(expr, params, planner).map_err(invalid)?;
            let expr = expr.transform_up(with_conditions).map_err(invalid)?.data;
            finish(rewrite::rewrite(expr, &planner.schema).map_err(invalid)?)
        },
    )
}

/// `expr` where a condition is wanted. There, as in Lance, `regexp_match` asks whether it finds anything.
pub(crate) fn as_condition(expr: Expr) -> Expr {
    if matches!(&expr, Expr::ScalarFunction(call) if call.name() == "regexp_match") { expr.is_not_null() } else { expr }
}

fn with_conditions(expr: Expr) -> datafusion_common::Result<Transformed<Expr>> {
    match &expr {
        Expr::Not(_) | Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => {
            expr.map_children(|operand| Ok(Transformed::yes(as_condition(operand))))
        }
        _ => Ok(Transformed::no(expr)),
    }
}

/// A condition that DataFusion pushed down, on top-level columns, as one on the planner's columns.
pub(crate) fn from_pushed(planner: &Planner, condition: Expr) -> Result<Expr> {
    let flatten = |expr| match &expr {
        Expr::Column(column) => {
            let node =
                planner.fields.child(None, &column.name).ok_or_else(|| plan_datafusion_err!("no column {column}"))?;
            Ok(Transformed::yes(Expr::Column(Column::new_unqualified(&planner.fields[node].name))))
        }
        _ => Ok(Transformed::no(expr)),
    };
    let expr = condition.transform_up(flatten).and_then(|flat| bind::bind(flat.data, &Params::new(), planner));
    expr.and_then(|expr| rewrite::rewrite(expr, &planner.schema)).map_err(invalid)
}

/// DataFusion fails here only on what the user wrote.
pub(crate) fn invalid(error: DataFusionError) -> Error {
    Error::invalid(plain_message(&error))
}

/// `array`, which is of a plain type, as `CAST` would give it for the plain type `to`.
pub fn cast(array: &ArrayRef, to: &arrow::datatypes::DataType) -> Result<ArrayRef> {
    convert::convert(array, to).map_err(invalid)
}

/// Inside a function, Pilum too fails only on what it was given.
fn external(error: Error) -> DataFusionError {
    DataFusionError::Plan(error.to_string())
}

fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(conform(array, &plain_type(array.data_type()))?)
}
