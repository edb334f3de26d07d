//! Compares the files that are there with the ledger of those that were adopted.
//!
//! A sync keeps every edit and has every row once, or it is refused.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use futures::TryStreamExt;
use pilum_core::{Error, Result};
use pilum_table::{Fingerprint, Fragment, LedgerEntry, Presence, Snapshot};

use super::guard::Tables;
use super::moves::{self, Move, Stranger, Unclaimed};
use super::sources::{Found, Listing};
use super::{copies, fingerprint};
use crate::adopt::difference::Difference;
use crate::transaction::Transaction;

const DISCARD: &str = "sync with discard_edits (--discard-edits) to have just the rows of the files";

/// Decides which adopted files leave the dataset when a sync does not find them.
///
/// A file that is gone from a listed folder always leaves. Each field adds others.
pub(super) struct Reach {
    /// Whether every file that was not found leaves.
    pub is_whole: bool,
    /// Whether the sources are a list of files. If it shares a file with an earlier list, the rest of that list leaves.
    pub is_list: bool,
    /// A file in the folder of one of these tables leaves if it is dead there, or if the sources are a list.
    pub tables: Tables,
}

struct Comparison<'a> {
    transaction: &'a Transaction,
    base: &'a Snapshot,
    unclaimed: Unclaimed<'a>,
    difference: &'a mut Difference,
    /// The folders of which all files were found.
    folders: BTreeSet<String>,
    /// Those whose copies have taken their place.
    copied_folders: Vec<String>,
    /// The earlier lists that any of the files was in.
    lists: BTreeSet<u64>,
    /// The id of the files' own list, if it continues none of those.
    new_list: u64,
}

/// What a sync has found beside a [`Difference`].
pub(super) struct Findings {
    /// The files to adopt.
    pub new: Vec<Arc<Found>>,
    /// The folders that known files have moved from.
    pub old_folders: BTreeSet<String>,
    /// The id of the list that holds the files which were given by their own paths.
    pub list_id: u64,
}

impl Findings {
    /// That all of `new` are to be adopted, and nothing else.
    pub fn only(new: Vec<Arc<Found>>) -> Self {
        Self { new, old_folders: BTreeSet::new(), list_id: rand::random() }
    }
}

/// Whether the rows of a file, which has this `fragment` if it still has any, have been edited or copied.
pub(super) fn is_edited(entry: &LedgerEntry, fragment: Option<&Fragment>) -> bool {
    entry.presence != Presence::Present || entry.fragment.is_some() && !fragment.is_some_and(is_untouched)
}

/// Whether a fragment is one adopted file, just as that is.
pub(super) fn is_untouched(fragment: &Fragment) -> bool {
    fragment.deletions.is_empty() && fragment.files.len() == 1 && !fragment.is_written()
}

/// Compares `listings` with what is `known`. What has become of the files in the ledger goes into `difference`.
pub(super) async fn compare(
    transaction: &Transaction,
    listings: Vec<Listing>,
    known: Option<(&Snapshot, &[Arc<LedgerEntry>])>,
    reach: &Reach,
    difference: &mut Difference,
) -> Result<Findings> {
    let folders = listings.iter().map(|listing| listing.base.clone()).collect();
    let ledger = known.map_or(&[][..], |(_, ledger)| ledger);
    let files = distinct(listings, ledger);
    let Some((base, _)) = known else {
        let (strangers, _) = identify(transaction, files).await?;
        return Ok(Findings::only(strangers.into_iter().map(|stranger| stranger.file).collect()));
    };

    let unclaimed = ledger.iter().map(|entry| (&entry.path[..], &**entry)).collect();
    let mut comparison = Comparison {
        transaction,
        base,
        unclaimed,
        difference,
        folders,
        copied_folders: Vec::new(),
        lists: BTreeSet::new(),
        new_list: rand::random(),
    };

    let changed = comparison.claim_unchanged(files, reach).await?;
    let order: HashMap<_, _> = changed.iter().map(|file| file.location.uri().to_owned()).zip(0..).collect();
    let (mut strangers, unfinished) = identify(transaction, changed).await?;
    for file in &unfinished {
        comparison.unclaimed.remove(file.location.uri());
    }

    let moves = comparison.find_moves(&mut strangers, ledger, reach).await?;
    let old_folders = comparison.follow(&moves).await?;
    copies::set_aside_edited(transaction, &mut strangers, base, ledger).await?;
    let mut new = Vec::from_iter(strangers.into_iter().map(|stranger| stranger.file));
    new.sort_by_key(|file| order[file.location.uri()]);

    comparison.drop_leaving(&new, &moves, unfinished.first(), reach).await?;
    Ok(Findings { new, old_folders, list_id: comparison.list_id() })
}

