//! Pieces of the column are inverted in parallel. Their postings then go through the external sort, which brings those
//! of one key together.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, LargeBinaryBuilder};
use futures::{StreamExt, TryStreamExt};
use pilum_core::sort::{Merge, common_prefix, sort};
use pilum_core::value::{Key, push_terminated};
use pilum_core::{Error, Result, pool};
use prost::Message;
use roaring::RoaringTreemap;

use crate::long_keys::bounded;
use crate::pieces::pieces;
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
        let rows = self.0.entry(key.map(|key| Key::from(&bounded(key)[..]))).or_default();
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

/// Writes the postings of the keys that `keys_of` finds in `values`, by any version of `unicode` that it names.
pub(crate) async fn build(
    values: Values,
    keys_of: fn(&dyn Array, &mut Gatherer) -> Result<()>,
    unicode: String,
    out: SegmentWriter,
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
    let records =
        values.map_ok(|array| pieces(array, GROWTH)).try_flatten().map_ok(invert).try_buffered(pool::threads());
    let (mut sorted, _) = sort(records.boxed()).await?;
    let mut writer = PostingsWriter::new(out, unicode);
    while let Some((key, rows)) = next_posting(&mut sorted)? {
        writer.push(key, rows).await?;
    }
    writer.finish().await
}

/// Takes postings in key order.
pub(super) struct PostingsWriter {
    out: SegmentWriter,
    footer: PostingsFooter,
    page: PostingsPage,
    page_bytes: usize,
    /// The last key of the page before.
    last_key: Vec<u8>,
}

impl PostingsWriter {
    pub fn new(out: SegmentWriter, unicode: String) -> Self {
        let footer = PostingsFooter { unicode, bounded_keys: true, ..PostingsFooter::default() };
        Self { out, footer, page: PostingsPage::default(), page_bytes: 0, last_key: Vec::new() }
    }

    /// Adds the rows of a key, or with none those that are null.
    pub async fn push(&mut self, key: Option<Vec<u8>>, rows: RoaringTreemap) -> Result<()> {
        let count = rows.len();
        match key {
            _ if count == 0 => {}
            None => {
                self.footer.null_count = count;
                self.footer.nulls = Some(self.out.write_page(serialize(rows)?).await?);
            }
            Some(key) => {
                let posting = Posting { key, count, rows: serialize(rows)? };
                if self.page_bytes + posting.encoded_len() > PAGE_BYTES {
                    self.end_page().await?;
                }
                self.page_bytes += posting.encoded_len();
                self.page.postings.push(posting);
            }
        }
        Ok(())
    }

    async fn end_page(&mut self) -> Result<()> {
        let mut page = std::mem::take(&mut self.page);
        let Some(first) = page.postings.first() else { return Ok(()) };
        self.footer.pages.push(PostingsPlace {
            start: first.key.iter().take(common_prefix(&self.last_key, &first.key) + 1).copied().collect(),
            count: page.postings.iter().map(|posting| posting.count).sum(),
            place: Some(self.out.write_page(page.encode_to_vec()).await?),
        });
        self.last_key = page.postings.pop().unwrap_or_default().key;
        self.page_bytes = 0;
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Written> {
        self.end_page().await?;
        self.out.finish(self.footer).await
    }
}

/// Joins the records of the next key, which is `None` for the nulls.
fn next_posting(sorted: &mut Merge) -> Result<Option<(Option<Vec<u8>>, RoaringTreemap)>> {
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
    Ok(Some(((head[0] == PRESENT).then_some(key), rows)))
}
