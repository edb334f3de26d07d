//! Finds the best rows for a sum of scorers, by block-max MaxScore.
//!
//! It goes through a span in windows. In each, the scorers with the lowest bounds cannot lift a row among the best by
//! themselves. So only the others, the *essential* ones, propose rows, and a window with none is passed over.
//! They score a *stretch* of rows at a time, one scorer after another.

use std::ops::Range;

use pilum_core::{Budget, Result};

use super::scorers::Boxed;
use super::tally::Tally;
use crate::top::Top;

/// A shorter window would cost more in bounds than it saves.
const LEAST_WINDOW: u32 = 2048;

/// The rows that a search may return.
pub trait Allowed {
    /// The first run of them from `row` on, if there is one.
    fn run_from(&self, row: u64) -> Option<Range<u64>>;

    /// Sets `words` to a bit for each row from the allowed row `first` on. Returns the row from which on those bits may
    /// be wrong, which is after `first`.
    fn fill_mask(&self, first: u64, words: &mut [u64]) -> u64;
}

struct Addend<'a> {
    scorer: Boxed<'a>,
    /// In the window: its own bound, and the sum of those up to and with its own.
    bound: f64,
    bound_so_far: f64,
    /// The row that it is at, once it has been sought.
    row: Option<u32>,
}

impl Addend<'_> {
    #[inline]
    fn seek(&mut self, target: u32) -> u32 {
        match self.row {
            Some(row) if row >= target => row,
            _ => *self.row.insert(self.scorer.seek(target)),
        }
    }
}

pub(super) struct MaxScore<'a> {
    addends: Vec<Addend<'a>>,
    /// The position of the first essential one.
    essential: usize,
    span: Range<u64>,
    allowed: &'a dyn Allowed,
    /// The last run that it gave, counted from the start of the span.
    run: Range<u32>,
    tally: &'a mut Tally,
}

impl<'a> MaxScore<'a> {
    pub fn new(scorers: Vec<Boxed<'a>>, span: Range<u64>, allowed: &'a dyn Allowed, tally: &'a mut Tally) -> Self {
        let addends = scorers.into_iter().map(|scorer| Addend { scorer, bound: 0.0, bound_so_far: 0.0, row: None });
        Self { addends: addends.collect(), essential: 0, span, allowed, run: 0..0, tally }
    }

    /// Offers `best` every row that could get in, by its negated score.
    pub fn run(mut self, best: &mut Top, budget: &Budget) -> Result<()> {
        let len = (self.span.end - self.span.start) as u32;
        let mut start = self.allowed_from(0).start;
        while start < len && !self.addends.is_empty() {
            budget.admit(0)?;
            let proposing = self.addends.get(self.essential..).filter(|rest| !rest.is_empty()).unwrap_or(&self.addends);
            let block_end = proposing.iter().map(|addend| addend.scorer.block_end(start)).min().unwrap_or(len);
            let window = start..block_end.max(start.saturating_add(LEAST_WINDOW)).min(len);

            self.order_by_bounds(&window);
            self.search(&window, best);
            start = self.allowed_from(window.end).start;
        }
        Ok(())
    }

    /// The first run of allowed rows from `row` on, which is never less than before. Past the last, it is empty.
    fn allowed_from(&mut self, row: u32) -> Range<u32> {
        if row >= self.run.end {
            let run = self.allowed.run_from(self.span.start + u64::from(row)).unwrap_or(u64::MAX..u64::MAX);
            self.run = self.in_span(run.start)..self.in_span(run.end);
        }
        self.run.start.max(row)..self.run.end
    }

    fn in_span(&self, row: u64) -> u32 {
        (row.min(self.span.end) - self.span.start) as u32
    }

    fn order_by_bounds(&mut self, window: &Range<u32>) {
        self.addends.iter_mut().for_each(|addend| addend.bound = addend.scorer.bound(window.clone()));
        self.addends.sort_by(|a, b| a.bound.total_cmp(&b.bound));
        let mut sum = 0.0;
        for addend in &mut self.addends {
            sum += addend.bound;
            addend.bound_so_far = sum;
        }
    }

    fn search(&mut self, window: &Range<u32>, best: &mut Top) {
        let mut next = window.start;
        while next < window.end {
            let bar = bar(best);
            self.essential = self.addends.partition_point(|addend| addend.bound_so_far <= bar);
            let first = self.addends[self.essential..].iter_mut().map(|addend| addend.seek(next)).min();
            let Some(first) = first.filter(|&row| row < window.end) else { return };

            let run = self.allowed_from(first);
            next = run.start;
            if run.start < window.end {
                let stretch = self.start_stretch(run, window.end);
                next = stretch.end;
                self.score_stretch(stretch, best);
            }
        }
    }

    /// A stretch that starts with the allowed `run`, and ends by `end`. The tally is told which of its rows are allowed.
    fn start_stretch(&mut self, run: Range<u32>, end: u32) -> Range<u32> {
        let end = end.min(run.start.saturating_add(Tally::ROWS));
        if run.end >= end {
            self.tally.start(|allowed| allowed.fill(u64::MAX));
            return run.start..end;
        }
        let first = self.span.start + u64::from(run.start);
        let known_end = self.tally.start(|allowed| self.allowed.fill_mask(first, allowed));
        run.start..end.min(self.in_span(known_end))
    }

    fn score_stretch(&mut self, rows: Range<u32>, best: &mut Top) {
        let (lesser, essential) = self.addends.split_at_mut(self.essential);
        for addend in essential.iter_mut().filter(|addend| addend.row < Some(rows.end)) {
            addend.row = Some(addend.scorer.score_all(rows.clone(), self.tally));
        }

        let mut to_pass = bar(best);
        self.tally.drain(rows.len(), |offset, score| {
            let row = rows.start + offset;
            if let Some(score) = complete(lesser, row, score, to_pass) {
                best.offer(-(score as f32), self.span.start + u64::from(row));
                to_pass = bar(best);
            }
        });
    }
}

/// The score that a row must pass. Rows come in order, and of two that score alike the earlier wins.
fn bar(best: &Top) -> f64 {
    best.worst().map_or(f64::NEG_INFINITY, |negated| -f64::from(negated))
}

/// Adds the `lesser` scorers to the `score` of the essential ones, for as long as the sum can pass `bar`.
#[inline]
fn complete(lesser: &mut [Addend], row: u32, mut score: f64, bar: f64) -> Option<f64> {
    for addend in lesser.iter_mut().rev() {
        if score + addend.bound_so_far <= bar {
            return None;
        }
        if addend.seek(row) == row {
            score += addend.scorer.score();
        }
    }
    (score > bar).then_some(score)
}