/// A disk that is not mounted looks like an empty folder.
pub(super) fn warn_of_emptied(transaction: &Transaction, listings: &[Listing], ledger: &[Arc<LedgerEntry>]) {
    let is_all_empty = listings.iter().all(|listing| listing.files.is_empty());
    let had_files = |listing: &&Listing| {
        ledger
            .iter()
            .any(|entry| entry.presence == Presence::Present && Path::new(&entry.path).starts_with(&listing.base))
    };
    let mut empty = listings.iter().filter(|listing| listing.files.is_empty() && (is_all_empty || !listing.is_file));
    if let Some(Listing { source, .. }) = empty.find(had_files) {
        transaction.warn_of_source(format!(
            "{source} has become empty, so the rows of its files are dropped; if a disk is only unmounted, restore the version before"
        ));
    }
}

/// The files of `listings`. One that is reached in several ways is there once, by the path that the ledger has if it has any.
pub(super) fn distinct(listings: Vec<Listing>, ledger: &[Arc<LedgerEntry>]) -> Vec<Arc<Found>> {
    let files = Vec::from_iter(listings.into_iter().flat_map(|listing| listing.files).map(Arc::new));
    let is_known = |file: &Found| ledger.binary_search_by(|entry| entry.path[..].cmp(file.location.uri())).is_ok();
    let mut by_preference = Vec::from_iter(0..files.len());
    by_preference.sort_by_cached_key(|&at| (!is_known(&files[at]), files[at].real_path.is_some()));

    // A link in another partition gives the rows other values, and so is another file.
    let mut paths = HashSet::new();
    let mut by_real_path = HashMap::<_, Vec<&Found>>::new();
    let is_within = |a: &Found, b: &Found| a.partitions.iter().all(|partition| b.partitions.contains(partition));
    by_preference.retain(|&at| {
        let file = &files[at];
        let seen = by_real_path.entry(file.paths().last()).or_default();
        let is_new = paths.insert(file.location.uri())
            && !seen.iter().any(|other| is_within(file, other) || is_within(other, file));
        if is_new {
            seen.push(&**file);
        }
        is_new
    });
    by_preference.sort_unstable();
    by_preference.into_iter().map(|at| files[at].clone()).collect()
}

/// Fingerprints `files`, and sets aside those that are half written.
async fn identify(transaction: &Transaction, files: Vec<Arc<Found>>) -> Result<(Vec<Stranger>, Vec<Arc<Found>>)> {
    let (mut strangers, mut unfinished) = (Vec::new(), Vec::new());
    for (fingerprint, file) in fingerprints(&files).await?.into_iter().zip(files) {
        match fingerprint {
            Some(fingerprint) => strangers.push(Stranger { file, fingerprint }),
            None => unfinished.push(file),
        }
    }
    if let [first, others @ ..] = &unfinished[..] {
        let others = if others.is_empty() { String::new() } else { format!(", as are {} more", others.len()) };
        transaction.warn_of_source(format!("{} is half written{others}; it is left for the next sync", first.location));
    }
    Ok((strangers, unfinished))
}

async fn fingerprints(files: &[Arc<Found>]) -> Result<Vec<Option<Fingerprint>>> {
    fingerprint::for_each(files, |_, file| fingerprint::unless_unfinished(file)).try_collect().await
}

impl<'a> Comparison<'a> {
    fn list_id(&self) -> u64 {
        self.lists.first().copied().unwrap_or(self.new_list)
    }

    /// Returns those of `files` whose path and stamp the ledger does not have.
    async fn claim_unchanged(&mut self, files: Vec<Arc<Found>>, reach: &Reach) -> Result<Vec<Arc<Found>>> {
        let (mut changed, mut outdated) = (Vec::new(), Vec::new());
        for file in files {
            let known = self.unclaimed.get(file.location.uri()).copied();
            self.lists.extend(known.and_then(|entry| entry.list_id));
            let Some(entry) = known.filter(|entry| entry.stamp == file.stamp) else {
                changed.push(file);
                continue;
            };
            check_return(entry)?;
            self.unclaimed.remove(file.location.uri());
            // A file that was adopted with its folder does not join a list just because one sync gives it alone.
            let is_listed = file.is_listed
                && (entry.list_id.is_some() || entry.fingerprint.is_none() || reach.is_whole || reach.is_list);
            if entry.fingerprint.is_none()
                || entry.presence != Presence::Present
                || entry.list_id.is_some() != is_listed
            {
                outdated.push((entry, file, is_listed));
            }
        }

        if self.transaction.is_rehearsal {
            outdated.clear();
        }
        let files = Vec::from_iter(outdated.iter().map(|(_, file, _)| file.clone()));
        for ((entry, _, is_listed), fingerprint) in outdated.into_iter().zip(fingerprints(&files).await?) {
            let list_id = is_listed.then(|| entry.list_id.unwrap_or(self.list_id()));
            let renewed = LedgerEntry { fingerprint, list_id, presence: Presence::Present, ..entry.clone() };
            self.difference.replace(entry, renewed);
        }
        Ok(changed)
    }

