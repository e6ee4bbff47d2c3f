use std::{borrow::Cow, fmt};

use serde_json::Value;
use windlass_object::{Meta, ObjectId, Scope, text::with_causes};
use windlass_ownership::{Claimant, Dependent, Injector, Link, Owner, marks};

use crate::{
    FieldChange, Identity, Ignore, Kind,
    blanks::drop_placeholders,
    diff::written_changes,
    form::{drop_owners_records, drop_unwritable, fold_string_data},
    ignore::Held,
    kinds::{is_job, is_kind},
};

/// An object as the reconciler asked for it.
#[derive(Clone, Default)]
pub struct Wish {
    /// Its manifest.
    pub object: Value,
    /// It waits until the children of every lower stage are ready.
    pub stage: usize,
    /// It is made once for this input, and replaced for another.
    pub once_for: Option<String>,
    /// It is created if it is missing, and never changed.
    pub is_fixed: bool,
    /// It is never deleted.
    pub is_spared: bool,
    /// It is sent as it is, with no marks.
    pub is_verbatim: bool,
}

/// A desired object, ready to be applied once it is marked.
pub struct Child {
    pub(crate) id: ObjectId,
    pub(crate) identity: Identity,
    pub(crate) form: Value,
    /// Of the input if it has one, and otherwise of the form.
    pub(crate) digest: String,
    pub(crate) stage: usize,
    pub(crate) has_input: bool,
    pub(crate) is_fixed: bool,
    pub(crate) is_spared: bool,
    pub(crate) is_kept: bool,
    is_verbatim: bool,
    /// The rules that cover some field of it. The first few take their fields out of the digest.
    ignored: Vec<Ignore>,
    undigested: usize,
}

impl Child {
    /// Checks a wish, or says what is wrong with it. The fields that `ignored` covers are no part
    /// of the digest, so a password that is generated each time causes no update.
    pub fn new(
        wish: Wish,
        kind: &Kind<'_>,
        owner: &Owner,
        ignored: &[Ignore],
    ) -> Result<Self, String> {
        let had_annotations = wish.object["metadata"]["annotations"]
            .as_object()
            .is_some_and(|it| it.is_empty());
        let mut dependent =
            Dependent::new(wish.object, kind.scope).map_err(|it| with_causes(&it))?;
        if !wish.is_verbatim {
            // This defaults the namespace, and drops any reference to the owner that the wish had.
            let injector = Injector::new(owner.clone()).annotations_only();
            injector
                .inject(&mut dependent)
                .map_err(|it| with_causes(&it))?;
        }
        let (stated, is_kept) = (dependent.id(), dependent.is_kept());
        let mut form = dependent.into_value();
        if stated.key().name().is_empty() {
            return Err(
                "metadata.name is required: a generated name could not be found again".into(),
            );
        }
        if kind.scope == Scope::Namespaced && stated.key().namespace().is_none() {
            let problem = "metadata.namespace is required, as the owner is cluster-scoped";
            form["metadata"]["namespace"] = owner.key().namespace().ok_or(problem)?.into();
        }
        let id = ObjectId::of_manifest(&form).map_err(|it| it.to_string())?;
        drop_unwritable(&mut form, kind);
        drop_placeholders(&mut form, id.gvk());
        if !wish.is_verbatim {
            refuse_another_controller(&form)?;
            marks::strip(&mut form);
            drop_owners_records(&mut form);
            if had_annotations {
                form["metadata"]["annotations"] = Value::Object(Default::default());
            }
            if is_kind(id.gvk(), "", "Secret") {
                fold_string_data(&mut form);
            }
        }
        // Another crate may have turned on serde_json's `preserve_order`.
        form.sort_all_objects();
        let mut child = Self {
            identity: Identity::from(&id),
            id,
            form,
            digest: String::new(),
            stage: wish.stage,
            has_input: wish.once_for.is_some(),
            is_fixed: wish.is_fixed,
            is_spared: wish.is_spared,
            is_kept,
            is_verbatim: wish.is_verbatim,
            ignored: Vec::new(),
            undigested: 0,
        };
        ignored.iter().for_each(|rule| child.ignore(rule));
        child.undigested = child.ignored.len();
        child.digest = match wish.once_for {
            // Its form may be random, and a digest of a password would help to guess it.
            _ if child.is_fixed => marks::digest(""),
            Some(input) => marks::digest(&input),
            None => child.digest_of(&child.form),
        };
        Ok(child)
    }

