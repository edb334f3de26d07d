//! Fragments and index segments that are written apart, by any number of processes, and committed together.

use std::collections::{BTreeMap, HashSet};
use std::time::{SystemTime, UNIX_EPOCH};

use pilum_core::store::{File, FileKind};
use pilum_core::{Error, Result};
use pilum_table::{Commit, Draft, NewRows, Part, Snapshot};

use crate::transaction::Transaction;

/// The key of a part's receipt is this, the time when it was begun, and the path of its first file.
const RECEIPTS: &str = "part/";

/// Files that are stored in a dataset's folder, but that no version has yet. A part that is never committed is harmless,
/// and a cleanup removes its files after a week.
#[derive(Debug, Clone)]
pub struct Staged(Part);

impl Staged {
    pub(crate) fn new(rows: NewRows, transaction: &Transaction) -> Self {
        Self(Part { rows, started: transaction.started })
    }

    /// How many new rows it has. A part of an index has none.
    pub fn num_rows(&self) -> u64 {
        self.0.rows.row_count()
    }

    /// The part as bytes, to be sent to the process that commits.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        self.0.encode()
    }

    /// Reads what [`Self::to_bytes`] gave.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        Part::decode(bytes).map(Self)
    }

    /// The path and the size of each of its files.
    fn files(&self) -> Vec<(&str, u64)> {
        let NewRows { fragments, indexed, .. } = &self.0.rows;
        let data = fragments.iter().flat_map(|fragment| &fragment.files).map(|file| (&file.path[..], file.size));
        let segments = indexed.iter().flat_map(|index| &index.segments).map(|segment| &segment.file.stored);
        data.chain(segments.map(|file| (&file.path[..], file.size))).collect()
    }
}

/// Receipts show that a part's rows have been committed, even once they have been compacted. This maps the key of each
/// part's receipt to the path of the part's first file.
#[derive(Default)]
pub(crate) struct Receipts(BTreeMap<String, String>);

impl Receipts {
    fn of(parts: &[Staged]) -> Self {
        let receipt = |Staged(part): &Staged| {
            let path = &part.rows.fragments.first()?.files.first()?.path;
            Some((format!("{}/{path}", key_at(part.started)), path.clone()))
        };
        Self(parts.iter().filter_map(receipt).collect())
    }

    /// Fails if `snapshot` has any of them.
    async fn check_new_to(&self, snapshot: &Snapshot) -> Result<()> {
        let known = snapshot.receipts(self.0.keys().map(String::as_str).collect()).await?;
        known.keys().next().map_or(Ok(()), |key| Err(repeated(&self.0[key])))
    }

    /// Adds them to `draft`, which must have none of them, and drops those of parts that are too old to be committed.
    pub async fn record_in(&self, draft: &mut Draft) -> Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        self.check_new_to(draft).await?;
        draft.remove_receipts(RECEIPTS, &key_at(SystemTime::now() - 2 * Commit::LONGEST)).await?;
        draft.add_receipts(self.0.keys().map(|key| (key.clone(), 0)).collect()).await
    }
}

fn key_at(time: SystemTime) -> String {
    format!("{RECEIPTS}{:020}", time.duration_since(UNIX_EPOCH).unwrap_or_default().as_micros())
}

fn repeated(path: &str) -> Error {
    Error::invalid(format!("the part with {path} is given twice, or was committed before"))
}

/// Makes `transaction` the owner of `parts`, once their files are found in its dataset and in no version of it so far.
pub(crate) async fn gather(transaction: &mut Transaction, parts: Vec<Staged>) -> Result<(Vec<NewRows>, Receipts)> {
    let started = parts.iter().map(|part| part.0.started).min();
    transaction.started = started.ok_or_else(|| Error::invalid("there are no parts to commit"))?;

    let receipts = Receipts::of(&parts);
    let mut paths = HashSet::new();
    if let Some(base) = &transaction.base {
        receipts.check_new_to(base).await?;
        // Segments have no receipts, and nor has anything in format 1.
        paths = base.unlisted_files();
    }
    for part in &parts {
        for (path, size) in part.files() {
            if !paths.insert(path.into()) {
                return Err(repeated(path));
            }
            File::new(transaction.table.root().join(path), size, FileKind::Data, &[]).check_stamp().await?;
        }
    }
    Ok((parts.into_iter().map(|part| part.0.rows).collect(), receipts))
}
