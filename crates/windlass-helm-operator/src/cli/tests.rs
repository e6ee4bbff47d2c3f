use super::*;

fn run(flags: &str) -> Result<Box<RunFlags>, String> {
    let words = ["operator", "run"]
        .into_iter()
        .chain(flags.split_whitespace());
    let Command::Run(flags) =
        Command::parse(words.map(Into::into)).map_err(|error| error.to_string())?
    else {
        panic!("not `run`")
    };
    flags.settings().map_err(|error| format!("{error:#}"))?;
    Ok(flags)
}

#[test]
fn the_defaults_are_the_go_operators_but_overrides_are_hidden() {
    let flags = run("").unwrap();
    assert_eq!(flags.watches_file, PathBuf::from("./watches.yaml"));
    assert_eq!(flags.reconcile_period, Duration::from_secs(60));
    assert!(!flags.serving.metrics_secure && !flags.serving.enable_http2);
    let settings = flags.settings().unwrap();
    assert_eq!(
        settings.max_concurrent_reconciles,
        available_parallelism().unwrap().get()
    );
    assert!(settings.suppress_override_values);
}

#[test]
fn switches_take_go_booleans_and_the_last_flag_wins() {
    for (flags, elected) in [
        ("--leader-elect", true),
        ("--leader-elect=T", true),
        ("--leader-elect=False", false),
        ("--leader-elect --leader-elect=0", false),
        ("--enable-leader-election=true", true),
        ("--shards 4", true),
    ] {
        let parsed = run(&format!("{flags} --leader-election-id=web")).unwrap();
        assert_eq!(
            parsed.manager.election_timings().unwrap().is_some(),
            elected,
            "{flags}"
        );
    }
    let flags = run("--watches-file=a --watches-file b --suppress-override-values=false").unwrap();
    assert_eq!(flags.watches_file, PathBuf::from("b"));
    assert!(!flags.settings().unwrap().suppress_override_values);
}

#[test]
fn the_older_name_of_the_metrics_address_works() {
    let address = run("--metrics-addr=:1")
        .unwrap()
        .manager
        .take_metrics_address();
    assert_eq!(address.to_string(), ":1");
}

#[test]
fn zap_flags_choose_the_format_and_level() {
    for (flags, is_console, filter) in [
        ("", false, "warn,windlass=info"),
        ("--zap-devel", true, "warn,windlass=debug"),
        (
            "--zap-devel --zap-encoder=JSON --zap-log-level=Error",
            false,
            "error",
        ),
        (
            "--zap-encoder=console --zap-log-level=1",
            true,
            "warn,windlass=debug",
        ),
        (
            "--zap-log-level=5 --zap-stacktrace-level=panic --zap-time-encoding=iso8601",
            false,
            "warn,windlass=trace",
        ),
    ] {
        let logging = run(flags).unwrap().logging;
        assert_eq!(
            (logging.is_console(), logging.filter().as_str()),
            (is_console, filter),
            "{flags}"
        );
    }
}

#[test]
fn bad_flags_are_named() {
    for (flags, cause) in [
        ("--metrics-require-rbac", "needs --metrics-secure"),
        (
            "--metrics-require-rbac --metrics-secure=false",
            "needs --metrics-secure",
        ),
        (
            "--leader-elect --leader-election-id=",
            "need --leader-election-id",
        ),
        (
            "--shards=2 --leader-election-id=a --leader-election-renew-deadline=20s",
            "deadline",
        ),
        ("--reconcile-period=5", "not a duration"),
        ("--helm-timeout=0", "above 0"),
        (
            "--max-concurrent-reconciles=0",
            "--max-concurrent-reconciles",
        ),
        ("--watch-namespace=a/b", "WATCH_NAMESPACE"),
        ("--zap-log-level=loud", "--zap-log-level"),
    ] {
        let error = run(flags).unwrap_err();
        assert!(error.contains(cause), "{flags}: {error}");
    }
}
