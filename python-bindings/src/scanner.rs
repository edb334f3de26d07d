use pilum::arrow::array::RecordBatch;
use pilum::engines::{Split, SplitFilter, SplitSizes};
use pilum::{ColumnOrdering, Fusion, IndexUse, Nearest, Param, Shuffle, TextQuery};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;
use pyo3::types::{PyBool, PyDict, PyList};
use pyo3_arrow::PySchema;

use crate::arguments::{Place, reader};
use crate::dataset::Dataset;
use crate::errors::{invalid, out_of_range, to_python};
use crate::params::{key_param, params};
use crate::results::{Batches, profile_dict};
use crate::row_ranges::RowRanges;
use crate::run::run;
use crate::tables::table;

#[pyclass(frozen, module = "pilum._pilum")]
pub struct Scanner(pilum::Scanner);

#[pymethods]
impl Scanner {
    /// An option that is `None` keeps its default.
    #[new]
    #[pyo3(signature = (dataset, **options))]
    fn new(dataset: &Dataset, options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        with_options(dataset.0.scan(), options).map(Self)
    }

    /// The scanner of one of [`Self::splits`]. It needs the same options.
    #[staticmethod]
    #[pyo3(signature = (place, split, **options))]
    fn of_split(py: Python<'_>, place: Place, split: &[u8], options: Option<&Bound<'_, PyDict>>) -> PyResult<Self> {
        let (scanner, filter) = run(py, Split::scan(place, split))?;
        if let Some(options) = options.filter(|_| filter == SplitFilter::Settled) {
            options.set_item("filter", py.None())?;
        }
        with_options(scanner, options).map(Self)
    }

    /// Returns each split's bytes, and its rows if those are known.
    fn splits(&self, py: Python<'_>, count: u64, bytes: [u64; 2]) -> PyResult<Vec<(Vec<u8>, Option<u64>)>> {
        let splits = run(py, Split::plan(&self.0, SplitSizes { count, least_bytes: bytes[0], most_bytes: bytes[1] }))?;
        Ok(splits.into_iter().map(|split| (split.bytes, split.rows)).collect())
    }

    fn shuffled(&self, py: Python<'_>, batch_size: usize, seed: u64, epoch: u64, shard: [u64; 2]) -> PyResult<Batches> {
        let shuffle = Shuffle::new(seed).epoch(epoch).shard(shard[0], shard[1]);
        run(py, self.0.shuffled(shuffle, batch_size)).map(Batches::new)
    }

    fn schema(&self, py: Python<'_>) -> PyResult<PySchema> {
        py.detach(|| self.0.schema()).map(Into::into).map_err(to_python)
    }

    fn to_table<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        table(py, run(py, self.0.to_batches())?)
    }

    fn to_batches(&self, py: Python<'_>) -> PyResult<Batches> {
        let (_, stream) = run(py, self.0.to_stream())?;
        Ok(Batches::new(stream))
    }

    fn take<'py>(&self, py: Python<'py>, positions: Vec<Bound<'_, PyAny>>) -> PyResult<Bound<'py, PyAny>> {
        let position = |given: &Bound<'_, PyAny>| match given.extract::<i128>() {
            Ok(number) if !given.is_instance_of::<PyBool>() => {
                number.try_into().map_err(|_| out_of_range(format!("row {number} is out of range")))
            }
            _ => Err(invalid(format!("take needs the positions of rows, not {given:?}"))),
        };
        let positions = positions.iter().map(position).collect::<PyResult<Vec<_>>>()?;
        table(py, run(py, self.0.take(&positions))?)
    }

    /// `keys` is a list of Python values, or Arrow data with a column for each of the key's.
    fn get<'py>(&self, py: Python<'py>, keys: &Bound<'_, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        let keys = match keys.cast::<PyList>() {
            Ok(listed) => listed.iter().map(|key| key_param(&key)).collect::<PyResult<Vec<_>>>()?,
            Err(_) => {
                let of_batch = |batch: Result<RecordBatch, _>| Param::from_rows(&batch?);
                reader(keys)?.map(of_batch).collect::<pilum::Result<Vec<_>>>().map_err(to_python)?.concat()
            }
        };
        table(py, run(py, self.0.get(keys))?)
    }

    fn count_rows(&self, py: Python<'_>) -> PyResult<u64> {
        run(py, self.0.count_rows())
    }

    fn explain_plan(&self, py: Python<'_>) -> PyResult<String> {
        run(py, self.0.explain_plan())
    }

    fn profile<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        profile_dict(py, run(py, self.0.profile())?)
    }
}

fn with_options(mut scanner: pilum::Scanner, options: Option<&Bound<'_, PyDict>>) -> PyResult<pilum::Scanner> {
    for (name, value) in options.into_iter().flatten().filter(|(_, value)| !value.is_none()) {
        scanner = with_option(scanner, name.extract()?, &value)?;
    }
    Ok(scanner)
}

