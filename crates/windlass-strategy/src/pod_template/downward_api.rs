//! References to a Pod's own fields and resources, from variables and from files.

use super::volumes::validate_file;
use crate::field::Field;
use crate::schema::volume::DOWNWARD_FILE;
use crate::syntax;

pub(super) const IN_VARIABLES: &[&str] = &[
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
    "spec.nodeName",
    "spec.serviceAccountName",
    "status.hostIP",
    "status.hostIPs",
    "status.podIP",
    "status.podIPs",
];
const IN_FILES: &[&str] = &[
    "metadata.annotations",
    "metadata.labels",
    "metadata.name",
    "metadata.namespace",
    "metadata.uid",
];
/// Fields that the server recognizes, and allows in neither place.
const NOWHERE: &[&str] = &["spec.restartPolicy", "spec.schedulerName", "status.phase"];

const RESOURCES: &[&str] = &[
    "limits.cpu",
    "limits.ephemeral-storage",
    "limits.memory",
    "requests.cpu",
    "requests.ephemeral-storage",
    "requests.memory",
];
const CPU_DIVISORS: &[&str] = &["1m", "1"];
const BYTE_DIVISORS: &[&str] = &[
    "1", "1k", "1M", "1G", "1T", "1P", "1E", "1Ki", "1Mi", "1Gi", "1Ti", "1Pi", "1Ei",
];

/// Checks the `items` of a volume or a projection. The server reports them all at `source` itself.
pub(super) fn validate_files(source: &Field<'_>) {
    for file in source.each("items").map(|file| file.at(source)) {
        validate_file(&file);
        match (file.find("fieldRef"), file.find("resourceFieldRef")) {
            (Some(selector), other) => {
                validate_field(&selector, IN_FILES);
                if other.is_some() {
                    file.invalid("fieldRef and resourceFieldRef exclude each other");
                }
            }
            (None, Some(selector)) if selector.has("containerName") => validate_resource(&selector),
            (None, Some(selector)) => {
                selector.get("containerName").required("");
                validate_divisor(&selector);
            }
            (None, None) if DOWNWARD_FILE.has_newer_choice(file.value()) => {}
            (None, None) => file.required("each item needs fieldRef or resourceFieldRef"),
        }
    }
}

pub(super) fn validate_field(selector: &Field<'_>, allowed: &[&str]) {
    let path = selector.get("fieldPath");
    if !path.require() {
        return;
    }
    let name = if path.text() == "spec.host" {
        "spec.nodeName"
    } else {
        path.text()
    };
    match name
        .strip_suffix("']")
        .and_then(|open| open.split_once("['"))
    {
        _ if selector.text_of("apiVersion") != "v1" => path.invalid("needs apiVersion v1"),
        Some(("metadata.annotations", key)) => selector.text_matches(key, syntax::ANNOTATION_KEY),
        Some(("metadata.labels", key)) => selector.text_matches(key, syntax::QUALIFIED_NAME),
        _ if allowed.contains(&name) => {}
        _ if [IN_VARIABLES, IN_FILES, NOWHERE]
            .iter()
            .any(|known| known.contains(&name)) =>
        {
            path.not_supported(allowed)
        }
        _ => path.invalid("is not a field that a Pod can read"),
    }
}

pub(super) fn validate_resource(selector: &Field<'_>) {
    let resource = selector.get("resource");
    if !is_huge_pages(resource.text()) {
        resource.require_one_of(RESOURCES);
    }
    validate_divisor(selector);
}

fn validate_divisor(selector: &Field<'_>) {
    let allowed = match selector.text_of("resource") {
        "limits.cpu" | "requests.cpu" => CPU_DIVISORS,
        resource if RESOURCES.contains(&resource) || is_huge_pages(resource) => BYTE_DIVISORS,
        _ => return,
    };
    let divisor = selector.get("divisor");
    if divisor.text() != "0" && !allowed.contains(&divisor.text()) {
        divisor.invalid(format!("must be one of {}", allowed.join(", ")));
    }
}

fn is_huge_pages(resource: &str) -> bool {
    resource.starts_with("limits.hugepages-") || resource.starts_with("requests.hugepages-")
}
