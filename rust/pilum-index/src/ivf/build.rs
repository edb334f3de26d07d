//! One pass samples the vectors, to train centroids. A second encodes them, and the external sort gathers each partition.
//!
//! That pass also finds the true neighbours of a few held-out vectors, which shows how many partitions a search needs.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{Array, ArrayRef, LargeBinaryBuilder};
use futures::{StreamExt, TryStreamExt, stream};
use pilum_core::sort::{Merge, sort};
use pilum_core::{Error, Result, memory, pool};
use prost::Message;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::kmeans::{Points, train};
use super::search::by_distance;
use super::{Settings, quantize};
use crate::proto::{IvfFooter, IvfPage, IvfPartition};
use crate::top::Top;
use crate::vector::{Metric, Vectors, dot};
use crate::{SegmentInput, SegmentWriter, Values, Written};

const SAMPLE_PER_PARTITION: usize = 96;
/// A partition has at least this many vectors on average.
const LEAST_PARTITION: usize = 32;
const DEFAULT_MOST_PARTITIONS: usize = 4096;
const TRIAL_QUERIES: usize = 128;
const TRIAL_NEIGHBOURS: usize = 10;
/// The share of the trial's neighbours that the default probes hold. It leaves room for queries unlike the data.
const TRIAL_RECALL: f64 = 0.985;
const PAGE_BYTES: usize = 1 << 20;
const PIECE_ROWS: usize = 2048;

struct Encoder {
    metric: Metric,
    quantized: bool,
    centroids: Points,
    /// Each query of the trial, and the partitions of its nearest vectors so far.
    queries: Points,
    neighbours: Mutex<Vec<Top>>,
}

pub(super) async fn build(source: SegmentInput, quantized: bool, mut out: SegmentWriter) -> Result<Written> {
    let Settings { metric, partitions } = Settings::of(&source.parameters)?;
    let (most, mut random) =
        (partitions.unwrap_or(DEFAULT_MOST_PARTITIONS.min(source.rows.isqrt() as usize)), StdRng::seed_from_u64(0));
    let (mut sample, vectors) =
        sample((source.values)(), metric, most * SAMPLE_PER_PARTITION + TRIAL_QUERIES, &mut random).await?;
    let dimensions = sample.dimensions;
    let queries = Points {
        dimensions,
        values: sample.values.split_off((sample.len() - TRIAL_QUERIES.min(sample.len() / 4)) * dimensions),
    };
    let count = partitions.unwrap_or(most.min(vectors.isqrt())).min(vectors / LEAST_PARTITION).max(1).min(sample.len());
    let centroids = if count > 0 { train(sample, count, &mut random).await } else { sample };
    // The nearest of all to a query of the trial is itself.
    let neighbours = Mutex::new(vec![Top::new(TRIAL_NEIGHBOURS + 1); queries.len()]);
    let encoder = Arc::new(Encoder { metric, quantized, centroids, queries, neighbours });
    let pieces = |array: ArrayRef| {
        stream::iter(
            (0..array.len())
                .step_by(PIECE_ROWS)
                .map(move |start| Ok::<_, Error>(array.slice(start, PIECE_ROWS.min(array.len() - start)))),
        )
    };
    let shared = encoder.clone();
    let encode = move |piece: ArrayRef| {
        let encoder = shared.clone();
        pool::spawn(async move { encoder.records(&piece) })
    };
    let (sorted, _) =
        sort((source.values)().map_ok(pieces).try_flatten().map_ok(encode).try_buffered(2 * pool::threads()).boxed())
            .await?;
    let partitions = write_partitions(sorted, count, quantized, &mut out).await?;
    let (probes, centroids) = (encoder.probes(), encoder.centroids.values.clone());
    out.finish(IvfFooter {
        dimensions: dimensions as u32,
        metric: metric.to_string(),
        quantized,
        centroids,
        partitions,
        probes,
    })
    .await
}

/// Up to `wanted` prepared vectors in random order, as far as the memory limit allows; and how many there are in all.
async fn sample(mut values: Values, metric: Metric, wanted: usize, random: &mut StdRng) -> Result<(Points, usize)> {
    let (mut kept, mut seen, mut dimensions) = (Vec::new(), 0, None);
    while let Some(array) = values.try_next().await? {
        for (_, vector) in Vectors::of(&array)?.iter() {
            let first = *dimensions.get_or_insert(vector.len());
            if first != vector.len() {
                return Err(Error::invalid(format!(
                    "its vectors must have one length, but have {first} and {} values",
                    vector.len()
                )));
            }
            let Some(vector) = metric.prepare(vector) else { continue };
            seen += 1;
            match random.random_range(0..seen) {
                _ if kept.len() < wanted.min(memory::limit() / (32 * first)).max(1) => kept.push(vector),
                slot => kept.get_mut(slot).into_iter().for_each(|slot| slot.clone_from(&vector)),
            }
        }
    }
    kept.shuffle(random);
    Ok((Points { dimensions: dimensions.unwrap_or(0), values: kept.concat() }, seen))
}

