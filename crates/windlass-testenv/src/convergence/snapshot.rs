//! A state without what rightly differs from run to run.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Rewrite;
use super::state::{State, describe, uid};
use crate::rest::text;

/// Versions, what the API server allocates, and Windlass's digests, which cover the run's namespace.
const ALWAYS_MASKED: [&str; 9] = [
    "/metadata/labels/windlass.dev~1digest",
    "/metadata/labels/windlass.dev~1identity",
    "/metadata/resourceVersion",
    "/metadata/generation",
    "/metadata/managedFields",
    "/spec/clusterIP",
    "/spec/clusterIPs",
    "/spec/healthCheckNodePort",
    "/spec/ports/*/nodePort",
];

/// The values of each object, by JSON pointer.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Snapshot(BTreeMap<String, Fields>);

type Fields = BTreeMap<String, String>;

impl Snapshot {
    pub(super) fn of(state: &State, rewrites: &[Rewrite]) -> Self {
        let aliases = Aliases::of(state);
        let mut objects = Vec::new();
        for object in state.objects() {
            let mut object = object.clone();
            let generation = object["metadata"]["generation"].as_i64();
            rewrites.iter().for_each(|rewrite| {
                if !object.is_null() {
                    rewrite(&mut object);
                }
            });
            if object.is_null() {
                continue;
            }
            ALWAYS_MASKED
                .iter()
                .for_each(|pointer| remove(&mut object, pointer));
            hide_secret_data(&mut object, &aliases);
            let mut fields = Fields::new();
            aliases.flatten(&object, "", generation, &mut fields);
            objects.push((aliases.apply(&describe(&object)), fields));
        }
        // Generated names are alike by now, so such objects pair up by content.
        objects.sort();
        let mut counts = BTreeMap::new();
        let numbered = objects.into_iter().map(|(name, fields)| {
            match counts
                .entry(name.clone())
                .and_modify(|count| *count += 1)
                .or_insert(1)
            {
                1 => (name, fields),
                count => (format!("{name} (number {count})"), fields),
            }
        });
        Self(numbered.collect())
    }

    pub(super) fn names(&self) -> Vec<&str> {
        self.0.keys().map(String::as_str).collect()
    }

    /// One line for each way in which `self` falls short of `expected`.
    pub(super) fn differences(&self, expected: &Self) -> Vec<String> {
        let mut lines = Vec::new();
        for name in keys(&self.0, &expected.0) {
            match (self.0.get(name), expected.0.get(name)) {
                (Some(found), Some(expected)) => {
                    let show = |value: Option<&String>| value.map_or("nothing", |it| it).to_owned();
                    for field in keys(found, expected) {
                        let [found, expected] = [found, expected].map(|it| show(it.get(field)));
                        if found != expected {
                            lines.push(format!("{name} {field}: {found}, in place of {expected}"));
                        }
                    }
                }
                (Some(found), None) if found.contains_key("/metadata/deletionTimestamp") => {
                    lines.push(format!("{name} is stuck terminating"));
                }
                (Some(_), None) => lines.push(format!("{name} is extra")),
                (None, _) => lines.push(format!("{name} is missing")),
            }
        }
        lines
    }
}

fn keys<'a, T>(
    left: &'a BTreeMap<String, T>,
    right: &'a BTreeMap<String, T>,
) -> BTreeSet<&'a String> {
    left.keys().chain(right.keys()).collect()
}

/// Texts that are particular to a run, and what stands for each wherever it occurs. A UID becomes
/// its object's name, so that a reference to the wrong object still shows.
struct Aliases(Vec<(String, String)>);

impl Aliases {
    fn of(state: &State) -> Self {
        let uids = state
            .objects()
            .map(|it| (uid(it).to_owned(), format!("<uid of {}>", describe(it))));
        let generated = state.objects().filter_map(|object| {
            let prefix = object["metadata"]["generateName"].as_str()?;
            let name = text(&object["metadata"]["name"]);
            Some((name.to_owned(), format!("{prefix}*")))
        });
        let namespace = (state.namespace().to_owned(), "<namespace>".to_owned());
        Self(uids.chain(generated).chain([namespace]).collect())
    }

    fn apply(&self, text: &str) -> String {
        self.0
            .iter()
            .fold(text.to_owned(), |text, (particular, alias)| {
                if text.contains(particular) {
                    text.replace(particular, alias)
                } else {
                    text
                }
            })
    }

    fn flatten(&self, value: &Value, path: &str, generation: Option<i64>, into: &mut Fields) {
        let mut below = |step: &str, inner| {
            let step = self.apply(step).replace('~', "~0").replace('/', "~1");
            self.flatten(inner, &format!("{path}/{step}"), generation, into);
        };
        let shown = match value {
            Value::Object(fields) if !fields.is_empty() => {
                return fields.iter().for_each(|(name, inner)| below(name, inner));
            }
            Value::Array(items) if !items.is_empty() => {
                // These two lists are sets, in the order in which things happened.
                return items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| match &item["type"] {
                        Value::String(kind) if path == "/status/conditions" => below(kind, item),
                        _ if path == "/metadata/finalizers" => below(text(item), item),
                        _ => below(&index.to_string(), item),
                    });
            }
            Value::String(text) if text.parse::<jiff::Timestamp>().is_ok() => "<time>".to_owned(),
            Value::String(text) => format!("{:?}", self.apply(text)),
            _ if path.ends_with("/observedGeneration") && value.as_i64() == generation => {
                "<current>".to_owned()
            }
            _ => value.to_string(),
        };
        into.insert(path.to_owned(), shown);
    }
}

