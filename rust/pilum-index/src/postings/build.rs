//! Pieces of the column are inverted in parallel. Their postings then go through the external sort, which brings those
//! of one key together.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, LargeBinaryBuilder};
use futures::{StreamExt, TryStreamExt, stream};
use pilum_core::size::unpacked_bytes;
use pilum_core::sort::{Merge, common_prefix, sort};
use pilum_core::value::{Key, push_terminated};
use pilum_core::{Error, Result, memory, pool};
use prost::Message;
use roaring::RoaringTreemap;

use crate::proto::{Posting, PostingsFooter, PostingsPage, PostingsPlace};
use crate::rows::serialize;
use crate::{SegmentWriter, Values, Written};

const PAGE_BYTES: usize = 8 << 10;
/// What inverting holds, at worst, for each byte of a piece.
const GROWTH: usize = 128;
/// A record of the sort is one of these, then the key, then the bitmap, and then the bitmap's length.
const NULL: u8 = 0;
const PRESENT: u8 = 1;

/// Takes in the keys of the rows of one piece, in row order.
#[derive(Default)]
pub(crate) struct Gatherer(HashMap<Option<Key>, Vec<u32>>);

impl Gatherer {
    pub fn add(&mut self, row: usize, key: Option<&[u8]>) {
        let rows = self.0.entry(key.map(Key::from)).or_default();
        if rows.last() != Some(&(row as u32)) {
            rows.push(row as u32);
        }
    }

    fn into_records(self, first_row: u64) -> Result<ArrayRef> {
        let (mut records, mut record) = (LargeBinaryBuilder::new(), Vec::new());
        for (key, rows) in self.0 {
            let rows = serialize(rows.into_iter().map(|row| first_row + u64::from(row)).collect())?;
            record.clear();
            record.push(if key.is_some() { PRESENT } else { NULL });
            push_terminated(&key.unwrap_or_default(), &mut record);
            record.extend(&rows);
            record.extend((rows.len() as u32).to_le_bytes());
            records.append_value(&record);
        }
        Ok(Arc::new(records.finish()))
    }
}

/// Writes the postings of the keys that `keys_of` finds in `values`.
pub(crate) async fn build(
    values: Values,
    keys_of: fn(&dyn Array, &mut Gatherer) -> Result<()>,
    mut footer: PostingsFooter,
    mut out: SegmentWriter,
) -> Result<Written> {
    let mut next_row = 0;
    let invert = move |piece: ArrayRef| {
        let first_row = next_row;
        next_row += piece.len() as u64;
        pool::spawn(async move {
            let mut gatherer = Gatherer::default();
            keys_of(&piece, &mut gatherer)?;
            gatherer.into_records(first_row)
        })
    };
    let records = values.map_ok(pieces).try_flatten().map_ok(invert).try_buffered(pool::threads());
    let (mut sorted, _) = sort(records.boxed()).await?;
    let (mut page, mut page_bytes, mut last_key) = (PostingsPage::default(), 0, Vec::new());
    loop {
        let next = match next_posting(&mut sorted)? {
            Some((NULL, nulls)) => {
                (footer.null_count, footer.nulls) = (nulls.count, Some(out.write_page(nulls.rows).await?));
                continue;
            }
            next => next.map(|(_, posting)| posting),
        };
        let full = next.as_ref().is_none_or(|next| page_bytes + next.encoded_len() > PAGE_BYTES);
        if let Some(first) = page.postings.first().filter(|_| full) {
            let start = first.key.iter().take(common_prefix(&last_key, &first.key) + 1).copied().collect();
            let count = page.postings.iter().map(|posting| posting.count).sum();
            footer.pages.push(PostingsPlace { place: Some(out.write_page(page.encode_to_vec()).await?), start, count });
            (last_key, page_bytes) = (page.postings.drain(..).next_back().unwrap_or_default().key, 0);
        }
        let Some(next) = next else { return out.finish(footer).await };
        page_bytes += next.encoded_len();
        page.postings.push(next);
    }
}

fn pieces(array: ArrayRef) -> impl futures::Stream<Item = Result<ArrayRef>> {
    let row_bytes = unpacked_bytes(&array) / array.len().max(1) + 1;
    let rows = (memory::limit() / (GROWTH * (pool::threads() + 1) * row_bytes)).max(1);
    stream::iter((0..array.len()).step_by(rows).map(move |start| Ok(array.slice(start, rows.min(array.len() - start)))))
}

/// Joins the records of the next key. Returns whether that is [`NULL`] too.
fn next_posting(sorted: &mut Merge) -> Result<Option<(u8, Posting)>> {
    fn split(record: &[u8]) -> (&[u8], &[u8]) {
        let (rest, len) = record.split_last_chunk().unwrap_or((&[], &[0; 4]));
        rest.split_at(rest.len() - u32::from_le_bytes(*len) as usize)
    }
    let Some(head) = sorted.peek().map(|(record, _)| split(record).0.to_vec()) else { return Ok(None) };
    let mut rows = RoaringTreemap::new();
    while let Some((_, bitmap)) = sorted.peek().map(|(record, _)| split(record)).filter(|(key, _)| *key == head) {
        rows |= RoaringTreemap::deserialize_unchecked_from(bitmap).map_err(Error::spill_failed)?;
        sorted.advance()?;
    }
    let key = (1..head.len() - 2).filter(|&at| at == 1 || head[at - 1] != 0).map(|at| head[at]).collect();
    Ok(Some((head[0], Posting { key, count: rows.len(), rows: serialize(rows)? })))
}
