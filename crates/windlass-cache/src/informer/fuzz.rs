//! Damaged watch lines. `PROPTEST_CASES` widens the search.

use proptest::{prelude::*, sample::select};
use serde_json::Value;

use super::watch::{Line, needs_a_list};
use crate::{
    Detail,
    object::tests::{packer, seeded},
};

const LINE: &str = concat!(
    r#"{"type":"MODIFIED","object":{"apiVersion":"example.com/v1","kind":"Widget","metadata":{"#,
    r#""name":"a","namespace":"n","uid":"u","resourceVersion":"1","generation":2,"labels":{"k":"v"},"#,
    r#""ownerReferences":[{"apiVersion":"v1","kind":"Pod","name":"p","uid":"o","controller":true}],"#,
    r#""finalizers":["f"],"managedFields":[{}]},"spec":{"text":"x\n","list":[1,null]},"status":{}}}"#,
);

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "", "\"", "\\", "\\\"", "\\u0000", "\\ud800", "é", ",", ":", "{", "}", "[", "]", "null", "-1", "1e999", " ",
    "\"\":0,", "\"metadata\":{},", "\"name\":null,", "\"spec\":1,",
];

#[test]
fn a_line_cut_anywhere_resumes_the_watch() {
    for end in 0..LINE.len() {
        let Err(cause) = Line::parse(&LINE[..end]) else {
            panic!("{} was read", &LINE[..end]);
        };
        assert!(!needs_a_list(&cause), "{}", &LINE[..end]);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: ProptestConfig::default().cases, ..seeded() })]

    #[test]
    fn a_damaged_line_is_refused_or_stored_as_it_came(
        kind in select(&["ADDED", "DELETED", "BOOKMARK", "ERROR", "MODIFIED"][..]),
        edits in prop::collection::vec((0..LINE.len(), 0..4_usize, select(PIECES)), 1..3),
    ) {
        let mut bytes = LINE.replace("MODIFIED", kind).into_bytes();
        for (at, length, piece) in edits {
            bytes.splice(at.min(bytes.len())..(at + length).min(bytes.len()), piece.bytes());
        }
        let (line, mut packer) = (String::from_utf8_lossy(&bytes), packer(Detail::Body, None));
        if let Ok(Line::Put(raw) | Line::Gone(raw) | Line::Bookmark(raw)) = Line::parse(&line)
            && let Ok((meta, json)) = packer.split(&raw)
        {
            let stored = packer.pack(meta, &json, None).decode::<Value>();
            if let Ok(sent) = serde_json::from_str::<Value>(&line) {
                prop_assert_eq!(&stored.unwrap()["spec"], &sent["object"]["spec"]);
            }
        }
    }
}
