//! Arbitrary override paths and templates. `PROPTEST_CASES` widens the search.

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Map, Value};

use super::{Environment, functions, path, template};

#[rustfmt::skip]
const ARGUMENTS: &[&str] = &[
    r#""""#, r#""é.b""#, r#""$A""#, r#""${}""#, r#""(""#, r#""%5.1d%*s""#, "0", "1", "-1", "3", "9223372036854775807",
    "-9223372036854775808", "1.5", "true", "nil", ".", "$", "(list)", r#"(list 1 "a")"#, r#"(split "." "a.b")"#,
];

#[rustfmt::skip]
const PIECES: &[&str] = &[
    "{{", "}}", "{{-", "-}}", "{{/*", "*/}}", " ", "if ", "else", "end", "range ", "with ", "break", "define ",
    "template ", "$x", ":=", "|", "(", ")", ".", "\"a\"", "\"", "`", "'", "\\", "3", "é", "$A", "${", "}", "$",
];

fn environment() -> Environment {
    Environment::from_iter([("A".to_owned(), "{{ é".to_owned())])
}

fn call() -> impl Strategy<Value = String> {
    let mut names = Vec::from_iter(functions::all(&environment()).keys().cloned());
    names.extend(template::BUILT_IN.map(str::to_owned));
    names.sort();
    (
        select(names),
        prop::collection::vec(select(ARGUMENTS), 0..4),
    )
        .prop_map(|(name, arguments)| format!("{{{{ {name} {} }}}}", arguments.join(" ")))
}

fn leaves(value: &Value) -> Vec<&Value> {
    match value {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values().flat_map(leaves).collect(),
        _ => vec![value],
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn any_template_ends_in_a_value_or_a_cause(
        text in prop_oneof![call(), prop::collection::vec(select(PIECES), 0..10).prop_map(|it| it.concat())],
    ) {
        match template::expand(&text, &environment()) {
            Ok(value) => prop_assert!(text.contains("{{") || text.contains('$') || value == text),
            Err(cause) => prop_assert!(!cause.is_empty()),
        }
    }

    #[test]
    fn any_path_is_refused_or_sets_one_value(text in r"(a|é|\.|\\|\[|\]|\[1\]|-|9){0,8}") {
        let mut tree = Map::new();
        if path::insert(&mut tree, &text, "x".into()).is_ok() {
            let tree = Value::Object(tree);
            prop_assert_eq!(leaves(&tree), ["x"]);
        }
    }
}
