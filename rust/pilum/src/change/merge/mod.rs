//! `merge_insert`: the [`source`] is spooled, [`join`]ed to the dataset's rows by key, and written where it [`matched`] and
//! where it did not. A [`fill`] joins in the same way, but moves no row.

mod fill;
mod join;
mod matched;
mod source;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use futures::{Stream, StreamExt};
use pilum_core::{Error, Result};
use pilum_planner::{Filter, Params, Planner};

pub use self::fill::FillBuilder;
use self::matched::{Matched, MatchedClauses};
use self::source::{Source, SourceColumns};
use super::{Editor, Edits, RowChange, Target};
use crate::files::{FileOptions, FileSizes, OrderedFiles, new_rows, pulled};
use crate::fit;
use crate::scan::Addresses;
use crate::snapshot::OpenSnapshot;
use crate::transaction::Transaction;
use crate::{CommitOptions, Dataset, geometry, primary_key};

/// How many rows a merge changed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MergeStats {
    /// The rows of the source that matched none, and were added.
    pub inserted: u64,
    /// The rows of the dataset that were replaced.
    pub updated: u64,
    /// The rows of the dataset that were removed.
    pub deleted: u64,
}

impl Dataset {
    /// Starts a merge of rows from a source, which match the dataset's where all the columns `on` are equal.
    ///
    /// A null matches nothing. Two rows of the source with one key are an error.
    pub fn merge_insert(&mut self, on: impl IntoIterator<Item = impl Into<String>>) -> MergeBuilder<'_> {
        MergeBuilder::new(self, Some(on.into_iter().map(Into::into).collect()))
    }
}

/// Merges a source into a dataset. See [`Dataset::merge_insert`].
#[must_use = "a merge does nothing until it is executed"]
pub struct MergeBuilder<'a> {
    dataset: &'a mut Dataset,
    /// `None` stands for the primary key.
    on: Option<Vec<String>>,
    clauses: Clauses,
    options: CommitOptions,
}

/// Each action that is to be taken has its condition.
#[derive(Default)]
struct Clauses {
    /// In the order in which they are tried.
    matched: Vec<(Action, String)>,
    insert: Option<String>,
    delete_missing: Option<String>,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Update,
    Delete,
    Fail,
}

fn or_true(condition: Option<&str>) -> String {
    condition.unwrap_or("true").into()
}

impl Clauses {
    /// An action that is given again keeps its place.
    fn add_matched(&mut self, action: Action, condition: Option<&str>) {
        match self.matched.iter_mut().find(|(earlier, _)| *earlier == action) {
            Some((_, earlier)) => *earlier = or_true(condition),
            None => self.matched.push((action, or_true(condition))),
        }
    }

    /// The condition on the rows of a source that matched none.
    fn insert_filter(&self, source: &SourceColumns) -> Result<Filter> {
        let Some(condition) = &self.insert else { return Ok(Filter::Constant(false)) };
        Planner::new(source.with_extras.arrow(), source.with_extras.fields().clone())?.filter(condition, &Params::new())
    }

    /// Matches the `given` columns of a source to `snapshot`. Fails unless they and every condition fit it.
    fn fit(&self, snapshot: &OpenSnapshot, given: &SchemaRef, on: &[String]) -> Result<SourceColumns> {
        let source = SourceColumns::new(snapshot, given, on)?;
        let matched = MatchedClauses::new(&source, &self.matched)?;
        source.check_extras(&[matched.source_columns(), &self.insert_filter(&source)?.columns()].concat())?;
        if let Some(condition) = &self.delete_missing {
            snapshot.planner.filter(condition, &Params::new())?;
        }
        Ok(source)
    }
}

impl<'a> MergeBuilder<'a> {
    pub(crate) fn new(dataset: &'a mut Dataset, on: Option<Vec<String>>) -> Self {
        Self { dataset, on, clauses: Clauses::default(), options: CommitOptions::default() }
    }

    /// Has the merge fail, and change nothing, if any row matches that no earlier clause has taken.
    pub fn when_matched_fail(mut self) -> Self {
        self.clauses.add_matched(Action::Fail, None);
        self
    }

    /// Gives each matched row the source's values, in the columns that the source has.
    ///
    /// The SQL `condition` names the two rows' columns as `source.x` and `target.x`.
    pub fn when_matched_update_all(mut self, condition: Option<&str>) -> Self {
        self.clauses.add_matched(Action::Update, condition);
        self
    }

    /// Deletes each matched row, with a `condition` as in [`Self::when_matched_update_all`].
    ///
    /// With both, a row gets the first that was given of those whose conditions hold.
    pub fn when_matched_delete(mut self, condition: Option<&str>) -> Self {
        self.clauses.add_matched(Action::Delete, condition);
        self
    }

    /// Adds each row of the source that matched none. The SQL `condition` is on that row.
    pub fn when_not_matched_insert_all(mut self, condition: Option<&str>) -> Self {
        self.clauses.insert = Some(or_true(condition));
        self
    }

    /// Deletes each row of the dataset that the source does not have. The SQL `condition` is on that row.
    pub fn when_not_matched_by_source_delete(mut self, condition: Option<&str>) -> Self {
        self.clauses.delete_missing = Some(or_true(condition));
        self
    }

