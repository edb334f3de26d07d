//! What a kind can do if it finds the rows that pass a predicate.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use futures::future::BoxFuture;
use pilum_core::geo::BoxPredicate;
use pilum_core::store::Counters;
use pilum_core::value::{Key, KeyPredicate, KeyRange, for_each_key};
use pilum_core::{Error, Predicate, Result, RowRanges};

use crate::SegmentReader;

/// Searches a segment for the rows that pass a predicate.
pub trait FilterSearch: Sync {
    /// Whether an index with these parameters serves any predicate.
    fn is_usable(&self, _parameters: &BTreeMap<String, String>) -> bool {
        true
    }

    /// How a segment of `rows` rows would serve `predicate`, or `None` if it cannot. This does no I/O.
    fn parse(&self, predicate: &Predicate, rows: u64) -> Option<Capability>;

    /// How many rows a search would give, for a predicate that [`Self::parse`] accepts.
    ///
    /// By default it searches, which suits a kind whose search is cheap however many rows match.
    fn estimate<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Estimate>> {
        Box::pin(async move { self.search(search).await.map(Estimate::found) })
    }

    /// A predicate that the one `value` passes, to check the index by; `None` if the index leaves that value out.
    fn probe_predicate(&self, value: &ArrayRef) -> Result<Option<Predicate>> {
        let mut key = None;
        for_each_key(value, |found| key = found.map(Key::from))?;
        Ok(Some(Predicate::Keys(KeyPredicate {
            null: key.is_none(),
            keys: key.map(KeyRange::point).into_iter().collect(),
        })))
    }

    /// The rows that pass a predicate that [`Self::parse`] accepts.
    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>>;
}

/// A question to one segment.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    /// The segment.
    pub segment: &'a SegmentReader,
    /// What the rows must pass.
    pub predicate: &'a Predicate,
    /// Where its reads are counted.
    pub counters: &'a Counters,
}

/// What is known of a search before any page is read.
#[derive(Debug, Clone, Copy)]
pub struct Capability {
    /// Whether the search gives [`Matches::Exact`].
    pub exact: bool,
    /// Whether its estimate is the exact number of rows that pass.
    pub counts: bool,
    /// The time that an estimate takes, in nanoseconds.
    pub estimate_ns: f64,
    /// The fewest rows that one match makes the search return.
    pub granule: u64,
}

/// What a segment expects of a search.
#[derive(Debug, Clone)]
pub struct Estimate {
    /// How many rows it returns.
    pub rows: u64,
    /// The time that it still takes, in nanoseconds.
    pub search_ns: f64,
    /// Its result, if estimating found that already.
    pub matches: Option<Matches>,
}

/// The result of a search.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Matches {
    /// Exactly the rows that pass.
    Exact(RowRanges),
    /// May hold rows that fail the predicate, so the caller checks them again.
    AtMost(RowRanges),
}

impl Matches {
    /// The rows that may pass.
    pub fn rows(&self) -> &RowRanges {
        let (Self::Exact(rows) | Self::AtMost(rows)) = self;
        rows
    }
}

impl Estimate {
    /// That of a search which is done already.
    pub fn found(matches: Matches) -> Self {
        Self { rows: matches.rows().row_count(), search_ns: 0.0, matches: Some(matches) }
    }
}

impl<'a> Search<'a> {
    pub(crate) fn keys(self) -> Result<&'a KeyPredicate> {
        self.predicate.keys().ok_or_else(not_served)
    }

    pub(crate) fn boxes(self) -> Result<&'a BoxPredicate> {
        self.predicate.boxes().filter(|boxes| boxes.is_positive()).ok_or_else(not_served)
    }
}

pub(crate) fn not_served() -> Error {
    Error::invalid("this kind of index does not serve this predicate")
}
