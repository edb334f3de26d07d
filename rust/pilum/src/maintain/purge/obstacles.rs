//! What would keep a deleted value, whatever a purge did.

use std::collections::BTreeSet;
use std::sync::Arc;

use pilum_core::{Error, Result};
use pilum_table::{Header, LedgerEntry, Origin, Presence, Snapshot};

use super::traces;
use crate::snapshot::{OpenSnapshot, known_kind};

/// Fails, naming it, if anything stands in the way of purging `latest`. Returns the tagged versions, which may stay.
pub(super) async fn check(latest: &Arc<OpenSnapshot>) -> Result<BTreeSet<u64>> {
    latest.check_writable()?;
    if let Some(index) = latest.indices.iter().find(|index| known_kind(index).is_none()) {
        let name = &index.name;
        return Err(Error::invalid(format!(
            "this release cannot rebuild the index {name:?}; drop it, and purge again"
        )));
    }
    check_adopted(latest).await?;

    let tags = latest.table.tags().await?;
    for (name, &version) in &tags {
        let tagged = OpenSnapshot::new(latest.table.clone(), latest.table.version(version).await?)?;
        if !has_only_live_values(&tagged, latest).await? {
            return Err(Error::invalid(format!(
                "the tag {name:?} keeps version {version}, which may hold deleted values; delete the tag, and purge again"
            )));
        }
    }
    Ok(tags.into_values().collect())
}

/// Pilum never writes to an adopted file, or removes one.
async fn check_adopted(latest: &OpenSnapshot) -> Result<()> {
    let remedy = match latest.followed() {
        Some(_) => "have the table rewrite it, sync, and purge again",
        None => "copy its other rows with compact_files, remove the file, and purge again",
    };
    let mut in_use = BTreeSet::new();
    let fragments = latest.all_fragments().await?;
    for fragment in &fragments {
        let Some(file) = fragment.files.iter().find(|file| matches!(file.origin, Origin::Adopted(_))) else { continue };
        let has_replaced =
            fragment.revision > 0 && file.layout.stored.ids().iter().any(|&id| latest.schema.node(id).is_none());
        if !fragment.deletions.is_empty() || has_replaced {
            return Err(Error::invalid(format!("the adopted file {} holds deleted values; {remedy}", file.path)));
        }
        in_use.insert(&file.path);
    }

    for entry in adopted_so_far(latest).await? {
        let had_rows = entry.fragment.is_some() || entry.deletes_digest != 0;
        if had_rows
            && entry.presence == Presence::Present
            && !in_use.contains(&entry.path)
            && latest.files.root.resolve(&entry.path)?.stamp().await?.is_some()
        {
            let remedy = if latest.followed().is_some() { remedy } else { "remove it, and purge again" };
            return Err(Error::invalid(format!(
                "the adopted file {} is no longer read, but may hold deleted values; {remedy}",
                entry.path
            )));
        }
    }
    Ok(())
}

/// The entries of the ledger, and those of the ledgers that an overwrite or a restore has replaced.
async fn adopted_so_far(latest: &OpenSnapshot) -> Result<Vec<Arc<LedgerEntry>>> {
    let mut entries = latest.ledger().await?;
    let headers = latest.table.headers().await?;
    for pair in headers.windows(2) {
        let is_replaced = ["overwrite", Header::RESTORE].contains(&&pair[1].operation[..]);
        if is_replaced || pair[1].version != pair[0].version + 1 {
            entries.extend(latest.table.version(pair[0].version).await?.ledger().await?);
        }
    }
    Ok(entries)
}

/// Whether all that `tagged` holds is still in `latest`.
async fn has_only_live_values(tagged: &Arc<OpenSnapshot>, latest: &Snapshot) -> Result<bool> {
    let fragments = tagged.all_fragments().await?;
    if fragments.iter().any(|fragment| traces::has_dead_values(fragment, &latest.schema))
        || !latest.has_unchanged(&fragments).await?
        || traces::with_live_categories(tagged).await?.is_some()
    {
        return Ok(false);
    }
    for index in &tagged.indices {
        if !traces::in_doubted_segments(tagged, index, |_| false).await?.is_empty() {
            return Ok(false);
        }
    }
    Ok(true)
}
