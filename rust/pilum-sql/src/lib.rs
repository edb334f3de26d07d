//! SQL on Pilum datasets, through DataFusion.
//!
//! Projections, filters and limits go to Pilum's [`Scanner`](pilum::Scanner), and so do the keys of a hash join's build
//! side: a join to a few rows looks them up in an index of the other table instead of reading it.
//!
//! ```
//! use std::sync::Arc;
//!
//! use pilum::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
//! use pilum_sql::{Options, Query};
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let folder = tempfile::tempdir()?;
//! # let uri = folder.path().to_str().unwrap();
//! let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from_iter_values(0..1000)) as ArrayRef)])?;
//! let numbers = pilum::WriteBuilder::new(uri).execute(RecordBatchIterator::new([Ok(batch.clone())], batch.schema())).await?;
//!
//! let sql = "SELECT a.id FROM n a JOIN n b ON a.id = b.id WHERE b.id % 400 = 0";
//! let profile = Query::new(sql, [("n", numbers)], &Options::default()).await?.profile().await?;
//! assert_eq!(profile.rows, 3);
//! # Ok(())
//! # }
//! ```
//!
//! To mix datasets with other tables, register a [`DatasetTable`] in a session from [`session_builder`].

mod errors;
mod meaning;
mod memory;
mod options;
mod query;
mod runtime;
mod scan;
mod scanned;
mod search;
mod session;
mod table;
mod top;
mod using;

/// The DataFusion crate whose types this API uses.
pub use datafusion;

pub use self::options::Options;
pub use self::query::{Query, QueryBuilder};
pub use self::session::session_builder;
pub use self::table::DatasetTable;
