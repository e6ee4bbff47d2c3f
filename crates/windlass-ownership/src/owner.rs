use serde_json::{Value, json};
use windlass_object::{Gvk, Key, Meta};

use crate::{Error, annotation, error::Problem, reference};

/// An object that owns others. It is namespaced if its key has a namespace.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Owner {
    gvk: Gvk,
    key: Key,
    uid: String,
}

/// How a dependent names its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Link {
    /// By a controller reference: the garbage collector deletes it with its owner.
    Reference,
    /// By the owner annotations, which the garbage collector ignores.
    Annotations,
}

/// Whose an object is, as one owner sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Relation {
    /// It is this owner's.
    Owned(Link),
    /// Its controller reference or its annotations name someone else, described here.
    Foreign(String),
    /// It has neither a controller nor owner annotations.
    Unowned,
}

impl Owner {
    /// An owner. Its version, kind, name and UID may not be empty.
    pub fn new(gvk: Gvk, key: Key, uid: &str) -> Result<Self, Error> {
        let required = [
            ("the version in apiVersion", gvk.version()),
            ("kind", gvk.kind()),
            ("metadata.name", key.name()),
            ("metadata.uid", uid),
        ];
        if let Some(&(field, _)) = required.iter().find(|(_, value)| value.is_empty()) {
            return Err(
                Problem::Missing(field).of(format_args!("owner {} {key}", gvk.group_kind()))
            );
        }
        Ok(Self {
            gvk,
            key,
            uid: uid.to_owned(),
        })
    }

    /// The owner with this kind and metadata.
    pub fn of(gvk: &Gvk, meta: &Meta) -> Result<Self, Error> {
        Self::new(gvk.clone(), meta.key().clone(), meta.uid())
    }

    /// The owner's kind.
    pub fn gvk(&self) -> &Gvk {
        &self.gvk
    }

    /// The owner's namespace and name.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The owner's UID.
    pub fn uid(&self) -> &str {
        &self.uid
    }

    /// The controller reference to this owner, as an entry of `metadata.ownerReferences`.
    ///
    /// It sets `blockOwnerDeletion`, for which the admission plugin
    /// `OwnerReferencesPermissionEnforcement` demands `update` on the owner's `finalizers`.
    pub fn reference(&self) -> Value {
        json!({
            "apiVersion": self.gvk.api_version(),
            "kind": self.gvk.kind(),
            "name": self.key.name(),
            "uid": self.uid,
            "controller": true,
            "blockOwnerDeletion": true,
        })
    }

    /// The annotations that name this owner where a reference cannot.
    pub fn annotations(&self) -> [(&'static str, String); 2] {
        annotation::naming(self)
    }

    /// Whose a live object is. A controller reference outranks the annotations.
    ///
    /// References are compared by UID, so the dependent of an earlier owner of the same name is
    /// foreign until the garbage collector removes it. Annotations hold no UID, so such an owner's
    /// kept objects are this owner's.
    pub fn relation(&self, object: &Meta) -> Relation {
        if let Some(controller) = object.owners().find(|entry| entry.controller) {
            return match controller.uid == self.uid {
                true => Relation::Owned(Link::Reference),
                false => Relation::Foreign(reference::describe(
                    controller.kind,
                    controller.name,
                    controller.uid,
                )),
            };
        }
        match annotation::annotated_owner(object, self.gvk.group_kind()) {
            Ok(Some(key)) if key == self.key => Relation::Owned(Link::Annotations),
            _ => annotation::describe(object).map_or(Relation::Unowned, Relation::Foreign),
        }
    }
}
