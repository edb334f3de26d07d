//! Deleted rows, as roaring bitmaps of offsets in their fragment.
//!
//! The last few are in the fragment's own entry. When those outgrow it they become a layer, which takes in the layers
//! that are not much larger. So a small delete writes little, and a fragment has few layers.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use pilum_core::cache::{self, Cached};
use pilum_core::store::{Counters, FileKind};
use pilum_core::{Error, Result, RowRanges};
use roaring::RoaringBitmap;

use crate::{DatasetFiles, Fragment, StoredFile, TableFormat};

/// The most bytes of deleted rows in a fragment's entry.
const RECENT_BYTES: usize = 512;
/// Each layer has more than this many times the rows of the next.
const TIER: u64 = 4;

/// The deleted rows of a fragment.
#[derive(Debug, Clone, Default, Eq)]
pub struct Deletions {
    /// The largest first. The layers before a layer never change, so the last one identifies them all in the cache.
    pub(crate) layers: Vec<Layer>,
    pub(crate) recent: RowRanges,
    /// For the formats that the dataset is published as.
    pub(crate) copies: BTreeMap<TableFormat, DeletionCopy>,
}

/// The copies hold the same rows, so they are not compared.
impl PartialEq for Deletions {
    fn eq(&self, other: &Self) -> bool {
        self.layers == other.layers && self.recent == other.recent
    }
}

/// All the deleted rows of a fragment, in the form that a table format reads.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct DeletionCopy {
    /// The file that holds them.
    pub file: StoredFile,
    /// The digest of the data file's path, if it names that.
    pub target_digest: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Layer {
    pub file: StoredFile,
    pub rows: u64,
}

/// Some rows of one fragment that are to be deleted.
#[derive(Debug, Clone)]
pub struct Deletion {
    /// Their offsets.
    pub(crate) rows: RowRanges,
    /// The fragment's deletions with them.
    pub result: Deletions,
}

impl Deletion {
    /// The deletion of `rows` of `fragment`, which are live, for a snapshot that is never stored.
    pub fn in_memory(fragment: &Fragment, rows: RowRanges) -> Self {
        let Deletions { layers, recent, .. } = &fragment.deletions;
        Self { result: Deletions::new(layers.clone(), recent | &rows), rows }
    }
}

struct LiveRows(RowRanges);

impl Cached for LiveRows {
    fn weight(&self) -> usize {
        self.0.heap_bytes()
    }
}

impl Deletions {
    pub(crate) fn new(layers: Vec<Layer>, recent: RowRanges) -> Self {
        Self { layers, recent, copies: BTreeMap::new() }
    }

    /// How many they are.
    pub fn rows(&self) -> u64 {
        self.layers.iter().map(|layer| layer.rows).sum::<u64>() + self.recent.row_count()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.layers.is_empty() && self.recent.is_empty()
    }

    /// The files that hold them.
    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        self.layers.iter().map(|layer| &layer.file)
    }

    /// Their copy for `format`, if they have one.
    pub fn copy(&self, format: TableFormat) -> Option<&DeletionCopy> {
        self.copies.get(&format)
    }

    /// The files of their copies.
    pub fn copy_files(&self) -> impl Iterator<Item = &StoredFile> {
        self.copies.values().map(|copy| &copy.file)
    }

    /// Gives them another copy for `format`, or none.
    pub fn set_copy(&mut self, format: TableFormat, copy: Option<DeletionCopy>) {
        self.copies.remove(&format);
        self.copies.extend(copy.map(|copy| (format, copy)));
    }
}

impl DatasetFiles {
    /// The offsets of the rows of `fragment` that are not deleted.
    pub async fn live_rows(&self, fragment: &Fragment, counters: &Counters) -> Result<RowRanges> {
        let Deletions { layers, recent, .. } = &fragment.deletions;
        let all = RowRanges::from(0..fragment.rows);
        let Some(top) = layers.last() else { return Ok(&all - recent) };

        let file = self.stored_file(&top.file, FileKind::Data);
        let less_layers = || async { Ok(LiveRows(&all - &self.read_layers(layers, counters).await?)) };
        let less_recent = || async {
            let live = &cache::get_or_load(file.id(), [0, 0], less_layers).await?.0 - recent;
            if live.row_count() != fragment.live_rows() {
                return Err(Error::damaged(&file, "it does not hold as many rows as the manifest says"));
            }
            Ok(LiveRows(live))
        };
        Ok(cache::get_or_load(file.id(), cache::digest(recent.iter()), less_recent).await?.0.clone())
    }

    async fn read_layers(&self, layers: &[Layer], counters: &Counters) -> Result<RowRanges> {
        let blocks = try_join_all(layers.iter().map(|layer| self.read_block(&layer.file, counters))).await?;
        let mut rows = RowRanges::EMPTY;
        for (layer, block) in layers.iter().zip(blocks) {
            let damaged = |cause| Error::damaged(self.root.join(&layer.file.path), cause);
            rows = &rows | &decode_rows(&block).map_err(damaged)?;
        }
        Ok(rows)
    }

    /// Stores what is needed to delete `rows` of `fragment`, which are live. `new_path` names any file for that.
    pub async fn prepare_deletion(
        &self,
        fragment: &Fragment,
        rows: RowRanges,
        new_path: impl FnOnce() -> String,
    ) -> Result<Deletion> {
        let mut layers = fragment.deletions.layers.clone();
        let recent = &fragment.deletions.recent | &rows;
        if encode_rows(&recent)?.len() <= RECENT_BYTES {
            return Ok(Deletion { rows, result: Deletions::new(layers, recent) });
        }

        let mut count = recent.row_count();
        let mut folded = Vec::new();
        while let Some(layer) = layers.pop_if(|layer| layer.rows <= TIER * count) {
            count += layer.rows;
            folded.push(layer);
        }
        let all = &self.read_layers(&folded, &Counters::default()).await? | &recent;
        let file = self.write_block(new_path(), encode_rows(&all)?).await?;
        layers.push(Layer { file, rows: all.row_count() });
        Ok(Deletion { rows, result: Deletions::new(layers, RowRanges::EMPTY) })
    }
}

pub(crate) fn encode_rows(rows: &RowRanges) -> Result<Vec<u8>> {
    let mut bitmap = RoaringBitmap::new();
    rows.iter().for_each(|run| _ = bitmap.insert_range(run.start as u32..=(run.end - 1) as u32));
    bitmap.optimize();
    let mut bytes = Vec::new();
    bitmap.serialize_into(&mut bytes).map_err(|cause| Error::storage("a bitmap of rows", cause))?;
    Ok(bytes)
}

pub(crate) fn decode_rows(bytes: &[u8]) -> std::io::Result<RowRanges> {
    let bitmap = RoaringBitmap::deserialize_from(bytes)?;
    let mut offsets = bitmap.iter();
    let runs = std::iter::from_fn(|| offsets.next_range());
    Ok(runs.map(|run| u64::from(*run.start())..u64::from(*run.end()) + 1).collect())
}
