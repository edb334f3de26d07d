//! The changes that are made through a handle.

use std::sync::{Mutex, PoisonError};

use pilum::arrow::array::RecordBatch;
use pilum::{Alteration, CompactBuilder, IndexBuilder, NewColumns};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use pyo3_arrow::{PyDataType, PyRecordBatch, PySchema};

use crate::arguments::{Commit, Place, Source, Updates, map_update, parts, reader, table_format};
use crate::dataset::{Dataset, cleanup_facts};
use crate::errors::{invalid, to_python};
use crate::params::params;
use crate::run::Watcher;

/// Each method returns the new version, and then what there is to say of the change.
#[pyclass(frozen, module = "pilum._pilum")]
pub struct Change {
    dataset: pilum::Dataset,
    watcher: Watcher,
    progress: Py<PyAny>,
}

#[derive(FromPyObject)]
struct Index {
    columns: Vec<String>,
    include: Vec<String>,
    kind: String,
    name: Option<String>,
    replace: bool,
    parameters: Vec<(String, String)>,
    metric: Option<String>,
    partitions: Option<u32>,
}

/// A column, and any new name, type and nullability.
type Altered = (String, Option<String>, Option<PyDataType>, Option<bool>);

impl Index {
    fn on(self, dataset: &mut pilum::Dataset) -> PyResult<IndexBuilder<'_>> {
        let Self { columns, include, kind, name, replace, parameters, metric, partitions } = self;
        let mut index = dataset.create_index("", &kind).columns(columns).include(include).replace(replace);
        if let Some(name) = name {
            index = index.name(&name);
        }
        for (name, value) in &parameters {
            index = index.parameter(name, value);
        }
        if let Some(metric) = metric {
            index = index.metric(metric.parse::<pilum::Metric>().map_err(to_python)?);
        }
        if let Some(partitions) = partitions {
            index = index.num_partitions(partitions);
        }
        Ok(index)
    }
}

#[derive(FromPyObject)]
struct Compaction {
    by: Option<Vec<String>>,
    rows: Option<u64>,
    page_size: Option<usize>,
    threshold: f64,
    rewrite_all: bool,
}

impl Compaction {
    fn on(self, dataset: &mut pilum::Dataset) -> CompactBuilder<'_> {
        let mut builder = match self.by {
            Some(by) => dataset.cluster(by),
            None => dataset.compact_files().rewrite_all(self.rewrite_all),
        };
        if let Some(rows) = self.rows {
            builder = builder.target_rows_per_fragment(rows);
        }
        if let Some(bytes) = self.page_size {
            builder = builder.page_size(bytes);
        }
        builder.materialize_deletions_threshold(self.threshold)
    }
}

/// The fragments removed, the fragments added, the files removed and the files added.
type Compacted = [usize; 4];

fn compacted(stats: pilum::CompactStats) -> Compacted {
    [stats.fragments_removed, stats.fragments_added, stats.files_removed, stats.fragments_added]
}

impl Change {
    fn run<T: Send>(&self, py: Python<'_>, work: impl Future<Output = pilum::Result<T>> + Send) -> PyResult<T> {
        self.watcher.run(self.progress.bind(py), work)
    }

    fn add(&self, py: Python<'_>, columns: NewColumns<'_>) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.add_columns(columns)).map(|()| dataset.into())
    }
}

#[pymethods]
impl Change {
    #[new]
    fn new(dataset: &Dataset, auto_optimize: bool, progress: Py<PyAny>) -> Self {
        let watcher = Watcher::default();
        Self { dataset: dataset.0.clone().auto_optimize(auto_optimize).progress(watcher.reporter()), watcher, progress }
    }

    fn create_index(&self, py: Python<'_>, index: Index) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, index.on(&mut dataset)?.execute()).map(|()| dataset.into())
    }

    fn stage_index(&self, py: Python<'_>, index: Index, fragments: Vec<u32>) -> PyResult<Vec<u8>> {
        self.run(py, index.on(&mut self.dataset.clone())?.execute_uncommitted(&fragments))?
            .to_bytes()
            .map_err(to_python)
    }

    fn commit_index(&self, py: Python<'_>, staged: Vec<Vec<u8>>) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.commit_index(parts(staged)?)).map(|()| dataset.into())
    }

    fn drop_index(&self, py: Python<'_>, name: &str) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.drop_index(name)).map(|()| dataset.into())
    }

    fn delete(
        &self,
        py: Python<'_>,
        filter: &str,
        values: &Bound<'_, PyDict>,
        commit: Commit,
    ) -> PyResult<(Dataset, u64)> {
        let mut dataset = self.dataset.clone();
        let mut delete = dataset.delete_where(filter).commit_options(commit.into());
        for (name, value) in params(values)? {
            delete = delete.param(&name, value);
        }
        self.run(py, delete.execute()).map(|rows| (dataset.into(), rows))
    }

