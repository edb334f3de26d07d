//! The table functions `text_search` and `vector_search`, by which a search can be joined.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::{DataType, Float32Type, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{MemTable, Session, TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{ScalarValue, plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::SessionContext;
use pilum::{Dataset, MatchQuery, Nearest, Scanner};
use pilum_core::types::Lists;
use pilum_planner::{Params, sql};

use crate::errors::to_datafusion;
use crate::scanned::map_scans;

/// The columns that a search adds to those of its table.
pub(crate) const SCORE_COLUMNS: [&str; 2] = ["_score", "_distance"];
const DEFAULT_NEIGHBOURS: u64 = 10;

/// Lets the queries of `context` search `datasets`. The filter of a search may use `params`.
pub(crate) fn register(context: &SessionContext, datasets: Vec<(String, Dataset)>, params: Params) {
    let (datasets, params) = (Arc::<[_]>::from(datasets), Arc::new(params));
    for kind in [Kind::Text, Kind::Vector] {
        let function = SearchFunction { kind, datasets: datasets.clone(), params: params.clone() };
        context.register_udtf(kind.name(), Arc::new(function));
    }
}

/// The searches in `plan`, each with the columns that are read of it.
pub(crate) fn searches(plan: &LogicalPlan) -> Result<Vec<Scanner>> {
    map_scans(plan, |scan, table: &SearchTable| {
        table.scanner.clone().columns(scan.projected_schema.fields().iter().map(|field| field.name()))
    })
}

#[derive(Debug, Clone, Copy)]
enum Kind {
    Text,
    Vector,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Self::Text => "text_search",
            Self::Vector => "vector_search",
        }
    }
}

/// Both take a table, a column, a query, and perhaps `k` and a filter.
#[derive(Debug)]
struct SearchFunction {
    kind: Kind,
    datasets: Arc<[(String, Dataset)]>,
    params: Arc<Params>,
}

impl TableFunctionImpl for SearchFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let mut values = args.exprs().iter().map(sql::constant_value).collect::<Result<Vec<_>>>()?;
        if !(3..=5).contains(&values.len()) {
            let (name, given) = (self.kind.name(), values.len());
            return plan_err!(
                "{name} takes a table, a column, a query, and perhaps k and a filter, not {given} arguments"
            );
        }
        values.resize(5, ScalarValue::Null);

        let dataset = self.dataset(self.text("table", &values[0])?.unwrap_or_default())?;
        let k = self.k(&values[3])?;
        let mut scanner = self.ranked(dataset.scan(), self.text("column", &values[1])?, &values[2], k)?;
        if let Some(filter) = self.text("filter", &values[4])? {
            let with_param =
                |scanner: Scanner, (name, value): (&String, &pilum::Param)| scanner.param(name, value.clone());
            scanner = self.params.iter().fold(scanner.filter(filter), with_param);
        }
        let schema = scanner.schema().map_err(to_datafusion)?;
        Ok(Arc::new(SearchTable { scanner, schema, k }))
    }
}

impl SearchFunction {
    fn ranked(&self, scanner: Scanner, column: Option<&str>, query: &ScalarValue, k: Option<u64>) -> Result<Scanner> {
        Ok(match self.kind {
            Kind::Text => {
                let words = MatchQuery::new(self.text("query", query)?.unwrap_or_default());
                let scanner = scanner.full_text_query(column.into_iter().fold(words, MatchQuery::column));
                k.into_iter().fold(scanner, Scanner::limit)
            }
            Kind::Vector => {
                let column = column.ok_or_else(|| self.wrong("column", "text", &ScalarValue::Null))?;
                let vector = vector(query).ok_or_else(|| self.wrong("query", "a list of numbers", query))?;
                scanner.nearest(Nearest::new(column, vector, k.unwrap_or(DEFAULT_NEIGHBOURS) as usize))
            }
        })
    }

    fn dataset(&self, name: &str) -> Result<&Dataset> {
        let found = self.datasets.iter().find(|(known, _)| known == name);
        found.map(|(_, dataset)| dataset).ok_or_else(|| {
            let known = Vec::from_iter(self.datasets.iter().map(|(known, _)| known));
            plan_datafusion_err!("{} searches a dataset, but '{name}' is not one of {known:?}", self.kind.name())
        })
    }

    fn text<'a>(&self, argument: &str, value: &'a ScalarValue) -> Result<Option<&'a str>> {
        if value.is_null() { Ok(None) } else { value.try_as_str().ok_or_else(|| self.wrong(argument, "text", value)) }
    }

    fn k(&self, value: &ScalarValue) -> Result<Option<u64>> {
        match value.cast_to(&DataType::UInt64) {
            Ok(ScalarValue::UInt64(k)) if value.is_null() || !value.data_type().is_floating() => Ok(k),
            _ => Err(self.wrong("k", "a number of rows", value)),
        }
    }

    fn wrong(&self, argument: &str, wanted: &str, given: &ScalarValue) -> datafusion::error::DataFusionError {
        plan_datafusion_err!("the {argument} of {} must be {wanted}, not {:.80}", self.kind.name(), given.to_string())
    }
}

fn vector(value: &ScalarValue) -> Option<Vec<f32>> {
    let items = Lists::of(&value.to_array().ok()?).ok()?.items;
    let floats = arrow::compute::cast(&items, &DataType::Float32).ok()?;
    floats.as_primitive::<Float32Type>().iter().collect()
}

/// The result of a search. It is found while the query is planned, so that a join knows how few its rows are.
#[derive(Debug)]
struct SearchTable {
    scanner: Scanner,
    schema: SchemaRef,
    k: Option<u64>,
}

#[async_trait]
impl TableProvider for SearchTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let fields = self.schema.fields();
        let wanted = projection.map_or_else(|| (0..fields.len()).collect(), <[_]>::to_vec);
        let scanner = self.scanner.clone().columns(wanted.iter().map(|&column| fields[column].name()));
        let most = limit.map(|rows| rows as u64).into_iter().chain(self.k).min();
        let batches = most.into_iter().fold(scanner, Scanner::limit).to_batches().await.map_err(to_datafusion)?;

        let read = batches[0].schema();
        let positions =
            wanted.iter().map(|&column| read.index_of(fields[column].name())).collect::<Result<Vec<_>, _>>()?;
        MemTable::try_new(read, vec![batches])?.scan(state, Some(&positions), &[], limit).await
    }
}
