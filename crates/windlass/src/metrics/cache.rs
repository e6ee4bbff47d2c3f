//! The size and age of the cache, by kind.

use std::{collections::BTreeMap, fmt, time::Duration};

use prometheus_client::{
    collector::Collector, encoding::DescriptorEncoder, metrics::gauge::ConstGauge,
};
use windlass_cache::Cache;
use windlass_object::Gvk;

use super::family;

#[derive(Debug)]
pub(super) struct Watches(pub(super) Cache);

/// All the watches of one kind: namespaces and selectors would be unbounded labels.
#[derive(Default)]
struct Total {
    objects: usize,
    bytes: usize,
    age: Duration,
}

impl Collector for Watches {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let mut kinds = BTreeMap::<Gvk, Total>::new();
        for watch in self.0.stats() {
            let total = kinds.entry(watch.gvk).or_default();
            total.objects += watch.objects;
            total.bytes += watch.bytes;
            total.age = total.age.max(watch.age);
        }
        let mut gauge = |name, help, value: fn(&Total) -> f64| {
            let series = kinds.iter().map(|(gvk, total)| {
                let labels = vec![
                    ("group", gvk.group()),
                    ("version", gvk.version()),
                    ("kind", gvk.kind()),
                ];
                (labels, ConstGauge::new(value(total)))
            });
            family(&mut encoder, name, help, series)
        };
        gauge("windlass_cache_objects", "Cached objects.", |total| {
            total.objects as f64
        })?;
        gauge(
            "windlass_cache_bytes",
            "The compressed size of the cached bodies.",
            |total| total.bytes as f64,
        )?;
        gauge(
            "windlass_cache_age_seconds",
            "The time since the server last answered the kind's stalest watch.",
            |total| total.age.as_secs_f64(),
        )
    }
}
