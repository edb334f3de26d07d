//! A change that is not yet committed: its files, and the loop that commits it.

mod options;
mod warning;

use std::collections::HashSet;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use futures::FutureExt;
use pilum_core::store::{Location, Uri};
use pilum_core::{Error, Result};
use pilum_table::{Cleanup, Commit, DatasetFiles, Draft, Folder, Schema, Snapshot, Table};

pub use self::options::CommitOptions;
pub(crate) use self::options::last_number;
pub use self::warning::Warning;
use crate::config::Config;
use crate::primary_key::KeyGuard;
use crate::progress::Reporter;
use crate::publish::{DEPENDENTS, Publisher};
use crate::snapshot::OpenSnapshot;

/// What a write does if the dataset exists. If it does not, every mode creates it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WriteMode {
    /// Fail.
    #[default]
    Create,
    /// Add the rows after the others.
    Append,
    /// Make a version with only the new rows and schema, and no indexes.
    Overwrite,
}

impl WriteMode {
    /// The version to which a write in this mode adds its rows of `schema`.
    pub(crate) fn begin(self, latest: &Snapshot, schema: &Schema) -> Result<Draft> {
        match self {
            Self::Create => Err(Error::Conflict("the dataset already exists; append to it, or overwrite it".into())),
            Self::Append => Ok(latest.next("append")),
            Self::Overwrite => latest.overwritten(schema),
        }
    }
}

/// How changes are made.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub auto_optimize: bool,
    pub reporter: Reporter,
}

impl Default for Settings {
    fn default() -> Self {
        Self { auto_optimize: true, reporter: Reporter::default() }
    }
}

/// What an operation makes of the latest version.
pub(crate) trait Change: Send {
    /// Whether it changes rows or columns as its caller says, which a dataset that follows a table refuses.
    fn edits_rows(&self) -> bool {
        true
    }

    /// The columns that are to be the primary key, if it says. Otherwise the dataset keeps its key.
    fn primary_key(&self) -> Option<&[String]> {
        None
    }

    /// The next version, or `None` if there is nothing to change.
    ///
    /// It is called again after each lost race. The result must be what the operation would give if it ran alone on
    /// `latest`, so commits take effect in their order; but it may reuse whatever it has made that still holds.
    fn apply(
        &mut self,
        transaction: &Transaction,
        latest: &Arc<OpenSnapshot>,
    ) -> impl Future<Output = Result<Option<Draft>>> + Send;

    /// The first version, where there is no dataset yet.
    fn create(&mut self, _root: &Location) -> impl Future<Output = Result<Draft>> + Send {
        std::future::ready(Err(Error::Conflict("the dataset was removed during the commit".into())))
    }
}

/// A change that needs no I/O, and edits no rows.
impl<F: FnMut(&Snapshot) -> Result<Draft> + Send> Change for F {
    fn edits_rows(&self) -> bool {
        false
    }

    async fn apply(&mut self, _: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        self(latest).map(Some)
    }
}

/// The files of a change. They are invisible until it commits, and are removed if it does not come to use them.
#[derive(Clone)]
pub(crate) struct Transaction {
    pub table: Table,
    /// The version that the change starts from, if the dataset exists.
    pub base: Option<Arc<Snapshot>>,
    pub settings: Settings,
    /// When its first file was begun.
    pub started: SystemTime,
    /// Whether it is never to commit, so that nothing may be stored for it.
    pub is_rehearsal: bool,
    options: CommitOptions,
    files: Arc<Mutex<Vec<String>>>,
    warnings: Arc<Mutex<Vec<Warning>>>,
}

/// How a transaction ended.
pub(crate) struct Committed {
    /// The version that has the change.
    pub snapshot: Arc<OpenSnapshot>,
    /// Whether it made that version, rather than finding nothing to do.
    pub is_new: bool,
    pub warnings: Vec<Warning>,
}

/// The error for a change of the rows or columns of `snapshot`, which follows a table.
pub(crate) fn owned_by_table(snapshot: &Snapshot) -> Error {
    let format = snapshot.followed().map(|table| table.format.to_string()).unwrap_or_default();
    let location = snapshot.source.as_ref().map_or("", |source| &source.location);
    Error::invalid(format!(
        "the dataset follows the {format} table at {location}, which owns its rows and columns; change the table, and then sync"
    ))
}

impl Transaction {
    pub async fn new(
        table: Table,
        base: Option<Arc<Snapshot>>,
        settings: Settings,
        options: CommitOptions,
    ) -> Result<Self> {
        options.check()?;
        if let Some(base) = &base {
            base.check_writable()?;
        }
        table.root().join(&Folder::Pages.new_path()).check_conditional_puts().await?;
        Ok(Self { options, ..Self::unchecked(table, base, settings) })
    }

