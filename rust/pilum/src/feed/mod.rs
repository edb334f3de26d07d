//! The change feed: the rows that each commit of a range inserted, deleted and updated.
//!
//! Each version is compared with the one before it. That gives the [`images`] of the rows as they were and as they are,
//! which are then [`paired`](pairs).

mod images;
mod pairs;
mod view;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array, new_empty_array};
use arrow::datatypes::{DataType, Field, Schema as ArrowSchema, SchemaRef};
use futures::stream::{iter, try_unfold};
use futures::{FutureExt, StreamExt, TryStreamExt};
use pilum_core::types::conform;
use pilum_core::{Budget, Error, Result};
use pilum_planner::Columns;
use pilum_table::{Header, Snapshot, Table};

use self::images::Images;
use self::pairs::{ChangeType, Changed};
use self::view::{View, Viewer};
use crate::scan::{Addresses, Output, Requested, Scan, held_within};
use crate::{BatchStream, Dataset};

const COMMIT_VERSION: &str = "_commit_version";
const CHANGE_TYPE: &str = "_change_type";

impl Dataset {
    /// Starts to read what the commits after version `since` did to the rows, up to this handle's version.
    ///
    /// The rows come in the order of their commits, with the columns `_commit_version` and `_change_type` after the
    /// others. The type is `insert`, `delete`, `update_preimage` or `update_postimage`. Without a primary key, an update
    /// is a delete and an insert. A row that only moved is no change.
    pub fn changes(&self, since: u64) -> ChangesBuilder {
        ChangesBuilder { dataset: self.clone(), since, until: None, columns: Requested::All, budget: Budget::default() }
    }
}

/// Reads the change feed. See [`Dataset::changes`].
#[derive(Clone)]
#[must_use = "a feed does nothing until it is run"]
pub struct ChangesBuilder {
    dataset: Dataset,
    since: u64,
    until: Option<u64>,
    columns: Requested,
    budget: Budget,
}

impl ChangesBuilder {
    /// Ends with this version. The rows have the columns that it has.
    pub fn until(self, version: u64) -> Self {
        Self { until: Some(version), ..self }
    }

