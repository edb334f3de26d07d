//! Deleted rows, stored as a roaring bitmap of offsets in their fragment.

use pilum_core::cache::{self, Cached};
use pilum_core::store::{Counters, FileKind};
use pilum_core::{Error, Result, RowRanges, checksum};
use roaring::RoaringBitmap;
use uuid::Uuid;

use crate::{Deletions, Fragment, StoredFile, Table};

struct LiveRows(RowRanges);

impl Cached for LiveRows {
    fn weight(&self) -> usize {
        self.0.heap_bytes()
    }
}

impl Table {
    /// The offsets of the rows of `fragment` that are not deleted.
    pub async fn live_rows(&self, uuid: Uuid, fragment: &Fragment, counters: &Counters) -> Result<RowRanges> {
        let all = RowRanges::from(0..fragment.rows);
        let Some(deletions) = &fragment.deletions else { return Ok(all) };
        let file = self.stored_file(uuid, &deletions.file, FileKind::Data);
        let load = || async {
            let bytes = checksum::unseal(file.read(0..file.size(), counters).await?, &file)?;
            let bitmap = RoaringBitmap::deserialize_from(&bytes[..]).map_err(|cause| Error::damaged(&file, cause))?;
            let mut offsets = bitmap.iter();
            let runs = std::iter::from_fn(|| offsets.next_range());
            let live = &all - &runs.map(|run| u64::from(*run.start())..u64::from(*run.end()) + 1).collect();
            if live.row_count() != fragment.live_rows() {
                return Err(Error::damaged(&file, "it does not hold as many rows as the manifest says"));
            }
            Ok(LiveRows(live))
        };
        Ok(cache::get_or_load(file.id(), [0, 0], load).await?.0.clone())
    }

    /// Stores the offsets of a fragment's deleted rows at a new `path`.
    pub async fn write_deletions(&self, path: String, deleted: &RowRanges) -> Result<Deletions> {
        let mut bitmap = RoaringBitmap::new();
        deleted.iter().for_each(|run| _ = bitmap.insert_range(run.start as u32..=(run.end - 1) as u32));
        bitmap.optimize();
        let mut bytes = Vec::new();
        bitmap.serialize_into(&mut bytes).map_err(|cause| Error::storage(&path, cause))?;
        let bytes = checksum::seal(bytes);
        let file = StoredFile { size: bytes.len() as u64, path };
        self.root().join(&file.path).put(bytes).await?;
        Ok(Deletions { file, rows: bitmap.len() })
    }
}
