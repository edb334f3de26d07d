//! Makes a snapshot's manifests of those of the snapshot before. Only those that lose a file are written again, and
//! small ones are merged in tiers.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use pilum_core::store::Location;
use pilum_core::{Error, Result};
use pilum_table::{Fragment, FragmentId, IcebergPublication, TableFormat};
use uuid::Uuid;

use super::entries::{self, DATA, DELETES, Entry, Listed, Status};
use super::metadata::{Metadata, Snapshot};
use super::{data_path, own_path};
use crate::metadata_files::METADATA;
use crate::publish::columns::Column;
use crate::publish::difference::Step;
use crate::publish::values::needs_partition;

/// Manifests whose counts of live files have the same number of digits form a tier. It is merged once it has this many.
const MANIFESTS_IN_TIER: usize = 10;
/// Only the lowest tiers are merged: those whose counts have at most this many digits.
const MERGED_TIERS: u32 = 3;
const FILES_IN_MANIFEST: usize = 2000;
const FILES_AT_ONCE: usize = 16;
/// A version that both moves and edits rows has two snapshots. This bit is set in the id of the one that moves them.
const MOVE_BIT: i64 = 1 << 62;

/// Adds the snapshots of one version to a table's metadata.
pub(super) struct Snapshots<'a> {
    pub version: &'a pilum_table::Snapshot,
    pub iceberg: &'a IcebergPublication,
    pub columns: &'a [Column],
    pub metadata: &'a mut Metadata,
    /// Those of the last snapshot, the newest first.
    pub manifests: Vec<Listed>,
    /// The files that it has stored, or begun to.
    pub written: &'a mut Vec<Location>,
}

/// A manifest that is to be written.
struct NewManifest {
    content: i32,
    spec_id: i32,
    /// All its files belong to fragments in this range. The range is in its name, so a search can skip it unread.
    fragments: RangeInclusive<FragmentId>,
    entries: Vec<Entry>,
}

