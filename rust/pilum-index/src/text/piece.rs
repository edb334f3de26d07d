//! Inverts some rows in memory. A build sorts such pieces together, and a search reads unindexed rows from them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::ArrayRef;
use foldhash::fast::RandomState;
use futures::{Stream, TryStreamExt};
use pilum_core::{Error, Result, pool};

use super::analysis::{Analyzer, Texts};
use super::bm25::{self, Totals};
use super::search::ITEM_GAP;
use super::stored::{Encoder, Lengths, PostingList, put_varint, take_varint};
use crate::Values;
use crate::pieces::pieces;

/// What inverting holds, at worst, for each byte of a piece.
const GROWTH: usize = 64;
/// A segment numbers its rows in 32 bits, and the greatest number marks the end.
pub(super) const MOST_ROWS: u64 = u32::MAX as u64;

/// Says which terms are worth their postings.
pub type TermFilter = Arc<dyn Fn(&str) -> bool + Send + Sync>;

/// The postings of some consecutive rows.
pub(super) struct Piece {
    pub first_row: u32,
    /// For each row, how many terms it has; `None` if it is null.
    pub lengths: Vec<Option<u32>>,
    /// For each term, what [`read_postings`] reads.
    pub postings: Vec<(Box<str>, Vec<u8>)>,
}

/// The pieces of `values` in order, with the postings of the `wanted` terms. Several are inverted at once.
pub(super) fn invert(
    values: Values,
    analyzer: Arc<Analyzer>,
    wanted: Option<TermFilter>,
) -> impl Stream<Item = Result<Piece>> + Send + Unpin {
    let mut next_row = 0;
    let start = move |texts: ArrayRef| {
        let (first_row, analyzer, wanted) = (next_row, analyzer.clone(), wanted.clone());
        next_row += texts.len() as u64;
        pool::spawn(async move {
            check_rows(first_row + texts.len() as u64)?;
            Inverter::new(&analyzer, wanted).invert(&texts, first_row as u32)
        })
    };
    values.map_ok(|array| pieces(array, GROWTH)).try_flatten().map_ok(start).try_buffered(pool::threads())
}

pub(super) fn check_rows(rows: u64) -> Result<()> {
    if rows > MOST_ROWS {
        return Err(Error::invalid(format!("a segment of a text index holds at most {MOST_ROWS} rows")));
    }
    Ok(())
}

/// What becomes of a token.
#[derive(Clone, Copy)]
enum Fate {
    LeftOut,
    /// It counts in its row's length, and no more.
    Unwanted,
    Term(u32),
}

struct Inverter<'a> {
    analyzer: &'a Analyzer,
    wanted: Option<TermFilter>,
    /// So that a token is analysed once.
    fates: HashMap<Box<str>, Fate, RandomState>,
    numbers: HashMap<Box<str>, u32, RandomState>,
    /// For each term by its number: its last row, and its postings.
    postings: Vec<(u32, Vec<u8>)>,
}

impl<'a> Inverter<'a> {
    fn new(analyzer: &'a Analyzer, wanted: Option<TermFilter>) -> Self {
        Self { analyzer, wanted, fates: HashMap::default(), numbers: HashMap::default(), postings: Vec::new() }
    }

    fn invert(mut self, array: &ArrayRef, first_row: u32) -> Result<Piece> {
        let texts = Texts::of(array)?;
        let mut occurrences = Vec::new();
        let mut lengths = Vec::with_capacity(array.len());
        for row in 0..array.len() {
            occurrences.clear();
            lengths.push(texts.row(row).map(|strings| self.find_terms(strings, &mut occurrences)));
            self.add_row(first_row + row as u32, &mut occurrences);
        }
        let with_postings = |(term, number): (_, u32)| (term, std::mem::take(&mut self.postings[number as usize].1));
        Ok(Piece { first_row, lengths, postings: self.numbers.into_iter().map(with_postings).collect() })
    }

