use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use pilum_core::store::{Counters, Location};
use pilum_core::{Error, Result};
use uuid::Uuid;

use crate::changes::ChangeRecord;
use crate::ledger::Receipt;
use crate::{
    Changes, Coverage, DatasetFiles, FieldId, Fragment, FragmentId, FragmentIds, Index, IndexId, LedgerEntry,
    Publications, Schema, Source, TableState, Totals, Tree, manifest,
};

/// What a commit says of itself.
#[derive(Debug, Clone, Default)]
pub struct Header {
    /// Counts from 1.
    pub version: u64,
    /// Tells this commit from a rival's.
    pub commit_id: Uuid,
    /// When it was committed, in microseconds since the Unix epoch.
    pub timestamp_us: i64,
    /// The name of the operation that made it.
    pub operation: String,
    /// What its writer said of it.
    pub properties: BTreeMap<String, String>,
}

impl Header {
    /// The operation after which no earlier value may be left in what is published.
    pub const PURGE: &str = "purge";
    /// The operation that may give columns new ids, each in the place of its old one.
    pub const ALTER_COLUMNS: &str = "alter_columns";
    /// The operation that brings back an old version.
    pub const RESTORE: &str = "restore";

    /// Whether it is that of a purge.
    pub fn is_purge(&self) -> bool {
        self.operation == Self::PURGE
    }

    /// When it was committed.
    pub fn timestamp(&self) -> SystemTime {
        UNIX_EPOCH + Duration::from_micros(self.timestamp_us.max(0) as u64)
    }
}

/// One version of a dataset. Once committed it is shared, and never changed.
///
/// It is as small as its manifest. What lies in lists is read when it is asked for.
#[derive(Debug, Clone)]
pub struct Snapshot {
    /// Where its files are.
    pub files: DatasetFiles,
    /// The commit that made it.
    pub header: Header,
    /// The columns.
    pub schema: Arc<Schema>,
    /// In dataset order.
    pub fragments: Tree<Fragment>,
    /// The indexes.
    pub indices: Vec<Index>,
    /// The settings that writers obey.
    pub config: BTreeMap<String, String>,
    /// What its users say of the dataset.
    pub metadata: BTreeMap<String, String>,
    /// What its adopted files come from.
    pub source: Option<Arc<Source>>,
    /// The tables that it is published as.
    pub publications: Arc<Publications>,
    pub(crate) ledger: Tree<LedgerEntry>,
    pub(crate) receipts: Tree<Receipt>,
    pub(crate) changes: ChangeRecord,
    pub(crate) unknown_writer_features: Vec<String>,
    pub(crate) next_ids: NextIds,
}

/// The first id of each kind that was never used.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct NextIds {
    pub field: FieldId,
    pub fragment: FragmentId,
    pub index: IndexId,
}

impl Snapshot {
    /// One with nothing but these.
    pub(crate) fn empty(files: DatasetFiles, header: Header, schema: Arc<Schema>) -> Self {
        Self {
            files,
            header,
            schema,
            fragments: Tree::default(),
            indices: Vec::new(),
            config: BTreeMap::new(),
            metadata: BTreeMap::new(),
            source: None,
            publications: Arc::default(),
            ledger: Tree::default(),
            receipts: Tree::default(),
            changes: ChangeRecord::Absent,
            unknown_writer_features: Vec::new(),
            next_ids: NextIds::default(),
        }
    }

    /// Its number.
    pub fn version(&self) -> u64 {
        self.header.version
    }

    /// What tells its dataset from an earlier one at the same place.
    pub fn uuid(&self) -> Uuid {
        self.files.uuid
    }

    /// The first id that no field has ever had.
    pub fn next_field_id(&self) -> FieldId {
        self.next_ids.field
    }

    /// The sums over all its fragments.
    pub fn totals(&self) -> Totals {
        let mut totals = Totals::default();
        self.fragments.entries().iter().for_each(|entry| totals += entry.totals());
        totals
    }

    /// How much of it `index` covers.
    pub fn coverage(&self, index: &Index) -> Coverage {
        self.fragments.entries().iter().map(|entry| entry.coverage(index.id)).sum()
    }

    /// Every fragment, in dataset order.
    pub async fn all_fragments(&self) -> Result<Vec<Arc<Fragment>>> {
        self.fragments.all(&self.files).await
    }

