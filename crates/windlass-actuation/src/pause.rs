use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;

use crate::wake::{Affected, Waker};

/// A switch that pauses every controller whose [`Policy`](crate::Policy) has it. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Pause(watch::Sender<bool>);

impl Pause {
    /// Starts or ends the pause. Either wakes every object, so that its status follows.
    pub fn set(&self, paused: bool) {
        (self.0).send_if_modified(|state| std::mem::replace(state, paused) != paused);
    }

    /// Whether it is on.
    pub fn is_on(&self) -> bool {
        *self.0.borrow()
    }

    pub(crate) fn wake_on_change(&self, wake: Waker) -> AbortOnDropHandle<()> {
        let mut state = self.0.subscribe();
        AbortOnDropHandle::new(tokio::spawn(async move {
            while state.changed().await.is_ok() {
                wake(Affected::Pause(None));
            }
        }))
    }
}
