//! Owners that are restored, replaced, made again or upgraded.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use windlass_object::Propagation::{Background, Orphan};
use windlass_ownership::Signature;

use super::{manifests::*, toy::Toy};
use crate::Live;

#[test]
fn a_restored_owner_resumes_with_all_its_rights() {
    let mut toy = Toy::with([map("data"), map("old"), role("far")]);
    toy.restore();
    toy.restore();
    toy.apply([map("data"), role("far")]);
    assert_eq!(
        toy.writes,
        ["record", "relink data", "relink far", "prune old"]
    );
    toy.delete_owner(Background);
    assert!(toy.objects.is_empty());
}

#[test]
fn a_namesake_uses_what_it_finds_and_deletes_it_only_after_adopting_it() {
    for adopts in [false, true] {
        let mut toy = Toy::with([map("data"), map("unwanted")]);
        toy.delete_owner(Orphan);
        let mut desired = toy.whole([with(map("data"), "size", 2)]);
        desired.rules.adopts = adopts;
        toy.settle(&desired);
        assert_eq!(toy.get(&map("data")).unwrap().value()["spec"]["size"], 2);
        toy.apply([]);
        toy.delete_owner(Background);
        assert_eq!(toy.get(&map("data")).is_none(), adopts);
        assert!(toy.get(&map("unwanted")).is_some());
    }
}

#[test]
fn a_copy_of_an_owner_has_none_of_its_children() {
    let mut toy = Toy::with([map("data")]);
    toy.owner["metadata"]["name"] = "copy".into();
    toy.owner["metadata"]["uid"] = "copy".into();
    assert!(toy.apply([map("data")])[0].is_anothers);
    toy.apply([]);
    assert!(toy.lost.is_empty());
}

#[test]
fn a_replaced_owner_recovers_its_inventory_from_a_child() {
    let mut toy = Toy::with([map("near")]);
    toy.apply([map("near"), role("far")]);
    toy.owner["metadata"]["annotations"] = Value::Null;
    toy.owner["metadata"]["finalizers"] = Value::Null;
    toy.apply([map("near")]);
    assert!(toy.get(&role("far")).is_none());
}

/// For each controller, an owner and its children as a release of format 1 left them on a real
/// server. Never edit it.
const FORMAT_1: &str = include_str!("format-1.json");

fn stored_in_format_1(controller: &str) -> Toy {
    let mut stored: BTreeMap<String, Vec<Value>> = serde_json::from_str(FORMAT_1).unwrap();
    let (mut toy, mut objects) = (Toy::new(), stored.remove(controller).unwrap().into_iter());
    (toy.owner, toy.signature) = (
        objects.next().unwrap(),
        Signature::new(Some("pages"), controller),
    );
    objects.for_each(|it| drop(toy.put(it)));
    toy
}

#[test]
fn format_1_is_recognised_as_unchanged_and_only_relinked() {
    let mut toy = stored_in_format_1("app");
    let in_scope = |child: &Value| match child["kind"].as_str().unwrap() {
        "Secret" | "PersistentVolumeClaim" => {
            let mut child = child.clone();
            child["metadata"]["namespace"] = "pages".into();
            child
        }
        _ => child.clone(),
    };
    let children = Vec::from_iter(
        toy.owner["spec"]["children"]
            .as_array()
            .unwrap()
            .iter()
            .map(in_scope),
    );
    toy.apply(children);
    let relinks =
        ["pages-far", "login", "data", "pages-reader", "far"].map(|it| format!("relink {it}"));
    assert_eq!(
        (&*toy.writes[0], &toy.writes[1..]),
        ("record", &relinks[..])
    );
    assert_eq!(
        toy.owner["metadata"]["finalizers"],
        json!(["finalizer.windlass.dev/pages.app"])
    );
    assert_eq!(
        toy.owner["metadata"]["annotations"]["inventory.windlass.dev/app"],
        Value::Null
    );
}

#[test]
fn format_1_is_pruned_and_finalized_under_the_default_name_too_and_its_copies_stay() {
    for (controller, staying) in [
        ("app", &["backup", "data"][..]),
        ("serviceaccount", &["backup"]),
    ] {
        for is_deleted in [false, true] {
            let mut toy = stored_in_format_1(controller);
            let mut original = toy.objects.values().next().unwrap().value();
            original["metadata"]["name"] = "backup".into();
            original["metadata"]["namespace"] = "pages".into();
            original["metadata"]["ownerReferences"] = Value::Null;
            toy.create(original);
            match is_deleted {
                true => toy.delete_owner(Background),
                false => drop(toy.apply([])),
            }
            assert_eq!(
                Vec::from_iter(toy.objects.values().map(|it| it.meta().key().name())),
                staying
            );
        }
    }
}

#[test]
fn five_thousand_namespaces_fit_the_inventory_and_cost_one_question_each() {
    let children = |count| (0..count).map(|it| claim(&format!("namespace-{it:053}"), "data"));
    let mut toy = Toy::new();
    toy.run(&toy.whole(children(5000)));
    assert!(toy.owner.to_string().len() < 500);
    assert!((5000..15_010).contains(&toy.questions), "{}", toy.questions);
    toy.run(&toy.whole(children(2)));
    assert_eq!(toy.objects.len(), 2);
}
