//! Puts the rows of a write in order, so that statistics can prune them. Past the memory limit it spills sorted runs,
//! and merges them. The sort in `pilum_core` copies whole records, which does not suit wide rows.

mod keys;
mod runs;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, FieldRef, Schema as ArrowSchema, SchemaRef};
use pilum_core::pool::{self, Task};
use pilum_core::{Result, memory, size};
use pilum_table::Schema;

use self::keys::SortKeys;
use self::runs::{Run, merge, sort, spill};
use crate::spool::{spooled_column, spooled_field};

/// How many runs are merged at once. Each holds one batch in memory, and one file open.
const FAN_IN: usize = 16;
/// What sorting holds for each row beside its values.
const ROW_OVERHEAD: usize = 48;

/// A stable sort of batches that have the dataset's columns, in its order.
pub(crate) struct Clusterer {
    layout: Arc<Layout>,
    run_bytes: usize,
    /// The batches of the next run, being given their keys, and their bytes.
    held: (Vec<Task<Result<RecordBatch>>>, usize),
    /// The spilled runs in input order, each with how many merges made it.
    spilled: Vec<(u32, Run)>,
}

/// How rows are held while they are sorted: with plain types, and then a column of keys.
struct Layout {
    declared: SchemaRef,
    keyed: SchemaRef,
    keys: SortKeys,
    batch_bytes: usize,
}

impl Clusterer {
    /// Checks that rows of `schema` can be ordered by the columns `by`.
    pub fn new(schema: &Schema, by: &[String]) -> Result<Self> {
        let fields = schema.fields();
        let plain = fields.roots().iter().map(|&root| spooled_field(&fields[root]));
        let keyed =
            ArrowSchema::new(Vec::from_iter(plain.chain([Arc::new(Field::new("", DataType::LargeBinary, false))])));
        // The writer that follows needs its share of the limit too.
        let run_bytes = memory::limit() / 3;
        let batch_bytes = (run_bytes / (2 * FAN_IN)).min(4 << 20);
        let layout = Layout {
            declared: schema.arrow().clone(),
            keyed: Arc::new(keyed),
            keys: SortKeys::new(schema, by)?,
            batch_bytes,
        };
        Ok(Self { layout: Arc::new(layout), run_bytes, held: Default::default(), spilled: Vec::new() })
    }

    pub async fn push(&mut self, mut batch: RecordBatch) -> Result<()> {
        while batch.num_rows() > 0 {
            let (piece, bytes) =
                size::prefix(&batch, self.layout.batch_bytes.div_ceil(ROW_OVERHEAD), self.layout.batch_bytes);
            batch = batch.slice(piece.num_rows(), batch.num_rows() - piece.num_rows());
            self.held.1 += bytes + piece.num_rows() * ROW_OVERHEAD + piece.num_columns() * 256;
            let layout = self.layout.clone();
            let keyed = async move { layout.with_keys(&piece) };
            // What a column is may hang on its first value, so until that is seen the pieces go in order.
            self.held.0.push(if self.layout.keys.are_settled() {
                pool::spawn(keyed)
            } else {
                pool::spawn(std::future::ready(keyed.await))
            });
            if self.held.1 >= self.run_bytes {
                self.spill_held().await?;
            }
        }
        Ok(())
    }

    async fn sort_held(&mut self) -> Result<Run> {
        let batches = futures::future::try_join_all(std::mem::take(&mut self.held).0).await?;
        let batch_bytes = self.layout.batch_bytes;
        Ok(pool::spawn(async move { sort(batches, batch_bytes) }).await)
    }

    /// Whenever enough runs of one size have gathered they become one, so few files are open however many rows come.
    async fn spill_held(&mut self) -> Result<()> {
        let (mut merges, mut run) = (0, self.sort_held().await?);
        loop {
            let schema = self.layout.keyed.clone();
            self.spilled.push((merges, pool::spawn(async move { spill(run, &schema) }).await?));
            let start = self.spilled.len().checked_sub(FAN_IN).filter(|&start| self.spilled[start].0 == merges);
            let Some(start) = start else { return Ok(()) };
            (merges, run) =
                (merges + 1, merge(self.spilled.drain(start..).map(|(_, run)| run), self.layout.batch_bytes)?);
        }
    }

    /// The rows in order, with plain types.
    pub async fn finish(mut self) -> Result<impl Iterator<Item = Result<RecordBatch>> + Send> {
        let mut sorted = self.sort_held().await?;
        if !self.spilled.is_empty() {
            sorted = merge(self.spilled.into_iter().map(|(_, run)| run).chain([sorted]), self.layout.batch_bytes)?;
        }
        let columns = Vec::from_iter(0..self.layout.declared.fields().len());
        Ok(sorted.map(move |batch| Ok(batch?.project(&columns)?)))
    }
}

impl Layout {
    fn with_keys(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        let held = |((array, declared), keyed): ((_, &FieldRef), &FieldRef)| spooled_column(array, declared, keyed);
        let columns = batch.columns().iter().zip(self.declared.fields()).zip(self.keyed.fields()).map(held);
        let mut columns = columns.collect::<Result<Vec<_>>>()?;
        columns.push(self.keys.of(&columns)?);
        Ok(RecordBatch::try_new(self.keyed.clone(), columns)?)
    }
}
