//! Adds columns.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef};
use pilum_core::{Error, Result};
use pilum_table::{Draft, Schema, Snapshot};

use super::values::{NewColumns, Values};
use super::written::{Padding, WrittenColumns};
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};
use crate::{Dataset, Warning, geometry};

impl Dataset {
    /// Adds columns after the others. They are all nullable.
    pub async fn add_columns(&mut self, columns: NewColumns<'_>) -> Result<()> {
        let values = columns.into_values().await?;
        let aligned_to = matches!(values, Values::Stream(..)).then(|| self.snapshot.clone());
        let mut change = AddColumns { values, aligned_to, written: None };
        self.commit(&mut change).await?;

        if let Err(cause) = change.values.remove_checkpoint().await {
            self.warnings.push(Warning::Upkeep(format!("the columns were added, but their checkpoint stays: {cause}")));
        }
        Ok(())
    }
}

struct AddColumns<'a> {
    values: Values<'a>,
    /// The version whose rows a stream has, until it has been read.
    aligned_to: Option<Arc<OpenSnapshot>>,
    written: Option<WrittenColumns>,
}

impl Change for AddColumns<'_> {
    async fn apply(&mut self, transaction: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        let snapshot = &latest.stored;
        if let Some(aligned) = self.aligned_to.take() {
            let mut written = start(snapshot, self.values.schema(&aligned).await?)?;
            written.extend(transaction, &aligned, &mut self.values).await?;
            if self.values.has_more().await? {
                return Err(Error::invalid(format!(
                    "the new columns have more rows than the dataset's {}",
                    aligned.totals.live_rows
                )));
            }
            self.written = Some(written);
        }

        // A stream can be read only once, so what was written of it must still cover every row.
        let is_spent = matches!(self.values, Values::Stream(..));
        let mut written = match self.written.take().filter(|written| written.fit(snapshot)) {
            Some(written) if !is_spent || written.missing(latest).await?.is_empty() => written,
            _ if is_spent => {
                return Err(Error::Conflict(
                    "another writer added rows or changed columns, so the stream no longer lines up".into(),
                ));
            }
            _ => start(snapshot, self.values.schema(latest).await?)?,
        };
        if !matches!(self.values, Values::Nulls(_)) {
            written.extend(transaction, latest, &mut self.values).await?;
        }

        let mut draft = snapshot.next("add_columns");
        geometry::set_schema(&mut draft, joined(&snapshot.schema, &written.schema())?).await?;
        written.add_to(&mut draft).await?;
        self.written = Some(written);
        Ok(Some(draft))
    }
}

fn joined(old: &Schema, added: &Schema) -> Result<Arc<Schema>> {
    let fields = Vec::from_iter(old.arrow().fields().iter().chain(added.arrow().fields()).cloned());
    let arrow = ArrowSchema::new_with_metadata(fields, old.arrow().metadata().clone());
    let mut schema = Schema::new(Arc::new(arrow), [old.ids(), added.ids()].concat())?;
    schema.categories = old.categories.clone().into_iter().chain(added.categories.clone()).collect();
    Ok(Arc::new(schema))
}

/// Starts on the `given` columns, if they can join those of `base`.
fn start(base: &Arc<Snapshot>, given: SchemaRef) -> Result<WrittenColumns> {
    if given.fields().is_empty() || given.fields().iter().any(|field| field.name().is_empty()) {
        return Err(Error::invalid("give at least one column to add, and a name for each"));
    }
    let nullable = given.fields().iter().map(|field| Field::clone(field).with_nullable(true));
    let written = WrittenColumns::new(base, Arc::new(ArrowSchema::new(Vec::from_iter(nullable))), Padding::Null)?;
    joined(&base.schema, &written.schema())?;
    Ok(written)
}
