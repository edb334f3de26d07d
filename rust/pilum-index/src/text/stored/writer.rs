//! Writes a segment: first the length of every row, and then the postings of each term in order.

use std::ops::Range;

use pilum_core::Result;
use pilum_core::sort::common_prefix;

use super::dictionary::{Entry, INLINE_BYTES, PAGE_BYTES, Postings};
use super::lengths::{CoarseLength, LengthsBuilder};
use super::postings::{Chunk, Encoder};
use crate::proto::{TextFooter, TextPlace, TextSetting};
use crate::text::analysis::Settings;
use crate::text::bm25::{self, Totals};
use crate::text::piece::check_rows;
use crate::{SegmentWriter, Written};

/// Takes the lengths of the rows.
pub(super) struct LengthsWriter {
    out: SegmentWriter,
    footer: TextFooter,
    page: LengthsBuilder,
    coarse: Vec<CoarseLength>,
    totals: Totals,
}

impl LengthsWriter {
    pub fn new(out: SegmentWriter, settings: &Settings) -> Self {
        let settings = settings.to_parameters().into_iter().map(|(name, value)| TextSetting { name, value }).collect();
        let footer = TextFooter { settings, ..TextFooter::default() };
        Self { out, footer, page: LengthsBuilder::default(), coarse: Vec::new(), totals: Totals::default() }
    }

    /// Adds the next rows. A length is `None` for a null.
    pub async fn extend(&mut self, lengths: &[Option<u32>]) -> Result<()> {
        check_rows((self.coarse.len() + lengths.len()) as u64)?;
        for &length in lengths {
            self.totals.add(length);
            self.coarse.push(CoarseLength::new(length.unwrap_or(0)));
            if let Some(page) = self.page.push(length) {
                self.footer.lengths.push(self.out.write_page(page).await?);
            }
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<TermsWriter> {
        if let Some(page) = self.page.finish() {
            self.footer.lengths.push(self.out.write_page(page).await?);
        }
        Ok(TermsWriter {
            out: self.out,
            footer: TextFooter { documents: self.totals.documents, terms: self.totals.terms, ..self.footer },
            lengths: self.coarse,
            mean_length: self.totals.mean_length(),
            encoder: Encoder::default(),
            rows: 0,
            chunks: Vec::new(),
            page: Vec::new(),
            page_start: Vec::new(),
            last_term: Vec::new(),
        })
    }
}

/// Takes the postings of the terms.
pub(super) struct TermsWriter {
    out: SegmentWriter,
    footer: TextFooter,
    lengths: Vec<CoarseLength>,
    mean_length: f64,
    /// Of the current term: its postings that are not written yet, how many it has, and the places of the others.
    encoder: Encoder,
    rows: u64,
    chunks: Vec<Chunk<Range<u64>>>,
    /// The dictionary's current page, and what the footer will have for its start.
    page: Vec<u8>,
    page_start: Vec<u8>,
    last_term: Vec<u8>,
}

impl TermsWriter {
    /// Adds a posting of the current term, whose row lies above those of the ones before.
    #[inline]
    pub fn push(&mut self, row: u32, count: u32, positions: &[u32]) {
        let saturation = bm25::saturation(count, self.lengths[row as usize].at_least(), self.mean_length);
        self.encoder.push(row, count, positions, saturation);
        self.rows += 1;
    }

    /// Writes the chunks that are full, so that a long list is not held whole.
    pub async fn flush(&mut self) -> Result<()> {
        let full = self.encoder.take_chunks();
        self.write_chunks(full).await
    }

    async fn write_chunks(&mut self, chunks: Vec<Chunk<Vec<u8>>>) -> Result<()> {
        for chunk in chunks {
            let rows = self.out.write_page(chunk.rows).await?.range();
            let positions = match chunk.positions {
                none if none.is_empty() => rows.end..rows.end,
                page => self.out.write_page(page).await?.range(),
            };
            self.chunks.push(Chunk { rows, positions });
        }
        Ok(())
    }

    /// Says which term the postings since the last call are of. A term with none is left out.
    pub async fn end_term(&mut self, term: &[u8]) -> Result<()> {
        self.encoder.end_term();
        let last = self.encoder.take_chunks();
        let postings = match &last[..] {
            _ if self.rows == 0 => return Ok(()),
            [only] if self.chunks.is_empty() && only.rows.len() + only.positions.len() <= INLINE_BYTES => {
                Postings::Inline(only.clone().map(Into::into))
            }
            _ => {
                self.write_chunks(last).await?;
                Postings::Placed(std::mem::take(&mut self.chunks))
            }
        };

        if self.page.is_empty() {
            self.page_start = term.iter().take(common_prefix(&self.last_term, term) + 1).copied().collect();
        }
        Entry { rows: std::mem::take(&mut self.rows), postings }.write(term, &mut self.page);
        if self.page.len() >= PAGE_BYTES {
            self.last_term = term.into();
            self.end_page().await?;
        }
        Ok(())
    }

    async fn end_page(&mut self) -> Result<()> {
        if !self.page.is_empty() {
            let place = Some(self.out.write_page(std::mem::take(&mut self.page)).await?);
            self.footer.dictionary.push(TextPlace { place, start: std::mem::take(&mut self.page_start) });
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Written> {
        self.end_page().await?;
        self.out.finish(self.footer).await
    }
}
