//! Pages: their headers, their compression, their packed integers, and the maps that say where they are.

pub(crate) mod bits;
mod codec;
mod header;
pub(crate) mod hybrid;
mod map;
mod offset_index;
pub(crate) mod partial;
mod walk;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::Page;
use parquet::file::metadata::ColumnChunkMetaData;

use self::bits::{take, take_prefixed};
pub(crate) use self::header::{Header, Kind, bloom_filter_len, is_dictionary};
pub(crate) use self::map::{PageMap, StoredMaps};
pub(crate) use self::offset_index::from_offset_index;
pub(crate) use self::walk::walk;
use crate::damage::{Damage, Decoded};

/// A page as it is stored. Its body is lent, or shared as [`Bytes`].
#[derive(Clone, Copy)]
pub(crate) struct RawPage<Body> {
    pub header: Header,
    pub body: Body,
}

/// A data page, decompressed and cut into its parts.
pub(crate) struct DataPage<'a> {
    /// In the hybrid run-length encoding; empty if the column is not repeated.
    pub repetition: &'a [u8],
    /// In the hybrid run-length encoding; empty if the column cannot be null.
    pub definition: &'a [u8],
    pub values: &'a [u8],
}

impl DataPage<'_> {
    /// As a version 1 page for the stock reader. `num_values` counts the nulls too.
    pub fn to_stock(&self, chunk: &ColumnChunkMetaData, num_values: u32, encoding: Encoding) -> Page {
        let column = chunk.column_descr();
        let mut joined = Vec::with_capacity(8 + self.repetition.len() + self.definition.len() + self.values.len());
        for (levels, max_level) in
            [(self.repetition, column.max_rep_level()), (self.definition, column.max_def_level())]
        {
            if max_level > 0 {
                joined.extend((levels.len() as u32).to_le_bytes());
                joined.extend_from_slice(levels);
            }
        }
        joined.extend_from_slice(self.values);

        Page::DataPage {
            buf: joined.into(),
            num_values,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        }
    }
}

/// Checks the pages in `stored`: all of it against Pilum's `checksum`, or else each body against any in its header.
pub(crate) fn verify(mut stored: &[u8], checksum: Option<u32>) -> Decoded<()> {
    let mut sound = checksum.is_none_or(|sum| sum == crc32fast::hash(stored));
    while sound && checksum.is_none() && !stored.is_empty() {
        let page = RawPage::take(&mut stored)?;
        // A writer gives checksums to all pages or to none.
        let Some(sum) = page.header.crc else { break };
        sound = sum == crc32fast::hash(page.body);
    }
    if sound { Ok(()) } else { Err(Damage::new("a page's checksum does not match")) }
}

impl<'a> RawPage<&'a [u8]> {
    /// Takes the page at the front of `bytes` off it.
    pub fn take(bytes: &mut &'a [u8]) -> Decoded<Self> {
        let header = Header::parse(bytes)?;
        let body = &take(bytes, header.len + header.stored_size)?[header.len..];
        Ok(Self { header, body })
    }

    /// Takes pages off the front of `bytes` up to the first that holds values.
    pub fn take_data(bytes: &mut &'a [u8]) -> Decoded<Option<Self>> {
        while !bytes.is_empty() {
            let page = Self::take(bytes)?;
            if page.header.is_data() {
                return Ok(Some(page));
            }
        }
        Ok(None)
    }

    /// This page as a share of `stored`, from which it was taken.
    pub fn shared(self, stored: &Bytes) -> RawPage<Bytes> {
        RawPage { header: self.header, body: stored.slice_ref(self.body) }
    }

    /// The parts of a data page, or `None` if its levels are in the deprecated bit-packed encoding.
    pub fn open(self, chunk: &ColumnChunkMetaData, buffer: &'a mut Vec<u8>) -> Decoded<Option<DataPage<'a>>> {
        let (levels, codec) = self.compression(chunk)?;
        let mut values = codec::decompress(codec, &self.body[levels..], self.header.size - levels, buffer)?;
        let (repetition, definition) = match self.header.kind {
            Kind::DataV2 { repetition_len, .. } => self.body[..levels].split_at(repetition_len),
            Kind::DataV1 { repetition, definition } => {
                let column = chunk.column_descr();
                let (repeated, optional) = (column.max_rep_level() > 0, column.max_def_level() > 0);
                if repeated && repetition != Encoding::RLE || optional && definition != Encoding::RLE {
                    return Ok(None);
                }
                let mut levels = |present: bool| if present { take_prefixed(&mut values) } else { Ok(&[][..]) };
                (levels(repeated)?, levels(optional)?)
            }
            Kind::Dictionary | Kind::Other => return Err(Damage::new("a data page was expected")),
        };
        Ok(Some(DataPage { repetition, definition, values }))
    }
}

impl<Body: AsRef<[u8]>> RawPage<Body> {
    /// How many bytes at the front of the body are never compressed, as a version 2 page's levels, and the rest's codec.
    pub fn compression(&self, chunk: &ColumnChunkMetaData) -> Decoded<(usize, Compression)> {
        match self.header.kind {
            Kind::DataV2 { repetition_len, definition_len, compressed, .. } => {
                let levels = repetition_len + definition_len;
                if levels > self.body.as_ref().len() || levels > self.header.size {
                    return Err(Damage::truncated());
                }
                Ok((levels, if compressed { chunk.compression() } else { Compression::UNCOMPRESSED }))
            }
            _ => Ok((0, chunk.compression())),
        }
    }
}

impl RawPage<Bytes> {
    /// The body without compression. In a version 2 page, that is only the part after the levels.
    pub fn decompress(&self, chunk: &ColumnChunkMetaData) -> Decoded<Bytes> {
        let (levels, codec) = self.compression(chunk)?;
        let mut plain = Vec::new();
        codec::decompress(codec, &self.body[levels..], self.header.size - levels, &mut plain)?;
        Ok(if codec == Compression::UNCOMPRESSED { self.body.slice(levels..) } else { plain.into() })
    }

    /// A data page as the stock reader takes it.
    pub fn to_stock(&self, chunk: &ColumnChunkMetaData) -> Decoded<Page> {
        let buf = self.decompress(chunk)?;
        let num_values = self.header.values as u32;
        let encoding = self.header.encoding;
        Ok(match self.header.kind {
            Kind::DataV1 { repetition: rep_level_encoding, definition: def_level_encoding } => {
                Page::DataPage { buf, num_values, encoding, def_level_encoding, rep_level_encoding, statistics: None }
            }
            // As a version 1 page, so that it counts the rows and the nulls itself.
            Kind::DataV2 { repetition_len, definition_len, .. } => {
                let (repetition, definition) = self.body[..repetition_len + definition_len].split_at(repetition_len);
                DataPage { repetition, definition, values: &buf }.to_stock(chunk, num_values, encoding)
            }
            Kind::Dictionary | Kind::Other => return Err(Damage::new("a data page was expected")),
        })
    }
}
