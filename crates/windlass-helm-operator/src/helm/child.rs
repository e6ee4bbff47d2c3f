//! What this program does when it runs as a child: Helm's guard, or Helm's post-renderer.

use std::{
    env::{self, ArgsOs},
    fs,
    io::{self, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    process::{Command, ExitCode, Stdio},
    sync::mpsc,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, bail};
use rustix::process::{Signal, getpid, kill_process_group};

pub(super) const GUARD: &str = "--internal-guard";
pub(super) const POST_RENDER: &str = "--internal-post-render";
/// In the working directory.
pub(super) const SOCKET: &str = "render";
/// Ends the operator's reply to the post-renderer. YAML cannot hold it.
pub(super) const END: &str = "\0";

/// Does a child's whole job, if the command line asks for one.
pub(crate) fn run_as_child() -> Option<ExitCode> {
    let mut arguments = env::args_os();
    let outcome = match arguments.nth(1)?.to_str()? {
        GUARD => guard(arguments),
        POST_RENDER => post_render(),
        _ => return None,
    };
    Some(outcome.unwrap_or_else(|error| {
        eprintln!("Error: {error:#}");
        ExitCode::FAILURE
    }))
}

/// Runs Helm for as long as the operator's heartbeat arrives on standard input. The pipe closes
/// however the operator dies, and falls silent if it is frozen while its Lease runs out.
fn guard(mut arguments: ArgsOs) -> Result<ExitCode> {
    let mut next = || arguments.next().context("an argument is missing");
    let (patience, folder, helm) = (next()?, next()?, next()?);
    let patience = patience.to_string_lossy().parse()?;
    let patience = Duration::try_from_secs_f64(patience).unwrap_or(Duration::MAX);

    let (beats, heartbeat) = mpsc::channel();
    thread::spawn(
        move || {
            while io::stdin().read_exact(&mut [0]).is_ok() && beats.send(()).is_ok() {}
        },
    );
    thread::spawn(move || {
        while heartbeat.recv_timeout(patience).is_ok() {}
        // Nobody is left to hear of a failure. The folder holds the values.
        let _ = fs::remove_dir_all(folder);
        let _ = kill_process_group(getpid(), Signal::KILL);
    });

    let status = Command::new(&helm)
        .args(arguments)
        .stdin(Stdio::null())
        .status()
        .with_context(|| format!("cannot run {}", helm.display()))?;
    match status.code() {
        Some(0) => Ok(ExitCode::SUCCESS),
        Some(_) => Ok(ExitCode::FAILURE),
        None => bail!("Helm ended with {status}, perhaps for lack of memory"),
    }
}

fn post_render() -> Result<ExitCode> {
    let mut operator = UnixStream::connect(SOCKET).context("cannot reach the operator")?;
    io::copy(&mut io::stdin(), &mut operator)?;
    operator.shutdown(Shutdown::Write)?;
    // Helm must not take the start of a reply, cut off by a crash, for all the objects.
    let mut reply = String::new();
    operator.read_to_string(&mut reply)?;
    let Some(objects) = reply.strip_suffix(END) else {
        bail!("the operator gave no answer");
    };
    // Helm takes an empty output for a failure, and a chart may render nothing.
    let objects = if objects.is_empty() { "---\n" } else { objects };
    io::stdout().write_all(objects.as_bytes())?;
    Ok(ExitCode::SUCCESS)
}
