mod cache;
mod controllers;
mod process;
mod requests;
mod shards;
#[cfg(feature = "webhook")]
mod webhooks;

use std::{fmt, sync::Arc};

use parking_lot::RwLock;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, prometheus_text},
    metrics::TypedMetric,
    registry::{Metric, Registry},
};
use windlass_cache::Cache;
use windlass_controller::Handle;
use windlass_lease::Shards;

pub(crate) use self::{controllers::ControllerMetrics, requests::Requests};

/// One manager's metrics, under controller-runtime's names. Clones share them.
#[derive(Clone)]
pub struct Metrics {
    registry: Arc<RwLock<Registry>>,
    controllers: controllers::Controllers,
    #[cfg(feature = "webhook")]
    webhooks: Arc<std::sync::OnceLock<webhooks::Webhooks>>,
}

impl Metrics {
    /// The media type of [`encode`](Self::encode)'s text.
    pub const CONTENT_TYPE: &str = prometheus_text::CONTENT_TYPE;

    pub(crate) fn new() -> Self {
        let metrics = Self {
            registry: Arc::default(),
            controllers: Default::default(),
            #[cfg(feature = "webhook")]
            webhooks: Arc::default(),
        };
        metrics.register_collector(metrics.controllers.clone());
        metrics
    }

    /// Adds a metric of your own. Keep a clone to update it. A counter's name gets `_total` added.
    pub fn register(&self, name: &str, help: &str, metric: impl Metric) {
        self.registry.write().register(name, help, metric);
    }

    /// Adds metrics of your own that are worked out at each scrape.
    pub fn register_collector(&self, collector: impl Collector) {
        self.registry
            .write()
            .register_collector(Box::new(collector));
    }

    /// Every metric, in Prometheus's text format.
    pub fn encode(&self) -> String {
        let mut text = String::new();
        if prometheus_text::encode(&mut text, &self.registry.read()).is_err() {
            tracing::error!("a metric could not be encoded, so those after it are missing");
        }
        text
    }

    pub(crate) fn watch_controller(&self, handle: &Handle, metrics: Arc<ControllerMetrics>) {
        self.controllers.add(handle, metrics);
    }

    pub(crate) fn watch_cache(&self, cache: &Cache) {
        self.register_collector(process::Process::new(cache.clock().now()));
        self.register_collector(cache::Watches(cache.clone()));
    }

    pub(crate) fn watch_shards(&self, lease: &str, shards: &Shards) {
        self.register_collector(shards::Election {
            lease: lease.to_owned(),
            shards: shards.clone(),
        });
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Metrics").finish_non_exhaustive()
    }
}

/// controller-runtime's buckets for queues and webhooks, from 10 ns to 1000 s. Go finds each by
/// multiplying the last, and the rounding shows in the `le` labels, so we do the same.
fn decades() -> impl Iterator<Item = f64> {
    std::iter::successors(Some(1e-8), |bound| Some(bound * 10.0)).take(12)
}

type Labels<'a> = Vec<(&'static str, &'a str)>;

/// Writes one name's description and its series.
fn family<'a, M: EncodeMetric + TypedMetric>(
    encoder: &mut DescriptorEncoder<'_>,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (Labels<'a>, M)>,
) -> fmt::Result {
    let mut encoder = encoder.encode_descriptor(name, help, None, M::TYPE)?;
    series
        .into_iter()
        .try_for_each(|(labels, metric)| metric.encode(encoder.encode_family(&labels)?))
}
