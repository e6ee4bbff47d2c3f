//! The resources that the server has, and the rules of each.

mod custom;
mod definition;
mod plain;
mod rules;
mod schema;
mod validation;

use std::sync::{Arc, LazyLock, OnceLock};

use serde_json::{Value, json};
use windlass_object::{Gvk, Scope};
use windlass_strategy::{BuiltIn, Strategy};

use self::custom::Custom;
pub(crate) use self::definition::{require_modelled, resources_of};
use self::plain::Plain;
use crate::error::Error;
use crate::json::{self, entries, items, text};
use crate::types::{Scalar, Type};

pub(crate) const NAMESPACES: &str = "namespaces";
/// An `ExternalName` Service may have this in storage, but only `/status` and watches show it.
pub(crate) const TRAFFIC_POLICY: &str = "spec.internalTrafficPolicy";
pub(crate) const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";

/// The real server's version, discovery and OpenAPI types.
pub(crate) fn published() -> &'static Value {
    static PUBLISHED: LazyLock<Value> = LazyLock::new(|| {
        serde_json::from_str(include_str!("kinds/kubernetes.json")).unwrap_or_default()
    });
    &PUBLISHED
}

pub(crate) static BUILT_IN: LazyLock<Vec<Arc<Resource>>> = LazyLock::new(|| {
    let listed = items(&published()["resources"]).iter();
    let main = listed.filter(|it| !text(&it["name"]).contains('/'));
    main.map(|it| Arc::new(Resource::built_in(it))).collect()
});

/// What `/scale` reads and writes.
pub(crate) static SCALE: LazyLock<Resource> = LazyLock::new(|| {
    let listing = json!({"apiVersion": "autoscaling/v1", "kind": "Scale", "namespaced": true});
    Resource::built_in(&listing)
});

/// One kind, in one version.
pub(crate) struct Resource {
    pub(crate) gvk: Gvk,
    pub(crate) api_version: String,
    pub(crate) plural: String,
    /// Such as `deployments.apps`: the same in every version.
    pub(crate) collection: Arc<str>,
    pub(crate) namespaced: bool,
    /// Its entry in discovery, followed by those of its subresources.
    pub(crate) listings: Vec<Value>,
    model: Model,
}

enum Model {
    /// With the kind's own strategy, if it has one.
    BuiltIn(Box<OnceLock<Plain>>, Box<Option<BuiltIn>>),
    Custom(Box<Custom>),
}

/// Where a scalable object has the parts of its `Scale`.
pub(crate) struct ScalePaths<'a> {
    pub(crate) wanted: &'a str,
    pub(crate) actual: &'a str,
    pub(crate) selector: &'a str,
}

impl Resource {
    fn new(listings: Vec<Value>, model: Model) -> Self {
        let main = listings.first().unwrap_or(&Value::Null);
        let (api_version, plural) = (text(&main["apiVersion"]), text(&main["name"]));
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        Self {
            gvk: Gvk::new(group, version, text(&main["kind"])),
            api_version: api_version.to_owned(),
            plural: plural.to_owned(),
            collection: format!("{plural}.{group}").trim_end_matches('.').into(),
            namespaced: main["namespaced"] == true,
            listings,
            model,
        }
    }

    fn built_in(main: &Value) -> Self {
        let prefix = format!("{}/", text(&main["name"]));
        let subresources = items(&published()["resources"]).iter().filter(|it| {
            it["apiVersion"] == main["apiVersion"] && text(&it["name"]).starts_with(&prefix)
        });
        let listings = [main].into_iter().chain(subresources).cloned().collect();
        let gvk = Gvk::from_api_version(text(&main["apiVersion"]), text(&main["kind"]));
        let strategy = gvk.ok().and_then(|gvk| BuiltIn::of(&gvk));
        Self::new(listings, Model::BuiltIn(Box::default(), Box::new(strategy)))
    }

    /// The name and schema of a built-in kind's OpenAPI type.
    pub(crate) fn published_type(&self) -> Option<(&'static String, &'static Value)> {
        let gvk = &self.gvk;
        let id = json!({"group": gvk.group(), "version": gvk.version(), "kind": gvk.kind()});
        let mut types = entries(&published()["types"]);
        types.find(|(_, it)| items(&it["x-kubernetes-group-version-kind"]).contains(&id))
    }

