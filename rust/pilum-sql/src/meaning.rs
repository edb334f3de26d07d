use std::sync::Arc;

use datafusion::common::plan_err;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::AnalyzerRule;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercion;

const MOST_LINKS: usize = 500;

/// Gives every expression Pilum's meaning. It runs before DataFusion's coercion, which would round the literals.
#[derive(Debug)]
pub(crate) struct PilumMeaning;

impl AnalyzerRule for PilumMeaning {
    fn name(&self) -> &str {
        "pilum_meaning"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        Ok(plan.transform_up_with_subqueries(|node| rewrite(node, config).map(Transformed::yes))?.data)
    }
}

fn rewrite(node: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
    use LogicalPlan::*;
    let (schema, names) = (Arc::new(merge_schema(&node.inputs())), NamePreserver::new(&node));
    let node = node.map_expressions(|expr| {
        let name = names.save(&expr);
        let expr = pilum_planner::rewrite(expr, &schema)?;
        check_chains(&expr)?;
        Ok(Transformed::yes(name.restore(expr)))
    })?;
    // Literals above are fitted to the types of this node's columns, so those must be final.
    match node.data.recompute_schema()? {
        node @ (Projection(_) | Aggregate(_) | Window(_) | Union(_) | Distinct(_)) => {
            TypeCoercion::new().analyze(node, config)
        }
        node => Ok(node),
    }
}

/// DataFusion's optimiser makes a chain as deep as it is long. Comparisons of one column are one link by now.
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
