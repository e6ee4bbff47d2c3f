use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use parking_lot::Mutex;
pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::error::{Context, Error, Result};
use crate::wait::{PATIENCE, Poller};
use crate::watchdog::Watchdog;

/// A running program, such as an operator, with its output captured.
///
/// It and its descendants are killed on drop, and when the test process ends in any way. If it is
/// dropped by a panic, the end of its output is printed.
#[derive(Debug)]
pub struct Process {
    name: String,
    child: Mutex<Child>,
    output: Capture,
    watchdog: Watchdog,
}

impl Process {
    /// Starts `command`, usually one from [`Access::command`](crate::Access::command).
    pub fn spawn(command: &mut Command) -> Result<Self> {
        let output = Capture::new()?;
        Self::spawn_into(command.stdout(output.writer()?), output)
    }

    /// Runs `command` to its end and returns its standard output.
    ///
    /// Any exit status but success is an error that holds the output. Cancelling kills it.
    pub async fn run(command: &mut Command) -> Result<String> {
        let stdout = Capture::new()?;
        let process = Self::spawn_into(command.stdout(stdout.writer()?), Capture::new()?)?;
        let status = process.wait().await?;
        if status.success() {
            return Ok(stdout.text());
        }
        let (name, stdout, stderr) = (&process.name, stdout.text(), process.logs());
        Err(Error::new(format!(
            "{name} ended with {status}:\n{stdout}{stderr}"
        )))
    }

    fn spawn_into(command: &mut Command, output: Capture) -> Result<Self> {
        let name = command.get_program().to_string_lossy().into_owned();
        // The watchdog comes first, so there is no moment at which the program is unguarded.
        let watchdog = Watchdog::of_group()?;
        let child = command
            .stdin(Stdio::null())
            .stderr(output.writer()?)
            .process_group(watchdog.group().as_raw_pid())
            .spawn()
            .context(format_args!("cannot start {name}"))?;
        Ok(Self {
            name,
            child: Mutex::new(child),
            output,
            watchdog,
        })
    }

    /// The process id.
    pub fn id(&self) -> u32 {
        self.child.lock().id()
    }

    /// Everything that it has written to standard output and standard error.
    pub fn logs(&self) -> String {
        self.output.text()
    }

    /// Waits until its output contains `text`. Fails at once if it ends without writing that.
    pub async fn wait_for_log(&self, text: &str) -> Result<()> {
        let mut poller = Poller::new(PATIENCE);
        loop {
            let running = self.ensure_running();
            if self.logs().contains(text) {
                return Ok(());
            }
            running?;
            if !poller.tick().await {
                return Err(self.failure(&format!("did not log {text:?} in {PATIENCE:?}")));
            }
        }
    }

    /// Asks it to stop, with SIGTERM.
    pub fn terminate(&self) -> Result<()> {
        self.signal(Signal::TERM)
    }

    /// Kills it and its descendants, as when a container dies, and waits for its end.
    pub fn kill(&self) -> Result<()> {
        self.watchdog.kill_group();
        let mut child = self.child.lock();
        // It may have left the group.
        let ended = child.kill().and_then(|()| child.wait());
        ended
            .map(drop)
            .context(format_args!("cannot kill {}", self.name))
    }

    /// Sends `signal` to the program alone. It is an error if the program has ended.
    pub fn signal(&self, signal: Signal) -> Result<()> {
        // The lock keeps anyone from reaping the child, and so its id from being reused.
        let mut child = self.child.lock();
        match child.try_wait() {
            Ok(Some(status)) => Err(self.failure(&format!("has already ended with {status}"))),
            _ => kill_process(Pid::from_child(&child), signal)
                .context(format_args!("cannot signal {}", self.name)),
        }
    }

    /// How it ended, or `None` while it runs.
    pub fn exit_status(&self) -> Result<Option<ExitStatus>> {
        self.child
            .lock()
            .try_wait()
            .context(format_args!("cannot wait for {}", self.name))
    }

    /// Waits for it to end, for at most ten minutes.
    pub async fn wait(&self) -> Result<ExitStatus> {
        let mut poller = Poller::new(PATIENCE * 5);
        loop {
            if let Some(status) = self.exit_status()? {
                return Ok(status);
            }
            if !poller.tick().await {
                return Err(self.failure("did not end"));
            }
        }
    }

    pub(crate) fn ensure_running(&self) -> Result<()> {
        match self.exit_status()? {
            Some(status) => Err(self.failure(&format!("ended with {status}"))),
            None => Ok(()),
        }
    }

