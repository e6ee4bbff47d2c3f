use serde_json::{Value, json};
use windlass_object::Propagation::Background;
use windlass_status::Readiness;

use super::{
    manifests::*,
    toy::{Toy, wish},
};
use crate::{Action, Desired, Goal, Wish};

fn staged(toy: &Toy, stages: impl IntoIterator<Item = Value>) -> Desired {
    toy.set(
        stages
            .into_iter()
            .enumerate()
            .map(|(stage, it)| wish(it, stage)),
        Goal::Whole,
    )
}

fn end(toy: &mut Toy, name: &str, how: &str) {
    toy.patch(
        &job(name),
        &json!({"status": {"conditions": [{"type": how, "status": "True"}]}}),
    );
}

fn expiring(name: &str) -> Value {
    with(job(name), "ttlSecondsAfterFinished", 0)
}

#[test]
fn while_a_stage_waits_later_children_are_neither_applied_nor_pruned() {
    let mut toy = Toy::with([map("service"), map("old")]);
    let desired = staged(&toy, [job("migrate"), with(map("service"), "version", 2)]);
    assert_eq!(toy.settle(&desired)[1].action, Action::Wait);
    assert_eq!(toy.writes, ["record", "create migrate"]);
    end(&mut toy, "migrate", "Complete");
    toy.settle(&desired);
    assert_eq!(toy.writes, ["record", "apply service", "prune old"]);
}

#[test]
fn a_job_in_the_last_stage_must_complete_before_anything_is_pruned() {
    let mut toy = Toy::with([map("old")]);
    let desired = staged(&toy, [map("settings"), job("check")]);
    toy.settle(&desired);
    end(&mut toy, "check", "Failed");
    assert!(matches!(
        toy.settle(&desired)[1].readiness,
        Some(Readiness::Failed(_))
    ));
    assert!(toy.lost.is_empty());
    toy.delete(&job("check"), Background);
    toy.settle(&desired);
    assert_eq!(toy.writes, ["create check"]);
}

#[test]
fn a_job_that_expires_unseen_is_not_made_again_until_it_changes() {
    for (how, is_ready) in [("Complete", true), ("Failed", false)] {
        let mut toy = Toy::with([expiring("once")]);
        end(&mut toy, "once", how);
        toy.delete(&job("once"), Background);
        let states = toy.apply([expiring("once")]);
        assert_eq!(states[0].readiness == Some(Readiness::Ready), is_ready);
        assert!(toy.objects.is_empty() && !toy.is_held());
        toy.apply([with(expiring("once"), "fixed", 2)]);
        assert!(toy.get(&job("once")).is_some());
    }
}

#[test]
fn a_held_job_goes_when_it_is_pruned_or_its_owner_is_deleted() {
    let mut toy = Toy::with([expiring("one"), expiring("two")]);
    toy.apply([expiring("two")]);
    toy.delete_owner(Background);
    assert!(toy.objects.is_empty());
}

#[test]
fn another_input_replaces_a_job_unless_it_is_running() {
    for (status, is_replaced) in [
        (json!({}), true),
        (json!({"active": 1}), true),
        (json!({"active": 1, "podHasRun": true}), false),
        (json!({"active": 1, "ready": 1}), false),
        (
            json!({"failed": 1, "conditions": [{"type": "Failed", "status": "True"}]}),
            true,
        ),
    ] {
        let once = |toy: &Toy, input: &str| {
            toy.set(
                [Wish {
                    once_for: Some(input.into()),
                    ..wish(job("hook"), 0)
                }],
                Goal::Partial,
            )
        };
        let mut toy = Toy::new();
        toy.settle(&once(&toy, "1"));
        toy.patch(&job("hook"), &json!({"status": status}));
        toy.settle(&once(&toy, "1"));
        assert_eq!(toy.writes, [""; 0]);
        toy.settle(&once(&toy, "2"));
        assert_eq!(
            toy.writes == ["recreate hook", "create hook"],
            is_replaced,
            "{status}"
        );
    }
}

#[test]
fn what_is_made_once_and_may_not_be_deleted_is_applied_in_place() {
    for (object, is_spared) in [
        (namespace("far"), false),
        (kept(map("far")), false),
        (map("far"), true),
    ] {
        let mut toy = Toy::new();
        for input in ["1", "2"] {
            let wish = Wish {
                once_for: Some(input.into()),
                is_spared,
                ..wish(object.clone(), 0)
            };
            toy.settle(&toy.set([wish], Goal::Whole));
        }
        assert_eq!(toy.writes, ["apply far", "record"]);
    }
}

#[test]
fn a_fixed_child_is_created_when_it_is_missing_and_never_changed() {
    let fixed = |toy: &Toy, password: &str| {
        toy.set(
            [Wish {
                is_fixed: true,
                ..wish(with(map("login"), "password", password), 0)
            }],
            Goal::Whole,
        )
    };
    let mut toy = Toy::with([with(map("login"), "password", "first")]);
    toy.settle(&fixed(&toy, "second"));
    assert_eq!(toy.writes, [""; 0]);
    toy.delete(&map("login"), Background);
    toy.settle(&fixed(&toy, "third"));
    toy.restore();
    toy.settle(&fixed(&toy, "fourth"));
    assert_eq!(
        toy.get(&map("login")).unwrap().value()["spec"]["password"],
        "third"
    );
}

#[test]
fn any_change_runs_a_failed_job_of_a_stage_again() {
    let mut toy = Toy::new();
    toy.settle(&staged(&toy, [map("settings"), job("check")]));
    end(&mut toy, "check", "Failed");
    toy.settle(&staged(
        &toy,
        [map("settings"), with(job("check"), "backoffLimit", 9)],
    ));
    assert_eq!(toy.writes, ["recreate check", "create check"]);
}

#[test]
fn a_job_that_copies_its_owners_annotations_is_not_changed_by_its_own_record() {
    let copying = |toy: &Toy| {
        let mut annotations = toy.owner["metadata"]["annotations"].clone();
        annotations["team"] = "shop".into();
        with(
            expiring("once"),
            "fixed",
            json!({"metadata": {"annotations": annotations}}),
        )
    };
    let mut toy = Toy::new();
    toy.apply([copying(&toy)]);
    end(&mut toy, "once", "Complete");
    toy.apply([copying(&toy)]);
    assert_eq!(
        toy.apply([copying(&toy)])[0].readiness,
        Some(Readiness::Ready)
    );
    assert_eq!(toy.writes, [""; 0]);
}
