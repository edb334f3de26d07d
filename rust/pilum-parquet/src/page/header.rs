//! Page headers.

use parquet::basic::Encoding;

use super::bits::zigzag;
use crate::damage::{Damage, Decoded};
use crate::thrift::{FALSE, I32, STRUCT, TRUE, next_field, skip};

/// What a page's header says.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Header {
    /// The length of the header itself.
    pub len: usize,
    /// The length of the body in the file.
    pub stored_size: usize,
    /// The length of the body without compression.
    pub size: usize,
    pub crc: Option<u32>,
    /// Values, nulls included. For a repeated column these are more than its rows.
    pub values: usize,
    pub encoding: Encoding,
    pub kind: Kind,
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum Kind {
    DataV1 {
        repetition: Encoding,
        definition: Encoding,
    },
    /// Its counts of rows and nulls are left out, since writers get them wrong and the levels tell both.
    DataV2 {
        repetition_len: usize,
        definition_len: usize,
        compressed: bool,
    },
    Dictionary,
    Other,
}

/// The integer and boolean fields of a Thrift struct, by field id.
#[derive(Default)]
struct Numbers([Option<i32>; 8]);

impl Header {
    /// Parses the header at the front of `bytes`.
    pub fn parse(bytes: &[u8]) -> Decoded<Self> {
        let mut rest = bytes;
        let mut inner = Numbers::default();
        let outer = Numbers::parse(&mut rest, &mut |rest| {
            inner = Numbers::parse(rest, &mut |rest| skip(rest, STRUCT, 0))?;
            Ok(())
        })?;

        let (kind, values, encoding) = match outer.size(1)? {
            0 => {
                let kind = Kind::DataV1 { definition: inner.encoding(3)?, repetition: inner.encoding(4)? };
                (kind, inner.size(1)?, inner.encoding(2)?)
            }
            2 => (Kind::Dictionary, inner.size(1)?, inner.encoding(2)?),
            3 => {
                let kind = Kind::DataV2 {
                    definition_len: inner.size(5)?,
                    repetition_len: inner.size(6)?,
                    // Arrow before version 3 said that pages were not compressed when they were.
                    compressed: inner.0[7] != Some(0) || outer.0[2] != outer.0[3],
                };
                (kind, inner.size(1)?, inner.encoding(4)?)
            }
            _ => (Kind::Other, 0, Encoding::PLAIN),
        };

        let len = bytes.len() - rest.len();
        let crc = outer.0[4].map(|crc| crc as u32);
        Ok(Self { len, size: outer.size(2)?, stored_size: outer.size(3)?, crc, values, encoding, kind })
    }

    /// Whether this is a data page with at least one value.
    pub fn is_data(&self) -> bool {
        matches!(self.kind, Kind::DataV1 { .. } | Kind::DataV2 { .. }) && self.values > 0
    }

    pub fn uses_dictionary(&self) -> bool {
        is_dictionary(self.encoding)
    }
}

pub(crate) fn is_dictionary(encoding: Encoding) -> bool {
    matches!(encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
}

/// The length of a bloom filter with its header, which is at the front of `bytes`.
pub(crate) fn bloom_filter_len(bytes: &[u8]) -> Decoded<usize> {
    let mut rest = bytes;
    let header = Numbers::parse(&mut rest, &mut |rest| skip(rest, STRUCT, 0))?;
    Ok(bytes.len() - rest.len() + header.size(1)?)
}

impl Numbers {
    /// Parses one struct, and hands each struct inside it to `nested`.
    fn parse(rest: &mut &[u8], nested: &mut impl FnMut(&mut &[u8]) -> Decoded<()>) -> Decoded<Self> {
        let (mut numbers, mut id) = (Self::default(), 0);
        while let Some(kind) = next_field(rest, &mut id)? {
            match (kind, numbers.0.get_mut(id)) {
                (I32, Some(slot)) => *slot = Some(zigzag(rest)? as i32),
                (TRUE | FALSE, Some(slot)) => *slot = Some(i32::from(kind == TRUE)),
                (STRUCT, _) => nested(rest)?,
                _ => skip(rest, kind, 0)?,
            }
        }
        Ok(numbers)
    }

    fn size(&self, id: usize) -> Decoded<usize> {
        self.0[id].and_then(|number| number.try_into().ok()).ok_or_else(|| Damage::new("a page header lacks a size"))
    }

    fn encoding(&self, id: usize) -> Decoded<Encoding> {
        let known = Encoding::VARIANTS.iter().find(|&&encoding| Some(encoding as i32) == self.0[id]);
        known.copied().ok_or_else(|| Damage::new("a page header names an unknown encoding"))
    }
}
