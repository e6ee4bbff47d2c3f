//! `rest_client_requests_total`.

use http::{Method, StatusCode};
use prometheus_client::metrics::{counter::Counter, family::Family};

use super::Metrics;

/// Counts the answers of one API server.
pub(crate) struct Requests {
    host: String,
    counters: Family<[(&'static str, String); 3], Counter>,
}

impl Requests {
    pub(crate) fn new(metrics: &Metrics, host: String) -> Self {
        let counters = Family::default();
        metrics.register(
            "rest_client_requests",
            "Requests to the API server",
            counters.clone(),
        );
        Self { host, counters }
    }

    pub(crate) fn count(&self, method: &Method, answer: Option<StatusCode>) {
        let code = answer.as_ref().map_or("<error>", StatusCode::as_str);
        let labels = [
            ("code", code),
            ("host", &self.host),
            ("method", method.as_str()),
        ];
        let labels = labels.map(|(name, value)| (name, value.to_owned()));
        self.counters.get_or_create(&labels).inc();
    }
}
