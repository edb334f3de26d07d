//! Finds the files that a path, folder or glob stands for.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use glob::{MatchOptions, Pattern};
use pilum_core::store::{Entry, Location, Stamp};
use pilum_core::{Error, Result};
use pilum_lake::Owner;
use pilum_table::{Folder, LedgerEntry};

use super::partitions::{self, Partition};
use crate::parquet_file::stamp_of;

/// Hadoop, browsers and other tools give a file such an ending until they have all of it.
const BEING_COPIED: [&str; 8] =
    ["._COPYING_", ".tmp", ".part", ".partial", ".inprogress", ".crdownload", ".filepart", ".download"];
/// The folder by which a dataset is known.
const VERSIONS: &str = "_versions";
const WILDCARDS: [char; 3] = ['*', '?', '['];

/// A file to adopt.
pub(super) struct Found {
    pub location: Location,
    /// Its path without symbolic links, if that is another.
    pub real_path: Option<String>,
    pub stamp: Arc<Stamp>,
    pub partitions: Vec<Partition>,
    /// Whether it was given by its own path, rather than found in a folder or by a glob.
    pub is_listed: bool,
}

/// The files of one source.
#[derive(Default)]
pub(super) struct Listing {
    /// The source, as an absolute path or a URL.
    pub source: String,
    /// Whether that is one file, or was.
    pub is_file: bool,
    /// The folder that holds them all.
    pub base: String,
    pub files: Vec<Found>,
    /// On an object store: the folders from `base` down that have what may be a table's log.
    pub logged_folders: Option<HashSet<String>>,
}

impl Found {
    fn new(location: Location, stamp: Arc<Stamp>) -> Self {
        Self { location, real_path: None, stamp, partitions: Vec::new(), is_listed: false }
    }

    /// Its path, and its real one if that is another.
    pub fn paths(&self) -> impl Iterator<Item = &str> {
        [self.location.uri()].into_iter().chain(self.real_path.as_deref())
    }
}

/// Lists the files of `source`, to be adopted into the dataset at `dataset`.
///
/// Finding none is an error, unless the dataset's `ledger` or `patterns` show that the source has had files. Even then
/// a local folder must still exist, since a missing one may have been mistyped or taken away.
pub(super) async fn list(
    source: &str,
    dataset: &Location,
    ledger: &[Arc<LedgerEntry>],
    patterns: &[String],
) -> Result<Listing> {
    let location = dataset.resolve(source)?;
    let mut listing = match location.local_path() {
        Some(path) => list_local(path, dataset).await?,
        None => list_remote(&location, dataset).await?,
    };
    listing.source = location.uri().into();
    let names_such_files = is_being_copied(location.name()) && listing.base != listing.source;
    listing.files.retain(|file| names_such_files || !is_being_copied(file.location.name()));
    if listing.files.is_empty() {
        listing.is_file = ledger.binary_search_by(|entry| entry.path.cmp(&listing.source)).is_ok();
        let is_reachable = location.local_path().is_none_or(|path| path.is_dir() || is_glob_in(path, &listing.base));
        let had_files = || ledger.iter().any(|entry| Path::new(&entry.path).starts_with(location.uri()));
        let was_emptied = listing.is_file || is_reachable && (patterns.contains(&listing.source) || had_files());
        if !was_emptied {
            return Err(Error::NotFound(format!("there are no files to adopt at {location}")));
        }
    }

    // A pattern can match both a folder and what is in it.
    listing.files.sort_unstable_by(|a, b| Path::new(a.location.uri()).cmp(Path::new(b.location.uri())));
    listing.files.dedup_by(|a, b| a.location.uri() == b.location.uri());
    let own_data = dataset.join(Folder::Data.name());
    for file in &mut listing.files {
        if Path::new(file.location.uri()).starts_with(own_data.uri()) {
            let file = &file.location;
            return Err(Error::invalid(format!(
                "{file} is in the folder of the dataset's own files; put the dataset elsewhere"
            )));
        }
        file.partitions = partitions::of(file.location.uri(), &listing.base);
        file.is_listed = listing.is_file;
    }
    Ok(listing)
}

/// Whether `path` has a wildcard in its first part below `base`, so that no folder that it names is missing.
fn is_glob_in(path: &Path, base: &str) -> bool {
    let first = path.strip_prefix(base).ok().and_then(|rest| rest.iter().next()?.to_str());
    first.is_some_and(|part| part.contains(WILDCARDS))
}

async fn list_local(path: &Path, dataset: &Location) -> Result<Listing> {
    let base = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(path);
    let mut finder = Finder { dataset: dataset.uri().as_ref(), entered: HashSet::new(), files: Vec::new() };
    // A path that exists is never a pattern, whatever characters it holds.
    let matched = if path.exists() { vec![path.to_owned()] } else { matches(path)? };
    for found in matched {
        let is_in_dataset = || found.ancestors().take_while(|folder| *folder != base).any(is_dataset);
        if found == path || !is_in_dataset() {
            let added = found.canonicalize().and_then(|real| finder.add(found.clone(), real));
            added.map_err(|cause| Error::storage(found.display(), cause))?;
        }
    }

    let text = |path: PathBuf| {
        path.into_os_string().into_string().map_err(|path| Error::invalid(format!("the path {path:?} is not UTF-8")))
    };
    let mut files = Vec::new();
    for (file, real) in finder.files {
        let real_path = (real != file).then(|| text(real)).transpose()?;
        let location = dataset.resolve(&text(file)?)?;
        let stamp = stamp_of(&location).await?;
        files.push(Found { real_path, ..Found::new(location, stamp) });
    }
    Ok(Listing { is_file: path.is_file(), base: base.to_string_lossy().into(), files, ..Listing::default() })
}

