use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use pilum_core::store::Location;
use pilum_core::{Error, Result};
use pilum_table::{Operation, Snapshot, Table};

use crate::version::Version;
use crate::{FragmentInfo, IndexBuilder, IndexInfo, Scanner, VersionInfo, facts, take};

/// A handle on one version of a dataset. Clones are cheap.
///
/// It stays on its version whatever other writers do. A change made through it moves it to the new version. To make a
/// dataset or add rows, see [`WriteBuilder`](crate::WriteBuilder) and [`AdoptBuilder`](crate::AdoptBuilder).
#[derive(Clone)]
pub struct Dataset {
    pub(crate) version: Arc<Version>,
}

impl Dataset {
    /// Opens the latest version of the dataset at a path.
    pub async fn open(uri: &str) -> Result<Self> {
        Self::latest(Table::new(Location::parse(uri)?)).await
    }

    /// Opens one version of the dataset at a path.
    pub async fn open_version(uri: &str, version: u64) -> Result<Self> {
        let table = Table::new(Location::parse(uri)?);
        Self::new(table.version(version).await?, table)
    }

    pub(crate) fn new(snapshot: Arc<Snapshot>, table: Table) -> Result<Self> {
        Ok(Self { version: Arc::new(Version::new(table, snapshot)?) })
    }

    async fn latest(table: Table) -> Result<Self> {
        let missing = || Error::NotFound(format!("there is no dataset at {}; write or adopt one", table.root()));
        Self::new(table.latest().await?.ok_or_else(missing)?, table)
    }

    /// Moves this handle to the latest version.
    pub async fn checkout_latest(&mut self) -> Result<()> {
        *self = Self::latest(self.version.table.clone()).await?;
        Ok(())
    }

    /// The dataset's absolute path.
    pub fn uri(&self) -> &str {
        self.version.table.root().uri()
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
    pub fn sample_positions(&self, count: usize) -> Result<Vec<u64>> {
        take::sample(self.num_rows(), count)
    }

    /// Starts an index on a column or a struct's field. `kind` is `BTREE`, `BLOOMFILTER`, `ZONEMAP` or `RTREE`.
    pub fn create_index(&mut self, column: &str, kind: &str) -> IndexBuilder<'_> {
        IndexBuilder::new(self, column, kind)
    }

    /// Removes an index.
    pub async fn drop_index(&mut self, name: &str) -> Result<()> {
        let Version { table, snapshot, .. } = &*self.version;
        *self =
            Self::new(table.commit(Some(snapshot), &Operation::DropIndex { name: name.into() }).await?, table.clone())?;
        Ok(())
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Dataset").field("uri", &self.uri()).field("version", &self.version()).finish()
    }
}
