//! One CSV file: the names of its columns, and its values as text.

use std::io::{BufRead, Cursor, Read};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringBuilder};
use csv::{ErrorKind, ReaderBuilder, StringRecord};
use pilum::{Error, Result};

use super::delimiter::{USUAL_DELIMITERS, declared_delimiter, sniffed_delimiter};
use crate::arguments::{Input, InputFormat};
use crate::input::{Batches, unreadable};

const BATCH_ROWS: usize = 8192;
/// A quote that is never closed runs to the end of the text, and then takes in this last line of our own.
const END: &str = "\0end";

pub(super) struct CsvFile {
    path: String,
    input: Arc<Input>,
    pub delimiter: u8,
    /// Whether the delimiter was named, by an option or by the file, or is the only one possible.
    pub is_delimiter_known: bool,
    /// How many lines lie above the first record.
    lines_above: usize,
    pub names: Vec<String>,
}

impl CsvFile {
    pub fn open(input: &Arc<Input>, format: InputFormat, path: &str) -> Result<Self> {
        let declared = declared_delimiter(input, path)?;
        let named = input.delimiter.or(declared);
        let mut file = Self {
            path: path.into(),
            input: input.clone(),
            delimiter: named.unwrap_or(if format == InputFormat::Tsv { b'\t' } else { b',' }),
            is_delimiter_known: named.is_some(),
            lines_above: input.header_row.unwrap_or(1).saturating_sub(1).max(declared.is_some().into()),
            names: Vec::new(),
        };
        if !file.is_delimiter_known
            && let Some(sniffed) = sniffed_delimiter(file.below_title()?, file.delimiter, path)?
        {
            (file.delimiter, file.is_delimiter_known) = (sniffed, true);
        }
        file.names = file.header()?;
        Ok(file)
    }

    fn has_header(&self) -> bool {
        self.input.header_row != Some(0)
    }

    /// The text from the first record on.
    fn below_title(&self) -> Result<impl BufRead + Send + use<>> {
        let mut text = self.input.text(&self.path)?;
        for _ in 0..self.lines_above {
            let end = text.by_ref().bytes().find(|byte| !matches!(byte, Ok(byte) if !b"\r\n".contains(byte)));
            let end = end.transpose().map_err(|cause| unreadable(&self.path, cause))?;
            if end == Some(b'\r') && text.fill_buf().is_ok_and(|rest| rest.starts_with(b"\n")) {
                text.consume(1);
            }
        }
        Ok(text)
    }

    /// The records but for lines of only spaces, and then [`END`].
    fn records(&self) -> Result<impl Iterator<Item = Result<StringRecord>> + Send + use<>> {
        let text = self.below_title()?.chain(Cursor::new(format!("\n{END}\n")));
        let reader = ReaderBuilder::new().delimiter(self.delimiter).has_headers(false).flexible(true).from_reader(text);
        let path = self.path.clone();
        let explain = move |cause: csv::Error| match cause.kind() {
            ErrorKind::Utf8 { .. } => unreadable(&path, format!("{cause}; give its --encoding, such as windows-1252")),
            _ => unreadable(&path, cause),
        };
        let is_blank = |record: &StringRecord| record.len() == 1 && record[0].trim().is_empty();
        // In a file of one column, spaces are a value.
        let keeps_blanks = self.names.len() == 1;
        let records = reader.into_records().map(move |record| record.map_err(&explain));
        Ok(records.filter(move |record| keeps_blanks || !record.as_ref().is_ok_and(is_blank)))
    }

    fn header(&self) -> Result<Vec<String>> {
        let first = self.records()?.next().transpose()?.filter(|record| &record[0] != END).unwrap_or_default();
        let unnamed = |position: usize| format!("column_{}", position + 1);
        let mut names = Vec::from_iter(first.iter().map(|name| name.trim().to_owned()));
        if !self.has_header() {
            names = (0..names.len()).map(unnamed).collect();
        }
        if self.ends_lines_with_delimiter(&names)? {
            names.pop();
        }

        // pandas writes its index first, with no name. Any other gap may be beside a title, unless the line was given.
        let is_index = names.len() > 2 && names[1..].iter().all(|name| !name.is_empty());
        if is_index || self.input.header_row.is_some() {
            let gaps = names.iter_mut().enumerate().filter(|(_, name)| name.is_empty());
            gaps.for_each(|(position, name)| *name = unnamed(position));
        }
        self.fault_in(&names).map_or(Ok(names), |fault| Err(unreadable(&self.path, fault)))
    }

