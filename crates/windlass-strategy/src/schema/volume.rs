//! The types of a volume.

use serde_json::Value;

use super::Type::{Amount, Bool, Int32, Int64, List, Map, Quantity, Struct, Text};
use super::container::{FIELD_SELECTOR, OPTIONAL_REFERENCE, RESOURCE_SELECTOR};
use super::image::default_pull_policy;
use super::meta::{LABEL_SELECTOR, OBJECT_META};
use super::storage_drivers::STORAGE_DRIVERS;
use super::{Shape, always, omit_zero, optional};
use crate::json;

pub(crate) static VOLUME: Shape = Shape::new(&[
    always("name", Text),
    optional("hostPath", Struct(&HOST_PATH)),
    optional("emptyDir", Struct(&EMPTY_DIR)),
    optional("secret", Struct(&SECRET)),
    optional("configMap", Struct(&CONFIG_MAP)),
    optional("downwardAPI", Struct(&DOWNWARD_API)),
    optional("projected", Struct(&PROJECTED)),
    optional("persistentVolumeClaim", Struct(&CLAIM_REFERENCE)),
    optional("ephemeral", Struct(&EPHEMERAL)),
    optional("image", Struct(&IMAGE)),
])
.extending(&STORAGE_DRIVERS)
.finished_by(default_to_empty_dir);

static HOST_PATH: Shape = Shape::new(&[always("path", Text), always("type", Text)]);

static EMPTY_DIR: Shape = Shape::new(&[omit_zero("medium", Text), optional("sizeLimit", Quantity)]);

static SECRET: Shape = Shape::new(&[
    omit_zero("secretName", Text),
    omit_zero("items", List(&Struct(&KEY_TO_PATH))),
    optional("defaultMode", Int32).or_int(0o644),
    optional("optional", Bool),
]);

static CONFIG_MAP: Shape = Shape::new(&[
    omit_zero("items", List(&Struct(&KEY_TO_PATH))),
    optional("defaultMode", Int32).or_int(0o644),
])
.extending(&OPTIONAL_REFERENCE);

static KEY_TO_PATH: Shape = Shape::new(&[
    always("key", Text),
    always("path", Text),
    optional("mode", Int32),
]);

static DOWNWARD_API: Shape =
    Shape::new(&[optional("defaultMode", Int32).or_int(0o644)]).extending(&DOWNWARD_FILES);

static DOWNWARD_FILES: Shape = Shape::new(&[omit_zero("items", List(&Struct(&DOWNWARD_FILE)))]);

pub(crate) static DOWNWARD_FILE: Shape = Shape::new(&[
    always("path", Text),
    optional("fieldRef", Struct(&FIELD_SELECTOR)),
    optional("resourceFieldRef", Struct(&RESOURCE_SELECTOR)),
    optional("mode", Int32),
]);

static PROJECTED: Shape = Shape::new(&[
    omit_zero("sources", List(&Struct(&PROJECTION))),
    optional("defaultMode", Int32).or_int(0o644),
]);

static PROJECTION: Shape = Shape::new(&[
    optional("secret", Struct(&PROJECTED_KEYS)),
    optional("configMap", Struct(&PROJECTED_KEYS)),
    optional("downwardAPI", Struct(&DOWNWARD_FILES)),
    optional("serviceAccountToken", Struct(&TOKEN)),
    optional("clusterTrustBundle", Struct(&TRUST_BUNDLE)),
    optional("podCertificate", Struct(&POD_CERTIFICATE)),
]);

static PROJECTED_KEYS: Shape =
    Shape::new(&[omit_zero("items", List(&Struct(&KEY_TO_PATH)))]).extending(&OPTIONAL_REFERENCE);

static TOKEN: Shape = Shape::new(&[
    omit_zero("audience", Text),
    optional("expirationSeconds", Int64).or_int(3600),
    always("path", Text),
]);

static TRUST_BUNDLE: Shape = Shape::new(&[
    optional("name", Text),
    optional("signerName", Text),
    optional("labelSelector", Struct(&LABEL_SELECTOR)),
    optional("optional", Bool),
    always("path", Text),
]);

static POD_CERTIFICATE: Shape = Shape::new(&[
    omit_zero("signerName", Text),
    omit_zero("keyType", Text),
    optional("maxExpirationSeconds", Int32),
    omit_zero("credentialBundlePath", Text),
    omit_zero("keyPath", Text),
    omit_zero("certificateChainPath", Text),
]);

static CLAIM_REFERENCE: Shape =
    Shape::new(&[always("claimName", Text), omit_zero("readOnly", Bool)]);

pub(crate) static EPHEMERAL: Shape =
    Shape::new(&[optional("volumeClaimTemplate", Struct(&CLAIM_TEMPLATE))]);

static CLAIM_TEMPLATE: Shape = Shape::new(&[
    always("metadata", Struct(&OBJECT_META)),
    always("spec", Struct(&CLAIM_SPEC)),
]);

pub(super) static CLAIM_SPEC: Shape = Shape::new(&[
    omit_zero("accessModes", List(&Text)),
    optional("selector", Struct(&LABEL_SELECTOR)),
    always("resources", Struct(&CLAIM_RESOURCES)),
    omit_zero("volumeName", Text),
    optional("storageClassName", Text),
    optional("volumeMode", Text).or_text("Filesystem"),
    optional("dataSource", Struct(&DATA_SOURCE)),
    optional("dataSourceRef", Struct(&DATA_SOURCE_REF)),
    optional("volumeAttributesClassName", Text),
]);

static CLAIM_RESOURCES: Shape = Shape::new(&[
    omit_zero("limits", Map(&Amount)),
    omit_zero("requests", Map(&Amount)),
]);

static DATA_SOURCE: Shape = Shape::new(&[
    optional("apiGroup", Text),
    always("kind", Text),
    always("name", Text),
]);

static DATA_SOURCE_REF: Shape = Shape::new(&[optional("namespace", Text)]).extending(&DATA_SOURCE);

static IMAGE: Shape = Shape::new(&[omit_zero("reference", Text), omit_zero("pullPolicy", Text)])
    .finished_by(fill_pull_policy);

fn default_to_empty_dir(volume: &mut Value) {
    if !json::entries(volume).any(|(_, source)| source.is_object()) {
        json::set(volume, &["emptyDir"], serde_json::Map::new());
    }
}

fn fill_pull_policy(image: &mut Value) {
    let policy = default_pull_policy(json::text(&image["reference"]));
    json::fill(image, &["pullPolicy"], policy);
}
