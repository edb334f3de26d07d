//! Progress on standard error. It shows only on a terminal, and goes away when the work ends.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use pilum::{BatchStream, Progress};

/// One bar at a time, for the stage that reported last.
#[derive(Clone, Default)]
pub(crate) struct Bar(Arc<Mutex<Option<(&'static str, ProgressBar)>>>);

impl Bar {
    fn show(&self, stage: &'static str, done: u64, total: Option<u64>) {
        let mut shown = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        shown.take_if(|(current, _)| *current != stage);
        let (_, bar) = shown.get_or_insert_with(|| {
            let template = if total.is_some() {
                "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left"
            } else {
                "{spinner} {msg} {human_pos}, {elapsed}"
            };
            let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner());
            let bar =
                ProgressBar::no_length().with_style(style).with_message(stage).with_finish(ProgressFinish::AndClear);
            bar.enable_steady_tick(Duration::from_millis(120));
            (stage, bar)
        });
        total.into_iter().for_each(|total| bar.set_length(total));
        bar.set_position(done);
    }

    pub fn reporter(&self) -> impl Fn(Progress) + Send + Sync + use<> {
        let bar = self.clone();
        move |progress| bar.show(progress.stage, progress.done, progress.total)
    }

    /// `batches`, with their rows counted toward `total` if that is known.
    pub fn counting(&self, batches: BatchStream, total: Option<u64>, stage: &'static str) -> BatchStream {
        let (bar, mut done) = (self.clone(), 0);
        let count = move |batch: &arrow::array::RecordBatch| {
            done += batch.num_rows() as u64;
            bar.show(stage, done, total);
        };
        batches.inspect_ok(count).boxed()
    }

    pub fn clear(&self) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}
