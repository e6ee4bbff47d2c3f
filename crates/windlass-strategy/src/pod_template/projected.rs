//! Projected volumes.

use std::collections::HashSet;

use super::{downward_api, volumes};
use crate::field::{Field, Ratchet};
use crate::syntax::{self, Syntax};
use crate::{Reason, selector};

const SOURCES: &[&str] = &[
    "secret",
    "configMap",
    "downwardAPI",
    "serviceAccountToken",
    "clusterTrustBundle",
    "podCertificate",
];
pub(super) const WITH_ITEMS: &[&str] = &["secret", "configMap", "downwardAPI"];
pub(super) const CERTIFICATE_PATHS: &[&str] =
    &["credentialBundlePath", "keyPath", "certificateChainPath"];
const KEY_TYPES: &[&str] = &[
    "RSA3072",
    "RSA4096",
    "ECDSAP256",
    "ECDSAP384",
    "ECDSAP521",
    "ED25519",
];
const MINUTE: i64 = 60;
const HOUR: i64 = 60 * MINUTE;
const DAY: i64 = 24 * HOUR;

const SIGNER_NAME: Syntax = Syntax::new(
    |text| {
        text.split_once('/').is_some_and(|(domain, path)| {
            domain.contains('.')
                && domain
                    .split('.')
                    .all(|label| syntax::DNS_LABEL.allows(label))
                && path
                    .split('.')
                    .all(|part| syntax::DNS_SUBDOMAIN.allows(part))
        })
    },
    "must be a domain and a name, as in example.com/signer",
);

const BUNDLE_NAME: Syntax = Syntax::new(
    |text| match text.rsplit_once(':') {
        Some((signer, name)) => {
            !signer.is_empty() && !signer.contains('/') && syntax::DNS_SUBDOMAIN.allows(name)
        }
        None => syntax::DNS_SUBDOMAIN.allows(text),
    },
    "must be an RFC 1123 subdomain, after any signer, as in example.com:signer:name",
);

pub(super) fn validate(volume: &Field<'_>) {
    let mut taken = HashSet::new();
    for source in volume.each("sources") {
        source
            .find_all(&["secret", "configMap"])
            .for_each(|keys| volumes::validate_keys(&keys, "name"));
        downward_api::validate_files(&source.get("downwardAPI"));
        if let Some(token) = source.find("serviceAccountToken") {
            token.get("expirationSeconds").within(10 * MINUTE..=1 << 32);
            let path = token.get("path").at(&volume.get("path"));
            path.require();
            path.ratcheted(Ratchet::TokenPath)
                .matches(syntax::FILE_IN_VOLUME);
        }
        let (bundle, certificate) = (
            source.get("clusterTrustBundle"),
            source.get("podCertificate"),
        );
        if bundle.is_set() {
            validate_trust_bundle(&bundle);
        }
        if certificate.is_set() {
            validate_certificate(&certificate);
        }

        // A token's path is not among those that the server compares.
        let items = source
            .find_all(WITH_ITEMS)
            .flat_map(|holder| holder.each("items"));
        let item_paths = items
            .map(|item| item.get("path"))
            .filter(|path| !path.text().is_empty());
        for path in item_paths
            .chain(bundle.find("path"))
            .chain(certificate.find_all(CERTIFICATE_PATHS))
        {
            if !taken.insert(path.text()) {
                path.at(volume).invalid("two files have this path");
            }
        }
        if source.find_all(SOURCES).count() > 1 {
            source.forbidden("each item has only one source");
        }
    }
}

fn validate_trust_bundle(bundle: &Field<'_>) {
    match (bundle.find("name"), bundle.find("signerName")) {
        (Some(_), Some(_)) => bundle.invalid("name and signerName exclude each other"),
        (Some(name), None) => {
            name.require();
            name.matches(BUNDLE_NAME);
            if let Some(labels) = bundle.find("labelSelector") {
                labels.invalid("cannot be set together with name");
            }
        }
        (None, Some(signer)) => {
            validate_signer(&signer);
            selector::validate(&bundle.get("labelSelector"), None);
        }
        (None, None) => bundle.required("needs name or signerName"),
    }
    bundle.get("path").require_matching(syntax::FILE_IN_VOLUME);
}

fn validate_certificate(certificate: &Field<'_>) {
    let signer = certificate.get("signerName");
    validate_signer(&signer);
    if !KEY_TYPES.contains(&certificate.text_of("keyType")) {
        certificate.get("keyType").not_supported(KEY_TYPES);
    }
    let domain = signer.text().split('/').next().unwrap_or_default();
    let is_built_in = domain == "kubernetes.io" || domain.ends_with(".kubernetes.io");
    certificate
        .get("maxExpirationSeconds")
        .within(HOUR..=if is_built_in { DAY } else { 91 * DAY });
    certificate
        .find_all(CERTIFICATE_PATHS)
        .for_each(|path| path.matches(syntax::FILE_IN_VOLUME));
    if certificate.find_all(CERTIFICATE_PATHS).next().is_none() {
        certificate.required(format!(
            "needs at least one of {}",
            CERTIFICATE_PATHS.join(", ")
        ));
    }
}

fn validate_signer(signer: &Field<'_>) {
    signer.require_matching(SIGNER_NAME);
    if let Some((domain, path)) = signer.text().split_once('/')
        && !path.contains('/')
        && (domain.len() > 253 || signer.text().len() > 571)
    {
        signer.report(
            Reason::TooLong,
            "must be at most 571 bytes, and its domain 253",
        );
    }
}
