//! Work that changes no row: compaction, clustering, bringing indexes up to date, upkeep, and validation.

mod compact;
mod indices;
mod upkeep;
mod validate;

pub use self::compact::{CompactBuilder, CompactStats};
pub use self::indices::OptimizeIndicesBuilder;
pub(crate) use self::upkeep::Upkeep;
