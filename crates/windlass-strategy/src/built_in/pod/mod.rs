//! The rules of a Pod, beyond those that it shares with a template.

mod change;
mod defaults;
mod prepare;
mod status;

use std::collections::HashSet;

use serde_json::Value;

use super::kind::{self, Kind, Status, Write};
use crate::field::Field;
use crate::pod_template::{self, annotations, warnings};
use crate::{json, metadata, schema, syntax};

/// The lists of containers that a Pod is created with.
const OWN_CONTAINERS: [&str; 2] = ["containers", "initContainers"];

pub(super) static POD: Kind = Kind {
    pod_spec: Some("spec"),
    alpha_fields: &[
        "status.containerStatuses.allocatedResourcesStatus",
        "status.ephemeralContainerStatuses.allocatedResourcesStatus",
        "status.initContainerStatuses.allocatedResourcesStatus",
        "status.extendedResourceClaimStatus",
    ],
    grace_period: Some(grace_period),
    normalize: defaults::fill,
    begin: |object, old, _| {
        Ok(if old.is_none() {
            prepare::copy_app_armor_annotations(object)
        } else {
            Vec::new()
        })
    },
    prepare: prepare::prepare,
    validate,
    warn,
    status: Some(Status {
        kept_metadata: &["deletionTimestamp", "ownerReferences"],
        prepare: status::prepare,
        warn: status::warn,
        ..Status::checked_by(status::validate)
    }),
    ..Kind::workload("", "Pod", &schema::pod_status::POD)
};

/// With no kubelet running the Pod, there is nothing to wait for.
fn grace_period(pod: &Value, requested: Option<i64>) -> i64 {
    let has_ended = matches!(json::text(&pod["status"]["phase"]), "Succeeded" | "Failed");
    if has_ended || pod["spec"]["nodeName"].is_null() {
        return 0;
    }
    requested
        .or(pod["spec"]["terminationGracePeriodSeconds"].as_i64())
        .unwrap_or_default()
}

fn validate(object: &Field<'_>, write: &Write<'_>) {
    kind::validate_name(object, metadata::DNS_NAME);
    let (metadata, spec) = (object.get("metadata"), object.get("spec"));
    annotations::validate(&metadata.get("annotations"), &spec, write.gates);
    pod_template::validate_spec(&spec, write.gates);
    for image in OWN_CONTAINERS
        .into_iter()
        .flat_map(|list| spec.each(list))
        .map(|it| it.get("image"))
    {
        if image.text().trim() != image.text() {
            image.invalid("must not start or end with white space");
        }
    }
    if metadata.get("annotations").has(annotations::MIRROR) && spec.has("resourceClaims") {
        // The server gives this error a path that prints as an empty key.
        object
            .key("")
            .forbidden("a mirror Pod cannot have resourceClaims");
    }
    validate_volumes(&spec, metadata.text_of("name"));
    if !write.is_create() {
        return change::validate(object, write);
    }
    annotations::validate_agreement_with_fields(metadata.get("annotations").value(), &spec);
    if let Some(ephemeral) = spec.find("ephemeralContainers") {
        ephemeral.forbidden("a new Pod cannot have ephemeral containers");
    }
    if spec.has("nodeName") && spec.has("schedulingGates") {
        spec.get("nodeName")
            .forbidden("cannot be set while there are schedulingGates");
    }
}

fn validate_volumes(spec: &Field<'_>, pod_name: &str) {
    let mut own_claims = HashSet::new();
    for volume in spec
        .each("volumes")
        .filter(|volume| volume.has("ephemeral") && !volume.text_of("name").is_empty())
    {
        let claim = format!("{pod_name}-{}", volume.text_of("name"));
        if !pod_name.is_empty() && !syntax::DNS_SUBDOMAIN.allows(&claim) {
            volume
                .get("name")
                .invalid(format!("gives its claim the invalid name {claim:?}"));
        }
        own_claims.insert(claim);
    }
    for volume in spec.each("volumes") {
        let claim = volume.get("persistentVolumeClaim").get("claimName");
        if own_claims.contains(claim.text()) {
            claim.invalid("is the claim of an ephemeral volume");
        }
        for token in volume
            .get("projected")
            .each("sources")
            .filter_map(|source| source.find("serviceAccountToken"))
        {
            if !spec.has("serviceAccountName") {
                token.forbidden("needs a serviceAccountName");
            }
        }
    }
}

fn warn(object: &Field<'_>, write: &Write<'_>) {
    kind::warn_of_name(object, write);
    if write.is_create() {
        warnings::warn(object);
    }
}
