//! Fills columns by key. Each fragment with a match gets a new file with just those columns, and no row moves.

mod overlay;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef};
use futures::{Stream, StreamExt};
use pilum_core::{Error, Result};
use pilum_table::{Draft, FieldId, Filling, Fragment, FragmentId, FragmentIds, Schema, Snapshot};

use self::overlay::Overlay;
use super::source::{Source, SourceColumns};
use crate::files::categories::Recorder;
use crate::files::{new_schema, pulled};
use crate::fit;
use crate::scan::Scan;
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};
use crate::{CommitOptions, Dataset, geometry, primary_key, segments};

impl Dataset {
    /// Starts to fill columns from a source, whose rows match the dataset's where all the columns `on` are equal.
    ///
    /// Each other column of the source is added, or replaces the values of the dataset's column in the matched rows. No
    /// other column is rewritten, and no row moves. Rows of the source that match none are left out.
    pub fn merge(&mut self, on: impl IntoIterator<Item = impl Into<String>>) -> FillBuilder<'_> {
        let on = on.into_iter().map(Into::into).collect();
        FillBuilder { dataset: self, on, source_on: None, options: CommitOptions::default() }
    }
}

/// Fills columns by key. See [`Dataset::merge`].
#[must_use = "a merge does nothing until it is executed"]
pub struct FillBuilder<'a> {
    dataset: &'a mut Dataset,
    on: Vec<String>,
    source_on: Option<Vec<String>>,
    options: CommitOptions,
}

