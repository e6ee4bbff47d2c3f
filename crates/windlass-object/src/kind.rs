use std::fmt;
use std::sync::Arc;

/// A kind, whatever its version. The core group is empty.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GroupKind {
    group: Arc<str>,
    kind: Arc<str>,
}

impl GroupKind {
    /// The kind `kind` of `group`.
    pub fn new(group: &str, kind: &str) -> Self {
        Self {
            group: group.into(),
            kind: kind.into(),
        }
    }

    /// The API group.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The kind's name.
    pub fn kind(&self) -> &str {
        &self.kind
    }

    /// This kind at `version`.
    pub fn with_version(&self, version: &str) -> Gvk {
        Gvk {
            group_kind: self.clone(),
            version: version.into(),
        }
    }
}

/// `Deployment.apps`, or `Pod` in the core group.
impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.group() {
            "" => f.write_str(&self.kind),
            group => write!(f, "{}.{group}", self.kind),
        }
    }
}

/// A group, version and kind.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Gvk {
    group_kind: GroupKind,
    version: Arc<str>,
}

impl Gvk {
    /// The kind `kind` of `group` at `version`.
    pub fn new(group: &str, version: &str, kind: &str) -> Self {
        GroupKind::new(group, kind).with_version(version)
    }

    /// The kind that an object's `apiVersion` and `kind` fields name.
    pub fn from_api_version(api_version: &str, kind: &str) -> Result<Self, ApiVersionError> {
        let (group, version) = split_api_version(api_version)?;
        Ok(Self::new(group, version, kind))
    }

    /// The API group.
    pub fn group(&self) -> &str {
        self.group_kind.group()
    }

    /// The version.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// The kind's name.
    pub fn kind(&self) -> &str {
        self.group_kind.kind()
    }

    /// The kind without its version.
    pub fn group_kind(&self) -> &GroupKind {
        &self.group_kind
    }

    /// The value of the `apiVersion` field.
    pub fn api_version(&self) -> String {
        match self.group() {
            "" => self.version().to_owned(),
            group => format!("{group}/{}", self.version),
        }
    }
}

/// `Deployment.v1.apps`, as kubectl takes it, or `Pod.v1`.
impl fmt::Display for Gvk {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.kind(), self.version)?;
        match self.group() {
            "" => Ok(()),
            group => write!(f, ".{group}"),
        }
    }
}

/// Splits an `apiVersion` into group and version. Either may be empty, as in Kubernetes.
pub fn split_api_version(api_version: &str) -> Result<(&str, &str), ApiVersionError> {
    match api_version.split_once('/') {
        None => Ok(("", api_version)),
        Some((_, version)) if version.contains('/') => Err(ApiVersionError(api_version.to_owned())),
        Some(parts) => Ok(parts),
    }
}

/// An `apiVersion` with more than one slash.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("apiVersion {0:?} is neither `version` nor `group/version`")]
pub struct ApiVersionError(String);

/// Whether a kind's objects live in namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Scope {
    /// Each object is in one namespace.
    Namespaced,
    /// Objects have no namespace.
    Cluster,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn api_versions_split_as_in_kubernetes() {
        assert_eq!(split_api_version("v1"), Ok(("", "v1")));
        assert_eq!(split_api_version("apps/v1"), Ok(("apps", "v1")));
        assert_eq!(split_api_version(""), Ok(("", "")));
        assert_eq!(split_api_version("/"), Ok(("", "")));
        assert!(split_api_version("a/b/c").is_err());
    }

    #[test]
    fn the_core_group_is_not_printed() {
        let (pod, set) = (
            Gvk::new("", "v1", "Pod"),
            Gvk::new("apps", "v1", "ReplicaSet"),
        );
        assert_eq!(
            [
                pod.to_string(),
                pod.group_kind().to_string(),
                pod.api_version()
            ],
            ["Pod.v1", "Pod", "v1"]
        );
        assert_eq!(
            [
                set.to_string(),
                set.group_kind().to_string(),
                set.api_version()
            ],
            ["ReplicaSet.v1.apps", "ReplicaSet.apps", "apps/v1"]
        );
    }
}
