//! Conversion between the versions of a custom resource, through one of them.

mod fields;
mod samples;

use std::collections::BTreeMap;
use std::fmt::{self, Display};
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use windlass_object::{Gvk, Random};

/// Converts a kind's objects. Each version converts to and from one hub version, and so to any other.
///
/// Of the metadata, a conversion may change only labels and annotations. A field that the source's
/// type does not know, such as one of a newer release, is carried over to the same path.
#[derive(Clone)]
pub struct Conversion {
    hub: Gvk,
    spokes: BTreeMap<String, Spoke>,
}

#[derive(Clone)]
struct Spoke {
    to_hub: Leg,
    from_hub: Leg,
}

/// Gives what the source's type saw of an object, and what it became.
type Leg = Arc<dyn Fn(&Value) -> Result<(Value, Value), String> + Send + Sync>;

/// Why an object cannot be converted, or does not survive a round trip.
#[derive(Debug, thiserror::Error)]
#[error("cannot convert {object} from {from} to {to}: {cause}")]
pub struct ConversionError {
    object: String,
    from: String,
    to: String,
    cause: String,
}

impl Conversion {
    /// A kind with only its hub version so far.
    pub fn new(hub: Gvk) -> Self {
        let spokes = BTreeMap::new();
        Self { hub, spokes }
    }

    /// Adds the version of this name, such as `v2`. `S` is its type, and `H` is the hub's.
    #[must_use]
    pub fn spoke<S, H, E1: Display, E2: Display>(
        mut self,
        version: &str,
        to_hub: impl Fn(S) -> Result<H, E1> + Send + Sync + 'static,
        from_hub: impl Fn(H) -> Result<S, E2> + Send + Sync + 'static,
    ) -> Self
    where
        S: Serialize + DeserializeOwned,
        H: Serialize + DeserializeOwned,
    {
        let (to_hub, from_hub) = (leg(to_hub), leg(from_hub));
        (self.spokes).insert(version.to_owned(), Spoke { to_hub, from_hub });
        self
    }

    /// Converts `object` to the version of this name, as the webhook does.
    pub fn convert(&self, object: &Value, version: &str) -> Result<Value, ConversionError> {
        let convert = || {
            let (from, hub) = (self.version_of(object)?, self.hub.version());
            let mut object = object.clone();
            if from != version && from != hub {
                object = self.walk(&self.find(from)?.to_hub, &object, hub)?;
            }
            if from != version && version != hub {
                object = self.walk(&self.find(version)?.from_hub, &object, version)?;
            }
            Ok(object)
        };
        convert().map_err(|cause| self.error(object, version, cause))
    }

    /// For tests: converts `object` to each other version and back, and names the fields that changed.
    /// A null, and a default that the object's own type fills in, are no change.
    pub fn round_trip(&self, object: &Value) -> Result<(), ConversionError> {
        let hub = self.hub.version();
        let own = (self.version_of(object)).map_err(|cause| self.error(object, hub, cause))?;
        let versions = self.spokes.keys().map(String::as_str).chain([hub]);
        for version in versions.filter(|version| *version != own) {
            let back = self.convert(&self.convert(object, version)?, own)?;
            let changed = || {
                let leg = match own == hub {
                    true => &self.find(version)?.from_hub,
                    false => &self.find(own)?.to_hub,
                };
                match fields::differences(&leg(object)?.0, &leg(&back)?.0).join(", ") {
                    paths if paths.is_empty() => Ok(()),
                    paths => Err(format!("the way back changes {paths}")),
                }
            };
            changed().map_err(|cause| self.error(object, version, cause))?;
        }
        Ok(())
    }

    /// For tests: `count` objects of each version of a CustomResourceDefinition, always the same ones.
    /// The first has every field. They follow its types, formats, bounds and enums, but not its patterns
    /// or rules: mend such fields before a [`round_trip`](Self::round_trip).
    pub fn samples(&self, definition: &Value, count: u64) -> Vec<Value> {
        let mut objects = Vec::new();
        for version in definition["spec"]["versions"]
            .as_array()
            .into_iter()
            .flatten()
        {
            let name = version["name"].as_str().unwrap_or_default();
            for seed in 0..count {
                let schema = &version["schema"]["openAPIV3Schema"];
                let mut object = samples::object(schema, &Random::with_seed(seed), seed == 0);
                let labels = json!({"sample": "true"});
                object["metadata"] = json!({"name": format!("sample-{seed}"), "labels": labels});
                self.label(&mut object, name);
                objects.push(object);
            }
        }
        objects
    }

