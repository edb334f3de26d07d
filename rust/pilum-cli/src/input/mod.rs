//! The files that `import` and `merge` take rows from.

mod csv;
mod json;
mod text_types;

use std::fs::File;
use std::io::{BufReader, Read, Seek};
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchReader};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::ipc::reader::{FileReader, StreamReader};
use clap::ValueEnum;
use futures::StreamExt;
use pilum::{AdoptBuilder, Error, Result, cast_without_loss};
use pilum_core::types::plain_type;

use crate::arguments::{Input, InputFormat};
use crate::context::Context;
use crate::output::Rows;

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

fn unreadable(path: &str, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot read {path}: {cause}"))
}

impl Input {
    /// The rows of `sources`. Text gets the column names and types of the `existing` dataset, if there is one.
    pub async fn read(self, context: &Context, sources: Vec<String>, existing: Option<SchemaRef>) -> Result<Rows> {
        let by_extension = |path: &String| InputFormat::from_str(Path::new(path).extension()?.to_str()?, true).ok();
        let mut formats = sources.iter().map(|path| self.format.or(by_extension(path)).unwrap_or(InputFormat::Parquet));
        let format = formats.next().unwrap_or(InputFormat::Parquet);
        if formats.any(|other| other != format) {
            return Err(Error::invalid(
                "the files are of several formats; import each format apart, with --mode append",
            ));
        }
        let is_csv = matches!(format, InputFormat::Csv | InputFormat::Tsv);
        let has_csv_options = self.delimiter.is_some()
            || self.header_row.is_some()
            || self.decimal_comma
            || self.thousands
            || self.nulls.len() + self.date_formats.len() > 0;
        if has_csv_options && !is_csv {
            return Err(Error::invalid(
                "the options for CSV do not apply to these files; if they are CSV, give --format csv",
            ));
        }
        match format {
            InputFormat::Parquet => self.retyped(parquet(context, &sources).await?),
            InputFormat::Arrow => self.retyped(each(arrow_file(&sources[0])?.schema(), None, sources, |path| {
                Ok(named(arrow_file(path)?, path))
            })),
            InputFormat::Jsonl => json::read(self, sources, existing),
            InputFormat::Csv | InputFormat::Tsv => csv::read(self, format, sources, existing),
        }
    }

    /// The type that `--type` gives a column, or else the one that the dataset has for it.
    fn given_type(&self, name: &str, existing: Option<&SchemaRef>) -> Option<DataType> {
        let given = self.types.iter().rfind(|(column, _)| column == name).map(|(_, data_type)| data_type.clone());
        given.or_else(|| Some(plain_type(existing?.field_with_name(name).ok()?.data_type())))
    }

    fn check_typed_columns(&self, names: &[String]) -> Result<()> {
        match self.types.iter().find(|(column, _)| !names.contains(column)) {
            Some((column, _)) => Err(Error::invalid(format!("--type names {column:?}, but the columns are {names:?}"))),
            None => Ok(()),
        }
    }

    fn with_given_types(&self, schema: &Schema, existing: Option<&SchemaRef>) -> Result<SchemaRef> {
        self.check_typed_columns(&Vec::from_iter(schema.fields().iter().map(|field| field.name().clone())))?;
        let typed = |field: &Arc<Field>| {
            self.given_type(field.name(), existing).into_iter().fold(Field::clone(field), Field::with_data_type)
        };
        Ok(Arc::new(Schema::new_with_metadata(
            Vec::from_iter(schema.fields().iter().map(typed)),
            schema.metadata().clone(),
        )))
    }

