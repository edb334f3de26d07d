//! The one order of values, and the predicates and bounds that are stated in it.
//!
//! Every scalar value has a [`Key`]: bytes that sort as the value does. Scans, statistics and indexes all
//! compare keys, so they cannot disagree.

mod bounds;
mod key;
mod key_set;
mod mask;
mod predicate;
mod row_key;
mod sieve;
mod word_ranges;

pub use bounds::{Bounds, Extent, StoredBounds, Trust, Verdict};
pub use key::{Key, KeyType, for_each_key, leading_word, push_terminated, same_keys, value_of, words};
pub use key_set::{KeyRange, KeySet};
pub use mask::mask_of;
pub use predicate::KeyPredicate;
pub use row_key::{Direction, directed_row_keys, row_keys};
pub use sieve::Sieve;