impl Snapshots<'_> {
    /// Adds the snapshot that takes `step`. The `last` of a version has its number.
    pub async fn add(&mut self, step: &Step, operation: &str, is_last: bool) -> Result<()> {
        let version = self.version.version() as i64;
        let (snapshot_id, sequence_number) =
            if is_last { (version, 2 * version) } else { (version | MOVE_BIT, 2 * version - 1) };
        let list_name = format!("list-{version}-{}.avro", Uuid::new_v4().simple());
        let mut snapshot = Snapshot {
            snapshot_id,
            parent_snapshot_id: self.metadata.snapshots.last().map(|parent| parent.snapshot_id),
            sequence_number,
            timestamp_ms: self.version.header.timestamp_us / 1000,
            manifest_list: own_path(self.iceberg, &format!("{METADATA}/{list_name}")),
            summary: BTreeMap::new(),
            schema_id: self.metadata.schema().map_or(0, |schema| schema.schema_id),
        };

        self.manifests.retain(|manifest| manifest.live_files() > 0);
        let rewritten = self.remove(step, snapshot_id).await?;
        let merged = self.merge().await?;
        let mut files = Vec::new();
        for new in self.added(step, &snapshot)?.into_iter().chain(merged).chain(rewritten).rev() {
            let (listed, bytes) = self.encode(new, &snapshot)?;
            files.push((self.locate(listed.name()), bytes));
            self.manifests.insert(0, listed);
        }
        files.push((self.locate(&list_name), entries::encode_list(&self.manifests, list_header(&snapshot))?));

        self.written.extend(files.iter().map(|(location, _)| location.clone()));
        let puts = futures::stream::iter(files).map(|(location, bytes)| async move { location.put(bytes).await });
        puts.buffer_unordered(FILES_AT_ONCE).try_collect::<()>().await?;

        snapshot.summary = summary(operation, &self.manifests, snapshot_id);
        self.metadata.push(snapshot);
        Ok(())
    }

    /// Takes out the manifests that have files which leave, and returns what they become.
    async fn remove(&mut self, step: &Step, snapshot_id: i64) -> Result<Vec<NewManifest>> {
        let mut paths = HashSet::new();
        // The ids of the fragments that lose a file, indexed by `DATA` or `DELETES`.
        let mut fragments = [Vec::new(), Vec::new()];
        for old in &step.removed {
            paths.insert(data_path(self.iceberg, old));
            fragments[DATA as usize].push(old.id);
        }
        for old in step.removed.iter().chain(step.redeleted.iter().map(|(old, _)| old)) {
            let Some(copy) = old.deletions.copy(TableFormat::Iceberg) else { continue };
            paths.insert(own_path(self.iceberg, &copy.file.path));
            fragments[DELETES as usize].push(old.id);
        }

        // The entry of a file that has left still holds its bounds, so a purge rewrites any manifest with such entries.
        let is_purged = |manifest: &Listed| self.version.header.is_purge() && manifest.deleted_files_count > 0;
        let may_lose = |manifest: &&Listed| {
            let range = manifest.fragments();
            is_purged(manifest)
                || fragments.get(manifest.content as usize).is_some_and(|ids| ids.iter().any(|id| range.contains(id)))
        };
        let candidates = Vec::from_iter(self.manifests.iter().filter(may_lose).cloned());

        let mut rewritten = Vec::new();
        for (old, mut new) in candidates.iter().zip(self.read(&candidates).await?) {
            let count = paths.len();
            for entry in new.entries.iter_mut().filter(|entry| paths.remove(entry.path())) {
                entry.status = Status::Deleted;
                entry.snapshot_id = snapshot_id;
            }
            if paths.len() < count || is_purged(old) {
                self.manifests.retain(|manifest| manifest.manifest_path != old.manifest_path);
                rewritten.push(new);
            }
        }
        match paths.iter().next() {
            Some(path) => Err(Error::damaged(self.locate(""), format!("no manifest has {path}"))),
            None => Ok(rewritten),
        }
    }

    /// Takes out each tier of manifests that is full, and returns one for each.
    async fn merge(&mut self) -> Result<Vec<NewManifest>> {
        let tier_of = |each: &Listed| (each.content, each.partition_spec_id, each.live_files().max(1).ilog10());
        let mut tiers = BTreeMap::<_, Vec<Listed>>::new();
        self.manifests.iter().for_each(|manifest| tiers.entry(tier_of(manifest)).or_default().push(manifest.clone()));
        tiers.retain(|(.., tier), manifests| *tier < MERGED_TIERS && manifests.len() >= MANIFESTS_IN_TIER);
        self.manifests.retain(|manifest| !tiers.contains_key(&tier_of(manifest)));

        let mut merged = Vec::new();
        for manifests in tiers.values() {
            merged.extend(self.read(manifests).await?.into_iter().rev().reduce(NewManifest::joined));
        }
        Ok(merged)
    }

    /// The manifests of the files that come.
    fn added(&mut self, step: &Step, snapshot: &Snapshot) -> Result<Vec<NewManifest>> {
        let mut groups = BTreeMap::<_, Vec<(FragmentId, Entry)>>::new();
        let with_data = step.added.iter().map(|new| (new, true));
        for (fragment, has_new_data) in with_data.chain(step.redeleted.iter().map(|(_, new)| (new, false))) {
            let spec_id = self.spec_of(fragment);
            let partition = entries::partition(fragment, self.metadata.spec(spec_id)?, self.columns);
            let path = data_path(self.iceberg, fragment);
            let data = has_new_data.then(|| entries::data_file(fragment, &path, partition.clone(), self.columns));
            let deletes = fragment.deletions.copy(TableFormat::Iceberg).map(|copy| {
                let own = own_path(self.iceberg, &copy.file.path);
                entries::delete_file(&copy.file, &own, partition, fragment.deletions.rows(), &path)
            });
            for (content, file) in [(DATA, data), (DELETES, deletes)] {
                let Some(file) = file else { continue };
                let (snapshot_id, sequence) = (snapshot.snapshot_id, snapshot.sequence_number);
                let entry = Entry { status: Status::Added, snapshot_id, sequence, file };
                groups.entry((content, spec_id)).or_default().push((fragment.id, entry));
            }
        }

        let mut manifests = Vec::new();
        for ((content, spec_id), mut group) in groups {
            group.sort_by_key(|(id, _)| *id);
            let mut group = group.into_iter().peekable();
            while let Some(&(first, _)) = group.peek() {
                let (ids, entries): (Vec<_>, _) = group.by_ref().take(FILES_IN_MANIFEST).unzip();
                let fragments = first..=ids.last().copied().unwrap_or(first);
                manifests.push(NewManifest { content, spec_id, fragments, entries });
            }
        }
        Ok(manifests)
    }

    fn spec_of(&mut self, fragment: &Arc<Fragment>) -> i32 {
        let partitions = self.columns.iter().filter(|column| needs_partition(fragment, column));
        self.metadata.spec_of(&Vec::from_iter(partitions.filter_map(|column| column.id)))
    }

    /// The live entries of each of `manifests`, as a later snapshot has them.
    async fn read(&self, manifests: &[Listed]) -> Result<Vec<NewManifest>> {
        let reads = Vec::from_iter(manifests.iter().map(|manifest| manifest.read(self.locate(manifest.name()))));
        futures::stream::iter(reads).buffered(FILES_AT_ONCE).try_collect().await
    }

    fn encode(&self, manifest: NewManifest, snapshot: &Snapshot) -> Result<(Listed, Vec<u8>)> {
        let NewManifest { content, spec_id, fragments, entries } = manifest;
        let (first, last) = fragments.into_inner();
        let name = format!("manifest-{}-{first}-{last}-{}.avro", self.version.version(), Uuid::new_v4().simple());
        let with = |status: Status| entries.iter().filter(move |entry| entry.status == status);
        let live = entries.iter().filter(|entry| entry.status != Status::Deleted);
        let listed = Listed {
            manifest_path: own_path(self.iceberg, &format!("{METADATA}/{name}")),
            partition_spec_id: spec_id,
            content,
            sequence_number: snapshot.sequence_number,
            min_sequence_number: live.map(|entry| entry.sequence).min().unwrap_or(snapshot.sequence_number),
            added_snapshot_id: snapshot.snapshot_id,
            added_files_count: with(Status::Added).count() as i32,
            existing_files_count: with(Status::Existing).count() as i32,
            deleted_files_count: with(Status::Deleted).count() as i32,
            added_rows_count: with(Status::Added).map(Entry::rows).sum(),
            existing_rows_count: with(Status::Existing).map(Entry::rows).sum(),
            deleted_rows_count: with(Status::Deleted).map(Entry::rows).sum(),
            ..Listed::default()
        };

        let spec = self.metadata.spec(spec_id)?;
        let header = vec![
            ("schema", serde_json::to_string(&self.metadata.schema()).map_err(Error::invalid)?),
            ("schema-id", snapshot.schema_id.to_string()),
            ("partition-spec", serde_json::to_string(&spec.fields).map_err(Error::invalid)?),
            ("partition-spec-id", spec_id.to_string()),
            ("content", if content == DATA { "data" } else { "deletes" }.into()),
        ];
        let bytes = entries::encode_manifest(entries, spec, self.columns, header)?;
        Ok((Listed { manifest_length: bytes.len() as i64, ..listed }, bytes))
    }

    fn locate(&self, name: &str) -> Location {
        self.version.files.root.join(METADATA).join(name)
    }
}

