//! Writes rows as new Parquet files.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use futures::{Stream, TryStreamExt};
use pilum_core::store::{Location, Uri};
use pilum_core::types::fits_nulls;
use pilum_core::{Error, Result};
use pilum_parquet::stored_schema;
use pilum_table::{Draft, NewRows, Schema, Snapshot};

use crate::config::Config;
use crate::files::categories::Recorder;
use crate::files::{FileOptions, FileSizes, OrderedFiles, column_order, new_rows, new_schema, pulled};
use crate::progress::Reporter;
use crate::snapshot::OpenSnapshot;
use crate::staged::{self, Receipts};
use crate::transaction::{Change, Settings, Transaction, owned_by_table};
use crate::upkeep::Upkeep;
use crate::{CommitOptions, Dataset, Progress, SchemaMode, Staged, WriteMode, fit, geometry, primary_key, segments};

/// Creates a dataset, appends to one or overwrites one. The input is streamed, and committed whole or not at all.
#[derive(Debug, Clone)]
#[must_use = "a write does nothing until it is executed"]
pub struct WriteBuilder {
    uri: Uri,
    mode: WriteMode,
    schema_mode: SchemaMode,
    sizes: FileSizes,
    cluster_by: Vec<String>,
    primary_key: Option<Vec<String>>,
    config: BTreeMap<String, String>,
    options: CommitOptions,
    settings: Settings,
}

impl WriteBuilder {
    /// A write that creates a dataset at a path or a URL.
    pub fn new(uri: impl Into<Uri>) -> Self {
        Self {
            uri: uri.into(),
            mode: WriteMode::default(),
            schema_mode: SchemaMode::default(),
            sizes: FileSizes::default(),
            cluster_by: Vec::new(),
            primary_key: None,
            config: BTreeMap::new(),
            options: CommitOptions::default(),
            settings: Settings::default(),
        }
    }

    /// Whether an append also [tidies what earlier writes left](Dataset::auto_optimize). It does by default.
    pub fn auto_optimize(mut self, auto_optimize: bool) -> Self {
        self.settings.auto_optimize = auto_optimize;
        self
    }

