use std::sync::Arc;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use windlass_object::{Gvk, Scope};

/// How the server exposes one version of one kind. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mapping(pub(crate) Arc<Resource>);

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Resource {
    pub(crate) gvk: Gvk,
    pub(crate) scope: Scope,
    pub(crate) plural: String,
    pub(crate) singular: String,
    pub(crate) short_names: Vec<String>,
    pub(crate) verbs: Vec<String>,
    pub(crate) subresources: Vec<String>,
}

impl Mapping {
    /// The group, version and kind.
    pub fn gvk(&self) -> &Gvk {
        &self.0.gvk
    }

    /// Whether objects of this kind live in a namespace.
    pub fn scope(&self) -> Scope {
        self.0.scope
    }

    /// The resource's name in URLs and RBAC rules, such as `daemonsets`.
    pub fn plural(&self) -> &str {
        &self.0.plural
    }

    /// The singular name, such as `daemonset`.
    pub fn singular(&self) -> &str {
        &self.0.singular
    }

    /// The abbreviations, such as `ds`.
    pub fn short_names(&self) -> &[String] {
        &self.0.short_names
    }

    /// Whether the resource has a verb, such as `watch`. This says nothing about permission.
    pub fn supports(&self, verb: &str) -> bool {
        self.0.verbs.iter().any(|known| known == verb)
    }

    /// Whether the resource has a subresource, such as `status` or `scale`.
    pub fn has_subresource(&self, name: &str) -> bool {
        self.0.subresources.iter().any(|known| known == name)
    }

    /// The percent-encoded URL path of one object or, without a name, of the collection.
    ///
    /// A cluster-scoped kind ignores the namespace. Text that no object can be named (empty, `.`,
    /// `..`, or with a `/`) gives a path that the server refuses, never that of something else.
    pub fn path(&self, namespace: Option<&str>, name: Option<&str>) -> String {
        let mut path = version_path(self.gvk().group(), self.gvk().version());
        if let (Scope::Namespaced, Some(namespace)) = (self.scope(), namespace) {
            push_segment(&mut path, "namespaces");
            push_segment(&mut path, namespace);
        }
        push_segment(&mut path, self.plural());
        if let Some(name) = name {
            push_segment(&mut path, name);
        }
        path
    }
}

/// The document that lists the versions of a group.
pub(crate) fn index_path(group: &str) -> &'static str {
    if group.is_empty() { "/api" } else { "/apis" }
}

pub(crate) fn version_path(group: &str, version: &str) -> String {
    let mut path = index_path(group).to_owned();
    if !group.is_empty() {
        push_segment(&mut path, group);
    }
    push_segment(&mut path, version);
    path
}

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'-')
    .remove(b'.')
    .remove(b'_')
    .remove(b'~')
    .remove(b':');

fn push_segment(path: &mut String, text: &str) {
    path.push('/');
    // The server decodes a path before it splits it, so escaping alone would let `a/status` name a
    // subresource, and an empty name the whole collection. It refuses any name with a `%`.
    if matches!(text, "" | "." | "..") {
        path.push_str("%25");
    }
    path.extend(utf8_percent_encode(&text.replace('/', "%2F"), ESCAPED));
}
