use parking_lot::Mutex;
use tokio::sync::OwnedSemaphorePermit;
use tokio_util::sync::CancellationToken;
use windlass_actuation::{Children, Status, Subject};
use windlass_cache::{Cache, Fence, Object, Writer};
use windlass_object::Key;

use crate::{Handle, Source, Wake};

/// What one reconcile works with.
#[derive(Debug)]
pub struct Context {
    pub(crate) handle: Handle,
    pub(crate) object: Object,
    pub(crate) subject: Subject,
    pub(crate) writer: Writer,
    pub(crate) fence: Fence,
    pub(crate) stopping: CancellationToken,
    pub(crate) wake: Wake,
    pub(crate) attempt: u32,
    pub(crate) term: Option<u64>,
    pub(crate) worker: Mutex<Option<OwnedSemaphorePermit>>,
}

impl Context {
    /// The object's namespace and name.
    pub fn key(&self) -> &Key {
        self.object.key()
    }

    /// The object, as the cache held it when the reconcile began.
    pub fn object(&self) -> &Object {
        &self.object
    }

    /// Starts the set of objects that this one should own. See [`Children`].
    pub fn children(&self) -> Children<'_> {
        self.subject.children()
    }

    /// Edits to the object's status. They are written when the reconcile ends, if they change it.
    pub fn status(&self) -> &Status {
        self.subject.status()
    }

    /// The object's Events and finalizers, and its latest version.
    pub fn subject(&self) -> &Subject {
        &self.subject
    }

    /// The shared cache.
    pub fn cache(&self) -> &Cache {
        self.writer.cache()
    }

    /// The writer to use. The key's next reconcile sees its writes, and it obeys the
    /// [`fence`](Self::fence).
    pub fn writer(&self) -> &Writer {
        &self.writer
    }

    /// Closes when the reconcile ends, the Lease is lost or the shutdown deadline passes.
    pub fn fence(&self) -> &Fence {
        &self.fence
    }

    /// Cancelled when a shutdown or a hand-over begins: finish up, and start nothing long.
    pub fn stopping(&self) -> &CancellationToken {
        &self.stopping
    }

    /// What woke the key.
    pub fn wake(&self) -> &Wake {
        &self.wake
    }

    /// One more than the key's failures since its last success.
    pub fn attempt(&self) -> u32 {
        self.attempt
    }

    /// With an election, a number that stays the same while no other replica has had this key.
    pub fn term(&self) -> Option<u64> {
        self.term
    }

    /// Adds a source to the controller, as [`Handle::watch`] does. Every reconcile may call it.
    pub fn watch(&self, source: Source) {
        self.handle.watch(source);
    }

    /// Stops counting this reconcile against the concurrency limit, before a long wait that has a
    /// limit of its own. The key stays in progress.
    pub fn release_worker(&self) {
        self.worker.lock().take();
    }
}
