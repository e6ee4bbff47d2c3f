use std::{
    collections::BTreeSet,
    fmt,
    panic::Location,
    sync::{Arc, atomic::Ordering},
};

use futures::{FutureExt, Stream, StreamExt, future::BoxFuture, stream::BoxStream};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;
use windlass_cache::{Index, Notice, Object, Query, View};
use windlass_handler::{Handler, Predicate, priority};
use windlass_object::{Change, Event, Key, Origin, Scope};
use windlass_workqueue::Priority;

use crate::{Wake, handle::Shared, held::Held, worker::catch_panic};

/// Something that wakes a controller's keys, besides changes of their own objects.
#[must_use]
pub struct Source {
    name: Arc<str>,
    feed: Feed,
    filter: Predicate<Object>,
}

enum Feed {
    Primary(Query),
    Owned(Query),
    Mapped(Query, Handler<Object>),
    Referenced(Query, Names),
    Stream(BoxStream<'static, Key>),
}

type Names = Box<dyn Fn(&Object) -> Result<Vec<String>, windlass_cache::Error> + Send + Sync>;

pub(crate) type SourceId = (Arc<str>, Option<Query>);

impl Source {
    /// Wakes the owner of each object, by its controller reference or its owner annotations.
    #[track_caller]
    pub fn owned(query: Query) -> Self {
        Self::of(
            &format!("owned at {}", Location::caller()),
            Feed::Owned(query),
        )
    }

