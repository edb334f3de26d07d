use std::cell::RefCell;
use std::io::Read;

use bytes::Bytes;
use parquet::basic::Compression;

use crate::damage::{Damage, Decoded};

thread_local! {
    /// Making a context costs more than decompressing a small page.
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// The `size` bytes that `stored` holds.
pub(super) fn decompress(codec: Compression, stored: Bytes, size: usize) -> Decoded<Bytes> {
    let plain = match codec {
        Compression::UNCOMPRESSED => return Ok(stored),
        _ if size == 0 => Vec::new(),
        Compression::ZSTD(_) => {
            let mut plain = Vec::with_capacity(size);
            ZSTD.with_borrow_mut(|context| context.decompress_to_buffer(&stored, &mut plain))?;
            plain
        }
        Compression::SNAPPY => fill(size, |plain| Ok(snap::raw::Decoder::new().decompress(&stored, plain)?))?,
        Compression::LZ4_RAW => lz4_block(&stored, size)?,
        // Writers have meant three things by this codec.
        Compression::LZ4 => lz4_hadoop(&stored, size)
            .or_else(|_| drain(lz4_flex::frame::FrameDecoder::new(&stored[..]), size))
            .or_else(|_| lz4_block(&stored, size))?,
        Compression::GZIP(_) => drain(flate2::bufread::MultiGzDecoder::new(&stored[..]), size)?,
        Compression::BROTLI(_) => drain(brotli::Decompressor::new(&stored[..], 4096), size)?,
        Compression::LZO => return Err(Damage::new("it uses LZO, which is not supported")),
    };
    if plain.len() == size {
        Ok(plain.into())
    } else {
        Err(Damage::new("a page has another size than its header says"))
    }
}

fn fill(size: usize, write: impl FnOnce(&mut [u8]) -> Decoded<usize>) -> Decoded<Vec<u8>> {
    let mut plain = vec![0; size];
    let written = write(&mut plain)?;
    plain.truncate(written);
    Ok(plain)
}

fn drain(mut decoder: impl Read, size: usize) -> Decoded<Vec<u8>> {
    fill(size, |plain| Ok(decoder.read_exact(plain).map(|()| size)?))
}

fn lz4_block(stored: &[u8], size: usize) -> Decoded<Vec<u8>> {
    fill(size, |plain| Ok(lz4_flex::block::decompress_into(stored, plain)?))
}

/// Blocks, each after its plain and its stored length, big-endian.
fn lz4_hadoop(mut stored: &[u8], size: usize) -> Decoded<Vec<u8>> {
    fill(size, |plain| {
        let mut written = 0;
        while let Some((lengths, rest)) = stored.split_first_chunk::<8>() {
            let len = u64::from_be_bytes(*lengths) as u32 as usize;
            let (block, rest) = rest.split_at_checked(len).ok_or_else(Damage::truncated)?;
            written += lz4_flex::block::decompress_into(block, &mut plain[written..])?;
            stored = rest;
        }
        if written == size { Ok(written) } else { Err(Damage::truncated()) }
    })
}
