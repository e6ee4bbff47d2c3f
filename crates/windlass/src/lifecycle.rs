//! The order in which the parts of a manager stop.

use std::time::Duration;

use futures::{FutureExt, future::BoxFuture};
use tokio::{
    task::{Id, JoinError, JoinSet},
    time::Instant,
};
use tokio_util::sync::CancellationToken;

use crate::ManagerError;

/// How long a part has to notice a deadline that it shares with the shutdown.
const GRACE: Duration = Duration::from_secs(2);

type PartResult = Result<(), ManagerError>;

/// When a part is stopped. Each stage may need the later ones until it has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Controllers and leader tasks.
    Work,
    /// Told together with the work, so that a standby gains nothing more. It renews until the work
    /// has dropped its claims, and keeps its own deadline.
    Election,
    /// Webhooks and other tasks.
    Services,
    /// Probes and metrics. They are dropped, with nothing to finish.
    #[cfg(feature = "probes")]
    Endpoints,
}

pub(crate) struct Part {
    name: String,
    stage: Stage,
    start: Box<dyn FnOnce(CancellationToken) -> BoxFuture<'static, PartResult> + Send>,
}

impl Part {
    pub(crate) fn new<F>(
        name: impl Into<String>,
        stage: Stage,
        start: impl FnOnce(CancellationToken) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = PartResult> + Send + 'static,
    {
        Self {
            name: name.into(),
            stage,
            start: Box::new(|stop| async move { start(stop).await }.boxed()),
        }
    }
}

/// Parts that run. Dropping this drops them all.
#[derive(Default)]
pub(crate) struct Running {
    tasks: JoinSet<PartResult>,
    /// In the order of their start.
    parts: Vec<Started>,
    failure: Option<ManagerError>,
}

struct Started {
    task: Id,
    name: String,
    stage: Stage,
    stop: CancellationToken,
}

impl Running {
    pub(crate) fn start(parts: Vec<Part>) -> Self {
        let mut running = Self::default();
        for Part { name, stage, start } in parts {
            let stop = CancellationToken::new();
            let task = running.tasks.spawn(start(stop.clone())).id();
            running.parts.push(Started {
                task,
                name,
                stage,
                stop,
            });
        }
        running
    }

    /// Returns once a part has failed. Cancel-safe.
    pub(crate) async fn failed(&mut self) {
        while self.failure.is_none() {
            match self.tasks.join_next_with_id().await {
                Some(ended) => self.record(ended),
                None => std::future::pending().await,
            }
        }
    }

    /// Stops every part in order, and returns the first failure.
    pub(crate) async fn stop(mut self, timeout: Duration) -> PartResult {
        let start = Instant::now();
        let rest = || {
            timeout
                .saturating_sub(start.elapsed())
                .saturating_add(GRACE)
        };
        self.tell(Stage::Work);
        self.tell(Stage::Election);
        self.wait(Stage::Work, rest()).await;
        self.wait(Stage::Election, Duration::MAX).await;
        self.tell(Stage::Services);
        self.wait(Stage::Services, rest()).await;
        self.failure.map_or(Ok(()), Err)
    }

    /// The longest that [`stop`](Self::stop) takes, with the default lease timings.
    pub(crate) fn limit(timeout: Duration) -> Duration {
        timeout.saturating_add(Duration::from_secs(10))
    }

    fn tell(&self, which: Stage) {
        for part in self.parts.iter().filter(|part| part.stage == which) {
            part.stop.cancel();
        }
    }

    async fn wait(&mut self, which: Stage, limit: Duration) {
        let ended = async {
            while self.parts.iter().any(|part| part.stage == which)
                && let Some(ended) = self.tasks.join_next_with_id().await
            {
                self.record(ended);
            }
        };
        if tokio::time::timeout(limit, ended).await.is_err() {
            let overdue = self.parts.iter().filter(|part| part.stage == which);
            let names = overdue.map(|part| part.name.clone()).collect();
            self.fail(ManagerError::Overdue(names));
        }
    }

    fn record(&mut self, ended: Result<(Id, PartResult), JoinError>) {
        let id = ended.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        let name = self
            .parts
            .extract_if(.., |part| part.task == id)
            .next()
            .map(|part| part.name);
        match ended {
            Ok((_, Ok(()))) => {}
            Ok((_, Err(error))) => self.fail(error),
            Err(panic) => self.fail(ManagerError::Task {
                name: name.unwrap_or_default(),
                source: panic.into(),
            }),
        }
    }

    fn fail(&mut self, error: ManagerError) {
        // Even the first is logged: `main` never reports it if a blocked thread keeps its runtime.
        tracing::error!(
            error = &error as &dyn std::error::Error,
            "a part of the manager failed"
        );
        self.failure.get_or_insert(error);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use parking_lot::Mutex;

    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    type Log = Arc<Mutex<Vec<String>>>;

    fn part(log: &Log, stage: Stage, seconds_to_stop: u32) -> Part {
        let log = Arc::clone(log);
        Part::new(format!("{stage:?}"), stage, move |stop| async move {
            stop.cancelled().await;
            log.lock().push(format!("{stage:?} told"));
            tokio::time::sleep(seconds_to_stop * SECOND).await;
            log.lock().push(format!("{stage:?} ended"));
            Ok(())
        })
    }

    #[tokio::test(start_paused = true)]
    async fn services_outlast_the_work_and_the_election() {
        let log = Log::default();
        let running = Running::start(vec![
            part(&log, Stage::Work, 5),
            part(&log, Stage::Election, 6),
            part(&log, Stage::Services, 0),
            part(&log, Stage::Endpoints, 0),
        ]);
        running.stop(30 * SECOND).await.unwrap();
        assert_eq!(
            *log.lock(),
            [
                "Work told",
                "Election told",
                "Work ended",
                "Election ended",
                "Services told",
                "Services ended"
            ]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_part_that_will_not_stop_is_named_and_the_rest_still_stop() {
        let log = Log::default();
        let parts = vec![part(&log, Stage::Work, 999), part(&log, Stage::Services, 1)];
        let error = Running::start(parts).stop(SECOND).await.unwrap_err();
        assert!(error.to_string().ends_with("deadline: Work"), "{error}");
        assert_eq!(
            *log.lock(),
            ["Work told", "Services told", "Services ended"]
        );
    }

    #[tokio::test(start_paused = true)]
    async fn a_panic_is_a_failure_and_an_early_success_is_not() {
        let mut running = Running::start(vec![
            Part::new("task once", Stage::Services, |_| async { Ok(()) }),
            Part::new("task buggy", Stage::Services, |_| async {
                tokio::time::sleep(SECOND).await;
                panic!("a bug")
            }),
        ]);
        running.failed().await;
        let error = running.stop(Duration::MAX).await.unwrap_err();
        assert_eq!(error.to_string(), "task buggy failed");
    }
}
