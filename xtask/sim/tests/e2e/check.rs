//! A few seeds of the examples' scenarios, and each seed that has found a fault.

use std::process::Command;

const SCENARIOS: &str =
    "bundle cronjob database node-agent notes operator reflector shards smallest workers";

fn assert_passes(scenario: &str, from: u64, seeds: u64) {
    let mut check = Command::new(env!("CARGO_BIN_EXE_windlass-sim-tool"));
    check.args(["check", scenario]);
    check.args([format!("--from={from}"), format!("--seeds={seeds}")]);
    let printed = String::from_utf8(check.output().unwrap().stdout).unwrap();
    let passed = format!("{scenario}: {seeds} seeds passed");
    assert!(printed.starts_with(&passed), "{printed}");
}

#[test]
fn the_examples_converge_and_lose_nothing() {
    SCENARIOS.split(' ').for_each(|it| assert_passes(it, 0, 2));
}

#[test]
fn a_run_that_an_etcd_restore_has_undone_is_started_again() {
    assert_passes("cronjob", 22, 1);
}

#[test]
fn a_view_that_is_behind_the_server_causes_no_deletion() {
    assert_passes("reflector", 54, 1);
}

#[test]
fn an_edit_that_gets_the_version_of_an_undone_write_is_no_echo() {
    assert_passes("smallest", 2897, 1);
    assert_passes("node-agent", 1438, 1);
    assert_passes("operator", 3288, 1);
}

#[test]
fn a_former_holder_waits_when_a_restore_gives_it_the_lease_back() {
    assert_passes("shards", 1148, 1);
}
