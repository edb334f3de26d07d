//! The `pilum` command, as a function that both the binary and the Python wheel call.

mod arguments;
mod change;
mod output;
mod progress;
mod read;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use clap::Parser;
use pilum::Error;

use self::arguments::{Arguments, Verb};

/// Runs the command with `arguments`, of which the first is its own name. Returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let verb = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments.verb,
        Err(usage) => {
            _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    match pilum_core::pool::block_on(dispatch(verb)) {
        Ok(()) => 0,
        // The reader has all that it wants, as `head` does.
        Err(Error::Storage { source, .. })
            if source.downcast_ref().map(std::io::Error::kind) == Some(ErrorKind::BrokenPipe) =>
        {
            0
        }
        Err(error) => {
            _ = writeln!(std::io::stderr(), "pilum: {error}");
            1
        }
    }
}

async fn dispatch(verb: Verb) -> pilum::Result<()> {
    match verb {
        Verb::Adopt(files) => change::adopt(files).await,
        Verb::Import(import) => change::import(import).await,
        Verb::Index(index) => change::index(index).await,
        Verb::Query { dataset, scan, output } => read::query(dataset, scan, output).await,
        Verb::Sql { query, tables, output } => read::sql(&query, tables, output).await,
        Verb::Explain(explain) => read::explain(explain).await,
        Verb::Info { dataset } => read::info(dataset).await,
        Verb::Versions { dataset, output } => read::versions(&dataset, output).await,
        Verb::Export { dataset, file, scan, format, overwrite } => {
            read::query(dataset, scan, arguments::Output { format, output: Some(file), overwrite }).await
        }
    }
}
