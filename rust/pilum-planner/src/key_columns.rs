//! Several scalar columns, whose values are taken together as [row keys](pilum_core::value::row_keys).

use pilum_core::value::{Key, KeyRange, KeySet, KeyType};
use pilum_core::{Error, FieldTree, Result};

use crate::describe::value;

/// The columns of a key, in order, each with the type of its own keys.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct KeyColumns(pub(crate) Vec<(usize, KeyType)>);

impl KeyColumns {
    /// It is an error if any of `columns` is no scalar.
    pub fn new(columns: impl IntoIterator<Item = usize>, fields: &FieldTree) -> Result<Self> {
        let typed = |column: usize| {
            let (name, data_type) = (&fields[column].name, fields[column].plain.data_type());
            let unfit = || Error::invalid(format!("the key {name:?} is {data_type}, but must be a scalar"));
            Ok((column, KeyType::of(data_type).ok_or_else(unfit)?))
        };
        columns.into_iter().map(typed).collect::<Result<_>>().map(Self)
    }

    /// The columns.
    pub fn columns(&self) -> Vec<usize> {
        self.0.iter().map(|(column, _)| *column).collect()
    }

    pub(crate) fn position(&self, column: usize) -> Option<usize> {
        self.0.iter().position(|(own, _)| *own == column)
    }

    /// The key of each column in `row_key`, with `None` for a null.
    pub fn split(&self, mut row_key: &[u8]) -> Vec<Option<Key>> {
        self.0.iter().map(|(_, key_type)| key_type.take_part(&mut row_key)).collect()
    }

    /// The row key that has these keys, unless one is null or no value of its column can have it.
    pub(crate) fn join(&self, keys: &[Option<Key>]) -> Option<Key> {
        let mut row_key = Vec::new();
        for ((_, key_type), key) in self.0.iter().zip(keys) {
            key_type.push_part(Some(key.as_deref().filter(|key| key_type.may_have(key))?), &mut row_key);
        }
        Some(row_key[..].into())
    }

    /// For each column, the keys that it has in `row_keys`.
    pub(crate) fn keys_by_column(&self, row_keys: &[Key]) -> Vec<(usize, KeySet)> {
        let mut by_column = vec![Vec::with_capacity(row_keys.len()); self.0.len()];
        for row_key in row_keys {
            let mut rest = &row_key[..];
            for ((_, key_type), keys) in self.0.iter().zip(&mut by_column) {
                keys.extend(key_type.take_part(&mut rest).map(KeyRange::point));
            }
        }
        self.0.iter().zip(by_column).map(|((column, _), keys)| (*column, KeySet::from_iter(keys))).collect()
    }

    /// The names of the columns: one bare, and several as a row.
    pub fn describe(&self, fields: &FieldTree) -> String {
        as_row(self.0.iter().map(|(column, _)| fields[*column].name.clone()).collect())
    }

    /// The values that have `row_key`, in the same manner.
    pub fn describe_key(&self, row_key: &[u8], fields: &FieldTree) -> String {
        let shown = |((column, _), key): (&(usize, KeyType), Option<Key>)| {
            key.map_or("null".into(), |key| value(&key, fields[*column].plain.data_type()))
        };
        as_row(self.0.iter().zip(self.split(row_key)).map(shown).collect())
    }
}

fn as_row(mut items: Vec<String>) -> String {
    if items.len() == 1 { items.remove(0) } else { format!("({})", items.join(", ")) }
}
