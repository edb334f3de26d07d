//! Whether a name is close enough to another to be suggested for it.

/// Comparing takes time in the product of the lengths.
const LONGEST_BYTES: usize = 256;

/// How many edits turn `given` into `known`, if they are few enough to be a slip: one, or one in three characters.
pub fn typos(given: &str, known: &str) -> Option<usize> {
    if given.len().max(known.len()) > LONGEST_BYTES {
        return None;
    }
    let len = given.chars().count().max(known.chars().count());
    Some(strsim::osa_distance(given, known)).filter(|&edits| edits < len && edits <= (len / 3).max(1))
}
