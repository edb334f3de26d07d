//! Erases deleted values from every file of a dataset: it rewrites the fragments that hold any, commits a version without
//! their other [`traces`], and removes all earlier versions.

mod obstacles;
mod traces;

use std::sync::Arc;
use std::time::Duration;

use pilum_core::{Error, Result};
use pilum_table::{CleanupStats, Draft, Header, NewSegments};

use super::compact::Compact;
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};
use crate::{Dataset, Warning, geometry, segments};

impl Dataset {
    /// Starts to erase what has been deleted, replaced or dropped, so that no file of the dataset holds it any more.
    ///
    /// It rewrites data files, indexes, categories and bounds, and removes all earlier versions, also from the tables
    /// that the dataset is published as. It is refused if a tag or an adopted file would keep a value.
    pub fn purge(&mut self) -> PurgeBuilder<'_> {
        PurgeBuilder { dataset: self, delete_unverified: false }
    }
}

/// Erases deleted values. See [`Dataset::purge`].
#[must_use = "a purge does nothing until it is executed"]
pub struct PurgeBuilder<'a> {
    dataset: &'a mut Dataset,
    delete_unverified: bool,
}

impl PurgeBuilder<'_> {
    /// Also removes files that no version names and that are under a week old, as a failed write leaves them. This is safe
    /// only while no one writes. Without it, any such files are among the [warnings](Dataset::warnings).
    pub fn delete_unverified(self, delete_unverified: bool) -> Self {
        Self { delete_unverified, ..self }
    }

    /// Runs the purge, and moves the handle to the result. Returns what it removed.
    pub async fn execute(self) -> Result<CleanupStats> {
        let Self { dataset, delete_unverified } = self;
        dataset.check_writable()?;
        let mut latest = dataset.clone();
        latest.checkout_latest().await?;
        let harmless = obstacles::check(&latest.snapshot).await?;

        // The rewrite is a version of its own, so that no published entry that stays describes the files that left.
        if latest.snapshot.followed().is_none() {
            dataset.commit(&mut Compact::of_only(traces::has_dead_values)).await?;
        }
        dataset.commit(&mut Purge::default()).await?;

        let cleanup = || dataset.cleanup_old_versions(Duration::ZERO);
        let stats = cleanup().delete_unverified(delete_unverified).execute().await?;
        let held = dataset.snapshot.table.stored_versions().await?;
        if let Some(version) = held.iter().find(|&&version| version < dataset.version() && !harmless.contains(&version))
        {
            return Err(Error::Conflict(format!(
                "version {version} could not be removed, since it is being tagged or restored; purge again"
            )));
        }

        let strays = cleanup().delete_unverified(true).dry_run(true).execute().await?;
        let count = strays.data_files_removed + strays.index_files_removed + strays.deletion_files_removed;
        if count > 0 {
            dataset.warnings.push(Warning::Upkeep(format!(
                "{count} files of writes that have not been committed were left, and may hold any value; once no one \
                 writes, purge again with delete_unverified"
            )));
        }
        Ok(stats)
    }
}

/// Takes deleted values out of the indexes and the schema.
#[derive(Default)]
struct Purge {
    /// What was built before a lost race.
    built: Vec<NewSegments>,
}

impl Change for Purge {
    fn edits_rows(&self) -> bool {
        false
    }

    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        let mut draft = latest.next(Header::PURGE);
        for new in &self.built {
            draft.add_segments(new).await?;
        }
        let is_rebuilt =
            |path: &str| self.built.iter().flat_map(|new| &new.segments).any(|new| new.file.stored.path == path);
        let mut built = Vec::new();
        for index in &draft.indices {
            let doubted = traces::in_doubted_segments(&draft, index, is_rebuilt).await?;
            built.push(segments::build_anew(transaction, &draft, index, doubted).await?);
        }
        for new in &built {
            draft.add_segments(new).await?;
        }
        self.built.extend(built);

        let schema = traces::with_live_categories(latest).await?.unwrap_or_else(|| latest.schema.clone());
        draft.set_schema(geometry::without_extents(&schema)?).await?;
        Ok(Some(draft))
    }
}
