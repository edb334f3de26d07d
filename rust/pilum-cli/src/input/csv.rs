//! CSV is read as text twice: once to see what each column's values are, and once to convert them.

use std::io::{BufRead, Read};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, StringArray};
use arrow::csv::ReaderBuilder;
use arrow::csv::reader::Format;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use arrow::error::ArrowError;
use pilum::{Error, Result};

use super::text_types::Evidence;
use super::{Batches, each, unreadable};
use crate::arguments::{Input, InputFormat};
use crate::output::Rows;

const BATCH_ROWS: usize = 8192;
const END: &str = "\0end";
const USUAL_DELIMITERS: [char; 4] = [',', ';', '\t', '|'];

struct Csv {
    input: Input,
    delimiter: u8,
    existing: Option<SchemaRef>,
}

pub(super) fn read(
    input: Input,
    format: InputFormat,
    sources: Vec<String>,
    existing: Option<SchemaRef>,
) -> Result<Rows> {
    let csv = Arc::new(Csv {
        delimiter: input.delimiter.unwrap_or(if format == InputFormat::Tsv { b'\t' } else { b',' }),
        input,
        existing,
    });
    let names = csv.header(&sources[0])?;
    csv.input.check_typed_columns(&names)?;
    let given = Vec::from_iter(names.iter().map(|name| csv.input.given_type(name, csv.existing.as_ref())));
    let (mut evidence, mut rows) = (vec![Evidence::default(); names.len()], 0);
    // With one column or no header, the first line cannot show that the delimiter is another.
    let mut suspects = Vec::from(USUAL_DELIMITERS);
    suspects.retain(|_| csv.input.delimiter.is_none() && (names.len() == 1 || csv.input.header_row == Some(0)));
    for path in &sources {
        for batch in csv.texts(path, &names)? {
            let batch = batch?;
            rows += batch.num_rows() as u64;
            let has =
                |row, other| batch.columns().iter().any(|texts| texts.as_string::<i32>().value(row).contains(other));
            suspects.retain(|&other| (0..batch.num_rows()).all(|row| has(row, other)));
            let open = evidence.iter_mut().zip(batch.columns()).zip(&given).filter(|(_, given)| given.is_none());
            open.for_each(|((evidence, texts), _)| evidence.add(texts.as_string(), &csv.input));
        }
    }
    if let Some(other) = suspects.first().filter(|other| rows > 0 && **other != char::from(csv.delimiter)) {
        let remedy = format!(
            "if that separates values, give --delimiter {other:?} and, below a title, --header-row; otherwise --delimiter {:?}",
            char::from(csv.delimiter)
        );
        return Err(unreadable(&sources[0], format!("every row has {other:?} in it; {remedy}")));
    }
    let field = |((name, given), evidence): ((&String, Option<DataType>), Evidence)| {
        Ok(Field::new(name, given.map_or_else(|| evidence.data_type(name), Ok)?, true))
    };
    let schema = Arc::new(Schema::new(names.iter().zip(given).zip(evidence).map(field).collect::<Result<Vec<_>>>()?));
    Ok(each(schema.clone(), Some(rows), sources, move |path| {
        let (batches, csv, schema, path) = (csv.texts(path, &names)?, csv.clone(), schema.clone(), path.to_owned());
        Ok(Box::new(batches.map(move |batch| {
            let convert = |(texts, field): (&ArrayRef, &Arc<Field>)| {
                let converted = csv.input.convert(texts.as_string(), field.data_type());
                converted.map_err(|cause| unreadable(&path, format!("in column {:?}, {cause}", field.name())))
            };
            Ok(RecordBatch::try_new(
                schema.clone(),
                batch?.columns().iter().zip(schema.fields()).map(convert).collect::<Result<_>>()?,
            )?)
        })))
    }))
}

impl Csv {
    /// The text from the header on.
    fn below_title(&self, path: &str) -> Result<impl BufRead + Send + use<>> {
        let mut text = self.input.text(path)?;
        for _ in 1..self.input.header_row.unwrap_or(1) {
            let line = text.by_ref().bytes().find(|byte| !matches!(byte, Ok(byte) if !b"\r\n".contains(byte)));
            if line.transpose().map_err(|cause| unreadable(path, cause))? == Some(b'\r')
                && text.fill_buf().is_ok_and(|rest| rest.starts_with(b"\n"))
            {
                text.consume(1);
            }
        }
        Ok(text)
    }

