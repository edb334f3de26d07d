//! Finds the current metadata file of an Iceberg table without its catalog.

use std::collections::{BTreeSet, HashSet};
use std::io::Read;

use flate2::read::MultiGzDecoder;
use futures::{StreamExt, TryStreamExt};
use pilum_core::store::{Entry, Location};
use pilum_core::{Error, Result};
use pilum_table::TableState;
use serde::Deserialize;
use serde::de::DeserializeOwned;

/// The folder of an Iceberg table's metadata files.
pub const METADATA: &str = "metadata";
pub(crate) const HINT: &str = "version-hint.text";
const SUFFIXES: [&str; 3] = [".gz.metadata.json", ".metadata.json.gz", ".metadata.json"];
const FILES_AT_ONCE: usize = 16;
/// Of files that have the same number, this many of the newest are read.
const MOST_RIVALS: usize = 8;

/// What a metadata file says of its place in a table's history.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Lineage {
    #[serde(default)]
    table_uuid: String,
    #[serde(default)]
    last_updated_ms: i64,
    metadata_log: Option<Vec<Earlier>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
struct Earlier {
    metadata_file: String,
}

pub(crate) fn has_metadata_suffix(name: &str) -> bool {
    name.ends_with("metadata.json") || name.ends_with("metadata.json.gz")
}

fn stem(name: &str) -> Option<&str> {
    SUFFIXES.iter().find_map(|suffix| name.strip_suffix(suffix))
}

/// The number in a name such as `v7.metadata.json` or `00007-<uuid>.metadata.json`.
fn number(name: &str) -> Option<u64> {
    let stem = stem(name)?;
    stem.strip_prefix('v').unwrap_or(stem).split('-').next()?.parse().ok()
}

pub(crate) async fn parse<T: DeserializeOwned>(file: &Location) -> Result<T> {
    let stored = file.get().await?.ok_or_else(|| Error::NotFound(format!("there is no metadata file at {file}")))?;
    let mut unpacked = Vec::new();
    let is_gzipped = file.name().ends_with(".gz") || file.name().ends_with(SUFFIXES[0]);
    if is_gzipped {
        MultiGzDecoder::new(&stored[..]).read_to_end(&mut unpacked).map_err(|cause| Error::damaged(file, cause))?;
    }
    serde_json::from_slice(if is_gzipped { &unpacked } else { &stored }).map_err(|cause| Error::damaged(file, cause))
}

/// The metadata files in `folder`.
pub(crate) async fn list(folder: &Location) -> Result<Vec<Entry>> {
    let mut files = folder.list().await?;
    files.retain(|file| {
        number(file.name()).is_some() && file.location.parent().is_some_and(|parent| parent.uri() == folder.uri())
    });
    Ok(files)
}

/// The current one of the metadata files in `folder`, if it has any. It is an error if only a catalog can tell.
pub(crate) async fn current(folder: &Location, known: Option<&TableState>) -> Result<Option<Location>> {
    let hint = folder.join(HINT);
    let (mut files, hint) = futures::try_join!(list(folder), hint.get())?;
    files.sort_by(|a, b| (b.modified, b.name()).cmp(&(a.modified, a.name())));
    let last = last_of(files, folder, known).await?;

    // A hint that is a number only saves a listing, so it is ignored. One that names a file states which is current.
    let hint = hint.map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned());
    let hinted = hint.as_deref().map(|hint| stem(hint).unwrap_or(hint)).filter(|hint| hint.contains('-'));
    // The file that was read before is trusted only while it is the newest, since any later one may have replaced it.
    let was_read = |file: &&Entry| known.is_some_and(|known| known.marker.split('/').next() == Some(file.name()));
    let confirmed = last.iter().find(|file| stem(file.name()) == hinted).or(last.first().filter(was_read));
    match (&last[..], confirmed, hinted) {
        ([], ..) => Ok(None),
        (_, Some(current), _) | ([current], _, None) => Ok(Some(current.location.clone())),
        ([one], _, Some(hinted)) => {
            Err(ambiguous(folder, &format!("it may be {}, or {hinted} as its hint says", one.name())))
        }
        ([one, other, ..], ..) => Err(ambiguous(folder, &format!("it may be {} or {}", one.name(), other.name()))),
    }
}