    /// Rows that have types of their own, cast to those of `--type`.
    fn retyped(&self, rows: Rows) -> Result<Rows> {
        if self.types.is_empty() {
            return Ok(rows);
        }
        let (input, schema) = (self.clone(), self.with_given_types(&rows.schema, None)?);
        // Each file has its own order of columns, which the writer matches by name.
        let convert = move |batch: RecordBatch| {
            let wanted = input.with_given_types(batch.schema_ref(), None)?;
            let cast = |(array, field): (&ArrayRef, &Arc<Field>)| {
                cast_without_loss(array, field.data_type())
                    .map_err(|cause| Error::invalid(format!("cannot write column {:?}: {cause}", field.name())))
            };
            let columns = batch.columns().iter().zip(wanted.fields()).map(cast).collect::<Result<_>>()?;
            Ok(RecordBatch::try_new(wanted, columns)?)
        };
        Ok(Rows { schema, batches: rows.batches.map(move |batch| convert(batch?)).boxed(), total: rows.total })
    }

    /// The text of a file as UTF-8.
    fn text(&self, path: &str) -> Result<impl std::io::BufRead + Send + use<>> {
        let unknown = |name: &String| {
            Error::invalid(format!("no encoding {name:?}; some are utf-8, utf-16le, windows-1252 and shift_jis"))
        };
        let encoding = self
            .encoding
            .as_ref()
            .map(|name| encoding_rs::Encoding::for_label(name.as_bytes()).ok_or_else(|| unknown(name)))
            .transpose()?;
        // Passing UTF-8 through leaves a bad byte for the reader to refuse.
        let mut decoder = encoding_rs_io::DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding.filter(|named| *named != encoding_rs::UTF_8)).utf8_passthru(true).strip_bom(true);
        Ok(BufReader::new(decoder.build(open(path)?)))
    }
}

fn open(path: &str) -> Result<File> {
    let file = File::open(path).map_err(|cause| unreadable(path, cause))?;
    let is_regular = file.metadata().is_ok_and(|meta| meta.is_file());
    if is_regular { Ok(file) } else { Err(unreadable(path, "it is read twice, so it must be a regular file")) }
}

/// The batches of one file after those of another.
fn each(
    schema: SchemaRef,
    total: Option<u64>,
    sources: Vec<String>,
    read: impl Fn(&str) -> Result<Batches> + Send + 'static,
) -> Rows {
    let batches = sources
        .into_iter()
        .flat_map(move |path| read(&path).unwrap_or_else(|failure| Box::new([Err(failure)].into_iter())));
    Rows { schema, batches: futures::stream::iter(batches).boxed(), total }
}

fn named(reader: impl RecordBatchReader + Send + 'static, path: &str) -> Batches {
    let path = path.to_owned();
    Box::new(reader.map(move |batch| batch.map_err(|cause| unreadable(&path, cause))))
}

/// Arrow's file format starts with its name, and its stream format does not.
fn arrow_file(path: &str) -> Result<Box<dyn RecordBatchReader + Send>> {
    let (mut file, mut start) = (open(path)?, [0; 6]);
    file.read_exact(&mut start).and_then(|()| file.rewind()).map_err(|cause| unreadable(path, cause))?;
    let reader = match &start {
        b"ARROW1" => FileReader::try_new_buffered(file, None).map(|reader| Box::new(reader) as _),
        _ => StreamReader::try_new_buffered(file, None).map(|reader| Box::new(reader) as _),
    };
    reader.map_err(|cause| unreadable(path, cause))
}

/// Reads the files through a dataset that adopts them for the time being.
async fn parquet(context: &Context, sources: &[String]) -> Result<Rows> {
    let scratch = tempfile::tempdir().map_err(Error::spill_failed)?;
    let adopted = AdoptBuilder::new(context.uri(&scratch.path().to_string_lossy()))
        .progress(context.bar.reporter())
        .execute(sources)
        .await;
    let source = adopted.map_err(|error| match error {
        Error::CorruptData { file, reason } => {
            Error::CorruptData { file, reason: format!("{reason}; for another format, give --format") }
        }
        other => other,
    })?;
    let (schema, batches) = source.scan().to_stream().await?;
    // The folder has the page maps, and lives as long as the stream.
    Ok(Rows { schema, batches: batches.inspect(move |_| _ = scratch.path()).boxed(), total: Some(source.num_rows()) })
}
