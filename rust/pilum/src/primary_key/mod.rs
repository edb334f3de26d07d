//! The primary key: a btree in which no two live rows have the same key, and none has a null.

mod check;
mod guard;

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchReader};
use pilum_core::{Error, Result};
use pilum_planner::{KeyColumns, Param};
use pilum_table::{Draft, FieldId, Schema, Snapshot};

pub(crate) use self::check::find_breach;
pub(crate) use self::guard::KeyGuard;
use crate::facts::field_names;
use crate::snapshot::OpenSnapshot;
use crate::transaction::{Change, Transaction};
use crate::{Dataset, MergeBuilder, MergeStats};

impl Dataset {
    /// The columns of the primary key; none if there is no key.
    pub fn primary_key(&self) -> Vec<String> {
        field_names(&self.snapshot.schema, fields_of(&self.snapshot).into_iter())
    }

    /// Makes these scalar columns the primary key, if no two rows have the same values in them and none has a null.
    ///
    /// Every later commit keeps it so, or is refused. The key is a `BTREE`, which is built unless there is one on just
    /// those columns. With no columns, the dataset has no key from then on, and the index stays.
    ///
    /// ```
    /// # use std::sync::Arc;
    /// # use pilum::arrow::array::{Array, ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
    /// # #[tokio::main]
    /// # async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let batch = RecordBatch::try_from_iter([("id", Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef)])?;
    /// # let rows = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
    /// let mut orders = pilum::WriteBuilder::new(folder.path()).execute(rows).await?;
    /// orders.set_primary_key(["id"]).await?;
    /// let found = orders.get([2, 7]).await?;
    /// assert!(found[0]["id"].is_valid(0) && found[0]["id"].is_null(1));
    /// # Ok(())
    /// # }
    /// ```
    pub async fn set_primary_key(&mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Result<()> {
        self.commit(&mut SetKey(columns.into_iter().map(Into::into).collect())).await
    }

    /// The row with each of these primary keys. See [`Scanner::get`](crate::Scanner::get).
    pub async fn get(&self, keys: impl IntoIterator<Item = impl Into<Param>>) -> Result<Vec<RecordBatch>> {
        self.scan().get(keys).await
    }

    /// Replaces the rows that have the primary keys of those of `reader`, and adds the others.
    pub async fn upsert(&mut self, reader: impl RecordBatchReader + Send) -> Result<MergeStats> {
        self.merge_by_key().when_matched_update_all(None).when_not_matched_insert_all(None).execute(reader).await
    }

    /// Starts a [merge](Self::merge_insert) on the primary key.
    pub fn merge_by_key(&mut self) -> MergeBuilder<'_> {
        MergeBuilder::new(self, None)
    }
}

/// The fields of the key of `snapshot`; none if it has no key.
pub(crate) fn fields_of(snapshot: &Snapshot) -> Vec<FieldId> {
    snapshot.primary_key().iter().flat_map(|index| index.key_fields()).collect()
}

/// The key of `snapshot`, which must have one.
pub(crate) fn required(snapshot: &Snapshot) -> Result<KeyColumns> {
    if snapshot.primary_key().is_none() {
        return Err(Error::invalid("the dataset has no primary key; give it one with set_primary_key"));
    }
    let schema = &snapshot.schema;
    KeyColumns::new(fields_of(snapshot).into_iter().filter_map(|id| schema.node(id)), schema.fields())
}

/// The fields of `schema` with these `names`, if they can be a key.
pub(crate) fn resolve(schema: &Schema, names: &[String]) -> Result<Vec<FieldId>> {
    let columns = names.iter().map(|name| schema.fields().resolve_name(name)).collect::<Result<Vec<_>>>()?;
    if let Some(twice) = (1..columns.len()).find(|&at| columns[..at].contains(&columns[at])) {
        return Err(Error::invalid(format!("the primary key names {:?} twice", names[twice])));
    }
    KeyColumns::new(columns.iter().copied(), schema.fields())?;
    Ok(columns.into_iter().map(|column| schema.ids()[column]).collect())
}

struct SetKey(Vec<String>);

impl Change for SetKey {
    fn edits_rows(&self) -> bool {
        false
    }

    fn primary_key(&self) -> Option<&[String]> {
        Some(&self.0)
    }

    async fn apply(&mut self, _: &Transaction, latest: &Arc<OpenSnapshot>) -> Result<Option<Draft>> {
        Ok((resolve(&latest.schema, &self.0)? != fields_of(latest)).then(|| latest.next("set_primary_key")))
    }
}
