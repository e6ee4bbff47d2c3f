use std::fmt;
use std::sync::Arc;

use crate::Gvk;

/// Sorts before every character of a name, so keys order by namespace first.
const SEPARATOR: char = '\0';

/// An object's namespace and name. Keys order by namespace, then name.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(Arc<str>);

impl Key {
    /// A key in `namespace`. An empty namespace is none.
    pub fn new(namespace: Option<&str>, name: &str) -> Self {
        let namespace = namespace.unwrap_or_default();
        let mut text = String::with_capacity(namespace.len() + 1 + name.len());
        text.push_str(namespace);
        text.push(SEPARATOR);
        text.push_str(name);
        Self(text.into())
    }

    /// The key of a namespaced object.
    pub fn namespaced(namespace: &str, name: &str) -> Self {
        Self::new(Some(namespace), name)
    }

    /// The key of a cluster-scoped object.
    pub fn cluster(name: &str) -> Self {
        Self::new(None, name)
    }

    /// The namespace, unless the object is cluster-scoped.
    pub fn namespace(&self) -> Option<&str> {
        Some(self.parts().0).filter(|namespace| !namespace.is_empty())
    }

    /// The name.
    pub fn name(&self) -> &str {
        self.parts().1
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once(SEPARATOR).unwrap_or_default()
    }
}

/// `namespace/name`, or `name` alone.
impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(namespace) = self.namespace() {
            write!(f, "{namespace}/")?;
        }
        f.write_str(self.name())
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Key({self})")
    }
}

/// Names one object in a cluster: its kind and its key.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectId {
    gvk: Gvk,
    key: Key,
}

impl ObjectId {
    /// The object of kind `gvk` at `key`.
    pub fn new(gvk: Gvk, key: Key) -> Self {
        Self { gvk, key }
    }

    /// The object's kind.
    pub fn gvk(&self) -> &Gvk {
        &self.gvk
    }

    /// The object's key.
    pub fn key(&self) -> &Key {
        &self.key
    }
}

/// `Deployment.apps shop/web`.
impl fmt::Display for ObjectId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.gvk.group_kind(), self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn an_empty_namespace_is_none() {
        assert_eq!(Key::namespaced("", "a"), Key::cluster("a"));
        assert_eq!(Key::cluster("a").to_string(), "a");
        assert_eq!(Key::namespaced("n", "a").to_string(), "n/a");
    }

    proptest! {
        #[test]
        fn keys_order_by_namespace_then_name(
            a in ("[ab-]{0,3}", "[ab/:-]{0,3}"),
            b in ("[ab-]{0,3}", "[ab/:-]{0,3}"),
        ) {
            let (left, right) = (Key::namespaced(&a.0, &a.1), Key::namespaced(&b.0, &b.1));
            prop_assert_eq!(left.cmp(&right), a.cmp(&b));
            prop_assert_eq!((left.namespace().unwrap_or(""), left.name()), (&*a.0, &*a.1));
        }
    }
}
