//! Security contexts, and the namespaces that a Pod shares with its host.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use super::gates::{FeatureGate, Gates};
use super::{all_containers, windows};
use crate::field::{Field, Ratchet};
use crate::syntax;

/// User and group IDs.
const IDS: RangeInclusive<i64> = 0..=i32::MAX as i64;
const PROFILE_TYPES: &[&str] = &["Localhost", "RuntimeDefault", "Unconfined"];
const IPC_SYSCTLS: &[&str] = &[
    "kernel.msg",
    "kernel.msgmax",
    "kernel.msgmnb",
    "kernel.msgmni",
    "kernel.sem",
    "kernel.shm",
    "kernel.shm_rmid_forced",
    "kernel.shmall",
    "kernel.shmmax",
    "kernel.shmmni",
];

pub(super) fn validate_pod(spec: &Field<'_>, gates: Gates) {
    let context = spec.get("securityContext");
    validate_shared(&context);
    context.get("fsGroup").within(IDS);
    context
        .each("supplementalGroups")
        .for_each(|group| group.within(IDS));
    context
        .get("fsGroupChangePolicy")
        .one_of(&["Always", "OnRootMismatch"]);
    context
        .get("supplementalGroupsPolicy")
        .one_of(&["Merge", "Strict"]);
    let relabelling = context.get("seLinuxChangePolicy");
    if gates.is_on(FeatureGate::SELinuxMount) {
        relabelling.one_of(&["MountOption", "Recursive"]);
    } else if relabelling.text() == "MountOption" {
        relabelling
            .ratcheted(Ratchet::SeLinuxMountOption)
            .one_of(&["Recursive"]);
    } else {
        relabelling.one_of(&["Recursive"]);
    }
    let shared_processes = spec.get("shareProcessNamespace");
    if shared_processes.is_true() && spec.get("hostPID").is_true() {
        shared_processes
            .at(&context.get("shareProcessNamespace"))
            .invalid("cannot be set together with hostPID");
    }
    validate_sysctls(&context, spec);
    if has_user_namespace(spec) {
        validate_user_namespace(spec);
    }
}

pub(super) fn validate_container(context: &Field<'_>, spec: &Field<'_>) {
    validate_shared(context);
    let proc_mount = context.get("procMount");
    proc_mount.one_of(&["Default", "Unmasked"]);
    if proc_mount.text() == "Unmasked" && !has_user_namespace(spec) {
        proc_mount.invalid("needs hostUsers to be false");
    }
    if context.value()["allowPrivilegeEscalation"] == false {
        if context.get("privileged").is_true() {
            context.invalid("a privileged container cannot have allowPrivilegeEscalation false");
        }
        if context
            .get("capabilities")
            .each("add")
            .any(|capability| capability.text() == "CAP_SYS_ADMIN")
        {
            context.invalid(
                "a container with CAP_SYS_ADMIN cannot have allowPrivilegeEscalation false",
            );
        }
    }
}

fn validate_shared(context: &Field<'_>) {
    context
        .find_all(&["runAsUser", "runAsGroup"])
        .for_each(|id| id.within(IDS));
    if let Some(profile) = context.find("seccompProfile") {
        validate_seccomp(&profile);
    }
    if let Some(profile) = context.find("appArmorProfile") {
        validate_app_armor(&profile);
    }
    windows::validate_options(&context.get("windowsOptions"));
}

fn validate_seccomp(profile: &Field<'_>) {
    profile.get("type").require_one_of(PROFILE_TYPES);
    let file = profile.get("localhostProfile");
    match (profile.text_of("type") == "Localhost", file.is_set()) {
        (true, true) => file.matches(syntax::DESCENDING_PATH),
        (true, false) => file.required("the type Localhost needs it"),
        (false, true) => file.invalid("needs the type Localhost"),
        (false, false) => {}
    }
}

fn validate_app_armor(profile: &Field<'_>) {
    profile.get("type").require_one_of(PROFILE_TYPES);
    let name = profile.get("localhostProfile");
    match profile.text_of("type") {
        "Localhost" if name.require() => {
            if name.text().trim() != name.text() {
                name.invalid("must not start or end with white space");
            }
            name.no_longer_than(4095);
        }
        "RuntimeDefault" | "Unconfined" if name.is_set() => {
            name.invalid("needs the type Localhost")
        }
        _ => {}
    }
}

fn validate_sysctls(context: &Field<'_>, spec: &Field<'_>) {
    let mut seen = HashSet::new();
    for name in context.each("sysctls").map(|sysctl| sysctl.get("name")) {
        name.require_matching(syntax::SYSCTL_NAME);
        if syntax::SYSCTL_NAME.allows(name.text()) && !seen.insert(name.text()) {
            name.duplicate();
        }
        if let Some(shared) =
            host_namespace_of(name.text()).filter(|shared| spec.get(*shared).is_true())
        {
            name.ratcheted(Ratchet::HostSysctls)
                .invalid(format!("cannot be set together with {shared}"));
        }
    }
}

/// The field of the Pod that would make this sysctl the host's.
fn host_namespace_of(sysctl: &str) -> Option<&'static str> {
    // The first separator decides which of the two separates. The other is part of a name.
    let separator = sysctl.chars().find(|c| matches!(c, '.' | '/'))?;
    match sysctl.split(separator).collect::<Vec<_>>().as_slice() {
        ["net", _, ..] => Some("hostNetwork"),
        ["fs", "mqueue", _, ..] => Some("hostIPC"),
        parts => IPC_SYSCTLS
            .contains(&parts.join(".").as_str())
            .then_some("hostIPC"),
    }
}

fn has_user_namespace(spec: &Field<'_>) -> bool {
    spec.value()["hostUsers"] == false
}

fn validate_user_namespace(spec: &Field<'_>) {
    const DETAIL: &str = "cannot be set when hostUsers is false";
    for (name, servers_name) in [
        ("hostNetwork", "hostNetwork"),
        ("hostPID", "HostPID"),
        ("hostIPC", "HostIPC"),
    ] {
        if spec.has(name) {
            spec.get(servers_name).forbidden(DETAIL);
        }
    }
    for devices in all_containers(spec).filter_map(|container| container.find("volumeDevices")) {
        devices
            .ratcheted(Ratchet::DevicesInUserNamespace)
            .forbidden(DETAIL);
    }
}
