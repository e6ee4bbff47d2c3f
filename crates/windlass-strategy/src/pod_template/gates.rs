//! Feature gates, and the fields that go when one is off.

use std::collections::HashSet;

use serde_json::Value;

use super::CONTAINER_LISTS;
use crate::json;

/// A feature gate of Kubernetes 1.34 that bears on pod templates and is not locked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FeatureGate {
    /// Off by default: the projected source `clusterTrustBundle`.
    ClusterTrustBundleProjection,
    /// Off by default: `restartPolicyRules`, and a `restartPolicy` on containers other than sidecars.
    ContainerRestartRules,
    /// Off by default: `lifecycle.stopSignal`.
    ContainerStopSignals,
    /// On by default: `resourceClaims` and `resources.claims`.
    DynamicResourceAllocation,
    /// Off by default: `valueFrom.fileKeyRef`.
    EnvFiles,
    /// Off by default: `hostnameOverride`.
    HostnameOverride,
    /// Off by default: the volume source `image`.
    ImageVolume,
    /// On by default: `resizePolicy`.
    InPlacePodVerticalScaling,
    /// On by default: `matchLabelKeys` in a topology spread constraint.
    MatchLabelKeysInPodTopologySpread,
    /// Off by default: the projected source `podCertificate`.
    PodCertificateRequest,
    /// On by default: the check of the `pod-deletion-cost` annotation.
    PodDeletionCost,
    /// On by default: the Pod's own `resources`.
    PodLevelResources,
    /// On by default: a `procMount` other than `Default`.
    ProcMountType,
    /// On by default: `seLinuxChangePolicy`.
    SELinuxChangePolicy,
    /// Off by default: the `seLinuxChangePolicy` `MountOption`.
    SELinuxMount,
    /// Off by default: refusing IP addresses with leading zeros, and IPv4 addresses written as IPv6.
    StrictIPCIDRValidation,
    /// On by default: `supplementalGroupsPolicy`.
    SupplementalGroupsPolicy,
    /// On by default: `hostUsers`.
    UserNamespacesSupport,
}

impl FeatureGate {
    /// Every gate.
    pub const ALL: &[Self] = &[
        Self::ClusterTrustBundleProjection,
        Self::ContainerRestartRules,
        Self::ContainerStopSignals,
        Self::DynamicResourceAllocation,
        Self::EnvFiles,
        Self::HostnameOverride,
        Self::ImageVolume,
        Self::InPlacePodVerticalScaling,
        Self::MatchLabelKeysInPodTopologySpread,
        Self::PodCertificateRequest,
        Self::PodDeletionCost,
        Self::PodLevelResources,
        Self::ProcMountType,
        Self::SELinuxChangePolicy,
        Self::SELinuxMount,
        Self::StrictIPCIDRValidation,
        Self::SupplementalGroupsPolicy,
        Self::UserNamespacesSupport,
    ];

    /// Whether a 1.34 server has it on unless told otherwise.
    pub fn is_on_by_default(self) -> bool {
        matches!(
            self,
            Self::DynamicResourceAllocation
                | Self::InPlacePodVerticalScaling
                | Self::MatchLabelKeysInPodTopologySpread
                | Self::PodDeletionCost
                | Self::PodLevelResources
                | Self::ProcMountType
                | Self::SELinuxChangePolicy
                | Self::SupplementalGroupsPolicy
                | Self::UserNamespacesSupport
        )
    }

