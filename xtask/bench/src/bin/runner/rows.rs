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
    row("queue-contended", "ns", Some(1.3)),
    row("queue-bytes", "B", Some(1.2)),
    row("cache-bytes", "B", Some(5.0)),
    row("cache-peak", "MB", Some(5.0)),
    row("cache-sync", "ms", Some(0.9)),
    row("cache-read", "µs", Some(0.8)),
    row("cache-metadata-bytes", "B", None),
    row("cache-mix-bytes", "B", None),
    row("controller-event", "µs", Some(2.0)),
    row("controller-event-requests", "requests", None),
    row("controller-event-writes", "writes", None),
    row("controller-event-memory", "MB", None),
    row("controller-restart", "ms", Some(0.8)),
    row("controller-restart-requests", "requests", None),
    row("controller-restart-writes", "writes", None),
    row("helm-install", "s", Some(1.3)),
    row("helm-install-requests", "requests", None),
    row("helm-install-writes", "writes", None),
    row("helm-install-peak", "MB", None),
    row("helm-idle", "s", Some(100.0)),
    row("helm-idle-requests", "requests", None),
    row("helm-idle-writes", "writes", None),
    row("helm-restart", "s", Some(20.0)),
    row("helm-restart-requests", "requests", None),
    row("helm-restart-writes", "writes", None),
    row("helm-repair", "ms", Some(8.0)),
    row("helm-repair-requests", "requests", None),
    row("helm-repair-writes", "writes", None),
    row("helm-memory", "MB", Some(3.0)),
    row("smallest-build", "s", None),
    row("smallest-size", "MB", None),
];
