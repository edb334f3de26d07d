//! `NGRAM`: for a text column, a bitmap of rows for each run of three characters, whatever their letter case.

use std::collections::BTreeSet;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::DataType;
use futures::future::BoxFuture;
use pilum_core::value::{KeyRange, KeySet, for_each_key};
use pilum_core::{Predicate, Result};

use crate::postings::{self, Gatherer, Postings, RANGE_NS};
use crate::{
    Capability, Estimate, FilterSearch, IndexKind, Matches, MergeInput, Search, SegmentInput, SegmentWriter, Written,
    not_served,
};

/// A search looks up at most this many of a pattern's trigrams, and intersects the rarest few of them.
const LOOKED_UP: usize = 32;
const INTERSECTED: usize = 6;
/// Bitmaps are intersected many rows at a time.
const INTERSECT_NS: f64 = 0.5;

pub(crate) struct Ngram;

impl IndexKind for Ngram {
    fn name(&self) -> &'static str {
        "NGRAM"
    }

    fn fits(&self, data_type: &DataType) -> bool {
        data_type.is_string()
    }

    fn build(&self, source: SegmentInput, out: SegmentWriter) -> BoxFuture<'static, Result<Written>> {
        Box::pin(postings::build((source.values)(), gather, unicode(), out))
    }

    fn merge(&self, inputs: Vec<MergeInput>, out: SegmentWriter) -> BoxFuture<'static, Result<Option<Written>>> {
        Box::pin(postings::merge(inputs, unicode(), out))
    }

    fn filters(&self) -> Option<&dyn FilterSearch> {
        Some(self)
    }
}

impl FilterSearch for Ngram {
    fn parse(&self, predicate: &Predicate, _: u64) -> Option<Capability> {
        let lookups = wanted(predicate).len();
        if lookups == 0 {
            return None;
        }
        Some(Capability { exact: false, counts: false, estimate_ns: lookups as f64 * RANGE_NS, granule: 1 })
    }

    fn estimate<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Estimate>> {
        Box::pin(async move {
            // How many rows have all the trigrams cannot be told from how many have each.
            let (_, rarest) = rarest(search).await?;
            match rarest.first() {
                Some((rows, _)) if *rows < search.segment.rows() / 4 => self.search(search).await.map(Estimate::found),
                first => {
                    let search_ns = rarest.iter().map(|(rows, _)| *rows as f64 * INTERSECT_NS).sum();
                    Ok(Estimate {
                        rows: first.map_or(search.segment.rows(), |(rows, _)| *rows),
                        search_ns,
                        matches: None,
                    })
                }
            }
        })
    }

    fn probe_predicate(&self, value: &ArrayRef) -> Result<Option<Predicate>> {
        let mut text = Vec::new();
        for_each_key(value, |key| text.extend(key.map(|key| String::from_utf8_lossy(key).into_owned())))?;
        Ok(Some(Predicate::Substrings(text)).filter(|predicate| !wanted(predicate).is_empty()))
    }

    fn search<'a>(&'a self, search: Search<'a>) -> BoxFuture<'a, Result<Matches>> {
        Box::pin(async move {
            self.parse(search.predicate, 0).ok_or_else(not_served)?;
            let (postings, rarest) = rarest(search).await?;
            let sets = Vec::from_iter(rarest.into_iter().map(|(_, keys)| keys));
            let all = (0..search.segment.rows()).into();
            Ok(Matches::AtMost(if sets.is_empty() { all } else { postings.rows_in_all(&sets).await? }))
        })
    }
}

fn unicode() -> String {
    let (major, minor, update) = char::UNICODE_VERSION;
    format!("{major}.{minor}.{update}")
}

/// One character for all that `ILIKE` takes as equal. It joins some others too, which only costs a check.
fn fold(letter: char) -> char {
    if letter.is_ascii() {
        return letter.to_ascii_lowercase();
    }
    let lower = |letter: char| letter.to_lowercase().next().unwrap_or(letter);
    lower(lower(letter).to_uppercase().next().unwrap_or(letter))
}

fn trigrams(text: &str, mut visit: impl FnMut(&str)) {
    let folded: String = text.chars().map(fold).collect();
    let starts = || folded.char_indices().map(|(start, _)| start);
    starts().zip(starts().chain([folded.len()]).skip(3)).for_each(|(start, end)| visit(&folded[start..end]));
}

fn gather(texts: &dyn Array, gatherer: &mut Gatherer) -> Result<()> {
    let mut row = 0;
    for_each_key(texts, |text| {
        trigrams(&String::from_utf8_lossy(text.unwrap_or_default()), |trigram| {
            gatherer.add(row, Some(trigram.as_bytes()))
        });
        row += 1;
    })
}

/// Trigrams that every row which passes has.
fn wanted(predicate: &Predicate) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for part in if let Predicate::Substrings(parts) = predicate { &parts[..] } else { &[] } {
        trigrams(part, |trigram| found.extend((found.len() < LOOKED_UP).then(|| trigram.into())));
    }
    found
}

/// The trigrams to intersect, rarest first, each with its count.
async fn rarest(search: Search<'_>) -> Result<(Postings<'_>, Vec<(u64, KeySet)>)> {
    let postings = Postings::open(search).await?;
    // Another version of Unicode may fold a letter differently, but never one of ASCII.
    let same_folding = postings.footer.unicode == unicode();

    let mut counted = Vec::new();
    for trigram in wanted(search.predicate).into_iter().filter(|trigram| same_folding || trigram.is_ascii()) {
        let keys = KeySet::from_iter([KeyRange::point(trigram.as_bytes().into())]);
        counted.push((postings.count(&keys).await?, keys));
    }
    counted.sort_by_key(|(rows, _)| *rows);
    counted.truncate(INTERSECTED);
    Ok((postings, counted))
}

#[test]
fn every_case_of_a_letter_folds_alike() {
    for letter in char::MIN..=char::MAX {
        let cases = [Vec::from_iter(letter.to_lowercase()), Vec::from_iter(letter.to_uppercase())];
        assert!(cases.iter().filter(|case| case.len() == 1).all(|case| fold(case[0]) == fold(letter)), "{letter}");
    }
}
