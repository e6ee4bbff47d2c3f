//! Each kind of evidence, missing in turn.

use serde_json::{Value, json};
use windlass_object::Propagation::{Background, Foreground, Orphan};
use windlass_ownership::Signature;

use super::{manifests::*, toy::Toy};
use crate::{Action, Goal, Hold};

#[test]
fn what_leaves_the_set_is_pruned_and_the_finalizer_goes_with_the_last_child_that_needs_it() {
    let mut toy = Toy::with([map("near"), role("far")]);
    assert_eq!(toy.writes, ["record", "create near", "create far"]);
    assert!(toy.is_held());
    toy.apply([map("near")]);
    assert_eq!(toy.writes, ["prune far", "record"]);
    assert!(!toy.is_held());
    toy.apply([]);
    assert_eq!(toy.owner["metadata"]["annotations"], json!({}));
    assert!(toy.objects.is_empty());
}

#[test]
fn an_outdated_owner_prunes_nothing_and_makes_nothing_that_would_outlive_it() {
    let mut toy = Toy::with([map("data"), role("one")]);
    toy.is_stale = true;
    toy.apply([role("one")]);
    assert_eq!(toy.writes, [""; 0]);
    toy.apply([map("data"), role("one"), role("two")]);
    assert_eq!(toy.writes, [""; 0]);
}

#[test]
fn outdated_inputs_neither_prune_nor_replace() {
    let mut toy = Toy::with([map("dropped"), map("fixed")]);
    let mut pruning = toy.whole([map("fixed")]);
    let mut replacing = toy.whole([map("dropped"), with(map("fixed"), "fixed", 2)]);
    replacing.rules.recreates = Some(Box::new(|_| true));
    (pruning.has_inputs, replacing.has_inputs) = (true, true);
    toy.has_stale_inputs = true;
    toy.settle(&pruning);
    toy.settle(&replacing);
    assert!(toy.lost.is_empty());
    toy.has_stale_inputs = false;
    toy.settle(&replacing);
    assert_eq!(toy.writes, ["recreate fixed", "create fixed"]);
}

#[test]
fn a_set_that_is_not_whole_prunes_nothing() {
    let mut toy = Toy::with([map("data")]);
    let mut guess = toy.whole([map("other")]);
    guess.is_guess = true;
    toy.settle(&guess);
    assert_eq!(toy.writes, [""; 0]);
    toy.settle(&toy.set([], Goal::Partial));
    toy.apply([with(map("other"), "invalid", true)]);
    assert!(toy.lost.is_empty());
}

#[test]
fn a_conflict_over_one_child_does_not_hold_up_the_pruning_of_another() {
    let mut toy = Toy::with([map("revoked")]);
    toy.create(map("theirs"));
    let states = toy.apply([map("theirs")]);
    assert!(states[0].is_anothers);
    assert_eq!(toy.writes, ["prune revoked"]);
}

#[test]
fn a_copy_and_another_programs_child_stay() {
    let mut toy = Toy::with([map("login")]);
    toy.copy(&map("login"), "backup");
    toy.signature = Signature::new(Some("other"), "app");
    toy.apply([map("theirs")]);
    assert!(
        toy.apply([map("theirs"), map("login")])[1]
            .reason
            .contains("program.app manages")
    );
    toy.signature = Signature::new(Some("program"), "app");
    toy.apply([]);
    assert_eq!(toy.writes, ["prune login", "record"]);
}

#[test]
fn keep_on_the_live_object_holds_against_pruning_and_the_collector() {
    for (propagation, is_wanted) in [(Background, true), (Foreground, true), (Foreground, false)] {
        let mut toy = Toy::with([map("data")]);
        toy.patch(&map("data"), &kept(json!({})));
        toy.apply(is_wanted.then(|| map("data")));
        toy.delete_owner(propagation);
        assert!(toy.lost.is_empty());
    }
}

#[test]
fn a_pause_or_abandon_takes_the_children_out_of_the_collectors_reach_until_it_ends() {
    for hold in [Hold::Pause, Hold::Abandon] {
        let mut toy = Toy::with([map("data")]);
        let references = |toy: &Toy| {
            toy.get(&map("data")).unwrap().value()["metadata"]["ownerReferences"].take()
        };
        let before = references(&toy);
        toy.hold = Some(hold);
        toy.settle(&toy.set([], Goal::Partial));
        assert!(toy.is_held() && references(&toy) == json!([]));
        toy.hold = None;
        toy.apply([map("data")]);
        assert!(!toy.is_held() && references(&toy) == before);
    }
}

#[test]
fn an_orphan_deletion_that_was_not_seen_is_told_by_a_lost_reference() {
    let mut toy = Toy::with([map("near"), role("far")]);
    toy.delete_owner(Orphan);
    assert!(toy.lost.is_empty());

    let mut toy = Toy::with([map("near"), role("far")]);
    toy.delete_owner(Background);
    assert!(toy.objects.is_empty());
}

