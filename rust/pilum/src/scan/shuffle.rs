//! Rows in a random order that a seed decides. The order is computed, and never held.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use pilum_core::{Error, Result, RowRanges, memory, pool};
use pilum_planner::Filter;
use twox_hash::XxHash3_64;

use super::plan::Input;
use super::take::reordered;
use super::{Addresses, BatchStream, Plan, Scan, matches};

/// Several batches are read together, so that rows which share a page cost one read of it. Such a *window* has up to
/// this many rows.
const WINDOW_ROWS: u64 = 64 << 10;
/// This many windows are read ahead. Each takes about this share of the memory limit at most, as it is stored.
const WINDOWS_AHEAD: usize = 2;
const WINDOW_SHARE: u64 = 32;

/// Says in which order [`Scanner::shuffled`](crate::Scanner::shuffled) gives rows, and which share of them.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Shuffle {
    seed: u64,
    epoch: u64,
    shard: u64,
    num_shards: u64,
}

impl Shuffle {
    /// All rows, in the order of this seed's first epoch.
    pub fn new(seed: u64) -> Self {
        Self { seed, epoch: 0, shard: 0, num_shards: 1 }
    }

    /// Each epoch has an order of its own.
    pub fn epoch(self, epoch: u64) -> Self {
        Self { epoch, ..self }
    }

    /// Gives only one of `num_shards` equal parts of that order, counted from 0.
    pub fn shard(self, shard: u64, num_shards: u64) -> Self {
        Self { shard, num_shards, ..self }
    }
}

/// A permutation of the numbers below some count: a Feistel network, which is applied again until it lands below that.
struct Permutation {
    count: u64,
    half_bits: u32,
    key: u64,
}

impl Permutation {
    const ROUNDS: u64 = 8;
    /// With smaller halves, some orders of a few rows would be much likelier than others.
    const LEAST_HALF_BITS: u32 = 4;

    fn new(count: u64, seed: u64, epoch: u64) -> Self {
        let half_bits = (u64::BITS - count.leading_zeros()).div_ceil(2).max(Self::LEAST_HALF_BITS);
        Self { count, half_bits, key: XxHash3_64::oneshot_with_seed(seed, &epoch.to_le_bytes()) }
    }

    fn at(&self, mut number: u64) -> u64 {
        let mask = (1 << self.half_bits) - 1;
        loop {
            let (mut left, mut right) = (number >> self.half_bits, number & mask);
            for round in 0..Self::ROUNDS {
                let mixed = XxHash3_64::oneshot(&(self.key ^ (round << 32 | right)).to_le_bytes());
                (left, right) = (right, left ^ (mixed & mask));
            }
            number = left << self.half_bits | right;
            if number < self.count {
                return number;
            }
        }
    }
}

/// `count` different positions among `rows`, in random order.
pub(crate) fn sample(rows: u64, count: usize, seed: Option<u64>) -> Result<Vec<u64>> {
    if count as u64 > rows {
        return Err(Error::invalid(format!("cannot sample {count} rows: there are {rows}")));
    }
    // Asked of the system each time, so that forked processes do not all draw the same rows.
    let fresh = || rand::Rng::random(&mut <rand::rngs::StdRng as rand::SeedableRng>::from_os_rng());
    let order = Permutation::new(rows, seed.unwrap_or_else(fresh), 0);
    Ok((0..count as u64).map(|number| order.at(number)).collect())
}

/// The rows that pass a filter. A row's *position* counts those before it.
struct Passing {
    plan: Arc<Plan>,
    rows: Addresses,
    /// The position after the last row of each fragment.
    ends: Vec<u64>,
}

