//! Automatic maintenance: as part of its own commit, a write compacts and indexes what earlier commits left.
//!
//! If any part of this fails, that is only a warning, and the rest goes on.

mod due;

use futures::FutureExt;
use pilum_core::{Error, Result};
use pilum_table::{Draft, Fragment, FragmentIds, Index, NewSegments, Rewrite, Snapshot};

use crate::config::Config;
use crate::files::{FileOptions, FileSizes};
use crate::progress::Reporter;
use crate::snapshot::known_kind;
use crate::transaction::Transaction;
use crate::{rewrite, segments};

#[derive(Default)]
pub(crate) struct Upkeep {
    sizes: FileSizes,
    /// It is done once. After a lost race, what still fits is used.
    done: Option<Done>,
}

#[derive(Default)]
struct Done {
    rewrite: Option<Rewrite>,
    indexed: Vec<NewSegments>,
}

impl Upkeep {
    pub fn new(sizes: FileSizes) -> Self {
        Self { sizes, done: None }
    }

    /// `draft`, which a write made of `latest`, with the upkeep that is due.
    pub async fn added_to(&mut self, draft: Draft, transaction: &Transaction, latest: &Snapshot) -> Draft {
        if self.done.is_none() && transaction.does_upkeep(&Config::of(&draft.config)) {
            let mut quiet = transaction.clone();
            quiet.settings.reporter = Reporter::default();
            self.done = Some(self.work(&quiet, &draft, latest).boxed().await);
        }
        let Some(done) = &self.done else { return draft };
        match done.applied_to(draft.clone()).boxed().await {
            Ok(tidied) => tidied,
            Err(cause) => {
                transaction.warn("its automatic maintenance", &cause);
                draft
            }
        }
    }

    async fn work(&self, transaction: &Transaction, draft: &Draft, latest: &Snapshot) -> Done {
        let mut done = Done::default();
        match self.rewrite(transaction, draft).await {
            Ok(rewrite) => done.rewrite = rewrite,
            Err(cause) => transaction.warn("compacting earlier fragments", &cause),
        }

        // The ids of new fragments may change after a lost race, so no segment here may name them.
        let old_fragments = done.rewrite.iter().flat_map(Rewrite::old_fragments);
        let passed_over = FragmentIds::from_iter(old_fragments.map(|old| old.id).chain(draft.changes().added.iter()));
        for index in draft.indices.iter().filter(|index| known_kind(index).is_some()) {
            let covered = cover(transaction, draft, index, &passed_over).await;
            let merged = merge(transaction, draft, latest, index, &passed_over).await;
            for outcome in [covered, merged] {
                match outcome {
                    Ok(new) => done.indexed.extend(new),
                    Err(cause) => warn_of(transaction, index, &cause),
                }
            }
        }
        done
    }

    async fn rewrite(&self, transaction: &Transaction, draft: &Draft) -> Result<Option<Rewrite>> {
        // The files of different partitions cannot be joined.
        if draft.followed().is_some() || !draft.publications.partition_fields().is_empty() {
            return Ok(None);
        }
        let groups = due::rewrites(draft, self.sizes.rows).await?;
        if groups.is_empty() {
            return Ok(None);
        }
        let mut rewrite = rewrite::write(transaction, draft, groups, &FileOptions::of(draft, self.sizes)).await?;
        segments::cover_rewritten(transaction, draft, &mut rewrite.rows).await?;
        Ok(Some(rewrite))
    }
}

/// A segment over fragments that `index` does not cover, if enough have gathered.
async fn cover(
    transaction: &Transaction,
    draft: &Draft,
    index: &Index,
    passed_over: &FragmentIds,
) -> Result<Option<NewSegments>> {
    let mut uncovered = draft.uncovered(index).await?;
    uncovered.retain(|fragment| !passed_over.contains(fragment.id));
    let due = due::to_index(uncovered);
    if due.is_empty() {
        return Ok(None);
    }
    let (built, refusal) = segments::build_accepted(transaction, draft, index, due).await?;
    refusal.iter().for_each(|cause| warn_of(transaction, index, cause));
    Ok(Some(built))
}

fn warn_of(transaction: &Transaction, index: &Index, cause: &Error) {
    transaction.warn(&format!("the maintenance of the index {:?}", index.name), cause);
}

/// One segment for several that `index` had in `latest`, if enough have gathered.
async fn merge(
    transaction: &Transaction,
    draft: &Draft,
    latest: &Snapshot,
    index: &Index,
    passed_over: &FragmentIds,
) -> Result<Option<NewSegments>> {
    let earlier = latest.indices.iter().find(|earlier| earlier.id == index.id);
    let end = earlier.and_then(|earlier| earlier.segments.last()).map_or(0, |last| last.rows.end);
    let positions = due::to_merge(index, index.segments_in(&(0..end)).end);
    if positions.is_empty() {
        return Ok(None);
    }
    let is_wanted = |fragment: &Fragment| !passed_over.contains(fragment.id);
    segments::merge(transaction, draft, index, &positions, is_wanted).await.map(Some)
}

impl Done {
    async fn applied_to(&self, mut draft: Draft) -> Result<Draft> {
        for new in &self.indexed {
            draft.add_segments(new).await?;
        }
        if let Some(rewrite) = &self.rewrite
            && rewrite.rows.schema.same_fields(&draft.schema)
            && draft.has_unchanged(&rewrite.old_fragments()).await?
        {
            rewrite::apply(rewrite, &mut draft).await?;
        }
        Ok(draft)
    }
}