    /// Takes out of `strangers` the files that the ledger has under another path or stamp.
    async fn find_moves(
        &mut self,
        strangers: &mut Vec<Stranger>,
        ledger: &[Arc<LedgerEntry>],
        reach: &Reach,
    ) -> Result<Vec<Move<'a>>> {
        let root = &self.base.files.root;
        let pairs = moves::recognise(strangers, &mut self.unclaimed, root).await?;
        if reach.is_whole {
            return Ok(pairs);
        }

        let classified = copies::classify(pairs, ledger, root).await?;
        for Move { entry, to } in classified.separate {
            self.unclaimed.insert(&entry.path, entry);
            strangers.push(to);
        }
        self.copied_folders = classified.copied_folders;
        Ok(classified.moves)
    }

    /// Returns the folders that the files have moved from.
    async fn follow(&mut self, moves: &[Move<'a>]) -> Result<BTreeSet<String>> {
        self.difference.examine(self.base, &Vec::from_iter(moves.iter().map(|moved| moved.entry))).await?;
        let mut old_folders = BTreeSet::new();
        for moved in moves {
            check_return(moved.entry)?;
            self.lists.extend(moved.entry.list_id);
            old_folders.extend(Some(moved.old_folder().to_owned()).filter(|folder| !folder.is_empty()));
            moved.record(self.transaction, self.base, self.list_id(), self.difference).await?;
        }
        self.folders.extend(old_folders.iter().cloned());
        Ok(old_folders)
    }

    /// Drops the files that have left, or whose place a `new` or a moved one has taken.
    async fn drop_leaving(
        &mut self,
        new: &[Arc<Found>],
        moves: &[Move<'_>],
        unfinished: Option<&Arc<Found>>,
        reach: &Reach,
    ) -> Result<()> {
        let new_paths = HashSet::<_>::from_iter(
            new.iter().chain(moves.iter().map(|moved| &moved.to.file)).map(|file| file.location.uri()),
        );
        let mut leaving = Vec::new();
        for &entry in self.unclaimed.values() {
            if new_paths.contains(&entry.path[..])
                || entry.presence == Presence::Present && self.has_left(entry, reach).await?
            {
                leaving.push(entry);
            }
        }
        self.difference.examine(self.base, &leaving).await?;

        for entry in leaving {
            let fragment = self.difference.fragment(entry);
            if !is_edited(entry, fragment.as_deref()) {
                self.difference.remove(entry);
                continue;
            }
            let path = &entry.path;
            if new_paths.contains(&path[..]) {
                return Err(Error::invalid(format!(
                    "{path} changed, but its rows have since been edited or compacted; put the old file back, {DISCARD}, \
                     or adopt all again with mode \"overwrite\""
                )));
            }
            if let Some(unknown) = new.first().or(unfinished) {
                return Err(Error::invalid(format!(
                    "{path} has left after its rows were edited or compacted, and {} has come, which may hold them again; \
                     if it does not, sync once without the new files, and otherwise {DISCARD}",
                    unknown.location
                )));
            }
            // Rows that a compaction copied no longer depend on their file.
            let gone = match fragment {
                Some(_) => LedgerEntry {
                    fragment: None,
                    presence: Presence::GoneWithEdits(self.base.version()),
                    ..entry.clone()
                },
                None => LedgerEntry { presence: Presence::Gone, ..entry.clone() },
            };
            self.difference.removed.extend(fragment.map(|fragment| fragment.id));
            self.difference.replace(entry, gone);
        }
        Ok(())
    }

    async fn has_left(&self, entry: &LedgerEntry, reach: &Reach) -> Result<bool> {
        let path = Path::new(&entry.path);
        let has_left_list = reach.is_list
            && (entry.list_id.is_some_and(|id| self.lists.contains(&id)) || reach.tables.hold(&entry.path));
        let was_not_copied = self.copied_folders.iter().any(|folder| path.starts_with(folder));
        if reach.is_whole || has_left_list || was_not_copied || reach.tables.have_dead(&entry.path) {
            return Ok(true);
        }
        let is_covered =
            path.ancestors().any(|folder| folder.to_str().is_some_and(|folder| self.folders.contains(folder)));
        Ok(is_covered && self.base.files.root.resolve(&entry.path)?.stamp().await?.is_none())
    }
}

/// Fails if the file of `entry`, which is there again, would bring back rows that were deleted or updated.
fn check_return(entry: &LedgerEntry) -> Result<()> {
    let Presence::GoneWithEdits(version) = entry.presence else { return Ok(()) };
    Err(Error::invalid(format!(
        "{} is back, but its edits were dropped when it was gone; restore version {version} and sync again, or {DISCARD}",
        entry.path
    )))
}
