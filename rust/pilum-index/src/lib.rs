//! The index kinds.
//!
//! An index is a list of immutable segments. A segment is built from a stream of values, numbers them from 0, and
//! answers a [`Predicate`] with the numbers of those that pass. This crate knows nothing of SQL, of fragments, or of
//! where the values come from.
//!
//! A new kind is a folder that implements [`IndexKind`], and a line in [`KINDS`].
//!
//! This crate is a part of `pilum`, and may change in any release.

mod bitmap;
mod bloom;
mod btree;
mod ivf;
mod label_list;
mod long_keys;
mod merge;
mod ngram;
mod postings;
mod rows;
mod rtree;
mod segment;
pub mod sorted;
pub mod vector;
mod zone_map;
mod zones;

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use pilum_core::geo::BoxPredicate;
use pilum_core::store::Counters;
use pilum_core::value::{Key, KeyPredicate, KeyRange, KeyType, for_each_key};
use pilum_core::{Error, Predicate, Result, RowRanges};

pub use self::merge::MergeInput;
pub use self::segment::{SegmentReader, SegmentWriter, Written};

mod proto {
    include!(concat!(env!("OUT_DIR"), "/pilum.index.rs"));
}

/// Every kind of index.
pub static KINDS: &[&dyn IndexKind] = &[
    &btree::Btree,
    &bitmap::Bitmap,
    &bloom::BloomFilter,
    &zone_map::ZoneMap,
    &label_list::LabelList,
    &ngram::Ngram,
    &rtree::Rtree,
    &ivf::Ivf { quantized: true },
    &ivf::Ivf { quantized: false },
];

/// The kind with this name, in any letter case.
pub fn kind(name: &str) -> Option<&'static dyn IndexKind> {
    KINDS.iter().copied().find(|kind| kind.name().eq_ignore_ascii_case(name))
}

/// The values that a segment is built from, in row order and of one plain type.
pub type Values = BoxStream<'static, Result<ArrayRef>>;

/// What a segment is built from.
pub struct SegmentInput {
    /// Starts a pass over the values.
    pub values: Box<dyn Fn() -> Values + Send + Sync>,
    /// For a [sorted](IndexKind::sorted) kind, the columns to store beside the keys. If there are any, each of the values
    /// is a struct of the key, which is never null, and then those.
    pub stored: Fields,
    /// How many values there are.
    pub rows: u64,
    /// The settings of the index.
    pub parameters: BTreeMap<String, String>,
}

/// How one kind of index is built and searched.
pub trait IndexKind: Sync {
    /// The name that users and manifests call it by.
    fn name(&self) -> &'static str;

    /// The version of its segments' layout. An index of a later version is passed over.
    fn version(&self) -> u32 {
        1
    }

    /// Whether it can index values of this plain type.
    fn fits(&self, data_type: &DataType) -> bool {
        KeyType::of(data_type).is_some()
    }

    /// Checks the settings of a new index, and fills in those that were left out.
    fn validate_parameters(&self, parameters: &mut BTreeMap<String, String>) -> Result<()> {
        parameters.keys().next().map_or(Ok(()), |name| Err(Error::invalid(format!("{} takes no {name}", self.name()))))
    }

    /// How a segment of `rows` rows would serve `predicate`, or `None` if it cannot. This does no I/O.
    fn parse(&self, predicate: &Predicate, rows: u64) -> Option<Capability>;

    /// Writes a segment, within the process's memory limit.
    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>>;

    /// Writes one segment with the kept rows of `inputs`, by streaming from those alone.
    ///
    /// Returns `None`, having written nothing, if the segment must be built from the values instead.
    fn merge(&self, _inputs: Vec<MergeInput>, _out: SegmentWriter) -> BoxFuture<'static, Result<Option<Written>>> {
        Box::pin(std::future::ready(Ok(None)))
    }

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

    /// Whether a search of `segment` finds `row`, which has the one `value`.
    fn finds<'a>(&'a self, segment: &'a SegmentReader, value: &'a ArrayRef, row: u64) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let Some(predicate) = self.probe_predicate(value)? else { return Ok(true) };
            let search = Search { segment, predicate: &predicate, counters: &Counters::default() };
            Ok(self.search(search).await?.rows().contains(row))
        })
    }

    /// The rows that pass a predicate that [`Self::parse`] accepts.
    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>>;

    /// How it walks its keys in order, if it does. Only such a kind can be on several columns, or store their values.
    fn sorted(&self) -> Option<&dyn sorted::SortedSearch> {
        None
    }

    /// How it finds nearest vectors, if it does.
    fn vectors(&self) -> Option<&dyn vector::VectorSearch> {
        None
    }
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
    fn keys(self) -> Result<&'a KeyPredicate> {
        self.predicate.keys().ok_or_else(not_served)
    }

    fn boxes(self) -> Result<&'a BoxPredicate> {
        self.predicate.boxes().filter(|boxes| boxes.is_positive()).ok_or_else(not_served)
    }
}

fn not_served() -> Error {
    Error::invalid("this kind of index does not serve this predicate")
}
