//! Finds where the rows that pass a filter are, and reads nothing else of them.

use std::collections::VecDeque;
use std::sync::Arc;

use pilum_core::{Result, RowRanges, pool};

use super::execute::{JOB_WORK, check, pieces};
use super::select::Selector;
use super::{Addresses, Plan};

pub(super) async fn find(plan: &Arc<Plan>) -> Result<Addresses> {
    let (mut selector, mut running, mut found) = (Selector::default(), VecDeque::new(), Addresses::new());
    let mut add = |(position, rows): (usize, RowRanges)| {
        if !rows.is_empty() {
            let all = found.entry(position).or_default();
            *all = &*all | &rows;
        }
    };
    while let Some((fragment, selection)) = selector.next(plan).await? {
        let position = fragment.position();
        if selection.is_settled() {
            add((position, selection.rows));
            continue;
        }
        for piece in pieces(plan, fragment, &selection).await? {
            let (plan, small) = (plan.clone(), piece.work < JOB_WORK);
            let passing = async move { check(&plan, &piece).await.map(|(rows, _)| (position, rows)) };
            if small {
                add(passing.await?)
            } else {
                running.push_back(pool::spawn(passing))
            }
            if running.len() > 2 * pool::threads()
                && let Some(oldest) = running.pop_front()
            {
                add(oldest.await?);
            }
        }
    }
    for task in running {
        add(task.await?);
    }
    Ok(found)
}
