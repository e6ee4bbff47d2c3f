//! The labels, annotations and finalizers that users see.

pub(crate) const PROGRAM: &str = "windlass-helm-operator";

/// Plain Helm's own, so that it and the operator can take turns.
pub(crate) const FIELD_MANAGER: &str = "helm";

pub(crate) const FINALIZER: &str = "helm.sdk.operatorframework.io/uninstall-release";
/// Honoured and removed, but never added.
pub(crate) const LEGACY_FINALIZER: &str = "uninstall-helm-release";

pub(crate) const UPGRADE_FORCE: &str = "helm.sdk.operatorframework.io/upgrade-force";
pub(crate) const ROLLBACK_FORCE: &str = "helm.sdk.operatorframework.io/rollback-force";
pub(crate) const UNINSTALL_WAIT: &str = "helm.sdk.operatorframework.io/uninstall-wait";
pub(crate) const RECONCILE_PERIOD: &str = "helm.sdk.operatorframework.io/reconcile-period";

pub(crate) const DELETION_POLICY: &str = "cnrm.cloud.google.com/deletion-policy";
pub(crate) const UPGRADE_REQUEST: &str = "windlass.dev/upgrade-request";
pub(crate) const ADOPT_RELEASE: &str = "windlass.dev/adopt-release";
pub(crate) const TRACK_READINESS: &str = "windlass.dev/track-readiness";
pub(crate) const TIMEOUT: &str = "windlass.dev/timeout";
pub(crate) const VALUES_FROM: &str = "windlass.dev/values-from";
/// The label by which a Secret or ConfigMap agrees to be read as values.
pub(crate) const VALUES_CONSENT: &str = "windlass.dev/values";

pub(crate) const DEPLOYED_RELEASE: &str = "deployedRelease";
/// Where Windlass 0.1 listed what an unfinished Helm run may have made.
pub(crate) const PENDING_OBJECTS: &str = "pendingObjects";
pub(crate) const OWN_STATUS_FIELDS: [&str; 4] = [
    "conditions",
    "observedGeneration",
    DEPLOYED_RELEASE,
    PENDING_OBJECTS,
];