#[test]
fn a_namespace_or_definition_stays_around_what_is_kept_by_anyone() {
    let mut definition = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        None,
        "gadgets",
    );
    definition["spec"] = json!({"group": "example.com", "names": {"kind": "Gadget"}});
    let gadget = object("example.com/v1", "Gadget", Some("elsewhere"), "g");
    for (outer, inner) in [
        (namespace("far"), claim("far", "data")),
        (definition, gadget),
    ] {
        let mut toy = Toy::with([outer.clone(), inner.clone()]);
        toy.apply([inner.clone()]);
        assert!(toy.lost.is_empty());
        toy.apply([]);
        assert!(toy.objects.is_empty());

        let mut toy = Toy::with([outer.clone()]);
        toy.create(kept(inner));
        toy.delete_owner(Background);
        toy.apply([outer]);
        toy.delete_owner(Background);
        assert!(toy.lost.is_empty());
    }
}

#[test]
fn the_owners_own_namespace_stays() {
    let mut toy = Toy::with([namespace(HOME)]);
    assert!(toy.apply([])[0].reason.contains("stays would go with it"));
}

#[test]
fn making_an_object_again_takes_no_data() {
    let recreate = |toy: &mut Toy, child: Value| {
        let mut desired = toy.whole([with(child, "fixed", 2)]);
        desired.rules.recreates = Some(Box::new(|_| true));
        toy.settle(&desired).remove(0)
    };
    let set = object("apps/v1", "StatefulSet", Some(HOME), "db");
    let mut toy = Toy::with([set.clone()]);
    let mut data = claim(HOME, "data-db-0");
    data["metadata"]["ownerReferences"] = json!([{"uid": toy.uid(&set)}]);
    toy.create(data.clone());
    recreate(&mut toy, set);
    assert_eq!(toy.writes, ["recreate db", "create db"]);
    assert!(toy.get(&data).is_some());

    for child in [data, namespace("far"), kept(map("settings"))] {
        let mut toy = Toy::with(
            [claim(HOME, "data-db-0"), namespace("far"), map("settings")]
                .into_iter()
                .filter(|it| id(it) == id(&child)),
        );
        assert_eq!(recreate(&mut toy, child).action, Action::Refuse);
        assert!(toy.lost.is_empty());
    }
}

#[test]
fn a_retired_object_needs_the_same_evidence_or_the_reconcilers_word() {
    let mut toy = Toy::with([map("ours"), kept(map("kept")), map("unnamed")]);
    toy.create(map("theirs"));
    toy.create(map("vouched"));
    let mut desired = toy.set([], Goal::Partial);
    desired.rules.claims = Some(Box::new(|it| it.key().name() == "vouched"));
    for name in ["ours", "kept", "theirs", "vouched", "absent"] {
        desired.retire(id(&map(name)));
    }
    toy.settle(&desired);
    assert_eq!(toy.writes, ["relink kept", "prune ours", "prune vouched"]);
}

#[test]
fn a_list_that_fails_may_hide_the_witness_of_an_orphan_deletion() {
    let mut toy = Toy::with([map("near"), namespace("far")]);
    toy.unlistable = "ConfigMap";
    toy.delete_owner(Orphan);
    assert!(toy.lost.is_empty());
}

#[test]
fn a_stateful_set_that_deletes_its_claims_is_not_left_to_the_collector() {
    let set = object("apps/v1", "StatefulSet", Some(HOME), "db");
    let set = with(
        set,
        "persistentVolumeClaimRetentionPolicy",
        json!({"whenDeleted": "Delete"}),
    );
    for is_kept in [true, false] {
        let mut toy = Toy::with([set.clone()]);
        let mut data = claim(HOME, "data-db-0");
        data["metadata"]["ownerReferences"] = json!([{"uid": toy.uid(&set)}]);
        toy.create(if is_kept { kept(data) } else { data });
        toy.delete_owner(Foreground);
        assert_eq!(toy.objects.len(), if is_kept { 2 } else { 0 });
    }
}

#[test]
fn many_namespaces_are_pruned_in_batches() {
    let mut toy = Toy::with((0..70).map(|it| namespace(&format!("far-{it}"))));
    toy.apply([]);
    assert!(toy.objects.is_empty());
}

#[test]
fn a_child_that_is_left_by_its_metadata_is_neither_pruned_nor_retired() {
    let mut toy = Toy::with([map("left-a"), map("left-b"), map("other")]);
    let mut desired = toy.whole([]);
    desired.rules.leaves = Some(Box::new(|it| it.key().name().starts_with("left")));
    desired.retire(id(&map("left-b")));
    toy.settle(&desired);
    assert_eq!(toy.writes, ["prune other"]);
}
