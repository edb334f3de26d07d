//! Finds the tables that a plan scans.

use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::error::Result;
use datafusion::logical_expr::{LogicalPlan, TableScan};

/// `describe` of each scan of a table of type `Table` in `plan` and its subqueries.
pub(crate) fn map_scans<Table: TableProvider, T>(
    plan: &LogicalPlan,
    describe: impl Fn(&TableScan, &Table) -> T,
) -> Result<Vec<T>> {
    let mut found = Vec::new();
    plan.apply_with_subqueries(|node| {
        if let LogicalPlan::TableScan(scan) = node
            && let Ok(provider) = source_as_provider(&scan.source)
            && let Some(table) = provider.downcast_ref::<Table>()
        {
            found.push(describe(scan, table));
        }
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(found)
}
