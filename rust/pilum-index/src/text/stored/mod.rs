//! A stored segment: the [`lengths`] of its rows, the [`postings`] of its terms, and the [`dictionary`] of those.

mod build;
mod cursor;
mod dictionary;
mod lengths;
mod merge;
mod packing;
mod postings;
mod writer;

use std::sync::Arc;

use bytes::Bytes;
use pilum_core::Result;
use pilum_core::cache::Cached;
use pilum_core::store::Counters;
use prost::Message;

pub(super) use self::build::build;
pub(super) use self::cursor::{Cursor, END, next_in_all};
use self::dictionary::{DictionaryPage, Entry, Postings};
pub(super) use self::lengths::Lengths;
pub(super) use self::merge::merge;
pub(super) use self::packing::{put_varint, take_varint};
use self::postings::Chunk;
pub(super) use self::postings::{Encoder, PostingList};
use super::analysis::{Analyzer, Settings};
use super::bm25::Totals;
use crate::SegmentReader;
use crate::proto::{Place, TextFooter};
use crate::segment::{Page, Raw};

/// A segment whose footer has been read.
pub(super) struct Segment<'a> {
    reader: &'a SegmentReader,
    counters: &'a Counters,
    footer: Arc<Footer>,
}

struct Footer {
    stored: TextFooter,
    analyzer: Analyzer,
}

impl<'a> Segment<'a> {
    pub async fn open(reader: &'a SegmentReader, counters: &'a Counters) -> Result<Self> {
        Ok(Self { reader, counters, footer: reader.footer(counters).await? })
    }

    pub fn analyzer(&self) -> &Analyzer {
        &self.footer.analyzer
    }

    pub fn totals(&self) -> Totals {
        Totals { documents: self.footer.stored.documents, terms: self.footer.stored.terms }
    }

    pub async fn lengths(&self) -> Result<Lengths> {
        let places = Vec::from_iter(self.footer.stored.lengths.iter().map(Place::range));
        let pages = self.reader.pages::<Raw>(&places, self.counters).await?;
        Ok(Lengths::new(pages.iter().map(|page| page.0.clone()).collect()))
    }

    /// The number of the dictionary's page that would have `term`.
    fn page_of(&self, term: &str) -> usize {
        self.footer.stored.dictionary.partition_point(|page| page.start[..] <= *term.as_bytes()).saturating_sub(1)
    }

    async fn dictionary_pages(&self, first: usize, most: usize) -> Result<Vec<Arc<DictionaryPage>>> {
        let pages = self.footer.stored.dictionary.iter().skip(first).take(most);
        let places = Vec::from_iter(pages.map(|page| page.place.unwrap_or_default().range()));
        self.reader.pages(&places, self.counters).await
    }

    pub async fn entry(&self, term: &str) -> Result<Option<Entry>> {
        let pages = self.dictionary_pages(self.page_of(term), 1).await?;
        let found = pages.first().and_then(|page| Some(page.entry(page.find(term.as_bytes())?)));
        found.map(|entry| entry.ok_or_else(|| self.reader.damaged())).transpose()
    }

    /// The postings of `term`, if it has any.
    pub async fn list(&self, term: &str, with_positions: bool) -> Result<Option<PostingList>> {
        let chunks = match self.entry(term).await?.map(|entry| entry.postings) {
            None => return Ok(None),
            Some(Postings::Inline(chunk)) => vec![chunk],
            Some(Postings::Placed(chunks)) if with_positions => {
                let places = Vec::from_iter(chunks.into_iter().flat_map(|chunk| [chunk.rows, chunk.positions]));
                let pages = self.reader.pages::<Raw>(&places, self.counters).await?;
                pages.chunks(2).map(|pair| Chunk { rows: pair[0].0.clone(), positions: pair[1].0.clone() }).collect()
            }
            Some(Postings::Placed(chunks)) => {
                let places = Vec::from_iter(chunks.into_iter().map(|chunk| chunk.rows));
                let pages = self.reader.pages::<Raw>(&places, self.counters).await?;
                pages.iter().map(|page| Chunk { rows: page.0.clone(), positions: Bytes::new() }).collect()
            }
        };
        PostingList::new(chunks).map(Some).ok_or_else(|| self.reader.damaged())
    }

    /// The `wanted` terms, each with how many rows have it. All of those must start with `prefix`.
    pub async fn terms(&self, prefix: &str, wanted: impl Fn(&[u8]) -> bool) -> Result<Vec<(String, u64)>> {
        const PAGES_AT_ONCE: usize = 64;
        let first = self.page_of(prefix);
        let later = self.footer.stored.dictionary.iter().skip(first + 1);
        let end = first + 1 + later.take_while(|page| page.start.starts_with(prefix.as_bytes())).count();

        let mut found = Vec::new();
        for start in (first..end).step_by(PAGES_AT_ONCE) {
            self.counters.budget().admit(0)?;
            for page in self.dictionary_pages(start, PAGES_AT_ONCE.min(end - start)).await? {
                for number in (0..page.len()).filter(|&number| wanted(page.term(number))) {
                    let entry = page.entry(number).ok_or_else(|| self.reader.damaged())?;
                    found.push((String::from_utf8_lossy(page.term(number)).into_owned(), entry.rows));
                }
            }
        }
        Ok(found)
    }
}

impl Page for Footer {
    fn decode(bytes: Bytes) -> Option<Self> {
        let stored = TextFooter::decode(bytes).ok()?;
        let parameters = stored.settings.iter().map(|each| (each.name.clone(), each.value.clone())).collect();
        Some(Self { analyzer: Analyzer::new(Settings::of(&parameters).ok()?), stored })
    }
}

impl Cached for Footer {
    fn weight(&self) -> usize {
        const STOP_WORDS: usize = 8 << 10;
        3 * self.stored.encoded_len() + STOP_WORDS
    }
}
