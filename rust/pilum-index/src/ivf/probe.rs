//! One query's way through the partitions of one model. It visits the nearest, and further ones for as long as a filter
//! leaves too few of their rows.

use std::ops::Range;
use std::sync::Arc;

use super::centroids::Ranking;
use super::kernels::BLOCK;
use super::model::by_distance;
use super::quantizer::{Estimates, Estimator, Visit};
use super::search::{Fetched, Group};
use crate::top::Top;
use crate::vector::{Effort, Metric, Shortlist};

/// A row stays in doubt while an error of this many standard errors would make it a neighbour.
const CONFIDENCE: f32 = 1.9;

pub(super) struct Probe {
    group: Arc<Group>,
    query: Vec<f32>,
    effort: Effort,
    estimator: Box<dyn Estimator>,
    ranking: Ranking,
    /// The partitions that it has asked for, nearest first, each with its distance.
    partitions: Vec<(usize, f32)>,
    /// How many of those it has been through.
    visited: usize,
    /// How many rows the partitions of the first round hold, whether or not they pass the filter.
    first_rows: f64,
    /// The same count for all of `partitions`.
    visited_rows: f64,
    /// How many rows have passed the filter, and so were compared with the query.
    compared: usize,
    shortlist: Shortlist,
    /// For each of the `k` nearest rows so far, the position in `partitions` at which it was found.
    finders: Top,
}

/// Room for one page's positions that pass the filter, and for its estimates.
#[derive(Default)]
pub(super) struct Scratch {
    passing: Vec<u32>,
    estimates: Estimates,
}

impl Probe {
    pub fn new(group: Arc<Group>, query: Vec<f32>, effort: Effort) -> Self {
        let model = group.model();
        let mut probe = Self {
            estimator: model.quantizer.estimator(&query),
            ranking: Ranking::new(&model.centroids, &query, by_distance(model.metric)),
            group,
            query,
            effort,
            partitions: Vec::new(),
            visited: 0,
            first_rows: 0.0,
            visited_rows: 0.0,
            compared: 0,
            shortlist: Shortlist::new(effort),
            finders: Top::new(effort.k),
        };
        probe.ask_for(probe.group.probes(effort));
        probe.first_rows = probe.visited_rows;
        probe
    }

    /// The partitions to scan in the next round, each after its position among all that the probe visits. The probe
    /// has ended if there are none.
    pub fn wanted(&self) -> impl Iterator<Item = (usize, usize)> {
        (self.visited..).zip(self.partitions[self.visited..].iter().map(|&(number, _)| number))
    }

    fn ask_for(&mut self, count: usize) {
        let centroids = &self.group.model().centroids;
        for (number, distance) in std::iter::from_fn(|| self.ranking.next(centroids, &self.query)).take(count) {
            self.partitions.push((number, distance));
            self.visited_rows += self.group.rows_in(number) as f64;
        }
    }

    /// Ends a round, and decides whether to ask for more partitions.
    pub fn advance(&mut self) {
        if self.visited == self.partitions.len() {
            return;
        }
        self.visited = self.partitions.len();

        // A filter spreads the neighbours out. If it passes one row in n, the default is to visit √n times the rows.
        let is_thin = self.compared as f64 * self.visited_rows < self.first_rows * self.first_rows;
        // A query unlike the stored vectors has its neighbours in more partitions. The sign of that is a neighbour in
        // the later half of those visited.
        let is_finding = self.finders.numbers().any(|position| 2 * position as usize >= self.visited);

        if self.compared < self.effort.candidates || self.effort.partitions.is_none() && (is_thin || is_finding) {
            self.ask_for(self.visited.div_ceil(4));
        }
    }

    /// Compares the query with a page of the partition at `position`. The order of the pages does not change the
    /// result. `None` if the page makes no sense.
    pub fn scan_page(&mut self, position: usize, fetched: &Fetched, scratch: &mut Scratch) -> Option<()> {
        let Fetched { segment, page, .. } = fetched;
        let Scratch { passing, estimates } = scratch;
        if page.last_row >= segment.reader.rows() {
            return None;
        }
        let rows = segment.allowed.as_ref().map(|allowed| {
            // Without a branch, which would often be mispredicted.
            passing.resize(page.rows.len(), 0);
            let mut count = 0;
            for (at, &row) in page.rows.iter().enumerate() {
                passing[count] = at as u32;
                count += usize::from(allowed.value(row as usize));
            }
            &passing[..count]
        });
        let count = rows.map_or(page.rows.len(), <[u32]>::len);
        self.compared += count;

        let model = self.group.model();
        let (number, distance) = self.partitions[position];
        let visit = Visit { page, rows, centroid: model.centroids.points.get(number), distance };
        estimates.distances.resize(page.rows.len().next_multiple_of(BLOCK), 0.0);
        self.estimator.estimate(&visit, estimates)?;

        let errors = if self.effort.keeps_doubtful { &estimates.errors[..] } else { &[] };
        // Between vectors of length 1, the cosine distance is half of L2.
        let unit = if model.metric == Metric::Cosine { 0.5 } else { 1.0 };

        let mut bar = self.shortlist.bar() / unit;
        for first in (0..count).step_by(BLOCK) {
            let block = first..count.min(first + BLOCK);
            if rows.is_none() && !any_within(&estimates.distances, errors, block.clone(), bar) {
                continue;
            }
            for at in block {
                let at = rows.map_or(at, |rows| rows[at] as usize);
                let distance = estimates.distances[at];
                let margin = CONFIDENCE * errors.get(at).unwrap_or(&0.0);
                if distance - margin <= bar {
                    self.shortlist.offer(unit * distance, unit * margin, segment.first_number + page.rows[at]);
                    self.finders.offer(distance, position as u64);
                    bar = self.shortlist.bar() / unit;
                }
            }
        }
        Some(())
    }

    pub fn take_shortlist(&mut self) -> Shortlist {
        std::mem::replace(&mut self.shortlist, Shortlist::new(self.effort))
    }
}

/// Whether any of `rows` may be as near as `bar`. With no early exit, the loops compare several at once.
fn any_within(distances: &[f32], errors: &[f32], rows: Range<usize>, bar: f32) -> bool {
    let distances = distances[rows.clone()].iter();
    match errors.get(rows) {
        Some(errors) => distances.zip(errors).fold(false, |any, (at, error)| any | (at - CONFIDENCE * error <= bar)),
        None => !errors.is_empty() || distances.fold(false, |any, &at| any | (at <= bar)),
    }
}
