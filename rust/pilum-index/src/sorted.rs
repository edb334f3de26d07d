//! What a kind can do if it keeps its entries in the order of their keys.

use arrow::array::ArrayRef;
use futures::future::BoxFuture;
use pilum_core::Result;
use pilum_core::value::Key;

use crate::Search;

/// Searches a segment whose entries are in key order. Null keys are not among those.
pub trait SortedSearch: Sync {
    /// The keys of some of the entries that pass.
    fn milestones<'a>(&self, search: Search<'a>, stride: Stride) -> BoxFuture<'a, Result<Milestones>>;

    /// The rows that may pass, with the stored columns at these positions.
    ///
    /// Returns `None` as soon as it has read more than `most_bytes`.
    fn stored_rows<'a>(
        &self,
        search: Search<'a>,
        columns: &'a [usize],
        most_bytes: usize,
    ) -> BoxFuture<'a, Result<Option<StoredRows>>>;
}

/// A walk over entries that stops at every so many.
#[derive(Debug, Clone, Copy)]
pub struct Stride {
    /// Whether it starts from the greatest key.
    pub descending: bool,
    /// The entries from one stop to the next. The first stop is at the last of the first so many.
    pub entries: u64,
    /// The most stops.
    pub stops: u64,
}

/// What a [`Stride`] found.
#[derive(Debug, Default)]
pub struct Milestones {
    /// The key at each stop, in no particular order. A long key is given by its start.
    pub keys: Vec<Key>,
    /// How many entries pass.
    pub entries: u64,
}

/// Some rows of a segment, with values that it stores of them.
#[derive(Debug)]
pub struct StoredRows {
    /// In increasing order.
    pub rows: Vec<u64>,
    /// For each column that was asked for, a value for each row. There are none if there is no row.
    pub columns: Vec<ArrayRef>,
}
