//! Environment variables.

use std::collections::HashMap;

use super::{all_containers, downward_api};
use crate::field::Field;
use crate::schema::Shape;
use crate::schema::container::{ENV_FROM, ENV_SOURCE};
use crate::syntax;

const VALUE_SOURCES: &[&str] = &[
    "fieldRef",
    "resourceFieldRef",
    "configMapKeyRef",
    "secretKeyRef",
    "fileKeyRef",
];
const BULK_SOURCES: &[&str] = &["configMapRef", "secretRef"];

pub(super) fn validate(container: &Field<'_>) {
    for variable in container.each("env") {
        variable.get("name").require_matching(syntax::VARIABLE_NAME);
        if let Some(source) = variable.find("valueFrom") {
            validate_source(&source);
            if variable.has("value") {
                source.invalid("cannot be set together with value");
            }
        }
    }
    let list = container.get("envFrom");
    for source in list.items() {
        source.get("prefix").matches(syntax::VARIABLE_NAME);
        for reference in source.find_all(BULK_SOURCES) {
            reference
                .get("name")
                .require_matching(syntax::DNS_SUBDOMAIN_PREFIX);
        }
        validate_one_source(&source.at(&list), &ENV_FROM, BULK_SOURCES);
    }
}

fn validate_source(source: &Field<'_>) {
    if let Some(selector) = source.find("fieldRef") {
        downward_api::validate_field(&selector, downward_api::IN_VARIABLES);
    }
    if let Some(selector) = source.find("resourceFieldRef") {
        downward_api::validate_resource(&selector);
    }
    for selector in source.find_all(&["configMapKeyRef", "secretKeyRef"]) {
        selector
            .get("name")
            .text_matches(selector.text_of("name"), syntax::DNS_SUBDOMAIN);
        selector.get("key").require_matching(syntax::DATA_KEY);
    }
    if let Some(selector) = source.find("fileKeyRef") {
        selector.get("key").require_matching(syntax::VARIABLE_NAME);
        selector
            .get("volumeName")
            .require_matching(syntax::DNS_LABEL);
        selector.get("path").require_matching(syntax::NO_BACKSTEPS);
    }
    validate_one_source(source, &ENV_SOURCE, VALUE_SOURCES);
}

fn validate_one_source(holder: &Field<'_>, shape: &Shape, sources: &[&'static str]) {
    match holder.find_all(sources).count() {
        1 => {}
        0 if shape.has_newer_choice(holder.value()) => {}
        _ => holder.invalid(format!("needs exactly one of {}", sources.join(", "))),
    }
}

/// Checks that each `fileKeyRef` reads from an `emptyDir` of the Pod.
pub(super) fn validate_file_volumes(spec: &Field<'_>) {
    let is_empty_dir: HashMap<_, _> = spec
        .each("volumes")
        .map(|volume| (volume.text_of("name"), volume.has("emptyDir")))
        .collect();
    let variables = all_containers(spec).flat_map(|container| container.each("env"));
    for selector in variables.filter_map(|variable| variable.find("valueFrom")?.find("fileKeyRef"))
    {
        let name = selector.get("volumeName");
        match is_empty_dir.get(name.text()) {
            Some(true) => {}
            Some(false) => name.invalid("must name an emptyDir volume"),
            None => name.not_found("must name a volume of the Pod"),
        }
    }
}