    /// What to record with the commit.
    pub fn commit_options(self, options: CommitOptions) -> Self {
        Self { options, ..self }
    }

    /// Merges the batches of `reader`, which is pulled on the calling thread.
    pub async fn execute(self, reader: impl RecordBatchReader + Send) -> Result<MergeStats> {
        self.execute_stream(reader.schema(), pulled(reader)).await
    }

    /// Merges a stream of batches of `schema`, which has the keys and any of the dataset's other columns. It may have
    /// further columns for its conditions.
    pub async fn execute_stream(
        self,
        schema: SchemaRef,
        batches: impl Stream<Item = Result<RecordBatch>> + Send,
    ) -> Result<MergeStats> {
        let Self { dataset, on, clauses, options } = self;
        if clauses.matched.is_empty() && clauses.insert.is_none() && clauses.delete_missing.is_none() {
            return Err(Error::invalid(
                "the merge would change nothing; say what to do when rows match, or when they do not",
            ));
        }
        let mut latest = dataset.clone();
        latest.checkout_latest().await?;
        if options.is_repeat_in(&latest.snapshot).await? {
            *dataset = latest;
            return Ok(MergeStats::default());
        }

        let on = match on {
            Some(on) => on,
            None => primary_key::required(&latest.snapshot).map(|_| latest.primary_key())?,
        };

        // A fault in a condition is found before the source is used up.
        let columns = latest.snapshot.schema.clone();
        let fitted = |batch| fit::for_merge(&columns, &on, batch);
        let source = clauses.fit(&latest.snapshot, fitted(RecordBatch::new_empty(schema))?.schema_ref(), &on)?;
        let batches = batches.map(|batch| fitted(batch?));
        let batches = dataset.settings.reporter.track("reading rows", None, batches, RecordBatch::num_rows);
        let source = Source::spool(source, batches).await?;

        let mut merge = Merge { clauses, source };
        loop {
            let outcome = RowChange::run(&merge, dataset, options.clone()).await;
            let Err(Error::Conflict(_)) = outcome else { return outcome };
            latest.checkout_latest().await?;
            // If another writer has changed the columns, the spooled rows are matched to the new ones for another try.
            let Source { columns, spool, .. } = &merge.source;
            match merge.clauses.fit(&latest.snapshot, columns.subset.arrow(), &on) {
                Ok(new) if !new.schema.same_fields(&columns.schema) => {
                    merge.source = Source::spool(new, futures::stream::iter(spool.read()?)).await?;
                }
                _ => return outcome,
            }
        }
    }
}

struct Merge {
    clauses: Clauses,
    source: Source,
}

impl Merge {
    /// The rows that would be deleted if the source had none of them.
    async fn deletable(&self, target: Target<'_>) -> Result<Addresses> {
        match &self.clauses.delete_missing {
            Some(condition) => target.scan().filtered(condition).matches().await,
            None => Ok(Addresses::new()),
        }
    }
}

impl Editor for &Merge {
    const NAME: &'static str = "merge_insert";

    async fn edit(&self, transaction: &Transaction, target: Target<'_>, edits: &mut Edits) -> Result<bool> {
        let snapshot = target.snapshot;
        self.source.columns.check_still_fit(&snapshot.schema)?;
        // After a lost race, the earlier edits stand only if the merge would touch no row of the new fragments.
        if target.only.is_some() {
            let candidates = target.scan().passing(self.source.filter());
            return Ok(candidates.matches().await?.is_empty() && self.deletable(target).await?.is_empty());
        }

        let written_as = geometry::for_rows_of(&snapshot.schema, &self.source.columns.given)?;
        let mut files = OrderedFiles::new(transaction, &written_as, FileOptions::of(snapshot, FileSizes::default()))?;
        let clauses = MatchedClauses::new(&self.source.columns, &self.clauses.matched)?;
        let Matched { of_source, of_target: matched, mut changed, updated } =
            clauses.run(&self.source, target.scan(), &mut files).await?;
        if self.clauses.insert.is_some() {
            let filter = self.clauses.insert_filter(&self.source.columns)?;
            edits.stats.inserted = self.source.write_unmatched(&of_source, &filter, &mut files).await?;
        }
        edits.added.push(new_rows(&snapshot.schema, Some(snapshot), files.finish().await?)?);
        edits.stats.updated = updated;

        for (fragment, rows) in self.deletable(target).await? {
            let missing = matched.get(&fragment.id).map_or_else(|| rows.clone(), |matched| &rows - matched);
            if !missing.is_empty() {
                let all = changed.entry(fragment.id).or_default();
                *all = &*all | &missing;
            }
        }

        let read = snapshot.fragments_by_id(&matched.keys().chain(changed.keys()).copied().collect()).await?;
        let gone = read.iter().filter_map(|fragment| Some((fragment.clone(), changed.remove(&fragment.id)?))).collect();
        edits.read.extend(read);
        edits.stats.deleted = edits.delete(transaction, snapshot, gone).await? - edits.stats.updated;
        Ok(true)
    }
}
