//! Rows as a table, CSV, JSON Lines or Parquet, on standard output or in a file.

use std::io::{IsTerminal, Write};
use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::error::ArrowError;
use arrow::json::writer::LineDelimited;
use arrow::util::display::FormatOptions;
use clap::ValueEnum;
use futures::TryStreamExt;
use pilum::{BatchStream, Dataset, Error, Result};
use pilum_core::store::Location;

use crate::arguments::{Format, Output};
use crate::progress::Bar;

/// A table is for people, and is laid out whole in memory.
const TABLE_ROWS: usize = 1000;
/// An exported file is for other engines to scan, so its pages are large.
const EXPORT_PAGE_SIZE: usize = 256 << 10;

pub(crate) struct Rows {
    pub schema: SchemaRef,
    pub batches: BatchStream,
    /// How many there will be, if that is known.
    pub total: Option<u64>,
}

pub(crate) fn print(bytes: &[u8]) -> Result<()> {
    let mut stdout = std::io::stdout().lock();
    stdout.write_all(bytes).and_then(|()| stdout.flush()).map_err(|cause| Error::storage("standard output", cause))
}

impl Output {
    /// Writes `rows`, which come from `sources`.
    pub async fn write(self, mut rows: Rows, sources: &[Dataset]) -> Result<()> {
        let Some(path) = &self.output else {
            let by_default = if std::io::stdout().is_terminal() { Format::Table } else { Format::Csv };
            return match self.format.unwrap_or(by_default) {
                Format::Parquet => Err(Error::invalid("Parquet goes to a file; name one with --output")),
                format => write_text(rows, format, print).await,
            };
        };

        let by_extension = path.extension().and_then(|extension| Format::from_str(extension.to_str()?, true).ok());
        let unknown =
            || Error::invalid(format!("cannot tell the format of {} from its name; give --format", path.display()));
        let format = self.format.or(by_extension).ok_or_else(unknown)?;
        self.check_may_write(path, sources).await?;

        rows.batches = Bar::default().counting(rows.batches, rows.total, "writing rows");
        if format == Format::Parquet {
            write_parquet(rows, path).await
        } else {
            write_text_file(rows, format, path).await
        }
    }

    async fn check_may_write(&self, path: &Path, sources: &[Dataset]) -> Result<()> {
        let Ok(existing) = path.canonicalize() else { return Ok(()) };
        let fragments = futures::future::try_join_all(sources.iter().map(Dataset::list_fragments)).await?;
        let mut read = fragments.into_iter().flatten().flat_map(|fragment| fragment.files);
        let refusal = match existing {
            _ if !existing.is_file() => "is not a regular file",
            _ if read.any(|file| Path::new(&file).canonicalize().is_ok_and(|file| file == existing)) => {
                "holds the dataset's rows"
            }
            _ if !self.overwrite => "exists; give --overwrite to replace it",
            _ => return Ok(()),
        };
        Err(Error::invalid(format!("{} {refusal}", path.display())))
    }
}

async fn write_parquet(mut rows: Rows, path: &Path) -> Result<()> {
    let uri = path.to_str().ok_or_else(|| Error::invalid(format!("the path {path:?} is not UTF-8")))?;
    let options = pilum_parquet::WriteOptions { page_size: Some(EXPORT_PAGE_SIZE), ..Default::default() };
    let mut writer = pilum_parquet::Writer::new(Location::parse(uri)?, rows.schema, options)?;
    while let Some(batch) = rows.batches.try_next().await? {
        writer.write(batch).await?;
    }
    writer.finish().await.map(drop)
}

/// The file appears only when it is whole.
async fn write_text_file(rows: Rows, format: Format, path: &Path) -> Result<()> {
    use std::os::unix::fs::PermissionsExt;

    let failed = |cause: std::io::Error| Error::storage(path.display(), cause);
    let folder = std::path::absolute(path).map_err(failed)?.with_file_name("");
    let mut file =
        tempfile::Builder::new().permissions(PermissionsExt::from_mode(0o666)).tempfile_in(folder).map_err(failed)?;
    write_text(rows, format, |bytes| file.write_all(bytes).map_err(failed)).await?;
    file.persist(path).map(drop).map_err(|cause| failed(cause.error))
}

async fn write_text(mut rows: Rows, format: Format, mut write: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    if format == Format::Table {
        return write(table(rows).await?.as_bytes());
    }
    if let Some(nested) =
        rows.schema.fields().iter().find(|field| format == Format::Csv && field.data_type().is_nested())
    {
        return Err(Error::invalid(format!(
            "CSV cannot hold the nested column {:?}; give --format jsonl",
            nested.name()
        )));
    }
    // An error that comes with the first batch leaves no header behind.
    let mut batch = rows.batches.try_next().await?.unwrap_or_else(|| RecordBatch::new_empty(rows.schema));
    write(&lines(&batch, format, true)?)?;
    while let Some(next) = rows.batches.try_next().await? {
        batch = next;
        write(&lines(&batch, format, false)?)?;
    }
    Ok(())
}

fn lines(batch: &RecordBatch, format: Format, first: bool) -> Result<Vec<u8>, ArrowError> {
    let mut bytes = Vec::new();
    match format {
        Format::Csv => arrow::csv::WriterBuilder::new().with_header(first).build(&mut bytes).write(batch)?,
        _ => arrow::json::WriterBuilder::new()
            .with_explicit_nulls(true)
            .build::<_, LineDelimited>(&mut bytes)
            .write(batch)?,
    }
    Ok(bytes)
}

async fn table(mut rows: Rows) -> Result<String> {
    let mut shown = vec![RecordBatch::new_empty(rows.schema)];
    let mut room = TABLE_ROWS;
    let mut note = String::new();
    while let Some(batch) = rows.batches.try_next().await? {
        shown.push(batch.slice(0, room.min(batch.num_rows())));
        let Some(left) = room.checked_sub(batch.num_rows()) else {
            note = format!("These are the first {TABLE_ROWS} rows; --format csv gives all.\n");
            break;
        };
        room = left;
    }
    let laid_out =
        arrow::util::pretty::pretty_format_batches_with_options(&shown, &FormatOptions::new().with_null("NULL"))?;
    Ok(format!("{laid_out}\n{note}"))
}
