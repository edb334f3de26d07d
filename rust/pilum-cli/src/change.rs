//! The verbs that change rows, columns or indexes.

use arrow::datatypes::{Field, FieldRef, Schema};
use pilum::{
    AdoptBuilder, Alteration, Dataset, Error, IndexBuilder, NewColumns, Result, UpdateBuilder, WriteBuilder, WriteMode,
};

use crate::arguments::{Adopt, AdoptMode, Alter, Commit, Fill, Import, Index, Merge, Mode, PrimaryKey, Update};
use crate::context::Context;

pub(crate) async fn adopt(context: &Context, adopt: Adopt) -> Result<()> {
    let adoption = AdoptBuilder::new(context.uri(&adopt.dataset))
        .auto_optimize(!adopt.no_auto_optimize)
        .config(adopt.config)
        .commit_options(adopt.commit.into())
        .progress(context.bar.reporter());
    let adoption = adopt.source_version.into_iter().fold(adoption, AdoptBuilder::source_version);
    let adoption = match adopt.mode {
        AdoptMode::Create => adoption,
        AdoptMode::Append => adoption.mode(WriteMode::Append),
        AdoptMode::Overwrite => adoption.mode(WriteMode::Overwrite),
        AdoptMode::Sync => adoption.sync(),
    };
    context.report("", &adoption.execute(&adopt.sources).await?)
}

pub(crate) async fn import(context: &Context, import: Import) -> Result<()> {
    let (mode, existing) = match import.mode {
        Mode::Create => (WriteMode::Create, None),
        Mode::Overwrite => (WriteMode::Overwrite, None),
        Mode::Append => match context.open(&import.dataset).await {
            Err(Error::NotFound(_)) => (WriteMode::Append, None),
            opened => (WriteMode::Append, Some(opened?.schema().clone())),
        },
    };
    let mut write = WriteBuilder::new(context.uri(&import.dataset))
        .mode(mode)
        .cluster_by(import.cluster_by)
        .config(import.config)
        .commit_options(import.commit.into())
        .auto_optimize(!import.no_auto_optimize);
    write = import.page_size.into_iter().fold(write, WriteBuilder::page_size);
    write = import.max_rows_per_file.into_iter().fold(write, WriteBuilder::max_rows_per_file);
    if !import.primary_key.is_empty() {
        write = write.primary_key(import.primary_key);
    }

    let is_new = existing.is_none();
    let rows = import.input.read(context, import.sources, existing).await?;
    let dataset =
        write.execute_stream(rows.schema, context.bar.counting(rows.batches, rows.total, "importing rows")).await?;

    // The types of a new dataset are shown, because one stray word turns a column of numbers into text.
    let columns = dataset.schema().fields().iter().map(|field| format!("{} {}", field.name(), field.data_type()));
    let done = if is_new { format!("Columns: {}\n", Vec::from_iter(columns).join(", ")) } else { String::new() };
    context.report(&done, &dataset)
}

pub(crate) async fn index(
    context: &Context,
    Index { dataset, columns, include, kind, name, path, metric, partitions, options }: Index,
) -> Result<()> {
    let mut dataset = context.open(&dataset).await?;
    let columns = column_names(columns, &dataset);
    let index = dataset.create_index("", &kind).columns(columns).include(include);
    let mut index = name.iter().fold(index, |index, name| index.name(name));
    index = path.iter().fold(index, |index, path| index.json_path(path));
    index = metric.map(|name| name.parse()).transpose()?.into_iter().fold(index, IndexBuilder::metric);
    index = options.iter().fold(index, |index, (name, value)| index.parameter(name, value));
    partitions.into_iter().fold(index, IndexBuilder::num_partitions).execute().await?;
    context.report("", &dataset)
}

pub(crate) async fn delete(
    context: &Context,
    dataset: &str,
    filter: &str,
    params: Vec<(String, String)>,
    commit: Commit,
) -> Result<()> {
    let mut dataset = context.open(dataset).await?;
    let delete = dataset.delete_where(filter).commit_options(commit.into());
    let rows = params.into_iter().fold(delete, |delete, (name, value)| delete.param(&name, value)).execute().await?;
    context.report(&format!("Deleted {rows} rows\n"), &dataset)
}

