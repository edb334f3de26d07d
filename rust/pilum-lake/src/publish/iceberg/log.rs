//! The published metadata files, `v1.metadata.json` and on. Creating the next one is the commit, and a hint names the last.

use std::collections::HashSet;

use bytes::Bytes;
use pilum_core::Result;
use pilum_core::store::{Created, Entry, Location};
use pilum_table::{Publication, Snapshot, TableFormat};

use super::manifests::{Snapshots, version_in};
use super::metadata::{FOREIGN_FOLDER, Metadata};
use super::schema::Types;
use super::{entries, own_path, publication_of};
use crate::metadata_files::{HINT, METADATA, has_metadata_suffix};
use crate::publish::columns;
use crate::publish::difference::{Difference, Step, restores_field};
use crate::publish::logs::Contents;
use crate::publish::mark::{Mark, foreign};
use crate::table::missing;

pub struct Log {
    root: Location,
    publication: Publication,
    last: Option<Stored>,
    /// What the hint is known to say.
    hinted: Option<u64>,
    /// Whether a writer that came through a catalog has left files.
    is_forked: bool,
    /// The numbers of the files that it has appended.
    made: Vec<u64>,
}

/// A metadata file of Pilum's own.
struct Stored {
    mark: Mark,
    metadata: Metadata,
}

impl Log {
    /// Finds the last metadata file of a dataset with the version `known`.
    pub async fn open(known: &Snapshot) -> Result<Self> {
        let publication = publication_of(known)?.publication;
        let root = known.files.root.clone();
        let hint = root.join(METADATA).join(HINT);
        let forks = root.join(FOREIGN_FOLDER);
        let (hint, is_forked) = futures::try_join!(hint.get(), forks.has_entries())?;
        let hinted = hint.and_then(|hint| str::from_utf8(&hint).ok()?.trim().parse().ok());

        let mut log = Self { root, publication, last: None, hinted, is_forked, made: Vec::new() };
        if let Some(number) = hinted {
            let (file, next) = (log.file(number), log.file(number.saturating_add(1)));
            if let (Some(stored), None) = futures::try_join!(file.get(), next.stamp())? {
                log.last = Some(log.parse_own(&stored, number, known)?);
            }
        }
        // A file that is behind may be one that a slow writer made again, after a cleanup removed it and its followers.
        if log.published() < Some(known.version()) {
            log.find_last(known).await?;
        }
        Ok(log)
    }

    /// Steps on from the hint or the last file that it knows, and lists the folder only if that file is not there.
    async fn find_last(&mut self, known: &Snapshot) -> Result<()> {
        let start = self.last_number().max(self.hinted);
        let mut number = match start {
            Some(number) if self.has(number).await? && self.has(number + 1).await? => number + 1,
            _ => self.folder().list().await?.iter().filter_map(number_of).max().unwrap_or(0),
        };
        while self.has(number + 1).await? {
            number += 1;
        }
        self.last = if number > 0 { Some(self.read(number, known).await?) } else { None };
        Ok(())
    }

    async fn has(&self, number: u64) -> Result<bool> {
        Ok(self.file(number).stamp().await?.is_some())
    }

    async fn read(&self, number: u64, known: &Snapshot) -> Result<Stored> {
        let file = self.file(number);
        self.parse_own(&file.get().await?.ok_or_else(|| missing(&file))?, number, known)
    }

    /// Parses the file with this `number`. It is an error if another writer made it.
    fn parse_own(&self, stored: &[u8], number: u64, known: &Snapshot) -> Result<Stored> {
        let own = Stored::parse(stored).filter(|stored| stored.mark.is_own(&self.publication, number, known));
        own.ok_or_else(|| foreign(&self.file(number), TableFormat::Iceberg))
    }

    /// The last version of the dataset that it has.
    pub fn published(&self) -> Option<u64> {
        self.last.as_ref().map(|last| last.mark.version)
    }

    pub fn location(&self) -> Location {
        self.file(self.next_number() - 1)
    }

    pub fn fork_warning(&self) -> Option<String> {
        self.is_forked.then(|| {
            format!(
                "{} holds a foreign commit: another writer has changed the published Iceberg table through a catalog, and \
                 the dataset does not have that change; register the table again, and remove that folder",
                self.root.join(FOREIGN_FOLDER)
            )
        })
    }

