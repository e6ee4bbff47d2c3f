//! Seeded sequences of writes to one kind: valid parts put together, and sometimes damaged.

use std::sync::LazyLock;

use fastrand::Rng;
use serde_json::{Value, json};
use windlass_testenv::schemaless_crd;

use crate::twins::{APPLY, JSON_PATCH, MERGE, STRATEGIC, Step};

static PARTS: LazyLock<Value> =
    LazyLock::new(|| serde_json::from_str(include_str!("parts.json")).unwrap());

const MANAGERS: [&str; 3] = ["one", "two", "three"];

pub(crate) fn definitions() -> [Value; 3] {
    let [mut widgets, mut blobs, mut globes] =
        ["Widget", "Blob", "Globe"].map(|kind| schemaless_crd("sim.example.com", kind));
    let version = &mut widgets["spec"]["versions"][0];
    version["schema"]["openAPIV3Schema"] = PARTS["widget"].clone();
    version["subresources"]["scale"] = json!({
        "specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas",
        "labelSelectorPath": ".status.selector",
    });
    let mut second = blobs["spec"]["versions"][0].clone();
    (second["name"], second["storage"]) = ("v2".into(), false.into());
    (blobs["spec"]["versions"].as_array_mut().unwrap()).push(second);
    globes["spec"]["scope"] = "Cluster".into();
    globes["spec"]["versions"][0]["subresources"] = Value::Null;
    [widgets, blobs, globes]
}

pub(crate) struct Generator {
    random: Rng,
    kind: &'static Value,
    api_version: String,
    name: String,
}

impl Generator {
    /// The seeds take the kinds in turn.
    pub(crate) fn new(seed: u64) -> Self {
        let kinds = list(&PARTS["kinds"]).iter().flat_map(|kind| {
            std::iter::repeat_n(kind, kind["weight"].as_u64().unwrap_or(1) as usize)
        });
        let kinds: Vec<_> = kinds.collect();
        let kind = kinds[seed as usize % kinds.len()];
        Self {
            random: Rng::with_seed(seed),
            kind,
            api_version: kind["apiVersion"].as_str().unwrap().to_owned(),
            name: String::new(),
        }
    }

