use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

/// The right to work on a shard. The shard is not handed over until every claim on it is dropped.
#[derive(Clone, Debug)]
pub struct Claim {
    term: Arc<Term>,
    _counted: TaskTrackerToken,
}

impl Claim {
    /// Whether the Lease still covers us. Check it before each write.
    ///
    /// It reads the clock, so it is right even just after the process was paused, before any timer
    /// has fired. Once false, it stays false.
    pub fn is_valid(&self) -> bool {
        self.term.is_valid()
    }

    /// The same check as a value, for a client that may outlive the work.
    pub fn validity(&self) -> Validity {
        Validity(Arc::clone(&self.term))
    }

    /// A token that is cancelled when work must stop at once: the Lease is lost, or the time for
    /// draining is over.
    pub fn token(&self) -> CancellationToken {
        self.term.stopped.child_token()
    }

    /// A token that is cancelled when the shard is to be handed over: finish up, and drop the
    /// claim. It is never cancelled later than [`token`](Self::token).
    pub fn draining(&self) -> CancellationToken {
        self.term.draining.child_token()
    }
}

/// Says whether a [`Claim`]'s Lease still covers us, but does not hold up a hand-over.
#[derive(Clone, Debug)]
pub struct Validity(Arc<Term>);

impl Validity {
    /// See [`Claim::is_valid`]. It turns false before the Lease is released.
    pub fn is_valid(&self) -> bool {
        self.0.is_valid()
    }
}

/// One unbroken spell of work on a shard.
#[derive(Debug)]
pub(crate) struct Term {
    pub(crate) number: u64,
    deadline: Mutex<Instant>,
    stopped: CancellationToken,
    draining: CancellationToken,
    claims: TaskTracker,
}

impl Term {
    pub(crate) fn new(number: u64, deadline: Instant, stopped: CancellationToken) -> Self {
        Self {
            number,
            deadline: Mutex::new(deadline),
            draining: stopped.child_token(),
            stopped,
            claims: TaskTracker::new(),
        }
    }

    pub(crate) fn claim(self: &Arc<Self>) -> Option<Claim> {
        let claim = Claim {
            term: Arc::clone(self),
            _counted: self.claims.token(),
        };
        (claim.is_valid() && !self.draining.is_cancelled()).then_some(claim)
    }

    fn is_valid(&self) -> bool {
        if Instant::now() >= *self.deadline.lock() {
            self.stop();
        }
        !self.stopped.is_cancelled()
    }

    pub(crate) fn extend(&self, deadline: Instant) {
        *self.deadline.lock() = deadline;
    }

    pub(crate) fn drain(&self) {
        self.draining.cancel();
    }

    pub(crate) fn stop(&self) {
        self.stopped.cancel();
    }

    pub(crate) async fn ending(&self) {
        self.draining.cancelled().await;
    }

    /// Waits until every claim is dropped, and cancels those that outlast `timeout`.
    pub(crate) async fn drained(&self, timeout: Duration) {
        self.claims.close();
        let _ = tokio::time::timeout(timeout, self.claims.wait()).await;
        self.stop();
        self.claims.wait().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn term() -> Arc<Term> {
        Arc::new(Term::new(
            1,
            Instant::now() + 10 * SECOND,
            CancellationToken::new(),
        ))
    }

    #[tokio::test(start_paused = true)]
    async fn a_claim_expires_with_no_help_from_the_elector_and_stays_expired() {
        let term = term();
        let claim = term.claim().unwrap();
        tokio::time::advance(10 * SECOND).await;
        assert!(!claim.is_valid());
        assert!(claim.token().is_cancelled());

        term.extend(Instant::now() + 10 * SECOND);
        assert!(!claim.is_valid());
        assert!(term.claim().is_none());
    }

    #[tokio::test(start_paused = true)]
    async fn draining_refuses_new_claims_then_cancels_old_ones_and_waits_for_them() {
        let term = term();
        let claim = term.claim().unwrap();
        term.drain();
        assert!(term.claim().is_none());
        assert!(claim.is_valid() && claim.draining().is_cancelled());

        let mut drained = std::pin::pin!(term.drained(SECOND));
        assert!(
            tokio::time::timeout(2 * SECOND, &mut drained)
                .await
                .is_err()
        );
        assert!(!claim.is_valid());
        drop(claim);
        drained.await;
    }

    #[tokio::test(start_paused = true)]
    async fn a_validity_does_not_hold_up_a_hand_over_and_ends_with_it() {
        let term = term();
        let validity = term.claim().unwrap().validity();
        assert!(validity.is_valid());
        term.drain();
        term.drained(SECOND).await;
        assert!(!validity.is_valid());
    }
}
