//! The election as a state machine. It is told the time and does no I/O.
//!
//! Two rules keep two replicas from working on one key.
//!
//! - **Within a shard:** every write is a compare-and-swap. A holder's deadline counts from when it
//!   *sent* a renewal, and the others' wait from when they *saw* it, which is later and longer.
//! - **Across shard counts:** a replica acquires, then reads every Lease, and works only if none is
//!   live under another count. Of two that race, at least one sees the other.

mod balance;
pub(crate) mod protocol;
mod sightings;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use self::{
    protocol::{Action, Order, Reply, Request, Rival, Slot, Snapshot, Step, Time, Write, Written},
    sightings::Sightings,
};
use crate::Timings;

/// One replica's part in an election.
#[derive(Debug)]
pub(crate) struct Machine {
    identity: String,
    member: Slot,
    timings: Timings,
    shards: Vec<Shard>,
    seen: Sightings,
    /// When the request that is under way was sent.
    sent: Option<Time>,
    next_read: Time,
    /// Reads and writes take turns when both are due, so that a slow server starves neither.
    wrote_last: bool,
    next_write: BTreeMap<Slot, Time>,
    /// A write failed since the last read, or there has been no read.
    unsure: bool,
    /// The last read showed nobody who may be at work under another shard count.
    agreed: bool,
    rival: Option<Rival>,
    leaving: bool,
}

#[derive(Clone, Copy, Debug, Default)]
struct Shard {
    hold: Option<Hold>,
    work: Work,
}

#[derive(Clone, Copy, Debug)]
struct Hold {
    deadline: Time,
    /// A read since the acquisition has shown that everyone agrees on the shard count.
    confirmed: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Work {
    #[default]
    Idle,
    Running {
        until: Time,
        draining: bool,
    },
    Stopping,
}

impl Machine {
    pub(crate) fn new(identity: String, member_id: String, shards: u32, timings: Timings) -> Self {
        Self {
            identity,
            member: Slot::Member(member_id),
            timings,
            shards: vec![Shard::default(); shards as usize],
            seen: Sightings::default(),
            sent: None,
            next_read: Time::ZERO,
            wrote_last: false,
            next_write: BTreeMap::new(),
            unsure: true,
            agreed: false,
            rival: None,
            leaving: false,
        }
    }

    /// Says what is due. Call it after every other input, and at [`Step::wake`].
    pub(crate) fn step(&mut self, now: Time) -> Step {
        self.lapse(now);
        let wanted = self.wanted(now);
        let orders = (0..)
            .zip(&mut self.shards)
            .zip(&wanted)
            .filter_map(|((index, shard), wanted)| Some((index, shard.order(*wanted)?)))
            .collect();
        let request = if self.sent.is_none() {
            self.request(&wanted, now)
        } else {
            None
        };
        Step {
            orders,
            request,
            wake: self.wake(now),
        }
    }

    /// Takes the reply to the last request.
    pub(crate) fn reply(&mut self, reply: Reply, now: Time) {
        let Some(sent) = self.sent.take() else { return };
        // A renewal that is answered after the deadline starts a new hold.
        self.lapse(now);
        match reply {
            Reply::Read(None) => {}
            Reply::Read(Some(snapshot)) => self.read(snapshot, sent, now),
            Reply::Write(results) => {
                for (write, result) in results {
                    self.wrote(write, result, sent, now);
                }
            }
        }
    }

    /// All work on the shard has ended.
    pub(crate) fn stopped(&mut self, shard: u32) {
        self.shards[shard as usize].work = Work::Idle;
    }

    /// Begins to drain and release everything, for good.
    pub(crate) fn leave(&mut self) {
        self.leaving = true;
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.shards.iter().all(|shard| shard.work == Work::Idle)
    }

    /// Whether [`leave`](Self::leave) is complete: no work runs, and no Lease names us.
    pub(crate) fn has_left(&self) -> bool {
        let in_doubt = self.sent.is_some() || self.unsure;
        let never_wrote = self.next_write.is_empty();
        let named = self
            .seen
            .iter()
            .any(|(slot, _)| self.seen.names(slot, &self.identity));
        self.leaving && self.is_idle() && (never_wrote || !(in_doubt || named))
    }