    /// Fails if it is clear, without reading a list, that it lacks a fragment with one of `ids`.
    pub fn check_possible(&self, ids: &FragmentIds) -> Result<()> {
        let unlisted = self.fragments.unlisted().map(|fragment| u64::from(fragment.id)..u64::from(fragment.id) + 1);
        let listed = self.fragments.lists().flat_map(|list| list.summary.id_spans.clone());
        check_among(ids, &FragmentIds(listed.chain(unlisted).collect()))
    }

    /// Its fragments with these ids, in dataset order. It must have them all.
    pub async fn required_fragments(&self, ids: &FragmentIds) -> Result<Vec<Arc<Fragment>>> {
        let found = self.fragments_by_id(ids).await?;
        check_among(ids, &found.iter().map(|fragment| fragment.id).collect()).map(|()| found)
    }

    /// Those of its fragments that have any of `ids`, in dataset order.
    pub async fn fragments_by_id(&self, ids: &FragmentIds) -> Result<Vec<Arc<Fragment>>> {
        self.fragments.find(&self.files, |list| ids.may_be_in(list), |fragment| ids.contains(fragment.id)).await
    }

    /// The fragments that `index` does not cover, in dataset order.
    pub async fn uncovered(&self, index: &Index) -> Result<Vec<Arc<Fragment>>> {
        let is_behind = |list: &crate::Summary| list.coverage(index.id).rows < list.totals.rows;
        self.fragments.find(&self.files, is_behind, |fragment| fragment.rows_in(index.id).is_none()).await
    }

    /// For each segment of `index` at `positions`, which are in order, its fragments in the order of its rows.
    pub async fn placed_in(&self, index: &Index, positions: &[usize]) -> Result<Vec<Vec<Arc<Fragment>>>> {
        let slot_of = |fragment: &Fragment| positions.binary_search(&index.locate(fragment.rows_in(index.id)?)?.0).ok();
        let may_hold = |list: &crate::Summary| {
            let mut segments = list.index_spans(index.id).iter().flat_map(|span| index.segments_in(span));
            segments.any(|position| positions.binary_search(&position).is_ok())
        };

        let mut placed = vec![Vec::new(); positions.len()];
        for fragment in self.fragments.find(&self.files, may_hold, |_| true).await? {
            if let Some(slot) = slot_of(&fragment) {
                placed[slot].push(fragment);
            }
        }
        let first_row = |fragment: &Arc<Fragment>| fragment.rows_in(index.id).map(|rows| rows.start);
        placed.iter_mut().for_each(|fragments| fragments.sort_by_key(first_row));
        Ok(placed)
    }

    /// Whether it has each of `fragments` with the same rows.
    pub async fn has_unchanged(&self, fragments: &[Arc<Fragment>]) -> Result<bool> {
        let current = self.fragments_by_id(&fragments.iter().map(|fragment| fragment.id).collect()).await?;
        Ok(changed(fragments, &current).is_empty())
    }

    /// Its fragments, in dataset order, that `older` does not have with the same rows.
    pub async fn changed_since(&self, older: &Self) -> Result<Vec<Arc<Fragment>>> {
        let (theirs, ours) = self.unshared_fragments(older).await?;
        Ok(changed(&ours, &theirs))
    }

    /// The fragments of `older` and its own, in dataset order, but for some that are just the same in both.
    pub async fn unshared_fragments(&self, older: &Self) -> Result<(Vec<Arc<Fragment>>, Vec<Arc<Fragment>>)> {
        let [mut ours, mut theirs] =
            Tree::unshared([self.fragments.clone(), older.fragments.clone()], &self.files).await?;
        let addresses = |fragments: &[Arc<Fragment>]| HashSet::<_>::from_iter(fragments.iter().map(Arc::as_ptr));
        let shared = &addresses(&ours) & &addresses(&theirs);
        ours.retain(|fragment| !shared.contains(&Arc::as_ptr(fragment)));
        theirs.retain(|fragment| !shared.contains(&Arc::as_ptr(fragment)));
        Ok((theirs, ours))
    }

    /// Every file adopted since the last overwrite, by path.
    pub async fn ledger(&self) -> Result<Vec<Arc<LedgerEntry>>> {
        self.ledger.all(&self.files).await
    }

    /// The entries that the ledger has for any of `paths`.
    pub async fn ledger_entries(&self, paths: Vec<&str>) -> Result<Vec<Arc<LedgerEntry>>> {
        self.ledger.get(&self.files, paths).await
    }

    /// The version of the lake table that it mirrors, if it follows one.
    pub fn followed(&self) -> Option<&TableState> {
        self.source.as_ref()?.table.as_ref()
    }

