//! Seeded DaemonSets and custom resources: valid parts put together, and then often damaged.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};

static PARTS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("parts.json")).unwrap());

/// Every value among the parts, under the name of the field that holds it.
static BY_FIELD: LazyLock<BTreeMap<&str, Vec<&Value>>> = LazyLock::new(|| {
    let mut index = BTreeMap::<_, Vec<_>>::new();
    for pointer in pointers(&PARTS) {
        let field = field_at(&PARTS, &pointer).unwrap_or_default();
        index
            .entry(field)
            .or_default()
            .push(PARTS.pointer(&pointer).unwrap());
    }
    index
});

/// The fields whose keys are data.
const MAPS: &[&str] = &[
    "annotations",
    "labels",
    "limits",
    "matchLabels",
    "nodeSelector",
    "overhead",
    "requests",
];

pub(crate) struct Generator(Rng);

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub(crate) fn one_in(&mut self, count: u8) -> bool {
        self.0.u8(..count) == 0
    }

    pub(crate) fn daemon_set(&mut self, name: &str) -> Value {
        let mut object = json!({
            "apiVersion": "apps/v1",
            "kind": "DaemonSet",
            "metadata": {"name": name},
            "spec": {"selector": {"matchLabels": {"app": "agent"}}, "template": {
                "metadata": {"labels": {"app": "agent"}},
                "spec": {
                    "containers": [{"name": "main", "image": "agent:1"}],
                    "volumes": [
                        {"name": "scratch"},
                        {"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}},
                    ],
                    "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}],
                },
            }},
        });
        for _ in 0..self.0.u8(1..5) {
            self.edit_daemon_set(&mut object);
        }
        object
    }

    pub(crate) fn edit_daemon_set(&mut self, object: &mut Value) {
        let in_template = |template| json!({"spec": {"template": template}});
        let in_pod = |pod| in_template(json!({"spec": pod}));
        let name = format!("n{}", self.0.u8(..20));
        let addition = match self.0.u8(..20) {
            0 => return self.damage("spec", &mut object["spec"]),
            1 | 2 => self.part("daemonSet"),
            3 => in_template(json!({"metadata": {"annotations": self.part("annotations")}})),
            4..=8 => in_pod(self.part("pod")),
            9..=12 => {
                in_pod(json!({"volumes": [merged(json!({"name": name}), self.part("volume"))]}))
            }
            13..=16 => {
                let part = self.part("container");
                if let Some(first) = object.pointer_mut("/spec/template/spec/containers/0") {
                    *first = merged(first.take(), part);
                }
                return;
            }
            choice => {
                let mut container = json!({"name": name, "image": "helper"});
                if choice == 17 {
                    container["restartPolicy"] = "Always".into();
                }
                let container = merged(container, self.part("container"));
                in_pod(match choice {
                    17 | 18 => json!({"initContainers": [container]}),
                    _ => json!({"containers": [container]}),
                })
            }
        };
        *object = merged(object.take(), addition);
    }

    pub(crate) fn edit_status(&mut self, object: &mut Value) {
        object["status"] = merged(object["status"].take(), self.part("status"));
    }

    pub(crate) fn custom_resource(&mut self, api_version: &str, kind: &str, name: &str) -> Value {
        let mut object =
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
        for _ in 0..self.0.u8(..4) {
            self.edit_custom_resource(&mut object);
        }
        object
    }

    pub(crate) fn edit_custom_resource(&mut self, object: &mut Value) {
        let metadata = match self.0.u8(..8) {
            0 | 1 => return self.edit_status(object),
            2 | 3 => return object["spec"] = self.part("container"),
            4 => return self.damage("spec", &mut object["spec"]),
            5 => json!({"finalizers": [self.text()]}),
            6 => json!({"labels": {self.text(): self.text()}}),
            _ => json!({"annotations": self.part("annotations")}),
        };
        object["metadata"] = merged(object["metadata"].take(), metadata);
    }

    fn part(&mut self, section: &str) -> Value {
        let mut part = self.pick(&PARTS[section]);
        while self.one_in(3) {
            self.damage(section, &mut part);
        }
        part
    }

    /// Makes one mistake somewhere in `root`, which is the value of the field `name`.
    fn damage(&mut self, name: &str, root: &mut Value) {
        let pointer = self.0.choice(pointers(root)).unwrap();
        let field = field_at(root, &pointer).unwrap_or(name).to_owned();
        let peers = BY_FIELD.get(&*field).map_or(&[][..], Vec::as_slice);
        let node = root.pointer_mut(&pointer).unwrap();
        let alike = peers.iter().filter(|peer| same_type(peer, node));
        let peer = self.0.choice(Vec::from_iter(alike)).copied();
        match (self.0.u8(..30), &mut *node) {
            (0, _) if !pointer.is_empty() => {
                *node = self.pick(&json!([null, "a", 1, 0.5, true, [], {}]))
            }
            (1..=5, Value::Object(fields)) => fields.clear(),
            (6..=17, Value::Object(fields)) if !fields.is_empty() => {
                let key = self.0.choice(fields.keys()).unwrap().clone();
                let value = fields.remove(&key).unwrap();
                if MAPS.contains(&&*field) {
                    fields.insert(self.text(), value);
                }
            }
            (1..=8, Value::Array(items)) => items.clear(),
            (9..=22, Value::Array(items)) if !items.is_empty() => {
                let item = self.0.choice(items.iter()).unwrap().clone();
                let copies = self.0.choice([1, 1, 1, 3, 33]).unwrap();
                items.extend(std::iter::repeat_n(item, copies));
            }
            (1..=20, Value::String(text)) => *text = self.text(),
            (_, Value::Number(_)) => *node = self.pick(&PARTS["numbers"]),
            (_, Value::Bool(flag)) => *flag = !*flag,
            _ => *node = merged(node.take(), peer.cloned().unwrap_or(json!({}))),
        }
    }

    fn text(&mut self) -> String {
        if self.one_in(12) {
            return "a".repeat(self.0.choice([16, 63, 64, 65, 253, 254]).unwrap());
        }
        self.pick(&PARTS["texts"]).as_str().unwrap().to_owned()
    }

    fn pick(&mut self, list: &Value) -> Value {
        self.0.choice(list.as_array().unwrap()).unwrap().clone()
    }
}

