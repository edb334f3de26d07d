//! A search by BM25. It first fetches the postings of all its terms in all parts, which gives their statistics. Then it
//! scores one span of rows after another, in dataset order.

mod clause;
mod corpus;
mod max_score;
mod scorers;
mod tally;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use futures::future::try_join_all;
use pilum_core::store::Counters;
use pilum_core::{Budget, Error, Result};

pub(super) use self::clause::ITEM_GAP;
pub use self::clause::{Clause, Fuzzy, MOST_SLOP, Phrase, Word};
pub use self::corpus::{Corpus, Part, Span};
use self::corpus::{Expansion, PartLengths, TermPostings};
pub use self::max_score::Allowed;
use self::max_score::MaxScore;
use self::scorers::{All, Amended, Amendment, Any, Boxed, InOrder, Term};
use self::tally::Tally;
use super::bm25::{self, Totals};
use super::stored::Cursor;
use crate::top::Top;

/// The most terms in a query, once its fuzzy words are expanded.
const MOST_TERMS: usize = 4096;

/// A search that has all it needs in memory.
pub struct TextSearch {
    clause: Arc<Clause>,
    columns: Vec<Column>,
    expansions: Vec<(Arc<Fuzzy>, Expansion)>,
    budget: Budget,
}

struct Column {
    corpus: Arc<Corpus>,
    parts: Vec<PartLengths>,
    totals: Totals,
    postings: BTreeMap<String, TermPostings>,
}

impl Column {
    /// Fetches `terms`, each of which says whether its positions are needed. All requests go in one round.
    async fn load(corpus: Arc<Corpus>, terms: BTreeMap<String, bool>, counters: &Counters) -> Result<Self> {
        let postings =
            Vec::from_iter(terms.iter().map(|(term, positions)| corpus.postings(term, *positions, counters)));
        let (parts, postings) = futures::try_join!(corpus.lengths(counters), try_join_all(postings))?;
        let postings = terms.into_keys().zip(postings).collect();
        Ok(Self { totals: corpus.totals(&parts), corpus, parts, postings })
    }

    /// The span that has `row`.
    fn span_of(&self, row: u64) -> Option<&Span> {
        self.corpus.spans.get(self.corpus.spans.partition_point(|span| span.rows.end <= row))
    }

    fn weight(&self, term: &str) -> f64 {
        bm25::weight(self.postings[term].rows, self.totals.documents)
    }

    /// The scorer of `term` in `rows`, which lie in one span; `None` if that span's part lacks it.
    fn scorer(&self, term: &str, weight: f64, rows: &Range<u64>) -> Option<Term<'_>> {
        let span = self.span_of(rows.start)?;
        let part = &self.parts[span.part];
        let first = span.first + (rows.start - span.rows.start) as u32;
        Some(Term {
            cursor: Cursor::new(self.postings[term].lists[span.part].as_ref()?),
            lengths: &part.lengths,
            span: first..first + (rows.end - rows.start) as u32,
            weight,
            mean_length: self.totals.mean_length(),
            part_mean_length: part.totals.mean_length(),
            row: 0,
        })
    }
}

impl TextSearch {
    /// Fetches what `clause` needs of `corpora`, whose spans must cover the same rows.
    pub async fn load(clause: Arc<Clause>, corpora: Vec<Arc<Corpus>>, counters: &Counters) -> Result<Self> {
        // For each column, the terms to fetch and whether their positions are needed.
        let mut terms = vec![BTreeMap::new(); corpora.len()];
        let mut expansions = Vec::new();
        for leaf in clause.leaves() {
            match leaf {
                Clause::Word(Word { column, fuzzy: Some(fuzzy), .. }) => {
                    let near = corpora[*column].expand(fuzzy, counters).await?;
                    near.iter().for_each(|(term, _)| _ = terms[*column].entry(term.clone()).or_insert(false));
                    expansions.push((fuzzy.clone(), near));
                }
                Clause::Word(word) => _ = terms[word.column].entry(word.term.clone()).or_insert(false),
                Clause::Phrase(phrase) => {
                    terms[phrase.column].extend(phrase.terms.iter().map(|(_, term)| (term.clone(), true)));
                }
                _ => {}
            }
        }
        if terms.iter().map(BTreeMap::len).sum::<usize>() > MOST_TERMS {
            return Err(Error::invalid(format!(
                "the query expands to more than {MOST_TERMS} terms; lower its fuzziness or max_expansions"
            )));
        }

        let columns = corpora.into_iter().zip(terms).map(|(corpus, terms)| Column::load(corpus, terms, counters));
        Ok(Self {
            columns: try_join_all(Vec::from_iter(columns)).await?,
            clause,
            expansions,
            budget: counters.budget().clone(),
        })
    }

