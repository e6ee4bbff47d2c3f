use std::sync::Arc;

use futures::future::BoxFuture;
use kube::core::Status;
use parking_lot::Mutex;
use windlass_object::{Key, ObjectId};

use crate::{
    Cache, Delete, Deleted, Error, Fence, Ledger, Object, Write,
    delete::was_removed,
    error::Cause,
    ledger::{Effect, InFlight},
    request::{Reply, Request, Throttling},
    write::resolve,
};

/// A writer whose warnings nobody takes must not grow for ever.
const MOST_WARNINGS: usize = 256;

/// Writes objects of any kind. Clones are cheap.
///
/// It waits out a 429 and tries again, up to ten times, since the server did nothing. It repeats no
/// other failure. A write that is cancelled, or whose reply is lost, may or may not have happened.
#[derive(Clone, Debug)]
pub struct Writer {
    cache: Cache,
    field_manager: Arc<str>,
    fence: Option<Fence>,
    user: Option<Arc<str>>,
    account: Option<(Ledger, Key)>,
    warnings: Arc<Mutex<Vec<(ObjectId, String)>>>,
}

impl Writer {
    pub(crate) fn new(cache: Cache, field_manager: &str) -> Self {
        Self {
            cache,
            field_manager: field_manager.into(),
            fence: None,
            user: None,
            account: None,
            warnings: Arc::default(),
        }
    }

    pub(crate) fn recorded_in(mut self, ledger: Ledger, key: Key) -> Self {
        self.account = Some((ledger, key));
        self
    }

    /// A writer that starts no request once `fence` has closed, and abandons those under way.
    #[must_use]
    pub fn fenced(mut self, fence: Fence) -> Self {
        self.fence = Some(fence);
        self
    }

    /// A writer whose requests have only the rights of `user`, such as
    /// `system:serviceaccount:NAMESPACE:NAME`. The client must be allowed to impersonate them.
    #[must_use]
    pub fn acting_as(mut self, user: &str) -> Self {
        self.user = Some(user.into());
        self
    }

    /// The cache that it belongs to.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// The field manager of a write that names no other.
    pub fn field_manager(&self) -> &str {
        &self.field_manager
    }

    /// Carries out a write, and returns the whole object as the server has it.
    pub async fn write(&self, write: Write) -> Result<Object, Error> {
        let operation = write.operation();
        (self.try_write(write).await).map_err(|cause| cause.during(operation))
    }

    /// Deletes an object. One that is already gone is no error.
    pub async fn delete(&self, delete: Delete) -> Result<Deleted, Error> {
        (self.try_delete(&delete).await)
            .map_err(|cause| cause.during(format_args!("delete {}", delete.id)))
    }

    /// Takes the server's warnings about the writes and deletions that this writer and its clones
    /// have carried out, oldest first. Dry runs leave none. At most 256 different ones are kept.
    pub fn take_warnings(&self) -> Vec<(ObjectId, String)> {
        std::mem::take(&mut self.warnings.lock())
    }

    fn keep_warnings(&self, id: &ObjectId, texts: Vec<String>) {
        let mut kept = self.warnings.lock();
        for warning in texts.into_iter().map(|text| (id.clone(), text)) {
            if kept.len() < MOST_WARNINGS && !kept.contains(&warning) {
                kept.push(warning);
            }
        }
    }

    fn try_write(&self, write: Write) -> BoxFuture<'_, Result<Object, Cause>> {
        Box::pin(async move {
            let write = (write.prepare(self.cache.mapper(), &self.field_manager)).await?;
            let mut flight = self.record(&write.id, write.dry_run);
            let reply = self.send(write.request, &write.id, &mut flight).await?;
            let object = Object::from_reply(write.id.gvk(), &reply)?;
            if !write.dry_run {
                let id = if write.returns_object {
                    object.id()
                } else {
                    write.id.clone()
                };
                self.keep_warnings(&id, reply.warnings);
            }
            if write.returns_object {
                let meta = object.meta();
                // A write that changes nothing returns someone else's version.
                let advanced =
                    (write.precondition).is_some_and(|old| old != meta.resource_version());
                flight.ends(if was_removed(&object) {
                    Effect::Removed(meta.uid().to_owned())
                } else {
                    Effect::stored(meta, reply.created || advanced)
                });
            }
            Ok(object)
        })
    }

    fn try_delete<'a>(&'a self, delete: &'a Delete) -> BoxFuture<'a, Result<Deleted, Cause>> {
        Box::pin(async move {
            let (mapping, id) = resolve(self.cache.mapper(), &delete.id).await?;
            let mut flight = self.record(&id, false);
            let mut reply = match self.send(delete.request(&mapping), &id, &mut flight).await {
                Err(cause) if cause.code() == Some(404) => {
                    flight.ends((delete.uid.clone()).map_or(Effect::Unknown, Effect::Removed));
                    return Ok(Deleted::Absent);
                }
                reply => reply?,
            };
            self.keep_warnings(&id, std::mem::take(&mut reply.warnings));
            // The reply is a `Status`, or for some kinds the object.
            let object = Object::from_reply(id.gvk(), &reply)?;
            if object.meta().is_deleting() && !was_removed(&object) {
                flight.ends(Effect::stored(object.meta(), false));
                return Ok(Deleted::Terminating(object));
            }
            let details = serde_json::from_slice(&reply.body)
                .ok()
                .and_then(|s: Status| s.details);
            let uid = details.map_or_else(|| object.meta().uid().to_owned(), |details| details.uid);
            if !uid.is_empty() {
                flight.ends(Effect::Removed(uid));
            }
            Ok(Deleted::Gone)
        })
    }

    fn record(&self, id: &ObjectId, dry_run: bool) -> InFlight<'_> {
        let account = self.account.as_ref().filter(|_| !dry_run);
        InFlight::begin(account.map(|(ledger, key)| (ledger, key)), id)
    }

    /// Leaves the flight's effect unknown, unless the server certainly did nothing.
    async fn send(
        &self,
        request: Request,
        id: &ObjectId,
        flight: &mut InFlight<'_>,
    ) -> Result<Reply, Cause> {
        let request = request.acting_as(self.user.clone());
        let attempts = async {
            let mut throttling = Throttling::default();
            loop {
                if self.fence.as_ref().is_some_and(|fence| !fence.is_open()) {
                    return Err(Cause::Fenced);
                }
                flight.ends(Effect::Unknown);
                let cause = match request.fetch(self.cache.client()).await {
                    Ok(reply) => return Ok(reply),
                    Err(cause) => cause,
                };
                if cause.code().is_some_and(|code| code < 500) {
                    flight.ends(Effect::Nothing);
                }
                if !throttling.wait_out(&cause).await {
                    return Err(self.cache.explain(id.gvk(), cause).await);
                }
            }
        };
        match &self.fence {
            Some(fence) => {
                (fence.token().run_until_cancelled(attempts).await).unwrap_or(Err(Cause::Fenced))
            }
            None => attempts.await,
        }
    }
}
