//! A set of paths into an object.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::json::{entries, text};
use crate::types::Type;

/// A tree whose steps are written as in `fieldsV1`: `f:name`, `k:{"name":"a"}` or `v:"a"`.
/// No branch is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct FieldSet {
    /// Whether the path to this point is itself in the set.
    pub(super) member: bool,
    pub(super) below: BTreeMap<String, FieldSet>,
}

impl FieldSet {
    /// The set of these dotted paths.
    pub(crate) fn of(paths: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let mut set = Self::default();
        for path in paths {
            let steps = path.as_ref().split('.');
            let end = steps.fold(&mut set, |set, name| {
                set.below.entry(format!("f:{name}")).or_default()
            });
            end.member = true;
        }
        set
    }

    pub(super) fn parse(wire: &Value) -> Self {
        let below = entries(wire).filter(|(step, _)| *step != ".");
        let below: BTreeMap<_, _> = below
            .map(|(step, inner)| (step.clone(), Self::parse(inner)))
            .collect();
        Self {
            member: below.is_empty() || wire.get(".").is_some(),
            below,
        }
    }

    pub(super) fn to_wire(&self) -> Value {
        let below = self.below.iter();
        let below = below.map(|(step, inner)| (step.clone(), inner.to_wire()));
        let itself = (self.member && !self.below.is_empty())
            .then(|| (".".to_owned(), Value::Object(Default::default())));
        Value::Object(itself.into_iter().chain(below).collect())
    }

    pub(crate) fn is_empty(&self) -> bool {
        !self.member && self.below.is_empty()
    }

    pub(super) fn attach(&mut self, step: &str, branch: Self) {
        if !branch.is_empty() {
            self.below.insert(step.to_owned(), branch);
        }
    }

    pub(super) fn add(&mut self, other: &Self) {
        self.member |= other.member;
        for (step, branch) in &other.below {
            self.below.entry(step.clone()).or_default().add(branch);
        }
    }

    pub(super) fn subtract(&mut self, other: &Self) {
        self.member &= !other.member;
        self.edit_shared(other, Self::subtract);
    }

    /// Removes the members of `other`, and all that lies below them.
    pub(super) fn subtract_trees(&mut self, other: &Self) {
        if other.member {
            *self = Self::default();
        }
        self.edit_shared(other, Self::subtract_trees);
    }

    fn edit_shared(&mut self, other: &Self, edit: fn(&mut Self, &Self)) {
        self.below.retain(|step, branch| {
            if let Some(theirs) = other.below.get(step) {
                edit(branch, theirs);
            }
            !branch.is_empty()
        });
    }

    pub(super) fn intersection(&self, other: &Self) -> Self {
        let mut both = Self {
            member: self.member && other.member,
            ..Self::default()
        };
        for (step, branch) in &self.below {
            if let Some(theirs) = other.below.get(step) {
                both.attach(step, branch.intersection(theirs));
            }
        }
        both
    }

    /// Adds each named field that has a member below it, so that it goes when they all do.
    pub(super) fn with_named_parents(mut self, ty: &Type) -> Self {
        for (step, branch) in &mut self.below {
            let name = step.strip_prefix("f:");
            branch.member |= name.is_some_and(|name| ty.field(name).is_some());
            if let Some(inner) = name.map_or(Some(ty.item()), |name| ty.entry(name)) {
                *branch = std::mem::take(branch).with_named_parents(inner);
            }
        }
        self
    }

    /// The members as the server prints them, such as `.spec.containers[name="a"].image`.
    pub(super) fn paths(&self) -> Vec<String> {
        let below = self.below.iter().flat_map(|(step, branch)| {
            let step = print_step(step);
            let paths = branch.paths().into_iter();
            paths.map(move |rest| format!("{step}{rest}"))
        });
        let itself = self.member.then(String::new);
        itself.into_iter().chain(below).collect()
    }
}

fn print_step(step: &str) -> String {
    match step.split_once(':') {
        Some(("k", keys)) => {
            let keys: Value = serde_json::from_str(keys).unwrap_or_default();
            let keys: Vec<_> = entries(&keys)
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            format!("[{}]", keys.join(","))
        }
        Some(("v", value)) => format!("[={value}]"),
        _ => format!(".{}", step.strip_prefix("f:").unwrap_or(step)),
    }
}

/// Whether `entry` of `managedFields` can be read.
pub(super) fn is_well_formed(entry: &Value) -> bool {
    matches!(text(&entry["operation"]), "Apply" | "Update")
        && entry["fieldsType"] == "FieldsV1"
        && !text(&entry["apiVersion"]).is_empty()
}
