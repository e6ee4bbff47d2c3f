//! The metrics that operator-sdk adds to controller-runtime's, and the endpoint with TLS.

mod access;
mod secure;

use std::fmt;

use windlass::{
    Manager,
    cache::View,
    prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType},
};

pub(crate) use self::secure::serve_securely;
use crate::{COMMIT, VERSION, watches::Watch};

pub(crate) fn register(manager: &Manager, watches: &[Watch]) {
    let views = watches
        .iter()
        .map(|watch| manager.cache().watch(watch.query()));
    manager
        .metrics()
        .register_collector(Operator(views.collect()));
}

/// Reads the cache at each scrape, so a deleted resource leaves no series behind.
#[derive(Debug)]
struct Operator(Vec<View>);

impl Collector for Operator {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let help = "Build information for the helm-operator binary";
        let mut build =
            encoder.encode_descriptor("helm_operator_build_info", help, None, MetricType::Gauge)?;
        build
            .encode_family(&[("commit", COMMIT), ("version", VERSION)])?
            .encode_gauge(&1_i64)?;

        let help = "Timestamp at which a resource was created";
        let mut created = encoder.encode_descriptor(
            "resource_created_at_seconds",
            help,
            None,
            MetricType::Gauge,
        )?;
        for view in &self.0 {
            let gvk = view.gvk();
            for resource in view.cached() {
                let meta = resource.meta();
                let Ok(time) = meta.creation_timestamp().parse::<jiff::Timestamp>() else {
                    continue;
                };
                let labels = [
                    ("group", gvk.group()),
                    ("kind", gvk.kind()),
                    ("name", meta.key().name()),
                    ("namespace", meta.key().namespace().unwrap_or_default()),
                    ("version", gvk.version()),
                ];
                created
                    .encode_family(&labels)?
                    .encode_gauge(&time.as_second())?;
            }
        }
        Ok(())
    }
}