impl Encoder {
    /// For each vector: its partition, big-endian; and then its floats, or its scale, its square and its codes.
    fn records(&self, piece: &ArrayRef) -> Result<ArrayRef> {
        let (mut records, mut codes) = (LargeBinaryBuilder::new(), vec![0; self.centroids.dimensions]);
        let mut neighbours = vec![Top::new(TRIAL_NEIGHBOURS + 1); self.queries.len()];
        let vectors = Vectors::of(piece)?;
        for (row, mut vector) in vectors.iter().filter_map(|(row, vector)| Some((row, self.metric.prepare(vector)?))) {
            records.append_nulls(row - records.offsets_slice().len().saturating_sub(1));
            let partition = self.centroids.nearest(&vector);
            for (query, closest) in self.queries.iter().zip(&mut neighbours) {
                closest.offer(by_distance(self.metric).distance(query, &vector), partition as u64);
            }
            let mut record = Vec::from((partition as u32).to_be_bytes());
            if self.quantized {
                vector.iter_mut().zip(self.centroids.get(partition)).for_each(|(value, centre)| *value -= centre);
                record.extend(
                    [quantize(&vector, &mut codes), dot(&vector, &vector)].map(f32::to_le_bytes).as_flattened(),
                );
                record.extend(codes.iter().map(|&code| code as u8));
            } else {
                record.extend(vector.iter().flat_map(|value| value.to_le_bytes()));
            }
            records.append_value(record);
        }
        records.append_nulls(piece.len() - records.offsets_slice().len().saturating_sub(1));
        let mut all = self.neighbours.lock().unwrap_or_else(PoisonError::into_inner);
        all.iter_mut().zip(neighbours).for_each(|(all, here)| all.absorb(here));
        Ok(Arc::new(records.finish()))
    }

    /// How many of the partitions nearest to a query hold nearly all its neighbours.
    fn probes(&self) -> u32 {
        let neighbours = std::mem::take(&mut *self.neighbours.lock().unwrap_or_else(PoisonError::into_inner));
        let (mut ranks, distance) = (Vec::new(), |query, centroid| by_distance(self.metric).distance(query, centroid));
        for (query, closest) in self.queries.iter().zip(neighbours) {
            let distances = Vec::from_iter(self.centroids.iter().map(|centroid| distance(query, centroid)));
            let rank = |(_, partition): (f32, u64)| {
                distances.iter().filter(|other| **other <= distances[partition as usize]).count()
            };
            ranks.extend(closest.into_sorted().skip(1).map(rank));
        }
        ranks.sort_unstable();
        ranks.get((ranks.len() as f64 * TRIAL_RECALL) as usize).map_or(self.centroids.len(), |rank| rank + 1) as u32
    }
}

async fn write_partitions(
    mut sorted: Merge,
    count: usize,
    quantized: bool,
    out: &mut SegmentWriter,
) -> Result<Vec<IvfPartition>> {
    let mut partitions = vec![IvfPartition::default(); count];
    let floats = |bytes: &[u8]| Vec::from_iter(bytes.as_chunks().0.iter().map(|value| f32::from_le_bytes(*value)));
    while let Some(number) = sorted.peek().and_then(|(record, _)| record.first_chunk::<4>().copied()) {
        let mut page = IvfPage::default();
        while page.codes.len() + 4 * page.vectors.len() < PAGE_BYTES
            && let Some((record, row)) =
                sorted.peek().and_then(|(record, row)| Some((record.strip_prefix(&number)?, row)))
        {
            page.rows.push(row);
            if quantized {
                page.scales.extend(floats(&record[..4]));
                page.squares.extend(floats(&record[4..8]));
                page.codes.extend(&record[8..]);
            } else {
                page.vectors.extend(floats(record));
            }
            sorted.advance()?;
        }
        let partition = &mut partitions[u32::from_be_bytes(number) as usize];
        partition.rows += page.rows.len() as u64;
        partition.pages.push(out.write_page(page.encode_to_vec()).await?);
    }
    Ok(partitions)
}