    /// Returns these columns. A name may be a struct's field.
    pub fn columns(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { columns: Requested::Named(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Holds the feed to a budget. This is for `pilum-server`, and may change in any release.
    #[doc(hidden)]
    pub fn budget(self, budget: Budget) -> Self {
        Self { budget, ..self }
    }

    /// Streams the changes. Returns the schema too, since there may be no batch.
    pub async fn to_stream(&self) -> Result<(SchemaRef, BatchStream)> {
        let handle = &self.dataset.snapshot;
        let (table, since) = (&handle.table, self.since);
        let last = match self.until {
            Some(until) if until != handle.version() || self.dataset.is_fresh() => table.version(until).await?,
            _ => self.dataset.committed.clone().unwrap_or_else(|| handle.stored.clone()),
        };
        if since > last.version() {
            let until = last.version();
            return Err(Error::invalid(format!(
                "changes since version {since} cannot end with the earlier version {until}"
            )));
        }

        let feed = Arc::new(Feed::new(table, last, &self.columns, self.budget.clone())?);

        // A commit's changes cannot be read if its version was removed or is of format 1. Such versions are always the
        // earliest, so opening the first commit now reports that error before the stream starts.
        let has_commits = since < feed.last.version();
        let before = if has_commits && since > 0 { Some(feed.version(since).await?) } else { None };
        let after = if has_commits { Some(feed.recorded_version(since + 1).await?) } else { None };
        Ok((feed.schema.clone(), feed.stream(before, after)))
    }
}

struct Feed {
    table: Table,
    last: Arc<Snapshot>,
    viewer: Viewer,
    /// How the result is made of the columns that are read.
    output: Output,
    budget: Budget,
    schema: SchemaRef,
}

impl Feed {
    fn new(table: &Table, last: Arc<Snapshot>, columns: &Requested, budget: Budget) -> Result<Self> {
        let viewer = Viewer::new(table, &last)?;
        let output = Output::new(&Scan::new(&viewer.view(&last, &[])?.snapshot).returning(columns.clone()))?;
        if output.has_addresses() {
            return Err(Error::invalid("the rows of a change feed have no address"));
        }
        let added =
            [Field::new(COMMIT_VERSION, DataType::UInt64, false), Field::new(CHANGE_TYPE, DataType::Utf8, false)];
        if let Some(taken) = added.iter().find(|field| output.schema.column_with_name(field.name()).is_some()) {
            return Err(Error::invalid(format!(
                "the result would have two columns named {:?}; leave one out",
                taken.name()
            )));
        }
        let fields = Vec::from_iter(output.schema.fields().iter().cloned().chain(added.map(Arc::new)));
        Ok(Self { table: table.clone(), last, viewer, output, budget, schema: Arc::new(ArrowSchema::new(fields)) })
    }

    async fn version(&self, version: u64) -> Result<Arc<Snapshot>> {
        if version == self.last.version() {
            return Ok(self.last.clone());
        }
        let snapshot = self.table.version(version).await.map_err(|cause| match cause {
            Error::NotFound(_) => Error::NotFound(format!(
                "the changes cannot be told, since a cleanup has removed version {version}; read a later version whole, \
                 and follow the changes since that"
            )),
            other => other,
        })?;
        if snapshot.uuid() != self.last.uuid() {
            return Err(Error::Conflict(format!("the dataset at {} was replaced; open it again", self.table.root())));
        }
        Ok(snapshot)
    }

    /// A version that has a change record.
    async fn recorded_version(&self, version: u64) -> Result<Arc<Snapshot>> {
        let snapshot = self.version(version).await?;
        if !snapshot.has_change_record() {
            return Err(Error::Unsupported(format!(
                "version {version} is of format 1, which does not record its changes; start from a later version"
            )));
        }
        Ok(snapshot)
    }

    /// Streams the changes of each commit up to the last version. The first commit is the one from `before` to `after`;
    /// `before` is `None` if that commit created the dataset.
    fn stream(self: &Arc<Self>, before: Option<Arc<Snapshot>>, after: Option<Arc<Snapshot>>) -> BatchStream {
        let feed = self.clone();
        let step = move |(before, after): (Option<Arc<Snapshot>>, Option<Arc<Snapshot>>)| {
            let feed = feed.clone();
            async move {
                let after = match (after, &before) {
                    (Some(after), _) => after,
                    (None, Some(before)) if before.version() < feed.last.version() => {
                        feed.recorded_version(before.version() + 1).await?
                    }
                    _ => return Ok(None),
                };
                let batches = feed.of_commit(before.as_deref(), &after).boxed().await?;
                Ok::<_, Error>(Some((batches, (Some(after), None))))
            }
        };
        try_unfold((before, after), step).try_flatten().boxed()
    }

    /// The changes of the commit from `before` to `after`.
    async fn of_commit(self: &Arc<Self>, before: Option<&Snapshot>, after: &Snapshot) -> Result<BatchStream> {
        // A cast writes a column again, but with the values that it had.
        if after.header.operation == Header::ALTER_COLUMNS {
            return Ok(futures::stream::empty().boxed());
        }
        for snapshot in Vec::from_iter(before.into_iter().chain([after])) {
            self.viewer.trace_back_to(snapshot).await?;
        }
        let key = self.viewer.key_of(before, after);
        let columns = self.output.columns_after(&key);
        let old = before.map(|before| self.viewer.view(before, &columns)).transpose()?;
        let new = self.viewer.view(after, &columns)?;
        let Images { old_rows, new_rows, may_be_equal } = Images::between(old.as_ref(), &new, &columns).await?;

        let is_paired = !old_rows.is_empty() && !new_rows.is_empty() && (may_be_equal || !key.is_empty());
        let version = after.version();
        let old_rows = old.map_or(iter([]).boxed(), |old| self.read(&old, old_rows, &columns, version));
        let new_rows = self.read(&new, new_rows, &columns, version);
        let changed = if is_paired {
            let fields =
                Vec::from_iter(columns.iter().map(|&column| new.snapshot.schema.fields()[column].plain.clone()));
            // A request's budget holds for all that is sorted, since the sort itself knows only the process's limit.
            let [old_rows, new_rows] = [old_rows, new_rows].map(|rows| held_within(rows, self.budget.clone()));
            pairs::paired(old_rows, new_rows, &fields, key.len(), may_be_equal).await?
        } else {
            pairs::unpaired(old_rows, new_rows)
        };

        let feed = self.clone();
        let finish =
            move |changed: Result<Changed>| Ok::<_, Error>(iter(feed.finish(changed?, &columns, version)?).map(Ok));
        Ok(changed.map(finish).try_flatten().boxed())
    }

    /// The result for some rows of which `columns` were read.
    fn finish(&self, changed: Changed, columns: &[usize], version: u64) -> Result<Vec<RecordBatch>> {
        let Changed { rows, types } = changed;
        let fields = self.viewer.schema().fields();
        let plain = rows
            .columns()
            .iter()
            .zip(columns)
            .map(|(array, &column)| Ok((column, conform(array, fields[column].plain.data_type())?)));
        let read = Columns { rows: rows.num_rows(), arrays: plain.collect::<Result<_>>()? };

        let mut declared = Vec::new();
        self.output.finish(self.output.project(&read, || new_empty_array(&DataType::UInt64))?, &mut declared)?;
        let mut types = types.into_iter().map(ChangeType::name);
        let label = |batch: RecordBatch| {
            let versions: ArrayRef = Arc::new(UInt64Array::from_value(version, batch.num_rows()));
            let types: ArrayRef =
                Arc::new(StringArray::from_iter_values(Vec::from_iter(types.by_ref().take(batch.num_rows()))));
            Ok(RecordBatch::try_new(self.schema.clone(), [batch.columns(), &[versions, types]].concat())?)
        };
        declared.into_iter().map(label).collect()
    }

    /// The plain `columns` of `rows` of a view, which the commit of `version` changed.
    fn read(&self, view: &View, rows: Addresses, columns: &[usize], version: u64) -> BatchStream {
        if rows.is_empty() {
            return iter([]).boxed();
        }
        let explain = move |failure| match failure {
            Error::CorruptData { file, reason } => Error::CorruptData {
                file,
                reason: format!("{reason}; the changes of version {version} need it as it was"),
            },
            other => other,
        };
        let mut scan = Scan::new(&view.snapshot).plain_columns(columns).at(rows);
        scan.budget = self.budget.clone();
        scan.into_stream().map_err(explain).boxed()
    }
}
