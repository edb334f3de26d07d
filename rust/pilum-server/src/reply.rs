//! Runs a request's work into the body of its reply, within the limits on that.

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use arrow::json::writer::JsonArray;
use futures::{StreamExt, TryStreamExt};
use pilum::{BatchStream, Error, Result};
use pilum_core::size;

use crate::Options;
use crate::requests::Work;

pub(crate) const JSON: &str = "application/json";
pub(crate) const ARROW: &str = "application/vnd.apache.arrow.stream";
/// The size of a reply is checked after rows of this many bytes, which JSON can make several times as many.
const CHECKED_BYTES: usize = 1 << 20;

/// The media type and the bytes of the reply. A count is always JSON.
pub(crate) async fn body(
    work: Work,
    version: u64,
    as_arrow: bool,
    options: &Options,
) -> Result<(&'static str, Vec<u8>)> {
    let (schema, batches) = match work {
        Work::Count(scanner) => {
            return Ok((JSON, format!(r#"{{"version":{version},"count":{}}}"#, scanner.count_rows().await?).into()));
        }
        Work::Rows(scanner) => scanner.to_stream().await?,
        Work::Take(scanner, positions) => streamed(scanner.take(&positions).await?),
        Work::Get(scanner, keys) => streamed(scanner.get(keys).await?),
        Work::Changes(changes) => changes.to_stream().await.map_err(as_client_error)?,
    };
    if as_arrow {
        Ok((ARROW, arrow(&schema, batches, options).await?))
    } else {
        Ok((JSON, json(version, batches, options).await?))
    }
}

/// If a change feed lacks a version, the client named that version, so the error is the client's.
fn as_client_error(error: Error) -> Error {
    if let Error::NotFound(cause) = error { Error::invalid(cause) } else { error }
}

/// There must be at least one batch.
fn streamed(batches: Vec<RecordBatch>) -> (SchemaRef, BatchStream) {
    (batches[0].schema(), futures::stream::iter(batches).map(Ok).boxed())
}

async fn arrow(schema: &SchemaRef, batches: BatchStream, options: &Options) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::new(), schema)?;
    write_all(batches, options, |batch| Ok(writer.write(batch).map(|()| writer.get_ref().len())?)).await?;
    Ok(writer.into_inner()?)
}

async fn json(version: u64, batches: BatchStream, options: &Options) -> Result<Vec<u8>> {
    let start = Vec::from(format!(r#"{{"version":{version},"rows":"#));
    let mut writer = arrow::json::WriterBuilder::new().with_explicit_nulls(true).build::<_, JsonArray>(start);
    let unfit = |cause| Error::invalid(format!("{cause}; ask for Arrow with the header Accept: {ARROW}"));
    write_all(batches, options, |batch| writer.write(batch).map(|()| writer.get_ref().len()).map_err(unfit)).await?;
    writer.finish()?;
    let mut body = writer.into_inner();
    body.push(b'}');
    Ok(body)
}

/// `write` takes some rows, and returns the bytes so far.
async fn write_all(
    mut batches: BatchStream,
    options: &Options,
    mut write: impl FnMut(&RecordBatch) -> Result<usize>,
) -> Result<()> {
    let too_large = |limit: String| {
        Error::invalid(format!(
            "the result has more than {limit}; narrow the filter or the range, or give a limit or fewer columns"
        ))
    };
    let mut rows = 0;
    while let Some(mut batch) = batches.try_next().await? {
        rows += batch.num_rows() as u64;
        if rows > options.max_rows {
            return Err(too_large(format!("{} rows", options.max_rows)));
        }
        while batch.num_rows() > 0 {
            let (part, _) = size::prefix(&batch, usize::MAX, CHECKED_BYTES);
            batch = batch.slice(part.num_rows(), batch.num_rows() - part.num_rows());
            if write(&part)? > options.max_reply_bytes {
                return Err(too_large(format!("{} bytes", options.max_reply_bytes)));
            }
        }
    }
    Ok(())
}
