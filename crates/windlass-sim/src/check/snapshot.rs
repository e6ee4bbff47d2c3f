//! A state without what rightly differs from run to run.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{Rewrite, State};
use crate::json::{self, text};

const MASKED: [&str; 9] = [
    "/metadata/annotations/deprecated.daemonset.template.generation",
    // A child that once carried its owner's spare inventory keeps it.
    "/metadata/annotations/windlass.dev~1inventory",
    "/metadata/generation",
    "/metadata/managedFields",
    "/metadata/resourceVersion",
    "/metadata/uid",
    "/spec/clusterIP",
    "/spec/clusterIPs",
    "/spec/healthCheckNodePort",
];
/// Windlass's own labels and annotations that hold digests, or a history of UIDs.
const BOOKKEEPING: [&str; 2] = ["inventory.windlass.dev/", "windlass.dev/digest"];
const DIFFERENCES_SHOWN: usize = 12;

/// By description. Objects with generated names share one, and are sorted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Snapshot(BTreeMap<String, Vec<Value>>);

/// Each UID and generated name that a run has seen, and what stands for it.
#[derive(Clone, Default)]
pub(super) struct Aliases(BTreeMap<String, String>);

impl Aliases {
    pub(super) fn learn(&mut self, object: &Value) {
        if self.0.contains_key(json::uid(object)) {
            return;
        }
        if let Some(prefix) = object["metadata"]["generateName"].as_str() {
            (self.0).insert(json::name(object).to_owned(), format!("{prefix}*"));
        }
        let alias = format!("<uid of {}>", self.apply(&json::describe(object)));
        self.0.insert(json::uid(object).to_owned(), alias);
    }

    fn apply(&self, text: &str) -> String {
        let used = self
            .0
            .iter()
            .filter(|(particular, _)| text.contains(*particular));
        used.fold(text.to_owned(), |text, (it, alias)| text.replace(it, alias))
    }

    fn generalize(&self, value: &mut Value, generation: &Value) {
        match value {
            Value::String(text)
                if text.ends_with('Z') && text.parse::<jiff::Timestamp>().is_ok() =>
            {
                "<time>".clone_into(text);
            }
            Value::String(text) => *text = self.apply(text),
            Value::Array(items) => {
                (items.iter_mut()).for_each(|it| self.generalize(it, generation))
            }
            Value::Object(fields) => {
                for (name, field) in fields {
                    match name.as_str() {
                        "observedGeneration" if field == generation => *field = "<current>".into(),
                        _ if BOOKKEEPING.iter().any(|it| name.starts_with(it)) => {
                            *field = "<masked>".into()
                        }
                        "nodePort" => *field = "<port>".into(),
                        _ => self.generalize(field, generation),
                    }
                }
            }
            _ => {}
        }
    }
}

impl Snapshot {
    pub(super) fn of(state: &State, aliases: &Aliases, rewrites: &[Rewrite]) -> Self {
        let mut snapshot = Self::default();
        for stored in state.objects() {
            let mut object = stored.clone();
            for rewrite in rewrites {
                if !object.is_null() {
                    rewrite(&mut object);
                }
            }
            if object.is_null() {
                continue;
            }
            MASKED
                .iter()
                .for_each(|pointer| remove(&mut object, pointer));
            aliases.generalize(&mut object, &stored["metadata"]["generation"]);
            // These are sets, in the order in which things happened.
            json::items_mut(&mut object, "/metadata/finalizers").sort_by_key(Value::to_string);
            json::items_mut(&mut object, "/status/conditions")
                .sort_by_key(|condition| text(&condition["type"]).to_owned());
            let namesakes = snapshot.0.entry(aliases.apply(&json::describe(stored)));
            let namesakes = namesakes.or_default();
            namesakes.push(object);
            namesakes.sort_by_cached_key(Value::to_string);
        }
        snapshot
    }

    /// Whether it has an object of this description that is not terminating.
    pub(super) fn has(&self, description: &str) -> bool {
        (self.0.get(description).into_iter().flatten()).any(|it| !json::is_terminating(it))
    }

    pub(super) fn names(&self) -> Vec<&String> {
        self.0.keys().collect()
    }

    /// How it falls short of `expected`, a line at a time. A Secret's values are not shown.
    pub(super) fn differences(&self, expected: &Self) -> String {
        let mut lines = Vec::new();
        for name in BTreeSet::from_iter(self.0.keys().chain(expected.0.keys())) {
            let [found, expected] =
                [self, expected].map(|it| it.0.get(name).map_or(&[][..], |it| it));
            if found.len() != expected.len() {
                let (found, expected) = (found.len(), expected.len());
                lines.push(format!("{name}: {found} of them, in place of {expected}"));
            }
            for (found, expected) in found.iter().zip(expected) {
                lines.extend(json_patch::diff(expected, found).0.iter().map(|change| {
                    let path = change.path().as_str();
                    let show = |it: &Value| match it.pointer(path) {
                        None => "nothing".to_owned(),
                        Some(_) if it["kind"] == "Secret" => "something".to_owned(),
                        Some(value) => format!("{:.300}", value.to_string()),
                    };
                    format!(
                        "{name} {path}: {}, in place of {}",
                        show(found),
                        show(expected)
                    )
                }));
            }
        }
        let shown = lines.iter().take(DIFFERENCES_SHOWN);
        shown.map(|line| format!("\n  {line}")).collect()
    }
}

/// Removes the field at a JSON pointer, and the map that held it if that is then empty.
pub(super) fn remove(object: &mut Value, pointer: &str) {
    let Some((parent, name)) = pointer.rsplit_once('/') else {
        return;
    };
    if let Some(Value::Object(fields)) = object.pointer_mut(parent)
        && (fields.remove(&name.replace("~1", "/").replace("~0", "~"))).is_some()
        && fields.is_empty()
    {
        remove(object, parent);
    }
}
