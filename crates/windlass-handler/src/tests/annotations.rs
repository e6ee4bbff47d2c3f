use serde_json::json;
use windlass_object::{Event, GroupKind, Key, Meta, Scope};

use super::{keys, logs_of, meta};
use crate::Handler;

fn annotated(kind: Option<&str>, value: Option<&str>) -> Meta {
    let pairs = [
        ("operator-sdk/primary-resource-type", kind),
        ("operator-sdk/primary-resource", value),
    ];
    let annotations =
        serde_json::Value::from_iter(pairs.into_iter().filter(|(_, value)| value.is_some()));
    meta(json!({"namespace": "n", "name": "child", "annotations": annotations}))
}

fn owned(value: &str) -> Meta {
    annotated(Some("ReplicaSet.apps"), Some(value))
}

fn handler() -> Handler<Meta> {
    Handler::annotated_owner(GroupKind::new("apps", "ReplicaSet"))
}

/// Checks the keys, and whether anything is reported.
fn check(object: Meta, expected: &[Key], is_reported: bool) {
    let logs = logs_of(|| assert_eq!(handler().keys(&Event::create(object)), expected));
    assert_eq!(
        logs.contains("n/child: annotation operator-sdk/primary-resource is"),
        is_reported,
        "{logs}"
    );
}

#[test]
fn a_name_alone_or_after_a_slash_is_cluster_scoped() {
    check(owned("name"), &[Key::cluster("name")], false);
    check(owned("/name"), &[Key::cluster("name")], false);
}

#[test]
fn the_namespace_comes_from_the_annotation() {
    check(owned("ns/name"), &[Key::namespaced("ns", "name")], false);
}

#[test]
fn extra_slashes_are_reported() {
    check(owned("a/b/c"), &[], true);
    check(owned("//c"), &[], true);
}

#[test]
fn an_empty_name_is_reported() {
    check(owned("ns/"), &[], true);
    check(owned("/"), &[], true);
}

#[test]
fn control_characters_are_reported() {
    check(owned("ns\0other/name"), &[], true);
}

#[test]
fn an_empty_blank_or_absent_value_names_nobody() {
    check(owned(""), &[], false);
    check(owned(" \t"), &[], false);
    check(annotated(Some("ReplicaSet.apps"), None), &[], false);
}

#[test]
fn values_are_not_trimmed() {
    check(
        owned(" ns/name "),
        &[Key::namespaced(" ns", "name ")],
        false,
    );
}

#[test]
fn any_other_type_is_ignored_silently() {
    for kind in [
        None,
        Some("ReplicaSet"),
        Some("replicaset.apps"),
        Some("ReplicaSet.apps."),
        Some(" ReplicaSet.apps"),
    ] {
        check(annotated(kind, Some("ns/name")), &[], false);
        check(annotated(kind, Some("a/b/c")), &[], false);
    }
}

#[test]
fn a_core_kind_is_read_with_and_without_its_dot() {
    let handler = Handler::annotated_owner(GroupKind::new("", "Pod"));
    for kind in ["Pod", "Pod."] {
        assert_eq!(
            keys(&handler, Event::delete(annotated(Some(kind), Some("ns/p")))),
            ["ns/p"]
        );
    }
}

#[test]
fn an_update_wakes_old_and_new_owners_once_each() {
    assert_eq!(
        keys(&handler(), Event::update(owned("n/a"), owned("n/b"))),
        ["n/a", "n/b"]
    );
    assert_eq!(
        keys(
            &handler(),
            Event::update(owned("n/b"), annotated(None, None))
        ),
        ["n/b"]
    );
    assert_eq!(
        keys(&handler(), Event::update(owned("a"), owned("/a"))),
        ["a"]
    );
    let mended = Event::update(owned("a/b/c"), owned("n/b"));
    assert!(logs_of(|| assert_eq!(keys(&handler(), mended), ["n/b"])).contains("a/b/c"));
}

#[test]
fn a_change_from_reference_to_annotations_wakes_the_owner_once() {
    let reference =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "a", "controller": true});
    let old = meta(json!({"namespace": "n", "name": "child", "ownerReferences": [reference]}));
    let handler = Handler::owned_by(GroupKind::new("apps", "ReplicaSet"), Scope::Namespaced);
    assert_eq!(keys(&handler, Event::update(old, owned("n/a"))), ["n/a"]);
}
