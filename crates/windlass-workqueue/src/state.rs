//! The queue's rules, as a synchronous state machine that is told the time.

mod entry;
mod lines;
#[cfg(test)]
mod model;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use self::entry::KeyStatus;
pub(crate) use self::entry::Run;
use self::entry::{Backoff, Entry, Place};
use self::lines::Lines;
use crate::table::{SlotId, Table};
use crate::timers::{Time, Timers};
use crate::{Cause, Closed, Observer, Priority, RateLimiter};

/// A key is in `table` only while it is ready, in progress or has a timer. It has at most one
/// run to come: its place in a line, its rerun, or its timer.
pub(crate) struct State<K> {
    table: Table<K, Entry>,
    lines: Lines,
    timers: Timers<(SlotId, Run)>,
    phase: Phase,
    dropped: Dropped,
    epoch: Instant,
    now: Time,
    limiter: Box<dyn RateLimiter<K>>,
    observer: Option<Arc<dyn Observer>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Open,
    Draining,
    ShutDown,
}

/// The runs that closing the queue has cost.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Dropped {
    pub(crate) due: usize,
    pub(crate) delayed: usize,
}

/// A key on its way to a worker.
pub(crate) struct Taken<K> {
    pub(crate) id: SlotId,
    pub(crate) key: K,
    pub(crate) run: Run,
    pub(crate) attempt: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Done,
    Retry,
    AgainAfter(Duration),
}

