//! The tagged keys of a path's values, and the conditions on them that conditions on a function's result come to.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, LargeBinaryBuilder};
use pilum_core::Result;
use pilum_core::value::{Key, KeyPredicate, KeyRange, KeySet, for_each_key};

use super::{Found, JsonPath};

const NOTHING: u8 = 0;
const BOOL: u8 = 1;
const INT: u8 = 2;
const FLOAT: u8 = 3;
const STRING: u8 = 4;
const OTHER: u8 = 5;

/// One of the JSON functions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Getter {
    Int,
    Float,
    String,
    Bool,
    Exists,
}

impl JsonPath {
    /// The tagged key of what each of `documents` holds here; null for one that is null or malformed.
    pub fn keys(&self, documents: &dyn Array) -> Result<ArrayRef> {
        let mut keys = LargeBinaryBuilder::with_capacity(documents.len(), 9 * documents.len());
        for_each_key(documents, |document| {
            keys.append_option(document.and_then(|document| self.find(document)).map(|found| match found {
                Found::Nothing => tagged(NOTHING, &[]),
                Found::Bool(value) => tagged(BOOL, &Key::signed(value.into())),
                Found::Int(value) => tagged(INT, &Key::signed(value)),
                Found::Float(value) => tagged(FLOAT, &Key::float(value)),
                Found::String(value) => tagged(STRING, value.as_bytes()),
                Found::Other => tagged(OTHER, &[]),
            }));
        })?;
        Ok(Arc::new(keys.finish()))
    }
}

fn tagged(tag: u8, key: &[u8]) -> Vec<u8> {
    [&[tag], key].concat()
}

fn under(tag: u8, range: &KeyRange) -> KeyRange {
    let end = range.end.as_ref().map_or(vec![tag + 1], |end| tagged(tag, end));
    KeyRange { start: tagged(tag, &range.start)[..].into(), end: Some(end[..].into()) }
}

/// The tagged keys for which the result of `getter` passes `predicate`.
pub(crate) fn as_keys(getter: Getter, predicate: &KeyPredicate) -> KeyPredicate {
    let everything = KeySet::all();
    let all_of = |tag| under(tag, &everything.ranges()[0]);
    let passing = predicate.keys.ranges().iter();
    let (mut keys, typed): (Vec<_>, &[u8]) = match getter {
        Getter::Int => (passing.map(|range| under(INT, range)).collect(), &[INT]),
        Getter::String => (passing.map(|range| under(STRING, range)).collect(), &[STRING]),
        Getter::Bool => (passing.map(|range| under(BOOL, range)).collect(), &[BOOL]),
        Getter::Float => {
            let both = |range| [Some(under(FLOAT, range)), integers_in(range).map(|range| under(INT, &range))];
            (passing.flat_map(both).flatten().collect(), &[INT, FLOAT])
        }
        Getter::Exists => {
            let tags = (NOTHING..=OTHER).filter(|&tag| predicate.keys.contains(&Key::signed((tag != NOTHING).into())));
            return KeyPredicate { keys: tags.map(all_of).collect(), null: predicate.null };
        }
    };
    keys.extend((NOTHING..=OTHER).filter(|tag| predicate.null && !typed.contains(tag)).map(all_of));
    KeyPredicate { keys: keys.into_iter().collect(), null: predicate.null }
}

/// The integers that are in a range of floats once they are rounded to one.
fn integers_in(floats: &KeyRange) -> Option<KeyRange> {
    let first_from = |bound: &Key| {
        let (mut low, mut high) = (i128::from(i64::MIN), i128::from(i64::MAX) + 1);
        while low < high {
            let middle = (low + high) >> 1;
            if Key::float(middle as i64 as f64) < *bound { low = middle + 1 } else { high = middle }
        }
        low
    };
    let (first, end) = (first_from(&floats.start), floats.end.as_ref().map_or(1 << 63, first_from));
    (first < end)
        .then(|| KeyRange { start: Key::signed(first as i64), end: Some(Key::signed((end - 1) as i64).successor()) })
}
