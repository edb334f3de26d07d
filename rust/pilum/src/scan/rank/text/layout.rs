//! Where the postings of each fragment are: in a segment, or in memory if none covers it.

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use futures::{StreamExt, TryStreamExt};
use pilum_core::{Error, Result, memory};
use pilum_index::text::{Analyzer, Clause, Corpus, Part, Settings, Span, TermFilter, Unindexed};

use crate::scan::plan::Input;
use crate::scan::rank::Search;
use crate::scan::rank::places::AllRows;
use crate::scan::{Addresses, row_count};
use crate::snapshot::OpenIndex;

/// Unindexed rows are inverted whole, once for a snapshot, if they and their postings are within these limits. Otherwise
/// each search reads them, and keeps only its own terms.
const KEPT_ROWS: u64 = 256 << 10;
const KEPT_BYTES: usize = 64 << 20;

/// What the searches of one text index in one snapshot share.
pub(crate) struct TextCache {
    settings: Settings,
    analyzer: OnceLock<Arc<Analyzer>>,
    layout: OnceLock<Arc<Layout>>,
}

impl TextCache {
    pub fn new(settings: Settings) -> Self {
        Self { settings, analyzer: OnceLock::new(), layout: OnceLock::new() }
    }

    pub(super) fn analyzer(&self) -> &Arc<Analyzer> {
        self.analyzer.get_or_init(|| Arc::new(Analyzer::new(self.settings.clone())))
    }

    /// The layout of `index`, whose cache this is. If it is `ignored`, no row counts as indexed.
    pub(super) fn layout(&self, index: &OpenIndex, column: usize, rows: &AllRows, ignored: bool) -> Arc<Layout> {
        let new = || Arc::new(Layout::new(index, column, self.analyzer().clone(), rows, ignored));
        if ignored { new() } else { self.layout.get_or_init(new).clone() }
    }
}

pub(super) struct Layout {
    column: usize,
    analyzer: Arc<Analyzer>,
    /// The segments that hold any live fragment.
    pub segments: Vec<Part>,
    /// Part 0 is the unindexed rows, if there are any. The segments follow.
    spans: Vec<Span>,
    /// All rows of the fragments that no segment covers. Deleted ones count in the statistics, as they do in a segment.
    pub unindexed: Addresses,
    /// `Some(None)` once the unindexed rows are known to be too many to keep.
    corpus: OnceLock<Option<Arc<Corpus>>>,
}

impl Layout {
    fn new(index: &OpenIndex, column: usize, analyzer: Arc<Analyzer>, rows: &AllRows, ignored: bool) -> Self {
        let locate = |fragment: &pilum_table::Fragment| {
            fragment.rows_in(index.stored.id).and_then(|rows| index.stored.locate(rows)).filter(|_| !ignored)
        };
        let has_unindexed = rows.candidates.fragments().any(|fragment| locate(fragment).is_none());

        let first_stored_part = usize::from(has_unindexed);
        let mut segments = Vec::new();
        let mut part_of = HashMap::new();
        let mut spans: Vec<Span> = Vec::new();
        let mut unindexed = Addresses::new();
        let mut unindexed_rows = 0;
        for (fragment, &start) in rows.candidates.fragments().zip(rows.starts.iter()) {
            let (part, first) = match locate(fragment) {
                Some((segment, held)) => {
                    let part = *part_of.entry(segment).or_insert_with(|| {
                        segments.push(Part::Stored(index.readers[segment].clone()));
                        first_stored_part + segments.len() - 1
                    });
                    (part, held.start)
                }
                None => {
                    unindexed.push((fragment.clone(), (0..fragment.rows).into()));
                    unindexed_rows += fragment.rows;
                    (0, unindexed_rows - fragment.rows)
                }
            };

            // A fragment extends the last span if its rows follow on in the same part.
            let end = start + fragment.rows;
            match spans.last_mut() {
                Some(last) if last.part == part && u64::from(last.first) + start - last.rows.start == first => {
                    last.rows.end = end;
                }
                _ => spans.push(Span { rows: start..end, part, first: first as u32 }),
            }
        }
        Self { column, analyzer, segments, spans, unindexed, corpus: OnceLock::new() }
    }

    /// The corpus for a search by `clause`, in which this is the column `number`.
    pub async fn corpus(&self, search: &Search, clause: &Clause, number: usize) -> Result<Arc<Corpus>> {
        let kept = match self.corpus.get() {
            Some(kept) => kept,
            None => {
                let is_small = row_count(&self.unindexed) <= KEPT_ROWS;
                let whole = if is_small { self.read(search, None, KEPT_BYTES).await? } else { None };
                self.corpus.get_or_init(|| whole)
            }
        };
        if let Some(corpus) = kept {
            return Ok(corpus.clone());
        }
        let most_bytes = search.plan.budget().bytes().unwrap_or(memory::limit());
        self.read(search, Some(clause.term_filter(number)), most_bytes).await?.ok_or_else(|| {
            Error::invalid("too many rows are not indexed to search them within the memory limit; run optimize_indices")
        })
    }

    /// The corpus with the `wanted` terms of the unindexed rows, unless those take more than `most_bytes`.
    async fn read(
        &self,
        search: &Search,
        wanted: Option<TermFilter>,
        most_bytes: usize,
    ) -> Result<Option<Arc<Corpus>>> {
        let mut parts = self.segments.clone();
        if !self.unindexed.is_empty() {
            let plan = Arc::new(search.reading(self.column, Input::at(self.unindexed.clone())));
            let values = plan.stream().map_ok(|batch| batch.column(0).clone()).boxed();
            let Some(rows) = Box::pin(Unindexed::invert(values, &self.analyzer, wanted, most_bytes)).await? else {
                return Ok(None);
            };
            parts.insert(0, Part::Unindexed(Arc::new(rows)));
        }
        Ok(Some(Arc::new(Corpus::new(parts, self.spans.clone()))))
    }
}
