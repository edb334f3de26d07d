//! Takes the probes of a batch of queries through their partitions. The threads divide the partitions among them, so
//! that each is brought into a processor's cache once for all the queries that visit it.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pilum_core::{Result, pool};

use super::probe::{Probe, Scratch};
use super::search::{Fetched, Group};
use crate::vector::{Effort, Shortlist};

/// Fewer rows than this take less time to compare than other threads take to wake.
const SHARED_ROWS: usize = 16 << 10;

/// A probe for each query.
#[derive(Clone)]
pub(super) struct Batch(Arc<[Mutex<Probe>]>);

/// A probe's visit to one page. They sort in the order to make them.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PageVisit {
    /// Each probe's nearest partition comes first, since its rows rule out most others.
    is_later: bool,
    /// The page's position among those that were fetched.
    page: usize,
    probe: usize,
    /// The position of the page's partition among those of the probe.
    position: usize,
}

impl Batch {
    pub async fn new(group: Arc<Group>, queries: &[Vec<f32>], effort: Effort) -> Self {
        let start = move |query| Mutex::new(Probe::new(group.clone(), query, effort));
        Self(pool::map(queries.to_vec(), start).await.into())
    }

    fn probe(&self, number: usize) -> MutexGuard<'_, Probe> {
        self.0[number].lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn probes(&self) -> impl Iterator<Item = MutexGuard<'_, Probe>> {
        (0..self.0.len()).map(|number| self.probe(number))
    }

    /// The partitions that any probe wants in this round, in order.
    pub fn wanted(&self) -> Vec<usize> {
        let mut wanted = Vec::new();
        for probe in self.probes() {
            wanted.extend(probe.wanted().map(|(_, partition)| partition));
        }
        wanted.sort_unstable();
        wanted.dedup();
        wanted
    }

    /// Takes each probe through those of `pages` that it wants. They are in the order of their partitions.
    pub async fn scan(&self, pages: Vec<Fetched>) -> Result<()> {
        let visits = self.visits(&pages);
        let rows: usize = visits.iter().map(|visit| pages[visit.page].page.rows.len()).sum();
        let threads = if rows < SHARED_ROWS { 1 } else { pool::threads().min(self.0.len()) };

        // In its turn, a thread makes the visits to one page.
        let mut turns: Vec<Range<usize>> = Vec::new();
        for same in visits.chunk_by(|a, b| a.page == b.page) {
            let start = turns.last().map_or(0, |turn| turn.end);
            turns.push(start..start + same.len());
        }

        let batch = self.clone();
        let next = AtomicUsize::new(0);
        let take_turns = move |()| {
            let mut scratch = Scratch::default();
            while let Some(turn) = turns.get(next.fetch_add(1, Ordering::Relaxed)) {
                for visit in &visits[turn.clone()] {
                    let fetched = &pages[visit.page];
                    let scanned = batch.probe(visit.probe).scan_page(visit.position, fetched, &mut scratch);
                    scanned.ok_or_else(|| fetched.segment.reader.damaged())?;
                }
            }
            Ok(())
        };
        pool::map(vec![(); threads], take_turns).await.into_iter().collect()
    }

    /// The visits to `pages`, in the order to make them.
    fn visits(&self, pages: &[Fetched]) -> Vec<PageVisit> {
        let mut visits = Vec::new();
        for (number, probe) in self.probes().enumerate() {
            for (position, partition) in probe.wanted() {
                let first = pages.partition_point(|fetched| fetched.partition < partition);
                let own = (first..pages.len()).take_while(|&page| pages[page].partition == partition);
                visits.extend(own.map(|page| PageVisit { is_later: position > 0, page, probe: number, position }));
            }
        }
        // A single probe shares nothing, and rules out the most rows by going nearest first.
        if self.0.len() > 1 {
            visits.sort_unstable();
        }
        visits
    }

    /// Ends a round.
    pub fn advance(&self) {
        self.probes().for_each(|mut probe| probe.advance());
    }

    pub fn into_shortlists(self) -> Vec<Shortlist> {
        self.probes().map(|mut probe| probe.take_shortlist()).collect()
    }
}
