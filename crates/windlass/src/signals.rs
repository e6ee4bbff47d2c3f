use std::{io, thread, time::Duration};

use tokio_util::sync::CancellationToken;

/// Returns a token that the first SIGTERM or Ctrl-C cancels. A second one ends the process, and so
/// does `limit` after the first.
///
/// This has its own thread, because a reconcile that blocks can stall the application's runtime,
/// and keeps it from being dropped when `main` returns.
pub(crate) fn listen(limit: Duration) -> io::Result<CancellationToken> {
    let first = CancellationToken::new();
    let token = first.clone();
    let (report, listening) = std::sync::mpsc::channel();
    let body = move || {
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()?;
        runtime.block_on(async {
            let mut signals = Signals::new()?;
            let _ = report.send(());
            signals.next().await;
            first.cancel();
            match tokio::time::timeout(limit, signals.next()).await {
                Ok(()) => tracing::error!("a second signal: ending at once"),
                Err(_) => tracing::error!(?limit, "the shutdown is overdue: ending at once"),
            }
            std::process::exit(1)
        })
    };
    let thread = thread::Builder::new().name("signals".into()).spawn(body)?;
    if listening.recv().is_err() {
        let failure: io::Result<()> = thread
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        failure?;
    }
    Ok(token)
}

#[cfg(unix)]
struct Signals([tokio::signal::unix::Signal; 2]);

#[cfg(unix)]
impl Signals {
    fn new() -> io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        Ok(Self([
            signal(SignalKind::terminate())?,
            signal(SignalKind::interrupt())?,
        ]))
    }

    async fn next(&mut self) {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            biased;
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    }
}

#[cfg(windows)]
struct Signals(tokio::signal::windows::CtrlC);

#[cfg(windows)]
impl Signals {
    fn new() -> io::Result<Self> {
        tokio::signal::windows::ctrl_c().map(Self)
    }

    async fn next(&mut self) {
        self.0.recv().await;
    }
}
