//! What reading costs, in nanoseconds of waiting. Reads spread over the pool's threads; index searches do not.
//!
//! The figures for numbers and text are those of the choice benchmark's cost rows.

use pilum_core::value::KeyType;
use pilum_core::{FieldTree, Predicate, pool};

use crate::Leaf;

/// A scan checks a row group at a time.
pub(crate) const LEAST_SCANNED: u64 = 128 << 10;

/// The cost of reading what one leaf tests.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReadCost {
    /// To decode and test one of many consecutive values.
    row_ns: f64,
    /// To fetch one value from a page of its own.
    page_ns: f64,
}

impl ReadCost {
    /// `adopted` is the share of the rows that are in other writers' files, where numbers are compressed too.
    pub fn of(leaf: &Leaf, fields: &FieldTree, adopted: f64) -> Self {
        let (row_ns, page_ns) = match KeyType::of(fields[leaf.columns()[0]].plain.data_type()) {
            Some(KeyType::Bytes) if leaf.predicate.boxes().is_some() => (150.0, 13_000.0),
            _ if leaf.path().is_some() => (250.0, 13_000.0),
            _ if matches!(leaf.predicate, Predicate::Labels(_) | Predicate::Substrings(_)) => (130.0, 13_000.0),
            Some(KeyType::Bytes | KeyType::Wide) => (100.0, 13_000.0),
            _ => (7.0 + 10.0 * adopted, 5_000.0),
        };
        let share = leaf.columns().len() as f64 / pool::threads() as f64;
        Self { row_ns: row_ns * share, page_ns: page_ns * share }
    }

    /// To read `rows` consecutive rows.
    pub fn scan(self, rows: u64) -> f64 {
        if rows == 0 { 0.0 } else { self.page_ns + rows as f64 * self.row_ns }
    }

    /// To read `rows` rows that lie anywhere among `of`.
    pub fn scattered(self, rows: u64, of: u64) -> f64 {
        (rows as f64 * self.page_ns).min(self.scan(of))
    }
}

/// To judge the statistics of every page of `rows` rows.
pub(crate) fn sweep(rows: u64) -> f64 {
    20_000.0 + rows as f64 * 0.04
}