impl<K: Eq + Clone + 'static> State<K> {
    pub(crate) fn new(
        epoch: Instant,
        limiter: Box<dyn RateLimiter<K>>,
        observer: Option<Arc<dyn Observer>>,
    ) -> Self {
        Self {
            table: Table::new(),
            lines: Lines::new(epoch, observer.clone()),
            timers: Timers::new(),
            phase: Phase::Open,
            dropped: Dropped::default(),
            epoch,
            now: Time::START,
            limiter,
            observer,
        }
    }

    /// When false, a step that starts no delay comes out the same without `advance`.
    pub(crate) fn needs_time(&self) -> bool {
        self.observer.is_some() || self.timers.next_due().is_some()
    }

    /// Tells the time, and queues the keys whose deadline has come.
    pub(crate) fn advance(&mut self, now: Instant) {
        self.now = self
            .now
            .max(Time::START.after(now.saturating_duration_since(self.epoch)));
        while let Some((due, (id, run))) = self.timers.pop_due(self.now) {
            self.make_due(id, run, due);
        }
    }

    pub(crate) fn add(
        &mut self,
        key: K,
        hash: u32,
        priority: Priority,
        delay: Duration,
    ) -> Result<(), Closed> {
        if self.phase != Phase::Open {
            return Err(Closed);
        }
        let id = self.table.find_or_insert(key, hash);
        if delay.is_zero() {
            self.make_due(
                id,
                Run {
                    priority,
                    cause: Cause::Added,
                },
                self.now,
            );
        } else {
            self.observe(|observer| observer.delayed());
            self.schedule(
                id,
                Run {
                    priority,
                    cause: Cause::Delay,
                },
                self.now.after(delay),
            );
        }
        Ok(())
    }

    pub(crate) fn take(&mut self) -> Option<Taken<K>> {
        let id = self.lines.next()?;
        let key = self.table.key(id)?.clone();
        let run = self.lines.start(&mut self.table, id, self.now)?;
        let attempt = self.table[id].backoff().failures.saturating_add(1);
        Some(Taken {
            id,
            key,
            run,
            attempt,
        })
    }

    /// Ends the work on a key from `take`. The priority is that of the run the verdict asks for.
    pub(crate) fn finish(&mut self, id: SlotId, verdict: Verdict, priority: Priority) {
        let forgotten = self.table[id].forgotten;
        if let Some(rerun) = self.lines.stop(&mut self.table, id, self.now) {
            self.lines.join(&mut self.table, id, rerun, self.now);
        }
        match verdict {
            _ if forgotten => self.table[id].forgotten = false,
            Verdict::Done => self.table[id].reset_backoff(),
            _ if self.phase != Phase::Open => self.drop_repeat(id),
            Verdict::Retry => {
                self.observe(|observer| observer.retried());
                let due = self.back_off(id);
                self.schedule(
                    id,
                    Run {
                        priority,
                        cause: Cause::Retry,
                    },
                    due,
                );
            }
            Verdict::AgainAfter(delay) => {
                self.observe(|observer| observer.delayed());
                self.table[id].reset_backoff();
                self.schedule(
                    id,
                    Run {
                        priority,
                        cause: Cause::Delay,
                    },
                    self.now.after(delay),
                );
            }
        }
        self.remove_if_idle(id);
    }

    pub(crate) fn forget(&mut self, key: &K, hash: u32) {
        let Some(id) = self.table.find(key, hash) else {
            return;
        };
        self.cancel_timer(id);
        self.lines.withdraw(&mut self.table, id);
        let entry = &mut self.table[id];
        entry.reset_backoff();
        entry.forgotten = matches!(entry.place, Place::Working { .. });
        self.remove_if_idle(id);
    }

    /// Takes no more keys, and drops those that are not due.
    pub(crate) fn drain(&mut self) {
        if self.phase != Phase::Open {
            return;
        }
        self.phase = Phase::Draining;
        for id in self.table.ids() {
            self.dropped.delayed += usize::from(self.cancel_timer(id));
            self.remove_if_idle(id);
        }
    }

    /// Drops everything but the work in progress.
    pub(crate) fn shut_down(&mut self) {
        self.drain();
        self.phase = Phase::ShutDown;
        for id in self.table.ids() {
            self.dropped.due += usize::from(self.lines.withdraw(&mut self.table, id));
            self.remove_if_idle(id);
        }
    }

    pub(crate) fn status(&self, key: &K, hash: u32) -> Option<KeyStatus> {
        Some(self.table[self.table.find(key, hash)?].status(self.now))
    }

    pub(crate) fn ready(&self) -> usize {
        self.lines.ready()
    }

    pub(crate) fn in_progress(&self) -> usize {
        self.lines.in_progress()
    }

    pub(crate) fn dropped(&self) -> Dropped {
        self.dropped
    }

    /// When `advance` next has something to do.
    pub(crate) fn next_due(&self) -> Option<Time> {
        self.timers.next_due()
    }

    /// The same on the caller's clock.
    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.epoch.checked_add(self.next_due()?.elapsed())
    }

    /// No key will be handed out again.
    pub(crate) fn is_exhausted(&self) -> bool {
        self.phase == Phase::ShutDown || self.is_settled()
    }

    /// Closed, with nothing queued or in progress.
    pub(crate) fn is_settled(&self) -> bool {
        self.phase != Phase::Open && self.table.len() == 0
    }

    /// Keys, timers and allocated slots.
    #[cfg(test)]
    pub(crate) fn footprint(&self) -> (usize, usize, usize) {
        (self.table.len(), self.timers.len(), self.table.capacity())
    }

    /// Asks for a run at `due`, unless the key has one that is no later.
    fn schedule(&mut self, id: SlotId, run: Run, due: Time) {
        if due <= self.now {
            return self.make_due(id, run, self.now);
        }
        let entry = &self.table[id];
        if entry.is_due() || entry.timer().is_some_and(|timer| timer.due <= due) {
            return;
        }
        self.cancel_timer(id);
        let timer = self.timers.start(due, (id, run));
        self.table[id].set_timer(timer);
    }

    fn make_due(&mut self, id: SlotId, run: Run, since: Time) {
        self.cancel_timer(id);
        if !self.table[id].is_due() {
            self.observe(|observer| observer.added());
        }
        self.lines.join(&mut self.table, id, run, since);
    }

    /// Counts a failure, and returns the time of the retry.
    fn back_off(&mut self, id: SlotId) -> Time {
        let Backoff {
            failures,
            mut step,
            mut until,
        } = self.table[id].backoff();
        // An attempt that an add brought forward says nothing new about how long the fault lasts.
        if until <= self.now
            && let Some(key) = self.table.key(id)
        {
            until = self.now.after(
                self.limiter
                    .delay(key, step, self.epoch + self.now.elapsed()),
            );
            step = step.saturating_add(1);
        }
        self.table[id].set_backoff(Backoff {
            failures: failures.saturating_add(1),
            step,
            until,
        });
        until
    }

    /// A closed queue schedules nothing. A rerun that is already due stands in for the repeat.
    fn drop_repeat(&mut self, id: SlotId) {
        self.dropped.delayed += usize::from(!self.table[id].is_due());
    }

    fn cancel_timer(&mut self, id: SlotId) -> bool {
        self.table[id]
            .take_timer()
            .map(|timer| self.timers.cancel(timer))
            .is_some()
    }

    fn remove_if_idle(&mut self, id: SlotId) {
        let entry = &self.table[id];
        if entry.place == Place::Aside && entry.timer().is_none() {
            self.table.remove(id);
            if self.table.capacity() == 0 {
                self.lines.release_memory();
            }
        }
    }

    fn observe(&self, report: impl FnOnce(&dyn Observer)) {
        if let Some(observer) = &self.observer {
            report(observer.as_ref());
        }
    }
}
