//! The BM25 formula. A term's score in a row is its [`weight`] times its [`saturation`] there.

const K1: f64 = 1.2;
const B: f64 = 0.75;

/// How much text some rows have.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Totals {
    /// The rows that are not null.
    pub documents: u64,
    /// Their terms, with repeats.
    pub terms: u64,
}

impl Totals {
    /// Counts a row with this length, which is `None` for a null.
    pub fn add(&mut self, length: Option<u32>) {
        self.documents += u64::from(length.is_some());
        self.terms += u64::from(length.unwrap_or(0));
    }

    pub fn mean_length(self) -> f64 {
        self.terms.max(1) as f64 / self.documents.max(1) as f64
    }
}

impl std::iter::Sum for Totals {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        parts.fold(Self::default(), |all, one| Self {
            documents: all.documents.saturating_add(one.documents),
            terms: all.terms.saturating_add(one.terms),
        })
    }
}

/// The most that a term can score, if `holders` of the `documents` have it.
pub(super) fn weight(holders: u64, documents: u64) -> f64 {
    let (holders, others) = (holders as f64, documents.saturating_sub(holders) as f64);
    (K1 + 1.0) * (1.0 + (others + 0.5) / (holders + 0.5)).ln()
}

/// The share of its weight that a term scores in a row of this `length`, which has it `count` times.
#[inline]
pub(super) fn saturation(count: u32, length: u32, mean_length: f64) -> f64 {
    let scaled_count = f64::from(count) * mean_length;
    scaled_count / (scaled_count + K1 * (1.0 - B) * mean_length + K1 * B * f64::from(length))
}

/// The most that a saturation can be under the mean length `now`, if it was at most `bound` under the mean `then`.
///
/// The term that the length adds to the denominator shrinks by no more than the mean grows.
pub(super) fn carried_bound(bound: f64, then: f64, now: f64) -> f64 {
    bound / (bound + (1.0 - bound) * (then / now).min(1.0))
}

#[test]
fn a_carried_bound_holds_under_any_mean() {
    let means = [0.5, 3.0, 45.0, 9_000.0];
    for (count, length) in [(1, 1), (1, 80), (7, 9), (40, 100_000)] {
        for (then, now) in means.iter().flat_map(|&then| means.map(|now| (then, now))) {
            let carried = carried_bound(saturation(count, length, then), then, now);
            assert!(saturation(count, length, now) <= carried * (1.0 + 1e-12), "{count} of {length}: {then} to {now}");
        }
    }
}
