//! Replicas, a network and an API server on a virtual clock.

use std::time::Duration;

use crate::{
    Timings,
    machine::{
        Machine,
        protocol::{
            Action, Order, Record, Reply, Request, Rival, Slot, Snapshot, Time, Write, Written,
        },
    },
};

pub(super) const SECOND: Duration = Duration::from_secs(1);
pub(super) const LATENCY: Duration = Duration::from_millis(10);

pub(super) struct World {
    /// True time, which no replica knows.
    pub(super) now: Time,
    pub(super) leases: Snapshot,
    pub(super) replicas: Vec<Replica>,
    /// The chance that a request or a reply is slow, and again that it is lost.
    pub(super) trouble: f64,
    /// How many times work on a shard has started.
    pub(super) starts: usize,
    pub(super) requests: usize,
    rng: fastrand::Rng,
    version: u64,
    events: Vec<(Time, Event)>,
}

pub(super) struct Replica {
    pub(super) machine: Machine,
    pub(super) running: bool,
    pub(super) cut_off: bool,
    pub(super) paused_until: Time,
    pub(super) drain_time: Duration,
    pub(super) gave_way_to: Option<Rival>,
    /// The speed of its clock, in percent.
    rate: u32,
    wake: Time,
    /// Per shard, until when on its own clock the work believes that it may write.
    permits: Vec<Option<Time>>,
}

enum Event {
    Arrive {
        from: usize,
        request: Request,
        answered: bool,
    },
    Reply(usize, Reply),
    Stopped(usize, u32),
}

impl Replica {
    fn clock(&self, now: Time) -> Time {
        now * self.rate / 100
    }

    pub(super) fn working(&self, now: Time) -> Vec<u32> {
        let valid = |permit: &Option<Time>| {
            self.running && permit.is_some_and(|until| self.clock(now) < until)
        };
        (0..)
            .zip(&self.permits)
            .filter(|(_, permit)| valid(permit))
            .map(|(shard, _)| shard)
            .collect()
    }
}

impl World {
    pub(super) fn new(seed: u64) -> Self {
        Self {
            now: Time::ZERO,
            leases: Snapshot::new(),
            replicas: Vec::new(),
            trouble: 0.0,
            starts: 0,
            requests: 0,
            rng: fastrand::Rng::with_seed(seed),
            version: 0,
            events: Vec::new(),
        }
    }

    pub(super) fn join(&mut self, shards: u32, rate: u32) -> usize {
        let index = self.replicas.len();
        self.replicas.push(Replica {
            machine: Machine::new(
                format!("replica-{index}"),
                index.to_string(),
                shards,
                Timings::default(),
            ),
            running: true,
            cut_off: false,
            paused_until: Time::ZERO,
            drain_time: LATENCY,
            gave_way_to: None,
            rate,
            wake: self.now,
            permits: vec![None; shards as usize],
        });
        index
    }

    pub(super) fn leave(&mut self, index: usize) {
        self.replicas[index].machine.leave();
        self.replicas[index].wake = self.now;
    }

    pub(super) fn working(&self, index: usize) -> Vec<u32> {
        self.replicas[index].working(self.now)
    }

    /// Writes a Lease as someone who is no replica.
    pub(super) fn put(
        &mut self,
        slot: Slot,
        holder: Option<&str>,
        duration: Duration,
        shards: u32,
    ) -> Record {
        self.version += 1;
        let record = Record {
            version: self.version.to_string(),
            holder: holder.map(Into::into),
            duration,
            shards,
        };
        self.leases.insert(slot, record.clone());
        record
    }

    /// Jumps from one event to the next, and checks after each that no key has two workers.
    pub(super) fn run_for(&mut self, duration: Duration) {
        let end = self.now + duration;
        loop {
            let wakes = self
                .replicas
                .iter()
                .enumerate()
                .filter(|(_, replica)| replica.running);
            let wake = wakes
                .map(|(index, replica)| (replica.wake.max(replica.paused_until), index))
                .min();
            let event = self
                .events
                .iter()
                .enumerate()
                .map(|(index, (at, _))| (*at, index))
                .min();
            match (event, wake) {
                (Some((at, index)), _) if at <= end && wake.is_none_or(|(wake, _)| at <= wake) => {
                    self.now = at;
                    let (_, event) = self.events.remove(index);
                    self.handle(event);
                }
                (_, Some((at, index))) if at <= end => {
                    self.now = at;
                    self.step(index);
                }
                _ => break,
            }
            self.assert_exclusive();
        }
        self.now = end;
    }

