use std::time::Duration;

use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::Shared;

type Labels = Vec<(&'static str, String)>;

pub(crate) struct Metrics {
    registry: Registry,
    requests: Family<Labels, Counter>,
    seconds: Family<Labels, Histogram>,
    running: Gauge,
    versions: Family<Labels, Gauge>,
}

impl Metrics {
    pub fn new() -> Self {
        let seconds: Family<_, _> =
            Family::new_with_constructor(|| Histogram::new(exponential_buckets(0.000_25, 2.0, 18)));
        let requests = Family::default();
        let running = Gauge::default();
        let versions = Family::default();

        let mut registry = Registry::with_prefix("pilum");
        registry.register("requests", "Requests that were answered", requests.clone());
        registry.register("request_seconds", "The time until a request was answered", seconds.clone());
        registry.register("running_queries", "Queries under way", running.clone());
        registry.register("dataset_version", "The version that is served", versions.clone());
        Self { registry, requests, seconds, running, versions }
    }

    pub fn record(&self, route: &str, status: u16, time: Duration) {
        self.requests.get_or_create(&vec![("route", route.into()), ("status", status.to_string())]).inc();
        self.seconds.get_or_create(&vec![("route", route.into())]).observe(time.as_secs_f64());
    }
}

/// The metrics in OpenMetrics' text form.
pub(crate) fn text(Shared { metrics, options, queries, datasets }: &Shared) -> String {
    metrics.running.set((options.max_concurrency - queries.available_permits()) as i64);
    for (name, dataset) in datasets.current() {
        metrics.versions.get_or_create(&vec![("dataset", name.into())]).set(dataset.version() as i64);
    }
    let mut text = String::new();
    _ = prometheus_client::encoding::text::encode(&mut text, &metrics.registry);
    text
}
