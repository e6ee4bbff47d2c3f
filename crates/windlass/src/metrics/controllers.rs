//! The `controller_runtime_*` and `workqueue_*` metrics.

use std::{fmt, sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{
        TypedMetric,
        counter::Counter,
        gauge::{ConstGauge, Gauge},
        histogram::Histogram,
    },
};
use windlass_controller::{Ending, Handle, Observer, QueueObserver};
use windlass_workqueue::{Priority, WorkInProgress};

use super::{decades, family};

const RECONCILE_BUCKETS: [f64; 40] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6, 0.7, 0.8, 0.9,
    1.0, 1.25, 1.5, 1.75, 2.0, 2.5, 3.0, 3.5, 4.0, 4.5, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 15.0, 20.0,
    25.0, 30.0, 40.0, 50.0, 60.0,
];

/// The measurements of one controller and its queue.
#[derive(Debug)]
pub(crate) struct ControllerMetrics {
    successes: Counter,
    repeats: Counter,
    errors: Counter,
    terminal_errors: Counter,
    panics: Counter,
    timeouts: Counter,
    active: Gauge,
    reconcile_time: Histogram,
    low_depth: Gauge,
    normal_depth: Gauge,
    adds: Counter,
    retries: Counter,
    wait_time: Histogram,
    work_time: Histogram,
    in_progress: Mutex<WorkInProgress>,
}

impl Default for ControllerMetrics {
    fn default() -> Self {
        Self {
            successes: Counter::default(),
            repeats: Counter::default(),
            errors: Counter::default(),
            terminal_errors: Counter::default(),
            panics: Counter::default(),
            timeouts: Counter::default(),
            active: Gauge::default(),
            reconcile_time: Histogram::new(RECONCILE_BUCKETS),
            low_depth: Gauge::default(),
            normal_depth: Gauge::default(),
            adds: Counter::default(),
            retries: Counter::default(),
            wait_time: Histogram::new(decades()),
            work_time: Histogram::new(decades()),
            in_progress: Mutex::default(),
        }
    }
}

impl Observer for ControllerMetrics {
    fn reconcile_started(&self) {
        self.active.inc();
    }

    fn reconcile_ended(&self, ending: Ending, took: Duration) {
        self.active.dec();
        self.reconcile_time.observe(took.as_secs_f64());
        let counters: &[&Counter] = match ending {
            Ending::Done => &[&self.successes],
            Ending::Again => &[&self.repeats],
            Ending::Terminal => &[&self.errors, &self.terminal_errors],
            Ending::Panicked => &[&self.errors, &self.panics],
            Ending::TimedOut => &[&self.errors, &self.timeouts],
            _ => &[&self.errors],
        };
        for counter in counters {
            counter.inc();
        }
    }
}

impl QueueObserver for ControllerMetrics {
    fn added(&self) {
        self.adds.inc();
    }

    fn depth(&self, priority: Priority, keys: usize) {
        let gauge = match priority {
            Priority::Low => &self.low_depth,
            _ => &self.normal_depth,
        };
        gauge.set(keys as i64);
    }

    fn retried(&self) {
        self.retries.inc();
    }

    /// controller-runtime counts every delayed add as a retry.
    fn delayed(&self) {
        self.retries.inc();
    }

    fn started(&self, waited: Duration) {
        self.wait_time.observe(waited.as_secs_f64());
    }

    fn finished(&self, worked: Duration) {
        self.work_time.observe(worked.as_secs_f64());
    }

    fn in_progress(&self, work: WorkInProgress) {
        *self.in_progress.lock() = work;
    }
}

/// Every registered controller, so that each name is described once.
#[derive(Clone, Debug, Default)]
pub(super) struct Controllers(Arc<Mutex<Vec<Entry>>>);

#[derive(Debug)]
struct Entry {
    name: String,
    concurrency: usize,
    metrics: Arc<ControllerMetrics>,
}

impl Controllers {
    pub(super) fn add(&self, handle: &Handle, metrics: Arc<ControllerMetrics>) {
        self.0.lock().push(Entry {
            name: handle.name().to_owned(),
            concurrency: handle.concurrency(),
            metrics,
        });
    }
}

impl Collector for Controllers {
    fn encode(&self, encoder: DescriptorEncoder<'_>) -> fmt::Result {
        let entries = self.0.lock();
        let mut page = Page {
            encoder,
            entries: &entries,
            label_names: &["controller"],
        };
        page.reconciles()?;
        page.label_names = &["controller", "name"];
        page.queues()
    }
}