/// Objects merge, lists join, and anything else is replaced.
fn merged(base: Value, addition: Value) -> Value {
    match (base, addition) {
        (Value::Object(mut fields), Value::Object(additions)) => {
            for (name, addition) in additions {
                let base = fields.remove(&name).unwrap_or_default();
                fields.insert(name, merged(base, addition));
            }
            fields.into()
        }
        (Value::Array(items), Value::Array(additions)) => [items, additions].concat().into(),
        (_, addition) => addition,
    }
}

fn same_type(left: &Value, right: &Value) -> bool {
    std::mem::discriminant(left) == std::mem::discriminant(right)
}

/// The JSON pointer of every value in `root`, its own included.
fn pointers(root: &Value) -> Vec<String> {
    let children: Vec<_> = match root {
        Value::Array(items) => (0..)
            .map(|index: u32| index.to_string())
            .zip(items)
            .collect(),
        Value::Object(fields) => fields
            .iter()
            .map(|(name, value)| (name.replace('~', "~0").replace('/', "~1"), value))
            .collect(),
        _ => Vec::new(),
    };
    let below = children.into_iter().flat_map(|(step, child)| {
        let rest = pointers(child).into_iter();
        rest.map(move |rest| format!("/{step}{rest}"))
    });
    std::iter::once(String::new()).chain(below).collect()
}

/// The name of the innermost field on the way to `pointer`.
fn field_at<'a>(root: &'a Value, pointer: &str) -> Option<&'a str> {
    let (parent, step) = pointer.rsplit_once('/')?;
    match root.pointer(parent)? {
        Value::Object(fields) => {
            let name = step.replace("~1", "/").replace("~0", "~");
            fields.keys().find(|key| **key == name).map(String::as_str)
        }
        _ => field_at(root, parent),
    }
}
