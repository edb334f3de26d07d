use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use pilum::{CleanupStats, TableFormat, Warning};
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use pyo3_arrow::PySchema;

use crate::arguments::{Place, Version};
use crate::errors::to_python;
use crate::results::Batches;
use crate::run::run;

/// One version. A change returns the next, so the Python handle needs no lock.
#[pyclass(frozen, module = "pilum._pilum")]
pub struct Dataset(pub pilum::Dataset);

impl From<pilum::Dataset> for Dataset {
    fn from(dataset: pilum::Dataset) -> Self {
        Self(dataset.without_progress())
    }
}

type VersionFacts = (u64, SystemTime, String, BTreeMap<String, String>);

fn version_facts(info: pilum::VersionInfo) -> VersionFacts {
    (info.version, info.timestamp, info.operation, info.properties)
}

#[pymethods]
impl Dataset {
    #[staticmethod]
    fn open(py: Python<'_>, place: Place, version: Option<Version>) -> PyResult<Self> {
        match version {
            Some(version) => run(py, pilum::Dataset::open_version(place, version)).map(Self),
            None => run(py, pilum::Dataset::open(place)).map(Self),
        }
    }

    #[staticmethod]
    fn open_fresh(py: Python<'_>, place: Place) -> PyResult<Self> {
        run(py, pilum::Dataset::open_fresh(place)).map(Self)
    }

    #[staticmethod]
    fn from_fresh_bytes(py: Python<'_>, place: Place, bytes: Vec<u8>) -> PyResult<Self> {
        run(py, pilum::Dataset::from_fresh_bytes(place, bytes)).map(Self)
    }

    fn to_fresh_bytes(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        run(py, self.0.to_fresh_bytes())
    }

    fn is_fresh(&self) -> bool {
        self.0.is_fresh()
    }

    fn check_writable(&self) -> PyResult<()> {
        self.0.check_writable().map_err(to_python)
    }

    /// Returns the format, the location and the version.
    fn source(&self) -> Option<(&'static str, String, Option<i64>)> {
        let source = self.0.source()?;
        Some((source.table.map_or("parquet", TableFormat::name), source.location, source.version))
    }

    fn published(&self) -> Vec<&'static str> {
        self.0.published().into_iter().map(TableFormat::name).collect()
    }

    fn latest(&self, py: Python<'_>) -> PyResult<Self> {
        let mut dataset = self.0.clone();
        run(py, dataset.checkout_latest())?;
        Ok(Self(dataset))
    }

    fn uri(&self) -> &str {
        self.0.uri()
    }

    fn uuid(&self) -> String {
        self.0.uuid()
    }

    fn version(&self) -> u64 {
        self.0.version()
    }

    fn schema(&self) -> PySchema {
        self.0.schema().clone().into()
    }

    fn config(&self) -> &BTreeMap<String, String> {
        self.0.config()
    }

    fn metadata(&self) -> &BTreeMap<String, String> {
        self.0.metadata()
    }

    /// Returns the subject and the text of each warning.
    fn warnings(&self) -> Vec<(&'static str, String)> {
        let subject = |warning: &Warning| match warning {
            Warning::Source(_) => "source",
            Warning::Publish(_) => "publish",
            _ => "upkeep",
        };
        self.0.warnings().iter().map(|warning| (subject(warning), warning.to_string())).collect()
    }

    fn primary_key(&self) -> Vec<String> {
        self.0.primary_key()
    }

    fn changes(
        &self,
        py: Python<'_>,
        since: u64,
        until: Option<u64>,
        columns: Option<Vec<String>>,
    ) -> PyResult<(PySchema, Batches)> {
        let mut changes = self.0.changes(since);
        if let Some(until) = until {
            changes = changes.until(until);
        }
        if let Some(columns) = columns {
            changes = changes.columns(columns);
        }
        let (schema, stream) = run(py, changes.to_stream())?;
        Ok((schema.into(), Batches::new(stream)))
    }

    fn num_rows(&self) -> u64 {
        self.0.num_rows()
    }

    fn num_fragments(&self) -> u64 {
        self.0.num_fragments()
    }

    fn versions(&self, py: Python<'_>) -> PyResult<Vec<VersionFacts>> {
        Ok(run(py, self.0.versions())?.into_iter().map(version_facts).collect())
    }

    fn version_info(&self, py: Python<'_>, version: u64) -> PyResult<VersionFacts> {
        Ok(version_facts(run(py, self.0.checkout_version(version))?.version_info()))
    }

    fn last_transaction(&self, py: Python<'_>, application: &str) -> PyResult<Option<u64>> {
        run(py, self.0.last_transaction(application))
    }

    fn fragments(&self, py: Python<'_>) -> PyResult<Vec<(u32, u64, u64)>> {
        let fragments = run(py, self.0.list_fragments())?;
        Ok(fragments.into_iter().map(|each| (each.id, each.physical_rows, each.deleted_rows)).collect())
    }

    fn indices<'py>(&self, py: Python<'py>) -> PyResult<Vec<Bound<'py, PyTuple>>> {
        let facts = |each: pilum::IndexInfo| {
            (
                each.name,
                each.kind,
                each.columns,
                each.indexed_rows,
                each.unindexed_rows,
                each.segments,
                each.size,
                each.parameters,
                each.included,
            )
        };
        self.0.describe_indices().into_iter().map(|each| facts(each).into_pyobject(py)).collect()
    }

    fn data_files(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        run(py, self.0.data_files())
    }

    fn sample_positions(&self, count: usize, seed: Option<u64>) -> PyResult<Vec<u64>> {
        seed.map_or_else(|| self.0.sample_positions(count), |seed| self.0.seeded_positions(count, seed))
            .map_err(to_python)
    }

    fn fragment_runs(&self, py: Python<'_>, count: u64) -> PyResult<Vec<Vec<u32>>> {
        run(py, self.0.fragment_runs(count))
    }

    fn tags(&self, py: Python<'_>) -> PyResult<BTreeMap<String, u64>> {
        run(py, self.0.tags())
    }

    fn create_tag(&self, py: Python<'_>, tag: &str, version: u64) -> PyResult<()> {
        run(py, self.0.create_tag(tag, version))
    }

    fn update_tag(&self, py: Python<'_>, tag: &str, version: u64) -> PyResult<()> {
        run(py, self.0.update_tag(tag, version))
    }

    fn delete_tag(&self, py: Python<'_>, tag: &str) -> PyResult<()> {
        run(py, self.0.delete_tag(tag))
    }

    fn clean_up(
        &self,
        py: Python<'_>,
        older_than: Duration,
        retain: u64,
        unverified: bool,
        dry_run: bool,
    ) -> PyResult<[u64; 5]> {
        let cleanup = self
            .0
            .cleanup_old_versions(older_than)
            .retain_versions(retain)
            .delete_unverified(unverified)
            .dry_run(dry_run);
        Ok(cleanup_facts(&run(py, cleanup.execute())?))
    }
}

/// The bytes, versions, data files, index files and deletion files.
pub fn cleanup_facts(gone: &CleanupStats) -> [u64; 5] {
    [
        gone.bytes_removed,
        gone.old_versions,
        gone.data_files_removed,
        gone.index_files_removed,
        gone.deletion_files_removed,
    ]
}
