//! Writes that decide a race: only one writer can create a file.

use std::time::Duration;

use bytes::Bytes;
use object_store::local::LocalFileSystem;
use object_store::{ObjectStore, PutMode};

use super::Location;
use crate::{Result, pool};

/// How often a write is tried if its failure is not known to be transient.
const TRIES: u32 = 3;
/// How often a write is tried if the store refuses it because another write to that name is under way.
const TRIES_WHILE_BUSY: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(10);

/// What came of creating a file.
#[derive(Debug)]
pub enum Created {
    /// This call made it. It has this ETag.
    Now(Option<String>),
    /// It is there, with these bytes. They may be this call's, if the store's reply was lost.
    Before(Bytes),
}

impl Location {
    /// Writes the file, atomically and durably, unless one is there.
    ///
    /// After an error, the write may still have taken effect, or may yet.
    pub async fn create(&self, bytes: Bytes) -> Result<Created> {
        let mut tries = 0;
        loop {
            let failure = match self.store()?.put_opts(&self.path, bytes.clone().into(), PutMode::Create.into()).await {
                Ok(put) => return Ok(Created::Now(put.e_tag)),
                Err(failure) => failure,
            };
            // Any failure, even "already exists", may be a lost reply to a put that landed. Only the file can tell.
            if let Ok(Some(stored)) = self.get().await {
                return Ok(Created::Before(stored));
            }
            tries += 1;
            let most_tries = if is_busy(&failure) { TRIES_WHILE_BUSY } else { TRIES };
            if tries >= most_tries {
                return Err(self.failed(failure));
            }
            pause(tries).await;
        }
    }

    /// As [`Self::put`], but it waits for no disk. After a loss of power, a local file may be empty or as it was.
    pub async fn put_unflushed(&self, bytes: Vec<u8>) -> Result<()> {
        if self.remote.is_some() {
            return self.put(bytes).await;
        }
        let written = LocalFileSystem::new().put_opts(&self.path, bytes.into(), Default::default()).await;
        written.map(drop).map_err(|cause| self.failed(cause))
    }

    /// Writes the file, atomically and durably, over any that is there.
    pub async fn put(&self, bytes: Vec<u8>) -> Result<()> {
        let bytes = Bytes::from(bytes);
        let mut tries = 0;
        loop {
            tries += 1;
            match self.store()?.put_opts(&self.path, bytes.clone().into(), Default::default()).await {
                Err(failure) if is_busy(&failure) && tries < TRIES_WHILE_BUSY => pause(tries).await,
                outcome => return outcome.map(drop).map_err(|cause| self.failed(cause)),
            }
        }
    }
}

/// S3's status 409 arrives as "already exists", though it only means "try again".
fn is_busy(failure: &object_store::Error) -> bool {
    matches!(failure, object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. })
}

/// Each pause is twice the last, give or take half, so that rivals fall out of step.
async fn pause(tries: u32) {
    let jitter = 0.5 + f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 256.0;
    pool::sleep((FIRST_PAUSE * (1 << (tries - 1))).mul_f64(jitter)).await;
}
