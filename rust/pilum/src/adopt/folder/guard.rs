//! Keeps dead rows out. Only its log says which files in a table's folder count, and which of their rows.

use std::collections::{BTreeSet, HashMap, HashSet};

use futures::StreamExt;
use pilum_core::store::Location;
use pilum_core::{Error, Result};
use pilum_lake::{LakeTable, LiveFile, LiveFiles, METADATA, Owner, committed_names};

use super::sources::{Found, Listing};
use crate::transaction::Transaction;

const FOLDERS_AT_ONCE: usize = 16;

/// A table that holds some of the files that were found.
struct Table {
    owner: Owner,
    root: Location,
}

/// The tables that hold any of the files, with their live files where those are known.
#[derive(Default)]
pub(super) struct Tables(Vec<(Location, Live)>);

enum Live {
    Paths(HashSet<String>),
    Names(HashSet<String>),
    Unknown,
}

impl Tables {
    fn around(&self, path: &str) -> impl Iterator<Item = &Live> {
        self.0.iter().filter(move |(root, _)| is_below(path, root)).map(|(_, live)| live)
    }

    /// Whether `path` is in the folder of one of them.
    pub fn hold(&self, path: &str) -> bool {
        self.around(path).next().is_some()
    }

    /// Whether `path` is in the folder of one of them, and is known not to be a live file of that table.
    pub fn have_dead(&self, path: &str) -> bool {
        self.around(path).any(|live| match live {
            Live::Paths(paths) => !paths.contains(path),
            Live::Names(names) => !names.contains(path.rsplit('/').next().unwrap_or(path)),
            Live::Unknown => false,
        })
    }
}

fn is_below(path: &str, folder: &Location) -> bool {
    path.strip_prefix(folder.uri()).is_some_and(|rest| rest.starts_with('/'))
}

/// Fails if `listings` would take in rows that their table does not have. A Spark stream's root loses the files that it
/// has not committed.
pub(super) async fn check(transaction: &Transaction, listings: &mut [Listing]) -> Result<Tables> {
    let mut tables = Tables::default();
    for table in tables_around(transaction.table.root(), listings).await? {
        if transaction.publishes_at(&table.root) {
            let metadata = table.root.join(METADATA);
            listings.iter_mut().for_each(|each| each.files.retain(|file| !is_below(file.location.uri(), &metadata)));
            continue;
        }
        let is_root = |listing: &Listing| !listing.is_file && table.is_root(&listing.source);
        let live = match table.owner {
            Owner::SparkStream => table.check_stream(transaction, listings).await?,
            Owner::Hudi if listings.iter().any(is_root) => {
                let root = &table.root;
                return Err(Error::invalid(format!(
                    "{root} has a Hudi table's log, .hoodie, so it may hold files that are not live; adopt a list of the live ones"
                )));
            }
            Owner::Hudi => {
                if table.files_in(listings).any(|(file, _)| !file.is_listed) {
                    transaction.warn_of_source(format!("{table} holds these files, and some may not be live"));
                }
                Live::Unknown
            }
            _ if listings.iter().any(is_root) => {
                return Err(Error::invalid(format!(
                    "{table} can only be adopted alone; give its root as the one source"
                )));
            }
            _ => table.check_live(transaction, listings).await?,
        };
        tables.0.push((table.root, live));
    }
    Ok(tables)
}

/// The tables whose roots are above any of the files.
async fn tables_around(dataset: &Location, listings: &[Listing]) -> Result<Vec<Table>> {
    let mut folders = BTreeSet::new();
    for listing in listings {
        let may_be_root = |folder: &str| {
            folder.len() < listing.base.len() || listing.logged_folders.as_ref().is_none_or(|all| all.contains(folder))
        };
        let parents = BTreeSet::from_iter(listing.files.iter().flat_map(Found::paths).filter_map(parent));
        let above = parents.into_iter().flat_map(|folder| std::iter::successors(Some(folder), |folder| parent(folder)));
        folders.extend(above.filter(|folder| may_be_root(folder)));
    }

    // Whoever may read some files need not have the right to look above them.
    let find = |root: Location| async move { Some(Table { owner: Owner::of(&root).await.ok()??, root }) };
    let roots = folders.into_iter().map(|folder| dataset.resolve(folder)).collect::<Result<Vec<_>>>()?;
    let found: Vec<_> = futures::stream::iter(roots).map(find).buffered(FOLDERS_AT_ONCE).collect().await;
    Ok(found.into_iter().flatten().collect())
}

