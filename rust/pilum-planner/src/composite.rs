//! What a composite index can serve of a conjunction: lists of values for its first columns, and any comparison on the
//! next.

use pilum_core::Predicate;
use pilum_core::value::{Key, KeyPredicate, KeyRange, KeySet, KeyType};

use crate::filter::Source;
use crate::{Filter, KeyColumns, Leaf};

/// The lists of two columns are multiplied only up to this many ranges. Past that, the second is checked on the rows.
const MOST_RANGES: usize = 16 << 10;

/// The search of an index that stands for some leaves.
#[derive(Debug, Clone)]
pub struct Lookup {
    /// What the index's own keys must pass.
    pub predicate: Predicate,
    /// The numbers of the leaves. A row that passes the predicate passes them all, and any other fails their conjunction.
    pub leaves: Vec<usize>,
}

/// The starts that the row keys of a conjunction's rows can have.
pub(crate) struct Prefixes {
    pub keys: Vec<Vec<u8>>,
    /// How many columns each has.
    pub columns: usize,
    /// The leaves that they settle.
    pub leaves: Vec<usize>,
}

/// The values that some neighbouring columns of a key can have together.
struct Listed {
    parts: Vec<Vec<u8>>,
    columns: usize,
    leaves: Vec<usize>,
}

impl Filter {
    /// The leaves among its conjuncts.
    pub(crate) fn required_leaves(&self) -> Vec<&Leaf> {
        self.conjuncts().iter().filter_map(|part| if let Self::Leaf(leaf) = part { Some(leaf) } else { None }).collect()
    }

    /// The leaves of each of its conjunctions, at any depth. One that stands alone is a conjunction too.
    pub(crate) fn conjunctions(&self) -> Vec<Vec<&Leaf>> {
        let alternatives =
            self.conjuncts().iter().flat_map(|part| if let Self::Or(parts) = part { &parts[..] } else { &[] });
        [self.required_leaves()].into_iter().chain(alternatives.flat_map(Self::conjunctions)).collect()
    }
}

/// The leaf among `leaves` that compares `column` itself with constants, and its predicate.
pub(crate) fn comparison_on<'a>(leaves: &[&'a Leaf], column: usize) -> Option<(usize, &'a KeyPredicate)> {
    let leaf = leaves.iter().find(|leaf| leaf.column == column && leaf.compared_keys().is_some())?;
    Some((leaf.number, leaf.compared_keys()?))
}

/// How an index with this `key` serves the conjunction of `leaves`, if they say anything of its first column.
pub(crate) fn lookup(key: &KeyColumns, leaves: &[&Leaf]) -> Option<Lookup> {
    let Prefixes { keys: prefixes, columns, leaves: mut served } = Prefixes::of(&key.0, leaves);
    let next = key.0.get(columns).and_then(|&(column, key_type)| Some((key_type, comparison_on(leaves, column)?)));
    let next = next.filter(|(_, (_, predicate))| may_multiply(prefixes.len(), predicate.keys.ranges().len()));

    let keys: KeySet = match next {
        Some((key_type, (leaf, predicate))) => {
            served.push(leaf);
            prefixes.iter().flat_map(|prefix| ranges_after(prefix, key_type, predicate)).collect()
        }
        None if columns == 0 => return None,
        None if columns == key.0.len() => prefixes.iter().map(|whole| KeyRange::point(whole[..].into())).collect(),
        None => prefixes.iter().map(|prefix| KeyRange::prefixed(prefix[..].into())).collect(),
    };
    Some(Lookup { predicate: Predicate::Keys(KeyPredicate { keys, null: false }), leaves: served })
}

/// The row keys that start with `prefix`, and whose next column passes `predicate`.
pub(crate) fn ranges_after(
    prefix: &[u8],
    key_type: KeyType,
    predicate: &KeyPredicate,
) -> impl Iterator<Item = KeyRange> {
    let null = predicate.null.then(|| KeyRange::prefixed([prefix, &part(key_type, None)].concat()[..].into()));
    predicate.keys.ranges().iter().map(move |range| key_type.part_range(prefix, range)).chain(null)
}

fn may_multiply(a: usize, b: usize) -> bool {
    a <= 1 || b <= 1 || a.saturating_mul(b) <= MOST_RANGES
}

fn part(key_type: KeyType, key: Option<&[u8]>) -> Vec<u8> {
    let mut part = Vec::new();
    key_type.push_part(key, &mut part);
    part
}

impl Prefixes {
    /// Those over as many of `columns` as `leaves` list the values of.
    pub fn of(columns: &[(usize, KeyType)], leaves: &[&Leaf]) -> Self {
        let mut prefixes = Self { keys: vec![Vec::new()], columns: 0, leaves: Vec::new() };
        while let rest @ [next, ..] = &columns[prefixes.columns..]
            && let Some(listed) = Listed::by_rows(rest, leaves).or_else(|| Listed::by_values(*next, leaves))
            && may_multiply(prefixes.keys.len(), listed.parts.len())
        {
            let longer = prefixes
                .keys
                .iter()
                .flat_map(|prefix| listed.parts.iter().map(move |part| [&prefix[..], part].concat()));
            prefixes.keys = longer.collect();
            prefixes.columns += listed.columns;
            prefixes.leaves.extend(listed.leaves);
        }
        prefixes
    }
}

impl Listed {
    /// From an equality or an `IN` on one column.
    fn by_values((column, key_type): (usize, KeyType), leaves: &[&Leaf]) -> Option<Self> {
        let (leaf, predicate) = comparison_on(leaves, column).filter(|(_, predicate)| predicate.keys.is_points())?;
        let keys = predicate.keys.ranges().iter().map(|point| &point.start[..]).filter(|key| key_type.may_have(key));
        let parts = keys.map(Some).chain(predicate.null.then_some(None)).map(|key| part(key_type, key)).collect();
        Some(Self { parts, columns: 1, leaves: vec![leaf] })
    }

    /// From an `IN` on a row that has at least the first two of `columns`.
    fn by_rows(columns: &[(usize, KeyType)], leaves: &[&Leaf]) -> Option<Self> {
        let (leaf, row, positions) = leaves.iter().find_map(|leaf| {
            let Source::Row { key, .. } = &leaf.source else { return None };
            let positions = Vec::from_iter(columns.iter().map_while(|&(column, _)| key.position(column)));
            (positions.len() > 1).then_some((leaf, key, positions))
        })?;
        let columns = &columns[..positions.len()];
        let comparisons = Vec::from_iter(columns.iter().map(|&(column, _)| comparison_on(leaves, column)));

        // Leaving out the rows that fail the columns' own comparisons settles those too.
        let parts_of = |listed: &KeyRange| {
            let (keys, mut parts) = (row.split(&listed.start), Vec::new());
            for ((&(_, key_type), &position), comparison) in columns.iter().zip(&positions).zip(&comparisons) {
                let passes = |key: &&Key| comparison.is_none_or(|(_, predicate)| predicate.keys.contains(key));
                key_type.push_part(Some(keys[position].as_ref().filter(passes)?), &mut parts);
            }
            Some(parts)
        };
        let mut parts = Vec::from_iter(leaf.predicate.keys()?.keys.ranges().iter().filter_map(parts_of));
        parts.sort_unstable();
        parts.dedup();

        let whole_row = (positions.len() == row.0.len()).then_some(leaf.number);
        let leaves = comparisons.iter().flatten().map(|(number, _)| *number).chain(whole_row).collect();
        Some(Self { parts, columns: positions.len(), leaves })
    }
}
