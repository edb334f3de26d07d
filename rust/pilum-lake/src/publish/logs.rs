//! Brings the published logs up to a version, one version at a time.

use std::sync::Arc;

use futures::future::{join_all, try_join_all};
use futures::{StreamExt, TryStreamExt};
use pilum_core::store::{Entry, Location};
use pilum_core::{Error, Result};
use pilum_table::{Dependents, Snapshot, Table, TableFormat};

use super::mark::Mark;
use super::{delta, iceberg};

const REMOVALS_AT_ONCE: usize = 16;

/// The logs of a dataset, as they were last found.
#[derive(Default)]
pub struct Logs(Vec<Log>);

enum Log {
    Delta(delta::Log),
    Iceberg(Box<iceberg::Log>),
}

/// A log that has been caught up.
pub struct CaughtUp {
    /// The place that a reader opens.
    pub location: Location,
    /// What another writer has left beside the log, without getting in its way.
    pub warning: Option<String>,
}

impl Logs {
    /// Looks at the logs of `latest`. A foreign commit in one is an error, unless `next` unpublishes. A log that cannot be
    /// read is left for [`Self::catch_up`] to try again.
    pub async fn check(latest: &Snapshot, next: &Snapshot) -> Result<Self> {
        let formats = latest.publications.formats();
        if !formats.iter().all(|&format| next.publications.has(format)) {
            return Ok(Self::default());
        }
        let mut logs = Vec::new();
        for opened in join_all(formats.into_iter().map(|format| Log::open(format, latest))).await {
            match opened {
                Err(foreign @ Error::Conflict(_)) => return Err(foreign),
                opened => logs.extend(opened.ok()),
            }
        }
        Ok(Self(logs))
    }

    /// Publishes every version up to `target` that is not yet published. `previous` is the version before it.
    ///
    /// A format that fails does not stop the other.
    pub async fn catch_up(
        mut self,
        table: &Table,
        previous: Option<&Arc<Snapshot>>,
        target: &Arc<Snapshot>,
    ) -> Vec<(TableFormat, Result<CaughtUp>)> {
        let formats = target.publications.formats();
        let each = formats.iter().map(|&format| {
            let found = self.0.iter().position(|log| log.format() == format).map(|at| self.0.swap_remove(at));
            async move { Ok(Log::caught_up(found, format, table, previous, target).await?.report()) }
        });
        let outcomes = join_all(Vec::from_iter(each)).await;
        formats.into_iter().zip(outcomes).collect()
    }
}

impl Log {
    async fn open(format: TableFormat, known: &Snapshot) -> Result<Self> {
        Ok(match format {
            TableFormat::Delta => Self::Delta(delta::Log::open(known).await?),
            _ => Self::Iceberg(Box::new(iceberg::Log::open(known).await?)),
        })
    }

    async fn caught_up(
        found: Option<Self>,
        format: TableFormat,
        table: &Table,
        previous: Option<&Arc<Snapshot>>,
        target: &Arc<Snapshot>,
    ) -> Result<Self> {
        // A log that was behind has most likely been caught up since by the writer that it was waiting for.
        let mut log = match found.filter(|log| log.next_version(target) >= target.version()) {
            Some(log) => log,
            None => Self::open(format, target).await?,
        };
        // One that is far behind may have been removed on purpose.
        if log.next_version(target) < target.version() && !is_still_published(table, format, target).await? {
            return Ok(log);
        }

        if log.next_version(target) <= target.version() {
            let appended = log.append_up_to(table, previous, target).await;
            if !is_still_published(table, format, target).await? {
                log.withdraw(target).await?;
                return Ok(log);
            }
            appended?;
        }
        if let Self::Iceberg(log) = &mut log {
            log.update_hint(target).await?;
        }
        Ok(log)
    }

    async fn append_up_to(
        &mut self,
        table: &Table,
        previous: Option<&Arc<Snapshot>>,
        target: &Arc<Snapshot>,
    ) -> Result<()> {
        let (format, first) = (self.format(), self.first_version(target));
        let mut known = Vec::from_iter(previous.into_iter().chain([target]).cloned());
        while self.next_version(target) <= target.version() {
            let number = self.next_version(target);
            let before = if number > first { Some(version(table, &known, number - 1, format).await?) } else { None };
            let next = version(table, &known, number, format).await?;
            match self {
                Self::Delta(log) => log.append(before.as_deref(), &next).await?,
                Self::Iceberg(log) => log.append(before.as_deref(), &next).await?,
            }
            known.retain(|snapshot| snapshot.version() > number);
            known.push(next);
        }
        Ok(())
    }

    /// Takes back the entries that it has made for a table that has been unpublished meanwhile.
    async fn withdraw(&self, known: &Snapshot) -> Result<()> {
        match self {
            Self::Delta(log) => log.withdraw(known).await,
            Self::Iceberg(log) => log.withdraw(known).await,
        }
    }

