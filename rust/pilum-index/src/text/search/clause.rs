//! A query whose text has been analysed into terms.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use levenshtein_automata::{DFA, Distance, LevenshteinAutomatonBuilder, SINK_STATE};

use crate::text::piece::TermFilter;

/// The most other tokens that a phrase may have among its own.
pub const MOST_SLOP: u32 = 1_000;
/// The positions between the items of a list. It is more than any phrase spans, so that none runs from one into the next.
pub(in crate::text) const ITEM_GAP: u32 = 4_000;

/// Says which rows match, and what each scores. A *column* here is a position among the corpora of the search.
#[derive(Clone)]
pub enum Clause {
    /// The rows that have a word.
    Word(Word),
    /// The rows that have some terms in order. Each scores the sum of those terms' scores.
    Phrase(Phrase),
    /// The rows that match any part, each with the sum of its scores.
    Any(Vec<Clause>),
    /// The rows that match any part, each with the best of its scores.
    Best(Vec<Clause>),
    /// The rows that match all parts, each with the sum of its scores. With no part, no row matches.
    All(Vec<Clause>),
    /// The rows that match the first and not the second.
    Except(Box<[Clause; 2]>),
    /// The rows that match the first. Their score in the second, times the factor, is added.
    Adjusted(Box<[Clause; 2]>, f64),
}

/// One word of a query.
#[derive(Clone)]
pub struct Word {
    /// The column to look in.
    pub column: usize,
    /// Its term.
    pub term: String,
    /// What its score is multiplied by.
    pub boost: f64,
    /// Which other terms count for it, if any do.
    pub fuzzy: Option<Arc<Fuzzy>>,
}

/// Terms that must stand in order.
#[derive(Clone)]
pub struct Phrase {
    /// The column to look in.
    pub column: usize,
    /// Each after its position in the phrase. Those must increase, and lie below [`Self::MOST_TOKENS`].
    pub terms: Vec<(u32, String)>,
    /// How many further tokens may lie among them, in all; at most [`MOST_SLOP`].
    pub slop: u32,
}

impl Phrase {
    /// The most tokens in a phrase.
    pub const MOST_TOKENS: u32 = ITEM_GAP - MOST_SLOP;
}

/// The terms that are within a few edits of one. An edit adds, removes or replaces a character.
pub struct Fuzzy {
    automaton: DFA,
    pub(super) prefix: String,
    pub(super) most_terms: usize,
}

impl Fuzzy {
    /// The most edits.
    pub const MOST_EDITS: u8 = 2;

    /// The closest `most_terms` of those within one or two `edits` of `term`, which share its first characters.
    pub fn new(term: &str, edits: u8, prefix_length: usize, most_terms: usize) -> Self {
        static BUILDERS: [LazyLock<LevenshteinAutomatonBuilder>; 2] = [
            LazyLock::new(|| LevenshteinAutomatonBuilder::new(1, false)),
            LazyLock::new(|| LevenshteinAutomatonBuilder::new(2, false)),
        ];
        let automaton = BUILDERS[usize::from(edits > 1)].build_dfa(term);
        Self { automaton, prefix: term.chars().take(prefix_length).collect(), most_terms }
    }

    /// How many edits away `term` is, if it is near enough.
    #[inline]
    pub(super) fn edits(&self, term: &[u8]) -> Option<u8> {
        let step = |state, &byte| Some(self.automaton.transition(state, byte)).filter(|&next| next != SINK_STATE);
        match self.automaton.distance(term.iter().try_fold(self.automaton.initial_state(), step)?) {
            Distance::Exact(edits) if term.starts_with(self.prefix.as_bytes()) => Some(edits),
            _ => None,
        }
    }
}

impl Clause {
    /// Its words and phrases.
    pub(super) fn leaves(&self) -> Vec<&Self> {
        let parts = match self {
            Self::Word(_) | Self::Phrase(_) => return vec![self],
            Self::Any(parts) | Self::Best(parts) | Self::All(parts) => &parts[..],
            Self::Except(both) | Self::Adjusted(both, _) => &both[..],
        };
        parts.iter().flat_map(Self::leaves).collect()
    }

    /// The terms that it looks for in `column`, as text for people.
    pub fn describe_terms(&self, column: usize) -> String {
        let describe = |leaf: &Self| match leaf {
            Self::Word(word) if word.column == column => {
                Some(format!("{}{}", word.term, if word.fuzzy.is_some() { " (fuzzy)" } else { "" }))
            }
            Self::Phrase(phrase) if phrase.column == column && !phrase.terms.is_empty() => {
                Some(format!("\"{}\"", Vec::from_iter(phrase.terms.iter().map(|(_, term)| &term[..])).join(" ")))
            }
            _ => None,
        };
        let terms = Vec::from_iter(self.leaves().into_iter().filter_map(describe));
        if terms.is_empty() {
            "no terms, since the query has no word that the index keeps".into()
        } else {
            terms.join(", ")
        }
    }

    /// Says whether a term of `column` can matter to it.
    pub fn term_filter(&self, column: usize) -> TermFilter {
        let (mut terms, mut fuzzy) = (HashSet::new(), Vec::new());
        for leaf in self.leaves() {
            match leaf {
                Self::Word(word) if word.column == column => {
                    terms.insert(word.term.clone());
                    fuzzy.extend(word.fuzzy.clone());
                }
                Self::Phrase(phrase) if phrase.column == column => {
                    terms.extend(phrase.terms.iter().map(|(_, term)| term.clone()));
                }
                _ => {}
            }
        }
        Arc::new(move |term| terms.contains(term) || fuzzy.iter().any(|each| each.edits(term.as_bytes()).is_some()))
    }
}
