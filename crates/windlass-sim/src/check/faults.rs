//! The replicas of a run, and the faults that are under way.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use super::Check;
use super::plan::Trouble;
use crate::network::Ending;
use crate::{Cluster, Fault, Process, Request};

/// As a kubelet waits before it starts a container again.
const RESTART_DELAY: Duration = Duration::from_secs(1);
/// As a kubelet waits between SIGTERM and SIGKILL.
const TERMINATION_GRACE: Duration = Duration::from_secs(30);

pub(super) struct Fleet<'a> {
    check: &'a Check,
    cluster: Cluster,
    replicas: Vec<Replica>,
    agenda: Vec<(Duration, Due)>,
    script: Arc<Mutex<Script>>,
    /// When a fault or a restart last gave the controller something to do.
    pub(super) disturbed: Duration,
}

#[derive(Default)]
struct Replica {
    process: Option<Process>,
    starts: Duration,
    killed: Option<Duration>,
    lag: Duration,
    deaf_to: Option<String>,
    skew: i64,
}

enum Due {
    Hear {
        replica: usize,
        expires: bool,
    },
    CatchUp {
        replica: usize,
    },
    HealLeases {
        replica: usize,
    },
    Leave {
        replica: usize,
        gracefully: bool,
        down: Duration,
    },
}

/// What the cluster's rule needs to choose a fault.
#[derive(Default)]
struct Script {
    writes: usize,
    at_writes: Vec<(usize, Fault, Duration)>,
    reads: usize,
    bad_reads: Range<usize>,
    leases: Vec<(String, Fault)>,
    /// How long the replica that has just crashed stays down.
    down: Option<Duration>,
}

impl Script {
    fn choose(&mut self, request: &Request) -> Option<Fault> {
        if request.is_for_lease() {
            let mut faults = self.leases.iter().filter(|_| request.is_write());
            return faults
                .find(|it| request.client().starts_with(&it.0))
                .map(|it| it.1);
        }
        if !request.is_write() {
            self.reads += 1;
            return (self.bad_reads.contains(&(self.reads - 1))).then_some(Fault::Refuse(500));
        }
        self.writes += 1;
        let &(_, fault, down) = self.at_writes.iter().find(|it| it.0 == self.writes)?;
        if matches!(fault, Fault::CrashBefore | Fault::CrashAfter) {
            self.down = Some(down);
        }
        Some(fault)
    }
}

impl<'a> Fleet<'a> {
    pub(super) fn new(check: &'a Check, cluster: &Cluster) -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let shared = script.clone();
        cluster.disturb(move |request| shared.lock().choose(request));
        Self {
            check,
            cluster: cluster.clone(),
            replicas: (0..check.replicas).map(|_| Replica::default()).collect(),
            agenda: Vec::new(),
            script,
            disturbed: Duration::ZERO,
        }
    }

    /// Counts writes from nought, and gives the count so far.
    pub(super) fn begin_step(&self) -> usize {
        let mut script = self.script.lock();
        script.at_writes.clear();
        (script.reads, script.bad_reads) = (0, 0..0);
        std::mem::take(&mut script.writes)
    }

    pub(super) fn begin(&mut self, trouble: &Trouble) {
        let now = self.cluster.lock().elapsed();
        let mut plan = |after: Duration, due| self.agenda.push((now + after, due));
        match *trouble {
            Trouble::AtWrite { nth, fault, down } => {
                self.script.lock().at_writes.push((nth, fault, down))
            }
            Trouble::BadReads(ref reads) => self.script.lock().bad_reads = reads.clone(),
            Trouble::Deaf {
                replica,
                ref resource,
                lasts,
                expires,
            } => {
                self.replicas[replica].deaf_to = Some(resource.clone());
                plan(lasts, Due::Hear { replica, expires });
            }
            Trouble::Lag {
                replica,
                by,
                lasts,
                takeover,
            } => {
                self.replicas[replica].lag = by;
                plan(lasts, Due::CatchUp { replica });
                for other in (0..self.replicas.len()).filter(|it| *it != replica) {
                    let leave = Due::Leave {
                        replica: other,
                        gracefully: false,
                        down: lasts,
                    };
                    takeover
                        .into_iter()
                        .zip([leave])
                        .for_each(|(after, due)| plan(after, due));
                }
            }
            Trouble::Skew { replica, seconds } => self.replicas[replica].skew = seconds,
            Trouble::Leases {
                replica,
                fault,
                lasts,
            } => {
                self.script
                    .lock()
                    .leases
                    .push((name_of(replica) + "-", fault));
                plan(lasts, Due::HealLeases { replica });
            }
            Trouble::Leave {
                replica,
                after,
                gracefully,
                down,
            } => {
                plan(
                    after,
                    Due::Leave {
                        replica,
                        gracefully,
                        down,
                    },
                );
            }
            Trouble::Hurry { .. } | Trouble::EtcdRestore { .. } | Trouble::Backup => {}
        }
        self.replicas
            .iter()
            .for_each(|it| it.configure(&self.cluster));
    }

