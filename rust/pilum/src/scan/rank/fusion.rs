//! Hybrid search: a ranker over two, by reciprocal rank fusion.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use futures::future::BoxFuture;
use pilum_core::{Error, Result};

use super::nearest::VectorRanker;
use super::text::TextRanker;
use super::{Hit, Nearest, RELEVANCE_SCORE, Ranker, Search, TextQuery};
use crate::scan::Scan;

/// The greatest weight, so that a sum of two is a finite `f32`.
const MOST_WEIGHT: f64 = 1e30;

/// How a hybrid search joins its two lists: a row scores the sum of `weight / (k + rank)`, with ranks from 1.
#[derive(Debug, Clone, Copy)]
#[must_use]
pub struct Fusion {
    weights: [f64; 2],
    k: f64,
}

impl Default for Fusion {
    fn default() -> Self {
        Self { weights: [1.0; 2], k: 60.0 }
    }
}

impl Fusion {
    /// The weights of the two lists; 1 each by default.
    pub fn weights(self, text: f64, vector: f64) -> Self {
        Self { weights: [text, vector], ..self }
    }

    /// What is added to each rank; 60 by default. The lower it is, the more the first ranks count.
    pub fn k(self, k: f64) -> Self {
        Self { k, ..self }
    }
}

pub(super) struct FusedRanker {
    /// The text's, and then the vectors'.
    sides: [Arc<dyn Ranker>; 2],
    fusion: Fusion,
}

impl FusedRanker {
    pub fn new(scan: &Scan, text: &TextQuery, nearest: &Arc<Nearest>, fusion: Fusion) -> Result<Self> {
        if nearest.is_batch {
            return Err(Error::invalid("beside full_text_query, nearest takes one query, not a batch"));
        }
        let numbers = [fusion.k, fusion.weights[0], fusion.weights[1]];
        if let Some(wrong) = numbers.iter().find(|number| !(0.0..=MOST_WEIGHT).contains(*number)) {
            return Err(Error::invalid(format!("the weights and k of a fusion must be from 0 to 1e30, not {wrong}")));
        }
        let vectors = VectorRanker::new(scan, nearest)?;
        let text = TextRanker::new(scan, text, Some(nearest.k as u64))?;
        Ok(Self { sides: [Arc::new(text), Arc::new(vectors)], fusion })
    }

    fn fuse(&self, lists: [Vec<Hit>; 2]) -> Vec<Hit> {
        // For each place: its score on each side, and the fused one.
        let mut rows = BTreeMap::<u64, ([f32; 2], f64)>::new();
        for (side, hits) in lists.into_iter().enumerate() {
            for (rank, hit) in (1..).zip(hits) {
                let (scores, fused) = rows.entry(hit.place).or_insert(([f32::NAN; 2], 0.0));
                scores[side] = hit.scores[0];
                *fused += self.fusion.weights[side] / (self.fusion.k + f64::from(rank));
            }
        }
        let hit = |(place, ([text, vector], fused)): (u64, ([f32; 2], f64))| Hit {
            place,
            scores: [text, vector, fused as f32],
        };
        let mut hits = Vec::from_iter(rows.into_iter().map(hit));
        hits.sort_by(|a, b| b.scores[2].total_cmp(&a.scores[2]));
        hits
    }
}

impl Ranker for FusedRanker {
    fn score_fields(&self) -> Vec<Field> {
        let sides = self.sides.iter().flat_map(|side| side.score_fields()).map(|field| field.with_nullable(true));
        sides.chain([Field::new(RELEVANCE_SCORE, DataType::Float32, false)]).collect()
    }

    fn rank(self: Arc<Self>, search: Search) -> BoxFuture<'static, Result<Vec<Vec<Hit>>>> {
        Box::pin(async move {
            let [text, vectors] = self.sides.clone().map(|side| side.rank(search.clone()));
            let (text, vectors) = futures::try_join!(text, vectors)?;
            Ok(vec![self.fuse([text.concat(), vectors.concat()])])
        })
    }

    fn explain(self: Arc<Self>, search: Search) -> BoxFuture<'static, Result<String>> {
        Box::pin(async move {
            let Fusion { weights: [text, vector], k } = self.fusion;
            let mut lines = format!("Fusion: {text} / ({k} + rank by text) + {vector} / ({k} + rank by vector)\n");
            for side in self.sides.clone() {
                lines += &side.explain(search.clone()).await?;
            }
            Ok(lines)
        })
    }
}
