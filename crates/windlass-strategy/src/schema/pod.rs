//! The types of a pod template, apart from its containers and volumes.

use serde_json::Value;

use super::Type::{Amount, Bool, Int32, Int64, List, Map, Struct, Text};
use super::container::{CONTAINER, EPHEMERAL_CONTAINER, POD_RESOURCES, SHARED_SECURITY};
use super::meta::{LABEL_SELECTOR, LOCAL_REFERENCE, OBJECT_META, REQUIREMENT};
use super::volume::VOLUME;
use super::{Shape, always, omit_zero, optional};
use crate::json;

pub(crate) static POD_TEMPLATE: Shape = Shape::new(&[
    always("metadata", Struct(&OBJECT_META)),
    always("spec", Struct(&POD_SPEC)),
]);

pub(super) static POD_SPEC: Shape = Shape::new(&[
    omit_zero("volumes", List(&Struct(&VOLUME))),
    omit_zero("initContainers", List(&Struct(&CONTAINER))),
    omit_zero("containers", List(&Struct(&CONTAINER))),
    omit_zero("ephemeralContainers", List(&Struct(&EPHEMERAL_CONTAINER))),
    omit_zero("restartPolicy", Text).or_text("Always"),
    optional("terminationGracePeriodSeconds", Int64).or_int(30),
    optional("activeDeadlineSeconds", Int64),
    omit_zero("dnsPolicy", Text).or_text("ClusterFirst"),
    omit_zero("nodeSelector", Map(&Text)),
    omit_zero("serviceAccountName", Text),
    omit_zero("serviceAccount", Text),
    optional("automountServiceAccountToken", Bool),
    omit_zero("nodeName", Text),
    omit_zero("hostNetwork", Bool),
    omit_zero("hostPID", Bool),
    omit_zero("hostIPC", Bool),
    optional("shareProcessNamespace", Bool),
    always("securityContext", Struct(&POD_SECURITY)),
    omit_zero("imagePullSecrets", List(&Struct(&LOCAL_REFERENCE))),
    omit_zero("hostname", Text),
    omit_zero("subdomain", Text),
    optional("affinity", Struct(&AFFINITY)),
    omit_zero("schedulerName", Text).or_text("default-scheduler"),
    omit_zero("tolerations", List(&Struct(&TOLERATION))),
    omit_zero("hostAliases", List(&Struct(&HOST_ALIAS))),
    omit_zero("priorityClassName", Text),
    optional("priority", Int32),
    optional("dnsConfig", Struct(&DNS_CONFIG)),
    omit_zero("readinessGates", List(&Struct(&READINESS_GATE))),
    optional("runtimeClassName", Text),
    optional("enableServiceLinks", Bool),
    optional("preemptionPolicy", Text),
    omit_zero("overhead", Map(&Amount)),
    omit_zero(
        "topologySpreadConstraints",
        List(&Struct(&SPREAD_CONSTRAINT)),
    ),
    optional("setHostnameAsFQDN", Bool),
    optional("os", Struct(&NAMED)),
    optional("hostUsers", Bool),
    omit_zero("schedulingGates", List(&Struct(&NAMED))),
    omit_zero("resourceClaims", List(&Struct(&RESOURCE_CLAIM))),
    optional("resources", Struct(&POD_RESOURCES)),
    optional("hostnameOverride", Text),
])
.finished_by(mirror_service_account);

/// The `spec` of a template, cut down to its tolerations.
pub(crate) static TOLERATIONS: Shape =
    Shape::new(&[omit_zero("tolerations", List(&Struct(&TOLERATION)))]);

static TOLERATION: Shape = Shape::new(&[
    omit_zero("key", Text),
    omit_zero("operator", Text),
    omit_zero("value", Text),
    omit_zero("effect", Text),
    optional("tolerationSeconds", Int64),
]);

static NAMED: Shape = Shape::new(&[always("name", Text)]);

static POD_SECURITY: Shape = Shape::new(&[
    omit_zero("supplementalGroups", List(&Int64)),
    optional("supplementalGroupsPolicy", Text),
    optional("fsGroup", Int64),
    omit_zero("sysctls", List(&Struct(&SYSCTL))),
    optional("fsGroupChangePolicy", Text),
    optional("seLinuxChangePolicy", Text),
])
.extending(&SHARED_SECURITY);

