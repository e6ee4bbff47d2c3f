//! A revision's objects as children of the resource.

use std::collections::BTreeSet;

use anyhow::Result;
use serde_json::Value;
use windlass::{
    actuation::{Children, Drift},
    manifest,
    object::{Gvk, Key, Meta, ObjectId, Scope},
    ownership::{Dependent, KEEP_ANNOTATION, marks},
};
use windlass_helm::{
    CHART_LABEL, HOOK_ANNOTATION, Redactor, Release, Values, is_member, mark_as_member,
};

use super::{blocking, crds, resource::Resource};
use crate::names::FIELD_MANAGER;

/// The objects of a revision, hooks aside, as they are applied. They are kept packed.
pub(super) struct Members {
    /// Of those whose kinds are served.
    pub(super) ids: Vec<ObjectId>,
    /// Those of them that the chart does not ask to keep.
    pub(super) removable: Vec<ObjectId>,
    /// A kind that the server does not serve.
    pub(super) unserved: Option<Gvk>,
    objects: Box<[u8]>,
    values: Box<[u8]>,
}

impl Members {
    pub(super) async fn of(resource: &Resource<'_>, release: &Release) -> Result<Self> {
        let (mut ids, mut removable, mut unserved) = (Vec::new(), Vec::new(), None);
        let (mut objects, mut seen) = (Vec::new(), BTreeSet::new());
        // A chart may render an object twice. Helm applies both, so the last one counts.
        for object in blocking(|| release.objects())?.into_iter().rev() {
            let (mut object, id) = prepare(resource, release, object).await?;
            mark_as_member(&mut object, &resource.release);
            match id {
                Some(id) if !seen.insert((id.gvk().group_kind().clone(), id.key().clone())) => {
                    continue;
                }
                Some(id) => {
                    removable.extend((!is_kept(&object)).then(|| id.clone()));
                    ids.push(id);
                }
                None => unserved = Some(manifest::gvk(&object)?),
            }
            objects.push(object);
        }
        objects.reverse();
        ids.reverse();
        Ok(Self {
            ids,
            removable,
            unserved,
            objects: pack(&objects)?,
            values: pack(&release.values()?)?,
        })
    }

    pub(super) fn objects(&self) -> Result<Vec<Value>> {
        unpack(&self.objects)
    }

    /// For what the server says about them.
    pub(super) fn redactor(&self, resource: &Resource<'_>) -> Result<Redactor> {
        let mut redactor = resource.redactor(&unpack(&self.values)?);
        self.objects()?
            .iter()
            .for_each(|object| redactor.learn(object));
        Ok(redactor)
    }

    /// Knows the values of their Secrets and, if the revision `is_confidential`, those that the
    /// resource does not show.
    pub(super) fn secrets(
        &self,
        resource: &Resource<'_>,
        is_confidential: bool,
    ) -> Result<Redactor> {
        let mut hidden = Values::new();
        if is_confidential {
            hidden = unpack(&self.values)?;
            subtract(&mut hidden, &resource.public_values()?);
        }
        let mut redactor = Redactor::default();
        redactor.hide_values(&hidden);
        self.objects()?
            .iter()
            .for_each(|object| redactor.learn(object));
        Ok(redactor)
    }
}

/// Adds what every object and hook gets. It has no id if its kind is not served.
pub(super) async fn prepare(
    resource: &Resource<'_>,
    release: &Release,
    mut object: Value,
) -> Result<(Value, Option<ObjectId>)> {
    let scope = scope_of(resource, &manifest::gvk(&object)?).await?;
    // Malformed metadata is left as it is, and refused with its cause when it is applied.
    if Dependent::new(object.clone(), scope.unwrap_or(Scope::Namespaced)).is_err() {
        let id = ObjectId::new(manifest::gvk(&object)?, Key::cluster(""));
        return Ok((object, Some(id)));
    }
    inherit_labels(&mut object);
    let metadata = &mut object["metadata"];
    metadata["labels"][CHART_LABEL] = release.chart_name().into();
    match scope {
        Some(Scope::Cluster) => drop(metadata.as_object_mut().map(|it| it.remove("namespace"))),
        _ if metadata["namespace"].as_str().is_none_or(str::is_empty) => {
            metadata["namespace"] = resource.namespace().into()
        }
        _ => {}
    }
    // Deleting a definition deletes every resource of its kind, whoever made them.
    if crds::is_definition(&object) && object["metadata"]["annotations"][KEEP_ANNOTATION].is_null()
    {
        object["metadata"]["annotations"][KEEP_ANNOTATION] = "keep".into();
    }
    let id = scope.map(|_| ObjectId::of_manifest(&object)).transpose()?;
    Ok((object, id))
}

