//! The faults of one seed.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;

use super::Check;
use super::trial::Record;
use crate::Fault;

#[derive(Clone, Default)]
pub(super) struct Plan {
    pub(super) seed: u64,
    /// Each with the index of the step at which it begins.
    pub(super) faults: Vec<(usize, Trouble)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Trouble {
    /// The step's nth write meets a fault. After a crash, the replica stays `down`.
    AtWrite {
        nth: usize,
        fault: Fault,
        down: Duration,
    },
    /// These of the step's reads fail.
    BadReads(Range<usize>),
    /// The user takes the next step without waiting.
    Hurry { after: Duration },
    /// A replica hears nothing of a resource, or of any. Then its watches break or expire.
    Deaf {
        replica: usize,
        resource: String,
        lasts: Duration,
        expires: bool,
    },
    /// A replica's API server is behind. After `takeover`, the other replicas crash.
    Lag {
        replica: usize,
        by: Duration,
        lasts: Duration,
        takeover: Option<Duration>,
    },
    /// A replica's wall clock jumps, and stays wrong.
    Skew { replica: usize, seconds: i64 },
    /// A replica's writes of Leases all meet a fault.
    Leases {
        replica: usize,
        fault: Fault,
        lasts: Duration,
    },
    /// A replica leaves and comes back, so that its Lease or its shards move twice.
    Leave {
        replica: usize,
        after: Duration,
        gracefully: bool,
        down: Duration,
    },
    /// Once the step has settled, etcd goes back to before it, and the user takes it again. The
    /// restore `bumps` the revision, as etcd's manual advises, or does not.
    EtcdRestore { bumps: bool },
    /// Once the step has settled, everything is created again in a new cluster.
    Backup,
}

impl Plan {
    pub(super) fn draw(seed: u64, check: &Check, reference: &Record) -> Self {
        let random = &mut Rng::with_seed(seed);
        let faults = (0..random.usize(1..=6)).filter_map(|_| {
            let step = random.usize(..check.steps.len());
            let trouble = Trouble::draw(random, check, reference, step);
            let next_may_come_early =
                (check.steps.get(step + 1)).is_some_and(|it| it.may_come_early);
            (next_may_come_early || !matches!(trouble, Trouble::Hurry { .. }))
                .then_some((step, trouble))
        });
        let mut faults: Vec<_> = faults.collect();
        faults.sort_by_key(|fault| fault.0);
        Self { seed, faults }
    }

    pub(super) fn at(&self, step: usize) -> impl Iterator<Item = &Trouble> {
        let faults = self.faults.iter();
        faults.filter(move |it| it.0 == step).map(|it| &it.1)
    }
}

impl Trouble {
    fn draw(random: &mut Rng, check: &Check, reference: &Record, step: usize) -> Self {
        let replica = random.usize(..check.replicas);
        // Short times matter as much as long ones.
        let mut up_to = |seconds: u64| {
            let longest = (seconds * 1000) >> (3 * random.u32(..4));
            Duration::from_millis(random.u64(..=longest))
        };
        let (soon, brief, long) = (up_to(10), up_to(3), up_to(40));
        let lasts = Duration::from_secs(random.u64(5..60));
        let either = random.bool();
        match random.u8(..24) {
            0..=8 => Self::AtWrite {
                nth: random.usize(1..=reference.writes[step].max(1)),
                fault: pick(
                    random,
                    [
                        Fault::CrashBefore,
                        Fault::CrashAfter,
                        Fault::CrashAfter,
                        Fault::LoseRequest,
                        Fault::LoseReply,
                        Fault::Refuse(409),
                        Fault::Refuse(429),
                        Fault::Refuse(500),
                        Fault::ReplaceReply(504),
                        Fault::Delay(brief),
                        Fault::DelayReply(brief),
                    ],
                ),
                down: long,
            },
            9 => {
                let first = random.usize(..4);
                Self::BadReads(first..first + random.usize(1..6))
            }
            10..=13 => Self::Hurry { after: soon },
            14 | 15 => Self::Deaf {
                replica,
                resource: (random
                    .choice(&reference.watched)
                    .filter(|_| random.u8(..3) > 0))
                .cloned()
                .unwrap_or_default(),
                lasts,
                expires: either,
            },
            16 | 17 => Self::Lag {
                replica,
                by: Duration::from_secs(random.u64(1..60)),
                lasts: lasts * 2,
                takeover: (either && check.replicas > 1).then_some(long),
            },
            18 => Self::Skew {
                replica,
                seconds: pick(random, [-86_400, -90, -5, 5, 90, 86_400]),
            },
            19 if check.replicas > 1 => Self::Leases {
                replica,
                fault: pick(
                    random,
                    [
                        Fault::LoseRequest,
                        Fault::LoseReply,
                        Fault::Delay(lasts / 2),
                        Fault::DelayReply(lasts / 2),
                    ],
                ),
                lasts,
            },
            19..=21 => Self::Leave {
                replica,
                after: soon,
                gracefully: either,
                down: long,
            },
            22 => Self::EtcdRestore { bumps: either },
            _ => Self::Backup,
        }
    }

    pub(super) fn sort(&self) -> &'static str {
        match self {
            Self::AtWrite {
                fault: Fault::CrashBefore | Fault::CrashAfter,
                ..
            } => "crash",
            Self::AtWrite { .. } => "failed or slow write",
            Self::BadReads(_) => "failed reads",
            Self::Hurry { .. } => "early step",
            Self::Deaf { .. } => "lost events",
            Self::Lag { .. } => "lagging server",
            Self::Skew { .. } => "clock skew",
            Self::Leases { .. } => "lost or slow Lease writes",
            Self::Leave { .. } => "replica leaving",
            Self::EtcdRestore { .. } => "etcd restore",
            Self::Backup => "restore from backup",
        }
    }
}

fn pick<T: Copy, const N: usize>(random: &mut Rng, choices: [T; N]) -> T {
    choices[random.usize(..N)]
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.faults.is_empty() {
            return f.write_str(" none, so the timing is enough, or a field needs a mask");
        }
        let mut faults = self.faults.iter();
        faults.try_for_each(|(step, fault)| write!(f, "\n  step {}: {fault:?}", step + 1))
    }
}
