//! CSV is read as text twice: once to see what each column's values are, and once to convert them. A column whose numbers
//! or dates are not in the usual spelling is read once more, to try the other [`spellings`].

mod delimiter;
mod file;
mod spellings;

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use pilum::Result;

use self::delimiter::USUAL_DELIMITERS;
use self::file::CsvFile;
use super::text_types::Evidence;
use super::{Batches, each, unreadable};
use crate::arguments::{Input, InputFormat};
use crate::output::Rows;

/// Some files with the same columns.
struct Csv {
    input: Arc<Input>,
    format: InputFormat,
    sources: Vec<String>,
    names: Vec<String>,
}

/// What is known of one column.
struct Column {
    /// The type that an option or the dataset has for it.
    given: Option<DataType>,
    /// How its values are spelled, and what they look like then.
    spelling: Arc<Input>,
    evidence: Evidence,
}

pub(super) fn read(
    input: Input,
    format: InputFormat,
    sources: Vec<String>,
    existing: Option<SchemaRef>,
) -> Result<Rows> {
    let input = Arc::new(input);
    let first = CsvFile::open(&input, format, &sources[0])?;
    let names = Vec::from_iter(first.names.iter().map(|name| as_existing(name, existing.as_ref())));
    input.check_typed_columns(&names)?;

    let new_column = |name: &String| Column {
        given: input.given_type(name, existing.as_ref()),
        spelling: input.clone(),
        evidence: Evidence::new(first.delimiter == b';'),
    };
    let mut columns = Vec::from_iter(names.iter().map(new_column));
    let csv = Csv { input, format, sources, names };
    let rows = csv.look_at(&mut columns, &first)?;
    csv.try_other_spellings(&mut columns)?;

    let field = |(name, column): (&String, &Column)| {
        Ok(Field::new(name, column.given.clone().map_or_else(|| column.evidence.data_type(name), Ok)?, true))
    };
    let schema = Arc::new(Schema::new(csv.names.iter().zip(&columns).map(field).collect::<Result<Vec<_>>>()?));
    let spellings: Arc<[_]> = columns.into_iter().map(|column| column.spelling).collect();
    Ok(each(schema.clone(), Some(rows), csv.sources.clone(), move |path| {
        let batches = csv.texts(path)?;
        let (schema, spellings, path) = (schema.clone(), spellings.clone(), path.to_owned());
        Ok(Box::new(batches.map(move |texts| converted(&texts?, &schema, &spellings, &path))))
    }))
}

/// A name that differs from one of the dataset's only in letter case is taken for it.
fn as_existing(name: &str, existing: Option<&SchemaRef>) -> String {
    let known = existing.iter().flat_map(|schema| schema.fields()).map(|field| field.name());
    let alike = Vec::from_iter(known.filter(|known| known.to_lowercase() == name.to_lowercase()));
    if let [only] = alike[..] { only.clone() } else { name.into() }
}

fn converted(texts: &RecordBatch, schema: &SchemaRef, spellings: &[Arc<Input>], path: &str) -> Result<RecordBatch> {
    let convert = |((texts, field), spelling): ((&ArrayRef, &Arc<Field>), &Arc<Input>)| {
        let values = spelling.convert(texts.as_string(), field.data_type());
        values.map_err(|cause| unreadable(path, format!("in column {:?}, {cause}", field.name())))
    };
    let columns = texts.columns().iter().zip(schema.fields()).zip(spellings).map(convert).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new(schema.clone(), columns)?)
}

impl Csv {
    fn texts(&self, path: &str) -> Result<Batches> {
        CsvFile::open(&self.input, self.format, path)?.texts(&self.names)
    }

    fn for_each_batch(&self, mut visit: impl FnMut(&RecordBatch)) -> Result<()> {
        self.sources
            .iter()
            .try_for_each(|path| self.texts(path)?.try_for_each(|batch| batch.map(|batch| visit(&batch))))
    }

    /// Gives `columns` their evidence, and returns how many rows there are.
    fn look_at(&self, columns: &mut [Column], first: &CsvFile) -> Result<u64> {
        // With one column or no header, the first line cannot show that the delimiter is another.
        let may_be_other = !first.is_delimiter_known && (columns.len() == 1 || self.input.header_row == Some(0));
        let delimiter = char::from(first.delimiter);
        let mut suspects =
            Vec::from_iter(USUAL_DELIMITERS.into_iter().filter(|&other| may_be_other && other != delimiter));

        let mut rows = 0;
        self.for_each_batch(|batch| {
            rows += batch.num_rows() as u64;
            let has =
                |row, other| batch.columns().iter().any(|texts| texts.as_string::<i32>().value(row).contains(other));
            suspects.retain(|&other| (0..batch.num_rows()).all(|row| has(row, other)));
            for (column, texts) in columns.iter_mut().zip(batch.columns()) {
                if column.given.as_ref().is_none_or(|given| given.is_numeric() || given.is_temporal()) {
                    column.evidence.add(texts.as_string(), &self.input);
                }
            }
        })?;

        let Some(other) = suspects.first().filter(|_| rows > 0) else { return Ok(rows) };
        let remedy = format!(
            "if that separates values, give --delimiter {other:?} and, below a title, --header-row; otherwise --delimiter \
             {delimiter:?}"
        );
        Err(unreadable(&self.sources[0], format!("every row has {other:?} in it; {remedy}")))
    }

    /// Gives each column that is spelled in another way that spelling, if only one reads all its values.
    fn try_other_spellings(&self, columns: &mut [Column]) -> Result<()> {
        let spellings = Vec::from_iter(spellings::alternatives(&self.input).into_iter().map(Arc::new));
        let doubted = (0..columns.len()).filter(|&position| columns[position].evidence.has_other_spelling());
        let mut trials = Vec::from_iter(doubted.map(|position| (position, vec![Evidence::default(); spellings.len()])));
        if trials.is_empty() {
            return Ok(());
        }

        self.for_each_batch(|batch| {
            for (position, evidence) in &mut trials {
                let open = evidence.iter_mut().zip(&spellings).filter(|(evidence, _)| !evidence.has_other_spelling());
                open.for_each(|(evidence, spelling)| evidence.add(batch.column(*position).as_string(), spelling));
            }
        })?;
        for (position, evidence) in trials {
            let fitting =
                Vec::from_iter(evidence.into_iter().zip(&spellings).filter(|(evidence, _)| evidence.is_read()));
            if let [(evidence, spelling), others @ ..] = &fitting[..]
                && (others.is_empty() || evidence.has_only_whole_numbers())
            {
                columns[position].evidence = evidence.clone();
                columns[position].spelling = Arc::clone(spelling);
            }
        }
        Ok(())
    }
}
