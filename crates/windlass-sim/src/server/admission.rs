//! What happens to an object between the request and the rules of its kind, and just after them.

use std::sync::Arc;

use serde_json::{Value, json};
use windlass_strategy::Quantity;

use super::Server;
use super::call::Call;
use crate::error::{Error, Result};
use crate::json::{self, items, text};
use crate::kinds::{DEFINITIONS, NAMESPACES, require_modelled};

type Mutator = Box<dyn Fn(&mut Value) + Send>;
type Validator = Box<dyn Fn(&Value, Option<&Value>) -> Result<(), String> + Send>;

/// What a test puts in the place of a webhook, and the collection that it is for.
pub(crate) enum Handler {
    Mutating(Arc<str>, Mutator),
    Validating(Arc<str>, Validator),
}

impl Server {
    /// The admission plugins, and then the mutating handlers.
    pub(super) fn admit(
        &self,
        call: &Call<'_>,
        object: &mut Value,
        old: Option<&Value>,
    ) -> Result<()> {
        let resource = &call.resource;
        if old.is_none() {
            self.require_room(call, object)?;
        }
        if !call.target.subresource.is_empty() {
            return Ok(());
        }
        if &*resource.collection == "pods" {
            self.set_priority(object, old)?;
            tolerate_node_trouble(object);
        }
        for handler in &self.handlers {
            match handler {
                Handler::Mutating(collection, mutate) if *collection == resource.collection => {
                    mutate(object);
                    resource
                        .decode(object, false)
                        .map_err(Error::unclassified)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Allocates for a valid object, and then lets the validating plugins and handlers see it.
    pub(super) fn complete(
        &mut self,
        call: &Call<'_>,
        object: &mut Value,
        old: Option<&Value>,
    ) -> Result<()> {
        let collection = &call.resource.collection;
        call.resource.encode(object);
        match (&**collection, old) {
            // The real server lets a write to the status create a Service, and allocates nothing.
            ("services", None) if call.target.subresource == "status" => {
                json::remove(object, "spec.ipFamilies");
                json::remove(object, "spec.ipFamilyPolicy");
            }
            _ if !call.target.subresource.is_empty() => return Ok(()),
            ("services", _) => self.allocate(&call.resource, object, old)?,
            ("persistentvolumeclaims", Some(old)) => self.require_expandable(object, old)?,
            (DEFINITIONS, _) => {
                require_modelled(object)?;
                self.require_free_names(object)?;
            }
            _ => {}
        }
        self.handlers.iter().try_for_each(|handler| match handler {
            Handler::Validating(it, validate) if it == collection => validate(object, old)
                .map_err(|why| Error::new(400, "", format!("admission denied the request: {why}"))),
            _ => Ok(()),
        })
    }

    /// Nothing new goes into a namespace or a kind that is missing or terminating.
    fn require_room(&self, call: &Call<'_>, object: &Value) -> Result<()> {
        let (resource, name) = (&call.resource, &call.target.namespace);
        let definition = self.store.get(DEFINITIONS, "", &resource.collection);
        if definition.is_some_and(|it| json::is_terminating(it)) {
            let message = "create not allowed while custom resource definition is terminating";
            return Err(Error::forbidden(message));
        }
        if !resource.namespaced {
            return Ok(());
        }
        if !["", name].contains(&json::namespace(object)) {
            return Err(Error::bad_request("the namespace does not match the URL's"));
        }
        match self.store.get(NAMESPACES, "", name) {
            None => Err(self.resource("Namespace")?.not_found(name)),
            Some(namespace) if json::is_terminating(namespace) => {
                let message = format!(
                    "{} {:?} is forbidden: unable to create new content in namespace {name} \
                     because it is being terminated",
                    resource.collection,
                    json::name(object),
                );
                let cause = json!({
                    "reason": "NamespaceTerminating", "field": "metadata.namespace",
                    "message": format!("namespace {name} is being terminated"),
                });
                Err(Error::forbidden(message).with_details(json!({"causes": [cause]})))
            }
            Some(_) => Ok(()),
        }
    }

    fn set_priority(&self, pod: &mut Value, old: Option<&Value>) -> Result<()> {
        const FIELDS: [&str; 2] = ["spec.priority", "spec.preemptionPolicy"];
        if let Some(old) = old {
            for field in FIELDS {
                json::fill(pod, field, json::get(old, field).clone());
            }
            return Ok(());
        }
        let name = text(&pod["spec"]["priorityClassName"]).to_owned();
        let mut classes = self.store.list("priorityclasses.scheduling.k8s.io");
        let class = classes.find(|class| match name.as_str() {
            "" => class["globalDefault"] == true,
            name => json::name(class) == name,
        });
        let values = match class {
            Some(class) => {
                json::set(pod, "spec.priorityClassName", json::name(class));
                [class["value"].clone(), class["preemptionPolicy"].clone()]
            }
            None if name.is_empty() => [0.into(), "PreemptLowerPriority".into()],
            None if name.starts_with("system-") => {
                return Err(Error::not_modelled(format!("the PriorityClass {name}")));
            }
            None => {
                let message = format!("no PriorityClass with name {name} was found");
                return Err(Error::forbidden(message));
            }
        };
        for (field, value) in FIELDS.into_iter().zip(values) {
            json::fill(pod, field, value.clone());
            if *json::get(pod, field) != value {
                return Err(Error::forbidden(format!("{field} follows from the class")));
            }
        }
        Ok(())
    }

    fn require_expandable(&self, claim: &Value, old: &Value) -> Result<()> {
        let size = |claim: &Value| {
            let size = json::get(claim, "spec.resources.requests.storage");
            text(size).parse::<Quantity>().ok()
        };
        let class = text(&claim["spec"]["storageClassName"]);
        let class = self.store.get("storageclasses.storage.k8s.io", "", class);
        if size(claim) > size(old) && class.is_none_or(|it| it["allowVolumeExpansion"] != true) {
            let message = "only a claim whose storage class allows expansion can be resized";
            return Err(Error::forbidden(message));
        }
        Ok(())
    }
}

fn tolerate_node_trouble(pod: &mut Value) {
    let mut tolerations = items(&pod["spec"]["tolerations"]).to_vec();
    let keys = ["not-ready", "unreachable"].map(|it| format!("node.kubernetes.io/{it}"));
    for key in keys {
        let covers = |it: &Value| {
            ["", &key].contains(&text(&it["key"]))
                && matches!(text(&it["effect"]), "" | "NoExecute")
        };
        if !tolerations.iter().any(covers) {
            tolerations.push(json!({
                "key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300,
            }));
        }
    }
    json::set(pod, "spec.tolerations", tolerations);
}
