//! Puts the rows of a write in order, so that statistics can prune them.

mod keys;

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use pilum_core::Result;
use pilum_core::sort::{BatchSorter, RowCodec, SortKeys};
use pilum_table::Schema;

use self::keys::ClusterKeys;
use crate::spool::spooled_column;

/// A sorter by the columns `by`, for batches that have the columns of `schema` in its order.
pub(crate) fn sorter(schema: &Schema, by: &[String]) -> Result<BatchSorter> {
    let fields = schema.fields();
    let codec = RowCodec::new(fields.roots().iter().map(|&root| &fields[root].plain))?;
    let clustering = Clustering {
        declared: schema.arrow().clone(),
        plain: codec.schema().clone(),
        keys: ClusterKeys::new(schema, by)?,
    };
    Ok(BatchSorter::new(Arc::new(codec), clustering))
}

/// Fails unless rows of `schema` can be ordered by the columns `by`.
pub(crate) fn check(schema: &Schema, by: &[String]) -> Result<()> {
    sorter(schema, by).map(drop)
}

struct Clustering {
    declared: SchemaRef,
    plain: SchemaRef,
    keys: ClusterKeys,
}

impl SortKeys for Clustering {
    fn split(&self, batch: RecordBatch) -> Result<(LargeBinaryArray, Vec<ArrayRef>)> {
        let fields = self.declared.fields().iter().zip(self.plain.fields());
        let columns =
            batch.columns().iter().zip(fields).map(|(array, (declared, plain))| spooled_column(array, declared, plain));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok((self.keys.of(&columns)?, columns))
    }

    /// Whether a binary column sorts as a geometry may depend on its first value.
    fn is_settled(&self) -> bool {
        self.keys.are_settled()
    }
}
