//! The types of a container.

use serde_json::Value;

use super::Type::{Amount, Bool, Int32, Int64, IntOrText, List, Map, Quantity, Struct, Text};
use super::image::default_pull_policy;
use super::{Shape, always, omit_zero, optional};
use crate::json;

pub(super) static CONTAINER: Shape = Shape::new(&[
    always("name", Text),
    omit_zero("image", Text),
    omit_zero("command", List(&Text)),
    omit_zero("args", List(&Text)),
    omit_zero("workingDir", Text),
    omit_zero("ports", List(&Struct(&PORT))),
    omit_zero("envFrom", List(&Struct(&ENV_FROM))),
    omit_zero("env", List(&Struct(&ENV_VAR))),
    always("resources", Struct(&RESOURCES)),
    omit_zero("resizePolicy", List(&Struct(&RESIZE_POLICY))),
    optional("restartPolicy", Text),
    omit_zero("restartPolicyRules", List(&Struct(&RESTART_RULE))),
    omit_zero("volumeMounts", List(&Struct(&VOLUME_MOUNT))),
    omit_zero("volumeDevices", List(&Struct(&VOLUME_DEVICE))),
    optional("livenessProbe", Struct(&PROBE)),
    optional("readinessProbe", Struct(&PROBE)),
    optional("startupProbe", Struct(&PROBE)),
    optional("lifecycle", Struct(&LIFECYCLE)),
    omit_zero("terminationMessagePath", Text).or_text("/dev/termination-log"),
    omit_zero("terminationMessagePolicy", Text).or_text("File"),
    omit_zero("imagePullPolicy", Text),
    optional("securityContext", Struct(&CONTAINER_SECURITY)),
    omit_zero("stdin", Bool),
    omit_zero("stdinOnce", Bool),
    omit_zero("tty", Bool),
])
.finished_by(fill_pull_policy);

pub(super) static EPHEMERAL_CONTAINER: Shape =
    Shape::new(&[omit_zero("targetContainerName", Text)]).extending(&CONTAINER);

static PORT: Shape = Shape::new(&[
    omit_zero("name", Text),
    omit_zero("hostPort", Int32),
    always("containerPort", Int32),
    omit_zero("protocol", Text).or_text("TCP"),
    omit_zero("hostIP", Text),
]);

pub(crate) static ENV_FROM: Shape = Shape::new(&[
    omit_zero("prefix", Text),
    optional("configMapRef", Struct(&OPTIONAL_REFERENCE)),
    optional("secretRef", Struct(&OPTIONAL_REFERENCE)),
]);

pub(super) static OPTIONAL_REFERENCE: Shape =
    Shape::new(&[omit_zero("name", Text), optional("optional", Bool)]);

static ENV_VAR: Shape = Shape::new(&[
    always("name", Text),
    omit_zero("value", Text),
    optional("valueFrom", Struct(&ENV_SOURCE)),
]);

pub(crate) static ENV_SOURCE: Shape = Shape::new(&[
    optional("fieldRef", Struct(&FIELD_SELECTOR)),
    optional("resourceFieldRef", Struct(&RESOURCE_SELECTOR)),
    optional("configMapKeyRef", Struct(&KEY_SELECTOR)),
    optional("secretKeyRef", Struct(&KEY_SELECTOR)),
    optional("fileKeyRef", Struct(&FILE_KEY_SELECTOR)),
]);

pub(super) static FIELD_SELECTOR: Shape = Shape::new(&[
    omit_zero("apiVersion", Text).or_text("v1"),
    always("fieldPath", Text),
]);

pub(super) static RESOURCE_SELECTOR: Shape = Shape::new(&[
    omit_zero("containerName", Text),
    always("resource", Text),
    always("divisor", Quantity),
]);

static KEY_SELECTOR: Shape = Shape::new(&[always("key", Text)]).extending(&OPTIONAL_REFERENCE);

static FILE_KEY_SELECTOR: Shape = Shape::new(&[
    always("volumeName", Text),
    always("path", Text),
    always("key", Text),
    optional("optional", Bool),
])
.finished_by(fill_not_optional);

pub(super) static RESOURCES: Shape = Shape::new(&[
    omit_zero("limits", Map(&Amount)),
    omit_zero("requests", Map(&Amount)),
    omit_zero("claims", List(&Struct(&CLAIM))),
]);

/// The server refuses even an empty list of claims here.
pub(super) static POD_RESOURCES: Shape = Shape::new(&[
    omit_zero("limits", Map(&Amount)),
    omit_zero("requests", Map(&Amount)),
    optional("claims", List(&Struct(&CLAIM))),
]);

static CLAIM: Shape = Shape::new(&[always("name", Text), omit_zero("request", Text)]);

