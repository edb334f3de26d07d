//! `INVERTED`: for a column of text, the rows that have each term, and their ranking by BM25.
//!
//! [`analysis`] turns text into terms, [`stored`] keeps their postings in a segment, and [`search`] finds the best rows.

mod analysis;
mod bm25;
mod piece;
mod search;
mod stored;
mod tokens;

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use futures::future::BoxFuture;
use pilum_core::Result;
use pilum_core::store::Counters;

pub use self::analysis::{Analyzer, Settings, contains_tokens, is_text, parameter, tokens_of};
pub use self::piece::{TermFilter, Unindexed};
pub use self::search::{Allowed, Clause, Corpus, Fuzzy, MOST_SLOP, Part, Phrase, Span, TextSearch, Word};
use crate::{FilterSearch, IndexKind, MergeInput, Ranks, SegmentInput, SegmentReader, SegmentWriter, Written};

pub(crate) struct Inverted;

impl IndexKind for Inverted {
    fn name(&self) -> &'static str {
        "INVERTED"
    }

    fn aliases(&self) -> &'static [&'static str] {
        &["FTS"]
    }

    fn fits(&self, data_type: &DataType) -> bool {
        is_text(data_type)
    }

    fn validate_parameters(&self, parameters: &mut BTreeMap<String, String>) -> Result<()> {
        *parameters = Settings::of(parameters)?.to_parameters();
        Ok(())
    }

    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        Box::pin(stored::build(source, out))
    }

    fn merge(&self, inputs: Vec<MergeInput>, out: SegmentWriter) -> BoxFuture<'static, Result<Option<Written>>> {
        Box::pin(stored::merge(inputs, out))
    }

    fn finds<'a>(&'a self, segment: &'a SegmentReader, value: &'a ArrayRef, row: u64) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move { tokens::holds(segment, value, row, &Counters::default()).await })
    }

    fn filters(&self) -> Option<&dyn FilterSearch> {
        Some(self)
    }

    fn ranks(&self, parameters: &BTreeMap<String, String>) -> Option<Ranks> {
        Settings::of(parameters).ok().map(Ranks::Text)
    }
}