/// Reports end up in CI logs, so a Secret's values are compared by digest.
fn hide_secret_data(object: &mut Value, aliases: &Aliases) {
    if object["kind"] != "Secret" {
        return;
    }
    remove(
        object,
        "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
    );
    let data = object.get_mut("data").and_then(Value::as_object_mut);
    for value in data.into_iter().flat_map(|data| data.values_mut()) {
        let mut hasher = DefaultHasher::new();
        let plain = BASE64_STANDARD.decode(text(value)).ok();
        let plain = plain.and_then(|bytes| String::from_utf8(bytes).ok());
        aliases
            .apply(plain.as_deref().unwrap_or(text(value)))
            .hash(&mut hasher);
        *value = format!("<digest {:08x}>", hasher.finish() >> 32).into();
    }
}

/// Removes what a JSON pointer selects, where `*` is any step, and the objects that this empties.
pub(super) fn remove(value: &mut Value, pointer: &str) {
    let pointer = pointer.strip_prefix('/').unwrap_or(pointer);
    let (step, rest) = pointer
        .split_once('/')
        .map_or((pointer, None), |(step, rest)| (step, Some(rest)));
    let step = step.replace("~1", "/").replace("~0", "~");
    let stays = |name: &str, inner: &mut Value| {
        (step != "*" && step != name)
            || rest.is_some_and(|rest| {
                remove(inner, rest);
                inner.as_object().is_none_or(|fields| !fields.is_empty())
            })
    };
    match value {
        Value::Object(fields) => fields.retain(|name, inner| stays(name, inner)),
        Value::Array(items) => {
            let mut indexes = (0_usize..).map(|index| index.to_string());
            items.retain_mut(|item| stays(&indexes.next().unwrap_or_default(), item));
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn snapshot(namespace: &str, objects: impl IntoIterator<Item = Value>) -> Snapshot {
        let mut state = State::new(namespace);
        for mut object in objects {
            object["metadata"]["namespace"] = namespace.into();
            state.insert(object);
        }
        let mask: Rewrite = Box::new(|object| remove(object, "/status/conditions/*/message"));
        Snapshot::of(&state, &[mask])
    }

    /// A site and its Pod, in which all that may differ between runs depends on `run`.
    fn site_and_pod(run: u8) -> [Value; 2] {
        let (uid, pod) = (format!("uid-{run}"), format!("a-x{run}"));
        let mut conditions = ["A", "B"].map(|kind| {
            json!({"type": kind, "message": run, "lastTransitionTime": format!("2025-01-0{run}T00:00:00Z")})
        });
        conditions.rotate_left(usize::from(run % 2));
        let metadata = json!({"name": "a", "uid": uid, "generation": run, "resourceVersion": run});
        let status = json!({"observedGeneration": run, "pod": pod, "conditions": conditions});
        let owned = json!({"name": pod, "generateName": "a-", "uid": format!("pod-{run}"), "labels": {"owner": uid}});
        [
            json!({"kind": "Site", "metadata": metadata, "status": status}),
            json!({"kind": "Pod", "metadata": owned}),
        ]
    }

    #[test]
    fn uids_versions_times_generated_names_and_masked_fields_may_differ() {
        assert_eq!(
            snapshot("one", site_and_pod(1)),
            snapshot("two", site_and_pod(2))
        );
    }

    #[test]
    fn duplicates_stale_generations_and_wrong_owners_may_not() {
        let ([mut site, pod], [_, foreign]) = (site_and_pod(2), site_and_pod(3));
        site["status"]["observedGeneration"] = 1.into();
        let expected = snapshot("one", site_and_pod(1));
        assert_eq!(
            snapshot("two", [site, pod.clone(), pod, foreign.clone()]).differences(&expected),
            [
                "Pod <namespace>/a-* (number 2) is extra",
                "Site <namespace>/a /status/observedGeneration: 1, in place of <current>",
            ]
        );
        let differences = snapshot("two", [foreign]).differences(&expected);
        assert!(differences[0].contains("/metadata/labels/owner: \"uid-3\""));
        assert_eq!(differences[1], "Site <namespace>/a is missing");
    }

    #[test]
    fn secrets_are_compared_but_not_shown() {
        let secret = |value: &str| {
            let data = json!({"url": BASE64_STANDARD.encode(value)});
            [json!({"kind": "Secret", "metadata": {"name": "a", "uid": "uid"}, "data": data})]
        };
        let expected = snapshot("one", secret("db.one"));
        assert_eq!(snapshot("two", secret("db.two")), expected);
        let differences = snapshot("two", secret("other")).differences(&expected);
        assert!(differences[0].starts_with("Secret <namespace>/a /data/url: \"<digest "));
    }
}
