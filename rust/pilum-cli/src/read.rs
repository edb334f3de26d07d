//! The verbs that only read.

use std::fmt::Write;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch, StringArray, TimestampMicrosecondArray, UInt64Array};
use chrono::{DateTime, Utc};
use futures::StreamExt;
use indicatif::{HumanBytes, HumanCount};
use pilum::{ChangesBuilder, Dataset, MatchQuery, Nearest, Operator, PhraseQuery, Result, Scanner, TextQuery};
use pilum_sql::{Options, Query};

use crate::arguments::{Changes, Explain, Get, Output, Scan, Tables, TextSearch, Version};
use crate::context::Context;
use crate::output::{Rows, print};

impl Scan {
    fn of(self, dataset: &Dataset) -> Scanner {
        let mut scanner =
            self.params.into_iter().fold(dataset.scan(), |scanner, (name, value)| scanner.param(&name, value));
        if !self.columns.is_empty() {
            scanner = scanner.columns(self.columns);
        }
        scanner = self.filter.iter().fold(scanner, |scanner, filter| scanner.filter(filter)).order_by(self.order_by);
        if let Some(column) = self.nearest {
            let k = self.limit.unwrap_or(10).saturating_add(self.offset);
            scanner = scanner.nearest(Nearest::new(&column, self.vector, k as usize));
        }
        scanner = self.text.query().into_iter().fold(scanner, Scanner::full_text_query);
        self.limit.into_iter().fold(scanner, Scanner::limit).offset(self.offset)
    }
}

impl TextSearch {
    fn query(self) -> Option<TextQuery> {
        let words = self.search?;
        let columns = self.searched.iter().map(String::as_str);
        if self.phrase {
            return Some(columns.fold(PhraseQuery::new(words), PhraseQuery::column).slop(self.slop).into());
        }

        let operator = if self.all_words { Operator::And } else { Operator::Or };
        let query = columns.fold(MatchQuery::new(words), MatchQuery::column);
        Some(query.operator(operator).fuzziness(self.fuzziness).into())
    }
}

impl Tables {
    async fn open(&self, context: &Context) -> Result<Vec<(String, Dataset)>> {
        let mut tables = Vec::new();
        for (name, uri) in &self.tables {
            tables.push((name.clone(), context.open(uri).await?));
        }
        Ok(tables)
    }

    async fn query(&self, sql: &str, params: Vec<(String, String)>, opened: &[(String, Dataset)]) -> Result<Query> {
        let options = self.options.iter().try_fold(Options::default(), |all, (name, value)| all.set(name, value))?;
        let query =
            opened.iter().fold(Query::builder(sql), |query, (name, dataset)| query.dataset(name, dataset.clone()));
        params.into_iter().fold(query, |query, (name, value)| query.param(&name, value)).options(options).build().await
    }
}

pub(crate) async fn query(context: &Context, version: Version, scan: Scan, output: Output) -> Result<()> {
    let dataset = context.open_at(version).await?;
    let unfiltered = scan.filter.is_none() && scan.nearest.is_none() && scan.text.search.is_none();
    let scanner = scan.of(&dataset);
    let total = if unfiltered { Some(scanner.count_rows().await?) } else { None };
    let (schema, batches) = scanner.to_stream().await?;
    output.write(Rows { schema, batches, total }, &[dataset]).await
}

pub(crate) async fn get(context: &Context, Get { dataset, keys, columns, output }: Get) -> Result<()> {
    let dataset = context.open_at(dataset).await?;
    let scanner = if columns.is_empty() { dataset.scan() } else { dataset.scan().columns(columns) };
    let batches = scanner.get(keys.chunks(dataset.primary_key().len().max(1)).map(<[_]>::to_vec)).await?;
    let schema = batches[0].schema();
    let rows = Rows { schema, batches: futures::stream::iter(batches).map(Ok).boxed(), total: None };
    output.write(rows, &[dataset]).await
}

pub(crate) async fn changes(context: &Context, options: Changes) -> Result<()> {
    let dataset = context.open(&options.dataset).await?;
    let mut changes = options.until.into_iter().fold(dataset.changes(options.since), ChangesBuilder::until);
    if !options.columns.is_empty() {
        changes = changes.columns(options.columns);
    }
    let (schema, batches) = changes.to_stream().await?;
    options.output.write(Rows { schema, batches, total: None }, &[dataset]).await
}

