use std::{
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use futures::{StreamExt, stream::FuturesUnordered};
use kube::Client;
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{
    Config, Error, Shards,
    machine::{
        Machine,
        protocol::{Action, Order, Reply, Slot, Written},
    },
    shards::Terms,
    store::{self, Store},
    term::Term,
};

/// How long cancelled work has to drop its claims before a shutdown gives up on it.
const CANCELLATION_GRACE: Duration = Duration::from_secs(1);

/// One replica in an election.
#[derive(Debug)]
pub struct Elector {
    config: Config,
    identity: String,
    member_id: String,
    store: Store,
    open: watch::Sender<Terms>,
    slow_renewals: Arc<AtomicU64>,
    /// The parent of every term's token.
    ended: CancellationToken,
}

impl Elector {
    /// Prepares to join an election. Nothing is sent until [`run`](Self::run).
    ///
    /// # Errors
    ///
    /// If a name or the shard count in `config` is not usable.
    pub fn new(client: Client, config: Config) -> Result<Self, Error> {
        config.validate()?;
        #[expect(
            clippy::disallowed_methods,
            reason = "only where no name was passed in"
        )]
        let host = || {
            hostname::get()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        };
        let member_id = store::member_id(config.random.u64());
        let identity = format!(
            "{}_{member_id}",
            config.replica.clone().unwrap_or_else(host)
        );
        Ok(Self {
            store: Store::new(client, config.clone(), identity.clone()),
            open: watch::Sender::new(vec![None; config.shards as usize]),
            slow_renewals: Arc::default(),
            ended: CancellationToken::new(),
            config,
            identity,
            member_id,
        })
    }

    /// The `holderIdentity` of this replica's Leases.
    pub fn identity(&self) -> &str {
        &self.identity
    }

    /// A handle for claiming the shards that this replica holds.
    pub fn shards(&self) -> Shards {
        Shards {
            count: self.config.shards,
            terms: self.open.subscribe(),
            slow_renewals: Arc::clone(&self.slow_renewals),
        }
    }

    /// Takes part until `shutdown`, then drains and releases. A replica that loses a Lease stands by
    /// to gain it again.
    ///
    /// Dropping the future cancels every claim and leaves the Leases to expire.
    ///
    /// # Errors
    ///
    /// If the server refuses Lease requests for good, if a running replica has another shard count,
    /// or if a claim outlives the shutdown. A replica that is at work rides out the first two.
    pub async fn run(self, shutdown: CancellationToken) -> Result<(), Error> {
        let Config {
            shards,
            timings,
            drain_timeout,
            ..
        } = self.config;
        let mut machine = Machine::new(
            self.identity.clone(),
            self.member_id.clone(),
            shards,
            timings,
        );
        let epoch = Instant::now();
        // Unlike `self.open`, this has a term until its last claim is dropped.
        let mut terms: Terms = vec![None; shards as usize];
        let mut term_number = 0;
        let mut supervised = FuturesUnordered::new();
        let mut exchange = FuturesUnordered::new();
        let mut result = Ok(());
        let mut leaving = false;
        let work_timeout = drain_timeout.saturating_add(CANCELLATION_GRACE);
        let mut give_up = pin!(tokio::time::sleep(Duration::ZERO));

        loop {
            if !leaving && (shutdown.is_cancelled() || result.is_err()) {
                leaving = true;
                machine.leave();
                let timeout = if machine.is_idle() {
                    timings.request_timeout()
                } else {
                    work_timeout
                };
                give_up.set(tokio::time::sleep(timeout));
            }
            if machine.has_left() {
                return result;
            }

            let step = machine.step(epoch.elapsed());
            for (shard, order) in step.orders {
                match (order, &terms[shard as usize]) {
                    (Order::Start(until), _) => {
                        term_number += 1;
                        let term = Arc::new(Term::new(
                            term_number,
                            epoch + until,
                            self.ended.child_token(),
                        ));
                        terms[shard as usize] = Some(Arc::clone(&term));
                        supervised.push(self.supervise(shard, term));
                    }
                    (Order::Extend(until), Some(term)) => term.extend(epoch + until),
                    (Order::Drain, Some(term)) => term.drain(),
                    (Order::Stop, Some(term)) => {
                        term.stop();
                        tracing::warn!(lease = self.config.lease(), shard, "lost the Lease");
                    }
                    (_, None) => {}
                }
            }
            exchange.extend(step.request.map(|request| self.store.exchange(request)));

            tokio::select! {
                biased;
                Some(reply) = exchange.next() => {
                    self.count_slow_renewals(&reply, &terms);
                    machine.reply(reply, epoch.elapsed());
                    if let Some(error) = self.fatal_error(&machine).filter(|_| !leaving) {
                        result = Err(error);
                    }
                }
                Some(shard) = supervised.next() => {
                    terms[shard as usize] = None;
                    machine.stopped(shard);
                    if leaving && machine.is_idle() {
                        give_up.set(tokio::time::sleep(timings.request_timeout()));
                    }
                }
                () = shutdown.cancelled(), if !leaving => {}
                () = &mut give_up, if leaving => break,
                () = tokio::time::sleep_until(epoch + step.wake) => {}
            }
        }

        let lease = self.config.lease();
        if !machine.is_idle() {
            return Err(Error::StillWorking {
                lease,
                waited: work_timeout,
            });
        }
        tracing::warn!(lease, "could not release; the Lease is left to expire");
        result
    }

    /// Opens a term to claims, and returns its shard once it has ended and they are all dropped.
    async fn supervise(&self, shard: u32, term: Arc<Term>) -> u32 {
        let lease = self.config.lease();
        tracing::info!(lease, shard, identity = self.identity, "acquired the Lease");
        self.open
            .send_modify(|open| open[shard as usize] = Some(Arc::clone(&term)));
        term.ending().await;
        self.open.send_modify(|open| open[shard as usize] = None);
        term.drained(self.config.drain_timeout).await;
        tracing::info!(lease, shard, "work under the Lease has stopped");
        shard
    }

    fn fatal_error(&self, machine: &Machine) -> Option<Error> {
        // A restarting API server can refuse for a moment. The deadline decides for a holder.
        let refusal = self.store.take_refusal().filter(|_| machine.is_idle());
        let rival = machine.rival().map(|rival| Error::ShardCount {
            lease: self.config.lease(),
            holder: rival.holder.clone(),
            ours: self.config.shards,
            theirs: rival.shards,
        });
        rival.or(refusal)
    }

    fn count_slow_renewals(&self, reply: &Reply, terms: &Terms) {
        let Reply::Write(results) = reply else { return };
        let failed = results.iter().filter(|(write, written)| {
            let at_work =
                matches!(write.slot, Slot::Shard(shard) if terms[shard as usize].is_some());
            at_work && write.action == Action::Hold && !matches!(written, Written::Stored(_))
        });
        self.slow_renewals
            .fetch_add(failed.count() as u64, Ordering::Relaxed);
    }
}

impl Drop for Elector {
    fn drop(&mut self) {
        self.ended.cancel();
        self.open.send_modify(|open| open.fill(None));
    }
}
