use std::fmt::Debug;
use std::panic::Location;
use std::time::Duration;

use tokio::time::{Instant, sleep, timeout_at};

use crate::error::{Error, Result};

/// Long enough for a heavily loaded machine. Only failing tests wait this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(120);

/// Repeats `look` until it succeeds, and returns what it found.
///
/// # Panics
///
/// After two minutes, with `what` and the last thing seen. To make that useful, return what you
/// saw in place of what you wanted as `Err(seen)`.
#[track_caller]
#[expect(clippy::panic, reason = "this is an assertion")]
pub fn eventually<O: Observation, F: Future<Output = O>>(
    what: &str,
    look: impl FnMut() -> F,
) -> impl Future<Output = O::Found> {
    let caller = Location::caller();
    async move {
        let found = try_eventually(what, PATIENCE, look).await;
        found.unwrap_or_else(|error| panic!("{caller}: {error}"))
    }
}

/// Like [`eventually`], with your own limit, and an error in place of the panic.
pub async fn try_eventually<O: Observation, F: Future<Output = O>>(
    what: &str,
    limit: Duration,
    mut look: impl FnMut() -> F,
) -> Result<O::Found> {
    let mut poller = Poller::new(limit);
    let mut seen = "nothing, as the first look did not return".to_owned();
    while let Ok(observation) = timeout_at(poller.deadline, look()).await.map(O::found) {
        match observation {
            Ok(found) => return Ok(found),
            Err(instead) => seen = instead,
        }
        if !poller.tick().await {
            break;
        }
    }
    Err(Error::new(format!(
        "waited {limit:?} in vain for: {what}; last seen: {seen}"
    )))
}

/// The result of one look: `bool`, `Option<T>` or `Result<T, impl Debug>`.
pub trait Observation {
    /// What a successful look gives.
    type Found;

    /// What was found, or a description of what was seen in its place.
    fn found(self) -> Result<Self::Found, String>;
}

impl Observation for bool {
    type Found = ();

    fn found(self) -> Result<(), String> {
        self.then_some(()).ok_or_else(|| "false".to_owned())
    }
}

impl<T> Observation for Option<T> {
    type Found = T;

    fn found(self) -> Result<T, String> {
        self.ok_or_else(|| "None".to_owned())
    }
}

impl<T, E: Debug> Observation for Result<T, E> {
    type Found = T;

    fn found(self) -> Result<T, String> {
        self.map_err(|seen| format!("{seen:?}"))
    }
}

/// Paces a polling loop: quick at first, then slow enough to leave the CPU to what it waits for.
pub(crate) struct Poller {
    deadline: Instant,
    pause: Duration,
}

impl Poller {
    pub(crate) fn new(limit: Duration) -> Self {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        Self {
            deadline: Instant::now() + limit.min(YEAR),
            pause: Duration::from_millis(5),
        }
    }

    /// Pauses, and says whether there is time for another try.
    pub(crate) async fn tick(&mut self) -> bool {
        sleep(self.pause).await;
        self.pause = (self.pause * 3 / 2).min(Duration::from_millis(200));
        Instant::now() < self.deadline
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    #[tokio::test]
    async fn returns_what_it_found() {
        let mut looks = 1..;
        assert_eq!(
            eventually("3", || ready(looks.next().filter(|n| *n == 3))).await,
            3
        );
    }

    #[tokio::test]
    async fn a_failure_says_what_was_wanted_and_seen() {
        let limit = Duration::from_millis(20);
        let error = try_eventually("3 replicas", limit, || ready(Err::<(), _>(2))).await;
        let message = error.unwrap_err().to_string();
        assert_eq!(message, "waited 20ms in vain for: 3 replicas; last seen: 2");
    }

    #[tokio::test]
    async fn a_look_that_hangs_is_given_up() {
        let error = try_eventually("x", Duration::from_millis(1), pending::<bool>).await;
        assert!(error.unwrap_err().to_string().contains("did not return"));
    }
}
