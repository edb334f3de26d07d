//! A read-only HTTP service for lookups and vector search. `docs/serve.md` has its routes.

mod connections;
mod datasets;
mod failure;
mod guard;
mod metrics;
mod reply;
mod requests;
mod routes;

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use pilum::{Dataset, Error, Result};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::datasets::Datasets;
use self::metrics::Metrics;

/// How a [`Server`] listens, and what it lets one request take.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// Where to listen. Port 0 takes any free one.
    pub address: SocketAddr,
    /// The bearer token that requests must have. Any address but a loopback one needs it.
    pub token: Option<String>,
    /// The most bytes in a request's body.
    pub max_body_bytes: usize,
    /// The most rows in a reply.
    pub max_rows: u64,
    /// The most bytes in a reply.
    pub max_reply_bytes: usize,
    /// The most bytes of values that a request may hold while it makes its reply. By default it is twice the largest
    /// reply, and at least 128 MiB.
    pub max_memory_bytes: Option<usize>,
    /// The most queries at once. Further ones are turned away.
    pub max_concurrency: usize,
    /// The time that a request may take, and that a shutdown waits for those under way.
    pub timeout: Duration,
    /// How often to look for new versions.
    pub refresh: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            address: ([127, 0, 0, 1], 7878).into(),
            token: None,
            max_body_bytes: 1 << 20,
            max_rows: 10_000,
            max_reply_bytes: 64 << 20,
            max_memory_bytes: None,
            max_concurrency: 256,
            timeout: Duration::from_secs(30),
            refresh: Duration::from_secs(1),
        }
    }
}

impl Options {
    fn memory_bytes(&self) -> usize {
        self.max_memory_bytes.unwrap_or(self.max_reply_bytes.saturating_mul(2).max(128 << 20))
    }
}

/// What all requests share.
struct Shared {
    options: Options,
    datasets: Datasets,
    metrics: Metrics,
    queries: Arc<Semaphore>,
}

/// A service that is listening, but does not answer until it is [run](Self::run).
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    shared: Arc<Shared>,
}

impl Server {
    /// Starts to listen. It will serve only `datasets`, each under its name.
    pub async fn bind(datasets: impl IntoIterator<Item = (String, Dataset)>, options: Options) -> Result<Self> {
        let Options { address, token, max_concurrency, .. } = &options;
        if token.as_ref().map_or(!address.ip().is_loopback(), String::is_empty) {
            return Err(Error::invalid(format!(
                "listening on {} needs a bearer token that is not empty",
                address.ip()
            )));
        }
        if !(1..=Semaphore::MAX_PERMITS).contains(max_concurrency)
            || options.timeout.is_zero()
            || options.refresh.is_zero()
        {
            return Err(Error::invalid("the concurrency, the timeout and the time between refreshes must be above 0"));
        }
        let datasets = Datasets::new(datasets)?;

        let failed = |cause| Error::invalid(format!("cannot listen on {address}: {cause}"));
        let listener = TcpListener::bind(address).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;

        let queries = Arc::new(Semaphore::new(*max_concurrency));
        Ok(Self { listener, address, shared: Arc::new(Shared { options, datasets, metrics: Metrics::new(), queries }) })
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// Answers requests until `shutdown` completes. It then takes no more, and finishes those under way.
    pub async fn run(self, shutdown: impl Future<Output = ()>) {
        let Self { listener, shared, .. } = self;
        tokio::select! {
            () = connections::serve(listener, routes::router(shared.clone()), &shared.options, shutdown) => {}
            never = shared.datasets.follow(shared.options.refresh) => match never {},
        }
    }
}
