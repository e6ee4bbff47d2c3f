//! Containers of all three sorts, and what sets the sorts apart.

use std::collections::HashSet;

use super::{Pod, env, handlers, mounts, network, resources, security};
use crate::field::Field;
use crate::schema::container::RESTART_RULE;
use crate::syntax;

pub(super) const PULL_POLICIES: &[&str] = &["Always", "IfNotPresent", "Never"];
const HANDLER_FIELDS: &[&str] = &[
    "lifecycle",
    "livenessProbe",
    "readinessProbe",
    "startupProbe",
];

pub(super) fn validate(pod: &Pod<'_>) {
    let mut names = HashSet::new();
    let regular = pod.spec.get("containers");
    regular.require();
    for container in regular.items() {
        validate_common(&container, pod);
        if !names.insert(container.text_of("name")) {
            container.get("name").duplicate();
        }
        validate_restart_rules(&container);
        handlers::validate(&container, &pod.spec);
    }
    network::validate_host_ports(regular.items());

    let init = pod.spec.get("initContainers");
    let unnamed_before = names.contains("");
    for container in init.items() {
        validate_common(&container, pod);
        let name = container.text_of("name");
        if !names.insert(name) && (unnamed_before || !name.is_empty()) {
            container.get("name").duplicate();
        }
        validate_init(&container, pod);
        // They run one by one, so each is checked alone, and the server then calls each the first.
        network::validate_host_ports([container.at(&init.index(0))]);
    }

    if let Some(ephemeral) = pod.spec.find("ephemeralContainers") {
        let targets = names.clone();
        for container in ephemeral.items() {
            validate_common(&container, pod);
            if !names.insert(container.text_of("name")) {
                container.get("name").duplicate();
            }
            validate_ephemeral(&container, &targets);
        }
    }
}

fn validate_common(container: &Field<'_>, pod: &Pod<'_>) {
    container.get("name").require_matching(syntax::DNS_LABEL);
    container.get("image").require();
    container
        .get("terminationMessagePolicy")
        .one_of(&["File", "FallbackToLogsOnError"]);
    container.get("imagePullPolicy").one_of(PULL_POLICIES);
    network::validate_ports(container);
    env::validate(container);
    mounts::validate(container, &pod.volumes);
    resources::validate_container(container, pod);
    security::validate_container(&container.get("securityContext"), &pod.spec);
}

fn validate_init(container: &Field<'_>, pod: &Pod<'_>) {
    validate_restart_rules(container);
    if is_sidecar(container) {
        handlers::validate(container, &pod.spec);
    } else {
        for field in container.find_all(HANDLER_FIELDS) {
            field.forbidden("an init container needs restartPolicy Always for this");
        }
    }
}

pub(crate) fn is_sidecar(init_container: &Field<'_>) -> bool {
    init_container.text_of("restartPolicy") == "Always"
}

fn validate_ephemeral(container: &Field<'_>, targets: &HashSet<&str>) {
    let image = container.get("image");
    if image.text().trim() != image.text() {
        image.invalid("must not start or end with white space");
    }
    if let Some(target) = container
        .find("targetContainerName")
        .filter(|target| !targets.contains(target.text()))
    {
        target.not_found("must name a container of the Pod");
    }
    let resources = container
        .find("resources")
        .filter(|resources| resources.entries().next().is_some());
    let sub_paths = container
        .each("volumeMounts")
        .flat_map(|mount| [mount.find("subPath"), mount.find("subPathExpr")]);
    container
        .find_all(&[
            "ports",
            "resizePolicy",
            "restartPolicy",
            "restartPolicyRules",
        ])
        .chain(container.find_all(HANDLER_FIELDS))
        .chain(resources)
        .chain(sub_paths.flatten())
        .for_each(|field| field.forbidden("an ephemeral container cannot have this"));
}

/// With `ContainerRestartRules` off, all that is left to see here is a sidecar's `Always`.
fn validate_restart_rules(container: &Field<'_>) {
    let (policy, rules) = (
        container.get("restartPolicy"),
        container.get("restartPolicyRules"),
    );
    if rules.is_set() && !policy.is_set() {
        policy.required("restartPolicyRules need it");
    }
    policy.one_of(&["Always", "Never", "OnFailure"]);
    rules.no_more_items_than(20);
    for rule in rules.items() {
        if rule.text_of("action") != "Restart" {
            rule.get("action").not_supported(&["Restart"]);
        }
        let codes = rule.get("exitCodes");
        if codes.is_set() {
            if !matches!(codes.text_of("operator"), "In" | "NotIn") {
                codes.get("operator").not_supported(&["In", "NotIn"]);
            }
            codes.get("values").no_more_items_than(255);
        } else if !RESTART_RULE.has_newer_choice(rule.value()) {
            codes.required("");
        }
    }
}
