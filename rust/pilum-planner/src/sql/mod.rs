//! SQL text to a DataFusion expression that has Pilum's meaning.

mod bind;
mod context;
mod functions;
mod json;
mod labels;
mod literal;
mod operands;
mod query;
mod rewrite;
mod spatial;
mod syntax;

use arrow::array::ArrayRef;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_common::{Column, DataFusionError, plan_datafusion_err};
use datafusion_expr::Expr;
use pilum_core::types::{conform, plain_type};
use pilum_core::{Error, Result};

pub(crate) use self::context::simplify;
pub use self::context::{scalar_functions, sql_config};
pub(crate) use self::functions::KeyTest;
pub(crate) use self::json::JsonFunction;
pub(crate) use self::labels::LabelTest;
pub use self::query::parse_query;
pub use self::rewrite::rewrite;
pub(crate) use self::spatial::{BoxFunction, box_value, boxes_of_geometries, window_of};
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
            finish(rewrite::rewrite(expr, &planner.schema).map_err(invalid)?)
        },
    )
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
    Error::invalid(error.find_root().message())
}

/// Inside a function, Pilum too fails only on what it was given.
fn external(error: Error) -> DataFusionError {
    DataFusionError::Plan(error.to_string())
}

fn plain(array: &ArrayRef) -> Result<ArrayRef> {
    Ok(conform(array, &plain_type(array.data_type()))?)
}
