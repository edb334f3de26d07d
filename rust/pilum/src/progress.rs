//! Tells a caller how far long work has come.

use std::sync::Arc;

use futures::{Stream, TryStreamExt};
use pilum_core::Result;

/// How far one stage of some work has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done, such as `writing rows` or `adopting files`.
    pub stage: &'static str,
    /// How many of those are done.
    pub done: u64,
    /// How many there are, if that is known.
    pub total: Option<u64>,
}

/// Where progress goes, if anywhere.
#[derive(Clone, Default)]
pub(crate) struct Reporter(Option<Arc<dyn Fn(Progress) + Send + Sync>>);

impl Reporter {
    pub fn new(report: impl Fn(Progress) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(report)))
    }

    pub fn report(&self, stage: &'static str, done: u64, total: Option<u64>) {
        self.0.iter().for_each(|report| report(Progress { stage, done, total }));
    }

    /// `items`, each reported as `size` steps of a stage once it has been taken.
    pub fn track<T, S: Stream<Item = Result<T>>>(
        &self,
        stage: &'static str,
        total: Option<u64>,
        items: S,
        size: fn(&T) -> usize,
    ) -> impl Stream<Item = Result<T>> + use<T, S> {
        let (reporter, mut done) = (self.clone(), 0);
        items.inspect_ok(move |item| {
            done += size(item) as u64;
            reporter.report(stage, done, total);
        })
    }
}

impl std::fmt::Debug for Reporter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Reporter")
    }
}
