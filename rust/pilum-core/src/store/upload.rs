use bytes::Bytes;
use object_store::{ObjectStoreExt, PutPayloadMut, WriteMultipart};

use super::Location;
use crate::Result;

/// A file up to this size is written in one request; a larger one, in parts of this size.
const PART_BYTES: usize = 8 << 20;
const PARTS_IN_FLIGHT: usize = 4;

/// A new file being written front to back. It appears, whole and durable, only at [`Upload::finish`].
pub struct Upload {
    location: Location,
    held: PutPayloadMut,
    parts: Option<WriteMultipart>,
    len: u64,
    checksum: crc32fast::Hasher,
}

/// A file that was written.
#[derive(Debug, Clone, Copy)]
pub struct Uploaded {
    /// Its length in bytes.
    pub size: u64,
    /// The CRC-32 of all of it.
    pub checksum: u32,
}

impl Upload {
    /// Starts a file at `location`. This does no I/O.
    pub fn new(location: Location) -> Self {
        Self { location, held: PutPayloadMut::new(), parts: None, len: 0, checksum: crc32fast::Hasher::new() }
    }

    /// How many bytes have been written.
    pub fn position(&self) -> u64 {
        self.len
    }

    /// Appends `bytes`, and waits if the store has fallen behind.
    pub async fn write(&mut self, bytes: Bytes) -> Result<()> {
        self.len += bytes.len() as u64;
        self.checksum.update(&bytes);
        self.held.push(bytes);
        if self.held.content_length() < PART_BYTES {
            return Ok(());
        }
        let Self { location, held, parts, .. } = self;
        let parts = match parts {
            Some(parts) => parts,
            None => {
                let started = location.store()?.put_multipart(&location.path).await;
                parts.insert(WriteMultipart::new_with_chunk_size(
                    started.map_err(|cause| location.failed(cause))?,
                    PART_BYTES,
                ))
            }
        };
        parts.wait_for_capacity(PARTS_IN_FLIGHT).await.map_err(|cause| location.failed(cause))?;
        std::mem::take(held).freeze().into_iter().for_each(|bytes| parts.put(bytes));
        Ok(())
    }

    /// Makes the file appear.
    pub async fn finish(mut self) -> Result<Uploaded> {
        let held = std::mem::take(&mut self.held);
        let parts = self.parts.take();
        let uploaded = Uploaded { size: self.len, checksum: self.checksum.clone().finalize() };

        let location = &self.location;
        let outcome = match parts {
            None => location.store()?.put(&location.path, held.freeze()).await,
            Some(mut parts) => {
                held.freeze().into_iter().for_each(|bytes| parts.put(bytes));
                parts.finish().await
            }
        };
        outcome.map(|_| uploaded).map_err(|cause| location.failed(cause))
    }
}

/// An object store keeps the parts of an upload that was given up, and charges for them.
impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(parts) = self.parts.take() {
            crate::pool::detach(async { _ = parts.abort().await });
        }
    }
}