    fn update(
        &self,
        py: Python<'_>,
        columns: Vec<(String, String)>,
        filter: Option<&str>,
        values: &Bound<'_, PyDict>,
        commit: Commit,
    ) -> PyResult<(Dataset, u64)> {
        let mut dataset = self.dataset.clone();
        let mut update = dataset.update();
        for (column, sql) in &columns {
            update = update.set(column, sql);
        }
        for (name, value) in params(values)? {
            update = update.param(&name, value);
        }
        if let Some(filter) = filter {
            update = update.filter(filter);
        }
        self.run(py, update.commit_options(commit.into()).execute()).map(|rows| (dataset.into(), rows))
    }

    /// Each of `clauses` is its name and any condition. Returns the rows inserted, updated and deleted.
    fn merge(
        &self,
        data: &Bound<'_, PyAny>,
        on: Option<Vec<String>>,
        clauses: Vec<(String, Option<String>)>,
        commit: Commit,
    ) -> PyResult<(Dataset, [u64; 3])> {
        let mut dataset = self.dataset.clone();
        let merge = if let Some(on) = on { dataset.merge_insert(on) } else { dataset.merge_by_key() };
        let merge = clauses.iter().try_fold(merge, |merge, (clause, condition)| match &clause[..] {
            "update" => Ok(merge.when_matched_update_all(condition.as_deref())),
            "delete" => Ok(merge.when_matched_delete(condition.as_deref())),
            "fail" => Ok(merge.when_matched_fail()),
            "insert" => Ok(merge.when_not_matched_insert_all(condition.as_deref())),
            "delete_missing" => Ok(merge.when_not_matched_by_source_delete(condition.as_deref())),
            _ => Err(invalid(format!("no merge clause {clause:?}"))),
        })?;
        self.run(data.py(), merge.commit_options(commit.into()).execute(reader(data)?))
            .map(|stats| (dataset.into(), [stats.inserted, stats.updated, stats.deleted]))
    }

    /// Returns the rows that matched.
    fn fill(
        &self,
        data: &Bound<'_, PyAny>,
        on: Vec<String>,
        source_on: Option<Vec<String>>,
        commit: Commit,
    ) -> PyResult<(Dataset, u64)> {
        let mut dataset = self.dataset.clone();
        let mut fill = dataset.merge(on).commit_options(commit.into());
        if let Some(source_on) = source_on {
            fill = fill.source_on(source_on);
        }
        self.run(data.py(), fill.execute(reader(data)?)).map(|rows| (dataset.into(), rows))
    }

    fn set_primary_key(&self, py: Python<'_>, columns: Vec<String>) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.set_primary_key(columns)).map(|()| dataset.into())
    }

    fn purge(&self, py: Python<'_>, delete_unverified: bool) -> PyResult<(Dataset, [u64; 5])> {
        let mut dataset = self.dataset.clone();
        let gone = self.run(py, dataset.purge().delete_unverified(delete_unverified).execute())?;
        Ok((dataset.into(), cleanup_facts(&gone)))
    }

    fn add_sql(&self, py: Python<'_>, columns: Vec<(String, String)>) -> PyResult<Dataset> {
        self.add(py, NewColumns::sql(columns))
    }

    fn add_nulls(&self, py: Python<'_>, schema: PySchema) -> PyResult<Dataset> {
        self.add(py, NewColumns::nulls(schema.into()))
    }

    fn add_stream(&self, data: &Bound<'_, PyAny>) -> PyResult<Dataset> {
        self.add(data.py(), NewColumns::reader(reader(data)?))
    }

    /// What `function` raises is raised as it is.
    fn add_function(
        &self,
        py: Python<'_>,
        function: Py<PyAny>,
        read_columns: Option<Vec<String>>,
        batch_size: Option<usize>,
        checkpoint: Option<Place>,
    ) -> PyResult<Dataset> {
        let raised = Mutex::new(None);
        let call = |batch: RecordBatch| {
            let made =
                Python::attach(|py| function.call1(py, (PyRecordBatch::from(batch),))?.extract::<PyRecordBatch>(py));
            made.map(Into::into).map_err(|failure| {
                *raised.lock().unwrap_or_else(PoisonError::into_inner) = Some(failure);
                pilum::Error::invalid("the function failed")
            })
        };

        let columns = batch_size.into_iter().fold(NewColumns::function(read_columns, call), NewColumns::batch_size);
        let outcome = self.add(py, checkpoint.into_iter().fold(columns, NewColumns::checkpoint));
        raised.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(outcome, Err)
    }