    fn plain<'a>(&self, cell: &'a OnceLock<Plain>) -> &'a Plain {
        cell.get_or_init(|| {
            let ty = Type::of(self.published_type().map_or(&Value::Null, |it| it.1));
            Plain::new(self, ty)
        })
    }

    pub(crate) fn scope(&self) -> Scope {
        match self.namespaced {
            true => Scope::Namespaced,
            false => Scope::Cluster,
        }
    }

    pub(crate) fn ty(&self) -> &Type {
        match &self.model {
            Model::BuiltIn(cell, _) => &self.plain(cell).ty,
            Model::Custom(custom) => &custom.ty,
        }
    }

    pub(crate) fn strategy(&self) -> &dyn Strategy {
        match &self.model {
            Model::BuiltIn(cell, rules) => match &**rules {
                Some(rules) => rules,
                None => self.plain(cell),
            },
            Model::Custom(custom) => &**custom,
        }
    }

    pub(crate) fn is_custom(&self) -> bool {
        matches!(self.model, Model::Custom(_))
    }

    pub(crate) fn is_custom_storage_version(&self) -> bool {
        matches!(&self.model, Model::Custom(custom) if custom.is_stored_as_is())
    }

    /// Whether the simulator knows its defaults and update rules.
    pub(crate) fn is_modelled(&self) -> bool {
        self.is_custom()
            || matches!(&self.model, Model::BuiltIn(_, strategy) if strategy.is_some())
            || rules::of(&self.collection).is_some()
    }

    /// False for reviews and the like, which are questions and not objects.
    pub(crate) fn is_stored(&self) -> bool {
        (self.listings.first()).is_some_and(|it| items(&it["verbs"]).contains(&"watch".into()))
    }

    pub(crate) fn has_subresource(&self, name: &str) -> bool {
        let mut names = self.listings.iter().map(|it| text(&it["name"]));
        names.any(|it| it.split_once('/').is_some_and(|(_, it)| it == name))
    }

    pub(crate) fn scale_paths(&self) -> ScalePaths<'_> {
        match &self.model {
            Model::Custom(custom) => custom.scale_paths(),
            Model::BuiltIn(..) => ScalePaths {
                wanted: "spec.replicas",
                actual: "status.replicas",
                selector: "spec.selector",
            },
        }
    }

    /// Where the value of a field selector's key is, if the server can select by it.
    pub(crate) fn selectable<'a>(&self, key: &'a str) -> Option<&'a str> {
        let known = match (&self.model, &*self.collection, key) {
            (_, _, "metadata.name") => true,
            (Model::Custom(_), _, "metadata.namespace") => self.namespaced,
            (Model::BuiltIn(..), collection, "metadata.namespace") => collection != NAMESPACES,
            (Model::Custom(custom), ..) => custom.selects_by(key),
            (_, "jobs.batch", "status.successful") => return Some("status.succeeded"),
            (_, collection, _) => rules::selectable(collection).contains(&key),
        };
        known.then_some(key)
    }

    /// Checks types, drops unknown fields and fills in defaults. It returns the fields dropped.
    ///
    /// The result of an apply keeps the nulls that a custom resource's schema forbids.
    pub(crate) fn decode(
        &self,
        object: &mut Value,
        is_applied: bool,
    ) -> Result<Vec<String>, String> {
        if !object.is_object() {
            return Err("the body must be an object".to_owned());
        }
        if let Model::Custom(custom) = &self.model {
            return custom.decode(object, is_applied);
        }
        let mut unknown = Vec::new();
        self.ty().prune(object, &mut String::new(), &mut unknown)?;
        self.strategy().normalize(object).map_err(|errors| {
            let errors: Vec<_> = errors.iter().map(ToString::to_string).collect();
            errors.join(", ")
        })?;
        self.encode(object);
        Ok(unknown)
    }

    /// Gives a decoded object the form in which the server writes it.
    pub(crate) fn encode(&self, object: &mut Value) {
        if self.is_custom() {
            return json::shorten_numbers(object);
        }
        let conditions = self
            .ty()
            .entry("status")
            .and_then(|it| it.entry("conditions"));
        let fields = conditions.and_then(|it| it.item().map.as_ref()).into_iter();
        for (name, field) in fields.flat_map(|it| &it.fields) {
            if field.ty.scalar == Some(Scalar::Time) {
                let conditions = json::items_mut(object, "/status/conditions").iter_mut();
                conditions.for_each(|condition| json::fill(condition, name, Value::Null));
            }
        }
    }

    /// What an object is before its first write.
    pub(crate) fn blank(&self) -> Value {
        let mut blank = json!({});
        if let Model::BuiltIn(cell, _) = &self.model {
            blank = self.ty().zero();
            self.plain(cell).add_nulls(&mut blank);
        }
        blank["apiVersion"] = self.api_version.as_str().into();
        blank["kind"] = self.gvk.kind().into();
        blank
    }

    /// A stored object, as this version shows it.
    pub(crate) fn show(&self, stored: &Arc<Value>) -> Arc<Value> {
        match &self.model {
            Model::Custom(custom) if custom.may_differ_from_stored => {
                let mut object = Value::clone(stored);
                json::set(&mut object, "apiVersion", self.api_version.as_str());
                custom.refresh(&mut object);
                Arc::new(object)
            }
            _ => stored.clone(),
        }
    }

    pub(crate) fn is_external_name(&self, object: &Value) -> bool {
        &*self.collection == "services" && object["spec"]["type"] == "ExternalName"
    }

    pub(crate) fn path(&self, namespace: &str, name: &str) -> String {
        let root = match self.gvk.group() {
            "" => "api",
            _ => "apis",
        };
        let escape = |text| {
            const RESERVED: &percent_encoding::AsciiSet =
                &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'.');
            percent_encoding::utf8_percent_encode(text, RESERVED)
        };
        let within = match self.namespaced {
            true => format!("namespaces/{}/", escape(namespace)),
            false => String::new(),
        };
        let (version, plural) = (&self.api_version, &self.plural);
        format!("/{root}/{version}/{within}{plural}/{}", escape(name))
    }

    /// An error about the object `name`, whose message goes on with `what`.
    pub(crate) fn error(&self, code: u16, reason: &str, name: &str, what: &str) -> Error {
        let details = json!({"name": name, "group": self.gvk.group(), "kind": self.plural});
        Error::new(code, reason, format!("{} {name:?} {what}", self.collection))
            .with_details(details)
    }

    pub(crate) fn not_found(&self, name: &str) -> Error {
        self.error(404, "NotFound", name, "not found")
    }
}
