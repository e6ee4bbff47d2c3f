//! What lies between the clients and the server: time, delays and faults.
//!
//! A request's delay follows from the seed and from the request itself, and one task carries
//! everything out in the order in which it is due. So the order in which tokio wakes the clients'
//! tasks within one instant does not change what the server sees.

mod connection;
mod request;

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io;
use std::sync::{Arc, Weak};
use std::time::{Duration, SystemTime};

use bytes::Bytes;
use futures::channel::{mpsc, oneshot};
use http::Response;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::AbortHandle;
use tokio::time::Instant;

pub use self::connection::Connection;
use self::connection::{Body, streamed, whole};
pub use self::request::{Fault, Request};
use crate::error::Error;
use crate::server::{Origin, Reply, Server, Watch, respond};
use crate::store::Author;
use crate::workloads;

const READS_SHOWN: usize = 12;
const WRITES_SHOWN: usize = 20;
const LONGEST_DELAY_MILLIS: u64 = 8;
const LONGEST_COLLECTOR_DELAY_MILLIS: u64 = 200;

pub(crate) type Shared = Arc<Mutex<Network>>;
pub(crate) type Rule = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;
type Answer = io::Result<Response<Body>>;

pub(crate) struct Network {
    pub(crate) server: Server,
    pub(crate) links: Vec<Link>,
    pub(crate) rules: Vec<Rule>,
    pub(crate) log: Vec<Request>,
    /// How many requests have been taken from the log.
    taken: usize,
    /// When a client last wrote something other than a Lease.
    pub(crate) last_write: Duration,
    plays_workloads: bool,
    seed: u64,
    began: Instant,
    epoch: SystemTime,
    /// By the time at which each is due, and then by lot.
    agenda: BTreeMap<(Duration, u64), Job>,
    streams: Vec<Stream>,
    /// When the control plane's controllers next run, and the revision that they last saw.
    controllers: (Option<Duration>, u64),
    wake: Arc<Notify>,
}

/// One client's way to the server.
#[derive(Default)]
pub(crate) struct Link {
    pub(crate) name: Arc<str>,
    pub(crate) task: Option<AbortHandle>,
    /// How its process ended. Nothing more is heard from it then.
    pub(crate) ending: Option<Ending>,
    /// How far behind its API server's cache is.
    pub(crate) lag: Duration,
    /// While this is set, it gets no events of this resource, or with an empty name, of any.
    pub(crate) deaf_to: Option<String>,
    /// How often it has sent each request, by digest.
    sent: BTreeMap<u64, u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Ending {
    Crashed,
    Returned(String),
    Panicked,
}

enum Job {
    Arrive(Sent),
    CarryOut(Sent, usize),
    Deliver(oneshot::Sender<Answer>, Answer),
}

struct Sent {
    link: usize,
    request: http::Request<Bytes>,
    reply: oneshot::Sender<Answer>,
    lot: u64,
}

struct Stream {
    link: usize,
    watch: Watch,
    delay: Duration,
    lines: mpsc::UnboundedSender<io::Result<Bytes>>,
}

impl Network {
    /// Its task ends with the last reference to it.
    pub(crate) fn start(seed: u64, epoch: SystemTime) -> Shared {
        let wake = Arc::new(Notify::new());
        let network = Arc::new(Mutex::new(Self {
            server: Server::new(seed, epoch),
            links: Vec::new(),
            rules: Vec::new(),
            log: Vec::new(),
            taken: 0,
            last_write: Duration::ZERO,
            plays_workloads: false,
            seed,
            began: Instant::now(),
            epoch,
            agenda: BTreeMap::new(),
            streams: Vec::new(),
            controllers: (None, 0),
            wake: wake.clone(),
        }));
        tokio::spawn(drive(Arc::downgrade(&network), wake));
        network
    }

    pub(crate) fn elapsed(&self) -> Duration {
        self.began.elapsed()
    }

    pub(crate) fn now(&self) -> SystemTime {
        self.epoch + self.elapsed()
    }

    /// A number that depends only on the seed and on `what`.
    pub(crate) fn lot(&self, what: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, what).hash(&mut hasher);
        hasher.finish()
    }