struct Page<'a, 'e> {
    encoder: DescriptorEncoder<'e>,
    entries: &'a [Entry],
    /// The labels whose value is the controller's name.
    label_names: &'a [&'static str],
}

impl Page<'_, '_> {
    fn reconciles(&mut self) -> fmt::Result {
        self.split(
            "controller_runtime_reconcile",
            "Finished reconciles, by result.",
            "result",
            |metrics| {
                [
                    ("success", metrics.successes.clone()),
                    ("requeue_after", metrics.repeats.clone()),
                    // No outcome means this, but dashboards expect the series.
                    ("requeue", Counter::default()),
                    ("error", metrics.errors.clone()),
                ]
            },
        )?;
        self.each(
            "controller_runtime_reconcile_errors",
            "Reconciles that failed in any way.",
            |entry| entry.metrics.errors.clone(),
        )?;
        self.each(
            "controller_runtime_terminal_reconcile_errors",
            "Reconciles that failed and are not retried.",
            |entry| entry.metrics.terminal_errors.clone(),
        )?;
        self.each(
            "controller_runtime_reconcile_panics",
            "Reconciles that panicked.",
            |entry| entry.metrics.panics.clone(),
        )?;
        self.each(
            "controller_runtime_reconcile_timeouts",
            "Reconciles that were dropped at their timeout.",
            |entry| entry.metrics.timeouts.clone(),
        )?;
        self.each(
            "controller_runtime_reconcile_time_seconds",
            "How long a reconcile took.",
            |entry| entry.metrics.reconcile_time.clone(),
        )?;
        self.each(
            "controller_runtime_max_concurrent_reconciles",
            "How many reconciles may run at once.",
            |entry| ConstGauge::new(entry.concurrency as i64),
        )?;
        self.each(
            "controller_runtime_active_workers",
            "How many reconciles are running.",
            |entry| entry.metrics.active.clone(),
        )
    }

    fn queues(&mut self) -> fmt::Result {
        let now = tokio::time::Instant::now().into_std();
        self.split(
            "workqueue_depth",
            "Keys that wait for a worker.",
            "priority",
            |metrics| {
                [
                    ("-100", metrics.low_depth.clone()),
                    ("0", metrics.normal_depth.clone()),
                ]
            },
        )?;
        self.each(
            "workqueue_adds",
            "Keys that became due, merged adds aside.",
            |entry| entry.metrics.adds.clone(),
        )?;
        self.each(
            "workqueue_retries",
            "Retries and other delayed adds.",
            |entry| entry.metrics.retries.clone(),
        )?;
        self.each(
            "workqueue_queue_duration_seconds",
            "How long a due key waited for a worker.",
            |entry| entry.metrics.wait_time.clone(),
        )?;
        self.each(
            "workqueue_work_duration_seconds",
            "How long a worker held a key.",
            |entry| entry.metrics.work_time.clone(),
        )?;
        self.each(
            "workqueue_unfinished_work_seconds",
            "The summed age of the work in progress.",
            |entry| ConstGauge::new(entry.metrics.in_progress.lock().total(now).as_secs_f64()),
        )?;
        self.each(
            "workqueue_longest_running_processor_seconds",
            "The age of the oldest work in progress.",
            |entry| ConstGauge::new(entry.metrics.in_progress.lock().oldest(now).as_secs_f64()),
        )
    }

    /// One series for each controller.
    fn each<M: EncodeMetric + TypedMetric>(
        &mut self,
        name: &str,
        help: &str,
        metric: impl Fn(&Entry) -> M,
    ) -> fmt::Result {
        let labels = self.label_names;
        let series = (self.entries.iter()).map(|entry| (entry.labels(labels), metric(entry)));
        family(&mut self.encoder, name, help, series)
    }

    /// Several for each, told apart by `label`.
    fn split<M: EncodeMetric + TypedMetric, const N: usize>(
        &mut self,
        name: &str,
        help: &str,
        label: &'static str,
        metrics: impl Fn(&ControllerMetrics) -> [(&'static str, M); N],
    ) -> fmt::Result {
        let names = self.label_names;
        let series = self.entries.iter().flat_map(|entry| {
            metrics(&entry.metrics).map(|(value, metric)| {
                let mut labels = entry.labels(names);
                labels.push((label, value));
                (labels, metric)
            })
        });
        family(&mut self.encoder, name, help, series)
    }
}

impl Entry {
    fn labels(&self, names: &[&'static str]) -> super::Labels<'_> {
        names.iter().map(|name| (*name, &*self.name)).collect()
    }
}
