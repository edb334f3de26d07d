//! A scorer goes through the rows that match one clause in one span. Its rows count from the start of that.

use std::ops::Range;

use pilum_core::Budget;

use super::tally::Tally;
use crate::text::bm25;
use crate::text::stored::{Cursor, END, Lengths, next_in_all};

pub(super) type Boxed<'a> = Box<dyn Scorer + 'a>;

pub(super) trait Scorer {
    /// Moves to the first match from `target` on, and returns it, or [`END`]. It never moves back.
    fn seek(&mut self, target: u32) -> u32;

    /// The score of the current match.
    fn score(&mut self) -> f64;

    /// Adds the score of each match among `rows` that `tally` allows, and returns the match after those rows.
    ///
    /// In one loop of its own, a scorer's reads of memory overlap, which they cannot while scorers take turns.
    fn score_all(&mut self, rows: Range<u32>, tally: &mut Tally) -> u32 {
        let mut row = self.seek(rows.start);
        while row < rows.end {
            let offset = row - rows.start;
            if tally.allows(offset) {
                tally.add(offset, self.score());
            }
            row = self.seek(rows.start.saturating_add(tally.allowed_from(offset + 1)).min(rows.end));
        }
        row
    }

    /// At most what a match among `rows` scores. It is never negative.
    fn bound(&self, rows: Range<u32>) -> f64;

    /// The end of the rows from `start` on, for which a bound is no looser than for `start` alone.
    fn block_end(&self, start: u32) -> u32;

    /// About how many rows match.
    fn cost(&self) -> u64;
}

pub(super) struct Term<'a> {
    pub cursor: Cursor<'a>,
    pub lengths: &'a Lengths,
    /// The span's rows, as the part numbers them.
    pub span: Range<u32>,
    pub weight: f64,
    /// The mean length of a row in the corpus.
    pub mean_length: f64,
    /// The mean length under which the part's bounds were computed.
    pub part_mean_length: f64,
    /// The current match, as the part numbers it.
    pub row: u32,
}

impl Term<'_> {
    fn in_part(&self, row: u32) -> u32 {
        self.span.start.saturating_add(row).min(self.span.end)
    }
}

impl Scorer for Term<'_> {
    #[inline(always)]
    fn seek(&mut self, target: u32) -> u32 {
        self.row = self.cursor.seek(self.in_part(target));
        if self.row < self.span.end { self.row - self.span.start } else { END }
    }

    #[inline(always)]
    fn score(&mut self) -> f64 {
        self.weight * bm25::saturation(self.cursor.count(), self.lengths.of(self.row), self.mean_length)
    }

    fn score_all(&mut self, rows: Range<u32>, tally: &mut Tally) -> u32 {
        let (mut start, end) = (self.in_part(rows.start), self.in_part(rows.end));
        let first = start;
        while start < end {
            let page = self.lengths.page_of(start);
            let (weight, mean_length) = (self.weight, self.mean_length);
            self.cursor.visit(start..end.min(page.end), |row, count| {
                if tally.allows(row.wrapping_sub(first)) {
                    tally.add(row - first, weight * bm25::saturation(count.get(), page.of(row), mean_length));
                }
            });
            start = page.end;
        }
        self.seek(rows.end)
    }

    fn bound(&self, rows: Range<u32>) -> f64 {
        let stored = self.cursor.list().bound(self.in_part(rows.start)..self.in_part(rows.end));
        self.weight * bm25::carried_bound(stored, self.part_mean_length, self.mean_length)
    }

    fn block_end(&self, start: u32) -> u32 {
        self.cursor.list().block_last(self.in_part(start)).map_or(END, |last| last + 1 - self.span.start)
    }

    fn cost(&self) -> u64 {
        self.cursor.list().rows()
    }
}

/// The rows that all its parts match.
pub(super) struct All<S>(Vec<S>);

impl<S: Scorer> All<S> {
    /// There must be a part.
    pub fn new(mut parts: Vec<S>) -> Self {
        parts.sort_by_key(S::cost);
        Self(parts)
    }
}

impl<S: Scorer> Scorer for All<S> {
    fn seek(&mut self, target: u32) -> u32 {
        next_in_all(&mut self.0, target, S::seek)
    }

    fn score(&mut self) -> f64 {
        self.0.iter_mut().map(S::score).sum()
    }

    fn bound(&self, rows: Range<u32>) -> f64 {
        self.0.iter().map(|part| part.bound(rows.clone())).sum()
    }

    fn block_end(&self, start: u32) -> u32 {
        self.0[0].block_end(start)
    }

    fn cost(&self) -> u64 {
        self.0[0].cost()
    }
}

/// The rows that any of its parts match.
pub(super) struct Any<'a> {
    /// Each with the row that it is at.
    parts: Vec<(u32, Boxed<'a>)>,
    /// Makes one score of two.
    combine: fn(f64, f64) -> f64,
    row: Option<u32>,
}

impl<'a> Any<'a> {
    pub fn new(parts: Vec<Boxed<'a>>, combine: fn(f64, f64) -> f64) -> Self {
        Self { parts: parts.into_iter().map(|part| (0, part)).collect(), combine, row: None }
    }
}

