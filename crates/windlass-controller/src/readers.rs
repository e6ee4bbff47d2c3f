//! The watches behind what reconciles have read, each kept while some key depends on it.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::{Arc, Weak},
};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use windlass_cache::{Cache, Notice, Object, Query, Subscription, View};
use windlass_object::{Event, Key, Origin};

#[derive(Default)]
pub(crate) struct Readers(Mutex<Tables>);

#[derive(Default)]
struct Tables {
    watches: HashMap<Query, Watch>,
    keys: HashMap<Key, Reads>,
}

struct Watch {
    view: View,
    readers: Arc<Mutex<BTreeSet<Key>>>,
    _forwarder: AbortOnDropHandle<()>,
}

/// What one key has read. A failed reconcile may not have come as far as the last good one.
#[derive(Default)]
struct Reads {
    running: Vec<Query>,
    failed: Vec<Query>,
    succeeded: Vec<Query>,
}

impl Readers {
    /// The view of `query`, whose changes from now on are given to `wake` with `key`.
    pub(crate) fn join(
        &self,
        cache: &Cache,
        query: &Query,
        key: &Key,
        wake: impl Fn(&Key, &Event<Object>) + Send + 'static,
    ) -> View {
        let mut tables = self.0.lock();
        tables
            .keys
            .entry(key.clone())
            .or_default()
            .running
            .push(query.clone());
        let watch = tables.watches.entry(query.clone()).or_insert_with(|| {
            let (view, readers) = (cache.watch(query.clone()), Arc::default());
            let forward = forward(view.subscribe(), Arc::downgrade(&readers), wake);
            Watch {
                view,
                readers,
                _forwarder: AbortOnDropHandle::new(tokio::spawn(forward)),
            }
        });
        watch.readers.lock().insert(key.clone());
        watch.view.clone()
    }

    /// Lets go of what the key has ceased to read.
    pub(crate) fn end_reconcile(&self, key: &Key, has_succeeded: bool) {
        let mut tables = self.0.lock();
        let Some(Reads {
            running,
            mut failed,
            succeeded,
        }) = tables.keys.remove(key)
        else {
            return;
        };
        let reads = match has_succeeded {
            true => {
                failed.extend(succeeded);
                Reads {
                    succeeded: running,
                    ..Reads::default()
                }
            }
            false => Reads {
                failed: running,
                succeeded,
                ..Reads::default()
            },
        };
        let current: HashSet<_> = reads.failed.iter().chain(&reads.succeeded).collect();
        failed
            .iter()
            .filter(|it| !current.contains(it))
            .for_each(|it| tables.leave(it, key));
        if !current.is_empty() {
            tables.keys.insert(key.clone(), reads);
        }
    }

    pub(crate) fn forget(&self, key: &Key) {
        let mut tables = self.0.lock();
        let Reads {
            running,
            failed,
            succeeded,
        } = tables.keys.remove(key).unwrap_or_default();
        [running, failed, succeeded]
            .iter()
            .flatten()
            .for_each(|it| tables.leave(it, key));
    }
}

impl Tables {
    fn leave(&mut self, query: &Query, key: &Key) {
        let is_unread = self.watches.get(query).is_some_and(|watch| {
            let mut readers = watch.readers.lock();
            readers.remove(key);
            readers.is_empty()
        });
        if is_unread {
            self.watches.remove(query);
        }
    }
}

async fn forward(
    mut notices: Subscription,
    readers: Weak<Mutex<BTreeSet<Key>>>,
    wake: impl Fn(&Key, &Event<Object>),
) {
    while let Some(notice) = notices.next().await {
        // A view is read only once it has synced, so its first list is no news.
        if let Notice::Event(event) = notice
            && !matches!(event.origin(), Origin::Initial | Origin::Resync)
        {
            let keys = readers.upgrade().map(|it| it.lock().clone());
            keys.iter().flatten().for_each(|key| wake(key, &event));
        }
    }
}
