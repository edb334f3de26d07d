//! The bodies of requests, and the scans that they stand for.

use std::collections::BTreeMap;

use pilum::{Box2D, ChangesBuilder, ColumnOrdering, Dataset, Error, Param, Result, Scanner, TextQuery};
use pilum_core::Budget;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

type Params = BTreeMap<String, Value>;

/// How many rows a search gives unless it says.
const DEFAULT_SEARCH_ROWS: u64 = 10;

/// What a request asks of a dataset.
pub(crate) enum Work {
    Rows(Scanner),
    Take(Scanner, Vec<u64>),
    Get(Scanner, Vec<Param>),
    Count(Scanner),
    Changes(ChangesBuilder),
}

pub(crate) trait Request: DeserializeOwned + Clone + Send + 'static {
    /// It is an error if the request is sure to give more than `max_rows` rows.
    fn work(self, dataset: &Dataset, budget: &Budget, max_rows: u64) -> Result<Work>;
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Query {
    columns: Option<Vec<String>>,
    filter: Option<String>,
    params: Option<Params>,
    #[serde(default)]
    order_by: Vec<Ordering>,
    limit: Option<u64>,
    offset: Option<u64>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, deny_unknown_fields)]
#[serde(expecting = "each of order_by must be a name, or have column_name and perhaps ascending and nulls_first")]
enum Ordering {
    Name(String),
    Full { column_name: String, ascending: Option<bool>, nulls_first: Option<bool> },
}

