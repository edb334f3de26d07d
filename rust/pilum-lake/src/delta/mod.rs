//! Delta tables. `delta_kernel` replays the log.

mod actions;
mod schema;

use std::sync::Arc;

use delta_kernel::parquet::errors::ParquetError;
use delta_kernel::scan::StatsOptions;
use delta_kernel::table_features::Operation;
use delta_kernel::{Engine, KernelError, KernelResult, Snapshot, SnapshotRef, object_store};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use pilum_core::store::Location;
use pilum_core::{Error, Result, pool};
use pilum_table::{TableFormat, TableState};

use self::actions::Actions;
use crate::table::{DELTA_LOG, delta_commit, has_delta_commit, marker};
use crate::{LiveFiles, TableVersion};

/// The kernel sees the table's folder as the root of a store, so no character in its path needs escaping.
const KERNEL_ROOT: &str = "file:///";

pub(crate) async fn read(root: &Location, version: Option<i64>, known: Option<&TableState>) -> Result<TableVersion> {
    let known = match known {
        Some(known) if has_delta_commit(root, known).await? => Some(known.clone()),
        _ => None,
    };
    let folder = root.clone();
    let mut read = pool::spawn_blocking(move || Log::new(folder, version)?.replay(known)).await?;
    let commit = delta_commit(root, read.state.version.unwrap_or_default());
    read.state.marker = marker(&commit).await?.unwrap_or_default();
    Ok(read)
}

/// A table's log, up to some version.
struct Log {
    root: Location,
    engine: Box<dyn Engine>,
    version: Option<i64>,
}

impl Log {
    fn new(root: Location, version: Option<i64>) -> Result<Self> {
        let executor = Arc::new(TokioMultiThreadExecutor::new(tokio::runtime::Handle::current()));
        let engine = DefaultEngineBuilder::new(root.as_store()?).with_task_executor(executor).build();
        Ok(Self { root, engine: Box::new(engine), version })
    }

    fn replay(&self, known: Option<TableState>) -> Result<TableVersion> {
        let snapshot = self.snapshot()?;
        let table = snapshot.table_configuration();
        table.ensure_operation_supported(Operation::Scan).map_err(|cause| self.failure(cause))?;
        if table.metadata().format_provider() != "parquet" {
            let provider = table.metadata().format_provider();
            return Err(Error::Unsupported(format!("the Delta table at {} has {provider:?} files", self.root)));
        }

        let (schema, schema_digest) = schema::of(&snapshot)?;
        let state = TableState {
            format: TableFormat::Delta,
            id: table.metadata().id().into(),
            version: Some(snapshot.version() as i64),
            marker: String::new(),
            schema_digest,
        };
        let actions = Actions::new(&self.root, &snapshot, &schema);
        let is_comparable = |known: &TableState| known.id == state.id && known.schema_digest == schema_digest;
        let since =
            known.filter(is_comparable).and_then(|known| known.version).filter(|&since| Some(since) < state.version);
        let files = match since.map(|since| self.changes(&snapshot, since as u64, &actions)).transpose()?.flatten() {
            Some(changes) => changes,
            None => self.all_files(&snapshot, &actions)?,
        };
        Ok(TableVersion { state, schema: Arc::new(schema), files })
    }

    fn snapshot(&self) -> Result<SnapshotRef> {
        let build = |version: Option<u64>| {
            let mut builder = Snapshot::builder_for(KERNEL_ROOT);
            if let Some(version) = version {
                builder = builder.at_version(version);
            }
            builder.build(&*self.engine)
        };
        let Some(version) = self.version else { return build(None).map_err(|cause| self.failure(cause)) };
        let failure = match u64::try_from(version).map(|version| build(Some(version))) {
            Ok(Ok(snapshot)) => return Ok(snapshot),
            Ok(Err(cause)) => Some(self.failure(cause)),
            Err(_) => None,
        };
        match failure {
            Some(failure @ (Error::Storage { .. } | Error::Unsupported(_))) => Err(failure),
            _ => {
                let latest = build(None).map_err(|cause| self.failure(cause))?.version();
                let root = &self.root;
                Err(Error::NotFound(format!(
                    "the log of the Delta table at {root} does not give version {version}; its latest is {latest}"
                )))
            }
        }
    }

    fn all_files(&self, snapshot: &SnapshotRef, actions: &Actions<'_>) -> Result<LiveFiles> {
        let scan = snapshot.clone().scan_builder().with_stats(StatsOptions::none()).without_row_transforms().build();
        let scan = self.checked(scan)?;
        let mut files = Vec::new();
        for batch in self.checked(scan.scan_metadata(&*self.engine))? {
            files.extend(actions.live_files(self.checked(batch)?.scan_files)?);
        }
        Ok(LiveFiles::All(actions::in_order(files)))
    }

    /// What the commits after version `since` did, unless a checkpoint has come between.
    fn changes(&self, snapshot: &SnapshotRef, since: u64, actions: &Actions<'_>) -> Result<Option<LiveFiles>> {
        let stream = self.checked(snapshot.clone().incremental_scan_builder(since).build(&*self.engine))?;
        let Some(listing) = self.checked(stream.map(|stream| stream.into_listing()).transpose())? else {
            return Ok(None);
        };
        let mut changed = Vec::new();
        for batch in listing.add_files {
            changed.extend(actions.live_files(batch)?);
        }
        let removed = listing.summary.removes.iter().map(|key| Ok(actions.locate(key.path())?.uri().to_owned()));
        Ok(Some(LiveFiles::Since { changed: actions::in_order(changed), removed: removed.collect::<Result<_>>()? }))
    }

    fn checked<T>(&self, outcome: KernelResult<T>) -> Result<T> {
        outcome.map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: KernelError) -> Error {
        let unsupported = |what| Error::Unsupported(format!("cannot read the Delta table at {}: {what}", self.root));
        match cause {
            KernelError::Backtraced { source, .. } => self.failure(*source),
            KernelError::Unsupported(what) => unsupported(what),
            KernelError::MaxCatalogVersion(_) => {
                unsupported("it has the feature catalogManaged, so only its catalog knows its latest commit".into())
            }
            KernelError::ObjectStore(cause) => self.root.failed(cause),
            KernelError::Parquet(ParquetError::External(cause)) if cause.is::<object_store::Error>() => {
                self.root.failed(ParquetError::External(cause))
            }
            KernelError::IOError(cause) => self.root.failed(cause),
            other => {
                let cause = self.root.without_secrets(other.to_string().replace(KERNEL_ROOT, ""));
                Error::damaged(self.root.join(DELTA_LOG), cause)
            }
        }
    }
}