    /// An error that shows the program's own reason, if it gave one, and the end of its output.
    pub(crate) fn failure(&self, what: &str) -> Error {
        const LINES: usize = 60;
        let logs = self.logs();
        let lines: Vec<_> = logs.lines().collect();
        let tail = lines[lines.len().saturating_sub(LINES)..].join("\n");
        let reason = lines.iter().find(|line| is_fatal(line));
        let reason = reason.map(|line| format!(": {line}")).unwrap_or_default();
        let name = &self.name;
        Error::new(format!("{name} {what}{reason}; its last output:\n{tail}"))
    }

    /// Stops a panic from printing the output, for servers whose logs would bury the failure.
    pub(crate) fn unreported(mut self) -> Self {
        self.output.report_on_panic = false;
        self
    }
}

/// Whether a Go server says in this line why it ends. Its usage, its stacks or the log of its
/// shutdown may follow, for hundreds of lines.
fn is_fatal(line: &str) -> bool {
    let klog_date = line.strip_prefix('F').and_then(|rest| rest.get(..4));
    let starts = ["Error: ", "panic: ", "fatal error: ", "flag provided but"];
    let marks = [r#""command failed""#, r#""level":"fatal""#];
    klog_date.is_some_and(|date| date.bytes().all(|it| it.is_ascii_digit()))
        || starts.iter().any(|start| line.starts_with(start))
        || marks.iter().any(|mark| line.contains(mark))
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.kill();
        if self.output.report_on_panic && std::thread::panicking() {
            eprintln!("{}", self.failure("was stopped by a panic"));
        }
    }
}

/// Output in a file with no name: it never blocks the writer, and needs no clean-up.
#[derive(Debug)]
struct Capture {
    file: File,
    report_on_panic: bool,
}

impl Capture {
    fn new() -> Result<Self> {
        let file = tempfile::tempfile().context("cannot create a file for a program's output")?;
        Ok(Self {
            file,
            report_on_panic: true,
        })
    }

    fn writer(&self) -> Result<File> {
        self.file
            .try_clone()
            .context("cannot share the file for a program's output")
    }

    fn text(&self) -> String {
        // Positional reads leave alone the offset that we share with the writer.
        let (mut bytes, mut chunk) = (Vec::new(), vec![0; 64 * 1024]);
        while let Ok(length @ 1..) = self.file.read_at(&mut chunk, bytes.len() as u64) {
            bytes.extend_from_slice(&chunk[..length]);
        }
        String::from_utf8_lossy(&bytes).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    fn shell(script: &str) -> Command {
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]);
        command
    }

    #[tokio::test]
    async fn run_returns_only_standard_output() {
        let output = Process::run(&mut shell("echo out; echo noise >&2")).await;
        assert_eq!(output.unwrap(), "out\n");
    }

    #[tokio::test]
    async fn a_failed_run_shows_status_and_output() {
        let error = Process::run(&mut shell("echo why >&2; exit 3"))
            .await
            .unwrap_err();
        assert_eq!(
            error.to_string(),
            "/bin/sh ended with exit status: 3:\nwhy\n"
        );
    }

    #[tokio::test]
    async fn terminate_lets_the_program_clean_up() {
        let script = "trap 'echo bye >&2; exit 0' TERM; echo up; while :; do sleep 0.1; done";
        let process = Process::spawn(&mut shell(script)).unwrap();
        process.wait_for_log("up").await.unwrap();
        process.terminate().unwrap();
        assert!(process.wait().await.unwrap().success());
        assert_eq!(process.logs(), "up\nbye\n");
        assert!(process.terminate().is_err());
    }

    #[tokio::test]
    async fn kill_does_not() {
        let process = Process::spawn(&mut shell("sleep 600")).unwrap();
        process.kill().unwrap();
        assert_eq!(process.wait().await.unwrap().signal(), Some(9));
    }

    #[tokio::test]
    async fn a_reason_is_shown_however_much_follows_it() {
        for reason in ["panic: no key", "F0102 03:04:05 hooks.go:1] no key"] {
            let script = format!("echo Fine; echo '{reason}'; seq 500");
            let process = Process::spawn(&mut shell(&script)).unwrap();
            let error = process.wait_for_log("ready").await.unwrap_err().to_string();
            assert!(error.lines().next().unwrap().contains(reason), "{error}");
        }
    }

    #[tokio::test]
    async fn waiting_for_a_log_line_ends_with_the_program() {
        let process = Process::spawn(&mut shell("echo bad flag")).unwrap();
        let error = process.wait_for_log("ready").await.unwrap_err();
        assert!(
            error.to_string().ends_with("its last output:\nbad flag"),
            "{error}"
        );
    }
}
