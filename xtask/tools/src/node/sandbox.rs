//! Private user, network, mount and process namespaces, in which a kubelet can harm nothing.
//!
//! Everything in them ends with their first process, and that ends with the program that made them.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::fs::{Access, access};

const NAMESPACES: [&str; 6] = ["user", "net", "mnt", "pid", "uts", "ipc"];
/// Only a process outside the user namespace may map its users, so the shell waits for that. The
/// next program that it starts is then root there. It also removes the test's folder, `$0`, in case
/// its caller was killed.
const ENTER: &str = r#"trap : HUP INT TERM; echo entered
read -r _ && unshare --net --mount --uts --ipc --pid --fork --kill-child "$@"
status=$?; rm -rf -- "$0"; exit $status"#;
/// Folders that the kubelet and containerd write to, whatever their settings.
const REPLACED: [&str; 3] = ["/run", "/var/lib", "/var/log"];

/// Runs this program's `node-inside` in new namespaces.
pub(super) async fn run(tini: &Path, folder: &Path) -> Result<()> {
    let mut command = Command::new("unshare");
    command.args(["--user", "sh", "-c", ENTER]).arg(folder);
    command.arg(tini).arg("--").arg(std::env::current_exe()?);
    command.arg("node-inside").arg(folder);
    // No proxy, kubeconfig or socket of the caller's may be found from there.
    command
        .env_clear()
        .envs(std::env::var_os("PATH").map(|it| ("PATH", it)));
    command.env("HOME", folder).env("TMPDIR", folder);
    let mut child = (command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn())
        .context("cannot start unshare")?;
    let (lifeline, output) = child
        .stdin
        .take()
        .zip(child.stdout.take())
        .context("no pipes")?;

    let mut output = BufReader::new(output);
    ensure!(
        output.read_line(&mut String::new())? > 0,
        "cannot make private namespaces"
    );
    for map in ["uid_map", "gid_map"] {
        fs::write(format!("/proc/{}/{map}", child.id()), "0 0 65536")
            .with_context(|| format!("cannot write the user namespace's {map}"))?;
    }
    writeln!(&lifeline, "mapped\n{}", namespaces()?.join(" "))?;

    let mut ended = tokio::task::spawn_blocking(move || {
        std::io::copy(&mut output, &mut std::io::stdout()).and_then(|_| child.wait())
    });
    let status = tokio::select! {
        status = &mut ended => status,
        _ = tokio::signal::ctrl_c() => {
            drop(lifeline);
            ended.await
        }
    };
    ensure!(status??.success(), "the test on a node did not pass");
    Ok(())
}

/// Proof that this process is cut off from the machine. A cluster cannot be started without it.
pub(super) struct Sandbox {
    folder: PathBuf,
}

impl Sandbox {
    /// Checks that the namespaces are new, and makes the machine's root, kernel settings and
    /// cgroups read-only in them.
    pub(super) fn seal(folder: &Path) -> Result<Self> {
        let refusal = "this runs only in the namespaces that `cargo xtask e2e --node` makes";
        // The first process is tini.
        ensure!(std::process::id() == 2, refusal);
        let mut callers = String::new();
        std::io::stdin().read_line(&mut callers)?;
        let callers = Vec::from_iter(callers.split_whitespace());
        let is_new = |ours: &String| !callers.contains(&ours.as_str());
        ensure!(
            callers.len() == NAMESPACES.len() && namespaces()?.iter().all(is_new),
            refusal
        );
        std::thread::spawn(|| {
            // The pipe closes however the caller ends.
            let _ = std::io::stdin().read_to_end(&mut Vec::new());
            std::process::exit(1);
        });

        mount(&["--make-rprivate", "/"])?;
        mount(&["--types=proc", "proc", "/proc"])?;
        let ours = folder.to_str().context("the folder's name is not UTF-8")?;
        mount(&["--bind", ours, ours])?;
        for replaced in REPLACED {
            fs::create_dir_all(format!("{ours}{replaced}"))?;
            mount(&["--bind", &format!("{ours}{replaced}"), replaced])?;
        }
        // The network's settings belong to our namespace, and stay writable.
        for settings in ["/proc/sys", "/proc/sys/net"] {
            mount(&["--bind", settings, settings])?;
        }
        let mounts = fs::read_to_string("/proc/self/mounts")?;
        let mounts = mounts.lines().filter_map(|line| line.split(' ').nth(1));
        let kernel = mounts.filter(|it| Path::new(it).starts_with("/sys"));
        let closed = Vec::from_iter(kernel.chain(["/", "/proc/sys"]));
        for path in &closed {
            mount(&["--options=remount,bind,ro", path])?;
        }
        for path in closed.iter().chain(&["/proc/sys/kernel/panic", "/etc"]) {
            ensure!(
                access(*path, Access::WRITE_OK).is_err(),
                "{path} is still writable"
            );
        }
        // The kubelet's mounts must reach its containers. The link to the machine's is cut already.
        mount(&["--make-rshared", "/"])?;
        Ok(Self {
            folder: folder.to_owned(),
        })
    }

    /// Where to write.
    pub(super) fn folder(&self) -> &Path {
        &self.folder
    }
}

fn namespaces() -> Result<Vec<String>> {
    let identity = |name| {
        Ok(fs::read_link(format!("/proc/self/ns/{name}"))?
            .display()
            .to_string())
    };
    NAMESPACES.into_iter().map(identity).collect()
}

fn mount(arguments: &[&str]) -> Result<()> {
    let status = Command::new("mount").args(arguments).status()?;
    ensure!(status.success(), "`mount {}` failed", arguments.join(" "));
    Ok(())
}