    /// Carries out what is due, so that a change from outside comes after it, and has the task look
    /// again afterwards.
    pub(crate) fn interrupt(&mut self) {
        self.turn();
        self.wake.notify_one();
    }

    pub(crate) fn play_workloads(&mut self) {
        self.plays_workloads = true;
        self.controllers.1 = 0;
    }

    pub(crate) fn take_log(&mut self) -> Vec<Request> {
        self.taken += self.log.len();
        std::mem::take(&mut self.log)
    }

    /// The last few writes and the last few reads, Leases aside, one to a line.
    pub(crate) fn last_requests(&self) -> String {
        let (mut room, mut lines) = ([READS_SHOWN, WRITES_SHOWN], Vec::new());
        for request in self.log.iter().rev().filter(|it| !it.is_for_lease()) {
            let room = &mut room[usize::from(request.is_write())];
            if let Some(left) = room.checked_sub(1) {
                *room = left;
                lines.push(format!("\n  {request:?}"));
            }
        }
        lines.into_iter().rev().collect()
    }

    fn submit(&mut self, link: usize, request: http::Request<Bytes>) -> oneshot::Receiver<Answer> {
        let (reply, answer) = oneshot::channel();
        if self.links[link].ending.is_none() {
            let digest = self.lot((link, request.method(), request.uri()));
            let count = self.links[link].sent.entry(digest).or_default();
            *count += 1;
            let count = *count;
            let lot = self.lot((digest, count));
            let sent = Sent {
                link,
                request,
                reply,
                lot,
            };
            self.schedule(delay(lot, LONGEST_DELAY_MILLIS), lot, Job::Arrive(sent));
            self.wake.notify_one();
        }
        answer
    }

    fn schedule(&mut self, after: Duration, lot: u64, job: Job) {
        self.agenda.insert((self.elapsed() + after, lot), job);
    }

    /// Does all that is due, and says when more will be.
    fn turn(&mut self) -> Option<Duration> {
        let (elapsed, now) = (self.elapsed(), self.now());
        while let Some(job) = self.agenda.first_entry().filter(|it| it.key().0 <= elapsed) {
            match job.remove() {
                Job::Arrive(sent) => self.arrive(sent),
                Job::CarryOut(sent, entry) => self.carry_out(sent, entry, None),
                Job::Deliver(reply, answer) => drop(reply.send(answer)),
            }
        }
        self.run_controllers(elapsed, now);
        let next_job = self.agenda.keys().next().map(|key| key.0);
        let next = [next_job, self.controllers.0, self.feed_watches(now)];
        next.into_iter().flatten().min()
    }

    fn run_controllers(&mut self, elapsed: Duration, now: SystemTime) {
        let store = &self.server.store;
        if self.controllers.0.is_some_and(|due| due <= elapsed) {
            self.controllers = (None, store.revision());
            self.server.run_controllers(now);
            if self.plays_workloads {
                workloads::make_all_ready(&mut self.server, now);
            }
        }
        let (store, (due, seen)) = (&self.server.store, self.controllers);
        if due.is_none() && seen != store.revision() {
            let wait = delay(self.lot(store.revision()), LONGEST_COLLECTOR_DELAY_MILLIS);
            self.controllers.0 = Some(elapsed + wait);
        }
    }

    /// Says when a watch will next have something to send.
    fn feed_watches(&mut self, now: SystemTime) -> Option<Duration> {
        let mut next = None;
        self.streams.retain_mut(|stream| {
            let link = &self.links[stream.link];
            let deaf_to = link.deaf_to.as_deref();
            if !deaf_to.is_some_and(|it| it.is_empty() || it == stream.watch.plural()) {
                let (author, lag) = (Author::Client, link.lag + stream.delay);
                let origin = Origin { author, now, lag };
                let lines = self.server.poll_from(&mut stream.watch, origin);
                if !lines.is_empty() {
                    let _ = stream.lines.unbounded_send(Ok(lines.into()));
                }
                if stream.watch.is_over() {
                    return false;
                }
                let due = self.server.next_poll(&stream.watch, lag);
                next = Some(next.map_or(due, |next| due.min(next)));
            }
            !stream.lines.is_closed()
        });
        next?.duration_since(self.epoch).ok()
    }

