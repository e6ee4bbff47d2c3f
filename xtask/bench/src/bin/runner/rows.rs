//! What is reported. Lower is better in every row.

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(crate) unit: &'static str,
    /// The least that the best peer's figure over ours should be.
    pub(crate) target: Option<f64>,
}

const fn row(name: &'static str, unit: &'static str, target: Option<f64>) -> Row {
    Row { name, unit, target }
}

pub(crate) const ROWS: &[Row] = &[
    row("queue-cycle", "ns", Some(2.0)),
    row("queue-contended", "ns", Some(1.5)),
    row("queue-bytes", "B", Some(1.2)),
    row("cache-bytes", "B", Some(6.0)),
    row("cache-peak", "MB", Some(7.0)),
    row("cache-sync", "ms", Some(1.2)),
    row("cache-read", "µs", Some(1.0)),
    row("cache-metadata-bytes", "B", None),
    row("cache-mix-bytes", "B", None),
    row("controller-event", "µs", Some(1.1)),
    row("controller-event-requests", "requests", None),
    row("controller-event-writes", "writes", None),
    row("controller-event-memory", "MB", Some(1.2)),
    row("controller-restart", "ms", Some(1.0)),
    row("controller-restart-requests", "requests", None),
    row("controller-restart-writes", "writes", None),
    row("shard-memory", "MB", Some(2.2)),
    row("helm-install", "s", Some(1.6)),
    row("helm-install-requests", "requests", None),
    row("helm-install-writes", "writes", None),
    row("helm-install-peak", "MB", Some(0.6)),
    row("helm-idle", "s", Some(200.0)),
    row("helm-idle-requests", "requests", None),
    row("helm-idle-writes", "writes", None),
    row("helm-restart", "s", Some(50.0)),
    row("helm-restart-requests", "requests", None),
    row("helm-restart-writes", "writes", None),
    row("helm-repair", "ms", Some(12.0)),
    row("helm-repair-requests", "requests", None),
    row("helm-repair-writes", "writes", None),
    row("helm-memory", "MB", Some(4.0)),
    row("smallest-build", "s", Some(0.85)),
    row("smallest-size", "MB", Some(0.8)),
];
