//! Columns of vectors, and the distances between them. The kernels are chosen for the processor at run time.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::buffer::{BooleanBuffer, ScalarBuffer};
use arrow::datatypes::{DataType, Float32Type};
use futures::future::BoxFuture;
use pilum_core::store::Counters;
use pilum_core::types::{Lists, item_type};
use pilum_core::{Error, Result};
use simsimd::SpatialSimilarity;

use crate::SegmentReader;
use crate::top::Top;

/// The parameter of an index that names its [`Metric`].
pub const METRIC: &str = "metric";
/// The parameter with the most partitions that a segment has.
pub const PARTITIONS: &str = "num_partitions";
/// The parameter with the parts that product quantisation cuts a vector into.
pub const SUB_VECTORS: &str = "num_sub_vectors";
/// The parameter with the bits of each part's code.
pub const BITS: &str = "num_bits";

/// How a kind of index finds nearest vectors.
pub trait VectorSearch: Sync {
    /// About how many rows a search of `segment` with no filter compares.
    fn expected_rows<'a>(
        &self,
        segment: &'a SegmentReader,
        effort: Effort,
        counters: &'a Counters,
    ) -> BoxFuture<'a, Result<u64>>;

    /// For each of `queries`, which are [prepared](Metric::prepare), the rows of `segments` that may be nearest.
    fn nearest<'a>(
        &self,
        segments: &'a [Arc<VectorSegment>],
        queries: &'a [Vec<f32>],
        effort: Effort,
        counters: &'a Counters,
    ) -> BoxFuture<'a, Result<Vec<Shortlist>>>;
}

/// A segment that is searched.
pub struct VectorSegment {
    /// Its file.
    pub reader: SegmentReader,
    /// What a [`Shortlist`] calls its first row.
    pub first_number: u64,
    /// The rows that may be returned; all, if `None`.
    pub allowed: Option<BooleanBuffer>,
}

/// How hard a search looks.
#[derive(Clone, Copy)]
pub struct Effort {
    /// How many neighbours are wanted.
    pub k: usize,
    /// How many rows to return for those to be picked from; at least `k`.
    pub candidates: usize,
    /// Whether to return also the rows that the errors of their estimates leave in doubt.
    pub keeps_doubtful: bool,
    /// Rows nearer than this are not wanted, though they count among the candidates.
    pub least_distance: f32,
    /// How many partitions to visit at least; by default, what the build found to be enough.
    pub partitions: Option<usize>,
}

/// The rows whose stored vectors are worth comparing with a query.
#[derive(Clone)]
pub struct Shortlist {
    /// Those with the least estimated distances.
    best: Top,
    /// The least upper bounds. A row whose lower bound is above them all is no neighbour.
    ceilings: Top,
    /// The rows that may yet be neighbours, as the lower bound of the distance and the row's number.
    doubtful: Vec<(f32, u64)>,
    least_distance: f32,
}

impl Shortlist {
    pub(crate) fn new(effort: Effort) -> Self {
        Self {
            best: Top::new(effort.candidates),
            ceilings: Top::new(effort.k),
            doubtful: Vec::new(),
            least_distance: effort.least_distance,
        }
    }

    /// A row whose lower bound is above this need not be offered.
    pub(crate) fn bar(&self) -> f32 {
        self.best.bar().max(self.ceilings.bar())
    }

    /// A row whose distance is likely within `margin` of `estimate`.
    pub(crate) fn offer(&mut self, estimate: f32, margin: f32, number: u64) {
        self.best.offer(estimate, number);
        let (lower, upper) = (estimate - margin, estimate + margin);
        if lower >= self.least_distance {
            self.ceilings.offer(upper, number);
        }

        let ceiling = self.ceilings.bar();
        if margin > 0.0 && lower <= ceiling && upper >= self.least_distance {
            if self.doubtful.len() == self.doubtful.capacity() {
                self.doubtful.retain(|&(lower, _)| lower <= ceiling);
                self.doubtful.reserve(self.doubtful.len() / 2);
            }
            self.doubtful.push((lower, number));
        }
    }

    pub(crate) fn absorb(&mut self, other: Self) {
        self.best.absorb(other.best);
        self.ceilings.absorb(other.ceilings);
        self.doubtful.extend(other.doubtful);
    }

