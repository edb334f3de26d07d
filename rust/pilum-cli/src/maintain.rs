//! The verbs that look after a dataset and its history.

use indicatif::HumanBytes;
use pilum::{CleanupBuilder, CleanupStats, CompactBuilder, MapUpdate, Result};

use crate::arguments::{Config, Tag, Version};
use crate::context::Context;
use crate::output::print;

pub(crate) async fn compact(
    context: &Context,
    dataset: &str,
    cluster_by: Vec<String>,
    target_rows: Option<u64>,
    rewrite_all: bool,
) -> Result<()> {
    let mut dataset = context.open(dataset).await?;
    let compaction = if cluster_by.is_empty() {
        dataset.compact_files().rewrite_all(rewrite_all)
    } else {
        dataset.cluster(cluster_by)
    };
    let stats = target_rows.into_iter().fold(compaction, CompactBuilder::target_rows_per_fragment).execute().await?;
    context.report(&format!("Rewrote {} fragments as {}\n", stats.fragments_removed, stats.fragments_added), &dataset)
}

/// Whatever it does, it then lists the config.
pub(crate) async fn config(context: &Context, Config { dataset, set, unset }: Config) -> Result<()> {
    let mut dataset = context.open(&dataset).await?;
    if !set.is_empty() || !unset.is_empty() {
        dataset.update_config(unset.iter().fold(MapUpdate::from_iter(set), |update, key| update.remove(key))).await?;
        context.warn(&dataset);
    }
    print(String::from_iter(dataset.config().iter().map(|(key, value)| format!("{key}={value}\n"))).as_bytes())
}

pub(crate) async fn optimize_indices(context: &Context, dataset: &str, retrain: bool) -> Result<()> {
    let mut dataset = context.open(dataset).await?;
    dataset.optimize_indices().retrain(retrain).execute().await?;
    context.report("", &dataset)
}

pub(crate) async fn drop_index(context: &Context, dataset: &str, name: &str) -> Result<()> {
    let mut dataset = context.open(dataset).await?;
    dataset.drop_index(name).await?;
    context.report("", &dataset)
}

pub(crate) async fn restore(context: &Context, version: Version) -> Result<()> {
    let mut dataset = context.open_at(version).await?;
    let restored = format!("Restored version {}\n", dataset.version());
    dataset.restore().await?;
    context.report(&restored, &dataset)
}

/// Whatever it does, it then lists the tags.
pub(crate) async fn tag(context: &Context, Tag { dataset, name, version, moved, delete }: Tag) -> Result<()> {
    let dataset = context.open_at(Version { dataset, version, asof: None, fresh: false }).await?;
    match name {
        Some(name) if delete => dataset.delete_tag(&name).await?,
        Some(name) if moved => dataset.update_tag(&name, dataset.version()).await?,
        Some(name) => dataset.create_tag(&name, dataset.version()).await?,
        None => {}
    }

    let tags = dataset.tags().await?;
    let listing = String::from_iter(tags.iter().map(|(name, version)| format!("{name}: version {version}\n")));
    print(listing.as_bytes())
}

pub(crate) async fn clean_up(cleanup: CleanupBuilder, dry_run: bool) -> Result<()> {
    let stats = cleanup.dry_run(dry_run).execute().await?;
    print(removal(if dry_run { "Would remove" } else { "Removed" }, &stats).as_bytes())
}

pub(crate) async fn purge(context: &Context, dataset: &str, delete_unverified: bool) -> Result<()> {
    let mut dataset = context.open(dataset).await?;
    let stats = dataset.purge().delete_unverified(delete_unverified).execute().await?;
    context.report(&removal("Removed", &stats), &dataset)
}

fn removal(verb: &str, stats: &CleanupStats) -> String {
    let files = stats.data_files_removed + stats.index_files_removed + stats.deletion_files_removed;
    format!("{verb} {} versions and {files} files, {} in all\n", stats.old_versions, HumanBytes(stats.bytes_removed))
}

pub(crate) async fn validate(context: &Context, version: Version) -> Result<()> {
    let dataset = context.open_at(version).await?;
    let remarks = String::from_iter(dataset.validate().await?.iter().map(|remark| format!("Note: {remark}\n")));
    context.report(&format!("{remarks}Found no damage\n"), &dataset)
}
