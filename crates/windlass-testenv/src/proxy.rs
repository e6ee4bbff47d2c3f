mod fault;
mod matching;
mod request;
mod rule;
mod server;
mod watch;

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio_util::sync::DropGuard;

pub use self::fault::{Fault, Reply};
pub use self::matching::Match;
pub use self::request::Request;
pub use self::rule::Rule;
use self::watch::{Interruption, OpenWatch};
use crate::access::Access;
use crate::error::Result;
use crate::user::User;
use crate::wait::{PATIENCE, try_eventually};

/// A loopback proxy in front of the API server, which logs requests and disturbs chosen ones.
///
/// It dereferences to an administrator's [`Access`] that goes through it. It runs on a thread of
/// its own, and dropping it closes its connections.
pub struct Proxy {
    access: Access,
    state: Arc<State>,
    _server: DropGuard,
}

#[derive(Default)]
struct State {
    rules: Mutex<Vec<Rule>>,
    log: Mutex<Vec<Request>>,
    watches: Mutex<Vec<OpenWatch>>,
    interceptor: Option<Interceptor>,
}

/// Sees each request first, and may give rules for that one alone.
pub(crate) type Interceptor = Box<dyn Fn(Request) -> BoxFuture<'static, Vec<Rule>> + Send + Sync>;

impl Proxy {
    pub(crate) fn start(upstream: &Access, interceptor: Option<Interceptor>) -> Result<Self> {
        let state = Arc::new(State {
            interceptor,
            ..State::default()
        });
        let (port, server) = server::start(upstream, state.clone())?;
        Ok(Self {
            access: upstream.at(port)?,
            state,
            _server: server,
        })
    }

    /// A way through this proxy as `user`.
    pub fn as_user(&self, user: &User) -> Result<Access> {
        user.at(self.port())
    }

    /// Applies `fault` to the requests that `requests` selects, until the rule is removed.
    ///
    /// Rules act in the order in which they were added.
    pub fn add(&self, requests: Match, fault: Fault) -> Rule {
        let rule = Rule::new(requests, fault);
        let mut rules = self.state.rules.lock();
        rules.retain(Rule::is_active);
        rules.push(rule.clone());
        rule
    }

    /// Removes every rule, and lets go of whatever they hold.
    pub fn heal(&self) {
        self.state
            .rules
            .lock()
            .drain(..)
            .for_each(|rule| rule.remove());
    }

    /// Breaks the connections of the selected open watches, and says how many there were.
    ///
    /// Events that were held or delayed are lost.
    pub fn cut_watches(&self, watches: Match) -> usize {
        self.interrupt(&watches, Interruption::Cut)
    }

    /// Ends the selected open watches with `410 Gone`, and says how many there were.
    ///
    /// Events that were held or delayed are lost, so that [`Fault::hold_events`], a change and
    /// this call make a client miss the change until it lists again.
    pub fn expire_watches(&self, watches: Match) -> usize {
        self.interrupt(&watches, Interruption::Expire)
    }

    /// Keeps the selected open watches open but for ever silent, and says how many there were.
    ///
    /// New watches work, and the silenced ones no longer count as open.
    pub fn silence_watches(&self, watches: Match) -> usize {
        self.interrupt(&watches, Interruption::Silence)
    }

    fn interrupt(&self, selected: &Match, how: Interruption) -> usize {
        let mut watches = self.state.watches.lock();
        let selected = watches.extract_if(.., |watch| selected.selects(&watch.request));
        selected
            .map(|watch| usize::from(watch.interrupt(how)))
            .sum()
    }

    /// The selected watches that are open now.
    pub fn open_watches(&self, selected: Match) -> Vec<Request> {
        let watches = self.state.watches.lock();
        let open = watches
            .iter()
            .filter(|watch| watch.is_open())
            .map(|watch| &watch.request);
        selected.filter(open)
    }

    /// Waits until a selected watch is open.
    pub async fn wait_for_watch(&self, selected: Match) -> Result<()> {
        let look = || async { !self.open_watches(selected.clone()).is_empty() };
        try_eventually(&format!("an open watch of {selected:?}"), PATIENCE, look).await
    }

    /// The selected requests since the last [`clear_log`](Self::clear_log), in order of arrival.
    pub fn requests(&self, selected: Match) -> Vec<Request> {
        selected.filter(self.state.log.lock().iter())
    }

    /// The logged writes, Leases aside: what a controller at rest must not send.
    pub fn writes(&self) -> Vec<Request> {
        self.requests(Match::writes().except("leases"))
    }

    /// Waits until the log has a selected request, and returns the first.
    pub async fn wait_for_request(&self, selected: Match) -> Result<Request> {
        let look = || async { self.requests(selected.clone()).into_iter().next() };
        try_eventually(&format!("a request of {selected:?}"), PATIENCE, look).await
    }

    /// Forgets the requests so far.
    pub fn clear_log(&self) {
        self.state.log.lock().clear();
    }
}

impl Deref for Proxy {
    type Target = Access;

    fn deref(&self) -> &Access {
        &self.access
    }
}

impl fmt::Debug for Proxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Proxy")
            .field("access", &self.access)
            .finish_non_exhaustive()
    }
}
