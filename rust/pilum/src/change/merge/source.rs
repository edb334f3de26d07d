//! The rows that are being merged in. They are kept on disk, so that the merge can run again after a lost race.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, RecordBatch, new_null_array};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema as ArrowSchema, SchemaRef};
use futures::{Stream, TryStreamExt};
use pilum_core::types::{conform, field_at};
use pilum_core::value::{Key, KeySet, row_keys};
use pilum_core::{Error, NamePart, Result, memory, size};
use pilum_planner::{Columns, Filter, KeyColumns};
use pilum_table::{FieldId, Schema, Snapshot};

use crate::files::{OrderedFiles, column_order};
use crate::spool::{Spool, SpoolWriter, spooled_column, spooled_field};

/// Up to this many distinct keys are looked up one by one. With more, the dataset's are all read.
const MOST_LISTED_KEYS: usize = 128 << 10;
const BATCH_ROWS: usize = 64 << 10;

/// Which columns a source has. A *column* is the number of a node of `with_extras`.
pub(super) struct SourceColumns {
    /// The dataset's schema.
    pub schema: Arc<Schema>,
    /// The dataset's columns, and then those that only the source has. The latter are nullable, and have ids that the
    /// dataset never used.
    pub with_extras: Arc<Schema>,
    /// The source's schema, as it was given.
    pub given: SchemaRef,
    /// The columns of `with_extras` that the source has.
    pub subset: Schema,
    /// The source's top-level columns in the order of `with_extras`, which is their order in the spooled batches.
    pub roots: Vec<usize>,
    pub key: KeyColumns,
    spooled: SchemaRef,
}

pub(super) struct Source {
    pub columns: SourceColumns,
    pub spool: Spool,
    pub rows: usize,
    /// Its distinct row keys that have no null, unless they are many.
    listed: Option<HashSet<Key>>,
}

impl SourceColumns {
    /// Matches the columns of a source to those of `snapshot`, by name.
    pub fn new(snapshot: &Snapshot, given: &SchemaRef, on: &[String]) -> Result<Self> {
        let schema = &snapshot.schema;
        let extras = given.fields().iter().filter(|field| schema.fields().child(None, field.name()).is_none());
        let extras = extras.map(|field| Arc::new(Field::clone(field).with_nullable(true)));
        let all = Vec::from_iter(schema.arrow().fields().iter().cloned().chain(extras));
        let ids = schema.ids().iter().copied().chain(snapshot.next_field_id()..FieldId::MAX);
        let mut with_extras =
            Schema::new(Arc::new(ArrowSchema::new_with_metadata(all, schema.arrow().metadata().clone())), ids)?;
        with_extras.categories = schema.categories.clone();

        let fields = with_extras.fields();
        let mut roots = Vec::from_iter(given.fields().iter().filter_map(|field| fields.child(None, field.name())));
        roots.sort_unstable();
        if on.is_empty() {
            return Err(Error::invalid("a merge needs at least one key column"));
        }
        let key = on.iter().map(|name| schema.fields().resolve_name(name)).collect::<Result<Vec<_>>>()?;
        if let Some(&lacking) = key.iter().find(|&&key| !roots.contains(&fields.roots()[fields.path_to(key)[0]])) {
            return Err(Error::invalid(format!("the source lacks the key {:?}", fields[lacking].name)));
        }

        let declared = Vec::from_iter(roots.iter().map(|&root| fields[root].declared.clone()));
        let subset =
            Schema::new(Arc::new(ArrowSchema::new_with_metadata(declared, schema.arrow().metadata().clone())), 0..)?;
        column_order(&subset, given)?;
        Ok(Self {
            schema: schema.clone(),
            given: given.clone(),
            subset,
            key: KeyColumns::new(key, fields)?,
            spooled: Arc::new(ArrowSchema::new(Vec::from_iter(roots.iter().map(|&root| spooled_field(&fields[root]))))),
            roots,
            with_extras: Arc::new(with_extras),
        })
    }

    /// The top-level column that is or holds `column`.
    pub fn root_of(&self, column: usize) -> usize {
        let fields = self.with_extras.fields();
        fields.roots()[fields.path_to(column)[0]]
    }

    /// Fails if the source has a column that the dataset lacks, and that is not among the `used`.
    pub fn check_extras(&self, used: &[usize]) -> Result<()> {
        let mut extras = self.roots.iter().filter(|&&root| root >= self.schema.ids().len());
        let Some(&unused) = extras.find(|&&root| used.iter().all(|&column| self.root_of(column) != root)) else {
            return Ok(());
        };
        let name = NamePart { text: self.with_extras.fields()[unused].declared.name(), quoted: true };
        let unknown = self.schema.fields().resolve(None, name).map(drop);
        unknown.map_err(|cause| Error::invalid(format!("the source does not fit: the dataset has {cause}")))
    }

    /// The values of `column` in `batch`, whose columns are `roots`; nulls if it is in none of them.
    pub fn find(&self, roots: &[usize], batch: &RecordBatch, column: usize) -> Result<ArrayRef> {
        let fields = self.with_extras.fields();
        let (path, plain) = (fields.path_to(column), fields[column].plain.data_type());
        match roots.iter().position(|&root| root == fields.roots()[path[0]]) {
            Some(at) => Ok(conform(&field_at(batch.column(at), &path[1..])?, plain)?),
            None => Ok(new_null_array(plain, batch.num_rows())),
        }
    }