    /// Whether the last column has no name and no value.
    fn ends_lines_with_delimiter(&self, names: &[String]) -> Result<bool> {
        let [named @ .., last] = names else { return Ok(false) };
        if !last.is_empty() || named.last().is_none_or(String::is_empty) || self.input.header_row.is_some() {
            return Ok(false);
        }
        for record in self.records()? {
            if record?.get(named.len()).is_some_and(|value| !value.trim().is_empty()) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Why `names` are not likely to be those of the columns, if they are not.
    fn fault_in(&self, names: &[String]) -> Option<String> {
        let delimiter = char::from(self.delimiter);
        let is_in_all = |other: &char| *other != delimiter && names.iter().all(|name| name.contains(*other));
        let is_number = |name: &String| {
            name.starts_with(|c: char| c.is_ascii_digit() || c == '-') && !name.contains(char::is_alphabetic)
        };

        Some(if names.is_empty() {
            "it is empty".into()
        } else if names.iter().any(|name| name.contains(END)) {
            "a quote is never closed, or the file is cut short".into()
        } else if names.iter().any(|name| name.contains('\0')) {
            "it holds zero bytes; give --encoding, such as utf-16le".into()
        } else if let Some(other) = USUAL_DELIMITERS.into_iter().find(is_in_all).filter(|_| !self.is_delimiter_known) {
            format!(
                "its first line has {other:?} in it; if that separates values, give --delimiter {other:?}, and otherwise \
                 --delimiter {delimiter:?}"
            )
        } else if names.iter().any(String::is_empty) {
            "a column has no name; if a title is above the names, give their line with --header-row, and otherwise \
             --header-row 1"
                .into()
        } else if self.input.header_row.is_none() && names.iter().any(is_number) {
            "its first line has a number or a date; give --header-row 1 if that line has the names, and --header-row 0 if \
             no line has"
                .into()
        } else {
            return None;
        })
    }

    /// The values of the columns `names`, as text. Rows with no value at all are left out.
    pub fn texts(self, names: &[String]) -> Result<Batches> {
        let position = |name: &String| {
            let exact = self.names.iter().position(|own| own == name);
            exact.or_else(|| self.names.iter().position(|own| own.to_lowercase() == name.to_lowercase()))
        };
        let order = names.iter().map(position).collect::<Option<Vec<_>>>().filter(|_| self.names.len() == names.len());
        let order = order.ok_or_else(|| {
            unreadable(&self.path, format!("it has the columns {:?}, but the first file has {names:?}", self.names))
        })?;

        let mut records = self.records()?.skip(self.has_header().into());
        let mut is_over = false;
        Ok(Box::new(std::iter::from_fn(move || {
            let batch = (!is_over).then(|| self.next_batch(&mut records, &order))?;
            is_over = batch.as_ref().map_or(true, |batch| batch.num_rows() < BATCH_ROWS);
            Some(batch)
        })))
    }

    /// It is full unless it is the last.
    fn next_batch(
        &self,
        records: &mut impl Iterator<Item = Result<StringRecord>>,
        order: &[usize],
    ) -> Result<RecordBatch> {
        let (mut columns, mut rows) = (Vec::from_iter(order.iter().map(|_| StringBuilder::new())), 0);
        while rows < BATCH_ROWS {
            let unclosed = || unreadable(&self.path, "a quote is never closed, or the file is cut short");
            let record = records.next().ok_or_else(unclosed)??;
            if &record[0] == END {
                break;
            }
            if record.iter().all(str::is_empty) {
                continue;
            }
            if record.as_slice().contains(END) {
                return Err(unclosed());
            }
            self.check(&record)?;
            let is_value = |text: &&str| !text.is_empty() && !self.input.nulls.iter().any(|null| null == text);
            for (column, &position) in columns.iter_mut().zip(order) {
                column.append_option(Some(&record[position]).filter(is_value));
            }
            rows += 1;
        }
        Ok(RecordBatch::try_from_iter(columns.iter_mut().map(|column| ("", Arc::new(column.finish()) as ArrayRef)))?)
    }

    fn check(&self, record: &StringRecord) -> Result<()> {
        let (wanted, found) = (self.names.len(), record.len());
        if found != wanted && (found != wanted + 1 || !record[wanted].trim().is_empty()) {
            return Err(self.misshapen(record));
        }
        if self.input.encoding.is_some()
            && let Some(text) = record.iter().find(|text| text.contains(char::REPLACEMENT_CHARACTER))
        {
            let fault = format!("{text:.80?} has bytes that are not in this encoding; give another --encoding");
            return Err(unreadable(&self.path, fault));
        }
        Ok(())
    }

    fn misshapen(&self, record: &StringRecord) -> Error {
        let line = record.position().map_or(0, |position| position.line()) + self.lines_above as u64;
        let (wanted, found) = (self.names.len(), record.len());
        unreadable(
            &self.path,
            format!(
                "line {line} has {found} values, but the first has {wanted}; if a title is above the names, give their line \
                 with --header-row; if the values are separated by another character, give --delimiter"
            ),
        )
    }
}