    /// Whether every fault is over, and every replica is up.
    pub(super) fn is_calm(&self) -> bool {
        let is_up = |it: &Replica| it.process.is_some() && it.killed.is_none();
        self.agenda.is_empty() && self.replicas.iter().all(is_up)
    }

    /// When the next thing is to be done.
    pub(super) fn next_due(&self) -> Option<Duration> {
        self.agenda.iter().map(|it| it.0).min()
    }

    pub(super) fn restart_all(&mut self, gracefully: bool) {
        let (now, down) = (self.cluster.lock().elapsed(), Duration::ZERO);
        (0..self.replicas.len()).for_each(|it| {
            self.carry_out(
                Due::Leave {
                    replica: it,
                    gracefully,
                    down,
                },
                now,
            )
        });
    }

    /// Does what is due, and starts again what has ended. It gives how replicas ended by themselves.
    pub(super) fn supervise(&mut self, now: Duration) -> Vec<Ending> {
        let due: Vec<_> = self.agenda.extract_if(.., |it| it.0 <= now).collect();
        due.into_iter()
            .for_each(|(_, due)| self.carry_out(due, now));
        let mut endings = Vec::new();
        for (index, replica) in self.replicas.iter_mut().enumerate() {
            if let Some(process) = &replica.process {
                if replica.killed.is_some_and(|it| it <= now) {
                    process.crash();
                }
                let Some(ending) = self.cluster.lock().links[process.link].ending.clone() else {
                    continue;
                };
                let down = self.script.lock().down.take().unwrap_or_default();
                replica.starts = replica.starts.max(now + down + RESTART_DELAY);
                replica.process = None;
                if replica.killed.take().is_none() || ending == Ending::Panicked {
                    endings.push(ending);
                }
            } else if replica.starts <= now {
                let network = &self.cluster.network;
                replica.process = Some(Process::start(network, &name_of(index), &self.check.start));
                replica.configure(&self.cluster);
            }
            self.disturbed = now;
        }
        endings
    }

    fn carry_out(&mut self, due: Due, now: Duration) {
        self.disturbed = now;
        match due {
            Due::Hear { replica, expires } => {
                let replica = &mut self.replicas[replica];
                if let Some(process) = &replica.process {
                    self.cluster.lock().end_watches(Some(process.link), expires);
                }
                replica.deaf_to = None;
            }
            Due::CatchUp { replica } => self.replicas[replica].lag = Duration::ZERO,
            Due::HealLeases { replica } => {
                let prefix = name_of(replica) + "-";
                self.script.lock().leases.retain(|it| it.0 != prefix);
            }
            Due::Leave {
                replica,
                gracefully,
                down,
            } => {
                let replica = &mut self.replicas[replica];
                replica.starts = replica.starts.max(now + down);
                if let Some(process) = &replica.process {
                    replica.killed = Some(now + TERMINATION_GRACE);
                    if gracefully {
                        process.terminate()
                    } else {
                        process.crash()
                    }
                }
            }
        }
        self.replicas
            .iter()
            .for_each(|it| it.configure(&self.cluster));
    }
}

impl Replica {
    fn configure(&self, cluster: &Cluster) {
        let Some(process) = &self.process else {
            return;
        };
        let mut network = cluster.lock();
        let (now, skew) = (network.now(), Duration::from_secs(self.skew.unsigned_abs()));
        process.set_clock(if self.skew < 0 {
            now - skew
        } else {
            now + skew
        });
        let link = &mut network.links[process.link];
        (link.lag, link.deaf_to) = (self.lag, self.deaf_to.clone());
    }
}

fn name_of(replica: usize) -> String {
    format!("replica{replica}")
}
