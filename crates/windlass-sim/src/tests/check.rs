use serde_json::json;

use super::mirror::{Mistake, list, run};
use crate::Check;

fn scenario(mistake: Mistake) -> Check {
    let metadata = json!({"name": "copy", "labels": {"mirror": "a"}});
    let copy = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
    let keep = json!({"metadata": {"labels": {"keep": ""}}});
    Check::of(move |host| run(host, mistake))
        .keeps(|object| object["metadata"]["labels"]["keep"].is_string())
        .step("create", |it| it.apply(&list(&["a", "b", "c"])))
        .step("drop b", |it| it.apply(&list(&["a", "c"])))
        .step("add d", |it| it.apply(&list(&["a", "c", "d"])))
        .step("keep c, and copy a", move |it| {
            it.patch("Secret", "c", keep.clone()).and(it.apply(&copy))
        })
        .once_settled()
        .step("drop all", |it| it.apply(&list(&[])))
        .until(|state| state.all("Secret").count() == 2)
}

#[test]
fn a_right_controller_passes_under_every_sort_of_fault() {
    let report = scenario(Mistake::None).run(0..24).unwrap();
    // Faults in Lease traffic need replicas.
    assert_eq!((report.runs, report.faults.len()), (24, 10), "{report:?}");
}

#[test]
fn each_mistake_is_caught_with_its_cause() {
    for (mistake, problem, cause) in [
        (Mistake::TrustsACache, "which is wanted", "Lag"),
        (
            Mistake::TakesAFailedListForAnEmptyOne,
            "which is wanted",
            "BadReads",
        ),
        (Mistake::KnowsItsOwnerByUid, "which is wanted", "Backup"),
        (
            Mistake::PrunesCopies,
            "deleted Secret default/copy, which is foreign",
            "undisturbed",
        ),
        (
            Mistake::IgnoresKeep,
            "deleted Secret default/c, which is kept",
            "undisturbed",
        ),
        (
            Mistake::RemembersItsChildren,
            "did not reach its goal",
            "undisturbed",
        ),
        (Mistake::AlwaysWrites, "keeps writing", "undisturbed"),
        (
            Mistake::WritesAtEachStart,
            "writes at a relist or a restart",
            "undisturbed",
        ),
    ] {
        let error = scenario(mistake).run(0..200).unwrap_err().to_string();
        assert!(
            error.contains(problem) && error.contains(cause),
            "{mistake:?}: {error}"
        );
    }
}

#[test]
fn a_failure_names_a_seed_that_repeats_it_and_only_the_faults_that_matter() {
    let check = scenario(Mistake::KnowsItsOwnerByUid);
    let error = check.run(0..200).unwrap_err().to_string();
    let seed: u64 = error
        .rsplit("WINDLASS_SEEDS=")
        .next()
        .unwrap()
        .parse()
        .unwrap();
    assert_eq!(check.run(seed..seed + 1).unwrap_err().to_string(), error);
    assert_eq!(error.matches("\n  step ").count(), 1, "{error}");
}

#[test]
fn an_invariant_sees_each_change() {
    let check = scenario(Mistake::None).invariant("none goes", |_, change| !change.is_deletion());
    let error = check.run(0..1).unwrap_err().to_string();
    assert!(
        error.contains("\"none goes\" is broken by a change to Secret default/b"),
        "{error}"
    );
}
