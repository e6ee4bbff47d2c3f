use std::collections::BTreeSet;

use windlass_object::{Gvk, Key, Meta, Selector};

use crate::{Share, share::Membership};

/// Which objects to watch or list, and how much of each to keep.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Query {
    pub(crate) filter: Filter,
    pub(crate) namespaces: BTreeSet<String>,
    pub(crate) detail: Detail,
}

/// Which objects of a kind, namespaces aside.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Filter {
    pub(crate) gvk: Gvk,
    pub(crate) labels: Selector,
    pub(crate) fields: String,
    /// The one part that the server knows nothing of.
    pub(crate) membership: Option<Membership>,
}

/// How much of each object is kept. Views that share a watch get the most that any has asked for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Detail {
    /// Only [`Object::meta`](crate::Object::meta). The server sends no more either.
    Metadata,
    /// The whole object but `metadata.managedFields`.
    #[default]
    Body,
    /// The whole object.
    ManagedFields,
}

impl Query {
    /// Every object of a kind.
    pub fn new(gvk: Gvk) -> Self {
        Self {
            filter: Filter {
                gvk,
                labels: Selector::everything(),
                fields: String::new(),
                membership: None,
            },
            namespaces: BTreeSet::new(),
            detail: Detail::default(),
        }
    }

    /// Every object of the kind that a Rust type stands for.
    pub fn of<K: kube::Resource<DynamicType = ()>>() -> Self {
        Self::new(Gvk::new(&K::group(&()), &K::version(&()), &K::kind(&())))
    }

    /// Only in these namespaces. With none, the cache's own apply. A cluster-scoped kind ignores
    /// them.
    #[must_use]
    pub fn namespaces(mut self, namespaces: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.namespaces = namespaces.into_iter().map(Into::into).collect();
        self
    }

    /// Only objects that this label selector matches.
    #[must_use]
    pub fn labels(mut self, selector: Selector) -> Self {
        self.filter.labels = selector;
        self
    }

    /// Only objects that this field selector matches, such as `spec.nodeName=a`. The server judges
    /// its syntax.
    #[must_use]
    pub fn fields(mut self, selector: impl Into<String>) -> Self {
        self.filter.fields = selector.into();
        self
    }

    /// Only the objects of this name.
    #[must_use]
    pub fn named(mut self, name: &str) -> Self {
        self.filter = self.filter.named(name);
        self
    }

    /// Has a watch keep only the objects for which `keys_of` gives a key of a shard that `share` holds.
    /// One that has no key is kept while any shard is. Only clones of this query share its watch.
    #[must_use]
    pub fn within(
        mut self,
        share: &Share,
        keys_of: impl Fn(&Meta) -> Vec<Key> + Send + Sync + 'static,
    ) -> Self {
        self.filter.membership = Some(Membership::new(share, keys_of));
        self
    }

    /// How much of each object to keep.
    #[must_use]
    pub fn detail(mut self, detail: Detail) -> Self {
        self.detail = detail;
        self
    }

    /// The kind.
    pub fn gvk(&self) -> &Gvk {
        &self.filter.gvk
    }

    /// The label selector.
    pub fn label_selector(&self) -> &Selector {
        &self.filter.labels
    }

    /// The field selector, which is empty if there is none.
    pub fn field_selector(&self) -> &str {
        &self.filter.fields
    }

    /// The share that it is [`within`](Self::within).
    pub fn share(&self) -> Option<&Share> {
        self.filter.membership.as_ref().map(|it| &it.share)
    }
}

impl Filter {
    /// Whether a watch keeps an object that the server has sent it.
    pub(crate) fn keeps(&self, object: &Meta) -> bool {
        (self.membership.as_ref()).is_none_or(|it| it.includes(object))
    }

    /// Narrows this to the objects of one name.
    pub(crate) fn named(mut self, name: &str) -> Self {
        if !self.fields.is_empty() {
            self.fields.push(',');
        }
        self.fields.push_str("metadata.name=");
        for character in name.chars() {
            if matches!(character, '\\' | ',' | '=') {
                self.fields.push('\\');
            }
            self.fields.push(character);
        }
        self
    }
}
