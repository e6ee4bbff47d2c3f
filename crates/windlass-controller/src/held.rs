//! The objects that have this controller's finalizer, whether or not its selector still picks them.

use windlass_cache::{Cache, Error, Object, Query, Subscription, View};
use windlass_object::{Key, Selector};

pub(crate) struct Held {
    view: View,
    labels: Selector,
}

impl Held {
    pub(crate) fn new(cache: &Cache, query: Query) -> Self {
        Self {
            labels: query.label_selector().clone(),
            view: cache.watch(query).unrecorded(),
        }
    }

    pub(crate) fn subscribe(&self) -> Subscription {
        self.view.subscribe()
    }

    /// Those that are being deleted. There are none before the first list, which wakes them.
    pub(crate) fn deleted(&self) -> Vec<Object> {
        let mut all = self.view.cached();
        all.retain(|it| it.meta().is_deleting());
        all
    }

    /// The whole object, if it is being deleted and no other controller has managed it since.
    pub(crate) async fn read_deleted(
        &self,
        cache: &Cache,
        key: &Key,
    ) -> Result<Option<Object>, Error> {
        let cached = (self.view.part_for(key.namespace()).filter(View::has_synced))
            .and_then(|part| part.get(key));
        let Some(cached) = cached.filter(|it| it.meta().is_deleting()) else {
            return Ok(None);
        };
        let live = cache.read_live(&cached.id()).await?;
        Ok(live.filter(|it| self.labels.matches(it.meta().labels())))
    }
}
