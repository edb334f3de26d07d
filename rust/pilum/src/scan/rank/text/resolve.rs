//! Turns a query into a clause. It finds each column's index, analyses the text as that index does, and checks limits.

use std::collections::BTreeMap;
use std::sync::Arc;

use pilum_core::{Error, FieldNode, Result};
use pilum_index::text::{Analyzer, Clause, Fuzzy, MOST_SLOP, Phrase, Word, is_text};

use super::query::{BooleanQuery, Kind, MatchQuery, Operator, PhraseQuery, TextQuery};
use crate::snapshot::OpenSnapshot;

/// The limits of one query. A word counts once for each column that it is sought in.
const MOST_WORDS: usize = 1024;
const MOST_FUZZY_WORDS: usize = 64;
const MOST_EXPANSIONS: usize = 1024;
const MOST_FUZZY_CHARACTERS: usize = 255;
const MOST_PARTS: usize = 1024;
const MOST_DEPTH: usize = 16;
/// Boosts stay below this, so that scores stay finite.
const MOST_BOOST: f64 = 1e9;

pub(super) struct Resolver<'a> {
    snapshot: &'a OpenSnapshot,
    ignored: &'a [String],
    /// The positions in the table of the indexes that it has chosen. A clause's column is a position in this.
    pub indexes: Vec<usize>,
    /// The counts so far, which are checked against the limits.
    words: usize,
    fuzzy_words: usize,
    parts: usize,
}

impl<'a> Resolver<'a> {
    pub fn new(snapshot: &'a OpenSnapshot, ignored: &'a [String]) -> Self {
        Self { snapshot, ignored, indexes: Vec::new(), words: 0, fuzzy_words: 0, parts: 0 }
    }

    /// The clause of a query that lies within `depth` others.
    pub fn clause(&mut self, query: &TextQuery, depth: usize) -> Result<Clause> {
        self.parts += 1;
        at_most("parts", self.parts, MOST_PARTS)?;
        at_most("levels of nested queries", depth, MOST_DEPTH)?;
        match &query.0 {
            Kind::Match(query) => self.matching(query),
            Kind::Phrase(query) => self.phrase(query),
            Kind::Boolean(query) => self.boolean(query, depth + 1),
            Kind::Boost(query) => {
                let both = [self.clause(&query.positive, depth + 1)?, self.clause(&query.negative, depth + 1)?];
                Ok(Clause::Adjusted(Box::new(both), -checked_boost("negative_boost", query.negative_boost)?))
            }
        }
    }

    fn boolean(&mut self, query: &BooleanQuery, depth: usize) -> Result<Clause> {
        let mut each = |queries: &[TextQuery]| queries.iter().map(|query| self.clause(query, depth)).collect();
        let [must, should, must_not]: [Result<Vec<_>>; 3] =
            [each(&query.must), each(&query.should), each(&query.must_not)];
        let (must, should, must_not) = (must?, should?, must_not?);

        let wanted = match (must.is_empty(), should.is_empty()) {
            (true, true) => return Err(Error::invalid("a boolean query needs a MUST or a SHOULD part")),
            (true, false) => Clause::Any(should),
            (false, true) => Clause::All(must),
            (false, false) => Clause::Adjusted(Box::new([Clause::All(must), Clause::Any(should)]), 1.0),
        };
        Ok(if must_not.is_empty() { wanted } else { Clause::Except(Box::new([wanted, Clause::Any(must_not)])) })
    }

    fn matching(&mut self, query: &MatchQuery) -> Result<Clause> {
        let (boosts, columns) = (query.boosts.len(), query.columns.len());
        if boosts > 0 && boosts != columns {
            return Err(Error::invalid(format!("the query has {columns} columns, but {boosts} boosts")));
        }
        within("fuzziness", query.fuzziness.unwrap_or(0) as usize, 0, Fuzzy::MOST_EDITS.into())?;
        within("max_expansions", query.max_expansions, 1, MOST_EXPANSIONS)?;

        let mut by_column = Vec::new();
        for (number, (column, analyzer)) in self.columns(&query.columns, false)?.into_iter().enumerate() {
            let boost = checked_boost("a boost", query.boosts.get(number).copied().unwrap_or(1.0))?;
            let boost = boost * checked_boost("a boost", query.boost)?;
            let mut repeats = BTreeMap::<String, f64>::new();
            for (_, term) in self.terms(analyzer, &query.query)? {
                *repeats.entry(term).or_default() += 1.0;
            }

            let word = |(term, times): (String, f64)| {
                Ok(Clause::Word(Word { column, fuzzy: self.fuzzy(query, &term)?, term, boost: boost * times }))
            };
            let words = repeats.into_iter().map(word).collect::<Result<_>>()?;
            by_column.push(if query.operator == Operator::And { Clause::All(words) } else { Clause::Any(words) });
        }
        Ok(Clause::Best(by_column))
    }

