//! Pieces of the column are inverted in parallel. Their postings then go through the external sort, which brings those
//! of one term together.

use std::sync::Arc;

use arrow::array::{ArrayRef, LargeBinaryBuilder};
use futures::TryStreamExt;
use pilum_core::Result;
use pilum_core::sort::Sorter;

use super::writer::LengthsWriter;
use crate::text::analysis::{Analyzer, Settings};
use crate::text::piece::{Piece, invert, read_postings};
use crate::{SegmentInput, SegmentWriter, Written};

pub(in crate::text) async fn build(source: SegmentInput, out: SegmentWriter) -> Result<Written> {
    let settings = Settings::of(&source.parameters)?;
    let with_position = settings.with_position;
    let mut lengths = LengthsWriter::new(out, &settings);
    let mut sorter = Sorter::default();

    let mut pieces = invert((source.values)(), Arc::new(Analyzer::new(settings)), None);
    while let Some(piece) = pieces.try_next().await? {
        lengths.extend(&piece.lengths).await?;
        sorter.push(records(piece)).await?;
    }

    let mut writer = lengths.finish().await?;
    let (mut sorted, _) = sorter.finish().await?;
    let mut current = Vec::new();
    while let Some((record, _)) = sorted.peek() {
        let (term, postings) = split(record);
        if term != current {
            writer.end_term(&unshifted(&current)).await?;
            current = term.into();
        }
        read_postings(postings, with_position, |row, count, positions| writer.push(row, count, positions));
        writer.flush().await?;
        sorted.advance()?;
    }
    writer.end_term(&unshifted(&current)).await?;
    writer.finish().await
}

/// A record for each term: the term, a zero, the piece's first row, and the postings.
///
/// One is added to each byte of the term, which UTF-8 leaves room for. So the zero ends it, and the order stays.
fn records(piece: Piece) -> ArrayRef {
    let bytes = piece.postings.iter().map(|(term, postings)| term.len() + 5 + postings.len()).sum();
    let (mut records, mut record) = (LargeBinaryBuilder::with_capacity(piece.postings.len(), bytes), Vec::new());
    for (term, postings) in piece.postings {
        record.clear();
        record.extend(term.bytes().map(|byte| byte + 1));
        record.push(0);
        record.extend(piece.first_row.to_be_bytes());
        record.extend(postings);
        records.append_value(&record);
    }
    Arc::new(records.finish())
}

/// A record's shifted term, and its postings.
fn split(record: &[u8]) -> (&[u8], &[u8]) {
    let (term, rest) = record.split_at(record.iter().take_while(|&&byte| byte != 0).count());
    (term, &rest[1 + size_of::<u32>()..])
}

fn unshifted(term: &[u8]) -> Vec<u8> {
    term.iter().map(|byte| byte - 1).collect()
}
