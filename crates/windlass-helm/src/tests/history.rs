use super::*;

const PATIENCE: Duration = Duration::from_secs(60);

fn history(secrets: &[&Value]) -> History {
    secrets.iter().copied().map(record).collect()
}

fn next_at(secrets: &[&Value], inputs: &Inputs, now: SystemTime) -> String {
    match history(secrets).next(inputs, now, PATIENCE) {
        Next::Keep => "keep".into(),
        Next::Resume(record) => format!("resume {}", record.revision()),
        Next::Wait(record, _) => format!("wait for {}", record.revision()),
        Next::Interrupt(record) => format!("interrupt {}", record.revision()),
        Next::RollBack(record) => format!("roll back to {}", record.revision()),
        Next::Compare(record) => format!("compare {}", record.revision()),
        Next::Deploy(operation) => operation.name().into(),
    }
}

fn next(secrets: &[&Value], inputs: &Inputs) -> String {
    next_at(secrets, inputs, now())
}

fn installed() -> Value {
    ended(
        begun(Operation::Install, 1, &inputs("uid", "a")),
        State::Deployed,
        None,
    )
}

/// Plain Helm copies the labels of the revision before.
fn by_hand(before: &Value, revision: u32, status: &str) -> Value {
    let mut secret = before.clone();
    let labels = json!({"version": revision.to_string(), "status": status});
    patch(&mut secret, json!({"metadata": {"labels": labels}}));
    secret
}

#[test]
fn only_a_changed_input_or_a_new_request_causes_an_upgrade() {
    let same = || inputs("uid", "a");
    assert_eq!(next(&[], &same()), "install");
    assert_eq!(next(&[&installed()], &same()), "keep");
    for changed in [
        inputs("uid", "b"),
        same().request(Some("now")),
        same().upgrades_crds(true),
    ] {
        assert_eq!(next(&[&installed()], &changed), "upgrade");
    }
    let requested = begun(Operation::Install, 1, &same().request(Some("now")));
    assert_eq!(
        next(&[&ended(requested, State::Deployed, None)], &same()),
        "keep"
    );
}

#[test]
fn a_restored_resource_keeps_its_release_and_another_kind_cannot_have_it() {
    assert_eq!(next(&[&installed()], &inputs("restored", "a")), "keep");
    assert_eq!(next(&[&installed()], &inputs("restored", "b")), "upgrade");
    let history = history(&[&installed()]);
    assert_eq!(history.is_for(&owner("App", "restored")), Some(true));
    assert_eq!(history.is_for(&owner("Other", "other")), Some(false));
}

#[test]
fn our_pending_revision_is_resumed_unless_its_inputs_are_outdated() {
    let pending = begun(Operation::Upgrade, 2, &inputs("uid", "b"));
    assert_eq!(
        next(&[&installed(), &pending], &inputs("uid", "b")),
        "resume 2"
    );
    assert_eq!(
        next(&[&installed(), &pending], &inputs("uid", "c")),
        "interrupt 2"
    );
    let interrupted = ended(pending, State::Failed, None);
    assert_eq!(
        next(&[&installed(), &interrupted], &inputs("uid", "c")),
        "upgrade"
    );
}

#[test]
fn another_clients_operation_is_waited_for_until_it_is_stale() {
    for status in ["pending-upgrade", "pending-rollback", "uninstalling"] {
        let secrets = [&installed(), &by_hand(&installed(), 2, status)];
        assert_eq!(next(&secrets, &inputs("uid", "a")), "wait for 2");
        assert_eq!(
            next_at(&secrets, &inputs("uid", "a"), now() + 2 * PATIENCE),
            "interrupt 2"
        );
    }
}

#[test]
fn a_failed_upgrade_is_rolled_back_once_and_the_old_values_then_need_no_upgrade() {
    let (old, new) = (inputs("uid", "a"), inputs("uid", "b"));
    let left = "0.5.0".parse().unwrap();
    let failed = ended(
        begun(Operation::Upgrade, 2, &new),
        State::Failed,
        Some(left),
    );
    assert_eq!(next(&[&installed(), &failed], &new), "roll back to 1");

    let content = &mut release_of(Vec::new());
    let rollback = record(&installed())
        .begin_rollback(&name(), content, 3, &old.owner, Progress::default(), now())
        .unwrap();
    assert_eq!(next(&[&installed(), &failed, &rollback], &new), "resume 3");
    for state in [State::Deployed, State::Failed] {
        let secrets = [
            &installed(),
            &failed,
            &ended(rollback.clone(), state, Some(left)),
        ];
        assert_eq!(next(&secrets, &new), "upgrade");
        assert_eq!(history(&secrets).retry_progress(&new), left);
        assert_eq!(
            history(&secrets).retry_progress(&inputs("uid", "c")),
            Progress::default()
        );
    }
    assert_eq!(
        next(
            &[
                &installed(),
                &failed,
                &ended(rollback, State::Deployed, None)
            ],
            &old
        ),
        "keep"
    );
}

#[test]
fn only_a_release_that_never_worked_is_installed_again() {
    let inputs = inputs("uid", "a");
    let failed =
        |operation, revision| ended(begun(operation, revision, &inputs), State::Failed, None);
    let replaced = ended(installed(), State::Superseded, None);
    assert_eq!(next(&[&failed(Operation::Install, 2)], &inputs), "install");
    assert_eq!(
        next(&[&ended(installed(), State::Uninstalled, None)], &inputs),
        "install"
    );
    assert_eq!(next(&[&replaced], &inputs), "upgrade");
    assert_eq!(
        next(&[&replaced, &failed(Operation::Upgrade, 2)], &inputs),
        "upgrade"
    );
}

#[test]
fn a_revision_made_by_hand_or_abandoned_is_compared_and_can_be_taken_as_it_stands() {
    let inputs = inputs("uid", "a");
    let mut abandoned = installed();
    let release = &mut Release::from_secret(&abandoned).unwrap();
    let unlink = record(&abandoned).link(release, None).unwrap();
    patch(&mut abandoned, unlink);
    assert_eq!(history(&[&abandoned]).is_for(&inputs.owner), None);

    for mut secret in [abandoned, by_hand(&installed(), 2, "deployed")] {
        assert!(next(&[&secret], &inputs).starts_with("compare"));
        let take = record(&secret).take(&inputs);
        patch(&mut secret, take);
        assert_eq!(next(&[&secret], &inputs), "keep");
    }
}

#[test]
fn the_deployed_and_the_latest_revision_outlast_any_limit() {
    let states = [
        "superseded",
        "deployed",
        "failed",
        "deployed",
        "failed",
        "failed",
    ];
    let secrets: Vec<_> = (1..)
        .zip(states)
        .map(|(n, status)| by_hand(&installed(), n, status))
        .collect();
    let history: History = secrets.iter().rev().map(record).collect();
    let numbers = |records: Vec<Record>| Vec::from_iter(records.iter().map(Record::revision));
    assert_eq!(numbers(history.excess(4)), [1, 3]);
    assert_eq!(numbers(history.excess(1)), [1, 3, 5]);
    assert_eq!(numbers(history.overtaken()), [2]);
}
