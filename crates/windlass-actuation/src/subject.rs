use std::{
    fmt,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use parking_lot::Mutex;
use serde_json::{Value, json};
use windlass_cache::{Object, Write, Writer};
use windlass_object::Meta;
use windlass_ownership::Owner;

use crate::{
    Children, Error, Status, Verdict, actuator::Shared, lifecycle::Findings, memory::Memory,
};

/// How often a write under a version precondition is tried before its conflict is given up on.
pub(crate) const ATTEMPTS: usize = 5;

/// The object that one reconcile is about.
///
/// It follows its own writes. When one meets a conflict, it reads the object again and retries.
pub struct Subject {
    pub(crate) shared: Arc<Shared>,
    pub(crate) writer: Writer,
    pub(crate) edits: Status,
    pub(crate) findings: Mutex<Findings>,
    latest: Mutex<Latest>,
}

struct Latest {
    object: Object,
    /// The generation that this reconcile acts on.
    generation: Option<i64>,
}

impl Subject {
    pub(crate) fn new(shared: Arc<Shared>, writer: Writer, object: Object) -> Self {
        let generation = object.meta().generation();
        Self {
            shared,
            writer,
            edits: Status::default(),
            findings: Mutex::default(),
            latest: Mutex::new(Latest { object, generation }),
        }
    }

    /// The latest version that this reconcile has seen or written.
    pub fn object(&self) -> Object {
        self.latest.lock().object.clone()
    }

    /// Starts the set of objects that it should own.
    pub fn children(&self) -> Children<'_> {
        self.shared.is_used.store(true, Relaxed);
        Children::new(self)
    }

    /// The edits that [`write_status`](Self::write_status) will write.
    pub fn status(&self) -> &Status {
        self.shared.is_used.store(true, Relaxed);
        &self.edits
    }

    /// What the [`Gate`](crate::Gate) says, given the pauses of its namespace and the controller.
    pub async fn verdict(&self) -> Result<Verdict, Error> {
        let object = self.object();
        let gate = &self.shared.policy.gate;
        Ok(
            match self.shared.pause_over(object.key().namespace()).await? {
                Ok(paused) if gate.reads_body(object.meta()) => {
                    gate.verdict(&object.decode()?, paused)
                }
                Ok(paused) => gate.verdict_by_metadata(object.meta(), paused),
                Err(error) => Verdict::Invalid(error),
            },
        )
    }

    /// Adds a finalizer, unless it is there.
    pub async fn add_finalizer(&self, name: &str) -> Result<(), Error> {
        let patch = |meta: &Meta| Some(json!({"finalizers": finalizers_with(meta, name)?}));
        self.patch_metadata(patch).await?.ok_or_else(|| self.gone())
    }

    /// Removes those of these finalizers that are there. An object that is gone is no error.
    pub async fn remove_finalizers(&self, names: &[&str]) -> Result<(), Error> {
        let patch = |meta: &Meta| {
            let rest: Vec<_> = meta.finalizers().filter(|it| !names.contains(it)).collect();
            (rest.len() < meta.finalizers().count()).then(|| json!({"finalizers": rest}))
        };
        self.patch_metadata(patch).await.map(drop)
    }

    /// Merges in what `patch` gives for the latest metadata. It returns `None` if the object is gone.
    pub(crate) async fn patch_metadata(
        &self,
        patch: impl Fn(&Meta) -> Option<Value>,
    ) -> Result<Option<()>, Error> {
        let patch = &patch;
        let attempt = |object: Object| async move {
            let Some(metadata) = patch(object.meta()) else {
                return Ok(None);
            };
            let write = Write::merge_patch(object.id(), json!({"metadata": metadata}))
                .if_version(object.meta().resource_version());
            Ok(Some(self.writer.write(write).await?))
        };
        Ok(self.update(attempt).await?.map(drop))
    }

    /// Runs `attempt` on the latest version until it meets no conflict. It returns whether that
    /// wrote, or `None` if the object is gone.
    pub(crate) async fn update<F>(
        &self,
        attempt: impl Fn(Object) -> F,
    ) -> Result<Option<bool>, Error>
    where
        F: Future<Output = Result<Option<Object>, Error>>,
    {
        let mut attempts = 1;
        loop {
            let object = self.object();
            match attempt(object.clone()).await {
                Ok(None) => return Ok(Some(false)),
                Ok(Some(written)) => {
                    let mut latest = self.latest.lock();
                    // For some kinds, an annotation advances the generation.
                    if latest.generation == object.meta().generation() {
                        latest.generation = written.meta().generation();
                    }
                    latest.object = written;
                    return Ok(Some(true));
                }
                Err(error) if error.request().is_some_and(|it| it.is_not_found()) => {
                    return Ok(None);
                }
                Err(error) if error.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                Err(error) => return Err(error),
            }
            match self.shared.cache.read_live(&object.id()).await? {
                Some(live) if live.meta().uid() == object.meta().uid() => {
                    self.latest.lock().object = live;
                }
                _ => return Ok(None),
            }
        }
    }

    pub(crate) fn gone(&self) -> Error {
        Error::other(format!("{} no longer exists", self.object().id()))
    }

    pub(crate) fn generation(&self) -> Option<i64> {
        self.latest.lock().generation
    }

    pub(crate) fn owner(&self) -> Result<Owner, Error> {
        Ok(Owner::of(&self.shared.kind, self.object().meta())?)
    }

    pub(crate) fn memory(&self) -> Arc<Mutex<Memory>> {
        self.shared.memory(self.object().meta())
    }
}

/// The finalizers with one more, if it is missing.
pub(crate) fn finalizers_with<'a>(meta: &'a Meta, name: &'a str) -> Option<Vec<&'a str>> {
    let is_missing = meta.finalizers().all(|it| it != name);
    is_missing.then(|| meta.finalizers().chain([name]).collect())
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Subject({})", self.object().id())
    }
}
