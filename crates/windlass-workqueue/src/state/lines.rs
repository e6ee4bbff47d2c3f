//! Who waits in which line, who is served next, and who is being served.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::entry::{Entry, Place, Run};
use crate::table::{Line, SlotId, Table};
use crate::timers::Time;
use crate::{Observer, Priority, WorkInProgress};

/// How many normal keys in a row may pass a waiting low one.
const MAX_OVERTAKES: u8 = 7;

/// The only code that changes an entry's `place`, which always names the line that it is on.
pub(super) struct Lines {
    /// Indexed by priority.
    ready: [Line; 2],
    working: Line,
    overtakes: u8,
    /// By slot, when its key took its place. Like `starts`, it is kept only for an observer.
    since: Vec<Time>,
    /// The sum of the start times in `working`.
    starts: Duration,
    epoch: Instant,
    observer: Option<Arc<dyn Observer>>,
}

impl Lines {
    pub(super) fn new(epoch: Instant, observer: Option<Arc<dyn Observer>>) -> Self {
        Self {
            ready: Default::default(),
            working: Line::default(),
            overtakes: 0,
            since: Vec::new(),
            starts: Duration::ZERO,
            epoch,
            observer,
        }
    }

    pub(super) fn ready(&self) -> usize {
        self.ready.iter().map(Line::len).sum()
    }

    pub(super) fn in_progress(&self) -> usize {
        self.working.len()
    }

    pub(super) fn next(&self) -> Option<SlotId> {
        let (low, normal) = (self.front(Priority::Low), self.front(Priority::Normal));
        if self.overtakes < MAX_OVERTAKES {
            normal.or(low)
        } else {
            low.or(normal)
        }
    }

    /// Makes a key due. If it is due already, only a higher priority changes anything.
    pub(super) fn join<K: Eq>(
        &mut self,
        table: &mut Table<K, Entry>,
        id: SlotId,
        run: Run,
        since: Time,
    ) {
        match &mut table[id].place {
            Place::Ready(due) | Place::Working { rerun: Some(due) }
                if due.priority >= run.priority =>
            {
                return;
            }
            Place::Working { rerun } => return *rerun = Some(run),
            Place::Ready(_) => drop(self.withdraw(table, id)),
            Place::Aside if self.observer.is_some() => {
                self.since.resize(table.capacity(), Time::START);
                self.since[id.index()] = since;
            }
            Place::Aside => {}
        }
        table[id].place = Place::Ready(run);
        table.push_back(&mut self.ready[run.priority as usize], id);
        self.report_depth(run.priority);
    }

    /// Cancels a key's due run, and says whether it had one.
    pub(super) fn withdraw<K: Eq>(&mut self, table: &mut Table<K, Entry>, id: SlotId) -> bool {
        match &mut table[id].place {
            Place::Aside => false,
            Place::Working { rerun } => rerun.take().is_some(),
            &mut Place::Ready(Run { priority, .. }) => {
                table[id].place = Place::Aside;
                table.unlink(&mut self.ready[priority as usize], id);
                self.report_depth(priority);
                true
            }
        }
    }

    /// Moves a ready key to a worker.
    pub(super) fn start<K: Eq>(
        &mut self,
        table: &mut Table<K, Entry>,
        id: SlotId,
        now: Time,
    ) -> Option<Run> {
        let Place::Ready(run) = table[id].place else {
            return None;
        };
        let overtook = run.priority == Priority::Normal && self.front(Priority::Low).is_some();
        self.overtakes = if overtook { self.overtakes + 1 } else { 0 };
        self.withdraw(table, id);
        table[id].place = Place::Working { rerun: None };
        table.push_back(&mut self.working, id);
        if let Some(observer) = &self.observer {
            let since = std::mem::replace(&mut self.since[id.index()], now);
            self.starts += now.elapsed();
            observer.started(now.since(since));
            observer.in_progress(self.work_in_progress());
        }
        Some(run)
    }

    /// Takes a key back from its worker, and returns the run that became due meanwhile.
    pub(super) fn stop<K: Eq>(
        &mut self,
        table: &mut Table<K, Entry>,
        id: SlotId,
        now: Time,
    ) -> Option<Run> {
        let Place::Working { rerun } = table[id].place else {
            return None;
        };
        table[id].place = Place::Aside;
        table.unlink(&mut self.working, id);
        if let Some(observer) = &self.observer {
            let since = self.since[id.index()];
            self.starts -= since.elapsed();
            observer.finished(now.since(since));
            observer.in_progress(self.work_in_progress());
        }
        rerun
    }

    /// Follows a table that has given its slots back.
    pub(super) fn release_memory(&mut self) {
        self.since = Vec::new();
    }

    fn front(&self, priority: Priority) -> Option<SlotId> {
        self.ready[priority as usize].front()
    }

    fn work_in_progress(&self) -> WorkInProgress {
        let oldest = self
            .working
            .front()
            .map(|id| self.since[id.index()].elapsed());
        WorkInProgress::new(self.epoch, self.working.len(), oldest, self.starts)
    }

    fn report_depth(&self, priority: Priority) {
        if let Some(observer) = &self.observer {
            observer.depth(priority, self.ready[priority as usize].len());
        }
    }
}
