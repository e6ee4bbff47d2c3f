//! The rules of a ConfigMap and of a Secret. No message shows a value of either.

use base64::Engine;
use serde_json::Value;

use super::kind::{self, Kind, Write};
use crate::field::Field;
use crate::schema::{self, BASE64};
use crate::{Reason, json, metadata, syntax};

const MAX_BYTES: usize = 1024 * 1024;
const SERVICE_ACCOUNT: &str = "kubernetes.io/service-account.name";

pub(super) static CONFIG_MAP: Kind = Kind {
    validate: validate_config_map,
    ..Kind::new("", "ConfigMap", &schema::config::CONFIG_MAP)
};

pub(super) static SECRET: Kind = Kind {
    validate: validate_secret,
    ..Kind::new("", "Secret", &schema::config::SECRET)
};

fn validate_config_map(object: &Field<'_>, write: &Write<'_>) {
    validate_common(object, write, &["data", "binaryData"]);
    let (texts, bytes) = (object.get("data"), object.get("binaryData"));
    for (key, entry) in texts.entries().filter(|(key, _)| bytes.has(key)) {
        entry
            .holding(&key.into())
            .invalid("is a key of binaryData too");
    }
    let text_size: usize = texts.entries().map(|(_, entry)| entry.text().len()).sum();
    // The server gives this error a path that prints as an empty key.
    validate_size(&object.key(""), text_size + decoded_size(&bytes));
}

fn validate_secret(object: &Field<'_>, write: &Write<'_>) {
    validate_common(object, write, &["data"]);
    if write.changes(object.value(), "type") {
        object.get("type").immutable();
    }
    let data = object.get("data");
    validate_size(&data, decoded_size(&data));
    let require = |key: &str| {
        if !data.has(key) {
            data.key(key).required("this type of Secret needs it");
        }
    };
    match object.text_of("type").strip_prefix("kubernetes.io/") {
        Some("service-account-token") => {
            object
                .get("metadata")
                .get("annotations")
                .key(SERVICE_ACCOUNT)
                .require();
        }
        Some("dockercfg") => validate_json_object(&data.key(".dockercfg")),
        Some("dockerconfigjson") => validate_json_object(&data.key(".dockerconfigjson")),
        Some("basic-auth") if !data.has("username") && !data.has("password") => {
            ["username", "password"].into_iter().for_each(require);
        }
        Some("ssh-auth") => {
            data.key("ssh-privatekey").require();
        }
        Some("tls") => ["tls.crt", "tls.key"].into_iter().for_each(require),
        _ => {}
    }
}

fn validate_common(object: &Field<'_>, write: &Write<'_>, maps: &[&'static str]) {
    kind::validate_name(object, metadata::DNS_NAME);
    for (key, entry) in object.find_all(maps).flat_map(|map| map.entries()) {
        entry.text_matches(key, syntax::DATA_KEY);
    }
    if write.stored()["immutable"] == true {
        for name in ["immutable"].iter().chain(maps) {
            if write.changes(object.value(), name) {
                object.get(*name).frozen("when `immutable` is set");
            }
        }
    }
}

fn validate_size(place: &Field<'_>, bytes: usize) {
    if bytes > MAX_BYTES {
        place.report(
            Reason::TooLong,
            format!("{bytes} bytes in all, of at most {MAX_BYTES}"),
        );
    }
}

fn decoded_size(map: &Field<'_>) -> usize {
    json::entries(map.value())
        .map(|(_, encoded)| json::text(encoded).trim_end_matches('=').len() * 3 / 4)
        .sum()
}

fn validate_json_object(entry: &Field<'_>) {
    if !entry.is_set() {
        return entry.required("this type of Secret needs it");
    }
    let bytes = BASE64.decode(entry.text()).unwrap_or_default();
    let parsed = serde_json::from_str(&String::from_utf8_lossy(&bytes));
    if !matches!(parsed, Ok(Value::Object(_) | Value::Null)) {
        entry
            .holding(&Value::Null)
            .invalid("must hold a JSON object");
    }
}