pub(super) async fn stream(scan: &Scan, shuffle: Shuffle, batch_size: usize) -> Result<BatchStream> {
    let Shuffle { seed, epoch, shard, num_shards } = shuffle;
    if shard >= num_shards {
        return Err(Error::invalid(format!("shard must be below num_shards, but {shard} is not below {num_shards}")));
    }
    if batch_size == 0 {
        return Err(Error::invalid("batch_size must be at least 1"));
    }
    let passing = Arc::new(Passing::find(scan).await?);
    let count = passing.ends.last().copied().unwrap_or(0);
    let order = Arc::new(Permutation::new(count, seed, epoch));

    let edge = |shard: u64| (u128::from(count) * u128::from(shard) / u128::from(num_shards)) as u64;
    let end = edge(shard + 1);
    let window_rows = passing.window_rows(batch_size as u64);
    let read = move |start: u64| {
        let (passing, order) = (passing.clone(), order.clone());
        pool::spawn(async move {
            let positions =
                Vec::from_iter((start..end.min(start.saturating_add(window_rows))).map(|number| order.at(number)));
            passing.read(&positions, batch_size).await
        })
    };
    let windows = stream::iter((edge(shard)..end).step_by(window_rows as usize)).map(read).buffered(WINDOWS_AHEAD);
    Ok(windows.try_flatten().boxed())
}

impl Passing {
    async fn find(scan: &Scan) -> Result<Self> {
        let plan = Arc::new(Plan::unsearched(scan).await?);
        let no_columns = Arc::new(super::Output::plain(scan.snapshot.schema.fields(), &[], false));
        let filtering = plan.part(plan.filter.clone(), no_columns).search().await?;
        let rows = scan.snapshot.unless_removed(matches::find(&filtering)).await?;
        let add = |end: &mut u64, (_, rows): &(_, RowRanges)| {
            *end += rows.row_count();
            Some(*end)
        };
        Ok(Self { ends: rows.iter().scan(0, add).collect(), plan, rows })
    }

    /// How many rows to read together. It is always a whole number of batches.
    fn window_rows(&self, batch_size: u64) -> u64 {
        let row_bytes = self.rows.iter().map(|(fragment, _)| fragment.size() / fragment.rows.max(1)).max();
        let affordable = memory::limit() as u64 / WINDOW_SHARE / row_bytes.unwrap_or(0).max(1);
        (affordable.min(WINDOW_ROWS) / batch_size).max(1) * batch_size
    }

    /// The rows at `positions`, in that order.
    async fn read(&self, positions: &[u64], batch_size: usize) -> Result<BatchStream> {
        let mut sorted = positions.to_vec();
        sorted.sort_unstable();

        // Each turn takes the positions that lie in one fragment.
        let mut addresses = Addresses::new();
        let mut rest = &sorted[..];
        while let Some(&first) = rest.first() {
            let slot = self.ends.partition_point(|&end| end <= first);
            let (fragment, rows) = &self.rows[slot];
            let end = self.ends[slot];
            let start = end - rows.row_count();

            let count = rest.partition_point(|&position| position < end);
            let here = rest.split_off(..count).unwrap_or_default().iter().map(|position| position - start);
            addresses.push((fragment.clone(), rows.at_positions(&here.map(|at| at..at + 1).collect())));
        }

        let part =
            Plan { input: Input::at(addresses), ..self.plan.part(Filter::Constant(true), self.plan.output.clone()) };
        let batches = reordered(&Arc::new(part), sorted, positions).await?.into_iter().flat_map(move |whole| {
            let rows = whole.num_rows();
            (0..rows).step_by(batch_size).map(move |start| Ok(whole.slice(start, batch_size.min(rows - start))))
        });
        Ok(stream::iter(batches).boxed())
    }
}

#[test]
fn a_permutation_has_each_number_once_and_favours_no_order() {
    for count in [1, 2, 255, 256, 257, 5_000] {
        let mut numbers = sample(count, count as usize, Some(count)).unwrap();
        numbers.sort_unstable();
        assert_eq!(numbers, Vec::from_iter(0..count));
    }
    let mut times = std::collections::HashMap::<_, u32>::new();
    (0..1_200).for_each(|seed| *times.entry(sample(3, 3, Some(seed)).unwrap()).or_default() += 1);
    assert!(times.len() == 6 && times.values().all(|times| (150..250).contains(times)), "{times:?}");
}
