use std::error::Error as _;

use windlass_object::{Gvk, Scope};

use super::owner;
use crate::{Injector, OWNER_ANNOTATION, manifest};

const STREAM: &str = "{apiVersion: v1, kind: Secret, metadata: {name: a}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: b}}
";

fn scope_of(gvk: &Gvk) -> Result<Scope, &'static str> {
    match gvk.kind() {
        "Namespace" => Ok(Scope::Cluster),
        "Unknown" => Err("not served"),
        _ => Ok(Scope::Namespaced),
    }
}

#[test]
fn each_object_of_a_stream_is_linked_by_its_own_scope() {
    let injector = Injector::new(owner(Some("n")));
    let once = injector.inject_stream(STREAM.as_bytes(), scope_of).unwrap();
    let objects = manifest::parse(once.as_bytes()).unwrap();
    assert_eq!(objects[0]["metadata"]["ownerReferences"][0]["uid"], "uid-x");
    assert_eq!(
        objects[1]["metadata"]["annotations"][OWNER_ANNOTATION],
        "n/x"
    );
    assert_eq!(
        injector.inject_stream(once.as_bytes(), scope_of).unwrap(),
        once
    );
}

#[test]
fn an_unmappable_kind_fails_the_whole_stream() {
    let stream = format!("{STREAM}---\napiVersion: v1\nkind: Unknown\nmetadata: {{name: d}}\n");
    let error = Injector::new(owner(None))
        .inject_stream(stream.as_bytes(), scope_of)
        .unwrap_err();
    assert_eq!(error.to_string(), "cannot find the scope of Unknown.v1");
    assert_eq!(error.source().unwrap().to_string(), "not served");
}