    /// Takes the feature out of a Pod's spec, and says whether it was in use.
    fn strip(self, spec: &mut Value) -> bool {
        match self {
            Self::ClusterTrustBundleProjection => remove(
                spec,
                &["volumes", "projected", "sources"],
                "clusterTrustBundle",
            ),
            Self::ContainerRestartRules => strip_restart_rules(spec),
            Self::ContainerStopSignals => in_containers(spec, strip_stop_signal),
            Self::DynamicResourceAllocation => {
                remove(spec, &[], "resourceClaims")
                    | in_containers(spec, |container| {
                        remove(container, &["resources"], "claims")
                    })
            }
            Self::EnvFiles => in_containers(spec, |container| {
                remove(container, &["env", "valueFrom"], "fileKeyRef")
            }),
            Self::HostnameOverride => remove(spec, &[], "hostnameOverride"),
            Self::ImageVolume => strip_image_volumes(spec),
            Self::InPlacePodVerticalScaling => {
                in_containers(spec, |container| remove(container, &[], "resizePolicy"))
            }
            Self::MatchLabelKeysInPodTopologySpread => {
                remove(spec, &["topologySpreadConstraints"], "matchLabelKeys")
            }
            Self::PodCertificateRequest => {
                remove(spec, &["volumes", "projected", "sources"], "podCertificate")
            }
            Self::PodLevelResources => remove(spec, &[], "resources"),
            Self::ProcMountType => in_containers(spec, |container| {
                edit(container, &["securityContext", "procMount"], |mode| {
                    std::mem::replace(mode, "Default".into()) != "Default"
                })
            }),
            Self::SELinuxChangePolicy => remove(spec, &["securityContext"], "seLinuxChangePolicy"),
            Self::SupplementalGroupsPolicy => {
                remove(spec, &["securityContext"], "supplementalGroupsPolicy")
            }
            Self::UserNamespacesSupport => remove(spec, &[], "hostUsers"),
            Self::PodDeletionCost | Self::SELinuxMount | Self::StrictIPCIDRValidation => false,
        }
    }
}

/// One bit for each gate that is not at its default.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Gates(u32);

impl Gates {
    pub(crate) const DEFAULT: Self = Self(0);

    pub(crate) fn set(&mut self, gate: FeatureGate, enabled: bool) {
        if self.is_on(gate) != enabled {
            self.0 ^= 1 << gate as u32;
        }
    }

    pub(crate) fn is_on(self, gate: FeatureGate) -> bool {
        gate.is_on_by_default() != (self.0 & (1 << gate as u32) != 0)
    }

    pub(crate) fn drop_disabled_fields(self, spec: &mut Value, old_spec: Option<&Value>) {
        let mut old_spec = old_spec.cloned().unwrap_or_default();
        for gate in FeatureGate::ALL.iter().filter(|gate| !self.is_on(**gate)) {
            if !gate.strip(&mut old_spec) {
                gate.strip(spec);
            }
        }
    }
}

fn strip_restart_rules(spec: &mut Value) -> bool {
    let strip_unless_sidecar = |container: &mut Value| {
        container["restartPolicy"] != "Always" && remove(container, &[], "restartPolicy")
    };
    in_containers(spec, |container| {
        remove(container, &[], "restartPolicyRules")
    }) | edit(spec, &["initContainers"], strip_unless_sidecar)
        | remove(spec, &["containers"], "restartPolicy")
        | remove(spec, &["ephemeralContainers"], "restartPolicy")
}

/// Unlike other sources, this one takes its volume and the mounts of that with it.
fn strip_image_volumes(spec: &mut Value) -> bool {
    let volumes = remove_items(spec, "volumes", |volume| !volume["image"].is_null());
    let names: HashSet<_> = volumes.iter().map(|volume| &volume["name"]).collect();
    for list in CONTAINER_LISTS {
        json::for_each_mut(spec, &[list], &mut |container| {
            remove_items(container, "volumeMounts", |mount| {
                names.contains(&mount["name"])
            });
        });
    }
    !volumes.is_empty()
}

/// Takes items out of a list, and the list out of `holder` if that leaves it empty.
fn remove_items(holder: &mut Value, list: &str, doomed: impl Fn(&Value) -> bool) -> Vec<Value> {
    let Some(Value::Array(items)) = holder.get_mut(list) else {
        return Vec::new();
    };
    let removed = items.extract_if(.., |item| doomed(item)).collect();
    if items.is_empty() {
        json::remove(holder, &[list]);
    }
    removed
}

fn strip_stop_signal(container: &mut Value) -> bool {
    let used = remove(container, &["lifecycle"], "stopSignal");
    if used && json::entries(&container["lifecycle"]).next().is_none() {
        json::remove(container, &["lifecycle"]);
    }
    used
}

fn in_containers(spec: &mut Value, change: fn(&mut Value) -> bool) -> bool {
    CONTAINER_LISTS
        .map(|list| edit(spec, &[list], change))
        .contains(&true)
}

fn remove(value: &mut Value, parents: &[&str], name: &str) -> bool {
    edit(value, parents, |parent| {
        json::remove(parent, &[name]).is_some()
    })
}

/// Runs `change` on every value at `path`, and says whether it changed any.
fn edit(value: &mut Value, path: &[&str], change: impl Fn(&mut Value) -> bool) -> bool {
    let mut changed = false;
    json::for_each_mut(value, path, &mut |inner| changed |= change(inner));
    changed
}
