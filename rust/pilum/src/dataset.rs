use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pilum_core::store::Uri;
use pilum_core::{Error, Result, pool};
use pilum_table::{Snapshot, Table, TableFormat};

use crate::facts::{self, FragmentInfo, IndexInfo, VersionInfo};
use crate::progress::{Progress, Reporter};
use crate::scan::{self, Scanner};
use crate::snapshot::OpenSnapshot;
use crate::transaction::{self, Change, CommitOptions, Committed, Settings, Transaction, Warning};

/// A handle on one version of a dataset. Clones are cheap.
///
/// It stays on its version whatever other writers do. A change made through it is applied to the latest version, and
/// moves it to the result. To make a dataset or add rows, see [`WriteBuilder`](crate::WriteBuilder) and
/// [`AdoptBuilder`](crate::AdoptBuilder).
#[derive(Clone)]
pub struct Dataset {
    pub(crate) snapshot: Arc<OpenSnapshot>,
    pub(crate) settings: Settings,
    /// If it is fresh: the version that it adds its source's changes to.
    pub(crate) committed: Option<Arc<Snapshot>>,
    pub(crate) warnings: Vec<Warning>,
}

impl Dataset {
    /// Opens the latest version of the dataset at a path or a URL.
    pub async fn open(uri: impl Into<Uri>) -> Result<Self> {
        let table = Table::new(uri.into().locate()?);
        Self::new(latest(&table).await?, table, Settings::default())
    }

    pub(crate) fn new(snapshot: Arc<Snapshot>, table: Table, settings: Settings) -> Result<Self> {
        Ok(Self { snapshot: OpenSnapshot::new(table, snapshot)?, settings, committed: None, warnings: Vec::new() })
    }

    pub(crate) fn after(committed: Committed, settings: &Settings) -> Self {
        Self { snapshot: committed.snapshot, settings: settings.clone(), committed: None, warnings: committed.warnings }
    }

    /// Moves this handle to the latest version. If it has that already, no manifest is read.
    ///
    /// A [fresh](Self::open_fresh) handle also takes its source as that is now.
    pub async fn checkout_latest(&mut self) -> Result<()> {
        let table = &self.snapshot.table;
        let latest = latest(table).await?;
        if self.is_fresh() {
            return Box::pin(self.refresh(latest)).await;
        }
        if !Arc::ptr_eq(&latest, &self.snapshot.stored) {
            self.snapshot = OpenSnapshot::new(table.clone(), latest)?;
        }
        self.warnings.clear();
        Ok(())
    }

    /// Whether updates and merges through this handle also tidy what earlier writes left, as they do by default.
    ///
    /// Once a few dozen small fragments or several index segments have gathered, a bounded number of them are merged in
    /// the same commit. A failure of that never fails the write, and is among its [warnings](Self::warnings).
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

    /// What there is to know of the change or the sync that brought this handle to its version.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }

    /// Fails if the handle is only for reading.
    #[doc(hidden)]
    pub fn check_writable(&self) -> Result<()> {
        if self.is_fresh() {
            return Err(Error::invalid("a fresh handle is read-only; open the dataset without fresh to change it"));
        }
        Ok(())
    }

    pub(crate) async fn begin(&self, options: CommitOptions) -> Result<Transaction> {
        self.check_writable()?;
        Transaction::new(
            self.snapshot.table.clone(),
            Some(self.snapshot.stored.clone()),
            self.settings.clone(),
            options,
        )
        .await
    }

    /// Commits `change`, and moves this handle to the result.
    pub(crate) async fn commit(&mut self, change: &mut impl Change) -> Result<()> {
        let committed = self.begin(CommitOptions::default()).await?.commit(change).await?;
        *self = Self::after(committed, &self.settings);
        Ok(())
    }

    /// The dataset's absolute path, or its URL.
    pub fn uri(&self) -> &str {
        self.snapshot.table.root().uri()
    }

    /// What tells this dataset from any other that was, or will be, at its path. All its versions have the same.
    pub fn uuid(&self) -> String {
        self.snapshot.uuid().to_string()
    }

    /// The number of this version. The first is 1.
    pub fn version(&self) -> u64 {
        self.snapshot.version()
    }

    /// The columns.
    pub fn schema(&self) -> &SchemaRef {
        self.snapshot.schema.arrow()
    }

    /// How many rows there are. To count those that pass a filter, see [`Scanner::count_rows`].
    pub fn num_rows(&self) -> u64 {
        self.snapshot.totals.live_rows
    }

    /// Every version of the dataset, oldest first.
    pub async fn versions(&self) -> Result<Vec<VersionInfo>> {
        facts::versions(&self.snapshot.table).await
    }

    /// What the commit of this version says of itself.
    pub fn version_info(&self) -> VersionInfo {
        self.snapshot.header.clone().into()
    }

    /// The highest number that `application` has given to a [transaction](CommitOptions::transaction) up to this version.
    pub async fn last_transaction(&self, application: &str) -> Result<Option<u64>> {
        self.snapshot.unless_removed(transaction::last_number(&self.snapshot, application)).await
    }

    /// The table formats that this version is published as.
    pub fn published(&self) -> Vec<TableFormat> {
        self.snapshot.publications.formats()
    }

    /// How many fragments there are.
    pub fn num_fragments(&self) -> u64 {
        self.snapshot.totals.fragments
    }

    /// The fragments, in dataset order.
    pub async fn list_fragments(&self) -> Result<Vec<FragmentInfo>> {
        self.snapshot.unless_removed(facts::fragments(&self.snapshot)).await
    }

    /// As [`Self::list_fragments`], but it blocks the calling thread while it reads any lists of fragments.
    ///
    /// # Panics
    ///
    /// If the dataset has so many fragments that they are in lists, and one of those cannot be read.
    pub fn fragments(&self) -> Vec<FragmentInfo> {
        pool::block_on(self.list_fragments()).unwrap_or_else(|failure| panic!("cannot list the fragments: {failure}"))
    }

    /// The indexes.
    pub fn describe_indices(&self) -> Vec<IndexInfo> {
        facts::indices(&self.snapshot)
    }

    /// The paths of this version's Parquet files, for another engine.
    ///
    /// It is an error if reading them directly would give other rows or columns than the dataset has.
    pub async fn data_files(&self) -> Result<Vec<String>> {
        self.snapshot.unless_removed(facts::data_files(&self.snapshot)).await
    }

    /// Starts a scan of every row and column.
    pub fn scan(&self) -> Scanner {
        Scanner::new(&self.snapshot)
    }

    /// The rows at `positions`, in that order and with repeats. There is always at least one batch.
    pub async fn take(&self, positions: &[u64]) -> Result<Vec<RecordBatch>> {
        self.scan().take(positions).await
    }

    /// `count` different positions, chosen at random, in random order.
    #[doc(hidden)]
    pub fn sample_positions(&self, count: usize) -> Result<Vec<u64>> {
        scan::sample(self.num_rows(), count, None)
    }

    /// As [`Self::sample_positions`], but the same for the same seed and number of rows.
    #[doc(hidden)]
    pub fn seeded_positions(&self, count: usize, seed: u64) -> Result<Vec<u64>> {
        scan::sample(self.num_rows(), count, Some(seed))
    }
}

async fn latest(table: &Table) -> Result<Arc<Snapshot>> {
    let missing = || Error::NotFound(format!("there is no dataset at {}; write or adopt one", table.root()));
    table.latest().await?.ok_or_else(missing)
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Dataset").field("uri", &self.uri()).field("version", &self.version()).finish()
    }
}
