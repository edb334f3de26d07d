//! Work that changes no row: compaction, clustering, bringing indexes up to date, purging and validation.

mod compact;
mod indices;
mod purge;
mod validate;

pub use self::compact::{CompactBuilder, CompactStats};
pub use self::indices::OptimizeIndicesBuilder;
pub use self::purge::PurgeBuilder;
