use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Error, inputs::digest};

/// The annotation that makes an object a hook, and lists its events.
pub const HOOK_ANNOTATION: &str = "helm.sh/hook";

pub(crate) const BEFORE_CREATION: &str = "before-hook-creation";
pub(crate) const ON_SUCCESS: &str = "hook-succeeded";
pub(crate) const ON_FAILURE: &str = "hook-failed";

/// What the server keeps of a `generateName`, before its five characters.
const LONGEST_PREFIX: usize = 58;

/// One object that is made at an event, such as `pre-upgrade`.
#[derive(Clone)]
pub struct Hook {
    object: Value,
    event: &'static str,
    run: String,
    policies: Vec<String>,
}

/// A hook as a record holds it.
#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default)]
pub(crate) struct StoredHook {
    pub(crate) name: String,
    pub(crate) kind: String,
    pub(crate) manifest: String,
    pub(crate) events: Vec<String>,
    pub(crate) weight: i64,
    pub(crate) delete_policies: Vec<String>,
}

impl Hook {
    /// Those of one event, by weight and then by name. `run` tells this time from the others.
    pub(crate) fn at(
        event: &'static str,
        run: u64,
        stored: &[StoredHook],
    ) -> Result<Vec<Self>, Error> {
        let mut chosen: Vec<_> = stored
            .iter()
            .filter(|it| it.events.iter().any(|it| it == event))
            .collect();
        chosen.sort_by_key(|hook| (hook.weight, &hook.name));
        let run = format!("{event}-{run:x}");
        let mut hooks = Vec::new();
        for stored in chosen {
            for mut object in crate::release::parse(&stored.manifest)? {
                give_a_name(&mut object, &digest(json!([run, hooks.len()])));
                let (run, policies) = (run.clone(), stored.delete_policies.clone());
                hooks.push(Self {
                    object,
                    event,
                    run,
                    policies,
                });
            }
        }
        Ok(hooks)
    }

    /// The object. One with a `generateName` has a name, which stays the same throughout its run.
    pub fn object(&self) -> &Value {
        &self.object
    }

    /// The event, such as `pre-upgrade`.
    pub fn event(&self) -> &'static str {
        self.event
    }

    /// A text that differs each time that the hook is to run anew.
    pub fn run(&self) -> &str {
        &self.run
    }

    /// Whether it must never be deleted: a Namespace or a definition would take others' objects along.
    pub fn is_permanent(&self) -> bool {
        self.is("v1", "Namespace") || self.is("apiextensions.k8s.io/v1", "CustomResourceDefinition")
    }

    /// Whether it runs to an end, which the next step waits for.
    pub fn completes(&self) -> bool {
        self.is("batch/v1", "Job") || self.is("v1", "Pod")
    }

    /// Whether what an earlier run left under its name is deleted first. Otherwise that is updated.
    /// A Job or a Pod can run again in no other way.
    pub fn replaces_its_predecessor(&self) -> bool {
        self.completes() || self.is_deleted(BEFORE_CREATION)
    }

    pub(crate) fn is_deleted(&self, policy: &str) -> bool {
        let is_default = self.policies.is_empty() && policy == BEFORE_CREATION;
        !self.is_permanent() && (is_default || self.policies.iter().any(|it| it == policy))
    }

    fn is(&self, api_version: &str, kind: &str) -> bool {
        self.object["apiVersion"] == api_version && self.object["kind"] == kind
    }
}

impl StoredHook {
    /// Reads the annotations of an object, if it is a hook.
    pub(crate) fn of(object: &Value) -> Result<Option<Self>, Error> {
        let annotation = |key| object["metadata"]["annotations"][key].as_str();
        let words = |list: &str| {
            list.split(',')
                .map(|word| word.trim().to_lowercase())
                .collect()
        };
        let Some(events) = annotation(HOOK_ANNOTATION) else {
            return Ok(None);
        };
        Ok(Some(Self {
            name: object["metadata"]["name"]
                .as_str()
                .unwrap_or_default()
                .into(),
            kind: object["kind"].as_str().unwrap_or_default().into(),
            manifest: crate::release::write(std::slice::from_ref(object))?,
            events: words(events),
            weight: annotation("helm.sh/hook-weight")
                .and_then(|it| it.parse().ok())
                .unwrap_or(0),
            delete_policies: annotation("helm.sh/hook-delete-policy")
                .map(words)
                .unwrap_or_default(),
        }))
    }
}

/// The server would pick another name at each try, and a crash would then run the hook twice.
fn give_a_name(object: &mut Value, digest: &str) {
    let metadata = &object["metadata"];
    let is_unnamed = metadata["name"].as_str().is_none_or(str::is_empty);
    if let Some(prefix) = metadata["generateName"].as_str().filter(|_| is_unnamed) {
        let name: String = prefix
            .chars()
            .take(LONGEST_PREFIX)
            .chain(digest.chars().take(5))
            .collect();
        object["metadata"]["name"] = name.into();
    }
}

/// `pre-upgrade hook Job "migrate"`.
impl fmt::Display for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} hook {}",
            self.event,
            windlass_manifest::describe(&self.object)
        )
    }
}

/// Shows no content: a hook may be a Secret.
impl fmt::Debug for Hook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
