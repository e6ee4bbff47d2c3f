//! Where the operator's objects differ from Helm's, beyond chance and what the manual says.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::snapshot::Snapshot;

const DEFINITION: &str = "CustomResourceDefinition";
const HOOK: &str = "/metadata/annotations/helm.sh/hook";
const POLICY: &str = "/metadata/annotations/helm.sh/resource-policy";

/// An object's leaves, by path.
type Fields<'a> = BTreeMap<String, &'a Value>;
type Objects<'a> = BTreeMap<String, Fields<'a>>;

/// The differences after each step. The last step is the uninstall.
///
/// A value is random if two runs of Helm disagree on it. The operator's must then be there too, and
/// must change at the same steps, so that a password which Helm keeps is kept.
pub(super) fn differences(
    helm: &[Snapshot],
    helm_again: &[Snapshot],
    ours: &[Snapshot],
) -> Vec<Vec<String>> {
    let steps: Vec<_> = (0..helm.len())
        .map(|step| {
            let (first, again) = (&helm[step], &helm_again[step]);
            [first, again, &ours[step]].map(|run| flatten_all(run, first, again))
        })
        .collect();
    let at = |step: usize| {
        let [helm, again, ours] = &steps[step];
        let is_uninstall = step + 1 == steps.len();
        let mut lines = Vec::new();
        for name in keys(helm, ours) {
            let (expected, found) = match (helm.get(name), ours.get(name)) {
                (Some(expected), Some(found)) => (expected, found),
                // The operator removes the hooks that Helm leaves, and keeps definitions.
                (Some(hook), _) if is_uninstall && is_live_hook(name, hook) => continue,
                (None, _) if is_uninstall && name.starts_with(DEFINITION) => continue,
                (expected, _) => {
                    let who = expected.map_or("the operator", |_| "Helm");
                    lines.push(format!("{name}: only {who} has it"));
                    continue;
                }
            };
            for path in keys(expected, found) {
                let [expected, found] = [expected, found].map(|it| it.get(path).copied());
                let is_random = expected != field(again, name, path);
                if is_random && found.is_some() {
                    let before = step.checked_sub(1).map(|it| &steps[it]);
                    let was_kept = |run: usize| {
                        before.is_some_and(|it| {
                            field(&it[run], name, path) == field(&steps[step][run], name, path)
                        })
                    };
                    if was_kept(0) && was_kept(1) && !was_kept(2) {
                        lines.push(format!("{name} {path}: only Helm kept its random value"));
                    }
                } else if expected != found && !is_keep_mark(name, path, expected) {
                    let [expected, found] = [expected, found].map(show);
                    lines.push(format!(
                        "{name} {path}: Helm has {expected}, the operator {found}"
                    ));
                }
            }
        }
        lines
    };
    (0..steps.len()).map(at).collect()
}

fn is_live_hook(name: &str, fields: &Fields<'_>) -> bool {
    fields.contains_key(HOOK) && !name.starts_with("Hook run") && !name.starts_with("Namespace ")
}

/// The operator gives the keep policy to a definition that has none.
fn is_keep_mark(name: &str, path: &str, helms: Option<&Value>) -> bool {
    name.starts_with(DEFINITION) && path == POLICY && helms.is_none()
}

/// Names that Helm's two runs do not share are random, and are replaced by numbers.
fn flatten_all<'a>(run: &'a Snapshot, helm: &Snapshot, helm_again: &Snapshot) -> Objects<'a> {
    let is_random = |name: &String| !helm.contains_key(name) || !helm_again.contains_key(name);
    let random = helm.iter().filter(|(name, _)| is_random(name));
    let kinds: Vec<_> = random.map(|(_, object)| &object["kind"]).collect();
    let mut numbers = 1..;
    let objects = run.iter().map(|(name, object)| {
        let mut fields = Fields::new();
        flatten(object, String::new(), &mut fields);
        if is_random(name) && kinds.contains(&&object["kind"]) {
            let (kind, number) = (crate::text(&object["kind"]), numbers.next().unwrap_or(0));
            return (format!("{kind} with random name {number}"), fields);
        }
        (name.clone(), fields)
    });
    objects.collect()
}

