//! Mistakes on the command line are reported before anything is built.

use std::process::Command;

#[test]
fn mistakes_are_named_before_any_build() {
    for (args, expected) in [
        (&["dmeo"][..], "dmeo"),
        (
            &["demo", "--chart", "no/such/chart"],
            "--chart: no/such/chart does not exist",
        ),
        (&["compare-helm", "no/chart"], "no file no/chart/Chart.yaml"),
    ] {
        let output = Command::new(env!("CARGO_BIN_EXE_xtask"))
            .args(args)
            .output()
            .unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{args:?}");
        assert!(
            errors.contains(expected) && !errors.contains("$ cargo"),
            "{errors}"
        );
    }
}