/// The server gives a Job with no labels those of its Pods, and our marks would prevent that. Only
/// a hook has none, since Helm labels every other object.
fn inherit_labels(object: &mut Value) {
    let (metadata, inherited) = (
        &object["metadata"],
        &object["spec"]["template"]["metadata"]["labels"],
    );
    if (&object["apiVersion"], &object["kind"]) == (&"batch/v1".into(), &"Job".into())
        && metadata["annotations"][HOOK_ANNOTATION].is_string()
        && metadata["labels"]
            .as_object()
            .is_none_or(|it| it.is_empty())
        && inherited.is_object()
    {
        object["metadata"]["labels"] = inherited.clone();
    }
}

/// None if the kind is not served.
pub(super) async fn scope_of(resource: &Resource<'_>, gvk: &Gvk) -> Result<Option<Scope>> {
    match resource.cx.cache().mapper().mapping(gvk).await {
        Ok(mapping) => Ok(Some(mapping.scope())),
        Err(error) if error.is_no_such_kind() => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// An empty set under the watch's rules.
pub(super) fn children<'a>(resource: &Resource<'a>) -> Children<'a> {
    let children = resource.cx.children().field_manager(FIELD_MANAGER);
    match resource.is_watched() {
        true => children,
        false => children.unwatched(),
    }
}

/// An empty set in which what Helm made for this release counts as the resource's.
pub(super) fn members<'a>(resource: &Resource<'a>) -> Children<'a> {
    let (release, adopts) = (resource.release.clone(), resource.options.adopt_release);
    let trusts_helm = !resource.has_lost_tenant();
    // Marks of Windlass speak for themselves: a new namesake may not delete its predecessor's objects.
    let is_ours = move |object: &Meta| {
        trusts_helm
            && is_member(object, &release)
            && (adopts || object.labels().get(marks::IDENTITY_LABEL).is_none())
    };
    let children = children(resource).claim_if(is_ours).respect_autoscalers();
    resource
        .operator
        .watch
        .ignore_fields
        .iter()
        .cloned()
        .fold(children, Children::ignore)
}

/// The set that writes what a revision changes. It prunes nothing, so a rollback finds the release
/// whole, and leaves drift to the repair, so an unchanged object cannot fail the operation.
pub(super) fn changes<'a>(resource: &Resource<'a>, of: &Members) -> Result<Children<'a>> {
    Ok(members(resource)
        .with_all(of.objects()?)
        .drift(Drift::Off)
        .partial())
}

/// The set of all of a revision's objects, which prunes the rest and the `dropped` ones.
pub(super) fn whole<'a>(
    resource: &Resource<'a>,
    of: &Members,
    dropped: Vec<ObjectId>,
) -> Result<Children<'a>> {
    // As with Helm, a hook outlives upgrades, also when the chart no longer renders it.
    let children = members(resource).with_all(of.objects()?).leave_if(is_hook);
    Ok(dropped.into_iter().fold(children, Children::retire))
}

pub(super) fn is_hook(object: &Meta) -> bool {
    object.annotations().get(HOOK_ANNOTATION).is_some()
}

fn is_kept(object: &Value) -> bool {
    let policy = object["metadata"]["annotations"][KEEP_ANNOTATION].as_str();
    policy.is_some_and(|policy| policy.trim().eq_ignore_ascii_case("keep"))
}

/// Leaves only what `other` does not say too.
fn subtract(values: &mut Values, other: &Values) {
    values.retain(|key, value| match (value, other.get(key)) {
        (Value::Object(inner), Some(Value::Object(other))) => {
            subtract(inner, other);
            true
        }
        (value, other) => Some(&*value) != other,
    });
}

fn pack(value: &impl serde::Serialize) -> Result<Box<[u8]>> {
    Ok(lz4_flex::compress_prepend_size(&serde_json::to_vec(value)?).into())
}

fn unpack<T: serde::de::DeserializeOwned>(packed: &[u8]) -> Result<T> {
    Ok(serde_json::from_slice(
        &lz4_flex::decompress_size_prepended(packed)?,
    )?)
}
