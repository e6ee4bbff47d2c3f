//! What one informer knows, and whom it tells. Synchronous: the driver feeds it.

use std::sync::{Arc, Weak};

use windlass_object::{Event, Key, Meta, Origin};

use super::store::{Store, events_between};
use crate::{Detail, Error, Notice, Object, object::ordinal, subscription::Inbox};

pub(crate) struct State {
    pub(crate) store: Store,
    pub(crate) role: Role,
    /// The most that any view has asked for.
    pub(crate) wanted: Detail,
    /// The detail of the stored objects, once there has been a list.
    held: Option<Detail>,
    /// Every change up to this resource version is in the store.
    pub(crate) version: Option<u64>,
    /// Everything that the server did before this moment is in the store, whatever its versions say.
    pub(crate) current_as_of: Moment,
    /// The store is stale until it is current as of this moment.
    pub(crate) needed_as_of: Moment,
    pub(crate) failure: Option<Error>,
    /// Whether a watch has been opened or has failed. Until then, one may yet prove forbidden.
    pub(crate) watch_tried: bool,
    /// An object of a long list that is under way.
    pub(crate) sample: Option<Object>,
    subscribers: Vec<Weak<Inbox>>,
    /// Subscribers that wait for a list with enough detail.
    waiting: Vec<(Detail, Weak<Inbox>)>,
}

/// Orders writes and lists within one cache. Unlike readings of a clock, no two are equal.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Moment(pub(crate) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Starting,
    Watching,
    /// The server does not serve the kind.
    Unserved,
    /// The kind has the other scope, so another informer of the view watches it.
    Idle,
}

impl State {
    pub(crate) fn new(wanted: Detail) -> Self {
        Self {
            store: Store::default(),
            role: Role::Starting,
            wanted,
            held: None,
            version: None,
            current_as_of: Moment::default(),
            needed_as_of: Moment::default(),
            failure: None,
            watch_tried: false,
            sample: None,
            subscribers: Vec::new(),
            waiting: Vec::new(),
        }
    }

    pub(crate) fn holds(&self, detail: Detail) -> bool {
        self.held >= Some(detail)
    }

    pub(crate) fn is_synced(&self, detail: Detail) -> bool {
        self.holds(detail) && !self.is_stale() && (self.watch_tried || self.role != Role::Watching)
    }

    pub(crate) fn is_stale(&self) -> bool {
        self.role != Role::Idle && self.current_as_of < self.needed_as_of
    }

    /// Whether the server refuses the list or the watch, and will until a person changes something.
    pub(crate) fn is_refused(&self) -> bool {
        self.failure.as_ref().is_some_and(Error::is_permanent)
    }

    pub(crate) fn subscribe(&mut self, inbox: &Arc<Inbox>, detail: Detail) {
        if !self.holds(detail) {
            return self.waiting.push((detail, Arc::downgrade(inbox)));
        }
        // Sweeping only before the list grows keeps the cost of each subscription constant.
        if self.subscribers.len() == self.subscribers.capacity() {
            self.subscribers.retain(|inbox| inbox.strong_count() > 0);
        }
        inbox.replay(self.store.all());
        self.subscribers.push(Arc::downgrade(inbox));
    }

    /// Tells a subscriber that every object has left its view, and then nothing more.
    pub(crate) fn unsubscribe(&mut self, inbox: &Arc<Inbox>) {
        let is_it = |other: &Weak<Inbox>| other.as_ptr() == Arc::as_ptr(inbox);
        self.waiting.retain(|(_, other)| !is_it(other));
        if let Some(position) = self.subscribers.iter().position(is_it) {
            self.subscribers.remove(position);
            let gone = |it: &Object| events_between(Some(it.clone()), None, Origin::Relist);
            let events = self.store.all().flat_map(gone);
            inbox.deliver(&Vec::from_iter(events.map(Notice::Event)));
        }
    }

    /// Takes in a list, unless a view asked for more detail while it ran.
    pub(crate) fn listed(&mut self, objects: Vec<Object>, version: &str, detail: Detail) -> bool {
        if detail < self.wanted {
            return false;
        }
        self.version = ordinal(version);
        self.replace(objects, Role::Watching, detail);
        true
    }

    /// There is nothing to watch, which counts as synced at any detail.
    pub(crate) fn become_empty(&mut self, role: Role) {
        self.version = None;
        self.replace(Vec::new(), role, Detail::ManagedFields);
    }

    fn replace(&mut self, objects: Vec<Object>, role: Role, detail: Detail) {
        let mut notices = Vec::new();
        let is_heard = !self.subscribers.is_empty();
        self.store.replace(objects, |event| {
            notices.extend(is_heard.then_some(Notice::Event(event)));
        });
        if [self.role, role].contains(&Role::Watching) {
            notices.push(Notice::Gap);
        }
        self.broadcast(&notices);
        (self.role, self.held, self.failure) = (role, Some(detail), None);
        self.sample = None;
        self.admit_waiting();
    }

    /// Takes in a watch event: the object's new state, or none if it is gone.
    pub(crate) fn watched(&mut self, key: &Key, object: Option<Object>) {
        for event in self.store.set(key, object, Origin::Watch) {
            self.broadcast(&[Notice::Event(event)]);
        }
    }

    /// Drops the objects that `keeps` does not pick.
    pub(crate) fn retain(&mut self, keeps: impl Fn(&Meta) -> bool) {
        let dropped = self.store.all().filter(|it| !keeps(it.meta()));
        let mut notices = Vec::new();
        for key in Vec::from_iter(dropped.map(|it| it.key().clone())) {
            notices.extend((self.store.set(&key, None, Origin::Relist)).map(Notice::Event));
        }
        self.broadcast(&notices);
    }

    pub(crate) fn resync(&mut self) {
        let repeat = |object: &Object| {
            Notice::Event(Event::update(object.clone(), object.clone()).with_origin(Origin::Resync))
        };
        let notices: Vec<_> = self.store.all().map(repeat).collect();
        self.broadcast(&notices);
    }

    fn broadcast(&mut self, notices: &[Notice]) {
        self.subscribers.retain(|subscriber| {
            let inbox = subscriber.upgrade();
            inbox.inspect(|inbox| inbox.deliver(notices)).is_some()
        });
    }

    fn admit_waiting(&mut self) {
        for (detail, subscriber) in std::mem::take(&mut self.waiting) {
            if let Some(inbox) = subscriber.upgrade() {
                self.subscribe(&inbox, detail);
            }
        }
    }
}
