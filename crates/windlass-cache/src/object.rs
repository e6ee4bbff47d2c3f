mod packer;
mod raw;

use std::{borrow::Cow, fmt, sync::Arc};

use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};
use windlass_object::{Gvk, Key, Meta, ObjectId, OwnerRef};

use crate::{
    Detail, Error,
    error::{Cause, is_secret},
    request::Reply,
};

pub(crate) use packer::{Packer, Strip};
pub(crate) use raw::Raw;

/// One version of one object: its lean metadata, and its body unless only metadata was asked for.
/// Clones share the memory.
#[derive(Clone)]
pub struct Object(Arc<Stored>);

struct Stored {
    meta: Meta,
    format: Arc<Format>,
    body: Box<[u8]>,
}

/// What many objects have in common.
struct Format {
    gvk: Gvk,
    encoding: Encoding,
}

enum Encoding {
    NoBody,
    Json,
    Lz4 { dictionary: Vec<u8> },
}

impl Object {
    /// The metadata, which costs nothing to read.
    pub fn meta(&self) -> &Meta {
        &self.0.meta
    }

    /// The kind.
    pub fn gvk(&self) -> &Gvk {
        &self.0.format.gvk
    }

    /// The namespace and name.
    pub fn key(&self) -> &Key {
        self.meta().key()
    }

    /// The kind and key together.
    pub fn id(&self) -> ObjectId {
        ObjectId::new(self.gvk().clone(), self.key().clone())
    }

    /// Decodes the body as an API type, a `serde_json::Value`, or a struct of just the fields that
    /// the caller wants. The error names the object and the field.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let json = self.json()?;
        serde_json::from_str(&json).or_else(|_| {
            // Tracking the path slows decoding, so only a failure pays for it.
            serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_str(&json))
                .map_err(|error| self.undecodable(&error))
        })
    }

    /// As [`decode`](Self::decode), for just the `status`. An object with none gives the default.
    pub fn decode_status<T: DeserializeOwned + Default>(&self) -> Result<T, Error> {
        #[derive(Deserialize)]
        struct Part<T> {
            status: Option<T>,
        }
        Ok(self.decode::<Part<T>>()?.status.unwrap_or_default())
    }

    /// Whether it has more than its metadata.
    pub fn has_body(&self) -> bool {
        !matches!(self.0.format.encoding, Encoding::NoBody)
    }

    /// As [`decode`](Self::decode), from just the kind and what [`meta`](Self::meta) has.
    pub fn decode_metadata<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let (gvk, meta) = (self.gvk(), self.meta());
        let owner = |it: OwnerRef<'_>| json!({"apiVersion": it.api_version, "kind": it.kind, "name": it.name, "uid": it.uid, "controller": it.controller});
        let mut metadata = json!({
            "namespace": meta.key().namespace(),
            "name": meta.key().name(),
            "uid": meta.uid(),
            "resourceVersion": meta.resource_version(),
            "generation": meta.generation(),
            "creationTimestamp": meta.creation_timestamp(),
            "labels": Value::from_iter(meta.labels().iter()),
            "annotations": Value::from_iter(meta.annotations().iter()),
            "ownerReferences": Value::from_iter(meta.owners().map(owner)),
            "finalizers": Value::from_iter(meta.finalizers()),
        });
        let absent = [Value::Null, json!(""), json!({}), json!([])];
        if let Some(fields) = metadata.as_object_mut() {
            fields.retain(|_, value| !absent.contains(value));
        }
        let object =
            json!({"apiVersion": gvk.api_version(), "kind": gvk.kind(), "metadata": metadata});
        serde_path_to_error::deserialize(object).map_err(|error| self.undecodable(&error))
    }

    fn json(&self) -> Result<Cow<'_, str>, Error> {
        let body = &self.0.body;
        let text = match &self.0.format.encoding {
            Encoding::NoBody => {
                return Err(self.unreadable(
                    "its query has Detail::Metadata, so only its metadata was fetched",
                ));
            }
            Encoding::Json => str::from_utf8(body).ok().map(Cow::Borrowed),
            Encoding::Lz4 { dictionary } => {
                lz4_flex::block::decompress_size_prepended_with_dict(body, dictionary)
                    .ok()
                    .and_then(|bytes| String::from_utf8(bytes).ok().map(Cow::Owned))
            }
        };
        text.ok_or_else(|| self.unreadable("its stored bytes are corrupt"))
    }

    fn undecodable(&self, error: &serde_path_to_error::Error<serde_json::Error>) -> Error {
        let path = error.path();
        if is_secret(self.gvk()) {
            // serde quotes the value.
            return self.unreadable(format_args!("{path}: not of the expected type"));
        }
        // The position is in bytes that the user never sees.
        let cause = error.inner().to_string();
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(c, _)| c);
        self.unreadable(format_args!("{path}: {cause}"))
    }

    fn unreadable(&self, why: impl fmt::Display) -> Error {
        Cause::Unreadable(why.to_string()).during(format_args!("decode {}", self.id()))
    }

    /// An object that is not for keeping, so is neither compressed nor stripped.
    pub(crate) fn live(gvk: &Gvk, raw: &Raw<'_>, detail: Detail) -> Result<Self, Cause> {
        let (meta, json) = raw.split(gvk, detail)?;
        let encoding = match detail {
            Detail::Metadata => Encoding::NoBody,
            _ => Encoding::Json,
        };
        let gvk = gvk.clone();
        Ok(Self(Arc::new(Stored {
            meta,
            format: Arc::new(Format { gvk, encoding }),
            body: json.into_bytes().into(),
        })))
    }

    /// Reads a reply that is one whole object.
    pub(crate) fn from_reply(gvk: &Gvk, reply: &Reply) -> Result<Self, Cause> {
        Self::live(gvk, &reply.parse()?, Detail::ManagedFields)
    }

    pub(crate) fn body_bytes(&self) -> usize {
        self.0.body.len()
    }

    /// After a restore one version can have two contents, so those are compared too where known.
    pub(crate) fn is_version_of(&self, other: &Meta) -> bool {
        let meta = self.meta();
        let digests = meta.content_digest().zip(other.content_digest());
        meta.resource_version() == other.resource_version()
            && (meta.uid(), meta.generation()) == (other.uid(), other.generation())
            && digests.is_none_or(|(ours, theirs)| ours == theirs)
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// A resource version as a number. Those of one resource are ordered, except in the odd aggregated
/// API, whose versions are then not waited for.
pub(crate) fn ordinal(resource_version: &str) -> Option<u64> {
    resource_version.parse().ok()
}

impl AsRef<Meta> for Object {
    fn as_ref(&self) -> &Meta {
        self.meta()
    }
}

/// Never the body, which may be a Secret's.
impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let version = self.meta().resource_version();
        write!(f, "Object({} at {version})", self.id())
    }
}

#[cfg(test)]
pub(crate) mod tests;
