//! The few kinds that Helm and `kubectl create` send as protobuf. Both accept JSON in reply.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use serde::Serialize;
use serde_json::{Value, json};

const MAGIC: &[u8] = b"k8s\0";

/// None if the body is anything else, or holds something that would be lost.
pub(crate) fn to_json(body: &[u8]) -> Option<Value> {
    let envelope = Envelope::decode(body.strip_prefix(MAGIC)?).ok()?;
    let (kind, raw) = (envelope.type_meta?.kind, &envelope.raw[..]);
    let encoded = |data: BTreeMap<String, Vec<u8>>| -> BTreeMap<_, _> {
        let entries = data.into_iter();
        (entries.map(|(key, bytes)| (key, BASE64_STANDARD.encode(bytes)))).collect()
    };
    let (metadata, mut object) = match kind.as_str() {
        "DeleteOptions" => return Some(json!(DeleteOptions::decode(raw).ok()?)),
        "Namespace" => (Namespace::decode(raw).ok()?.metadata?, json!({})),
        "ConfigMap" => {
            let it = ConfigMap::decode(raw).ok()?;
            let binary = encoded(it.binary_data);
            let rest = json!({"data": it.data, "binaryData": binary, "immutable": it.immutable});
            (it.metadata?, rest)
        }
        "Secret" => {
            let it = Secret::decode(raw).ok()?;
            let rest = json!({
                "data": encoded(it.data), "stringData": it.string_data,
                "type": it.r#type, "immutable": it.immutable,
            });
            (it.metadata?, rest)
        }
        _ => return None,
    };
    object["metadata"] = json!(metadata);
    metadata.managed_fields.is_empty().then_some(object)
}

#[derive(Message)]
struct Envelope {
    #[prost(message, tag = "1")]
    type_meta: Option<TypeMeta>,
    #[prost(bytes = "vec", tag = "2")]
    raw: Vec<u8>,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "2")]
    kind: String,
}

/// Without the fields that the server sets for itself.
#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct ObjectMeta {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    generate_name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "13")]
    owner_references: Vec<OwnerReference>,
    #[prost(string, repeated, tag = "14")]
    finalizers: Vec<String>,
    #[prost(bytes = "vec", repeated, tag = "17")]
    #[serde(skip)]
    managed_fields: Vec<Vec<u8>>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct OwnerReference {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    uid: String,
    #[prost(string, tag = "5")]
    api_version: String,
    #[prost(bool, optional, tag = "6")]
    controller: Option<bool>,
    #[prost(bool, optional, tag = "7")]
    block_owner_deletion: Option<bool>,
}

#[derive(Message)]
struct Namespace {
    #[prost(message, tag = "1")]
    metadata: Option<ObjectMeta>,
}

#[derive(Message)]
struct ConfigMap {
    #[prost(message, tag = "1")]
    metadata: Option<ObjectMeta>,
    #[prost(btree_map = "string, string", tag = "2")]
    data: BTreeMap<String, String>,
    #[prost(btree_map = "string, bytes", tag = "3")]
    binary_data: BTreeMap<String, Vec<u8>>,
    #[prost(bool, optional, tag = "4")]
    immutable: Option<bool>,
}

#[derive(Message)]
struct Secret {
    #[prost(message, tag = "1")]
    metadata: Option<ObjectMeta>,
    #[prost(btree_map = "string, bytes", tag = "2")]
    data: BTreeMap<String, Vec<u8>>,
    #[prost(string, tag = "3")]
    r#type: String,
    #[prost(btree_map = "string, string", tag = "4")]
    string_data: BTreeMap<String, String>,
    #[prost(bool, optional, tag = "5")]
    immutable: Option<bool>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct DeleteOptions {
    #[prost(int64, optional, tag = "1")]
    grace_period_seconds: Option<i64>,
    #[prost(message, tag = "2")]
    preconditions: Option<Preconditions>,
    #[prost(bool, optional, tag = "3")]
    orphan_dependents: Option<bool>,
    #[prost(string, optional, tag = "4")]
    propagation_policy: Option<String>,
    #[prost(string, repeated, tag = "5")]
    dry_run: Vec<String>,
}

#[derive(Message, Serialize)]
#[serde(rename_all = "camelCase")]
struct Preconditions {
    #[prost(string, optional, tag = "1")]
    uid: Option<String>,
    #[prost(string, optional, tag = "2")]
    resource_version: Option<String>,
}
