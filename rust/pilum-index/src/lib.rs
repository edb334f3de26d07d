//! The index kinds.
//!
//! An index is a list of immutable segments. A segment is built from a stream of values, numbers them from 0, and
//! answers a [`Predicate`] with the numbers of those that pass. This crate knows nothing of SQL, of fragments, or of
//! where the values come from.
//!
//! A new kind is a folder that implements [`IndexKind`], and a line in [`KINDS`].

mod bloom;
mod btree;
mod rows;
mod rtree;
mod segment;
mod sort;
mod zone_map;
mod zones;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use pilum_core::geo::BoxPredicate;
use pilum_core::store::Counters;
use pilum_core::value::{KeyPredicate, KeyType};
use pilum_core::{Error, Predicate, Result, RowRanges};

pub use self::segment::{Segment, SegmentWriter, Written};

mod proto {
    include!(concat!(env!("OUT_DIR"), "/pilum.index.rs"));
}

/// Every kind of index.
pub static KINDS: [&dyn IndexKind; 4] = [&btree::Btree, &bloom::BloomFilter, &zone_map::ZoneMap, &rtree::Rtree];

/// The kind with this name, in any letter case.
pub fn kind(name: &str) -> Option<&'static dyn IndexKind> {
    KINDS.into_iter().find(|kind| kind.name().eq_ignore_ascii_case(name))
}

/// The values that a segment is built from, in row order and of one plain type.
pub type Values = BoxStream<'static, Result<ArrayRef>>;

/// How one kind of index is built and searched.
pub trait IndexKind: Sync {
    /// The name that users and manifests call it by.
    fn name(&self) -> &'static str;

    /// Whether it can index values of this plain type.
    fn fits(&self, data_type: &DataType) -> bool {
        KeyType::of(data_type).is_some()
    }

    /// How a segment of `rows` rows would serve `predicate`, or `None` if it cannot. This does no I/O.
    fn parse(&self, predicate: &Predicate, rows: u64) -> Option<Capability>;

    /// Writes a segment over `rows` values, within the process's memory limit.
    fn build(&self, values: Values, rows: u64, out: SegmentWriter) -> BoxFuture<'static, Result<Written>>;

    /// How many rows a search would give, for a predicate that [`Self::parse`] accepts.
    ///
    /// By default it searches, which suits a kind whose search is cheap however many rows match.
    fn estimate<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Estimate>> {
        Box::pin(async move { self.search(search).await.map(Estimate::found) })
    }

    /// The rows that pass a predicate that [`Self::parse`] accepts.
    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>>;
}

/// A question to one segment.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    /// The segment.
    pub segment: &'a Segment,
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

impl Estimate {
    fn found(matches: Matches) -> Self {
        let (Matches::Exact(rows) | Matches::AtMost(rows)) = &matches;
        Self { rows: rows.row_count(), search_ns: 0.0, matches: Some(matches) }
    }
}

impl<'a> Search<'a> {
    fn keys(self) -> Result<&'a KeyPredicate> {
        self.predicate.keys().ok_or_else(|| Error::invalid("this kind of index serves only comparisons of scalars"))
    }

    fn boxes(self) -> Result<&'a BoxPredicate> {
        let positive = self.predicate.boxes().filter(|boxes| boxes.is_positive());
        positive.ok_or_else(|| Error::invalid("this kind of index serves only box predicates that are not negated"))
    }
}
