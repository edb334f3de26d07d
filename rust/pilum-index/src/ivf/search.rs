//! Visits the partitions nearest to a query, and further ones for as long as a filter leaves too few of their rows.

use std::sync::Arc;

use bytes::Bytes;
use pilum_core::cache::Cached;
use pilum_core::store::Counters;
use pilum_core::{Error, Result};
use prost::Message;
use simsimd::SpatialSimilarity;

use super::kmeans::Points;
use super::quantize;
use crate::SegmentReader;
use crate::proto::{IvfFooter, IvfPage, IvfPartition, Place};
use crate::segment::Page;
use crate::top::Top;
use crate::vector::{Metric, VectorQuery, dot};

/// How many partitions are fetched together.
const WAVE: usize = 16;
/// The default probes are for this many neighbours.
const USUAL_K: usize = 10;

struct Footer {
    metric: Metric,
    quantized: bool,
    centroids: Points,
    partitions: Vec<IvfPartition>,
    probes: usize,
}

struct Partition {
    page: IvfPage,
    codes: Vec<i8>,
}

/// The metric that orders prepared vectors as `metric` does, at the least cost.
pub(super) fn by_distance(metric: Metric) -> Metric {
    if metric == Metric::Cosine { Metric::L2 } else { metric }
}

impl Footer {
    fn probes(&self, k: usize, given: Option<usize>) -> usize {
        let usual = (self.probes as f64 * (k as f64 / USUAL_K as f64).max(1.0).sqrt()) as usize;
        given.unwrap_or(usual).max(1).min(self.partitions.len())
    }

    async fn load(
        &self,
        segment: &SegmentReader,
        numbers: &[usize],
        counters: &Counters,
    ) -> Result<Vec<(usize, Arc<Partition>)>> {
        let places = numbers
            .iter()
            .flat_map(|&number| self.partitions[number].pages.iter().map(move |place| (number, place.range())));
        let (numbers, places): (Vec<_>, Vec<_>) = places.unzip();
        Ok(numbers.into_iter().zip(segment.pages(&places, counters).await?).collect())
    }
}

pub(super) async fn expected_rows(segment: &SegmentReader, probe: VectorQuery<'_>, counters: &Counters) -> Result<u64> {
    let footer = segment.footer::<Footer>(counters).await?;
    Ok(segment.rows() * footer.probes(probe.k, probe.partitions) as u64 / footer.partitions.len().max(1) as u64)
}

pub(super) async fn nearest(segment: &SegmentReader, probe: VectorQuery<'_>, counters: &Counters) -> Result<Top> {
    let (footer, VectorQuery { query, .. }) = (segment.footer::<Footer>(counters).await?, probe);
    let (metric, dimensions) = (by_distance(footer.metric), footer.centroids.dimensions);
    if ![0, query.len()].contains(&dimensions) {
        return Err(Error::invalid(format!(
            "the query has {} values, but the column's vectors have {dimensions}",
            query.len()
        )));
    }
    let distances = Vec::from_iter(footer.centroids.iter().map(|centroid| metric.distance(query, centroid)));
    let (mut order, probes) = (Vec::from_iter(0..distances.len()), footer.probes(probe.k, probe.partitions));
    order.sort_unstable_by(|&a, &b| distances[a].total_cmp(&distances[b]));
    let mut ranks = vec![0; order.len()];
    order.iter().enumerate().for_each(|(rank, &number)| ranks[number] = rank);
    let rows_of = |numbers: &[usize]| numbers.iter().map(|&number| footer.partitions[number].rows as f64).sum::<f64>();
    // A filter spreads the neighbours out. By default, one that passes a row in n has it visit √n times the rows.
    let reach = if probe.partitions.is_none() { rows_of(&order[..probes]).powi(2) } else { 0.0 };
    let too_few = |scorer: &Scorer<'_>, visited_rows: f64| {
        scorer.compared < probe.candidates as u64 || scorer.compared as f64 * visited_rows < reach
    };
    let mut scorer = Scorer {
        footer: &footer,
        probe,
        closest: Top::new(probe.candidates),
        finders: Top::new(probe.k),
        compared: 0,
        rest: query.into(),
        codes: vec![0; query.len()],
    };
    let (mut visited, mut visited_rows) = (0, 0.0);
    // A query unlike the stored vectors has its neighbours further apart, and shows that by finding them late.
    let still_finding = |scorer: &Scorer<'_>, visited: usize| {
        probe.partitions.is_none() && scorer.finders.numbers().any(|number| 2 * ranks[number as usize] >= visited)
    };
    while visited < probes
        || visited < order.len() && (too_few(&scorer, visited_rows) || still_finding(&scorer, visited))
    {
        let end =
            if visited < probes { probes } else { order.len().min(visited + visited.div_ceil(4)) }.min(visited + WAVE);
        for (number, partition) in footer.load(segment, &order[visited..end], counters).await? {
            scorer.score(number, &partition, segment.rows()).ok_or_else(|| segment.damaged())?;
        }
        visited_rows += rows_of(&order[visited..end]);
        visited = end;
    }
    Ok(scorer.closest)
}