    /// Wakes the objects that refer to one of `query`'s, through an index of the `names` that each
    /// gives. A name is in that object's namespace, or cluster-scoped, or is `namespace/name`. An
    /// object that does not decode as `T` refers to nothing, and an error in the log says why.
    pub fn referenced<T: DeserializeOwned, I: IntoIterator<Item = String>>(
        name: &str,
        query: Query,
        names: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> Self {
        let keys = move |object: &Object| {
            let local = |name: &str| Key::new(object.key().namespace(), name).to_string();
            let names = names(object.decode()?).into_iter();
            Ok(names.flat_map(|name| [local(&name), name]).collect())
        };
        Self::of(name, Feed::Referenced(query, Box::new(keys)))
    }

    /// Wakes the keys that `handler` gives for each event. The name tells it from other sources
    /// with the same query.
    pub fn new(name: &str, query: Query, handler: Handler<Object>) -> Self {
        Self::of(name, Feed::Mapped(query, handler))
    }

    /// Wakes each key that `keys` yields. It may end.
    pub fn stream(name: &str, keys: impl Stream<Item = Key> + Send + 'static) -> Self {
        Self::of(name, Feed::Stream(keys.boxed()))
    }

    /// Drops the events that `predicate` does not allow; each call adds a condition. A stream has
    /// no events: filter the stream itself.
    pub fn filter(mut self, predicate: Predicate<Object>) -> Self {
        self.filter = self.filter.and(predicate);
        self
    }

    pub(crate) fn primary(shared: &Shared) -> Self {
        Self::of("", Feed::Primary(shared.settings.query.clone()))
            .filter(shared.settings.filter.clone())
    }

    fn of(name: &str, feed: Feed) -> Self {
        let (name, filter) = (name.into(), Predicate::always());
        Self { name, feed, filter }
    }

    pub(crate) fn id(&self) -> SourceId {
        (self.name.clone(), self.query().cloned())
    }

    pub(crate) fn query(&self) -> Option<&Query> {
        match &self.feed {
            Feed::Primary(query) | Feed::Owned(query) | Feed::Mapped(query, _) => Some(query),
            Feed::Referenced(query, _) => Some(query),
            Feed::Stream(_) => None,
        }
    }

    /// Feeds the queue until it is dropped. `scope` is that of the controller's own kind. A source
    /// that the start waits for has `listed`, to say when it has handled its first list.
    pub(crate) fn pump(
        self,
        shared: Arc<Shared>,
        scope: Scope,
        listed: Option<oneshot::Sender<()>>,
    ) -> BoxFuture<'static, ()> {
        let is_primary = matches!(self.feed, Feed::Primary(_));
        let (query, handler) = match self.feed {
            Feed::Primary(query) => (query, Handler::object()),
            Feed::Mapped(query, handler) => (query, handler),
            Feed::Referenced(query, names) => {
                let index = index_references(&shared, self.name, names);
                let users = move |used: &Object| {
                    (index.get(&used.key().to_string()).into_iter()).map(|it| it.key().clone())
                };
                (query, Handler::map(users))
            }
            Feed::Owned(query) => {
                let owner = shared.primary.gvk().group_kind().clone();
                (query, Handler::owned_by(owner, scope))
            }
            Feed::Stream(keys) => {
                let wake = move |key| shared.wake(key, Wake::Source(self.name.clone()));
                return keys.map(wake).collect().boxed();
            }
        };
        let view = shared.settings.cache.watch(query);
        follow(
            shared,
            view,
            handler.filter(self.filter),
            is_primary,
            listed,
        )
        .boxed()
    }
}

fn index_references(shared: &Shared, source: Arc<str>, names: Names) -> Index {
    let controller = shared.settings.name.clone();
    // Every such index has the same type of function, so only its name keeps it apart.
    let number = shared.reference_indexes.fetch_add(1, Ordering::Relaxed);
    let name = format!(
        "{:?} {controller} {source} {number}",
        shared.settings.program
    );
    let undecodable = Mutex::new(BTreeSet::new());
    shared.primary.index(&name, move |object| {
        let error = match catch_panic(|| Some(names(object))).transpose() {
            Ok(names) => return names.unwrap_or_default(),
            Err(error) => format!("{error:#}"),
        };
        // An index asks about each version twice: when it comes, and when it goes.
        let version = (object.key().clone(), object.meta().resource_version().to_owned());
        let mut undecodable = undecodable.lock();
        if !undecodable.remove(&version) {
            undecodable.insert(version);
            tracing::error!(controller, %source, error, "changes to what this object refers to will not wake it");
        }
        Vec::new()
    })
}

async fn follow(
    shared: Arc<Shared>,
    view: View,
    handler: Handler<Object>,
    is_primary: bool,
    mut listed: Option<oneshot::Sender<()>>,
) {
    let mut notices = view.subscribe();
    while let Some(notice) = notices.next().await {
        match notice {
            Notice::Event(event) if is_primary && matches!(event.change(), Change::Delete(_)) => {
                let key = event.object().key();
                shared.actuator.cool(key);
                shared.actuator.is_steered_by(&event);
                let known = shared.records.get_mut(key).map(|mut it| it.deleted = true);
                known.inspect(|()| shared.retire(key));
            }
            Notice::Event(event) => {
                // First, so that what it notes is there for any reconcile that this event wakes.
                if is_primary {
                    steer(&shared, &event);
                }
                for key in catch_panic(|| handler.keys(&event)) {
                    shared.wake_by(&key, &event, wake_for(&event, is_primary));
                }
                let object = event.object();
                if is_primary && !shared.holds(object.key()) {
                    shared.actuator.warm(object);
                }
            }
            Notice::Synced => match listed.take() {
                Some(listed) => listed.send(()).unwrap_or_default(),
                None => shared.wake_all(&Wake::Listed, |_| true),
            },
            // A child may have come and gone unseen, and nothing says whose it was.
            Notice::Gap if !is_primary => shared.wake_all(&Wake::Relisted, |_| true),
            _ => {}
        }
    }
}

/// A filter, such as one on the generation, must hide neither the end of a pause nor a deletion.
fn steer(shared: &Arc<Shared>, event: &Event<Object>) {
    let object = event.object();
    let is_new_deletion = event.old().is_none() && shared.actuator.holds_up(object);
    if (shared.actuator.is_steered_by(event) || is_new_deletion) && shared.admits(object) {
        shared.wake_by(object.key(), event, Wake::Changed);
    }
}

/// Wakes each held object that is deleted, since the controller's selector may have let it go.
pub(crate) async fn follow_held(shared: Arc<Shared>) {
    let Some(mut notices) = shared.held.as_ref().map(Held::subscribe) else {
        return;
    };
    while let Some(notice) = notices.next().await {
        match notice {
            Notice::Event(event) if matches!(event.change(), Change::Delete(_)) => {
                shared.actuator.is_steered_by(&event);
            }
            Notice::Event(event) if event.object().meta().is_deleting() => steer(&shared, &event),
            _ => {}
        }
    }
}

fn wake_for(event: &Event<Object>, is_primary: bool) -> Wake {
    match (priority(event.origin()), event.origin()) {
        (Priority::Low, Origin::Resync) => Wake::Resync,
        (Priority::Low, _) => Wake::Listed,
        _ if is_primary => Wake::Changed,
        _ => Wake::Related(Arc::new(event.object().id())),
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Source{:?}", self.id())
    }
}