    fn arrive(&mut self, sent: Sent) {
        let client = self.links[sent.link].name.clone();
        let request = Request::new(self.elapsed(), client, &sent.request);
        let fault = self.rules.iter_mut().find_map(|rule| rule(&request));
        if request.is_write() && !request.is_for_lease() {
            self.last_write = self.elapsed();
        }
        let entry = self.taken + self.log.len();
        self.log.push(request.with_fault(fault));
        match fault {
            Some(Fault::Refuse(code)) => drop(sent.reply.send(Ok(failure(code)))),
            Some(Fault::LoseRequest) => {}
            Some(Fault::CrashBefore) => self.end(sent.link, Ending::Crashed),
            Some(Fault::Delay(by)) => self.schedule(by, sent.lot, Job::CarryOut(sent, entry)),
            _ => self.carry_out(sent, entry, fault),
        }
    }

    fn carry_out(&mut self, sent: Sent, entry: usize, fault: Option<Fault>) {
        let (author, now, lag) = (Author::Client, self.now(), self.links[sent.link].lag);
        let origin = Origin { author, now, lag };
        let response = match self.server.handle_from(&sent.request, origin) {
            Reply::Whole(response) => response.map(whole),
            Reply::Watch(watch) => {
                let (lines, body) = mpsc::unbounded();
                self.streams.push(Stream {
                    link: sent.link,
                    watch,
                    delay: delay(sent.lot >> 8, LONGEST_DELAY_MILLIS),
                    lines,
                });
                respond(200, &().into()).map(|_| streamed(body))
            }
        };
        if let Some(request) = (entry.checked_sub(self.taken)).and_then(|it| self.log.get_mut(it)) {
            request.answered(response.status().as_u16());
        }
        match fault {
            Some(Fault::LoseReply) => {}
            Some(Fault::CrashAfter) => self.end(sent.link, Ending::Crashed),
            Some(Fault::ReplaceReply(code)) => drop(sent.reply.send(Ok(failure(code)))),
            Some(Fault::DelayReply(by)) => {
                self.schedule(by, sent.lot, Job::Deliver(sent.reply, Ok(response)));
            }
            _ => drop(sent.reply.send(Ok(response))),
        }
    }

    /// Ends a client's process. What it has sent already still arrives.
    pub(crate) fn end(&mut self, link: usize, ending: Ending) {
        self.streams.retain(|stream| stream.link != link);
        let link = &mut self.links[link];
        link.ending.get_or_insert(ending);
        link.task.take().inspect(AbortHandle::abort);
    }

    /// Ends the watches of one link or of all, with a 410 or by breaking their connections.
    pub(crate) fn end_watches(&mut self, link: Option<usize>, expired: bool) {
        let is_ended = |it: &mut Stream| link.is_none_or(|link| link == it.link);
        for mut stream in self.streams.extract_if(.., is_ended) {
            let error = Error::new(410, "Expired", "too old resource version");
            let _ = stream.lines.unbounded_send(match expired {
                true => Ok(stream.watch.abort(&error).into()),
                false => Err(io::ErrorKind::ConnectionReset.into()),
            });
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        self.wake.notify_one();
    }
}

async fn drive(network: Weak<Mutex<Network>>, wake: Arc<Notify>) {
    let turn = |network: Shared| {
        let mut network = network.lock();
        network.turn().map(|next| network.began + next)
    };
    while let Some(next) = network.upgrade().map(turn) {
        match next {
            Some(next) => drop(tokio::time::timeout_at(next, wake.notified()).await),
            None => wake.notified().await,
        }
    }
}

fn delay(lot: u64, longest_millis: u64) -> Duration {
    Duration::from_millis(1 + lot % longest_millis)
}

fn failure(code: u16) -> Response<Body> {
    let reason = match code {
        403 => "Forbidden",
        404 => "NotFound",
        409 => "Conflict",
        410 => "Expired",
        429 => "TooManyRequests",
        503 => "ServiceUnavailable",
        504 => "Timeout",
        _ => "InternalError",
    };
    let error = Error::new(code, reason, "a fault that the test asked for");
    respond(code, error.status()).map(whole)
}
