//! Decides what a file is whose original is still there.
//!
//! A copy beside its original is another file, as it is for any engine. But a copy of a folder takes that folder's place,
//! and a copy of a file whose rows were edited is never adopted, since it would undo the edits.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use pilum_core::Result;
use pilum_core::store::{Counters, Location};
use pilum_table::{LedgerEntry, Presence, Snapshot};

use super::compare::is_edited;
use super::moves::{Move, Stranger};
use super::partitions;
use crate::adopt::difference::Difference;
use crate::parquet_file::foreign_file;
use crate::transaction::Transaction;

const FILES_AT_ONCE: usize = 32;
const COMPARED_BYTES: u64 = 8 << 20;

/// Pairs of a known file and a found file that look alike, by what they turned out to be.
#[derive(Default)]
pub(super) struct Classified<'a> {
    pub moves: Vec<Move<'a>>,
    /// The folders of which most files were copied. Those files are among `moves`.
    pub copied_folders: Vec<String>,
    /// The pairs in which the copy is another file, beside its original.
    pub separate: Vec<Move<'a>>,
}

/// Tells the `pairs` that count as moves from those that are separate files.
pub(super) async fn classify<'a>(
    pairs: Vec<Move<'a>>,
    ledger: &[Arc<LedgerEntry>],
    root: &Location,
) -> Result<Classified<'a>> {
    let checks = Vec::from_iter(pairs.iter().map(|pair| has_original(pair.entry, &pair.to, root)));
    let are_copies: Vec<_> = futures::stream::iter(checks).buffered(FILES_AT_ONCE).try_collect().await?;

    let mut classified = Classified::default();
    let mut by_folder = BTreeMap::<_, Vec<_>>::new();
    for (pair, is_copy) in pairs.into_iter().zip(are_copies) {
        if is_copy {
            by_folder.entry(pair.old_folder().to_owned()).or_default().push(pair);
        } else {
            classified.moves.push(pair);
        }
    }

    for (folder, copies) in by_folder {
        let inside = format!("{folder}/");
        let below = ledger[ledger.partition_point(|entry| entry.path < inside)..].iter();
        let files = below.take_while(|entry| entry.path.starts_with(&inside));
        let count = files.filter(|entry| entry.presence == Presence::Present).count();
        let is_elsewhere = !Path::new(copies[0].to.file.location.uri()).starts_with(&folder);
        let is_mostly_copied = (1..2 * copies.len()).contains(&count);
        if is_elsewhere && is_mostly_copied && has_same_bytes(copies[0].entry, &copies[0].to, root).await? {
            classified.moves.extend(copies);
            classified.copied_folders.push(folder);
        } else {
            classified.separate.extend(copies);
        }
    }
    Ok(classified)
}

/// Takes out of `strangers`, with a warning, the copies of files whose rows were edited.
pub(super) async fn set_aside_edited(
    transaction: &Transaction,
    strangers: &mut Vec<Stranger>,
    base: &Snapshot,
    ledger: &[Arc<LedgerEntry>],
) -> Result<()> {
    let key = |stranger: &Stranger| (stranger.file.stamp.size, stranger.fingerprint.footer);
    let mut twins: HashMap<_, Vec<&LedgerEntry>> = strangers.iter().map(|each| (key(each), Vec::new())).collect();
    for entry in ledger.iter().filter(|entry| entry.presence == Presence::Present) {
        if let Some(alike) = entry.fingerprint.and_then(|known| twins.get_mut(&(entry.stamp.size, known.footer))) {
            alike.push(entry);
        }
    }
    let mut examined = Difference::default();
    examined.examine(base, &Vec::from_iter(twins.values().flatten().copied())).await?;
    twins.values_mut().for_each(|alike| alike.retain(|entry| is_edited(entry, examined.fragment(entry).as_deref())));

    'strangers: for stranger in std::mem::take(strangers) {
        let path = stranger.file.location.uri();
        let root = &base.files.root;
        for entry in
            twins[&key(&stranger)].iter().filter(|entry| partitions::all_of(&entry.path) == partitions::all_of(path))
        {
            if has_original(entry, &stranger, root).await? && has_same_bytes(entry, &stranger, root).await? {
                let original = &entry.path;
                transaction.warn_of_source(format!(
                    "{path} is a copy of {original}, whose rows were edited or compacted; it is left out while that is there"
                ));
                continue 'strangers;
            }
        }
        strangers.push(stranger);
    }
    Ok(())
}

/// Whether the file of `entry` is still as it was, and `stranger` is not just a link to it.
async fn has_original(entry: &LedgerEntry, stranger: &Stranger, root: &Location) -> Result<bool> {
    let path = stranger.file.location.uri();
    let real = |path: &str| std::fs::canonicalize(path).ok();
    if path == entry.path || real(path).is_some_and(|new| Some(new) == real(&entry.path)) {
        return Ok(false);
    }
    Ok(root.resolve(&entry.path)?.stamp().await?.is_some_and(|stamp| stamp == *entry.stamp))
}

/// Whether `stranger` has the bytes of the file of `entry`, which is still there and has its size.
async fn has_same_bytes(entry: &LedgerEntry, stranger: &Stranger, root: &Location) -> Result<bool> {
    let Stranger { file, fingerprint } = stranger;
    if let Some((known, found)) = entry.fingerprint.and_then(|known| known.content).zip(fingerprint.content) {
        return Ok(known == found);
    }
    if !file.stamp.etag.is_empty() && file.stamp == entry.stamp {
        return Ok(true);
    }

    let original = foreign_file(&root.resolve(&entry.path)?, &entry.stamp);
    let copy = foreign_file(&file.location, &file.stamp);
    let counters = Counters::default();
    for start in (0..copy.size()).step_by(COMPARED_BYTES as usize) {
        let part = start..copy.size().min(start + COMPARED_BYTES);
        let (theirs, ours) = futures::try_join!(original.read(part.clone(), &counters), copy.read(part, &counters))?;
        if theirs != ours {
            return Ok(false);
        }
    }
    Ok(true)
}
