//! Paths into an object, and how the items of two lists correspond.

use std::collections::HashSet;
use std::fmt;

use serde_json::Value;

/// Fields that name an item of a list, the most telling first.
const ITEM_NAMES: [&str; 8] = [
    "uid",
    "mountPath",
    "devicePath",
    "name",
    "containerPort",
    "port",
    "ip",
    "topologyKey",
];

/// The field that tells the items of `list` apart, if one does.
pub(super) fn item_name(list: &[Value]) -> Option<&'static str> {
    ITEM_NAMES.into_iter().find(|name| {
        let mut seen = HashSet::new();
        list.iter()
            .all(|item| item.get(name).is_some_and(|value| seen.insert(value)))
    })
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Segment {
    Key(String),
    Index(usize),
}

/// Prints as the API server does: `spec.ports[0].name`.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Path(Vec<Segment>);

impl Path {
    pub(super) fn key(&self, key: &str) -> Self {
        self.then(Segment::Key(key.to_owned()))
    }

    pub(super) fn index(&self, index: usize) -> Self {
        self.then(Segment::Index(index))
    }

    fn then(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }

    pub(super) fn segments(&self) -> &[Segment] {
        &self.0
    }

    pub(super) fn get<'a>(&self, root: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(root, |at, segment| match segment {
            Segment::Key(key) => at.get(key),
            Segment::Index(index) => at.get(index),
        })
    }

    pub(super) fn remove_from(&self, root: &mut Value) {
        let Some((last, parents)) = self.0.split_last() else {
            return;
        };
        let parent = parents.iter().try_fold(root, |at, segment| match segment {
            Segment::Key(key) => at.get_mut(key),
            Segment::Index(index) => at.get_mut(index),
        });
        match (parent, last) {
            (Some(Value::Object(fields)), Segment::Key(key)) => drop(fields.remove(key)),
            (Some(Value::Array(items)), Segment::Index(at)) if *at < items.len() => {
                items.remove(*at);
            }
            _ => {}
        }
    }
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, segment) in self.0.iter().enumerate() {
            match segment {
                Segment::Key(key) if key.contains('.') => write!(f, "[{key}]")?,
                Segment::Key(key) if position == 0 => f.write_str(key)?,
                Segment::Key(key) => write!(f, ".{key}")?,
                Segment::Index(index) => write!(f, "[{index}]")?,
            }
        }
        Ok(())
    }
}
