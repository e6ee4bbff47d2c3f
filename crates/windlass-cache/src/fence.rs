use std::{fmt, sync::Arc};

use tokio_util::sync::CancellationToken;

/// The permission to write, which ends when leadership does. The default never closes.
#[derive(Clone, Default)]
pub struct Fence {
    token: CancellationToken,
    is_valid: Option<Arc<dyn Fn() -> bool + Send + Sync>>,
}

impl Fence {
    /// A fence that closes when `token` is cancelled.
    pub fn new(token: CancellationToken) -> Self {
        Self {
            token,
            is_valid: None,
        }
    }

    /// Also asks `check` before each request. After a process has been paused, a look at the clock
    /// knows of a passed deadline before any timer does.
    #[must_use]
    pub fn valid_while(mut self, check: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        self.is_valid = Some(Arc::new(check));
        self
    }

    /// Whether a write may start now.
    pub fn is_open(&self) -> bool {
        !self.token.is_cancelled() && self.is_valid.as_ref().is_none_or(|check| check())
    }

    /// The token, for stopping work that does not go through a [`Writer`](crate::Writer).
    pub fn token(&self) -> &CancellationToken {
        &self.token
    }
}

impl fmt::Debug for Fence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let open = self.is_open();
        f.debug_struct("Fence").field("open", &open).finish()
    }
}
