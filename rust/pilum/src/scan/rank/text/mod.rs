//! Text search. A [`query`] is [`resolve`]d into terms, and the index crate ranks the rows of each column's [`layout`].

mod layout;
mod query;
mod resolve;

use std::fmt::Write;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use futures::future::BoxFuture;
use pilum_core::{Result, pool};
use pilum_index::text::{Clause, TextSearch};

use self::layout::Layout;
pub(crate) use self::layout::TextCache;
pub use self::query::{BooleanQuery, BoostQuery, MatchQuery, Operator, PhraseQuery, TextQuery};
use self::resolve::Resolver;
use super::places::{AllRows, Numbered};
use super::{Hit, Ranker, SCORE, Search, all_rows};
use crate::scan::{Scan, row_count};

/// A search of more postings than this is scored on the pool, so that it never holds the caller's thread for long.
const INLINE_POSTINGS: u64 = 1 << 20;

pub(super) struct TextRanker {
    clause: Arc<Clause>,
    /// For each column of the clause, the position of its index in the table.
    indexes: Vec<usize>,
    /// How many rows it gives at most.
    k: Option<u64>,
}

impl TextRanker {
    pub fn new(scan: &Scan, query: &TextQuery, k: Option<u64>) -> Result<Self> {
        let mut resolver = Resolver::new(&scan.snapshot, &scan.skipping.ignored_indices);
        let clause = Arc::new(resolver.clause(query, 0)?);
        Ok(Self { clause, indexes: resolver.indexes, k })
    }

    /// For each column of the clause: its index's position, and its layout.
    fn layouts(&self, search: &Search, rows: &AllRows) -> Vec<(usize, Arc<Layout>)> {
        let snapshot = &search.plan.snapshot;
        let ignored = &search.plan.skipping.ignored_indices;
        let layout = |&position: &usize| {
            let entry = &snapshot.index_table[position];
            let index = &snapshot.open_indexes[position];
            Some((position, index.text.as_ref()?.layout(index, entry.column, rows, ignored.contains(&entry.name))))
        };
        self.indexes.iter().filter_map(layout).collect()
    }
}

impl Ranker for TextRanker {
    fn score_fields(&self) -> Vec<Field> {
        vec![Field::new(SCORE, DataType::Float32, false)]
    }

    fn rank(self: Arc<Self>, search: Search) -> BoxFuture<'static, Result<Vec<Vec<Hit>>>> {
        Box::pin(async move {
            let rows = all_rows(&search.plan).await?;
            let mut corpora = Vec::new();
            for (number, (index, layout)) in self.layouts(&search, &rows).into_iter().enumerate() {
                corpora.push(layout.corpus(&search, &self.clause, number).await?);
                if !layout.segments.is_empty() {
                    search.used(index);
                }
            }
            let loaded = TextSearch::load(self.clause.clone(), corpora, &search.plan.counters).await?;

            let is_small = loaded.work() <= INLINE_POSTINGS;
            let k = self.k.map_or(usize::MAX, |k| k as usize);
            let score = move || {
                let among = Numbered::new(&rows, &search.among);
                let best = loaded.best(k, &among)?;
                Ok(vec![best.into_iter().map(|(score, row)| Hit::new((score, among.place(row)))).collect()])
            };
            if is_small { score() } else { pool::spawn(async move { score() }).await }
        })
    }

    fn explain(self: Arc<Self>, search: Search) -> BoxFuture<'static, Result<String>> {
        Box::pin(async move {
            let snapshot = &search.plan.snapshot;
            let rows = all_rows(&search.plan).await?;

            let wanted = self.k.map_or("all matches".into(), |k| format!("the best {k}"));
            let mut lines = format!("Text: {wanted} by BM25{}\n", search.when_filtered());
            for (number, (index, layout)) in self.layouts(&search, &rows).into_iter().enumerate() {
                let entry = &snapshot.index_table[index];
                let column = &snapshot.schema.fields()[entry.column].name;
                let terms = self.clause.describe_terms(number);
                _ = writeln!(lines, "  {column}: {terms}");

                let name = &entry.name;
                let segments = layout.segments.len();
                let unindexed = row_count(&layout.unindexed);
                _ = writeln!(lines, "    search {name} (segments: {segments}), and read {unindexed} other rows");
            }
            Ok(lines)
        })
    }
}