    /// The names of the columns. One that differs from the dataset's only in letter case is taken for it.
    fn header(&self, path: &str) -> Result<Vec<String>> {
        let format = Format::default().with_delimiter(self.delimiter).with_header(self.input.header_row != Some(0));
        let (first, _) =
            format.infer_schema(self.below_title(path)?, Some(0)).map_err(|cause| explained(path, &cause))?;
        let mut names = Vec::from_iter(first.fields().iter().map(|field| field.name().trim().to_owned()));
        // pandas writes its index first, with no name. Any other gap may be beside a title, unless the line was given.
        let is_index = names.len() > 2 && names[1..].iter().all(|name| !name.is_empty());
        for (at, name) in names
            .iter_mut()
            .enumerate()
            .filter(|(_, name)| name.is_empty() && (is_index || self.input.header_row.is_some()))
        {
            *name = format!("column_{}", at + 1);
        }
        let other_delimiter = USUAL_DELIMITERS
            .into_iter()
            .find(|&other| other != char::from(self.delimiter) && names.iter().all(|name| name.contains(other)));
        let fault = match other_delimiter {
            _ if names.is_empty() => "it is empty".into(),
            _ if names.iter().any(|name| name.contains('\0')) => "it holds zero bytes; give --encoding, such as utf-16le".into(),
            Some(other) if self.input.delimiter.is_none() => {
                format!("its first line has {other:?} in it; if that separates values, give --delimiter {other:?}, and otherwise --delimiter {:?}", char::from(self.delimiter))
            }
            _ if names.iter().any(String::is_empty) => "a column has no name; if a title is above the names, give their line with --header-row, and otherwise --header-row 1".into(),
            _ if self.input.header_row.is_none() && names.iter().any(|name| name.starts_with(|c: char| c.is_ascii_digit() || c == '-') && !name.contains(char::is_alphabetic)) => {
                "its first line has a number or a date; give --header-row 1 if that line has the names, and --header-row 0 if no line has".into()
            }
            _ => return Ok(names.into_iter().map(|name| self.as_existing(name)).collect()),
        };
        Err(unreadable(path, fault))
    }

    fn as_existing(&self, name: String) -> String {
        let known = self.existing.iter().flat_map(|schema| schema.fields()).map(|field| field.name());
        let alike = Vec::from_iter(known.filter(|known| known.to_lowercase() == name.to_lowercase()));
        if let [only] = alike[..] { only.clone() } else { name }
    }

    /// The values as text, in the order of `names`. Rows with no value at all are left out.
    fn texts(&self, path: &str, names: &[String]) -> Result<Batches> {
        let own = self.header(path)?;
        let position = |name: &String| {
            own.iter().position(|own| own == name).or(own.iter().position(|own| own.eq_ignore_ascii_case(name)))
        };
        let order = names.iter().map(position).collect::<Option<Vec<_>>>().filter(|_| own.len() == names.len());
        let order = order
            .ok_or_else(|| unreadable(path, format!("it has the columns {own:?}, but the first file has {names:?}")))?;
        let schema =
            Arc::new(Schema::new(Vec::from_iter(own.iter().map(|name| Field::new(name, DataType::Utf8, true)))));
        let reader =
            ReaderBuilder::new(schema).with_delimiter(self.delimiter).with_header(self.input.header_row != Some(0));
        // Arrow takes a quote that is never closed to run to the end. A last row of our own then goes missing.
        let last = format!("\n{END}{}\n", String::from(char::from(self.delimiter)).repeat(own.len() - 1));
        let reader = reader
            .with_batch_size(BATCH_ROWS)
            .build_buffered(self.below_title(path)?.chain(std::io::Cursor::new(last)))?;
        let (mut reader, nulls, is_decoded, path) =
            (reader.peekable(), self.input.nulls.clone(), self.input.encoding.is_some(), path.to_owned());
        let batches = std::iter::from_fn(move || reader.next().map(|batch| (batch, reader.peek().is_none())));
        Ok(Box::new(batches.map(move |(batch, is_last)| {
            let mut batch = batch.map_err(|cause| explained(&path, &cause))?;
            if is_last {
                if batch.column(0).as_string::<i32>().iter().next_back() != Some(Some(END)) {
                    return Err(unreadable(&path, "a quote is never closed, or the file is cut short"));
                }
                batch = batch.slice(0, batch.num_rows() - 1);
            }
            let mut texts = batch
                .columns()
                .iter()
                .filter(|_| is_decoded)
                .flat_map(|column| column.as_string::<i32>().iter().flatten());
            if let Some(text) = texts.find(|text| text.contains(char::REPLACEMENT_CHARACTER)) {
                return Err(unreadable(
                    &path,
                    format!("{text:.80?} has bytes that are not in this encoding; give another --encoding"),
                ));
            }
            let batch = batch.project(&order)?;
            let filled = BooleanArray::from_iter(
                (0..batch.num_rows()).map(|row| batch.columns().iter().any(|column| column.is_valid(row))),
            );
            let batch = arrow::compute::filter_record_batch(&batch, &filled)?;
            let without_nulls = |column: &ArrayRef| {
                Arc::new(StringArray::from_iter(
                    column
                        .as_string::<i32>()
                        .iter()
                        .map(|text| text.filter(|text| !nulls.iter().any(|null| null == text))),
                )) as _
            };
            if nulls.is_empty() {
                Ok(batch)
            } else {
                Ok(RecordBatch::try_new(batch.schema(), batch.columns().iter().map(without_nulls).collect())?)
            }
        })))
    }
}

fn explained(path: &str, cause: &ArrowError) -> Error {
    let remedy = match cause.to_string().to_lowercase() {
        text if text.contains("utf-8") => "give its --encoding, such as windows-1252",
        _ => {
            "if a title is above the names, give their line with --header-row; if the values are separated by another character, give --delimiter"
        }
    };
    unreadable(path, format!("{cause}; {remedy}"))
}