pub(crate) async fn sql(
    context: &Context,
    query: &str,
    params: Vec<(String, String)>,
    tables: Tables,
    output: Output,
) -> Result<()> {
    let opened = tables.open(context).await?;
    let (schema, batches) = tables.query(query, params, &opened).await?.to_stream().await?;
    let sources = Vec::from_iter(opened.into_iter().map(|(_, dataset)| dataset));
    output.write(Rows { schema, batches, total: None }, &sources).await
}

pub(crate) async fn explain(context: &Context, Explain { dataset, version, scan, sql, tables }: Explain) -> Result<()> {
    let plan = match sql {
        Some(sql) => tables.query(&sql, scan.params, &tables.open(context).await?).await?.explain_plan().await?,
        None => {
            let version = Version { dataset: dataset.unwrap_or_default(), version, asof: None, fresh: false };
            let dataset = context.open_at(version).await?;
            scan.of(&dataset).explain_plan().await?
        }
    };
    print(plan.as_bytes())
}

pub(crate) async fn info(context: &Context, version: Version) -> Result<()> {
    let dataset = context.open_at(version).await?;
    let (rows, fragments) = (HumanCount(dataset.num_rows()), dataset.num_fragments());
    let mut text = format!("{}\nVersion {}: {rows} rows in {fragments} fragments\n", dataset.uri(), dataset.version());
    if let Some(source) = dataset.source() {
        let format = source.table.map_or("Parquet files".into(), |format| format!("the {format} table"));
        let version = source.version.map(|version| format!(", version {version}")).unwrap_or_default();
        _ = writeln!(text, "Source: {format} at {}{version}", source.location);
    }
    dataset.published().iter().for_each(|format| _ = writeln!(text, "Published as {format}"));

    text += "Columns:\n";
    for field in dataset.schema().fields() {
        let constraint = if field.is_nullable() { "" } else { ", not null" };
        _ = writeln!(text, "  {}: {}{constraint}", field.name(), field.data_type());
    }
    if !dataset.primary_key().is_empty() {
        _ = writeln!(text, "Primary key: {}", dataset.primary_key().join(", "));
    }

    text += if dataset.describe_indices().is_empty() { "No indexes\n" } else { "Indexes:\n" };
    for index in dataset.describe_indices() {
        let (size, behind) = (HumanBytes(index.size), HumanCount(index.unindexed_rows));
        let included =
            if index.included.is_empty() { String::new() } else { format!(" with {}", index.included.join(", ")) };
        let (name, kind, columns) = (index.name, index.kind, index.columns.join(", "));
        _ = writeln!(text, "  {name}: {kind} on {columns}{included}, {size}, {behind} rows not covered");
    }

    if !dataset.config().is_empty() {
        text += "Config:\n";
        dataset.config().iter().for_each(|(key, value)| _ = writeln!(text, "  {key}={value}"));
    }
    print(text.as_bytes())
}

pub(crate) async fn versions(context: &Context, uri: &str, output: Output) -> Result<()> {
    let dataset = context.open(uri).await?;
    let versions = dataset.versions().await?;
    let times = versions.iter().map(|each| DateTime::<Utc>::from(each.timestamp).timestamp_micros());
    let mut columns: Vec<(_, ArrayRef)> = vec![
        ("version", Arc::new(UInt64Array::from_iter_values(versions.iter().map(|each| each.version)))),
        ("timestamp", Arc::new(TimestampMicrosecondArray::from_iter_values(times).with_timezone_utc())),
        ("operation", Arc::new(StringArray::from_iter_values(versions.iter().map(|each| &each.operation)))),
    ];
    let messages = StringArray::from_iter(versions.iter().map(|each| each.properties.get("commit_message")));
    // Scripts that read three columns go on working until someone gives a message.
    if messages.null_count() < messages.len() {
        columns.push(("message", Arc::new(messages)));
    }

    let batch = RecordBatch::try_from_iter(columns)?;
    let rows = Rows { schema: batch.schema(), batches: futures::stream::iter([Ok(batch)]).boxed(), total: None };
    output.write(rows, &[dataset]).await
}