    /// The values of each of `columns` in a spooled batch.
    pub fn find_all(&self, batch: &RecordBatch, columns: &[usize]) -> Result<Vec<ArrayRef>> {
        columns.iter().map(|&column| self.find(&self.roots, batch, column)).collect()
    }

    /// A batch with every column of the dataset, from a function that gives each.
    pub fn whole_rows(&self, column: impl Fn(usize) -> Result<ArrayRef>) -> Result<RecordBatch> {
        let named = self.schema.fields().roots().iter().map(|&root| Ok(("", column(root)?)));
        Ok(RecordBatch::try_from_iter(named.collect::<Result<Vec<_>>>()?)?)
    }

    pub fn check_still_fit(&self, latest: &Schema) -> Result<()> {
        if self.schema.same_fields(latest) {
            return Ok(());
        }
        Err(Error::Conflict("another writer changed the columns during the merge; run it again".into()))
    }

    /// Some rows of the source as they are spooled.
    fn to_spooled(&self, given: &RecordBatch) -> Result<RecordBatch> {
        let fields = self.subset.arrow().fields().iter().zip(self.spooled.fields());
        let arrays = given
            .columns()
            .iter()
            .zip(fields)
            .map(|(array, (declared, spooled))| spooled_column(array, declared, spooled));
        Ok(RecordBatch::try_new(self.spooled.clone(), arrays.collect::<Result<_>>()?)?)
    }
}

impl Source {
    pub async fn spool(columns: SourceColumns, batches: impl Stream<Item = Result<RecordBatch>>) -> Result<Self> {
        let mut batches = std::pin::pin!(batches);
        let mut spool = SpoolWriter::new(&columns.spooled)?;
        let mut listed = Some(HashSet::new());
        let mut listed_bytes = 0;
        let mut rows = 0;

        while let Some(batch) = batches.try_next().await? {
            let mut rest = batch.project(&column_order(&columns.subset, batch.schema_ref())?)?;
            while rest.num_rows() > 0 {
                let (piece, _) = size::prefix(&rest, BATCH_ROWS, memory::limit() / 64);
                rest = rest.slice(piece.num_rows(), rest.num_rows() - piece.num_rows());
                rows += piece.num_rows();

                let piece = columns.to_spooled(&piece)?;
                if let Some(keys) = &mut listed {
                    listed_bytes += list_keys(&columns, &piece, keys)?;
                }
                listed.take_if(|keys| keys.len() > MOST_LISTED_KEYS || listed_bytes > memory::limit() / 8);
                spool.write(&piece)?;
            }
        }
        Ok(Self { columns, spool: spool.finish()?, rows, listed })
    }

    /// A filter that passes every row of the dataset which matches a row of the source. It may pass others too.
    pub fn filter(&self) -> Filter {
        let key = &self.columns.key;
        match &self.listed {
            Some(keys) => Filter::of_rows(key, keys.iter().cloned().collect()),
            None => Filter::of_keys(key.columns().into_iter().map(|column| (column, KeySet::all())).collect()),
        }
    }

    /// Writes the rows that are not `matched` and pass `filter`, in their order. Returns how many they are.
    pub async fn write_unmatched(
        &self,
        matched: &BooleanBuffer,
        filter: &Filter,
        files: &mut OrderedFiles<'_>,
    ) -> Result<u64> {
        let columns = &self.columns;
        let mut passed = 0;
        let mut written = 0;
        for batch in self.spool.read()? {
            let batch = batch?;
            let unmatched = !&matched.slice(passed, batch.num_rows());
            passed += batch.num_rows();

            let arrays = filter.columns().into_iter().zip(columns.find_all(&batch, &filter.columns())?).collect();
            let passing = filter.evaluate_among(&Columns { rows: batch.num_rows(), arrays }, &unmatched)?;
            let batch = filter_record_batch(&batch, &BooleanArray::new(passing, None))?;
            written += batch.num_rows() as u64;
            files.write(columns.whole_rows(|column| columns.find(&columns.roots, &batch, column))?).await?;
        }
        Ok(written)
    }
}

/// Adds the keys of a spooled batch to `listed`. Returns about how many more bytes a filter of those takes.
fn list_keys(columns: &SourceColumns, batch: &RecordBatch, listed: &mut HashSet<Key>) -> Result<usize> {
    let key = columns.find_all(batch, &columns.key.columns())?;
    let keys = row_keys(&key)?;
    let nulls = Vec::from_iter(key.iter().filter_map(|column| column.logical_nulls()));

    let whole = (0..batch.num_rows()).filter(|&row| nulls.iter().all(|nulls| nulls.is_valid(row)));
    let new = whole.map(|row| keys.value(row)).filter(|&row_key| listed.insert(row_key.into()));
    Ok(new.map(|row_key| 5 * row_key.len() + 128 * (1 + key.len())).sum())
}
