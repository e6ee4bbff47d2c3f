//! The writes of one key. Synchronous, and told the time.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use tokio::time::Instant;
use windlass_object::{Change, Event, Meta, ObjectId, Origin};

use crate::{Object, informer::Moment};

/// Past this many, an echo or a waiting event costs one needless reconcile instead of memory.
const MOST_REMEMBERED: usize = 1024;

type Wake = Box<dyn FnOnce() + Send>;

/// What a write did, as far as we know.
pub(crate) enum Effect {
    Nothing,
    Unknown,
    Stored {
        meta: Box<Meta>,
        /// Whether this version is certainly the write's own doing.
        is_own: bool,
    },
    /// The object with this UID is gone.
    Removed(String),
}

impl Effect {
    pub(crate) fn stored(meta: &Meta, is_own: bool) -> Self {
        let meta = Box::new(meta.clone());
        Self::Stored { meta, is_own }
    }
}

pub(super) struct Written {
    /// The name is empty if the server was to generate it.
    pub(super) id: ObjectId,
    pub(super) effect: Effect,
    pub(super) ended: Moment,
}

#[derive(Default)]
pub(super) struct Account {
    in_flight: usize,
    last_write: Option<Instant>,
    /// Writes that the watches may not show yet, oldest first.
    unseen: VecDeque<Arc<Written>>,
    /// These outlive `unseen`: subscribers trail the store, and several may get one event.
    echoes: VecDeque<Version>,
    /// The cache's era, in which those versions were given out.
    era: u64,
    /// Events that came while a write was in flight. The lock only makes the closures `Sync`.
    deferred: Vec<(Version, parking_lot::Mutex<Wake>)>,
}

/// A UID and a resource version.
#[derive(PartialEq)]
struct Version(Box<str>);

impl Version {
    fn of(meta: &Meta) -> Self {
        Self([meta.uid(), meta.resource_version()].join("@").into())
    }
}

impl Account {
    /// After a rewind, someone else's change can have the version of an earlier write of ours.
    pub(super) fn in_era(&mut self, era: u64) -> &mut Self {
        if std::mem::replace(&mut self.era, era) != era {
            self.echoes.clear();
        }
        self
    }

    pub(super) fn begin(&mut self) {
        self.in_flight += 1;
    }

    /// Records a write's end, and gives the deferred events that turned out not to be echoes.
    pub(super) fn finish(&mut self, written: Written, now: Instant) -> Vec<Wake> {
        self.in_flight -= 1;
        self.last_write = Some(now);
        if let Effect::Stored { meta, is_own: true } = &written.effect {
            if self.echoes.len() == MOST_REMEMBERED {
                self.echoes.pop_front();
            }
            self.echoes.push_back(Version::of(meta));
        }
        if !matches!(written.effect, Effect::Nothing) {
            self.unseen.push_back(Arc::new(written));
        }
        if self.in_flight > 0 {
            return Vec::new();
        }
        (std::mem::take(&mut self.deferred).into_iter())
            .filter(|(version, _)| !self.echoes.contains(version))
            .map(|(_, wake)| wake.into_inner())
            .collect()
    }

    /// Gives `wake` back if it is to be called now.
    pub(super) fn judge<W>(&mut self, event: &Event<Object>, wake: W) -> Option<W>
    where
        W: FnOnce() + Send + 'static,
    {
        let may_be_echo = event.origin() == Origin::Watch
            && matches!(event.change(), Change::Create(_) | Change::Update { .. });
        if !may_be_echo {
            return Some(wake);
        }
        let version = Version::of(event.object().meta());
        if self.echoes.contains(&version) {
            return None;
        }
        if self.in_flight == 0 || self.deferred.len() == MOST_REMEMBERED {
            return Some(wake);
        }
        let wake: Wake = Box::new(wake);
        self.deferred.push((version, wake.into()));
        None
    }

    pub(super) fn unseen(&self) -> Vec<Arc<Written>> {
        self.unseen.iter().cloned().collect()
    }

    /// The last one has only just ended, so no watch is likely to show it.
    pub(super) fn oldest_but_last(&self) -> Option<Arc<Written>> {
        self.unseen
            .front()
            .filter(|_| self.unseen.len() > 1)
            .cloned()
    }

    /// Writes that ended while `seen` was being waited for stay unseen.
    pub(super) fn mark_seen(&mut self, seen: &[Arc<Written>]) {
        let is_last = |written| seen.last().is_some_and(|last| Arc::ptr_eq(written, last));
        if let Some(last) = self.unseen.iter().position(is_last) {
            self.unseen.drain(..=last);
            self.unseen.shrink_to(2 * self.unseen.len());
        }
    }

    pub(super) fn is_in_use(&self, now: Instant, memory: Duration) -> bool {
        self.in_flight > 0 || self.last_write.is_some_and(|last| now < last + memory)
    }
}