    /// One that finds what a change would make of `base`, and writes nothing.
    pub fn rehearsal(table: Table, base: Arc<Snapshot>, settings: Settings) -> Self {
        Self { is_rehearsal: true, ..Self::unchecked(table, Some(base), settings) }
    }

    fn unchecked(table: Table, base: Option<Arc<Snapshot>>, settings: Settings) -> Self {
        Self {
            table,
            base,
            settings,
            started: SystemTime::now(),
            is_rehearsal: false,
            options: CommitOptions::default(),
            files: Arc::default(),
            warnings: Arc::default(),
        }
    }

    /// Starts to add rows to the dataset at `uri`. Creating one that exists fails here, before any work is done.
    pub async fn for_rows(uri: &Uri, mode: WriteMode, settings: Settings, options: CommitOptions) -> Result<Self> {
        let table = Table::new(uri.locate()?);
        let base = table.latest().await?;
        if let Some(base) = &base
            && mode == WriteMode::Create
            && !options.is_repeat_in(base).await?
        {
            let root = table.root();
            return Err(Error::Conflict(format!(
                "a dataset already exists at {root}; use mode \"append\" or \"overwrite\""
            )));
        }
        Self::new(table, base, settings, options).await
    }

    /// Its outcome, if the version that it starts from shows that it was committed before.
    pub async fn earlier_outcome(&self) -> Result<Option<Committed>> {
        match &self.base {
            Some(base) if self.options.is_repeat_in(base).await? => self.outcome(base.clone(), false).map(Some),
            _ => Ok(None),
        }
    }

    /// The version that rows added in `mode` join, if the dataset has one whose columns stay.
    pub fn kept(&self, mode: WriteMode) -> Option<&Snapshot> {
        self.base.as_deref().filter(|_| mode == WriteMode::Append)
    }

    /// Where the dataset's files are. Before it exists, they can only be written.
    pub fn files(&self) -> DatasetFiles {
        let uuid = self.base.as_ref().map(|base| base.uuid()).unwrap_or_default();
        DatasetFiles { root: self.table.root().clone(), uuid }
    }

    /// The path of a new file in the dataset, and its place.
    pub fn new_file(&self, folder: Folder) -> (String, Location) {
        let path = folder.new_path();
        self.files.lock().unwrap_or_else(PoisonError::into_inner).push(path.clone());
        (path.clone(), self.table.root().join(&path))
    }

    /// A snapshot that is being made, to be read without its indexes.
    pub fn read(&self, snapshot: &Snapshot) -> Result<Arc<OpenSnapshot>> {
        let mut snapshot = snapshot.clone();
        snapshot.indices.clear();
        OpenSnapshot::new(self.table.clone(), Arc::new(snapshot))
    }

    /// Notes a failure of some `work` that the change can do without.
    pub fn warn(&self, work: &str, cause: &Error) {
        self.add_warning(Warning::Upkeep(format!("the change was committed, but {work} failed: {cause}")));
    }

    /// Notes something about a source that its owner should know.
    pub fn warn_of_source(&self, text: String) {
        self.add_warning(Warning::Source(text));
    }

    pub fn add_warning(&self, warning: Warning) {
        tracing::warn!("{warning}");
        self.warnings.lock().unwrap_or_else(PoisonError::into_inner).push(warning);
    }