static SYSCTL: Shape = Shape::new(&[always("name", Text), always("value", Text)]);

static HOST_ALIAS: Shape = Shape::new(&[always("ip", Text), omit_zero("hostnames", List(&Text))]);

static DNS_CONFIG: Shape = Shape::new(&[
    omit_zero("nameservers", List(&Text)),
    omit_zero("searches", List(&Text)),
    omit_zero("options", List(&Struct(&DNS_OPTION))),
]);

static DNS_OPTION: Shape = Shape::new(&[omit_zero("name", Text), optional("value", Text)]);

static READINESS_GATE: Shape = Shape::new(&[always("conditionType", Text)]);

pub(crate) static RESOURCE_CLAIM: Shape = Shape::new(&[
    always("name", Text),
    optional("resourceClaimName", Text),
    optional("resourceClaimTemplateName", Text),
]);

static SPREAD_CONSTRAINT: Shape = Shape::new(&[
    always("maxSkew", Int32),
    always("topologyKey", Text),
    always("whenUnsatisfiable", Text),
    optional("labelSelector", Struct(&LABEL_SELECTOR)),
    optional("minDomains", Int32),
    optional("nodeAffinityPolicy", Text),
    optional("nodeTaintsPolicy", Text),
    omit_zero("matchLabelKeys", List(&Text)),
]);

static AFFINITY: Shape = Shape::new(&[
    optional("nodeAffinity", Struct(&NODE_AFFINITY)),
    optional("podAffinity", Struct(&POD_AFFINITY)),
    optional("podAntiAffinity", Struct(&POD_AFFINITY)),
]);

static NODE_AFFINITY: Shape = Shape::new(&[
    optional(
        "requiredDuringSchedulingIgnoredDuringExecution",
        Struct(&NODE_SELECTOR),
    ),
    omit_zero(
        "preferredDuringSchedulingIgnoredDuringExecution",
        List(&Struct(&WEIGHTED_NODE_TERM)),
    ),
]);

static NODE_SELECTOR: Shape =
    Shape::new(&[omit_zero("nodeSelectorTerms", List(&Struct(&NODE_TERM)))]);

static WEIGHTED_NODE_TERM: Shape = Shape::new(&[
    always("weight", Int32),
    always("preference", Struct(&NODE_TERM)),
]);

static NODE_TERM: Shape = Shape::new(&[
    omit_zero("matchExpressions", List(&Struct(&REQUIREMENT))),
    omit_zero("matchFields", List(&Struct(&REQUIREMENT))),
]);

static POD_AFFINITY: Shape = Shape::new(&[
    omit_zero(
        "requiredDuringSchedulingIgnoredDuringExecution",
        List(&Struct(&POD_TERM)),
    ),
    omit_zero(
        "preferredDuringSchedulingIgnoredDuringExecution",
        List(&Struct(&WEIGHTED_POD_TERM)),
    ),
]);

static WEIGHTED_POD_TERM: Shape = Shape::new(&[
    always("weight", Int32),
    always("podAffinityTerm", Struct(&POD_TERM)),
]);

static POD_TERM: Shape = Shape::new(&[
    optional("labelSelector", Struct(&LABEL_SELECTOR)),
    omit_zero("namespaces", List(&Text)),
    always("topologyKey", Text),
    optional("namespaceSelector", Struct(&LABEL_SELECTOR)),
    omit_zero("matchLabelKeys", List(&Text)),
    omit_zero("mismatchLabelKeys", List(&Text)),
]);

/// `serviceAccount` is an old name of `serviceAccountName`, which wins. Both are stored.
fn mirror_service_account(spec: &mut Value) {
    let name = spec
        .get("serviceAccountName")
        .or(spec.get("serviceAccount"))
        .cloned();
    if let Some(name) = name {
        json::set(spec, &["serviceAccountName"], name.clone());
        json::set(spec, &["serviceAccount"], name);
    }
}
