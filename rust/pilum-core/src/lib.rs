//! What every Pilum crate shares: errors, row sets, the order of values, predicates, storage and caches.
//!
//! It reads no Parquet and no SQL. It is a part of `pilum`, and may change in any release.

mod budget;
pub mod cache;
pub mod checksum;
mod error;
mod fields;
pub mod geo;
pub mod memory;
pub mod pool;
mod predicate;
mod row_ranges;
pub mod size;
pub mod sort;
pub mod spelling;
pub mod store;
pub mod types;
pub mod units;
pub mod value;

pub use budget::{Budget, StopOnDrop};
pub use error::{Error, Result};
pub use fields::{FieldNode, FieldTree, NamePart};
pub use predicate::{LabelPredicate, Predicate};
pub use row_ranges::{RowRanges, RowRangesBuilder};
