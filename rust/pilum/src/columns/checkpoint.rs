//! A folder with the results that a function has given so far, each an Arrow IPC stream with a checksum.

use std::collections::BTreeSet;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::{StreamExt, TryStreamExt};
use pilum_core::store::Location;
use pilum_core::{Error, Result, checksum};
use pilum_table::FragmentId;

const SUFFIX: &str = ".checkpoint";
const REMOVALS_AT_ONCE: usize = 16;

pub(super) struct Checkpoint {
    folder: Location,
    pieces: BTreeSet<Piece>,
}

/// Names the result for the live rows of a fragment from `start` up to `end`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Piece {
    pub fragment: FragmentId,
    pub start: u64,
    pub end: u64,
    /// A hash of exactly which rows those were, and of where their values came from.
    pub digest: u64,
}

impl Piece {
    fn file_name(self) -> String {
        let Self { fragment, start, end, digest } = self;
        format!("{fragment}-{start}-{end}-{digest}{SUFFIX}")
    }

    fn named(file_name: &str) -> Option<Self> {
        let numbers: Vec<u64> =
            file_name.strip_suffix(SUFFIX)?.split('-').map(|text| text.parse().ok()).collect::<Option<_>>()?;
        let &[fragment, start, end, digest] = &numbers[..] else { return None };
        Some(Self { fragment: fragment.try_into().ok()?, start, end, digest })
    }
}

impl Checkpoint {
    /// The folder need not exist.
    pub async fn open(folder: Location) -> Result<Self> {
        let pieces = folder.list().await?.iter().filter_map(|entry| Piece::named(entry.name())).collect();
        Ok(Self { folder, pieces })
    }

    /// Those of one fragment, in order.
    pub fn pieces_of(&self, fragment: FragmentId) -> impl Iterator<Item = &Piece> {
        let first = Piece { fragment, start: 0, end: 0, digest: 0 };
        self.pieces.range(first..).take_while(move |piece| piece.fragment == fragment)
    }

    pub async fn read(&self, piece: Piece) -> Result<RecordBatch> {
        let file = self.folder.join(&piece.file_name());
        let damaged = || Error::damaged(&file, "it holds no result; remove it, and add the columns again");
        let bytes = checksum::unseal(file.get().await?.ok_or_else(damaged)?, &file)?;
        StreamReader::try_new(&bytes[..], None).ok().and_then(|mut batches| batches.next()?.ok()).ok_or_else(damaged)
    }

    pub async fn write(&mut self, piece: Piece, result: &RecordBatch) -> Result<()> {
        let mut writer = StreamWriter::try_new(Vec::new(), result.schema_ref())?;
        writer.write(result)?;
        self.folder.join(&piece.file_name()).put(checksum::seal(writer.into_inner()?)).await?;
        self.pieces.insert(piece);
        Ok(())
    }

    /// Removes its results, and the folder unless that has other files.
    pub async fn remove(self) -> Result<()> {
        let files = Vec::from_iter(self.pieces.iter().map(|piece| self.folder.join(&piece.file_name())));
        let removals = futures::stream::iter(files).map(|file| async move { file.delete().await });
        removals.buffer_unordered(REMOVALS_AT_ONCE).try_collect::<()>().await?;
        self.folder.remove_if_empty();
        Ok(())
    }
}
