//! Tells which of a commit's old and new rows are one row, by sorting both together.

use std::sync::Arc;

use arrow::array::{LargeBinaryBuilder, RecordBatch};
use arrow::datatypes::FieldRef;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use pilum_core::Result;
use pilum_core::sort::{BatchSorter, RowCodec, Sorted};
use pilum_core::value::row_keys;

use crate::BatchStream;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

#[derive(Clone, Copy)]
pub(super) enum ChangeType {
    Insert,
    Delete,
    UpdatePreimage,
    UpdatePostimage,
}

impl ChangeType {
    pub fn name(self) -> &'static str {
        match self {
            Self::Insert => "insert",
            Self::Delete => "delete",
            Self::UpdatePreimage => "update_preimage",
            Self::UpdatePostimage => "update_postimage",
        }
    }
}

/// Some rows, with the type of each.
pub(super) struct Changed {
    pub rows: RecordBatch,
    pub types: Vec<ChangeType>,
}

/// The `old` rows as deletes, and then the `new` as inserts.
pub(super) fn unpaired(old: BatchStream, new: BatchStream) -> BoxStream<'static, Result<Changed>> {
    let all = |kind| move |rows: RecordBatch| Changed { types: vec![kind; rows.num_rows()], rows };
    old.map_ok(all(ChangeType::Delete)).chain(new.map_ok(all(ChangeType::Insert))).boxed()
}

/// Pairs old and new rows, and returns them in key order. The key is the first `key_len` of `fields`, or the whole row
/// if `key_len` is 0.
///
/// An old and a new row with the same key are an update. With `drop_equal`, two with equal values are left out.
pub(super) async fn paired(
    mut old: BatchStream,
    mut new: BatchStream,
    fields: &[FieldRef],
    key_len: usize,
    drop_equal: bool,
) -> Result<BoxStream<'static, Result<Changed>>> {
    let codec = Arc::new(RowCodec::new(fields)?);
    let whole_rows = codec.clone();
    let split = move |batch: RecordBatch| {
        let keys = match key_len {
            0 => whole_rows.encode(batch.columns(), batch.num_rows())?,
            _ => row_keys(&batch.columns()[..key_len])?,
        };
        Ok((keys, batch.columns().to_vec()))
    };

    let mut sorter = BatchSorter::new(codec.clone(), split);
    while let Some(batch) = old.try_next().await? {
        sorter.push(batch).await?;
    }
    let old_rows = sorter.rows();
    while let Some(batch) = new.try_next().await? {
        sorter.push(batch).await?;
    }

    let mut pairing = Pairing { sorted: sorter.finish().await?, old_rows, drop_equal, codec, pending: Vec::new() };
    Ok(futures::stream::iter(std::iter::from_fn(move || pairing.next_batch().transpose())).boxed())
}

struct Pairing {
    /// Among rows with the same key, the old ones come first, since they are numbered below `old_rows`.
    sorted: Sorted,
    old_rows: u64,
    drop_equal: bool,
    codec: Arc<RowCodec>,
    /// The rows of the current key that have not been returned yet. It is a stack, so the next are at the end.
    pending: Vec<Repeated>,
}

/// Rows with the same values.
struct Repeated {
    values: Vec<u8>,
    kind: ChangeType,
    count: u64,
}

impl Pairing {
    fn next_batch(&mut self) -> Result<Option<Changed>> {
        let mut rows = LargeBinaryBuilder::new();
        let mut types = Vec::new();

        // The two images of an update stay in one batch.
        let is_whole = |types: &[ChangeType]| !matches!(types.last(), Some(ChangeType::UpdatePreimage));
        while !is_whole(&types) || types.len() < BATCH_ROWS && rows.values_slice().len() < BATCH_BYTES {
            match self.pending.last_mut() {
                Some(Repeated { count: 0, .. }) => _ = self.pending.pop(),
                Some(repeated) => {
                    rows.append_value(&repeated.values);
                    types.push(repeated.kind);
                    repeated.count -= 1;
                }
                None if self.sorted.peek().is_some() => self.pair_next_key()?,
                None => break,
            }
        }

        if types.is_empty() {
            return Ok(None);
        }
        let rows = self.codec.decode(&rows.finish())?;
        Ok(Some(Changed { rows, types }))
    }

    /// Moves the rows of the next key to `pending`. One side has several rows with a key only if the key is the whole
    /// row, so those rows are equal and a count can stand for them.
    fn pair_next_key(&mut self) -> Result<()> {
        let key = self.sorted.peek().map(|record| record.key.to_vec()).unwrap_or_default();
        let mut old = self.take_side(&key, ChangeType::Delete)?;
        let mut new = self.take_side(&key, ChangeType::Insert)?;
        let paired = old.count.min(new.count);
        if self.drop_equal && old.values == new.values {
            old.count -= paired;
            new.count -= paired;
        } else if paired > 0 {
            old.kind = ChangeType::UpdatePreimage;
            new.kind = ChangeType::UpdatePostimage;
        }
        self.pending.extend([new, old]);
        Ok(())
    }

    /// Takes the old rows with `key` if `kind` is a delete, and otherwise the new ones.
    fn take_side(&mut self, key: &[u8], kind: ChangeType) -> Result<Repeated> {
        let mut side = Repeated { values: Vec::new(), kind, count: 0 };
        let wants_old = matches!(kind, ChangeType::Delete);
        while let Some(record) =
            self.sorted.peek().filter(|next| next.key == key && (next.number < self.old_rows) == wants_old)
        {
            if side.count == 0 {
                side.values = record.values.into();
            }
            side.count += 1;
            self.sorted.advance()?;
        }
        Ok(side)
    }
}