    /// Whether `other` has the same [ledger](Self::ledger).
    pub async fn has_ledger_of(&self, other: &Self) -> Result<bool> {
        let [ours, theirs] = Tree::unshared([self.ledger.clone(), other.ledger.clone()], &self.files).await?;
        Ok(ours == theirs)
    }

    /// The numbers of the receipts that it has among those with these keys.
    pub async fn receipts(&self, keys: Vec<&str>) -> Result<BTreeMap<String, u64>> {
        let found = self.receipts.get(&self.files, keys).await?;
        Ok(found.iter().map(|receipt| (receipt.key.clone(), receipt.number)).collect())
    }

    /// Whether it has [`Self::changes`].
    pub fn has_change_record(&self) -> bool {
        !matches!(self.changes, ChangeRecord::Absent)
    }

    /// What its commit did to the rows; `None` for a version of format 1.
    pub async fn changes(&self) -> Result<Option<Changes>> {
        Ok(match &self.changes {
            ChangeRecord::Absent => None,
            ChangeRecord::Held(changes) => Some(Changes::clone(changes)),
            ChangeRecord::Stored(file) => {
                let block = self.files.read_block(file, &Counters::default()).await?;
                Some(manifest::decode_changes(&block, &self.files.root.join(&file.path))?)
            }
        })
    }

    /// The paths of the files of its indexes and of its unlisted fragments. In a draft, all that are new are among them.
    pub fn unlisted_files(&self) -> HashSet<String> {
        let of_fragments = self.fragments.unlisted().flat_map(|fragment| fragment.own_files());
        of_fragments.chain(self.indices.iter().flat_map(|index| index.own_files())).map(String::from).collect()
    }

    /// Fails if a writer must know a feature that this build does not.
    pub fn check_writable(&self) -> Result<()> {
        let Some(unknown) = self.unknown_writer_features.first() else { return Ok(()) };
        let root = &self.files.root;
        Err(Error::Unsupported(format!(
            "{root} needs the feature {unknown:?} to be changed; upgrade Pilum, or only read it"
        )))
    }

    /// Fails if it is published, for a writer that cannot keep the tables in step.
    pub fn check_unpublished(&self) -> Result<()> {
        if self.publications.is_empty() {
            return Ok(());
        }
        let root = &self.files.root;
        Err(Error::Unsupported(format!("{root} is published, so changing it needs Pilum's cargo feature \"lake\"")))
    }

    /// The index with this name.
    pub fn index(&self, name: &str) -> Result<&Index> {
        self.indices.iter().find(|index| index.name == name).ok_or_else(|| {
            let names = Vec::from_iter(self.indices.iter().map(|index| &index.name));
            Error::NotFound(format!("no index {name:?}; the dataset has {names:?}"))
        })
    }

    /// The index whose keys are the primary key, if it has one.
    pub fn primary_key(&self) -> Option<&Index> {
        self.indices.iter().find(|index| index.is_primary_key)
    }

    /// The snapshot as bytes, with which [`Self::from_bytes`] gives it to another process without a commit.
    pub async fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut snapshot = self.clone();
        for index in &mut snapshot.indices {
            index.update_stored_segments(&self.files).await?;
        }
        manifest::encode(&snapshot)
    }

    /// The snapshot, of the dataset at `root`, that gave `bytes`.
    pub async fn from_bytes(bytes: Vec<u8>, root: &Location) -> Result<Arc<Self>> {
        manifest::Manifest::new(bytes.into(), root.clone())?.into_snapshot(root).await
    }

    /// Reads any lists of segments. Few indexes have any, and a search considers every segment.
    pub(crate) async fn with_segments(mut self) -> Result<Self> {
        for index in self.indices.iter_mut().filter(|index| index.stored_segments.lists().next().is_some()) {
            index.segments = index.stored_segments.all(&self.files).await?;
        }
        Ok(self)
    }
}

fn check_among(wanted: &FragmentIds, found: &FragmentIds) -> Result<()> {
    match wanted.iter().find(|&id| !found.contains(id)) {
        Some(id) => Err(Error::NotFound(format!("this version has no fragment {id}"))),
        None => Ok(()),
    }
}

/// Those of `fragments` that are not among `others` with the same rows.
fn changed(fragments: &[Arc<Fragment>], others: &[Arc<Fragment>]) -> Vec<Arc<Fragment>> {
    let by_id: HashMap<_, _> = others.iter().map(|other| (other.id, other)).collect();
    let is_same = |fragment: &Fragment| by_id.get(&fragment.id).is_some_and(|other| other.has_rows_of(fragment));
    fragments.iter().filter(|fragment| !is_same(fragment)).cloned().collect()
}
