//! The query of a vector search.

use std::cmp::Ordering;

use arrow::datatypes::DataType;
use pilum_core::{Error, FieldNode, Result};
use pilum_index::vector::{Metric, is_vector};

use super::exact::wrong_length;

const MOST_NEIGHBOURS: usize = 100_000;

/// A search for the rows whose vectors are nearest to a query. See [`Scanner::nearest`](crate::Scanner::nearest).
#[derive(Debug, Clone)]
#[must_use]
pub struct Nearest {
    pub(super) column: String,
    queries: Vec<Vec<f32>>,
    pub(in crate::scan::rank) is_batch: bool,
    pub(in crate::scan::rank) k: usize,
    pub(super) metric: Option<Metric>,
    pub(super) nprobes: Option<usize>,
    pub(super) refine_factor: Option<usize>,
    pub(super) use_index: bool,
    pub(super) least_distance: f32,
    pub(super) distance_limit: f32,
}

impl Nearest {
    /// The `k` rows nearest to `query` in a column of lists of floats.
    pub fn new(column: &str, query: impl Into<Vec<f32>>, k: usize) -> Self {
        Self { is_batch: false, ..Self::batch(column, vec![query.into()], k) }
    }

    /// The `k` rows nearest to each of `queries`, one query after another. The result starts with the column `query_index`.
    pub fn batch(column: &str, queries: Vec<Vec<f32>>, k: usize) -> Self {
        Self {
            column: column.into(),
            queries,
            is_batch: true,
            k,
            metric: None,
            nprobes: None,
            refine_factor: None,
            use_index: true,
            least_distance: f32::NEG_INFINITY,
            distance_limit: f32::INFINITY,
        }
    }

    /// The distance. By default it is that of the column's index, or else [`Metric::L2`]. An index for another is not used.
    pub fn metric(self, metric: Metric) -> Self {
        Self { metric: Some(metric), ..self }
    }

    /// How many partitions of each segment to visit, and more only if they hold too few rows that pass.
    ///
    /// By default it is as many as the index found to hold nearly all neighbours, and more under a filter.
    pub fn nprobes(self, partitions: usize) -> Self {
        Self { nprobes: Some(partitions), ..self }
    }

    /// How many times `k` candidates the index finds, whose exact vectors then decide.
    ///
    /// By default that is 2, and an index with coarse codes adds every row that its estimates leave in doubt.
    pub fn refine_factor(self, factor: usize) -> Self {
        Self { refine_factor: Some(factor), ..self }
    }

    /// Whether an index may be used. Without one the search is exact.
    pub fn use_index(self, use_index: bool) -> Self {
        Self { use_index, ..self }
    }

    /// Gives only the nearest of the rows whose distance is at least `lower` and less than `upper`.
    pub fn distance_range(self, lower: Option<f32>, upper: Option<f32>) -> Self {
        Self {
            least_distance: lower.unwrap_or(f32::NEG_INFINITY),
            distance_limit: upper.unwrap_or(f32::INFINITY),
            ..self
        }
    }

    /// Validates a search of the column `node`, and returns its queries prepared for `metric`.
    pub(super) fn prepared(&self, node: &FieldNode, metric: Metric) -> Result<Vec<Vec<f32>>> {
        let (name, data_type) = (&node.name, node.plain.data_type());
        if !is_vector(data_type) {
            return Err(Error::invalid(format!("{name:?} is {data_type}, but a vector is a list of floats")));
        }
        for (option, value) in [("k", Some(self.k)), ("nprobes", self.nprobes), ("refine_factor", self.refine_factor)] {
            if let Some(value) = value.filter(|value| !(1..=MOST_NEIGHBOURS).contains(value)) {
                return Err(Error::invalid(format!("{option} must be from 1 to {MOST_NEIGHBOURS}, not {value}")));
            }
        }
        let (lower, upper) = (self.least_distance, self.distance_limit);
        if lower.partial_cmp(&upper).is_none_or(Ordering::is_gt) {
            return Err(Error::invalid(format!("distance_range must run upwards, not from {lower} to {upper}")));
        }
        let first = self
            .queries
            .first()
            .filter(|query| !query.is_empty())
            .ok_or_else(|| Error::invalid("the query is empty"))?;
        let dimensions = if let DataType::FixedSizeList(_, size) = data_type { *size as usize } else { first.len() };
        let prepare = |query: &Vec<f32>| match metric.prepare(query) {
            _ if query.len() != dimensions => Err(wrong_length(query.len(), dimensions)),
            Some(prepared) => Ok(prepared),
            None if query.iter().all(|value| value.abs() < 1.0) => {
                Err(Error::invalid("the query is zero, so it has no cosine distance"))
            }
            None => Err(Error::invalid("the query holds NaN, infinity or a number too large to compare")),
        };
        self.queries.iter().map(prepare).collect()
    }
}
