use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pilum_core::store::Uri;
use pilum_core::{Error, Result};
use pilum_table::{Snapshot, Table};

use crate::progress::Reporter;
use crate::staging::{Change, Staging};
use crate::version::Version;
use crate::{FragmentInfo, IndexInfo, Progress, Scanner, VersionInfo, facts, take};

/// A handle on one version of a dataset. Clones are cheap.
///
/// It stays on its version whatever other writers do. A change made through it is applied to the latest version, and
/// moves it to the result. To make a dataset or add rows, see [`WriteBuilder`](crate::WriteBuilder) and
/// [`AdoptBuilder`](crate::AdoptBuilder).
#[derive(Clone)]
pub struct Dataset {
    pub(crate) version: Arc<Version>,
    pub(crate) settings: Settings,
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

impl Dataset {
    /// Opens the latest version of the dataset at a path or a URL.
    pub async fn open(uri: impl Into<Uri>) -> Result<Self> {
        Self::latest(Table::new(uri.into().locate()?), Settings::default()).await
    }

    pub(crate) fn new(snapshot: Arc<Snapshot>, table: Table, settings: Settings) -> Result<Self> {
        Ok(Self { version: Arc::new(Version::new(table, snapshot)?), settings })
    }

    async fn latest(table: Table, settings: Settings) -> Result<Self> {
        let missing = || Error::NotFound(format!("there is no dataset at {}; write or adopt one", table.root()));
        Self::new(table.latest().await?.ok_or_else(missing)?, table, settings)
    }

    /// Moves this handle to the latest version.
    pub async fn checkout_latest(&mut self) -> Result<()> {
        *self = Self::latest(self.version.table.clone(), self.settings.clone()).await?;
        Ok(())
    }

    /// Whether updates and merges through this handle also tidy what earlier writes left, as they do by default.
    ///
    /// Once a few dozen small fragments or several index segments have gathered, a bounded number of them are merged in
    /// the same commit. A failure of that never fails the write.
    pub fn auto_optimize(mut self, auto_optimize: bool) -> Self {
        self.settings.auto_optimize = auto_optimize;
        self
    }

    /// Calls `report`, on any thread, as long work through this handle goes on.
    pub fn progress(mut self, report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        self.settings.reporter = Reporter::new(report);
        self
    }

    /// This handle, reporting to no one.
    #[doc(hidden)]
    pub fn without_progress(mut self) -> Self {
        self.settings.reporter = Reporter::default();
        self
    }

    pub(crate) async fn stage(&self) -> Result<Staging> {
        Staging::new(self.version.table.clone(), Some(self.version.snapshot.clone()), self.settings.clone()).await
    }

    /// Commits `change`, and moves this handle to the result.
    pub(crate) async fn commit(&mut self, change: &mut impl Change) -> Result<()> {
        *self = self.stage().await?.commit(change).await?;
        Ok(())
    }

    /// The dataset's absolute path, or its URL.
    pub fn uri(&self) -> &str {
        self.version.table.root().uri()
    }

    /// What tells this dataset from any other that was, or will be, at its path. All its versions have the same.
    pub fn uuid(&self) -> String {
        self.version.snapshot.uuid.to_string()
    }

    /// The number of this version. The first is 1.
    pub fn version(&self) -> u64 {
        self.version.snapshot.version
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        self.version.snapshot.schema.arrow()
    }

    /// How many rows there are. To count those that pass a filter, see [`Scanner::count_rows`].
    pub fn num_rows(&self) -> u64 {
        self.version.live_rows
    }

    /// Every version of the dataset, oldest first.
    pub async fn versions(&self) -> Result<Vec<VersionInfo>> {
        facts::versions(&self.version.table).await
    }

    /// The fragments, in dataset order.
    pub fn fragments(&self) -> Vec<FragmentInfo> {
        facts::fragments(&self.version)
    }

    /// The indexes.
    pub fn describe_indices(&self) -> Vec<IndexInfo> {
        facts::indices(&self.version)
    }

    /// The paths of this version's Parquet files, for another engine.
    ///
    /// It is an error if reading them directly would give other rows or columns than the dataset has.
    pub async fn data_files(&self) -> Result<Vec<String>> {
        facts::data_files(&self.version).await
    }

    /// Starts a scan of every row and column.
    pub fn scan(&self) -> Scanner {
        Scanner::new(self.version.clone())
    }

    /// The rows at `positions`, in that order and with repeats. There is always at least one batch.
    pub async fn take(&self, positions: &[u64]) -> Result<Vec<RecordBatch>> {
        self.scan().take(positions).await
    }

    /// `count` different positions, chosen at random, in random order.
    #[doc(hidden)]
    pub fn sample_positions(&self, count: usize) -> Result<Vec<u64>> {
        take::sample(self.num_rows(), count)
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Dataset").field("uri", &self.uri()).field("version", &self.version()).finish()
    }
}
