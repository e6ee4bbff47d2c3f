//! The labels, annotations and finalizers that users see.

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
