use std::sync::Arc;

use datafusion::execution::SessionStateBuilder;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::optimizer::Analyzer;
use datafusion::prelude::SessionConfig;
use pilum::Result;
use pilum_core::{memory, pool};

use crate::Options;
use crate::errors::to_pilum;
use crate::meaning::PilumMeaning;

/// A join lists its keys up to these limits, unless the threshold of an `IN` set is higher. Past them it gives only its
/// bounds: listing the keys would cost more than a filter of so many is likely to save.
const MOST_LISTED_KEYS: usize = 64 << 10;
/// The list has a key for each row of the build side, repeats included.
const MOST_LISTED_BYTES: usize = 2 << 20;

/// A DataFusion session in which a filter means what it does in a [`Scanner`](pilum::Scanner), pushed down or not.
///
/// It has the box functions, passes joins' keys to [`DatasetTable`](crate::DatasetTable)s, and holds a query to the
/// process's [memory limit](pilum::set_memory_limit).
pub fn session_builder(options: &Options) -> Result<SessionStateBuilder> {
    let mut config = SessionConfig::from(pilum_planner::sql_config())
        .with_target_partitions(pool::threads())
        .with_extension(Arc::new(*options));
    let optimizer = &mut config.options_mut().optimizer;
    optimizer.enable_join_dynamic_filter_pushdown = options.runtime_filters;
    // A scan waits for its filters to be complete, and these two are complete only once the scan has ended.
    optimizer.enable_topk_dynamic_filter_pushdown = false;
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    optimizer.hash_join_inlist_pushdown_max_distinct_values = MOST_LISTED_KEYS.max(options.in_filter_threshold);
    optimizer.hash_join_inlist_pushdown_max_size =
        MOST_LISTED_BYTES.max(options.in_filter_threshold.saturating_mul(64));

    let runtime = RuntimeEnvBuilder::new().with_memory_pool(Arc::new(FairSpillPool::new(memory::limit())));
    let mut analyzer = Analyzer::new().rules;
    analyzer.insert(0, Arc::new(PilumMeaning));
    Ok(SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime.build_arc().map_err(to_pilum)?)
        .with_default_features()
        .with_scalar_functions(pilum_planner::scalar_functions())
        .with_analyzer_rules(analyzer))
}
