//! Page headers, in Thrift's compact protocol. The `parquet` crate keeps its own parser private.

use parquet::basic::Encoding;

use super::bits::{take, varint, zigzag};
use crate::damage::{Damage, Decoded};

const TRUE: u8 = 1;
const FALSE: u8 = 2;
const I32: u8 = 5;
const STRUCT: u8 = 12;
const MAX_DEPTH: usize = 16;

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
    DataV1 { repetition: Encoding, definition: Encoding },
    DataV2 { repetition_len: usize, definition_len: usize, nulls: usize, rows: usize, compressed: bool },
    Dictionary,
    Other,
}

/// The integer and boolean fields of a Thrift struct, by field id.
#[derive(Default)]
struct Numbers([Option<i32>; 8]);

impl Header {
    /// Parses the header at the front of `bytes`.
    pub fn parse(bytes: &[u8]) -> Decoded<Self> {
        let (mut rest, mut inner) = (bytes, Numbers::default());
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
                    nulls: inner.size(2)?,
                    rows: inner.size(3)?,
                    definition_len: inner.size(5)?,
                    repetition_len: inner.size(6)?,
                    compressed: inner.0[7] != Some(0),
                };
                (kind, inner.size(1)?, inner.encoding(4)?)
            }
            _ => (Kind::Other, 0, Encoding::PLAIN),
        };
        let (len, crc) = (bytes.len() - rest.len(), outer.0[4].map(|crc| crc as u32));
        Ok(Self { len, size: outer.size(2)?, stored_size: outer.size(3)?, crc, values, encoding, kind })
    }

    /// Whether this is a data page with at least one value.
    pub fn is_data(&self) -> bool {
        matches!(self.kind, Kind::DataV1 { .. } | Kind::DataV2 { .. }) && self.values > 0
    }

    pub fn uses_dictionary(&self) -> bool {
        matches!(self.encoding, Encoding::RLE_DICTIONARY | Encoding::PLAIN_DICTIONARY)
    }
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

/// Moves `id` to the next field of a struct and returns its type, or `None` at the struct's end.
fn next_field(rest: &mut &[u8], id: &mut usize) -> Decoded<Option<u8>> {
    let byte = take(rest, 1)?[0];
    *id = match byte >> 4 {
        _ if byte == 0 => return Ok(None),
        0 => zigzag(rest)? as u16 as usize,
        delta => *id + usize::from(delta),
    };
    Ok(Some(byte & 0x0f))
}

fn skip(rest: &mut &[u8], kind: u8, depth: usize) -> Decoded<()> {
    match kind {
        _ if depth > MAX_DEPTH => return Err(Damage::new("a page header nests too deep")),
        TRUE | FALSE => {}
        3 => _ = take(rest, 1)?,
        4..=6 => _ = varint(rest)?,
        7 => _ = take(rest, 8)?,
        8 => _ = varint(rest).and_then(|len| take(rest, len as usize))?,
        9 | 10 => {
            let byte = take(rest, 1)?[0];
            let count = if byte >> 4 == 15 { varint(rest)? } else { u64::from(byte >> 4) };
            // In a list, a boolean takes a byte.
            (0..count).try_for_each(|_| skip(rest, (byte & 0x0f).max(3), depth + 1))?;
        }
        STRUCT => {
            while let Some(kind) = next_field(rest, &mut 0)? {
                skip(rest, kind, depth + 1)?;
            }
        }
        _ => return Err(Damage::new("a page header is malformed")),
    }
    Ok(())
}
