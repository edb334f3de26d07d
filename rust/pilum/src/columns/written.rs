//! Writes new columns. Each fragment gets one more file, with a row for each of its own, deleted ones included.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use pilum_core::store::Counters;
use pilum_core::{Error, Result, RowRanges};
use pilum_table::{Draft, Fragment, FragmentId, Schema, Snapshot};

use super::values::Values;
use crate::config::Config;
use crate::files::categories::Recorder;
use crate::files::{FileOptions, FileSizes, Files, column_order, new_schema};
use crate::snapshot::OpenSnapshot;
use crate::transaction::Transaction;

/// Deleted rows are filled in this many at a time.
const WINDOW_ROWS: u64 = 8192;

/// The new columns, as far as they have been written.
pub(super) struct WrittenColumns {
    /// The version whose columns they were computed from, and whose ids they follow.
    base: Arc<Snapshot>,
    schema: Arc<Schema>,
    padding: Padding,
    categories: Recorder,
    parts: HashMap<FragmentId, Part>,
}

/// What stands in the deleted rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Padding {
    Null,
    /// The value of a live row, so that a column with no nulls gets none.
    LiveValue,
}

/// The new columns of one fragment.
struct Part {
    /// The fragment's revision when they were computed, and the rows that have values.
    revision: u64,
    rows: RowRanges,
    /// A fragment with only the new file.
    values: Fragment,
}

impl WrittenColumns {
    pub fn new(base: &Arc<Snapshot>, columns: SchemaRef, padding: Padding) -> Result<Self> {
        let schema = new_schema(columns, base.next_field_id())?;
        Ok(Self {
            base: base.clone(),
            padding,
            categories: Recorder::new(&schema),
            schema: Arc::new(schema),
            parts: HashMap::new(),
        })
    }

    /// The new columns, with the categories that they have come to have.
    pub fn schema(&self) -> Arc<Schema> {
        self.categories.clone().finish()
    }

    /// Whether they can be added to `snapshot`, which has the columns that they were made for.
    pub fn fit(&self, snapshot: &Snapshot) -> bool {
        self.base.schema.same_fields(&snapshot.schema) && self.base.next_field_id() == snapshot.next_field_id()
    }

    /// Gives the fragments of `draft` their files.
    pub async fn add_to(&self, draft: &mut Draft) -> Result<()> {
        let extend = |fragment: &Fragment| {
            let part = &self.parts.get(&fragment.id)?.values;
            let mut fragment = fragment.clone();
            fragment.files.extend(part.files.iter().cloned());
            Arc::make_mut(&mut fragment.bounds).extend(part.bounds.as_ref().clone());
            Some(fragment)
        };
        draft.edit_fragments(|_| !self.parts.is_empty(), extend).await
    }

    /// The fragments of `snapshot` that have a row with no value yet, each with its live rows.
    pub async fn missing(&self, snapshot: &OpenSnapshot) -> Result<Vec<(Arc<Fragment>, RowRanges)>> {
        let mut missing = Vec::new();
        for fragment in &snapshot.all_fragments().await? {
            let live = snapshot.files.live_rows(fragment, &Counters::default()).await?;
            let holds = |part: &Part| part.revision == fragment.revision && (&live - &part.rows).is_empty();
            if !self.parts.get(&fragment.id).is_some_and(holds) {
                missing.push((fragment.clone(), live));
            }
        }
        Ok(missing)
    }

    /// Writes `values` for the fragments that are [missing](Self::missing).
    pub async fn extend(
        &mut self,
        transaction: &Transaction,
        snapshot: &Arc<OpenSnapshot>,
        values: &mut Values<'_>,
    ) -> Result<()> {
        let missing = self.missing(snapshot).await?;
        let total = missing.iter().map(|(_, live)| live.row_count()).sum();
        let mut done = 0;
        for (fragment, live) in missing {
            let sizes = FileSizes { rows: fragment.rows, page: None };
            let options = FileOptions::new(&Config::of(&snapshot.config), &self.schema, sizes);
            let mut files = Files::new(transaction, &self.schema, options);
            let mut input = values.input(snapshot, &fragment, &live).await?;

            let mut written = 0;
            let mut left = live.clone();
            while !left.is_empty() {
                let rows = snapshot.totals.live_rows;
                let too_few = || Error::invalid(format!("the new columns have fewer rows than the dataset's {rows}"));
                let batch = values.next_batch(&mut input, &left).await?.ok_or_else(too_few)?;
                let batch = batch.project(&column_order(&self.schema, batch.schema_ref())?)?;
                self.categories.record_batch(&batch)?;
                done += batch.num_rows() as u64;

                let last = left.at_positions(&(0..batch.num_rows() as u64).into()).span().end;
                left = left.within(last..fragment.rows);
                let end = if left.is_empty() { fragment.rows } else { last };
                write_spread(&batch, self.padding, &live, written..end, &mut files).await?;
                written = end;
                transaction.settings.reporter.report("computing rows", done, Some(total));
            }
            if let Some(new) = files.finish().await?.pop() {
                self.parts.insert(fragment.id, Part { revision: fragment.revision, rows: live, values: new.fragment });
            }
        }
        Ok(())
    }
}

/// Writes the rows `window` of a fragment: those of `batch` where it is `live`, and padding between.
async fn write_spread(
    batch: &RecordBatch,
    padding: Padding,
    live: &RowRanges,
    window: std::ops::Range<u64>,
    files: &mut Files<'_>,
) -> Result<()> {
    if batch.num_rows() as u64 == window.end - window.start {
        return files.write(batch.clone()).await;
    }
    let mut next = 0..;
    for start in window.clone().step_by(WINDOW_ROWS as usize) {
        let mask = live.to_mask(start..window.end.min(start + WINDOW_ROWS));
        let of_deleted = (padding == Padding::LiveValue).then_some(0);
        let places: UInt32Array = mask.iter().map(|is_live| if is_live { next.next() } else { of_deleted }).collect();
        let columns = batch.columns().iter().map(|array| take(array, &places, None).map(|array| ("", array)));
        files.write(RecordBatch::try_from_iter(columns.collect::<Result<Vec<_>, _>>()?)?).await?;
    }
    Ok(())
}
