//! A query's way: a [`Scanner`] makes a [`request`], [`plan`] validates that and [`search`]es indexes, [`select`] prunes
//! the fragments, and [`execute`] reads what is left into its [`output`]. A plan that must [`order`] or [`rank`] its rows
//! runs as several such plans.

mod execute;
mod get;
mod matches;
mod order;
mod output;
mod piece;
mod plan;
pub mod pushdown;
mod rank;
mod report;
mod request;
mod scanner;
mod search;
mod select;
mod shuffle;
mod stored;
mod take;
mod walk;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use futures::stream::BoxStream;
use pilum_core::{Result, RowRanges};
use pilum_table::Fragment;

pub use self::order::ColumnOrdering;
pub(crate) use self::output::{Output, Requested};
use self::plan::Plan;
pub use self::rank::{BooleanQuery, BoostQuery, Fusion, MatchQuery, Nearest, Operator, PhraseQuery, TextQuery};
pub(crate) use self::rank::{RankingCache, TextCache};
pub use self::report::Profile;
pub(crate) use self::request::{Condition, Scan};
pub use self::scanner::Scanner;
pub(crate) use self::select::Possible;
pub use self::shuffle::Shuffle;
pub(crate) use self::shuffle::sample;
pub(crate) use self::take::held_within;

/// The batches of a scan. Dropping it stops the scan.
pub type BatchStream = BoxStream<'static, Result<RecordBatch>>;

/// Some rows of each of some fragments, by their offsets.
pub(crate) type Addresses = Vec<(Arc<Fragment>, RowRanges)>;

pub(crate) fn row_count(addresses: &Addresses) -> u64 {
    addresses.iter().map(|(_, rows)| rows.row_count()).sum()
}

/// The batches of `stream`, or one with no rows if it has none.
pub async fn collect(schema: SchemaRef, stream: BatchStream) -> Result<Vec<RecordBatch>> {
    let batches: Vec<_> = stream.try_collect().await?;
    Ok(if batches.is_empty() { vec![RecordBatch::new_empty(schema)] } else { batches })
}

/// How many rows `stream` has.
pub async fn count(stream: BatchStream) -> Result<u64> {
    stream.try_fold(0, async |rows, batch| Ok(rows + batch.num_rows() as u64)).await
}
