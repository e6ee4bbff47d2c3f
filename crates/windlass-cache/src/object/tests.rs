use std::{collections::BTreeMap, sync::Arc};

use proptest::{prelude::*, test_runner::RngSeed};
use serde::Deserialize;
use serde_json::{Value, json};
use windlass_object::Gvk;

use super::{Object, Packer, Strip};
use crate::Detail;

pub(crate) fn packer(detail: Detail, strip: Option<Strip>) -> Packer {
    Packer::new(Gvk::new("example.com", "v1", "Widget"), detail, strip)
}

pub(crate) fn pack(packer: &mut Packer, json: &str) -> Object {
    let (meta, json) = packer.split(&serde_json::from_str(json).unwrap()).unwrap();
    packer.pack(meta, &json, None)
}

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        cases: 128,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn widget(spec: Value) -> Value {
    json!({
        "apiVersion": "example.com/v1",
        "kind": "Widget",
        "metadata": {"namespace": "shop", "name": "a", "uid": "u", "resourceVersion": "1"},
        "spec": spec,
    })
}

fn stored(detail: Detail, strip: Option<Strip>, object: &Value) -> Object {
    pack(&mut packer(detail, strip), &object.to_string())
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<i64>().prop_map(Value::from),
        ".{0,20}".prop_map(Value::from),
        r#"[{}",:\\]{0,5}"#.prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 4, |inner| {
        let name = prop_oneof![".{0,5}", "metadata|managedFields|kind"];
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::btree_map(name, inner, 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn objects_come_back_whole_as_the_dictionary_changes(
        specs in prop::collection::vec(any_json(), 1..12),
        indented: bool,
    ) {
        let mut packer = packer(Detail::Body, None);
        let originals: Vec<_> = specs.into_iter().map(widget).collect();
        let text = |json: &Value| if indented { format!("{json:#}") } else { json.to_string() };
        let objects: Vec<_> = originals.iter().map(|json| pack(&mut packer, &text(json))).collect();
        for (object, original) in objects.iter().zip(&originals) {
            prop_assert_eq!(&object.decode::<Value>().unwrap(), original);
        }
    }
}

#[test]
fn each_detail_keeps_what_it_names() {
    let lean = widget(json!(1));
    let mut whole = lean.clone();
    whole["metadata"]["managedFields"] = json!([{"manager": "m"}]);
    let read = |detail| stored(detail, None, &whole).decode::<Value>();
    assert_eq!(read(Detail::ManagedFields).unwrap(), whole);
    assert_eq!(read(Detail::Body).unwrap(), lean);
    let error = read(Detail::Metadata).unwrap_err();
    assert!(format!("{error:#}").ends_with("only its metadata was fetched"));
    assert_eq!(stored(Detail::Metadata, None, &whole).body_bytes(), 0);
}

#[test]
fn a_list_item_is_given_its_kind() {
    let whole = widget(json!(1));
    let item = json!({"metadata": whole["metadata"], "spec": 1});
    let object = stored(Detail::Body, None, &item);
    assert_eq!(object.decode::<Value>().unwrap(), whole);
}

#[test]
fn the_digest_follows_only_what_is_outside_metadata_and_status() {
    let digest = |strip, json: &Value| stored(Detail::Body, strip, json).meta().content_digest();
    let first = widget(json!({"size": 1, "notes": "long"}));
    let mut second = first.clone();
    second["status"] = json!("busy");
    second["metadata"]["labels"] = json!({"a": "b"});
    assert_eq!(digest(None, &first), digest(None, &second));
    assert_ne!(digest(None, &first), digest(None, &widget(json!(2))));

    // A cached object must compare equal to the same object read live, whatever the hook does.
    let strip: Strip = Arc::new(|_, object| object["spec"]["notes"] = Value::Null);
    assert_eq!(digest(Some(strip), &first), digest(None, &first));
}

#[test]
fn a_hook_that_panics_or_renames_leaves_the_object_whole() {
    let original = widget(json!("long"));
    let after = |hook: fn(&Gvk, &mut Value)| -> Value {
        let object = stored(Detail::Body, Some(Arc::new(hook)), &original);
        object.decode().unwrap()
    };
    assert_eq!(after(|_, json| json["spec"] = json!(0)), widget(json!(0)));
    assert_eq!(after(|_, _| panic!("a bug")), original);
    assert_eq!(after(|_, json| *json = Value::Null), original);
    assert_eq!(
        after(|_, json| json["metadata"]["uid"] = json!("")),
        original
    );
    assert_eq!(
        after(|_, json| json["metadata"]["labels"] = json!(7)),
        original
    );
}

#[test]
fn deep_nesting_is_stored_and_fails_only_a_read_that_enters_it() {
    #[derive(Deserialize)]
    struct Shallow {
        kind: String,
    }
    let deep = ["[".repeat(100_000), "]".repeat(100_000)].concat();
    let json = widget(json!("@")).to_string().replace("\"@\"", &deep);
    for strip in [None, Some(Arc::new(|_: &Gvk, _: &mut Value| {}) as Strip)] {
        let object = pack(&mut packer(Detail::Body, strip), &json);
        assert_eq!(object.decode::<Shallow>().unwrap().kind, "Widget");
        let error = format!("{:#}", object.decode::<Value>().unwrap_err());
        assert!(error.contains("shop/a") && error.ends_with("recursion limit exceeded"));
    }
}

#[test]
fn a_secrets_values_stay_out_of_errors_and_debug_output() {
    #[derive(Debug, Deserialize)]
    struct Numbers {
        #[serde(rename = "data")]
        _data: BTreeMap<String, u32>,
    }
    let mut packer = Packer::new(Gvk::new("", "v1", "Secret"), Detail::Body, None);
    let metadata = json!({"name": "a", "annotations": {"last-applied": "hunter2"}});
    let json = json!({"metadata": metadata, "data": {"password": "hunter2"}});
    let secret = pack(&mut packer, &json.to_string());
    let error = secret.decode::<Numbers>().unwrap_err();
    let shown = format!("{error:#} {error:?} {secret:?} {:?}", secret.meta());
    assert!(shown.contains("data.password"), "{shown}");
    assert!(!shown.contains("hunter2"), "{shown}");
}