    /// Tries to publish `next`. If a rival's file comes first, that is then the last.
    pub async fn append(&mut self, previous: Option<&Snapshot>, next: &Snapshot) -> Result<()> {
        let mut written = Vec::new();
        let is_ours = match self.store_snapshots(previous, next, &mut written).await {
            Ok(metadata) => self.commit(metadata, Mark::new(&self.publication, self.next_number(), next), next).await?,
            Err(failure) => {
                remove_unused(&written).await;
                return Err(failure);
            }
        };
        if !is_ours {
            remove_unused(&written).await;
        }
        Ok(())
    }

    /// Removes the metadata files that it has appended, unless a later table's have taken their places.
    pub async fn withdraw(&self, known: &Snapshot) -> Result<()> {
        for &number in self.made.iter().rev() {
            let stored = self.file(number).get().await?;
            if stored.is_some_and(|stored| self.parse_own(&stored, number, known).is_ok()) {
                self.file(number).delete().await?;
            }
        }
        Ok(())
    }

    /// Stores the manifests and lists of the snapshots of `next`, and returns the metadata that has those.
    async fn store_snapshots(
        &self,
        previous: Option<&Snapshot>,
        next: &Snapshot,
        written: &mut Vec<Location>,
    ) -> Result<Metadata> {
        let iceberg = publication_of(next)?;
        let columns = columns::of(&next.schema);
        let mut metadata = self.next_metadata(next)?;
        let types = previous.map_or(Types::Same, |previous| Types::between(&columns::of(&previous.schema), &columns));
        let keeps_manifests = metadata.describe(iceberg, &columns, types)?;
        let continued = previous.filter(|_| keeps_manifests);

        let last_snapshot = self.last.as_ref().and_then(|last| last.metadata.snapshots.last());
        let (manifests, difference) = match continued.zip(last_snapshot) {
            Some((previous, snapshot)) => {
                let list = self.folder().join(snapshot.list_name());
                // Manifests hold bounds and partitions in the types that their columns had.
                let restates = types == Types::Promoted || restores_field(previous, next);
                futures::try_join!(
                    entries::read_list(&list),
                    Difference::between(previous, next, TableFormat::Iceberg, restates)
                )?
            }
            None => (Vec::new(), Difference::whole(next).await?),
        };
        let Difference { moves, edits } = difference;
        let operation = if previous.is_some() && continued.is_none() { "overwrite" } else { operation_of(&edits) };

        let mut snapshots =
            Snapshots { version: next, iceberg, columns: &columns, metadata: &mut metadata, manifests, written };
        if !moves.is_empty() {
            snapshots.add(&moves, "replace", edits.is_empty()).await?;
        }
        if moves.is_empty() || !edits.is_empty() {
            snapshots.add(&edits, operation, true).await?;
        }
        Ok(metadata)
    }

    fn next_metadata(&self, snapshot: &Snapshot) -> Result<Metadata> {
        let iceberg = publication_of(snapshot)?;
        Ok(match &self.last {
            Some(last) => {
                last.metadata.followed(own_path(iceberg, &format!("{METADATA}/{}", file_name(last.mark.number))))
            }
            None => Metadata::new(iceberg),
        })
    }

    /// Returns whether `metadata` became the next file, rather than a rival's.
    async fn commit(&mut self, mut metadata: Metadata, mark: Mark, known: &Snapshot) -> Result<bool> {
        let number = mark.number;
        let bytes = Bytes::from(metadata.finish(&mark)?);
        match self.file(number).create(bytes.clone()).await? {
            Created::Before(stored) if stored != bytes => {
                self.last = Some(self.parse_own(&stored, number, known)?);
                Ok(false)
            }
            _ => {
                self.last = Some(Stored { mark, metadata });
                self.made.push(number);
                Ok(true)
            }
        }
    }

    /// Makes the hint name the last file. Some readers look no further, and a slow rival may set it back; so whoever
    /// writes it then makes sure that its file is still the last.
    pub async fn update_hint(&mut self, known: &Snapshot) -> Result<()> {
        while let Some(number) = self.last_number()
            && self.hinted != Some(number)
        {
            self.folder().join(HINT).put(number.to_string().into()).await?;
            self.hinted = Some(number);
            // Without the file before it, this one may have been made again after a cleanup removed it and its followers.
            let (has_previous, has_next) = futures::try_join!(self.has(number - 1), self.has(number + 1))?;
            if has_next || !has_previous {
                self.find_last(known).await?;
            }
        }
        Ok(())
    }

