use std::fmt::Display;

use windlass_object::text::shorten;

/// A field or annotation that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct GateError(String);

impl GateError {
    /// An annotation has none of the values that it may have.
    pub fn annotation(key: &str, value: &str, expected: impl Display) -> Self {
        let value = shorten(value, 80);
        Self(format!(
            "annotation {key} is {value:?}, expected {expected}"
        ))
    }

    /// Something else is wrong with an annotation.
    pub fn in_annotation(key: &str, problem: impl Display) -> Self {
        Self(format!("annotation {key}: {problem}"))
    }

    /// Says that the fault is in the object's namespace.
    #[must_use]
    pub fn in_namespace(self, namespace: &str) -> Self {
        Self(format!("namespace {namespace}: {self}"))
    }

    pub(crate) fn field(path: &[&str], expected: &str) -> Self {
        Self(format!("{} is not {expected}", path.join(".")))
    }
}
