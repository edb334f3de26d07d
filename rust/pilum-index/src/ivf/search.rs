//! Searches the segments of an index. Each round fetches the partitions that any query wants next, once for all queries.

use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt};
use pilum_core::store::Counters;
use pilum_core::{Error, Result};

use super::batch::Batch;
use super::model::Model;
use super::stored::{Footer, Partition};
use crate::SegmentReader;
use crate::proto::Place;
use crate::vector::{Effort, Metric, Shortlist, VectorSegment};

/// About this many bytes of partitions are fetched together.
const WAVE_BYTES: u64 = 32 << 20;
/// An index that was built in parts has a model for each.
const MODELS_AT_ONCE: usize = 16;

/// The segments that have one model.
pub(super) struct Group(Vec<(Arc<VectorSegment>, Arc<Footer>)>);

/// One page of a partition.
pub(super) struct Fetched {
    pub partition: usize,
    pub segment: Arc<VectorSegment>,
    pub page: Arc<Partition>,
}

pub(super) async fn expected_rows(segment: &SegmentReader, effort: Effort, counters: &Counters) -> Result<u64> {
    let footer = segment.footer::<Footer>(counters).await?;
    Ok(segment.rows() * footer.probes(effort) as u64 / footer.partitions.len().max(1) as u64)
}

pub(super) async fn nearest(
    segments: &[Arc<VectorSegment>],
    queries: &[Vec<f32>],
    effort: Effort,
    counters: &Counters,
) -> Result<Vec<Shortlist>> {
    let footers = try_join_all(segments.iter().map(|segment| segment.reader.footer::<Footer>(counters))).await?;
    let mut members = Vec::from_iter(segments.iter().cloned().zip(footers));
    members.retain(|(_, footer)| !footer.partitions.is_empty());
    members.sort_by_key(|(_, footer)| footer.model_digest);

    let groups = members.chunk_by(|a, b| a.1.model_digest == b.1.model_digest).map(|same| Arc::new(Group(same.into())));
    let searches = Vec::from_iter(groups.map(|group| group.search(queries, effort, counters)));
    let mut found = futures::stream::iter(searches).buffered(MODELS_AT_ONCE);

    let mut all = found.try_next().await?.unwrap_or_else(|| vec![Shortlist::new(effort); queries.len()]);
    while let Some(shortlists) = found.try_next().await? {
        all.iter_mut().zip(shortlists).for_each(|(all, more)| all.absorb(more));
    }
    Ok(all)
}

impl Group {
    pub fn model(&self) -> &Model {
        &self.0[0].1.model
    }

    pub fn probes(&self, effort: Effort) -> usize {
        self.0[0].1.probes(effort)
    }

    pub fn rows_in(&self, partition: usize) -> u64 {
        self.0.iter().fold(0, |rows, (_, footer)| rows.saturating_add(footer.partitions[partition].rows))
    }

    fn bytes_in(&self, partition: usize) -> u64 {
        let pages = self.0.iter().flat_map(|(_, footer)| &footer.partitions[partition].pages);
        pages.fold(0, |bytes, place| bytes.saturating_add(place.len))
    }

    async fn search(
        self: Arc<Self>,
        queries: &[Vec<f32>],
        effort: Effort,
        counters: &Counters,
    ) -> Result<Vec<Shortlist>> {
        let dimensions = self.model().centroids.points.dimensions;
        if let Some(other) = queries.iter().map(Vec::len).find(|&len| len != dimensions) {
            let fault = format!("the query has {other} values, but the column's vectors have {dimensions}");
            return Err(Error::invalid(fault));
        }

        let batch = Batch::new(self.clone(), queries, effort).await;
        loop {
            let wanted = batch.wanted();
            if wanted.is_empty() {
                return Ok(batch.into_shortlists());
            }
            let mut rest = &wanted[..];
            while let Some(wave) = self.take_wave(&mut rest) {
                batch.scan(self.fetch(wave, counters).await?).await?;
            }
            batch.advance();
        }
    }

    /// Takes the partitions that are fetched together off the front of `rest`.
    fn take_wave<'a>(&self, rest: &mut &'a [usize]) -> Option<&'a [usize]> {
        let mut bytes = 0u64;
        let has_room = |&&partition: &&usize| {
            let before = bytes;
            bytes = bytes.saturating_add(self.bytes_in(partition));
            before < WAVE_BYTES
        };
        let count = rest.iter().take_while(has_room).count();
        rest.split_off(..count).filter(|wave| !wave.is_empty())
    }

    /// The pages of `partitions` in all the segments, in the order of their partitions.
    async fn fetch(&self, partitions: &[usize], counters: &Counters) -> Result<Vec<Fetched>> {
        let mut reads = Vec::new();
        for (segment, footer) in &self.0 {
            reads.push(async move {
                let pages = pages_of(&segment.reader, footer, partitions, counters).await?.into_iter();
                let fetched = pages.map(|(partition, page)| Fetched { partition, segment: segment.clone(), page });
                Ok::<_, Error>(Vec::from_iter(fetched))
            });
        }
        let mut fetched = Vec::from_iter(try_join_all(reads).await?.into_iter().flatten());
        fetched.sort_by_key(|fetched| fetched.partition);
        Ok(fetched)
    }
}

/// The pages of `partitions`, each paired with the number of its partition.
async fn pages_of(
    segment: &SegmentReader,
    footer: &Footer,
    partitions: &[usize],
    counters: &Counters,
) -> Result<Vec<(usize, Arc<Partition>)>> {
    let mut owners = Vec::new();
    let mut places = Vec::new();
    for &partition in partitions {
        places.extend(footer.partitions[partition].pages.iter().map(Place::range));
        owners.resize(places.len(), partition);
    }
    Ok(owners.into_iter().zip(segment.pages(&places, counters).await?).collect())
}

/// Whether `row` is in the partition nearest to its `vector`, or in one that is almost as near. It is also true for a
/// vector that the index leaves out because no search can return it.
pub(super) async fn holds(segment: &SegmentReader, vector: &[f32], row: u64, counters: &Counters) -> Result<bool> {
    let footer = segment.footer::<Footer>(counters).await?;
    let Model { metric, centroids, .. } = &*footer.model;
    let Some(vector) = metric.prepare(vector).filter(|vector| !vector.is_empty()) else { return Ok(true) };

    let distances = Vec::from_iter(centroids.points.iter().map(|centroid| Metric::L2.distance(&vector, centroid)));
    let least = distances.iter().copied().fold(f32::INFINITY, f32::min);
    // The segment may have been built on another processor, whose kernels round differently.
    let nearest = Vec::from_iter((0..distances.len()).filter(|&number| distances[number] <= least * 1.001));
    Ok(pages_of(segment, &footer, &nearest, counters).await?.iter().any(|(_, page)| page.rows.contains(&row)))
}
