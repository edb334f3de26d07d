//! One pass samples the vectors, to train a model or to check an earlier segment's. A second encodes them, and the
//! external sort gathers each partition.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, LargeBinaryBuilder};
use futures::{StreamExt, TryStreamExt, stream};
use pilum_core::sort::{Merge, sort};
use pilum_core::store::Counters;
use pilum_core::{Error, Result, memory, pool};
use prost::Message;
use rand::rngs::StdRng;
use rand::seq::SliceRandom;
use rand::{Rng, SeedableRng};

use super::centroids::Points;
use super::model::{Model, Sample};
use super::stored::Footer;
use super::trial::{self, Trial};
use super::{Ivf, Settings, quantizer};
use crate::proto::{IvfFooter, IvfPage, IvfPartition};
use crate::vector::{Metric, Vectors};
use crate::{SegmentInput, SegmentReader, SegmentWriter, Values, Written};

const SAMPLE_PER_PARTITION: usize = 96;
/// A partition has at least this many vectors on average.
const LEAST_PARTITION: usize = 32;
const DEFAULT_MOST_PARTITIONS: usize = 4096;
const PAGE_BYTES: usize = 1 << 20;
const PIECE_ROWS: usize = 2048;

struct Encoder {
    model: Arc<Model>,
    probes: Probes,
}

/// How many partitions a search needs.
enum Probes {
    /// Taken over from an earlier segment, along with its model.
    Known(u32),
    /// Measured while the vectors are encoded.
    OnTrial(Trial),
}

pub(super) async fn build(kind: Ivf, source: SegmentInput, mut out: SegmentWriter) -> Result<Written> {
    let encoder = Arc::new(Encoder::new(kind, &source).await?);

    let pieces = |array: ArrayRef| {
        let starts = (0..array.len()).step_by(PIECE_ROWS);
        stream::iter(starts.map(move |start| Ok::<_, Error>(array.slice(start, PIECE_ROWS.min(array.len() - start)))))
    };
    let shared = encoder.clone();
    let encode = move |piece: ArrayRef| {
        let encoder = shared.clone();
        pool::spawn(async move { encoder.records(&piece) })
    };
    let records = (source.values)().map_ok(pieces).try_flatten().map_ok(encode).try_buffered(2 * pool::threads());
    let (sorted, _) = sort(records.boxed()).await?;

    let partitions = write_partitions(sorted, encoder.model.centroids.len(), &mut out).await?;
    let probes = match &encoder.probes {
        Probes::Known(probes) => *probes,
        Probes::OnTrial(trial) => trial.probes(&encoder.model),
    };
    out.finish(IvfFooter { partitions, probes, ..encoder.model.describe() }).await
}

impl Encoder {
    async fn new(kind: Ivf, source: &SegmentInput) -> Result<Self> {
        let settings = Settings::of(&source.parameters)?;
        let mut random = StdRng::seed_from_u64(0);

        let most_partitions = settings.partitions.unwrap_or(DEFAULT_MOST_PARTITIONS.min(source.rows.isqrt() as usize));
        let wanted = (most_partitions * SAMPLE_PER_PARTITION).max(quantizer::sample_size(kind)) + trial::QUERIES;
        let sample = sample((source.values)(), settings.metric, wanted, &mut random).await?;
        if let Some(inherited) = Self::inherited(source.earlier.as_ref(), &sample).await? {
            return Ok(inherited);
        }

        let partitions = settings.partitions.unwrap_or(most_partitions.min(sample.population.isqrt()));
        let partitions = partitions.min(sample.population / LEAST_PARTITION).max(1).min(sample.training.len());
        let model = Arc::new(Model::train(kind, &settings, partitions, &sample, &mut random).await?);
        Ok(Self { model, probes: Probes::OnTrial(Trial::new(settings.metric, sample.held_out)) })
    }

