//! Clean-up that survives the death of this process.
//!
//! Destructors do not run for statics, on Ctrl-C or on `kill -9`, but the kernel always closes a
//! process's pipes. So a small shell waits for the end of a pipe from us, and then cleans up.

use std::ffi::OsStr;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal, kill_process_group};
use tempfile::TempDir;

use crate::error::{Context, Result};

/// The leader of a new process group. Dropping it kills the group.
#[derive(Debug)]
pub(crate) struct Watchdog(Child);

impl Watchdog {
    /// A watchdog that kills its whole group when this process ends.
    pub(crate) fn of_group() -> Result<Self> {
        Self::spawn("kill -s KILL 0", OsStr::new(""))
    }

    fn spawn(clean_up: &'static str, argument: &OsStr) -> Result<Self> {
        Command::new("/bin/sh")
            .arg("-c")
            .arg(format!("trap '' HUP INT TERM; read -r _; {clean_up}"))
            .arg("windlass-watchdog")
            .arg(argument)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map(Self)
            .context("cannot start a watchdog with /bin/sh")
    }

    /// The group's id. It cannot be reused while we have not reaped its leader.
    pub(crate) fn group(&self) -> Pid {
        Pid::from_child(&self.0)
    }

    pub(crate) fn kill_group(&self) {
        // The only possible failure is that the group has already ended.
        let _ = kill_process_group(self.group(), Signal::KILL);
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        self.kill_group();
        let _ = self.0.wait();
    }
}

/// A private temporary folder that goes on drop, or when this process ends.
#[derive(Debug)]
pub(crate) struct Folder {
    dir: TempDir,
    _watchdog: Watchdog,
}

impl Folder {
    pub(crate) fn new() -> Result<Self> {
        let dir = tempfile::Builder::new()
            .prefix("windlass-testenv-")
            .permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700))
            .tempdir()
            .context("cannot create a temporary folder")?;
        // Twice, because servers that are being killed at the same moment may still add files.
        let clean_up = r#"rm -rf -- "$1"; sleep 1; rm -rf -- "$1""#;
        let watchdog = Watchdog::spawn(clean_up, dir.path().as_os_str())?;
        Ok(Self {
            dir,
            _watchdog: watchdog,
        })
    }

    pub(crate) fn path(&self) -> &Path {
        self.dir.path()
    }

    pub(crate) fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        std::fs::write(&path, content).context(format_args!("cannot write {}", path.display()))?;
        Ok(path)
    }
}
