//! A compaction in parts, which several processes write and one commit lands.

use std::collections::HashMap;
use std::sync::Arc;

use pilum_core::{Error, Result};
use pilum_table::{Draft, Fragment, FragmentId, FragmentIds, NewRows, Rewrite};

use super::{CompactBuilder, CompactStats, Written};
use crate::files::{FileOptions, recheck};
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};
use crate::{CommitOptions, Dataset, Staged, Warning, rewrite, segments, staged};

/// These are for engines, and may change in any release. All three must be called on handles of one version.
#[doc(hidden)]
impl CompactBuilder<'_> {
    /// The ids of the fragments of each task. A task has the rows of one new fragment at most, unless it has only one.
    pub async fn plan_tasks(self) -> Result<Vec<Vec<FragmentId>>> {
        let (compact, snapshot) = (&self.compact, &self.dataset.snapshot);
        compact.check()?;
        self.dataset.check_writable()?;
        if snapshot.followed().is_some() {
            return Err(crate::transaction::owned_by_table(snapshot));
        }

        let mut tasks = Vec::new();
        for run in compact.plan(snapshot).await? {
            let mut rest = &run[..];
            while !rest.is_empty() {
                let mut rows = 0;
                let fits = |fragment: &&Arc<Fragment>| {
                    rows += fragment.live_rows();
                    rows <= compact.sizes.rows
                };
                let count = rest.iter().take_while(fits).count().max(1);
                let task = rest.split_off(..count).unwrap_or_default();
                if compact.rewrite_all || compact.pays(task, &snapshot.schema) {
                    tasks.push(task.iter().map(|fragment| fragment.id).collect());
                }
            }
        }
        Ok(tasks)
    }

    /// Writes and indexes the live rows of one task's fragments, and commits nothing.
    pub async fn execute_task(self, fragments: &[FragmentId]) -> Result<Staged> {
        let snapshot = &self.dataset.snapshot;
        let old = snapshot.required_fragments(&FragmentIds::from_iter(fragments.iter().copied())).await?;
        let transaction = self.dataset.begin(CommitOptions::default()).await?;
        let write = async {
            let options = FileOptions::of(snapshot, self.compact.sizes);
            let mut rows = rewrite::write(&transaction, snapshot, vec![old], &options).await?.rows;
            segments::cover_rewritten(&transaction, snapshot, &mut rows).await?;
            Ok(Staged::new(rows, &transaction))
        };
        transaction.or_abandon(write.await).await
    }

    /// Commits what the tasks wrote. A task is left out, with a warning, if a rival has rewritten its fragments meanwhile.
    pub async fn commit_tasks(self, tasks: Vec<(Vec<FragmentId>, Staged)>) -> Result<CompactStats> {
        let (ids, parts): (Vec<_>, Vec<_>) = tasks.into_iter().unzip();
        if parts.is_empty() {
            return Ok(CompactStats::default());
        }
        let snapshot = self.dataset.snapshot.clone();
        let read = snapshot.required_fragments(&ids.iter().flatten().copied().collect()).await?;
        let read = HashMap::<_, _>::from_iter(read.into_iter().map(|fragment| (fragment.id, fragment)));
        let keeps_order = FileOptions::of(&snapshot, self.compact.sizes).order.is_empty();

        let mut transaction = self.dataset.begin(CommitOptions::default()).await?;
        let (parts, _) = staged::gather(&mut transaction, parts).await?;
        let written = |(ids, rows): (Vec<FragmentId>, NewRows)| {
            let groups = vec![(ids.iter().map(|id| read[id].clone()).collect(), rows.fragments.len())];
            Written { rewrite: Rewrite { groups, rows }, keeps_order }
        };
        let mut change = CommitTasks { tasks: ids.into_iter().zip(parts).map(written).collect(), landed: Vec::new() };

        *self.dataset = Dataset::after(transaction.commit(&mut change).await?, &self.dataset.settings);
        let all = change.tasks.len();
        let lost = all - change.landed.len();
        if lost > 0 {
            self.dataset.warnings.push(Warning::Upkeep(format!(
                "{lost} of the compaction's {all} tasks were left out, since another writer changed their fragments"
            )));
        }
        Ok(CompactStats::of(&change.landed))
    }
}

struct CommitTasks {
    tasks: Vec<Written>,
    /// The groups of the last draft.
    landed: Vec<(Vec<Arc<Fragment>>, usize)>,
}

impl Change for CommitTasks {
    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        let mut draft = latest.next("compact");
        if latest.totals.unchecked_files > 0 {
            recheck(&mut draft).await?;
        }
        let mut rewrites = Vec::new();
        for task in &self.tasks {
            if let Some(deleted) = task.deleted_if_reusable(&draft).await? {
                rewrites.push(super::with_deletions(task.rewrite.clone(), deleted, transaction, latest).await?);
            }
        }
        let Some(all) = Rewrite::concat(rewrites) else {
            return Err(Error::Conflict(
                "another writer changed the columns or the fragments that were being compacted; compact again".into(),
            ));
        };
        self.landed = all.groups.clone();
        rewrite::apply(&all, &mut draft).await?;
        Ok(Some(draft))
    }
}
