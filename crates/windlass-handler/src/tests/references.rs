use serde_json::{Value, json};
use windlass_object::{Event, GroupKind, Meta, Scope};

use super::{keys, logs_of, meta};
use crate::Handler;

const NONE: [&str; 0] = [];

fn reference(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": name})
}

fn set(name: &str) -> Value {
    reference("apps/v1", "ReplicaSet", name)
}

fn controlling(mut reference: Value) -> Value {
    reference["controller"] = true.into();
    reference
}

fn child(references: &[Value]) -> Meta {
    meta(json!({"namespace": "n", "name": "child", "ownerReferences": references}))
}

fn sets() -> GroupKind {
    GroupKind::new("apps", "ReplicaSet")
}

fn owners(references: &[Value]) -> Vec<String> {
    keys(
        &Handler::owners(sets(), Scope::Namespaced),
        Event::create(child(references)),
    )
}

fn controller(references: &[Value]) -> Vec<String> {
    keys(
        &Handler::controller(sets(), Scope::Namespaced),
        Event::create(child(references)),
    )
}

#[test]
fn every_reference_is_a_candidate() {
    assert_eq!(
        owners(&[set("a"), controlling(set("b")), set("c")]),
        ["n/a", "n/b", "n/c"]
    );
    assert_eq!(owners(&[]), NONE);
}

#[test]
fn only_the_first_controller_is_the_controller() {
    assert_eq!(
        controller(&[set("a"), controlling(set("b")), controlling(set("c"))]),
        ["n/b"]
    );
    assert_eq!(controller(&[set("a")]), NONE);
    assert_eq!(
        controller(&[
            controlling(reference("v1", "Pod", "p")),
            controlling(set("b"))
        ]),
        NONE
    );
}

#[test]
fn group_and_kind_match_exactly() {
    for (api_version, kind) in [
        ("apps/v1", "replicaset"),
        ("Apps/v1", "ReplicaSet"),
        ("extensions/v1", "ReplicaSet"),
        ("v1", "ReplicaSet"),
    ] {
        assert_eq!(
            owners(&[reference(api_version, kind, "a")]),
            NONE,
            "{api_version} {kind}"
        );
    }
}

#[test]
fn a_version_that_is_not_served_and_any_uid_still_match() {
    let reference = json!({"apiVersion": "apps/v1beta9", "kind": "ReplicaSet", "name": "a"});
    assert_eq!(owners(&[reference, set("b")]), ["n/a", "n/b"]);
}

#[test]
fn an_api_version_with_no_group_is_of_the_core_group() {
    let handler = Handler::owners(GroupKind::new("", "Pod"), Scope::Namespaced);
    for api_version in ["v1", "", "/"] {
        assert_eq!(
            keys(
                &handler,
                Event::create(child(&[reference(api_version, "Pod", "p")]))
            ),
            ["n/p"]
        );
    }
}

#[test]
fn a_cluster_scoped_owner_has_one_key_for_every_namespace() {
    let handler = Handler::owners(sets(), Scope::Cluster);
    for namespace in ["a", "b", ""] {
        let child =
            meta(json!({"namespace": namespace, "name": "child", "ownerReferences": [set("top")]}));
        assert_eq!(keys(&handler, Event::create(child)), ["top"]);
    }
}

#[test]
fn create_delete_and_generic_events_use_the_one_object() {
    for event in [Event::create, Event::delete, Event::generic] {
        assert_eq!(
            keys(
                &Handler::owners(sets(), Scope::Namespaced),
                event(child(&[set("a")]))
            ),
            ["n/a"]
        );
    }
}

#[test]
fn an_update_wakes_old_and_new_owners_once_each() {
    let update = |old: &[Value], new: &[Value]| {
        keys(
            &Handler::owners(sets(), Scope::Namespaced),
            Event::update(child(old), child(new)),
        )
    };
    assert_eq!(update(&[set("a")], &[set("b")]), ["n/a", "n/b"]);
    assert_eq!(update(&[set("b")], &[]), ["n/b"]);
    assert_eq!(
        update(&[set("a"), set("b")], &[set("a"), set("b"), set("a")]),
        ["n/a", "n/b"]
    );
}

#[test]
fn a_malformed_reference_is_reported_and_hides_no_other() {
    let references = [
        set("a"),
        reference("apps/v1/x", "ReplicaSet", "b"),
        reference("a/b/c", "Pod", "p"),
        set(""),
        set("c"),
    ];
    let logs = logs_of(|| assert_eq!(owners(&references), ["n/a", "n/c"]));
    assert!(
        logs.contains("n/child: metadata.ownerReferences[1]: apiVersion \"apps/v1/x\""),
        "{logs}"
    );
    assert!(
        logs.contains("metadata.ownerReferences[3]: name is missing"),
        "{logs}"
    );
}

#[test]
fn a_reference_from_cluster_scope_to_a_namespaced_owner_is_reported() {
    let child = meta(json!({"name": "role", "ownerReferences": [set("a")]}));
    let logs = logs_of(|| {
        assert_eq!(
            keys(
                &Handler::owners(sets(), Scope::Namespaced),
                Event::create(child)
            ),
            NONE
        )
    });
    assert!(
        logs.contains("cannot refer to a namespaced owner"),
        "{logs}"
    );
}
