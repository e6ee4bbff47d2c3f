//! The rules of the small built-in kinds that controllers need around their workloads.

use serde_json::{Value, json};
use windlass_strategy::{FieldError, GarbageCollection};

use super::{DEFINITIONS, NAMESPACES, definition};
use crate::json::{self, items, items_mut, text};

const RBAC: &str = "rbac.authorization.k8s.io";

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub(super) default: fn(&mut Value),
    /// Gets the old object on an update.
    pub(super) prepare: fn(&mut Value, Option<&Value>),
    pub(super) validate: fn(&Value) -> Vec<FieldError>,
    /// The fields that are written as null when they are not set.
    pub(super) nulls: &'static [&'static str],
    pub(super) immutable: &'static [&'static str],
    pub(super) counts_generations: bool,
    pub(super) keeps_empty_text: bool,
    pub(super) takes_any_name: bool,
    pub(super) update_creates: bool,
    pub(super) needs_version: bool,
    pub(super) garbage_collection: GarbageCollection,
}

impl Rules {
    pub(super) const USUAL: Self = Self {
        default: |_| {},
        prepare: |_, _| {},
        validate: |_| Vec::new(),
        nulls: &[],
        immutable: &[],
        counts_generations: false,
        keeps_empty_text: false,
        takes_any_name: false,
        update_creates: false,
        needs_version: false,
        garbage_collection: GarbageCollection::DeleteDependents,
    };
}

pub(super) fn of(collection: &str) -> Option<Rules> {
    let permissions = Rules {
        takes_any_name: true,
        update_creates: true,
        ..Rules::USUAL
    };
    Some(match collection {
        NAMESPACES => Rules {
            default: default_namespace,
            prepare: prepare_namespace,
            validate: validate_namespace,
            ..Rules::USUAL
        },
        DEFINITIONS => definition::RULES,
        // The `Scale` of any kind, which has no collection.
        ".autoscaling" => Rules {
            default: |scale| {
                if scale["spec"]["replicas"] == 0 {
                    json::remove(scale, "spec.replicas");
                }
            },
            ..Rules::USUAL
        },
        "serviceaccounts" => Rules::USUAL,
        "events" => Rules {
            default: default_event,
            nulls: &["eventTime", "firstTimestamp", "lastTimestamp"],
            validate: validate_event,
            garbage_collection: GarbageCollection::Unsupported,
            ..permissions
        },
        "leases.coordination.k8s.io" => Rules {
            validate: validate_lease,
            keeps_empty_text: true,
            update_creates: true,
            needs_version: true,
            ..Rules::USUAL
        },
        "priorityclasses.scheduling.k8s.io" => Rules {
            default: default_priority_class,
            validate: validate_priority_class,
            immutable: &["value", "preemptionPolicy"],
            counts_generations: true,
            keeps_empty_text: true,
            ..Rules::USUAL
        },
        _ => match collection.strip_suffix(RBAC)? {
            "roles." | "clusterroles." => Rules {
                nulls: &["rules"],
                validate: validate_role,
                ..permissions
            },
            _ => Rules {
                default: default_binding,
                validate: validate_binding,
                immutable: &["roleRef"],
                ..permissions
            },
        },
    })
}

/// The keys of field selectors, besides the name and the namespace.
pub(super) fn selectable(collection: &str) -> &'static [&'static str] {
    match collection {
        NAMESPACES => &["status.phase"],
        "secrets" => &["type"],
        "services" => &["spec.clusterIP", "spec.type"],
        "pods" => &[
            "spec.nodeName",
            "spec.restartPolicy",
            "spec.schedulerName",
            "spec.serviceAccountName",
            "status.nominatedNodeName",
            "status.phase",
            "status.podIP",
        ],
        "events" => &[
            "involvedObject.apiVersion",
            "involvedObject.fieldPath",
            "involvedObject.kind",
            "involvedObject.name",
            "involvedObject.namespace",
            "involvedObject.resourceVersion",
            "involvedObject.uid",
            "reason",
            "reportingComponent",
            "type",
        ],
        _ => &[],
    }
}

/// An error for each `(field, requirement, whether it is met)` that is not met.
pub(super) fn unmet<'a>(
    checks: impl IntoIterator<Item = (&'a str, &'a str, bool)>,
) -> Vec<FieldError> {
    let failed = checks.into_iter().filter(|(.., met)| !met);
    (failed.map(|(path, detail, _)| FieldError::invalid(path, Value::Null, detail))).collect()
}

