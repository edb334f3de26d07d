//! Makes existing Parquet files into fragments, where they are, and keeps up with their source.
//!
//! The source is [plain files](folder) or [a lake table](table). Either is compared with the dataset's ledger, which gives
//! an [`Adoption`].

mod adoption;
mod difference;
mod folder;
mod parallel;
mod sync;
mod table;

use std::collections::BTreeMap;

use pilum_core::store::Uri;
use pilum_core::{Error, Result};

use self::adoption::Adoption;
pub use self::sync::{SourceInfo, SyncBuilder};
use crate::config::Config;
use crate::progress::Reporter;
use crate::transaction::{Committed, Settings, Transaction};
use crate::{CommitOptions, Dataset, Progress, WriteMode};

/// How often an adoption starts again because a rival changed the columns or the ledger.
const ATTEMPTS: usize = 10;

/// Makes a dataset of a Delta or Iceberg table or of existing Parquet files, or adds files to one, without copying them.
///
/// Pilum never writes to, moves or deletes an adopted file. If one changes, reading it is an error.
#[derive(Debug, Clone)]
#[must_use = "an adoption does nothing until it is executed"]
pub struct AdoptBuilder {
    uri: Uri,
    request: Request,
    options: CommitOptions,
    settings: Settings,
}

/// What is to be adopted, and how.
#[derive(Debug, Clone, Default)]
struct Request {
    /// If this is empty, the source is the one that the dataset remembers.
    sources: Vec<String>,
    goal: Goal,
    /// The Delta version or the Iceberg snapshot id to take, if the source is a table.
    version: Option<i64>,
    /// Whether a single file counts as a complete list of files, as several files always do.
    is_list: bool,
    discards_edits: bool,
    config: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Goal {
    #[default]
    Create,
    Append,
    Overwrite,
    /// To take up what has changed among the sources, and leave other adopted files.
    Sync,
    /// To have no adopted files but those of the sources.
    Mirror,
}

impl AdoptBuilder {
    /// An adoption that creates a dataset at a path or a URL. Its storage options are the sources' too.
    pub fn new(uri: impl Into<Uri>) -> Self {
        Self {
            uri: uri.into(),
            request: Request::default(),
            options: CommitOptions::default(),
            settings: Settings::default(),
        }
    }

    /// What to do if the dataset exists.
    pub fn mode(mut self, mode: WriteMode) -> Self {
        self.request.goal = match mode {
            WriteMode::Create => Goal::Create,
            WriteMode::Append => Goal::Append,
            WriteMode::Overwrite => Goal::Overwrite,
        };
        self
    }

    /// If the dataset exists, takes up the files of the sources that were added, changed or removed since it last did.
    /// See [`Dataset::sync`].
    pub fn sync(mut self) -> Self {
        self.request.goal = Goal::Sync;
        self
    }

    /// Takes a table at this Delta version or Iceberg snapshot id, rather than as it is now.
    pub fn source_version(mut self, version: i64) -> Self {
        self.request.version = Some(version);
        self
    }

    /// Whether a single file is a list of files, as several always are.
    #[doc(hidden)]
    pub fn as_list(mut self, is_list: bool) -> Self {
        self.request.is_list = is_list;
        self
    }

    /// Whether an append or a sync also tidies what earlier writes left. See [`Dataset::auto_optimize`].
    pub fn auto_optimize(mut self, auto_optimize: bool) -> Self {
        self.settings.auto_optimize = auto_optimize;
        self
    }

    /// Calls `report`, on any thread, as the work goes on.
    pub fn progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.settings.reporter = Reporter::new(report);
        self
    }

    /// Adds to the dataset's [config](Dataset::update_config) in the same commit.
    pub fn config(mut self, values: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>) -> Self {
        self.request.config.extend(values.into_iter().map(|(key, value)| (key.into(), value.into())));
        self
    }

    /// What to record with the commit.
    pub fn commit_options(self, options: CommitOptions) -> Self {
        Self { options, ..self }
    }

    /// Adopts `sources` in order, and returns the new version.
    ///
    /// Each is a file, a folder or a glob. The files of a folder or glob are taken in the order of their paths, passing
    /// over names that start with `.` or `_`. Their columns are unified by name, and folders named `column=value` add columns.
    ///
    /// A single source may instead be the root of a Delta or Iceberg table, or an Iceberg metadata file. The dataset then
    /// follows that table, which owns its rows and columns.
    pub async fn execute(mut self, sources: &[impl AsRef<str> + Sync]) -> Result<Dataset> {
        self.request.set_sources(sources)?;
        let mode = match self.request.goal {
            Goal::Create => WriteMode::Create,
            Goal::Overwrite => WriteMode::Overwrite,
            _ => WriteMode::Append,
        };
        let begin = || Transaction::for_rows(&self.uri, mode, self.settings.clone(), self.options.clone());
        Ok(Dataset::after(self.request.commit(begin).await?, &self.settings).without_progress())
    }
}

impl Request {
    fn set_sources(&mut self, sources: impl IntoIterator<Item = impl AsRef<str>>) -> Result<()> {
        self.sources = sources.into_iter().map(|source| source.as_ref().into()).collect();
        if self.sources.is_empty() { Err(Error::invalid("there are no files to adopt")) } else { Ok(()) }
    }

    fn is_sync(&self) -> bool {
        matches!(self.goal, Goal::Sync | Goal::Mirror)
    }

    /// Carries it out, in a transaction that starts from the latest version.
    async fn commit<F: Future<Output = Result<Transaction>>>(&self, begin: impl Fn() -> F) -> Result<Committed> {
        let mut attempts = 1..ATTEMPTS;
        loop {
            let transaction = begin().await?;
            if let Some(earlier) = transaction.earlier_outcome().await? {
                return Ok(earlier);
            }
            let mut adoption = transaction.or_abandon(self.stage(&transaction).await).await?;
            match transaction.commit(&mut adoption).await {
                Err(Error::Conflict(_)) if attempts.next().is_some() => {}
                outcome => return outcome,
            }
        }
    }

    /// Compares the source with the version that `transaction` starts from, and stores what the commit will need.
    async fn stage(&self, transaction: &Transaction) -> Result<Adoption> {
        let base = transaction.base.as_deref().filter(|_| !matches!(self.goal, Goal::Create | Goal::Overwrite));
        let mut adoption = match Box::pin(table::find(self, transaction, base)).await? {
            Some(table) => Box::pin(table::stage(self, transaction, base, &table)).await?,
            None if self.version.is_some() => {
                return Err(Error::invalid("only a Delta or Iceberg table has versions to choose from"));
            }
            None => Box::pin(folder::stage(self, transaction, base)).await?,
        };
        Config::check(&self.config, &adoption.rows.schema)?;
        adoption.config = self.config.clone();
        Ok(adoption)
    }
}
