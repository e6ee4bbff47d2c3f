//! A watch's `overrideValues`: strings that win over each custom resource's `spec`.

mod functions;
#[cfg(test)]
mod fuzz;
mod path;
mod template;

use std::{collections::BTreeMap, fmt};

use serde_json::{Map, Value};
use windlass_helm::merge;

pub(crate) use self::template::Environment;

#[derive(Clone, Default)]
pub(crate) struct Overrides {
    by_path: BTreeMap<String, String>,
    tree: Map<String, Value>,
}

#[derive(Debug, thiserror::Error)]
#[error("{path:?}: {cause}")]
pub(crate) struct Error {
    path: String,
    cause: String,
}

impl Overrides {
    /// Expands each value once. The result is one string, or a list if it was written as `{a,b}`.
    pub(crate) fn expand(
        written: BTreeMap<String, String>,
        environment: &Environment,
    ) -> Result<Self, Error> {
        let mut overrides = Self::default();
        for (path, text) in written {
            let fail = |cause| Error {
                path: path.clone(),
                cause,
            };
            let expanded = template::expand(&text, environment).map_err(fail)?;
            let is_list = text.starts_with('{') && !text.starts_with("{{");
            let list = is_list.then(|| items(&expanded)).flatten();
            let value = list.unwrap_or_else(|| expanded.as_str().into());
            path::insert(&mut overrides.tree, &path, value).map_err(fail)?;
            overrides.by_path.insert(path, expanded);
        }
        Ok(overrides)
    }

    /// Merges the overrides into `values`. Maps merge; anything else, a list too, is replaced.
    pub(crate) fn apply(&self, values: &mut Map<String, Value>) {
        merge(values, &self.tree);
    }

    /// Each path with its expanded value.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &str)> {
        self.by_path
            .iter()
            .map(|(path, value)| (path.as_str(), value.as_str()))
    }
}

/// The strings between the braces. A backslash keeps the next character, such as a comma.
fn items(list: &str) -> Option<Value> {
    let inner = list.strip_prefix('{')?.strip_suffix('}')?;
    let mut items = Vec::from_iter((!inner.is_empty()).then(String::new));
    let mut characters = inner.chars();
    while let Some(character) = characters.next() {
        match character {
            ',' => items.push(String::new()),
            '\\' => items.last_mut()?.extend(characters.next()),
            _ => items.last_mut()?.push(character),
        }
    }
    Some(items.into())
}

/// Values often come from Secrets, so only the paths are shown.
impl fmt::Debug for Overrides {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_set().entries(self.by_path.keys()).finish()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn applied(written: &[(&str, &str)], mut spec: Value) -> Result<Value, String> {
        let written = written
            .iter()
            .map(|(path, text)| (path.to_string(), text.to_string()));
        let environment = Environment::from_iter([(
            "HOSTILE".into(),
            r"a,admin=true\,{{ fail }}$HOSTILE".into(),
        )]);
        let overrides = Overrides::expand(written.collect(), &environment)
            .map_err(|error| error.to_string())?;
        overrides.apply(spec.as_object_mut().unwrap());
        Ok(spec)
    }

    #[test]
    fn maps_merge_and_everything_else_is_replaced() {
        let spec = json!({"image": {"tag": 1, "name": "web"}, "hosts": ["a", "b"], "tls": false});
        let written = [
            ("image.tag", "2"),
            ("hosts[0]", "c"),
            ("tls.secret", "true"),
        ];
        let expected = json!({"image": {"tag": "2", "name": "web"}, "hosts": ["c"], "tls": {"secret": "true"}});
        assert_eq!(applied(&written, spec), Ok(expected));
    }

    #[test]
    fn a_value_from_the_environment_stays_one_string() {
        let expected = json!({"note": r"a,admin=true\,{{ fail }}$HOSTILE"});
        assert_eq!(applied(&[("note", "$HOSTILE")], json!({})), Ok(expected));
    }

    #[test]
    fn braces_make_a_list_unless_a_template_gave_them() {
        for (written, expected) in [
            (r"{a,b\,c,1}", json!(["a", "b,c", "1"])),
            (r#"{a,{{ "b" | upper }}}"#, json!(["a", "B"])),
            ("{}", json!([])),
            ("{a}b", json!("{a}b")),
            (r#"{{ "{a,b}" }}"#, json!("{a,b}")),
        ] {
            assert_eq!(
                applied(&[("a", written)], json!({})),
                Ok(json!({"a": expected}))
            );
        }
    }

    #[test]
    fn paths_have_escapes_and_indexes() {
        let written = [
            (r"labels.example\.com/team", "a"),
            ("env[1].name", "b"),
            ("env[1].value", "c"),
            ("grid[0][1]", "d"),
        ];
        let expected = json!({
            "labels": {"example.com/team": "a"},
            "env": [null, {"name": "b", "value": "c"}],
            "grid": [[null, "d"]],
        });
        assert_eq!(applied(&written, json!({})), Ok(expected));
    }

    #[test]
    fn a_bad_path_is_named_with_its_cause() {
        let deep = "a.".repeat(40) + "a";
        for (path, cause) in [
            ("", "empty key"),
            ("a..b", "empty key"),
            ("[0]", "empty key"),
            ("a[x]", "list index"),
            ("a[-1]", "list index"),
            ("a[70000]", "list index"),
            ("a[0", "list index"),
            ("a[0]b", "after a list index"),
            (&deep, "levels"),
        ] {
            let error = applied(&[(path, "x")], json!({})).unwrap_err();
            assert!(
                error.starts_with(&format!("{path:?}")) && error.contains(cause),
                "{error}"
            );
        }
        let error = applied(&[("a", "x"), ("a.b", "y")], json!({})).unwrap_err();
        assert!(error.contains("conflicts"), "{error}");
    }
}
