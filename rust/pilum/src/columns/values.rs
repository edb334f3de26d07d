//! Where the values of added columns come from.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use arrow::datatypes::SchemaRef;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use pilum_core::store::Uri;
use pilum_core::{Error, Result, RowRanges};
use pilum_table::Fragment;

use super::checkpoint::Checkpoint;
use super::function::{Computation, Function};
use crate::files::pulled;
use crate::scan::{Requested, Scan};
use crate::snapshot::OpenSnapshot;

/// Where the values of new columns come from. See [`Dataset::add_columns`](crate::Dataset::add_columns).
#[must_use]
pub struct NewColumns<'a> {
    values: Values<'a>,
    batch_size: Option<usize>,
    checkpoint: Option<Uri>,
}

pub(super) enum Values<'a> {
    Sql(Vec<(String, String)>),
    Function(Box<Function<'a>>),
    Stream(SchemaRef, Batches<'a>),
    Nulls(SchemaRef),
}

/// What is read of one fragment.
pub(super) enum Input {
    Nothing,
    /// The new columns themselves.
    Values(Batches<'static>),
    Function(Box<Computation>),
}

/// A stream that is taken so many rows at a time.
pub(super) struct Batches<'a> {
    stream: BoxStream<'a, Result<RecordBatch>>,
    /// What is left of its last batch.
    rest: Option<RecordBatch>,
}

impl<'a> NewColumns<'a> {
    fn new(values: Values<'a>) -> Self {
        Self { values, batch_size: None, checkpoint: None }
    }

    /// A column for each name, computed by its SQL expression.
    pub fn sql(columns: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        // On its own, `0.0` would make a decimal column that holds nothing above 9.9.
        let roomy = |sql: String| {
            if sql.contains('.') && sql.trim().parse::<f64>().is_ok() { format!("CAST({sql} AS DOUBLE)") } else { sql }
        };
        Self::new(Values::Sql(columns.into_iter().map(|(name, sql)| (name.into(), roomy(sql.into()))).collect()))
    }

    /// The columns that `function` returns for each batch of `read_columns`, or of all columns.
    ///
    /// It is called on the calling thread, and may see a row twice if another writer commits meanwhile.
    pub fn function(
        read_columns: Option<Vec<String>>,
        function: impl FnMut(RecordBatch) -> Result<RecordBatch> + Send + 'a,
    ) -> Self {
        let columns = read_columns.map_or(Requested::All, Requested::Named);
        Self::new(Values::Function(Box::new(Function::new(columns, Box::new(function)))))
    }

    /// The columns of `reader`, which has a row for each of the handle's version, in order.
    pub fn reader(reader: impl RecordBatchReader + Send + 'a) -> Self {
        Self::stream(reader.schema(), pulled(reader))
    }

    /// As [`Self::reader`], for a stream of batches of `schema`.
    pub fn stream(schema: SchemaRef, batches: impl Stream<Item = Result<RecordBatch>> + Send + 'a) -> Self {
        Self::new(Values::Stream(schema, Batches::new(batches.boxed())))
    }

    /// Columns that are null in every row. Nothing is written.
    pub fn nulls(schema: SchemaRef) -> Self {
        Self::new(Values::Nulls(schema))
    }

    /// The most rows that a function gets at once; 8,192 by default. It changes nothing for other values.
    pub fn batch_size(self, rows: usize) -> Self {
        Self { batch_size: Some(rows), ..self }
    }

    /// Keeps each result of a function in this folder until the columns are committed.
    ///
    /// After a failure, the same call with the same folder computes only the rows that it has no results for. Give each
    /// function a folder of its own.
    pub fn checkpoint(self, folder: impl Into<Uri>) -> Self {
        Self { checkpoint: Some(folder.into()), ..self }
    }

    pub(super) async fn into_values(mut self) -> Result<Values<'a>> {
        if self.batch_size == Some(0) {
            return Err(Error::invalid("batch_size must be at least 1"));
        }
        match (&mut self.values, self.checkpoint) {
            (Values::Function(function), checkpoint) => {
                function.batch_size = self.batch_size.unwrap_or(function.batch_size);
                if let Some(folder) = checkpoint {
                    function.checkpoint = Some(Checkpoint::open(folder.locate()?).await?);
                }
            }
            (_, Some(_)) => return Err(Error::invalid("only a function's results are kept in a checkpoint")),
            (_, None) => {}
        }
        Ok(self.values)
    }
}

impl Values<'_> {
    /// The new columns.
    pub async fn schema(&mut self, snapshot: &Arc<OpenSnapshot>) -> Result<SchemaRef> {
        match self {
            Self::Sql(columns) => Scan::new(snapshot).returning(Requested::Computed(columns.clone())).schema(),
            Self::Function(function) => function.schema(snapshot).await,
            Self::Stream(schema, _) | Self::Nulls(schema) => Ok(schema.clone()),
        }
    }

    /// Starts on the `live` rows of `fragment`.
    pub async fn input(
        &mut self,
        snapshot: &Arc<OpenSnapshot>,
        fragment: &Arc<Fragment>,
        live: &RowRanges,
    ) -> Result<Input> {
        Ok(match self {
            Self::Sql(columns) => {
                let scan = Scan::new(snapshot).returning(Requested::Computed(columns.clone()));
                Input::Values(Batches::new(scan.at(vec![(fragment.clone(), live.clone())]).into_stream()))
            }
            Self::Function(function) => Input::Function(Box::new(function.start(snapshot, fragment, live)?)),
            Self::Stream(..) | Self::Nulls(_) => Input::Nothing,
        })
    }

    /// The values of the first few of the rows that are `left` of a fragment.
    pub async fn next_batch(&mut self, input: &mut Input, left: &RowRanges) -> Result<Option<RecordBatch>> {
        match (self, input) {
            (Self::Function(function), Input::Function(computation)) => {
                function.next(computation, left).await.map(Some)
            }
            (Self::Stream(_, batches), _) => batches.take(left.row_count()).await,
            (_, Input::Values(batches)) => batches.take(left.row_count()).await,
            _ => Ok(None),
        }
    }

    /// Whether it is a stream with rows that were not taken.
    pub async fn has_more(&mut self) -> Result<bool> {
        if let Self::Stream(_, batches) = self { Ok(batches.take(1).await?.is_some()) } else { Ok(false) }
    }

    pub async fn remove_checkpoint(self) -> Result<()> {
        let Self::Function(function) = self else { return Ok(()) };
        let Some(checkpoint) = function.checkpoint else { return Ok(()) };
        checkpoint.remove().await
    }
}

impl<'a> Batches<'a> {
    pub fn new(stream: BoxStream<'a, Result<RecordBatch>>) -> Self {
        Self { stream: stream.fuse().boxed(), rest: None }
    }

    /// At least one and at most `most` further rows; `None` at the end.
    pub async fn take(&mut self, most: u64) -> Result<Option<RecordBatch>> {
        while self.rest.as_ref().is_none_or(|rest| rest.num_rows() == 0) {
            let Some(next) = self.stream.try_next().await? else { return Ok(None) };
            self.rest = Some(next);
        }
        Ok(self.rest.as_mut().map(|rest| {
            let rows = rest.num_rows().min(most as usize);
            let taken = rest.slice(0, rows);
            *rest = rest.slice(rows, rest.num_rows() - rows);
            taken
        }))
    }
}
