//! A container's volume mounts and block devices.

use std::collections::{HashMap, HashSet};

use super::volumes::Valid;
use crate::field::Field;
use crate::syntax;

pub(super) fn validate(container: &Field<'_>, volumes: &Valid<'_>) {
    let mounts = Uses::of(container, "volumeMounts", "mountPath");
    let devices = Uses::of(container, "volumeDevices", "devicePath");
    validate_mounts(container, volumes, &devices);
    validate_devices(container, volumes, &mounts);
}

fn validate_mounts(container: &Field<'_>, volumes: &Valid<'_>, devices: &Uses<'_>) {
    let list = container.get("volumeMounts");
    let privileged = container.get("securityContext").get("privileged").is_true();
    let mut paths = HashSet::new();
    for mount in list.items() {
        let (name, path) = (mount.get("name"), mount.get("mountPath"));
        validate_use(&name, &path, volumes, devices);
        if !paths.insert(path.text()) {
            path.invalid("is mounted twice");
        }
        if mount.has("subPath") && mount.has("subPathExpr") {
            mount
                .get("subPathExpr")
                .invalid("cannot be set together with subPath");
        }
        // From here on the server leaves out the index.
        let mount = mount.at(&list);
        mount
            .find_all(&["subPath", "subPathExpr"])
            .for_each(|path| path.matches(syntax::DESCENDING_PATH));
        validate_mount_modes(&mount, privileged);
    }
}

fn validate_mount_modes(mount: &Field<'_>, privileged: bool) {
    let propagation = mount.get("mountPropagation");
    propagation.one_of(&["Bidirectional", "HostToContainer", "None"]);
    if propagation.text() == "Bidirectional" && !privileged {
        propagation.forbidden("Bidirectional needs a privileged container");
    }
    let recursive = mount.get("recursiveReadOnly");
    recursive.one_of(&["Disabled", "Enabled", "IfPossible"]);
    if matches!(recursive.text(), "Enabled" | "IfPossible") {
        if !mount.get("readOnly").is_true() {
            recursive.forbidden("needs readOnly");
        }
        if propagation.is_set() && propagation.text() != "None" {
            recursive.forbidden("cannot be set together with mount propagation");
        }
    }
}

fn validate_devices(container: &Field<'_>, volumes: &Valid<'_>, mounts: &Uses<'_>) {
    let (mut names, mut paths) = (HashSet::new(), HashSet::new());
    for device in container.each("volumeDevices") {
        let (name, path) = (device.get("name"), device.get("devicePath"));
        validate_use(&name, &path, volumes, mounts);
        if !name.text().is_empty() && !names.insert(name.text()) {
            name.invalid("is a device twice");
        }
        if volumes
            .get(name.text())
            .is_some_and(|volume| !volume.has("persistentVolumeClaim") && !volume.has("ephemeral"))
        {
            name.invalid("must name a persistentVolumeClaim or ephemeral volume");
        }
        if !paths.insert(path.text()) {
            path.invalid("is used twice");
        }
        path.matches(syntax::NO_BACKSTEPS);
    }
}

fn validate_use(name: &Field<'_>, path: &Field<'_>, volumes: &Valid<'_>, others: &Uses<'_>) {
    name.require();
    if !volumes.contains_key(name.text()) {
        name.not_found("must name a valid volume of the Pod");
    }
    path.require();
    for (field, taken) in [(name, &others.names), (path, &others.paths)] {
        if taken.contains(field.text()) {
            field.invalid("cannot be both in volumeMounts and in volumeDevices");
        }
    }
}

/// The volumes and paths that a container's mounts, or its devices, take up.
struct Uses<'a> {
    names: HashSet<&'a str>,
    paths: HashSet<&'a str>,
}

impl<'a> Uses<'a> {
    /// Of a volume that is used twice, the server remembers only the last path.
    fn of(container: &Field<'a>, list: &'static str, path: &str) -> Self {
        let by_name: HashMap<_, _> = container
            .each(list)
            .map(|item| (item.text_of("name"), item.text_of(path)))
            .collect();
        let (names, paths) = by_name.into_iter().unzip();
        Self { names, paths }
    }
}
