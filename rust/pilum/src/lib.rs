//! Pilum is a versioned columnar dataset format whose data files are plain Parquet.
//!
//! It writes Parquet laid out for random access, or adopts existing Parquet in place; keeps any number of indexes on a
//! column; and reads only the pages that hold the answer.
//!
//! ```
//! use std::sync::Arc;
//!
//! use pilum::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
//! use pilum::WriteBuilder;
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let uri = folder.path();
//! let users: ArrayRef = Arc::new(Int64Array::from_iter_values((0..50_000).map(|row| row * 7919 % 50_000)));
//! let batch = RecordBatch::try_from_iter([("user_id", users)])?;
//! let mut dataset = WriteBuilder::new(uri).execute(RecordBatchIterator::new([Ok(batch.clone())], batch.schema())).await?;
//! dataset.create_index("user_id", "BTREE").execute().await?;
//!
//! let scanner = dataset.scan().filter("user_id = $user").param("user", 42);
//! assert_eq!(scanner.to_batches().await?[0].num_rows(), 1);
//! assert_eq!(scanner.profile().await?.indexes_used, ["user_id_idx"]);
//! # Ok(())
//! # }
//! ```
//!
//! Call it within a Tokio runtime. Parallel work runs on Pilum's own threads, and a read of a few local pages on the
//! caller's.

// The operations.
mod adopt;
mod change;
mod columns;
mod feed;
mod history;
mod index;
mod maintain;
mod metadata;
mod primary_key;
#[cfg_attr(not(feature = "lake"), path = "publish/disabled.rs")]
mod publish;
mod write;

// What they are made of.
mod cluster;
mod config;
mod dataset;
#[doc(hidden)]
pub mod engines;
mod facts;
mod files;
mod fit;
mod fragment;
mod geometry;
mod limits;
mod parquet_file;
mod progress;
mod rewrite;
mod scan;
mod segments;
mod snapshot;
mod spool;
mod staged;
mod transaction;
mod upkeep;

/// The Arrow crate whose types this API uses.
pub use arrow;
pub use pilum_core::geo::Box2D;
pub use pilum_core::store::Uri;
pub use pilum_core::{Error, Result, RowRanges, RowRangesBuilder};
pub use pilum_index::vector::Metric;
pub use pilum_planner::{IndexUse, Param};
pub use pilum_table::{CleanupStats, TableFormat};

pub use self::adopt::{AdoptBuilder, SourceInfo, SyncBuilder};
pub use self::change::{DeleteBuilder, FillBuilder, MergeBuilder, MergeStats, UpdateBuilder};
pub use self::columns::{Alteration, NewColumns};
pub use self::dataset::Dataset;
pub use self::facts::{FragmentInfo, IndexInfo, VersionInfo};
pub use self::feed::ChangesBuilder;
pub use self::fit::SchemaMode;
#[doc(hidden)]
pub use self::fit::cast_without_loss;
pub use self::history::{At, CleanupBuilder};
pub use self::index::IndexBuilder;
pub use self::limits::{set_cache_size, set_memory_limit};
pub use self::maintain::{CompactBuilder, CompactStats, OptimizeIndicesBuilder, PurgeBuilder};
pub use self::metadata::MapUpdate;
pub use self::parquet_file::ParquetFile;
pub use self::progress::Progress;
#[cfg(feature = "lake")]
pub use self::publish::PublishStats;
#[doc(hidden)]
pub use self::scan::pushdown;
pub use self::scan::{
    BatchStream, BooleanQuery, BoostQuery, ColumnOrdering, Fusion, MatchQuery, Nearest, Operator, PhraseQuery, Profile,
    Scanner, Shuffle, TextQuery,
};
pub use self::staged::Staged;
pub use self::transaction::{CommitOptions, Warning, WriteMode};
pub use self::write::WriteBuilder;

/// Runs the program of the manual's Rust guide as a test.
#[cfg(doctest)]
#[doc = include_str!("../../../docs/rust.md")]
struct RustGuide;