    /// The numbers of the rows to compare first.
    pub fn likely(&self) -> impl Iterator<Item = u64> {
        self.best.numbers()
    }

    /// The numbers of the other rows that may be nearer than `distance`.
    pub fn doubtful(&self, distance: f32) -> Vec<u64> {
        let mut likely = Vec::from_iter(self.likely());
        likely.sort_unstable();
        // Which rows above the last ceiling are still held depends on the order in which they came.
        let is_open = |(least, _): &&(f32, u64)| *least < distance && *least <= self.ceilings.bar();
        let open = self.doubtful.iter().filter(is_open).map(|&(_, number)| number);
        open.filter(|number| likely.binary_search(number).is_err()).collect()
    }
}

/// How far apart two vectors are.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Metric {
    /// The square of the Euclidean distance.
    #[default]
    L2,
    /// One less the cosine of their angle.
    Cosine,
    /// One less their dot product.
    Dot,
}

pub(crate) fn dot(a: &[f32], b: &[f32]) -> f32 {
    f32::dot(a, b).map_or(f32::NAN, |product| product as f32)
}

pub(crate) fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    f32::l2sq(a, b).map_or(f32::NAN, |square| square as f32)
}

impl Metric {
    /// `vector` as it is compared: normalised for the cosine, and otherwise unchanged. Returns `None` if it cannot be
    /// compared, because its length is not finite or, for the cosine, is zero.
    #[doc(hidden)]
    pub fn prepare(self, vector: &[f32]) -> Option<Vec<f32>> {
        let length = dot(vector, vector).sqrt();
        let scale = if self == Self::Cosine { 1.0 / length } else { 1.0 };
        (length.is_finite() && scale.is_finite()).then(|| vector.iter().map(|value| value * scale).collect())
    }

    /// The distance from a prepared `query` to any `vector`. It is not finite if `vector` cannot be compared.
    #[doc(hidden)]
    pub fn distance(self, query: &[f32], vector: &[f32]) -> f32 {
        match self {
            Self::L2 => squared_distance(query, vector),
            Self::Dot => 1.0 - dot(query, vector),
            Self::Cosine => (1.0 - dot(query, vector) / dot(vector, vector).sqrt()).clamp(0.0, 2.0),
        }
    }
}

impl FromStr for Metric {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match &name.to_lowercase()[..] {
            "l2" | "euclidean" => Ok(Self::L2),
            "cosine" => Ok(Self::Cosine),
            "dot" => Ok(Self::Dot),
            _ => Err(Error::invalid(format!("no metric {name:.80?}; the metrics are l2, cosine and dot"))),
        }
    }
}

impl fmt::Display for Metric {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::L2 => "l2",
            Self::Cosine => "cosine",
            Self::Dot => "dot",
        })
    }
}

/// Whether values of this plain type are vectors: lists of floats.
pub fn is_vector(data_type: &DataType) -> bool {
    item_type(data_type).is_some_and(DataType::is_floating)
}

/// A column of vectors, in `f32`.
pub struct Vectors {
    lists: Lists,
    /// A null item is NaN.
    values: ScalarBuffer<f32>,
}

impl Vectors {
    /// The vectors of a column of lists of floats.
    pub fn of(array: &dyn Array) -> Result<Self> {
        let lists = Lists::of(array)?;
        let items = arrow::compute::cast(&lists.items, &DataType::Float32)?;
        let items = items.as_primitive::<Float32Type>();
        let values = if items.null_count() == 0 {
            items.values().clone()
        } else {
            items.iter().map(|item| item.unwrap_or(f32::NAN)).collect()
        };
        Ok(Self { lists, values })
    }

    /// Each vector with its row. A null or empty list is no vector.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &[f32])> {
        (0..self.lists.len())
            .map(|row| (row, &self.values[self.lists.span(row)]))
            .filter(|(_, vector)| !vector.is_empty())
    }

    /// The length of a vector here that does not have `dimensions` values, if one does not.
    pub fn other_length(&self, dimensions: usize) -> Option<usize> {
        self.iter().map(|(_, vector)| vector.len()).find(|&len| len != dimensions)
    }
}
