//! Finds where the rows that pass a filter are, and reads nothing else of them.

use std::collections::VecDeque;
use std::sync::Arc;

use pilum_core::{Result, RowRanges, pool};

use super::execute::JOB_WORK;
use super::piece::{check, pieces};
use super::select::Selector;
use super::{Addresses, Plan};

pub(super) async fn find(plan: &Arc<Plan>) -> Result<Addresses> {
    let mut selector = Selector::resume(plan);
    let mut found = Addresses::new();
    // Each task returns the slot of its fragment in `found`, and the rows of its piece that pass.
    let mut running = VecDeque::new();
    let add = |found: &mut Addresses, (slot, rows): (usize, RowRanges)| found[slot].1 = &found[slot].1 | &rows;

    while let Some((fragment, selection)) = selector.next(plan).await? {
        if selection.is_settled() {
            found.push((fragment.fragment().clone(), selection.rows));
            continue;
        }
        let slot = found.len();
        found.push((fragment.fragment().clone(), RowRanges::EMPTY));
        for piece in pieces(plan, fragment, &selection).await? {
            let is_small = piece.work < JOB_WORK;
            let plan = plan.clone();
            let passing = async move { check(&plan, &piece, &[]).await.map(|(rows, _)| (slot, rows)) };
            if is_small {
                add(&mut found, passing.await?)
            } else {
                running.push_back(pool::spawn(passing))
            }
            if running.len() > 2 * pool::threads()
                && let Some(oldest) = running.pop_front()
            {
                add(&mut found, oldest.await?);
            }
        }
    }
    for task in running {
        add(&mut found, task.await?);
    }
    found.retain(|(_, rows)| !rows.is_empty());
    Ok(found)
}
