//! Compares the files that are there with the ledger of those that were adopted.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use pilum_core::store::Location;
use pilum_core::{Error, Result};
use pilum_table::{Snapshot, Source};

use super::sources::{Found, Listing};

/// The files to adopt, and the entries of the ledger that leave with their fragments.
pub(super) async fn differences(
    listings: Vec<Listing>,
    base: &Snapshot,
    root: &Location,
) -> Result<(Vec<Found>, Vec<Source>)> {
    let mut unlisted: HashMap<_, _> = base.sources.iter().map(|source| (&source.path[..], source)).collect();
    let fragments: HashMap<_, _> = base.fragments.iter().map(|fragment| (fragment.id, fragment)).collect();
    let (folders, mut seen) = (Vec::from_iter(listings.iter().map(|listing| listing.base.clone())), HashSet::new());
    let (mut new, mut leaving) = (Vec::new(), Vec::new());
    for found in listings
        .into_iter()
        .flat_map(|listing| listing.files)
        .filter(|found| seen.insert(found.location.uri().to_owned()))
    {
        match unlisted.remove(found.location.uri()) {
            Some(known) if known.stamp == found.stamp => continue,
            Some(known) => {
                let is_untouched = |id| {
                    fragments.get(&id).is_some_and(|fragment| fragment.deletions.is_none() && fragment.files.len() == 1)
                };
                if !known.fragment.is_none_or(is_untouched) {
                    let remedy = "put the old file back, or adopt all again with mode \"overwrite\"";
                    return Err(Error::invalid(format!(
                        "{} changed, but its rows have since been edited or compacted; {remedy}",
                        known.path
                    )));
                }
                leaving.push(known.clone());
            }
            None => {}
        }
        new.push(found);
    }
    // Rows that a compaction copied no longer depend on their file.
    let is_needed = |source: &&Source| source.fragment.is_none_or(|id| fragments.contains_key(&id));
    for source in Vec::from_iter(unlisted.into_values().filter(is_needed)) {
        if folders.iter().any(|folder| Path::new(&source.path).starts_with(folder))
            && root.resolve(&source.path)?.stamp().await?.is_none()
        {
            leaving.push(source.clone());
        }
    }
    Ok((new, leaving))
}
