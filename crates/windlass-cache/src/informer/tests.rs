//! Random histories of a server, fed to an informer's state with gaps and re-lists.

use std::{
    any::TypeId,
    collections::{BTreeMap, VecDeque},
    sync::Arc,
    time::Duration,
};

use proptest::prelude::*;
use serde_json::json;
use windlass_object::{Change, Key, Origin, Random};

use super::{Extract, IndexId, Role, State, backoff::Backoff};
use crate::{
    Detail, Notice, Object,
    object::tests::{pack, packer, seeded},
    subscription::Inbox,
};

/// The UID and resource version at each key.
type Contents = BTreeMap<Key, (String, String)>;

#[derive(Clone, Debug)]
enum Step {
    Put(u8, u8),
    Delete(u8),
    /// The watch brings up to this many of the changes that it owes.
    Deliver(usize),
    /// What the watch owes is lost.
    Relist,
    Unserve,
    Resync,
    Subscribe,
    Read(usize, usize),
}

fn step() -> impl Strategy<Value = Step> {
    prop_oneof![
        8 => (0..6u8, 0..3u8).prop_map(|(name, colour)| Step::Put(name, colour)),
        4 => (0..6u8).prop_map(Step::Delete),
        4 => (1..5usize).prop_map(Step::Deliver),
        2 => Just(Step::Relist),
        1 => prop_oneof![Just(Step::Unserve), Just(Step::Resync), Just(Step::Subscribe)],
        3 => (0..4usize, 1..9usize).prop_map(|(reader, count)| Step::Read(reader, count)),
    ]
}

fn key(name: u8) -> Key {
    Key::namespaced(["a", "ab"][usize::from(name % 2)], &name.to_string())
}

fn object(key: &Key, uid: &str, version: usize, colour: u8) -> Object {
    let json = json!({"metadata": {
        "namespace": key.namespace(), "name": key.name(), "uid": uid,
        "resourceVersion": version.to_string(), "labels": {"colour": colour.to_string()},
    }});
    pack(&mut packer(Detail::Metadata, None), &json.to_string())
}

fn version(object: &Object) -> (String, String) {
    let meta = object.meta();
    (meta.uid().into(), meta.resource_version().into())
}

fn contents<'a>(objects: impl IntoIterator<Item = &'a Object>) -> Contents {
    let entry = |object: &Object| (object.key().clone(), version(object));
    objects.into_iter().map(entry).collect()
}

fn colour(object: &Object) -> String {
    object.meta().labels().get("colour").unwrap().to_owned()
}

/// A subscriber that insists that each event follows from the ones before.
struct Reader {
    inbox: Arc<Inbox>,
    contents: Contents,
    synced: usize,
    gaps: usize,
}

impl Reader {
    fn new(state: &mut State) -> Self {
        let inbox = Inbox::new(1);
        state.subscribe(&inbox, Detail::Metadata);
        Self {
            inbox,
            contents: Contents::new(),
            synced: 0,
            gaps: 0,
        }
    }

    fn read(&mut self, most: usize) -> usize {
        let notices: Vec<_> = std::iter::from_fn(|| self.inbox.pop()).take(most).collect();
        notices.iter().for_each(|notice| self.apply(notice));
        notices.len()
    }

    fn apply(&mut self, notice: &Notice) {
        let event = match notice {
            Notice::Event(event) => event,
            Notice::Synced => return self.synced += 1,
            Notice::Gap => return self.gaps += 1,
        };
        assert!(event.origin() != Origin::Initial || self.synced == 0);
        let (key, now) = (event.object().key(), version(event.object()));
        match event.change() {
            Change::Create(_) => assert_eq!(self.contents.insert(key.clone(), now), None),
            Change::Update { old, new } => {
                assert_eq!(old.meta().uid(), new.meta().uid());
                assert_eq!(version(old) == now, event.origin() == Origin::Resync);
                assert_eq!(self.contents.insert(key.clone(), now), Some(version(old)));
            }
            Change::Delete(_) => assert_eq!(self.contents.remove(key), Some(now)),
            Change::Generic(_) => panic!("a cache makes no generic event"),
        }
    }
}

struct World {
    server: BTreeMap<Key, Object>,
    clock: usize,
    owed: VecDeque<(Key, Option<Object>)>,
    state: State,
    readers: Vec<Reader>,
    index: IndexId,
}

impl World {
    fn new() -> Self {
        let mut state = State::new(Detail::Metadata);
        let index = ("colour".into(), TypeId::of::<()>());
        let extract: Extract = Arc::new(|object| vec![colour(object)]);
        state.store.add_index(&index, &extract);
        Self {
            server: BTreeMap::new(),
            clock: 0,
            owed: VecDeque::new(),
            readers: vec![Reader::new(&mut state)],
            state,
            index,
        }
    }

