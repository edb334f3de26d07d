//! A change that is not yet committed: its files, and the loop that commits it.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use pilum_core::store::{Location, Uri};
use pilum_core::{Error, Result};
use pilum_table::{Commit, Folder, Schema, Snapshot, Table, WriteMode};

use crate::Dataset;
use crate::dataset::Settings;
use crate::version::Version;

/// What an operation makes of the latest version.
pub(crate) trait Change: Send {
    /// The next snapshot, or `None` if there is nothing to change.
    ///
    /// It is called again after each lost race. The result must be what the operation would give if it ran alone on
    /// `latest`, so commits take effect in their order; but it may reuse whatever it has made that still holds.
    fn apply(
        &mut self,
        staging: &Staging,
        latest: &Arc<Version>,
    ) -> impl Future<Output = Result<Option<Snapshot>>> + Send;

    /// The first snapshot, where there is no dataset yet.
    fn create(&mut self) -> Result<Snapshot> {
        Err(Error::Conflict("the dataset was removed during the commit".into()))
    }
}

/// A change that needs no I/O.
impl<F: FnMut(&Snapshot) -> Result<Snapshot> + Send> Change for F {
    async fn apply(&mut self, _: &Staging, latest: &Arc<Version>) -> Result<Option<Snapshot>> {
        self(&latest.snapshot).map(Some)
    }
}

/// The files of a change. They are invisible until it commits, and are removed if it does not come to use them.
#[derive(Clone)]
pub(crate) struct Staging {
    pub table: Table,
    /// The version that the change starts from, if the dataset exists.
    pub base: Option<Arc<Snapshot>>,
    pub settings: Settings,
    /// When its first file was begun.
    pub started: SystemTime,
    files: Arc<Mutex<Vec<String>>>,
}

impl Staging {
    pub async fn new(table: Table, base: Option<Arc<Snapshot>>, settings: Settings) -> Result<Self> {
        table.root().join(&Folder::Pages.new_path()).check_conditional_puts().await?;
        Ok(Self { table, base, settings, started: SystemTime::now(), files: Arc::default() })
    }

    /// Starts to add rows to the dataset at `uri`. Creating one that exists fails here, before any work is done.
    pub async fn for_rows(uri: &Uri, mode: WriteMode, settings: Settings) -> Result<Self> {
        let table = Table::new(uri.locate()?);
        let base = table.latest().await?;
        if mode == WriteMode::Create && base.is_some() {
            let root = table.root();
            return Err(Error::Conflict(format!(
                "a dataset already exists at {root}; use mode \"append\" or \"overwrite\""
            )));
        }
        Self::new(table, base, settings).await
    }

    /// The schema that rows added in `mode` must have, if the dataset has one that stays.
    pub fn kept_schema(&self, mode: WriteMode) -> Option<&Arc<Schema>> {
        self.base.as_ref().filter(|_| mode == WriteMode::Append).map(|base| &base.schema)
    }

    /// The path of a new file in the dataset, and its place.
    pub fn new_file(&self, folder: Folder) -> (String, Location) {
        let path = folder.new_path();
        self.files.lock().unwrap_or_else(PoisonError::into_inner).push(path.clone());
        (path.clone(), self.table.root().join(&path))
    }

    /// A snapshot that is being made, to be read.
    pub fn read(&self, draft: Snapshot) -> Result<Arc<Version>> {
        Version::new(self.table.clone(), Arc::new(draft)).map(Arc::new)
    }

    /// Commits `change`, and returns the version that has it.
    pub async fn commit(self, change: &mut impl Change) -> Result<Dataset> {
        let mut commit = Commit::new(self.table.clone(), self.base.as_ref().map(|base| base.uuid), self.started);
        let outcome = Box::pin(self.race(&mut commit, change)).await;
        match &outcome {
            Ok(snapshot) => self.remove_files(Some(snapshot)).await,
            Err(_) if commit.is_in_doubt() => {}
            Err(_) => self.remove_files(None).await,
        }
        Dataset::new(outcome?, self.table, self.settings)
    }

    /// Passes on the outcome of preparing a change, and removes the files if that failed.
    pub async fn or_abandon<T>(&self, prepared: Result<T>) -> Result<T> {
        if prepared.is_err() {
            self.remove_files(None).await;
        }
        prepared
    }

    async fn race(&self, commit: &mut Commit, change: &mut impl Change) -> Result<Arc<Snapshot>> {
        loop {
            let latest = commit.latest().await?;
            let next = match &latest {
                None => change.create()?,
                Some(latest) => {
                    match change.apply(self, &Arc::new(Version::new(self.table.clone(), latest.clone())?)).await {
                        Ok(Some(next)) => next,
                        Ok(None) => return Ok(latest.clone()),
                        // A cleanup took the version while it was being read, so there is a later one.
                        Err(Error::NotFound(_) | Error::CorruptData { .. })
                            if matches!(self.table.version(latest.version).await, Err(Error::NotFound(_))) =>
                        {
                            commit.lost().await?;
                            continue;
                        }
                        Err(failure) => return Err(failure),
                    }
                }
            };
            if let Some(committed) = commit.publish(latest.as_deref(), next).await? {
                return Ok(committed);
            }
        }
    }

    /// Removes the files that `committed` does not name.
    async fn remove_files(&self, committed: Option<&Snapshot>) {
        let staged = std::mem::take(&mut *self.files.lock().unwrap_or_else(PoisonError::into_inner));
        let mut unused: HashSet<_> = staged.iter().map(String::as_str).collect();
        committed.into_iter().flat_map(Snapshot::files).for_each(|path| _ = unused.remove(path));
        for path in unused {
            // A store that fails once is likely to fail for each of the rest, slowly. A cleanup takes them later.
            if let Err(cause) = self.table.root().join(path).delete().await {
                return tracing::warn!(%cause, "could not remove a file that was not committed");
            }
        }
    }
}
