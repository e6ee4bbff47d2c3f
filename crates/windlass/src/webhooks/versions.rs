use std::fmt::Display;

use kube::{CustomResourceExt, core::ApiResource};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use windlass_object::Gvk;
use windlass_webhook::{Conversion, ConversionError};

const SAMPLES_PER_VERSION: u64 = 50;

/// The versions of one derived custom resource, which convert through a hub version.
#[derive(Clone, Debug)]
#[must_use]
pub struct Versions {
    /// The hub's, with the versions of all.
    definition: Value,
    conversion: Conversion,
    pub(super) storage: ApiResource,
}

impl Versions {
    /// Starts with the hub, which is also the storage version unless another is named.
    pub fn hub<H: CustomResourceExt>() -> Self {
        let storage = H::api_resource();
        Self {
            definition: json!(H::crd()),
            conversion: Conversion::new(Gvk::new(&storage.group, &storage.version, &storage.kind)),
            storage,
        }
    }

    /// Adds the version `S`, which converts to and from the hub `H` by `From` or `TryFrom`.
    pub fn spoke<S, H>(mut self) -> Self
    where
        S: CustomResourceExt + Serialize + DeserializeOwned + TryFrom<H, Error: Display> + 'static,
        H: Serialize + DeserializeOwned + TryFrom<S, Error: Display> + 'static,
    {
        if let Some(versions) = self.definition["spec"]["versions"].as_array_mut() {
            versions.extend(S::crd().spec.versions.iter().map(|it| json!(it)));
        }
        let version = S::api_resource().version;
        self.conversion = self.conversion.spoke(&version, H::try_from, S::try_from);
        self
    }

    /// Stores objects as `K`, the hub or a spoke. Serve a version for one release before you store it,
    /// so that every replica of a rolling upgrade can convert it.
    pub fn stored_as<K: CustomResourceExt>(mut self) -> Self {
        self.storage = K::api_resource();
        self
    }

    /// The CustomResourceDefinition with every version, and no `spec.conversion` yet.
    pub fn definition(&self) -> Value {
        let mut definition = self.definition.clone();
        for version in definition["spec"]["versions"]
            .as_array_mut()
            .into_iter()
            .flatten()
        {
            version["storage"] = (version["name"] == self.storage.version.as_str()).into();
        }
        definition
    }

    /// What converts the objects.
    pub fn conversion(&self) -> &Conversion {
        &self.conversion
    }

    /// For tests: makes up objects of each version from its schema, and checks that each comes back the
    /// same from every other version. `mend` may first give valid values to fields that need them.
    pub fn check_round_trips(
        &self,
        mut mend: impl FnMut(&mut Value),
    ) -> Result<(), ConversionError> {
        let samples = self
            .conversion
            .samples(&self.definition, SAMPLES_PER_VERSION);
        samples.into_iter().try_for_each(|mut object| {
            mend(&mut object);
            self.conversion.round_trip(&object)
        })
    }

    pub(super) fn definition_name(&self) -> String {
        format!("{}.{}", self.storage.plural, self.storage.group)
    }
}
