use std::io::Write;

use pilum::{Dataset, Error, Result};
use pilum_server::{Options, Server};
use tokio::signal::unix::{SignalKind, signal};

use crate::arguments::Serve;
use crate::context::Context;

/// The token comes from the environment, because any user of the machine can see a command's options.
const TOKEN: &str = "PILUM_TOKEN";

pub(crate) async fn serve(context: &Context, given: Serve) -> Result<()> {
    let (mut options, mut datasets) = (Options::default(), Vec::new());
    (options.address, options.token) = ((given.host, given.port).into(), std::env::var(TOKEN).ok());
    if options.token.is_none() && !given.host.is_loopback() {
        return Err(Error::invalid(format!(
            "listening on {} needs a bearer token; put one in the variable {TOKEN}",
            given.host
        )));
    }

    options.max_body_bytes = given.max_body.unwrap_or(options.max_body_bytes);
    options.max_rows = given.max_rows.unwrap_or(options.max_rows);
    options.max_reply_bytes = given.max_reply.unwrap_or(options.max_reply_bytes);
    options.max_memory_bytes = given.max_memory;
    options.max_concurrency = given.max_concurrency.unwrap_or(options.max_concurrency);
    options.timeout = given.timeout.unwrap_or(options.timeout);
    options.refresh = given.refresh.unwrap_or(options.refresh);

    for (name, uri) in given.datasets {
        let dataset = context.open(&uri).await?;
        let is_fresh = given.fresh && dataset.source().is_some();
        datasets.push((name, if is_fresh { context.open_fresh(&uri).await? } else { dataset }));
    }
    if given.fresh && !datasets.iter().any(|(_, dataset)| dataset.is_fresh()) {
        return Err(Error::invalid("--fresh needs a dataset that has a source, and none of these has"));
    }

    // Connections get a thread of their own, apart from those that run the queries.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(failed)?;
    std::thread::scope(|scope| scope.spawn(move || runtime.block_on(run(datasets, options))).join())
        .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn failed(cause: std::io::Error) -> Error {
    Error::storage("the server", cause)
}

async fn run(datasets: Vec<(String, Dataset)>, options: Options) -> Result<()> {
    let mut interrupt = signal(SignalKind::interrupt()).map_err(failed)?;
    let mut terminate = signal(SignalKind::terminate()).map_err(failed)?;

    let server = Server::bind(datasets, options).await?;
    _ = writeln!(std::io::stderr(), "listening on http://{}", server.address());
    let shutdown = async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    server.run(shutdown).await;
    Ok(())
}
