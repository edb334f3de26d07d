use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::Field;
use futures::TryStreamExt;
use pilum_core::types::{conform, plain_type};
use pilum_core::{Error, Result};
use pilum_planner::{Param, Params};
use pilum_table::Schema;

use super::{Editor, Edits, RowChange, Target};
use crate::files::{FileOptions, FileSizes, OrderedFiles, new_rows};
use crate::fit::{Purpose, fit_values, may_assign};
use crate::scan::{Requested, Scan, row_count};
use crate::transaction::Transaction;
use crate::{CommitOptions, Dataset};

impl Dataset {
    /// Starts an update. The rows that it changes move to the end of the dataset.
    pub fn update(&mut self) -> UpdateBuilder<'_> {
        UpdateBuilder { dataset: self, update: Update::default(), options: CommitOptions::default() }
    }
}

/// Sets columns to SQL expressions. See [`Dataset::update`].
#[must_use = "an update does nothing until it is executed"]
pub struct UpdateBuilder<'a> {
    dataset: &'a mut Dataset,
    update: Update,
    options: CommitOptions,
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

    /// What to record with the commit.
    pub fn commit_options(self, options: CommitOptions) -> Self {
        Self { options, ..self }
    }

    /// Commits the update, and returns how many rows it changed.
    pub async fn execute(self) -> Result<u64> {
        if self.update.values.is_empty() {
            return Err(Error::invalid("an update needs at least one column to set"));
        }
        Ok(RowChange::run(self.update, self.dataset, self.options).await?.updated)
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

    async fn edit(&self, transaction: &Transaction, target: Target<'_>, edits: &mut Edits) -> Result<bool> {
        let snapshot = target.snapshot;
        let schema = &snapshot.schema;
        let columns = schema.arrow().fields();
        let new_values =
            Scan::new(snapshot).with_params(&self.params).returning(Requested::Computed(self.projection(schema)?));
        for (given, column) in new_values.schema()?.fields().iter().zip(columns) {
            if !may_assign(&plain_type(given.data_type()), &plain_type(column.data_type())) {
                return Err(cannot_set(column, format!("the value is {}; cast it first", given.data_type())));
            }
        }

        let mut matching = target.scan().with_params(&self.params);
        if let Some(sql) = &self.filter {
            matching = matching.filtered(sql);
        }
        let rows = matching.matches().await?;

        let total = row_count(&rows);
        let mut files = OrderedFiles::new(transaction, schema, FileOptions::of(snapshot, FileSizes::default()))?;
        let batches = new_values.at(rows.clone()).into_stream();
        let mut batches =
            transaction.settings.reporter.track("updating rows", Some(total), batches, RecordBatch::num_rows);
        while let Some(batch) = batches.try_next().await? {
            let assigned =
                batch.columns().iter().zip(columns).map(|(array, column)| Ok((column.name(), assign(array, column)?)));
            files.write(RecordBatch::try_from_iter(assigned.collect::<Result<Vec<_>>>()?)?).await?;
        }

        edits.added.push(new_rows(schema, Some(snapshot), files.finish().await?)?);
        edits.stats.updated += edits.delete(transaction, snapshot, rows).await?;
        Ok(true)
    }
}

fn cannot_set(column: &Field, cause: impl std::fmt::Display) -> Error {
    Error::invalid(format!("cannot set column {:?}, which is {}: {cause}", column.name(), column.data_type()))
}

/// `array` with the plain type of `column`.
fn assign(array: &ArrayRef, column: &Field) -> Result<ArrayRef> {
    let wanted = plain_type(column.data_type());
    let fitted = fit_values(array, &wanted, Purpose::Update).and_then(|fitted| Ok(conform(&fitted, &wanted)?));
    fitted.map_err(|cause| cannot_set(column, cause))
}
