//! `IVF_SQ` and `IVF_FLAT`: vectors in partitions around centroids, as a byte or as a float for each value.
//!
//! Each segment has centroids of its own, so it fits its rows however the data has drifted since the first was built.

mod build;
mod kmeans;
mod search;

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use futures::future::BoxFuture;
use pilum_core::store::Counters;
use pilum_core::{Error, Result};

use crate::top::Top;
use crate::vector::{METRIC, Metric, PARTITIONS, VectorQuery, VectorSearch, Vectors, is_vector};
use crate::{IndexKind, Ranks, SegmentInput, SegmentReader, SegmentWriter, Written};

const MOST_PARTITIONS: usize = 65_536;

pub(crate) struct Ivf {
    pub quantized: bool,
}

struct Settings {
    metric: Metric,
    partitions: Option<usize>,
}

impl Settings {
    fn of(parameters: &BTreeMap<String, String>) -> Result<Self> {
        let partitions = parameters.get(PARTITIONS).map(|text| {
            let wrong = || Error::invalid(format!("{PARTITIONS} must be from 1 to {MOST_PARTITIONS}, not {text}"));
            text.parse().ok().filter(|count| (1..=MOST_PARTITIONS).contains(count)).ok_or_else(wrong)
        });
        Ok(Self {
            metric: parameters.get(METRIC).map_or(Ok(Metric::L2), |name| name.parse())?,
            partitions: partitions.transpose()?,
        })
    }
}

impl IndexKind for Ivf {
    fn name(&self) -> &'static str {
        if self.quantized { "IVF_SQ" } else { "IVF_FLAT" }
    }

    fn fits(&self, data_type: &DataType) -> bool {
        is_vector(data_type)
    }

    fn validate_parameters(&self, parameters: &mut BTreeMap<String, String>) -> Result<()> {
        if let Some(unknown) = parameters.keys().find(|name| ![METRIC, PARTITIONS].contains(&name.as_str())) {
            return Err(Error::invalid(format!("{} takes no {unknown}", self.name())));
        }
        parameters.insert(METRIC.into(), Settings::of(parameters)?.metric.to_string());
        Ok(())
    }

    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        Box::pin(build::build(source, self.quantized, out))
    }

    fn finds<'a>(&'a self, segment: &'a SegmentReader, value: &'a ArrayRef, row: u64) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let vector = Vectors::of(value)?.iter().next().map(|(_, vector)| vector.to_vec());
            search::holds(segment, &vector.unwrap_or_default(), row, &Counters::default()).await
        })
    }

    fn ranks(&self, parameters: &BTreeMap<String, String>) -> Option<Ranks> {
        let search = if self.quantized { &Self { quantized: true } } else { &Self { quantized: false } };
        Some(Ranks::Vectors(search, Settings::of(parameters).ok()?.metric))
    }
}

impl VectorSearch for Ivf {
    fn expected_rows<'a>(
        &self,
        segment: &'a SegmentReader,
        query: VectorQuery<'a>,
        counters: &'a Counters,
    ) -> BoxFuture<'a, Result<u64>> {
        Box::pin(search::expected_rows(segment, query, counters))
    }

    fn nearest<'a>(
        &self,
        segment: &'a SegmentReader,
        query: VectorQuery<'a>,
        counters: &'a Counters,
    ) -> BoxFuture<'a, Result<Top>> {
        Box::pin(search::nearest(segment, query, counters))
    }
}

/// Writes `values` to `codes` as signed bytes, and returns what to multiply those by.
fn quantize(values: &[f32], codes: &mut [i8]) -> f32 {
    // The bits of floats with no sign sort as the floats do, and integers are compared several at a time.
    let largest = f32::from_bits(values.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0));
    let factor = if largest > 0.0 { 127.0 / largest } else { 0.0 };
    // Adding this leaves the nearest integer in the low bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    codes.iter_mut().zip(values).for_each(|(code, value)| *code = (value * factor + ROUNDER).to_bits() as i8);
    largest / 127.0
}
