use std::{
    fmt,
    sync::{Arc, atomic::AtomicBool},
};

use dashmap::DashMap;
use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use windlass_cache::{Cache, Object, Writer};
use windlass_object::{Event, Gvk, Key, Meta};

use crate::{
    Policy, Subject,
    marks::Marks,
    memory::Memory,
    status::Schema,
    watches::{ChildWatch, ChildWatches, OptionalWatch},
};

/// Objects that need another reconcile.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Affected<'a> {
    /// One whose child changed. The event may be the echo of its own write.
    Owner(&'a Key, &'a Event<Object>),
    /// All in this namespace, or all of them, because a pause began or ended.
    Pause(Option<&'a str>),
    /// All, because a watch lost history: a child may have come and gone unseen.
    Gap,
}

pub(crate) type Waker = Arc<dyn Fn(Affected<'_>) + Send + Sync>;

/// What one controller's reconciles share: its policy, the watches on children, and what has been
/// learnt about them. Clones share it too.
#[derive(Clone)]
pub struct Actuator(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) cache: Cache,
    pub(crate) kind: Gvk,
    pub(crate) policy: Policy,
    pub(crate) marks: Marks,
    pub(crate) wake: Waker,
    pub(crate) children: ChildWatches,
    /// Watches held for owners that another replica is in charge of.
    pub(crate) warm: DashMap<Key, Vec<Arc<ChildWatch>>>,
    pub(crate) namespaces: OptionalWatch,
    pub(crate) autoscalers: OptionalWatch,
    pub(crate) schema: Mutex<Schema>,
    /// Whether any reconcile has declared children or edited status.
    pub(crate) is_used: AtomicBool,
    memories: DashMap<Key, Arc<Mutex<Memory>>>,
    _pause: AbortOnDropHandle<()>,
}

impl Actuator {
    /// An actuator for the objects of `kind`. `wake` is told which of them to reconcile again.
    ///
    /// `name` goes into the labels, annotation and finalizer by which it finds children again, so
    /// it must stay the same from release to release.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime.
    pub fn new(
        cache: &Cache,
        name: &str,
        kind: Gvk,
        policy: Policy,
        wake: impl Fn(Affected<'_>) + Send + Sync + 'static,
    ) -> Self {
        let wake: Waker = Arc::new(wake);
        Self(Arc::new(Shared {
            cache: cache.clone(),
            kind,
            marks: Marks::new(name),
            children: ChildWatches::default(),
            warm: DashMap::new(),
            namespaces: OptionalWatch::new("a pause on a namespace has no effect"),
            autoscalers: OptionalWatch::new("only autoscalers among the children are respected"),
            schema: Mutex::default(),
            is_used: AtomicBool::new(false),
            memories: DashMap::new(),
            _pause: policy.pause.wake_on_change(wake.clone()),
            policy,
            wake,
        }))
    }

    /// Begins one reconcile of `object`, whose writes go through `writer`.
    pub fn subject(&self, writer: Writer, object: Object) -> Subject {
        Subject::new(self.0.clone(), writer, object)
    }

    /// Whether `event` starts a deletion or changes an annotation that steers actuation. Such an
    /// event must wake its object, though the generation may be the same.
    pub fn is_steered_by(&self, event: &Event<Object>) -> bool {
        let Some(old) = event.old().map(Object::meta) else {
            return false;
        };
        let new = event.object().meta();
        let differs = |key| old.annotations().get(key) != new.annotations().get(key);
        let mut keys = (self.0.policy.gate.keys().into_iter()).chain(crate::marks::STEERING);
        old.is_deleting() != new.is_deleting() || keys.any(differs)
    }

    /// Frees what is held for an object that is gone, and stops the watches that only it needed.
    pub fn forget(&self, key: &Key) {
        self.0.memories.remove(key);
    }
}

impl Shared {
    pub(crate) fn memory(&self, owner: &Meta) -> Arc<Mutex<Memory>> {
        let entry = self.memories.entry(owner.key().clone()).or_default();
        entry.lock().belongs_to(owner.uid());
        entry.clone()
    }
}

impl fmt::Debug for Actuator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Actuator({})", self.0.kind)
    }
}