impl Scorer for Any<'_> {
    fn seek(&mut self, target: u32) -> u32 {
        let mut first = END;
        for (row, part) in &mut self.parts {
            if *row < target || self.row.is_none() {
                *row = part.seek(target);
            }
            first = first.min(*row);
        }
        *self.row.insert(first)
    }

    fn score(&mut self) -> f64 {
        let matching = self.parts.iter_mut().filter(|(row, _)| Some(*row) == self.row);
        matching.map(|(_, part)| part.score()).reduce(self.combine).unwrap_or(0.0)
    }

    fn bound(&self, rows: Range<u32>) -> f64 {
        self.parts.iter().map(|(_, part)| part.bound(rows.clone())).fold(0.0, self.combine)
    }

    fn block_end(&self, start: u32) -> u32 {
        self.parts.iter().map(|(_, part)| part.block_end(start)).fold(END, u32::min)
    }

    fn cost(&self) -> u64 {
        self.parts.iter().map(|(_, part)| part.cost()).sum()
    }
}

/// The rows in which its terms stand in order.
pub(super) struct InOrder<'a> {
    terms: All<Term<'a>>,
    /// For each term in the phrase's order: its place among `terms`, and its position in the phrase.
    order: Vec<(usize, u32)>,
    slop: u32,
    /// For each of `terms`, its positions in the current row.
    positions: Vec<Vec<u32>>,
    row: Option<u32>,
    /// One seek may check many rows, so it ends early if the query is stopped. The caller then fails the search.
    budget: &'a Budget,
}

impl<'a> InOrder<'a> {
    /// Each term is paired with its position in the phrase.
    pub fn new(mut terms: Vec<(u32, Term<'a>)>, slop: u32, budget: &'a Budget) -> Self {
        terms.sort_by_key(|(_, term)| term.cost());
        let mut order = Vec::from_iter(terms.iter().map(|(position, _)| *position).enumerate());
        order.sort_by_key(|(_, position)| *position);
        let positions = vec![Vec::new(); terms.len()];
        let terms = All(terms.into_iter().map(|(_, term)| term).collect());
        Self { terms, order, slop, positions, row: None, budget }
    }

    fn is_stopped(&self) -> bool {
        self.budget.admit(0).is_err()
    }

    fn is_in_order(&mut self) -> bool {
        self.terms.0.iter_mut().zip(&mut self.positions).for_each(|(term, positions)| term.cursor.positions(positions));
        let starts = self.positions[self.order[0].0].iter();
        starts.take_while(|_| !self.is_stopped()).any(|&start| self.fits_from(start))
    }

    /// Takes the earliest place of each further term that leaves room for the words between, which wastes least slop.
    fn fits_from(&self, start: u32) -> bool {
        let (mut position, mut extra) = (start, 0u32);
        for &[(_, previous), (term, next)] in self.order.array_windows() {
            let earliest = position.saturating_add(next - previous);
            let places = &self.positions[term];
            let Some(&found) = places.get(places.partition_point(|&place| place < earliest)) else { return false };
            extra = extra.saturating_add(found - earliest);
            if extra > self.slop {
                return false;
            }
            position = found;
        }
        true
    }
}

impl Scorer for InOrder<'_> {
    fn seek(&mut self, target: u32) -> u32 {
        if let Some(row) = self.row.filter(|&row| row >= target) {
            return row;
        }
        let mut row = self.terms.seek(target);
        while row != END && !self.is_in_order() {
            row = if self.is_stopped() { END } else { self.terms.seek(row + 1) };
        }
        *self.row.insert(row)
    }

    fn score(&mut self) -> f64 {
        self.terms.score()
    }

    fn bound(&self, rows: Range<u32>) -> f64 {
        self.terms.bound(rows)
    }

    fn block_end(&self, start: u32) -> u32 {
        self.terms.block_end(start)
    }

    fn cost(&self) -> u64 {
        self.terms.cost()
    }
}

/// The rows that `main` matches, as `other` changes them.
pub(super) struct Amended<'a> {
    pub main: Boxed<'a>,
    pub other: Boxed<'a>,
    pub amendment: Amendment,
    pub row: u32,
}

/// What becomes of a row that the other scorer matches too.
#[derive(Clone, Copy)]
pub(super) enum Amendment {
    Excluded,
    /// Its score there is added, times this.
    Adjusted(f64),
}

impl Scorer for Amended<'_> {
    fn seek(&mut self, target: u32) -> u32 {
        self.row = self.main.seek(target.max(self.row));
        while matches!(self.amendment, Amendment::Excluded) && self.row != END && self.other.seek(self.row) == self.row
        {
            self.row = self.main.seek(self.row + 1);
        }
        self.row
    }

    fn score(&mut self) -> f64 {
        match self.amendment {
            Amendment::Adjusted(factor) if self.other.seek(self.row) == self.row => {
                let other = self.other.score();
                // A penalty never turns into a gain, which the bound would miss.
                self.main.score() + factor * if factor < 0.0 { other.max(0.0) } else { other }
            }
            _ => self.main.score(),
        }
    }

    fn bound(&self, rows: Range<u32>) -> f64 {
        match self.amendment {
            Amendment::Adjusted(factor) if factor > 0.0 => {
                self.main.bound(rows.clone()) + factor * self.other.bound(rows)
            }
            _ => self.main.bound(rows),
        }
    }

    fn block_end(&self, start: u32) -> u32 {
        self.main.block_end(start)
    }

    fn cost(&self) -> u64 {
        self.main.cost()
    }
}

impl Scorer for Boxed<'_> {
    fn seek(&mut self, target: u32) -> u32 {
        (**self).seek(target)
    }

    fn score(&mut self) -> f64 {
        (**self).score()
    }

    fn bound(&self, rows: Range<u32>) -> f64 {
        (**self).bound(rows)
    }

    fn block_end(&self, start: u32) -> u32 {
        (**self).block_end(start)
    }

    fn cost(&self) -> u64 {
        (**self).cost()
    }
}