    fn first_version(&self, known: &Snapshot) -> u64 {
        known.publications.get(self.format()).map_or(0, |publication| publication.first_version)
    }

    /// The first version of the dataset that it lacks.
    fn next_version(&self, known: &Snapshot) -> u64 {
        self.published().map_or(self.first_version(known), |published| published + 1)
    }

    fn format(&self) -> TableFormat {
        if let Self::Delta(_) = self { TableFormat::Delta } else { TableFormat::Iceberg }
    }

    /// The last version of the dataset that it has.
    fn published(&self) -> Option<u64> {
        match self {
            Self::Delta(log) => log.published(),
            Self::Iceberg(log) => log.published(),
        }
    }

    fn report(&self) -> CaughtUp {
        match self {
            Self::Delta(log) => CaughtUp { location: log.location(), warning: None },
            Self::Iceberg(log) => CaughtUp { location: log.location(), warning: log.fork_warning() },
        }
    }
}

async fn is_still_published(table: &Table, format: TableFormat, target: &Snapshot) -> Result<bool> {
    let latest = table.latest().await?;
    Ok(latest.is_some_and(|latest| latest.publications.get(format) == target.publications.get(format)))
}

async fn version(table: &Table, known: &[Arc<Snapshot>], number: u64, format: TableFormat) -> Result<Arc<Snapshot>> {
    if let Some(known) = known.iter().find(|snapshot| snapshot.version() == number) {
        return Ok(known.clone());
    }
    table.version(number).await.map_err(|cause| match cause {
        Error::NotFound(_) => Error::NotFound(format!(
            "the {format} log has lost commits, and version {number} is no longer there to publish; unpublish {:?}, and \
             publish it again",
            format.name()
        )),
        other => other,
    })
}

/// The published tables of a dataset, whose versions expire with the dataset's.
pub struct PublishedTables;

impl Dependents for PublishedTables {
    async fn release(&self, table: &Table, latest: &Arc<Snapshot>, boundary: u64, dry_run: bool) -> Result<u64> {
        let each =
            latest.publications.formats().into_iter().map(|format| expire(table, latest, format, boundary, dry_run));
        Ok(try_join_all(each).await?.into_iter().sum())
    }
}

/// Returns the bytes of the files that it removes.
async fn expire(
    table: &Table,
    latest: &Arc<Snapshot>,
    format: TableFormat,
    boundary: u64,
    dry_run: bool,
) -> Result<u64> {
    let mut log = match dry_run {
        true => Log::open(format, latest).await?,
        false => Log::caught_up(None, format, table, None, latest).await?,
    };
    let has_expired = latest.publications.get(format).is_some_and(|publication| publication.first_version <= boundary);
    if !has_expired || log.published() <= Some(boundary) {
        return Ok(0);
    }

    let oldest = table.version(boundary + 1).await?;
    let spent = match &mut log {
        Log::Delta(log) => log.expire(&oldest, dry_run).await?,
        Log::Iceberg(log) => log.expire(&oldest, dry_run).await?,
    };
    let bytes = spent.iter().map(|entry| entry.stamp.size).sum();
    if !dry_run {
        remove_in_order(spent).await?;
    }
    Ok(bytes)
}

/// What came of [`remove_log`].
#[derive(Debug)]
pub enum Removal {
    /// There is no log now, or only that of a later publication.
    Done,
    /// The log stays, since this file in it is not the dataset's own.
    Foreign(Location),
}

/// What a log holds.
pub(super) struct Contents {
    /// All its files, in the order in which to remove them.
    pub files: Vec<Entry>,
    /// Its last commit, and the mark in that commit if it has one.
    pub last: Option<(Location, Option<Mark>)>,
}

/// Removes what is left of a publication as `format`, which `unpublished` does not have.
pub async fn remove_log(format: TableFormat, unpublished: &Snapshot) -> Result<Removal> {
    let Contents { mut files, last } = match format {
        TableFormat::Delta => delta::contents(&unpublished.files.root).await?,
        _ => iceberg::contents(unpublished).await?,
    };
    if let Some((file, mark)) = &last {
        match mark.as_ref().filter(|mark| mark.dataset == unpublished.uuid().to_string()) {
            None => return Ok(Removal::Foreign(file.clone())),
            Some(mark) if mark.version > unpublished.version() => return Ok(Removal::Done),
            // The last commit is removed last, so that after a crash it still shows who owns the other files.
            Some(_) => files.retain(|entry| entry.location.uri() != file.uri()),
        }
    }
    remove_in_order(files).await?;
    if let Some((file, _)) = last {
        file.delete().await?;
        file.parent().into_iter().for_each(|folder| folder.remove_if_empty());
    }
    Ok(Removal::Done)
}

async fn remove_in_order(files: Vec<Entry>) -> Result<()> {
    let removals = futures::stream::iter(files).map(|entry| async move { entry.location.delete().await });
    removals.buffered(REMOVALS_AT_ONCE).try_collect().await
}