static RESIZE_POLICY: Shape =
    Shape::new(&[always("resourceName", Text), always("restartPolicy", Text)]);

pub(crate) static RESTART_RULE: Shape = Shape::new(&[
    omit_zero("action", Text),
    optional("exitCodes", Struct(&EXIT_CODES)),
]);

static EXIT_CODES: Shape = Shape::new(&[
    omit_zero("operator", Text),
    omit_zero("values", List(&Int32)),
]);

static VOLUME_MOUNT: Shape = Shape::new(&[
    always("name", Text),
    omit_zero("readOnly", Bool),
    optional("recursiveReadOnly", Text),
    always("mountPath", Text),
    omit_zero("subPath", Text),
    optional("mountPropagation", Text),
    omit_zero("subPathExpr", Text),
]);

static VOLUME_DEVICE: Shape = Shape::new(&[always("name", Text), always("devicePath", Text)]);

pub(crate) static PROBE: Shape = Shape::new(&[
    optional("grpc", Struct(&GRPC)),
    omit_zero("initialDelaySeconds", Int32),
    omit_zero("timeoutSeconds", Int32).or_int(1),
    omit_zero("periodSeconds", Int32).or_int(10),
    omit_zero("successThreshold", Int32).or_int(1),
    omit_zero("failureThreshold", Int32).or_int(3),
    optional("terminationGracePeriodSeconds", Int64),
])
.extending(&HANDLER);

static LIFECYCLE: Shape = Shape::new(&[
    optional("postStart", Struct(&HOOK)),
    optional("preStop", Struct(&HOOK)),
    optional("stopSignal", Text),
]);

pub(crate) static HOOK: Shape =
    Shape::new(&[optional("sleep", Struct(&SLEEP))]).extending(&HANDLER);

static HANDLER: Shape = Shape::new(&[
    optional("exec", Struct(&EXEC)),
    optional("httpGet", Struct(&HTTP_GET)),
    optional("tcpSocket", Struct(&TCP_SOCKET)),
]);

static EXEC: Shape = Shape::new(&[omit_zero("command", List(&Text))]);

static HTTP_GET: Shape = Shape::new(&[
    omit_zero("path", Text).or_text("/"),
    always("port", IntOrText),
    omit_zero("host", Text),
    omit_zero("scheme", Text).or_text("HTTP"),
    omit_zero("httpHeaders", List(&Struct(&HTTP_HEADER))),
]);

static HTTP_HEADER: Shape = Shape::new(&[always("name", Text), always("value", Text)]);

static TCP_SOCKET: Shape = Shape::new(&[always("port", IntOrText), omit_zero("host", Text)]);

static GRPC: Shape = Shape::new(&[always("port", Int32), always("service", Text)]);

static SLEEP: Shape = Shape::new(&[always("seconds", Int64)]);

static CONTAINER_SECURITY: Shape = Shape::new(&[
    optional("capabilities", Struct(&CAPABILITIES)),
    optional("privileged", Bool),
    optional("readOnlyRootFilesystem", Bool),
    optional("allowPrivilegeEscalation", Bool),
    optional("procMount", Text),
])
.extending(&SHARED_SECURITY);

/// What the security contexts of a Pod and of a container both have.
pub(super) static SHARED_SECURITY: Shape = Shape::new(&[
    optional("seLinuxOptions", Struct(&SE_LINUX_OPTIONS)),
    optional("windowsOptions", Struct(&WINDOWS_OPTIONS)),
    optional("runAsUser", Int64),
    optional("runAsGroup", Int64),
    optional("runAsNonRoot", Bool),
    optional("seccompProfile", Struct(&PROFILE)),
    optional("appArmorProfile", Struct(&PROFILE)),
]);

static CAPABILITIES: Shape = Shape::new(&[
    omit_zero("add", List(&Text)),
    omit_zero("drop", List(&Text)),
]);

static SE_LINUX_OPTIONS: Shape = Shape::new(&[
    omit_zero("user", Text),
    omit_zero("role", Text),
    omit_zero("type", Text),
    omit_zero("level", Text),
]);

static WINDOWS_OPTIONS: Shape = Shape::new(&[
    optional("gmsaCredentialSpecName", Text),
    optional("gmsaCredentialSpec", Text),
    optional("runAsUserName", Text),
    optional("hostProcess", Bool),
]);

static PROFILE: Shape = Shape::new(&[always("type", Text), optional("localhostProfile", Text)]);

fn fill_pull_policy(container: &mut Value) {
    let policy = default_pull_policy(json::text(&container["image"]));
    json::fill(container, &["imagePullPolicy"], policy);
}

fn fill_not_optional(selector: &mut Value) {
    json::fill(selector, &["optional"], false);
}
