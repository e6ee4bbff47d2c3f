//! Arbitrary text for the parsers. `PROPTEST_CASES` widens the search.

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::json;
use windlass_object::{GroupKind, Meta, Scope};

use super::owner;
use crate::{Injector, OWNER_ANNOTATION, OWNER_KIND_ANNOTATION, annotated_owner, manifest};

const STREAM: &str = "apiVersion: v1
kind: List
items:
- apiVersion: v1
  kind: ConfigMap
  metadata: &meta
    name: a
    annotations: {helm.sh/resource-policy: keep}
    ownerReferences: [{apiVersion: v1, kind: Pod, name: p, uid: u}]
  data:
    plain: some text
    block: |
      line
    copy: *meta
    list: [1, 2.5, \"x\"]
---
apiVersion: v1
kind: Secret
metadata:
  name: b
  labels:
    a: b
value: 1
";

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "", "\n", "\r\n", "\t", " ", "---\n", "...\n", "- ", ": ", "? ", "# ", "[", "]", "{", "}", ",", "'", "\"",
    "\\", "|", ">-", "&meta ", "*meta", "<<: ", "!!binary ", "!!str ", "!x ", "%YAML 1.1\n", "~", "null", "yes",
    "0x1F", "0o7", "1e999", ".nan", "-0", "1_0", "18446744073709551616", "2001-01-01", "é", "\u{feff}", "\u{85}",
    "\u{2028}", "\0", "List",
];

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_stream_is_refused_or_survives_writing_and_injection(
        edits in prop::collection::vec((0..STREAM.len(), 0..6_usize, select(PIECES)), 1..4),
    ) {
        let mut bytes = STREAM.as_bytes().to_vec();
        for (at, length, piece) in edits {
            bytes.splice(at.min(bytes.len())..(at + length).min(bytes.len()), piece.bytes());
        }
        let injected = Injector::new(owner(Some("n")))
            .inject_stream(&bytes, |_| Ok::<_, std::io::Error>(Scope::Namespaced));
        match manifest::parse(&bytes) {
            Err(_) => prop_assert!(injected.is_err()),
            Ok(objects) => {
                let written = manifest::write(&objects).unwrap();
                prop_assert_eq!(&manifest::parse(written.as_bytes()).unwrap(), &objects);
                if let Ok(injected) = injected {
                    prop_assert_eq!(manifest::parse(injected.as_bytes()).unwrap().len(), objects.len());
                }
            }
        }
    }

    #[test]
    fn an_owner_annotation_gives_only_the_key_that_it_spells(
        kind in "(Shop|\\.|example\\.com|é){0,3}",
        value in "[ab/ é\n\0.]{0,6}",
    ) {
        let annotations = json!({OWNER_KIND_ANNOTATION: kind, OWNER_ANNOTATION: value});
        let meta: Meta = serde_json::from_value(json!({"name": "c", "annotations": annotations})).unwrap();
        if let Ok(Some(key)) = annotated_owner(&meta, &GroupKind::new("", "Shop")) {
            prop_assert!(["Shop", "Shop."].contains(&&*kind));
            prop_assert!(!key.name().is_empty() && !key.name().contains('/'));
            prop_assert_eq!(key.to_string(), value.strip_prefix('/').unwrap_or(&value));
        }
    }
}
