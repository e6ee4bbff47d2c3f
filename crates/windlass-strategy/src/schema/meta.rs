//! The types of `meta/v1`.

use super::Type::{Bool, Int64, List, Map, Opaque, Struct, Text, Time};
use super::{Shape, always, omit_zero, optional};

/// What objects of every kind have.
pub(crate) static ANY_OBJECT: Shape = Shape::new(&[
    omit_zero("apiVersion", Text),
    omit_zero("kind", Text),
    always("metadata", Struct(&OBJECT_META)),
]);

pub(super) static OBJECT_META: Shape = Shape::new(&[
    omit_zero("name", Text),
    omit_zero("generateName", Text),
    omit_zero("namespace", Text),
    omit_zero("selfLink", Text),
    omit_zero("uid", Text),
    omit_zero("resourceVersion", Text),
    omit_zero("generation", Int64),
    optional("creationTimestamp", Time),
    optional("deletionTimestamp", Time),
    optional("deletionGracePeriodSeconds", Int64),
    omit_zero("labels", Map(&Text)),
    omit_zero("annotations", Map(&Text)),
    omit_zero("ownerReferences", List(&Struct(&OWNER_REFERENCE))),
    omit_zero("finalizers", List(&Text)),
    omit_zero("managedFields", List(&Opaque)),
]);

static OWNER_REFERENCE: Shape = Shape::new(&[
    always("apiVersion", Text),
    always("kind", Text),
    always("name", Text),
    always("uid", Text),
    optional("controller", Bool),
    optional("blockOwnerDeletion", Bool),
]);

pub(super) static LABEL_SELECTOR: Shape = Shape::new(&[
    omit_zero("matchLabels", Map(&Text)),
    omit_zero("matchExpressions", List(&Struct(&REQUIREMENT))),
]);

/// One expression of a label selector or a node selector.
pub(super) static REQUIREMENT: Shape = Shape::new(&[
    always("key", Text),
    always("operator", Text),
    omit_zero("values", List(&Text)),
]);

/// A reference to an object of the same namespace.
pub(super) static LOCAL_REFERENCE: Shape = Shape::new(&[omit_zero("name", Text)]);

/// What the conditions of most built-in kinds have.
pub(super) static CONDITION: Shape = Shape::new(&[
    always("type", Text),
    always("status", Text),
    optional("lastTransitionTime", Time),
    omit_zero("reason", Text),
    omit_zero("message", Text),
]);

pub(super) static PROBED_CONDITION: Shape =
    Shape::new(&[optional("lastProbeTime", Time)]).extending(&CONDITION);
