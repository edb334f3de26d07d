use std::cell::RefCell;
use std::io::Read;

use parquet::basic::Compression;

use crate::damage::{Damage, Decoded};

thread_local! {
    /// Making a context costs more than decompressing a small page.
    static ZSTD: RefCell<zstd::bulk::Decompressor<'static>> = RefCell::default();
}

/// The `size` bytes that `stored` holds. If it is compressed, they are put at the front of `buffer`.
pub(super) fn decompress<'a>(
    codec: Compression,
    stored: &'a [u8],
    size: usize,
    buffer: &'a mut Vec<u8>,
) -> Decoded<&'a [u8]> {
    if codec == Compression::UNCOMPRESSED {
        return Ok(stored);
    }
    if buffer.len() < size {
        *buffer = vec![0; size];
    }
    let plain = &mut buffer[..size];
    let written = match codec {
        _ if size == 0 => 0,
        Compression::ZSTD(_) => ZSTD.with_borrow_mut(|context| context.decompress_to_buffer(stored, plain))?,
        Compression::SNAPPY => snap::raw::Decoder::new().decompress(stored, plain)?,
        Compression::LZ4_RAW => lz4_block(stored, plain)?,
        // Writers have meant three things by this codec.
        Compression::LZ4 => lz4_hadoop(stored, plain)
            .or_else(|_| drain(lz4_flex::frame::FrameDecoder::new(stored), plain))
            .or_else(|_| lz4_block(stored, plain))?,
        Compression::GZIP(_) => drain(flate2::bufread::MultiGzDecoder::new(stored), plain)?,
        Compression::BROTLI(_) => drain(brotli::Decompressor::new(stored, 4096), plain)?,
        other => return Err(Damage::new(format!("it uses {other}, which is not supported"))),
    };
    if written == size { Ok(plain) } else { Err(Damage::new("a page has another size than its header says")) }
}

fn drain(mut decoder: impl Read, plain: &mut [u8]) -> Decoded<usize> {
    decoder.read_exact(plain)?;
    Ok(plain.len())
}

fn lz4_block(stored: &[u8], plain: &mut [u8]) -> Decoded<usize> {
    Ok(lz4_flex::block::decompress_into(stored, plain)?)
}

/// Blocks, each after its plain and its stored length, big-endian.
fn lz4_hadoop(mut stored: &[u8], plain: &mut [u8]) -> Decoded<usize> {
    let mut written = 0;
    while let Some((lengths, rest)) = stored.split_first_chunk::<8>() {
        let len = u64::from_be_bytes(*lengths) as u32 as usize;
        let (block, rest) = rest.split_at_checked(len).ok_or_else(Damage::truncated)?;
        written += lz4_block(block, &mut plain[written..])?;
        stored = rest;
    }
    if written == plain.len() { Ok(written) } else { Err(Damage::truncated()) }
}