fn default_namespace(namespace: &mut Value) {
    let name = json::name(namespace).to_owned();
    if !name.is_empty() {
        json::fill(namespace, "metadata.labels", json!({}));
        namespace["metadata"]["labels"]["kubernetes.io/metadata.name"] = name.into();
    }
    json::fill(namespace, "status.phase", "Active");
}

fn prepare_namespace(namespace: &mut Value, old: Option<&Value>) {
    default_namespace(namespace);
    let mut finalizers = items(&namespace["spec"]["finalizers"]).to_vec();
    if !finalizers.contains(&"kubernetes".into()) {
        finalizers.push("kubernetes".into());
    }
    match old {
        Some(old) => json::copy(namespace, old, "spec.finalizers"),
        None => json::set(namespace, "spec.finalizers", finalizers),
    }
}

fn validate_namespace(namespace: &Value) -> Vec<FieldError> {
    let name = json::name(namespace);
    let is_label = name.len() <= 63 && !name.contains('.');
    unmet([("metadata.name", "must be a DNS label", is_label)])
}

fn default_event(event: &mut Value) {
    if event["count"] == 0 {
        json::remove(event, "count");
    }
}

fn validate_event(event: &Value) -> Vec<FieldError> {
    let agrees = match (
        text(&event["involvedObject"]["namespace"]),
        json::namespace(event),
    ) {
        ("", own) => own == "default" || (own == "kube-system" && event["eventTime"].is_string()),
        (theirs, own) => theirs == own || event["eventTime"].is_string(),
    };
    let detail = "does not match event.namespace";
    unmet([("involvedObject.namespace", detail, agrees)])
}

fn validate_lease(lease: &Value) -> Vec<FieldError> {
    let at_least = |path, least| {
        let met = json::get(lease, path).as_i64().is_none_or(|it| it >= least);
        (path, "is too small", met)
    };
    unmet([
        at_least("spec.leaseDurationSeconds", 1),
        at_least("spec.leaseTransitions", 0),
    ])
}

fn default_priority_class(class: &mut Value) {
    json::fill(class, "preemptionPolicy", "PreemptLowerPriority");
    if class["description"] == "" {
        json::remove(class, "description");
    }
    if class["globalDefault"] == false {
        json::remove(class, "globalDefault");
    }
}

fn validate_priority_class(class: &Value) -> Vec<FieldError> {
    let is_low = class["value"].as_i64() <= Some(1_000_000_000);
    let is_known = matches!(
        text(&class["preemptionPolicy"]),
        "Never" | "PreemptLowerPriority"
    );
    let is_free = !json::name(class).starts_with("system-");
    unmet([
        ("value", "must be at most 1000000000", is_low),
        ("preemptionPolicy", "is not supported", is_known),
        ("metadata.name", "must not start with system-", is_free),
    ])
}

fn validate_role(role: &Value) -> Vec<FieldError> {
    let checks = items(&role["rules"]).iter().flat_map(|rule| {
        let has = |field: &str| !items(&rule[field]).is_empty();
        let has_target = match has("nonResourceURLs") {
            true => role["kind"] == "ClusterRole" && !has("apiGroups") && !has("resources"),
            false => has("apiGroups") && has("resources"),
        };
        let targets = "each needs apiGroups and resources, or in a ClusterRole only URLs";
        [
            ("rules", "each needs a verb", has("verbs")),
            ("rules", targets, has_target),
        ]
    });
    unmet(checks)
}

fn default_binding(binding: &mut Value) {
    if binding["roleRef"]["apiGroup"] == "" {
        json::set(binding, "roleRef.apiGroup", RBAC);
    }
    for subject in items_mut(binding, "/subjects") {
        if matches!(text(&subject["kind"]), "User" | "Group") {
            json::fill(subject, "apiGroup", RBAC);
        }
    }
}

fn validate_binding(binding: &Value) -> Vec<FieldError> {
    let (role, is_local) = (&binding["roleRef"], binding["kind"] == "RoleBinding");
    let is_role = role["kind"] == "ClusterRole" || (is_local && role["kind"] == "Role");
    let names_role = is_role && role["apiGroup"] == RBAC && role["name"] != "";
    let subjects = items(&binding["subjects"]).iter().map(|subject| {
        let is_complete = match text(&subject["kind"]) {
            "User" | "Group" => subject["apiGroup"] == RBAC,
            "ServiceAccount" => {
                subject["apiGroup"].is_null() && (is_local || subject["namespace"].is_string())
            }
            _ => false,
        };
        let detail = "each must name a user, a group or a service account";
        ("subjects", detail, is_complete && subject["name"] != "")
    });
    unmet(subjects.chain([("roleRef", "must name a role", names_role)]))
}