    /// About how many postings it may go through.
    pub fn work(&self) -> u64 {
        const POSITIONS_COST: u64 = 8;
        let rows = |column: usize, term: &String| self.columns[column].postings.get(term).map_or(0, |found| found.rows);
        let of_leaf = |leaf: &Clause| match leaf {
            Clause::Word(word) if word.fuzzy.is_some() => self.columns[word.column].totals.documents,
            Clause::Word(word) => rows(word.column, &word.term),
            Clause::Phrase(phrase) => {
                let rarest = phrase.terms.iter().map(|(_, term)| rows(phrase.column, term)).min().unwrap_or(0);
                rarest * POSITIONS_COST * (phrase.terms.len() as u64).pow(2)
            }
            _ => 0,
        };
        self.clause.leaves().into_iter().map(of_leaf).sum()
    }

    /// The scores and the numbers of the best `k` rows, best first. Of two that score alike, the earlier comes first.
    pub fn best(&self, k: usize, allowed: &dyn Allowed) -> Result<Vec<(f32, u64)>> {
        let mut best = Top::new(k);
        let mut tally = Tally::default();
        let mut start = allowed.run_from(0).filter(|_| k > 0);
        while let Some(Range { start: first, .. }) = start
            && let Some(end) = self.columns.iter().filter_map(|column| Some(column.span_of(first)?.rows.end)).min()
        {
            let rows = first..end;
            MaxScore::new(self.addends(&self.clause, &rows), rows, allowed, &mut tally).run(&mut best, &self.budget)?;
            self.budget.admit(best.len() * size_of::<(f32, u64)>())?;
            start = allowed.run_from(end);
        }
        Ok(best.into_sorted().map(|(negated, row)| (0.0 - negated, row)).collect())
    }

    /// Scorers whose sum is `clause` in `rows`.
    fn addends(&self, clause: &Clause, rows: &Range<u64>) -> Vec<Boxed<'_>> {
        match clause {
            Clause::Any(parts) => parts.iter().flat_map(|part| self.addends(part, rows)).collect(),
            Clause::Best(parts) | Clause::All(parts) if let [only] = &parts[..] => self.addends(only, rows),
            other => Vec::from_iter(self.scorer(other, rows)),
        }
    }

    /// `None` if no row among `rows` can match.
    fn scorer(&self, clause: &Clause, rows: &Range<u64>) -> Option<Boxed<'_>> {
        let amended = |[main, other]: &[Clause; 2], amendment| -> Option<Boxed<'_>> {
            let main = self.scorer(main, rows)?;
            let Some(other) = self.scorer(other, rows) else { return Some(main) };
            Some(Box::new(Amended { main, other, amendment, row: 0 }))
        };
        match clause {
            Clause::Word(word) => self.word_scorer(word, rows),
            Clause::Phrase(phrase) => self.phrase_scorer(phrase, rows),
            Clause::Any(_) => any_of(self.addends(clause, rows), |a, b| a + b),
            Clause::Best(parts) => any_of(parts.iter().filter_map(|part| self.scorer(part, rows)).collect(), f64::max),
            Clause::All(parts) => {
                let parts: Vec<_> = parts.iter().map(|part| self.scorer(part, rows)).collect::<Option<_>>()?;
                (!parts.is_empty()).then(|| Box::new(All::new(parts)) as Boxed<'_>)
            }
            Clause::Except(both) => amended(both, Amendment::Excluded),
            Clause::Adjusted(both, factor) => amended(both, Amendment::Adjusted(*factor)),
        }
    }

    fn word_scorer(&self, word: &Word, rows: &Range<u64>) -> Option<Boxed<'_>> {
        let column = &self.columns[word.column];
        let Some(fuzzy) = &word.fuzzy else {
            return Some(Box::new(column.scorer(&word.term, word.boost * column.weight(&word.term), rows)?));
        };

        let (_, near) = self.expansions.iter().find(|(expanded, _)| Arc::ptr_eq(expanded, fuzzy))?;
        // All weigh as the commonest does, or else a rare misspelling would outrank the word itself.
        let weight = word.boost * near.iter().map(|(term, _)| column.weight(term)).reduce(f64::min)?;
        let scorers = near.iter().filter_map(|(term, edits)| column.scorer(term, weight / f64::from(1 + edits), rows));
        any_of(scorers.map(|scorer| Box::new(scorer) as Boxed<'_>).collect(), f64::max)
    }

    fn phrase_scorer(&self, phrase: &Phrase, rows: &Range<u64>) -> Option<Boxed<'_>> {
        let column = &self.columns[phrase.column];
        let placed =
            |(position, term): &(u32, String)| Some((*position, column.scorer(term, column.weight(term), rows)?));
        let terms: Vec<_> = phrase.terms.iter().map(placed).collect::<Option<_>>()?;
        (!terms.is_empty()).then(|| Box::new(InOrder::new(terms, phrase.slop, &self.budget)) as Boxed<'_>)
    }
}

fn any_of(mut parts: Vec<Boxed<'_>>, combine: fn(f64, f64) -> f64) -> Option<Boxed<'_>> {
    if parts.len() > 1 { Some(Box::new(Any::new(parts, combine))) } else { parts.pop() }
}
