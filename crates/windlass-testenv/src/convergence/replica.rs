//! One copy of the controller under test, behind a proxy of its own.

use std::process::Command;
use std::sync::Arc;
use std::thread::JoinHandle;

use futures::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;

use super::Run;
use crate::error::{Context, Result};
use crate::process::Process;
use crate::proxy::{Proxy, Rule};

pub(super) enum Launcher {
    Program(Box<dyn Fn(&Run) -> Command>),
    Task(Arc<dyn Fn(Run) -> LocalBoxFuture<'static, String> + Send + Sync>),
}

pub(super) struct Replica {
    // First, so that it ends before it can see the proxy go.
    running: Option<Running>,
    pub(super) proxy: Proxy,
    /// The rules that keep events from it.
    pub(super) holds: Vec<Rule>,
    run: Run,
}

enum Running {
    Program(Process),
    Task(Task),
}

impl Replica {
    pub(super) fn new(proxy: Proxy, namespace: &str) -> Self {
        let run = Run {
            access: (*proxy).clone(),
            namespace: namespace.to_owned(),
        };
        Self {
            running: None,
            proxy,
            holds: Vec::new(),
            run,
        }
    }

    pub(super) fn start_if_down(&mut self, launcher: &Launcher) -> Result<()> {
        if self.running.is_none() {
            self.running = Some(match launcher {
                Launcher::Program(command) => {
                    Running::Program(Process::spawn(&mut command(&self.run))?)
                }
                Launcher::Task(start) => {
                    let (start, run) = (start.clone(), self.run.clone());
                    Running::Task(Task::spawn(move || start(run))?)
                }
            });
        }
        Ok(())
    }

    pub(super) fn is_down(&self) -> bool {
        self.running.is_none()
    }

    pub(super) fn kill(&mut self) {
        self.running = None;
    }

    /// Asks a program to stop. A task cannot be asked, and is dropped.
    pub(super) fn terminate(&mut self) {
        match &self.running {
            // It fails only if the program has ended already.
            Some(Running::Program(process)) => drop(process.terminate()),
            _ => self.kill(),
        }
    }

    /// If it has ended by itself, it is down from now on, and this says how it ended.
    pub(super) fn reap(&mut self) -> Option<String> {
        let ending = match self.running.as_mut()? {
            Running::Program(process) => process.ensure_running().err()?.to_string(),
            Running::Task(task) => task.ending()?,
        };
        self.kill();
        Some(ending)
    }

    pub(super) fn output(&self) -> String {
        match &self.running {
            Some(Running::Program(process)) => process.logs(),
            _ => String::new(),
        }
    }
}

/// A future on a runtime of its own, which stops on drop.
struct Task {
    stop: CancellationToken,
    thread: Option<JoinHandle<String>>,
}

impl Task {
    fn spawn(
        start: impl FnOnce() -> LocalBoxFuture<'static, String> + Send + 'static,
    ) -> Result<Self> {
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        let run = move || match tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
        {
            Ok(runtime) => {
                let ending = runtime.block_on(stopped.run_until_cancelled(async { start().await }));
                ending.unwrap_or_default()
            }
            Err(error) => error.to_string(),
        };
        let thread = std::thread::Builder::new()
            .name("controller".to_owned())
            .spawn(run);
        Ok(Self {
            stop,
            thread: Some(thread.context("cannot start the controller's thread")?),
        })
    }

    fn ending(&mut self) -> Option<String> {
        Some(
            match self.thread.take_if(|thread| thread.is_finished())?.join() {
                Ok(output) => format!("the task returned {output}"),
                Err(_) => "the task panicked".to_owned(),
            },
        )
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.stop.cancel();
        let _ = self.thread.take().map(JoinHandle::join);
    }
}
