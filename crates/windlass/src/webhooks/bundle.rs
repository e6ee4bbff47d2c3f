//! The `caBundle`s of a webhook configuration or a definition.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

const PEM_END: &str = "-----END CERTIFICATE-----";

/// The JSON pointer of each `clientConfig` in `object`, and the PEM that it trusts.
pub(super) fn read(object: &Value) -> Vec<(String, String)> {
    let hooks = 0..object["webhooks"].as_array().map_or(0, Vec::len);
    let places = hooks.map(|index| format!("/webhooks/{index}/clientConfig"));
    let places = places.chain(["/spec/conversion/webhook/clientConfig".to_owned()]);
    let with_bundle = |place: String| {
        let encoded = object.pointer(&place)?["caBundle"].as_str();
        let pem = BASE64_STANDARD.decode(encoded.unwrap_or_default());
        Some((
            place,
            String::from_utf8_lossy(&pem.unwrap_or_default()).into_owned(),
        ))
    };
    places.filter_map(with_bundle).collect()
}

/// Makes every `clientConfig` in `object` trust `pem`.
pub(super) fn fill(object: &mut Value, pem: &str) {
    for (place, _) in read(object) {
        if let Some(config) = object.pointer_mut(&place) {
            config["caBundle"] = BASE64_STANDARD.encode(pem).into();
        }
    }
}

/// The JSON patch operations that give each bundle in `object` the `wanted` form of what it holds.
pub(super) fn corrections(object: &Value, wanted: impl Fn(&str) -> Option<String>) -> Vec<Value> {
    let correction = |(place, present): (String, String)| {
        let value = BASE64_STANDARD.encode(wanted(&present).filter(|it| *it != present)?);
        Some(json!({"op": "add", "path": format!("{place}/caBundle"), "value": value}))
    };
    read(object).into_iter().filter_map(correction).collect()
}

/// `present` if it has all of `ours`. Otherwise ours, and then as many of the newest others: mounted
/// files change at a different time on each replica, and neither may shut the other out.
pub(super) fn including(ours: &str, present: &str) -> String {
    let (ours, mut others) = (certificates(ours), certificates(present));
    if ours.iter().all(|it| others.contains(it)) {
        return present.to_owned();
    }
    others.retain(|it| !ours.contains(it));
    others.truncate(ours.len());
    ours.concat() + &others.concat()
}

/// Only certificates, so that a key in the same file is never published.
pub(super) fn certificates(pem: &str) -> Vec<String> {
    let whole = pem
        .split_inclusive(PEM_END)
        .filter(|it| it.ends_with(PEM_END));
    let blocks = whole.filter_map(|it| it.get(it.rfind("-----BEGIN CERTIFICATE-----")?..));
    blocks.map(|it| it.replace('\r', "") + "\n").collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pem(names: &str) -> String {
        let block = |name| format!("-----BEGIN CERTIFICATE-----\n{name}\n{PEM_END}\n");
        names.chars().map(block).collect()
    }

    #[test]
    fn replicas_with_different_files_agree_and_the_bundle_stays_short() {
        for (ours, present, expected) in [
            ("a", "", "a"),
            ("b", "a", "ba"),
            ("a", "ba", "ba"),
            ("c", "ba", "cb"),
            ("ab", "ca", "abc"),
        ] {
            assert_eq!(including(&pem(ours), &pem(present)), pem(expected));
        }
        let saved = format!("\u{feff}a key\n{}", pem("a").replace('\n', "\r\n"));
        assert_eq!(including(saved.trim_end(), ""), pem("a"));
    }
}
