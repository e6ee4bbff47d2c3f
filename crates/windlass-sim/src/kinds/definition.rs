//! CustomResourceDefinitions: their own rules, and the resources that they define.

use serde_json::{Value, json};
use windlass_strategy::FieldError;

use super::custom::Custom;
use super::rules::{Rules, unmet};
use super::{Model, Resource, schema, validation};
use crate::error::{Error, Result};
use crate::json::{self, items, items_mut, text};

pub(super) const RULES: Rules = Rules {
    default,
    prepare,
    validate,
    immutable: &["spec.group", "spec.scope", "spec.names.kind"],
    nulls: &["status.conditions", "status.storedVersions"],
    counts_generations: true,
    needs_version: true,
    ..Rules::USUAL
};

fn default(definition: &mut Value) {
    let kind = text(&definition["spec"]["names"]["kind"]).to_owned();
    json::fill(definition, "spec.names.singular", kind.to_lowercase());
    json::fill(definition, "spec.names.listKind", format!("{kind}List"));
    json::fill(definition, "spec.conversion.strategy", "None");
    if definition["spec"]["preserveUnknownFields"] == false {
        json::remove(definition, "spec.preserveUnknownFields");
    }
    for version in items_mut(definition, "/spec/versions") {
        if version["deprecated"] == false {
            json::remove(version, "deprecated");
        }
    }
    if definition["status"]["storedVersions"].is_null() {
        record_stored_version(definition);
    }
}

fn prepare(definition: &mut Value, _: Option<&Value>) {
    record_stored_version(definition);
    default(definition);
}

fn record_stored_version(definition: &mut Value) {
    let mut stored = items(&definition["status"]["storedVersions"]).to_vec();
    let versions = items(&definition["spec"]["versions"]).iter();
    for version in versions.filter(|it| it["storage"] == true).take(1) {
        if !stored.contains(&version["name"]) {
            stored.push(version["name"].clone());
        }
    }
    json::set(definition, "status.storedVersions", stored);
}

fn validate(definition: &Value) -> Vec<FieldError> {
    let spec = &definition["spec"];
    let (group, versions) = (text(&spec["group"]), items(&spec["versions"]));
    let name = format!("{}.{group}", text(&spec["names"]["plural"]));
    let has_name = json::name(definition) == name;
    let has_scope = matches!(text(&spec["scope"]), "Namespaced" | "Cluster");
    let has_storage = versions.iter().filter(|it| it["storage"] == true).count() == 1;
    let mut stored = items(&definition["status"]["storedVersions"]).iter();
    let keeps_stored = stored.all(|name| versions.iter().any(|it| it["name"] == *name));
    let mut errors = unmet([
        ("metadata.name", "must be the plural and group", has_name),
        ("spec.group", "must have a dot", group.contains('.')),
        ("spec.scope", "must be Namespaced or Cluster", has_scope),
        ("spec.names.kind", "is needed", spec["names"]["kind"] != ""),
        ("spec.versions", "need one storage version", has_storage),
        ("status.storedVersions", "must all stay", keeps_stored),
    ]);
    for (index, version) in versions.iter().enumerate() {
        let path = format!("spec.versions[{index}].schema.openAPIV3Schema");
        schema::walk(schema_of(version), path.into(), &mut |node, path| {
            let is_untyped = ["preserve-unknown-fields", "int-or-string"]
                .iter()
                .any(|it| node[format!("x-kubernetes-{it}")] == true);
            if text(&node["type"]).is_empty() && !is_untyped {
                errors.push(FieldError::required(path.child("type"), ""));
            }
            if node["type"] == "array" && !node["items"].is_object() {
                errors.push(FieldError::required(path.child("items"), ""));
            }
            if node.get("$ref").is_some() {
                errors.push(FieldError::forbidden(path.child("$ref"), "not supported"));
            }
        });
    }
    errors
}

pub(super) fn schema_of(version: &Value) -> &Value {
    &version["schema"]["openAPIV3Schema"]
}

/// Refuses a definition whose objects the simulator could not treat as the real server does.
pub(crate) fn require_modelled(definition: &Value) -> Result<()> {
    let mut missing = (definition["spec"]["conversion"]["strategy"] != "None")
        .then(|| "conversion webhooks".to_owned());
    for version in items(&definition["spec"]["versions"]) {
        let schema = schema_of(version);
        schema::walk(schema, "".into(), &mut |node, _| {
            missing = missing.take().or_else(|| validation::not_modelled(node));
        });
        missing = missing.or_else(|| validation::cel::Rules::compile(schema).err());
    }
    let name = json::name(definition);
    missing.map_or(Ok(()), |what| {
        Err(Error::not_modelled(format!("{what}, which {name} uses")))
    })
}

/// One for each version that is served.
pub(crate) fn resources_of(definition: &Value) -> impl Iterator<Item = Resource> {
    let (spec, names) = (&definition["spec"], &definition["spec"]["names"]);
    let versions = items(&spec["versions"]).iter();
    versions.filter(|it| it["served"] == true).map(move |it| {
        let mut main = json!({
            "apiVersion": format!("{}/{}", text(&spec["group"]), text(&it["name"])),
            "name": names["plural"], "singularName": "", "kind": names["kind"],
            "namespaced": spec["scope"] == "Namespaced", "verbs": ["get", "patch", "update"],
        });
        let mut listings = Vec::new();
        for subresource in ["status", "scale"] {
            let mut listing = main.clone();
            listing["name"] = format!("{}/{subresource}", text(&names["plural"])).into();
            if subresource == "scale" {
                let scale = json!({"group": "autoscaling", "version": "v1", "kind": "Scale"});
                json_patch::merge(&mut listing, &scale);
            }
            listings.extend((it["subresources"][subresource].is_object()).then_some(listing));
        }
        let verbs = "delete deletecollection get list patch create update watch".split(' ');
        main["verbs"] = verbs.collect();
        main["singularName"] = names["singular"].clone();
        json::copy(&mut main, names, "shortNames");
        json::copy(&mut main, names, "categories");
        listings.insert(0, main);
        let custom = Custom::new(definition, it);
        Resource::new(listings, Model::Custom(Box::new(custom)))
    })
}
