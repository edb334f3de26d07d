//! Progress on standard error. It shows only on a terminal, and goes away when the work ends.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pilum::BatchStream;

fn show(bar: ProgressBar, template: &str, doing: &'static str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
    let bar = bar.with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear);
    bar.enable_steady_tick(Duration::from_millis(120));
    bar
}

/// For work that cannot tell how far it has come. It runs until it is dropped.
pub(crate) fn busy(doing: &'static str) -> ProgressBar {
    show(ProgressBar::new_spinner(), "{spinner} {msg} {elapsed}", doing)
}

/// `batches`, with their rows counted toward `total` if that is known.
pub(crate) fn counting(batches: BatchStream, total: Option<u64>, doing: &'static str) -> BatchStream {
    let bar = match total {
        Some(rows) => show(ProgressBar::new(rows), "{msg} {wide_bar} {human_pos}/{human_len} rows, {eta} left", doing),
        None => show(ProgressBar::new_spinner(), "{spinner} {msg} {human_pos} rows, {elapsed}", doing),
    };
    batches.inspect_ok(move |batch| bar.inc(batch.num_rows() as u64)).boxed()
}