    /// Its kind and key.
    pub fn id(&self) -> &ObjectId {
        &self.id
    }

    /// Its desired form, with no marks.
    pub fn form(&self) -> &Value {
        &self.form
    }

    /// Adds a rule that may come and go without a change of the digest.
    pub fn ignore(&mut self, rule: &Ignore) {
        if !rule.hold(&self.id, &self.form, &self.form).is_empty() {
            self.ignored.push(rule.clone());
        }
    }

    /// Whether a rule covers any field of it.
    pub(crate) fn ignores_anything(&self) -> bool {
        !self.ignored.is_empty()
    }

    /// All of it that its drift depends on.
    pub fn version(&self) -> impl std::hash::Hash {
        (&self.digest, &self.ignored)
    }

    /// Whether its form sets a status, as it can for a kind with no such subresource.
    pub fn writes_status(&self) -> bool {
        self.form.get("status").is_some()
    }

    /// The fields in which two versions of its object differ, marks and status aside.
    pub fn changes(&self) -> impl FnOnce(Value, Value) -> Vec<FieldChange> + Send + use<> {
        let (writes_status, is_verbatim) = (self.writes_status(), self.is_verbatim);
        move |mut before, mut after| {
            for object in [&mut before, &mut after]
                .into_iter()
                .filter(|_| !is_verbatim)
            {
                marks::strip(object);
                if let Some(Value::Object(metadata)) = object.get_mut("metadata")
                    && let Some(Value::Array(mut references)) = metadata.remove("ownerReferences")
                {
                    references.retain(|it| it["controller"] != true);
                    metadata.extend(
                        (!references.is_empty())
                            .then(|| ("ownerReferences".into(), references.into())),
                    );
                }
            }
            written_changes(before, after, writes_status)
        }
    }

    pub(crate) fn held<'a>(&'a self, live: &'a Value) -> impl Iterator<Item = Held> {
        self.ignored
            .iter()
            .flat_map(|rule| rule.hold(&self.id, &self.form, live))
    }

    /// Whether it is a Job that the cluster removes some time after it has finished.
    pub(crate) fn expires(&self) -> bool {
        is_job(self.id.gvk()) && !self.form["spec"]["ttlSecondsAfterFinished"].is_null()
    }

    /// Whether this form is the one that was last applied to `live`.
    pub(crate) fn was_applied_to(&self, live: &Meta, claimant: &Claimant) -> bool {
        if self.is_fixed {
            return true;
        }
        if let Some(digest) = live.labels().get(marks::DIGEST) {
            return digest == self.digest;
        }
        let in_format_1 = |link| {
            let mut form = self.form.clone();
            claimant.mark_as_in_format_1(&mut form, link);
            form.sort_all_objects();
            self.digest_of(&form)
        };
        let links = [Link::Reference, Link::Annotations];
        (live.annotations().get(marks::DIGEST))
            .is_some_and(|it| links.into_iter().any(|link| in_format_1(link) == it))
    }

    fn digest_of(&self, form: &Value) -> String {
        let mut counted = Cow::Borrowed(form);
        let rules = self.ignored.iter().take(self.undigested);
        for field in rules.flat_map(|rule| rule.hold(&self.id, form, form)) {
            field.blank(counted.to_mut());
        }
        marks::digest(&counted.to_string())
    }
}

fn refuse_another_controller(form: &Value) -> Result<(), String> {
    let mut references = form["metadata"]["ownerReferences"]
        .as_array()
        .into_iter()
        .flatten();
    references
        .find(|it| it["controller"] == true)
        .map_or(Ok(()), |other| {
            let (kind, name) = (&other["kind"], &other["name"]);
            Err(format!(
                "metadata.ownerReferences already names {kind} {name} as the controller"
            ))
        })
}

/// Shows no content: it may be a Secret.
impl fmt::Debug for Child {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Child({})", self.id)
    }
}

impl fmt::Debug for Wish {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Wish(at stage {})", self.stage)
    }
}
