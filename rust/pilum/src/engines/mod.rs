//! Work that an engine, such as Spark or Ray, shares among machines. A driver plans it once, and each task gets its part.
//!
//! This is for Pilum's Python package, and may change in any release.

mod splits;

use pilum_core::Result;
use pilum_table::FragmentId;

pub use self::splits::{Split, SplitFilter, SplitSizes};
use crate::Dataset;

impl Dataset {
    /// The ids of all fragments in order, in at most `count` runs of about equal bytes.
    #[doc(hidden)]
    pub async fn fragment_runs(&self, count: u64) -> Result<Vec<Vec<FragmentId>>> {
        let fragments = self.snapshot.unless_removed(self.snapshot.all_fragments()).await?;
        Ok(balanced(fragments.iter().map(|fragment| (fragment.id, fragment.size())).collect(), count))
    }
}

/// `items` in order, in at most `count` runs of about equal weight.
fn balanced<T>(items: Vec<(T, u64)>, count: u64) -> Vec<Vec<T>> {
    let total: u128 = items.iter().map(|(_, weight)| u128::from(*weight)).sum();

    let mut runs: Vec<Vec<T>> = Vec::new();
    let mut current_run = None;
    let mut weight_before = 0;
    for (item, weight) in items {
        // An item goes with the run in which its middle lies.
        let run = (2 * weight_before + u128::from(weight)) * u128::from(count) / (2 * total + 1);
        weight_before += u128::from(weight);
        match runs.last_mut() {
            Some(last) if current_run == Some(run) => last.push(item),
            _ => runs.push(vec![item]),
        }
        current_run = Some(run);
    }
    runs
}

#[test]
fn runs_keep_their_order_and_share_the_weight() {
    let items = |weights: &[u64]| Vec::from_iter(weights.iter().copied().enumerate());
    assert_eq!(balanced(items(&[5, 5, 5, 5]), 2), [[0, 1], [2, 3]]);
    assert_eq!(balanced(items(&[1, 1, 1, 90, 1]), 3), [vec![0, 1, 2], vec![3], vec![4]]);
    assert_eq!(balanced(items(&[0, 0]), 9), [[0, 1]]);
}
