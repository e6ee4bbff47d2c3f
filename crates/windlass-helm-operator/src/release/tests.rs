use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::*;

fn stamp() -> Stamp {
    Stamp {
        chart: "web".into(),
        owner_uid: "uid".into(),
        digest: "digest".into(),
        request: None,
    }
}

/// Revisions from 1 up: the status, and the action and revision of the labels that each carries.
fn history(revisions: &[(&str, Action, u32)]) -> History {
    History::sorted(
        (1..)
            .zip(revisions)
            .map(|(version, (status, action, made_for))| {
                let mut labels = json!({"status": status, "version": format!("{version}")});
                for (key, value) in stamp().labels(*action, *made_for, Some(1)) {
                    labels[key] = value.into();
                }
                let meta = serde_json::from_value(json!({"name": "record", "labels": labels}));
                Record::new(meta.unwrap()).unwrap()
            }),
    )
}

const INSTALLED: (&str, Action, u32) = ("deployed", Action::Install, 1);
const REPLACED: (&str, Action, u32) = ("superseded", Action::Install, 1);

#[test]
fn a_release_is_current_only_if_its_last_revision_is_our_deployment_of_these_inputs() {
    assert!(history(&[INSTALLED]).is_current(&stamp()));
    assert!(!history(&[]).is_current(&stamp()));
    assert!(!history(&[INSTALLED, ("failed", Action::Upgrade, 2)]).is_current(&stamp()));
    // An upgrade by hand inherits the labels.
    assert!(!history(&[REPLACED, INSTALLED]).is_current(&stamp()));
    let changed = Stamp {
        digest: "other".into(),
        ..stamp()
    };
    let requested = Stamp {
        request: Some("now".into()),
        ..stamp()
    };
    assert!(!history(&[INSTALLED]).is_current(&changed));
    assert!(!history(&[INSTALLED]).is_current(&requested));
}

#[test]
fn our_unfinished_operations_are_told_from_those_of_others() {
    let is_foreign = |revisions: &[_]| history(revisions).foreign_operation().is_some();
    let rollback = ("pending-rollback", Action::Install, 1);
    assert!(!is_foreign(&[
        INSTALLED,
        ("pending-upgrade", Action::Upgrade, 2)
    ]));
    assert!(!is_foreign(&[
        INSTALLED,
        ("failed", Action::Upgrade, 2),
        rollback
    ]));
    assert!(is_foreign(&[
        INSTALLED,
        ("pending-upgrade", Action::Install, 1)
    ]));
    assert!(is_foreign(&[
        REPLACED,
        ("deployed", Action::Upgrade, 2),
        rollback
    ]));
    let superseded = ("superseded", Action::Upgrade, 2);
    assert!(!is_foreign(&[INSTALLED, superseded, rollback]));
    assert!(is_foreign(&[REPLACED, superseded, rollback]));
}

#[test]
fn an_operation_is_finished_once_it_has_superseded_what_was_deployed() {
    let is_finished = |revisions: &[_]| history(revisions).finished_but_pending().is_some();
    let failed = ("failed", Action::Upgrade, 2);
    let upgrade = ("pending-upgrade", Action::Upgrade, 2);
    let rollback = ("pending-rollback", Action::Install, 1);
    assert!(is_finished(&[REPLACED, upgrade]));
    assert!(is_finished(&[REPLACED, failed, rollback]));
    assert!(!is_finished(&[INSTALLED, upgrade]));
    assert!(!is_finished(&[INSTALLED, failed, rollback]));
    assert!(!is_finished(&[REPLACED, failed]));
    // Someone else's, with inherited labels.
    assert!(!is_finished(&[REPLACED, failed, upgrade]));
    assert!(!is_finished(&[REPLACED, rollback]));
}

#[test]
fn only_a_release_that_never_worked_is_installed_again() {
    let next = |revisions: &[_]| history(revisions).next_action();
    let failed = |action, revision| ("failed", action, revision);
    assert_eq!(next(&[]), Action::Install);
    assert_eq!(
        next(&[failed(Action::Install, 1), failed(Action::Install, 2)]),
        Action::Install
    );
    assert_eq!(
        next(&[("uninstalled", Action::Install, 1)]),
        Action::Install
    );
    assert_eq!(next(&[REPLACED]), Action::Upgrade);
    assert_eq!(
        next(&[REPLACED, failed(Action::Upgrade, 2)]),
        Action::Upgrade
    );
}

#[test]
fn a_body_is_read_without_gzip_too_and_a_broken_one_is_not_quoted() {
    let secret = |body: &str| json!({"data": {"release": BASE64_STANDARD.encode(BASE64_STANDARD.encode(body))}});
    assert_eq!(
        content::decode::<Value>(&secret("[1]")).unwrap(),
        json!([1])
    );
    let error = content::decode::<u8>(&secret("\"hunter2\"")).unwrap_err();
    assert_eq!(format!("{error:#}"), "it does not hold a Helm release");
}