impl From<Ordering> for ColumnOrdering {
    fn from(given: Ordering) -> Self {
        match given {
            Ordering::Name(name) => Self::ascending(&name),
            Ordering::Full { column_name, ascending, nulls_first } => {
                let ordering = if ascending.unwrap_or(true) { Self::ascending } else { Self::descending };
                ordering(&column_name).nulls_first(nulls_first.unwrap_or(false))
            }
        }
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Get {
    keys: Vec<Value>,
    columns: Option<Vec<String>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Changes {
    since: u64,
    until: Option<u64>,
    columns: Option<Vec<String>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Take {
    positions: Vec<u64>,
    columns: Option<Vec<String>>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Count {
    filter: Option<String>,
    params: Option<Params>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Nearest {
    column: String,
    q: Queries,
    k: Option<usize>,
    metric: Option<String>,
    nprobes: Option<usize>,
    refine_factor: Option<usize>,
    distance_range: Option<[Option<f32>; 2]>,
    full_text_query: Option<TextQuery>,
    fusion: Option<Fusion>,
    prefilter: Option<bool>,
    columns: Option<Vec<String>>,
    filter: Option<String>,
    params: Option<Params>,
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
struct Fusion {
    weights: Option<[f64; 2]>,
    k: Option<f64>,
}

impl From<Fusion> for pilum::Fusion {
    fn from(given: Fusion) -> Self {
        let weighted = given.weights.map_or(Self::default(), |[text, vector]| Self::default().weights(text, vector));
        given.k.into_iter().fold(weighted, Self::k)
    }
}

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Search {
    query: TextQuery,
    limit: Option<u64>,
    offset: Option<u64>,
    prefilter: Option<bool>,
    columns: Option<Vec<String>>,
    filter: Option<String>,
    params: Option<Params>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "q must be a list of numbers, or a list of such lists")]
enum Queries {
    One(Vec<f32>),
    Batch(Vec<Vec<f32>>),
}

fn scan(
    dataset: &Dataset,
    budget: &Budget,
    columns: Option<Vec<String>>,
    filter: Option<String>,
    params: Option<Params>,
) -> Result<Scanner> {
    let scanner = columns.into_iter().fold(dataset.scan().budget(budget.clone()), Scanner::columns);
    let scanner = filter.iter().fold(scanner, |scanner, filter| scanner.filter(filter));
    params
        .into_iter()
        .flatten()
        .try_fold(scanner, |scanner, (name, value)| Ok(scanner.param(&name, param(&name, value)?)))
}

fn param(name: &str, value: Value) -> Result<Param> {
    Ok(match value {
        Value::Null => None::<bool>.into(),
        Value::Bool(flag) => flag.into(),
        Value::String(text) => text.into(),
        Value::Number(number) => {
            let integer = number.as_i64().map(Param::from).or(number.as_u64().map(Param::from));
            integer.unwrap_or(number.as_f64().into())
        }
        Value::Array(items) => items.into_iter().map(|item| param(name, item)).collect::<Result<Vec<_>>>()?.into(),
        Value::Object(_) => match ["xmin", "ymin", "xmax", "ymax"].map(|corner| value[corner].as_f64()) {
            [Some(xmin), Some(ymin), Some(xmax), Some(ymax)] => Box2D::new(xmin, ymin, xmax, ymax)?.into(),
            _ => {
                return Err(Error::invalid(format!(
                    "the parameter ${name} is an object, so it needs the numbers xmin, ymin, xmax and ymax"
                )));
            }
        },
    })
}

fn check_row_limit(rows: u64, max_rows: u64) -> Result<()> {
    if rows > max_rows {
        Err(Error::invalid(format!("the request is for {rows} rows, but a reply has at most {max_rows}")))
    } else {
        Ok(())
    }
}

impl Request for Query {
    fn work(self, dataset: &Dataset, budget: &Budget, max_rows: u64) -> Result<Work> {
        // One row too many shows that the result is too large.
        let limit = self.limit.unwrap_or(u64::MAX).min(max_rows.saturating_add(1));
        let scanner = scan(dataset, budget, self.columns, self.filter, self.params)?;
        Ok(Work::Rows(scanner.order_by(self.order_by).limit(limit).offset(self.offset.unwrap_or(0))))
    }
}

impl Request for Take {
    fn work(self, dataset: &Dataset, budget: &Budget, max_rows: u64) -> Result<Work> {
        check_row_limit(self.positions.len() as u64, max_rows)?;
        Ok(Work::Take(scan(dataset, budget, self.columns, None, None)?, self.positions))
    }
}

impl Request for Get {
    fn work(self, dataset: &Dataset, budget: &Budget, max_rows: u64) -> Result<Work> {
        check_row_limit(self.keys.len() as u64, max_rows)?;
        let keys = self.keys.into_iter().map(|key| param("keys", key)).collect::<Result<_>>()?;
        Ok(Work::Get(scan(dataset, budget, self.columns, None, None)?, keys))
    }
}

impl Request for Changes {
    fn work(self, dataset: &Dataset, budget: &Budget, _: u64) -> Result<Work> {
        let changes = self.until.into_iter().fold(dataset.changes(self.since), ChangesBuilder::until);
        Ok(Work::Changes(self.columns.into_iter().fold(changes, ChangesBuilder::columns).budget(budget.clone())))
    }
}

impl Request for Count {
    fn work(self, dataset: &Dataset, budget: &Budget, _: u64) -> Result<Work> {
        scan(dataset, budget, None, self.filter, self.params).map(Work::Count)
    }
}

impl Request for Nearest {
    fn work(self, dataset: &Dataset, budget: &Budget, max_rows: u64) -> Result<Work> {
        let k = self.k.unwrap_or(DEFAULT_SEARCH_ROWS as usize);
        let (queries, mut nearest) = match self.q {
            Queries::One(query) => (1, pilum::Nearest::new(&self.column, query, k)),
            Queries::Batch(queries) => (queries.len(), pilum::Nearest::batch(&self.column, queries, k)),
        };
        check_row_limit(queries.saturating_mul(k) as u64, max_rows)?;
        nearest = self.metric.map(|name| name.parse()).transpose()?.into_iter().fold(nearest, pilum::Nearest::metric);
        nearest = self.nprobes.into_iter().fold(nearest, pilum::Nearest::nprobes);
        nearest = self.refine_factor.into_iter().fold(nearest, pilum::Nearest::refine_factor);
        let [lower, upper] = self.distance_range.unwrap_or_default();

        let mut scanner = scan(dataset, budget, self.columns, self.filter, self.params)?;
        scanner = scanner.nearest(nearest.distance_range(lower, upper)).prefilter(self.prefilter.unwrap_or(true));
        scanner = self.full_text_query.into_iter().fold(scanner, Scanner::full_text_query);
        Ok(Work::Rows(self.fusion.map(Into::into).into_iter().fold(scanner, Scanner::fusion).limit(k as u64)))
    }
}

impl Request for Search {
    fn work(self, dataset: &Dataset, budget: &Budget, max_rows: u64) -> Result<Work> {
        let limit = self.limit.unwrap_or(DEFAULT_SEARCH_ROWS);
        check_row_limit(limit, max_rows)?;
        let scanner = scan(dataset, budget, self.columns, self.filter, self.params)?.full_text_query(self.query);
        Ok(Work::Rows(scanner.prefilter(self.prefilter.unwrap_or(true)).limit(limit).offset(self.offset.unwrap_or(0))))
    }
}
