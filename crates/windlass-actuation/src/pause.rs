//! Pauses that come from outside an object.

use futures::StreamExt;
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use windlass_cache::{Detail, Notice, Object, Query};
use windlass_object::{Gvk, Key};

use crate::{
    Affected, Error, GateError, PausedBy,
    actuator::{Shared, Waker},
    watches::Watch,
};

/// A switch that pauses every controller whose [`Policy`](crate::Policy) has it. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Pause(watch::Sender<bool>);

impl Pause {
    /// Starts or ends the pause. Either wakes every object, so that its status follows.
    pub fn set(&self, paused: bool) {
        (self.0).send_if_modified(|state| std::mem::replace(state, paused) != paused);
    }

    /// Whether it is on.
    pub fn is_on(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) fn wake_on_change(&self, wake: Waker) -> AbortOnDropHandle<()> {
        let mut state = self.0.subscribe();
        AbortOnDropHandle::new(tokio::spawn(async move {
            while state.changed().await.is_ok() {
                wake(Affected::Pause(None));
            }
        }))
    }
}

impl Shared {
    /// The pause that covers the objects of a namespace, or why its annotation cannot be read.
    pub(crate) async fn pause_over(
        &self,
        namespace: Option<&str>,
    ) -> Result<Result<Option<PausedBy>, GateError>, Error> {
        if self.policy.pause.is_on() {
            return Ok(Ok(Some(PausedBy::Controller)));
        }
        let Some(name) = namespace.filter(|_| !self.policy.ignores_namespaces) else {
            return Ok(Ok(None));
        };
        let view = self.namespaces.view(|| self.watch_namespaces()).await?;
        let namespace = view.and_then(|view| view.get(&Key::cluster(name)));
        let gate = &self.policy.gate;
        let value = (namespace.as_ref()).and_then(|it| pause_value(it, gate.pause_annotation()));
        Ok(match gate.is_paused(value) {
            Ok(paused) => Ok(paused.then_some(PausedBy::Namespace)),
            Err(error) => Err(error.in_namespace(name)),
        })
    }

    fn watch_namespaces(&self) -> Watch {
        let query = Query::new(Gvk::new("", "v1", "Namespace")).detail(Detail::Metadata);
        let view = self.cache.watch(query);
        let mut notices = view.subscribe();
        let key = self.policy.gate.pause_annotation().to_owned();
        let wake = self.wake.clone();
        Watch::forwarding(view, async move {
            while let Some(notice) = notices.next().await {
                if let Notice::Event(event) = notice
                    && event.old().and_then(|old| pause_value(old, &key))
                        != pause_value(event.object(), &key)
                {
                    wake(Affected::Pause(Some(event.object().key().name())));
                }
            }
        })
    }
}

fn pause_value<'a>(namespace: &'a Object, key: &str) -> Option<&'a str> {
    namespace.meta().annotations().get(key)
}
