//! Paths to fields, written as the server writes them.

use std::borrow::Cow;
use std::fmt;

use serde_json::Value;

/// The place of a field in an object, such as `spec.containers[0].resources.limits[cpu]`.
///
/// It converts from that text. Put a map key that holds a dot in brackets.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct FieldPath(Vec<Segment>);

/// One step of a [`FieldPath`].
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Segment {
    /// A field of a struct.
    Field(Cow<'static, str>),
    /// An item of a list.
    Index(usize),
    /// An entry of a map.
    Key(String),
}

impl FieldPath {
    /// The path of the object itself.
    pub fn root() -> Self {
        Self::default()
    }

    /// The path of a field of this struct.
    pub fn child(&self, name: impl Into<Cow<'static, str>>) -> Self {
        self.then(Segment::Field(name.into()))
    }

    /// The path of an item of this list.
    pub fn index(&self, index: usize) -> Self {
        self.then(Segment::Index(index))
    }

    /// The path of an entry of this map.
    pub fn key(&self, key: impl Into<String>) -> Self {
        self.then(Segment::Key(key.into()))
    }

    /// The steps, outermost first.
    pub fn segments(&self) -> &[Segment] {
        &self.0
    }

    /// Whether this is `prefix` or lies inside it. A field and a key of the same name are alike.
    pub fn starts_with(&self, prefix: &Self) -> bool {
        let mut pairs = self.0.iter().zip(&prefix.0);
        self.0.len() >= prefix.0.len() && pairs.all(|(own, other)| own.name() == other.name())
    }

    /// The value at this path.
    pub fn get<'a>(&self, object: &'a Value) -> Option<&'a Value> {
        self.0
            .iter()
            .try_fold(object, |value, step| match (step, value) {
                (Segment::Index(index), Value::Array(items)) => items.get(*index),
                _ => value.get(&*step.name()),
            })
    }

    pub(crate) fn get_mut<'a>(&self, object: &'a mut Value) -> Option<&'a mut Value> {
        descend(object, &self.0)
    }

    /// Takes the value at this path out of `object`.
    pub fn remove(&self, object: &mut Value) -> Option<Value> {
        let (last, parents) = self.0.split_last()?;
        let parent = descend(object, parents)?;
        match (last, parent) {
            (Segment::Index(index), Value::Array(items)) => {
                (*index < items.len()).then(|| items.remove(*index))
            }
            (_, parent) => parent.as_object_mut()?.remove(&*last.name()),
        }
    }

    fn then(&self, segment: Segment) -> Self {
        Self(self.0.iter().cloned().chain([segment]).collect())
    }
}

fn descend<'a>(object: &'a mut Value, steps: &[Segment]) -> Option<&'a mut Value> {
    steps
        .iter()
        .try_fold(object, |value, step| match (step, value) {
            (Segment::Index(index), Value::Array(items)) => items.get_mut(*index),
            (_, value) => value.get_mut(&*step.name()),
        })
}

impl Segment {
    /// `labels[8]` parses as an index, and must still find the key `8`.
    fn name(&self) -> Cow<'_, str> {
        match self {
            Self::Field(name) => Cow::Borrowed(name),
            Self::Key(key) => Cow::Borrowed(key),
            Self::Index(index) => Cow::Owned(index.to_string()),
        }
    }
}

impl From<&str> for FieldPath {
    fn from(mut text: &str) -> Self {
        let mut segments = Vec::new();
        while !text.is_empty() {
            if let Some(bracketed) = text.strip_prefix('[') {
                let (inside, rest) = bracketed.split_once(']').unwrap_or((bracketed, ""));
                segments.push(match inside.parse::<usize>() {
                    Ok(index) if index.to_string() == inside => Segment::Index(index),
                    _ => Segment::Key(inside.to_owned()),
                });
                text = rest;
            } else {
                let dotless = text.trim_start_matches('.');
                let (name, rest) =
                    dotless.split_at(dotless.find(['.', '[']).unwrap_or(dotless.len()));
                if !name.is_empty() {
                    segments.push(Segment::Field(name.to_owned().into()));
                }
                text = rest;
            }
        }
        Self(segments)
    }
}

impl From<String> for FieldPath {
    fn from(text: String) -> Self {
        text.as_str().into()
    }
}

impl fmt::Display for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .iter()
            .enumerate()
            .try_for_each(|(position, segment)| match segment {
                Segment::Field(name) if position == 0 => f.write_str(name),
                Segment::Field(name) => write!(f, ".{name}"),
                Segment::Index(index) => write!(f, "[{index}]"),
                Segment::Key(key) => write!(f, "[{key}]"),
            })
    }
}

impl fmt::Debug for FieldPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{self}`")
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn text_round_trips() {
        for text in ["", "spec", "a.b[0].c", "labels[a.io/b]", "a[007][1]"] {
            assert_eq!(FieldPath::from(text).to_string(), text);
        }
    }

    #[test]
    fn reads_and_removes_items_and_numeric_keys() {
        let mut object = json!({"list": [1, 2], "map": {"8": true, "a.b": 3}});
        assert_eq!(FieldPath::from("map[a.b]").get(&object), Some(&json!(3)));
        assert_eq!(
            FieldPath::from("map[8]").remove(&mut object),
            Some(json!(true))
        );
        assert_eq!(
            FieldPath::from("list[0]").remove(&mut object),
            Some(json!(1))
        );
        assert_eq!(FieldPath::from("list[5]").remove(&mut object), None);
        assert_eq!(object, json!({"list": [2], "map": {"a.b": 3}}));
    }

    #[test]
    fn a_prefix_is_whole_segments() {
        let path = FieldPath::from("metadata.labels[app]");
        assert!(path.starts_with(&"metadata.labels.app".into()));
        assert!(!path.starts_with(&"metadata.label".into()));
    }
}
