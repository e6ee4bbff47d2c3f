//! Storage: one slot per key, found by hash, and threaded on at most one first-in, first-out line.

use std::ops::{Index, IndexMut};

use hashbrown::HashTable;

/// An empty table keeps this many slots (about a megabyte). It gives a larger burst back, unless the
/// one before was larger too.
pub(crate) const RETAINED_SLOTS: usize = 16_384;
/// In a large table each removal misses the processor's cache. Those of a batch wait together.
const REMOVAL_BATCH: usize = 16;

pub(crate) struct Table<K, V> {
    slots: Vec<Slot<K, V>>,
    by_hash: HashTable<SlotId>,
    /// Vacant slots, linked through `next`.
    vacant: Option<SlotId>,
    /// Slots that have lost their key, but are still in `by_hash`.
    leaving: Vec<SlotId>,
    /// Whether it has held more than it retains since it was last empty, and in the burst before.
    is_large: bool,
    was_large: bool,
}

struct Slot<K, V> {
    key: Option<K>,
    value: V,
    previous: Option<SlotId>,
    next: Option<SlotId>,
}

/// The key's hash is kept, so that removal and growth need not read the key. The value holds it,
/// as there it fits in padding.
pub(crate) trait Value: Default {
    fn with_hash(hash: u32) -> Self;
    fn hash(&self) -> u32;
}

/// A slot's position, counted from one so that an absent link costs no space.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct SlotId(std::num::NonZeroU32);

impl SlotId {
    pub(crate) fn index(self) -> usize {
        self.0.get() as usize - 1
    }
}

/// The ends of a doubly linked list of slots.
#[derive(Default)]
pub(crate) struct Line {
    front: Option<SlotId>,
    back: Option<SlotId>,
    len: usize,
}

impl Line {
    pub(crate) fn front(&self) -> Option<SlotId> {
        self.front
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }
}

/// The hash table reads both the low and the high bits.
fn widen(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x1_0000_0001)
}

impl<K: Eq, V: Value> Table<K, V> {
    pub(crate) fn new() -> Self {
        Self {
            slots: Vec::new(),
            by_hash: HashTable::new(),
            vacant: None,
            leaving: Vec::new(),
            is_large: false,
            was_large: false,
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.by_hash.len() - self.leaving.len()
    }

    pub(crate) fn capacity(&self) -> usize {
        self.slots.capacity()
    }

    pub(crate) fn ids(&self) -> Vec<SlotId> {
        let ids = self.by_hash.iter().copied();
        ids.filter(|&id| self.key(id).is_some()).collect()
    }

    pub(crate) fn key(&self, id: SlotId) -> Option<&K> {
        self.slots[id.index()].key.as_ref()
    }

    pub(crate) fn find(&self, key: &K, hash: u32) -> Option<SlotId> {
        self.by_hash
            .find(widen(hash), |&id| self.key(id) == Some(key))
            .copied()
    }

    pub(crate) fn find_or_insert(&mut self, key: K, hash: u32) -> SlotId {
        if let Some(id) = self.find(&key, hash) {
            return id;
        }
        let id = self.take_vacant();
        let slot = &mut self.slots[id.index()];
        slot.key = Some(key);
        slot.value = V::with_hash(hash);
        self.by_hash.insert_unique(widen(hash), id, |id| {
            widen(self.slots[id.index()].value.hash())
        });
        self.is_large |= self.len() > RETAINED_SLOTS;
        id
    }

    fn take_vacant(&mut self) -> SlotId {
        if self.vacant.is_none() {
            self.vacate();
        }
        if let Some(id) = self.vacant {
            self.vacant = self.slots[id.index()].next;
            return id;
        }
        if self.slots.len() == self.slots.capacity() {
            // Doubling would leave up to half of the queue's memory unused.
            self.slots.reserve_exact((self.slots.len() / 8).max(16));
        }
        self.slots.push(Slot {
            key: None,
            value: V::default(),
            previous: None,
            next: None,
        });
        let position = u32::try_from(self.slots.len()).and_then(TryInto::try_into);
        #[expect(
            clippy::expect_used,
            reason = "like a Vec that outgrows its index type"
        )]
        SlotId(position.expect("a queue holds fewer than 2^32 keys"))
    }

    /// Frees a slot that is on no line.
    pub(crate) fn remove(&mut self, id: SlotId) {
        let slot = &mut self.slots[id.index()];
        slot.key = None;
        slot.value = V::with_hash(slot.value.hash());
        self.leaving.push(id);
        if self.leaving.len() == REMOVAL_BATCH {
            self.vacate();
        }
        if self.len() == 0 {
            self.end_burst();
        }
    }

    fn end_burst(&mut self) {
        let is_large = std::mem::take(&mut self.is_large);
        if self.slots.len() > RETAINED_SLOTS && !(is_large && self.was_large) {
            *self = Self::new();
        }
        self.was_large = is_large;
    }

    fn vacate(&mut self) {
        for id in self.leaving.drain(..) {
            let slot = &mut self.slots[id.index()];
            let hash = widen(slot.value.hash());
            if let Ok(entry) = self.by_hash.find_entry(hash, |&other| other == id) {
                entry.remove();
            }
            slot.next = self.vacant.replace(id);
        }
    }

    pub(crate) fn push_back(&mut self, line: &mut Line, id: SlotId) {
        let previous = line.back.replace(id);
        match previous {
            Some(previous) => self.slots[previous.index()].next = Some(id),
            None => line.front = Some(id),
        }
        let slot = &mut self.slots[id.index()];
        (slot.previous, slot.next) = (previous, None);
        line.len += 1;
    }

    pub(crate) fn unlink(&mut self, line: &mut Line, id: SlotId) {
        let Slot { previous, next, .. } = self.slots[id.index()];
        match previous {
            Some(previous) => self.slots[previous.index()].next = next,
            None => line.front = next,
        }
        match next {
            Some(next) => self.slots[next.index()].previous = previous,
            None => line.back = previous,
        }
        line.len -= 1;
    }
}

impl<K, V> Index<SlotId> for Table<K, V> {
    type Output = V;

    fn index(&self, id: SlotId) -> &V {
        &self.slots[id.index()].value
    }
}

impl<K, V> IndexMut<SlotId> for Table<K, V> {
    fn index_mut(&mut self, id: SlotId) -> &mut V {
        &mut self.slots[id.index()].value
    }
}
