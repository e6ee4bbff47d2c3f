use proptest::prelude::*;
use serde_json::{Value, json};

use crate::{self as manifest, yaml};

const STREAM: &str = "# a comment
---
---
apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: Secret
  metadata: {name: a}
- apiVersion: v1
  kind: NamespaceList
  items:
  - metadata: {name: b}
--- # another
{}
---
apiVersion: v1
kind: List
items:
---
apiVersion: example.com/v1
kind: AllowList
metadata:
  name: c
  annotations:
    note: |
      one
      two
";

#[test]
fn empty_documents_are_dropped_and_lists_flattened() {
    let objects = manifest::parse(STREAM.as_bytes()).unwrap();
    let described: Vec<_> = objects.iter().map(manifest::describe).collect();
    assert_eq!(
        described,
        [r#"Secret "a""#, r#"Namespace "b""#, r#"AllowList "c""#]
    );
    assert!(manifest::parse(b"").unwrap().is_empty());
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let utf16 = format!("\u{feff}{STREAM}")
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let variants = [
        format!("\u{feff}{STREAM}").into_bytes(),
        STREAM.replace('\n', "\r\n").into_bytes(),
        format!("{STREAM}...\n\n").into_bytes(),
        utf16,
    ];
    for variant in variants {
        assert_eq!(
            manifest::parse(&variant).unwrap(),
            manifest::parse(STREAM.as_bytes()).unwrap()
        );
    }
}

#[test]
fn a_document_that_is_no_object_is_named() {
    for (text, expected) in [
        (
            "kind: Pod\nmetadata: {name: p}",
            "Pod \"p\" (number 4 in the stream): apiVersion is missing",
        ),
        ("apiVersion: v1", "kind is missing"),
        ("apiVersion: 1\nkind: Pod", "apiVersion must be a string"),
        ("apiVersion: a/b/c\nkind: Pod", "\"a/b/c\""),
        (
            "apiVersion: apps/\nkind: Pod",
            "the version in apiVersion is missing",
        ),
        ("just text", "must be a mapping"),
        (
            "apiVersion: v1\nkind: List\nitems: 3",
            "items must be a list",
        ),
    ] {
        let error = manifest::parse(format!("{STREAM}---\n{text}").as_bytes()).unwrap_err();
        assert!(error.to_string().contains(expected), "{error}");
    }
}

#[test]
fn scalars_are_read_as_kubernetes_reads_them() {
    let text = b"mode: 0644\nset: yes\nkey: 1\nkey: 2\nquoted: '0644'\nbig: 1e+06\nhalf: 0.5\n80: web\nday: 2026-01-02\n<<: {merged: ~}";
    let expected = json!({
        "mode": 420, "set": true, "key": 2, "quoted": "0644", "big": 1_000_000, "half": 0.5,
        "80": "web", "day": "2026-01-02", "merged": null,
    });
    assert_eq!(yaml::documents(text).unwrap(), [expected]);
}

#[test]
fn a_typed_document_keeps_spellings_and_names_the_field_at_fault() {
    #[derive(Debug, serde::Deserialize)]
    struct Chart {
        version: String,
    }
    assert_eq!(
        yaml::document::<Chart>(b"version: 1.10").unwrap().version,
        "1.10"
    );
    let error = yaml::document::<Vec<Chart>>(b"- version: []")
        .unwrap_err()
        .to_string();
    assert!(error.starts_with("[0].version: "), "{error}");
}

#[test]
fn an_error_gives_the_line_but_not_the_text() {
    for text in [
        "a: hunter2\nlist: [\n",
        "a: *hunter2",
        "a: !!int hunter2",
        "a: !!binary hunter2",
        "<<: hunter2",
    ] {
        let error = yaml::documents(text.as_bytes()).unwrap_err().to_string();
        assert!(
            error.contains("line") && !error.contains("hunter2"),
            "{error}"
        );
    }
}

#[test]
fn input_past_the_limits_is_refused() {
    assert!(yaml::documents("- ".repeat(115).as_bytes()).is_ok());
    assert!(yaml::documents("- ".repeat(100_000).as_bytes()).is_err());
    let laughs = (1..40).map(|it| format!("- &a{it} [*a{0}, *a{0}]\n", it - 1));
    let laughs = format!("- &a0 {}\n{}", "ha".repeat(999), String::from_iter(laughs));
    assert!(yaml::documents(laughs.as_bytes()).is_err());
    assert!(yaml::documents(b"&a [*a]").is_err());
    assert!(yaml::documents("[".repeat(100_000).as_bytes()).is_err());
    assert!(
        yaml::documents(&vec![0; (64 << 20) + 1])
            .unwrap_err()
            .to_string()
            .contains("limit")
    );
}

#[test]
fn the_last_newline_of_every_document_stays() {
    let texts = yaml::documents(b"a: |\n  one\n---\na: |\n  two").unwrap();
    assert_eq!(texts, [json!({"a": "one\n"}), json!({"a": "two\n"})]);
}

#[test]
fn the_items_of_a_list_share_anchors() {
    let text = "apiVersion: v1\nkind: ConfigMapList\nitems:\n- data: &both {a: b}\n- data: *both";
    let objects = manifest::parse(text.as_bytes()).unwrap();
    assert_eq!(objects[1]["data"], json!({"a": "b"}));
}

#[test]
fn any_number_of_comments_may_follow_a_key() {
    let text = format!("name:\n{}word: a\n", "# example\n".repeat(1000));
    let expected = json!({"name": null, "word": "a"});
    assert_eq!(yaml::document::<Value>(text.as_bytes()).unwrap(), expected);
    assert_eq!(yaml::documents(text.as_bytes()).unwrap(), [expected]);
}

#[test]
fn json_objects_may_follow_each_other() {
    let values = yaml::documents(b"{\n\t\"a\": 1.0\n}{\"a\":\"\\/\"}").unwrap();
    assert_eq!(values, [json!({"a": 1}), json!({"a": "/"})]);
}

#[test]
fn what_only_go_yaml_allows_is_read_by_both_readers() {
    let text = "a: 'x'# note\nb: [cat, -]\nc:\n|\n  text\n---# the end\n";
    let expected = json!({"a": "x", "b": ["cat", "-"], "c": "text\n"});
    assert_eq!(yaml::document::<Value>(text.as_bytes()).unwrap(), expected);
    let joined = format!("{text}\u{feff}{text}");
    assert_eq!(
        yaml::documents(joined.as_bytes()).unwrap(),
        [expected.clone(), expected]
    );
    let error = yaml::documents(format!("{text}d: [").as_bytes()).unwrap_err();
    assert!(error.to_string().starts_with("line 7,"), "{error}");
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = || {
        prop_oneof![
            "[ -~]{0,8}",
            "[a #:\n\t\r\u{85}\u{2028}é-]{0,8}",
            "[0-9_.eExXoObB:+-]{1,6}",
            "y|No|on|null|~|<<|=|---|\\.\\.\\.|\\.inf|2026-01-02",
            "(word ){30,40}",
        ]
    };
    let leaf = prop_oneof![
        1 => Just(Value::Null),
        1 => any::<bool>().prop_map(Value::from),
        1 => any::<i64>().prop_map(Value::from),
        6 => text().prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 24, 4, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..4).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn what_is_written_reads_back_the_same(specs in prop::collection::vec(any_json(), 0..3)) {
        let objects: Vec<_> = specs.into_iter().map(|spec| json!({"apiVersion": "v1", "kind": "Thing", "spec": spec})).collect();
        let stream = manifest::write(&objects).unwrap();
        prop_assert_eq!(manifest::parse(stream.as_bytes()).unwrap(), objects, "{}", stream);
    }
}

#[test]
fn a_single_document_may_be_followed_only_by_empty_ones() {
    let read = |text: &str| {
        yaml::document::<Option<u8>>(text.as_bytes()).map_err(|error| error.to_string())
    };
    assert_eq!(read("---\n1\n---\n# the end\n---\n"), Ok(Some(1)));
    for text in ["1\n---\n2\n", "null\n---\n2\n"] {
        assert_eq!(
            read(text).unwrap_err(),
            "expected one YAML document, but there is another at line 3"
        );
    }
}
