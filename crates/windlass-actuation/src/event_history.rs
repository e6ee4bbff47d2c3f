//! One object's recent Events: repeats are counted, and a flood is dropped.

use std::{collections::VecDeque, num::NonZeroU32};

use governor::{
    Quota, RateLimiter,
    middleware::NoOpMiddleware,
    state::{InMemoryState, NotKeyed},
};
use windlass_object::ObjectId;

// client-go's allowance for each object: a burst of 25, then one in five minutes.
const BURST: NonZeroU32 = NonZeroU32::MIN.saturating_add(24);
const PER_HOUR: NonZeroU32 = NonZeroU32::MIN.saturating_add(11);

/// How many different Events of one object are remembered, to count their repeats.
const REMEMBERED: usize = 10;

/// The type of an Event.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Severity {
    /// Things went as they should.
    Normal,
    /// Something needs a look.
    Warning,
}

/// The runtime's time, which a test can pause.
struct RuntimeClock;

impl governor::clock::Clock for RuntimeClock {
    type Instant = std::time::Instant;

    fn now(&self) -> Self::Instant {
        tokio::time::Instant::now().into_std()
    }
}

type Allowance =
    RateLimiter<NotKeyed, InMemoryState, RuntimeClock, NoOpMiddleware<std::time::Instant>>;

pub(crate) struct History {
    /// One for each severity, so that routine Events cannot crowd out a warning.
    allowances: [Allowance; 2],
    recent: VecDeque<Series>,
}

#[derive(Clone)]
pub(crate) struct Series {
    content: u64,
    pub(crate) count: u32,
    pub(crate) stored: Option<ObjectId>,
}

impl Default for History {
    fn default() -> Self {
        let quota = Quota::per_hour(PER_HOUR).allow_burst(BURST);
        Self {
            allowances: [(); 2].map(|()| RateLimiter::direct_with_clock(quota, RuntimeClock)),
            recent: VecDeque::new(),
        }
    }
}

impl History {
    /// Counts an occurrence, and gives its series if the allowance lets it be written.
    pub(crate) fn admit(&mut self, severity: Severity, content: u64) -> Option<Series> {
        let known = self.recent.iter().position(|it| it.content == content);
        let mut series = known
            .and_then(|at| self.recent.remove(at))
            .unwrap_or(Series {
                content,
                count: 0,
                stored: None,
            });
        series.count = series.count.saturating_add(1);
        self.recent.truncate(REMEMBERED - 1);
        self.recent.push_front(series.clone());
        let allowance = &self.allowances[usize::from(severity == Severity::Warning)];
        allowance.check().is_ok().then_some(series)
    }

    pub(crate) fn note_stored(&mut self, content: u64, event: ObjectId) {
        if let Some(series) = self.recent.iter_mut().find(|it| it.content == content) {
            series.stored = Some(event);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn the_allowance_returns_in_the_runtimes_time() {
        let mut history = History::default();
        let mut admitted = || {
            (0..40)
                .filter_map(|it| history.admit(Severity::Normal, it))
                .count()
        };
        assert_eq!(admitted(), 25);
        tokio::time::advance(std::time::Duration::from_secs(600)).await;
        assert_eq!(admitted(), 2);
    }
}
