//! Adopts plain Parquet files: those of folders, of globs and of lists.

mod columns;
mod compare;
mod copies;
mod fingerprint;
mod fragments;
mod guard;
mod moves;
mod partitions;
mod sources;
mod unify;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use pilum_core::{Error, Result};
use pilum_table::{LedgerEntry, Presence, Snapshot, Source};

use self::columns::Naming;
use self::compare::{Findings, Reach};
use self::sources::Listing;
use super::adoption::{Adoption, Start};
use super::difference::Difference;
use super::{Goal, Request};
use crate::transaction::Transaction;

const SOURCES_AT_ONCE: usize = 32;

/// `base` is the version that `request` keeps, if any.
pub(super) async fn stage(request: &Request, transaction: &Transaction, base: Option<&Snapshot>) -> Result<Adoption> {
    let synced = base.filter(|_| request.is_sync());
    let ledger = match synced {
        Some(base) => base.ledger().await?,
        None => Vec::new(),
    };
    let mut naming = match synced {
        Some(base) => Naming::of(base).await?,
        None => Naming::default(),
    };
    let refills = match synced {
        Some(base) if request.discards_edits => naming.has_changes() || has_edits(base, &ledger).await?,
        _ => false,
    };
    if refills {
        naming = Naming::default();
    }
    let start = if refills { Start::Refill } else { Start::of(request, base) };
    let remembered = synced.and_then(|base| base.source.as_deref());

    let mut listings = list(request, transaction, remembered, &ledger).await?;
    let tables = guard::check(transaction, &mut listings).await?;
    let mut source = describe(&listings, remembered.filter(|_| request.sources.is_empty()));

    let mut difference = Difference::default();
    let Findings { new: files, old_folders, list_id } = if request.is_sync() {
        compare::warn_of_emptied(transaction, &listings, &ledger);
        let is_list = listings.iter().all(|listing| listing.is_file);
        let reach = Reach {
            is_whole: request.goal == Goal::Mirror,
            is_list: is_list && (request.is_list || listings.len() > 1),
            tables,
        };
        let compared = synced.filter(|_| !refills).map(|base| (base, &ledger[..]));
        compare::compare(transaction, listings, compared, &reach, &mut difference).await?
    } else {
        Findings::only(listings.into_iter().flat_map(|listing| compare::distinct(vec![listing], &[])).collect())
    };
    if let Some(remembered) = remembered.filter(|_| !refills && request.goal != Goal::Mirror) {
        source.patterns = still_needed(remembered, source.patterns, &ledger, &difference, &old_folders);
    }

    let naming = Arc::new(naming);
    let schema = columns::of(transaction, &files, &naming, base, refills).await?;
    let (rows, entries) = fragments::of(transaction, &schema, &files, &naming, list_id, base).await?;
    source.field_ids = naming.field_ids(&rows, &files);
    Ok(Adoption::new(start, rows, entries, source, difference))
}

/// Whether `base` has any other rows than those of its adopted files as they are.
async fn has_edits(base: &Snapshot, ledger: &[Arc<LedgerEntry>]) -> Result<bool> {
    let fragments = base.all_fragments().await?;
    Ok(!fragments.iter().all(|fragment| compare::is_untouched(fragment))
        || ledger.iter().any(|entry| entry.presence != Presence::Present)
        || ledger.iter().filter(|entry| entry.fragment.is_some()).count() != fragments.len())
}

/// The files of the request's sources, or else of those that the dataset remembers.
async fn list(
    request: &Request,
    transaction: &Transaction,
    remembered: Option<&Source>,
    ledger: &[Arc<LedgerEntry>],
) -> Result<Vec<Listing>> {
    let listed = ledger
        .iter()
        .filter(|entry| entry.list_id.is_some() && entry.presence == Presence::Present)
        .map(|entry| &entry.path);
    let sources = match remembered {
        _ if !request.sources.is_empty() => Vec::from_iter(&request.sources),
        Some(remembered) => remembered.patterns.iter().chain(listed).collect(),
        None => {
            return Err(Error::invalid(
                "the dataset remembers no source; sync it once from the files that it is to have",
            ));
        }
    };
    let patterns = remembered.map_or(&[][..], |remembered| &remembered.patterns);
    let lists =
        Vec::from_iter(sources.iter().map(|source| sources::list(source, transaction.table.root(), ledger, patterns)));
    futures::stream::iter(lists).buffered(SOURCES_AT_ONCE).try_collect().await
}

/// `listings` as a dataset remembers them. If they were themselves `remembered`, that keeps its location.
fn describe(listings: &[Listing], remembered: Option<&Source>) -> Source {
    let mut patterns = Vec::new();
    for listing in listings.iter().filter(|listing| !listing.is_file) {
        if !patterns.contains(&listing.source) {
            patterns.push(listing.source.clone());
        }
    }
    let holds_all = |folder: &&Path| listings.iter().all(|listing| Path::new(&listing.source).starts_with(folder));
    let common = || Some(Path::new(&listings.first()?.source).ancestors().find(holds_all)?.to_str()?.to_owned());
    let location = remembered.map(|remembered| &remembered.location).or(patterns.last()).cloned().or_else(common);
    Source { location: location.unwrap_or_default(), field_ids: BTreeMap::new(), patterns, table: None }
}

/// The patterns to remember: those that were `given`, and those of `remembered`.
///
/// A remembered pattern is dropped if it has no files left, because they have moved out of `old_folders`.
fn still_needed(
    remembered: &Source,
    given: Vec<String>,
    ledger: &[Arc<LedgerEntry>],
    difference: &Difference,
    old_folders: &BTreeSet<String>,
) -> Vec<String> {
    let old_paths = HashSet::<_>::from_iter(&difference.old_paths);
    let staying = ledger.iter().map(Arc::as_ref).filter(|entry| !old_paths.contains(&entry.path));
    let mut paths = Vec::from_iter(
        staying
            .chain(&difference.new_entries)
            .filter(|entry| entry.presence == Presence::Present)
            .map(|entry| &entry.path[..]),
    );
    paths.sort_unstable();
    let has_files = |pattern: &str| {
        let start = pattern.split(['*', '?', '[']).next().unwrap_or_default();
        let start = if start.len() == pattern.len() { format!("{start}/") } else { start.into() };
        paths.get(paths.partition_point(|path| **path < *start)).is_some_and(|path| path.starts_with(&start))
    };

    let was_left =
        |pattern: &Path| old_folders.iter().any(|old| pattern.starts_with(old) || Path::new(old).starts_with(pattern));
    let is_kept = |pattern: &&String| given.contains(pattern) || has_files(pattern) || !was_left(pattern.as_ref());
    let kept = remembered.patterns.iter().filter(is_kept);
    let added = given.iter().filter(|pattern| !remembered.patterns.contains(pattern));
    kept.chain(added).cloned().collect()
}