async fn list_remote(source: &Location, dataset: &Location) -> Result<Listing> {
    let uri = source.uri();
    let parent = |path: &str| path.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned();
    let is_bucket = uri.matches('/').count() < 3;
    if !is_bucket && let Some(stamp) = source.stamp().await?.filter(|stamp| stamp.size > 0) {
        let files = vec![Found::new(source.clone(), Arc::new(stamp))];
        return Ok(Listing { is_file: true, base: parent(uri), files, ..Listing::default() });
    }
    // A folder that exists is never a pattern, whatever characters it holds.
    let base = match uri.find(WILDCARDS) {
        Some(wildcard) if !source.has_entries().await? => parent(&uri[..wildcard]),
        _ => uri.into(),
    };
    let pattern = Pattern::new(uri[base.len()..].trim_start_matches('/'))
        .map_err(|cause| Error::invalid(format!("{uri} is no valid glob: {cause}")))?;
    let mut objects = source.resolve(&base)?.list().await?;
    objects.retain(|entry| entry.location.uri().len() > base.len());

    let mut datasets = folders_with(&objects, &[VERSIONS]);
    datasets.insert(dataset.uri().into());
    datasets.retain(|folder| folder.len() > base.len());
    let logged_folders = Some(folders_with(&objects, &Owner::LOGS));
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let wanted = |entry: &Entry| {
        let file = entry.location.uri();
        let below = Path::new(&file[base.len() + 1..]);
        // Some tools mark a folder with an empty object.
        entry.stamp.size > 0
            && !below.iter().any(is_hidden)
            && !file.match_indices('/').any(|(end, _)| datasets.contains(&file[..end]))
            && below.ancestors().any(|part| pattern.matches_path_with(part, options))
    };
    let files = objects.into_iter().filter(wanted).map(|entry| Found::new(entry.location, Arc::new(entry.stamp)));
    Ok(Listing { files: files.collect(), base, logged_folders, ..Listing::default() })
}

/// The folders in which any of `objects` lies within a folder with one of these names.
fn folders_with(objects: &[Entry], names: &[&str]) -> HashSet<String> {
    let mut folders = HashSet::new();
    for part in names.iter().map(|name| format!("/{name}/")) {
        for path in objects.iter().map(|entry| entry.location.uri()) {
            folders.extend(path.match_indices(&part).map(|(end, _)| path[..end].to_owned()));
        }
    }
    folders
}

fn is_dataset(folder: &Path) -> bool {
    folder.join(VERSIONS).is_dir()
}

/// Writers mark what is not data, such as `_SUCCESS`, `_temporary` and `.crc` files, by the first character. A partition's
/// column may start with an underscore too.
fn is_hidden(name: &OsStr) -> bool {
    let name = name.as_encoded_bytes();
    name.starts_with(b".") || name.starts_with(b"_") && !name.contains(&b'=')
}

fn is_being_copied(file: &str) -> bool {
    let is_staged = file.rsplit_once(".parquet#").is_some_and(|(_, number)| number.parse::<u64>().is_ok());
    is_staged || BEING_COPIED.iter().any(|ending| file.ends_with(ending))
}

/// What `pattern` matches, without the hidden names that only a wildcard matched.
fn matches(pattern: &Path) -> Result<Vec<PathBuf>> {
    // The folders that exist are taken as they are spelled, so that a bracket in one is no pattern.
    let base = pattern.ancestors().find(|ancestor| ancestor.exists()).unwrap_or(pattern);
    let rest = pattern.strip_prefix(base).unwrap_or(pattern);
    let text = Path::new(&Pattern::escape(&base.to_string_lossy())).join(rest);
    let bad = |cause| Error::invalid(format!("{} is no file, and no valid glob: {cause}", pattern.display()));
    let asked_for = |name: &OsStr| {
        rest.iter()
            .filter(|part| is_hidden(part))
            .any(|part| Pattern::new(&part.to_string_lossy()).is_ok_and(|part| part.matches_path(name.as_ref())))
    };
    let mut found = Vec::new();
    for path in glob::glob(&text.to_string_lossy()).map_err(bad)? {
        let path = path.map_err(|cause| Error::storage(pattern.display(), cause))?;
        if path.iter().skip(base.iter().count()).all(|name| !is_hidden(name) || asked_for(name)) {
            found.push(path);
        }
    }
    Ok(found)
}

struct Finder<'a> {
    dataset: &'a Path,
    /// Symbolic links can lead in a circle.
    entered: HashSet<PathBuf>,
    /// Each with its real path.
    files: Vec<(PathBuf, PathBuf)>,
}

impl Finder<'_> {
    fn add(&mut self, path: PathBuf, real: PathBuf) -> std::io::Result<()> {
        if !path.is_dir() {
            self.files.push((path, real));
        } else if self.entered.insert(real.clone()) {
            let mut entries = path.read_dir()?.collect::<std::io::Result<Vec<_>>>()?;
            entries.retain(|entry| !is_hidden(&entry.file_name()) && entry.path() != self.dataset);
            // A folder that a link leads to as well is found by its own name.
            entries.sort_by_key(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
            for entry in entries {
                let kind = entry.file_type()?;
                if kind.is_file() || !is_dataset(&entry.path()) {
                    let real = if kind.is_symlink() {
                        entry.path().canonicalize().unwrap_or(entry.path())
                    } else {
                        real.join(entry.file_name())
                    };
                    self.add(entry.path(), real)?;
                }
            }
        }
        Ok(())
    }
}