    fn alter_columns(&self, py: Python<'_>, changes: Vec<Altered>) -> PyResult<Dataset> {
        let alteration = |(column, name, data_type, nullable): Altered| {
            let mut alteration = Alteration::new(&column);
            if let Some(name) = name {
                alteration = alteration.rename(&name);
            }
            if let Some(data_type) = data_type {
                alteration = alteration.cast(data_type.into());
            }
            if let Some(nullable) = nullable {
                alteration = alteration.nullable(nullable);
            }
            alteration
        };
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.alter_columns(Vec::from_iter(changes.into_iter().map(alteration))))
            .map(|()| dataset.into())
    }

    fn drop_columns(&self, py: Python<'_>, columns: Vec<String>) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.drop_columns(columns)).map(|()| dataset.into())
    }

    fn update_config(&self, py: Python<'_>, values: Updates, replace: bool) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.update_config(map_update(&values, replace))).map(|()| dataset.into())
    }

    fn update_metadata(&self, py: Python<'_>, values: Updates, replace: bool) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.update_metadata(map_update(&values, replace))).map(|()| dataset.into())
    }

    fn update_schema_metadata(&self, py: Python<'_>, values: Updates, replace: bool) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.update_schema_metadata(map_update(&values, replace))).map(|()| dataset.into())
    }

    fn update_field_metadata(
        &self,
        py: Python<'_>,
        updates: Vec<(String, Updates)>,
        replace: bool,
    ) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        let updates = Vec::from_iter(updates.into_iter().map(|(name, values)| (name, map_update(&values, replace))));
        self.run(py, dataset.update_field_metadata(updates)).map(|()| dataset.into())
    }

    fn sync(&self, py: Python<'_>, source: Source, discard_edits: bool, commit: Commit) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        let mut sync = dataset.sync().discard_edits(discard_edits).commit_options(commit.into());
        if let Some(version) = source.version {
            sync = sync.source_version(version);
        }
        if !source.paths.is_empty() {
            sync = sync.sources(source.paths);
        }
        self.run(py, sync.execute()).map(|()| dataset.into())
    }

    /// Returns the table's location, and the fragments and rows that were written again.
    fn publish(&self, py: Python<'_>, format: &str) -> PyResult<(Dataset, (String, u64, u64))> {
        let mut dataset = self.dataset.clone();
        let stats = self.run(py, dataset.publish(table_format(format)?))?;
        Ok((dataset.into(), (stats.location, stats.fragments_rewritten, stats.rows_rewritten)))
    }

    fn unpublish(&self, py: Python<'_>, format: &str) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.unpublish(table_format(format)?)).map(|()| dataset.into())
    }

    fn restore(&self, py: Python<'_>) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        self.run(py, dataset.restore()).map(|()| dataset.into())
    }

    fn compact(&self, py: Python<'_>, compaction: Compaction) -> PyResult<(Dataset, Compacted)> {
        let mut dataset = self.dataset.clone();
        let stats = self.run(py, compaction.on(&mut dataset).execute())?;
        Ok((dataset.into(), compacted(stats)))
    }

    fn plan_compaction(&self, py: Python<'_>, compaction: Compaction) -> PyResult<Vec<Vec<u32>>> {
        self.run(py, compaction.on(&mut self.dataset.clone()).plan_tasks())
    }

    fn stage_compaction(&self, py: Python<'_>, compaction: Compaction, fragments: Vec<u32>) -> PyResult<Vec<u8>> {
        self.run(py, compaction.on(&mut self.dataset.clone()).execute_task(&fragments))?.to_bytes().map_err(to_python)
    }

    fn commit_compaction(
        &self,
        py: Python<'_>,
        compaction: Compaction,
        tasks: Vec<Vec<u32>>,
        staged: Vec<Vec<u8>>,
    ) -> PyResult<(Dataset, Compacted)> {
        let mut dataset = self.dataset.clone();
        let tasks = tasks.into_iter().zip(parts(staged)?).collect();
        let stats = self.run(py, compaction.on(&mut dataset).commit_tasks(tasks))?;
        Ok((dataset.into(), compacted(stats)))
    }

    fn optimize_indices(&self, py: Python<'_>, names: Option<Vec<String>>, retrain: bool) -> PyResult<Dataset> {
        let mut dataset = self.dataset.clone();
        let mut optimize = dataset.optimize_indices();
        if let Some(names) = names {
            optimize = optimize.names(names);
        }
        self.run(py, optimize.retrain(retrain).execute()).map(|()| dataset.into())
    }

    fn validate(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        self.run(py, self.dataset.validate())
    }
}
