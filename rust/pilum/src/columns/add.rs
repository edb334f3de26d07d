//! Adds columns. Each fragment gets one more file, with a row for each of its own, deleted ones included.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array, new_null_array};
use arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef};
use pilum_core::store::Counters;
use pilum_core::{Error, Result, RowRanges};
use pilum_table::{Draft, Fragment, FragmentId, Schema, Snapshot};

use super::values::{NewColumns, Values};
use crate::config::Config;
use crate::files::categories::Recorder;
use crate::files::{FileOptions, FileSizes, Files, column_order, new_schema};
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};
use crate::{Dataset, Warning, geometry};

/// Deleted rows are filled in this many at a time.
const WINDOW_ROWS: u64 = 8192;

impl Dataset {
    /// Adds columns after the others. They are all nullable.
    pub async fn add_columns(&mut self, columns: NewColumns<'_>) -> Result<()> {
        let values = columns.into_values().await?;
        let aligned_to = matches!(values, Values::Stream(..)).then(|| self.snapshot.clone());
        let mut change = AddColumns { values, aligned_to, made: None };
        self.commit(&mut change).await?;

        if let Err(cause) = change.values.remove_checkpoint().await {
            self.warnings.push(Warning::Upkeep(format!("the columns were added, but their checkpoint stays: {cause}")));
        }
        Ok(())
    }
}

struct AddColumns<'a> {
    values: Values<'a>,
    /// The version whose rows a stream has, until it has been read.
    aligned_to: Option<Arc<OpenSnapshot>>,
    made: Option<Made>,
}

/// The new columns, as far as they have been written.
struct Made {
    /// The version whose columns they were computed from, and whose ids they follow.
    base: Arc<Snapshot>,
    schema: Arc<Schema>,
    categories: Recorder,
    parts: HashMap<FragmentId, Part>,
}

/// The new columns of one fragment.
struct Part {
    /// The fragment's revision when they were computed, and the rows that have values.
    revision: u64,
    rows: RowRanges,
    /// A fragment with only the new file.
    values: Fragment,
}

impl Change for AddColumns<'_> {
    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        let snapshot = &latest.stored;
        if let Some(aligned) = self.aligned_to.take() {
            let mut made = Made::new(snapshot, self.values.schema(&aligned).await?)?;
            made.extend(transaction, &aligned, &mut self.values).await?;
            if self.values.has_more().await? {
                return Err(Error::invalid(format!(
                    "the new columns have more rows than the dataset's {}",
                    aligned.totals.live_rows
                )));
            }
            self.made = Some(made);
        }
        let stands = |made: &Made| {
            made.base.schema.same_fields(&snapshot.schema) && made.base.next_field_id() == snapshot.next_field_id()
        };
        let is_spent = matches!(self.values, Values::Stream(..));
        let mut made = match self.made.take().filter(stands) {
            Some(made) if !is_spent || made.missing(latest).await?.is_empty() => made,
            _ if is_spent => {
                return Err(Error::Conflict(
                    "another writer added rows or changed columns, so the stream no longer lines up".into(),
                ));
            }
            _ => Made::new(snapshot, self.values.schema(latest).await?)?,
        };
        if !matches!(self.values, Values::Nulls(_)) {
            made.extend(transaction, latest, &mut self.values).await?;
        }
        let mut draft = snapshot.next("add_columns");
        geometry::set_schema(&mut draft, joined(&snapshot.schema, &made.categories.clone().finish())?).await?;
        let extend = |fragment: &Fragment| {
            let part = &made.parts.get(&fragment.id)?.values;
            let mut fragment = fragment.clone();
            fragment.files.extend(part.files.iter().cloned());
            Arc::make_mut(&mut fragment.bounds).extend(part.bounds.as_ref().clone());
            Some(fragment)
        };
        draft.edit_fragments(|_| !made.parts.is_empty(), extend).await?;
        self.made = Some(made);
        Ok(Some(draft))
    }
}

fn joined(old: &Schema, added: &Schema) -> Result<Arc<Schema>> {
    let fields = Vec::from_iter(old.arrow().fields().iter().chain(added.arrow().fields()).cloned());
    let arrow = ArrowSchema::new_with_metadata(fields, old.arrow().metadata().clone());
    let mut schema = Schema::new(Arc::new(arrow), [old.ids(), added.ids()].concat())?;
    schema.categories = old.categories.clone().into_iter().chain(added.categories.clone()).collect();
    Ok(Arc::new(schema))
}

impl Made {
    fn new(base: &Arc<Snapshot>, given: SchemaRef) -> Result<Self> {
        if given.fields().is_empty() || given.fields().iter().any(|field| field.name().is_empty()) {
            return Err(Error::invalid("give at least one column to add, and a name for each"));
        }
        let nullable = given.fields().iter().map(|field| Field::clone(field).with_nullable(true));
        let schema = new_schema(Arc::new(ArrowSchema::new(Vec::from_iter(nullable))), base.next_field_id())?;
        joined(&base.schema, &schema)?;
        Ok(Self {
            base: base.clone(),
            categories: Recorder::new(&schema),
            schema: Arc::new(schema),
            parts: HashMap::new(),
        })
    }

    /// The fragments of `snapshot` that have a row with no value yet, each with its live rows.
    async fn missing(&self, snapshot: &OpenSnapshot) -> Result<Vec<(Arc<Fragment>, RowRanges)>> {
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

    async fn extend(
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

            let (mut written, mut left) = (0, live.clone());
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
                write_spread(batch, &live, written..end, &mut files).await?;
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

/// Writes the rows `window` of a fragment: those of `batch` where it is `live`, and nulls between.
async fn write_spread(
    mut batch: RecordBatch,
    live: &RowRanges,
    window: std::ops::Range<u64>,
    files: &mut Files<'_>,
) -> Result<()> {
    if batch.num_rows() as u64 == window.end - window.start {
        return files.write(batch).await;
    }
    for start in window.clone().step_by(WINDOW_ROWS as usize) {
        let (mask, mut next) = (live.to_mask(start..window.end.min(start + WINDOW_ROWS)), 0..);
        let places: UInt32Array = mask.iter().map(|is_live| if is_live { next.next() } else { None }).collect();
        let spread = |array: &arrow::array::ArrayRef| match next.start {
            0 => Ok(("", new_null_array(array.data_type(), places.len()))),
            _ => arrow::compute::take(array, &places, None).map(|array| ("", array)),
        };
        files
            .write(RecordBatch::try_from_iter(batch.columns().iter().map(spread).collect::<Result<Vec<_>, _>>()?)?)
            .await?;
        batch = batch.slice(next.start as usize, batch.num_rows() - next.start as usize);
    }
    Ok(())
}
