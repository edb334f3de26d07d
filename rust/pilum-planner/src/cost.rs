//! What reading costs, in nanoseconds of waiting. Reads spread over the pool's threads; index searches do not.
//!
//! The figures for numbers and text are those of the choice benchmark's cost rows. Those for object stores are typical
//! of S3 within a region.

use pilum_core::value::KeyType;
use pilum_core::{FieldTree, Predicate, pool};

use crate::Leaf;

/// A scan checks a row group at a time.
pub(crate) const LEAST_SCANNED: u64 = 128 << 10;
/// To fetch one value from a page that Pilum wrote.
const WRITTEN_PAGE_NS: ByType = ByType { number: 5_000.0, other: 13_000.0 };
/// To fetch one value from another writer's page, which is far larger.
const ADOPTED_PAGE_NS: ByType = ByType { number: 140_000.0, other: 770_000.0 };
/// One request to an object store, of which 32 go at once.
const REQUEST_NS: f64 = 20e6;
const REQUESTS_AT_ONCE: f64 = 32.0;
/// To fetch one of many consecutive values, at about 200 MB a second.
const TRANSFER_NS: ByType = ByType { number: 20.0, other: 100.0 };

/// To take one row's values out of a covering index.
pub(crate) const STORED_ROW_NS: f64 = 60.0;

/// A cost that depends on whether the value is a number.
struct ByType {
    number: f64,
    other: f64,
}

/// Where a query's rows are.
#[derive(Debug, Clone, Copy, Default)]
pub struct Storage {
    /// The share of them that is in other writers' files, whose pages are large and whose numbers are compressed too.
    pub adopted: f64,
    /// The share that is on an object store.
    pub remote: f64,
    /// How many the dataset has.
    pub rows: u64,
    /// How many fragments those are in.
    pub fragments: u64,
}

impl Storage {
    /// From about this many rows on, reading a column of them one by one costs as much as reading all of it.
    pub fn scan_threshold(self) -> u64 {
        let read = ReadCost::new(Values::Numbers, 1, self);
        (read.scan(self.rows) / read.page_ns) as u64
    }
}

enum Values {
    Numbers,
    /// With the time to decode and test one.
    Other(f64),
}

/// The cost of reading what one leaf tests.
#[derive(Debug, Clone, Copy)]
pub(crate) struct ReadCost {
    /// To decode and test one of many consecutive values.
    row_ns: f64,
    /// To fetch one value from a page of its own.
    page_ns: f64,
}

impl ReadCost {
    pub fn of(leaf: &Leaf, fields: &FieldTree, storage: Storage) -> Self {
        let values = match KeyType::of(fields[leaf.columns()[0]].plain.data_type()) {
            _ if leaf.predicate.tokens().is_some() => Values::Other(1_000.0),
            Some(KeyType::Bytes) if leaf.predicate.boxes().is_some() => Values::Other(150.0),
            _ if leaf.path().is_some() => Values::Other(250.0),
            _ if matches!(leaf.predicate, Predicate::Labels(_) | Predicate::Substrings(_)) => Values::Other(130.0),
            Some(KeyType::Bytes | KeyType::Wide) => Values::Other(100.0),
            _ => Values::Numbers,
        };
        Self::new(values, leaf.columns().len(), storage)
    }

    /// That of a column which is only returned.
    pub fn of_column(column: usize, fields: &FieldTree, storage: Storage) -> Self {
        let is_number = fields[column].plain.data_type().primitive_width().is_some_and(|bytes| bytes <= 8);
        Self::new(if is_number { Values::Numbers } else { Values::Other(100.0) }, 1, storage)
    }

    fn new(values: Values, columns: usize, storage: Storage) -> Self {
        let Storage { adopted, remote, rows, fragments } = storage;
        let (row_ns, is_number) = match values {
            Values::Numbers => (7.0 + 10.0 * adopted, true),
            Values::Other(row_ns) => (row_ns, false),
        };
        let pick = |cost: ByType| if is_number { cost.number } else { cost.other };
        // No page has more rows than its file.
        let whole_file_ns = pick(WRITTEN_PAGE_NS) + row_ns * rows as f64 / fragments.max(1) as f64;
        let page_ns = (1.0 - adopted) * pick(WRITTEN_PAGE_NS) + adopted * pick(ADOPTED_PAGE_NS).min(whole_file_ns);

        // Decoding spreads over the threads, and waiting for a store does not.
        let (columns, threads) = (columns as f64, pool::threads() as f64);
        let page_ns = columns * (page_ns / threads + remote * REQUEST_NS / REQUESTS_AT_ONCE);
        let row_ns = columns * (row_ns / threads + remote * pick(TRANSFER_NS));
        // A scan starts on a page in each further file.
        let files_per_row = fragments.saturating_sub(1) as f64 / rows.max(1) as f64;
        Self { row_ns: row_ns + files_per_row * page_ns, page_ns }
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
