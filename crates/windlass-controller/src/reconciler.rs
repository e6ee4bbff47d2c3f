use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use windlass_actuation::{Course, Policy};
use windlass_object::Key;
use windlass_workqueue::Priority;

use crate::{Context, Error};

/// Brings the world into line with one object.
#[async_trait]
pub trait Reconciler: Send + Sync + 'static {
    /// What the object is decoded as: an API type, a `serde_json::Value`, or a struct of the fields
    /// that matter. An object that does not decode is a terminal error.
    type Object: DeserializeOwned + Send + Sync + 'static;

    /// Called whenever something may have changed, for an object that is not paused or being deleted.
    ///
    /// The future is dropped at the timeout, on losing the Lease and at the shutdown deadline.
    async fn reconcile(&self, object: Arc<Self::Object>, cx: &Context) -> Result<Outcome, Error>;

    /// When objects are reconciled, and what is done around that. It is read once.
    fn policy(&self) -> Policy {
        Policy::default()
    }

    /// Removes what a deleted object made outside the cluster. **It is called only if
    /// [`policy`](Self::policy) has [`Policy::with_cleanup`]**, and until it gives [`Outcome::done`].
    async fn cleanup(&self, _object: Arc<Self::Object>, _cx: &Context) -> Result<Outcome, Error> {
        Ok(Outcome::done())
    }

    /// Frees what is kept for a key whose object is gone, replaced, or another replica's now. It
    /// never runs beside a reconcile of that key.
    fn forget(&self, _key: &Key) {}
}

/// What follows a reconcile that succeeded. It resets the key's backoff.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub(crate) again: Option<(Duration, Priority)>,
}

impl Outcome {
    /// Nothing, until something changes.
    pub fn done() -> Self {
        Self { again: None }
    }

    /// Another reconcile after `delay`, or sooner if something changes. The work is unfinished, so
    /// the object is not `Ready` yet.
    pub fn again_after(delay: Duration) -> Self {
        let again = Some((delay, Priority::Normal));
        Self { again }
    }

    /// As [`again_after`](Self::again_after), for a routine check that yields to fresh changes.
    pub fn resync_after(delay: Duration) -> Self {
        let again = Some((delay, Priority::Low));
        Self { again }
    }
}

/// A [`Reconciler`] without its object type, so that the rest of the crate is compiled once.
#[async_trait]
pub(crate) trait AnyReconciler: Send + Sync {
    async fn call(&self, course: Course, cx: &Context) -> Result<Outcome, Error>;
    fn forget_key(&self, key: &Key);
}

#[async_trait]
impl<R: Reconciler> AnyReconciler for R {
    async fn call(&self, course: Course, cx: &Context) -> Result<Outcome, Error> {
        let object = || cx.subject().object().decode().map_err(Error::terminal);
        match course {
            Course::Reconcile => self.reconcile(Arc::new(object()?), cx).await,
            Course::CleanUp => self.cleanup(Arc::new(object()?), cx).await,
            _ => Ok(Outcome::done()),
        }
    }

    fn forget_key(&self, key: &Key) {
        self.forget(key);
    }
}