fn flatten<'a>(value: &'a Value, path: String, leaves: &mut Fields<'a>) {
    match value {
        Value::Object(fields) if !fields.is_empty() => {
            for (key, value) in fields {
                flatten(value, format!("{path}/{key}"), leaves);
            }
        }
        Value::Array(items) if !items.is_empty() => {
            for (index, item) in items.iter().enumerate() {
                flatten(item, format!("{path}/{index}"), leaves);
            }
        }
        _ => drop(leaves.insert(path, value)),
    }
}

fn field<'a>(objects: &Objects<'a>, name: &str, path: &str) -> Option<&'a Value> {
    objects.get(name)?.get(path).copied()
}

fn keys<'a, T>(a: &'a BTreeMap<String, T>, b: &'a BTreeMap<String, T>) -> BTreeSet<&'a String> {
    a.keys().chain(b.keys()).collect()
}

fn show(value: Option<&Value>) -> String {
    value.map_or("nothing".into(), |it| format!("{:.200}", it.to_string()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Each run is a list of steps, and each step a map from names to objects.
    fn check(helm: Value, again: Value, ours: Value, expected: &[&str]) {
        let [helm, again, ours] =
            [helm, again, ours].map(|run| serde_json::from_value::<Vec<Snapshot>>(run).unwrap());
        assert_eq!(differences(&helm, &again, &ours).concat(), expected);
    }

    #[test]
    fn text_emptiness_and_objects_count() {
        let helm = json!([{"A": {"text": "a\n", "map": {}}, "B": {}}, {}]);
        let ours = json!([{"A": {"text": "a"}}, {"C": {}}]);
        let expected = [
            "A /map: Helm has {}, the operator nothing",
            r#"A /text: Helm has "a\n", the operator "a""#,
            "B: only Helm has it",
            "C: only the operator has it",
        ];
        check(helm.clone(), helm, ours, &expected);
    }

    #[test]
    fn a_random_value_must_be_there_and_be_kept_where_helm_keeps_it() {
        let run = |first: u8, second: u8| json!([{"A": {"key": first}}, {"A": {"key": second}}]);
        check(run(1, 1), run(2, 2), run(3, 3), &[]);
        check(run(1, 4), run(2, 5), run(3, 6), &[]);
        let changed = ["A /key: only Helm kept its random value"];
        check(run(1, 1), run(2, 2), run(3, 4), &changed);
        let run = |key: &str, value: u8| json!([{"A": {key: value}}]);
        let expected = [
            "A /key: Helm has 1, the operator nothing",
            "A /other: Helm has nothing, the operator 3",
        ];
        check(run("key", 1), run("key", 2), run("other", 3), &expected);
    }

    #[test]
    fn objects_with_random_names_are_still_compared() {
        let run =
            |name: &str, size: u8| json!([{name: {"kind": "Pod", "name": name, "size": size}}]);
        let expected = ["Pod with random name 1 /size: Helm has 1, the operator 2"];
        check(run("x", 1), run("y", 1), run("z", 2), &expected);
    }

    #[test]
    fn hooks_and_definitions_may_differ_only_after_the_uninstall() {
        let hook = json!({"metadata": {"annotations": {"helm.sh/hook": "pre-delete"}}});
        let helm = json!([{"Job a": hook}, {"Job a": hook, "Hook run number 1": hook}]);
        let definition = json!({"CustomResourceDefinition a": {}});
        let expected = [
            "CustomResourceDefinition a: only the operator has it",
            "Job a: only Helm has it",
            "Hook run number 1: only Helm has it",
        ];
        check(
            helm.clone(),
            helm,
            json!([definition, definition]),
            &expected,
        );
    }
}
