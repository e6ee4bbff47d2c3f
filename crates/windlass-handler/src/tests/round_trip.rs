use std::convert::Infallible;

use proptest::{option, prelude::*};
use serde_json::json;
use windlass_object::{Event, Gvk, Key, Scope};
use windlass_ownership::{Injector, KEEP_ANNOTATION, Link, Owner, Relation, manifest};

use super::meta;
use crate::Handler;

fn any_owner() -> impl Strategy<Value = Owner> {
    let name = "[a-z0-9]([a-zA-Z0-9.:@ -]{0,12}[a-z0-9])?|yes|null|1e3|0644";
    (
        "|[a-z]{1,6}(\\.[a-z]{1,4}){0,2}",
        "v[12]",
        "[A-Z][a-zA-Z0-9]{0,8}",
        option::of("a|b|010"),
        name,
    )
        .prop_map(|(group, version, kind, namespace, name)| {
            Owner::new(
                Gvk::new(&group, &version, &kind),
                Key::new(namespace.as_deref(), &name),
                "uid",
            )
            .unwrap()
        })
}

fn scope(is_namespaced: bool) -> Scope {
    if is_namespaced {
        Scope::Namespaced
    } else {
        Scope::Cluster
    }
}

proptest! {
    #[test]
    fn whatever_ownership_writes_the_matching_handler_reads_back(
        owner in any_owner(),
        is_namespaced: bool,
        namespace in option::of("|a|b|010"),
        default_namespace in "a|b",
        policy in option::of("keep| KEEP |delete"),
        other_owners in 0..3_usize,
    ) {
        let other = json!({"apiVersion": "other.example/v1", "kind": "other", "name": "o", "uid": "other"});
        let metadata = json!({
            "name": "child",
            "namespace": namespace,
            "annotations": {KEEP_ANNOTATION: policy},
            "ownerReferences": vec![other; other_owners],
        });
        let stream = json!({"apiVersion": "v1", "kind": "Thing", "metadata": metadata}).to_string();
        let injector = Injector::new(owner.clone()).default_namespace(default_namespace);
        let stream = injector.inject_stream(stream.as_bytes(), |_| Ok::<_, Infallible>(scope(is_namespaced)))?;
        let child = meta(manifest::parse(stream.as_bytes())?[0]["metadata"].take());

        let (kind, owner_scope) = (owner.gvk().group_kind(), scope(owner.key().namespace().is_some()));
        let by_reference = Handler::controller(kind.clone(), owner_scope);
        let by_annotations = Handler::annotated_owner(kind.clone());
        let (matching, other) = match owner.relation(&child) {
            Relation::Owned(Link::Reference) => (by_reference, by_annotations),
            Relation::Owned(Link::Annotations) => (by_annotations, by_reference),
            relation => panic!("{relation:?} after injecting into {stream}"),
        };
        let event = Event::create(child);
        prop_assert_eq!(matching.keys(&event), [owner.key().clone()]);
        prop_assert_eq!(other.keys(&event), []);
        prop_assert_eq!(Handler::owned_by(kind.clone(), owner_scope).keys(&event), [owner.key().clone()]);
    }
}
