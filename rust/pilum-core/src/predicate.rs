use crate::geo::BoxPredicate;
use crate::value::KeyPredicate;

/// A condition on one column that compares it with constants: what statistics and indexes can serve.
#[derive(Debug, Clone, PartialEq)]
pub enum Predicate {
    /// On a scalar column.
    Keys(KeyPredicate),
    /// On a box column, or on the boxes of a geometry column.
    Boxes(BoxPredicate),
}

impl Predicate {
    /// The predicate, if it is on a scalar column.
    pub fn keys(&self) -> Option<&KeyPredicate> {
        if let Self::Keys(keys) = self { Some(keys) } else { None }
    }

    /// The predicate, if it is on boxes.
    pub fn boxes(&self) -> Option<&BoxPredicate> {
        if let Self::Boxes(boxes) = self { Some(boxes) } else { None }
    }
}