    /// Calls `report`, on any thread, as the work goes on.
    pub fn progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.settings.reporter = Reporter::new(report);
        self
    }

    /// What to do if the dataset exists. An append matches columns by name, and takes whatever fits them without loss.
    pub fn mode(self, mode: WriteMode) -> Self {
        Self { mode, ..self }
    }

    /// Whether an append may add columns and widen them.
    pub fn schema_mode(self, schema_mode: SchemaMode) -> Self {
        Self { schema_mode, ..self }
    }

    /// The most rows in one file, which is one fragment. The default is 1,048,576.
    pub fn max_rows_per_file(self, rows: u64) -> Self {
        Self { sizes: FileSizes { rows, ..self.sizes }, ..self }
    }

    /// The bytes that a page aims for, in place of the config's. Larger pages make full scans faster and lookups slower.
    pub fn page_size(self, bytes: usize) -> Self {
        Self { sizes: FileSizes { page: Some(bytes), ..self.sizes }, ..self }
    }

    /// Puts the rows of this write in the order of these columns, so that statistics can prune on them.
    ///
    /// A scalar column sorts ascending with nulls last, and a box or a geometry along a Hilbert curve. Equal rows keep
    /// their order. Past the [memory limit](crate::set_memory_limit), the sort spills to disk.
    pub fn cluster_by(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { cluster_by: columns.into_iter().map(Into::into).collect(), ..self }
    }

    /// Gives the dataset a [primary key](Dataset::set_primary_key) in the same commit.
    ///
    /// An overwrite otherwise keeps the key by the names of its columns, and with no columns here removes it. An append
    /// cannot change a key.
    pub fn primary_key(self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { primary_key: Some(columns.into_iter().map(Into::into).collect()), ..self }
    }

    /// Adds to the dataset's [config](Dataset::update_config) in the same commit. This write obeys it too.
    pub fn config(mut self, values: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.config.extend(values.into_iter().map(|(key, value)| (key.into(), value.into())));
        self
    }

    /// What to record with the commit.
    pub fn commit_options(self, options: CommitOptions) -> Self {
        Self { options, ..self }
    }

    /// Writes the batches of `reader`, which is pulled on the calling thread. Returns the new version.
    pub async fn execute(self, reader: impl RecordBatchReader + Send) -> Result<Dataset> {
        self.execute_stream(reader.schema(), pulled(reader)).await
    }

    /// Writes a stream of batches of `schema`. Returns the new version.
    pub async fn execute_stream(
        self,
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<Dataset> {
        let transaction = self.start().await?;
        if let Some(earlier) = transaction.earlier_outcome().await? {
            return Ok(Dataset::after(earlier, &self.settings).without_progress());
        }
        let rows = transaction.or_abandon(self.stage(&transaction, schema, batches).await).await?;
        self.commit_rows(transaction, vec![rows], Receipts::default()).await
    }

    /// Writes the batches of `reader` as fragments, for [`Self::commit`]. In an append they get their index segments too.
    pub async fn execute_uncommitted(&self, reader: impl RecordBatchReader + Send) -> Result<Staged> {
        let transaction = self.start().await?;
        let staged = async {
            let mut rows = self.stage(&transaction, reader.schema(), pulled(reader)).await?;
            if let Some(base) = &transaction.base {
                segments::cover_if_many(&transaction, base, &mut rows).await?;
            }
            Ok(Staged::new(rows, &transaction))
        };
        transaction.or_abandon(staged.await).await
    }

    /// Commits `parts` in their order as one version, with this write's mode. A part that was committed before is an error.
    pub async fn commit(&self, parts: Vec<Staged>) -> Result<Dataset> {
        let mut transaction = self.start().await?;
        if let Some(earlier) = transaction.earlier_outcome().await? {
            return Ok(Dataset::after(earlier, &self.settings).without_progress());
        }
        let (parts, receipts) = staged::gather(&mut transaction, parts).await?;
        if parts.iter().any(|part| part.fragments.is_empty() && !part.indexed.is_empty()) {
            return Err(Error::invalid("a part of an index is committed with commit_index"));
        }
        let first = &parts[0].schema;
        if transaction.kept(self.mode).is_none() {
            parts.iter().try_for_each(|part| first.match_by_name(part.schema.fields(), fits_nulls).map(drop))?;
        }
        Config::check(&self.config, first)?;
        self.commit_rows(transaction, parts, receipts).await
    }

    async fn start(&self) -> Result<Transaction> {
        self.sizes.check("max_rows_per_file")?;
        let transaction =
            Transaction::for_rows(&self.uri, self.mode, self.settings.clone(), self.options.clone()).await?;
        match transaction.base.as_deref().filter(|base| base.followed().is_some()) {
            Some(base) => Err(owned_by_table(base)),
            None => Ok(transaction),
        }
    }

    async fn commit_rows(&self, transaction: Transaction, parts: Vec<NewRows>, receipts: Receipts) -> Result<Dataset> {
        let mut change = AddRows { write: self, parts, receipts, upkeep: Upkeep::new(self.sizes) };
        Ok(Dataset::after(transaction.commit(&mut change).await?, &self.settings).without_progress())
    }

    async fn stage(
        &self,
        transaction: &Transaction,
        given: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>>,
    ) -> Result<NewRows> {
        stored_schema(&given)?;

        let base = transaction.base.as_deref();
        let kept = transaction.kept(self.mode);
        let grown = kept.map(|kept| self.evolved(kept, &given)).transpose()?.flatten();
        let schema = match grown.as_ref().or(kept.map(|kept| &kept.schema)) {
            Some(schema) => geometry::for_rows_of(schema, &given)?,
            // These are the ids that the commit gives, unless a rival takes some first.
            None => Arc::new(new_schema(given.clone(), base.map_or(0, Snapshot::next_field_id))?),
        };
        self.primary_key.iter().try_for_each(|names| primary_key::resolve(&schema, names).map(drop))?;

        let fitted = |batch| if kept.is_some() { fit::for_append(schema.arrow(), batch) } else { Ok(batch) };
        let mut ordered_for = fitted(RecordBatch::new_empty(given))?.schema();
        let mut order = column_order(&schema, &ordered_for)?;

        let mut files = OrderedFiles::new(transaction, &schema, self.file_options(base, &schema)?)?;
        let mut categories = Recorder::new(&schema);
        let mut batches =
            std::pin::pin!(transaction.settings.reporter.track("writing rows", None, batches, RecordBatch::num_rows));
        while let Some(batch) = batches.try_next().await? {
            let batch = fitted(batch)?;
            if batch.schema_ref().fields() != ordered_for.fields() {
                ordered_for = batch.schema();
                order = column_order(&schema, &ordered_for)?;
            }
            categories.record_batch(&batch)?;
            files.write(batch.project(&order)?).await?;
        }

        // A rival may take the ids of new columns first, so rows that have any are matched by name at the commit.
        new_rows(&categories.finish(), kept.filter(|_| grown.is_none()), files.finish().await?)
    }

    /// The columns of `snapshot` with room for rows of `given`, if they lack that and may change.
    fn evolved(&self, snapshot: &Snapshot, given: &SchemaRef) -> Result<Option<Arc<Schema>>> {
        if self.schema_mode == SchemaMode::Merge { fit::evolved(snapshot, given) } else { Ok(None) }
    }

    fn file_options(&self, base: Option<&Snapshot>, schema: &Schema) -> Result<FileOptions> {
        Config::check(&self.config, schema)?;
        let mut config = base.map(|base| base.config.clone()).unwrap_or_default();
        config.extend(self.config.clone());

        let options = FileOptions::new(&Config::of(&config), schema, self.sizes);
        Ok(if self.cluster_by.is_empty() { options } else { FileOptions { order: self.cluster_by.clone(), ..options } })
    }
}

