use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    sync::{Arc, OnceLock, atomic::AtomicU64},
    time::Duration,
};

use dashmap::DashMap;
use parking_lot::{Mutex, RwLock};
use tokio::{sync::mpsc, time::Instant};
use windlass_actuation::Actuator;
use windlass_cache::{Ledger, Object, View};
use windlass_object::{Event, Gvk, Key, Origin};
use windlass_workqueue::Queue;

use crate::{
    Source, Wake, builder::Settings, held::Held, readers::Readers, shards::Term, source::SourceId,
};

/// Looks into a controller and adds sources to it, before or after its start. Clones are cheap.
#[derive(Clone)]
pub struct Handle(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) settings: Settings,
    pub(crate) primary: View,
    pub(crate) held: Option<Held>,
    /// Whether the reconciler has a `cleanup` of its own, once that has been tried.
    pub(crate) has_cleanup: OnceLock<bool>,
    pub(crate) readers: Readers,
    pub(crate) ledger: Ledger,
    pub(crate) actuator: Actuator,
    pub(crate) queue: Queue<Key>,
    pub(crate) records: DashMap<Key, Record>,
    /// For each shard, the latest term in which the cache has caught up.
    pub(crate) terms: RwLock<BTreeMap<u32, Term>>,
    pub(crate) known_sources: Mutex<HashSet<SourceId>>,
    pub(crate) reference_indexes: AtomicU64,
    pub(crate) added: mpsc::UnboundedSender<Source>,
    /// One entry for each source that the start waits for.
    pub(crate) unsynced: Mutex<Vec<Gvk>>,
}

/// What is kept for a key from its first wake until a worker finds it gone.
#[derive(Default)]
pub(crate) struct Record {
    pub(crate) pending: Option<Wake>,
    pub(crate) last_run: Option<(Wake, Instant)>,
    pub(crate) last_error: Option<Box<str>>,
    /// The object was deleted since the last run, even if there is one of its name again.
    pub(crate) deleted: bool,
}

/// Where a key stands. See [`Handle::inspect`].
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct KeyReport {
    /// Why it last ran.
    pub last_wake: Option<Wake>,
    /// When that reconcile began.
    pub last_run: Option<Instant>,
    /// Its last error, unless it has succeeded since.
    pub last_error: Option<String>,
    /// Its failures since the last success.
    pub failures: u32,
    /// Whether a worker has it.
    pub in_progress: bool,
    /// When it is due. Zero if it waits for a worker.
    pub next_run_in: Option<Duration>,
}

impl Handle {
    /// The controller's name.
    pub fn name(&self) -> &str {
        &self.0.settings.name
    }

    /// How many reconciles may run at once.
    pub fn concurrency(&self) -> usize {
        self.0.settings.concurrency
    }

    /// The kinds whose first list the start waits for. Empty once it has started.
    pub fn waiting_for(&self) -> Vec<String> {
        self.0.unsynced.lock().iter().map(Gvk::to_string).collect()
    }

    /// Adds a source, unless there is one of the same name and query. A [`Source::owned`] is named by
    /// the place in the code that makes it.
    ///
    /// One that is added after the start holds up nothing. When it has listed, every key runs once
    /// more at low priority, since something may have changed before it could be seen.
    pub fn watch(&self, source: Source) {
        if self.0.known_sources.lock().insert(source.id()) {
            // This fails only if the controller has stopped.
            let _ = self.0.added.send(source);
        }
    }

    /// Adds a source even beside one of its name and query, which may have another filter.
    pub(crate) fn add(&self, source: Source) {
        self.0.known_sources.lock().insert(source.id());
        let _ = self.0.added.send(source);
    }

    /// The keys of the objects that this replica is in charge of.
    pub fn keys(&self) -> Vec<Key> {
        let objects = self.0.primary.cached();
        let keys = objects.iter().map(Object::key);
        keys.filter(|key| self.0.holds(key)).cloned().collect()
    }

    /// Where a key stands, if it is one of [`keys`](Self::keys).
    pub fn inspect(&self, key: &Key) -> Option<KeyReport> {
        let part = self.0.primary.part_for(key.namespace())?;
        (part.has_synced() && self.0.holds(key)).then(|| part.get(key))??;
        let mut report = KeyReport::default();
        if let Some(record) = self.0.records.get(key) {
            (report.last_wake, report.last_run) = record.last_run.clone().unzip();
            report.last_error = record.last_error.as_deref().map(str::to_owned);
        }
        if let Some(status) = self.0.queue.inspect(key) {
            report.failures = status.failures;
            report.in_progress = status.in_progress;
            report.next_run_in = status.next_run_in;
        }
        Some(report)
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Handle({})", self.name())
    }
}

impl Shared {
    /// Queues a key. Another replica's is dropped, since gaining a shard queues all of its keys.
    pub(crate) fn wake(&self, key: Key, wake: Wake) {
        if !self.holds(&key) {
            return;
        }
        let priority = wake.priority();
        let mut record = self.records.entry(key.clone()).or_default();
        if (record.pending.as_ref()).is_none_or(|first| first.priority() < priority) {
            record.pending = Some(wake);
        }
        drop(record);
        // This fails only during the shutdown.
        let _ = self.queue.add_with(key, priority);
    }

    /// Queues a key, unless the event is the echo of its own write.
    pub(crate) fn wake_by(self: &Arc<Self>, key: &Key, event: &Event<Object>, wake: Wake) {
        let (shared, woken) = (Arc::clone(self), key.clone());
        (self.ledger).unless_echo(key, event, move || shared.wake(woken, wake));
    }

    /// Queues the chosen keys that a restart would. Those that are not listed yet are woken by their list.
    pub(crate) fn wake_all(&self, wake: &Wake, chosen: impl Fn(&Key) -> bool) {
        let deleted = self.held.iter().flat_map(Held::deleted);
        for object in self.primary.cached().into_iter().chain(deleted) {
            if chosen(object.key()) && self.admits(&object) {
                self.wake(object.key().clone(), wake.clone());
            }
        }
    }

    /// Drops a key's backoff and timer, and has a worker look at what is left of it.
    pub(crate) fn retire(&self, key: &Key) {
        self.queue.forget(key);
        let _ = self.queue.add(key.clone());
    }

    /// Whether the filter would let the object through at a start, or its deletion waits for us.
    pub(crate) fn admits(&self, object: &Object) -> bool {
        let listed = Event::create(object.clone()).with_origin(Origin::Initial);
        self.actuator.holds_up(object)
            || crate::worker::catch_panic(|| self.settings.filter.allows(&listed))
    }

    pub(crate) fn shard(&self, key: &Key) -> u32 {
        (self.settings.shards.as_ref()).map_or(0, |all| all.shard_of(key.namespace(), key.name()))
    }

    /// None until the cache has caught up with the shard's former holder.
    pub(crate) fn term(&self, key: &Key) -> Option<Term> {
        let shard = self.shard(key);
        let number = self.settings.shards.as_ref()?.term(shard)?;
        (self.terms.read().get(&shard))
            .filter(|it| it.number == number)
            .cloned()
    }

    pub(crate) fn holds(&self, key: &Key) -> bool {
        self.settings.shards.is_none() || self.term(key).is_some()
    }
}
