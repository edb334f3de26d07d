//! The edits that make the next snapshot from a copy of the latest. They write nothing, and name files that are already
//! stored, so a writer that lost a race makes them again on the winner's snapshot.

mod columns;
mod fill;
mod indices;
mod ledger;
mod new_rows;
mod rows;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::sync::Arc;

use pilum_core::store::Location;
use pilum_core::{Error, Result};
use uuid::Uuid;

pub use self::fill::Filling;
pub use self::new_rows::{NewRows, Rewrite};
use crate::changes::ChangeRecord;
use crate::ledger::Receipt;
use crate::snapshot::NextIds;
use crate::tree::Packer;
use crate::{
    Changes, DatasetFiles, Fragment, FragmentIds, Header, Publications, Schema, Snapshot, Summary, TableFormat, Tree,
    manifest,
};

/// A larger change record goes into a file of its own.
const HELD_CHANGES_BYTES: usize = 4 << 10;

/// A version that is being made. It can be read as the snapshot that it is so far.
#[derive(Debug, Clone)]
pub struct Draft {
    snapshot: Snapshot,
    changes: Changes,
    doubted: Doubted,
}

/// The rows that a draft keeps, but whose primary keys may no longer be what they were.
#[derive(Debug, Clone, Default)]
struct Doubted {
    all_keys: bool,
    fragments: FragmentIds,
}

impl Deref for Draft {
    type Target = Snapshot;

    fn deref(&self) -> &Snapshot {
        &self.snapshot
    }
}

fn out_of_ids() -> Error {
    Error::invalid("the dataset has used up its ids; copy it to a new one")
}

/// Takes the next of some ids.
fn take_id(next: &mut u32) -> Result<u32> {
    let id = *next;
    *next = id.checked_add(1).ok_or_else(out_of_ids)?;
    Ok(id)
}

impl Snapshot {
    /// A copy to be edited by the operation with this name.
    pub fn next(&self, operation: &str) -> Draft {
        let header = Header { version: self.version(), operation: operation.into(), ..Header::default() };
        Draft { snapshot: Self { header, ..self.clone() }, changes: Changes::default(), doubted: Doubted::default() }
    }

    /// The version after this one with no rows or indexes, and with `schema` under ids that were never used.
    pub fn overwritten(&self, schema: &Schema) -> Result<Draft> {
        let mut draft = self.emptied("overwrite")?;
        draft.snapshot.indices.clear();
        draft.number_anew(schema)?;
        Ok(draft)
    }

    /// The version after this one with the same columns and indexes, but no rows and no source.
    pub fn emptied(&self, operation: &str) -> Result<Draft> {
        let mut draft = self.next(operation);
        draft.changes.replaced = true;
        draft.snapshot.fragments = Tree::default();
        draft.snapshot.ledger = Tree::default();
        draft.snapshot.source = None;
        draft.empty_indices(|_| true)?;
        Ok(draft)
    }

    /// The version after this one that has the rows, columns, indexes and metadata of `old`.
    pub fn restored(&self, old: &Self) -> Result<Draft> {
        old.check_writable()?;
        let mut draft = old.next(Header::RESTORE);
        draft.changes.replaced = true;
        draft.snapshot.config = self.config.clone();
        draft.snapshot.receipts = self.receipts.clone();
        draft.snapshot.publications = self.publications.clone();
        draft.snapshot.header.version = self.version();
        // Each version of format 1 numbers its indexes for itself.
        draft.snapshot.next_ids = NextIds { index: self.next_ids.index.max(old.next_ids.index), ..self.next_ids };
        Ok(draft)
    }
}

impl Draft {
    /// The first version of a new dataset, with no rows yet.
    pub fn create(root: Location, schema: &Schema) -> Result<Self> {
        let files = DatasetFiles { root, uuid: Uuid::new_v4() };
        let mut draft = Snapshot::empty(files, Header::default(), Arc::new(schema.clone())).next("create");
        draft.number_anew(schema)?;
        Ok(draft)
    }

    /// The snapshot that it is so far, to be read in place of the version with this `header`.
    pub fn into_uncommitted(self, header: Header) -> Snapshot {
        Snapshot { header, ..self.snapshot }
    }

