use serde_json::{Value, json};
use windlass_object::{Gvk, Key, Meta, Scope};

use super::owner;
use crate::{
    Dependent, Injector, KEEP_ANNOTATION, Link, OWNER_ANNOTATION, OWNER_KIND_ANNOTATION, Owner,
    Relation, is_kept,
};

fn dependent(scope: Scope, mut metadata: Value) -> Dependent {
    metadata["name"] = "child".into();
    Dependent::new(
        json!({"apiVersion": "v1", "kind": "Thing", "metadata": metadata}),
        scope,
    )
    .unwrap()
}

fn inject(injector: &Injector, scope: Scope, metadata: Value) -> (Link, Value) {
    let mut dependent = dependent(scope, metadata);
    let link = injector.inject(&mut dependent).unwrap();
    (link, dependent.value()["metadata"].clone())
}

fn in_a() -> Injector {
    Injector::new(owner(Some("a")))
}

fn meta(metadata: Value) -> Meta {
    serde_json::from_value(metadata).unwrap()
}

/// Checks what is written without the keep policy, and that with it only annotations are.
fn check(owner_namespace: Option<&str>, scope: Scope, namespace: Option<&str>, expected: Link) {
    let injector = Injector::new(owner(owner_namespace));
    let plain = json!({"namespace": namespace});
    let kept = json!({"namespace": namespace, "annotations": {KEEP_ANNOTATION: "keep"}});
    for (metadata, expected) in [(plain, expected), (kept, Link::Annotations)] {
        let (link, written) = inject(&injector, scope, metadata);
        assert_eq!(link, expected);
        assert_eq!(
            written.get("ownerReferences").is_some(),
            link == Link::Reference
        );
        assert_eq!(
            written["annotations"].get(OWNER_ANNOTATION).is_some(),
            link == Link::Annotations
        );
        assert_eq!(
            injector.owner().relation(&meta(written)),
            Relation::Owned(link)
        );
    }
}

#[test]
fn a_cluster_scoped_owner_is_referred_to_by_anything() {
    check(None, Scope::Cluster, None, Link::Reference);
    check(None, Scope::Namespaced, Some("b"), Link::Reference);
    check(None, Scope::Namespaced, None, Link::Reference);
}

#[test]
fn a_cluster_scoped_dependent_of_a_namespaced_owner_is_annotated() {
    check(Some("a"), Scope::Cluster, None, Link::Annotations);
    check(Some("a"), Scope::Cluster, Some("a"), Link::Annotations);
}

#[test]
fn a_dependent_in_the_owners_namespace_refers_to_it() {
    check(Some("a"), Scope::Namespaced, Some("a"), Link::Reference);
}

#[test]
fn a_dependent_in_another_namespace_is_annotated() {
    check(Some("a"), Scope::Namespaced, Some("b"), Link::Annotations);
}

#[test]
fn an_empty_namespace_is_defaulted_before_the_link_is_chosen() {
    check(Some("a"), Scope::Namespaced, None, Link::Reference);
    check(Some("a"), Scope::Namespaced, Some(""), Link::Reference);
    assert_eq!(
        inject(&in_a(), Scope::Namespaced, json!({})).1["namespace"],
        "a"
    );

    let (link, written) = inject(&in_a().default_namespace("b"), Scope::Namespaced, json!({}));
    assert_eq!(
        (link, &written["namespace"]),
        (Link::Annotations, &json!("b"))
    );
}

#[test]
fn a_cluster_scoped_dependent_loses_its_namespace() {
    assert_eq!(
        inject(&in_a(), Scope::Cluster, json!({"namespace": "a"}))
            .1
            .get("namespace"),
        None
    );
}

#[test]
fn the_reference_is_a_blocking_controller() {
    let expected = json!([{
        "apiVersion": "example.com/v1", "kind": "Shop", "name": "x", "uid": "uid-x",
        "controller": true, "blockOwnerDeletion": true,
    }]);
    assert_eq!(
        inject(&in_a(), Scope::Namespaced, json!({})).1["ownerReferences"],
        expected
    );
}

#[test]
fn annotations_have_one_spelling_and_replace_only_their_own_keys() {
    for (group, kind, namespace, kind_text, key_text) in [
        (
            "apps",
            "ReplicaSet",
            Some("ns"),
            "ReplicaSet.apps",
            "ns/name",
        ),
        ("apps", "ReplicaSet", None, "ReplicaSet.apps", "/name"),
        ("", "Pod", Some("ns"), "Pod", "ns/name"),
    ] {
        let owner = Owner::new(
            Gvk::new(group, "v1", kind),
            Key::new(namespace, "name"),
            "uid",
        )
        .unwrap();
        let before = json!({"annotations": {"note": "mine", OWNER_ANNOTATION: "old", OWNER_KIND_ANNOTATION: "Old"}});
        let (_, written) = inject(
            &Injector::new(owner).annotations_only(),
            Scope::Namespaced,
            before,
        );
        let expected =
            json!({"note": "mine", OWNER_ANNOTATION: key_text, OWNER_KIND_ANNOTATION: kind_text});
        assert_eq!(written["annotations"], expected);
    }
}

#[test]
fn an_owner_needs_a_version_kind_name_and_uid() {
    for (version, kind, name, uid, field) in [
        ("", "Pod", "x", "u", "version"),
        ("v1", "", "x", "u", "kind"),
        ("v1", "Pod", "", "u", "metadata.name"),
        ("v1", "Pod", "x", "", "metadata.uid"),
    ] {
        let error = Owner::new(Gvk::new("", version, kind), Key::cluster(name), uid).unwrap_err();
        assert!(error.to_string().contains(field), "{error}");
    }
}