    fn assert_exclusive(&self) {
        for (index, one) in self.replicas.iter().enumerate() {
            let ours = one.working(self.now);
            for other in self.replicas[..index].iter().filter(|_| !ours.is_empty()) {
                let other_count = one.permits.len() != other.permits.len();
                let overlap = other
                    .working(self.now)
                    .iter()
                    .any(|shard| other_count || ours.contains(shard));
                assert!(
                    !overlap,
                    "two at work at {:?}: {:#?} {:#?}",
                    self.now, one.machine, other.machine
                );
            }
        }
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Arrive {
                from,
                request,
                answered,
            } => {
                let reply = self.serve(from, request);
                if answered {
                    let at = self.now + LATENCY;
                    self.events.push((at, Event::Reply(from, reply)));
                }
            }
            Event::Reply(index, _) | Event::Stopped(index, _)
                if self.replicas[index].paused_until > self.now =>
            {
                self.events.push((self.replicas[index].paused_until, event));
            }
            Event::Reply(index, reply) => {
                let replica = &mut self.replicas[index];
                replica.machine.reply(reply, replica.clock(self.now));
                replica.wake = self.now;
            }
            Event::Stopped(index, shard) => {
                let replica = &mut self.replicas[index];
                replica.permits[shard as usize] = None;
                replica.machine.stopped(shard);
                replica.wake = self.now;
            }
        }
    }

    fn step(&mut self, index: usize) {
        let replica = &mut self.replicas[index];
        if let Some(rival) = replica.machine.rival() {
            replica.gave_way_to = Some(rival.clone());
            replica.machine.leave();
        }
        if replica.machine.has_left() {
            replica.running = false;
            return;
        }
        let step = replica.machine.step(replica.clock(self.now));
        replica.wake = step.wake * 100 / replica.rate + Duration::from_micros(1);
        for (shard, order) in step.orders {
            let permit = &mut replica.permits[shard as usize];
            match order {
                Order::Start(until) | Order::Extend(until) => *permit = Some(until),
                Order::Stop => *permit = None,
                Order::Drain => {}
            }
            self.starts += usize::from(matches!(order, Order::Start(_)));
            let ending = |(_, event): &(Time, Event)| matches!(event, Event::Stopped(i, s) if (*i, *s) == (index, shard));
            if matches!(order, Order::Drain | Order::Stop) && !self.events.iter().any(ending) {
                self.events
                    .push((self.now + replica.drain_time, Event::Stopped(index, shard)));
            }
        }
        if let Some(request) = step.request {
            self.send(index, request);
        }
    }

    fn send(&mut self, from: usize, request: Request) {
        self.requests += 1;
        let timeout = Timings::default().request_timeout();
        let delay = if self.unlucky() {
            self.rng.u32(..30_000) * SECOND / 1000
        } else {
            LATENCY
        };
        let arrives = !self.replicas[from].cut_off && !self.unlucky();
        let answered = arrives && delay < timeout && !self.unlucky();
        if !answered {
            let failure = match &request {
                Request::Read => Reply::Read(None),
                Request::Write(writes) => Reply::Write(
                    writes
                        .iter()
                        .map(|write| (write.clone(), Written::Unknown))
                        .collect(),
                ),
            };
            self.events
                .push((self.now + timeout, Event::Reply(from, failure)));
        }
        if arrives {
            self.events.push((
                self.now + delay,
                Event::Arrive {
                    from,
                    request,
                    answered,
                },
            ));
        }
    }

    fn unlucky(&mut self) -> bool {
        self.rng.f64() < self.trouble
    }

    fn serve(&mut self, from: usize, request: Request) -> Reply {
        let Request::Write(writes) = request else {
            return Reply::Read(Some(self.leases.clone()));
        };
        let results = writes.into_iter().map(|write| {
            // One write of a batch can fail alone, before or after it lands.
            let written = if self.unlucky() {
                Written::Unknown
            } else {
                self.apply(from, &write)
            };
            (
                write,
                if self.unlucky() {
                    Written::Unknown
                } else {
                    written
                },
            )
        });
        Reply::Write(results.collect())
    }

    fn apply(&mut self, from: usize, write: &Write) -> Written {
        if self.leases.get(&write.slot).map(|record| &record.version) != write.version.as_ref() {
            return Written::Conflict;
        }
        let (slot, shards) = (write.slot.clone(), self.replicas[from].machine.count());
        let identity = self.replicas[from].machine.identity.clone();
        match write.action {
            Action::Hold => Written::Stored(self.put(
                slot,
                Some(&identity),
                Timings::default().duration,
                shards,
            )),
            Action::Release => Written::Stored(self.put(slot, None, SECOND, shards)),
            Action::Delete => {
                self.leases.remove(&slot);
                Written::Deleted
            }
        }
    }
}
