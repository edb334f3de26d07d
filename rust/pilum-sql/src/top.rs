//! Has a scan give only the rows that `ORDER BY … LIMIT`, `min` or `max` above it can return.
//!
//! The sort or the aggregate stays, and works on those few.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::{provider_as_source, source_as_provider};
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, Sort, SortExpr, TableScan, Union};
use pilum::ColumnOrdering;
use pilum_core::types::plain_type;
use pilum_core::value::KeyType;

use crate::DatasetTable;

/// Each `min` and `max` is a scan of its own, so an aggregate with more than this many reads the table once instead.
const MOST_EXTREMES: usize = 8;

/// The first so many rows in an order.
struct Top {
    order: Vec<SortKey>,
    rows: usize,
    /// Whether it is worth a scan of its own only where an index serves it.
    needs_cursor: bool,
}

struct SortKey {
    column: Column,
    ascends: bool,
    nulls_first: bool,
}

pub(crate) fn push_down(node: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    let input = match &node {
        LogicalPlan::Sort(sort) => of_sort(sort),
        LogicalPlan::Aggregate(aggregate) => of_aggregate(aggregate),
        _ => None,
    };
    Ok(match (node, input.map(Arc::new)) {
        (LogicalPlan::Sort(sort), Some(input)) => Transformed::yes(LogicalPlan::Sort(Sort { input, ..sort })),
        (LogicalPlan::Aggregate(mut aggregate), Some(input)) => {
            aggregate.input = input;
            Transformed::yes(LogicalPlan::Aggregate(aggregate))
        }
        (node, _) => Transformed::no(node),
    })
}

fn of_sort(sort: &Sort) -> Option<LogicalPlan> {
    let key = |key: &SortExpr| {
        Some(SortKey { column: key.expr.try_as_col()?.clone(), ascends: key.asc, nulls_first: key.nulls_first })
    };
    let order = sort.expr.iter().map(key).collect::<Option<_>>()?;
    only_top(&sort.input, Top { order, rows: sort.fetch?, needs_cursor: false })
}

/// The rows that have each of the extremes.
fn of_aggregate(aggregate: &Aggregate) -> Option<LogicalPlan> {
    let extreme = |expr: &Expr| {
        let Expr::AggregateFunction(call) = expr.clone().unalias() else { return None };
        let [Expr::Column(column)] = &call.params.args[..] else { return None };
        let ascends = match call.func.name() {
            "min" => true,
            "max" => false,
            _ => return None,
        };
        let key = SortKey { column: column.clone(), ascends, nulls_first: false };
        let top = Top { order: vec![key], rows: 1, needs_cursor: true };
        only_top(&aggregate.input, top).filter(|_| call.params.filter.is_none()).map(Arc::new)
    };
    if !aggregate.group_expr.is_empty() || aggregate.aggr_expr.len() > MOST_EXTREMES {
        return None;
    }
    let mut inputs: Vec<_> = aggregate.aggr_expr.iter().map(extreme).collect::<Option<_>>()?;
    match inputs.len() {
        0 | 1 => inputs.pop().map(Arc::unwrap_or_clone),
        _ => Some(LogicalPlan::Union(Union { inputs, schema: aggregate.input.schema().clone() })),
    }
}

/// `plan` with only its `top` rows, if it is a scan of a dataset under nothing but other names for its columns.
fn only_top(plan: &LogicalPlan, mut top: Top) -> Option<LogicalPlan> {
    let position = |column: &Column| plan.schema().maybe_index_of_column(column);
    match plan {
        LogicalPlan::TableScan(scan) => of_scan(scan, top),
        LogicalPlan::SubqueryAlias(alias) => {
            for SortKey { column, .. } in &mut top.order {
                *column = alias.input.schema().qualified_field(position(column)?).into();
            }
            let mut alias = alias.clone();
            alias.input = Arc::new(only_top(&alias.input, top)?);
            Some(LogicalPlan::SubqueryAlias(alias))
        }
        LogicalPlan::Projection(projection) => {
            for SortKey { column, .. } in &mut top.order {
                *column = projection.expr[position(column)?].clone().unalias().try_as_col()?.clone();
            }
            let mut projection = projection.clone();
            projection.input = Arc::new(only_top(&projection.input, top)?);
            Some(LogicalPlan::Projection(projection))
        }
        _ => None,
    }
}

fn of_scan(scan: &TableScan, top: Top) -> Option<LogicalPlan> {
    let provider = source_as_provider(&scan.source).ok()?;
    let table = provider.downcast_ref::<DatasetTable>().filter(|_| scan.fetch.is_none())?;
    let ordering = |SortKey { column, ascends, nulls_first }: &SortKey| {
        KeyType::of(&plain_type(provider.schema().field_with_name(&column.name).ok()?.data_type()))?;
        let ordering = if *ascends { ColumnOrdering::ascending } else { ColumnOrdering::descending };
        Some(ordering(&column.name).nulls_first(*nulls_first))
    };
    let ordered = table.top(top.order.iter().map(ordering).collect::<Option<_>>()?, top.rows)?;

    if top.needs_cursor {
        // The bounds of a whole dataset answer without a scan.
        let whole = table.pushdown(Vec::new(), &scan.filters, 1, None);
        let facts = whole.column_facts(&top.order[0].column.name);
        let is_known = whole.is_whole() && facts.extremes.is_some() && facts.extremes_occur;
        if is_known || !ordered.pushdown(Vec::new(), &scan.filters, 1, None).has_cursor().ok()? {
            return None;
        }
    }
    Some(LogicalPlan::TableScan(TableScan { source: provider_as_source(Arc::new(ordered)), ..scan.clone() }))
}
