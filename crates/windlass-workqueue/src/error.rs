/// The queue is draining or shut down, and did not take the key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the queue is shut down and takes no more keys")]
#[non_exhaustive]
pub struct Closed;

/// A drain ended with work left, at its deadline or because of a shutdown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the queue did not drain: {abandoned} keys abandoned, {in_progress} still in progress")]
#[non_exhaustive]
pub struct DrainError {
    /// Keys that were due and will not be handed out.
    pub abandoned: usize,
    /// Keys that workers still hold.
    pub in_progress: usize,
}

/// A rate limiter's settings cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid rate limit: {0}")]
pub struct InvalidLimit(pub(crate) String);
