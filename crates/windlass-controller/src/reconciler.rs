use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::BoxFuture;
use serde::de::DeserializeOwned;
use windlass_actuation::{Course, Policy, Severity};
use windlass_object::Key;
use windlass_workqueue::Priority;

use crate::{Context, Error};

/// Brings the world into line with one object.
#[async_trait]
pub trait Reconciler: Send + Sync + 'static {
    /// What the object is decoded as: an API type, a `serde_json::Value`, or a struct of the fields
    /// that matter. An object that does not decode is a terminal error. With `Detail::Metadata`,
    /// there is only `apiVersion`, `kind` and `metadata` to decode.
    type Object: DeserializeOwned + Send + Sync + 'static;

    /// Called whenever something may have changed, for an object that is not paused or being deleted.
    ///
    /// The future is dropped at the timeout, on losing the Lease and at the shutdown deadline.
    async fn reconcile(&self, object: Arc<Self::Object>, cx: &Context) -> Result<Outcome, Error>;

    /// When objects are reconciled, and what is done around that. It is read once.
    fn policy(&self) -> Policy {
        Policy::default()
    }

    /// Removes what a deleted object made outside the cluster, or in a way of its own. Write it as
    /// `async fn cleanup(&self, object: Arc<Self::Object>, cx: &Context) -> Result<Outcome, Error>`.
    ///
    /// Each object then gets a finalizer before its first reconcile, which stays until this gives
    /// [`Outcome::done`]. It is not called for an object that does not decode.
    ///
    /// To learn whether there is one, the controller makes its future once, and never polls it.
    // As `async_trait` would spell it, but with an effect that needs no poll.
    fn cleanup<'life0, 'life1, 'async_trait>(
        &'life0 self,
        _object: Arc<Self::Object>,
        cx: &'life1 Context,
    ) -> BoxFuture<'async_trait, Result<Outcome, Error>>
    where
        'life0: 'async_trait,
        'life1: 'async_trait,
        Self: 'async_trait,
    {
        cx.handle.0.has_cleanup.get_or_init(|| false);
        Box::pin(async { Ok(Outcome::done()) })
    }

    /// Called in place of [`cleanup`](Self::cleanup) when the deletion leaves everything behind, by
    /// the policy `abandon` or by `--cascade=orphan`.
    async fn abandon(&self, _object: Arc<Self::Object>, _cx: &Context) -> Result<Outcome, Error> {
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
    /// It takes the place of the policy's interval, and leaves the object `Ready`.
    pub fn resync_after(delay: Duration) -> Self {
        let again = Some((delay, Priority::Low));
        Self { again }
    }
}

/// A [`Reconciler`] without its object type, so that the rest of the crate is compiled once.
#[async_trait]
pub(crate) trait AnyReconciler: Send + Sync {
    async fn call(&self, course: Course, cx: &Context) -> Result<Outcome, Error>;
    fn has_cleanup(&self, cx: &Context) -> bool;
    fn forget_key(&self, key: &Key);
}

#[async_trait]
impl<R: Reconciler> AnyReconciler for R {
    async fn call(&self, course: Course, cx: &Context) -> Result<Outcome, Error> {
        if course == Course::Rest {
            return Ok(Outcome::done());
        }
        match (course, decode(cx)) {
            (Course::Reconcile, object) => {
                self.reconcile(object.map_err(Error::terminal)?, cx).await
            }
            (Course::CleanUp, Ok(object)) => self.cleanup(object, cx).await,
            (Course::Abandon, Ok(object)) => self.abandon(object, cx).await,
            // Nothing could ever be done for it, so it must not be held for ever.
            (_, Err(error)) => {
                tracing::warn!(error = format!("{error:#}"), "the clean-up is skipped");
                let note = "It cannot be decoded, so it is deleted with no clean-up";
                cx.subject()
                    .event(Severity::Warning, "CleanupSkipped", note)
                    .await;
                Ok(Outcome::done())
            }
            (_, Ok(_)) => Ok(Outcome::done()),
        }
    }

    fn has_cleanup(&self, cx: &Context) -> bool {
        let known = &cx.handle.0.has_cleanup;
        if known.get().is_none()
            && let Ok(object) = decode(cx)
        {
            drop(self.cleanup(object, cx));
            known.get_or_init(|| true);
        }
        known.get() == Some(&true)
    }

    fn forget_key(&self, key: &Key) {
        self.forget(key);
    }
}

fn decode<T: DeserializeOwned>(cx: &Context) -> Result<Arc<T>, windlass_cache::Error> {
    let object = cx.subject().object();
    let decoded = if cx.object.has_body() {
        object.decode()
    } else {
        object.decode_metadata()
    };
    decoded.map(Arc::new)
}
