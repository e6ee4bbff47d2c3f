//! Fields that are set on creation and then left to others.

use std::str::FromStr;

use serde_json::Value;
use windlass_object::ObjectId;

use crate::{field::item_name, kinds::is_kind};

/// The labels and annotations by which a child is found and judged. No rule covers them.
const MARKS: [&str; 5] = [
    "windlass.dev/",
    "operator-sdk/",
    "helm.sdk.operatorframework.io/",
    "meta.helm.sh/",
    "app.kubernetes.io/managed-by",
];

/// A field that drift repair leaves as it finds it: `[Kind[/name]:]/json/pointer`.
///
/// `*` stands for every key or item. An index counts in the desired list.
///
/// | Rule | Leaves alone |
/// |---|---|
/// | `/spec/replicas` | that field of every child |
/// | `Deployment/web:/spec/template/spec/containers/*/image` | the images of one Deployment |
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ignore {
    kind: Option<String>,
    name: Option<String>,
    pointer: Vec<String>,
}

/// Text that is no [`Ignore`] rule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the rule {rule:?} {problem}")]
pub struct IgnoreError {
    rule: String,
    problem: &'static str,
}

impl FromStr for Ignore {
    type Err = IgnoreError;

    fn from_str(rule: &str) -> Result<Self, IgnoreError> {
        let refuse = |problem| IgnoreError {
            rule: windlass_object::text::shorten(rule, 200).into_owned(),
            problem,
        };
        let (target, pointer) = match rule.strip_prefix('/') {
            Some(pointer) => ("", pointer),
            None => rule
                .split_once(":/")
                .ok_or_else(|| refuse("is not [Kind[/name]:]/json/pointer"))?,
        };
        let (kind, name) = target.split_once('/').unwrap_or((target, ""));
        let mut pointer: Vec<_> = pointer
            .split('/')
            .map(|token| token.replace("~1", "/").replace("~0", "~"))
            .collect();
        let tokens: Vec<_> = pointer.iter().map(String::as_str).collect();
        match tokens[..] {
            _ if tokens.contains(&"") => Err(refuse("has an empty step")),
            ["metadata", "labels" | "annotations", ..] => Ok(()),
            ["metadata" | "apiVersion" | "kind" | "*", ..] => {
                Err(refuse("covers the object's identity or owner"))
            }
            _ => Ok(()),
        }?;
        // Key by key, so that our own marks can be left out.
        if pointer.len() == 2 && pointer[0] == "metadata" {
            pointer.push("*".to_owned());
        }
        let given = |part: &str| (!part.is_empty()).then(|| part.to_owned());
        Ok(Self {
            kind: given(kind),
            name: given(name),
            pointer,
        })
    }
}

impl Ignore {
    /// The rule `/spec/replicas`.
    pub fn replicas() -> Self {
        Self {
            kind: None,
            name: None,
            pointer: vec!["spec".to_owned(), "replicas".to_owned()],
        }
    }

    /// Rules apart by commas or white space, as an annotation holds them.
    pub fn parse_list(text: &str) -> Result<Vec<Self>, IgnoreError> {
        let rules = text.split(|c: char| c == ',' || c.is_whitespace());
        rules.filter(|it| !it.is_empty()).map(str::parse).collect()
    }

    /// The live value of each field that this rule covers and `desired` sets.
    pub(crate) fn hold(&self, id: &ObjectId, desired: &Value, live: &Value) -> Vec<Held> {
        let mut held = Vec::new();
        if self.kind.as_ref().is_none_or(|it| it == id.gvk().kind())
            && self.name.as_ref().is_none_or(|it| it == id.key().name())
        {
            let mut pointer = self.pointer.clone();
            // The desired form's `stringData` may have been folded into its `data`.
            if is_kind(id.gvk(), "", "Secret")
                && pointer[0] == "stringData"
                && desired["stringData"].is_null()
            {
                pointer[0] = "data".to_owned();
            }
            collect(&pointer, desired, Some(live), Vec::new(), &mut held);
        }
        held.retain(|field| !field.is_mark());
        held
    }
}

fn collect(
    pointer: &[String],
    desired: &Value,
    live: Option<&Value>,
    at: Vec<Hop>,
    held: &mut Vec<Held>,
) {
    let Some((token, rest)) = pointer.split_first() else {
        let value = live.cloned();
        return held.push(Held { at, value });
    };
    let wanted = |step: &str| token == "*" || token == step;
    let mut descend = |hop: Hop, desired| {
        let live = live.and_then(|live| hop.get(live));
        // An item that is gone is made again, whole.
        if live.is_some() || matches!(hop, Hop::Key(_)) {
            let at = at.iter().cloned().chain([hop]).collect();
            collect(rest, desired, live, at, held);
        }
    };
    match desired {
        Value::Object(fields) => {
            for (key, value) in fields.iter().filter(|(key, _)| wanted(key)) {
                descend(Hop::Key(key.clone()), value);
            }
        }
        Value::Array(items) => {
            let name = item_name(items);
            for (index, item) in items.iter().enumerate() {
                if wanted(&index.to_string()) {
                    let named = |name: &str| Hop::Item(name.to_owned(), item[name].clone());
                    descend(name.map_or(Hop::Index(index), named), item);
                }
            }
        }
        _ => {}
    }
}

/// The live value of one ignored field. It is sent in place of the desired one, because an apply
/// that left the field out would reset it.
#[derive(Clone)]
pub(crate) struct Held {
    at: Vec<Hop>,
    value: Option<Value>,
}