fn with_option(scanner: pilum::Scanner, name: &str, value: &Bound<'_, PyAny>) -> PyResult<pilum::Scanner> {
    let wrong =
        |wanted: &'static str| move |_| invalid(format!("{name} must be {wanted}, not {:.80}", format!("{value:?}")));
    let count = || value.extract::<u64>().map_err(wrong("a number of rows"));
    let flag = || value.extract::<bool>().map_err(wrong("True or False"));
    let names = || value.extract::<Vec<String>>().map_err(wrong("a list of names"));
    Ok(match name {
        "columns" if let Ok(computed) = value.cast::<PyDict>() => scanner
            .project(computed.items().extract::<Vec<(String, String)>>().map_err(wrong("a dict of names and SQL"))?),
        "columns" => scanner.columns(names()?),
        "filter" => scanner.filter(value.extract().map_err(wrong("SQL text or a PyArrow expression"))?),
        "params" => {
            let values = params(value.cast::<PyDict>().map_err(|cause| wrong("a dict")(cause.into()))?)?;
            values.into_iter().fold(scanner, |scanner, (name, value)| scanner.param(&name, value))
        }
        "order_by" => scanner.order_by(value.extract::<Vec<_>>()?.into_iter().map(ordering)),
        "limit" => scanner.limit(count()?),
        "offset" => scanner.offset(count()?),
        "batch_size" => scanner.batch_size(count()? as usize),
        "row_ranges" => scanner
            .row_ranges(value.cast::<RowRanges>().map_err(|cause| wrong("RowRanges")(cause.into()))?.get().0.clone()),
        "fragments" => scanner.fragments(value.extract::<Vec<u32>>()?),
        "with_row_id" => scanner.with_row_id(flag()?),
        "with_row_address" => scanner.with_row_address(flag()?),
        "use_scalar_index" if value.eq("always")? => scanner.use_scalar_index(IndexUse::Always),
        "use_scalar_index" => {
            let by_cost = value.extract().map_err(wrong("True, False or \"always\""))?;
            scanner.use_scalar_index(if by_cost { IndexUse::ByCost } else { IndexUse::Never })
        }
        "ignored_scalar_indices" => scanner.ignored_scalar_indices(names()?),
        "nearest" => scanner.nearest(nearest(value.extract()?)?),
        "full_text_query" if let Ok((json,)) = value.extract::<(String,)>() => {
            let query = serde_json::from_str::<TextQuery>(&json);
            scanner.full_text_query(query.map_err(|cause| invalid(format!("the text query is not valid: {cause}")))?)
        }
        "full_text_query" => scanner.full_text_query(value.extract::<&str>().map_err(wrong("valid Unicode"))?),
        "fusion" => scanner.fusion(fusion(value.extract()?)),
        "prefilter" => scanner.prefilter(flag()?),
        "use_stats" => scanner.use_stats(flag()?),
        "use_spatial_stats" => scanner.use_spatial_stats(flag()?),
        _ => return Err(invalid(format!("no scan option {name:?}"))),
    })
}

fn ordering((column, ascending, nulls_first): (String, bool, bool)) -> ColumnOrdering {
    let ordering = if ascending { ColumnOrdering::ascending } else { ColumnOrdering::descending };
    ordering(&column).nulls_first(nulls_first)
}

fn fusion((weights, k): (Option<[f64; 2]>, Option<f64>)) -> Fusion {
    let mut fusion = Fusion::default();
    if let Some([text, vector]) = weights {
        fusion = fusion.weights(text, vector);
    }
    if let Some(k) = k {
        fusion = fusion.k(k);
    }
    fusion
}

#[derive(FromPyObject)]
struct Search {
    column: String,
    /// Each query's `f32` values, in native byte order.
    queries: Vec<PyBackedBytes>,
    is_batch: bool,
    k: usize,
    metric: Option<String>,
    nprobes: Option<usize>,
    refine_factor: Option<usize>,
    use_index: bool,
    distance_range: (Option<f32>, Option<f32>),
}

fn nearest(search: Search) -> PyResult<Nearest> {
    let Search { column, queries, is_batch, k, metric, nprobes, refine_factor, use_index, distance_range } = search;
    let floats = |bytes: &PyBackedBytes| bytes.as_chunks().0.iter().copied().map(f32::from_ne_bytes).collect();
    let mut queries = Vec::from_iter(queries.iter().map(floats));
    let mut nearest = if is_batch {
        Nearest::batch(&column, queries, k)
    } else {
        Nearest::new(&column, queries.pop().unwrap_or_default(), k)
    };

    if let Some(metric) = metric {
        nearest = nearest.metric(metric.parse::<pilum::Metric>().map_err(to_python)?);
    }
    if let Some(partitions) = nprobes {
        nearest = nearest.nprobes(partitions);
    }
    if let Some(factor) = refine_factor {
        nearest = nearest.refine_factor(factor);
    }
    let (lower, upper) = distance_range;
    Ok(nearest.distance_range(lower, upper).use_index(use_index))
}
