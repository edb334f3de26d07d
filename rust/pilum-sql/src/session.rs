use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::optimizer::Analyzer;
use datafusion::prelude::SessionConfig;
use pilum::Result;
use pilum_core::{memory, pool};
use pilum_planner::sql::{self, PlannerHooks};

use crate::Options;
use crate::errors::to_pilum;
use crate::meaning::{AfterOptimiser, BeforeCoercion};
use crate::memory::QueryMemory;

/// Listing a key costs about what filtering this many rows saves. So a join lists at most that share of the rows of the
/// largest table, within these limits, unless the threshold of an `IN` set is higher. Past that it gives only its bounds.
const ROWS_PER_LISTED_KEY: u64 = 256;
const LEAST_LISTED_KEYS: u64 = 16 << 10;
const MOST_LISTED_KEYS: u64 = 256 << 10;
/// The list has a key for each row of the build side, repeats included.
const BYTES_PER_LISTED_KEY: usize = 64;

/// A DataFusion session in which a filter means what it does in a [`Scanner`](pilum::Scanner), pushed down or not.
///
/// It has the box and JSON functions, passes joins' keys to [`DatasetTable`](crate::DatasetTable)s, and holds a query to the
/// process's [memory limit](pilum::set_memory_limit).
pub fn session_builder(options: &Options) -> Result<SessionStateBuilder> {
    let mut config = SessionConfig::from(sql::sql_config())
        .with_target_partitions(pool::threads())
        .with_extension(Arc::new(options.clone()));
    let optimizer = &mut config.options_mut().optimizer;
    optimizer.enable_join_dynamic_filter_pushdown = options.runtime_filters;
    // A scan waits for its filters to be complete, and these two are complete only once the scan has ended.
    optimizer.enable_topk_dynamic_filter_pushdown = false;
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    limit_listed_keys(&mut config, options, 0);

    // The pool keeps room for merges itself.
    config.options_mut().execution.sort_spill_reservation_bytes = 0;
    let runtime =
        RuntimeEnvBuilder::new().with_memory_pool(Arc::new(QueryMemory::new(memory::limit(), pool::threads())));

    let mut analyzer = Analyzer::new().rules;
    analyzer.insert(0, Arc::new(BeforeCoercion));
    Ok(SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime.build_arc().map_err(to_pilum)?)
        .with_expr_planners(vec![Arc::new(PlannerHooks)])
        .with_type_planner(Arc::new(PlannerHooks))
        .with_default_features()
        .with_scalar_functions(sql::scalar_functions())
        .with_query_planner(Arc::new(AfterOptimiser))
        .with_analyzer_rules(analyzer))
}

/// Sets how many keys a join lists, in a query whose largest table has `most_rows`.
pub(crate) fn limit_listed_keys(config: &mut SessionConfig, options: &Options, most_rows: u64) {
    let worth_listing = (most_rows / ROWS_PER_LISTED_KEY).clamp(LEAST_LISTED_KEYS, MOST_LISTED_KEYS) as usize;
    let keys = worth_listing.max(options.in_filter_threshold);
    let optimizer = &mut config.options_mut().optimizer;
    optimizer.hash_join_inlist_pushdown_max_distinct_values = keys;
    optimizer.hash_join_inlist_pushdown_max_size = keys.saturating_mul(BYTES_PER_LISTED_KEY);
}
