//! Gives a query Pilum's meaning, in two passes over its plan.
//!
//! The first runs before DataFusion's coercion, which would round literals and choose types that lose values. The
//! second runs after its optimiser, which would not see through what that pass adds, and which has by then made every
//! `DISTINCT` an aggregate and every subquery a join.

mod decimals;
mod order;
mod sets;
mod sliding;
mod totals;
mod types;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchemaRef, plan_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, PhysicalPlanner};
use pilum_planner::sql;

use crate::top;

const MOST_LINKS: usize = 500;

/// The first pass.
#[derive(Debug)]
pub(crate) struct BeforeCoercion;

impl AnalyzerRule for BeforeCoercion {
    fn name(&self) -> &str {
        "pilum_meaning"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(|node| before_coercion(node, config).map(Transformed::yes))?.data)
    }
}

fn before_coercion(node: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    use LogicalPlan::*;
    let node = map_expressions(node, |expr, schema| {
        let expr = types::of_subqueries_and_frames(sql::rewrite(expr, schema)?, schema)?;
        check_chains(&expr).map(|()| expr)
    })?;
    let node = types::of_inputs(node)?.recompute_schema()?;
    let node = totals::average_integers_exactly(node)?;

    // Literals above are fitted to the types of this node's columns, so those must be final.
    match sets::count_repeats(node)? {
        node @ (Projection(_) | Aggregate(_) | Window(_) | Union(_) | Distinct(_)) => {
            TypeCoercion::new().analyze(node, config)
        }
        node => Ok(node),
    }
}

/// The second pass, and then DataFusion's physical planner.
#[derive(Debug)]
pub(crate) struct AfterOptimiser;

#[async_trait]
impl QueryPlanner for AfterOptimiser {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = plan.clone().transform_up_with_subqueries(top::push_down)?.data;
        let plan = plan.transform_up_with_subqueries(|node| after_optimiser(node).map(Transformed::yes))?.data;
        DefaultPhysicalPlanner::default().create_physical_plan(&plan, session).await
    }
}

fn after_optimiser(node: LogicalPlan) -> Result<LogicalPlan> {
    // A scan gives its own filters their meaning.
    if matches!(node, LogicalPlan::TableScan(_)) {
        return Ok(node);
    }
    let computes_columns = matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Aggregate(_));
    let node = map_expressions(order::of_keys(node)?, |expr, schema| {
        let expr = order::within(expr, schema)?;
        let expr = sliding::without_subtraction(expr, schema)?;
        let expr = sql::guard(expr, schema)?;
        if computes_columns { decimals::with_kernels(expr, schema) } else { Ok(expr) }
    })?;
    totals::without_overflow(node)
}

/// `node` with `change` of each of its expressions, which keep their names. It gets the columns of the node's inputs.
pub(crate) fn map_expressions(
    node: LogicalPlan,
    change: impl Fn(Expr, &DFSchemaRef) -> Result<Expr>,
) -> Result<LogicalPlan> {
    let schema = match node.inputs()[..] {
        [only] => only.schema().clone(),
        ref inputs => Arc::new(merge_schema(inputs)),
    };
    let names = NamePreserver::new(&node);
    let named = |expr: Expr| {
        let name = names.save(&expr);
        Ok(Transformed::yes(name.restore(change(expr, &schema)?)))
    };
    // Each key of a grouping set is a column with a name of its own.
    let changed = node.map_expressions(|expr| match expr {
        Expr::GroupingSet(_) => expr.map_children(named),
        _ => named(expr),
    });
    Ok(changed?.data)
}

/// Refuses too many `AND`s and `OR`s, since DataFusion's optimiser makes a tree as deep as their chain is long.
/// Comparisons of one column with constants have been merged by now, and count as one.
fn check_chains(expr: &Expr) -> Result<()> {
    let mut links = 0;
    expr.apply(|part| {
        links += usize::from(matches!(part, Expr::BinaryExpr(link) if link.op.is_logic_operator()));
        Ok(TreeNodeRecursion::Continue)
    })?;
    if links > MOST_LINKS {
        return plan_err!(
            "a condition in SQL can have at most {MOST_LINKS} ANDs and ORs, beside those that compare one column with constants"
        );
    }
    Ok(())
}