    /// A running replica with another shard count, if it is we who must give way.
    pub(crate) fn rival(&self) -> Option<&Rival> {
        self.rival.as_ref().filter(|_| self.is_idle())
    }

    fn count(&self) -> u32 {
        self.shards.len() as u32
    }

    fn lapse(&mut self, now: Time) {
        for shard in &mut self.shards {
            shard.hold.take_if(|hold| hold.deadline <= now);
        }
    }

    /// Which shards should be ours.
    fn wanted(&self, now: Time) -> Vec<bool> {
        if self.leaving {
            return vec![false; self.shards.len()];
        }
        let members: BTreeSet<&str> = self
            .seen
            .iter()
            .filter(|(slot, seen)| {
                matches!(slot, Slot::Member(_)) && seen.record.shards == self.count()
            })
            .filter_map(|(_, seen)| seen.holder_at(now))
            .chain([self.identity.as_str()])
            .collect();
        let holders: Vec<_> = (0..self.count())
            .map(|shard| self.seen.holder_at(&Slot::Shard(shard), now))
            .collect();
        let assigned = balance::assign(&holders, &members);
        assigned
            .into_iter()
            .map(|holder| holder == Some(&self.identity))
            .collect()
    }

    fn request(&mut self, wanted: &[bool], now: Time) -> Option<Request> {
        let writes = self.due_writes(wanted, now);
        let read_due = self.needs_reads() && self.next_read <= now;
        let request = if read_due && (self.wrote_last || writes.is_empty()) {
            // Twice a period, so that noticing a release and acquiring fit into one.
            self.next_read = now + self.timings.retry / 2;
            Request::Read
        } else if writes.is_empty() {
            return None;
        } else {
            for write in &writes {
                self.next_write
                    .insert(write.slot.clone(), now + self.timings.retry);
                if let (Slot::Shard(shard), Action::Release) = (&write.slot, write.action) {
                    self.shards[*shard as usize].hold = None;
                }
            }
            Request::Write(writes)
        };
        self.wrote_last = matches!(request, Request::Write(_));
        self.sent = Some(now);
        Some(request)
    }

    /// A lone leader learns all that it needs from its renewals.
    fn needs_reads(&self) -> bool {
        let leads_alone = matches!(
            self.shards[..],
            [Shard {
                hold: Some(Hold {
                    confirmed: true,
                    ..
                }),
                ..
            }]
        );
        self.unsure || !leads_alone
    }

    fn due_writes(&self, wanted: &[bool], now: Time) -> Vec<Write> {
        let shards = (0..)
            .zip(&self.shards)
            .zip(wanted)
            .filter_map(|((index, shard), wanted)| {
                let slot = Slot::Shard(index);
                let action = self.shard_action(&slot, shard, *wanted, now)?;
                Some((slot, action))
            });
        let dead_members = self
            .seen
            .iter()
            .filter(|(slot, _)| matches!(slot, Slot::Member(_)) && **slot != self.member)
            .filter(|(_, seen)| !self.leaving && seen.holder_at(now).is_none())
            .map(|(slot, _)| (slot.clone(), Action::Delete));
        shards
            .chain(
                self.member_action()
                    .map(|action| (self.member.clone(), action)),
            )
            .chain(dead_members)
            .filter(|(slot, action)| {
                // Giving something up is worth an early write, but not a tight loop of failures.
                let early = *action != Action::Hold
                    && !self.unsure
                    && self.seen.names(slot, &self.identity);
                early || self.next_write.get(slot).is_none_or(|next| *next <= now)
            })
            .map(|(slot, action)| Write {
                version: self.seen.stored(&slot).map(|record| record.version.clone()),
                slot,
                action,
            })
            .collect()
    }

    fn shard_action(&self, slot: &Slot, shard: &Shard, wanted: bool, now: Time) -> Option<Action> {
        let ours = self.seen.names(slot, &self.identity);
        let idle = shard.work == Work::Idle;
        if idle && !wanted {
            return ours.then_some(Action::Release);
        }
        let free = self.seen.holder_at(slot, now).is_none();
        let acquire = idle && self.agreed && (ours || free) && !self.seen.is_in_doubt(slot, now);
        (shard.hold.is_some() || acquire).then_some(Action::Hold)
    }

