use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::compute::can_cast_types;
use arrow::datatypes::{DataType, Field};
use futures::TryStreamExt;
use pilum_core::types::{conform, item_type, plain_type};
use pilum_core::{Error, Result, RowRanges};
use pilum_planner::{Param, Params};
use pilum_table::{FragmentId, Schema};

use super::{Editor, Edits, RowChange, scan};
use crate::Dataset;
use crate::staging::Staging;
use crate::version::Version;
use crate::write::{FileSizes, Files, new_rows};

impl Dataset {
    /// Starts an update. The rows that it changes move to the end of the dataset.
    pub fn update(&mut self) -> UpdateBuilder<'_> {
        UpdateBuilder { dataset: self, update: Update::default() }
    }
}

/// Sets columns to SQL expressions. See [`Dataset::update`].
#[must_use = "an update does nothing until it is executed"]
pub struct UpdateBuilder<'a> {
    dataset: &'a mut Dataset,
    update: Update,
}

#[derive(Default)]
struct Update {
    values: Vec<(String, String)>,
    filter: Option<String>,
    params: Params,
}

impl UpdateBuilder<'_> {
    /// Sets a column to an SQL expression, which sees the row as it was.
    pub fn set(mut self, column: &str, sql: &str) -> Self {
        self.update.values.push((column.into(), sql.into()));
        self
    }

    /// Changes only the rows for which this SQL condition is true.
    pub fn filter(mut self, sql: &str) -> Self {
        self.update.filter = Some(sql.into());
        self
    }

    /// Gives the placeholder `$name` a value.
    pub fn param(mut self, name: &str, value: impl Into<Param>) -> Self {
        self.update.params.insert(name.into(), value.into());
        self
    }

    /// Commits the update, and returns how many rows it changed.
    pub async fn execute(self) -> Result<u64> {
        if self.update.values.is_empty() {
            return Err(Error::invalid("an update needs at least one column to set"));
        }
        Ok(RowChange::run(self.update, self.dataset).await?.updated)
    }
}

impl Update {
    /// For each column of `schema`, its name and the SQL for its new value.
    fn projection(&self, schema: &Schema) -> Result<Vec<(String, String)>> {
        let fields = schema.fields();
        let mut values = vec![None; fields.nodes().len()];
        for (name, sql) in &self.values {
            let column = fields.resolve_name(name)?;
            if fields[column].parent.is_some() {
                return Err(Error::invalid(format!(
                    "{name:?} is a field of a struct; set the whole column, with named_struct"
                )));
            }
            if values[column].replace(sql.clone()).is_some() {
                return Err(Error::invalid(format!("column {name:?} is set twice")));
            }
        }
        let value = |&root: &usize| {
            let name = fields[root].declared.name();
            (name.clone(), values[root].take().unwrap_or_else(|| format!("\"{}\"", name.replace('"', "\"\""))))
        };
        Ok(fields.roots().iter().map(value).collect())
    }
}

impl Editor for Update {
    const NAME: &'static str = "update";

    async fn edit(
        &self,
        staging: &Staging,
        version: &Arc<Version>,
        only: Option<&[FragmentId]>,
        edits: &mut Edits,
    ) -> Result<bool> {
        let schema = &version.snapshot.schema;
        let (columns, new_values) =
            (schema.arrow().fields(), version.scan().params(&self.params).project(self.projection(schema)?));
        for (given, column) in new_values.schema()?.fields().iter().zip(columns) {
            if !may_assign(&plain_type(given.data_type()), &plain_type(column.data_type())) {
                return Err(cannot_set(column, format!("the value is {}; cast it first", given.data_type())));
            }
        }
        let matching =
            self.filter.iter().fold(scan(version, only).params(&self.params), |scanner, sql| scanner.filter(sql));
        let rows = matching.matches().await?;
        let (total, mut files) =
            (rows.values().map(RowRanges::row_count).sum(), Files::new(staging, schema, FileSizes::default()));
        let batches = new_values.at(rows.clone()).into_stream();
        let mut batches = staging.settings.reporter.track("updating rows", Some(total), batches, RecordBatch::num_rows);
        while let Some(batch) = batches.try_next().await? {
            let assigned =
                batch.columns().iter().zip(columns).map(|(array, column)| Ok((column.name(), assign(array, column)?)));
            files.write(RecordBatch::try_from_iter(assigned.collect::<Result<Vec<_>>>()?)?).await?;
        }
        edits.added.push(new_rows(schema, Some(&version.snapshot), files.finish().await?)?);
        edits.stats.updated += edits.delete(staging, version, rows).await?;
        Ok(true)
    }
}

fn cannot_set(column: &Field, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot set column {:?}, which is {}: {cause}", column.name(), column.data_type()))
}

/// Text may be read as anything. Other values stay what they are, such as numbers or times.
fn may_assign(given: &DataType, wanted: &DataType) -> bool {
    use DataType::*;
    let family = |data_type: &DataType| {
        let instant = matches!(data_type, Date32 | Date64 | Timestamp(..));
        let binary = data_type.is_binary();
        [data_type.is_numeric(), instant, data_type.is_temporal(), data_type.is_string(), binary, *data_type == Boolean]
    };
    match (given, wanted) {
        (Null, _) => true,
        (Struct(given), Struct(wanted)) => {
            let fits = |wanted: &Field| {
                given.find(wanted.name()).is_some_and(|(_, given)| may_assign(given.data_type(), wanted.data_type()))
            };
            given.len() == wanted.len() && wanted.iter().all(|wanted| fits(wanted))
        }
        _ if let Some((given, wanted)) = item_type(given).zip(item_type(wanted)) => may_assign(given, wanted),
        _ => {
            can_cast_types(given, wanted)
                && given.is_nested() == wanted.is_nested()
                && (given.is_string() || family(given) == family(wanted))
        }
    }
}

/// `array` with the plain type of `column`. A decimal or a float is rounded, but no fraction is cut off for an integer.
fn assign(array: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    let wanted = plain_type(column.data_type());
    let converted = conform(array, &wanted).map_err(|cause| cannot_set(column, cause))?;
    let (given, stored) =
        (item_type(array.data_type()).unwrap_or(array.data_type()), item_type(&wanted).unwrap_or(&wanted));
    if stored.is_integer() && (given.is_floating() || given.is_decimal()) && !is_whole(array, &converted)? {
        return Err(cannot_set(column, "a value has a fraction; round it first"));
    }
    Ok(converted)
}

fn is_whole(numbers: &ArrayRef, as_integers: &ArrayRef) -> Result<bool> {
    let keys = |array: &ArrayRef| {
        let items = pilum_core::types::Lists::of(array).map_or_else(|_| array.clone(), |lists| lists.items);
        let mut keys = Vec::with_capacity(items.len());
        pilum_core::value::for_each_key(&items, |key| keys.extend(key.map(pilum_core::value::Key::from))).map(|()| keys)
    };
    Ok(keys(numbers)? == keys(&conform(as_integers, numbers.data_type())?)?)
}