/// Those of `files` that no other is known to have followed. Both have the newest first.
async fn last_of(mut files: Vec<Entry>, folder: &Location, known: Option<&TableState>) -> Result<Vec<Entry>> {
    let mut read = files_to_read(&files);
    if read.len() < 2 {
        return Ok(read);
    }
    let mut lineages = lineages_of(&read).await?;
    if lineages.iter().any(|lineage| lineage.table_uuid != lineages[0].table_uuid) {
        if known.is_none() {
            return Err(ambiguous(folder, "there are files of two tables, as when one was dropped and made again"));
        }
        files = of_last_table(files).await?;
        read = files_to_read(&files);
        lineages = lineages_of(&read).await?;
    }

    let earlier = lineages.iter().flat_map(|lineage| lineage.metadata_log.iter().flatten());
    let followed = HashSet::<_>::from_iter(earlier.filter_map(|earlier| earlier.metadata_file.rsplit('/').next()));
    let mut last = Vec::from_iter(read.iter().zip(&lineages).filter(|(file, _)| !followed.contains(file.name())));
    // A catalog that takes a table over numbers its files anew, in its own style.
    let style = last.iter().max_by_key(|(_, lineage)| lineage.last_updated_ms).map(|(file, _)| is_sequential(file));
    last.retain(|(file, _)| Some(is_sequential(file)) == style);
    let highest = last.iter().map(|(file, _)| number(file.name())).max().flatten();
    Ok(last.into_iter().map(|(file, _)| file.clone()).filter(|file| number(file.name()) == highest).collect())
}

/// Whether its name is as `v7.metadata.json`, which a table without a catalog commits by creating.
fn is_sequential(file: &Entry) -> bool {
    file.name().starts_with('v')
}

/// The few of `files`, which have the newest first, that show which is current and whether they are all one table's.
fn files_to_read(files: &[Entry]) -> Vec<Entry> {
    // The newest file is always among them.
    let mut chosen = BTreeSet::from_iter((0..files.len()).take(1));
    for style in [true, false] {
        let numbered = (0..files.len()).filter(|&at| is_sequential(&files[at]) == style);
        let numbered = Vec::from_iter(numbered.map(|at| (number(files[at].name()), at)));
        let sharing_number = |end: Option<&(Option<u64>, usize)>| {
            let alike = numbered.iter().filter(|(number, _)| Some(*number) == end.map(|(number, _)| *number));
            Vec::from_iter(alike.map(|(_, at)| *at).take(MOST_RIVALS))
        };
        chosen.extend(sharing_number(numbered.iter().max()));

        // A second table repeats the first number.
        let lowest = sharing_number(numbered.iter().min());
        if lowest.len() > 1 {
            chosen.extend(lowest);
        }
    }
    chosen.into_iter().map(|at| files[at].clone()).collect()
}

/// `files`, without those that a table which was dropped has left behind.
async fn of_last_table(files: Vec<Entry>) -> Result<Vec<Entry>> {
    let lineages = lineages_of(&files).await?;
    let last = lineages.iter().max_by_key(|lineage| lineage.last_updated_ms).map(|last| &last.table_uuid);
    let of_last = files.into_iter().zip(&lineages).filter(|(_, lineage)| Some(&lineage.table_uuid) == last);
    Ok(of_last.map(|(file, _)| file).collect())
}

async fn lineages_of(files: &[Entry]) -> Result<Vec<Lineage>> {
    let reads = Vec::from_iter(files.iter().map(|file| parse(&file.location)));
    futures::stream::iter(reads).buffered(FILES_AT_ONCE).try_collect().await
}

fn ambiguous(folder: &Location, why: &str) -> Error {
    Error::invalid(format!(
        "the current metadata file of the Iceberg table in {folder} is ambiguous: {why}; \
         give that metadata.json, or the PyIceberg table from its catalog"
    ))
}
