//! Pages: their headers, their compression, and the maps that say where they are.

mod codec;
mod header;
mod map;
mod walk;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

pub(crate) use self::header::{Header, Kind, bloom_filter_len};
pub(crate) use self::map::{PageMap, StoredMaps};
pub(crate) use self::walk::walk;
use crate::damage::{Damage, Decoded};

/// A page as it is stored.
#[derive(Clone)]
pub(crate) struct RawPage {
    pub header: Header,
    body: Bytes,
}

/// A data page, decompressed and cut into its parts.
pub(crate) struct DataPage {
    /// In the hybrid run-length encoding; empty if the column is not repeated.
    pub repetition: Bytes,
    /// In the hybrid run-length encoding; empty if the column cannot be null.
    pub definition: Bytes,
    pub values: Bytes,
}

impl RawPage {
    /// Takes the page at the front of `bytes` off it.
    pub fn take(bytes: &mut Bytes) -> Decoded<Self> {
        let header = Header::parse(bytes)?;
        if header.len + header.stored_size > bytes.len() {
            return Err(Damage::truncated());
        }
        let body = bytes.split_to(header.len + header.stored_size).split_off(header.len);
        if header.crc.is_some_and(|crc| crc != crc32fast::hash(&body)) {
            return Err(Damage::new("a page's checksum does not match"));
        }
        Ok(Self { header, body })
    }

    /// Adds the pages of one entry of a page map that hold values to `pages`.
    pub fn take_data_pages(mut bytes: Bytes, pages: &mut Vec<Self>) -> Decoded<()> {
        while !bytes.is_empty() {
            let page = Self::take(&mut bytes)?;
            if page.header.is_data() {
                pages.push(page);
            }
        }
        Ok(())
    }

    /// The body without compression. In a version 2 page, that is only the part after the levels.
    pub fn decompress(&self, chunk: &ColumnChunkMetaData) -> Decoded<Bytes> {
        let (levels, codec) = match self.header.kind {
            Kind::DataV2 { repetition_len, definition_len, compressed, .. } => (
                repetition_len + definition_len,
                if compressed { chunk.compression() } else { Compression::UNCOMPRESSED },
            ),
            _ => (0, chunk.compression()),
        };
        if levels > self.body.len() || levels > self.header.size {
            return Err(Damage::truncated());
        }
        codec::decompress(codec, self.body.slice(levels..), self.header.size - levels)
    }

    /// The parts of a data page, or `None` if its levels are in the deprecated bit-packed encoding.
    pub fn open(&self, chunk: &ColumnChunkMetaData) -> Decoded<Option<DataPage>> {
        let mut values = self.decompress(chunk)?;
        let (repetition, definition) = match self.header.kind {
            Kind::DataV2 { repetition_len, definition_len, .. } => {
                (self.body.slice(..repetition_len), self.body.slice(repetition_len..repetition_len + definition_len))
            }
            Kind::DataV1 { repetition, definition } => {
                let column = chunk.column_descr();
                let (repeated, optional) = (column.max_rep_level() > 0, column.max_def_level() > 0);
                if repeated && repetition != Encoding::RLE || optional && definition != Encoding::RLE {
                    return Ok(None);
                }
                let mut levels = |present: bool| if present { take_prefixed(&mut values) } else { Ok(Bytes::new()) };
                (levels(repeated)?, levels(optional)?)
            }
            Kind::Dictionary | Kind::Other => return Err(Damage::new("a data page was expected")),
        };
        Ok(Some(DataPage { repetition, definition, values }))
    }

    /// A data page as the stock reader takes it.
    pub fn to_stock(&self, chunk: &ColumnChunkMetaData) -> Decoded<Page> {
        let (buf, num_values, encoding) = (self.decompress(chunk)?, self.header.values as u32, self.header.encoding);
        Ok(match self.header.kind {
            Kind::DataV1 { repetition: rep_level_encoding, definition: def_level_encoding } => {
                Page::DataPage { buf, num_values, encoding, def_level_encoding, rep_level_encoding, statistics: None }
            }
            Kind::DataV2 { repetition_len, definition_len, nulls, rows, .. } => Page::DataPageV2 {
                buf: [&self.body[..repetition_len + definition_len], &buf].concat().into(),
                num_values,
                encoding,
                num_nulls: nulls as u32,
                num_rows: rows as u32,
                def_levels_byte_len: definition_len as u32,
                rep_levels_byte_len: repetition_len as u32,
                is_compressed: false,
                statistics: None,
            },
            Kind::Dictionary | Kind::Other => return Err(Damage::new("a data page was expected")),
        })
    }
}

/// Takes a four-byte length, and then that many bytes, off the front of `bytes`.
fn take_prefixed(bytes: &mut Bytes) -> Decoded<Bytes> {
    match bytes.first_chunk().map(|len| 4 + u32::from_le_bytes(*len) as usize) {
        Some(end) if end <= bytes.len() => Ok(bytes.split_to(end).split_off(4)),
        _ => Err(Damage::truncated()),
    }
}
