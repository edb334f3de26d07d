//! The queries of a text search. Their text has no query syntax, so no character in it is special.

use serde::Deserialize;

/// What a text search looks for. A string is plain words, any of which may match, in every column with a text index.
///
/// It deserializes from such a string, or from an object with the one key `match`, `phrase`, `boolean` or `boost`.
///
/// ```
/// use pilum::{BooleanQuery, MatchQuery, Operator, PhraseQuery, TextQuery};
///
/// let query: TextQuery = BooleanQuery::new()
///     .must(MatchQuery::new("brass hinge").column("title").operator(Operator::And))
///     .must_not(PhraseQuery::new("out of stock").column("notes"))
///     .into();
/// ```
#[derive(Debug, Clone)]
pub struct TextQuery(pub(super) Kind);

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Match(MatchQuery),
    Phrase(PhraseQuery),
    Boolean(BooleanQuery),
    Boost(Box<BoostQuery>),
}

/// How many of a query's words a row must have.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Operator {
    /// At least one.
    #[default]
    #[serde(alias = "or")]
    Or,
    /// All of them.
    #[serde(alias = "and")]
    And,
}

/// The rows that have some words. Over several columns, a row has the score of its best.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct MatchQuery {
    pub(super) query: String,
    #[serde(default)]
    pub(super) columns: Vec<String>,
    /// One for each of the columns, or none.
    #[serde(default)]
    pub(super) boosts: Vec<f64>,
    #[serde(default = "one")]
    pub(super) boost: f64,
    #[serde(default)]
    pub(super) operator: Operator,
    /// `None` to go by each word's length.
    #[serde(default = "exact")]
    pub(super) fuzziness: Option<u32>,
    #[serde(default = "default_expansions")]
    pub(super) max_expansions: usize,
    #[serde(default)]
    pub(super) prefix_length: usize,
}

fn one() -> f64 {
    1.0
}

fn exact() -> Option<u32> {
    Some(0)
}

fn default_expansions() -> usize {
    50
}

impl MatchQuery {
    /// The rows with any of the words of `text`, in any column that has a text index.
    pub fn new(text: impl Into<String>) -> Self {
        Self {
            query: text.into(),
            columns: Vec::new(),
            boosts: Vec::new(),
            boost: one(),
            operator: Operator::Or,
            fuzziness: exact(),
            max_expansions: default_expansions(),
            prefix_length: 0,
        }
    }

    /// Adds a column to look in, instead of all.
    pub fn column(self, name: &str) -> Self {
        self.boosted_column(name, 1.0)
    }

    /// Adds a column whose scores are multiplied by `boost`.
    pub fn boosted_column(mut self, name: &str, boost: f64) -> Self {
        self.boosts.resize(self.columns.len(), 1.0);
        self.columns.push(name.into());
        self.boosts.push(boost);
        self
    }

    /// What its scores are multiplied by.
    pub fn boost(self, boost: f64) -> Self {
        Self { boost, ..self }
    }

    /// How many of its words a row must have, all in one column.
    pub fn operator(self, operator: Operator) -> Self {
        Self { operator, ..self }
    }

    /// Lets each word match the terms within this many edits of it; 2 at most.
    pub fn fuzziness(self, edits: u32) -> Self {
        Self { fuzziness: Some(edits), ..self }
    }

    /// Allows no edit in a word of up to two characters, one in a word of up to five, and two in a longer one.
    pub fn fuzziness_by_length(self) -> Self {
        Self { fuzziness: None, ..self }
    }

    /// How many terms a fuzzy word matches at most; 50 by default.
    pub fn max_expansions(self, terms: usize) -> Self {
        Self { max_expansions: terms, ..self }
    }

    /// How many characters at the start of a fuzzy word allow no edit.
    pub fn prefix_length(self, characters: usize) -> Self {
        Self { prefix_length: characters, ..self }
    }
}

/// The rows that have some words in order. It needs an index [with positions](crate::IndexBuilder::with_position).
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct PhraseQuery {
    pub(super) query: String,
    #[serde(default)]
    pub(super) columns: Vec<String>,
    #[serde(default)]
    pub(super) slop: u32,
}

impl PhraseQuery {
    /// The rows with the phrase `text`, in any column that has a text index.
    pub fn new(text: impl Into<String>) -> Self {
        Self { query: text.into(), columns: Vec::new(), slop: 0 }
    }

    /// Adds a column to look in, instead of all.
    pub fn column(mut self, name: &str) -> Self {
        self.columns.push(name.into());
        self
    }

    /// How many other words may lie among those of the phrase, in all.
    pub fn slop(self, words: u32) -> Self {
        Self { slop: words, ..self }
    }
}

/// Joins queries. A row scores the sum of those that it matches.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
#[must_use]
pub struct BooleanQuery {
    pub(super) must: Vec<TextQuery>,
    pub(super) should: Vec<TextQuery>,
    pub(super) must_not: Vec<TextQuery>,
}

impl BooleanQuery {
    /// One with no part yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a query that every row matches.
    pub fn must(mut self, query: impl Into<TextQuery>) -> Self {
        self.must.push(query.into());
        self
    }

    /// Adds a query that raises the score of the rows that match it. With no `must`, a row matches at least one of these.
    pub fn should(mut self, query: impl Into<TextQuery>) -> Self {
        self.should.push(query.into());
        self
    }

    /// Adds a query that no row matches.
    pub fn must_not(mut self, query: impl Into<TextQuery>) -> Self {
        self.must_not.push(query.into());
        self
    }
}

/// The rows of one query, of which those that match another score less.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
#[must_use]
pub struct BoostQuery {
    pub(super) positive: TextQuery,
    pub(super) negative: TextQuery,
    #[serde(default = "half")]
    pub(super) negative_boost: f64,
}

fn half() -> f64 {
    0.5
}

impl BoostQuery {
    /// The rows that match `positive`, each less half its score for `negative`.
    pub fn new(positive: impl Into<TextQuery>, negative: impl Into<TextQuery>) -> Self {
        Self { positive: positive.into(), negative: negative.into(), negative_boost: half() }
    }

    /// How much of the negative score is taken away.
    pub fn negative_boost(self, share: f64) -> Self {
        Self { negative_boost: share, ..self }
    }
}

impl From<&str> for TextQuery {
    fn from(words: &str) -> Self {
        MatchQuery::new(words).into()
    }
}

impl From<String> for TextQuery {
    fn from(words: String) -> Self {
        MatchQuery::new(words).into()
    }
}

impl From<MatchQuery> for TextQuery {
    fn from(query: MatchQuery) -> Self {
        Self(Kind::Match(query))
    }
}

impl From<PhraseQuery> for TextQuery {
    fn from(query: PhraseQuery) -> Self {
        Self(Kind::Phrase(query))
    }
}

impl From<BooleanQuery> for TextQuery {
    fn from(query: BooleanQuery) -> Self {
        Self(Kind::Boolean(query))
    }
}

impl From<BoostQuery> for TextQuery {
    fn from(query: BoostQuery) -> Self {
        Self(Kind::Boost(Box::new(query)))
    }
}

/// By hand, since an untagged enum would hide what is wrong inside an object.
impl<'de> Deserialize<'de> for TextQuery {
    fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match serde_json::Value::deserialize(input)? {
            serde_json::Value::String(words) => Ok(words.into()),
            other => Kind::deserialize(other).map(Self).map_err(serde::de::Error::custom),
        }
    }
}
