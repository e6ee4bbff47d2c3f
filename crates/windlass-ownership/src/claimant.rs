use std::fmt::Write;

use serde_json::{Value, json};
use windlass_object::{GroupKind, Key, Meta, ObjectId};

use crate::{
    Link, OWNER_ANNOTATION, Owner, Relation, Signature, annotated_owner,
    marks::{self, CONTROLLER_LABEL, IDENTITY_LABEL, OWNER_LABEL, PROGRAM_LABEL, TIE_LABEL},
};

/// How a child hangs on its owner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    /// By a controller reference, so the garbage collector deletes it with its owner.
    Reference,
    /// By the owner annotations, so only its controller can.
    Annotations,
    /// By the annotations. It is no longer desired, and something kept it from being deleted.
    Spared,
    /// By the annotations. Its owner may write to it, and never delete it.
    Borrowed,
}

impl Tie {
    /// The tie that a child's label states.
    pub fn of(child: &Meta) -> Option<Self> {
        let label = child.labels().get(TIE_LABEL)?;
        let all = [
            Self::Reference,
            Self::Annotations,
            Self::Spared,
            Self::Borrowed,
        ];
        all.into_iter().find(|tie| tie.label() == label)
    }

    fn label(self) -> &'static str {
        match self {
            Self::Reference => "reference",
            Self::Annotations => "annotations",
            Self::Spared => "spared",
            Self::Borrowed => "borrowed",
        }
    }
}

/// What an object's marks prove.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Provenance {
    /// This controller made or adopted this very object, under this name, for this owner.
    Ours,
    /// It was marked for an earlier owner of this name, or as [`Tie::Borrowed`].
    Borrowed,
    /// It names this owner but not itself: a child from format 1, or a copy of one.
    Unproven,
    /// It is someone else's, as this text says.
    Foreign(String),
    /// It has no owner, or only the marks of an object that it was copied from.
    Unowned,
}

/// One owner under one controller. It marks children, and tells them from all other objects.
#[derive(Clone, Debug)]
pub struct Claimant {
    owner: Owner,
    signature: Signature,
    predecessors: Vec<String>,
    was_in_format_1: bool,
}

impl Claimant {
    /// An owner that has never been restored.
    pub fn new(owner: Owner, signature: Signature) -> Self {
        Self {
            owner,
            signature,
            predecessors: Vec::new(),
            was_in_format_1: false,
        }
    }

    /// Adds the UIDs that the owner had before it was restored from a backup. Format 1 kept no
    /// record of them, so an owner that `was_in_format_1` may have had any.
    #[must_use]
    pub fn restored_from(mut self, uids: Vec<String>, was_in_format_1: bool) -> Self {
        (self.predecessors, self.was_in_format_1) = (uids, was_in_format_1);
        self
    }

    /// The owner.
    pub fn owner(&self) -> &Owner {
        &self.owner
    }

    /// The controller.
    pub fn signature(&self) -> &Signature {
        &self.signature
    }

    /// The owner's UID, and then its earlier ones.
    pub fn uids(&self) -> impl Iterator<Item = &str> {
        std::iter::once(self.owner.uid()).chain(self.predecessors.iter().map(String::as_str))
    }

    /// The value of [`IDENTITY_LABEL`] for the child of this kind and key.
    pub fn identity(&self, kind: &GroupKind, key: &Key) -> String {
        let (owner_kind, owner) = (self.owner.gvk().group_kind(), self.owner.key());
        let mut names = String::with_capacity(256);
        let _ = write!(names, "{owner_kind} {owner} {kind} {key}");
        marks::digest(&names)
    }

    /// Whose an object of this kind is.
    pub fn provenance(&self, kind: &GroupKind, object: &Meta) -> Provenance {
        let labels = object.labels();
        let names_owner = match self.owner.relation(object) {
            Relation::Owned(_) => true,
            Relation::Unowned => false,
            _ if object
                .owners()
                .any(|it| it.controller && self.had_uid(it.uid)) =>
            {
                true
            }
            Relation::Foreign(other) => {
                return Provenance::Foreign(format!("it belongs to {other}"));
            }
        };
        let (controller, program) = (labels.get(CONTROLLER_LABEL), labels.get(PROGRAM_LABEL));
        let identity = labels.get(IDENTITY_LABEL);
        if identity.is_some_and(|it| it != self.identity(kind, object.key())) {
            return Provenance::Unowned;
        }
        if controller.is_some_and(|it| it != self.signature.controller())
            || program.is_some_and(|it| Some(it) != self.signature.program())
        {
            let names = [program, controller]
                .into_iter()
                .flatten()
                .collect::<Vec<_>>();
            return match names_owner || identity.is_some() {
                true => Provenance::Foreign(format!("controller {} manages it", names.join("."))),
                false => Provenance::Unowned,
            };
        }
        let is_for_owner = labels.get(OWNER_LABEL).map(|uid| self.had_uid(uid));
        match (identity.is_some(), is_for_owner) {
            (true, _) if Tie::of(object) == Some(Tie::Borrowed) => Provenance::Borrowed,
            (true, Some(true)) => Provenance::Ours,
            (true, None) if self.is_referred_to_by(object) => Provenance::Ours,
            (true, _) => Provenance::Borrowed,
            (false, Some(true)) => Provenance::Unproven,
            (false, None) if names_owner => Provenance::Unproven,
            (false, Some(false)) if names_owner && self.was_in_format_1 => Provenance::Unproven,
            (false, Some(false)) if names_owner || self.was_in_format_1 => Provenance::Borrowed,
            (false, _) => Provenance::Unowned,
        }
    }

