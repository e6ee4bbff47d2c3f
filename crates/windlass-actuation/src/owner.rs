//! The object that one reconcile is about: its latest version, and writes to it.

use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};
use windlass_cache::{Object, Write, Writer};
use windlass_object::{Meta, Pairs};
use windlass_ownership::{Owner, marks::is_record};

use crate::{
    error::Error,
    memory::{Memory, fingerprint},
    shared::Shared,
};

/// How often a write under a version precondition is tried before its conflict is given up on.
pub(crate) const ATTEMPTS: usize = 5;

pub(crate) struct OwnerHandle {
    pub(crate) shared: Arc<Shared>,
    pub(crate) writer: Writer,
    /// The version that the reconcile began with.
    basis: Object,
    latest: Mutex<Latest>,
}

struct Latest {
    object: Object,
    /// The generation that this reconcile acts on.
    generation: Option<i64>,
    /// Whether its labels and annotations are known to change with every reconcile.
    churns: bool,
}

impl OwnerHandle {
    pub(crate) fn new(shared: Arc<Shared>, writer: Writer, basis: Object) -> Self {
        let latest = Latest {
            object: basis.clone(),
            generation: basis.meta().generation(),
            churns: false,
        };
        Self {
            shared,
            writer,
            basis,
            latest: Mutex::new(latest),
        }
    }

    pub(crate) fn object(&self) -> Object {
        self.latest.lock().object.clone()
    }

    pub(crate) fn basis(&self) -> &Object {
        &self.basis
    }

    pub(crate) fn began_with_body(&self) -> bool {
        self.basis.has_body()
    }

    pub(crate) fn generation(&self) -> Option<i64> {
        self.latest.lock().generation
    }

    pub(crate) fn as_owner(&self) -> Result<Owner, Error> {
        Ok(Owner::of(&self.shared.kind, self.basis.meta())?)
    }

    pub(crate) fn memory(&self) -> Arc<Mutex<Memory>> {
        self.shared.memory(self.basis.meta())
    }

    /// Reads it from the server. It gives none if it is gone, or another has its name.
    pub(crate) async fn refresh(&self) -> Result<Option<Object>, Error> {
        let live = self.shared.cache.read_live(&self.basis.id()).await?;
        let live = live.filter(|it| it.meta().uid() == self.basis.meta().uid());
        live.iter()
            .for_each(|it| self.latest.lock().object = it.clone());
        Ok(live)
    }

    /// Fails unless the server still has the owner as the reconcile read it.
    pub(crate) async fn confirm(&self, expects_deletion: bool) -> Result<Object, Error> {
        let live = self.refresh().await?.ok_or_else(|| self.gone())?;
        self.check(live.meta(), expects_deletion).map(|()| live)
    }

    /// Fails unless `live` asks for the same as the version that the reconcile read.
    pub(crate) fn check(&self, live: &Meta, expects_deletion: bool) -> Result<(), Error> {
        let basis = self.basis.meta();
        let is_same_spec = match (basis.content_digest(), live.content_digest()) {
            (Some(read), Some(now)) => read == now,
            _ => self.generation() == live.generation(),
        };
        let is_same_life = basis.is_deleting() == live.is_deleting();
        let differs = |key: &str| basis.annotations().get(key) != live.annotations().get(key);
        let is_steered_alike = !self.shared.policy.gate.keys().any(differs);
        let is_current = (is_same_life && is_same_spec) || (expects_deletion && live.is_deleting());
        match is_current && is_steered_alike && self.has_same_metadata(live) {
            true => Ok(()),
            false => Err(Error::outdated(format_args!(
                "{} has changed since it was read",
                self.basis.id()
            ))),
        }
    }

    /// A reconciler that stamps its own object each time would never be current. So a difference
    /// is let pass if the cache had caught up with the last one.
    fn has_same_metadata(&self, live: &Meta) -> bool {
        let (read, now) = (chosen_metadata(self.basis.meta()), chosen_metadata(live));
        if read == now {
            return true;
        }
        let before = self.memory().lock().contradiction.replace(now);
        let mut latest = self.latest.lock();
        latest.churns |= before == Some(read);
        latest.churns
    }

    /// Merges `metadata` into `object`, unless that is no longer the version on the server.
    pub(crate) async fn patch_once(
        &self,
        object: &Object,
        metadata: Value,
    ) -> Result<Object, Error> {
        let write = Write::merge_patch(object.id(), json!({"metadata": metadata}));
        let written = self
            .writer
            .write(write.if_version(object.meta().resource_version()))
            .await?;
        self.follow(object, &written);
        Ok(written)
    }

    /// Merges in what `patch` gives for the latest metadata, unless that is null. It returns `None`
    /// if the object is gone.
    pub(crate) async fn patch_metadata(
        &self,
        patch: impl Fn(&Meta) -> Result<Value, Error>,
    ) -> Result<Option<()>, Error> {
        let patch = &patch;
        let attempt = |object: Object| async move {
            match patch(object.meta())? {
                Value::Null => Ok(()),
                metadata => self.patch_once(&object, metadata).await.map(drop),
            }
        };
        self.update(attempt).await
    }

    /// Runs `attempt` on the latest version until it meets no conflict. It returns `None` if the
    /// object is gone.
    pub(crate) async fn update<T, F>(
        &self,
        attempt: impl Fn(Object) -> F,
    ) -> Result<Option<T>, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        let mut attempts = 1;
        loop {
            match attempt(self.object()).await {
                Ok(value) => return Ok(Some(value)),
                Err(error) => match error.request() {
                    Some(cause) if cause.is_not_found() => return Ok(None),
                    Some(cause) if cause.is_conflict() && attempts < ATTEMPTS => attempts += 1,
                    _ => return Err(error),
                },
            }
            if self.refresh().await?.is_none() {
                return Ok(None);
            }
        }
    }

    /// Takes the reply to a write of ours as the latest version.
    pub(crate) fn follow(&self, before: &Object, written: &Object) {
        let mut latest = self.latest.lock();
        // For some kinds, an annotation advances the generation.
        if latest.generation == before.meta().generation() {
            latest.generation = written.meta().generation();
        }
        latest.object = written.clone();
    }

    pub(crate) fn gone(&self) -> Error {
        Error::outdated(format_args!("{} no longer exists", self.basis.id()))
    }
}

fn chosen_metadata(owner: &Meta) -> u64 {
    let chosen = |pairs: Pairs<'_>| {
        let is_chosen = |(key, _): &(&str, &str)| !is_record(key);
        fingerprint(pairs.iter().filter(is_chosen).collect::<Vec<_>>())
    };
    fingerprint([owner.labels(), owner.annotations()].map(chosen))
}
