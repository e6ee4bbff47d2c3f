//! Faults at points of a scenario, and the text that stands for them.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Schedule {
    pub(super) faults: Vec<Injection>,
    /// The seed that it came from, if it is a random mix.
    pub(super) seed: Option<u64>,
}

/// Written `KIND[:RESOURCE]@STEP[.WRITE][+]`. Steps, and the writes of each, count from 1.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Injection {
    pub(super) kind: Kind,
    /// The watches that it is for, or all.
    pub(super) resource: Option<String>,
    pub(super) step: usize,
    /// Zero for a kind that strikes as the step begins.
    pub(super) write: usize,
    /// Whether the user takes the next step before it ends.
    pub(super) lasting: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    CrashBefore,
    CrashAfter,
    /// SIGTERM, with the write on its way.
    Terminate,
    LostReply,
    Refusal(u16),
    /// The write is carried out, and answered late with 504.
    Timeout,
    ServerRestart,
    FailingReads,
    LateEvents,
    CutWatches,
    MissedEvents,
}

const NAMES: [(Kind, &str); 13] = [
    (Kind::CrashBefore, "crash-before"),
    (Kind::CrashAfter, "crash-after"),
    (Kind::Terminate, "terminate"),
    (Kind::LostReply, "lost-reply"),
    (Kind::Refusal(409), "409"),
    (Kind::Refusal(429), "429"),
    (Kind::Refusal(500), "500"),
    (Kind::Timeout, "timeout"),
    (Kind::ServerRestart, "restart"),
    (Kind::FailingReads, "bad-reads"),
    (Kind::LateEvents, "late"),
    (Kind::CutWatches, "cut"),
    (Kind::MissedEvents, "missed"),
];

impl Kind {
    pub(super) fn all() -> impl Iterator<Item = Self> {
        NAMES.into_iter().map(|(kind, _)| kind)
    }

    pub(super) fn is_crash(self) -> bool {
        matches!(self, Self::CrashBefore | Self::CrashAfter)
    }

    pub(super) fn is_for_watches(self) -> bool {
        matches!(
            self,
            Self::LateEvents | Self::CutWatches | Self::MissedEvents
        )
    }

    pub(super) fn is_at_write(self) -> bool {
        !self.is_for_watches() && self != Self::FailingReads
    }

    pub(super) fn can_last(self) -> bool {
        self.is_crash() || self.is_for_watches()
    }
}

impl Schedule {
    pub(super) fn restarts(&self) -> bool {
        self.faults.iter().any(|it| it.kind == Kind::ServerRestart)
    }
}

impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let faults: Vec<_> = self.faults.iter().map(Injection::to_string).collect();
        match faults.is_empty() {
            true => f.write_str("none"),
            false => f.write_str(&faults.join(",")),
        }
    }
}

impl FromStr for Schedule {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let faults = text.split(',').filter(|_| text != "none").map(|fault| {
            Injection::parse(fault).ok_or_else(|| {
                let names = NAMES.map(|(_, name)| name).join(", ");
                Error::new(format!(
                    "{fault:?} is not a fault such as crash-after@1.2+ or late:pods@1; the kinds are {names}"
                ))
            })
        });
        Ok(Self {
            faults: faults.collect::<Result<_>>()?,
            seed: None,
        })
    }
}

impl Injection {
    fn parse(text: &str) -> Option<Self> {
        let (what, place) = text.split_once('@')?;
        let (name, resource) = what
            .split_once(':')
            .map_or((what, None), |(name, resource)| {
                (name, Some(resource.to_owned()))
            });
        let (kind, _) = NAMES.into_iter().find(|(_, known)| *known == name)?;
        let (place, lasting) = place
            .strip_suffix('+')
            .map_or((place, false), |it| (it, true));
        let (step, write) = place.split_once('.').unwrap_or((place, "0"));
        let (step, write) = (step.parse().ok()?, write.parse().ok()?);
        let fits = step > 0
            && kind.is_at_write() == (write > 0)
            && (resource.is_none() || kind.is_for_watches())
            && (!lasting || kind.can_last());
        fits.then_some(Self {
            kind,
            resource,
            step,
            write,
            lasting,
        })
    }
}

impl fmt::Display for Injection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = NAMES.iter().find(|(kind, _)| *kind == self.kind);
        f.write_str(name.ok_or(fmt::Error)?.1)?;
        if let Some(resource) = &self.resource {
            write!(f, ":{resource}")?;
        }
        write!(f, "@{}", self.step)?;
        if self.write > 0 {
            write!(f, ".{}", self.write)?;
        }
        f.write_str(if self.lasting { "+" } else { "" })
    }
}
