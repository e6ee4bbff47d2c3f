//! Finds an owner's children, in the cache where it can.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use serde_json::Value;
use windlass_cache::{Detail, Object, Query, View};
use windlass_object::{Gvk, Key, Meta, ObjectId, Selector};
use windlass_ownership::{Claimant, marks::OWNER_LABEL};
use windlass_plan::{Live, Place, is_job};

use crate::{
    error::Error,
    shared::{Shared, label_in},
    watches::ChildWatch,
};

/// An object as the plan sees it.
#[derive(Clone, Debug)]
pub(crate) struct Seen(pub(crate) Object);

impl Live for Seen {
    fn gvk(&self) -> &Gvk {
        self.0.gvk()
    }

    fn meta(&self) -> &Meta {
        self.0.meta()
    }

    fn body(&self) -> Result<Value, String> {
        self.0.decode().map_err(|error| format!("{error:#}"))
    }
}

/// A watch, and its view if it has synced.
type Watched = (Arc<ChildWatch>, Option<View>);

pub(crate) struct Finder<'a> {
    shared: &'a Shared,
    owner: Key,
    /// What the watches select, or none if there are to be no watches.
    selector: Option<Selector>,
    follows_status: bool,
    watches: BTreeMap<(Gvk, Option<String>), Watched>,
    /// The addresses of the watches whose objects have been handed out.
    listed: HashSet<usize>,
}

impl<'a> Finder<'a> {
    pub(crate) fn new(
        shared: &'a Shared,
        owner: Key,
        selector: Option<Selector>,
        follows_status: bool,
    ) -> Self {
        Self {
            shared,
            owner,
            selector,
            follows_status,
            watches: BTreeMap::new(),
            listed: HashSet::new(),
        }
    }

    /// The owner's objects in a place, and whether the server gave them. A watch that covers many
    /// places gives all of its objects with the first.
    pub(crate) async fn list(
        &mut self,
        place: &Place,
        claimant: &Claimant,
    ) -> Result<(Vec<Object>, bool), Error> {
        let Some(kind) = self.served_version(&place.kind).await? else {
            return Ok((Vec::new(), true));
        };
        let Some((watch, view)) = self.view(&kind, place.namespace()).await? else {
            return Ok((self.list_live(place, claimant).await?, true));
        };
        if !self.listed.insert(watch) {
            return Ok((Vec::new(), false));
        }
        let owner_uid = |object: &Object| {
            Vec::from_iter(object.meta().labels().get(OWNER_LABEL).map(str::to_owned))
        };
        let index = view.index("owner-uid", owner_uid);
        Ok((
            claimant.uids().flat_map(|uid| index.get(uid)).collect(),
            false,
        ))
    }

    pub(crate) async fn list_live(
        &self,
        place: &Place,
        claimant: &Claimant,
    ) -> Result<Vec<Object>, Error> {
        let Some(kind) = self.served_version(&place.kind).await? else {
            return Ok(Vec::new());
        };
        // A Job's status says whether it may go.
        let detail = if is_job(&kind) {
            Detail::Body
        } else {
            Detail::Metadata
        };
        let query = Query::new(kind)
            .namespaces(place.namespace())
            .labels(label_in(OWNER_LABEL, claimant.uids())?);
        match self.shared.cache.list_live(&query.detail(detail)).await {
            Err(error) if error.is_no_such_kind() => Ok(Vec::new()),
            result => Ok(result?),
        }
    }

    /// The cache is filtered, so a miss does not show that the name is free.
    pub(crate) async fn find(
        &mut self,
        id: &ObjectId,
        trusts_cache: bool,
    ) -> Result<Option<Object>, Error> {
        let view = self.view(id.gvk(), id.key().namespace()).await?;
        match view
            .filter(|_| trusts_cache)
            .and_then(|(_, view)| view.get(id.key()))
        {
            Some(cached) => Ok(Some(cached)),
            None => self.read_live(id).await,
        }
    }

    pub(crate) async fn read_live(&self, id: &ObjectId) -> Result<Option<Object>, Error> {
        match self.shared.cache.read_live(id).await {
            Err(error) if error.is_no_such_kind() => Ok(None),
            result => Ok(result?),
        }
    }

    /// The watches that it has used. They stop when nobody holds them.
    pub(crate) fn watches(&self) -> impl Iterator<Item = Arc<ChildWatch>> {
        self.watches.values().map(|(watch, _)| watch.clone())
    }

    /// The synced view that covers a place, and the address of its watch.
    async fn view(
        &mut self,
        kind: &Gvk,
        namespace: Option<&str>,
    ) -> Result<Option<(usize, View)>, Error> {
        let place = (kind.clone(), namespace.map(str::to_owned));
        if let Some((watch, Some(view))) = self.watches.get(&place) {
            return Ok(Some((Arc::as_ptr(watch).addr(), view.clone())));
        }
        let Some(selector) = self.selector.clone() else {
            return Ok(None);
        };
        match self.shared.cache.mapper().mapping(kind).await {
            Ok(mapping) if mapping.supports("watch") => {}
            _ => return Ok(None),
        }
        let watch = self.shared.children.covering(
            Query::new(kind.clone()).labels(selector),
            namespace,
            &self.owner,
        );
        if self.follows_status || is_job(kind) {
            watch.follow_status();
        }
        let view = watch.synced().await;
        let found = view
            .as_ref()
            .ok()
            .map(|view| (Arc::as_ptr(&watch).addr(), view.clone()));
        self.watches
            .insert(place, (watch, found.clone().map(|(_, view)| view)));
        view.map(|_| found)
    }

    /// The recorded version may have been retired since.
    async fn served_version(&self, kind: &Gvk) -> Result<Option<Gvk>, Error> {
        let mapper = self.shared.cache.mapper();
        let mapping = match mapper.mapping(kind).await {
            Err(error) if error.is_no_such_kind() => mapper.preferred(kind.group_kind()).await,
            result => result,
        };
        match mapping {
            Err(error) if error.is_no_such_kind() => Ok(None),
            mapping => Ok(Some(mapping?.gvk().clone())),
        }
    }
}
