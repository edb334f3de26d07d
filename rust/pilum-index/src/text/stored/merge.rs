//! Merges segments by reading the pages of each in order.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use bytes::Bytes;
use pilum_core::Result;
use pilum_core::store::Counters;

use super::dictionary::{DictionaryPage, Postings};
use super::lengths::PAGE_ROWS;
use super::postings::Chunk;
use super::writer::{LengthsWriter, TermsWriter};
use super::{Cursor, END, Lengths, PostingList, Segment};
use crate::proto::{Place, TextFooter};
use crate::segment::{Page, PageStream};
use crate::{MergeInput, SegmentWriter, Written};

/// The segments must be of one index. With none, it gives `None`.
pub(in crate::text) async fn merge(inputs: Vec<MergeInput>, out: SegmentWriter) -> Result<Option<Written>> {
    let counters = Counters::default();
    let mut footers = Vec::new();
    for input in &inputs {
        footers.push(Segment::open(&input.segment, &counters).await?.footer);
    }
    let Some(first) = footers.first() else { return Ok(None) };

    let mut lengths = LengthsWriter::new(out, first.analyzer.settings());
    for (input, footer) in inputs.iter().zip(&footers) {
        copy_lengths(input, &footer.stored, &mut lengths).await?;
    }

    let mut writer = lengths.finish().await?;
    let mut readers =
        Vec::from_iter(inputs.iter().zip(&footers).map(|(input, footer)| Terms::new(input, &footer.stored)));
    let mut heap = BinaryHeap::new();
    for (number, terms) in readers.iter_mut().enumerate() {
        heap.extend(terms.peek().await?.map(|term| Reverse((term, number))));
    }
    while let Some(Reverse((term, number))) = heap.pop() {
        readers[number].copy_postings(&mut writer).await?;
        heap.extend(readers[number].peek().await?.map(|next| Reverse((next, number))));
        if heap.peek().is_none_or(|Reverse((next, _))| *next != term) {
            writer.end_term(&term).await?;
        }
    }
    writer.finish().await.map(Some)
}

async fn copy_lengths(input: &MergeInput, footer: &TextFooter, out: &mut LengthsWriter) -> Result<()> {
    let mut pages = PageStream::new(&input.segment, footer.lengths.iter().map(Place::range));
    for first in (0..input.segment.rows()).step_by(PAGE_ROWS) {
        let page = Lengths::new(vec![pages.next().await?.ok_or_else(|| input.segment.damaged())?]);
        let kept = (0..PAGE_ROWS as u32).filter(|&offset| input.moved(first + u64::from(offset)).is_some());
        out.extend(&Vec::from_iter(kept.map(|offset| page.get(offset)))).await?;
    }
    Ok(())
}

/// What is left of one segment's terms.
struct Terms<'a> {
    input: &'a MergeInput,
    dictionary: PageStream,
    /// The dictionary's current page, the number of the next term there, and the pages of its postings.
    page: Option<DictionaryPage>,
    next: usize,
    postings: PageStream,
}

impl<'a> Terms<'a> {
    fn new(input: &'a MergeInput, footer: &TextFooter) -> Self {
        let places = footer.dictionary.iter().map(|page| page.place.unwrap_or_default().range());
        let dictionary = PageStream::new(&input.segment, places);
        let postings = PageStream::new(&input.segment, []);
        Self { input, dictionary, page: None, next: 0, postings }
    }

    async fn peek(&mut self) -> Result<Option<Vec<u8>>> {
        let segment = &self.input.segment;
        while self.page.as_ref().is_none_or(|page| self.next == page.len()) {
            let Some(bytes) = self.dictionary.next().await? else { return Ok(None) };
            let page = DictionaryPage::decode(bytes).ok_or_else(|| segment.damaged())?;
            let mut places = Vec::new();
            for number in 0..page.len() {
                if let Postings::Placed(chunks) = page.entry(number).ok_or_else(|| segment.damaged())?.postings {
                    places.extend(chunks.into_iter().flat_map(|chunk| [chunk.rows, chunk.positions]));
                }
            }
            self.postings = PageStream::new(segment, places.into_iter().filter(|place| !place.is_empty()));
            self.page = Some(page);
            self.next = 0;
        }
        Ok(self.page.as_ref().map(|page| page.term(self.next).into()))
    }

    /// Passes the next term, and gives `out` those of its postings whose rows are kept.
    async fn copy_postings(&mut self, out: &mut TermsWriter) -> Result<()> {
        let entry = self.page.as_ref().and_then(|page| page.entry(self.next));
        self.next += 1;
        let places = match entry.ok_or_else(|| self.input.segment.damaged())?.postings {
            Postings::Inline(chunk) => return self.copy_chunk(chunk, out),
            Postings::Placed(places) => places,
        };
        for place in places {
            let rows = self.postings.next().await?.unwrap_or_default();
            let positions = if place.positions.is_empty() { None } else { self.postings.next().await? };
            self.copy_chunk(Chunk { rows, positions: positions.unwrap_or_default() }, out)?;
            out.flush().await?;
        }
        Ok(())
    }

    fn copy_chunk(&self, chunk: Chunk<Bytes>, out: &mut TermsWriter) -> Result<()> {
        let has_positions = !chunk.positions.is_empty();
        let list = PostingList::new(vec![chunk]).ok_or_else(|| self.input.segment.damaged())?;

        let mut cursor = Cursor::new(&list);
        let mut positions = Vec::new();
        let mut next = 0;
        while let row = cursor.seek(next)
            && row != END
        {
            if let Some(moved) = self.input.moved(row.into()) {
                if has_positions {
                    cursor.positions(&mut positions);
                }
                out.push(moved as u32, cursor.count(), &positions);
            }
            next = row + 1;
        }
        Ok(())
    }
}