    /// Adds the number and the position of each wanted term of one row to `occurrences`, and returns the row's length.
    fn find_terms<'t>(&mut self, strings: impl Iterator<Item = &'t str>, occurrences: &mut Vec<(u32, u32)>) -> u32 {
        let (mut position, mut length) = (0u32, 0u32);
        for text in strings {
            self.analyzer.for_each_token(text, |token| {
                let fate = self.fates.get(token).copied().unwrap_or_else(|| self.decide(token));
                if let Fate::Term(number) = fate {
                    occurrences.push((number, position));
                }
                length = length.saturating_add(u32::from(!matches!(fate, Fate::LeftOut)));
                position = position.saturating_add(1);
            });
            position = position.saturating_add(ITEM_GAP);
        }
        length
    }

    fn decide(&mut self, token: &str) -> Fate {
        let fate = match self.analyzer.term(token) {
            None => Fate::LeftOut,
            Some(term) if self.wanted.as_ref().is_some_and(|wanted| !wanted(&term)) => Fate::Unwanted,
            Some(term) => Fate::Term(*self.numbers.entry(term.into()).or_insert_with(|| {
                self.postings.push((0, Vec::new()));
                self.postings.len() as u32 - 1
            })),
        };
        self.fates.insert(token.into(), fate);
        fate
    }

    fn add_row(&mut self, row: u32, occurrences: &mut [(u32, u32)]) {
        occurrences.sort_unstable();
        for of_term in occurrences.chunk_by(|a, b| a.0 == b.0) {
            let (last_row, bytes) = &mut self.postings[of_term[0].0 as usize];
            put_varint(bytes, (row - std::mem::replace(last_row, row)).into());
            put_varint(bytes, of_term.len() as u64);
            if self.analyzer.settings().with_position {
                of_term.iter().for_each(|&(_, position)| put_varint(bytes, position.into()));
            }
        }
    }
}

/// Calls `visit` with the row, the count and the positions of each of a piece's postings of one term.
pub(super) fn read_postings(mut bytes: &[u8], with_position: bool, mut visit: impl FnMut(u32, u32, &[u32])) {
    let mut next = || take_varint(&mut bytes).map(|number| number as u32);
    let (mut row, mut positions) = (0, Vec::new());
    while let Some((gap, count)) = next().zip(next()) {
        row += gap;
        positions.clear();
        if with_position {
            positions.extend((0..count).filter_map(|_| next()));
        }
        visit(row, count, &positions);
    }
}

/// Rows that no segment covers, inverted in memory.
pub struct Unindexed {
    /// For each term, its postings in each piece that has it.
    postings: HashMap<Box<str>, Vec<Vec<u8>>, RandomState>,
    with_position: bool,
    pub(super) lengths: Lengths,
    pub(super) totals: Totals,
}

impl Unindexed {
    /// The `wanted` terms of `values`, or all; `None` as soon as those take more than `most_bytes`.
    pub async fn invert(
        values: Values,
        analyzer: &Arc<Analyzer>,
        wanted: Option<TermFilter>,
        most_bytes: usize,
    ) -> Result<Option<Self>> {
        const BYTES_PER_LIST: usize = 96;
        let mut postings: HashMap<_, Vec<_>, _> = HashMap::default();
        let mut lengths = Lengths::builder();
        let mut pages = Vec::new();
        let mut totals = Totals::default();
        let mut held = 0;

        let mut pieces = invert(values, analyzer.clone(), wanted);
        while let Some(piece) = pieces.try_next().await? {
            for length in piece.lengths {
                totals.add(length);
                pages.extend(lengths.push(length));
            }
            for (term, bytes) in piece.postings {
                held += term.len() + bytes.capacity() + BYTES_PER_LIST;
                postings.entry(term).or_default().push(bytes);
            }
            if held > most_bytes {
                return Ok(None);
            }
        }
        let lengths = Lengths::new(pages.into_iter().chain(lengths.finish()).map(Into::into).collect());
        Ok(Some(Self { postings, with_position: analyzer.settings().with_position, lengths, totals }))
    }

    /// Each term, with how many rows have it if it is `wanted`.
    pub(super) fn terms(&self, wanted: impl Fn(&[u8]) -> bool) -> impl Iterator<Item = (&str, u64)> {
        self.postings.iter().filter(move |(term, _)| wanted(term.as_bytes())).map(|(term, pieces)| {
            let mut rows = 0;
            pieces.iter().for_each(|bytes| read_postings(bytes, self.with_position, |_, _, _| rows += 1));
            (&term[..], rows)
        })
    }

    /// The postings of `term`, as a segment would have them.
    pub(super) fn list(&self, term: &str) -> Option<PostingList> {
        let (mut encoder, mean_length) = (Encoder::default(), self.totals.mean_length());
        for bytes in self.postings.get(term)? {
            read_postings(bytes, self.with_position, |row, count, positions| {
                encoder.push(row, count, positions, bm25::saturation(count, self.lengths.of(row), mean_length));
            });
        }
        encoder.end_term();
        PostingList::new(encoder.take_chunks().into_iter().map(|chunk| chunk.map(Into::into)).collect())
    }
}
