//! The vector kinds: vectors in partitions around centroids, each kind with a [`quantizer`] of its own.
//!
//! The centroids and the quantizer are a segment's [`model`]. A new segment takes over the model of an earlier one, so
//! appends and compactions only assign vectors, and a search treats all the segments of one model as one.

mod batch;
mod build;
mod centroids;
mod kernels;
mod kmeans;
mod model;
mod probe;
mod quantizer;
mod search;
mod stored;
mod trial;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use futures::future::BoxFuture;
use pilum_core::store::Counters;
use pilum_core::{Error, Result};

use crate::vector::{
    BITS, Effort, METRIC, Metric, PARTITIONS, SUB_VECTORS, Shortlist, VectorSearch, VectorSegment, Vectors, is_vector,
};
use crate::{IndexKind, Ranks, SegmentInput, SegmentReader, SegmentWriter, Written};

const MOST_PARTITIONS: usize = 65_536;
const MOST_SUB_VECTORS: usize = 65_536;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Ivf {
    Flat,
    Scalar,
    Rabitq,
    Product,
}

struct Settings {
    metric: Metric,
    partitions: Option<usize>,
    sub_vectors: Option<usize>,
    bits: Option<usize>,
}

impl Settings {
    fn of(parameters: &BTreeMap<String, String>) -> Result<Self> {
        let count = |name: &str, allowed: RangeInclusive<usize>| {
            let Some(text) = parameters.get(name) else { return Ok(None) };
            let wrong = || Error::invalid(format!("{name} must be from 1 to {}, not {text}", allowed.end()));
            text.parse().ok().filter(|count| allowed.contains(count)).map(Some).ok_or_else(wrong)
        };
        Ok(Self {
            metric: parameters.get(METRIC).map_or(Ok(Metric::L2), |name| name.parse())?,
            partitions: count(PARTITIONS, 1..=MOST_PARTITIONS)?,
            sub_vectors: count(SUB_VECTORS, 1..=MOST_SUB_VECTORS)?,
            bits: parameters.get(BITS).map(|text| text.parse().unwrap_or(0)),
        })
    }
}

impl IndexKind for Ivf {
    fn name(&self) -> &'static str {
        match self {
            Self::Flat => "IVF_FLAT",
            Self::Scalar => "IVF_SQ",
            Self::Rabitq => "IVF_RQ",
            Self::Product => "IVF_PQ",
        }
    }

    fn fits(&self, data_type: &DataType) -> bool {
        is_vector(data_type)
    }

    fn validate_parameters(&self, parameters: &mut BTreeMap<String, String>) -> Result<()> {
        let known: &[&str] = match self {
            Self::Flat | Self::Scalar => &[METRIC, PARTITIONS],
            Self::Rabitq => &[METRIC, PARTITIONS, BITS],
            Self::Product => &[METRIC, PARTITIONS, BITS, SUB_VECTORS],
        };
        if let Some(unknown) = parameters.keys().find(|name| !known.contains(&name.as_str())) {
            return Err(Error::invalid(format!("{} takes no {unknown}", self.name())));
        }

        let settings = Settings::of(parameters)?;
        match (self, settings.bits) {
            (Self::Rabitq, Some(0 | 2..)) => {
                Err(Error::invalid("IVF_RQ keeps one bit for each value; IVF_SQ keeps eight"))
            }
            (Self::Product, Some(bits)) if bits != 4 && bits != 8 => {
                Err(Error::invalid(format!("{BITS} of IVF_PQ must be 4 or 8, not {}", parameters[BITS])))
            }
            _ => {
                parameters.insert(METRIC.into(), settings.metric.to_string());
                Ok(())
            }
        }
    }

    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        Box::pin(build::build(*self, source, out))
    }

    fn finds<'a>(&'a self, segment: &'a SegmentReader, value: &'a ArrayRef, row: u64) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let vector = Vectors::of(value)?.iter().next().map(|(_, vector)| vector.to_vec());
            search::holds(segment, &vector.unwrap_or_default(), row, &Counters::default()).await
        })
    }

    fn ranks(&self, parameters: &BTreeMap<String, String>) -> Option<Ranks> {
        Some(Ranks::Vectors(&IvfSearch, Settings::of(parameters).ok()?.metric))
    }
}

/// A segment's footer says which quantizer it has, so all the kinds are searched alike.
struct IvfSearch;

impl VectorSearch for IvfSearch {
    fn expected_rows<'a>(
        &self,
        segment: &'a SegmentReader,
        effort: Effort,
        counters: &'a Counters,
    ) -> BoxFuture<'a, Result<u64>> {
        Box::pin(search::expected_rows(segment, effort, counters))
    }

    fn nearest<'a>(
        &self,
        segments: &'a [Arc<VectorSegment>],
        queries: &'a [Vec<f32>],
        effort: Effort,
        counters: &'a Counters,
    ) -> BoxFuture<'a, Result<Vec<Shortlist>>> {
        Box::pin(search::nearest(segments, queries, effort, counters))
    }
}
