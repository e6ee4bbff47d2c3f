//! The resources that one server has at present.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use http::Method;
use serde_json::Value;

use super::Target;
use crate::error::{Error, Result};
use crate::json;
use crate::kinds::{BUILT_IN, NAMESPACES, Resource, resources_of};

#[derive(Default)]
pub(super) struct Catalog {
    /// By the name of their definition.
    custom: BTreeMap<String, Vec<Arc<Resource>>>,
    /// The collections and API versions of built-in kinds that are stored without their rules.
    unchecked: BTreeSet<(Arc<str>, String)>,
}

impl Catalog {
    pub(super) fn all(&self) -> impl Iterator<Item = &Arc<Resource>> {
        BUILT_IN.iter().chain(self.custom.values().flatten())
    }

    pub(super) fn define(&mut self, definition: &Value) {
        let resources = resources_of(definition).map(Arc::new).collect();
        (self.custom).insert(json::name(definition).to_owned(), resources);
    }

    pub(super) fn undefine(&mut self, name: &str) {
        self.custom.remove(name);
    }

    pub(super) fn undefine_all(&mut self) {
        self.custom.clear();
    }

    pub(super) fn allow(&mut self, resource: &Resource) {
        let id = (resource.collection.clone(), resource.api_version.clone());
        self.unchecked.insert(id);
    }

    /// False once its definition has changed or gone.
    pub(super) fn is_current(&self, resource: &Arc<Resource>) -> bool {
        let mut versions = self.custom.get(&*resource.collection).into_iter().flatten();
        !resource.is_custom() || versions.any(|it| Arc::ptr_eq(it, resource))
    }

    pub(super) fn of_kind(&self, api_version: &str, kind: &str) -> Option<Arc<Resource>> {
        let is_it = |it: &&Arc<Resource>| it.gvk.kind() == kind && it.api_version == api_version;
        self.all().find(is_it).cloned()
    }

    /// The resource through which a stored object can be written.
    pub(super) fn of_stored(&self, collection: &str, object: &Value) -> Option<Arc<Resource>> {
        let versions = self.all().filter(|it| *it.collection == *collection);
        (versions.min_by_key(|it| object["apiVersion"] != it.api_version)).cloned()
    }

    /// A bare kind is in the core group if that has it.
    pub(super) fn named(&self, name: &str) -> Result<Arc<Resource>> {
        let (kind, group) = (name.split_once('.')).map_or((name, None), |it| (it.0, Some(it.1)));
        let named = self.all().filter(|it| it.gvk.kind() == kind);
        let named = named.filter(|it| group.is_none_or(|group| it.gvk.group() == group));
        let mut named: Vec<_> = named.collect();
        named.sort_by_key(|it| !self.is_writable(it));
        let Some(first) = named.first() else {
            let message = format!("the server has no kind {name}");
            return Err(Error::new(404, "NotFound", message));
        };
        let is_rival =
            |it: &&Arc<Resource>| self.is_writable(it) && it.collection != first.collection;
        if !first.gvk.group().is_empty() && named.iter().any(is_rival) {
            let message = format!("several groups have a kind {kind}: write {kind}.GROUP");
            return Err(Error::bad_request(message));
        }
        Ok(Arc::clone(first))
    }

    fn is_writable(&self, resource: &Resource) -> bool {
        let id = || (resource.collection.clone(), resource.api_version.clone());
        resource.is_modelled() || self.unchecked.contains(&id())
    }

    pub(super) fn route(&self, target: &Target, method: &Method) -> Result<Arc<Resource>> {
        let resource = (self.all())
            .find(|it| it.plural == target.plural && it.api_version == target.api_version)
            .filter(|it| match it.namespaced {
                true => target.name.is_empty() || !target.namespace.is_empty(),
                false => target.namespace.is_empty(),
            })
            .ok_or_else(Error::no_such_path)?;
        let Resource { collection, .. } = &**resource;
        match target.subresource.as_str() {
            "" => {}
            name if !resource.has_subresource(name) => return Err(Error::no_such_path()),
            "status" | "scale" => {}
            "finalize" if &**collection == NAMESPACES => {}
            name => return Err(Error::not_modelled(format!("{collection}/{name}"))),
        }
        // Nothing of such a kind exists, so reads are right, unless it is a view of another kind.
        let is_a_view = &**collection == "events.events.k8s.io"
            || self.unchecked.iter().any(|(it, _)| it == collection);
        let can_read = method == Method::GET && !is_a_view;
        if resource.is_stored() && (can_read || self.is_writable(resource)) {
            return Ok(resource.clone());
        }
        let (api_version, kind) = (&resource.api_version, resource.gvk.kind());
        Err(Error::not_modelled(format!("{kind} of {api_version}")))
    }
}