    fn fuzzy(&mut self, query: &MatchQuery, term: &str) -> Result<Option<Arc<Fuzzy>>> {
        let characters = term.chars().count();
        let edits = query.fuzziness.unwrap_or(u32::from(characters > 2) + u32::from(characters > 5));
        if edits == 0 {
            return Ok(None);
        }
        self.fuzzy_words += 1;
        at_most("fuzzy words", self.fuzzy_words, MOST_FUZZY_WORDS)?;
        at_most("characters in a fuzzy word", characters, MOST_FUZZY_CHARACTERS)?;
        Ok(Some(Arc::new(Fuzzy::new(term, edits as u8, query.prefix_length, query.max_expansions))))
    }

    fn phrase(&mut self, query: &PhraseQuery) -> Result<Clause> {
        within("slop", query.slop as usize, 0, MOST_SLOP as usize)?;
        let mut by_column = Vec::new();
        for (column, analyzer) in self.columns(&query.columns, true)? {
            let terms = self.terms(analyzer, &query.query)?;
            let tokens = terms.last().map_or(0, |(position, _)| *position as usize + 1);
            at_most("words in a phrase, with its stop words", tokens, Phrase::MOST_TOKENS as usize)?;
            by_column.push(Clause::Phrase(Phrase { column, terms, slop: query.slop }));
        }
        Ok(Clause::Best(by_column))
    }

    /// The terms of `text`, as pairs of a position and a term.
    fn terms(&mut self, analyzer: &Analyzer, text: &str) -> Result<Vec<(u32, String)>> {
        let mut terms = Vec::new();
        analyzer.for_each_term(text, |position, term| {
            self.words += 1;
            if self.words <= MOST_WORDS {
                terms.push((position, term.into()));
            }
        });
        at_most("words", self.words, MOST_WORDS)?;
        Ok(terms)
    }

    /// The clause's column number and the analyzer for each of `names`. No names means every column with a text index.
    fn columns(&mut self, names: &[String], needs_positions: bool) -> Result<Vec<(usize, &'a Analyzer)>> {
        let (snapshot, fields) = (self.snapshot, self.snapshot.schema.fields());
        let mut columns = names.iter().map(|name| fields.resolve_name(name)).collect::<Result<Vec<_>>>()?;
        if names.is_empty() {
            let indexed = (0..snapshot.open_indexes.len()).filter(|&index| snapshot.open_indexes[index].text.is_some());
            columns.extend(indexed.map(|index| snapshot.index_table[index].column));
            columns.sort_unstable();
            columns.dedup();
        }
        if columns.is_empty() {
            return Err(Error::invalid(
                "no column has a text index; create one with create_scalar_index(column, \"INVERTED\")",
            ));
        }
        columns.into_iter().map(|column| self.column(column, needs_positions)).collect()
    }

    /// Chooses a text index on `column`. If several would do, it takes the first by name, and an ignored one only if
    /// all are ignored.
    fn column(&mut self, column: usize, needs_positions: bool) -> Result<(usize, &'a Analyzer)> {
        let snapshot = self.snapshot;
        let with_analyzer = |index: usize| Some((index, &**snapshot.open_indexes[index].text.as_ref()?.analyzer()));
        let indexes = snapshot.index_table.on_column(column).filter_map(with_analyzer);
        let (index, analyzer) = indexes
            .filter(|(_, analyzer)| analyzer.settings().with_position || !needs_positions)
            .min_by_key(|(index, _)| self.ignored.contains(&snapshot.index_table[*index].name))
            .ok_or_else(|| no_index(&snapshot.schema.fields()[column], needs_positions))?;

        let known = self.indexes.iter().position(|&chosen| chosen == index);
        let position = known.unwrap_or_else(|| {
            self.indexes.push(index);
            self.indexes.len() - 1
        });
        Ok((position, analyzer))
    }
}

fn no_index(column: &FieldNode, needs_positions: bool) -> Error {
    let (name, data_type) = (&column.name, column.plain.data_type());
    Error::invalid(if !is_text(data_type) {
        format!("{name:?} is {data_type}, but a text search needs strings")
    } else if needs_positions {
        format!(
            "a phrase needs a text index with positions on {name:?}; \
             create one with create_scalar_index({name:?}, \"INVERTED\", with_position=True)"
        )
    } else {
        format!("{name:?} has no text index; create one with create_scalar_index({name:?}, \"INVERTED\")")
    })
}

fn at_most(what: &str, count: usize, most: usize) -> Result<()> {
    if count > most { Err(Error::invalid(format!("a text query has at most {most} {what}"))) } else { Ok(()) }
}

fn within(name: &str, value: usize, least: usize, most: usize) -> Result<()> {
    if (least..=most).contains(&value) {
        return Ok(());
    }
    Err(Error::invalid(format!("{name} must be from {least} to {most}, not {value}")))
}

fn checked_boost(name: &str, boost: f64) -> Result<f64> {
    if (0.0..=MOST_BOOST).contains(&boost) {
        return Ok(boost);
    }
    Err(Error::invalid(format!("{name} must be from 0 to {MOST_BOOST}, not {boost}")))
}
