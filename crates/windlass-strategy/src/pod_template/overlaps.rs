//! Warnings about files of one volume that would be written over, or into, each other.
//!
//! As on the server, they name the volume and have no field path.

use std::collections::BTreeSet;

use super::projected::{CERTIFICATE_PATHS, WITH_ITEMS};
use crate::field::Field;

pub(super) fn warn(volume: &Field<'_>) {
    let (map, secret) = (volume.get("configMap"), volume.get("secret"));
    warn_of_paths(
        volume,
        &format!("ConfigMap {:?}", map.text_of("name")),
        item_paths(&map),
    );
    warn_of_paths(
        volume,
        &format!("Secret {:?}", secret.text_of("secretName")),
        item_paths(&secret),
    );
    warn_of_paths(
        volume,
        "DownwardAPI",
        item_paths(&volume.get("downwardAPI")),
    );
    warn_of_paths(volume, "Projected", projected_paths(volume));
}

fn item_paths<'a>(source: &Field<'a>) -> Vec<&'a str> {
    source
        .each("items")
        .map(|item| item.text_of("path"))
        .collect()
}

fn projected_paths<'a>(volume: &Field<'a>) -> Vec<&'a str> {
    let mut paths = Vec::new();
    for source in volume.get("projected").each("sources") {
        if source.entries().next().is_none() {
            volume.warn_without_path(format!(
                "volume {:?} (Projected) has no sources provided",
                volume.text_of("name")
            ));
            continue;
        }
        paths.extend(
            source
                .find_all(WITH_ITEMS)
                .flat_map(|holder| item_paths(&holder)),
        );
        paths.extend(
            source
                .find_all(&["serviceAccountToken", "clusterTrustBundle"])
                .map(|file| file.text_of("path")),
        );
        paths.extend(
            source
                .get("podCertificate")
                .find_all(CERTIFICATE_PATHS)
                .map(|path| path.text()),
        );
    }
    paths
}

fn warn_of_paths(volume: &Field<'_>, source: &str, paths: Vec<&str>) {
    // With a slash at its end, a path sorts directly before those inside it.
    let mut folders = BTreeSet::new();
    let warn = |text: String| {
        volume.warn_without_path(format!(
            "volume {:?} ({source}): {text}",
            volume.text_of("name")
        ))
    };
    for path in paths.into_iter().map(|path| path.trim_end_matches('/')) {
        if !folders.insert(format!("{path}/")) {
            warn(format!("the path {path:?} is written twice"));
        }
    }
    for (outer, inner) in folders.iter().zip(folders.iter().skip(1)) {
        if inner.starts_with(outer) {
            let [inner, outer] = [inner, outer].map(|path| path.trim_end_matches('/'));
            warn(format!("the path {inner:?} lies inside the file {outer:?}"));
        }
    }
}