    pub(crate) fn path(&self) -> String {
        let kind = self.hub.kind().to_lowercase();
        format!("/convert/{kind}.{}", self.hub.group())
    }

    /// Answers a `ConversionReview` of `apiextensions.k8s.io/v1`.
    pub(crate) fn review(&self, body: &[u8]) -> serde_json::Result<Value> {
        let Review { request } = serde_json::from_slice(body)?;
        let version = request.desired.rsplit('/').next().unwrap_or_default();
        let converted = request.objects.iter().map(|it| self.convert(it, version));
        let mut response = match converted.collect::<Result<Value, _>>() {
            Ok(objects) => json!({"result": {"status": "Success"}, "convertedObjects": objects}),
            Err(error) => json!({"result": {"status": "Failure", "message": error.to_string()}}),
        };
        response["uid"] = request.uid.into();
        let version = "apiextensions.k8s.io/v1";
        Ok(json!({"apiVersion": version, "kind": "ConversionReview", "response": response}))
    }

    fn walk(&self, leg: &Leg, source: &Value, version: &str) -> Result<Value, String> {
        let (seen, mut object) = leg(source)?;
        if !object.is_object() {
            return Err("the result is not an object".to_owned());
        }
        fields::drop_new_nulls(&mut object, source);
        fields::carry_unknown(&mut object, source, &seen);
        object["metadata"] = fields::metadata(&object["metadata"], &source["metadata"]);
        self.label(&mut object, version);
        Ok(object)
    }

    fn label(&self, object: &mut Value, version: &str) {
        object["apiVersion"] = format!("{}/{version}", self.hub.group()).into();
        object["kind"] = self.hub.kind().into();
    }

    fn find(&self, version: &str) -> Result<&Spoke, String> {
        let unknown = || format!("this program has no version {version}");
        self.spokes.get(version).ok_or_else(unknown)
    }

    fn version_of<'a>(&self, object: &'a Value) -> Result<&'a str, String> {
        let (group, kind) = (self.hub.group(), self.hub.kind());
        match object["apiVersion"]
            .as_str()
            .and_then(|it| it.split_once('/'))
        {
            Some((its, version)) if its == group && object["kind"] == kind => Ok(version),
            _ => Err(format!("it is not a {kind}.{group}")),
        }
    }

    fn error(&self, object: &Value, to: &str, cause: String) -> ConversionError {
        let key = ["namespace", "name"].map(|field| object["metadata"][field].as_str());
        let key = Vec::from_iter(key.into_iter().flatten()).join("/");
        ConversionError {
            object: format!("{} {key}", self.hub.kind()),
            from: self.version_of(object).unwrap_or("its version").to_owned(),
            to: to.to_owned(),
            cause,
        }
    }
}

fn leg<A, B, E>(convert: impl Fn(A) -> Result<B, E> + Send + Sync + 'static) -> Leg
where
    A: Serialize + DeserializeOwned,
    B: Serialize,
    E: Display,
{
    Arc::new(move |object| {
        let typed: A = serde_path_to_error::deserialize(object).map_err(|it| it.to_string())?;
        let seen = serde_json::to_value(&typed).map_err(|it| it.to_string())?;
        let converted = convert(typed).map_err(|it| format!("{it:#}"))?;
        let converted = serde_json::to_value(converted).map_err(|it| it.to_string())?;
        Ok((seen, converted))
    })
}

impl fmt::Debug for Conversion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Conversion")
            .field("hub", &self.hub)
            .field("spokes", &self.spokes.keys())
            .finish()
    }
}

#[derive(Deserialize)]
struct Review {
    request: Request,
}

#[derive(Deserialize)]
struct Request {
    uid: String,
    #[serde(rename = "desiredAPIVersion")]
    desired: String,
    objects: Vec<Value>,
}
