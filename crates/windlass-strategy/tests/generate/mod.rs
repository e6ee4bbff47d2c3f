//! Seeded built-in objects and custom resources: valid parts put together, and then often damaged.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};
use windlass_object::{Gvk, split_api_version};

static PARTS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("parts.json")).unwrap());

/// For each built-in kind: where its template lies, a valid `base`, and `parts` and `status` to add.
static KINDS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("kinds.json")).unwrap());

/// Every value among the parts, under the name of the field that holds it.
static BY_FIELD: LazyLock<BTreeMap<&str, Vec<&Value>>> = LazyLock::new(|| {
    let mut index = BTreeMap::<_, Vec<_>>::new();
    for root in [&*PARTS, &*KINDS] {
        for pointer in pointers(root) {
            let field = field_at(root, &pointer).unwrap_or_default();
            index
                .entry(field)
                .or_default()
                .push(root.pointer(&pointer).unwrap());
        }
    }
    // These mean something else in each kind.
    index.retain(|field, _| !["", "parts", "spec", "status"].contains(field));
    index
});

pub(crate) fn built_in_kinds() -> impl Iterator<Item = Gvk> {
    KINDS.as_object().unwrap().iter().map(|(name, kind)| {
        let (group, version) = split_api_version(kind["apiVersion"].as_str().unwrap()).unwrap();
        Gvk::new(group, version, name.as_str())
    })
}

/// The fields whose keys are data.
const MAPS: &[&str] = &[
    "allocatedResourceStatuses",
    "allocatedResources",
    "annotations",
    "binaryData",
    "data",
    "labels",
    "limits",
    "matchLabels",
    "nodeSelector",
    "overhead",
    "requests",
    "stringData",
];

pub(crate) struct Generator(Rng);

impl Generator {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub(crate) fn one_in(&mut self, count: u8) -> bool {
        self.0.u8(..count) == 0
    }

    pub(crate) fn choose<T: Copy>(&mut self, choices: &[T]) -> T {
        *self.0.choice(choices).unwrap()
    }

    pub(crate) fn built_in(&mut self, gvk: &Gvk, name: &str) -> Value {
        let kind = &KINDS[gvk.kind()];
        let name = match self.0.u8(..30) {
            0 => format!("{name}.a"),
            1 => format!("1{name}"),
            2 => format!("{name:a<0$}", self.choose(&[53, 62, 64, 253])),
            _ => name.to_owned(),
        };
        let mut object = json!({"apiVersion": gvk.api_version(), "kind": gvk.kind(), "metadata": {"name": name}});
        if let Some(pointer) = kind["template"].as_str() {
            let template = json!({
                "metadata": {"labels": {"app": "agent"}},
                "spec": {
                    "containers": [{"name": "main", "image": "agent:1"}],
                    "volumes": [
                        {"name": "scratch"},
                        {"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}},
                    ],
                    "resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}],
                },
            });
            object = merged(object, placed_at(pointer, template));
        }
        object = merged(object, kind["base"].clone());
        for _ in 0..self.0.u8(1..5) {
            self.edit_built_in(gvk, &mut object);
        }
        object
    }

    pub(crate) fn edit_built_in(&mut self, gvk: &Gvk, object: &mut Value) {
        let kind = &KINDS[gvk.kind()];
        // These two try the rules of a template in depth, which the other kinds share.
        let template_share = if matches!(gvk.kind(), "DaemonSet" | "Pod") {
            14
        } else {
            4
        };
        if let Some(pointer) = kind["template"].as_str()
            && self.0.u8(..20) < template_share
        {
            return self.edit_template(pointer, object);
        }
        let addition = match self.0.u8(..10) {
            0 if object["spec"].is_object() => return self.damage("spec", &mut object["spec"]),
            1 => json!({"metadata": self.part("metadata")}),
            2 | 3 if gvk.group() == "apps" => self.part("workload"),
            _ => self.part_of(kind, "parts"),
        };
        *object = merged(object.take(), addition);
    }

    fn edit_template(&mut self, pointer: &str, object: &mut Value) {
        let name = format!("n{}", self.0.u8(..20));
        let addition = match self.0.u8(3..20) {
            3 => json!({"metadata": {"annotations": self.part("annotations")}}),
            4..=8 => json!({"spec": self.part("pod")}),
            9..=12 => {
                json!({"spec": {"volumes": [merged(json!({"name": name}), self.part("volume"))]}})
            }
            13..=16 => {
                let part = self.part("container");
                if let Some(first) = object.pointer_mut(&format!("{pointer}/spec/containers/0")) {
                    *first = merged(first.take(), part);
                }
                return;
            }
            choice => {
                let mut container = json!({"name": name, "image": "helper"});
                if choice == 17 {
                    container["restartPolicy"] = "Always".into();
                }
                let list = if choice < 19 {
                    "initContainers"
                } else {
                    "containers"
                };
                json!({"spec": {list: [merged(container, self.part("container"))]}})
            }
        };
        *object = merged(object.take(), placed_at(pointer, addition));
    }

    /// A custom resource gets a DaemonSet's status, and a kind without one gets nothing.
    pub(crate) fn edit_status(&mut self, gvk: &Gvk, object: &mut Value) {
        let kind = KINDS.get(gvk.kind()).unwrap_or(&KINDS["DaemonSet"]);
        if kind["status"].is_array() {
            // As a controller does, sometimes write a whole new status.
            let base = Some(object["status"].take()).filter(|_| !self.one_in(4));
            object["status"] = merged(base.unwrap_or_default(), self.part_of(kind, "status"));
        }
    }

    pub(crate) fn custom_resource(&mut self, gvk: &Gvk, name: &str) -> Value {
        let mut object = json!({"apiVersion": gvk.api_version(), "kind": gvk.kind(), "metadata": {"name": name}});
        for _ in 0..self.0.u8(..4) {
            self.edit_custom_resource(gvk, &mut object);
        }
        object
    }

    pub(crate) fn edit_custom_resource(&mut self, gvk: &Gvk, object: &mut Value) {
        let metadata = match self.0.u8(..8) {
            0 | 1 => return self.edit_status(gvk, object),
            2 | 3 => return object["spec"] = self.part("container"),
            4 => return self.damage("spec", &mut object["spec"]),
            5 => json!({"finalizers": [self.text()]}),
            6 => json!({"labels": {self.text(): self.text()}}),
            _ => json!({"annotations": self.part("annotations")}),
        };
        object["metadata"] = merged(object["metadata"].take(), metadata);
    }

    fn part(&mut self, section: &str) -> Value {
        self.part_of(&PARTS, section)
    }

    fn part_of(&mut self, sections: &Value, section: &str) -> Value {
        let mut part = self.pick(&sections[section]);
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

fn placed_at(pointer: &str, value: Value) -> Value {
    let steps = pointer.rsplit('/').filter(|step| !step.is_empty());
    steps.fold(value, |inner, step| json!({step: inner}))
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