    /// What it has done to the rows so far.
    pub fn changes(&self) -> &Changes {
        &self.changes
    }

    /// The fragments that may have primary keys which the version before did not have; `None` if any may.
    pub fn with_new_keys(&self) -> Option<FragmentIds> {
        let mut ids = self.changes.added.clone();
        ids.add(&self.doubted.fragments);
        (!self.doubted.all_keys).then_some(ids)
    }

    /// The settings that writers obey, to be edited.
    pub fn config_mut(&mut self) -> &mut BTreeMap<String, String> {
        &mut self.snapshot.config
    }

    /// What its users say of the dataset, to be edited.
    pub fn metadata_mut(&mut self) -> &mut BTreeMap<String, String> {
        &mut self.snapshot.metadata
    }

    /// What the writer says of this commit, to be edited.
    pub fn properties_mut(&mut self) -> &mut BTreeMap<String, String> {
        &mut self.snapshot.header.properties
    }

    /// Starts a new table of `format` with this version.
    pub fn publish(&mut self, format: TableFormat) {
        let version = self.version() + 1;
        Arc::make_mut(&mut self.snapshot.publications).start(format, version, &self.snapshot.files);
    }

    /// Ends the table of `format` with the version before.
    pub fn unpublish(&mut self, format: TableFormat) {
        Arc::make_mut(&mut self.snapshot.publications).end(format);
    }

    /// Says how the tables that it is published as describe it.
    pub fn set_publications(&mut self, publications: Publications) {
        self.snapshot.publications = Arc::new(publications);
    }

    /// Adds receipts by key and number, in place of any with the same keys.
    pub async fn add_receipts(&mut self, receipts: BTreeMap<String, u64>) -> Result<()> {
        let Snapshot { files, receipts: ledger, .. } = &mut self.snapshot;
        ledger.remove(files, receipts.keys().map(String::as_str).collect()).await?;
        let items = Vec::from_iter(receipts.into_iter().map(|(key, number)| Arc::new(Receipt { key, number })));
        ledger.insert(files, items).await
    }

    /// Removes the receipts with keys from `start` up to, but without, `end`.
    pub async fn remove_receipts(&mut self, start: &str, end: &str) -> Result<()> {
        self.snapshot.receipts.remove_between(&self.snapshot.files, start, end).await
    }

    /// Replaces each fragment for which `edit` returns another. Lists that are not `wanted` are skipped.
    ///
    /// An edit must leave a fragment's id and rows as they are.
    pub async fn edit_fragments(
        &mut self,
        wanted: impl Fn(&Summary) -> bool,
        mut edit: impl FnMut(&Fragment) -> Option<Fragment>,
    ) -> Result<()> {
        self.replace_fragments(wanted, |fragment| Some(vec![Arc::new(edit(fragment)?)])).await
    }

    async fn replace_fragments(
        &mut self,
        wanted: impl Fn(&Summary) -> bool,
        mut replace: impl FnMut(&Arc<Fragment>) -> Option<Vec<Arc<Fragment>>>,
    ) -> Result<()> {
        let loaded = self.snapshot.fragments.load(&self.snapshot.files, wanted).await?;
        self.snapshot.fragments.edit(&loaded, &mut replace);
        Ok(())
    }

    /// The snapshot, with all but a few of its entries moved into stored lists.
    pub(crate) async fn pack(self, packer: &mut Packer) -> Result<Snapshot> {
        let Self { mut snapshot, changes, .. } = self;
        packer.pack(&mut snapshot.fragments).await?;
        packer.pack(&mut snapshot.ledger).await?;
        packer.pack(&mut snapshot.receipts).await?;
        for index in &mut snapshot.indices {
            index.update_stored_segments(&snapshot.files).await?;
            packer.pack(&mut index.stored_segments).await?;
        }

        let record = manifest::encode_changes(&changes)?;
        snapshot.changes = match record.len() {
            ..=HELD_CHANGES_BYTES => ChangeRecord::Held(Box::new(changes)),
            _ => ChangeRecord::Stored(packer.write(record).await?),
        };
        Ok(snapshot)
    }
}
