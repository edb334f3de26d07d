//! The `pilum` command, as a function that both the binary and the Python wheel call.

mod arguments;
mod change;
mod context;
mod input;
mod maintain;
mod output;
mod progress;
mod publish;
mod read;
mod serve;
mod sync;

use std::ffi::OsString;
use std::io::{ErrorKind, Write};

use clap::Parser;
use pilum::Error;

use self::arguments::{Arguments, Verb};
use self::context::Context;

/// Runs the command with `arguments`, of which the first is its own name. Returns its exit status.
pub fn run(arguments: impl IntoIterator<Item = impl Into<OsString> + Clone>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(usage) => {
            _ = usage.print();
            return usage.exit_code() as u8;
        }
    };
    match pilum_core::pool::block_on(dispatch(arguments)) {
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

async fn dispatch(Arguments { verb, settings }: Arguments) -> pilum::Result<()> {
    let context = &Context::new(settings)?;
    match verb {
        Verb::Adopt(adopt) => change::adopt(context, adopt).await,
        Verb::Sync(options) => sync::sync(context, options).await,
        Verb::Import(import) => change::import(context, import).await,
        Verb::Index(index) => change::index(context, index).await,
        Verb::Delete { dataset, filter, params, commit } => {
            change::delete(context, &dataset, &filter, params, commit).await
        }
        Verb::Update(update) => change::update(context, update).await,
        Verb::Merge(merge) => change::merge(context, merge).await,
        Verb::Fill(fill) => change::fill(context, fill).await,
        Verb::PrimaryKey(key) => change::primary_key(context, key).await,
        Verb::Alter(alter) => change::alter(context, alter).await,
        Verb::Query { dataset, scan, output } => read::query(context, dataset, scan, output).await,
        Verb::Get(get) => read::get(context, get).await,
        Verb::Changes(changes) => read::changes(context, changes).await,
        Verb::Sql { query, params, tables, output } => read::sql(context, &query, params, tables, output).await,
        Verb::Explain(explain) => read::explain(context, explain).await,
        Verb::Info { dataset } => read::info(context, dataset).await,
        Verb::Versions { dataset, output } => read::versions(context, &dataset, output).await,
        Verb::Export { dataset, file, scan, format, overwrite } => {
            read::query(context, dataset, scan, arguments::Output { format, output: Some(file), overwrite }).await
        }
        Verb::Compact { dataset, cluster_by, target_rows, rewrite_all } => {
            maintain::compact(context, &dataset, cluster_by, target_rows, rewrite_all).await
        }
        Verb::Publish(formats) => publish::publish(context, formats).await,
        Verb::Unpublish(formats) => publish::unpublish(context, formats).await,
        Verb::Config(config) => maintain::config(context, config).await,
        Verb::OptimizeIndices { dataset, retrain } => maintain::optimize_indices(context, &dataset, retrain).await,
        Verb::DropIndex { dataset, name } => maintain::drop_index(context, &dataset, &name).await,
        Verb::Restore { dataset } => maintain::restore(context, dataset).await,
        Verb::Tag(tag) => maintain::tag(context, tag).await,
        Verb::Cleanup { dataset, older_than, retain_versions, delete_unverified, dry_run } => {
            let cleanup = context.open(&dataset).await?.cleanup_old_versions(older_than);
            maintain::clean_up(
                cleanup.retain_versions(retain_versions.unwrap_or(1)).delete_unverified(delete_unverified),
                dry_run,
            )
            .await
        }
        Verb::Purge { dataset, delete_unverified } => maintain::purge(context, &dataset, delete_unverified).await,
        Verb::Validate { dataset } => maintain::validate(context, dataset).await,
        Verb::Serve(options) => serve::serve(context, options).await,
    }
}
