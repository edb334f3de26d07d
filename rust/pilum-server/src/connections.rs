//! Accepts connections, and ends them. `axum::serve` would let a silent client hold one for ever, and take any number.

use std::pin::pin;
use std::time::Duration;

use axum::Router;
use axum::serve::Listener;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::Options;

/// Each connection may hold one request's body. Past the limit, new ones wait to be accepted.
const CONNECTIONS_PER_QUERY: usize = 4;
const LEAST_CONNECTIONS: usize = 256;
/// However short the timeout, a connection may wait this long for its next request.
const LEAST_IDLE: Duration = Duration::from_secs(5);

pub(crate) async fn serve(
    mut listener: TcpListener,
    router: Router,
    options: &Options,
    shutdown: impl Future<Output = ()>,
) {
    let most = options.max_concurrency.saturating_mul(CONNECTIONS_PER_QUERY).max(LEAST_CONNECTIONS);
    let mut shutdown = pin!(shutdown);
    let mut open = JoinSet::new();
    let (closing, _) = watch::channel(false);

    loop {
        let (stream, _) = tokio::select! {
            () = &mut shutdown => break,
            Some(_) = open.join_next() => continue,
            accepted = Listener::accept(&mut listener), if open.len() < most => accepted,
        };
        _ = stream.set_nodelay(true);

        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(options.timeout.max(LEAST_IDLE));
        let connection = builder.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router.clone()));

        let mut closed = closing.subscribe();
        open.spawn(async move {
            let mut connection = pin!(connection);
            tokio::select! {
                _ = &mut connection => return,
                _ = closed.changed() => connection.as_mut().graceful_shutdown(),
            }
            _ = connection.await;
        });
    }

    drop(listener);
    closing.send_replace(true);
    // A client that never finishes reading would hold the shutdown up.
    _ = tokio::time::timeout(options.timeout, async { while open.join_next().await.is_some() {} }).await;
}
