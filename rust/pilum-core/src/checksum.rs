//! The trailer that guards every stored block: a little-endian CRC-32 of the bytes before it.

use std::fmt::Display;

use bytes::Bytes;

use crate::{Error, Result};

/// The length of the trailer.
pub const LEN: usize = 4;

/// Appends the checksum of `block` to it.
pub fn seal(mut block: Vec<u8>) -> Vec<u8> {
    let sum = crc32fast::hash(&block);
    block.extend(sum.to_le_bytes());
    block
}

/// Checks a sealed block of `file`, and returns it without the trailer.
pub fn unseal(mut block: Bytes, file: &dyn Display) -> Result<Bytes> {
    match block.split_last_chunk::<LEN>() {
        Some((body, sum)) if crc32fast::hash(body) == u32::from_le_bytes(*sum) => {
            block.truncate(block.len() - LEN);
            Ok(block)
        }
        _ => Err(Error::damaged(file, "its checksum does not match")),
    }
}

/// A sealed block that holds `message`.
pub fn seal_message(message: &impl prost::Message) -> Vec<u8> {
    seal(message.encode_to_vec())
}

/// The message in a sealed block of `file`.
pub fn unseal_message<M: prost::Message + Default>(block: Bytes, file: &dyn Display) -> Result<M> {
    M::decode(unseal(block, file)?).map_err(|cause| Error::damaged(file, cause))
}
