//! Recognises the files that were touched, renamed, moved or reached by a link.

use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;
use std::sync::Arc;

use pilum_core::Result;
use pilum_core::store::{Location, Stamp};
use pilum_table::{Fingerprint, Fragment, LedgerEntry, Origin, Presence, Snapshot};

use super::sources::Found;
use super::{fingerprint, partitions};
use crate::adopt::difference::Difference;
use crate::files::{NewFile, map_pages_if_due};
use crate::parquet_file::foreign_file;
use crate::transaction::Transaction;

/// The entries that no file has claimed yet, by their paths.
pub(super) type Unclaimed<'a> = BTreeMap<&'a str, &'a LedgerEntry>;

/// A file whose path or stamp is not in the ledger.
pub(super) struct Stranger {
    pub file: Arc<Found>,
    pub fingerprint: Fingerprint,
}

/// A file of the ledger, and what it is now.
pub(super) struct Move<'a> {
    pub entry: &'a LedgerEntry,
    pub to: Stranger,
}

/// Takes out of `strangers` and `unclaimed` the pairs that are the same file.
pub(super) async fn recognise<'a>(
    strangers: &mut Vec<Stranger>,
    unclaimed: &mut Unclaimed<'a>,
    root: &Location,
) -> Result<Vec<Move<'a>>> {
    // Files with the same bytes are paired first by their whole path, then by their name, and then in any way.
    // A pair is always in the same partitions, since another partition would give the rows other values.
    let mut moves = pair(strangers, unclaimed, str::to_owned);
    moves.extend(pair(strangers, unclaimed, |path| (name(path).to_owned(), partitions::all_of(path))));
    moves.extend(pair(strangers, unclaimed, partitions::all_of));
    moves.extend(pair_by_stamp(strangers, unclaimed, root, true).await?);
    moves.extend(pair_by_stamp(strangers, unclaimed, root, false).await?);
    Ok(moves)
}

fn name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Pairs those that have the same size and fingerprint, and whose paths have the same `key`.
fn pair<'a, K: Hash + Eq>(
    strangers: &mut Vec<Stranger>,
    unclaimed: &mut Unclaimed<'a>,
    key: impl Fn(&str) -> K,
) -> Vec<Move<'a>> {
    if strangers.is_empty() {
        return Vec::new();
    }
    let mut alike = HashMap::<_, Vec<_>>::new();
    for &entry in unclaimed.values().rev() {
        if let Some(known) = entry.fingerprint {
            alike.entry((entry.stamp.size, known.footer, key(&entry.path))).or_default().push((known.content, entry));
        }
    }

    let mut moves = Vec::new();
    for stranger in std::mem::take(strangers) {
        let Stranger { file, fingerprint } = &stranger;
        let agrees = |(known, _): &(Option<u64>, _)| known.zip(fingerprint.content).is_none_or(|(a, b)| a == b);
        let candidates = alike.get_mut(&(file.stamp.size, fingerprint.footer, key(file.location.uri())));
        match candidates.and_then(|all| Some(all.remove(all.iter().rposition(agrees)?))) {
            Some((_, entry)) => {
                unclaimed.remove(&entry.path[..]);
                moves.push(Move { entry, to: stranger });
            }
            None => strangers.push(stranger),
        }
    }
    moves
}

