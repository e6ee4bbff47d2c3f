//! The watches that actuation starts by itself.

use std::{
    collections::HashMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::StreamExt;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio_util::task::AbortOnDropHandle;
use windlass_cache::{Cache, Notice, Query, Share, View};
use windlass_handler::{Handler, Predicate};
use windlass_object::{GroupKind, Key, Meta, Origin, Scope};
use windlass_ownership::{annotated_owner, referenced_controller};

use crate::{
    error::Error,
    wake::{Affected, Waker},
};

const SYNC_LIMIT: Duration = Duration::from_secs(60);

/// A view, and the task that turns its events into wakes.
pub(crate) struct Watch {
    view: View,
    _forwarder: Option<AbortOnDropHandle<()>>,
}

impl Watch {
    pub(crate) fn silent(view: View) -> Self {
        let (view, _forwarder) = (view.unrecorded(), None);
        Self { view, _forwarder }
    }

    pub(crate) fn forwarding(view: View, task: impl Future<Output = ()> + Send + 'static) -> Self {
        Self {
            _forwarder: Some(AbortOnDropHandle::new(tokio::spawn(task))),
            ..Self::silent(view)
        }
    }

    /// The synced watch that covers a namespace, or objects in none.
    async fn synced_part(&self, namespace: Option<&str>) -> Result<Option<View>, Error> {
        match self.view.part_for(namespace) {
            Some(part) => synced(part).await.map(Some),
            None => Ok(None),
        }
    }
}

async fn synced(view: View) -> Result<View, Error> {
    match tokio::time::timeout(SYNC_LIMIT, view.synced()).await {
        Ok(synced) => Ok(synced.map(|()| view)?),
        Err(_) => Err(view.failure().map_or_else(
            || Error::other(format!("no list of {} within {SYNC_LIMIT:?}", view.gvk())),
            Error::from,
        )),
    }
}

/// A watch that the controller can do without, if it lacks the permission.
pub(crate) struct OptionalWatch {
    watch: OnceCell<Option<Watch>>,
    consequence: &'static str,
}

impl OptionalWatch {
    pub(crate) fn new(consequence: &'static str) -> Self {
        let watch = OnceCell::new();
        Self { watch, consequence }
    }

    /// What it shows of a namespace, or of objects in none. A refusal of the first call lasts until
    /// the process restarts, so that it is not asked again and again.
    pub(crate) async fn view(
        &self,
        namespace: Option<&str>,
        start: impl FnOnce() -> Watch,
    ) -> Result<Option<View>, Error> {
        let first = || async {
            let watch = start();
            match watch.synced_part(namespace).await {
                Ok(_) => Ok(Some(watch)),
                Err(error) if error.is_forbidden() => {
                    tracing::info!(%error, "{}", self.consequence);
                    Ok(None)
                }
                Err(error) => Err(error),
            }
        };
        let Some(watch) = self.watch.get_or_try_init(first).await? else {
            return Ok(None);
        };
        match watch.synced_part(namespace).await {
            Err(error) if error.is_forbidden() => Ok(None),
            view => view,
        }
    }
}

/// A watch on one kind of child. It runs while the memory of some owner holds it.
pub(crate) struct ChildWatch {
    watch: Watch,
    follows_status: Arc<AtomicBool>,
}

impl ChildWatch {
    pub(crate) fn follow_status(&self) {
        self.follows_status.store(true, Relaxed);
    }

    pub(crate) async fn synced(&self) -> Result<View, Error> {
        synced(self.watch.view.clone()).await
    }
}

pub(crate) struct ChildWatches {
    cache: Cache,
    owner_kind: GroupKind,
    /// The shards whose owners' children are kept, if not all.
    share: Option<Share>,
    wake: Waker,
    running: Mutex<HashMap<Query, Weak<ChildWatch>>>,
}

impl ChildWatches {
    pub(crate) fn new(cache: Cache, owners: &Query, wake: Waker) -> Self {
        Self {
            cache,
            owner_kind: owners.gvk().group_kind().clone(),
            share: owners.share().cloned(),
            wake,
            running: Mutex::default(),
        }
    }

    /// The cache's usual watch of `query`, or one of `namespace` alone if that does not cover it.
    pub(crate) fn covering(
        &self,
        query: Query,
        namespace: Option<&str>,
        owner: &Key,
    ) -> Arc<ChildWatch> {
        let scope = match owner.namespace() {
            Some(_) => Scope::Namespaced,
            None => Scope::Cluster,
        };
        // A chosen namespace may lack its RoleBinding, which must not hold up the owners in others.
        if namespace.is_some() && self.cache.namespace_selector().is_some() {
            return self.join(query.namespaces(namespace), scope);
        }
        let usual = self.join(query.clone(), scope);
        match usual.watch.view.covers(namespace) {
            true => usual,
            false => self.join(query.namespaces(namespace), scope),
        }
    }

    fn join(&self, query: Query, owner_scope: Scope) -> Arc<ChildWatch> {
        let mut running = self.running.lock();
        if let Some(watch) = running.get(&query).and_then(Weak::upgrade) {
            return watch;
        }
        // Only when the map would grow, so that many watches cost linear time.
        if running.len() == running.capacity() {
            running.retain(|_, watch| watch.strong_count() > 0);
        }
        let watch = Arc::new(self.start(query.clone(), owner_scope));
        running.insert(query, Arc::downgrade(&watch));
        watch
    }

    fn start(&self, mut query: Query, owner_scope: Scope) -> ChildWatch {
        if let Some(share) = &self.share {
            let kind = self.owner_kind.clone();
            query = query.within(share, move |child: &Meta| {
                let referenced = referenced_controller(child, &kind, owner_scope);
                let owners = [referenced, annotated_owner(child, &kind)];
                owners.into_iter().flatten().flatten().collect()
            });
        }
        let view = self.cache.watch(query);
        let mut notices = view.subscribe();
        let follows_status = Arc::new(AtomicBool::new(false));
        let all_changes = follows_status.clone();
        let matters = Predicate::new(move |_| all_changes.load(Relaxed))
            .or(Predicate::changed_beyond_status());
        let owners = Handler::owned_by(self.owner_kind.clone(), owner_scope).filter(matters);
        let wake = self.wake.clone();
        let watch = Watch::forwarding(view, async move {
            while let Some(notice) = notices.next().await {
                match notice {
                    // An owner reads the view only once it is synced, so it has seen what was there.
                    Notice::Event(it)
                        if matches!(it.origin(), Origin::Initial | Origin::Resync) => {}
                    Notice::Event(event) => {
                        (owners.keys(&event).iter())
                            .for_each(|key| wake(Affected::Owner(key, &event)));
                    }
                    Notice::Gap => wake(Affected::Gap),
                    _ => {}
                }
            }
        });
        ChildWatch {
            watch,
            follows_status,
        }
    }
}
