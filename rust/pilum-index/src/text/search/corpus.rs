//! The text of one column in one version, wherever its postings are.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use futures::future::try_join_all;
use pilum_core::Result;
use pilum_core::store::Counters;

use super::clause::Fuzzy;
use crate::SegmentReader;
use crate::text::bm25::Totals;
use crate::text::piece::Unindexed;
use crate::text::stored::{Lengths, PostingList, Segment};

/// Holds the postings of some rows.
#[derive(Clone)]
pub enum Part {
    /// A segment.
    Stored(SegmentReader),
    /// Rows that no segment covers.
    Unindexed(Arc<Unindexed>),
}

/// Rows that are consecutive both in the dataset and in one part.
#[derive(Debug, Clone)]
pub struct Span {
    /// The rows, as a search numbers them: in dataset order, deleted ones included.
    pub rows: Range<u64>,
    /// The position of the part.
    pub part: usize,
    /// The number that the part gives the first of them.
    pub first: u32,
}

/// All that a search needs of one column. Its statistics are those of the rows in its spans, and of no others.
pub struct Corpus {
    parts: Vec<Part>,
    pub(super) spans: Vec<Span>,
    /// One for each part.
    used: Vec<Used>,
    totals: OnceLock<Totals>,
}

/// The rows of a part that its spans have; `None` if those are all its rows.
type Used = Option<Vec<Range<u32>>>;

fn rows_of(list: &PostingList, used: &Used) -> u64 {
    used.as_ref().map_or(list.rows(), |used| used.iter().map(|range| list.rows_within(range)).sum())
}

/// The lengths of one part's rows.
pub(super) struct PartLengths {
    pub lengths: Lengths,
    /// Of all its rows, as the bounds of its blocks assume.
    pub totals: Totals,
}

/// A term's postings in each part.
pub(super) struct TermPostings {
    pub lists: Vec<Option<PostingList>>,
    /// How many rows of the corpus have it.
    pub rows: u64,
}

/// The terms that a fuzzy word stands for, each with its edits.
pub(super) type Expansion = Vec<(String, u8)>;

impl Corpus {
    /// The `spans` must lie end to end from row 0.
    pub fn new(parts: Vec<Part>, spans: Vec<Span>) -> Self {
        let mut used = vec![Vec::new(); parts.len()];
        for span in &spans {
            used[span.part].push(span.first..span.first + (span.rows.end - span.rows.start) as u32);
        }
        let unless_all = |(part, ranges): (&Part, Vec<Range<u32>>)| {
            let rows: u64 = ranges.iter().map(|range| range.len() as u64).sum();
            matches!(part, Part::Stored(segment) if rows < segment.rows()).then_some(ranges)
        };
        let used = parts.iter().zip(used).map(unless_all).collect();
        Self { parts, spans, used, totals: OnceLock::new() }
    }

    pub(super) async fn lengths(&self, counters: &Counters) -> Result<Vec<PartLengths>> {
        try_join_all(Vec::from_iter(self.parts.iter().map(|part| part.lengths(counters)))).await
    }

    pub(super) fn totals(&self, parts: &[PartLengths]) -> Totals {
        let of_part = |(part, used): (&PartLengths, &Used)| {
            let Some(used) = used else { return part.totals };
            let mut totals = Totals::default();
            used.iter().cloned().flatten().for_each(|row| totals.add(part.lengths.get(row)));
            totals
        };
        *self.totals.get_or_init(|| parts.iter().zip(&self.used).map(of_part).sum())
    }

    pub(super) async fn postings(&self, term: &str, with_positions: bool, counters: &Counters) -> Result<TermPostings> {
        let lists = self.parts.iter().map(|part| part.list(term, with_positions, counters));
        let lists = try_join_all(Vec::from_iter(lists)).await?;
        let in_part = |(list, used): (&Option<PostingList>, &Used)| list.as_ref().map_or(0, |list| rows_of(list, used));
        Ok(TermPostings { rows: lists.iter().zip(&self.used).map(in_part).sum(), lists })
    }

    /// The terms that `fuzzy` takes. It prefers the closer, and then the commoner.
    pub(super) async fn expand(&self, fuzzy: &Fuzzy, counters: &Counters) -> Result<Expansion> {
        let mut rows_of = HashMap::<String, u64>::new();
        let found = self.parts.iter().zip(&self.used).map(|(part, used)| part.used_terms_near(fuzzy, used, counters));
        for (term, rows) in try_join_all(Vec::from_iter(found)).await?.into_iter().flatten() {
            let total = rows_of.entry(term).or_default();
            *total = total.saturating_add(rows);
        }
        let ranked = |(term, rows): (String, u64)| Some((fuzzy.edits(term.as_bytes())?, u64::MAX - rows, term));
        let mut terms = Vec::from_iter(rows_of.into_iter().filter_map(ranked));
        terms.sort_unstable();
        Ok(terms.into_iter().take(fuzzy.most_terms).map(|(edits, _, term)| (term, edits)).collect())
    }
}

impl Part {
    async fn lengths(&self, counters: &Counters) -> Result<PartLengths> {
        match self {
            Self::Stored(reader) => {
                let segment = Segment::open(reader, counters).await?;
                Ok(PartLengths { lengths: segment.lengths().await?, totals: segment.totals() })
            }
            Self::Unindexed(rows) => Ok(PartLengths { lengths: rows.lengths.clone(), totals: rows.totals }),
        }
    }

    async fn list(&self, term: &str, with_positions: bool, counters: &Counters) -> Result<Option<PostingList>> {
        match self {
            Self::Stored(reader) => Segment::open(reader, counters).await?.list(term, with_positions).await,
            Self::Unindexed(rows) => Ok(rows.list(term)),
        }
    }

    /// The terms near `fuzzy` that any `used` row has, each with how many have it.
    async fn used_terms_near(&self, fuzzy: &Fuzzy, used: &Used, counters: &Counters) -> Result<Vec<(String, u64)>> {
        let mut terms = self.terms_near(fuzzy, counters).await?;
        if used.is_some() {
            let lists =
                try_join_all(Vec::from_iter(terms.iter().map(|(term, _)| self.list(term, false, counters)))).await?;
            for ((_, rows), list) in terms.iter_mut().zip(lists) {
                *rows = list.map_or(0, |list| rows_of(&list, used));
            }
            terms.retain(|(_, rows)| *rows > 0);
        }
        Ok(terms)
    }

    async fn terms_near(&self, fuzzy: &Fuzzy, counters: &Counters) -> Result<Vec<(String, u64)>> {
        let is_near = |term: &[u8]| fuzzy.edits(term).is_some();
        match self {
            Self::Stored(reader) => Segment::open(reader, counters).await?.terms(&fuzzy.prefix, is_near).await,
            Self::Unindexed(rows) => Ok(rows.terms(is_near).map(|(term, rows)| (term.into(), rows)).collect()),
        }
    }
}
