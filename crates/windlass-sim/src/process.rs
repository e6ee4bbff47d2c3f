//! A controller that runs beside the simulated server.

use std::fmt::{self, Debug};
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::SystemTime;

use futures::FutureExt;
use parking_lot::Mutex;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;
use windlass_object::{Clock, Random};

use crate::network::{Connection, Ending, Link, Shared};

/// All that a controller may take from outside, if its runs are to repeat.
#[derive(Clone)]
pub struct Host {
    name: Arc<str>,
    client: kube::Client,
    clock: Clock,
    random: Random,
    shutdown: CancellationToken,
}

impl Host {
    /// Its host name, which no other process has.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its client, whose namespace is `default`. It does not retry.
    pub fn client(&self) -> kube::Client {
        self.client.clone()
    }

    /// Its wall clock. Measure durations with tokio's.
    pub fn clock(&self) -> Clock {
        self.clock.clone()
    }

    /// Its random numbers, which follow from the seed.
    pub fn random(&self) -> Random {
        self.random.clone()
    }

    /// What stands for SIGTERM.
    pub fn shutdown(&self) -> CancellationToken {
        self.shutdown.clone()
    }
}

impl Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Host({})", self.name)
    }
}

/// A running controller. Dropping this leaves it running.
pub struct Process {
    network: Shared,
    pub(crate) link: usize,
    shutdown: CancellationToken,
    /// What its clock showed at some instant.
    wall: Arc<Mutex<(SystemTime, Instant)>>,
}

impl Process {
    pub(crate) fn start<F>(network: &Shared, name: &str, run: impl FnOnce(Host) -> F) -> Self
    where
        F: Future<Output: Debug> + Send + 'static,
    {
        let connection = connect(network, name);
        let (link, shutdown) = (connection.link, CancellationToken::new());
        let (name, now, seed) = {
            let network = network.lock();
            let name = network.links[link].name.clone();
            (name, network.now(), network.lot(link))
        };
        let wall = Arc::new(Mutex::new((now, Instant::now())));
        let shown = wall.clone();
        let running = run(Host {
            name,
            client: kube::Client::new(connection, "default"),
            clock: Clock::new(move || {
                let (time, instant) = *shown.lock();
                time + instant.elapsed()
            }),
            random: Random::with_seed(seed),
            shutdown: shutdown.clone(),
        });
        let weak = Arc::downgrade(network);
        let task = tokio::spawn(AssertUnwindSafe(running).catch_unwind().map(move |result| {
            let ending = result.map_or(Ending::Panicked, |it| Ending::Returned(format!("{it:?}")));
            if let Some(network) = weak.upgrade() {
                network.lock().end(link, ending);
            }
        }));
        network.lock().links[link].task = Some(task.abort_handle());
        Self {
            network: network.clone(),
            link,
            shutdown,
            wall,
        }
    }

    /// Ends it at once. Its future is dropped, and nothing more that it sends arrives.
    pub fn crash(&self) {
        let mut network = self.network.lock();
        network.interrupt();
        network.end(self.link, Ending::Crashed);
    }

    /// Asks it to end, through [`Host::shutdown`].
    pub fn terminate(&self) {
        self.shutdown.cancel();
    }

    /// Whether it has neither crashed nor returned.
    pub fn is_running(&self) -> bool {
        self.network.lock().links[self.link].ending.is_none()
    }

    /// Makes its wall clock jump to `time`.
    pub fn set_clock(&self, time: SystemTime) {
        *self.wall.lock() = (time, Instant::now());
    }
}

impl Debug for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Process({})", self.network.lock().links[self.link].name)
    }
}

/// A new link, named `NAME-NUMBER`.
pub(crate) fn connect(network: &Shared, name: &str) -> Connection {
    let links = &mut network.lock().links;
    let mut link = Link::default();
    link.name = format!("{name}-{}", links.len()).into();
    links.push(link);
    Connection {
        network: Arc::downgrade(network),
        link: links.len() - 1,
    }
}
