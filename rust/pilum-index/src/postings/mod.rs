//! Postings: a sorted list of keys, each with a bitmap of its rows. `BITMAP`, `LABEL_LIST` and `NGRAM` are postings
//! that differ in which keys a value has.

mod build;
mod merge;

use std::sync::Arc;

use bytes::Bytes;
use pilum_core::cache::Cached;
use pilum_core::value::{KeySet, Verdict};
use pilum_core::{Result, RowRanges};
use prost::Message;
use roaring::RoaringTreemap;

pub(crate) use self::build::{Gatherer, build};
pub(crate) use self::merge::merge;
use crate::Search;
use crate::long_keys::StoredKeys;
use crate::proto::{Posting, PostingsFooter, PostingsPage};
use crate::rows::{Nulls, Rows};
use crate::segment::{PAGES_AT_ONCE, Page};

/// The time to find one range of keys.
pub(crate) const RANGE_NS: f64 = 2_000.0;
/// The time to take one row out of a bitmap.
const ROW_NS: f64 = 4.0;
/// The time to open one bitmap.
const BITMAP_NS: f64 = 150.0;

/// The postings of one segment.
pub(crate) struct Postings<'a> {
    search: Search<'a>,
    pub footer: Arc<PostingsFooter>,
}

impl<'a> Postings<'a> {
    pub async fn open(search: Search<'a>) -> Result<Self> {
        Ok(Self { search, footer: search.segment.footer(search.counters).await? })
    }

    pub fn stored_keys(&self, keys: &KeySet) -> StoredKeys {
        StoredKeys::new(keys, self.footer.bounded_keys)
    }

    /// The sum of the counts of `keys`. Only the pages at the ends of its ranges are read.
    pub async fn count(&self, keys: &KeySet) -> Result<u64> {
        let pages = &self.footer.pages;
        let whole = |&page: &usize| {
            pages.get(page + 1).is_some_and(|next| keys.covers(&pages[page].start, &next.start) == Verdict::All)
        };
        let (whole, partial): (Vec<_>, Vec<_>) = self.pages_of(keys).into_iter().partition(whole);
        let mut count = whole.into_iter().map(|page| pages[page].count).fold(0, u64::saturating_add);
        self.visit(&partial, keys, |posting| {
            count = count.saturating_add(posting.count);
            true
        })
        .await?;
        Ok(count.min(self.search.segment.rows()))
    }

    /// The time that finding the `rows` rows of `keys` takes.
    pub fn search_ns(&self, keys: &KeySet, rows: u64) -> f64 {
        // A page of a rare key holds hundreds of others, and a range needs each of their bitmaps.
        let bitmaps = if keys.is_points() { keys.ranges().len() } else { self.pages_of(keys).len() * 200 };
        rows as f64 * ROW_NS + rows.min(bitmaps as u64) as f64 * BITMAP_NS
    }

    /// The rows that have any of `keys`.
    pub async fn rows(&self, keys: &KeySet) -> Result<RowRanges> {
        let mut rows = Rows::new(self.count(keys).await?, self.search.segment.rows());
        let add = |posting: &Posting| bitmap(posting).is_some_and(|found| rows.add_all(found.iter()));
        self.visit(&self.pages_of(keys), keys, add).await?;
        Ok(rows.finish())
    }

    /// The rows that have a key in every one of `sets`.
    pub async fn rows_in_all(&self, sets: &[KeySet]) -> Result<RowRanges> {
        let mut common: Option<RoaringTreemap> = None;
        for keys in sets {
            let mut any = RoaringTreemap::new();
            self.visit(&self.pages_of(keys), keys, |posting| bitmap(posting).map(|found| any |= found).is_some())
                .await?;
            common = Some(common.map_or_else(|| any.clone(), |common| common & &any));
        }
        let common = common.unwrap_or_default();
        let mut rows = Rows::new(common.len(), self.search.segment.rows());
        if rows.add_all(common.iter()) { Ok(rows.finish()) } else { Err(self.search.segment.damaged()) }
    }

    pub async fn null_rows(&self) -> Result<RowRanges> {
        let Search { segment, counters, .. } = self.search;
        let pages = segment.pages::<Nulls>(self.footer.nulls.map(|place| place.range()).as_slice(), counters).await?;
        Ok(pages.first().map(|nulls| nulls.0.clone()).unwrap_or_default())
    }

    /// The numbers of the pages that may hold any of `keys`, in order.
    fn pages_of(&self, keys: &KeySet) -> Vec<usize> {
        let pages = &self.footer.pages;
        let mut found = Vec::new();
        for range in keys.ranges() {
            let first = pages.partition_point(|page| page.start[..] <= range.start[..]).saturating_sub(1);
            let end = pages.partition_point(|page| range.end.as_ref().is_none_or(|end| page.start[..] < end[..]));
            found.extend(first.max(found.last().map_or(0, |last| last + 1))..end);
        }
        found
    }

    /// Calls `visit`, which says whether a posting is sound, with each posting of `keys` in these pages.
    async fn visit(&self, pages: &[usize], keys: &KeySet, mut visit: impl FnMut(&Posting) -> bool) -> Result<()> {
        let Search { segment, counters, .. } = self.search;
        // A page can be as large as a bitmap of the whole segment.
        for pages in pages.chunks(PAGES_AT_ONCE / 32) {
            let places = pages.iter().map(|&page| self.footer.pages[page].place.unwrap_or_default().range());
            for page in segment.pages::<PostingsPage>(&Vec::from_iter(places), counters).await? {
                let wanted = match keys.ranges() {
                    [only] => {
                        let first = page.postings.partition_point(|each| each.key[..] < only.start[..]);
                        let rest = &page.postings[first..];
                        &rest[..rest.partition_point(|each| keys.contains(&each.key))]
                    }
                    _ => &page.postings[..],
                };
                if !wanted.iter().filter(|posting| keys.contains(&posting.key)).all(&mut visit) {
                    return Err(segment.damaged());
                }
            }
        }
        Ok(())
    }
}

fn bitmap(posting: &Posting) -> Option<RoaringTreemap> {
    RoaringTreemap::deserialize_from(&posting.rows[..]).ok()
}

impl Page for PostingsFooter {
    fn decode(bytes: Bytes) -> Option<Self> {
        <Self as Message>::decode(bytes).ok()
    }
}

impl Page for PostingsPage {
    fn decode(bytes: Bytes) -> Option<Self> {
        <Self as Message>::decode(bytes).ok()
    }
}

impl Cached for PostingsFooter {
    fn weight(&self) -> usize {
        self.encoded_len() + size_of_val(&self.pages[..])
    }
}

impl Cached for PostingsPage {
    fn weight(&self) -> usize {
        self.encoded_len() + size_of_val(&self.postings[..])
    }
}
