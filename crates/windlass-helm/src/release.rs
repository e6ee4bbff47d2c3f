//! One revision's content: the chart, the values, and what they rendered.

mod encoding;
mod former_marks;
mod likeness;

use std::{collections::BTreeMap, fmt, time::SystemTime};

use jiff::Timestamp;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Map, Value, json, value::RawValue};
use windlass_object::{Key, Meta};

pub use self::likeness::Likeness;
use crate::{Error, Request, State, Values, hook::StoredHook};

/// The label that names the chart on a release's objects, as operator-sdk sets it.
pub const CHART_LABEL: &str = "helm.sdk.operatorframework.io/chart";

const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
const RELEASE_NAME: &str = "meta.helm.sh/release-name";
const RELEASE_NAMESPACE: &str = "meta.helm.sh/release-namespace";
const LONGEST_NAME: usize = 53;

/// A revision as Helm stores it.
#[derive(Clone)]
pub struct Release {
    /// Unparsed, so that an edit keeps all the others exactly.
    fields: BTreeMap<String, Box<RawValue>>,
    chart: Metadata,
}

#[derive(Clone, Deserialize)]
struct Metadata {
    name: String,
    version: String,
    #[serde(default, rename = "appVersion")]
    app_version: String,
}

#[derive(Deserialize)]
struct WithMetadata {
    metadata: Metadata,
}

impl Release {
    /// Reads what `helm install --output=json` prints.
    pub fn from_json(json: &[u8]) -> Result<Self, Error> {
        // serde's message would quote the content.
        let read = || {
            let fields: BTreeMap<String, Box<RawValue>> = serde_json::from_slice(json).ok()?;
            let chart: WithMetadata = serde_json::from_str(fields.get("chart")?.get()).ok()?;
            Some(Self {
                fields,
                chart: chart.metadata,
            })
        };
        read().ok_or_else(|| Error::new("it is not a Helm release"))
    }

    /// The answer to `request` that has these objects, in this order. Their annotations say which
    /// are hooks. It holds none of the chart's files.
    pub fn of_objects(request: Request<'_>, objects: Vec<Value>) -> Result<Self, Error> {
        let (mut members, mut hooks) = (Vec::new(), Vec::new());
        for object in objects {
            match StoredHook::of(&object)? {
                Some(hook) => hooks.push(hook),
                None => members.push(object),
            }
        }
        let (name, version) = (request.chart.name(), request.chart.version());
        let release = json!({
            "name": request.release.name(),
            "namespace": request.release.namespace(),
            "version": request.revision,
            "chart": {"metadata": {"apiVersion": "v2", "name": name, "version": version}},
            "config": request.values,
            "manifest": write(&members)?,
            "hooks": hooks,
        });
        Self::from_json(release.to_string().as_bytes())
    }

    /// The chart's name.
    pub fn chart_name(&self) -> &str {
        &self.chart.name
    }

    /// The chart's version.
    pub fn chart_version(&self) -> &str {
        &self.chart.version
    }

    /// The values that it was given.
    pub fn values(&self) -> Result<Values, Error> {
        self.get("config")
    }

    /// Its objects, in the order of their installation and without the hooks.
    pub fn objects(&self) -> Result<Vec<Value>, Error> {
        parse(&self.get::<String>("manifest")?)
    }

    /// The objects of all its hooks, whatever their events.
    pub fn hook_objects(&self) -> Result<Vec<Value>, Error> {
        let mut objects = Vec::new();
        for hook in self.stored_hooks()? {
            objects.extend(parse(&hook.manifest)?);
        }
        Ok(objects)
    }

    /// Replaces its objects.
    pub fn set_objects(&mut self, objects: &[Value]) -> Result<(), Error> {
        self.set("manifest", write(objects)?)
    }

    /// Without the white space that ends a template, which Helm 3 trims and Helm 4 keeps. It would
    /// get into a last block scalar, and operator-sdk upgrades a manifest that differs by a byte.
    pub(crate) fn trimmed(mut self) -> Result<Self, Error> {
        const BETWEEN: &str = "\n---\n# Source: ";
        let manifest: String = self.get("manifest")?;
        if !manifest.is_empty() {
            let documents = Vec::from_iter(manifest.split(BETWEEN).map(str::trim_end));
            self.set("manifest", documents.join(BETWEEN) + "\n")?;
        }
        let mut hooks: Vec<Map<String, Value>> = self.get("hooks")?;
        for hook in &mut hooks {
            if let Some(Value::String(manifest)) = hook.get_mut("manifest") {
                manifest.truncate(manifest.trim_end().len());
            }
        }
        self.set("hooks", hooks)?;
        Ok(self)
    }