/// The folder above a path or a URL, unless that is the root of the local disk.
fn parent(path: &str) -> Option<&str> {
    path.rsplit_once('/').map(|(folder, _)| folder).filter(|folder| !folder.is_empty() && !folder.ends_with('/'))
}

impl Table {
    fn is_root(&self, source: &str) -> bool {
        let is_linked =
            || self.root.local_path().is_some_and(|root| std::fs::canonicalize(source).is_ok_and(|real| real == root));
        source == self.root.uri() || is_linked()
    }

    /// The path by which `file` is in this table, if it is.
    fn path_of<'a>(&self, file: &'a Found) -> Option<&'a str> {
        file.paths().find(|path| is_below(path, &self.root))
    }

    fn files_in<'a>(&self, listings: &'a [Listing]) -> impl Iterator<Item = (&'a Found, &'a str)> {
        listings.iter().flat_map(|listing| &listing.files).filter_map(|file| Some((file, self.path_of(file)?)))
    }

    async fn check_live(&self, transaction: &Transaction, listings: &[Listing]) -> Result<Live> {
        let files = Vec::from_iter(self.files_in(listings));
        let live = match self.live_files().await {
            Ok(live) => live,
            Err(cause) if files.iter().all(|(file, _)| file.is_listed) => {
                transaction
                    .warn_of_source(format!("{self} holds these files, and may have deleted rows of them: {cause}"));
                return Ok(Live::Unknown);
            }
            Err(cause) => {
                let remedy = "adopt a list of the live ones";
                return Err(Error::invalid(format!(
                    "{self} holds these files, and some may be dead; {remedy}. {cause}"
                )));
            }
        };

        for &(file, path) in &files {
            match live.get(path) {
                Some(live) if !live.deleted_rows(0).await?.rows.is_empty() => {
                    return Err(
                        self.refusal(file, "has rows that are deleted, by deletion vectors or delete files, in")
                    );
                }
                None if !file.is_listed => return Err(self.refusal(file, "is dead or uncommitted in")),
                _ => {}
            }
        }
        self.warn_of_dead(transaction, files.iter().find(|(_, path)| !live.contains_key(*path)).map(|(file, _)| *file));
        Ok(Live::Paths(live.into_keys().collect()))
    }

    async fn live_files(&self) -> Result<HashMap<String, LiveFile>> {
        let table = LakeTable::at(&self.root, None).await?.ok_or_else(|| Error::NotFound(format!("{self} is gone")))?;
        let (LiveFiles::All(files) | LiveFiles::Since { changed: files, .. }) = table.read(None, None).await?.files;
        Ok(files.into_iter().map(|file| (file.location.uri().to_owned(), file)).collect())
    }

    async fn check_stream(&self, transaction: &Transaction, listings: &mut [Listing]) -> Result<Live> {
        let committed = committed_names(&self.root).await?;
        let is_dead = |file: &Found| self.path_of(file).is_some() && !committed.contains(file.location.name());
        for listing in listings.iter_mut().filter(|listing| !listing.is_file && self.is_root(&listing.source)) {
            listing.files.retain(|file| !is_dead(file));
        }

        let dead = Vec::from_iter(listings.iter().flat_map(|listing| &listing.files).filter(|file| is_dead(file)));
        if let Some(file) = dead.iter().find(|file| !file.is_listed) {
            return Err(self.refusal(file, "is uncommitted in"));
        }
        self.warn_of_dead(transaction, dead.first().copied());
        Ok(Live::Names(committed))
    }

    fn warn_of_dead(&self, transaction: &Transaction, listed: Option<&Found>) {
        if let Some(file) = listed {
            transaction.warn_of_source(format!("{} is not a live file of {self}", file.location));
        }
    }

    fn refusal(&self, file: &Found, how: &str) -> Error {
        Error::invalid(format!("{} {how} {self}; adopt that root instead", file.location))
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the {} table at {}", self.owner, self.root)
    }
}