/// Adds rows whose files are stored.
struct AddRows<'a> {
    write: &'a WriteBuilder,
    /// At least one.
    parts: Vec<NewRows>,
    receipts: Receipts,
    upkeep: Upkeep,
}

impl AddRows<'_> {
    async fn added_to(&self, mut draft: Draft) -> Result<Draft> {
        self.receipts.record_in(&mut draft).await?;
        draft.config_mut().extend(self.write.config.clone());
        for part in &self.parts {
            let rows = geometry::fit(&mut draft, part).await?;
            draft.append(rows).await?;
        }
        Ok(draft)
    }
}

impl Change for AddRows<'_> {
    fn primary_key(&self) -> Option<&[String]> {
        self.write.primary_key.as_deref()
    }

    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        let mut draft = self.write.mode.begin(latest, &self.parts[0].schema)?;
        if self.write.mode != WriteMode::Append {
            return self.added_to(draft).await.map(Some);
        }
        if let Some(names) = self.primary_key().filter(|_| latest.primary_key().is_some())
            && primary_key::resolve(&latest.schema, names)? != primary_key::fields_of(latest)
        {
            return Err(Error::invalid("the dataset has another primary key; change that with set_primary_key"));
        }
        for part in &mut self.parts {
            if let Some(schema) = self.write.evolved(&draft, part.schema.arrow())? {
                geometry::set_schema(&mut draft, schema).await?;
            }
            segments::cover_if_many(transaction, latest, part).await?;
        }
        let draft = self.added_to(draft).await?;
        Ok(Some(self.upkeep.added_to(draft, transaction, latest).await))
    }

    async fn create(&mut self, root: &Location) -> Result<Draft> {
        self.added_to(Draft::create(root.clone(), &self.parts[0].schema)?).await
    }
}