impl NewManifest {
    fn joined(mut self, other: Self) -> Self {
        let first = *self.fragments.start().min(other.fragments.start());
        let last = *self.fragments.end().max(other.fragments.end());
        self.fragments = first..=last;
        self.entries.extend(other.entries);
        self
    }
}

impl Listed {
    pub fn name(&self) -> &str {
        self.manifest_path.rsplit('/').next().unwrap_or_default()
    }

    fn live_files(&self) -> i32 {
        self.added_files_count + self.existing_files_count
    }

    fn fragments(&self) -> RangeInclusive<FragmentId> {
        let number = |position| self.name().split('-').nth(position)?.parse().ok();
        number(2).unwrap_or(0)..=number(3).unwrap_or(FragmentId::MAX)
    }

    async fn read(&self, file: Location) -> Result<NewManifest> {
        let mut entries = entries::read_manifest(&file).await?;
        entries.retain(|entry| entry.status != Status::Deleted);
        entries.iter_mut().for_each(|entry| entry.status = Status::Existing);
        Ok(NewManifest { content: self.content, spec_id: self.partition_spec_id, fragments: self.fragments(), entries })
    }
}

/// The version for which Pilum wrote the manifest or the list with this name, if it is one.
pub(super) fn version_in(name: &str) -> Option<u64> {
    match Vec::from_iter(name.strip_suffix(".avro")?.split('-'))[..] {
        ["list", version, id] | ["manifest", version, _, _, id] if Uuid::try_parse(id).is_ok() => version.parse().ok(),
        _ => None,
    }
}

fn list_header(snapshot: &Snapshot) -> entries::Header {
    vec![
        ("snapshot-id", snapshot.snapshot_id.to_string()),
        ("parent-snapshot-id", snapshot.parent_snapshot_id.map_or("null".into(), |id| id.to_string())),
        ("sequence-number", snapshot.sequence_number.to_string()),
    ]
}

fn summary(operation: &str, manifests: &[Listed], snapshot_id: i64) -> BTreeMap<String, String> {
    let mut counts = HashMap::from([("total-equality-deletes".to_owned(), 0)]);
    for (content, files, rows, gone) in
        [(DATA, "data-files", "records", "deleted"), (DELETES, "delete-files", "position-deletes", "removed")]
    {
        let all = manifests.iter().filter(|manifest| manifest.content == content);
        let new = all.clone().filter(|manifest| manifest.added_snapshot_id == snapshot_id);
        let of_new = [
            (format!("added-{files}"), new.clone().map(|each| i64::from(each.added_files_count)).sum()),
            (format!("added-{rows}"), new.clone().map(|each| each.added_rows_count).sum()),
            (format!("{gone}-{files}"), new.clone().map(|each| i64::from(each.deleted_files_count)).sum()),
            (format!("{gone}-{rows}"), new.map(|each| each.deleted_rows_count).sum()),
        ];
        counts.extend(of_new.into_iter().filter(|(_, count)| *count > 0));
        counts.insert(format!("total-{files}"), all.clone().map(|each| i64::from(each.live_files())).sum());
        counts.insert(format!("total-{rows}"), all.map(|each| each.added_rows_count + each.existing_rows_count).sum());
    }
    let counts = counts.into_iter().map(|(key, count): (_, i64)| (key, count.to_string()));
    counts.chain([("operation".into(), operation.into())]).collect()
}