    /// The warnings so far.
    pub fn take_warnings(&self) -> Vec<Warning> {
        std::mem::take(&mut *self.warnings.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Commits `change`.
    pub async fn commit(self, change: &mut impl Change) -> Result<Committed> {
        self.commit_with(change, &mut Publisher::default()).await
    }

    /// Commits `change`, and has `publisher` publish it.
    pub async fn commit_with(self, change: &mut impl Change, publisher: &mut Publisher) -> Result<Committed> {
        let mut commit = Commit::new(self.table.clone(), self.base.as_ref().map(|base| base.uuid()), self.started);
        let (snapshot, used) = match self.race(&mut commit, change, publisher).boxed().await {
            Err(failure) if commit.is_in_doubt() => return Err(failure),
            outcome => self.or_abandon(outcome).await?,
        };

        let is_new = used.is_some();
        publisher.finish(&self, &snapshot, is_new).boxed().await;
        self.remove_files(used.as_ref()).await;
        if is_new && let Err(cause) = self.remove_expired(&snapshot).boxed().await {
            self.warn("removing expired versions", &cause);
        }
        self.outcome(snapshot, is_new)
    }

    /// Whether the table at `root` is the dataset's own published one, as when it has adopted the files in its folder.
    pub fn publishes_at(&self, root: &Location) -> bool {
        root.uri() == self.table.root().uri() && self.base.as_ref().is_some_and(|base| !base.publications.is_empty())
    }

    fn outcome(&self, snapshot: Arc<Snapshot>, is_new: bool) -> Result<Committed> {
        let mut warnings = self.take_warnings();
        warnings.retain(|warning| is_new || !matches!(warning, Warning::Upkeep(_)));
        Ok(Committed { snapshot: OpenSnapshot::new(self.table.clone(), snapshot)?, is_new, warnings })
    }

    /// Passes on the outcome of preparing a change, and removes the files if that failed.
    pub async fn or_abandon<T>(&self, prepared: Result<T>) -> Result<T> {
        if prepared.is_err() {
            self.remove_files(None).await;
        }
        prepared
    }

    /// Tries to commit until it wins a race or finds nothing to do, and returns the version that has the change.
    ///
    /// If it made that version, it also returns a set of paths that includes each of its files that the version uses.
    async fn race(
        &self,
        commit: &mut Commit,
        change: &mut impl Change,
        publisher: &mut Publisher,
    ) -> Result<(Arc<Snapshot>, Option<HashSet<String>>)> {
        let mut key_guard = KeyGuard::default();
        loop {
            let latest = commit.latest().await?;
            let mut draft = match &latest {
                None => change.create(self.table.root()).await?,
                Some(latest) => match self.apply(change, latest).await {
                    Ok(Some(draft)) => draft,
                    Ok(None) => return Ok((latest.clone(), None)),
                    Err(failure) => {
                        self.retry_if_removed(commit, latest, failure).await?;
                        continue;
                    }
                },
            };

            let asked_key = change.primary_key();
            let stored = async {
                key_guard.enforce(self, latest.as_deref(), asked_key, &mut draft).boxed().await?;
                publisher.prepare(self, latest.as_ref(), &mut draft).boxed().await?;
                let used = draft.unlisted_files();
                self.options.record_in(&mut draft).await?;
                Ok(commit.store(latest.as_deref(), draft).await?.map(|committed| (committed, used)))
            };
            match (stored.await, &latest) {
                (Ok(Some((committed, used))), _) => return Ok((committed, Some(used))),
                (Ok(None), _) => {}
                (Err(failure), Some(latest)) => self.retry_if_removed(commit, latest, failure).await?,
                (Err(failure), None) => return Err(failure),
            }
        }
    }

    async fn apply(&self, change: &mut impl Change, latest: &Arc<Snapshot>) -> Result<Option<Draft>> {
        if self.options.is_repeat_in(latest).await? {
            return Ok(None);
        }
        if change.edits_rows() && latest.followed().is_some() {
            return Err(owned_by_table(latest));
        }
        let draft = change.apply(self, &OpenSnapshot::new(self.table.clone(), latest.clone())?).await?;
        // The transaction's number is committed even if nothing changed, since a retry might find rows to change.
        Ok(draft.or_else(|| self.options.has_transaction().then(|| latest.next("no_change"))))
    }

    /// Returns `failure`, unless a cleanup removed the version `read` while it was being read. There is then a later
    /// version, so this counts as a lost race.
    async fn retry_if_removed(&self, commit: &mut Commit, read: &Snapshot, failure: Error) -> Result<()> {
        let may_be_removed = matches!(failure, Error::NotFound(_) | Error::CorruptData { .. });
        if may_be_removed && matches!(self.table.version(read.version()).await, Err(Error::NotFound(_))) {
            return commit.lost().await;
        }
        Err(failure)
    }

    /// Removes its files, but for those that are `used`.
    async fn remove_files(&self, used: Option<&HashSet<String>>) {
        let mut paths = std::mem::take(&mut *self.files.lock().unwrap_or_else(PoisonError::into_inner));
        paths.retain(|path| used.is_none_or(|used| !used.contains(path)));
        self.table.remove_uncommitted(paths).await;
    }

    /// Whether it is to tidy what earlier commits left, in a dataset with this config.
    pub fn does_upkeep(&self, config: &Config) -> bool {
        self.settings.auto_optimize && config.auto_optimize
    }

    async fn remove_expired(&self, latest: &Snapshot) -> Result<()> {
        let config = Config::of(&latest.config);
        if let Some(older_than) = config.retention.filter(|_| self.does_upkeep(&config))
            && self.table.is_cleanup_due(latest, older_than).await?
        {
            let cleanup = Cleanup { older_than, retain_versions: 1, delete_unverified: false, dry_run: false };
            self.table.clean_up(&cleanup, &DEPENDENTS).await?;
        }
        Ok(())
    }
}