#[test]
fn other_references_stay_and_an_earlier_one_is_replaced_in_place() {
    let other = json!({"apiVersion": "v1", "kind": "Pod", "name": "x", "uid": "uid-pod"});
    let earlier = json!({"apiVersion": "example.com/v1beta1", "kind": "Shop", "name": "x", "uid": "gone", "controller": true});
    let (_, written) = inject(
        &in_a(),
        Scope::Namespaced,
        json!({"ownerReferences": [earlier, other]}),
    );
    assert_eq!(
        written["ownerReferences"],
        json!([in_a().owner().reference(), other])
    );
}

#[test]
fn another_controller_is_an_error_that_changes_nothing() {
    let other = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "u", "controller": true});
    let before = dependent(Scope::Namespaced, json!({"ownerReferences": [other]}));
    let mut after = before.clone();
    let error = in_a()
        .label("app", "shop")
        .unwrap()
        .inject(&mut after)
        .unwrap_err();
    assert!(error.is_already_controlled());
    assert!(
        error.to_string().contains("Thing child") && error.to_string().contains("Deployment web"),
        "{error}"
    );
    assert_eq!(after, before);
}

#[test]
fn a_kept_object_loses_only_the_reference_to_its_owner() {
    let other = json!({"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "uid-pod"});
    let before = json!({"annotations": {KEEP_ANNOTATION: "keep"}, "ownerReferences": [in_a().owner().reference(), other]});
    assert_eq!(
        inject(&in_a(), Scope::Namespaced, before).1["ownerReferences"],
        json!([other])
    );
}

#[test]
fn keep_is_read_loosely_and_written_exactly() {
    for (policy, kept) in [
        ("keep", true),
        (" Keep\n", true),
        ("KEEP", true),
        ("kept", false),
        ("", false),
    ] {
        let metadata = json!({"annotations": {KEEP_ANNOTATION: policy}});
        assert_eq!(is_kept(&meta(metadata.clone())), kept, "{policy:?}");
        let (link, written) = inject(&in_a(), Scope::Namespaced, metadata);
        assert_eq!(link == Link::Annotations, kept, "{policy:?}");
        assert_eq!(
            written["annotations"][KEEP_ANNOTATION],
            if kept { "keep" } else { policy }
        );
    }
}

#[test]
fn labels_win_a_clash_and_reach_only_the_top_level() {
    let spec = json!({"selector": {"matchLabels": {"app": "own"}}, "template": {"metadata": {"labels": {"app": "own"}}}});
    let metadata = json!({"name": "web", "labels": {"app": "own", "tier": "front"}});
    let manifest =
        json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec});
    let mut dependent = Dependent::new(manifest, Scope::Namespaced).unwrap();
    in_a()
        .label("app", "shop")
        .unwrap()
        .inject(&mut dependent)
        .unwrap();
    assert_eq!(
        dependent.value()["metadata"]["labels"],
        json!({"app": "shop", "tier": "front"})
    );
    assert_eq!(dependent.value()["spec"], spec);
}

#[test]
fn a_label_that_the_server_would_refuse_is_an_error() {
    assert!(
        in_a()
            .label("a b", "c")
            .unwrap_err()
            .to_string()
            .contains("\"a b\"")
    );
    assert!(in_a().label("a", &"c".repeat(64)).is_err());
}

#[test]
fn null_metadata_fields_count_as_absent() {
    let metadata = json!({"labels": null, "annotations": null, "ownerReferences": null});
    let (_, written) = inject(
        &in_a().label("app", "shop").unwrap(),
        Scope::Cluster,
        metadata,
    );
    assert_eq!(written["labels"], json!({"app": "shop"}));
    assert_eq!(written["annotations"][OWNER_ANNOTATION], "a/x");
}

#[test]
fn broken_metadata_is_named() {
    for (metadata, expected) in [
        (json!(null), "Secret: metadata.name is missing"),
        (json!("text"), "Secret: metadata must be a mapping"),
        (json!({"name": 7}), "Secret: metadata.name must be a string"),
        (
            json!({"name": "s", "labels": []}),
            "Secret \"s\": metadata.labels must be a mapping",
        ),
        (
            json!({"name": "s", "annotations": {"on": true}}),
            "Secret \"s\": metadata.annotations[on] must be a string",
        ),
        (
            json!({"name": "s", "ownerReferences": [1]}),
            "Secret \"s\": metadata.ownerReferences must be a list of mappings",
        ),
    ] {
        let manifest = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata});
        assert_eq!(
            Dependent::new(manifest, Scope::Namespaced)
                .unwrap_err()
                .to_string(),
            expected
        );
    }
}

#[test]
fn an_object_of_someone_else_is_foreign() {
    let relation = |metadata| in_a().owner().relation(&meta(metadata));
    let annotations = |key, kind| json!({OWNER_ANNOTATION: key, OWNER_KIND_ANNOTATION: kind});
    let reference = |controller| json!([{"kind": "Shop", "name": "x", "uid": "earlier", "controller": controller}]);
    let foreign = |who: &str| Relation::Foreign(who.to_owned());

    assert_eq!(relation(json!({})), Relation::Unowned);
    assert_eq!(
        relation(json!({"ownerReferences": reference(false)})),
        Relation::Unowned
    );
    assert_eq!(
        relation(json!({"annotations": annotations("b/x", "Shop.example.com")})),
        foreign("Shop.example.com b/x")
    );
    assert_eq!(
        relation(json!({"annotations": annotations("a/x", "Pod")})),
        foreign("Pod a/x")
    );
    let both = json!({"ownerReferences": reference(true), "annotations": annotations("a/x", "Shop.example.com")});
    assert_eq!(relation(both), foreign("Shop x (UID earlier)"));
}
