//! Finds the best rows for a sum of scorers, by block-max MaxScore.
//!
//! It goes through a span in windows. In each, the scorers with the lowest bounds cannot lift a row among the best by
//! themselves. So only the others, the *essential* ones, propose rows, and a window with none is passed over.

use std::ops::Range;

use pilum_core::{Budget, Result};

use super::scorers::Boxed;
use crate::top::Top;

/// A shorter window would cost more in bounds than it saves.
const LEAST_WINDOW: u32 = 2048;

/// Gives the first row that may be returned from the one given on, if there is one.
pub(super) type NextAllowed<'a> = &'a dyn Fn(u64) -> Option<u64>;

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
    next_allowed: NextAllowed<'a>,
}

impl<'a> MaxScore<'a> {
    pub fn new(scorers: Vec<Boxed<'a>>, span: Range<u64>, next_allowed: NextAllowed<'a>) -> Self {
        let addends = scorers.into_iter().map(|scorer| Addend { scorer, bound: 0.0, bound_so_far: 0.0, row: None });
        Self { addends: addends.collect(), essential: 0, span, next_allowed }
    }

    /// Offers `best` every row that could get in, by its negated score.
    pub fn run(mut self, best: &mut Top, budget: &Budget) -> Result<()> {
        let len = (self.span.end - self.span.start) as u32;
        let mut start = self.allowed_from(0);
        while start < len && !self.addends.is_empty() {
            budget.admit(0)?;
            let proposing = self.addends.get(self.essential..).filter(|rest| !rest.is_empty()).unwrap_or(&self.addends);
            let block_end = proposing.iter().map(|addend| addend.scorer.block_end(start)).min().unwrap_or(len);
            let window = start..block_end.max(start.saturating_add(LEAST_WINDOW)).min(len);

            self.order_by_bounds(&window);
            self.search(&window, best);
            start = self.allowed_from(window.end);
        }
        Ok(())
    }

    fn allowed_from(&self, row: u32) -> u32 {
        let allowed = (self.next_allowed)(self.span.start + u64::from(row));
        (allowed.unwrap_or(u64::MAX).min(self.span.end) - self.span.start) as u32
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

    /// The score that a row must pass. Rows come in order, and of two that score alike the earlier wins.
    fn raise_bar(&mut self, best: &Top) -> f64 {
        let bar = best.worst().map_or(f64::NEG_INFINITY, |negated| -f64::from(negated));
        self.essential = self.addends.partition_point(|addend| addend.bound_so_far <= bar);
        bar
    }

    fn search(&mut self, window: &Range<u32>, best: &mut Top) {
        let (mut bar, mut next) = (self.raise_bar(best), window.start);
        while next < window.end {
            let (lesser, essential) = self.addends.split_at_mut(self.essential);
            let first = essential.iter_mut().map(|addend| addend.seek(next)).min();
            let Some(row) = first.filter(|&row| row < window.end) else { return };
            next = row + 1;

            let matching = essential.iter_mut().filter(|addend| addend.row == Some(row));
            let score: f64 = matching.map(|addend| addend.scorer.score()).sum();
            if score + lesser.last().map_or(0.0, |addend| addend.bound_so_far) <= bar {
                continue;
            }
            let allowed = self.allowed_from(row);
            if allowed > row {
                next = allowed;
            } else if let Some(score) = self.complete(row, score, bar) {
                best.offer(-(score as f32), self.span.start + u64::from(row));
                bar = self.raise_bar(best);
            }
        }
    }

    /// Adds the lesser scorers to the `score` of the essential ones, for as long as the sum can pass `bar`.
    fn complete(&mut self, row: u32, mut score: f64, bar: f64) -> Option<f64> {
        for addend in self.addends[..self.essential].iter_mut().rev() {
            if score + addend.bound_so_far <= bar {
                return None;
            }
            if addend.seek(row) == row {
                score += addend.scorer.score();
            }
        }
        (score > bar).then_some(score)
    }
}
