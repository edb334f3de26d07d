//! Cuts a scan into splits. The driver searches the indexes and prunes by the manifest's bounds, but opens no data file.

use std::sync::Arc;

use pilum_core::store::{Counters, Uri};
use pilum_core::{Result, RowRanges};
use pilum_table::{Fragment, SplitRows, Table};

use super::balanced;
use crate::Scanner;
use crate::scan::{Addresses, Possible};
use crate::snapshot::OpenSnapshot;

/// The cost of opening a file, counted as bytes read.
const OPEN_BYTES: u64 = 64 << 10;
/// The cost of seeking to a run of rows in a file that Pilum wrote.
const WRITTEN_RUN_BYTES: u64 = 16 << 10;
/// The same cost in another writer's file.
const ADOPTED_RUN_BYTES: u64 = 1 << 20;
/// A fragment is cut only into parts of at least this many bytes.
const LEAST_PART_BYTES: u64 = 8 << 20;
/// With more runs than this, a split names all rows between the first and the last, and so stays small.
const MOST_RUNS: usize = 16 << 10;

/// How many splits to make.
#[derive(Debug, Clone, Copy)]
pub struct SplitSizes {
    /// How many tasks there should be, if the rows can be shared so finely.
    pub count: u64,
    /// There are fewer if each would otherwise read less than about this many bytes.
    pub least_bytes: u64,
    /// There are more if each would otherwise read more than about this many bytes.
    pub most_bytes: u64,
}

/// The rows of one task.
#[derive(Debug, Clone)]
pub struct Split {
    /// What [`Split::scan`] takes.
    pub bytes: Vec<u8>,
    /// How many rows it gives, if that is known.
    pub rows: Option<u64>,
}

impl Split {
    /// The splits of `scanner`, in dataset order. They have all its rows, and there are none if no row can pass.
    ///
    /// The scanner must have no order, search, limit, offset or row ranges.
    pub async fn plan(scanner: &Scanner, sizes: SplitSizes) -> Result<Vec<Self>> {
        let possible = Vec::from_iter(scanner.scan.possible_rows().await?.into_iter().map(with_few_runs));
        let total: u64 = possible.iter().map(cost).sum();
        let worthwhile = sizes.count.min(total / sizes.least_bytes.max(1));
        let count = worthwhile.max(total.div_ceil(sizes.most_bytes.max(1))).max(1);

        let part_bytes = (total / count).max(LEAST_PART_BYTES);
        let parts = possible.into_iter().flat_map(|whole| cut(whole, part_bytes));
        let runs = balanced(parts.map(|part| (part.clone(), cost(&part))).collect(), count);
        runs.into_iter().map(|parts| Self::new(parts, &scanner.scan.snapshot)).collect()
    }

    fn new(parts: Vec<Possible>, snapshot: &OpenSnapshot) -> Result<Self> {
        let is_exact = parts.iter().all(|part| part.is_exact);
        let mut rows = Addresses::new();
        for part in parts {
            match rows.last_mut() {
                Some((last, held)) if last.id == part.fragment.id => *held = &*held | &part.rows,
                _ => rows.push((part.fragment, part.rows)),
            }
        }
        let live = |(fragment, rows): &(Arc<Fragment>, RowRanges)| match rows.row_count() {
            count if count == fragment.rows => Some(fragment.live_rows()),
            count => fragment.deletions.is_empty().then_some(count),
        };
        let count = if is_exact { rows.iter().map(live).sum() } else { None };
        Ok(Self { bytes: SplitRows { rows, is_exact }.encode(snapshot)?, rows: count })
    }

    /// A scan of the live rows of a split of the dataset at `uri`, which reads no manifest and no index.
    ///
    /// It must be given the planned scanner's columns. It may need the filter too.
    pub async fn scan(uri: impl Into<Uri>, bytes: &[u8]) -> Result<(Scanner, SplitFilter)> {
        let table = Table::new(uri.into().locate()?);
        let (SplitRows { mut rows, is_exact }, stored) = SplitRows::decode(bytes, table.root()).await?;
        let snapshot = OpenSnapshot::new(table, stored)?;
        for (fragment, rows) in rows.iter_mut().filter(|(fragment, _)| !fragment.deletions.is_empty()) {
            *rows = &*rows & &snapshot.unless_removed(snapshot.files.live_rows(fragment, &Counters::default())).await?;
        }
        let mut scanner = Scanner::new(&snapshot);
        scanner.scan = scanner.scan.at(rows);
        Ok((scanner, if is_exact { SplitFilter::Settled } else { SplitFilter::Needed }))
    }
}

/// Whether the scan of a split must be given the planned scanner's filter.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SplitFilter {
    /// Some of its rows may fail it.
    Needed,
    /// All its rows pass.
    Settled,
}

fn with_few_runs(possible: Possible) -> Possible {
    if possible.rows.iter().nth(MOST_RUNS).is_none() {
        return possible;
    }
    Possible { rows: possible.rows.span().into(), is_exact: false, ..possible }
}

/// About how many bytes reading the rows takes.
fn cost(Possible { fragment, rows, .. }: &Possible) -> u64 {
    let share =
        |count: u64| (u128::from(fragment.size()) * u128::from(count) / u128::from(fragment.rows.max(1))) as u64;
    let run_bytes = if fragment.is_written() { WRITTEN_RUN_BYTES } else { ADOPTED_RUN_BYTES };
    let span = rows.span();
    let jumps = rows.iter().skip(1).count() as u64;

    let whole_span = share(span.end - span.start);
    let run_by_run = share(rows.row_count()) + jumps * run_bytes;
    OPEN_BYTES + whole_span.min(run_by_run)
}

/// `whole` in parts with equally many rows, each of about `part_bytes`.
fn cut(whole: Possible, part_bytes: u64) -> impl Iterator<Item = Possible> {
    let rows = whole.rows.row_count();
    let count = ((cost(&whole) + part_bytes / 2) / part_bytes).clamp(1, rows.max(1));
    (0..count).map(move |part| {
        let positions = RowRanges::from(rows * part / count..rows * (part + 1) / count);
        Possible { rows: whole.rows.at_positions(&positions), ..whole.clone() }
    })
}