pub(crate) async fn update(
    context: &Context,
    Update { dataset, values, filter, params, no_auto_optimize, commit }: Update,
) -> Result<()> {
    let mut dataset = context.open(&dataset).await?.auto_optimize(!no_auto_optimize);
    let mut update = values.iter().fold(dataset.update(), |update, (column, sql)| update.set(column.trim(), sql));
    update = params.into_iter().fold(update, |update, (name, value)| update.param(&name, value));
    update = filter.as_deref().into_iter().fold(update, UpdateBuilder::filter);

    let rows = update.commit_options(commit.into()).execute().await?;
    context.report(&format!("Updated {rows} rows\n"), &dataset)
}

pub(crate) async fn merge(context: &Context, merge: Merge) -> Result<()> {
    let mut dataset = context.open(&merge.dataset).await?.auto_optimize(!merge.no_auto_optimize);
    let rows = merge.input.read(context, merge.sources, Some(dataset.schema().clone())).await?;

    let mut upsert = if merge.on.is_empty() { dataset.merge_by_key() } else { dataset.merge_insert(merge.on) };
    if let Some(condition) = &merge.delete_if {
        upsert = upsert.when_matched_delete(Some(condition));
    }
    upsert = upsert
        .commit_options(merge.commit.into())
        .when_matched_update_all(merge.update_if.as_deref())
        .when_not_matched_insert_all(merge.insert_if.as_deref());
    if let Some(condition) = &merge.delete_missing_if {
        upsert = upsert.when_not_matched_by_source_delete(Some(condition));
    }

    let stats = upsert.execute_stream(rows.schema, rows.batches).await?;
    context.report(
        &format!("Inserted {} rows, updated {} and deleted {}\n", stats.inserted, stats.updated, stats.deleted),
        &dataset,
    )
}

pub(crate) async fn fill(context: &Context, fill: Fill) -> Result<()> {
    let mut dataset = context.open(&fill.dataset).await?;
    // Text is read as the dataset's types, by the names that the files have.
    let as_in_source = |field: &FieldRef| {
        let name =
            fill.on.iter().zip(&fill.source_on).find(|(ours, _)| *ours == field.name()).map(|(_, theirs)| theirs);
        Field::clone(field).with_name(name.unwrap_or(field.name()))
    };
    let types = Schema::new(Vec::from_iter(dataset.schema().fields().iter().map(as_in_source)));
    let rows = fill.input.read(context, fill.sources, Some(types.into())).await?;

    let mut merge = dataset.merge(fill.on).commit_options(fill.commit.into());
    if !fill.source_on.is_empty() {
        merge = merge.source_on(fill.source_on);
    }
    let matched = merge.execute_stream(rows.schema, rows.batches).await?;
    context.report(&format!("Filled {matched} rows\n"), &dataset)
}

/// Whatever it does, it then shows the key.
pub(crate) async fn primary_key(context: &Context, PrimaryKey { dataset, columns, remove }: PrimaryKey) -> Result<()> {
    let mut dataset = context.open(&dataset).await?;
    if remove || !columns.is_empty() {
        dataset.set_primary_key(column_names(columns, &dataset)).await?;
    }
    match dataset.primary_key().join(", ") {
        none if none.is_empty() => context.report("No primary key\n", &dataset),
        key => context.report(&format!("Primary key: {key}\n"), &dataset),
    }
}

/// Options take their columns with commas between them, so arguments may too, unless a column has just that name.
fn column_names(given: Vec<String>, dataset: &Dataset) -> Vec<String> {
    let is_name = |text: &String| dataset.schema().column_with_name(text).is_some() || text.contains('"');
    let split = |text: String| if is_name(&text) { vec![text] } else { text.split(',').map(String::from).collect() };
    given.into_iter().flat_map(split).collect()
}

pub(crate) async fn alter(context: &Context, Alter { dataset, add, rename, widen, cast, drop }: Alter) -> Result<()> {
    let mut dataset = context.open(&dataset).await?;

    let mut changes = std::collections::BTreeMap::new();
    for (column, name) in &rename {
        changes.insert(column, Alteration::new(column).rename(name));
    }
    for (column, data_type) in &widen {
        let change = changes.remove(column).unwrap_or_else(|| Alteration::new(column));
        changes.insert(column, change.widen(data_type.clone()));
    }
    for (column, data_type) in &cast {
        let change = changes.remove(column).unwrap_or_else(|| Alteration::new(column));
        changes.insert(column, change.cast(data_type.clone()));
    }

    if !add.is_empty() {
        dataset.add_columns(NewColumns::sql(add.iter().map(|(name, sql)| (name.trim(), sql)))).await?;
    } else if !drop.is_empty() {
        dataset.drop_columns(drop).await?;
    } else {
        dataset.alter_columns(changes.into_values()).await?;
    }
    context.report("", &dataset)
}
