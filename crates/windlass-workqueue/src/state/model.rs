//! The rules again, as plainly as possible: lists that are searched, and times in milliseconds.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{Dropped, Run, Verdict};
use crate::{Cause, KeyStatus, Priority};

pub(super) const BASE_MS: u64 = 2;
pub(super) const CAP_MS: u64 = 40;

#[derive(Default)]
pub(super) struct Model {
    pub(super) now: u64,
    /// Both priorities, in order of arrival.
    pub(super) ready: Vec<Ready>,
    pub(super) working: Vec<Working>,
    pub(super) timers: Vec<(u64, u8, Run)>,
    pub(super) closed: bool,
    pub(super) stopped: bool,
    pub(super) dropped: Dropped,
    pub(super) totals: Totals,
    backoffs: BTreeMap<u8, Backoff>,
    overtakes: u8,
}

pub(super) struct Ready {
    pub(super) key: u8,
    pub(super) run: Run,
    /// How many more gets the stated bound allows.
    pub(super) patience: usize,
    since: u64,
}

pub(super) struct Working {
    pub(super) key: u8,
    pub(super) since: u64,
    rerun: Option<Run>,
    void: bool,
}

#[derive(Default)]
struct Backoff {
    failures: u32,
    step: u32,
    until: u64,
}

/// The sums of what an observer is told.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Totals {
    pub(super) added: usize,
    pub(super) retried: usize,
    pub(super) delayed: usize,
    pub(super) waited: Duration,
    pub(super) worked: Duration,
}

impl Model {
    pub(super) fn pass(&mut self, millis: u64) {
        self.now += millis;
        self.timers.sort_by_key(|&(due, ..)| due);
        for (due, key, run) in self.timers.clone() {
            if due <= self.now {
                self.make_due(key, run, due);
            }
        }
    }

    pub(super) fn add(&mut self, key: u8, priority: Priority, delay: u64) -> bool {
        if !self.closed {
            self.totals.delayed += usize::from(delay > 0);
            let cause = [Cause::Added, Cause::Delay][usize::from(delay > 0)];
            self.request(key, Run { priority, cause }, self.now + delay);
        }
        !self.closed
    }

    pub(super) fn take(&mut self) -> Option<(u8, Run, u32)> {
        let first = |priority| self.ready.iter().position(|r| r.run.priority == priority);
        let (position, overtakes) = match (first(Priority::Low), first(Priority::Normal)) {
            (Some(_), Some(normal)) if self.overtakes < 7 => (normal, self.overtakes + 1),
            (low, normal) => (low.or(normal)?, 0),
        };
        self.overtakes = overtakes;
        let taken = self.ready.remove(position);
        self.ready.iter_mut().for_each(|ready| ready.patience -= 1);
        self.totals.waited += Duration::from_millis(self.now - taken.since);
        self.working.push(Working {
            key: taken.key,
            since: self.now,
            rerun: None,
            void: false,
        });
        Some((taken.key, taken.run, self.failures(taken.key) + 1))
    }

    pub(super) fn finish(&mut self, worker: usize, verdict: Verdict, priority: Priority) {
        let work = self.working.remove(worker);
        let key = work.key;
        self.totals.worked += Duration::from_millis(self.now - work.since);
        if let Some(run) = work.rerun {
            self.join(key, run, self.now);
        }
        let (cause, due) = match verdict {
            _ if work.void => return,
            Verdict::Done => return self.backoffs.retain(|other, _| *other != key),
            _ if self.closed => return self.dropped.delayed += usize::from(work.rerun.is_none()),
            Verdict::AgainAfter(delay) => {
                self.totals.delayed += 1;
                self.backoffs.remove(&key);
                (Cause::Delay, self.now + delay.as_millis() as u64)
            }
            Verdict::Retry => {
                self.totals.retried += 1;
                let backoff = self.backoffs.entry(key).or_default();
                backoff.failures += 1;
                if backoff.until <= self.now {
                    backoff.until = self.now + (BASE_MS << backoff.step.min(20)).min(CAP_MS);
                    backoff.step += 1;
                }
                (Cause::Retry, backoff.until)
            }
        };
        self.request(key, Run { priority, cause }, due);
    }

    pub(super) fn forget(&mut self, key: u8) {
        self.ready.retain(|ready| ready.key != key);
        self.timers.retain(|timer| timer.1 != key);
        self.backoffs.remove(&key);
        for work in self.working.iter_mut().filter(|work| work.key == key) {
            (work.rerun, work.void) = (None, true);
        }
    }

    pub(super) fn drain(&mut self) {
        self.closed = true;
        self.dropped.delayed += self.timers.drain(..).count();
    }

    pub(super) fn shut_down(&mut self) {
        self.drain();
        self.stopped = true;
        let reruns = self.working.iter_mut().filter_map(|work| work.rerun.take());
        self.dropped.due += reruns.count() + self.ready.drain(..).count();
    }

    pub(super) fn depth(&self, priority: Priority) -> usize {
        let line = self.ready.iter().filter(|r| r.run.priority == priority);
        line.count()
    }

    pub(super) fn status(&self, key: u8) -> Option<KeyStatus> {
        let in_progress = self.working.iter().any(|work| work.key == key);
        let due = self.next_run(key);
        (in_progress || due.is_some()).then(|| KeyStatus {
            in_progress,
            next_run_in: due.map(|due| Duration::from_millis(due - self.now)),
            failures: self.failures(key),
        })
    }

    fn failures(&self, key: u8) -> u32 {
        self.backoffs.get(&key).map_or(0, |b| b.failures)
    }

    fn next_run(&self, key: u8) -> Option<u64> {
        let ready = self.ready.iter().any(|ready| ready.key == key);
        let owed = |work: &Working| work.key == key && work.rerun.is_some();
        if ready || self.working.iter().any(owed) {
            return Some(self.now);
        }
        Some(self.timers.iter().find(|timer| timer.1 == key)?.0)
    }

    fn request(&mut self, key: u8, run: Run, due: u64) {
        if due <= self.now {
            self.make_due(key, run, self.now);
        } else if self.next_run(key).is_none_or(|next| due < next) {
            self.timers.retain(|timer| timer.1 != key);
            self.timers.push((due, key, run));
        }
    }

    fn make_due(&mut self, key: u8, run: Run, since: u64) {
        self.timers.retain(|timer| timer.1 != key);
        self.totals.added += usize::from(self.next_run(key).is_none());
        match self.working.iter_mut().find(|work| work.key == key) {
            Some(work) if work.rerun.is_some_and(|old| old.priority >= run.priority) => {}
            Some(work) => work.rerun = Some(run),
            None => self.join(key, run, since),
        }
    }

    fn join(&mut self, key: u8, run: Run, mut since: u64) {
        if let Some(position) = self.ready.iter().position(|ready| ready.key == key) {
            if self.ready[position].run.priority >= run.priority {
                return;
            }
            since = self.ready.remove(position).since;
        }
        let place = self.depth(run.priority) + 1;
        let patience = match run.priority {
            Priority::Low => 8 * place,
            Priority::Normal => place + place.div_ceil(7),
        };
        self.ready.push(Ready {
            key,
            run,
            patience,
            since,
        });
    }
}