/// Pairs the entries of format 1, which recorded no fingerprints, with the files that have the same stamps.
///
/// The old path must be gone, or lead to the same file as the new one. Unless the names must match too (`by_name`),
/// the stamp must be finer than whole seconds.
async fn pair_by_stamp<'a>(
    strangers: &mut Vec<Stranger>,
    unclaimed: &mut Unclaimed<'a>,
    root: &Location,
    by_name: bool,
) -> Result<Vec<Move<'a>>> {
    let key = |path: &str, stamp| (stamp, by_name.then(|| name(path).to_owned()), partitions::all_of(path));
    let is_fine = |stamp: &Stamp| !stamp.etag.is_empty() || stamp.modified_ns % 1_000_000_000 != 0;
    let candidates =
        unclaimed.values().filter(|entry| entry.fingerprint.is_none() && (by_name || is_fine(&entry.stamp)));
    let mut alike: HashMap<_, _> = candidates.map(|&entry| (key(&entry.path, entry.stamp.clone()), entry)).collect();

    let mut moves = Vec::new();
    for stranger in std::mem::take(strangers) {
        let real = |path: &str| std::fs::canonicalize(path).ok();
        let path = stranger.file.location.uri();
        match alike.remove(&key(path, stranger.file.stamp.clone())) {
            Some(entry)
                if real(path).is_some_and(|new| Some(new) == real(&entry.path))
                    || root.resolve(&entry.path)?.stamp().await?.is_none() =>
            {
                unclaimed.remove(&entry.path[..]);
                moves.push(Move { entry, to: stranger });
            }
            _ => strangers.push(stranger),
        }
    }
    Ok(moves)
}

impl Move<'_> {
    /// The folder that it has moved from: its old path, without the trailing components that the new path shares.
    pub fn old_folder(&self) -> &str {
        let same = self.entry.path.rsplit('/').zip(self.to.file.location.uri().rsplit('/')).take_while(|(a, b)| a == b);
        let len: usize = same.map(|(part, _)| part.len() + 1).sum();
        &self.entry.path[..self.entry.path.len().saturating_sub(len)]
    }

    /// Adds the move to `difference`, which must have examined its entry.
    ///
    /// A file that is now given by its own path, and was in no list before, joins the list `list_id`.
    pub async fn record(
        &self,
        transaction: &Transaction,
        base: &Snapshot,
        list_id: u64,
        difference: &mut Difference,
    ) -> Result<()> {
        let Stranger { file, fingerprint } = &self.to;
        let moved = LedgerEntry {
            path: file.location.uri().into(),
            stamp: file.stamp.clone(),
            fingerprint: Some(*fingerprint),
            list_id: file.is_listed.then(|| self.entry.list_id.unwrap_or(list_id)),
            presence: Presence::Present,
            ..self.entry.clone()
        };
        difference.replace(self.entry, moved);

        // Two large files can have the same footer but different rows. So unless the content is known to be the same,
        // the edits are kept, but the page maps, bounds and index entries are made again.
        let has_same_content = fingerprint.content.is_some() && self.entry.fingerprint == Some(*fingerprint);
        let may_have_changed = !has_same_content && self.entry.stamp != file.stamp;
        if may_have_changed && let Some(fragment) = difference.fragment(self.entry) {
            read_again(transaction, base, file, difference.revise(&fragment)).await?;
            difference.doubted.push(fragment.id);
        }
        Ok(())
    }
}

/// Takes the page maps, bounds and coverings of a fragment's `file` from it anew.
async fn read_again(transaction: &Transaction, base: &Snapshot, file: &Found, fragment: &mut Fragment) -> Result<()> {
    let path = file.location.uri().to_owned();
    let Some(stored) = fragment.files.iter_mut().find(|stored| stored.path == path) else { return Ok(()) };
    let reader = fingerprint::open(foreign_file(&file.location, &file.stamp)).await?;
    let page_maps = map_pages_if_due(transaction, &reader).await?;
    let new = NewFile { reader, path, origin: Origin::Adopted(file.stamp.clone()), page_maps };
    let mut new = new.with_layout(&base.schema, stored.layout.clone()).await?.fragment;

    let bounds = Arc::make_mut(&mut fragment.bounds);
    bounds.retain(|&id, _| stored.layout.locate(id).is_none());
    bounds.extend(Arc::unwrap_or_clone(new.bounds));
    fragment.coverings = new.coverings;
    *stored = new.files.remove(0);
    Ok(())
}