    /// Makes the table start at `oldest`, and returns the files that it no longer needs.
    pub async fn expire(&mut self, oldest: &Snapshot, dry_run: bool) -> Result<Vec<Entry>> {
        let mut files = self.folder().list().await?;
        files.sort_by_key(number_of);
        let first = self.first_with(oldest, &Vec::from_iter(files.iter().filter_map(number_of))).await?;
        let is_kept = |name: &str| number_in(name).is_some_and(|number| number >= first.mark.number);

        while let Some(last) = self.last.as_ref().filter(|_| !dry_run) {
            let mut metadata = self.next_metadata(oldest)?;
            let mark = Mark { number: self.next_number(), ..last.mark.clone() };
            if !metadata.expire(oldest.version(), is_kept) || self.commit(metadata, mark, oldest).await? {
                self.update_hint(oldest).await?;
                break;
            }
        }

        // A manifest that a snapshot lets go of never comes back.
        let mut needed = HashSet::new();
        for snapshot in first.metadata.snapshots.iter().filter(|snapshot| snapshot.version() == first.mark.version) {
            let listed = entries::read_list(&self.folder().join(snapshot.list_name())).await?;
            needed.extend(listed.iter().map(|manifest| manifest.name().to_owned()));
        }
        files.retain(|file| match version_in(file.name()) {
            Some(version) => version < oldest.version() && !needed.contains(file.name()),
            None => number_of(file).is_some() && !is_kept(file.name()),
        });
        Ok(files)
    }

    /// The first of the files with these `numbers`, which are in order, that has `version`.
    async fn first_with(&self, version: &Snapshot, numbers: &[u64]) -> Result<Stored> {
        let (mut low, mut high) = (0, numbers.len().saturating_sub(1));
        while low < high {
            let middle = (low + high) / 2;
            if self.read(numbers[middle], version).await?.mark.version < version.version() {
                low = middle + 1
            } else {
                high = middle
            }
        }
        self.read(numbers.get(low).copied().unwrap_or(0), version).await
    }

    fn last_number(&self) -> Option<u64> {
        self.last.as_ref().map(|last| last.mark.number)
    }

    fn next_number(&self) -> u64 {
        self.last_number().map_or(1, |last| last + 1)
    }

    fn folder(&self) -> Location {
        self.root.join(METADATA)
    }

    fn file(&self, number: u64) -> Location {
        self.folder().join(&file_name(number))
    }
}

impl Stored {
    fn parse(bytes: &[u8]) -> Option<Self> {
        let metadata: Metadata = serde_json::from_slice(bytes).ok()?;
        Some(Self { mark: metadata.mark()?, metadata })
    }
}

/// Leaves out the manifests for versions after `known`, whose metadata file a rival may be about to write.
pub async fn contents(known: &Snapshot) -> Result<Contents> {
    let mut files = known.files.root.join(METADATA).list().await?;
    files.retain(|file| file.location.parent().is_some_and(|parent| parent.name() == METADATA));
    files.sort_by_key(number_of);

    let foreign_file = files.iter().find(|file| has_metadata_suffix(file.name()) && number_of(file).is_none());
    let last = match foreign_file.or(files.last().filter(|file| number_of(file).is_some())) {
        Some(file) => {
            let mark = file.location.get().await?.and_then(|stored| Stored::parse(&stored)).map(|stored| stored.mark);
            Some((file.location.clone(), mark.filter(|mark| Some(mark.number) == number_of(file))))
        }
        None => None,
    };
    let is_past = |file: &Entry| version_in(file.name()).is_some_and(|version| version <= known.version());
    files.retain(|file| file.name() == HINT || number_of(file).is_some() || is_past(file));
    Ok(Contents { files, last })
}

/// Failures are ignored, since a later cleanup removes any file that is left.
async fn remove_unused(files: &[Location]) {
    futures::future::join_all(files.iter().map(Location::delete)).await;
}

fn operation_of(edits: &Step) -> &'static str {
    let revives = edits.redeleted.iter().any(|(old, new)| new.deletions.rows() <= old.deletions.rows());
    match edits {
        Step { removed, redeleted, .. } if removed.is_empty() && redeleted.is_empty() => "append",
        Step { added, .. } if added.is_empty() && !revives => "delete",
        _ => "overwrite",
    }
}

fn file_name(number: u64) -> String {
    format!("v{number}.metadata.json")
}

fn number_in(name: &str) -> Option<u64> {
    name.strip_prefix('v')?.strip_suffix(".metadata.json")?.parse().ok()
}

fn number_of(file: &Entry) -> Option<u64> {
    number_in(file.name())
}