    pub(crate) fn kind(&self) -> &'static str {
        self.kind["kind"].as_str().unwrap()
    }

    /// The path and query that select every object of the sequence.
    pub(crate) fn everything(&self) -> String {
        match self.kind["cluster"] == true {
            true => format!(
                "{}?fieldSelector=metadata.name=$namespace",
                self.collection()
            ),
            false => format!("{}?", self.collection()),
        }
    }

    pub(crate) fn selector(&mut self) -> &'static str {
        self.pick(&["", "", "tier", "tier=a", "!tier"])
    }

    fn collection(&self) -> String {
        let version = &self.api_version;
        let root = if version == "v1" { "api" } else { "apis" };
        let within = match self.kind["cluster"] == true {
            true => "",
            false => "namespaces/$namespace/",
        };
        let plural = self.kind["plural"].as_str().unwrap();
        format!("/{root}/{version}/{within}{plural}")
    }

    pub(crate) fn steps(&mut self) -> Vec<Step> {
        let count = self.random.usize(6..12);
        (0..count).map(|index| self.step(index == 0)).collect()
    }

    fn step(&mut self, is_first: bool) -> Step {
        self.name = match self.kind["cluster"] == true {
            true => "$namespace",
            false if self.one_in(10) => "b",
            false => "a",
        }
        .to_owned();
        if let Some(version) = self.random.choice(list(&self.kind["versions"])) {
            self.api_version = format!("sim.example.com/{}", version.as_str().unwrap());
        }
        let has = |feature: &str| self.kind[feature] == true;
        let (has_status, has_scale) = (has("status"), has("scale"));
        let path = format!("{}/{}", self.collection(), self.name);
        let target = match !is_first && self.one_in(if has_status { 5 } else { 60 }) {
            true => format!("{path}/status"),
            false => path.clone(),
        };
        let mut step = match self.random.u8(if is_first { 0..4 } else { 0..26 }) {
            0 => Step::new("POST", self.collection(), self.new_object()),
            1..=9 => {
                let force = self.pick(&["", "force=true"]);
                Step::patch(APPLY, format!("{target}?{force}"), self.applied())
            }
            10..=12 => Step::patch(MERGE, target, self.patch()),
            13..=15 => Step::patch(STRATEGIC, target, self.strategic_patch()),
            16 | 17 => Step::patch(JSON_PATCH, target, self.json_patch()),
            18 | 19 => Step::new("PUT", target, self.patch()).on_last_seen(),
            20 => Step::new("PUT", target, self.object()),
            21 | 22 if has_scale => self.scale(format!("{path}/scale")),
            21..=23 => Step::patch(MERGE, path, json!({"metadata": {"finalizers": null}})),
            _ => return self.delete(path),
        };
        step.add_parameter("fieldManager", self.pick(&MANAGERS));
        if !is_first && self.one_in(12) {
            step.add_parameter("dryRun", "All");
        }
        if self.one_in(10) {
            step.add_parameter("fieldValidation", "Strict");
        }
        step
    }

    fn delete(&mut self, path: String) -> Step {
        // The real garbage collector would race with the steps that follow another policy.
        let mut options = match self.one_in(3) {
            true => {
                json!({"dryRun": ["All"], "propagationPolicy": self.pick(&[None, Some("Orphan"), Some("Foreground")])})
            }
            false => json!({"propagationPolicy": "Background"}),
        };
        if self.one_in(3) {
            options["preconditions"] = self.precondition();
        }
        if self.one_in(4) {
            options["gracePeriodSeconds"] = self.pick(&[0, 5]).into();
        }
        match self.one_in(8) {
            true => Step::new("DELETE", self.everything(), options),
            false => Step::new("DELETE", path, options),
        }
    }

    fn scale(&mut self, path: String) -> Step {
        let scale = json!({
            "apiVersion": "autoscaling/v1", "kind": "Scale",
            "metadata": {"name": self.name}, "spec": {"replicas": self.random.i8(-1..6)},
        });
        match self.random.u8(..5) {
            0 => Step::new("GET", path, Value::Null),
            1 => Step::new("PUT", path, scale),
            2 => Step::patch(
                APPLY,
                format!("{path}?{}", self.pick(&["", "force=true"])),
                scale,
            ),
            _ => Step::patch(MERGE, path, json!({"spec": scale["spec"]})),
        }
    }

    fn precondition(&mut self) -> Value {
        self.pick(&[
            json!({"uid": "$uid"}),
            json!({"uid": "another"}),
            json!({"resourceVersion": "$version"}),
            json!({"resourceVersion": "$version", "uid": "$uid"}),
            json!({"resourceVersion": "1"}),
        ])
    }

    fn named(&self) -> Value {
        json!({"apiVersion": self.api_version, "kind": self.kind(), "metadata": {"name": self.name}})
    }

    fn object(&mut self) -> Value {
        let labels = json!({"app": "a"});
        let pod = json!({"containers": [{"name": "main", "image": "app:1"}]});
        let template = json!({"metadata": {"labels": labels}, "spec": pod});
        let workload = json!({"spec": {"selector": {"matchLabels": labels}, "template": template}});
        let base = self.kind.get("base").cloned().unwrap_or(workload);
        joined(joined(self.named(), base), self.parts(0..4))
    }

    fn new_object(&mut self) -> Value {
        let mut object = self.object();
        if self.kind["cluster"] != true && self.one_in(8) {
            let metadata = json!({"metadata": {"name": null, "generateName": "z-"}});
            json_patch::merge(&mut object, &metadata);
        }
        object
    }

    fn applied(&mut self) -> Value {
        match self.one_in(4) {
            true => joined(self.named(), self.parts(0..3)),
            false => self.object(),
        }
    }

    fn patch(&mut self) -> Value {
        let mut patch = self.parts(1..3);
        if self.one_in(4) {
            *self.somewhere(&mut patch) = Value::Null;
        }
        if self.one_in(40) {
            patch = joined(patch, json!({"metadata": {"managedFields": [{}]}}));
        }
        patch
    }

    fn strategic_patch(&mut self) -> Value {
        let mut patch = self.patch();
        if self.one_in(2) {
            return patch;
        }
        let Value::Object(entries) = self.somewhere(&mut patch) else {
            return patch;
        };
        let list = entries.iter().find(|(_, it)| it.is_array());
        let list = list.map(|(name, items)| (name.clone(), items.clone()));
        let (name, directive) = match (self.random.u8(..4), list) {
            (0, _) => ("$retainKeys".to_owned(), entries.keys().cloned().collect()),
            (1, Some((name, items))) => (format!("$setElementOrder/{name}"), items),
            (2, Some((name, items))) if items[0].is_string() => {
                entries.remove(&name);
                (format!("$deleteFromPrimitiveList/{name}"), items)
            }
            _ => (
                "$patch".to_owned(),
                self.pick(&["delete", "delete", "replace"]).into(),
            ),
        };
        entries.insert(name, directive);
        patch
    }

    fn json_patch(&mut self) -> Value {
        let source = self.object();
        let path = self.random.choice(pointers(&source)).unwrap();
        let op = self.pick(&["add", "add", "replace", "remove", "test"]);
        let mut steps = vec![json!({"op": op, "path": path, "value": source.pointer(&path)})];
        if self.one_in(3) {
            let version = self.pick(&["$version", "$version", "1"]);
            steps
                .push(json!({"op": "test", "path": "/metadata/resourceVersion", "value": version}));
        }
        steps.into()
    }

    fn parts(&mut self, count: std::ops::Range<u8>) -> Value {
        let mut all = json!({});
        for _ in 0..self.random.u8(count) {
            let mut part = self.part();
            if self.one_in(12) {
                self.damage(&mut part);
            }
            all = joined(all, part);
        }
        match self.one_in(10) {
            true => joined(all, json!({"metadata": self.precondition()})),
            false => all,
        }
    }

    fn part(&mut self) -> Value {
        let kind = self.kind;
        match (self.random.u8(..8), kind["pod"].as_str()) {
            (0 | 1, _) => json!({"metadata": self.pick(list(&PARTS["metadata"]))}),
            (2..=4, Some(pointer)) => {
                let steps = pointer.rsplit('/').filter(|step| !step.is_empty());
                steps.fold(
                    self.pick(list(&PARTS["pod"])),
                    |inner, step| json!({step: inner}),
                )
            }
            (5 | 6, _) if kind["workload"] == true => self.pick(list(&PARTS["workload"])),
            _ => self.pick(list(&kind["parts"])),
        }
    }

    fn damage(&mut self, part: &mut Value) {
        // The real garbage collector would act on a damaged reference.
        if part["metadata"].get("ownerReferences").is_some() {
            return;
        }
        let (choice, value) = (self.random.u8(..3), self.somewhere(part));
        *value = match (choice, value.take()) {
            (0, Value::Object(_)) => json!({}),
            (1, known @ Value::Object(_)) => joined(known, json!({"unheardOf": "x"})),
            (0, Value::Array(_)) => json!([]),
            (1, Value::Array(items)) => [items.clone(), items].concat().into(),
            (0, Value::String(_)) => "".into(),
            (1, Value::String(_)) => "Not Valid".into(),
            (0, Value::Number(_)) => (-1).into(),
            (1, Value::Number(_)) => "text".into(),
            _ => Value::Null,
        };
    }

    /// Any value below the root, or the root if there is none.
    fn somewhere<'a>(&mut self, root: &'a mut Value) -> &'a mut Value {
        let pointer = self.random.choice(pointers(root)).unwrap_or_default();
        root.pointer_mut(&pointer).unwrap()
    }

    fn one_in(&mut self, count: u8) -> bool {
        self.random.u8(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        self.random.choice(choices).unwrap().clone()
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// Objects merge, and so do items of the same name. Other items are added.
fn joined(mut base: Value, addition: Value) -> Value {
    match (&mut base, addition) {
        (Value::Object(entries), Value::Object(additions)) => {
            for (name, addition) in additions {
                let entry = entries.entry(name).or_insert(Value::Null);
                *entry = joined(entry.take(), addition);
            }
        }
        (Value::Array(items), Value::Array(additions)) => {
            let known = items.len();
            for addition in additions {
                let is_same = |it: &&mut Value| it.is_object() && it["name"] == addition["name"];
                match items[..known].iter_mut().find(is_same) {
                    Some(item) => *item = joined(item.take(), addition),
                    None => items.push(addition),
                }
            }
        }
        (_, addition) => return addition,
    }
    base
}

/// The JSON pointer of every value below `root`.
fn pointers(root: &Value) -> Vec<String> {
    let entries = root.as_object().into_iter().flatten();
    let entries = entries.map(|(name, value)| (name.replace('/', "~1"), value));
    let items = list(root).iter().enumerate();
    let items = items.map(|(index, item)| (index.to_string(), item));
    let below = entries.chain(items).flat_map(|(step, value)| {
        let rest = pointers(value).into_iter().chain([String::new()]);
        rest.map(move |rest| format!("/{step}{rest}"))
    });
    below.collect()
}