    /// An encoder that reuses the model of an `earlier` segment, if that model suits these vectors.
    async fn inherited(earlier: Option<&SegmentReader>, sample: &Sample) -> Result<Option<Self>> {
        let Some(earlier) = earlier else { return Ok(None) };
        let footer = match earlier.footer::<Footer>(&Counters::default()).await {
            // This build may be the one that replaces the damaged segment, so it must not fail.
            Err(Error::CorruptData { .. }) => return Ok(None),
            footer => footer?,
        };
        let probes = Probes::Known(footer.usual_probes);
        Ok(footer.model.suits(sample).then(|| Self { model: footer.model.clone(), probes }))
    }

    /// A sort record for each row of `piece`: the vector's partition, big-endian, and then a page that holds only that
    /// vector. A row with no usable vector gets a null, so that the sort's row numbers stay right.
    fn records(&self, piece: &ArrayRef) -> Result<ArrayRef> {
        let Model { metric, centroids, quantizer, .. } = &*self.model;
        let vectors = Vectors::of(piece)?;
        let prepared = vectors.iter().filter_map(|(row, vector)| Some((row, metric.prepare(vector)?)));
        let assigned = Vec::from_iter(prepared.map(|(row, vector)| (row, centroids.nearest(&vector).0, vector)));
        if let Probes::OnTrial(trial) = &self.probes {
            trial.observe(assigned.iter().map(|(_, partition, vector)| (&vector[..], *partition)));
        }

        let mut records = LargeBinaryBuilder::new();
        let mut written = 0;
        for (row, partition, vector) in assigned {
            let mut page = IvfPage::default();
            quantizer.encode(&vector, centroids.points.get(partition), &mut page);
            records.append_nulls(row - written);
            records.append_value([&(partition as u32).to_be_bytes()[..], &page.encode_to_vec()].concat());
            written = row + 1;
        }
        records.append_nulls(piece.len() - written);
        Ok(Arc::new(records.finish()))
    }
}

/// A reservoir sample of up to `wanted` vectors, or fewer if the memory limit requires it.
async fn sample(mut values: Values, metric: Metric, wanted: usize, random: &mut StdRng) -> Result<Sample> {
    let mut kept = Vec::new();
    let mut population = 0;
    let mut dimensions = None;
    while let Some(array) = values.try_next().await? {
        for (_, vector) in Vectors::of(&array)?.iter() {
            let this = vector.len();
            let first = *dimensions.get_or_insert(this);
            if first != this {
                return Err(Error::invalid(format!(
                    "its vectors must have one length, but have {first} and {this} values"
                )));
            }

            let Some(vector) = metric.prepare(vector) else { continue };
            population += 1;
            let capacity = wanted.min(memory::limit() / (32 * first)).max(1);
            match random.random_range(0..population) {
                _ if kept.len() < capacity => kept.push(vector),
                slot if slot < kept.len() => kept[slot] = vector,
                _ => {}
            }
        }
    }

    kept.shuffle(random);
    let points = |vectors: &[Vec<f32>]| Points { dimensions: dimensions.unwrap_or(0), values: vectors.concat() };
    let (training, held_out) = kept.split_at(kept.len() - trial::QUERIES.min(kept.len() / 4));
    Ok(Sample { training: Arc::new(points(training)), held_out: points(held_out), population })
}

async fn write_partitions(mut sorted: Merge, count: usize, out: &mut SegmentWriter) -> Result<Vec<IvfPartition>> {
    let mut partitions = vec![IvfPartition::default(); count];
    while let Some(number) = sorted.peek().and_then(|(record, _)| record.first_chunk::<4>().copied()) {
        let mut page = IvfPage::default();
        while page.codes.len() + 4 * page.vectors.len() < PAGE_BYTES
            && let Some((record, row)) = sorted.peek()
            && let Some(record) = record.strip_prefix(&number)
        {
            let one = IvfPage::decode(record).map_err(|cause| Error::spill_failed(std::io::Error::other(cause)))?;
            page.rows.push(row);
            page.vectors.extend(one.vectors);
            page.codes.extend(one.codes);
            page.scales.extend(one.scales);
            page.squares.extend(one.squares);
            page.errors.extend(one.errors);
            sorted.advance()?;
        }
        let partition = &mut partitions[u32::from_be_bytes(number) as usize];
        partition.rows += page.rows.len() as u64;
        partition.pages.push(out.write_page(page.encode_to_vec()).await?);
    }
    Ok(partitions)
}
