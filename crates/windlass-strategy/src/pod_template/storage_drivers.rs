//! The volume sources that name outside storage.

use std::ops::RangeInclusive;

use crate::Reason;
use crate::field::Field;
use crate::syntax::{self, Syntax};

/// Partitions and logical units.
const UNITS: RangeInclusive<i64> = 0..=255;

const ISCSI_NAME: Syntax = Syntax::new(
    |text| {
        // The server takes any one character after the prefix.
        let is_id = |rest: &str, length| {
            let id = rest.get(1..).unwrap_or_default();
            id.len() == length && id.bytes().all(|byte| byte.is_ascii_alphanumeric())
        };
        match text.split_at_checked(3) {
            Some(("iqn", _)) => text
                .match_indices("iqn.")
                .any(|(start, _)| is_dated_name(&text[start + 4..])),
            Some(("eui", rest)) => is_id(rest, 16),
            Some(("naa", rest)) => is_id(rest, 32),
            _ => false,
        }
    },
    "must be an iSCSI name, such as iqn.2001-04.com.example:disk, or start with eui. or naa.",
);

const HOSTS_AND_PORTS: Syntax = Syntax::new(
    |text| {
        text.split(',').all(|pair| {
            let Some((host, port)) = pair.rsplit_once(':') else {
                return false;
            };
            let bracketed = host
                .strip_prefix('[')
                .and_then(|rest| rest.strip_suffix(']'));
            let host_is_plain = bracketed.map_or(!host.contains([':', '[', ']']), |inner| {
                !inner.contains(['[', ']'])
            });
            host_is_plain && !port.contains(['[', ']'])
        })
    },
    "must be HOST:PORT, or several with commas between",
);

/// `YYYY-MM.AUTHORITY:NAME`.
fn is_dated_name(text: &str) -> bool {
    let Some((date, rest)) = text.split_at_checked(8) else {
        return false;
    };
    let Some((authority, name)) = rest.split_once(':') else {
        return false;
    };
    date.bytes()
        .zip("0000-00.".bytes())
        .all(|(byte, form)| byte == form || form == b'0' && byte.is_ascii_digit())
        && !authority.is_empty()
        && authority
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '-' || c == '.')
        && !name.is_empty()
        && !name.contains(|c: char| ",;*&$|".contains(c) || c.is_ascii_whitespace())
}

pub(super) fn validate_git_repo(source: &Field<'_>) {
    source.get("repository").require();
    source.get("directory").matches(syntax::DESCENDING_PATH);
}

pub(super) fn validate_partitioned(disk: &Field<'_>, id: &'static str) {
    disk.get(id).require();
    disk.get("partition").within(UNITS);
}

pub(super) fn validate_nfs(source: &Field<'_>) {
    source.require_fields(&["server", "path"]);
    if !source.text_of("path").starts_with('/') {
        source.get("path").invalid("must be an absolute path");
    }
}

pub(super) fn validate_iscsi(source: &Field<'_>) {
    source.get("targetPortal").require();
    source.get("iqn").require_matching(ISCSI_NAME);
    source.get("lun").within(UNITS);
    if source.has("chapAuthDiscovery") || source.has("chapAuthSession") {
        source.get("secretRef").require();
    }
    source
        .get("initiatorName")
        .at(&source.get("initiatorname"))
        .matches(ISCSI_NAME);
}

pub(super) fn validate_iscsi_volume_name(volume: &Field<'_>) {
    let (name, source) = (volume.get("name"), volume.get("iscsi"));
    if source.has("initiatorName") && name.text().len() + source.text_of("targetPortal").len() > 63
    {
        name.invalid("with iscsi.initiatorName, this and iscsi.targetPortal must be at most 63 bytes together");
    }
}

pub(super) fn validate_flocker(source: &Field<'_>) {
    match (source.has("datasetName"), source.has("datasetUUID")) {
        (false, false) => source.required("needs datasetName or datasetUUID"),
        (true, true) => source.invalid("datasetName and datasetUUID exclude each other"),
        _ => {}
    }
    if source.text_of("datasetName").contains('/') {
        source.get("datasetName").invalid("must not contain '/'");
    }
}

pub(super) fn validate_cinder(source: &Field<'_>) {
    source.get("volumeID").require();
    validate_secret_reference(source);
}

pub(super) fn validate_quobyte(source: &Field<'_>) {
    let registry = source.get("registry");
    if registry.require() {
        if source.text_of("tenant").len() > 64 {
            source.get("tenant").required("must be at most 64 bytes");
        } else {
            registry.matches(HOSTS_AND_PORTS);
        }
    }
    source.get("volume").require();
}

pub(super) fn validate_fibre_channel(source: &Field<'_>) {
    let targets = source.get("targetWWNs");
    match (targets.is_set(), source.has("wwids")) {
        (false, false) => targets.required("set this or wwids"),
        (true, true) => targets.invalid("cannot be set together with wwids"),
        _ => {}
    }
    let unit = source.get("lun");
    if targets.is_set() && unit.require() {
        unit.within(UNITS);
    }
}

pub(super) fn validate_flex(source: &Field<'_>) {
    source.get("driver").require();
    for (key, option) in source.get("options").entries() {
        let domain = format!(
            ".{}",
            key.split('/').next().unwrap_or_default().to_lowercase()
        );
        if domain.ends_with(".kubernetes.io") || domain.ends_with(".k8s.io") {
            option
                .holding(&key.into())
                .invalid("kubernetes.io and k8s.io are reserved");
        }
    }
}

pub(super) fn validate_azure_disk(disk: &Field<'_>) {
    disk.require_fields(&["diskName", "diskURI"]);
    disk.get("cachingMode")
        .one_of(&["None", "ReadOnly", "ReadWrite"]);
    disk.get("kind").one_of(&["Dedicated", "Managed", "Shared"]);
    let prefix = if disk.text_of("kind") == "Managed" {
        "/subscriptions/"
    } else {
        "https://"
    };
    if !disk.text_of("diskURI").starts_with(prefix) {
        disk.get("diskURI").report(
            Reason::NotSupported,
            format!("for this kind of disk, must start with {prefix}"),
        );
    }
}

pub(super) fn validate_storage_os(source: &Field<'_>) {
    source.get("volumeName").require_matching(syntax::DNS_LABEL);
    source.get("volumeNamespace").matches(syntax::DNS_LABEL);
    validate_secret_reference(source);
}

pub(super) fn validate_csi(source: &Field<'_>) {
    let driver = source.get("driver");
    driver.require();
    driver.no_longer_than(63);
    driver.text_matches(&driver.text().to_lowercase(), syntax::DNS_SUBDOMAIN);
    if let Some(name) = source
        .find("nodePublishSecretRef")
        .map(|secret| secret.get("name"))
        && name.require()
    {
        name.at(&source.get("name")).matches(syntax::DNS_SUBDOMAIN);
    }
}

fn validate_secret_reference(source: &Field<'_>) {
    if let Some(secret) = source.find("secretRef") {
        secret.get("name").require();
    }
}
