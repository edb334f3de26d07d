//! SQL text to a DataFusion expression that has Pilum's meaning.

mod bind;
mod context;
mod functions;
mod literal;
mod operands;
mod rewrite;
mod spatial;
mod syntax;

use datafusion_common::DataFusionError;
use datafusion_expr::Expr;
use pilum_core::{Error, Result};

pub(crate) use self::context::simplify;
pub(crate) use self::functions::KeyTest;
pub(crate) use self::spatial::{BoxFunction, box_value, boxes_of_geometries, window_of};
use crate::{Params, Planner};

/// Parses `text`, resolves its names, binds `params`, fits its literals, and hands the result to `finish`.
pub(crate) fn with_expr<T>(
    planner: &Planner,
    text: &str,
    params: &Params,
    finish: impl FnOnce(Expr) -> Result<T>,
) -> Result<T> {
    syntax::with_tree(text, &planner.fields, |tree| {
        let expr = context::to_expr(tree, &planner.schema).map_err(invalid)?;
        let expr = bind::bind(expr, params, planner).map_err(invalid)?;
        finish(rewrite::rewrite(expr, &planner.schema).map_err(invalid)?)
    })
}

/// DataFusion fails here only on what the user wrote.
pub(crate) fn invalid(error: DataFusionError) -> Error {
    Error::invalid(error.find_root().message())
}