    /// Whether the garbage collector can tie an object in this namespace to the owner.
    pub fn reaches(&self, namespace: Option<&str>) -> bool {
        self.owner
            .key()
            .namespace()
            .is_none_or(|own| Some(own) == namespace)
    }

    /// Whether the garbage collector would delete `object` with the owner.
    pub fn is_referred_to_by(&self, object: &Meta) -> bool {
        object.owners().any(|it| it.uid == self.owner.uid())
    }

    /// Whether a child has lost the reference that this owner gave it, as in an orphan deletion.
    ///
    /// The garbage collector also takes the reference from a child that has another owner.
    pub fn has_lost_reference(&self, child: &Meta) -> bool {
        let had_reference = match Tie::of(child) {
            Some(tie) => tie == Tie::Reference,
            None => child.annotations().get(OWNER_ANNOTATION).is_none(),
        };
        had_reference
            && child.labels().get(OWNER_LABEL) == Some(self.owner.uid())
            && child.owners().next().is_none()
    }

    /// Whether a child has exactly the marks of this tie.
    pub fn has_marked(&self, kind: &GroupKind, child: &Meta, tie: Tie) -> bool {
        let mut references = child.owners().filter(|it| self.had_uid(it.uid));
        let is_linked = match (tie, references.next(), references.next()) {
            (Tie::Reference, Some(only), None) => {
                (only.uid, only.controller) == (self.owner.uid(), true)
                    && only.api_version == self.owner.gvk().api_version()
                    && child.annotations().get(OWNER_ANNOTATION).is_none()
            }
            (Tie::Reference, ..) | (_, Some(_), _) => false,
            _ => annotated_owner(child, self.owner.gvk().group_kind())
                .is_ok_and(|key| key.as_ref() == Some(self.owner.key())),
        };
        let labels = self.labels(kind, child.key(), tie);
        is_linked
            && labels
                .iter()
                .all(|(key, value)| child.labels().get(key) == value.as_deref())
    }

    /// Adds the marks of a tie to a desired form that has none, and whose `metadata` is well-formed.
    pub fn mark(&self, id: &ObjectId, form: &mut Value, tie: Tie) {
        let link = if tie == Tie::Reference {
            Link::Reference
        } else {
            Link::Annotations
        };
        self.mark_as_in_format_1(form, link);
        for (key, value) in self.labels(id.gvk().group_kind(), id.key(), tie) {
            if let Some(value) = value {
                form["metadata"]["labels"][key] = value.into();
            }
        }
    }

    /// Adds only the marks that format 1 had, which its digests cover.
    pub fn mark_as_in_format_1(&self, form: &mut Value, link: Link) {
        let metadata = &mut form["metadata"];
        metadata["labels"][CONTROLLER_LABEL] = self.signature.controller().into();
        metadata["labels"][OWNER_LABEL] = self.owner.uid().into();
        match link {
            Link::Reference => {
                metadata["ownerReferences"] = self.references(&metadata["ownerReferences"], true);
            }
            Link::Annotations => {
                for (key, value) in self.owner.annotations() {
                    metadata["annotations"][key] = value.into();
                }
            }
        }
    }

    /// The merge patch for `metadata` that gives a child with these owner `references` the marks of
    /// a tie, or with none takes every mark away.
    pub fn retie(&self, id: &ObjectId, references: &Value, tie: Option<Tie>) -> Value {
        let refers = tie == Some(Tie::Reference);
        let mut patch = json!({"ownerReferences": self.references(references, refers)});
        let Some(tie) = tie else {
            patch["labels"] = marks::LABELS
                .into_iter()
                .map(|key| (key, Value::Null))
                .collect();
            patch["annotations"] = marks::ANNOTATIONS
                .into_iter()
                .map(|key| (key, Value::Null))
                .collect();
            return patch;
        };
        patch["labels"] = self
            .labels(id.gvk().group_kind(), id.key(), tie)
            .into_iter()
            .collect();
        for (key, value) in self.owner.annotations() {
            patch["annotations"][key] = (!refers).then_some(value).into();
        }
        patch
    }

    fn references(&self, references: &Value, refers: bool) -> Value {
        let is_anothers = |it: &&Value| !it["uid"].as_str().is_some_and(|uid| self.had_uid(uid));
        let others = references
            .as_array()
            .into_iter()
            .flatten()
            .filter(is_anothers);
        others
            .cloned()
            .chain(refers.then(|| self.owner.reference()))
            .collect()
    }

    fn labels(&self, kind: &GroupKind, key: &Key, tie: Tie) -> [(&'static str, Option<String>); 5] {
        [
            (
                CONTROLLER_LABEL,
                Some(self.signature.controller().to_owned()),
            ),
            (PROGRAM_LABEL, self.signature.program().map(str::to_owned)),
            (OWNER_LABEL, Some(self.owner.uid().to_owned())),
            (IDENTITY_LABEL, Some(self.identity(kind, key))),
            (TIE_LABEL, Some(tie.label().to_owned())),
        ]
    }

    fn had_uid(&self, uid: &str) -> bool {
        self.uids().any(|it| it == uid)
    }
}