    fn member_action(&self) -> Option<Action> {
        let announced = self.seen.stored(&self.member).is_some();
        if self.leaving {
            announced.then_some(Action::Delete)
        } else {
            (self.count() > 1 && (announced || self.agreed)).then_some(Action::Hold)
        }
    }

    fn read(&mut self, snapshot: Snapshot, sent: Time, now: Time) {
        let count = self.count();
        self.seen.see_all(snapshot, now);
        self.unsure = false;

        // No compare-and-swap backs this verdict, so a Lease counts as expired only if it already
        // was when the read began.
        let disagreeing = || {
            let live = self
                .seen
                .iter()
                .filter_map(|(_, seen)| Some((seen, seen.holder_at(sent)?)));
            live.filter(|(seen, _)| seen.record.shards != count)
        };
        self.agreed = disagreeing().next().is_none();
        self.rival = disagreeing()
            .find(|(seen, _)| seen.renewed)
            .map(|(seen, holder)| Rival {
                holder: holder.to_owned(),
                shards: seen.record.shards,
            });

        // A replica with one shard reads only the first Lease, so that one has to show the count.
        let declared = self
            .seen
            .stored(&Slot::Shard(0))
            .is_some_and(|first| first.shards == count);
        for (index, shard) in (0..).zip(&mut self.shards) {
            if !self.seen.names(&Slot::Shard(index), &self.identity) {
                shard.hold = None;
            } else if let Some(hold) = &mut shard.hold {
                hold.confirmed |= self.agreed && declared;
            }
        }
        // One entry stays for each of our own Leases; those of dead members would pile up.
        self.next_write.retain(|slot, _| {
            matches!(slot, Slot::Shard(_))
                || *slot == self.member
                || self.seen.stored(slot).is_some()
        });
    }

    fn wrote(&mut self, write: Write, result: Written, sent: Time, now: Time) {
        match result {
            Written::Deleted => self.seen.forget(&write.slot),
            // A write that changed nothing has not restarted the others' wait.
            Written::Stored(record) if write.version.as_ref() == Some(&record.version) => {}
            Written::Stored(record) => {
                if let (Slot::Shard(shard), Action::Hold) = (&write.slot, write.action) {
                    let hold = &mut self.shards[*shard as usize].hold;
                    let confirmed = hold.is_some_and(|hold| hold.confirmed);
                    if hold.is_none() {
                        self.next_read = now;
                    }
                    *hold = Some(Hold {
                        deadline: sent + self.timings.renew_deadline,
                        confirmed,
                    });
                }
                self.seen.see(write.slot, record, now);
            }
            Written::Conflict | Written::Unknown => {
                if matches!(result, Written::Conflict) {
                    self.next_read = now;
                }
                self.unsure = true;
                self.next_write
                    .insert(write.slot, sent + self.timings.retry / 2);
            }
        }
    }

    fn wake(&self, now: Time) -> Time {
        let deadlines = self
            .shards
            .iter()
            .filter_map(|shard| Some(shard.hold?.deadline));
        deadlines
            .chain(self.seen.expiries())
            .chain(self.next_write.values().copied())
            .chain([self.next_read])
            .filter(|time| *time > now)
            .fold(now + self.timings.retry, Time::min)
    }
}

impl Shard {
    /// Brings the work in line with the hold.
    fn order(&mut self, wanted: bool) -> Option<Order> {
        let deadline = self
            .hold
            .filter(|hold| hold.confirmed)
            .map(|hold| hold.deadline);
        let (work, order) = match (self.work, deadline) {
            (Work::Idle, Some(until)) if wanted => (
                Work::Running {
                    until,
                    draining: false,
                },
                Order::Start(until),
            ),
            (Work::Running { .. }, None) => (Work::Stopping, Order::Stop),
            (
                Work::Running {
                    until,
                    draining: false,
                },
                _,
            ) if !wanted => (
                Work::Running {
                    until,
                    draining: true,
                },
                Order::Drain,
            ),
            (Work::Running { until, draining }, Some(later)) if later > until => (
                Work::Running {
                    until: later,
                    draining,
                },
                Order::Extend(later),
            ),
            _ => return None,
        };
        self.work = work;
        Some(order)
    }
}
