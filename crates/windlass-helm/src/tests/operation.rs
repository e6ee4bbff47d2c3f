use super::*;

fn hook(kind: &str, name: &str, events: &str, weight: i32, policies: &str) -> Value {
    let api_version = if kind == "Job" { "batch/v1" } else { "v1" };
    let mut hook = object(api_version, kind, name);
    hook["metadata"]["annotations"] =
        json!({HOOK_ANNOTATION: events, "helm.sh/hook-weight": weight.to_string()});
    if !policies.is_empty() {
        hook["metadata"]["annotations"]["helm.sh/hook-delete-policy"] = policies.into();
    }
    hook
}

fn names(hooks: &[Hook]) -> String {
    let names = hooks
        .iter()
        .map(|hook| hook.object()["metadata"]["name"].as_str().unwrap());
    Vec::from_iter(names).join("+")
}

fn spell(steps: &[Step]) -> Vec<String> {
    let spell = |step: &Step| match step {
        Step::Hook(hook) => names(std::slice::from_ref(hook)),
        Step::Discard(hooks) => format!("discard {}", names(hooks)),
        Step::Objects => "objects".into(),
    };
    steps.iter().map(spell).collect()
}

fn sample() -> Release {
    release_of(vec![
        hook(
            "Job",
            "b",
            "pre-upgrade, post-upgrade",
            0,
            "hook-succeeded,hook-failed",
        ),
        hook("Job", "a", "pre-upgrade", 0, "hook-failed"),
        hook("ServiceAccount", "z", "pre-upgrade", -10, "hook-succeeded"),
        hook("Namespace", "n", "pre-upgrade", -2, "hook-succeeded"),
        hook("Job", "other", "pre-install,test", 0, ""),
    ])
}

fn at(done: usize) -> Progress {
    format!("{done}.a.b").parse().unwrap()
}

#[test]
fn hooks_run_by_weight_and_name_and_are_discarded_when_their_event_is_over() {
    let steps = Operation::Upgrade.steps(&sample(), at(0)).unwrap();
    assert_eq!(
        spell(&steps),
        [
            "z",
            "n",
            "a",
            "b",
            "discard b+z",
            "objects",
            "b",
            "discard b"
        ]
    );
    let (Step::Hook(before), Step::Hook(after)) = (&steps[3], &steps[6]) else {
        panic!()
    };
    assert_ne!(before.run(), after.run());
    assert_eq!(
        spell(&Operation::Uninstall.steps(&sample(), at(0)).unwrap()),
        ["objects"]
    );
}

#[test]
fn a_failure_discards_the_hooks_of_its_event_by_their_policies() {
    let steps = Operation::Upgrade.steps(&sample(), at(0)).unwrap();
    let discarded = |done| names(&at(done).discarded_on_failure(&steps));
    assert_eq!([0, 2, 3, 5, 6].map(discarded), ["", "a+z", "b+z", "", "b"]);
}

#[test]
fn only_the_hooks_that_timed_out_keep_their_run() {
    let steps = Operation::Upgrade.steps(&sample(), at(0)).unwrap();
    let retry = |done, is_timeout| {
        at(done)
            .after_failure(&steps, is_timeout)
            .begin(|| 1)
            .to_string()
    };
    assert_eq!(
        [retry(2, true), retry(6, true), retry(2, false)],
        ["0.a.1", "0.1.b", "0.1.1"]
    );
}

#[test]
fn a_hook_is_replaced_only_if_its_policy_says_so_or_it_must_run_again() {
    for (kind, policies, expected) in [
        ("Secret", "", true),
        ("Secret", "hook-failed", false),
        ("Job", "hook-succeeded", true),
        ("Namespace", "before-hook-creation", false),
    ] {
        let release = release_of(vec![hook(kind, "a", "pre-install", 0, policies)]);
        let Step::Hook(hook) = &Operation::Install.steps(&release, at(0)).unwrap()[0] else {
            panic!()
        };
        assert_eq!(
            hook.replaces_its_predecessor(),
            expected,
            "{kind} {policies}"
        );
    }
}

#[test]
fn a_generated_name_is_fixed_for_a_run_and_fits() {
    let mut unnamed = hook("Job", "", "pre-install", 0, "");
    unnamed["metadata"]["generateName"] = "x".repeat(70).into();
    let release = release_of(vec![unnamed.clone(), unnamed]);
    let named = |progress: &str| {
        spell(
            &Operation::Install
                .steps(&release, progress.parse().unwrap())
                .unwrap(),
        )
    };
    let first = named("0.a.b");
    assert!(first[0].len() == 63 && first[0] != first[1]);
    assert_eq!(named("1.a.b"), first);
    assert_ne!(named("0.c.b")[0], first[0]);
}