    fn apply(&mut self, step: &Step) {
        self.clock += 1;
        let watching = self.state.role == Role::Watching;
        match *step {
            Step::Put(name, colour) => {
                let key = key(name);
                let uid = (self.server.get(&key)).map_or(self.clock.to_string(), |o| version(o).0);
                let new = object(&key, &uid, self.clock, colour);
                self.server.insert(key.clone(), new.clone());
                self.owed.push_back((key, Some(new)));
            }
            Step::Delete(name) => {
                let removed = self.server.remove_entry(&key(name));
                self.owed.extend(removed.map(|(key, _)| (key, None)));
            }
            Step::Deliver(count) if watching => {
                for (key, object) in self.owed.drain(..count.min(self.owed.len())) {
                    self.state.watched(&key, object);
                }
            }
            Step::Deliver(_) => {}
            Step::Relist => self.relist(),
            Step::Unserve => {
                self.server.clear();
                self.state.become_empty(Role::Unserved);
            }
            Step::Resync => self.state.resync(),
            Step::Subscribe => self.readers.push(Reader::new(&mut self.state)),
            Step::Read(reader, count) => {
                let reader = reader % self.readers.len();
                self.readers[reader].read(count);
            }
        }
    }

    /// Checks too that it yields one event for each difference, and two for a new UID.
    fn relist(&mut self) {
        let mut witness = Reader::new(&mut self.state);
        witness.read(usize::MAX);
        let (before, after) = (witness.contents.clone(), contents(self.server.values()));
        self.owed.clear();
        let listed = self.server.values().rev().cloned().collect();
        assert!((self.state).listed(listed, &self.clock.to_string(), Detail::Metadata));
        let differences = (0..6).map(|n| match (before.get(&key(n)), after.get(&key(n))) {
            (Some(old), Some(new)) if old.0 != new.0 => 2,
            (old, new) => usize::from(old != new),
        });
        // The one more is `Gap`, or `Synced` after the first list.
        assert_eq!(witness.read(usize::MAX), differences.sum::<usize>() + 1);
    }

    fn check_all_agree(&mut self) {
        if self.state.role != Role::Watching {
            self.relist();
        }
        self.apply(&Step::Deliver(usize::MAX));
        let (store, truth) = (&self.state.store, contents(self.server.values()));
        assert_eq!(contents(store.all()), truth);
        for reader in &mut self.readers {
            reader.read(usize::MAX);
            assert_eq!((&reader.contents, reader.synced), (&truth, 1));
        }
        for wanted in ["0", "1", "2"] {
            let matching = self.server.values().filter(|o| colour(o) == wanted);
            let indexed = store.indexed(&self.index, wanted);
            assert_eq!(contents(indexed), contents(matching));
        }
        let in_a = (self.server.values()).filter(|o| o.key().namespace() == Some("a"));
        assert_eq!(contents(store.in_namespace("a")), contents(in_a));
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_cache_and_a_replay_of_its_events_equal_the_server(
        rounds in prop::collection::vec(prop::collection::vec(step(), 0..60), 1..4),
    ) {
        let mut world = World::new();
        for steps in rounds {
            steps.iter().for_each(|step| world.apply(step));
            world.check_all_agree();
        }
    }
}

#[test]
fn a_subscriber_that_does_not_read_has_a_bounded_backlog_that_still_adds_up() {
    let mut world = World::new();
    let mut random = fastrand::Rng::with_seed(1);
    world.apply(&Step::Put(0, 0));
    world.apply(&Step::Relist);
    for _ in 0..3 {
        for _ in 0..10_000 {
            let name = random.u8(0..6);
            world.apply(&match random.u8(0..4) {
                0 => Step::Delete(name),
                colour => Step::Put(name, colour - 1),
            });
            world.apply(&Step::Deliver(1));
        }
        let reader = &mut world.readers[0];
        assert!(reader.read(usize::MAX) <= 4096);
        assert!(std::mem::take(&mut reader.gaps) > 0);
        world.check_all_agree();
    }
}

#[test]
fn an_index_function_that_panics_loses_only_that_object() {
    let mut world = World::new();
    let id = ("fragile".into(), TypeId::of::<()>());
    let extract: Extract = Arc::new(|object| {
        assert_ne!(colour(object), "1");
        vec!["all".to_owned()]
    });
    world.state.store.add_index(&id, &extract);
    (0..3).for_each(|name| world.apply(&Step::Put(name, name)));
    world.check_all_agree();
    assert_eq!(world.state.store.indexed(&id, "all").count(), 2);
}

#[test]
fn waits_double_with_jitter_up_to_the_cap_and_start_over() {
    let mut backoff = Backoff::up_to(Duration::from_millis(500), Random::with_seed(1));
    let mut rounds = Vec::new();
    for _ in 0..2 {
        rounds.push([100, 200, 400, 500, 500].map(|full| {
            let (wait, full) = (backoff.next(), Duration::from_millis(full));
            assert!((full / 2..=full).contains(&wait), "{wait:?} of {full:?}");
            wait
        }));
        backoff.reset();
    }
    assert_ne!(rounds[0], rounds[1]);
}
