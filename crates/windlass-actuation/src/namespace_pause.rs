//! The pause that an annotation on a Namespace asks for.

use futures::StreamExt;
use windlass_cache::{Cache, Detail, Notice, Object, Query};
use windlass_gate::{Gate, GateError};
use windlass_object::{Gvk, Key};

use crate::{
    error::Error,
    wake::{Affected, Waker},
    watches::{OptionalWatch, Watch},
};

pub(crate) struct NamespacePauses {
    cache: Cache,
    gate: Gate,
    wake: Waker,
    watch: OptionalWatch,
}

impl NamespacePauses {
    pub(crate) fn new(cache: Cache, gate: Gate, wake: Waker) -> Self {
        let watch = OptionalWatch::new("a pause on a namespace has no effect");
        Self {
            cache,
            gate,
            wake,
            watch,
        }
    }

    /// Whether a namespace is paused, or why its annotation cannot be read.
    pub(crate) async fn covers(&self, name: &str) -> Result<Result<bool, GateError>, Error> {
        let view = self.watch.view(None, || self.start()).await?;
        let namespace = view.and_then(|view| view.get(&Key::cluster(name)));
        let value =
            (namespace.as_ref()).and_then(|it| pause_value(it, self.gate.pause_annotation()));
        Ok(self
            .gate
            .is_paused(value)
            .map_err(|error| error.in_namespace(name)))
    }

    fn start(&self) -> Watch {
        let query = Query::new(Gvk::new("", "v1", "Namespace")).detail(Detail::Metadata);
        let view = self.cache.watch(query);
        let mut notices = view.subscribe();
        let (key, wake) = (self.gate.pause_annotation().to_owned(), self.wake.clone());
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
