//! A few seeds of the examples' scenarios.

use std::process::Command;

#[test]
fn the_examples_converge_and_lose_nothing() {
    for name in
        "bundle cronjob database node-agent notes operator reflector smallest workers".split(' ')
    {
        let mut check = Command::new(env!("CARGO_BIN_EXE_windlass-sim-tool"));
        let output = check.args(["check", "--seeds=2", name]).output().unwrap();
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(printed.contains("2 seeds passed"), "{printed}");
    }
}

#[test]
fn a_run_that_an_etcd_restore_has_undone_is_started_again() {
    let mut check = Command::new(env!("CARGO_BIN_EXE_windlass-sim-tool"));
    let output = check
        .args(["check", "--from=22", "--seeds=1", "cronjob"])
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("1 seeds passed"), "{printed}");
}