impl Held {
    fn is_mark(&self) -> bool {
        matches!(&self.at[..], [Hop::Key(top), _, Hop::Key(key)]
            if top == "metadata" && MARKS.iter().any(|mark| key.starts_with(mark)))
    }

    pub(crate) fn blank(mut self, object: &mut Value) {
        self.value = Some(Value::Null);
        self.overlay(object);
    }

    pub(crate) fn overlay(&self, object: &mut Value) {
        let Some((last, parents)) = self.at.split_last() else {
            return;
        };
        let Some(parent) = parents.iter().try_fold(object, |at, hop| hop.get_mut(at)) else {
            return;
        };
        match (&self.value, parent, last) {
            (Some(value), parent, _) => {
                if let Some(slot) = last.get_mut(parent) {
                    slot.clone_from(value);
                }
            }
            (None, Value::Object(fields), Hop::Key(key)) => drop(fields.remove(key)),
            (None, ..) => {}
        }
    }
}

#[derive(Clone)]
enum Hop {
    Key(String),
    Index(usize),
    /// The item whose field of this name has this value.
    Item(String, Value),
}

impl Hop {
    fn get<'a>(&self, parent: &'a Value) -> Option<&'a Value> {
        match self {
            Self::Key(key) => parent.get(key),
            Self::Index(index) => parent.get(index),
            Self::Item(name, value) => parent.as_array()?.iter().find(|it| it[name] == *value),
        }
    }

    fn get_mut<'a>(&self, parent: &'a mut Value) -> Option<&'a mut Value> {
        match self {
            Self::Key(key) => parent.get_mut(key),
            Self::Index(index) => parent.get_mut(index),
            Self::Item(name, value) => {
                let mut items = parent.as_array_mut()?.iter_mut();
                items.find(|it| it[name] == *value)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use serde_json::json;

    fn deployment(spec: Value) -> Value {
        json!({
            "apiVersion": "apps/v1", "kind": "Deployment",
            "metadata": {"namespace": "n", "name": "web"}, "spec": spec,
        })
    }

    /// The spec that is sent.
    fn sent(rules: &str, desired: Value, live: Value) -> Value {
        let (mut desired, live) = (deployment(desired), deployment(live));
        let id = ObjectId::of_manifest(&desired).unwrap();
        let rules = Ignore::parse_list(rules).unwrap();
        let held = Vec::from_iter(
            rules
                .iter()
                .flat_map(|rule| rule.hold(&id, &desired, &live)),
        );
        held.iter().for_each(|field| field.overlay(&mut desired));
        desired["spec"].take()
    }

    #[test]
    fn an_ignored_field_follows_the_live_object() {
        assert_eq!(
            sent(
                "/spec/replicas, /spec/a~1b\n/spec/unset",
                json!({"replicas": 1, "a/b": 1, "other": 1}),
                json!({"replicas": 5, "other": 2, "unset": 3}),
            ),
            json!({"replicas": 5, "other": 1})
        );
    }

    #[test]
    fn items_are_matched_by_name_and_a_lost_one_returns_whole() {
        let item = |name, image| json!({"name": name, "image": image});
        assert_eq!(
            sent(
                "/spec/containers/*/image",
                json!({"containers": [item("app", "a:1"), item("log", "l:1")]}),
                json!({"containers": [item("sidecar", "s:1"), item("app", "a:2")]}),
            ),
            json!({"containers": [item("app", "a:2"), item("log", "l:1")]})
        );
    }

    #[test]
    fn a_rule_may_name_its_kind_and_object() {
        for (target, replicas) in [
            ("Deployment", 5),
            ("Deployment/web", 5),
            ("Deployment/db", 1),
            ("StatefulSet", 1),
        ] {
            let rule = format!("{target}:/spec/replicas");
            let spec = sent(&rule, json!({"replicas": 1}), json!({"replicas": 5}));
            assert_eq!(spec["replicas"], replicas, "{rule}");
        }
    }

    proptest! {
        #[test]
        fn any_rules_are_refused_or_spare_the_identity_and_the_marks(
            rules in r"((Deployment(/web)?:)?(/(\*|metadata|labels|name|kind|spec|list|[0-9]{1,21}|windlass.dev~1owner-uid|[~:01é]{0,3})){1,4}[, \n]){0,3}|.{0,20}",
        ) {
            let object = |name, value| {
                let labels = json!({"windlass.dev/owner-uid": name, "theirs": value});
                json!({
                    "apiVersion": "apps/v1", "kind": "Deployment",
                    "metadata": {"namespace": "n", "name": name, "labels": labels},
                    "spec": {"list": [{"name": value}, value]},
                })
            };
            let (desired, live) = (object("web", 1), object("other", 2));
            let (id, mut sent) = (ObjectId::of_manifest(&desired).unwrap(), desired.clone());
            for rule in Ignore::parse_list(&rules).unwrap_or_default() {
                for field in rule.hold(&id, &desired, &live) {
                    field.clone().blank(&mut desired.clone());
                    field.overlay(&mut sent);
                }
            }
            prop_assert_eq!(ObjectId::of_manifest(&sent).unwrap(), id);
            prop_assert_eq!(&sent["metadata"]["labels"]["windlass.dev/owner-uid"], "web");
        }
    }

    #[test]
    fn malformed_rules_are_named() {
        for rule in [
            "spec.replicas",
            "/",
            "/spec/",
            "/metadata",
            "/metadata/name",
            "/*",
        ] {
            let error = rule.parse::<Ignore>().unwrap_err();
            assert!(error.to_string().contains(rule), "{error}");
        }
    }
}
