//! Finds what separates a file's values, where no option says.

use std::io::Read;

use csv::ReaderBuilder;
use csv_nose::{Quote, Sniffer};
use pilum::Result;

use crate::arguments::Input;
use crate::input::unreadable;

pub(super) const USUAL_DELIMITERS: [char; 4] = [',', ';', '\t', '|'];
const SAMPLE_BYTES: usize = 256 << 10;

/// The delimiter that a first line such as `sep=;` names, as spreadsheets write it.
pub(super) fn declared_delimiter(input: &Input, path: &str) -> Result<Option<u8>> {
    let mut start = Vec::new();
    input.text(path)?.take(6).read_to_end(&mut start).map_err(|cause| unreadable(path, cause))?;
    Ok(match start.to_ascii_lowercase()[..] {
        [b's', b'e', b'p', b'=', delimiter, b'\r' | b'\n'] if delimiter.is_ascii() => Some(delimiter),
        _ => None,
    })
}

/// The delimiter that the sniffer finds in `text`, if that makes a table of it and the `expected` one does not. It is an
/// error if another makes a table too.
pub(super) fn sniffed_delimiter(text: impl Read, expected: u8, path: &str) -> Result<Option<u8>> {
    let mut sample = Vec::new();
    text.take(SAMPLE_BYTES as u64).read_to_end(&mut sample).map_err(|cause| unreadable(path, cause))?;
    let possible = Vec::from_iter(USUAL_DELIMITERS.into_iter().filter(|&usual| is_table(&sample, usual as u8)));
    match possible[..] {
        [one, other, ..] => {
            Err(unreadable(path, format!("both {one:?} and {other:?} may separate its values; give --delimiter")))
        }
        [only] if only as u8 == expected => Ok(None),
        _ => {
            let sniffed = Sniffer::new().quote(Quote::Some(b'"')).sniff_bytes(&sample);
            let sniffed = sniffed.ok().map(|found| found.dialect.delimiter);
            Ok(sniffed.filter(|&sniffed| possible.contains(&sniffed.into())))
        }
    }
}

/// Whether `delimiter` cuts each line of `sample` that is not blank into the same number of values, and more than one.
fn is_table(sample: &[u8], delimiter: u8) -> bool {
    let reader = ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(sample);
    let records = reader.into_byte_records().map_while(|record| record.ok());
    let filled = records.filter(|record| !record.as_slice().trim_ascii().is_empty());
    let mut widths = Vec::from_iter(filled.map(|record| record.len()));
    if sample.len() == SAMPLE_BYTES && widths.len() > 1 {
        // The last line may be cut short.
        widths.pop();
    }
    widths.first().is_some_and(|&first| first > 1 && widths.iter().all(|&width| width == first))
}
