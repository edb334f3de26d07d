use arrow::array::{Array, BooleanArray};
use arrow::buffer::BooleanBuffer;

use crate::Result;
use crate::geo::BoxPredicate;
use crate::types::Lists;
use crate::value::{KeyPredicate, KeySet};

/// A condition on one column that compares it with constants: what statistics and indexes can serve.
#[derive(Debug, Clone, PartialEq)]
pub enum Predicate {
    /// On a scalar column, or on a path in a JSON column.
    Keys(KeyPredicate),
    /// On a box column, or on the boxes of a geometry column.
    Boxes(BoxPredicate),
    /// On a column of lists.
    Labels(LabelPredicate),
    /// On a text column: a row can pass only if it holds each of these, in some letter case.
    Substrings(Vec<String>),
    /// On a text column, or a column of lists of text: the rows that have each of these tokens, which are in lower case.
    Tokens(Vec<String>),
}

/// The lists that have an item in every one of these sets. There is at least one set.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct LabelPredicate(pub Vec<KeySet>);

impl LabelPredicate {
    /// Its outcome for each of `lists`, which is null for a null list.
    pub fn evaluate(&self, lists: &dyn Array) -> Result<BooleanArray> {
        let lists = Lists::of(lists)?;
        let mut passing = BooleanBuffer::new_set(lists.len());
        for keys in &self.0 {
            let found = KeyPredicate { keys: keys.clone(), null: false }.evaluate(&lists.items)?;
            passing &= &BooleanBuffer::collect_bool(lists.len(), |row| lists.span(row).any(|item| found.value(item)));
        }
        Ok(BooleanArray::new(passing, lists.nulls))
    }
}

impl Predicate {
    /// The predicate, if it is on a scalar column.
    pub fn keys(&self) -> Option<&KeyPredicate> {
        if let Self::Keys(keys) = self { Some(keys) } else { None }
    }

    /// Its tokens, if it asks for some.
    pub fn tokens(&self) -> Option<&[String]> {
        if let Self::Tokens(tokens) = self { Some(tokens) } else { None }
    }

    /// The predicate, if it is on boxes.
    pub fn boxes(&self) -> Option<&BoxPredicate> {
        if let Self::Boxes(boxes) = self { Some(boxes) } else { None }
    }
}