struct Scorer<'a> {
    footer: &'a Footer,
    probe: VectorQuery<'a>,
    closest: Top,
    /// The partitions of the `k` nearest.
    finders: Top,
    compared: u64,
    /// What of the query is multiplied with a partition's codes, and the codes of that.
    rest: Vec<f32>,
    codes: Vec<i8>,
}

impl Scorer<'_> {
    /// `None` if the page makes no sense.
    fn score(&mut self, number: usize, Partition { page, codes }: &Partition, segment_rows: u64) -> Option<()> {
        let (VectorQuery { query, allowed, .. }, metric) = (self.probe, by_distance(self.footer.metric));
        let (centroid, dimensions) = (self.footer.centroids.get(number), query.len());
        if self.footer.quantized && metric == Metric::L2 {
            self.rest.iter_mut().zip(query).zip(centroid).for_each(|((rest, value), centre)| *rest = value - centre);
        }
        let (scale, base) = match metric {
            _ if !self.footer.quantized => (0.0, 0.0),
            Metric::Dot => (quantize(&self.rest, &mut self.codes), 1.0 - dot(query, centroid)),
            _ => (2.0 * quantize(&self.rest, &mut self.codes), dot(&self.rest, &self.rest)),
        };
        for (at, &row) in page.rows.iter().enumerate() {
            if row >= segment_rows {
                return None;
            }
            if allowed.is_none_or(|allowed| allowed.value(row as usize)) {
                let span = at * dimensions..(at + 1) * dimensions;
                let distance = if self.footer.quantized {
                    let product = scale * page.scales.get(at)? * i8::dot(&self.codes, codes.get(span)?)? as f32;
                    base - product + if metric == Metric::Dot { 0.0 } else { *page.squares.get(at)? }
                } else {
                    metric.distance(query, page.vectors.get(span)?)
                };
                self.closest.offer(distance, row);
                self.finders.offer(distance, number as u64);
                self.compared += 1;
            }
        }
        Some(())
    }
}

/// Whether `row` is in the partition nearest to its `vector`, or in one all but as near, unless it is no one's neighbour.
pub(super) async fn holds(segment: &SegmentReader, vector: &[f32], row: u64, counters: &Counters) -> Result<bool> {
    let footer = segment.footer::<Footer>(counters).await?;
    let Some(vector) = footer.metric.prepare(vector).filter(|vector| !vector.is_empty()) else { return Ok(true) };
    // Another processor's kernels round in another way.
    let distances = Vec::from_iter(footer.centroids.iter().map(|centroid| Metric::L2.distance(&vector, centroid)));
    let least = distances.iter().copied().fold(f32::INFINITY, f32::min);
    let nearest = Vec::from_iter((0..distances.len()).filter(|&number| distances[number] <= least * 1.001));
    Ok(footer.load(segment, &nearest, counters).await?.iter().any(|(_, partition)| partition.page.rows.contains(&row)))
}

impl Page for Footer {
    fn decode(bytes: Bytes) -> Option<Self> {
        let IvfFooter { dimensions, metric, quantized, centroids, partitions, probes } =
            IvfFooter::decode(bytes).ok()?;
        let centroids = Points { dimensions: dimensions as usize, values: centroids };
        let sound =
            centroids.values.len() == partitions.len() * centroids.dimensions && centroids.len() == partitions.len();
        sound.then_some(Self {
            metric: metric.parse().ok()?,
            quantized,
            centroids,
            partitions,
            probes: probes as usize,
        })
    }
}

impl Page for Partition {
    fn decode(bytes: Bytes) -> Option<Self> {
        let mut page = IvfPage::decode(bytes).ok()?;
        Some(Self { codes: std::mem::take(&mut page.codes).into_iter().map(|code| code as i8).collect(), page })
    }
}

impl Cached for Footer {
    fn weight(&self) -> usize {
        size_of_val(&self.centroids.values[..])
            + self.partitions.len() * (size_of::<IvfPartition>() + size_of::<Place>())
    }
}

impl Cached for Partition {
    fn weight(&self) -> usize {
        self.codes.len() + 4 * self.page.vectors.capacity() + 32 * self.page.rows.len()
    }
}