impl FillBuilder<'_> {
    /// What the source calls the key's columns, if that is otherwise.
    pub fn source_on(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { source_on: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// What to record with the commit.
    pub fn commit_options(self, options: CommitOptions) -> Self {
        Self { options, ..self }
    }

    /// Fills from the batches of `reader`, which is pulled on the calling thread. Returns how many rows matched.
    pub async fn execute(self, reader: impl RecordBatchReader + Send) -> Result<u64> {
        self.execute_stream(reader.schema(), pulled(reader)).await
    }

    /// Fills from a stream of batches of `schema`. Returns how many rows matched.
    pub async fn execute_stream(
        self,
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<u64> {
        let mut latest = self.dataset.clone();
        latest.checkout_latest().await?;
        let given = self.with_dataset_names(&schema, &latest.snapshot.schema)?;
        let fitted = |batch| fit::for_merge(&latest.snapshot.schema, &self.on, batch);
        let given = fitted(RecordBatch::new_empty(given))?.schema();
        let columns = SourceColumns::new(&latest.snapshot, &given, &self.on)?;
        let filled = filled_columns(&columns, &latest.snapshot)?;

        let mut categories = Recorder::new(&columns.with_extras);
        let rename = |batch: Result<RecordBatch>| {
            let batch = batch?;
            let named = self.with_dataset_names(batch.schema_ref(), &latest.snapshot.schema)?;
            let batch = fitted(RecordBatch::try_new(named, batch.into_parts().1)?)?;
            categories.record_batch(&batch).map(|()| batch)
        };
        let batches = self.dataset.settings.reporter.track("reading rows", None, batches, RecordBatch::num_rows);
        let source = Source::spool(columns, batches.map(rename)).await?;

        let base = latest.snapshot.stored.clone();
        let schema = categories.finish();
        let mut fill = Fill { source, base, schema, filled, seen: None, fillings: BTreeMap::new() };
        let committed = self.dataset.begin(self.options).await?.commit(&mut fill).await?;

        let matched: u64 =
            if committed.is_new { fill.fillings.values().map(|filling| filling.rows.row_count()).sum() } else { 0 };
        *self.dataset = Dataset::after(committed, &self.dataset.settings);
        Ok(matched)
    }

    /// The source's columns, with the key's called as in the dataset.
    fn with_dataset_names(&self, given: &SchemaRef, schema: &Schema) -> Result<SchemaRef> {
        let Some(source_on) = &self.source_on else { return Ok(given.clone()) };
        if source_on.len() != self.on.len() {
            return Err(Error::invalid("the source's key and the dataset's must have as many columns"));
        }
        let mut fields = Vec::from_iter(given.fields().iter().map(|field| Field::clone(field)));
        for (ours, theirs) in self.on.iter().zip(source_on) {
            let lacking = |_| Error::invalid(format!("the source lacks the key {theirs:?}"));
            let node = &schema.fields()[schema.fields().resolve_name(ours)?];
            if node.parent.is_some() {
                return Err(Error::invalid(format!(
                    "{ours:?} is a field of a struct, so the source must have that struct"
                )));
            }
            fields[given.index_of(theirs).map_err(lacking)?].set_name(node.declared.name());
        }
        Ok(Arc::new(ArrowSchema::new_with_metadata(fields, given.metadata().clone())))
    }
}

/// The top-level columns that a source with `columns` fills.
fn filled_columns(columns: &SourceColumns, snapshot: &Snapshot) -> Result<Vec<usize>> {
    let keys = Vec::from_iter(columns.key.columns().into_iter().map(|column| columns.root_of(column)));
    let filled = Vec::from_iter(columns.roots.iter().copied().filter(|root| !keys.contains(root)));
    if filled.is_empty() {
        return Err(Error::invalid("the source has only the key, so there is nothing to fill"));
    }

    let fields = columns.with_extras.fields();
    let of_primary_key = primary_key::fields_of(snapshot).into_iter().filter_map(|id| snapshot.schema.node(id));
    if let Some(column) = of_primary_key.into_iter().find(|&column| filled.contains(&columns.root_of(column))) {
        let name = &fields[column].name;
        return Err(Error::invalid(format!(
            "{name:?} is in the primary key, so it cannot be filled; use update, or leave it out"
        )));
    }

    // This fails unless the columns can be stored and read back.
    let declared = Vec::from_iter(filled.iter().map(|&root| fields[root].declared.clone()));
    new_schema(Arc::new(ArrowSchema::new(declared)), 0)?;
    Ok(filled)
}

struct Fill {
    source: Source,
    /// The version whose columns the source was matched to.
    base: Arc<Snapshot>,
    /// The columns that the dataset is to have, and the top-level ones among them that are filled.
    schema: Arc<Schema>,
    filled: Vec<usize>,
    /// The last version that `fillings` holds for.
    seen: Option<Arc<Snapshot>>,
    fillings: BTreeMap<FragmentId, Filling>,
}

impl Fill {
    /// The ids of the filled columns and of their fields.
    fn fields(&self) -> BTreeSet<FieldId> {
        let is_filled = |&node: &usize| self.filled.contains(&self.source.columns.root_of(node));
        (0..self.schema.ids().len()).filter(is_filled).map(|node| self.schema.ids()[node]).collect()
    }

    /// The columns that the dataset is to have, with the metadata and the categories that it has come to have.
    fn schema_after(&self, latest: &Schema) -> Result<Arc<Schema>> {
        let arrow = ArrowSchema::clone(self.schema.arrow()).with_metadata(latest.arrow().metadata().clone());
        let mut schema = Schema::new(Arc::new(arrow), self.schema.ids().iter().copied())?;
        schema.categories = latest.categories.clone();
        self.schema.categories.iter().try_for_each(|(&id, categories)| schema.add_categories(id, categories))?;
        Ok(Arc::new(schema))
    }

    /// Writes the fillings of the fragments of `latest` that it has not seen as they are. `draft` has the new columns.
    async fn catch_up(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>, draft: &Draft) -> Result<()> {
        let mut target = Scan::new(latest);
        if let Some(seen) = self.seen.take() {
            let unseen = latest.changed_since(&seen).await?;
            let present = latest.fragments_by_id(&self.fillings.keys().copied().collect()).await?;
            let ids =
                |fragments: &[Arc<Fragment>]| FragmentIds::from_iter(fragments.iter().map(|fragment| fragment.id));
            let (present, changed) = (ids(&present), ids(&unseen));
            self.fillings.retain(|&id, _| present.contains(id) && !changed.contains(id));
            target = target.within(&unseen);
        }

        let overlay = Overlay::new(transaction, draft, &self.filled)?;
        self.fillings.extend(overlay.write(&self.source, target).await?);
        self.seen = Some(latest.stored.clone());
        Ok(())
    }

    /// Puts the filled fragments back in the indexes that `draft` has taken them out of.
    async fn reindex(&self, transaction: &Transaction, draft: &mut Draft) -> Result<()> {
        let fields = self.fields();
        let fragments = draft.fragments_by_id(&self.fillings.keys().copied().collect()).await?;
        let outdated = draft.indices.iter().filter(|index| index.fields().any(|id| fields.contains(&id)));
        for index in Vec::from_iter(outdated.map(|index| index.definition.clone())) {
            draft.add_segments(&segments::build(transaction, draft, &index, fragments.clone()).await?).await?;
        }
        Ok(())
    }
}

impl Change for Fill {
    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        self.source.columns.check_still_fit(&latest.schema)?;
        if latest.next_field_id() != self.base.next_field_id() {
            return Err(Error::Conflict("another writer added a column during the merge; run it again".into()));
        }
        filled_columns(&self.source.columns, latest)?;

        let mut draft = latest.next("merge");
        let schema = self.schema_after(&latest.schema)?;
        geometry::set_schema(&mut draft, geometry::for_filled(&schema, &self.fields())?).await?;

        self.catch_up(transaction, latest, &draft).await?;
        if self.fillings.is_empty() && draft.schema.same_fields(&latest.schema) {
            return Ok(None);
        }
        draft.fill(&self.fields(), &self.fillings).await?;
        self.reindex(transaction, &mut draft).await?;
        Ok(Some(draft))
    }
}
