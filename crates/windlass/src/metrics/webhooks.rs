//! The `controller_runtime_webhook_*` metrics. Only the paths of hooks become labels.

use prometheus_client::metrics::{counter::Counter, family::Family, histogram::Histogram};
use windlass_webhook::Server;

use super::{Metrics, decades};

type Label = (&'static str, String);

#[derive(Clone)]
pub(super) struct Webhooks {
    requests: Family<[Label; 2], Counter>,
    latency: Family<[Label; 1], Histogram>,
}

impl Metrics {
    pub(crate) fn watch_webhooks(&self, server: Server) -> Server {
        let Webhooks { requests, latency } =
            self.webhooks.get_or_init(|| Webhooks::new(self)).clone();
        server.observer(move |served| {
            let webhook = || ("webhook", served.path.to_owned());
            requests
                .get_or_create(&[("code", served.code.to_string()), webhook()])
                .inc();
            latency
                .get_or_create(&[webhook()])
                .observe(served.took.as_secs_f64());
        })
    }
}

impl Webhooks {
    fn new(metrics: &Metrics) -> Self {
        let webhooks = Self {
            requests: Family::default(),
            latency: Family::new_with_constructor(|| Histogram::new(decades())),
        };
        metrics.register(
            "controller_runtime_webhook_requests",
            "Admission requests, by HTTP status",
            webhooks.requests.clone(),
        );
        metrics.register(
            "controller_runtime_webhook_latency_seconds",
            "How long an admission request took",
            webhooks.latency.clone(),
        );
        webhooks
    }
}
