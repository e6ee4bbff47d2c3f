//! The list of volumes, and the sources that Kubernetes itself provides.

use std::collections::HashMap;
use std::ops::RangeInclusive;

use super::containers::PULL_POLICIES;
use super::{claim_template, downward_api, projected, storage_drivers as drivers};
use crate::field::Field;
use crate::schema::volume::VOLUME;
use crate::syntax;

pub(super) const FILE_MODES: RangeInclusive<i64> = 0..=0o777;

/// The volumes that containers can use, by name. To the server, an invalid one does not exist.
pub(super) type Valid<'a> = HashMap<&'a str, Field<'a>>;

type Rule = fn(&Field<'_>);

/// In the server's order, which decides the source that is blamed for being a second one.
const SOURCES: &[(&str, Rule)] = &[
    ("emptyDir", validate_empty_dir),
    ("hostPath", validate_host_path),
    ("gitRepo", drivers::validate_git_repo),
    ("gcePersistentDisk", |disk| {
        drivers::validate_partitioned(disk, "pdName")
    }),
    ("awsElasticBlockStore", |disk| {
        drivers::validate_partitioned(disk, "volumeID")
    }),
    ("secret", |secret| validate_keys(secret, "secretName")),
    ("nfs", drivers::validate_nfs),
    ("iscsi", drivers::validate_iscsi),
    ("glusterfs", |source| {
        source.require_fields(&["endpoints", "path"])
    }),
    ("flocker", drivers::validate_flocker),
    ("persistentVolumeClaim", |claim| {
        claim.require_fields(&["claimName"])
    }),
    ("rbd", |source| {
        source.require_fields(&["monitors", "image"])
    }),
    ("cinder", drivers::validate_cinder),
    ("cephfs", |source| source.require_fields(&["monitors"])),
    ("quobyte", drivers::validate_quobyte),
    ("downwardAPI", downward_api::validate_files),
    ("fc", drivers::validate_fibre_channel),
    ("flexVolume", drivers::validate_flex),
    ("configMap", |map| validate_keys(map, "name")),
    ("azureFile", |source| {
        source.require_fields(&["secretName", "shareName"])
    }),
    ("vsphereVolume", |source| {
        source.require_fields(&["volumePath"])
    }),
    ("photonPersistentDisk", |source| {
        source.require_fields(&["pdID"])
    }),
    ("portworxVolume", |source| {
        source.require_fields(&["volumeID"])
    }),
    ("azureDisk", drivers::validate_azure_disk),
    ("storageos", drivers::validate_storage_os),
    ("projected", projected::validate),
    ("scaleIO", |source| {
        source.require_fields(&["gateway", "system", "volumeName"])
    }),
    ("csi", drivers::validate_csi),
    ("ephemeral", claim_template::validate),
    ("image", |image| {
        image.get("pullPolicy").one_of(PULL_POLICIES)
    }),
];

pub(super) fn validate<'a>(spec: &Field<'a>) -> Valid<'a> {
    let mut valid = Valid::new();
    for volume in spec.each("volumes") {
        let name = volume.get("name");
        let passes = volume.passes(|| {
            validate_source(&volume);
            name.require_matching(syntax::DNS_LABEL);
            if valid.contains_key(name.text()) {
                name.duplicate();
            }
        });
        if passes {
            valid.insert(name.text(), volume);
        }
    }
    valid
}

fn validate_source(volume: &Field<'_>) {
    let mut present = SOURCES.iter().filter(|(name, _)| volume.has(name));
    match present.next() {
        Some(&(name, validate)) => {
            let servers_name = if name == "gcePersistentDisk" {
                "persistentDisk"
            } else {
                name
            };
            let source = volume.get(name).at(&volume.get(servers_name));
            validate(&source);
            if matches!(name, "secret" | "configMap" | "downwardAPI" | "projected") {
                source.get("defaultMode").within(FILE_MODES);
            }
        }
        None if VOLUME.has_newer_choice(volume.value()) => {}
        None => volume.required("needs a source whose feature gate is on"),
    }
    for &(name, _) in present {
        let servers_name = match name {
            "cephfs" => "cephFS",
            "downwardAPI" => "downwarAPI",
            name => name,
        };
        volume
            .get(servers_name)
            .forbidden("a volume has only one source");
    }
    drivers::validate_iscsi_volume_name(volume);
}

fn validate_empty_dir(source: &Field<'_>) {
    let limit = source.get("sizeLimit");
    if limit.quantity().is_some_and(|size| size.nanos() < 0) {
        limit.forbidden("must not be negative");
    }
}

fn validate_host_path(source: &Field<'_>) {
    let path = source.get("path");
    if path.require() {
        path.matches(syntax::NO_BACKSTEPS);
        source.get("type").one_of(&[
            "",
            "BlockDevice",
            "CharDevice",
            "Directory",
            "DirectoryOrCreate",
            "File",
            "FileOrCreate",
            "Socket",
        ]);
    }
}

/// Checks a Secret or ConfigMap, which the field `name` names, and the keys taken from it.
pub(super) fn validate_keys(source: &Field<'_>, name: &'static str) {
    source.get(name).require();
    for item in source.each("items") {
        item.get("key").require();
        validate_file(&item);
    }
}

pub(super) fn validate_file(file: &Field<'_>) {
    file.get("path").require_matching(syntax::FILE_IN_VOLUME);
    file.get("mode").within(FILE_MODES);
}
