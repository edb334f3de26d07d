use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::*;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Fault {
    /// The request fails, and has no effect.
    Refuse,
    /// The request takes effect, but its caller sees a failure.
    LoseReply,
    /// The request takes effect, and then the process dies: every later one is refused.
    Crash,
}

/// A store in memory, of which one request fails on cue.
#[derive(Debug, Clone, Default)]
pub struct FaultyStore {
    pub inner: Arc<InMemory>,
    requests: Arc<AtomicUsize>,
    fault: Arc<Mutex<Option<(usize, Fault)>>>,
}

impl FaultyStore {
    /// A store with the same files.
    pub fn fork(&self) -> Self {
        Self { inner: Arc::new(self.inner.fork()), ..Self::default() }
    }

    /// Counts requests from 0 again, and has the one with this number fail. Returns how many there had been.
    pub fn arm(&self, fault: Option<(usize, Fault)>) -> usize {
        *self.fault.lock().unwrap() = fault;
        self.requests.swap(0, SeqCst)
    }

    async fn request<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (number, fault) = (self.requests.fetch_add(1, SeqCst), *self.fault.lock().unwrap());
        match fault {
            Some((at, Fault::Refuse)) if at == number => {}
            Some((at, _)) if at == number => _ = work.await,
            Some((at, Fault::Crash)) if at < number => {}
            _ => return work.await,
        }
        Err(Error::Generic { store: "faulty", source: "the connection dropped".into() })
    }
}

impl std::fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("faulty")
    }
}

#[async_trait::async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(&self, path: &Path, payload: PutPayload, options: PutOptions) -> Result<PutResult> {
        self.request(self.inner.put_opts(path, payload, options)).await
    }

    async fn put_multipart_opts(&self, path: &Path, options: PutMultipartOptions) -> Result<Box<dyn MultipartUpload>> {
        self.inner.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.request(self.inner.get_opts(path, options)).await
    }

    fn delete_stream(&self, paths: BoxStream<'static, Result<Path>>) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Path| {
            let store = store.clone();
            async move { store.request(store.inner.delete(&path)).await.map(|()| path) }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let (store, listing) = (self.clone(), self.inner.list(prefix));
        futures::stream::once(async move { store.request(async { Ok(listing) }).await }).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.inner.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.inner.copy_opts(from, to, options).await
    }
}
