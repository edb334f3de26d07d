//! The index kinds.
//!
//! An index is a list of immutable segments. A segment is built from a stream of values, numbers them from 0, and
//! answers with those numbers: the ones that [pass a predicate](FilterSearch), or the ones that [rank](Ranks) best. This
//! crate knows nothing of SQL, of fragments, or of where the values come from.
//!
//! A new kind is a folder that implements [`IndexKind`], and a line in [`KINDS`].
//!
//! This crate is a part of `pilum`, and may change in any release.

mod bitmap;
mod bloom;
mod btree;
mod filter;
mod ivf;
mod label_list;
mod long_keys;
mod merge;
mod ngram;
mod pieces;
mod postings;
mod rows;
mod rtree;
mod segment;
pub mod sorted;
pub mod text;
pub mod top;
pub mod vector;
mod zone_map;
mod zones;

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Fields};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use pilum_core::store::Counters;
use pilum_core::value::KeyType;
use pilum_core::{Error, Result};

use self::filter::not_served;
pub use self::filter::{Capability, Estimate, FilterSearch, Matches, Search};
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
    &text::Inverted,
    &rtree::Rtree,
    &ivf::Ivf::Scalar,
    &ivf::Ivf::Rabitq,
    &ivf::Ivf::Product,
    &ivf::Ivf::Flat,
];

/// The kind with this name, in any letter case.
pub fn kind(name: &str) -> Option<&'static dyn IndexKind> {
    let is_it = |other: &&str| other.eq_ignore_ascii_case(name);
    KINDS.iter().copied().find(|kind| is_it(&kind.name()) || kind.aliases().iter().any(is_it))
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
    /// The index's largest segment so far, from which a kind may take over what it learnt of the values.
    pub earlier: Option<SegmentReader>,
}

/// How one kind of index is built, and in which ways it can be searched.
pub trait IndexKind: Sync {
    /// The name that users and manifests call it by.
    fn name(&self) -> &'static str;

    /// Other names that users may call it by.
    fn aliases(&self) -> &'static [&'static str] {
        &[]
    }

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

    /// Writes a segment, within the process's memory limit.
    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>>;

    /// Writes one segment with the kept rows of `inputs`, by streaming from those alone.
    ///
    /// Returns `None`, having written nothing, if the segment must be built from the values instead.
    fn merge(&self, _inputs: Vec<MergeInput>, _out: SegmentWriter) -> BoxFuture<'static, Result<Option<Written>>> {
        Box::pin(std::future::ready(Ok(None)))
    }

    /// Whether a search of `segment` finds `row`, which has the one `value`.
    fn finds<'a>(&'a self, segment: &'a SegmentReader, value: &'a ArrayRef, row: u64) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let Some(filters) = self.filters() else { return Ok(true) };
            let Some(predicate) = filters.probe_predicate(value)? else { return Ok(true) };
            let search = Search { segment, predicate: &predicate, counters: &Counters::default() };
            Ok(filters.search(search).await?.rows().contains(row))
        })
    }

    /// How it finds the rows that pass a predicate, if it does.
    fn filters(&self) -> Option<&dyn FilterSearch> {
        None
    }

    /// How it walks its keys in order, if it does. Only such a kind can be on several columns, or store their values.
    fn sorted(&self) -> Option<&dyn sorted::SortedSearch> {
        None
    }

    /// What an index with these parameters ranks rows by, if it ranks them.
    fn ranks(&self, _parameters: &BTreeMap<String, String>) -> Option<Ranks> {
        None
    }
}

/// What an index ranks rows by.
#[derive(Clone)]
pub enum Ranks {
    /// The distance of their vectors from a query.
    Vectors(&'static dyn vector::VectorSearch, vector::Metric),
    /// How well their text matches a query.
    Text(text::Settings),
}
