//! The notices that a subscriber has not read yet.

use std::collections::{BTreeMap, VecDeque};

use windlass_object::{Change, Event, Key, Origin};

use crate::{Notice, Object, informer::events_between};

const EXACT_UP_TO: usize = 4096;
/// The room that an empty backlog keeps.
const RESTING_CAPACITY: usize = 32;

pub(super) struct Backlog {
    notices: VecDeque<Notice>,
    compact_above: usize,
    replays_to_come: usize,
}

impl Backlog {
    pub(super) fn new(informers: usize) -> Self {
        Self {
            notices: VecDeque::new(),
            compact_above: EXACT_UP_TO,
            replays_to_come: informers,
        }
    }

    pub(super) fn replay(&mut self, events: impl Iterator<Item = Event<Object>>) {
        let before = self.notices.len();
        self.notices.extend(events.map(Notice::Event));
        self.compact_above += self.notices.len() - before;
        // With none to come, the view itself says when it is synced.
        let is_last = self.replays_to_come == 1;
        self.replays_to_come = self.replays_to_come.saturating_sub(1);
        if is_last {
            self.notices.push_back(Notice::Synced);
        }
    }

    pub(super) fn extend(&mut self, notices: &[Notice]) {
        self.notices.extend(notices.iter().cloned());
        if self.notices.len() > self.compact_above {
            self.compact();
            // Doubling keeps the cost of compaction constant per event.
            self.compact_above = EXACT_UP_TO.max(2 * self.notices.len());
        }
    }

    pub(super) fn pop(&mut self) -> Option<Notice> {
        let notice = self.notices.pop_front();
        if notice.is_none() {
            self.notices.shrink_to(RESTING_CAPACITY);
            self.compact_above = EXACT_UP_TO;
        }
        notice
    }

    fn compact(&mut self) {
        let mut by_key: BTreeMap<Key, Vec<Event<Object>>> = BTreeMap::new();
        let (mut synced, mut gap) = (false, false);
        for notice in self.notices.drain(..) {
            match notice {
                Notice::Event(event) => {
                    let key = event.object().key().clone();
                    by_key.entry(key).or_default().push(event);
                }
                Notice::Synced => synced = true,
                Notice::Gap => gap = true,
            }
        }
        for events in by_key.into_values() {
            match events.as_slice() {
                [first, .., last] => {
                    gap = true;
                    self.notices.extend(merge(first, last).map(Notice::Event));
                }
                _ => self.notices.extend(events.into_iter().map(Notice::Event)),
            }
        }
        self.notices.extend(synced.then_some(Notice::Synced));
        self.notices.extend(gap.then_some(Notice::Gap));
    }
}

/// The net change of a run of events on one key.
fn merge(first: &Event<Object>, last: &Event<Object>) -> impl Iterator<Item = Event<Object>> {
    let old = match first.change() {
        Change::Create(_) => None,
        _ => first.objects().next(),
    };
    let new = match last.change() {
        Change::Delete(_) => None,
        _ => Some(last.object()),
    };
    events_between(old.cloned(), new.cloned(), Origin::Relist)
}
