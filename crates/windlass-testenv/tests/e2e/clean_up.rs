//! Nothing outlives a test process, however it ends.

use std::path::Path;
use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader};
use windlass_testenv::{ControlPlane, eventually};

const ROLE: &str = "WINDLASS_TESTENV_VICTIM";

/// The processes whose parent is `parent`: the servers and the watchdogs.
fn children_of(parent: &str) -> Vec<String> {
    let all = living().into_iter();
    all.filter_map(|[id, of]| (of == parent).then_some(id))
        .collect()
}

/// The id and parent of every process that is not a zombie.
fn living() -> Vec<[String; 2]> {
    let mut ps = Command::new("ps");
    let table = ps
        .args(["-A", "-o", "pid=", "-o", "ppid=", "-o", "stat="])
        .output();
    let table = String::from_utf8(table.unwrap().stdout).unwrap();
    let rows = table
        .lines()
        .map(|row| Vec::from_iter(row.split_whitespace()));
    rows.filter(|row| !row[2].starts_with('Z'))
        .map(|row| [row[0], row[1]].map(str::to_owned))
        .collect()
}

/// No destructor runs after SIGKILL, so this covers Ctrl-C, and a panic beside the shared plane.
#[tokio::test]
async fn a_killed_test_leaves_no_process_and_no_folder() {
    if std::env::var_os(ROLE).is_some() {
        let plane = ControlPlane::shared().await.unwrap();
        eprintln!("{}", plane.kubeconfig().parent().unwrap().display());
        // Returns if the real test dies first.
        std::io::stdin().read_line(&mut String::new()).unwrap();
        return;
    }
    // Not a `Process`, whose own watchdog would do some of the work that is under test.
    let mut victim = tokio::process::Command::new(std::env::current_exe().unwrap())
        .args(["a_killed_test_leaves_no_process", "--nocapture"])
        .env(ROLE, "1")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(victim.stderr.take().unwrap()).lines();
    let folder = loop {
        let line = lines.next_line().await.unwrap().unwrap();
        if line.starts_with('/') && Path::new(&line).is_dir() {
            break line;
        }
    };
    let id = victim.id().unwrap();
    let children = children_of(&id.to_string());
    assert!(children.len() >= 3, "{children:?}");

    kill_process(Pid::from_raw(id.try_into().unwrap()).unwrap(), Signal::KILL).unwrap();
    victim.wait().await.unwrap();
    eventually("all is gone", || async {
        let left = living().into_iter().any(|[id, _]| children.contains(&id));
        !left && !Path::new(&folder).exists()
    })
    .await;
}