    pub(crate) fn stored_hooks(&self) -> Result<Vec<StoredHook>, Error> {
        self.get("hooks")
    }

    /// Makes it the content of a new revision.
    pub(crate) fn renew(&mut self, revision: u32, now: SystemTime) -> Result<(), Error> {
        let mut info: Map<String, Value> = self.get("info")?;
        info.insert("last_deployed".into(), timestamp(now));
        info.entry("first_deployed").or_insert(timestamp(now));
        self.set("info", info)?;
        self.set("version", revision)?;
        // Plain Helm 4 follows this. A patch works on any object, and an apply does not.
        self.set("apply_method", "csa")
    }

    pub(crate) fn set_state(&mut self, state: State, description: &str) -> Result<(), Error> {
        let mut info: Map<String, Value> = self.get("info")?;
        info.insert("status".into(), state.name().into());
        info.insert("description".into(), description.into());
        self.set("info", info)
    }

    /// The default, if the field is absent or null.
    fn get<T: DeserializeOwned + Default>(&self, field: &str) -> Result<T, Error> {
        let text = self.fields.get(field).map_or("null", |raw| raw.get());
        let value: Result<Option<T>, _> = serde_json::from_str(text);
        let value =
            value.map_err(|_| Error::new(format!("the release's field {field} cannot be read")))?;
        Ok(value.unwrap_or_default())
    }

    fn set(&mut self, field: &str, value: impl Serialize) -> Result<(), Error> {
        let raw = serde_json::value::to_raw_value(&value).map_err(Error::during(field))?;
        self.fields.insert(field.into(), raw);
        Ok(())
    }
}

/// Shows no content.
impl fmt::Debug for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Release({} {})", self.chart.name, self.chart.version)
    }
}

/// Refuses a DNS subdomain that Helm would not take as a release's name.
pub fn check_name(name: &str) -> Result<(), Error> {
    match name.len() {
        ..=LONGEST_NAME => Ok(()),
        length => Err(Error::new(format!(
            "metadata.name has {length} characters, and a Helm release's name may have at most {LONGEST_NAME}"
        ))),
    }
}

/// Adds the label and annotations by which Helm knows the objects of a release. Metadata of the
/// wrong shape is left as it is, for the server to refuse.
pub fn mark_as_member(object: &mut Value, release: &Key) {
    for (field, key, value) in [
        ("labels", MANAGED_BY, "Helm"),
        ("annotations", RELEASE_NAME, release.name()),
        (
            "annotations",
            RELEASE_NAMESPACE,
            release.namespace().unwrap_or_default(),
        ),
    ] {
        if let Some(Value::Object(metadata)) = object.get_mut("metadata")
            && let pairs @ (Value::Null | Value::Object(_)) =
                metadata.entry(field).or_insert(Value::Null)
        {
            pairs[key] = value.into();
        }
    }
}

/// Whether a live object has the marks of [`mark_as_member`].
pub fn is_member(object: &Meta, release: &Key) -> bool {
    object.labels().get(MANAGED_BY) == Some("Helm")
        && object.annotations().get(RELEASE_NAME) == Some(release.name())
        && object.annotations().get(RELEASE_NAMESPACE) == release.namespace()
}

/// The objects of a stream, without any owner that was written into it.
pub(crate) fn parse(stream: &str) -> Result<Vec<Value>, Error> {
    let mut objects = parse_as_stored(stream)?;
    objects.iter_mut().for_each(former_marks::strip);
    Ok(objects)
}

fn parse_as_stored(stream: &str) -> Result<Vec<Value>, Error> {
    windlass_manifest::parse(stream.as_bytes())
        .map_err(Error::during("cannot read what the chart rendered"))
}

pub(crate) fn write(objects: &[Value]) -> Result<String, Error> {
    windlass_manifest::write(objects).map_err(Error::during("cannot write a manifest"))
}

fn timestamp(time: SystemTime) -> Value {
    Timestamp::try_from(time)
        .unwrap_or_default()
        .to_string()
        .into()
}
