use std::{fmt, time::Duration};

use serde_json::{Value, json};
use windlass_cache::Object;
use windlass_gate::{DeletionPolicy, Verdict};
use windlass_object::Meta;
use windlass_status::Status;

use crate::{
    children::Children,
    error::Error,
    event_history::Severity,
    events,
    lifecycle::{self, Course, Progress},
    status_writer,
    turn::Turn,
};

/// The object that one reconcile is about.
///
/// It follows its own writes. When one meets a conflict, it reads the object again and retries.
pub struct Subject {
    pub(crate) turn: Turn,
}

impl Subject {
    /// The latest version that this reconcile has seen or written.
    pub fn object(&self) -> Object {
        self.turn.owner.object()
    }

    /// Starts the set of objects that it should own.
    pub fn children(&self) -> Children<'_> {
        Children::new(&self.turn)
    }

    /// The edits that [`finish`](Self::finish) or [`write_status`](Self::write_status) will write.
    pub fn status(&self) -> &Status {
        self.turn.findings.lock().has_edited_status = true;
        &self.turn.edits
    }

    /// Writes the edits so far, if they change what the server has, and says whether they did. An
    /// object that is gone is no error.
    pub async fn write_status(&self) -> Result<bool, Error> {
        status_writer::write(&self.turn.owner, &self.turn.edits).await
    }

    /// Records an Event. It is a write, so call it when something happened, not on every reconcile.
    ///
    /// A repeat raises the count of the first. An object gets 25 of each severity at once and then
    /// one in five minutes. The note is cut to 1,024 bytes. A failure is only logged.
    pub async fn event(&self, severity: Severity, reason: &str, note: impl AsRef<str>) {
        events::record(&self.turn.owner, severity, reason, note.as_ref()).await;
    }

    /// Fails unless the server has the object as this reconcile read it. Ask before a step of your
    /// own that a lagging cache must not cause. If the error is returned, the reconcile is repeated.
    pub async fn confirm(&self) -> Result<(), Error> {
        self.turn
            .heed(self.turn.owner.confirm(false).await.map(drop))
    }

    /// Passes the API server's warnings through `mask` before they become Events. They can quote a
    /// value of a child.
    pub fn mask_warnings(&self, mask: impl Fn(&str) -> String + Send + Sync + 'static) {
        self.turn.findings.lock().warning_mask = Some(Box::new(mask));
    }

    /// From here to the end of the reconcile, children are written and deleted with the rights of
    /// `user`, or with none, the controller's own. Reads, status and Events are not affected.
    pub fn act_as(&self, user: Option<&str>) {
        self.turn.findings.lock().user = user.map(str::to_owned);
    }

    /// What the [`Gate`](crate::Gate) says, given the pauses of its namespace and the controller.
    pub async fn verdict(&self) -> Result<Verdict, Error> {
        self.turn.verdict().await
    }

    /// Does for this reconcile what [`Policy::with_cleanup`](crate::Policy::with_cleanup) does for all.
    pub fn expect_cleanup(&self) {
        self.turn.findings.lock().has_cleanup = true;
    }

    /// Consults the gate, and adds the finalizer if a clean-up needs it.
    pub async fn begin(&self) -> Result<Course, Error> {
        lifecycle::begin(&self.turn).await
    }

    /// Writes status, and completes a deletion whose clean-up is done. It returns the time until
    /// the object should be reconciled again.
    pub async fn finish(&self, progress: Progress<'_>) -> Result<Option<Duration>, Error> {
        lifecycle::finish(&self.turn, progress).await
    }

    /// Whether the reconcile has turned out to rest on an old version of the object, or on a view
    /// that had not listed. [`finish`](Self::finish) then writes no status, and asks for a repeat.
    pub fn is_outdated(&self) -> bool {
        self.turn.findings.lock().is_outdated
    }

    /// Deletes or releases the children of a deleted object, and removes the finalizer that held it
    /// for them. Only a [manual](crate::Policy::manual) reconciler needs to call it.
    pub async fn finalize(&self, policy: DeletionPolicy) -> Result<(), Error> {
        lifecycle::finalize(&self.turn, policy).await
    }

    /// Adds a finalizer, unless it is there.
    pub async fn add_finalizer(&self, name: &str) -> Result<(), Error> {
        let patch = |meta: &Meta| {
            let is_there = meta.finalizers().any(|it| it == name);
            Ok(if is_there {
                Value::Null
            } else {
                json!({"finalizers": Vec::from_iter(meta.finalizers().chain([name]))})
            })
        };
        let owner = &self.turn.owner;
        self.turn.heed(
            owner
                .patch_metadata(patch)
                .await?
                .ok_or_else(|| owner.gone()),
        )
    }

    /// Removes those of these finalizers that are there. An object that is gone is no error.
    pub async fn remove_finalizers(&self, names: &[&str]) -> Result<(), Error> {
        let patch = |meta: &Meta| {
            let rest: Vec<_> = meta.finalizers().filter(|it| !names.contains(it)).collect();
            Ok(if rest.len() < meta.finalizers().count() {
                json!({"finalizers": rest})
            } else {
                Value::Null
            })
        };
        self.turn.owner.patch_metadata(patch).await.map(drop)
    }
}

impl fmt::Debug for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Subject({})", self.object().id())
    }
}
