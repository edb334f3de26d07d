//! The files of a change that is not yet committed.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::datatypes::{Schema as ArrowSchema, SchemaRef};
use pilum_core::store::Location;
use pilum_core::value::KeyType;
use pilum_core::{Error, Result};
use pilum_parquet::Reader;
use pilum_table::{
    DataFile, FieldId, Folder, Fragment, Layout, Operation, Origin, Schema, Snapshot, StoredFile, Table, WriteMode,
};

use crate::{Dataset, covering, index};

/// The manifest keeps bounds for this many scalar fields of a fragment, so that a wide table's stays small.
const BOUNDED_FIELDS: usize = 64;

/// A change to a dataset. Its files are invisible until it commits, and are removed if it fails.
#[derive(Clone)]
pub(crate) struct Staging {
    pub table: Table,
    /// The version that the change starts from, if the dataset exists.
    pub base: Option<Arc<Snapshot>>,
    files: Arc<Mutex<Vec<Location>>>,
}

impl Staging {
    pub fn new(table: Table, base: Option<Arc<Snapshot>>) -> Self {
        Self { table, base, files: Arc::default() }
    }

    /// Starts to add rows to the dataset at `uri`. Creating one that exists fails here, before any work is done.
    pub async fn for_rows(uri: &str, mode: WriteMode) -> Result<Self> {
        let table = Table::new(Location::parse(uri)?);
        let base = table.latest().await?;
        if mode == WriteMode::Create && base.is_some() {
            return Err(Error::Conflict(format!(
                "a dataset already exists at {}; use mode \"append\" or \"overwrite\"",
                table.root()
            )));
        }
        Ok(Self::new(table, base))
    }

    /// The schema that rows added in `mode` must have, if the dataset has one that stays.
    pub fn kept_schema(&self, mode: WriteMode) -> Option<&Arc<Schema>> {
        self.base.as_ref().filter(|_| mode == WriteMode::Append).map(|base| &base.schema)
    }

    /// The path of a new file in the dataset, and its place.
    pub fn new_file(&self, folder: Folder) -> (String, Location) {
        let path = folder.new_path();
        let location = self.table.root().join(&path);
        self.files.lock().unwrap_or_else(PoisonError::into_inner).push(location.clone());
        (path, location)
    }

    /// The operation that adds `fragments`, with their own segments for the dataset's indexes if they are worth it.
    pub async fn add_fragments(
        &self,
        mode: WriteMode,
        schema: Arc<Schema>,
        new: Vec<NewFragment>,
    ) -> Result<Operation> {
        let schema = schema.widened_for(new.iter().map(|new| &*new.file_schema))?;
        let fragments: Vec<_> = (0..).zip(new).map(|(id, new)| Fragment { id, ..new.fragment }).collect();
        let indexed = match self.base.as_deref().filter(|_| mode == WriteMode::Append) {
            Some(base) => index::cover(self, base, &fragments).await?,
            None => Vec::new(),
        };
        Ok(Operation::Write { mode, schema, fragments, indexed })
    }

    /// Commits the operation, if making it succeeded.
    pub async fn commit(self, operation: Result<Operation>) -> Result<Dataset> {
        let failure = match operation {
            Ok(operation) => match self.table.commit(self.base.as_deref(), &operation).await {
                Ok(snapshot) => return Dataset::new(snapshot, self.table),
                // The commit may have landed, so its files must stay.
                Err(unknown @ Error::Storage { .. }) => return Err(unknown),
                Err(refusal) => refusal,
            },
            Err(failure) => failure,
        };
        let files = std::mem::take(&mut *self.files.lock().unwrap_or_else(PoisonError::into_inner));
        for file in files {
            if let Err(cause) = file.delete().await {
                tracing::warn!(%cause, "could not remove a file of a failed write");
            }
        }
        Err(failure)
    }
}

/// A Parquet file that is to become a fragment.
pub(crate) struct NewFile {
    pub reader: Reader,
    pub path: String,
    pub origin: Origin,
    pub page_maps: Option<StoredFile>,
}

/// A fragment that is not yet committed.
pub(crate) struct NewFragment {
    pub fragment: Fragment,
    /// With the metadata of its file.
    pub file_schema: SchemaRef,
}

impl NewFile {
    /// The file's fragment in a dataset of `schema`, where the file's nodes have `ids`.
    pub async fn into_fragment(self, schema: &Schema, ids: Vec<FieldId>) -> Result<NewFragment> {
        let Self { reader, path, origin, page_maps } = self;
        if reader.num_rows() > u32::MAX.into() {
            return Err(Error::invalid(format!("{path} has more than {} rows; split it", u32::MAX)));
        }
        let typed = ids
            .iter()
            .enumerate()
            .filter_map(|(column, &id)| Some((column, id, schema.fields()[schema.node(id)?].plain.data_type())));
        let scalars = typed.filter(|(.., data_type)| KeyType::of(data_type).is_some()).take(BOUNDED_FIELDS);
        let bounds =
            scalars.map(|(column, id, data_type)| (id, reader.file_bounds(column, data_type).shortened())).collect();
        let coverings = covering::exempt_rows(&reader, &ids, schema).await?;
        let leaves = (0..ids.len()).map(|column| reader.first_leaf(column) as u32).collect();
        let layout = Arc::new(Layout {
            stored: Schema::new(Arc::new(ArrowSchema::new(reader.schema().fields().clone())), ids)?,
            leaves,
        });
        let file =
            DataFile { path, origin, size: reader.file().size(), footer_len: reader.footer_len(), layout, page_maps };
        let fragment =
            Fragment { rows: reader.num_rows(), files: vec![file], bounds, coverings, ..Fragment::default() };
        Ok(NewFragment { fragment, file_schema: reader.schema().clone() })
    }
}
