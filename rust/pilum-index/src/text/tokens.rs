//! How the index serves `contains_tokens`: a row that has a token has that token's term.

use std::collections::{BTreeMap, BTreeSet};

use arrow::array::ArrayRef;
use futures::future::{BoxFuture, try_join_all};
use pilum_core::store::Counters;
use pilum_core::{Predicate, Result};

use super::Inverted;
use super::analysis::{Settings, Texts};
use super::stored::{Cursor, END, Segment, next_in_all};
use crate::rows::Rows;
use crate::{Capability, Estimate, FilterSearch, Matches, Search, SegmentReader, not_served};

/// The times to look one term up, and to pass one of its postings.
const TERM_NS: f64 = 2_000.0;
const POSTING_NS: f64 = 3.0;
/// A check of one row looks up this many of its terms.
const CHECKED_TERMS: usize = 8;

impl FilterSearch for Inverted {
    fn is_usable(&self, parameters: &BTreeMap<String, String>) -> bool {
        Settings::of(parameters).is_ok_and(|settings| settings.has_filter_tokens())
    }

    fn parse(&self, predicate: &Predicate, _: u64) -> Option<Capability> {
        let tokens = predicate.tokens().filter(|tokens| !tokens.is_empty())?;
        Some(Capability { exact: false, counts: false, estimate_ns: tokens.len() as f64 * TERM_NS, granule: 1 })
    }

    fn estimate<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Estimate>> {
        Box::pin(async move {
            let segment = Segment::open(search.segment, search.counters).await?;
            let (terms, _) = terms_of(&segment, search.predicate)?;
            let entries = try_join_all(terms.iter().map(|term| segment.entry(term))).await?;
            let counts = || entries.iter().map(|entry| entry.as_ref().map_or(0, |entry| entry.rows));
            let rows = counts().fold(search.segment.rows(), u64::min);
            let search_ns = counts().map(|count| count as f64 * POSTING_NS).sum();
            Ok(Estimate { rows, search_ns, matches: None })
        })
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>> {
        Box::pin(async move {
            let segment = Segment::open(search.segment, search.counters).await?;
            let (terms, is_exact) = terms_of(&segment, search.predicate)?;
            let lists = try_join_all(terms.iter().map(|term| segment.list(term, false))).await?;
            let Some(mut lists) = lists.into_iter().collect::<Option<Vec<_>>>() else {
                return Ok(Matches::Exact(Default::default()));
            };
            lists.sort_by_key(|list| list.rows());
            let Some(rarest) = lists.first() else { return Ok(Matches::AtMost((0..search.segment.rows()).into())) };

            let mut rows = Rows::new(rarest.rows(), search.segment.rows());
            let mut cursors = Vec::from_iter(lists.iter().map(Cursor::new));
            let mut next = 0;
            while let row = next_in_all(&mut cursors, next, Cursor::seek)
                && row != END
            {
                if !rows.add(row.into()) {
                    return Err(search.segment.damaged());
                }
                next = row + 1;
            }
            Ok(if is_exact { Matches::Exact(rows.finish()) } else { Matches::AtMost(rows.finish()) })
        })
    }
}

/// The terms that every row which passes has, and whether every row that has them passes.
fn terms_of(segment: &Segment<'_>, predicate: &Predicate) -> Result<(Vec<String>, bool)> {
    let (tokens, analyzer) = (predicate.tokens().ok_or_else(not_served)?, segment.analyzer());
    let terms = Vec::from_iter(tokens.iter().filter_map(|token| analyzer.term(token)).map(String::from));
    let is_exact = terms.len() == tokens.len() && analyzer.settings().keeps_tokens_apart();
    Ok((terms, is_exact))
}

/// Whether `reader` has `row` under some of the terms of its one `value`.
pub(super) async fn holds(reader: &SegmentReader, value: &ArrayRef, row: u64, counters: &Counters) -> Result<bool> {
    let segment = Segment::open(reader, counters).await?;
    let mut terms = BTreeSet::new();
    for text in Texts::of(value)?.row(0).into_iter().flatten() {
        segment.analyzer().for_each_term(text, |_, term| _ = terms.insert(String::from(term)));
    }
    for term in terms.iter().take(CHECKED_TERMS) {
        let list = segment.list(term, false).await?;
        if list.is_none_or(|list| u64::from(Cursor::new(&list).seek(row as u32)) != row) {
            return Ok(false);
        }
    }
    Ok(true)
}
