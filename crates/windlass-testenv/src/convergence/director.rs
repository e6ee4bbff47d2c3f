//! Sees each of the controller's requests before the proxy does, and springs the faults at writes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::schedule::{Injection, Kind, Schedule};
use crate::proxy::{Fault, Match, Reply, Request, Rule};

const TIMEOUT_DELAY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub(super) struct Director(Arc<Mutex<Script>>);

#[derive(Default)]
struct Script {
    waiting: Vec<Injection>,
    step: usize,
    writes_in_step: usize,
    held: Vec<Held>,
    requests: Vec<Request>,
}

/// A write that waits in the proxy while the run does something to a process.
pub(super) struct Held {
    pub(super) fault: Injection,
    pub(super) replica: usize,
    pub(super) rule: Rule,
}

impl Director {
    pub(super) fn new(schedule: &Schedule) -> Self {
        let at_writes = schedule
            .faults
            .iter()
            .filter(|fault| fault.kind.is_at_write());
        Self(Arc::new(Mutex::new(Script {
            waiting: at_writes.cloned().collect(),
            ..Script::default()
        })))
    }

    /// Step 0 is the time after the scenario, which has no faults.
    pub(super) fn begin_step(&self, step: usize) {
        let mut script = self.0.lock();
        (script.step, script.writes_in_step) = (step, 0);
    }

    /// The rules for this one request.
    pub(super) fn direct(&self, replica: usize, request: &Request) -> Vec<Rule> {
        if request.resource == "leases" {
            return Vec::new();
        }
        let script = &mut *self.0.lock();
        script.requests.push(request.clone());
        if !request.is_write() {
            return Vec::new();
        }
        script.writes_in_step += 1;
        let now = (script.step, script.writes_in_step);
        let Some(fault) = script
            .waiting
            .extract_if(.., |it| (it.step, it.write) == now)
            .next()
        else {
            return Vec::new();
        };
        let rule = |fault| Rule::new(Match::any(), fault);
        let rule = match fault.kind {
            Kind::Refusal(429) => {
                return vec![rule(Fault::reply(Reply::status(429).retry_after(1)))];
            }
            Kind::Refusal(code) => return vec![rule(Fault::fail(code))],
            Kind::LostReply => return vec![rule(Fault::drop_reply())],
            Kind::Timeout => {
                let answer = Fault::replace_reply(Reply::status(504));
                return vec![rule(Fault::delay_reply(TIMEOUT_DELAY)), rule(answer)];
            }
            Kind::CrashBefore | Kind::Terminate => rule(Fault::hold()),
            _ => rule(Fault::hold_reply()),
        };
        script.held.push(Held {
            fault,
            replica,
            rule: rule.clone(),
        });
        vec![rule]
    }

    /// A write that has reached the point at which it is held.
    pub(super) fn take_held(&self) -> Option<Held> {
        let mut script = self.0.lock();
        script
            .held
            .extract_if(.., |held| held.rule.hits() > 0)
            .next()
    }

    pub(super) fn writes_in_step(&self) -> usize {
        self.0.lock().writes_in_step
    }

    /// How many faults are for writes that have not come.
    pub(super) fn unreached(&self) -> usize {
        self.0.lock().waiting.len()
    }

    /// Looks at the requests so far, Leases aside.
    pub(super) fn requests<T>(&self, look: impl FnOnce(&[Request]) -> T) -> T {
        look(&self.0.lock().requests)
    }

    pub(super) fn last(&self, selected: fn(&Request) -> bool) -> Option<Instant> {
        self.requests(|all| {
            all.iter()
                .rfind(|it| selected(it))
                .map(|request| request.at)
        })
    }
}
